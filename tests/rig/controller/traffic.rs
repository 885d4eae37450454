//! The real controller with gated pods, and a sampler of the three things that their traffic needs.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::webhooks::{Controller, add_fargate_node};
use crate::rig::arnhook::Arnhook;
use crate::rig::aws::health_checks::HealthChecks;
use crate::rig::aws::moto::{Moto, texts};
use crate::rig::features::rebinding::{opted_in, records};
use crate::rig::features::references::{ALLOW_FROM, annotated};
use crate::rig::kubernetes::balancer::Balancer;
use crate::rig::kubernetes::cluster::{Cluster, Helm, reference};
use crate::rig::kubernetes::load::Stop;
use crate::rig::kubernetes::pod::Release;
use crate::rig::world::{World, controllers_crd};
use crate::rig::{arn_of, by_tags, merged, until};

pub const POD: &str = "172.31.0.10";
const LAG: Duration = Duration::from_secs(3);
const FIRST_CHECKS: Duration = Duration::from_secs(4);
const SAMPLE_PERIOD: Duration = Duration::from_millis(100);

/// One pod, with a Service, a gate and a port from 8080 up for each of `apps`. arnhook has the chart's defaults.
pub struct Stack {
    pub apps: &'static [&'static str],
    pods_security_group: String,
    arnhook: (Vec<Arnhook>, Balancer),
    pub world: World,
    pub checks: HealthChecks,
    pub moto: Moto,
}

/// Counts of samples, and of calls that revoked a rule.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Harm {
    pub without_targets: usize,
    pub without_rule: usize,
    pub not_ready: usize,
    pub revokes: usize,
}

pub fn manifest(app: &str) -> Value {
    merged(
        &opted_in(&by_tags(app, &format!("app={app}"))),
        json!({"spec": {"serviceRef": {"name": app}}}),
    )
}

