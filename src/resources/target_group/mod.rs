//! Target groups, and the ways of saying which one is meant. No I/O.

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

/// What AWS said about a group. A value that it did not give is `None`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Group {
    pub arn: GroupArn,
    pub target_type: Option<String>,
    pub ip_address_type: Option<String>,
    pub vpc_id: Option<String>,
    pub protocol: Option<String>,
    /// `None` if it is the port that each target gets its traffic on.
    pub health_check_port: Option<u16>,
    /// The port on which an ALB talks to each target's agent, if the group uses the target optimizer.
    pub target_control_port: Option<u16>,
    /// The ARNs of those that forward to it.
    pub load_balancers: Arc<[String]>,
    /// Only from a plan.
    pub unknown_load_balancer: Option<UnknownLoadBalancer>,
    /// `None` until read: tags cost a call of their own.
    pub tags: Option<Arc<Tags>>,
}

/// One that a plan gives no ARN for, with the reason why its security groups are not known.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
pub enum UnknownLoadBalancer {
    #[error("the plan does not show all the listeners that will forward to it")]
    Possible,
    #[error(
        "the plan creates or changes a listener or load balancer of it, whose security groups are known once it is applied"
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

    /// The only one of `groups` that is in service.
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

    /// An `ip` group that is not in service.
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

/// What to ask AWS for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Selector {
    Name(GroupName),
    Tags(TagSelector),
}

impl Selector {
    /// The form for sentences: `target group "web"`.
    pub fn in_words(&self) -> String {
        match self {
            Self::Name(name) => format!("target group {}", Quoted(name.as_str())),
            Self::Tags(tags) => format!("the target group with tags {}", Quoted(&tags.to_string())),
        }
    }
}

/// The form for logs and tables: `name:web`, `tags:app=web`.
impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Name(name) => write!(f, "name:{}", name.as_str()),
            Self::Tags(tags) => write!(f, "tags:{tags}"),
        }
    }
}
