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
            Some(account) => write!(f, "account {account}, region {}", self.region),
            None => write!(
                f,
                "the account of arnhook's credentials, region {}",
                self.region
            ),
        }
    }
}
