//! Holds the read-only checks of `arnhook doctor`, such as the Kubernetes version, CRDs and webhook configuration.

use k8s_openapi::api::admissionregistration::v1::{MutatingWebhook, MutatingWebhookConfiguration};
use k8s_openapi::api::core::v1::Node;
use kube::api::ListParams;
use kube::{Api, Client, ResourceExt};

use super::check::Check;
use crate::cluster::{self, WEBHOOK, call};
use crate::commands::survey::{ScopeError, Server};
use crate::kinds::Kind;
use crate::kinds::binding::{ARN_FIELD, BindingApi, NAME_FIELD, PLURAL};
use crate::resources::Scope;
use crate::resources::target_group::GroupArn;
use crate::watch::Records;

const OLDEST_MINOR: u32 = 28;

pub async fn version(client: &Client) -> Check {
    match call(client.apiserver_version()).await {
        Err(error) => Check::unreadable("read the cluster's version", &error),
        // EKS reports its minor version with a plus sign, such as "34+".
        Ok(info)
            if info
                .minor
                .trim_end_matches('+')
                .parse()
                .is_ok_and(|minor: u32| minor < OLDEST_MINOR) =>
        {
            Check::failed(
                format!("Kubernetes is {}", info.git_version),
                "this version has no matchConditions, which arnhook's webhook configuration needs",
                format!("upgrade to 1.{OLDEST_MINOR} or later"),
            )
        }
        Ok(info) => Check::Ok(format!("Kubernetes {}", info.git_version)),
    }
}

/// Checks the TargetGroupBinding CRDs. Returns the API groups whose CRD is installed, and the results of the checks.
pub async fn crds(client: &Client) -> (Vec<BindingApi>, Vec<Check>) {
    let name_field = format!("/properties/spec/properties/{NAME_FIELD}");
    let mut present = Vec::new();
    let mut checks = Vec::new();
    for binding_api in BindingApi::ALL {
        let kind = Kind::Binding(binding_api);
        let name = kind.resource_name();
        match cluster::crds::has_in_schema(client, kind, &name_field).await {
            Err(error) if error.code() == Some(404) => {}
            Err(error) => {
                checks.push(Check::unreadable(&format!("read the CRD {name}"), &error));
                // The CRD is unreadable, but any user may use API discovery, so the dry runs can still be made.
                if let Ok(Some(_)) = cluster::crds::served(client, kind).await {
                    present.push(binding_api);
                }
            }
            Ok(has_name_field) => {
                let last = if has_name_field {
                    "and spec.targetGroupName"
                } else {
                    "but not spec.targetGroupName"
                };
                checks.push(Check::Ok(format!(
                    "CRD {name} allows both annotations, a name in spec.{ARN_FIELD}, {last}"
                )));
                present.push(binding_api);
            }
        }
    }
    if checks.is_empty() {
        checks.push(Check::failed(
            "there is no TargetGroupBinding CRD",
            "neither the AWS Load Balancer Controller nor EKS Auto Mode is installed",
            "install the controller with its CRDs, or check that this is the right cluster",
        ));
    }
    (present, checks)
}

/// Checks that arnhook's webhook runs before the controller's. Also returns whether arnhook may be registered at all.
pub async fn registration(client: &Client) -> (bool, Check) {
    let api: Api<MutatingWebhookConfiguration> = Api::all(client.clone());
    let configurations = match call(api.list(&ListParams::default())).await {
        Ok(list) => list.items,
        Err(error) => {
            return (
                error.is_forbidden(),
                Check::unreadable("list the MutatingWebhookConfigurations", &error),
            );
        }
    };
    let first_with = |wanted: fn(&MutatingWebhook) -> bool| {
        let having = configurations
            .iter()
            .filter(|configuration| configuration.webhooks.iter().flatten().any(wanted));
        having.map(ResourceExt::name_any).min()
    };
    let Some(arnhook_config) = first_with(|webhook| webhook.name == WEBHOOK) else {
        let found = format!("no MutatingWebhookConfiguration has the webhook {WEBHOOK}");
        return (
            false,
            Check::failed(
                found,
                "arnhook is not installed, or its webhook configuration was deleted",
                "install or upgrade the chart",
            ),
        );
    };
    let other_config = first_with(|webhook| {
        let mut resources = webhook
            .rules
            .iter()
            .flatten()
            .flat_map(|rule| rule.resources.iter().flatten());
        !webhook.name.ends_with(".arnhook.dev") && resources.any(|resource| resource == PLURAL)
    });
    let check = match other_config {
        Some(other_config) if other_config < arnhook_config => Check::failed(
            format!("configuration {arnhook_config} runs after {other_config}"),
            "configurations run in the order of their names, and the controller denies a binding that has no ARN yet",
            "give arnhook's MutatingWebhookConfiguration a name that starts with 00-",
        ),
        Some(other_config) => Check::Ok(format!(
            "webhook configuration {arnhook_config} runs before {other_config}"
        )),
        None => Check::Ok(format!(
            "webhook configuration {arnhook_config} is the only one that mutates bindings"
        )),
    };
    (true, check)
}

