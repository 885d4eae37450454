//! Describes where a Service keeps its certificate ARNs, and warns about Service settings that will not work.

pub mod load_balancer_name;
mod view;

use self::load_balancer_name::Stage;
use self::view::View;
use super::certificates;
use super::certificates::descriptor::{Descriptor, Validation};
use super::certificates::field::CertificateField;
use crate::kinds::{Origin, Request};
use crate::resources::certificate::Listener;
use crate::verdict::{Concern, Verdict};

pub static SERVICE: Descriptor = Descriptor {
    group: "",
    version: "v1",
    older: None,
    name: "Service",
    plural: "services",
    is_namespaced: true,
    is_custom: false,
    field: CertificateField::Annotation("service.beta.kubernetes.io/aws-load-balancer-ssl-cert"),
    listener: |_| Ok(Listener::Tls),
    hosts: None,
    validation: Some(Validation {
        rules: validate,
        annotations: &load_balancer_name::ANNOTATIONS,
    }),
};

fn validate(request: &Request<'_>) -> Verdict {
    let stored = request.stored.map(View::read);
    let stage = match &stored {
        Some(stored) => Stage::Update { stored },
        None if request.origin == Origin::Manifest => Stage::Manifest,
        None => Stage::Create,
    };
    let service = View::read(request.object);
    let mut verdict =
        load_balancer_name::review(&service, stage, &request.settings.load_balancer_classes);
    let count = SERVICE.field.arns(request.object).len();
    warn_of_several_certificates(&service, count, stage, &mut verdict);
    verdict
}

/// Warns if a Service gets several certificates but the legacy cloud provider, which takes only one, handles it.
/// This runs in validation, because the controller's mutating webhook runs after arnhook's and may set the class.
fn warn_of_several_certificates(
    service: &View<'_>,
    count: usize,
    stage: Stage<'_>,
    verdict: &mut Verdict,
) {
    if count > 1
        && service.metadata.annotation(certificates::DOMAINS).is_some()
        && load_balancer_name::is_legacy_providers(service)
    {
        let unless = if let Stage::Manifest = stage {
            "unless the controller's mutator gives it a class, "
        } else {
            ""
        };
        verdict.warn(Concern::SeveralCertificates, &format!(
"these domains take {count} certificates, but {unless}the legacy provider handles this Service, and takes only one. \
Use one certificate, or set spec.loadBalancerClass: service.k8s.aws/nlb"
));
    }
}
