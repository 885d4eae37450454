//! What a plan does to one object.

use crate::resources::AwsError;
use crate::verdict::Concern;

/// What the object's annotations come to once the plan is applied.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Afterwards {
    Found,
    NotFound,
    /// It is denied for another reason than that.
    Denied,
    Unchecked,
}

/// The effect of one change on an object.
#[derive(Debug)]
pub struct Impact {
    pub concern: Concern,
    pub text: String,
    /// Why there is no telling whether the object will follow.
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

    /// The most serious of `impacts` decides, and the first of those if several are as serious.
    pub fn gravest(impacts: impl IntoIterator<Item = Self>) -> Option<Self> {
        impacts
            .into_iter()
            .min_by_key(|impact| (!impact.concern.is_outage(), impact.doubt.is_none()))
    }
}
