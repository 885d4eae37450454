//! Whether certificates and security groups can be looked up. An installation that uses none may lack the
//! permissions, so a failure only counts once something depends on it.

use kube::api::{DynamicObject, PostParams};
use kube::{Api, Client};
use serde_json::json;

use super::Check;
use super::reply::{Reply, read_refusal};
use crate::cluster::{self, CERTIFICATE_WEBHOOK, call};
use crate::kinds::binding::{BindingApi, Stored};
use crate::kinds::service::SERVICE;
use crate::kinds::{DESCRIPTORS, Kind, certificates};
use crate::resources::Scope;
use crate::watch::list_references;

pub async fn certificates(client: &Client, namespace: &str) -> Check {
    // No certificate can be issued under .invalid.
    let resource = cluster::resource(Kind::WithCertificates(&SERVICE));
    let mut service = DynamicObject::new("arnhook-doctor", &resource);
    let domain = format!("doctor.{:08x}.invalid", fastrand::u32(..));
    service.metadata.annotations = Some([(certificates::DOMAINS.to_owned(), domain)].into());
    service.data = json!({"spec": {"type": "ExternalName", "externalName": "arnhook.invalid"}});
    let api: Api<DynamicObject> = Api::namespaced_with(client.clone(), namespace, &resource);
    let created = call(api.create(
        &PostParams {
            dry_run: true,
            field_manager: None,
        },
        &service,
    ))
    .await;
    let failure = match created.map_or_else(
        |error| read_refusal(&error, CERTIFICATE_WEBHOOK),
        |_| Reply::Passed(None),
    ) {
        Reply::NotFound { .. } => return Check::Ok("lookups of certificates work".to_owned()),
        Reply::Broken(check) => check,
        Reply::Passed(_) | Reply::Denied(_) => Check::failed(
            "a dry-run Service with a certificate's domain was not resolved by arnhook",
            format!("the registration leaves out Services, or namespace {namespace}"),
            "install the chart's registration as it is, and check its namespaceSelector",
        ),
    };
    for kind in DESCRIPTORS {
        if list_references(client, kind, None, &Scope::default())
            .await
            .is_ok_and(|found| !found.is_empty())
        {
            return failure;
        }
    }
    as_note(
        failure,
        "no Ingress or Service asks for a certificate yet, and one that did would fail",
    )
}

/// `reply` is the answer to a dry-run binding that asks for its load balancer's rule.
pub async fn security_groups(client: &Client, reply: Reply) -> Check {
    let failure = match reply {
        Reply::Passed(_) => {
            return Check::Ok("its load balancer's security groups can be read".to_owned());
        }
        Reply::Denied(message) => {
            return Check::Note(format!("security groups were not checked: {message}"));
        }
        Reply::NotFound { scope, .. } => {
            return Check::Note(format!("the group has just gone from {scope}"));
        }
        Reply::Broken(check) => check,
    };
    let api = cluster::bindings(client, BindingApi::Upstream, None);
    let rules = cluster::list(&api, |object| {
        Stored::read(BindingApi::Upstream, object, &Scope::default()).networking
    })
    .await;
    if rules.is_ok_and(|rules| !rules.is_empty()) {
        return failure;
    }
    as_note(
        failure,
        "no binding asks for its load balancer's rule yet, and one that did would fail",
    )
}

fn as_note(check: Check, why: &str) -> Check {
    match check {
        Check::Failed { found, .. } => Check::Note(format!("{why}: {found}")),
        other => other,
    }
}
