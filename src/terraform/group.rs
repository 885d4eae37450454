//! A target group as a plan has it.

use std::sync::Arc;

use super::attributes::{Attributes, PlannedTags};
use super::listeners::{Listeners, PERHAPS};
use crate::kinds::binding::Inferred;
use crate::resources::target_group::{Group, GroupArn, Selector};

/// For a new group, which has no ARN yet. The report shows its address instead.
pub const NO_SCOPE: [&str; 3] = ["aws", "planned", "000000000000"];
const GENERATED: &str = "known-after-apply";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Naming {
    Known,
    /// From `name_prefix`, so no manifest can give it.
    Generated,
    Unknown,
}

pub struct PlannedGroup {
    pub address: String,
    pub group: Group,
    pub naming: Naming,
    pub tags: PlannedTags,
    pub unknown_fields: Vec<Inferred>,
    /// If not, AWS knows better than the plan.
    pub is_changed: bool,
}

impl PlannedGroup {
    /// `stand_in` gives the scope and a number for the ARN of a group that has none.
    pub fn read(
        address: &str,
        attributes: &Attributes,
        is_changed: bool,
        listeners: &Listeners,
        stand_in: ([&str; 3], usize),
    ) -> Option<Self> {
        let (naming, name) = match (attributes.text("name"), attributes.text("name_prefix")) {
            (Some(name), _) => (Naming::Known, name.to_owned()),
            (None, Some(prefix)) => (Naming::Generated, format!("{prefix}{GENERATED}")),
            (None, None) => (Naming::Unknown, GENERATED.to_owned()),
        };
        let ([partition, region, account], number) = stand_in;
        let (arn, load_balancers) = match attributes.text("arn") {
            Some(arn) => (
                GroupArn::parse(arn)?,
                listeners.of_existing_group(arn, None),
            ),
            None => {
                let arn = format!(
                    "arn:{partition}:elasticloadbalancing:{region}:{account}:targetgroup/{name}/planned{number}x"
                );
                (GroupArn::parse(&arn)?, listeners.of_new_group(address))
            }
        };
        let tags = attributes.tags();
        let text = |field| attributes.text(attribute(field)).map(str::to_owned);
        let group = Group {
            arn,
            target_type: text(Inferred::TargetType),
            ip_address_type: text(Inferred::IpAddressType),
            vpc_id: text(Inferred::VpcId),
            protocol: text(Inferred::Protocol).map(|protocol| protocol.to_ascii_uppercase()),
            health_check_port: attributes.get("health_check")[0]["port"]
                .as_str()
                .and_then(|port| port.parse().ok()),
            load_balancers: load_balancers.into(),
            tags: tags.are_known().then(|| Arc::new(tags.known.clone())),
        };
        let unknown_fields = Inferred::ALL
            .into_iter()
            .filter(|&field| attributes.is_unknown(attribute(field)))
            .collect();
        Some(Self {
            address: address.to_owned(),
            group,
            naming,
            tags,
            unknown_fields,
            is_changed,
        })
    }

    /// `None` if that turns on what is not known yet.
    pub fn matches(&self, selector: &Selector) -> Option<bool> {
        match (selector, self.naming) {
            (Selector::Tags(wanted), _) => self.tags.matches(wanted),
            (Selector::Name(name), Naming::Known) => Some(name.as_str() == self.group.name()),
            (Selector::Name(_), Naming::Generated) => Some(false),
            (Selector::Name(_), Naming::Unknown) => None,
        }
    }
}

/// Without the load balancer that may not be there, for a message that says which groups are in service.
pub fn surely(group: Group) -> Group {
    let load_balancers = group
        .load_balancers
        .iter()
        .filter(|arn| *arn != PERHAPS)
        .cloned()
        .collect();
    Group {
        load_balancers,
        ..group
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
