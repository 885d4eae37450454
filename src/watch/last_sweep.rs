//! What the watcher writes on its Lease about its last sweep, for users who cannot ask AWS themselves.
//!
//! Events alone cannot show that an object is `Current`. They expire, and none is sent when AWS fails.

use std::collections::BTreeMap;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::events::Regarding;
use crate::kinds::state::State;

pub const LAST_SWEEPS_ANNOTATION: &str = "arnhook.dev/last-sweeps";

/// The Lease is written every two seconds, so the list must stay small.
const MAX_OBJECTS_LISTED: usize = 500;
/// After this long, the alert `ArnhookSweepsStalled` also takes the sweeps to have stalled.
const SHORTEST_VALIDITY: Duration = Duration::from_mins(5);

/// A sweep is `None` until it has ended for the first time, and while a kind of object cannot be listed.
#[derive(Default, Serialize, Deserialize)]
pub struct LastSweeps {
    pub bindings: Option<LastSweep>,
    pub references: Option<LastSweep>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LastSweep {
    pub ended_at: Timestamp,
    pub expires_at: Timestamp,
    /// The state of each object that is not `Current`, by the start of its UID.
    not_current: BTreeMap<String, State>,
    /// Whether every object that is not `Current` fitted into the list.
    is_complete: bool,
    /// Why the state of one of the objects is `Unknown`.
    pub error: Option<String>,
}

impl LastSweep {
    /// `states` has each object with its state, or with `None` if it has not been judged yet.
    pub(super) fn new(
        ended_at: Timestamp,
        interval: Duration,
        states: &[(Option<State>, Regarding<'_>)],
        error: Option<String>,
    ) -> Self {
        let states = states
            .iter()
            .map(|(state, object)| (state.unwrap_or(State::Unknown), object.uid));
        let mut not_current = Vec::from_iter(states.filter(|(state, _)| *state != State::Current));
        // The worst states come first, so they are the last to be left out.
        not_current.sort_unstable();
        let listed = not_current.iter().take(MAX_OBJECTS_LISTED);
        Self {
            ended_at,
            expires_at: ended_at
                .checked_add(SHORTEST_VALIDITY.max(interval * 2))
                .unwrap_or(Timestamp::MAX),
            not_current: listed
                .map(|(state, uid)| (key(uid).to_owned(), *state))
                .collect(),
            is_complete: not_current.len() <= MAX_OBJECTS_LISTED,
            error,
        }
    }

    pub fn state_of(&self, uid: &str) -> State {
        let unlisted = if self.is_complete {
            State::Current
        } else {
            State::Unknown
        };
        self.not_current.get(key(uid)).copied().unwrap_or(unlisted)
    }
}

/// Returns the first 48 random bits of a UID.
fn key(uid: &str) -> &str {
    uid.get(..13).unwrap_or(uid)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kinds::Kind;
    use crate::kinds::binding::BindingApi;

    #[test]
    fn an_object_is_current_only_if_it_was_judged_and_the_list_is_complete() {
        let uids = Vec::from_iter((0..600).map(|index| index.to_string()));
        let sweep = |state_of: fn(usize) -> Option<State>| {
            let kind = Kind::Binding(BindingApi::Controller);
            let object = |(index, uid)| {
                (
                    state_of(index),
                    Regarding {
                        kind,
                        namespace: "",
                        name: "",
                        uid,
                    },
                )
            };
            let states = Vec::from_iter(uids.iter().map(String::as_str).enumerate().map(object));
            let sweep = LastSweep::new(Timestamp::now(), Duration::ZERO, &states, None);
            ["0", "599"].map(|uid| sweep.state_of(uid))
        };
        use State::{Current, Replaced, Unknown};
        assert_eq!(
            sweep(|index| (index > 0).then_some(Current)),
            [Unknown, Current]
        );
        assert_eq!(
            sweep(|index| Some(if index == 0 { Current } else { Unknown })),
            [Unknown, Unknown]
        );
        assert_eq!(
            sweep(|index| Some(if index == 599 { Replaced } else { Unknown })),
            [Unknown, Replaced]
        );
    }
}
