//! The reasons why a lookup by name or tags does not find exactly one target group.

use super::Group;
use crate::resources::AwsError;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum LookupError {
    NoSuchName {
        near: Vec<String>,
    },
    NoTagMatch {
        /// The selector's `key=value` pairs that no target group has.
        unmatched: Vec<String>,
        /// The target groups whose tags are closest to the selector's tags.
        closest: Vec<Group>,
        /// The tagging API's error, if it failed. Without that API, the lookup can miss a recently retagged target
        /// group.
        without_hints: Option<AwsError>,
    },
    Ambiguous(Vec<Group>),
    Failed(AwsError),
}
