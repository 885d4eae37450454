//! A target group as a Terraform plan describes it.

use std::sync::Arc;

use super::attributes::Attribute;
use super::resource::{Action, Resource};
use super::tags::PlannedTags;
use crate::kinds::binding::Inferred;
use crate::resources::target_group::{Group, GroupArn, PlannedName, Selector};

pub struct PlannedGroup {
    pub group: Group,
    pub tags: PlannedTags,
    pub unknown_fields: Vec<Inferred>,
    /// What the plan does to the target group. If the plan leaves it unchanged (`Keep`), arnhook prefers data from AWS.
    pub action: Action,
    /// Whether the target group is, or may be, in another region than the one being checked.
    pub may_be_elsewhere: bool,
}

impl PlannedGroup {
    pub fn before(resource: &Resource) -> Option<Self> {
        Some(Self {
            may_be_elsewhere: resource.was_elsewhere,
            ..Self::read(resource, resource.before.as_ref()?, resource.tags_before()?)
        })
    }

    pub fn after(resource: &Resource) -> Option<Self> {
        Some(Self::read(
            resource,
            resource.after.as_ref()?,
            resource.tags_after()?,
        ))
    }

    fn read(resource: &Resource, attributes: &Attribute, tags: PlannedTags) -> Self {
        let name = match (attributes.text("name"), attributes.text("name_prefix")) {
            (Some(name), _) => PlannedName::Known(name.to_owned()),
            (None, Some(prefix)) => PlannedName::Generated(format!("{prefix}...")),
            (None, None) => PlannedName::Unknown,
        };
        let text = |field: Inferred| attributes.text(attribute(field)).map(str::to_owned);
        let health_check = attributes.get("health_check").items().first();
        let health_check_port = health_check
            .and_then(|block| block.text("port"))
            .or(attributes.text("health_check_port"));
        let group = Group {
            arn: GroupArn::planned(
                &resource.address,
                name,
                attributes.arn().and_then(GroupArn::parse),
            ),
            target_type: text(Inferred::TargetType),
            ip_address_type: text(Inferred::IpAddressType),
            vpc_id: text(Inferred::VpcId),
            protocol: text(Inferred::Protocol).map(|protocol| protocol.to_ascii_uppercase()),
            health_check_port: health_check_port.and_then(|port| port.parse().ok()),
            target_control_port: attributes
                .text("target_control_port")
                .and_then(|port| port.parse().ok())
                .filter(|port| *port > 0),
            load_balancers: Arc::default(),
            unknown_load_balancer: None,
            tags: tags.all(),
        };
        let is_unknown = |field: &Inferred| attributes.get(attribute(*field)).is_unknown();
        Self {
            group,
            tags,
            unknown_fields: Inferred::ALL.into_iter().filter(is_unknown).collect(),
            action: resource.action,
            may_be_elsewhere: resource.has_unknown_region(),
        }
    }

    pub fn is_changed(&self) -> bool {
        self.action != Action::Keep
    }

    pub fn known_name(&self) -> Option<&str> {
        match self.group.arn.planned_name()? {
            PlannedName::Known(name) => Some(name),
            PlannedName::Generated(_) | PlannedName::Unknown => None,
        }
    }

    pub fn may_have_any_name(&self) -> bool {
        self.group.arn.planned_name() == Some(&PlannedName::Unknown)
    }

    /// Whether the target group matches `selector`, or `None` if that depends on values unknown until the apply.
    pub fn matches(&self, selector: &Selector) -> Option<bool> {
        match selector {
            Selector::Tags(wanted) => self.tags.matches(wanted),
            Selector::Name(_) if self.may_have_any_name() => None,
            Selector::Name(name) => Some(self.known_name() == Some(name.as_str())),
        }
    }
}

fn attribute(field: Inferred) -> &'static str {
    match field {
        Inferred::TargetType => "target_type",
        Inferred::IpAddressType => "ip_address_type",
        Inferred::VpcId => "vpc_id",
        Inferred::Protocol => "protocol",
    }
}
