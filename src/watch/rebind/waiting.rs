//! The steps of a rebind that is in no hurry, because the new group already holds the pods.

use std::collections::BTreeSet;
use std::time::Duration;

use kube::api::DynamicObject;
use tokio::time::{Instant, sleep, timeout};

use super::error::RebindError;
use super::job::{Job, SHORTEST_PAUSE};
use super::machine::Awaited;
use super::steps::deadline;
use crate::cluster::{self, call};
use crate::kinds::binding::coverage::{Coverage, Endpoint};
use crate::kinds::binding::occupancy::Occupancy;
use crate::kinds::binding::state::BoundGroup;
use crate::kinds::binding::{BindingApi, Stored};
use crate::kinds::reference::Wanted;
use crate::resources::AwsError;
use crate::resources::load_balancer::security_groups;
use crate::resources::target_group::{Group, GroupArn, Target};

const POLL: Duration = Duration::from_secs(1);
/// How long it queues behind other rebinds before it looks at the binding and its pods again.
const QUEUEING: Duration = Duration::from_secs(4);
/// Upstream reports no reconcile while a gated pod is unhealthy, nor if it is down.
const RECONCILE_PATIENCE: Duration = Duration::from_secs(10);

/// What a wait began with, and the last that it has learnt.
pub struct Wait {
    pub began: Instant,
    endpoints: Option<BTreeSet<Endpoint>>,
    coverage: Option<Coverage>,
    keeps_rule: Option<bool>,
}

impl Wait {
    pub fn new() -> Self {
        Self {
            began: Instant::now(),
            endpoints: None,
            coverage: None,
            keeps_rule: None,
        }
    }
}

impl Job<'_> {
    /// What cannot be read is no reason to wait, and no reason to give the rebind up.
    pub(super) async fn read_coverage(&mut self, group: &Group) -> Result<(), RebindError> {
        let mut coverage = self.coverage(group).await.unwrap_or(Coverage::Lacking);
        if coverage != Coverage::Lacking && !self.keeps_rule(group).await {
            coverage = Coverage::Lacking;
        }
        self.wait.coverage = Some(coverage);
        self.seen.saw_coverage(Some(coverage));
        Ok(())
    }

    async fn coverage(&mut self, group: &Group) -> Option<Coverage> {
        let is_own = self.seen.checks.occupancy == Some(Occupancy::Own);
        // No gate goes by an instance's health, and only upstream knows which Nodes it wants.
        if group.target_type.as_deref() == Some("instance") {
            return is_own.then_some(Coverage::Checked);
        }
        let service = self.record.binding().service?;
        let endpoints = cluster::endpoints(&self.steps.client, &self.record.namespace, &service)
            .await
            .ok()?;
        if *self.wait.endpoints.get_or_insert_with(|| endpoints.clone()) != endpoints {
            return None;
        }
        if self
            .wait
            .coverage
            .is_some_and(|last| last != Coverage::Unchecked)
        {
            return self.wait.coverage;
        }
        match self.targets_in_turn(&group.arn).await {
            Some(targets) => Some(Coverage::of(group, &targets?, &endpoints)),
            // Many wait at once. This one's pods were there when it last looked, or when the watcher did.
            None => self.wait.coverage.or(is_own.then_some(Coverage::Unchecked)),
        }
    }

    /// `None` if they could not be read this time, and then `None` if the group is gone.
    async fn targets_in_turn(&self, arn: &GroupArn) -> Option<Option<Vec<Target>>> {
        let _turn = timeout(QUEUEING, self.steps.health_reads.acquire())
            .await
            .ok()?;
        match self.groups().ok()?.targets(arn, deadline()).await {
            Err(AwsError::NotFound { .. }) => Some(None),
            read => read.ok().map(Some),
        }
    }

    /// Whether the webhook would give the new binding the rule that the old one has.
    async fn keeps_rule(&mut self, group: &Group) -> bool {
        if let Some(known) = self.wait.keeps_rule {
            return known;
        }
        let old = self
            .live
            .as_ref()
            .map(|old| Stored::read(BindingApi::Upstream, old, &self.steps.scope));
        let rule = old
            .and_then(|old| old.networking)
            .filter(|rule| !rule.is_set_by_manifest);
        let Some(rule) = rule else { return true };
        let Ok(Wanted::SecurityGroups {
            role,
            other_ports: None,
            ..
        }) = &rule.wanted
        else {
            return false;
        };
        let account = self.steps.aws.account(role.as_ref());
        let mut load_balancers = Vec::new();
        for arn in group.load_balancers.iter() {
            load_balancers.extend(
                account
                    .load_balancers
                    .get(arn, self.asker())
                    .await
                    .ok()
                    .flatten(),
            );
        }
        let is_held =
            |ids: Vec<String>| BTreeSet::from_iter(&ids) == BTreeSet::from_iter(&rule.held);
        *self
            .wait
            .keeps_rule
            .insert(security_groups(load_balancers.iter()).is_ok_and(is_held))
    }

    /// `false` if there turned out to be nothing to wait for.
    pub(super) async fn wait_for(&mut self, awaited: Awaited) -> bool {
        if awaited == Awaited::Turn {
            self.rule_turn = timeout(QUEUEING, self.steps.swaps_with_rules.acquire())
                .await
                .ok()
                .and_then(Result::ok);
        }
        if awaited == Awaited::Turn && self.rule_turn.is_some() {
            return false;
        }
        self.announce(awaited);
        sleep(POLL).await;
        if awaited == Awaited::OldGroup
            && let Some(old) = GroupArn::parse(&self.record.old_arn)
            && self.targets_in_turn(&old).await == Some(None)
        {
            self.seen.saw_bound_group(BoundGroup::Gone);
        }
        self.seen.checks.at.wait = self.seen.now;
        true
    }

    pub(super) async fn await_reconcile(&mut self) {
        let is_reconciled =
            |new: &DynamicObject| new.data["status"]["observedGeneration"].is_number();
        let reconciled = async {
            while let Ok(Some(new)) = call(self.api().get_opt(&self.record.name)).await
                && !is_reconciled(&new)
            {
                sleep(SHORTEST_PAUSE).await;
            }
        };
        let _: Result<(), _> = timeout(RECONCILE_PATIENCE, reconciled).await;
        self.rule_turn = None;
    }
}
