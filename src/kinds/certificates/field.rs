//! Reads and writes the field in which an object gives its certificate ARNs to the controller. No other code does so.

use std::fmt;

use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::listeners;
use super::literal::Literal;
use crate::kinds::view::object::View;
use crate::kinds::view::{Entries, LongList};
use crate::text::list_items;
use crate::verdict::Verdict;

#[derive(Clone, Copy)]
pub enum CertificateField {
    /// An annotation that holds the ARNs, separated by commas.
    Annotation(&'static str),
    /// A field that holds a list of ARNs. The string is the field's path, in the form `spec.key`.
    List(&'static str),
    /// The ARNs are on each entry of a list of listeners. Kubernetes replaces that list as a whole, so
    /// `managedFields` does not show who set the ARNs.
    Listeners,
}

impl CertificateField {
    pub fn name(self) -> &'static str {
        match self {
            Self::Annotation(name) | Self::List(name) => name,
            Self::Listeners => listeners::FIELD,
        }
    }

    fn key(self) -> &'static str {
        self.name().trim_start_matches("spec.")
    }

    pub fn is_in_metadata(self) -> bool {
        matches!(self, Self::Annotation(_))
    }

    /// Whether `managedFields` cannot show who set the ARNs in this field. For such a field, arnhook's annotation on a
    /// stored object overrides any ARNs that an update brings.
    pub fn has_no_owner(self) -> bool {
        matches!(self, Self::Listeners)
    }

    /// Returns the JSON pointer to this field in the CRD's schema, if older versions of the CRD may lack the field.
    pub fn in_schema(self) -> Option<String> {
        matches!(self, Self::List(_)).then(|| format!("/properties/spec/properties/{}", self.key()))
    }

    /// Returns the smallest custom resource `spec` in which arnhook can fill in a certificate.
    pub fn least_spec(self) -> Value {
        match self {
            Self::Annotation(_) | Self::List(_) => json!({}),
            Self::Listeners => json!({listeners::LISTENERS: [{"protocolPort": "HTTPS:443"}]}),
        }
    }

    /// Returns the certificate ARNs in `object`, or `None` if the field is absent or empty.
    pub fn value(self, object: &View<'_>) -> Option<Literal> {
        Literal::new(match self {
            Self::Annotation(key) => vec![object.metadata.annotation(key)?.to_owned()],
            Self::List(_) => {
                let json = Entries::find(object.spec?, &[self.key()])?;
                let arns: LongList<'_, String> = serde_json::from_str(json.get()).ok()?;
                vec![Literal::join(arns.iter())]
            }
            Self::Listeners => listeners::held(object),
        })
    }

    pub fn arns(self, object: &RawValue) -> Vec<String> {
        let value = self.value(&View::read(object));
        value.iter().flat_map(Literal::arns).collect()
    }

    pub fn is_set_by_manifest(self, object: &View<'_>) -> bool {
        let owns = |path: &[&str]| object.metadata.manifest_sets(path, None);
        match self {
            Self::Annotation(key) => owns(&["metadata", "annotations", key]),
            Self::List(_) => owns(&["spec", self.key()]),
            Self::Listeners => false,
        }
    }

    /// Adds a patch to `verdict` that sets this field to `value`, a comma-separated list of ARNs.
    pub fn set(self, object: &View<'_>, value: &str, verdict: &mut Verdict) {
        let arns = Vec::from_iter(list_items(value));
        match (self, object.spec) {
            (Self::Annotation(key), _) if object.metadata.annotation_keys().next().is_some() => {
                verdict.set(&["metadata", "annotations", key], value)
            }
            (Self::Annotation(key), _) => {
                verdict.set(&["metadata", "annotations"], json!({key: value}))
            }
            (Self::List(_), None) => verdict.set(&["spec"], json!({self.key(): arns})),
            (Self::List(_), Some(spec)) if spec.get().starts_with('{') => {
                verdict.set(&["spec", self.key()], arns)
            }
            // Add no patch if `spec` is not a mapping, because the API server will reject the object with its own
            // error.
            (Self::List(_), Some(_)) => {}
            (Self::Listeners, _) => listeners::set(object, &arns, verdict),
        }
    }

    pub fn remove_from(self, object: &mut Value) {
        match self {
            Self::Annotation(key) => {
                json_patch::merge(object, &json!({"metadata": {"annotations": {key: null}}}))
            }
            Self::List(_) => json_patch::merge(object, &json!({"spec": {self.key(): null}})),
            Self::Listeners => listeners::remove_from(object),
        }
    }

    /// Returns the verb and the last arguments of a kubectl command that removes this field.
    /// Returns `None` if no command is needed, because the next apply removes the field.
    pub fn removal_by_kubectl(self) -> Option<(&'static str, String)> {
        let patch = json!({"spec": {self.key(): null}});
        match self {
            Self::Annotation(key) => Some(("annotate", format!("{key}-"))),
            Self::List(_) => Some(("patch", format!("--type=merge -p '{patch}'"))),
            Self::Listeners => None,
        }
    }
}

impl fmt::Display for CertificateField {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
