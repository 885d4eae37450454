//! What AWS has, and the ways of saying which one is meant. No I/O.

pub mod certificate;
mod cluster_scope;
mod error;
mod facts;
pub mod load_balancer;
mod role;
mod scope;
mod tags;
pub mod target_group;

pub use cluster_scope::{Foreign, Placeholders, Scope, UnknownPlaceholder, depends_on_scope};
pub use error::{AwsError, ErrorClass};
pub use facts::{Facts, Need, Pending, Table};
pub use role::{Role, RoleError};
pub use scope::{AwsScope, elsewhere};
pub use tags::{TagSelector, Tags, TagsError};
