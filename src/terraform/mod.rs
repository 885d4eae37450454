//! A Terraform or OpenTofu plan, taken as already applied. No I/O.
//!
//! What the plan cannot know is [`AwsError::Unchecked`](crate::resources::AwsError::Unchecked), never a guess.

mod answers;
mod attributes;
mod certificates;
mod configuration;
mod file;
mod group;
mod impact;
mod listeners;

use std::collections::HashSet;

pub use answers::Concerns;
pub use file::PlanError;
pub use impact::Afterwards;

use self::certificates::PlannedCertificates;
use self::configuration::Configuration;
use self::file::{Resource, ResourceType};
use self::group::{NO_SCOPE, PlannedGroup};
use self::listeners::Listeners;
use crate::resources::AwsScope;
use crate::resources::certificate::CertificateChanges;
use crate::resources::target_group::GroupArn;

pub struct Plan {
    groups: Vec<PlannedGroup>,
    /// As they were.
    deleted_groups: Vec<PlannedGroup>,
    /// Those among them that an earlier apply replaced, and failed to delete.
    leftovers: HashSet<String>,
    listeners: Listeners,
    changed_load_balancers: HashSet<String>,
    certificates: PlannedCertificates,
}

impl Plan {
    /// Resources that the plan puts in another region than `region` are left out.
    pub fn parse(bytes: &[u8], region: Option<&str>) -> Result<Self, PlanError> {
        let (mut resources, configuration) = file::parse(bytes)?;
        resources.retain(|resource| {
            let theirs = resource
                .after
                .iter()
                .chain(&resource.before)
                .find_map(|attributes| attributes.region());
            region
                .zip(theirs)
                .is_none_or(|(ours, theirs)| ours == theirs)
        });
        let configuration = Configuration(configuration);
        let listeners = Listeners::read(&resources, &configuration);
        let of_type = |wanted: ResourceType| {
            resources
                .iter()
                .filter(move |resource| resource.resource_type == wanted)
        };

        let arns: Vec<GroupArn> = of_type(ResourceType::TargetGroup)
            .filter_map(|group| GroupArn::parse(arn_before(group)?))
            .collect();
        let shared_scope = arns
            .first()
            .map(GroupArn::scope)
            .filter(|scope| arns.iter().all(|arn| arn.scope() == *scope));
        let mut groups = Vec::new();
        let mut deleted_groups = Vec::new();
        for (number, resource) in of_type(ResourceType::TargetGroup).enumerate() {
            let stand_in = (shared_scope.unwrap_or(NO_SCOPE), number);
            let read = |attributes| {
                PlannedGroup::read(
                    &resource.address,
                    attributes,
                    resource.is_changed,
                    &listeners,
                    stand_in,
                )
            };
            groups.extend(resource.after.as_ref().and_then(read));
            deleted_groups.extend(
                resource
                    .before
                    .as_ref()
                    .filter(|_| resource.is_deleted)
                    .and_then(read),
            );
        }
        let changed = of_type(ResourceType::LoadBalancer).filter(|resource| resource.is_changed);
        Ok(Self {
            leftovers: of_type(ResourceType::TargetGroup)
                .filter(|group| group.is_deposed)
                .filter_map(arn_before)
                .map(str::to_owned)
                .collect(),
            changed_load_balancers: changed.filter_map(arn_before).map(str::to_owned).collect(),
            certificates: PlannedCertificates::read(&resources, &configuration),
            groups,
            deleted_groups,
            listeners,
        })
    }

    pub fn certificate_changes(&self) -> CertificateChanges {
        self.certificates.changes.clone()
    }

    /// The address of the group with `arn`, if what is known of it came from the plan.
    pub fn address_of(&self, arn: &str, is_offline: bool) -> Option<&str> {
        let planned = self
            .groups
            .iter()
            .find(|planned| planned.group.arn.as_str() == arn)?;
        (planned.is_changed || is_offline).then_some(&planned.address)
    }

    /// `text` with nothing of the plan's in it but names, addresses and tags.
    pub fn conceal(&self, text: &str, is_offline: bool) -> String {
        let [_, region, account] = NO_SCOPE;
        let mut text = text.replace(&AwsScope::new(account, region).to_string(), "the plan");
        let mut replace = |from: &str, to: &str| {
            if text.contains(from) {
                text = text.replace(from, to);
            }
        };
        for planned in self
            .groups
            .iter()
            .filter(|planned| planned.is_changed || is_offline)
        {
            replace(planned.group.arn.as_str(), &planned.address);
            if is_offline {
                replace(&planned.group.arn.whereabouts().to_string(), "the plan");
            }
            if let Some(vpc) = &planned.group.vpc_id {
                replace(&format!("has {vpc:?}"), "has another");
            }
        }
        for arn in self
            .certificates
            .arns()
            .filter(|arn| is_offline && arn.starts_with("arn:"))
        {
            replace(arn, "a certificate in the plan");
        }
        text
    }
}

fn arn_before(resource: &Resource) -> Option<&str> {
    resource.before.as_ref()?.text("arn")
}
