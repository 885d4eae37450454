//! The fields of a Service that arnhook reads.

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::kinds::view::{Field, List, Metadata};

pub struct View<'a> {
    pub metadata: Metadata<'a>,
    pub spec: Spec<'a>,
    pub load_balancer: LoadBalancerStatus<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound = "'de: 'a")]
struct Object<'a> {
    metadata: Field<'a, Metadata<'a>>,
    spec: Field<'a, Spec<'a>>,
    status: Field<'a, Status<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound = "'de: 'a")]
pub struct Spec<'a> {
    pub r#type: Field<'a, String>,
    pub load_balancer_class: Field<'a, String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound = "'de: 'a")]
struct Status<'a> {
    load_balancer: Field<'a, LoadBalancerStatus<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound = "'de: 'a")]
pub struct LoadBalancerStatus<'a> {
    pub ingress: List<'a, Address<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound = "'de: 'a")]
pub struct Address<'a> {
    pub hostname: Field<'a, String>,
}

impl<'a> View<'a> {
    pub fn read(json: &'a RawValue) -> Self {
        let Object {
            metadata,
            spec,
            status,
        } = Field::read(json).or_default();
        let load_balancer = status.or_default().load_balancer.or_default();
        Self {
            metadata: metadata.or_default(),
            spec: spec.or_default(),
            load_balancer,
        }
    }
}
