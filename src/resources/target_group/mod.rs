//! Target groups, and the selectors that find them by name or tags. This module does no I/O.

mod arn;
mod lookup_error;
mod name;
mod observation;
mod target;

use std::fmt;
use std::sync::Arc;

pub use arn::{GroupArn, PlannedName};
pub use lookup_error::LookupError;
pub use name::{GroupName, NameError, near_names};
pub use observation::{GroupIndex, MAX_MATCHES, Observation};
pub use target::{OwnSource, OwnUnreadable, Target};

use super::{TagSelector, Tags};
use crate::text::Quoted;

/// A target group as AWS describes it. A field that AWS did not return is `None`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Group {
    pub arn: GroupArn,
    pub target_type: Option<String>,
    pub ip_address_type: Option<String>,
    pub vpc_id: Option<String>,
    pub protocol: Option<String>,
    /// The health check port, or `None` if health checks use each target's traffic port.
    pub health_check_port: Option<u16>,
    /// The port on which an ALB talks to each target's agent, if the target group uses the ALB target optimizer.
    pub target_control_port: Option<u16>,
    /// The ARNs of the load balancers that forward to the target group.
    pub load_balancers: Arc<[String]>,
    /// Set if a Terraform plan may attach the target group to a load balancer whose ARN the plan does not show.
    pub unknown_load_balancer: Option<UnknownLoadBalancer>,
    /// The target group's tags, or `None` until they are read, which takes a separate AWS call.
    pub tags: Option<Arc<Tags>>,
}

/// The reason why a Terraform plan does not show the security groups of a target group's load balancer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
pub enum UnknownLoadBalancer {
    #[error("the plan does not show all the listeners that will forward to the target group")]
    Possible,
    #[error(
        "the plan creates or changes a listener or load balancer of the target group, so the security groups are not known until the plan is applied"
    )]
    Planned,
}

impl Group {
    pub fn name(&self) -> &str {
        self.arn.name()
    }

    pub fn is_in_service(&self) -> bool {
        !self.load_balancers.is_empty()
            || self.unknown_load_balancer == Some(UnknownLoadBalancer::Planned)
    }

    /// Returns the target group that a load balancer forwards to, if exactly one of `groups` has a load balancer.
    pub fn sole_in_service(groups: &[Self]) -> Option<&Self> {
        let mut in_service = groups.iter().filter(|group| group.is_in_service());
        in_service.next().filter(|_| in_service.next().is_none())
    }
}

#[cfg(test)]
impl Group {
    pub fn in_service(self, is_in_service: bool) -> Self {
        let load_balancers = is_in_service
            .then(|| "shop".to_owned())
            .into_iter()
            .collect();
        Self {
            load_balancers,
            ..self
        }
    }

    /// Returns a target group for tests, with target type `ip` and no load balancer.
    pub fn example(name: &str, tags: &[(&str, &str)]) -> Self {
        let arn =
            format!("arn:aws:elasticloadbalancing:us-east-1:111122223333:targetgroup/{name}/01");
        Self {
            arn: GroupArn::parse(&arn).unwrap(),
            target_type: Some("ip".into()),
            ip_address_type: Some("ipv4".into()),
            vpc_id: Some("vpc-1".into()),
            protocol: Some("HTTP".into()),
            health_check_port: None,
            target_control_port: None,
            load_balancers: Arc::default(),
            unknown_load_balancer: None,
            tags: Some(Arc::new(
                tags.iter()
                    .map(|&(key, value)| (key.into(), value.into()))
                    .collect(),
            )),
        }
    }
}

/// The name or the tags by which to find a target group in AWS.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Selector {
    Name(GroupName),
    Tags(TagSelector),
}

impl Selector {
    /// Describes the selector for use in a message, as in `target group "web"`.
    pub fn in_words(&self) -> String {
        match self {
            Self::Name(name) => format!("target group {}", Quoted(name.as_str())),
            Self::Tags(tags) => format!("the target group with tags {}", Quoted(&tags.to_string())),
        }
    }
}

/// Formats the selector for logs and tables, as in `name:web` or `tags:app=web`.
impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Name(name) => write!(f, "name:{}", name.as_str()),
            Self::Tags(tags) => write!(f, "tags:{tags}"),
        }
    }
}
