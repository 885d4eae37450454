//! What the tests of rebinding share.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use axum::body::Body;
use axum::extract::Request;
use axum::response::Response;
use serde_json::{Value, json};

use crate::rig::arnhook::{Arnhook, Reply};
use crate::rig::aws::fake::{FakeAws, Target};
use crate::rig::controller::stand_in::TlsServer;
use crate::rig::controller::webhooks::FINALIZER;
use crate::rig::kubernetes::cluster::{collection, reference};
use crate::rig::process::{free_port, run};
use crate::rig::world::World;
use crate::rig::{CONTESTED, REBIND, REBIND_TO, arn_of, by_tags, eventually, merged, send, until};

pub const REBINDING: &[&str] = &["--rebind", "--watch-interval=200ms", "--aws-rate=200"];

pub fn opted_in(manifest: &Value) -> Value {
    merged(
        manifest,
        json!({"metadata": {"annotations": {REBIND: "true"}}}),
    )
}

pub fn records(world: &World) -> Vec<Value> {
    world.list("/api/v1/namespaces/arnhook/configmaps?labelSelector=arnhook.dev/rebind-record")
}

#[track_caller]
pub fn wait_for_rebind(world: &World, manifest: &Value, arn: &str) -> Value {
    until("it is rebound", || {
        world
            .find(manifest)
            .is_some_and(|found| arn_of(&found) == arn)
            && records(world).is_empty()
    });
    world.get(manifest)
}

pub fn is_being_deleted(world: &World, manifest: &Value) -> bool {
    !world.get(manifest)["metadata"]["deletionTimestamp"].is_null()
}

/// As it is stored once the controller has taken it on.
pub fn with_finalizer(manifest: &Value) -> Value {
    merged(manifest, json!({"metadata": {"finalizers": [FINALIZER]}}))
}

/// As the controller does once it has deregistered the targets.
#[track_caller]
pub fn finalize(world: &World, manifest: &Value) {
    world
        .patch(manifest, json!({"metadata": {"finalizers": null}}))
        .admitted();
}

/// The first Event of `reason` on the binding `name` that has all of `words`.
#[track_caller]
pub fn wait_for_event(world: &World, name: &str, reason: &str, words: &[&str]) -> String {
    eventually(
        &format!("{name} has a {reason} Event with {words:?}"),
        || {
            let notes = world.events(name, reason);
            notes
                .iter()
                .find(|note| words.iter().all(|word| note.contains(word)))
                .cloned()
                .ok_or(notes)
        },
    )
}

/// The exit code of `status`, and the row of the binding `name`.
pub fn status_of(world: &World, name: &str) -> (i32, Value) {
    let output = run(world.arnhook_command().args(["status", "-A", "-o", "json"]));
    let rows = output.json()["bindings"].take();
    (
        output.code,
        rows.as_array()
            .unwrap()
            .iter()
            .find(|row| row["name"] == name)
            .cloned()
            .unwrap_or_default(),
    )
}

pub fn request_rebind(world: &World, manifest: &Value, arn: &str) -> Reply {
    world.patch(
        manifest,
        json!({"metadata": {"annotations": {REBIND_TO: arn}}}),
    )
}

pub fn lease() -> Value {
    reference("coordination.k8s.io/v1", "Lease", "arnhook", "arnhook")
}

/// Stands between a watcher and the API server, and stops the watcher dead at one of a rebind's writes.
pub struct Tripwire {
    server: TlsServer,
    has_tripped: Arc<AtomicBool>,
    pub released: Arc<AtomicBool>,
}

impl Tripwire {
    pub fn new(world: &World, at_write: usize, lets_it_through: bool) -> Self {
        let (has_tripped, released) = (
            Arc::new(AtomicBool::new(false)),
            Arc::new(AtomicBool::new(false)),
        );
        let state = (
            world.client.clone(),
            world.url.clone(),
            Arc::new(AtomicUsize::new(0)),
            has_tripped.clone(),
            released.clone(),
        );
        let proxy = async move |request: Request| {
            let (client, url, writes, has_tripped, released) = state;
            let (head, body) = request.into_parts();
            let is_write = head.method != "GET"
                && ["targetgroupbindings", "configmaps"]
                    .iter()
                    .any(|kind| head.uri.path().contains(kind));
            let is_the_one = is_write && writes.fetch_add(1, SeqCst) == at_write;
            let hold = async || {
                has_tripped.store(true, SeqCst);
                while !released.load(SeqCst) {
                    tokio::time::sleep(std::time::Duration::from_millis(10)).await;
                }
            };
            if is_the_one && !lets_it_through {
                hold().await;
            }
            let body = axum::body::to_bytes(body, 1 << 20).await.unwrap();
            let request = client
                .request(
                    head.method,
                    format!("{url}{}", head.uri.path_and_query().unwrap()),
                )
                .headers(head.headers);
            let response = request.body(body).send().await.unwrap();
            if is_the_one && lets_it_through {
                hold().await;
            }
            Response::builder()
                .status(response.status())
                .body(Body::from_stream(response.bytes_stream()))
                .unwrap()
        };
        Self {
            server: TlsServer::start(&world.certs, axum::Router::new().fallback(proxy)),
            has_tripped,
            released,
        }
    }

