//! The steps in which a rebind waits. Waiting loses no traffic, because the pods are already registered in the new
//! target group.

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
/// How often a rebind polls AWS while all pods are unhealthy in the new target group. That pause has no time limit, so
/// it polls less often than other waits.
const HOLD_POLL: Duration = Duration::from_secs(5);
/// How long a rebind queues behind other rebinds before it reads the binding and its pods again.
const QUEUEING: Duration = Duration::from_secs(4);
/// The longest wait for the controller to reconcile the new binding. A limit is needed, because no reconcile is
/// reported while a pod with a readiness gate is unhealthy, or while the controller is down.
const RECONCILE_PATIENCE: Duration = Duration::from_secs(10);

/// The result of asking AWS for a target group's targets.
enum Reading {
    Targets(Vec<Target>),
    GroupGone,
    StillQueued,
    Failed,
}

impl Job<'_> {
    /// Returns whether the Service's pods are registered and healthy in the new target group. Returns `None` if a read
    /// failed, which does not end the rebind.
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
        // Do not read the health of instance targets, because no readiness gate depends on it, and only the controller
        // knows which Nodes it would register.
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
        match self.queue_for_targets(&group.arn).await {
            Reading::Targets(targets) => Some(Coverage::of(group, &targets, &endpoints)),
            Reading::GroupGone => Some(Coverage::Lacking),
            // Health could not be read in time, because other rebinds are ahead in the queue. Assume that the pods are
            // still registered, as this rebind or the watcher last saw them.
            Reading::StillQueued => last.or(is_own.then_some(Coverage::Unsettled)),
            Reading::Failed => None,
        }
    }

    async fn queue_for_targets(&self, arn: &GroupArn) -> Reading {
        let Ok(_permit) = timeout(QUEUEING, self.shared.health_reads.acquire()).await else {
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

    /// Returns whether the webhook would give the new binding the same security group rule that the old binding has.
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
             their readiness gates. Correct the target group's health check, and the rebind continues by itself."
        ));
        self.rule_permit = None;
        sleep(HOLD_POLL).await;
        // Restart the `--rebind-wait` timer, because the targets need the full time to become healthy once the health
        // check is corrected.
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

    /// Makes the rebind wait briefly for `awaited`. Returns `false` if there turned out to be nothing to wait for.
    pub(super) async fn wait_for(&mut self, awaited: Awaited) -> bool {
        if awaited == Awaited::Turn {
            self.rule_permit = timeout(QUEUEING, self.shared.rebinds_with_rules.acquire())
                .await
                .ok()
                .and_then(Result::ok);
        }
        if awaited == Awaited::Turn && self.rule_permit.is_some() {
            return false;
        }
        self.announce(format!(
            "the new target group already holds the pods, and {awaited}. The binding is rebound at once if the pods change."
        ));
        sleep(POLL).await;
        if awaited == Awaited::OldGroup
            && let Some(old) = GroupArn::parse(&self.record.old_arn)
            && matches!(self.queue_for_targets(&old).await, Reading::GroupGone)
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
        self.rule_permit = None;
    }
}
