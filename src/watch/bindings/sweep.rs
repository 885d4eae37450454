//! From one listing of an account's groups to a finding for each of its bindings.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use futures::future::join_all;
use kube::Client;
use tokio::time::Instant;

use super::occupancy::Inspector;
use crate::aws::{Aws, BindingQuery, Search};
use crate::kinds::binding::Stored;
use crate::kinds::binding::occupancy::Occupancy;
use crate::kinds::binding::state::{self, Finding, Inspection};
use crate::policy::{Claimant, Policy};
use crate::resources::target_group::{Group, GroupArn, Observation};
use crate::resources::{AwsError, Role};
use crate::text::Quoted;

/// A binding that has all that it takes to look it up.
#[derive(Clone, Copy)]
pub struct Watched<'a> {
    pub binding: &'a Arc<Stored>,
    pub query: BindingQuery<'a>,
}

impl<'a> Watched<'a> {
    /// Or the finding that needs no AWS.
    pub fn new(binding: &'a Arc<Stored>, policy: Option<&Policy>) -> Result<Self, Box<Finding>> {
        let bound = binding.bound.as_ref().ok_or_else(Finding::without_arn)?;
        if let Err(error) = &binding.role {
            return Err(Finding::Unknown(error.to_string()).into());
        }
        if let Some(refusal) = refused_role(binding, policy) {
            return Err(Finding::Unknown(refusal).into());
        }
        let unnamed =
            || Finding::Unknown("the name inside its ARN is not one that AWS allows".to_owned());
        Ok(Self {
            binding,
            query: BindingQuery {
                bound,
                selector: binding.selector.as_ref().ok_or_else(unnamed)?,
            },
        })
    }
}

/// Why the binding's role must not be assumed, if the policy says so.
pub fn refused_role(binding: &Stored, policy: Option<&Policy>) -> Option<String> {
    role_refusal(&binding.namespace, binding.role()?, policy)
}

pub fn role_refusal(namespace: &str, role: &Role, policy: Option<&Policy>) -> Option<String> {
    let role = role.arn();
    policy?
        .refuses_role(Claimant {
            namespace,
            role: Some(role),
        })
        .then(|| {
            format!(
                "policy does not let namespace {} use role {}, so arnhook does not assume it",
                Quoted(namespace),
                Quoted(role)
            )
        })
}

/// What reading targets has shown of a binding since it was last `Current`.
#[derive(Clone, Default)]
pub struct Sightings {
    /// A match has held only others' targets. This counts before the mark is on the binding.
    pub is_contested: bool,
    /// A successor that has held the binding's own targets. It stays free, though the pods change.
    own_group: Option<GroupArn>,
}

/// A finding that rests on a second read.
pub struct Confirmation {
    pub finding: Finding,
    /// `None` if the read failed.
    pub seen: Option<Observation>,
    pub sightings: Sightings,
}

pub struct Sweep<'a> {
    aws: &'a Aws,
    role: Option<&'a Role>,
    search: Search,
    deadline: Instant,
    inspector: Inspector,
    rebinding: bool,
}

impl<'a> Sweep<'a> {
    /// `cluster` is given if bindings that opted in are rebound.
    pub async fn begin(
        aws: &'a Aws,
        cluster: Option<&Client>,
        role: Option<&'a Role>,
        deadline: Instant,
    ) -> Result<Self, AwsError> {
        Ok(Self {
            aws,
            role,
            search: aws.account(role).target_groups.search(deadline).await?,
            deadline,
            inspector: Inspector::new(cluster.cloned(), deadline),
            rebinding: cluster.is_some(),
        })
    }

    pub fn groups_in_service(&self) -> HashSet<GroupArn> {
        self.search
            .groups()
            .iter()
            .filter(|group| group.is_in_service())
            .map(|group| group.arn.clone())
            .collect()
    }

