//! A Terraform resource instance of a type that arnhook reads, and what the plan does to it.

use std::sync::Arc;

use super::attributes::Attribute;
use super::provider::{Provider, Region};
use super::tags::PlannedTags;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ResourceType {
    TargetGroup,
    LoadBalancer,
    /// A listener or a listener rule.
    Listener,
    Certificate,
    CertificateValidation,
    SecurityGroup,
}

impl ResourceType {
    pub fn of(name: &str) -> Option<Self> {
        Some(match name {
            "aws_lb_target_group"
            | "aws_alb_target_group"
            | "awscc_elasticloadbalancingv2_target_group" => Self::TargetGroup,
            "aws_lb" | "aws_alb" | "awscc_elasticloadbalancingv2_load_balancer" => {
                Self::LoadBalancer
            }
            "aws_lb_listener"
            | "aws_alb_listener"
            | "awscc_elasticloadbalancingv2_listener"
            | "aws_lb_listener_rule"
            | "aws_alb_listener_rule"
            | "awscc_elasticloadbalancingv2_listener_rule" => Self::Listener,
            "aws_acm_certificate" => Self::Certificate,
            "aws_acm_certificate_validation" => Self::CertificateValidation,
            "aws_security_group" => Self::SecurityGroup,
            _ => return None,
        })
    }

    /// Whether arnhook uses `attribute` of this resource type. Other attributes are dropped when the plan is read.
    pub fn has_use_for(self, attribute: &str) -> bool {
        let own: &[&str] = match self {
            Self::TargetGroup => &[
                "target_group_arn",
                "name",
                "name_prefix",
                "target_type",
                "ip_address_type",
                "vpc_id",
                "protocol",
                "health_check",
                "health_check_port",
                "target_control_port",
                "tags",
                "tags_all",
            ],
            Self::LoadBalancer => &["load_balancer_arn", "security_groups"],
            Self::SecurityGroup => &["id"],
            Self::Listener => &[
                "load_balancer_arn",
                "listener_arn",
                "default_action",
                "action",
                "default_actions",
                "actions",
            ],
            Self::Certificate => &[
                "domain_name",
                "subject_alternative_names",
                "status",
                "certificate_body",
                "certificate_authority_arn",
                "key_algorithm",
                "not_before",
                "not_after",
                "tags",
                "tags_all",
            ],
            Self::CertificateValidation => &["certificate_arn"],
        };
        own.contains(&attribute) || ["arn", "region"].contains(&attribute)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Keep,
    Create,
    Update,
    Replace {
        creates_first: bool,
    },
    Delete,
    /// Deletes a deposed resource, which an earlier apply replaced but failed to delete.
    DeleteLeftover,
    /// The plan replaces the resource with one in another region.
    MoveAway,
}

#[derive(Clone)]
pub struct Resource {
    pub address: String,
    pub resource_type: ResourceType,
    pub action: Action,
    pub before: Option<Attribute>,
    pub after: Option<Attribute>,
    pub provider: Arc<Provider>,
    /// The addresses of the Terraform resources that will supply the ARNs or IDs that this resource does not know yet.
    pub refers_to: Vec<String>,
    /// Whether the plan may lack the certificate's alternative names, because the provider omits all of them if one is
    /// unknown.
    pub may_lack_names: bool,
    /// Whether the resource is outside the checked region before the apply. If so, an object can refer to it only by
    /// ARN, not by name or tags.
    pub was_elsewhere: bool,
}

impl Resource {
    pub fn is_changed(&self) -> bool {
        self.action != Action::Keep
    }

    pub fn is_created(&self) -> bool {
        self.after.is_some() && matches!(self.action, Action::Create | Action::Replace { .. })
    }

    pub fn arn_before(&self) -> Option<&str> {
        self.before.as_ref()?.arn()
    }

    pub fn has_unknown_region(&self) -> bool {
        self.provider.region == Region::Unknown
            && self
                .after
                .as_ref()
                .is_some_and(|after| after.region().is_none())
    }

    pub fn tags_before(&self) -> Option<PlannedTags> {
        Some(PlannedTags::read(
            self.before.as_ref()?,
            &self.provider,
            false,
        ))
    }

    pub fn tags_after(&self) -> Option<PlannedTags> {
        Some(PlannedTags::read(
            self.after.as_ref()?,
            &self.provider,
            self.is_changed(),
        ))
    }

    /// Returns the resource as if the plan did not change it, or `None` if it is not in the checked region today.
    pub fn unchanged(self) -> Option<Self> {
        Some(Self {
            action: Action::Keep,
            after: Some(self.before.filter(|_| !self.was_elsewhere)?),
            before: None,
            refers_to: Vec::new(),
            ..self
        })
    }

    /// Restricts the resource to `region`. If the apply leaves it in another region, it counts as absent afterwards.
    pub fn seen_from(mut self, region: Option<&str>) -> Self {
        let is_elsewhere = |attributes: &Attribute| {
            let theirs = attributes.region().or(self.provider.region());
            region
                .zip(theirs)
                .is_some_and(|(ours, theirs)| ours != theirs)
        };
        self.was_elsewhere = self.before.as_ref().is_some_and(is_elsewhere);
        if self.after.as_ref().is_some_and(is_elsewhere) {
            self.after = None;
            if matches!(self.action, Action::Replace { .. }) && !self.was_elsewhere {
                self.action = Action::MoveAway;
            }
        }
        self
    }
}

impl Action {
    pub fn deletes(self) -> bool {
        !matches!(self, Self::Keep | Self::Create | Self::Update)
    }
}
