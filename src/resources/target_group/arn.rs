//! Target group ARNs, and their stand-ins for target groups in a Terraform plan.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::{Arc, LazyLock};

use regex::bytes::Regex;

use crate::resources::AwsLocation;
use crate::text::constant_regex;

/// The regular expression for a target group ARN. The Helm chart puts the same pattern in the webhook configuration, so
/// the API server and arnhook agree on what a valid ARN is.
const PATTERN: &str = include_str!("../../../deploy/helm/arnhook/arn-pattern.txt");

static REAL_ARN: LazyLock<Regex> = LazyLock::new(|| constant_regex(PATTERN.trim()));

/// A target group's ARN, `arn:PARTITION:elasticloadbalancing:REGION:ACCOUNT:targetgroup/NAME/ID`. In `arnhook check`,
/// it can also stand for a target group in a Terraform plan, which may have no ARN yet.
#[derive(Clone, Debug)]
pub struct GroupArn(Identity);

#[derive(Clone, Debug)]
enum Identity {
    Arn(Arc<str>),
    Planned(Arc<Planned>),
}

/// A target group in a Terraform plan. Plans hold secrets, so messages show its resource address and never its ARN.
#[derive(Debug)]
struct Planned {
    address: String,
    name: PlannedName,
    arn: Option<GroupArn>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PlannedName {
    Known(String),
    /// A name that Terraform will generate from `name_prefix`, so no manifest can know it. The string is the prefix
    /// followed by "...".
    Generated(String),
    Unknown,
}

impl GroupArn {
    pub fn parse(text: &str) -> Option<Self> {
        let is_real = REAL_ARN.is_match(text.as_bytes());
        is_real.then(|| Self(Identity::Arn(text.into())))
    }

    /// Returns an identifier for the target group at `address` in a Terraform plan. If the target group already has an
    /// `arn`, the identifier compares equal to that ARN.
    pub fn planned(address: &str, name: PlannedName, arn: Option<Self>) -> Self {
        let address = address.to_owned();
        Self(Identity::Planned(Arc::new(Planned { address, name, arn })))
    }

    /// Returns the target group's unique identifier: its ARN, or its Terraform address if it has no ARN yet.
    pub fn as_str(&self) -> &str {
        match &self.0 {
            Identity::Arn(arn) => arn,
            Identity::Planned(planned) => {
                planned.arn.as_ref().map_or(&planned.address, Self::as_str)
            }
        }
    }

    pub fn address(&self) -> Option<&str> {
        Some(&self.as_planned()?.address)
    }

    pub fn planned_name(&self) -> Option<&PlannedName> {
        Some(&self.as_planned()?.name)
    }

    /// Whether AWS has assigned the target group an ARN, so that it can be looked up.
    pub fn is_assigned(&self) -> bool {
        self.as_planned()
            .is_none_or(|planned| planned.arn.is_some())
    }

    /// Whether both target groups are in the same account and region. True if either is yet to be created.
    pub fn is_beside(&self, other: &Self) -> bool {
        !self.is_assigned() || !other.is_assigned() || self.scope() == other.scope()
    }

    pub fn partition(&self) -> &str {
        self.part(':', 1)
    }

    pub fn region(&self) -> &str {
        self.part(':', 3)
    }

    pub fn account(&self) -> &str {
        self.part(':', 4)
    }

    /// Returns the ARN's partition, region and account.
    pub fn scope(&self) -> [&str; 3] {
        [self.partition(), self.region(), self.account()]
    }

    /// Returns the target group's account and region, for use in a message.
    pub fn whereabouts(&self) -> AwsLocation {
        match self.0 {
            Identity::Arn(_) => AwsLocation::new(self.account(), self.region()),
            Identity::Planned(_) => AwsLocation::default(),
        }
    }

    pub fn name(&self) -> &str {
        match self
            .as_planned()
            .map(|planned| (&planned.name, &planned.address))
        {
            None => self.part('/', 1),
            Some((PlannedName::Known(name) | PlannedName::Generated(name), _)) => name,
            Some((PlannedName::Unknown, address)) => address,
        }
    }

    fn as_planned(&self) -> Option<&Planned> {
        match &self.0 {
            Identity::Arn(_) => None,
            Identity::Planned(planned) => Some(planned),
        }
    }

    fn part(&self, separator: char, index: usize) -> &str {
        let part = self.as_str().split(separator).nth(index);
        part.filter(|_| self.is_assigned()).unwrap_or_default()
    }
}

impl PartialEq for GroupArn {
    fn eq(&self, other: &Self) -> bool {
        self.as_str() == other.as_str()
    }
}

impl Eq for GroupArn {}

impl PartialOrd for GroupArn {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for GroupArn {
    fn cmp(&self, other: &Self) -> Ordering {
        self.as_str().cmp(other.as_str())
    }
}

impl Hash for GroupArn {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.as_str().hash(state);
    }
}

impl fmt::Display for GroupArn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.address().unwrap_or(self.as_str()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_the_parts_in_every_partition() {
        for partition in [
            "aws",
            "aws-cn",
            "aws-us-gov",
            "aws-iso",
            "aws-iso-b",
            "aws-iso-e",
            "aws-iso-f",
            "aws-eusc",
        ] {
            let text = format!(
                "arn:{partition}:elasticloadbalancing:xx-north-1:111122223333:targetgroup/a--B/0f1e"
            );
            let arn = GroupArn::parse(&text).unwrap();
            let parts = (arn.partition(), arn.region(), arn.account(), arn.name());
            assert_eq!(parts, (partition, "xx-north-1", "111122223333", "a--B"));
        }
    }

    #[test]
    fn the_pattern_is_anchored_and_only_takes_target_groups() {
        let real = "arn:aws:elasticloadbalancing:us-east-1:111122223333:targetgroup/web/0f1e";
        for text in [
            format!("{real}\n"),
            format!(" {real}"),
            format!("{real}/more"),
            real.replace("/0f1e", ""),
            real.replace("targetgroup", "loadbalancer/app"),
            real.replace("111122223333", "1111"),
            real.replace("web", "${name}"),
        ] {
            assert_eq!(GroupArn::parse(&text), None, "{text}");
        }
    }
}
