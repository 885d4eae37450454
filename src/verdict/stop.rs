//! Defines `Stop`, with which an admission rule returns early to deny an object or to wait for AWS data.

use super::{Cause, Denial, Verdict};
use crate::resources::{AwsError, Facts, Pending, Role};

/// Why the admission rules stopped early: they denied the object, or they need AWS data that is not fetched yet.
pub enum Stop {
    Denied(Denial),
    Pending(Pending),
}

impl<D: Into<Denial>> From<D> for Stop {
    fn from(denial: D) -> Self {
        Self::Denied(denial.into())
    }
}

impl From<Pending> for Stop {
    fn from(pending: Pending) -> Self {
        Self::Pending(pending)
    }
}

impl Stop {
    /// Returns the denial for a failed lookup of `asked`. The denial names the AWS account, region and identity, so
    /// the result is `Pending` until those have been looked up too.
    pub fn aws(facts: &mut Facts, role: Option<&Role>, asked: &str, failure: &AwsError) -> Self {
        if let AwsError::Unchecked(why) = failure {
            return Denial::new(Cause::Unchecked, format!("could not check {asked}: {why}."))
                .into();
        }
        match facts.locations.get(role, Some(failure.clone())) {
            Ok(location) => Denial::aws(asked, &location, failure).into(),
            Err(pending) => pending.into(),
        }
    }

    pub fn into_verdict(self) -> Result<Verdict, Pending> {
        match self {
            Self::Denied(denial) => Ok(Verdict::deny(denial)),
            Self::Pending(pending) => Err(pending),
        }
    }
}
