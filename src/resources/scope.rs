use std::fmt;

/// Where we looked, and as whom.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct AwsScope {
    pub region: String,
    /// `None` if STS could not be asked.
    pub account: Option<String>,
    /// The ARN of the identity that made the refused call.
    pub identity: Option<String>,
}

impl AwsScope {
    pub fn new(account: &str, region: &str) -> Self {
        Self {
            region: region.to_owned(),
            account: Some(account.to_owned()),
            identity: None,
        }
    }
}

impl fmt::Display for AwsScope {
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
