//! The targets of a group.

use aws_sdk_elasticloadbalancingv2::types::{
    TargetDescription, TargetHealthDescription, TargetHealthReasonEnum, TargetHealthStateEnum,
};
use tokio::time::Instant;

use super::TargetGroups;
use crate::aws::account::Session;
use crate::aws::budget::Priority;
use crate::aws::errors::Action;
use crate::target_group::{Failure, Group, GroupArn, Target};

/// As many as upstream registers in one call.
const TARGETS_PER_CALL: usize = 200;

impl TargetGroups {
    /// `None` if the group is gone.
    pub async fn targets(&self, arn: &GroupArn, deadline: Instant) -> Result<Option<Vec<Target>>, Failure> {
        const ACTION: Action = Action::DescribeTargetHealth;
        let send = |session: &Session| session.elbv2.describe_target_health().target_group_arn(arn.as_str()).send();
        let call = self.account.call_patiently(ACTION, Priority::Background, send);
        let Some(output) = self.account.within(deadline, Priority::Background, call).await? else { return Ok(None) };
        let described = output.target_health_descriptions.ok_or(ACTION.garbled())?;
        described.into_iter().map(read_target).collect::<Option<_>>().ok_or(ACTION.garbled()).map(Some)
    }

    /// The one call with which arnhook changes anything in AWS.
    pub async fn register(&self, group: &Group, targets: &[Target], deadline: Instant) -> Result<(), Failure> {
        const ACTION: Action = Action::RegisterTargets;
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
            let send = |session: &Session| {
                let call = session.elbv2.register_targets().target_group_arn(group.arn.as_str());
                call.set_targets(Some(batch.iter().map(describe).collect())).send()
            };
            let call = self.account.call_patiently(ACTION, Priority::Admission, send);
            self.account
                .within(deadline, Priority::Background, call)
                .await?
                .ok_or(ACTION.fault("the group is gone"))?;
        }
        Ok(())
    }
}

fn read_target(described: TargetHealthDescription) -> Option<Target> {
    use TargetHealthStateEnum::{Draining, UnhealthyDraining};
    let is_leaving = described.target_health.is_some_and(|health| {
        matches!(health.state, Some(Draining | UnhealthyDraining))
            || health.reason == Some(TargetHealthReasonEnum::InvalidState)
    });
    let target = described.target?;
    Some(Target {
        id: target.id?,
        port: target.port,
        zone: target.availability_zone.filter(|zone| !zone.is_empty()),
        quic_server_id: target.quic_server_id,
        is_leaving,
    })
}
