//! Denies an object that has an arnhook annotation but lacks the value that arnhook should have filled in. That happens
//! when a later mutating webhook adds the annotation, because Kubernetes does not call arnhook again.
//! `cel.referenceIsUnfilled` in the Helm chart mirrors this rule.

use super::Side;
use crate::kinds::Origin;
use crate::kinds::binding::annotations::CHECKPOINT;
use crate::verdict::{Cause, Denial};

/// Returns a denial if the object has `annotation` but the field that it asks arnhook to fill in is empty.
/// `harm` says what would happen if the object were stored with the empty field.
pub fn denial<Q, V>(
    origin: Origin,
    new: &Side<'_, Q, V>,
    stored: Option<&Side<'_, Q, V>>,
    annotation: &str,
    harm: &str,
) -> Option<Denial> {
    let is_unfilled = |side: &Side<'_, Q, V>| side.query.is_some() && side.value.is_none();
    let may_be_the_controllers_write = |stored: &Side<'_, Q, V>| {
        let [now, was] = [new.metadata, stored.metadata];
        was.is_being_deleted()
            || is_unfilled(stored)
            || !now.finalizers().eq(was.finalizers())
            || CHECKPOINT
                .iter()
                .any(|key| now.annotation(key) != was.annotation(key))
    };
    let is_refused = origin == Origin::ApiServer
        && is_unfilled(new)
        && !stored.is_some_and(may_be_the_controllers_write);
    is_refused.then(|| {
        Denial::new(
            Cause::Invalid,
            format!(
                "arnhook had no chance to fill in the value for {annotation}, so {harm}. A mutating webhook that runs \
                 after arnhook has added the annotation or removed the value. Put the annotation in the manifest, or \
                 give that webhook's configuration a name that sorts before arnhook's, which starts with \"00-\"."
            ),
        )
    })
}
