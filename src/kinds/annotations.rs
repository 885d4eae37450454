//! The annotations that several kinds share.

pub const PREFIX: &str = "arnhook.dev/";
/// A new value has a reference looked up again, in full.
pub const REFRESH: &str = "arnhook.dev/refresh";
/// A new value has a reference follow its successor. The watcher writes it too.
pub const FOLLOWED: &str = "arnhook.dev/followed";
