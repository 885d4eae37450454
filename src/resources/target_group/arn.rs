use std::fmt;
use std::sync::{Arc, LazyLock};

use regex::bytes::Regex;

use crate::resources::AwsScope;
use crate::text::constant_regex;

/// The chart puts the same pattern in the registration, so both agree on what a real ARN is.
const PATTERN: &str = include_str!("../../../deploy/helm/arnhook/arn-pattern.txt");

static REAL_ARN: LazyLock<Regex> = LazyLock::new(|| constant_regex(PATTERN.trim()));

/// `arn:PARTITION:elasticloadbalancing:REGION:ACCOUNT:targetgroup/NAME/ID`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct GroupArn(Arc<str>);

impl GroupArn {
    pub fn parse(text: &str) -> Option<Self> {
        let is_real = REAL_ARN.is_match(text.as_bytes());
        is_real.then(|| Self(text.into()))
    }

    pub fn as_str(&self) -> &str {
        &self.0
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

    /// The partition, the region and the account.
    pub fn scope(&self) -> [&str; 3] {
        [self.partition(), self.region(), self.account()]
    }

    /// The account and the region, for a sentence.
    pub fn whereabouts(&self) -> AwsScope {
        AwsScope::new(self.account(), self.region())
    }

    pub fn name(&self) -> &str {
        self.part('/', 1)
    }

    fn part(&self, separator: char, index: usize) -> &str {
        self.0.split(separator).nth(index).unwrap_or_default()
    }
}

impl fmt::Display for GroupArn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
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
