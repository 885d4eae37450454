//! The changes that arnhook makes to a binding.

use crate::kinds::binding::{ARN_FIELD, Binding, Inferred, annotations};
use crate::resources::target_group::GroupArn;
use crate::verdict::{Outcome, Verdict};

pub fn with_arn(outcome: Outcome, binding: &Binding<'_>, arn: &GroupArn) -> Verdict {
    let mut verdict = Verdict::allow(outcome);
    verdict.name_group(arn);
    if binding.arn.as_ref() != Some(arn) && arn.is_assigned() {
        verdict.set(&["spec", ARN_FIELD], arn.as_str());
    }
    verdict
}

/// Restores the stored ARN, and any field that the update dropped and that arnhook fills in, such as `targetType`.
pub fn keep(binding: &Binding<'_>, stored: &Binding<'_>, stored_arn: &GroupArn) -> Verdict {
    let mut verdict = with_arn(Outcome::Kept, binding, stored_arn);
    fill_gaps(&mut verdict, binding, |field| stored.inferred(field));
    verdict
}

pub fn fill_gaps<'a>(
    verdict: &mut Verdict,
    binding: &Binding<'_>,
    value: impl Fn(Inferred) -> Option<&'a str>,
) {
    for &field in binding.binding_api.inferred_fields() {
        if let (None, Some(value)) = (binding.inferred(field), value(field)) {
            verdict.set(&["spec", field.field()], value);
        }
    }
}

/// Sets or removes the `retarget` annotation for the watcher. Only a binding that opted in to rebinding keeps it.
pub fn set_retarget(verdict: &mut Verdict, binding: &Binding<'_>, note: Option<&str>) {
    let path = ["metadata", "annotations", annotations::RETARGET];
    match note.filter(|_| binding.wants_rebind()) {
        note if note == binding.metadata.annotation(annotations::RETARGET) => {}
        Some(note) => verdict.set(&path, note),
        None => verdict.remove(&path),
    }
}

/// Removes the controller's checkpoint annotations. With a checkpoint from a backup, the controller would assume that
/// the targets are already registered, and would register none.
pub fn drop_checkpoint(verdict: &mut Verdict, binding: &Binding<'_>) {
    for key in annotations::CHECKPOINT {
        if binding.metadata.annotation_field(key).is_some() {
            verdict.remove(&["metadata", "annotations", key]);
        }
    }
}

/// Restores the `contested` annotation if an update dropped it along with the ARN, as `kubectl replace` does. When the
/// watcher removes the annotation on purpose, its update keeps the ARN.
pub fn keep_contested(verdict: &mut Verdict, binding: &Binding<'_>, stored: &Binding<'_>) {
    let [given, was] =
        [binding, stored].map(|binding| binding.metadata.annotation(annotations::CONTESTED));
    if let (None, Some(was)) = (given, was)
        && binding.arn.is_none()
        && binding.wants_rebind()
    {
        verdict.set(&["metadata", "annotations", annotations::CONTESTED], was);
    }
}
