//! A test's cluster, with kubectl and Helm pointed at it.

use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;

use futures::StreamExt;
use reqwest::Method;
use serde_json::{Value, json};

use super::control_plane::{ControlPlane, Pool};
use crate::rig::arnhook::Reply;
use crate::rig::process::{Output, clean_command, run, run_with_input, tool};
use crate::rig::{Certs, RUNTIME, https, merged, repo, send, until};

/// The release of the controller whose CRD is installed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Crd {
    /// Requires the ARN, and has no name, role, VPC or protocol.
    Old,
    New,
}

impl Crd {
    pub fn path(self) -> PathBuf {
        crd_path(match self {
            Self::Old => "targetgroupbindings-v2.7.2.yaml",
            Self::New => "targetgroupbindings-v3.5.0.yaml",
        })
    }
}

/// Our own small one, or the controller's from the folder `UPSTREAM_CRDS`.
pub fn crd_path(file: &str) -> PathBuf {
    let folder = std::env::var_os("UPSTREAM_CRDS").filter(|folder| !folder.is_empty());
    folder
        .map_or(repo("tests/fixtures/crds"), PathBuf::from)
        .join(file)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Helm {
    V3,
    V4,
}

pub struct Cluster {
    pub url: String,
    pub client: reqwest::Client,
    pub kubeconfig: PathBuf,
    pub token: String,
    pub certs: Certs,
    control_plane: Option<ControlPlane>,
    /// If this is set, another test gets the control plane after this one.
    pool: Option<Arc<Pool>>,
}

impl Drop for Cluster {
    fn drop(&mut self) {
        if let (Some(pool), Some(control_plane)) = (&self.pool, self.control_plane.take()) {
            pool.put_back(control_plane);
        }
    }
}

impl Cluster {
    /// Starts a cluster that has no CRD.
    pub fn start() -> Self {
        Self::start_as(None)
    }

    /// With an `address`, the API server lists that in the EndpointSlices of `default/kubernetes`.
    pub fn start_as(address: Option<&str>) -> Self {
        Self::on(ControlPlane::start(address))
    }

    /// Returns a cluster that holds nothing but `crd`. An earlier test may have used its API server.
    pub fn with_crd(crd: Crd) -> Self {
        let pool = Pool::get();
        let mut cluster = pool.take(&crd.path()).map_or_else(
            || {
                let mut cluster = Self::start();
                cluster.install_crd(&crd.path());
                cluster
                    .control_plane
                    .as_mut()
                    .unwrap()
                    .mark_as_clean(crd.path());
                cluster
            },
            Self::on,
        );
        cluster.pool = Some(pool);
        cluster
    }

    fn on(control_plane: ControlPlane) -> Self {
        let mut cluster = Self {
            url: control_plane.url.clone(),
            client: https(&control_plane.certs.ca).build().unwrap(),
            kubeconfig: PathBuf::new(),
            token: control_plane.token.clone(),
            certs: control_plane.certs.in_new_folder(),
            control_plane: Some(control_plane),
            pool: None,
        };
        cluster.kubeconfig = cluster.kubeconfig_for(&cluster.url, &cluster.token, "default");
        cluster
    }

    /// Later requests go to the new API server.
    pub fn add_api_server(&mut self, address: Option<&str>) {
        let control_plane = self.control_plane.as_mut().unwrap();
        control_plane.add_api_server(address);
        self.url = control_plane.url.clone();
        self.kubeconfig = self.kubeconfig_for(&self.url, &self.token, "default");
        self.pool = None;
    }

    pub fn kubeconfig_for(&self, url: &str, token: &str, namespace: &str) -> PathBuf {
        let config = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "sandbox",
            "clusters": [{"name": "sandbox", "cluster": {"server": url, "certificate-authority": self.certs.path("ca.crt")}}],
            "users": [{"name": "user", "user": {"token": token}}],
            "contexts": [{"name": "sandbox", "context": {"cluster": "sandbox", "user": "user", "namespace": namespace}}],
        });
        self.write(
            &format!("kubeconfig-{:08x}", fastrand::u32(..)),
            &config.to_string(),
        )
    }

    /// Returns the kubeconfig of a new ServiceAccount `default/NAME`. `grant` is the `kubectl create` that binds a role to it.
    pub fn add_user(&self, name: &str, grant: &[&str]) -> PathBuf {
        self.kubectl(&["create", "serviceaccount", name]).ok();
        let subject = format!("--serviceaccount=default:{name}");
        self.kubectl(&[&["create"], grant, &[name, &subject]].concat())
            .ok();
        let token = self.kubectl(&["create", "token", name]).ok();
        self.kubeconfig_for(&self.url, token.trim(), "default")
    }

    /// A file that lasts as long as the cluster.
    pub fn write(&self, name: &str, text: &str) -> PathBuf {
        let path = self.certs.dir.path().join(name);
        std::fs::write(&path, text).unwrap();
        path
    }

    pub fn command(&self, program: PathBuf) -> Command {
        let mut command = clean_command(program);
        command
            .env("KUBECONFIG", &self.kubeconfig)
            .env("HOME", self.certs.dir.path());
        command
    }

    pub fn kubectl(&self, args: &[&str]) -> Output {
        run(self.command(tool("cluster", "kubectl")).args(args))
    }

    /// `kubectl ARGS -f -`, with `object` as the file.
    pub fn kubectl_on(&self, args: &[&str], object: &Value) -> Output {
        run_with_input(
            self.command(tool("cluster", "kubectl"))
                .args(args)
                .args(["-f", "-"]),
            object.to_string().as_bytes(),
        )
    }

    /// Pastes the kubectl command in a message into a shell. It ends with its line, or at a full stop.
    #[track_caller]
    pub fn run_command_in(&self, message: &str) {
        let start = message
            .find("kubectl ")
            .unwrap_or_else(|| panic!("no command in: {message}"));
        let command = message[start..]
            .lines()
            .next()
            .unwrap()
            .split(". ")
            .next()
            .unwrap();
        // As a shell may have it: the default namespace is not the object's.
        let kubeconfig = self.kubeconfig_for(&self.url, &self.token, "kube-public");
        let mut shell = self.command("bash".into());
        run(shell
            .env("KUBECONFIG", kubeconfig)
            .args(["-ec", command.trim_end_matches('.')]))
        .ok();
    }

    pub fn helm(&self, version: Helm, args: &[&str]) -> Output {
        run(self
            .command(tool(
                if version == Helm::V3 {
                    "helm3"
                } else {
                    "cluster"
                },
                "helm",
            ))
            .args(args))
    }

    pub fn install_crd(&self, path: &std::path::Path) {
        let path = path.to_str().unwrap();
        self.kubectl(&["create", "-f", path]).ok();
        until("the CRD is served", || {
            self.kubectl(&["wait", "--for=condition=Established", "-f", path])
                .code
                == 0
        });
    }

    pub fn install_auto_mode(&self) {
        self.install_crd(&repo("tests/fixtures/crds/auto-mode.yaml"));
    }

    pub fn install_certificate_crds(&self) {
        self.install_crd(&crd_path("ingressclassparams-v3.5.0.yaml"));
        self.install_crd(&crd_path("loadbalancerconfigurations-v3.5.0.yaml"));
        self.install_crd(&repo(
            "tests/fixtures/crds/auto-mode-ingressclassparams.yaml",
        ));
    }

    pub fn add_namespace(&self, name: &str) {
        self.create(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}))
            .admitted();
    }

    pub fn request(&self, method: Method, path: &str) -> reqwest::RequestBuilder {
        self.client
            .request(method, format!("{}{path}", self.url))
            .bearer_auth(&self.token)
    }

    pub fn send(&self, request: reqwest::RequestBuilder) -> Reply {
        RUNTIME.block_on(reply(request))
    }

    pub fn create(&self, object: &Value) -> Reply {
        self.send(self.request(Method::POST, &collection(object)).json(object))
    }

    /// Sixteen at a time. All must be admitted.
    pub fn create_all(&self, objects: impl Iterator<Item = Value>) {
        let create = async |object: Value| {
            reply(
                self.request(Method::POST, &collection(&object))
                    .json(&object),
            )
            .await
            .admitted();
        };
        RUNTIME.block_on(futures::stream::iter(objects).for_each_concurrent(16, &create));
    }

    pub fn dry_run(&self, object: &Value) -> Reply {
        self.send(self.dry_run_request(object))
    }

    pub fn dry_run_request(&self, object: &Value) -> reqwest::RequestBuilder {
        self.request(Method::POST, &format!("{}?dryRun=All", collection(object)))
            .json(object)
    }

    /// The stored object that has the kind and name of `object`.
    pub fn find(&self, object: &Value) -> Option<Value> {
        Some(self.send(self.request(Method::GET, &path(object))))
            .filter(|reply| reply.code != 404)
            .map(Reply::admitted)
    }

    #[track_caller]
    pub fn get(&self, object: &Value) -> Value {
        self.find(object)
            .unwrap_or_else(|| panic!("not stored: {}", path(object)))
    }

    pub fn list(&self, path: &str) -> Vec<Value> {
        self.send(self.request(Method::GET, path)).admitted()["items"]
            .as_array()
            .unwrap()
            .clone()
    }

    /// As `kubectl replace` does it. It tries again if the controller wrote meanwhile.
    pub fn replace(&self, object: &Value) -> Reply {
        let attempt = || {
            let version = &self.get(object)["metadata"]["resourceVersion"];
            let object = merged(object, json!({"metadata": {"resourceVersion": version}}));
            self.send(self.request(Method::PUT, &path(&object)).json(&object))
        };
        std::iter::repeat_with(attempt)
            .take(10)
            .find(|reply| !reply.message.contains("has been modified"))
            .unwrap()
    }

    pub fn patch(&self, object: &Value, changes: Value) -> Reply {
        let request = self
            .request(Method::PATCH, &path(object))
            .header("content-type", "application/merge-patch+json");
        self.send(request.body(changes.to_string()))
    }

    pub fn delete(&self, object: &Value) -> Reply {
        self.send(self.request(Method::DELETE, &path(object)))
    }

    pub fn delete_and_wait(&self, object: &Value) {
        self.delete(object).admitted();
        until("it is gone", || self.find(object).is_none());
    }

    /// How many requests with `verb` for `resource` the API server has answered.
    pub fn requests_for(&self, resource: &str, verb: &str) -> f64 {
        let (_, text) = send(self.request(Method::GET, "/metrics")).unwrap();
        let labels = [
            "apiserver_request_total{".to_owned(),
            format!("resource=\"{resource}\""),
            format!("verb=\"{verb}\""),
        ];
        let samples = text
            .lines()
            .filter(|line| labels.iter().all(|label| line.contains(label)));
        samples
            .map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap())
            .sum()
    }

    /// The notes of the Events with `reason` on the binding `name`.
    pub fn events(&self, name: &str, reason: &str) -> Vec<String> {
        let events = self.list("/apis/events.k8s.io/v1/events").into_iter();
        let matching =
            events.filter(|event| event["regarding"]["name"] == name && event["reason"] == reason);
        matching
            .map(|event| event["note"].as_str().unwrap().to_owned())
            .collect()
    }
}

