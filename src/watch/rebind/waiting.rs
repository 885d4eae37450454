//! The steps of a rebind that is in no hurry, because the new group already holds the pods.

use std::collections::BTreeSet;
use std::time::Duration;

use kube::api::DynamicObject;
use tokio::time::{sleep, timeout};

use super::job::Wait;
use super::job::{Job, SHORTEST_PAUSE};
use super::machine::Awaited;
use super::shared::deadline;
use crate::cluster::{self, call};
use crate::kinds::binding::occupancy::Occupancy;
use crate::kinds::binding::watching::coverage::Coverage;
use crate::kinds::binding::watching::state::BoundGroup;
use crate::kinds::binding::{BindingApi, Stored};
use crate::kinds::reference::Wanted;
use crate::resources::AwsError;
use crate::resources::load_balancer::security_groups;
use crate::resources::target_group::{Group, GroupArn, Target};
use crate::watch::events::Reason;

const POLL: Duration = Duration::from_secs(1);
/// A hold has no time limit, so it asks AWS less often.
const HOLD_POLL: Duration = Duration::from_secs(5);
/// How long it queues behind other rebinds before it looks at the binding and its pods again.
const QUEUEING: Duration = Duration::from_secs(4);
/// Upstream reports no reconcile while a gated pod is unhealthy, nor if it is down.
const RECONCILE_PATIENCE: Duration = Duration::from_secs(10);

/// What came of asking for a group's targets.
enum Reading {
    Targets(Vec<Target>),
    GroupGone,
    StillQueued,
    Failed,
}

impl Job<'_> {
    /// Returns `None` if a read failed. That is no reason to give the rebind up.
    pub(super) async fn read_coverage(&mut self, group: &Group) -> Option<Coverage> {
        let coverage = self.coverage_of_pods(group).await?;
        if coverage != Coverage::Lacking && self.wait.keeps_rule.is_none() {
            self.wait.keeps_rule = self.keeps_rule(group).await.ok();
        }
        Some(match self.wait.keeps_rule {
            Some(false) => Coverage::Lacking,
            _ => coverage,
        })
    }

    async fn coverage_of_pods(&mut self, group: &Group) -> Option<Coverage> {
        let is_own = matches!(self.seen.checks.occupancy, Some(Occupancy::Own(_)));
        // No gate goes by an instance's health, and only the controller knows which Nodes it wants.
        if group.target_type.as_deref() == Some("instance") {
            return Some(if is_own {
                Coverage::Healthy
            } else {
                Coverage::Lacking
            });
        }
        let service = self.record.binding().service?;
        let endpoints = cluster::endpoints(&self.shared.client, &self.record.namespace, &service)
            .await
            .ok()?;
        self.seen.have_pods_changed =
            *self.wait.endpoints.get_or_insert_with(|| endpoints.clone()) != endpoints;
        let last = self.seen.checks.coverage.clone();
        if last == Some(Coverage::Healthy) {
            return last;
        }
        match self.targets_in_turn(&group.arn).await {
            Reading::Targets(targets) => Some(Coverage::of(group, &targets, &endpoints)),
            Reading::GroupGone => Some(Coverage::Lacking),
            // Many wait at once. This one's pods were there when it last looked, or when the watcher did.
            Reading::StillQueued => last.or(is_own.then_some(Coverage::Unsettled)),
            Reading::Failed => None,
        }
    }

    async fn targets_in_turn(&self, arn: &GroupArn) -> Reading {
        let Ok(_turn) = timeout(QUEUEING, self.shared.health_reads.acquire()).await else {
            return Reading::StillQueued;
        };
        let Ok(groups) = self.groups() else {
            return Reading::Failed;
        };
        match groups.targets(arn, deadline()).await {
            Ok(targets) => Reading::Targets(targets),
            Err(AwsError::NotFound { .. }) => Reading::GroupGone,
            Err(_) => Reading::Failed,
        }
    }

    /// Whether the webhook would give the new binding the rule that the old one has.
    async fn keeps_rule(&self, group: &Group) -> Result<bool, AwsError> {
        let old = self
            .live
            .as_ref()
            .map(|old| Stored::read(BindingApi::Controller, old, &self.shared.scope));
        let rule = old
            .and_then(|old| old.networking)
            .filter(|rule| !rule.is_set_by_manifest);
        let Some(rule) = rule else { return Ok(true) };
        let Ok(Wanted::SecurityGroups {
            role,
            other_ports: None,
            ..
        }) = &rule.wanted
        else {
            return Ok(false);
        };
        let account = self.shared.aws.account(role.as_ref());
        let mut load_balancers = Vec::new();
        for arn in group.load_balancers.iter() {
            load_balancers.extend(account.load_balancers.get(arn, self.asker()).await?);
        }
        let is_held =
            |ids: Vec<String>| BTreeSet::from_iter(&ids) == BTreeSet::from_iter(&rule.held);
        Ok(security_groups(load_balancers.iter()).is_ok_and(is_held))
    }

    pub(super) async fn hold(&mut self, reasons: &BTreeSet<String>) {
        let reasons = Vec::from_iter(reasons.iter().map(String::as_str)).join(", ");
        self.announce(format!(
            "every ready pod is unhealthy in the new group (AWS's reason: {reasons}), so a rebind would close \
             their readiness gates. Correct the group's health check, and the rebind goes on by itself."
        ));
        self.rule_turn = None;
        sleep(HOLD_POLL).await;
        // Once the check is corrected, the targets turn healthy one by one. They get the whole wait for that.
        self.wait = Wait::new();
        self.seen.checks.at.wait = self.seen.now;
    }

    fn announce(&self, why: String) {
        let note = format!("Not rebound yet: {why}");
        self.shared.tell(
            &self.record.binding(),
            Reason::RebindDeferred,
            note,
            "deferred",
        );
    }

    /// `false` if there turned out to be nothing to wait for.
    pub(super) async fn wait_for(&mut self, awaited: Awaited) -> bool {
        if awaited == Awaited::Turn {
            self.rule_turn = timeout(QUEUEING, self.shared.swaps_with_rules.acquire())
                .await
                .ok()
                .and_then(Result::ok);
        }
        if awaited == Awaited::Turn && self.rule_turn.is_some() {
            return false;
        }
        self.announce(format!(
            "the new group already holds the pods, and {awaited}. It moves at once if the pods change."
        ));
        sleep(POLL).await;
        if awaited == Awaited::OldGroup
            && let Some(old) = GroupArn::parse(&self.record.old_arn)
            && matches!(self.targets_in_turn(&old).await, Reading::GroupGone)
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