    /// See [`Search::refresh_tags`].
    pub async fn refresh_tags(
        &mut self,
        bindings: &[Watched<'_>],
        share: f64,
    ) -> Result<usize, AwsError> {
        self.search
            .refresh_tags(&queries(bindings), share, self.deadline)
            .await
    }

    /// What the listing and the remembered tags show of each binding, or why they show nothing.
    pub async fn recall(&mut self, bindings: &[Watched<'_>]) -> Vec<Result<Observation, Finding>> {
        let mut recalled = Vec::with_capacity(bindings.len());
        for (watched, seen) in bindings
            .iter()
            .zip(self.search.observe(&queries(bindings), self.deadline).await)
        {
            recalled.push(match seen {
                Ok(seen) if seen.bound.is_none() => self
                    .if_elsewhere(watched.query.bound)
                    .await
                    .map_or(Ok(seen), Err),
                seen => seen.map_err(|failure| Finding::Unknown(failure.to_string())),
            });
        }
        recalled
    }

    pub async fn confirm(
        &mut self,
        bindings: &[Watched<'_>],
        earlier: impl Fn(&Stored) -> Sightings,
    ) -> Vec<Confirmation> {
        if bindings.is_empty() {
            return Vec::new();
        }
        let confirmed = self.search.confirm(&queries(bindings), self.deadline).await;
        let confirmations = bindings.iter().zip(confirmed).map(async |(watched, seen)| {
            let mut sightings = earlier(watched.binding);
            let finding = match &seen {
                Ok(seen) => self.inspect(watched, seen, &mut sightings).await,
                Err(failure) => Finding::Unknown(failure.to_string()),
            };
            Confirmation {
                finding,
                seen: seen.ok(),
                sightings,
            }
        });
        join_all(confirmations).await
    }

    /// Whether confirming `seen` takes calls for single groups' targets.
    pub fn reads_targets(&self, watched: &Watched<'_>, seen: &Observation) -> bool {
        let finding = state::judge(watched.query.selector, seen);
        Inspection::of(watched.binding, &finding, seen, self.rebinding) != Inspection::None
    }

    async fn inspect(
        &self,
        watched: &Watched<'_>,
        seen: &Observation,
        sightings: &mut Sightings,
    ) -> Finding {
        let (binding, account) = (watched.binding, self.aws.account(self.role));
        let bound = seen.bound.as_ref().map(|group| &group.arn);
        let read = async |group: &Group| {
            self.inspector
                .occupancy(&account.target_groups, binding, bound, group)
                .await
        };
        let finding = state::judge(watched.query.selector, seen);
        sightings.is_contested |= binding.is_contested;
        match (
            Inspection::of(binding, &finding, seen, self.rebinding),
            finding,
        ) {
            (Inspection::Successor, Finding::Replaced(replacement)) => {
                let successor = &replacement.successor;
                let occupancy = match &sightings.own_group {
                    Some(own) if *own == successor.arn => Occupancy::Own,
                    _ => read(successor).await,
                };
                sightings.own_group = (occupancy == Occupancy::Own).then(|| successor.arn.clone());
                sightings.is_contested |= matches!(occupancy, Occupancy::Others(_));
                replacement.given(occupancy, sightings.is_contested)
            }
            (Inspection::Rivals(rivals), finding) => {
                for rival in rivals {
                    sightings.is_contested =
                        sightings.is_contested || matches!(read(rival).await, Occupancy::Others(_));
                }
                finding
            }
            (_, finding) => finding,
        }
    }

    /// `Unknown`, unless `bound` is known to be in the account and region where we looked. Any group
    /// there shows which account that is, without STS.
    async fn if_elsewhere(&self, bound: &GroupArn) -> Option<Finding> {
        let in_that_account = match (self.search.groups().first(), self.role) {
            (Some(group), _) => group.arn.as_str(),
            (None, Some(role)) => role.arn(),
            (None, None) => match self.aws.identity().await {
                Ok(identity) => identity,
                Err(failure) => {
                    return Some(Finding::Unknown(format!(
                        "could not tell which account arnhook looks in: {failure}"
                    )));
                }
            },
        };
        Finding::if_elsewhere(bound, in_that_account, self.aws.region())
    }

    async fn judge_all(&mut self, bindings: &[Watched<'_>]) -> Vec<Finding> {
        let recalled = self.recall(bindings).await;
        let is_doubtful = |seen: &Result<Observation, Finding>| {
            seen.as_ref().is_ok_and(|seen| !state::is_current(seen))
        };
        let doubtful = bindings
            .iter()
            .zip(&recalled)
            .filter(|(_, seen)| is_doubtful(seen));
        let doubtful: Vec<Watched<'_>> = doubtful.map(|(watched, _)| *watched).collect();
        let mut confirmed = self
            .confirm(&doubtful, |_| Sightings::default())
            .await
            .into_iter()
            .map(|confirmed| confirmed.finding);
        let finding = |seen| {
            if is_doubtful(&seen) {
                confirmed.next()
            } else {
                Some(seen.err().unwrap_or(Finding::Current))
            }
        };
        recalled.into_iter().filter_map(finding).collect()
    }
}

fn queries<'a>(bindings: &[Watched<'a>]) -> Vec<BindingQuery<'a>> {
    bindings.iter().map(|watched| watched.query).collect()
}

/// A finding for each binding, from one sweep of each account.
pub async fn sweep_once(
    aws: &Aws,
    cluster: &Client,
    bindings: &[Arc<Stored>],
    policy: Option<&Policy>,
    deadline: Instant,
) -> Vec<Finding> {
    let mut findings: Vec<(usize, Finding)> = Vec::new();
    let mut by_role: HashMap<Option<&Role>, (Vec<usize>, Vec<Watched<'_>>)> = HashMap::new();
    for (position, binding) in bindings.iter().enumerate() {
        match Watched::new(binding, policy) {
            Ok(watched) => by_role
                .entry(binding.role())
                .or_default()
                .extend([(position, watched)]),
            Err(finding) => findings.push((position, *finding)),
        }
    }
    let accounts = by_role
        .into_iter()
        .map(async |(role, (positions, watched))| {
            let found = match Sweep::begin(aws, Some(cluster), role, deadline).await {
                Ok(mut sweep) => sweep.judge_all(&watched).await,
                Err(failure) => vec![Finding::Unknown(failure.to_string()); watched.len()],
            };
            positions.into_iter().zip(found)
        });
    findings.extend(join_all(accounts).await.into_iter().flatten());
    findings.sort_by_key(|(position, _)| *position);
    findings.into_iter().map(|(_, finding)| finding).collect()
}