    pub fn url(&self) -> String {
        format!("https://127.0.0.1:{}", self.server.port)
    }

    pub fn has_tripped(&self) -> bool {
        self.has_tripped.load(SeqCst)
    }

    /// A watcher that has run into the wire.
    pub fn catch_watcher(&self, world: &World) -> Arnhook {
        let watcher = start_watcher(world, &self.url());
        until("it has reached that write", || self.has_tripped());
        watcher
    }
}

pub fn start_watcher(world: &World, api_url: &str) -> Arnhook {
    // Else each successor would wait for the dead one's Lease to run out.
    world.delete(&lease());
    start_standby(world, api_url)
}

/// A watcher that serves no admissions, and waits for the Lease like any other.
pub fn start_standby(world: &World, api_url: &str) -> Arnhook {
    start_watcher_with(
        world,
        &world.kubeconfig_for(api_url, &world.token, "arnhook"),
    )
}

pub fn start_watcher_with(world: &World, kubeconfig: &Path) -> Arnhook {
    let mut command = world.arnhook_command();
    command.env("KUBECONFIG", kubeconfig);
    Arnhook::with_files(
        command,
        &world.serving_certs,
        free_port(),
        &[
            REBINDING,
            &[
                "--namespace=arnhook",
                "--shutdown-delay=0s",
                "--rebind-wait=2s",
            ],
        ]
        .concat(),
    )
}

/// Puts a binding's version out of the API server's history, as a few minutes in a busy cluster do. A changed CRD
/// starts that history afresh.
pub fn age(world: &World, manifest: &Value) {
    let version = world.get(manifest)["metadata"]["resourceVersion"].clone();
    let names = json!({"spec": {"names": {"shortNames": [format!("aged{}", fastrand::u32(..))]}}});
    world
        .kubectl(&[
            "patch",
            "crd",
            "targetgroupbindings.elbv2.k8s.aws",
            "--type=merge",
            "-p",
            &names.to_string(),
        ])
        .ok();
    let watch = format!(
        "{}?watch=1&timeoutSeconds=1&resourceVersion={}",
        collection(manifest),
        version.as_str().unwrap()
    );
    until("its version is too old to watch from", || {
        send(world.request(reqwest::Method::GET, &watch))
            .unwrap()
            .1
            .contains("too old")
    });
}

pub fn is_contested(world: &World, manifest: &Value) -> bool {
    world
        .find(manifest)
        .is_some_and(|found| found["metadata"]["annotations"][CONTESTED].is_string())
}

/// Gives the Service `web` one endpoint, in place of any that it had.
pub fn set_endpoint(world: &World, address: &str) {
    let slice = json!({
        "metadata": {"labels": {"kubernetes.io/service-name": "web"}},
        "addressType": "IPv4", "endpoints": [{"addresses": [address]}], "ports": [{"port": 8080}],
    });
    let slice = merged(
        &reference("discovery.k8s.io/v1", "EndpointSlice", "default", "web"),
        slice,
    );
    world.delete(&slice);
    world.create(&slice).admitted();
}

/// A policy that keeps the finalizer on until a binding is deleted, so that every rebind falls back to an ordinary delete.
pub fn refuse_swaps(world: &World) {
    let rule = |group: &str, operation: &str, resource: &str| json!({"apiGroups": [group], "apiVersions": ["*"], "operations": [operation], "resources": [resource]});
    // A LimitRange, which it always refuses, shows when it is in force.
    let rules = [
        rule("elbv2.k8s.aws", "UPDATE", "targetgroupbindings"),
        rule("", "CREATE", "limitranges"),
    ];
    let expression = "oldObject != null && (has(object.metadata.finalizers) || !has(oldObject.metadata.finalizers) \
                      || has(oldObject.metadata.deletionTimestamp))";
    for (kind, spec) in [
        (
            "ValidatingAdmissionPolicy",
            json!({"matchConstraints": {"resourceRules": rules}, "validations": [{"expression": expression}]}),
        ),
        (
            "ValidatingAdmissionPolicyBinding",
            json!({"policyName": "no-swaps", "validationActions": ["Deny"]}),
        ),
    ] {
        let object = json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": "no-swaps"}, "spec": spec});
        world.kubectl_on(&["create"], &object).ok();
    }
    let probe = reference("v1", "LimitRange", "default", "probe");
    until("the policy is in force", || {
        world.dry_run(&probe).message.contains("no-swaps")
    });
}

pub const WEB: &[(&str, &str)] = &[("app", "web")];

/// A binding that opted in, on the group `old`, which is in service and holds one pod.
pub fn serving(aws: &FakeAws, args: &[&str]) -> (World, Value) {
    let world = World::on_fake(aws, args);
    aws.add_in_service("old", WEB);
    let stored = world
        .create(&opted_in(&by_tags("web", "app=web")))
        .admitted();
    aws.change("old", |group| {
        group.targets = vec![Target::healthy("10.0.0.1")]
    });
    (world, stored)
}

#[track_caller]
pub fn stays(world: &World, stored: &Value) {
    world.server().let_sweeps_pass("bindings", 5);
    assert_eq!(
        world.get(stored)["metadata"]["uid"],
        stored["metadata"]["uid"]
    );
}
