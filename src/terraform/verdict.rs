//! Types that describe how applying a Terraform plan affects one Kubernetes object.

use crate::resources::AwsError;
use crate::verdict::Concern;

/// The result of looking up what an object's annotations select, once the Terraform plan is applied.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Afterwards {
    Found,
    NotFound,
    /// The object is denied for a reason other than a missing AWS resource.
    Denied,
    Unchecked,
}

/// The effect that one change in a Terraform plan has on a Kubernetes object.
#[derive(Debug)]
pub struct Impact {
    pub concern: Concern,
    pub text: String,
    /// The error that kept arnhook from finding out whether the object will move to the replacement resource.
    pub doubt: Option<AwsError>,
}

impl Impact {
    pub fn new(concern: Concern, text: String) -> Self {
        Self {
            concern,
            text,
            doubt: None,
        }
    }

    /// Returns the most serious of `impacts`, or the first of them if several are equally serious.
    pub fn gravest(impacts: impl IntoIterator<Item = Self>) -> Option<Self> {
        impacts
            .into_iter()
            .min_by_key(|impact| (!impact.concern.is_outage(), impact.doubt.is_none()))
    }
}
