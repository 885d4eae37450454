//! Typed views of Kubernetes objects that the API server has not yet checked against a schema.
//!
//! A view borrows from the JSON and keeps only the fields that it names, so it costs little however
//! large the object is. Reading a view never fails: it keeps a value of the wrong type, so that a denial can report it.

mod field;
mod metadata;
pub mod object;

use serde::Serialize;
use serde_json::value::RawValue;

pub use field::{Entries, Field, List, LongList, MAX_ENTRIES, MAX_ITEMS, type_name};
pub use metadata::{Metadata, too_many};

/// Serializes an object to raw JSON, so that a typed view can read it.
pub fn to_json(object: &impl Serialize) -> Box<RawValue> {
    serde_json::value::to_raw_value(object).unwrap_or_default()
}
