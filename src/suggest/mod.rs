//! For an AWS identifier in a manifest, the annotations to write instead. No I/O.
//!
//! Each suggestion is proven: the webhook's own rules, run on the changed manifest, must give today's value.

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

/// A pasted identifier.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Identifier {
    TargetGroup,
    SecurityGroups,
    Certificates,
}

/// Where a suggestion is tried out.
#[derive(Clone, Copy)]
pub struct Trial<'a> {
    pub settings: &'a Settings,
    pub namespace: &'a str,
    /// The only keys to suggest, unless it is empty.
    pub tag_keys: &'a [String],
}

impl Trial<'_> {
    /// The tags to select by, if there are any, and a note on that choice. `name` is a generated one.
    fn choose_tags(self, tags: &Tags, name: Option<&str>) -> (Option<TagSelector>, Option<String>) {
        // A provider's default tags make a selector longer than this.
        const FEW: usize = 3;
        let mut tags = tags.clone();
        // The scope's keys are left out, so that one selector serves every cluster.
        tags.retain(|key, _| {
            self.settings
                .scope
                .pairs()
                .all(|(of_scope, _)| key != of_scope)
        });
        // A value that has the generated name in it is recognised only as it is.
        tags.values_mut()
            .filter(|value| name.is_none_or(|name| !value.contains(name)))
            .for_each(|value| *value = lasting::with_placeholders(value, &self.settings.scope));
        if !self.tag_keys.is_empty() {
            tags.retain(|key, _| self.tag_keys.iter().any(|wanted| wanted.trim() == key));
            return (lasting::selector(&tags, |_, _| true).0, None);
        }
        let (selector, dropped) = lasting::lasting_tags(&tags, name);
        let notes = [
            (!dropped.is_empty()).then(|| format!("left out, as a replacement may change them: the tags {}.", quoted_list(&dropped, "and"))),
            selector.as_ref().filter(|selector| selector.tags().len() > FEW).map(|_| {
                "--tag-keys app,env suggests only those keys, so that a change to another, such as a cost centre, breaks nothing.".to_owned()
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
    /// Why there is nothing to write, and what would change that.
    None(String),
    /// AWS could not be asked.
    Unknown(String),
}

impl Identifier {
    /// Those in `object` that no annotation stands for yet, each with its value in words.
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
                "the webhook would deny it: {}",
                denial.message()
            ))),
        }
    }
}

/// What the webhook makes of a create of `object` with `annotations`.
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
        // A patch that did not apply would leave the value out, and so prove nothing.
        None => Ok(Ok(json_patch::patch(
            &mut object,
            &verdict.patch().unwrap_or_default(),
        )
        .map_or(Value::Null, |()| object))),
    }
}
