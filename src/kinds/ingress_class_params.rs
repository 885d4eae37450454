//! IngressClassParams, whose certificates override those of every Ingress of a class.

use super::certificate_field::CertificateField;
use super::descriptor::Descriptor;
use crate::resources::certificate::Listener;

pub static UPSTREAM: Descriptor = Descriptor {
    group: "elbv2.k8s.aws",
    version: "v1beta1",
    older: None,
    name: "IngressClassParams",
    plural: "ingressclassparams",
    is_namespaced: false,
    is_custom: true,
    field: CertificateField::List("spec.certificateArn"),
    listener: |_| Ok(Listener::Https),
    hosts: None,
    validation: None,
};

pub static AUTO_MODE: Descriptor = Descriptor {
    group: "eks.amazonaws.com",
    version: "v1",
    field: CertificateField::List("spec.certificateARNs"),
    ..UPSTREAM
};
