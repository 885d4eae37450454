//! Checks that arnhook can look up certificates and security groups. An installation that uses neither may lack the IAM
//! permissions, so a failed lookup counts as a failure only if an object in the cluster depends on it.

use kube::Client;
use kube::api::{DynamicObject, ListParams, PostParams};
use serde_json::{Value, json};

use super::check::Check;
use super::reply::{Reply, read_refusal};
use crate::cluster::{self, CERTIFICATE_WEBHOOK, call, crds};
use crate::kinds::binding::{BindingApi, Stored};
use crate::kinds::service::SERVICE;
use crate::kinds::{DESCRIPTORS, Descriptor, Kind, certificates};
use crate::resources::Scope;
use crate::watch::list_references;

/// Tests certificate lookups with a dry-run Service, and then with each supported custom resource in the cluster.
pub async fn certificates(client: &Client, namespace: &str) -> Vec<Check> {
    let spec = json!({"type": "ExternalName", "externalName": "arnhook.invalid"});
    if let Err(failure) = dry_run(client, Kind::WithCertificates(&SERVICE), namespace, spec).await {
        return vec![if_in_use(client, &DESCRIPTORS, failure).await];
    }
    let mut checks = vec![Check::Ok("lookups of certificates work".to_owned())];
    for descriptor in DESCRIPTORS.into_iter().filter(|kind| kind.is_custom) {
        let kind = Kind::WithCertificates(descriptor);
        let name = kind.resource_name();
        let outcome = match crds::served(client, kind).await {
            Ok(None) => continue,
            Ok(Some(kind)) => dry_run(client, kind, namespace, descriptor.field.least_spec()).await,
            Err(error) => Err(Check::unreadable(&format!("look for {name}"), &error)),
        };
        checks.push(match outcome {
            Ok(()) => Check::Ok(format!("{name} take certificates by domain")),
            Err(failure) => if_in_use(client, &[descriptor], failure).await,
        });
    }
    checks
}

async fn dry_run(client: &Client, kind: Kind, namespace: &str, spec: Value) -> Result<(), Check> {
    let mut object = DynamicObject::new("arnhook-doctor", &cluster::resource(kind));
    // No certificate can be issued for a domain under .invalid, so the lookup should answer "not found".
    let domain = format!("doctor.{:08x}.invalid", fastrand::u32(..));
    object.metadata.annotations = Some([(certificates::DOMAINS.to_owned(), domain)].into());
    object.data = json!({"spec": spec});
    let params = PostParams {
        dry_run: true,
        field_manager: None,
    };
    let api = cluster::objects(client, kind, Some(namespace));
    let refusal = call(api.create(&params, &object)).await.err();
    match refusal.map(|error| read_refusal(&error, CERTIFICATE_WEBHOOK)) {
        Some(Reply::NotFound { .. }) => Ok(()),
        Some(Reply::Broken(check)) => Err(check),
        Some(Reply::Denied(message)) => Err(Check::failed(
            message,
            "the CRD is too old, or the arnhook in the cluster and this command are different releases",
            "do as the denial says",
        )),
        Some(Reply::Passed(_) | Reply::Occupied) | None => Err(Check::failed(
            format!(
                "a dry-run {} with a certificate's domain was not resolved by arnhook",
                kind.name()
            ),
            format!(
                "arnhook's webhook configuration leaves out {}, or namespace {namespace}",
                kind.resource_name()
            ),
            "install the chart's webhook configuration unchanged, and check its namespaceSelector",
        )),
    }
}

async fn if_in_use(client: &Client, kinds: &[&'static Descriptor], failure: Check) -> Check {
    for kind in kinds {
        let found = list_references(
            client,
            kind,
            None,
            &ListParams::default(),
            &Scope::default(),
        )
        .await;
        if !found.is_ok_and(|found| found.is_empty()) {
            return failure;
        }
    }
    let what = match kinds {
        [only] => only.name,
        _ => "object",
    };
    as_note(
        failure,
        &format!("no {what} asks for a certificate yet, but any that asks will be denied"),
    )
}

/// Checks that security groups can be read, from the `reply` to a dry-run binding that asks for a security group rule.
pub async fn security_groups(client: &Client, reply: Reply) -> Check {
    let failure = match reply {
        Reply::Passed(_) => {
            return Check::Ok("the load balancer's security groups can be read".to_owned());
        }
        Reply::Denied(message) => {
            return Check::Note(format!("security groups were not checked: {message}"));
        }
        Reply::Occupied => {
            return Check::Note(
                "security groups were not checked, because the target group has other targets"
                    .to_owned(),
            );
        }
        Reply::NotFound { location, .. } => {
            return Check::Note(format!(
                "security groups were not checked, because the target group is no longer in {location}"
            ));
        }
        Reply::Broken(check) => check,
    };
    let api = cluster::bindings(client, BindingApi::Controller, None);
    let rules = cluster::list(&api, |object| {
        Stored::read(BindingApi::Controller, object, &Scope::default()).networking
    })
    .await;
    if !rules.is_ok_and(|rules| rules.is_empty()) {
        return failure;
    }
    as_note(
        failure,
        "no binding asks for a security group rule for its load balancer yet, but any that asks will be denied",
    )
}

fn as_note(check: Check, why: &str) -> Check {
    match check {
        Check::Failed { found, .. } => Check::Note(format!("{why}: {found}")),
        other => other,
    }
}
