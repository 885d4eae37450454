//! The ways in which a binding's selector can be malformed.

use std::fmt;

use super::annotations;
use crate::resources::target_group::NameError;
use crate::resources::{RoleError, TagsError, UnknownPlaceholder};
use crate::text::{Quoted, is_unrendered};

/// The annotation or field of a binding in which a target group name was written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NameSource {
    Annotation,
    NameField,
    ArnField,
}

impl fmt::Display for NameSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Annotation => write!(f, "annotation {}", annotations::NAME),
            Self::NameField => f.write_str("spec.targetGroupName"),
            Self::ArnField => f.write_str("spec.targetGroupARN"),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SelectorError {
    #[error("{parent}{key} must be a string, but it is {found}; put the value in quotes")]
    WrongType {
        parent: &'static str,
        key: &'static str,
        found: &'static str,
    },
    #[error("{0} is {text}, which is not a target group name: {2}", text = Quoted(.1))]
    Name(NameSource, String, NameError),
    #[error("{0} is {text}, but {2}", text = Quoted(.1))]
    Placeholder(NameSource, String, UnknownPlaceholder),
    #[error("annotation {key} is {text}, which is not a tag selector: {1}", key = annotations::TAGS, text = Quoted(.0))]
    Tags(String, TagsError),
    #[error(
        "spec.targetGroupARN is {}, which is not a target group's ARN{}. Give one of the form \
         arn:PARTITION:elasticloadbalancing:REGION:ACCOUNT:targetgroup/NAME/ID, or just the group's name",
        Quoted(.0), arn_hint(.0)
    )]
    Arn(String),
    #[error(transparent)]
    Role(#[from] RoleError),
}

impl SelectorError {
    pub fn is_about_a_placeholder(&self) -> bool {
        matches!(
            self,
            Self::Placeholder(..) | Self::Tags(_, TagsError::Placeholder(_))
        )
    }
}

fn arn_hint(text: &str) -> &'static str {
    if is_unrendered(text) {
        ": it is an unrendered template"
    } else if text.contains(":loadbalancer/") {
        ": it is a load balancer's"
    } else if text.contains(":listener") {
        ": it is a listener's"
    } else {
        ""
    }
}
