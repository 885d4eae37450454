//! Keeps a repeated apply of the same manifest from counting as a change.
//!
//! A name in `targetGroupARN` differs from the stored ARN, so the API server gives the applier's `managedFields` entry
//! a new time before arnhook puts the ARN back. The API server ignores a changed time, but the entry now sorts after
//! the controller's entry, and the new order counts as a change.

use serde_json::Value;
use serde_json::value::RawValue;

use crate::kinds::Request;
use crate::verdict::{Outcome, Verdict};

/// The size limit for checking whether an update changes nothing, because that check parses both objects in full.
const MAX_OBJECT_BYTES: usize = 128 << 10;
const MANAGERS: &str = "/metadata/managedFields";

/// Restores the stored `managedFields` times, if nothing else differs from the stored object after arnhook's patch.
pub fn restore_times(request: &Request<'_>, verdict: &mut Verdict) {
    if verdict.outcome == Outcome::Kept
        && let Some(managers) = stored_managers_if_unchanged(request, verdict)
    {
        verdict.set(&["metadata", "managedFields"], managers);
    }
}

fn stored_managers_if_unchanged(request: &Request<'_>, verdict: &Verdict) -> Option<Value> {
    let mut new = tree(request.object)?;
    let mut old = tree(request.stored?)?;
    json_patch::patch(&mut new, &verdict.patch()?).ok()?;
    let stamped = new.pointer_mut(MANAGERS)?.take();
    let stored = old.pointer_mut(MANAGERS)?.take();
    let only_times_differ =
        new == old && stamped != stored && without_times(&stamped)? == without_times(&stored)?;
    only_times_differ.then_some(stored)
}

fn tree(json: &RawValue) -> Option<Value> {
    serde_json::from_str(Some(json.get()).filter(|text| text.len() <= MAX_OBJECT_BYTES)?).ok()
}

/// Returns the `managedFields` entries without their times, and sorted, because the API server orders them by time.
fn without_times(managers: &Value) -> Option<Vec<String>> {
    let text = |manager: &Value| {
        let mut manager = manager.as_object()?.clone();
        manager.shift_remove("time");
        Some(Value::Object(manager).to_string())
    };
    let mut texts: Vec<String> = managers
        .as_array()?
        .iter()
        .map(text)
        .collect::<Option<_>>()?;
    texts.sort_unstable();
    Some(texts)
}
