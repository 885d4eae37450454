//! Suggests the annotations that can replace an AWS identifier in a manifest. This module does no I/O.
//!
//! Each suggestion is verified: the webhook's own rules, run on the changed manifest, must give the current identifier.

mod binding;
mod certificates;
mod lasting;
mod other;

use std::collections::BTreeMap;

use serde_json::{Value, json};

pub use lasting::may_need_tags;
pub use other::{Other, others};

use crate::kinds::view::to_json;
use crate::kinds::{Kind, Origin, Phase, Request, Settings};
use crate::policy::User;
use crate::resources::{Facts, Pending, TagSelector, Tags};
use crate::text::quoted_list;
use crate::verdict::{Denial, Stop};

pub type Annotations = BTreeMap<&'static str, String>;

/// The type of an AWS identifier that is hard-coded in a manifest.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Identifier {
    TargetGroup,
    SecurityGroups,
    Certificates,
}

/// The settings and the namespace with which a suggested annotation is tested against the admission rules.
#[derive(Clone, Copy)]
pub struct Trial<'a> {
    pub settings: &'a Settings,
    pub namespace: &'a str,
    /// The tag keys from `--tag-keys`. If there are any, a suggested selector uses only those keys.
    pub tag_keys: &'a [String],
}

impl Trial<'_> {
    /// Returns a tag selector to suggest, if any tags are suitable, and a note for the user about the choice.
    /// `name` is the target group's name, if a tool generated it.
    fn choose_tags(self, tags: &Tags, name: Option<&str>) -> (Option<TagSelector>, Option<String>) {
        // Above this many tags, suggest `--tag-keys`, because the selector probably includes Terraform's default tags.
        const FEW: usize = 3;
        let mut tags = tags.clone();
        // Leave out the tag keys of `--scope`, which identify the cluster, so that one selector works in every cluster.
        tags.retain(|key, _| {
            self.settings
                .scope
                .pairs()
                .all(|(of_scope, _)| key != of_scope)
        });
        // Leave a tag value unchanged if it contains the target group's generated name, so that `lasting_tags` can
        // still find the name there and drop the tag.
        tags.values_mut()
            .filter(|value| name.is_none_or(|name| !value.contains(name)))
            .for_each(|value| *value = lasting::with_placeholders(value, &self.settings.scope));
        if !self.tag_keys.is_empty() {
            tags.retain(|key, _| self.tag_keys.iter().any(|wanted| wanted.trim() == key));
            return (lasting::selector(&tags, |_, _| true).0, None);
        }
        let (selector, dropped) = lasting::lasting_tags(&tags, name);
        let notes = [
            (!dropped.is_empty()).then(|| format!("the selector leaves out the tags {}, because they may change when the resource is replaced.", quoted_list(&dropped, "and"))),
            selector.as_ref().filter(|selector| selector.tags().len() > FEW).map(|_| {
                "--tag-keys app,env suggests only those keys, so that a change to another tag, such as a cost centre, does not break the selector.".to_owned()
            }),
        ];
        let notes = Vec::from_iter(notes.into_iter().flatten());
        (selector, (!notes.is_empty()).then(|| notes.join(" ")))
    }
}

pub enum Advice {
    Write {
        annotations: Annotations,
        note: Option<String>,
    },
    /// No annotation can replace the identifier. The string says why, and what the user can change.
    None(String),
    /// An AWS call failed, so arnhook cannot tell what to suggest. The string describes the failure.
    Unknown(String),
}

impl Identifier {
    /// Returns the AWS identifiers in `object` that no arnhook annotation manages yet, each with its value as text.
    pub fn all_in(kind: Kind, object: &Value) -> Vec<(Self, String)> {
        match kind {
            Kind::Binding(api) => binding::identifiers(api, object),
            Kind::WithCertificates(kind) => {
                certificates::identifier(kind, object).into_iter().collect()
            }
        }
    }

    pub fn field(self, kind: Kind) -> &'static str {
        match (kind, self) {
            (Kind::WithCertificates(kind), _) => kind.field.name(),
            (Kind::Binding(_), Self::SecurityGroups) => "spec.networking",
            (Kind::Binding(_), _) => "spec.targetGroupARN",
        }
    }

    pub fn advise(
        self,
        kind: Kind,
        object: &Value,
        trial: Trial<'_>,
        facts: &mut Facts,
    ) -> Result<Advice, Pending> {
        let advice = match (kind, self) {
            (Kind::WithCertificates(kind), _) => certificates::advise(kind, object, trial, facts),
            (Kind::Binding(api), Self::SecurityGroups) => {
                binding::security_groups(api, object, trial, facts)
            }
            (Kind::Binding(api), _) => binding::target_group(api, object, trial, facts),
        };
        match advice {
            Ok(advice) => Ok(advice),
            Err(Stop::Pending(pending)) => Err(pending),
            Err(Stop::Denied(denial)) if denial.is_about_aws() => {
                Ok(Advice::Unknown(denial.message().to_owned()))
            }
            Err(Stop::Denied(denial)) => Ok(Advice::None(format!(
                "the webhook would deny the suggestion: {}",
                denial.message()
            ))),
        }
    }
}

/// Runs the mutating webhook's rules on a create of `object` with `annotations`. Returns the patched object
/// or a denial.
fn try_out(
    kind: Kind,
    mut object: Value,
    annotations: &Annotations,
    trial: Trial<'_>,
    facts: &mut Facts,
) -> Result<Result<Value, Denial>, Stop> {
    json_patch::merge(
        &mut object,
        &json!({"metadata": {"annotations": annotations, "managedFields": null}}),
    );
    let json = to_json(&object);
    let request = Request {
        origin: Origin::of(&json),
        group: None,
        object: &json,
        stored: None,
        namespace: trial.namespace,
        user: User::nobody(),
        policy: None,
        settings: trial.settings,
    };
    let verdict = kind.verdict(Phase::Mutate, &request, facts)?;
    match verdict.denial() {
        Some(denial) if denial.is_about_aws() => Err(denial.clone().into()),
        Some(denial) => Ok(Err(denial.clone())),
        // If the webhook's patch cannot be applied, return null, so that the suggestion fails its verification.
        None => Ok(Ok(json_patch::patch(
            &mut object,
            &verdict.patch().unwrap_or_default(),
        )
        .map_or(Value::Null, |()| object))),
    }
}
