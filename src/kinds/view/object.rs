//! A view of the `metadata` and the raw `spec` of a Kubernetes object of any kind.

use serde::Deserialize;
use serde_json::value::RawValue;

use super::{Field, Metadata};

pub struct View<'a> {
    pub json: &'a RawValue,
    pub metadata: Metadata<'a>,
    pub spec: Option<&'a RawValue>,
}

impl<'a> View<'a> {
    pub fn read(json: &'a RawValue) -> Self {
        let Object { metadata, spec } = Field::read(json).or_default();
        Self {
            json,
            metadata: metadata.or_default(),
            spec,
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, bound = "'de: 'a")]
struct Object<'a> {
    metadata: Field<'a, Metadata<'a>>,
    spec: Option<&'a RawValue>,
}
