use std::fmt;

/// Where we looked, and as whom.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct AwsLocation {
    pub region: String,
    /// `None` if STS could not be asked.
    pub account: Option<String>,
    /// The ARN of the identity that made the refused call.
    pub identity: Option<String>,
    /// Whether a command looked, with its user's credentials. Otherwise the server did.
    pub is_users: bool,
}

/// Why looking in `region` says nothing about `arn`. `own_arn` is any ARN of the account that is looked in.
pub fn elsewhere(arn: &str, own_arn: Option<&str>, region: &str) -> Option<String> {
    let own = |index: usize| own_arn?.split(':').nth(index);
    let parts = [
        ("partition", 1, own(1)),
        ("region", 3, Some(region)),
        ("account", 4, own(4)),
    ];
    parts.into_iter().find_map(|(what, index, ours)| {
        // A certificate that was uploaded to IAM has no region.
        let theirs = arn
            .split(':')
            .nth(index)
            .filter(|theirs| !theirs.is_empty())?;
        let ours = ours.filter(|ours| *ours != theirs)?;
        Some(format!(
            "the ARN that it holds is in {what} {theirs}, but arnhook looks in {what} {ours}"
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
            // With no AWS to look in, only a plan can say that something is not there.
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
