//! Describes where an Ingress keeps its certificate ARNs, and reads its host names.

use std::collections::HashSet;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::descriptor::{Descriptor, Hosts};
use super::field::CertificateField;
use crate::kinds::view::{Field, LongList, MAX_ENTRIES, too_many};
use crate::resources::certificate::Listener;

pub static INGRESS: Descriptor = Descriptor {
    group: "networking.k8s.io",
    version: "v1",
    older: None,
    name: "Ingress",
    plural: "ingresses",
    is_namespaced: true,
    is_custom: false,
    field: CertificateField::Annotation("alb.ingress.kubernetes.io/certificate-arn"),
    listener: |_| Ok(Listener::Https),
    hosts: Some(hosts),
    validation: None,
};

#[derive(Default, Deserialize)]
#[serde(default, bound = "'de: 'a")]
struct View<'a> {
    spec: Field<'a, Spec<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound = "'de: 'a")]
struct Spec<'a> {
    tls: LongList<'a, Tls<'a>>,
    rules: LongList<'a, Rule<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound = "'de: 'a")]
struct Tls<'a> {
    hosts: LongList<'a, String>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound = "'de: 'a")]
struct Rule<'a> {
    host: Field<'a, String>,
}

/// Returns the host names in an Ingress's `spec.tls` and `spec.rules`, in lower case and without duplicates.
fn hosts(ingress: &RawValue) -> Hosts {
    let spec = Field::<View<'_>>::read(ingress)
        .or_default()
        .spec
        .or_default();
    let of_tls = spec.tls.iter().flat_map(|tls| tls.hosts.iter());
    let of_rules = spec.rules.iter().filter_map(|rule| rule.host.get());
    if spec.tls.is_too_long()
        || spec.rules.is_too_long()
        || spec.tls.iter().any(|tls| tls.hosts.is_too_long())
    {
        return Err(too_many(MAX_ENTRIES, "rules or TLS hosts"));
    }
    let mut seen = HashSet::new();
    Ok(of_tls
        .chain(of_rules)
        .filter(|host| !host.is_empty() && seen.insert(*host))
        .map(|host| host.to_ascii_lowercase())
        .collect())
}
