//! How a stored binding stands against AWS now.

use serde::Serialize;

use crate::binding::{ARN_FIELD, Binding, Selectors};
use crate::target_group::{Absence, Group, GroupArn, GroupName, Selector};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
pub enum State {
    Current,
    Replaced,
    Missing,
    Unknown,
}

impl State {
    pub const ALL: [Self; 4] = [Self::Current, Self::Replaced, Self::Missing, Self::Unknown];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Current => "Current",
            Self::Replaced => "Replaced",
            Self::Missing => "Missing",
            Self::Unknown => "Unknown",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    pub state: State,
    /// The group that the selector means now.
    pub current: Option<Group>,
    /// Why, for a binding that is `Missing` or `Unknown`.
    pub reason: Option<String>,
}

impl Finding {
    pub fn unknown(reason: impl Into<String>) -> Self {
        Self { state: State::Unknown, current: None, reason: Some(reason.into()) }
    }

    pub fn missing(reason: impl Into<String>) -> Self {
        Self { state: State::Missing, current: None, reason: Some(reason.into()) }
    }

    pub fn without_arn() -> Self {
        Self::missing("the binding is stored with no ARN")
    }

    /// `Unknown` for an ARN that a lookup in this account and region says nothing about.
    pub fn if_elsewhere(bound: &GroupArn, own_arn: &str, region: &str) -> Option<Self> {
        let part = |index| own_arn.split(':').nth(index).unwrap_or_default();
        let (partition, account) = (part(1), part(4));
        (bound.place() != [partition, region, account]).then(|| {
            Self::unknown(format!(
                "its ARN is not in partition {partition}, account {account}, region {region}, where arnhook looks"
            ))
        })
    }

    pub fn from_answer(bound: &GroupArn, answer: Result<Group, Absence>) -> Self {
        let found = |group: Group| {
            let state = if group.arn == *bound { State::Current } else { State::Replaced };
            Self { state, current: Some(group), reason: None }
        };
        match answer {
            Ok(group) => found(group),
            Err(Absence::NoSuchName { .. }) => Self::missing("no target group has that name"),
            Err(Absence::NoTagMatch { .. }) => Self::missing("no target group carries those tags"),
            Err(Absence::Ambiguous(groups)) => {
                let count = groups.len();
                // In the middle of a create-before-destroy the old group is still the right one.
                groups.into_iter().find(|group| group.arn == *bound).map_or_else(
                    || {
                        Self::missing(format!(
                            "{count} target groups carry those tags, and the bound one is not among them"
                        ))
                    },
                    found,
                )
            }
            Err(Absence::Failed(failure)) => Self::unknown(failure.to_string()),
        }
    }
}

/// What a stored binding asks for. With no selector that counts, it is the name inside its ARN.
pub fn stored_selector(binding: &Binding<'_>) -> Option<Selector> {
    let given = Selectors::parse(binding, binding.user_sets(ARN_FIELD)).unwrap_or_default();
    given.primary().or_else(|| GroupName::parse(binding.arn.as_ref()?.name()).ok().map(Selector::Name))
}
