//! The chart as it is installed, with its two replicas, over a fake AWS that has the read bucket.

use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::rig::arnhook::{Arnhook, post, review};
use crate::rig::aws::fake::FakeAws;
use crate::rig::controller::webhooks::Controller;
use crate::rig::kubernetes::balancer::Balancer;
use crate::rig::kubernetes::cluster::{Cluster, Crd, Helm, reference};
use crate::rig::kubernetes::pod::Release;
use crate::rig::world::World;
use crate::rig::{RUNTIME, https, merged, until_within};

pub struct Installed {
    pub replicas: Vec<Arnhook>,
    _service: Balancer,
    pub world: World,
}

impl Installed {
    /// `bindings` are stored before any webhook is there, so they must hold their ARNs.
    pub fn new(aws: &FakeAws, values: &Value, bindings: impl Iterator<Item = Value>) -> Self {
        let cluster = Cluster::with_crd(Crd::New);
        cluster.create_all(bindings);
        let controller = Controller::stand_in_on(&cluster, Some(&aws.url));
        Self::on(World::new(cluster, controller, &aws.url), values)
    }

    pub fn without_controller(aws: &FakeAws, values: &Value) -> Self {
        Self::on(World::unregistered(aws), values)
    }

    pub fn on(world: World, values: &Value) -> Self {
        Self::running(2, world, values)
    }

    /// Runs one of the chart's two replicas, because kubectl and Flux send everything over one connection.
    pub fn one_of_two(world: World, values: &Value) -> Self {
        Self::running(1, world, values)
    }

    fn running(replicas: usize, world: World, values: &Value) -> Self {
        let release = Release::install(&world, Helm::V4, "arnhook", values);
        let service = release.service();
        Self {
            replicas: release.run(&service, replicas),
            _service: service,
            world,
        }
    }

    pub fn metric(&self, name: &str, labels: &[&str]) -> f64 {
        self.replicas
            .iter()
            .map(|replica| replica.metric(name, labels))
            .sum()
    }

    /// Of the replica that has used the most.
    pub fn peak_megabytes(&self) -> f64 {
        self.replicas
            .iter()
            .map(|replica| replica.process.megabytes("VmHWM"))
            .fold(0.0, f64::max)
    }

    /// Sends `binding` straight to one replica, which must admit it.
    pub fn admit(&self, replica: &Arnhook, binding: &Value) {
        let (client, url) = self.straight_to(replica);
        RUNTIME
            .block_on(post(&client, &url, &review(binding, None)))
            .admitted();
    }

    /// Returns a client and a URL for reviews that bypass the API server.
    pub fn straight_to(&self, replica: &Arnhook) -> (reqwest::Client, String) {
        let secret = self
            .world
            .get(&reference("v1", "Secret", "arnhook", "arnhook-ca"));
        let ca = BASE64_STANDARD
            .decode(secret["data"]["ca.crt"].as_str().unwrap())
            .unwrap();
        let client = https(&ca)
            .resolve("arnhook.arnhook.svc", ([127, 0, 0, 1], 0).into())
            .build()
            .unwrap();
        let url = format!(
            "https://arnhook.arnhook.svc:{}/mutate?timeout=10s",
            replica.port
        );
        (client, url)
    }

    /// How long it took.
    pub fn wait_until_current(&self, count: usize) -> Duration {
        let (began, is_done) = (Instant::now(), || {
            self.metric("arnhook_bindings", &["Current"]) == count as f64
        });
        until_within(Duration::from_secs(600), "all are Current", is_done);
        began.elapsed()
    }
}

/// `manifest` as the webhook would have stored it on `group`.
pub fn bound(aws: &FakeAws, manifest: &Value, group: &str) -> Value {
    merged(
        manifest,
        json!({"spec": {"targetGroupARN": aws.arn(group)}}),
    )
}

/// AWS calls a second over `window`.
pub fn call_rate(aws: &FakeAws, window: Duration) -> f64 {
    aws.take_calls();
    std::thread::sleep(window);
    aws.take_calls().len() as f64 / window.as_secs_f64()
}
