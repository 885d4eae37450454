use super::{Cause, Denial, Verdict};
use crate::resources::{AwsError, Facts, Pending, Role};

/// Why the rules did not get as far as allowing an object.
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
    /// `asked` could not be looked up. The denial says where and as whom, which may take a lookup itself.
    pub fn aws(facts: &mut Facts, role: Option<&Role>, asked: &str, failure: &AwsError) -> Self {
        if let AwsError::Unchecked(why) = failure {
            return Denial::new(Cause::Unchecked, format!("could not check {asked}: {why}."))
                .into();
        }
        match facts.locations.get(role, Some(failure.clone())) {
            Ok(scope) => Denial::aws(asked, &scope, failure).into(),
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
