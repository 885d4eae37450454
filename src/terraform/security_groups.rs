//! Finds bindings whose `spec.networking` rule stops working when a Terraform plan removes security groups from a load
//! balancer.

use std::collections::HashSet;

use super::attributes::Attribute;
use super::resource::{Resource, ResourceType};
use super::{Impact, Plan};
use crate::kinds::binding::{Binding, Selectors, networking};
use crate::resources::{Facts, Pending, Placeholders};
use crate::verdict::Concern;

/// A load balancer from which the plan removes a security group.
pub struct Detachment {
    address: String,
    arn: String,
    before: Vec<String>,
    /// The IDs of the security groups that the load balancer is known to have after the apply.
    after: Vec<String>,
}

pub fn detachments(resources: &[Resource]) -> Vec<Detachment> {
    let of_type = |wanted: ResourceType| {
        resources
            .iter()
            .filter(move |resource| resource.resource_type == wanted)
    };
    let read = |load_balancer: &Resource| {
        let (old, new) = (
            load_balancer.before.as_ref()?,
            load_balancer.after.as_ref()?,
        );
        let (before, listed) = (ids(old), new.get("security_groups"));
        // The provider hides the whole list of security groups if one ID is unknown. In that case, a security group
        // counts as removed if the plan deletes it or the load balancer no longer refers to it.
        let is_left_out = |group: &Resource| {
            let references = &load_balancer.refers_to;
            let refers_to_it = |reference: &String| {
                group
                    .address
                    .strip_prefix(reference)
                    .is_some_and(|rest| rest.is_empty() || rest.starts_with('['))
            };
            group.action.deletes()
                || !(references.is_empty() || references.iter().any(refers_to_it))
        };
        let after = if listed.is_unknown() {
            let going: HashSet<&str> = of_type(ResourceType::SecurityGroup)
                .filter(|group| is_left_out(group))
                .filter_map(|group| group.before.as_ref()?.text("id"))
                .collect();
            before
                .iter()
                .filter(|id| !going.contains(id.as_str()))
                .cloned()
                .collect()
        } else {
            ids(new)
        };
        let detachment = Detachment {
            address: load_balancer.address.clone(),
            arn: old.arn().or(old.text("load_balancer_arn"))?.to_owned(),
            before,
            after,
        };
        detachment
            .before
            .iter()
            .any(|id| !detachment.after.contains(id))
            .then_some(detachment)
    };
    of_type(ResourceType::LoadBalancer)
        .filter(|resource| resource.is_changed())
        .filter_map(read)
        .collect()
}

fn ids(load_balancer: &Attribute) -> Vec<String> {
    let items = load_balancer.get("security_groups").items().iter();
    items
        .filter_map(Attribute::as_text)
        .map(str::to_owned)
        .collect()
}

impl Plan {
    pub fn has_detachments(&self) -> bool {
        !self.detachments.is_empty()
    }

    /// Reports an outage if, after the apply, the binding's rule allows none of its load balancer's security groups.
    /// `today` holds the answers from before the apply.
    pub fn impact_on_rule(
        &self,
        binding: &Binding<'_>,
        placeholders: Placeholders<'_>,
        today: &mut Facts,
    ) -> Result<Option<Impact>, Pending> {
        let side = networking::side(binding);
        // Skip a rule with an `ipBlock`, because that address range may still admit the load balancer.
        let has_rule = side
            .value
            .map_or(side.query.is_some(), |rule| !rule.contains("ipBlock"));
        let given = Selectors::parse(binding, true, placeholders).ok();
        let Some(given) = given.filter(|_| has_rule && self.has_detachments()) else {
            return Ok(None);
        };
        let role = binding.role().ok().flatten();
        let group = match (given.arn.clone(), given.primary()) {
            (Some(arn), _) => today.groups_by_arn.get(role.as_ref(), arn)?.ok().flatten(),
            (None, Some(selector)) => today.groups.get(role.as_ref(), selector)?.ok(),
            (None, None) => None,
        };
        let load_balancers = group.map(|group| group.load_balancers).unwrap_or_default();
        let held = side.value.map(networking::group_ids);
        let cuts_it_off = |detachment: &&Detachment| {
            // If the manifest has only the annotation and no `spec.networking` rule yet, assume that the binding in the
            // cluster allows the load balancer's current security groups.
            let allowed = held.as_ref().unwrap_or(&detachment.before);
            let allows = |ids: &[String]| ids.iter().any(|id| allowed.contains(id));
            // If the target group's load balancers are unknown, assume that any load balancer with a security group in
            // the binding's rule serves the target group.
            let serves_it = load_balancers.contains(&detachment.arn)
                || (load_balancers.is_empty() && held.is_some());
            serves_it && allows(&detachment.before) && !allows(&detachment.after)
        };
        Ok(self.detachments.iter().find(cuts_it_off).map(|detachment| {
            let text = format!(
                "the plan takes security groups off the load balancer {}, and this binding's rule allows none that \
                 remain, so the load balancer cannot reach the pods. Attach the new security group first, wait until \
                 the rule includes it, and remove the old one in a later apply, as docs/guides/security-groups.md \
                 shows",
                detachment.address
            );
            Impact::new(Concern::RuleOutage, text)
        }))
    }
}
