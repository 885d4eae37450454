//! Finds out whether a target group's targets belong to a binding, by reading from AWS and from the cluster.

use kube::Client;
use tokio::sync::OnceCell;
use tokio::time::Instant;

use crate::aws::TargetGroups;
use crate::cluster::{self, ClusterError};
use crate::kinds::binding::Stored;
use crate::kinds::binding::occupancy::{Occupancy, OwnTargets};
use crate::resources::AwsError;
use crate::resources::target_group::{Group, GroupArn, Target};

/// Finds out whose targets are in target groups. An inspector serves one round of checks, and lists the Nodes at most
/// once.
pub struct Inspector {
    client: Client,
    instances: OnceCell<Result<Vec<String>, ClusterError>>,
    deadline: Instant,
}

impl Inspector {
    pub fn new(client: Client, deadline: Instant) -> Self {
        Self {
            client,
            instances: OnceCell::new(),
            deadline,
        }
    }

    /// Reads the targets of `group`, and returns whether they belong to the binding.
    ///
    /// `bound` is the binding's current target group, unless that is known to be deleted. `own` holds the targets
    /// already known to be the binding's. Nodes, EndpointSlices and `bound` are read only if they can change the
    /// answer.
    pub async fn occupancy(
        &self,
        groups: &TargetGroups,
        binding: &Stored,
        bound: Option<&GroupArn>,
        group: &Group,
        own: OwnTargets,
    ) -> Occupancy {
        let targets = groups.targets(&group.arn, self.deadline).await;
        self.occupancy_by(&targets, groups, binding, bound, group, own)
            .await
    }

    /// Returns whether the targets of `group` belong to the binding, for a caller that has already fetched `targets`.
    pub async fn occupancy_by(
        &self,
        targets: &Result<Vec<Target>, AwsError>,
        groups: &TargetGroups,
        binding: &Stored,
        bound: Option<&GroupArn>,
        group: &Group,
        mut own: OwnTargets,
    ) -> Occupancy {
        let targets = match targets {
            Ok(targets) => targets,
            Err(failure) => return Occupancy::Unreadable(format!("its targets ({failure})")),
        };
        let against =
            |own: &OwnTargets| Occupancy::of(group, targets, own, binding.vpc_id.as_deref());
        let client = &self.client;
        if against(&own) != Occupancy::Empty {
            if group.target_type.as_deref() == Some("instance") {
                own.add(
                    "the Nodes",
                    self.instances
                        .get_or_init(|| cluster::instance_ids(client))
                        .await
                        .clone(),
                );
            } else {
                own.add(
                    "the Service's EndpointSlices",
                    addresses(client, binding).await,
                );
            }
        }
        if let Some(bound) =
            bound.filter(|_| !matches!(against(&own), Occupancy::Empty | Occupancy::Own(_)))
        {
            let ids = match groups.targets(bound, self.deadline).await {
                // If the binding's current target group was deleted, it can no longer show which targets are the
                // binding's.
                Err(AwsError::NotFound { .. }) => Ok(Vec::new()),
                listed => listed.map(|listed| listed.into_iter().map(|target| target.id).collect()),
            };
            own.add("the targets of the binding's current target group", ids);
        }
        against(&own)
    }
}

async fn addresses(client: &Client, binding: &Stored) -> Result<Vec<String>, ClusterError> {
    match &binding.service {
        Some(service) => cluster::endpoint_addresses(client, &binding.namespace, service).await,
        None => Ok(Vec::new()),
    }
}
