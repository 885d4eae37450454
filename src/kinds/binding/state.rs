//! How a stored binding stands against AWS now. `docs/reference/watching.md` has the same table.

use crate::resources::AwsError;
use crate::resources::target_group::{Group, GroupArn, Observation, Selector, Target};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum State {
    Replaced,
    Missing,
    Ambiguous,
    Unknown,
    Current,
}

impl State {
    pub const ALL: [Self; 5] = [
        Self::Current,
        Self::Replaced,
        Self::Ambiguous,
        Self::Missing,
        Self::Unknown,
    ];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Current => "Current",
            Self::Replaced => "Replaced",
            Self::Ambiguous => "Ambiguous",
            Self::Missing => "Missing",
            Self::Unknown => "Unknown",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BoundGroup {
    Gone,
    NotInService,
    InService,
}

impl BoundGroup {
    pub fn of(group: Option<&Group>) -> Self {
        match group {
            None => Self::Gone,
            Some(group) if group.is_in_service() => Self::InService,
            Some(_) => Self::NotInService,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Finding {
    Current,
    Replaced(Replacement),
    /// Each of these says why.
    Ambiguous(String),
    Missing(String),
    Unknown(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Replacement {
    /// The group that the selector means now.
    pub successor: Group,
    pub bound: BoundGroup,
    /// Whether the selector matches other groups too, so that a plain create would be denied.
    pub has_other_matches: bool,
}

/// Whether a group could be another cluster's, whose targets upstream would deregister.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Occupancy {
    Free,
    Taken,
    Unreadable(AwsError),
}

impl Occupancy {
    pub fn of(candidate: &[Target], bound: &[Target]) -> Self {
        let mut staying = candidate
            .iter()
            .filter(|target| !target.is_leaving)
            .peekable();
        // Ports are left out of it: a change of port is the usual reason for a replacement.
        let is_ours = |target: &Target| bound.iter().any(|ours| ours.id == target.id);
        if staying.peek().is_none() || staying.any(is_ours) {
            Self::Free
        } else {
            Self::Taken
        }
    }
}

impl Finding {
    pub fn without_arn() -> Self {
        Self::Missing("the binding is stored with no ARN".to_owned())
    }

    /// `Unknown` for an ARN that a lookup in this account and region says nothing about.
    pub fn if_elsewhere(bound: &GroupArn, own_arn: &str, region: &str) -> Option<Self> {
        let part = |index| own_arn.split(':').nth(index).unwrap_or_default();
        let (partition, account) = (part(1), part(4));
        (bound.scope() != [partition, region, account]).then(|| {
            Self::Unknown(format!(
                "its ARN is not in partition {partition}, account {account}, region {region}, where arnhook looks"
            ))
        })
    }

    pub fn state(&self) -> State {
        match self {
            Self::Current => State::Current,
            Self::Replaced(_) => State::Replaced,
            Self::Ambiguous(_) => State::Ambiguous,
            Self::Missing(_) => State::Missing,
            Self::Unknown(_) => State::Unknown,
        }
    }

    pub fn reason(&self) -> Option<&str> {
        match self {
            Self::Current | Self::Replaced(_) => None,
            Self::Ambiguous(reason) | Self::Missing(reason) | Self::Unknown(reason) => Some(reason),
        }
    }
}

/// The group that the listener has moved to while the bound one lingers with the same tags.
/// [`judge`] must be told its occupancy.
pub fn contender(seen: &Observation) -> Option<&Group> {
    let lingers =
        matches_bound(seen) && BoundGroup::of(seen.bound.as_ref()) == BoundGroup::NotInService;
    Group::sole_in_service(&seen.matches).filter(|_| lingers)
}

fn matches_bound(seen: &Observation) -> bool {
    seen.bound
        .as_ref()
        .is_some_and(|bound| seen.matches.iter().any(|group| group.arn == bound.arn))
}

/// Whether [`judge`] would say `Current`, which never turns on occupancy.
pub fn is_current(seen: &Observation) -> bool {
    let is_rival = |group: &Group| {
        group.is_in_service()
            && seen
                .bound
                .as_ref()
                .is_some_and(|bound| bound.arn != group.arn)
    };
    matches_bound(seen) && !seen.matches.iter().any(is_rival)
}

pub fn judge(selector: &Selector, seen: &Observation, contender_is: &Occupancy) -> Finding {
    let (bound, count) = (BoundGroup::of(seen.bound.as_ref()), seen.match_count);
    let replaced = |successor: &Group| {
        Finding::Replaced(Replacement {
            successor: successor.clone(),
            bound,
            has_other_matches: count > 1,
        })
    };
    if is_current(seen) {
        return Finding::Current;
    }
    if matches_bound(seen) {
        let moved = "the bound group is not in service, and another with the same tags is";
        return match (contender(seen), contender_is) {
            (Some(successor), Occupancy::Free) => replaced(successor),
            (Some(_), Occupancy::Taken) => Finding::Ambiguous(format!(
                "{moved}, but that one holds only targets that the bound group lacks, and may be another cluster's"
            )),
            (Some(_), Occupancy::Unreadable(failure)) => Finding::Ambiguous(format!(
                "{moved}, but it may be another cluster's, and its targets could not be read ({failure})"
            )),
            (None, _) => Finding::Ambiguous(
                "several target groups with those tags are in service".to_owned(),
            ),
        };
    }
    match (
        &seen.matches[..],
        Group::sole_in_service(&seen.matches),
        selector,
    ) {
        ([only], ..) => replaced(only),
        (_, Some(successor), _) if bound == BoundGroup::Gone => replaced(successor),
        ([], _, Selector::Name(_)) => Finding::Missing("no target group has that name".to_owned()),
        ([], _, Selector::Tags(_)) => {
            Finding::Missing("no target group carries those tags".to_owned())
        }
        _ => Finding::Missing(format!(
            "{count} target groups carry those tags, and the bound one is not among them"
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::resources::TagSelector;
    use crate::resources::target_group::GroupIndex;

    /// Each word is a group: `+` if it is in service, `-` if it lacks the tags. The binding holds `old`.
    fn judged(groups: &str, occupancy: &Occupancy) -> String {
        let group = |word: &str| {
            let tags = if word.contains('-') {
                vec![]
            } else {
                vec![("app", "web")]
            };
            Group::example(word.trim_end_matches(['+', '-']), &tags).in_service(word.contains('+'))
        };
        let groups: Vec<Group> = groups.split_whitespace().map(group).collect();
        let selector = Selector::Tags(TagSelector::parse("app=web").unwrap());
        let seen = GroupIndex::new(&groups).observe(&Group::example("old", &[]).arn, &selector);
        match judge(&selector, &seen, occupancy) {
            Finding::Replaced(Replacement {
                successor, bound, ..
            }) => format!("{} from {bound:?}", successor.name()),
            other => other.state().as_str().to_owned(),
        }
    }

    #[test]
    fn the_first_row_of_the_state_table_that_fits_decides() {
        let crowd = "a b c d e f g h i j k l";
        for (groups, expected) in [
            ("old", "Current"),
            ("old+ other+-", "Current"),
            ("new", "new from Gone"),
            ("new+ idle", "new from Gone"),
            (&format!("{crowd} new+"), "new from Gone"),
            ("old new+ idle", "new from NotInService"),
            ("old+ new+", "Ambiguous"),
            ("old new+ other+", "Ambiguous"),
            (&format!("{crowd} old+ new+"), "Ambiguous"),
            ("old+ new", "Current"),
            ("old new", "Current"),
            ("old- new", "new from NotInService"),
            ("old+- new", "new from InService"),
            ("", "Missing"),
            ("old+-", "Missing"),
            ("new other", "Missing"),
            ("new+ other+", "Missing"),
            ("old- new+ other", "Missing"),
        ] {
            assert_eq!(judged(groups, &Occupancy::Free), expected, "{groups}");
        }
    }

    #[test]
    fn a_group_that_may_be_another_clusters_does_not_replace_one_that_lingers() {
        for occupancy in [Occupancy::Taken, Occupancy::Unreadable(AwsError::TooSlow)] {
            assert_eq!(judged("old new+", &occupancy), "Ambiguous");
            assert_eq!(judged("new+", &occupancy), "new from Gone");
        }
    }

    #[test]
    fn a_group_is_free_if_it_is_empty_or_shares_a_target() {
        let targets = |ids: &str| -> Vec<Target> {
            let target = |id: &str| Target {
                id: id.trim_end_matches('~').into(),
                port: Some(fastrand::i32(1..9000)),
                zone: None,
                quic_server_id: None,
                is_leaving: id.ends_with('~'),
            };
            ids.split_whitespace().map(target).collect()
        };
        for (candidate, bound, expected) in [
            ("", "a", Occupancy::Free),
            ("x~", "a", Occupancy::Free),
            ("a x", "a~ b", Occupancy::Free),
            ("x", "a", Occupancy::Taken),
            ("x", "", Occupancy::Taken),
            ("x a~", "a", Occupancy::Taken),
        ] {
            assert_eq!(
                Occupancy::of(&targets(candidate), &targets(bound)),
                expected,
                "{candidate} after {bound}"
            );
        }
    }
}
