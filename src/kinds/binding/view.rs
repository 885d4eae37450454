//! The fields of a TargetGroupBinding that arnhook reads.

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::kinds::view::{Field, Metadata};

#[derive(Debug, Default)]
pub struct View<'a> {
    pub metadata: Metadata<'a>,
    pub spec: Spec<'a>,
    /// The raw JSON of the binding's `spec`, or `None` if `spec` is not a JSON object.
    pub spec_json: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound = "'de: 'a")]
struct Object<'a> {
    metadata: Field<'a, Metadata<'a>>,
    spec: Field<'a, Spec<'a>>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound = "'de: 'a")]
pub struct Spec<'a> {
    #[serde(rename = "targetGroupARN")]
    pub target_group_arn: Field<'a, String>,
    pub target_group_name: Field<'a, String>,
    pub iam_role_arn_to_assume: Field<'a, String>,
    pub assume_role_external_id: Field<'a, String>,
    pub multi_cluster_target_group: Field<'a, bool>,
    pub target_type: Field<'a, String>,
    pub ip_address_type: Field<'a, String>,
    #[serde(rename = "vpcID")]
    pub vpc_id: Field<'a, String>,
    pub target_group_protocol: Field<'a, String>,
    pub networking: Option<&'a RawValue>,
    pub node_selector: Option<&'a RawValue>,
    pub service_ref: Field<'a, ServiceRef<'a>>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, bound = "'de: 'a")]
pub struct ServiceRef<'a> {
    pub name: Field<'a, String>,
    pub port: Option<&'a RawValue>,
}

impl<'a> View<'a> {
    pub fn read(json: &'a RawValue) -> Self {
        let Object { metadata, spec } = Field::read(json).or_default();
        Self {
            spec_json: spec.get().and(spec.json()),
            metadata: metadata.or_default(),
            spec: spec.or_default(),
        }
    }
}
