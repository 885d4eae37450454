//! arnhook's annotations that apply to several Kubernetes kinds.

pub const PREFIX: &str = "arnhook.dev/";
/// Changing this annotation makes arnhook look up the object's certificates or security groups again from scratch.
pub const REFRESH: &str = "arnhook.dev/refresh";
/// Changing this annotation switches the object's certificates or security groups to their successors.
/// Both users and arnhook's watcher write it.
pub const FOLLOWED: &str = "arnhook.dev/followed";
