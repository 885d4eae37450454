//! Reads and registers the targets of a target group.

use std::sync::Arc;

use aws_sdk_elasticloadbalancingv2 as elbv2;
use aws_sdk_elasticloadbalancingv2::types::{
    TargetDescription, TargetHealthDescription, TargetHealthReasonEnum, TargetHealthStateEnum,
};
use tokio::time::Instant;

use super::TargetGroups;
use crate::aws::Asker;
use crate::aws::rate_limit::budget::Priority;
use crate::aws::rate_limit::loader::{Answer, Batch, Load};
use crate::aws::sdk::action::Action;
use crate::resources::AwsError;
use crate::resources::target_group::{Group, GroupArn, Target};

const DESCRIBE_TARGET_HEALTH: Action = Action::new(
    "elasticloadbalancing:DescribeTargetHealth",
    &["TargetGroupNotFound"],
);
/// The `RegisterTargets` action, which only the `arnhook prefill` command calls.
const REGISTER_TARGETS: Action = Action::new(
    "elasticloadbalancing:RegisterTargets",
    &["TargetGroupNotFound"],
);

/// How many targets to register in one call. The controller uses the same number.
const TARGETS_PER_CALL: usize = 200;

/// The batch loader's key for reading one target group's targets.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct TargetsOf(GroupArn);

/// `DescribeTargetHealth` takes one target group per call, so these lookups cannot share calls. They still go through
/// the batch loader, because it serves namespaces in rotation.
impl Load<TargetsOf> for TargetGroups {
    type Value = Arc<[Target]>;
    const FULL: usize = 1;

    async fn load(self: Arc<Self>, batch: &Batch<TargetsOf, Self::Value>) -> Result<(), AwsError> {
        if let Some(TargetsOf(arn)) = batch.narrow(1, |_| true).first() {
            let targets: Arc<[Target]> = self.describe_targets(arn, batch.priority).await?.into();
            batch.answer(|_| Some(Answer::Sure(targets.clone())));
        }
        Ok(())
    }
}

impl TargetGroups {
    /// Reads a target group's targets at background priority.
    /// Fails with [`AwsError::NotFound`] if AWS does not find it.
    pub async fn targets(
        &self,
        arn: &GroupArn,
        deadline: Instant,
    ) -> Result<Vec<Target>, AwsError> {
        self.in_background(deadline, self.describe_targets(arn, Priority::Background))
            .await
    }

    /// Reads a target group's targets at the priority of an admission request.
    pub async fn targets_for_admission(
        self: &Arc<Self>,
        arn: &GroupArn,
        asker: Asker<'_>,
    ) -> Result<Arc<[Target]>, AwsError> {
        let read = self.target_reads.load(self, TargetsOf(arn.clone()), asker);
        self.elbv2
            .within(asker.deadline, asker.priority(), read)
            .await
    }

    async fn describe_targets(
        &self,
        arn: &GroupArn,
        priority: Priority,
    ) -> Result<Vec<Target>, AwsError> {
        let send = |elbv2: &elbv2::Client| {
            elbv2
                .describe_target_health()
                .target_group_arn(arn.as_str())
                .send()
        };
        let described = self
            .elbv2
            .call_patiently(DESCRIBE_TARGET_HEALTH, priority, send)
            .await?
            .ok_or(DESCRIBE_TARGET_HEALTH.did_not_find())?
            .target_health_descriptions
            .ok_or(DESCRIBE_TARGET_HEALTH.garbled())?;
        described
            .into_iter()
            .map(read_target)
            .collect::<Option<_>>()
            .ok_or(DESCRIBE_TARGET_HEALTH.garbled())
    }

    /// Registers `targets` in a target group. This is the only call with which arnhook changes anything in AWS.
    pub async fn register(
        &self,
        group: &Group,
        targets: &[Target],
        deadline: Instant,
    ) -> Result<(), AwsError> {
        // AWS rejects an Availability Zone on a target of type `instance`.
        let takes_zone = group.target_type.as_deref() != Some("instance");
        let describe = |target: &Target| {
            TargetDescription::builder()
                .id(&target.id)
                .set_port(target.port)
                .set_availability_zone(target.zone.clone().filter(|_| takes_zone))
                .set_quic_server_id(target.quic_server_id.clone())
                .build()
        };
        for batch in targets.chunks(TARGETS_PER_CALL) {
            let send = |elbv2: &elbv2::Client| {
                let call = elbv2
                    .register_targets()
                    .target_group_arn(group.arn.as_str());
                call.set_targets(Some(batch.iter().map(describe).collect()))
                    .send()
            };
            let call = self
                .elbv2
                .call_patiently(REGISTER_TARGETS, Priority::Admission, send);
            self.elbv2
                .within(deadline, Priority::Background, call)
                .await?
                .ok_or(REGISTER_TARGETS.fault("the target group no longer exists"))?;
        }
        Ok(())
    }
}

fn read_target(described: TargetHealthDescription) -> Option<Target> {
    use TargetHealthStateEnum::{Draining, UnhealthyDraining};
    let (state, reason) = described
        .target_health
        .map(|health| (health.state, health.reason))
        .unwrap_or_default();
    let is_leaving = matches!(state, Some(Draining | UnhealthyDraining))
        || reason == Some(TargetHealthReasonEnum::InvalidState);
    let target = described.target?;
    Some(Target {
        id: target.id?,
        port: target.port,
        zone: target.availability_zone.filter(|zone| !zone.is_empty()),
        quic_server_id: target.quic_server_id,
        is_leaving,
        state: state
            .map(|state| state.as_str().to_owned())
            .unwrap_or_default(),
        reason: reason.map(|reason| reason.as_str().to_owned()),
    })
}
