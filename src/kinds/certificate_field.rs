//! Where an object keeps the ARNs that upstream reads. Only this file knows how each place is read and written.

use std::fmt;

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::literal::Literal;
use super::view::{Field, Metadata};
use crate::verdict::Verdict;

#[derive(Clone, Copy)]
pub enum CertificateField {
    /// With commas between the ARNs.
    Annotation(&'static str),
}

/// What every kind that takes certificates has.
pub struct View<'a> {
    pub json: &'a RawValue,
    pub metadata: Metadata<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound = "'de: 'a")]
struct Object<'a> {
    metadata: Field<'a, Metadata<'a>>,
}

impl<'a> View<'a> {
    pub fn read(json: &'a RawValue) -> Self {
        let metadata = Field::<Object<'_>>::read(json)
            .or_default()
            .metadata
            .or_default();
        Self { json, metadata }
    }
}

impl CertificateField {
    pub fn name(self) -> &'static str {
        let Self::Annotation(key) = self;
        key
    }

    pub fn is_in_metadata(self) -> bool {
        matches!(self, Self::Annotation(_))
    }

    /// `None` if it is absent or empty.
    pub fn value(self, object: &View<'_>) -> Option<Literal> {
        let Self::Annotation(key) = self;
        Literal::new(vec![object.metadata.annotation(key)?.to_owned()])
    }

    pub fn arns(self, object: &RawValue) -> Vec<String> {
        let value = self.value(&View::read(object));
        value.iter().flat_map(Literal::arns).collect()
    }

    pub fn is_set_by_manifest(self, object: &View<'_>) -> bool {
        let Self::Annotation(key) = self;
        object
            .metadata
            .manifest_sets(&["metadata", "annotations", key], None)
    }

    pub fn set(self, object: &View<'_>, value: &str, verdict: &mut Verdict) {
        let Self::Annotation(key) = self;
        if object.metadata.annotation_keys().next().is_some() {
            verdict.set(&["metadata", "annotations", key], value);
        } else {
            verdict.set(&["metadata", "annotations"], json!({key: value}));
        }
    }

    pub fn remove_from(self, object: &mut Value) {
        let Self::Annotation(key) = self;
        json_patch::merge(object, &json!({"metadata": {"annotations": {key: null}}}));
    }

    /// The verb and the last argument of a kubectl command that removes it.
    pub fn removal_by_kubectl(self) -> (&'static str, String) {
        let Self::Annotation(key) = self;
        ("annotate", format!("{key}-"))
    }
}

impl fmt::Display for CertificateField {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