impl Stack {
    pub fn start(apps: &'static [&'static str]) -> Self {
        let mut moto = Moto::spawn();
        let cluster = Cluster::with_crd(controllers_crd());
        moto.wait();
        moto.home().load_tagging_api();
        let checks = HealthChecks::before(&mut moto);
        let pods_security_group = add_fargate_node(&cluster, &moto, POD);
        let controller = Controller::real(&cluster, &moto.url, &moto.home().vpc());
        let world = World::new(cluster, controller, &moto.url);
        let release = Release::install(
            &world,
            Helm::V4,
            "arnhook",
            &json!({"rebind": {"enabled": true}}),
        );
        let service = release.service();
        let stack = Self {
            apps,
            pods_security_group,
            arnhook: (release.run(&service, 2), service),
            world,
            checks,
            moto,
        };
        for (app, port) in stack.ports() {
            let spec = json!({"spec": {"ports": [{"port": 80, "targetPort": port}]}});
            stack
                .world
                .create(&merged(&reference("v1", "Service", "default", app), spec))
                .admitted();
        }
        stack.add_pod("first", POD);
        stack
    }

    fn ports(&self) -> impl Iterator<Item = (&'static str, u16)> {
        self.apps.iter().copied().zip(8080..)
    }

    /// No kubelet runs, so it stays a ready endpoint whatever its gates say.
    pub fn add_pod(&self, name: &str, address: &str) {
        let gate =
            |app: &&str| json!({"conditionType": format!("target-health.elbv2.k8s.aws/{app}")});
        let gates = Vec::from_iter(self.apps.iter().map(gate));
        let spec = json!({"spec": {"nodeName": "node", "readinessGates": gates, "containers": [{"name": "web", "image": "web"}]}});
        self.world
            .create(&merged(&reference("v1", "Pod", "default", name), spec))
            .admitted();
        let conditions = json!([{"type": "ContainersReady", "status": "True"}]);
        let status = json!({"status": {"podIP": address, "podIPs": [{"ip": address}], "conditions": conditions}});
        self.world
            .kubectl(&[
                "patch",
                "pod",
                name,
                "--subresource=status",
                "-p",
                &status.to_string(),
            ])
            .ok();
        let pods = self.world.list("/api/v1/namespaces/default/pods");
        let each = |form: fn(&Value, Value) -> Value| {
            let target = |pod: &Value| json!({"kind": "Pod", "namespace": "default", "name": pod["metadata"]["name"], "uid": pod["metadata"]["uid"]});
            Vec::from_iter(
                pods.iter()
                    .map(|pod| form(&pod["status"]["podIP"], target(pod))),
            )
        };
        for (app, port) in self.ports() {
            let addresses = each(|ip, target| json!({"ip": ip, "targetRef": target}));
            let endpoints =
                json!({"subsets": [{"addresses": addresses, "ports": [{"port": port}]}]});
            let slice = json!({
                "metadata": {"labels": {"kubernetes.io/service-name": app}},
                "addressType": "IPv4",
                "endpoints": each(|ip, target| json!({"addresses": [ip], "conditions": {"ready": true}, "targetRef": target})),
                "ports": [{"name": "", "port": port}],
            });
            for (version, kind, rest) in [
                ("v1", "Endpoints", endpoints),
                ("discovery.k8s.io/v1", "EndpointSlice", slice),
            ] {
                self.world
                    .kubectl_on(
                        &["apply"],
                        &merged(&reference(version, kind, "default", app), rest),
                    )
                    .ok();
            }
        }
    }

    /// As the kubelet does for a pod whose gate is closed.
    pub fn mark_not_ready(&self, app: &str) {
        // The controller registers a pod that is not ready only if its Node is.
        let is_ready = r#"{"status": {"conditions": [{"type": "Ready", "status": "True"}]}}"#;
        self.world
            .kubectl(&[
                "patch",
                "node",
                "node",
                "--subresource=status",
                "-p",
                is_ready,
            ])
            .ok();
        let change =
            r#"[{"op": "replace", "path": "/endpoints/0/conditions/ready", "value": false}]"#;
        self.world
            .kubectl(&["patch", "endpointslice", app, "--type=json", "-p", change])
            .ok();
    }

    /// How many bindings the alerts see in `state`.
    pub fn count_in_state(&self, state: &str) -> f64 {
        let count = |replica: &Arnhook| replica.metric("arnhook_stale_binding", &[state]);
        self.arnhook.0.iter().map(count).sum()
    }

    pub fn add_network_interface(&self, address: &str) {
        let aws = self.moto.home();
        let subnet = texts(
            &aws.call("ec2", "DescribeNetworkInterfaces", &[]),
            "subnetId",
        )
        .remove(0);
        let params = [
            ("SubnetId", subnet.as_str()),
            ("PrivateIpAddress", address),
            ("SecurityGroupId.1", &self.pods_security_group),
        ];
        aws.call("ec2", "CreateNetworkInterface", &params);
    }

    /// Binds each application, once its group is in service. Health checks take time from then on.
    pub fn deploy(&self) {
        for (app, port) in self.ports() {
            self.world
                .create(&annotated(
                    &manifest(app),
                    json!({ALLOW_FROM: port.to_string()}),
                ))
                .admitted();
        }
        let are_failing = !self.checks.state().failing.is_empty();
        until("the pod has its gates and its rule", || {
            self.gates() == vec![Some(!are_failing); self.apps.len()] && self.has_rule()
        });
        self.checks.state().slow_down(LAG, FIRST_CHECKS);
    }

    /// Until each binding holds the group that takes traffic, and the controller has nothing left to do for it.
    pub fn wait_until_followed(&self) {
        let has_followed = |app: &&str| {
            let is_done = |found: Value| {
                arn_of(&found) == self.checks.serving(app)
                    && found["status"]["observedGeneration"] == 1
            };
            self.world.find(&manifest(app)).is_some_and(is_done)
        };
        until("the bindings have followed", || {
            self.apps.iter().all(has_followed) && records(&self.world).is_empty()
        });
    }

    /// The first pod's.
    fn gates(&self) -> Vec<Option<bool>> {
        let pod = self.world.get(&reference("v1", "Pod", "default", "first"));
        let gate = |app: &&str| {
            let mut conditions = pod["status"]["conditions"].as_array()?.iter();
            Some(
                conditions.find(|condition| {
                    condition["type"] == format!("target-health.elbv2.k8s.aws/{app}")
                })?["status"]
                    == "True",
            )
        };
        self.apps.iter().map(gate).collect()
    }

    /// Whether the pod's ports are open, and to a security group that the load balancer has.
    fn has_rule(&self) -> bool {
        let load_balancers =
            self.moto
                .home()
                .call("elasticloadbalancing", "DescribeLoadBalancers", &[]);
        let xml = self.moto.home().call(
            "ec2",
            "DescribeSecurityGroups",
            &[("GroupId.1", &self.pods_security_group)],
        );
        let [from, to] = ["fromPort", "toPort"].map(|element| {
            texts(&xml, element)
                .into_iter()
                .map(|port| port.parse::<i32>().unwrap())
        });
        let ranges = Vec::from_iter(from.zip(to));
        texts(&xml, "groupId")
            .iter()
            .any(|id| load_balancers.contains(id))
            && self.ports().all(|(_, port)| {
                ranges
                    .iter()
                    .any(|(from, to)| (*from..=*to).contains(&port.into()))
            })
    }

    fn has_targets(&self, app: &str) -> bool {
        let group = self.checks.serving(app);
        let has_pod = self
            .moto
            .home()
            .try_targets(&group)
            .is_ok_and(|targets| targets.iter().any(|id| id == POD));
        // The listener may have left that group meanwhile.
        has_pod || (self.checks.serving(app) != group && self.has_targets(app))
    }

    /// What `change` did to the first pod's traffic, and in how many samples.
    pub fn watch(&self, what: &str, change: impl FnOnce()) -> (Harm, usize) {
        let (stopped, began) = (AtomicBool::new(false), Instant::now());
        let revokes = self.checks.state().revokes;
        let sample = || {
            let (mut harm, mut samples) = (Harm::default(), 0);
            while !stopped.load(Ordering::Relaxed) && began.elapsed() < Duration::from_secs(300) {
                let next = Instant::now() + SAMPLE_PERIOD;
                harm.without_targets +=
                    usize::from(!self.apps.iter().all(|app| self.has_targets(app)));
                harm.without_rule += usize::from(!self.has_rule());
                harm.not_ready += usize::from(self.gates().iter().any(|gate| *gate != Some(true)));
                samples += 1;
                std::thread::sleep(next.saturating_duration_since(Instant::now()));
            }
            (harm, samples)
        };
        let (mut harm, samples) = std::thread::scope(|scope| {
            let (stop, sampler) = (Stop(&stopped), scope.spawn(sample));
            change();
            drop(stop);
            sampler.join().unwrap()
        });
        harm.revokes = self.checks.state().revokes - revokes;
        println!(
            "{what}: {harm:?} in {samples} samples over {:.1?}",
            began.elapsed()
        );
        assert!(samples > 10);
        (harm, samples)
    }
}
