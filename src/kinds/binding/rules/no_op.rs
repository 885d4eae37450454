//! Keeping a repeated apply from counting as a change.
//!
//! A name in `targetGroupARN` differs from the stored ARN, so the API server stamps the applier's
//! `managedFields` entry with a new time before we put the ARN back. It would overlook the time alone,
//! but not that the entry now sorts after the controller's.

use json_patch::jsonptr::PointerBuf;
use json_patch::{Patch, PatchOperation, ReplaceOperation};
use serde_json::Value;

/// This takes the whole review as a tree, so a huge one does without.
pub const MAX_BODY_BYTES: usize = 256 << 10;
const MANAGERS: [&str; 2] = ["metadata", "managedFields"];

/// Puts the stored times back, if after `patch` nothing else differs from the stored object.
pub fn restore_times(body: &[u8], patch: &Patch) -> Option<PatchOperation> {
    let mut review: Value = serde_json::from_slice(body).ok()?;
    let [mut new, mut old] =
        ["/request/object", "/request/oldObject"].map(|at| review.pointer_mut(at).map(Value::take).unwrap_or_default());
    json_patch::patch(&mut new, patch).ok()?;
    let path = PointerBuf::from_tokens(MANAGERS);
    let (stamped, stored) = (new.pointer_mut(path.as_str())?.take(), old.pointer_mut(path.as_str())?.take());
    let only_times_differ = new == old && stamped != stored && without_times(&stamped)? == without_times(&stored)?;
    only_times_differ.then_some(PatchOperation::Replace(ReplaceOperation { path, value: stored }))
}

/// Sorted, since the API server orders them by time.
fn without_times(managers: &Value) -> Option<Vec<String>> {
    let text = |manager: &Value| {
        let mut manager = manager.as_object()?.clone();
        manager.shift_remove("time");
        Some(Value::Object(manager).to_string())
    };
    let mut texts: Vec<String> = managers.as_array()?.iter().map(text).collect::<Option<_>>()?;
    texts.sort_unstable();
    Some(texts)
}
