//! Parses the four ways to select a binding's target group: by name annotation, tags annotation, `spec.targetGroupName`
//! or `spec.targetGroupARN`.

use super::Binding;
use super::selector_error::{NameSource, SelectorError};
use crate::resources::target_group::{GroupArn, GroupName, Selector};
use crate::resources::{Placeholders, TagSelector};

/// All the target group selectors on a binding. Each is well formed, but they may select different target groups.
#[derive(Clone, Debug, Default)]
pub struct Selectors {
    /// The ARN that the user wrote in `spec.targetGroupARN`, without surrounding whitespace.
    pub arn: Option<GroupArn>,
    pub names: Vec<(NameSource, GroupName)>,
    pub tags: Option<TagSelector>,
}

impl Selectors {
    /// Parses the binding's selectors. `arn_is_given` is false if a webhook, not the user, filled in the ARN.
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
            // Ignore `targetGroupName` if there is an ARN, because the controller's documentation gives the ARN
            // precedence.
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

    /// Returns the selector to look up in AWS. Tags are preferred to a name, because only a search by tags can show
    /// that exactly one target group has them.
    pub fn primary(&self) -> Option<Selector> {
        let by_name = || {
            self.names
                .first()
                .map(|(_, name)| Selector::Name(name.clone()))
        };
        self.tags.clone().map(Selector::Tags).or_else(by_name)
    }
}
