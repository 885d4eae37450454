//! The AWS account and region in which arnhook looks up resources.

use std::fmt;

/// The AWS account and region of a lookup, and the IAM identity that made it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct AwsLocation {
    pub region: String,
    /// The AWS account ID, or `None` if arnhook could not get it from STS.
    pub account: Option<String>,
    /// The ARN of the IAM identity that made the call, if AWS denied access.
    pub identity: Option<String>,
    /// Whether a CLI command made the lookup with its user's credentials, rather than the webhook server.
    pub is_users: bool,
}

/// Returns an explanation if `arn` is outside the partition, region or account that arnhook searches. `own_arn` is any
/// ARN in the searched account.
pub fn elsewhere(arn: &str, own_arn: Option<&str>, region: &str) -> Option<String> {
    let own = |index: usize| own_arn?.split(':').nth(index);
    let parts = [
        ("partition", 1, own(1)),
        ("region", 3, Some(region)),
        ("account", 4, own(4)),
    ];
    parts.into_iter().find_map(|(what, index, ours)| {
        // Skip an empty part of the ARN, because a certificate that was uploaded to IAM has no region.
        let theirs = arn
            .split(':')
            .nth(index)
            .filter(|theirs| !theirs.is_empty())?;
        let ours = ours.filter(|ours| *ours != theirs)?;
        Some(format!(
            "the object's ARN is in {what} {theirs}, but arnhook looks in {what} {ours}"
        ))
    })
}

impl AwsLocation {
    pub fn new(account: &str, region: &str) -> Self {
        Self {
            region: region.to_owned(),
            account: Some(account.to_owned()),
            ..Self::default()
        }
    }
}

impl fmt::Display for AwsLocation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.account {
            // The region is empty only when `arnhook check` does not call AWS, so name the Terraform plan as the place
            // that was searched.
            _ if self.region.is_empty() => f.write_str("the plan"),
            Some(account) => write!(f, "account {account}, region {}", self.region),
            None => write!(
                f,
                "the account of arnhook's credentials, region {}",
                self.region
            ),
        }
    }
}
