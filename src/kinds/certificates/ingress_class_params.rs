//! Describes the IngressClassParams kind, whose certificates override the certificates of every Ingress of a class.

use super::descriptor::Descriptor;
use super::field::CertificateField;
use crate::resources::certificate::Listener;

/// The warning that arnhook returns when it fills in a certificate on an IngressClassParams that had none.
pub const LOSES_PORT_80: &str = "with a certificate here, every Ingress of this class that has no annotation \
    alb.ingress.kubernetes.io/listen-ports serves only HTTPS on port 443, and loses port 80. Add listen-ports to each \
    Ingress that needs HTTP";

pub static CONTROLLER: Descriptor = Descriptor {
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
    ..CONTROLLER
};
