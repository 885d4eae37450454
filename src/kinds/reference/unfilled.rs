//! Refuses an object that has one of our annotations and no value. Kubernetes does not call arnhook again when a
//! later mutating webhook adds the annotation. `cel.referenceIsUnfilled` in the chart mirrors this rule.

use super::Side;
use crate::kinds::Origin;
use crate::kinds::binding::annotations::CHECKPOINT;
use crate::verdict::{Cause, Denial};

/// `annotation` asks for the value, and `harm` says what storing the object without the value would do.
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
