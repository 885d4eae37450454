//! The summary of its last sweep (a pass that compares all objects with AWS) that the watcher writes on its Lease. The
//! summary is for users who cannot call AWS themselves.
//!
//! Events alone cannot show that an object is `Current`. They expire, and none is sent when AWS fails.

use std::collections::BTreeMap;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::events::Regarding;
use crate::kinds::state::State;

pub const LAST_SWEEPS_ANNOTATION: &str = "arnhook.dev/last-sweeps";

/// How many objects' states are listed on the Lease. The Lease is written every two seconds, so it must stay small.
const MAX_OBJECTS_LISTED: usize = 500;
/// The shortest time for which the results on the Lease count as valid. The alert `ArnhookSweepsStalled` uses the same
/// time to decide that the watcher has stalled.
const SHORTEST_VALIDITY: Duration = Duration::from_mins(5);

/// The results of the watcher's last pass over bindings, and over certificates and security group rules. A result is
/// `None` until the first pass has ended, and while a kind of object cannot be listed.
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
    /// The state of each object that is not `Current`, keyed by the first characters of the object's UID.
    not_current: BTreeMap<String, State>,
    /// Whether every object that is not `Current` fitted into the size-limited list on the Lease.
    is_complete: bool,
    /// An error that made the state of at least one object `Unknown`.
    pub error: Option<String>,
}

impl LastSweep {
    /// Summarizes one pass over the watched objects. In `states`, `None` means that an object has not been checked yet.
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
        // Sort the worst states first, so that they are kept if the list is too long.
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

/// Shortens a UID to its first 48 random bits, to save space on the Lease.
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
