//! Typed views of objects that no schema has checked yet.
//!
//! A view borrows from the JSON and keeps only the fields that it names, so it costs little however
//! large the object is. Reading one never fails: a value of the wrong type stays for the rules to name.

mod field;
mod metadata;
pub mod object;

use serde::Serialize;
use serde_json::value::RawValue;

pub use field::{Entries, Field, List, LongList, MAX_ENTRIES, MAX_ITEMS, type_name};
pub use metadata::{Metadata, too_many};

/// An object that is in memory, as the JSON that a view reads.
pub fn to_json(object: &impl Serialize) -> Box<RawValue> {
    serde_json::value::to_raw_value(object).unwrap_or_default()
}
