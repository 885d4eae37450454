//! The IAM role that a TargetGroupBinding names for access to another AWS account.

use std::fmt;

use crate::text::{Quoted, is_unrendered};

/// The IAM role that arnhook assumes to read another AWS account.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Role {
    arn: String,
    external_id: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RoleError {
    #[error("spec.iamRoleArnToAssume is not of the form arn:PARTITION:iam::ACCOUNT:role/NAME: {0}")]
    Arn(String),
    // arnhook validates the external ID itself, because the error from STS would reveal the value.
    #[error(
        "spec.assumeRoleExternalId must be 2 to 1224 letters, digits and characters among _+=,.@:/-"
    )]
    ExternalId,
}

impl Role {
    pub fn parse(arn: &str, external_id: Option<&str>) -> Result<Self, RoleError> {
        const MAX_ARN_BYTES: usize = 2048;
        let parts: Vec<&str> = arn.splitn(6, ':').collect();
        let is_role = matches!(parts[..], ["arn", partition, "iam", "", account, resource]
            if !partition.is_empty()
                && account.len() == 12
                && account.bytes().all(|byte| byte.is_ascii_digit())
                && resource.strip_prefix("role/").is_some_and(|name| !name.is_empty()));
        if !is_role
            || arn.len() > MAX_ARN_BYTES
            || !arn.bytes().all(|byte| byte.is_ascii_graphic())
            || is_unrendered(arn)
        {
            return Err(RoleError::Arn(Quoted(arn).to_string()));
        }
        let is_external_id = |id: &str| {
            (2..=1224).contains(&id.len())
                && id
                    .chars()
                    .all(|c| c.is_ascii_alphanumeric() || "_+=,.@:/-".contains(c))
        };
        if !external_id.is_none_or(is_external_id) {
            return Err(RoleError::ExternalId);
        }
        Ok(Self {
            arn: arn.to_owned(),
            external_id: external_id.map(str::to_owned),
        })
    }

    pub fn arn(&self) -> &str {
        &self.arn
    }

    pub fn account(&self) -> &str {
        self.arn.split(':').nth(4).unwrap_or_default()
    }

    pub fn external_id(&self) -> Option<&str> {
        self.external_id.as_deref()
    }
}

/// Formats the role without its external ID, so that the ID cannot reach a log.
impl fmt::Debug for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.arn)
    }
}