pub async fn reply(request: reqwest::RequestBuilder) -> Reply {
    let response = request.send().await.unwrap();
    let code = if response.status().is_success() {
        200
    } else {
        response.status().as_u16()
    };
    let warnings = response
        .headers()
        .get_all("warning")
        .iter()
        .map(|value| String::from_utf8_lossy(value.as_bytes()).replace("\\\"", "\""))
        .collect();
    let object: Value = response.json().await.unwrap_or_default();
    Reply {
        code,
        message: object["message"].as_str().unwrap_or_default().to_owned(),
        warnings,
        object,
    }
}

/// Enough of an object to name it.
pub fn reference(api_version: &str, kind: &str, namespace: &str, name: &str) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"namespace": namespace, "name": name}})
}

pub fn registration(kind: &str, name: &str) -> Value {
    reference(
        "admissionregistration.k8s.io/v1",
        &format!("{kind}WebhookConfiguration"),
        "",
        name,
    )
}

pub fn collection(object: &Value) -> String {
    let (api_version, kind) = (
        object["apiVersion"].as_str().unwrap(),
        object["kind"].as_str().unwrap(),
    );
    let root = if api_version == "v1" { "api" } else { "apis" };
    let plural = match kind {
        "Ingress" => "ingresses".to_owned(),
        _ => format!("{}s", kind.to_lowercase().trim_end_matches('s')),
    };
    if kind.ends_with("WebhookConfiguration")
        || ["Namespace", "Node", "IngressClassParams"].contains(&kind)
    {
        return format!("/{root}/{api_version}/{plural}");
    }
    format!(
        "/{root}/{api_version}/namespaces/{}/{plural}",
        object["metadata"]["namespace"]
            .as_str()
            .unwrap_or("default")
    )
}

pub fn path(object: &Value) -> String {
    format!(
        "{}/{}",
        collection(object),
        object["metadata"]["name"].as_str().unwrap()
    )
}

/// Makes a test for each CRD, so that the two can run at the same time.
#[allow(unused_macros)]
macro_rules! on_both_crds {
    ($($name:ident => $check:expr;)*) => {$(
        mod $name {
            use super::*;

            #[test]
            #[ignore = "needs make test"]
            fn on_the_old_crd() {
                $check(Crd::Old);
            }

            #[test]
            #[ignore = "needs make test"]
            fn on_the_new_crd() {
                $check(Crd::New);
            }
        }
    )*};
}
#[allow(unused_imports)]
pub(crate) use on_both_crds;
