//! The annotations that arnhook reads or writes on a binding.

use crate::kinds::annotations::{FOLLOWED, REFRESH};

pub const NAME: &str = "arnhook.dev/target-group-name";
pub const TAGS: &str = "arnhook.dev/target-group-tags";
pub const REBIND: &str = "arnhook.dev/rebind";
/// A request for one rebind, to the group with this ARN.
pub const REBIND_TO: &str = "arnhook.dev/rebind-to";
pub const ALLOW_FROM: &str = "arnhook.dev/allow-from-load-balancer";
/// The webhook writes this one; see [`super::Retarget`].
pub const RETARGET: &str = "arnhook.dev/retarget";

/// The watcher writes this one, once the selector has matched a group that holds only others' targets.
pub const CONTESTED: &str = "arnhook.dev/contested";

/// Upstream's note of the targets that it has registered.
pub const CHECKPOINT: [&str; 2] = [
    "elbv2.k8s.aws/checkpoint",
    "elbv2.k8s.aws/checkpoint-timestamp",
];

/// Those that users write, and those that arnhook does.
pub const KNOWN: [&str; 6] = [NAME, TAGS, REBIND, REBIND_TO, ALLOW_FROM, REFRESH];
pub const OWN: [&str; 3] = [RETARGET, CONTESTED, FOLLOWED];
