//! The ways in which a lookup ends without a group.

use super::Group;
use crate::resources::AwsError;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum LookupError {
    NoSuchName {
        near: Vec<String>,
    },
    NoTagMatch {
        /// The wanted `key=value` pairs that no group carries.
        unmatched: Vec<String>,
        /// The groups that carry the most of the wanted tags.
        closest: Vec<Group>,
        /// Why the tagging API could not be asked, if so. A retagged group may then have been missed.
        without_hints: Option<AwsError>,
    },
    Ambiguous(Vec<Group>),
    Failed(AwsError),
}
