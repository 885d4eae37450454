//! Reads the target groups that one binding is bound to or that its selector matches, with their targets.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::join_all;
use kube::Client;
use tokio::time::Instant;

use super::BindingCase;
use crate::aws::Aws;
use crate::kinds::binding::occupancy::{Occupancy, OwnTargets};
use crate::kinds::binding::watching::advice::{Candidate, OtherBindings};
use crate::resources::target_group::{Group, Target};
use crate::watch::Inspector;

pub struct GroupDetail {
    pub group: Group,
    pub is_match: bool,
    /// Whether and how safely the binding can be rebound to this target group. It is `None` for the current group.
    pub candidate: Option<Candidate>,
    /// The number of targets in each health state, or the reason why the targets could not be read.
    pub targets: Result<BTreeMap<String, usize>, String>,
}

/// Returns details of the binding's current target group, if it exists, and then of the other groups that match.
pub async fn read(
    client: &Client,
    aws: &Aws,
    case: &BindingCase,
    bindings: OtherBindings<'_>,
    deadline: Instant,
) -> Vec<GroupDetail> {
    let BindingCase {
        binding,
        seen: Some(seen),
        ..
    } = case
    else {
        return Vec::new();
    };
    let groups = &aws.account(binding.role()).target_groups;
    let inspector = Inspector::new(client.clone(), deadline);
    let bound = seen.bound.as_ref().map(|group| &group.arn);
    let others = seen
        .matches
        .iter()
        .filter(|group| Some(&group.arn) != bound);
    let reads = seen.bound.iter().chain(others).map(async |group| {
        let targets = groups.targets(&group.arn, deadline).await;
        let is_bound = Some(&group.arn) == bound;
        let occupancy = if is_bound || binding.is_shared {
            Occupancy::Own(BTreeSet::new())
        } else {
            inspector
                .occupancy_by(
                    &targets,
                    groups,
                    binding,
                    bound,
                    group,
                    OwnTargets::default(),
                )
                .await
        };
        let is_contested = binding.is_contested
            || case
                .cause
                .successor()
                .is_some_and(|new| new.obstacle.is_some());
        GroupDetail {
            group: group.clone(),
            is_match: seen.matches.iter().any(|other| other.arn == group.arn),
            candidate: (!is_bound).then(|| {
                Candidate::new(binding, group, occupancy.obstacle(is_contested), bindings)
            }),
            targets: targets
                .map(|targets| by_health(&targets))
                .map_err(|error| error.to_string()),
        }
    });
    join_all(reads).await
}

fn by_health(targets: &[Target]) -> BTreeMap<String, usize> {
    let mut counts = BTreeMap::new();
    for target in targets {
        let health = match &target.reason {
            Some(reason) => format!("{} ({reason})", target.state),
            None => target.state.clone(),
        };
        *counts.entry(health).or_default() += 1;
    }
    counts
}
