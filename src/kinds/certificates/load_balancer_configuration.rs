//! Describes LoadBalancerConfiguration, the controller's Gateway API kind, which has certificates on each listener.

use super::descriptor::Descriptor;
use super::field::CertificateField;
use super::listeners::strictest_listener;

pub static V1: Descriptor = Descriptor {
    group: "gateway.k8s.aws",
    version: "v1",
    older: Some(&V1BETA1),
    name: "LoadBalancerConfiguration",
    plural: "loadbalancerconfigurations",
    is_namespaced: true,
    is_custom: true,
    field: CertificateField::Listeners,
    listener: strictest_listener,
    hosts: None,
    validation: None,
};

static V1BETA1: Descriptor = Descriptor {
    version: "v1beta1",
    older: None,
    ..V1
};
