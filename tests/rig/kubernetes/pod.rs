//! What the kubelet and kube-proxy would do for an installed chart, with plain processes.

use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::balancer::Balancer;
use super::cluster::{Cluster, Helm, reference};
use crate::rig::arnhook::{self, Arnhook};
use crate::rig::process::{Output, clean_command, free_port};
use crate::rig::world::World;
use crate::rig::{REGION, merged, repo};

/// An installation in the namespace `arnhook`.
pub struct Release<'a> {
    pub world: &'a World,
    pub helm: Helm,
    pub release: &'a str,
    /// The name of its objects.
    pub name: String,
}

impl<'a> Release<'a> {
    pub fn install(world: &'a World, helm: Helm, release: &'a str, values: &Value) -> Self {
        let name = if release.contains("arnhook") {
            release.to_owned()
        } else {
            format!("{release}-arnhook")
        };
        let installed = Self {
            world,
            helm,
            release,
            name,
        };
        installed.helm(&["install"], values).ok();
        installed
    }

    pub fn helm(&self, args: &[&str], values: &Value) -> Output {
        self.helm_on(&repo("deploy/helm/arnhook"), args, values)
    }

    pub fn helm_on(&self, chart: &Path, args: &[&str], values: &Value) -> Output {
        let needed = json!({
            "image": {"repository": "registry.example/arnhook"},
            "servicePort": self.world.port,
            "aws": {"region": REGION, "endpoint": self.world.aws_url},
        });
        let values = self.world.write(
            "chart-values.json",
            &merged(&needed, values.clone()).to_string(),
        );
        let rest = [
            self.release,
            chart.to_str().unwrap(),
            "-n",
            "arnhook",
            "-f",
            values.to_str().unwrap(),
        ];
        self.world.helm(self.helm, &[args, &rest].concat())
    }

    pub fn object(&self, api_version: &str, kind: &str, suffix: &str) -> Value {
        reference(
            api_version,
            kind,
            "arnhook",
            &format!("{}{suffix}", self.name),
        )
    }

    /// Listens on the Service's own address, which the test cluster takes from the loopback range.
    pub fn service(&self) -> Balancer {
        let spec = &self.world.get(&self.object("v1", "Service", ""))["spec"];
        Balancer::start(
            spec["clusterIP"].as_str().unwrap(),
            spec["ports"][0]["port"].as_u64().unwrap() as u16,
        )
    }

    pub fn token(&self) -> String {
        let pod =
            &self.world.get(&self.object("apps/v1", "Deployment", ""))["spec"]["template"]["spec"];
        self.world
            .kubectl(&[
                "create",
                "token",
                "-n",
                "arnhook",
                pod["serviceAccountName"].as_str().unwrap(),
            ])
            .ok()
            .trim()
            .into()
    }

    /// Starts replicas at the same moment, from the Deployment's own arguments, variables and volumes,
    /// under its ServiceAccount's token.
    pub fn spawn(&self, count: usize) -> Vec<Arnhook> {
        let cluster = &self.world.cluster;
        let pod =
            &cluster.get(&self.object("apps/v1", "Deployment", ""))["spec"]["template"]["spec"];
        let container = &pod["containers"][0];
        let kubeconfig = cluster.kubeconfig_for(&cluster.url, &self.token(), "arnhook");
        let root = mount_volumes(cluster, pod);
        let is_released = !container["image"]
            .as_str()
            .unwrap()
            .ends_with(env!("CARGO_PKG_VERSION"));
        let released = std::env::var_os("RELEASED_BINARY").filter(|_| is_released);
        let start = || {
            let mut command = released
                .as_ref()
                .map_or_else(|| arnhook::command(&self.world.aws_url), clean_command);
            command.env("KUBECONFIG", &kubeconfig);
            for variable in container["env"].as_array().unwrap() {
                command.env(
                    variable["name"].as_str().unwrap(),
                    variable["value"].as_str().unwrap(),
                );
            }
            let args = container["args"]
                .as_array()
                .unwrap()
                .iter()
                .map(|arg| arg.as_str().unwrap());
            let args = args
                .filter(|arg| !arg.contains("listen="))
                .map(|arg| arg.replace("=/", &format!("={}/", root.display())));
            Arnhook::spawn(command.args(args), free_port())
        };
        std::iter::repeat_with(start).take(count).collect()
    }

    /// Replicas that are ready and behind the Service.
    pub fn run(&self, service: &Balancer, count: usize) -> Vec<Arnhook> {
        let replicas: Vec<Arnhook> = self.spawn(count).into_iter().map(Arnhook::ready).collect();
        service.route_to(replicas.iter().map(|replica| replica.port));
        self.world.wait_for_webhook();
        replicas
    }

    /// Replaces the replicas one at a time, as the Deployment does.
    pub fn roll(&self, service: &Balancer, replicas: &mut Vec<Arnhook>) {
        for _ in 0..replicas.len() {
            replicas.extend(self.spawn(1).into_iter().map(Arnhook::ready));
            let mut old = replicas.remove(0);
            service.route_to(replicas.iter().map(|replica| replica.port));
            old.process.terminate();
            assert!(old.process.wait().success());
        }
    }
}

fn mount_volumes(cluster: &Cluster, pod: &Value) -> PathBuf {
    let root = cluster
        .certs
        .dir
        .path()
        .join(format!("pod-{:08x}", fastrand::u32(..)));
    for mount in pod["containers"][0]["volumeMounts"]
        .as_array()
        .into_iter()
        .flatten()
    {
        let volume = pod["volumes"]
            .as_array()
            .unwrap()
            .iter()
            .find(|volume| volume["name"] == mount["name"])
            .unwrap();
        let (kind, name) = match volume["secret"]["secretName"].as_str() {
            Some(name) => ("Secret", name),
            None => ("ConfigMap", volume["configMap"]["name"].as_str().unwrap()),
        };
        let folder = root.join(mount["mountPath"].as_str().unwrap().trim_start_matches('/'));
        std::fs::create_dir_all(&folder).unwrap();
        for (file, text) in cluster.get(&reference("v1", kind, "arnhook", name))["data"]
            .as_object()
            .unwrap()
        {
            let text = text.as_str().unwrap();
            std::fs::write(
                folder.join(file),
                if kind == "Secret" {
                    BASE64_STANDARD.decode(text).unwrap()
                } else {
                    text.into()
                },
            )
            .unwrap();
        }
    }
    root
}
