//! Models AWS as it will be after Terraform or OpenTofu plans are applied. This module does no I/O.
//!
//! If a plan does not know a value, the answer is [`AwsError::Unchecked`](crate::resources::AwsError::Unchecked), never
//! a guess.

mod answers;
mod attributes;
mod certificate_impact;
mod certificates;
mod configuration;
mod file;
mod group;
mod impact;
mod index;
mod listeners;
mod provider;
mod resource;
mod security_groups;
mod tags;
#[cfg(test)]
mod tests;
mod verdict;

use std::collections::{HashMap, HashSet};
use std::sync::OnceLock;
use std::sync::atomic::AtomicUsize;

pub use answers::UsedFields;
pub use file::parse;
pub use impact::Outlook;
pub use verdict::{Afterwards, Impact};

use self::certificates::PlannedCertificates;
use self::group::PlannedGroup;
use self::index::PlanIndex;
use self::listeners::Listeners;
use self::resource::{Resource, ResourceType};
use crate::verdict::Concern;

pub struct Plan {
    groups: PlanIndex,
    /// The target groups that the plan changes or deletes, as they are before the apply.
    former_groups: PlanIndex,
    listeners: Listeners,
    changed_load_balancers: HashSet<String>,
    certificates: PlannedCertificates,
    detachments: Vec<security_groups::Detachment>,
    /// The Terraform addresses of the target groups, certificates and security groups that the plan deletes or
    /// replaces, by ARN or ID.
    deleted: HashMap<String, (Concern, String)>,
    /// How many searches for similar target group names have been requested, so that their number can be limited.
    names_compared: AtomicUsize,
    /// The plan's resources as they are before the apply. They are indexed only when `today` is first called.
    todays_resources: Vec<Resource>,
    today: OnceLock<Box<Self>>,
}

#[derive(Debug, thiserror::Error)]
#[error(
    "two plans change one resource, at the addresses {0} and {1}, so they cannot both be applied. Give only one of them"
)]
pub struct Overlap(String, String);

impl Plan {
    /// Merges several Terraform plans into one. Each element of `plans` is a result of [`parse`].
    pub fn new(plans: Vec<Vec<Resource>>) -> Result<Self, Overlap> {
        Ok(Self::of(merge(plans)?))
    }

    /// Returns a plan that has the resources as they are before the apply, and changes nothing.
    pub fn today(&self) -> &Self {
        self.today
            .get_or_init(|| Box::new(Self::of(self.todays_resources.clone())))
    }

    /// Reports an outage if the plan deletes the resource whose ARN or ID is hard-coded at `path` in an object. arnhook
    /// does not update such values.
    pub fn impact_on_pasted(&self, identifier: &str, path: &str) -> Option<Impact> {
        let (concern, address) = self.deleted.get(identifier)?;
        let text = format!(
            "the plan deletes or replaces {address}, which is pasted in {path}. arnhook does not update that value"
        );
        Some(Impact::new(*concern, text))
    }

    fn of(resources: Vec<Resource>) -> Self {
        let listeners = Listeners::read(&resources);
        let of_type = |wanted: ResourceType| {
            resources
                .iter()
                .filter(move |resource| resource.resource_type == wanted)
        };
        let changed =
            |wanted: ResourceType| of_type(wanted).filter(|resource| resource.is_changed());
        let with_listeners = |planned: PlannedGroup| PlannedGroup {
            group: listeners.apply_to(planned.group),
            ..planned
        };
        let load_balancer_arn = |resource: &Resource| {
            let before = resource.before.as_ref()?;
            Some(
                before
                    .arn()
                    .or(before.text("load_balancer_arn"))?
                    .to_owned(),
            )
        };
        Self {
            groups: PlanIndex::new(
                of_type(ResourceType::TargetGroup)
                    .filter_map(PlannedGroup::after)
                    .map(with_listeners),
            ),
            former_groups: PlanIndex::new(
                changed(ResourceType::TargetGroup).filter_map(PlannedGroup::before),
            ),
            changed_load_balancers: changed(ResourceType::LoadBalancer)
                .filter_map(load_balancer_arn)
                .collect(),
            certificates: PlannedCertificates::read(&resources),
            detachments: security_groups::detachments(&resources),
            deleted: resources.iter().filter_map(deletion).collect(),
            listeners,
            names_compared: AtomicUsize::new(0),
            today: OnceLock::new(),
            todays_resources: resources
                .into_iter()
                .filter_map(Resource::unchanged)
                .collect(),
        }
    }
}

fn deletion(resource: &Resource) -> Option<(String, (Concern, String))> {
    let before = resource
        .before
        .as_ref()
        .filter(|_| resource.action.deletes())?;
    let (identifier, concern) = match resource.resource_type {
        ResourceType::TargetGroup => (before.arn(), Concern::GroupOutage),
        ResourceType::Certificate => (before.arn(), Concern::CertificateOutage),
        ResourceType::SecurityGroup => (before.text("id"), Concern::RuleOutage),
        _ => return None,
    };
    Some((identifier?.to_owned(), (concern, resource.address.clone())))
}

/// Merges the resources of several plans, and keeps one copy of a resource that they share. Resources are compared by
/// ARN or name, because two root modules can use the same Terraform address.
fn merge(plans: Vec<Vec<Resource>>) -> Result<Vec<Resource>, Overlap> {
    let mut resources: Vec<(usize, Resource)> = plans
        .into_iter()
        .enumerate()
        .flat_map(|(plan, resources)| resources.into_iter().map(move |resource| (plan, resource)))
        .collect();
    // Sort the resources, so that no result depends on the order in which a plan lists its changes.
    resources.sort_by_cached_key(|(_, resource)| {
        (
            !resource.is_changed(),
            resource.address.clone(),
            resource.arn_before().map(str::to_owned),
        )
    });
    let mut owners: HashMap<&str, &(usize, Resource)> = HashMap::new();
    let mut repeats = HashSet::new();
    for (position, entry @ (plan, resource)) in resources.iter().enumerate() {
        let new_name = resource
            .after
            .as_ref()
            .filter(|_| resource.is_created())
            .and_then(|after| after.text("name"));
        for identity in resource.arn_before().into_iter().chain(new_name) {
            match *owners.entry(identity).or_insert(entry) {
                (owner, _) if owner == plan => {}
                (_, first) if resource.is_changed() => {
                    return Err(Overlap(first.address.clone(), resource.address.clone()));
                }
                _ => drop(repeats.insert(position)),
            }
        }
    }
    let kept = resources
        .into_iter()
        .enumerate()
        .filter(|(position, _)| !repeats.contains(position));
    Ok(kept.map(|(_, (_, resource))| resource).collect())
}