pub async fn rebinds(client: &Client, namespace: &str) -> Vec<Check> {
    let (records, unreadable) = match Records::new(client, namespace)
        .list(&Scope::default())
        .await
    {
        Ok(listed) => listed,
        Err(error) => {
            return vec![Check::Note(format!(
                "could not look for unfinished rebinds: {error}"
            ))];
        }
    };
    let delete = |config_map: &str| format!("kubectl -n {namespace} delete configmap {config_map}");
    let unfinished = records.iter().map(|record| {
        Check::failed(
            format!("the rebind of {}/{} is unfinished", record.namespace, record.name),
            "the rebind has only just begun, a finalizer holds the old binding, the new binding is refused, or no replica has rebinding turned on",
            format!(
                "if the rebind is still unfinished in a minute, run arnhook status {}/{}. If you cancel it after the deletion has begun, the binding stays deleted. To cancel it, run {}",
                record.namespace,
                record.name,
                delete(&record.config_map_name())
            ),
        )
    });
    let unreadable = unreadable.iter().map(|(config_map, error)| {
        Check::failed(
            format!("the rebind record {config_map} cannot be read: {error}"),
            "a later release of arnhook wrote the record, or someone edited it",
            format!(
                "make sure that the binding saved in the record exists, and then run {}",
                delete(config_map)
            ),
        )
    });
    let checks: Vec<Check> = unfinished.chain(unreadable).collect();
    if checks.is_empty() {
        vec![Check::Ok("no rebind is unfinished".to_owned())]
    } else {
        checks
    }
}

/// Returns the cluster's AWS region, taken from a node's label or a binding's ARN, and a phrase naming that source.
pub async fn region(client: &Client, binding_api: BindingApi) -> Option<(String, &'static str)> {
    let first = ListParams::default().limit(1);
    let nodes = call(Api::<Node>::all(client.clone()).list_metadata(&first))
        .await
        .ok();
    let label = nodes
        .iter()
        .flat_map(|nodes| &nodes.items)
        .find_map(|node| node.labels().get("topology.kubernetes.io/region"));
    if let Some(region) = label {
        return Some((region.clone(), "the cluster's nodes are"));
    }
    let bindings = call(cluster::bindings(client, binding_api, None).list(&first))
        .await
        .ok()?;
    let arn = GroupArn::parse(bindings.items.first()?.data["spec"][ARN_FIELD].as_str()?)?;
    Some((
        arn.region().to_owned(),
        "the target groups of existing bindings are",
    ))
}

pub fn scope(server: &Server) -> Check {
    match &server.scope_error {
        None if server.scope.is_empty() => Check::Ok(
            "no scope is set, so a lookup may also match another cluster's target group or certificate"
                .to_owned(),
        ),
        None => Check::Ok(format!("the scope is {}", server.scope)),
        Some(error @ ScopeError::Invalid(_)) => Check::failed(
            format!("arnhook's scope, the tags that identify this cluster, cannot be used, because {error}"),
            "the scope setting is invalid, so the next arnhook pod to start will exit",
            "correct the chart's value scope",
        ),
        Some(error) => Check::Note(format!("arnhook's scope could not be read: {error}")),
    }
}
