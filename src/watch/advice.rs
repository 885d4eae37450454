//! Turns what the watcher found out about a binding into the cause and the advice that its Events give.

use std::sync::Arc;

use super::events::note;
use crate::kinds::binding::Stored;
use crate::kinds::binding::watching::advice::{
    Cause, OtherBindings, Progress, Rebinding, Situation,
};
use crate::kinds::binding::watching::rebind::Hold;
use crate::kinds::binding::watching::state::{Finding, Replacement};

/// Returns the text of the Event that says why a binding may not be rebound yet.
pub fn deferral(
    binding: &Stored,
    replacement: &Replacement,
    hold: &Hold,
    all: &[Arc<Stored>],
) -> String {
    let why = format!("Not rebound yet: {hold}.");
    let cause = cause_of(binding, &Finding::Replaced(replacement.clone()), all);
    let situation = Situation {
        progress: Some(Progress::Deferred(String::new())),
        ..Situation::new(binding, cause, Rebinding::On)
    };
    note(&why, situation.advice().action.next_step(binding))
}

pub fn cause_of(binding: &Stored, finding: &Finding, all: &[Arc<Stored>]) -> Cause {
    Cause::of(
        binding,
        finding,
        OtherBindings {
            all,
            may_name_all: false,
        },
    )
}
