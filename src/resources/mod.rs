//! Types for AWS resources, and for the names, tags and domains that select them. This module does no I/O.

pub mod certificate;
mod error;
mod facts;
pub mod load_balancer;
mod location;
mod role;
mod scope;
mod tags;
pub mod target_group;

pub use error::{AwsError, ErrorClass};
pub use facts::{Facts, Need, Pending, Table};
pub use location::{AwsLocation, elsewhere};
pub use role::{Role, RoleError};
pub use scope::{Foreign, Placeholders, Scope, UnknownPlaceholder, depends_on_scope};
pub use tags::{TagSelector, Tags, TagsError};
