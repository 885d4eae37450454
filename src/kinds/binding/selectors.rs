//! The four ways in which a binding says which group it means.

use std::fmt;

use super::{Binding, annotations};
use crate::resources::target_group::{GroupArn, GroupName, NameError, Selector};
use crate::resources::{Placeholders, RoleError, TagSelector, TagsError, UnknownPlaceholder};
use crate::text::{Quoted, is_unrendered};

/// Where a name was written.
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

/// Every selector on a binding, each well formed. They may still disagree.
#[derive(Clone, Debug, Default)]
pub struct Selectors {
    /// A real ARN, once the space around it is dropped.
    pub arn: Option<GroupArn>,
    pub names: Vec<(NameSource, GroupName)>,
    pub tags: Option<TagSelector>,
}

impl Selectors {
    /// `arn_is_given` tells a real ARN that the user wrote from one that a webhook filled in earlier.
    pub fn parse(
        binding: &Binding<'_>,
        arn_is_given: bool,
        placeholders: Placeholders<'_>,
    ) -> Result<Self, SelectorError> {
        if let Some(error) = &binding.wrong_type {
            return Err(error.clone());
        }
        let mut selectors = Self::default();
        let name_in_arn_field = match binding.arn_text.map(str::trim) {
            Some(text) if text.starts_with("arn:") => {
                let arn = binding.arn.clone().or_else(|| GroupArn::parse(text));
                let arn = arn.ok_or_else(|| SelectorError::Arn(text.to_owned()))?;
                selectors.arn = arn_is_given.then_some(arn);
                None
            }
            other => other,
        };
        for (source, text) in [
            (NameSource::Annotation, binding.name_annotation),
            // Upstream documents that the ARN wins over its name field.
            (
                NameSource::NameField,
                binding.name_field.filter(|_| selectors.arn.is_none()),
            ),
            (NameSource::ArnField, name_in_arn_field),
        ] {
            let Some(text) = text else { continue };
            let expanded = placeholders
                .expand(text)
                .map_err(|error| SelectorError::Placeholder(source, text.to_owned(), error))?;
            let name = GroupName::parse(&expanded)
                .map_err(|error| SelectorError::Name(source, text.to_owned(), error))?;
            selectors.names.push((source, name));
        }
        if let Some(text) = binding.tags_annotation {
            let tags = TagSelector::parse_within(text, placeholders)
                .map_err(|error| SelectorError::Tags(text.to_owned(), error))?;
            selectors.tags = Some(tags);
        }
        Ok(selectors)
    }

    /// The one to look up. Tags come first: only a search shows that they are unique.
    pub fn primary(&self) -> Option<Selector> {
        let by_name = || {
            self.names
                .first()
                .map(|(_, name)| Selector::Name(name.clone()))
        };
        self.tags.clone().map(Selector::Tags).or_else(by_name)
    }
}
