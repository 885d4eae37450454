//! The AWS API actions that arnhook calls, and the errors that name them.

use crate::resources::AwsError;
use crate::text::shorten;

const MAX_CAUSE_CHARS: usize = 160;

/// An AWS API action that arnhook calls. A test checks that the shipped IAM policy matches the declared actions.
#[derive(Clone, Copy)]
pub struct Action {
    pub iam_name: &'static str,
    /// The error codes with which AWS says that something named in the call does not exist.
    pub not_found: &'static [&'static str],
}

impl Action {
    pub const fn new(iam_name: &'static str, not_found: &'static [&'static str]) -> Self {
        Self {
            iam_name,
            not_found,
        }
    }

    pub fn fault(self, cause: &str) -> AwsError {
        AwsError::Fault {
            action: self.iam_name,
            cause: shorten(cause, MAX_CAUSE_CHARS),
        }
    }

    pub fn did_not_find(self) -> AwsError {
        AwsError::NotFound {
            action: self.iam_name,
        }
    }

    pub fn garbled(self) -> AwsError {
        self.fault("the answer was cut off or garbled")
    }
}
