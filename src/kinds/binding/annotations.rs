//! The annotations that arnhook reads or writes on a binding.

use crate::kinds::annotations::{FOLLOWED, REFRESH};

pub const NAME: &str = "arnhook.dev/target-group-name";
pub const TAGS: &str = "arnhook.dev/target-group-tags";
pub const REBIND: &str = "arnhook.dev/rebind";
/// The annotation with which a user requests a single rebind. Its value is the ARN of the new target group.
pub const REBIND_TO: &str = "arnhook.dev/rebind-to";
pub const ALLOW_FROM: &str = "arnhook.dev/allow-from-load-balancer";
/// The annotation in which the webhook tells the watcher about a changed selector. See [`super::Retarget`].
pub const RETARGET: &str = "arnhook.dev/retarget";

/// The annotation that the watcher sets once the binding's selector has matched a target group in which no target
/// belongs to the binding. That target group may be another cluster's.
pub const CONTESTED: &str = "arnhook.dev/contested";

/// The annotations in which the controller records which targets it has registered.
pub const CHECKPOINT: [&str; 2] = [
    "elbv2.k8s.aws/checkpoint",
    "elbv2.k8s.aws/checkpoint-timestamp",
];

/// The arnhook annotations that users write on a binding. [`OWN`] lists the annotations that arnhook writes.
pub const KNOWN: [&str; 6] = [NAME, TAGS, REBIND, REBIND_TO, ALLOW_FROM, REFRESH];
pub const OWN: [&str; 3] = [RETARGET, CONTESTED, FOLLOWED];
