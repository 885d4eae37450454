//! The targets of a group.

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
/// Only `prefill` makes this call.
const REGISTER_TARGETS: Action = Action::new(
    "elasticloadbalancing:RegisterTargets",
    &["TargetGroupNotFound"],
);

/// As many as upstream registers in one call.
const TARGETS_PER_CALL: usize = 200;

/// The key for reading one group's targets.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct TargetsOf(GroupArn);

/// AWS takes one group a call. The loader still makes namespaces take turns.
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
    /// Reads a group's targets. The error is [`AwsError::NotFound`] if AWS does not find the group.
    pub async fn targets(
        &self,
        arn: &GroupArn,
        deadline: Instant,
    ) -> Result<Vec<Target>, AwsError> {
        self.in_background(deadline, self.describe_targets(arn, Priority::Background))
            .await
    }

    /// Does the same as [`Self::targets`], with an admission's priority.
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

    /// The one call with which arnhook changes anything in AWS.
    pub async fn register(
        &self,
        group: &Group,
        targets: &[Target],
        deadline: Instant,
    ) -> Result<(), AwsError> {
        // AWS refuses a zone for an instance.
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
                .ok_or(REGISTER_TARGETS.fault("the group is gone"))?;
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
