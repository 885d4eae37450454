//! A cluster with arnhook registered in front of the controller.

use std::ops::Deref;
use std::process::Command;

use serde_json::{Value, json};

use super::arnhook::{self, Arnhook};
use super::aws::fake::FakeAws;
use super::aws::moto::Moto;
use super::controller::webhooks::{self, Controller};
use super::kubernetes::cluster::{Cluster, Crd, Helm, reference};
use super::process::free_port;
use super::{Certs, by_name, eventually, merged, repo, until};

pub struct World {
    pub arnhook: Option<Arnhook>,
    /// Where the registration sends reviews.
    pub port: u16,
    pub serving_certs: Certs,
    pub aws_url: String,
    pub controller: Controller,
    pub cluster: Cluster,
}

impl Deref for World {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.cluster
    }
}

impl World {
    /// With the real controller if there is one that can use `crd`. An old one would drop the new CRD's
    /// fields, and a new one cannot store its own in the old.
    pub fn on_moto(crd: Crd, args: &[&str]) -> (Self, Moto) {
        let mut moto = Moto::spawn();
        let cluster = Cluster::with_crd(crd);
        moto.wait();
        let controller = if webhooks::controller().is_some() && crd == controllers_crd() {
            Controller::real(&cluster, &moto.url, &moto.home().vpc())
        } else {
            Controller::stand_in(&cluster)
        };
        (
            Self::new(cluster, controller, &moto.url).registered(args),
            moto,
        )
    }

    pub fn on_fake(aws: &FakeAws, args: &[&str]) -> Self {
        Self::unregistered(aws).registered(args)
    }

    pub fn unregistered(aws: &FakeAws) -> Self {
        let cluster = Cluster::with_crd(Crd::New);
        let controller = Controller::stand_in(&cluster);
        Self::new(cluster, controller, &aws.url)
    }

    pub fn new(cluster: Cluster, controller: Controller, aws_url: &str) -> Self {
        cluster.add_namespace("arnhook");
        Self {
            arnhook: None,
            port: free_port(),
            serving_certs: Certs::from_script(),
            aws_url: aws_url.into(),
            controller,
            cluster,
        }
    }

    /// Registers the files in `deploy/manifests`, and starts arnhook.
    pub fn registered(mut self, args: &[&str]) -> Self {
        let service = json!({"spec": {"type": "ExternalName", "externalName": "localhost"}});
        self.create(&merged(
            &reference("v1", "Service", "arnhook", "arnhook"),
            service,
        ))
        .admitted();
        for file in ["validating-webhook.yaml", "mutating-webhook.yaml"] {
            self.register(&std::fs::read_to_string(repo("deploy/manifests").join(file)).unwrap());
        }
        self.start(args);
        self
    }

    /// Applies a webhook configuration, changing only the port and the `caBundle`.
    pub fn register(&self, yaml: &str) {
        let mut configuration: Value = serde_saphyr::from_str(yaml).unwrap();
        for webhook in configuration["webhooks"].as_array_mut().unwrap() {
            webhook["clientConfig"]["service"]["port"] = self.port.into();
            webhook["clientConfig"]["caBundle"] = self.serving_certs.bundle().into();
        }
        self.kubectl_on(&["apply"], &configuration).ok();
    }

    pub fn start(&mut self, args: &[&str]) {
        self.start_with(self.arnhook_command(), args);
    }

    pub fn start_with(&mut self, command: Command, args: &[&str]) {
        self.stop();
        let args = [&["--namespace=arnhook"], args].concat();
        self.arnhook = Some(Arnhook::with_files(
            command,
            &self.serving_certs,
            self.port,
            &args,
        ));
        self.wait_for_webhook();
    }

    pub fn stop(&mut self) {
        self.arnhook = None;
    }

    pub fn wait_for_webhook(&self) {
        eventually("the API server reaches arnhook", || {
            let message = self.dry_run(&by_name("probe", "")).message;
            if message.contains("arnhook.dev\" denied") {
                Ok(())
            } else {
                Err(message)
            }
        });
    }

    pub fn server(&self) -> &Arnhook {
        self.arnhook.as_ref().unwrap()
    }

    /// The binary, with the administrator's kubeconfig.
    pub fn arnhook_command(&self) -> Command {
        let mut command = arnhook::command(&self.aws_url);
        command.env("KUBECONFIG", &self.kubeconfig);
        command
    }

    pub fn has_real_controller(&self) -> bool {
        matches!(self.controller, Controller::Real(_))
    }

    /// Helm on the test application's chart, whose one binding has the release's name.
    pub fn helm_app(
        &self,
        helm: Helm,
        args: &[&str],
        release: &str,
        values: &Value,
    ) -> super::process::Output {
        let (chart, values) = (
            repo("tests/fixtures/app-chart"),
            self.write("values.json", &values.to_string()),
        );
        self.helm(
            helm,
            &[
                args,
                &[
                    release,
                    chart.to_str().unwrap(),
                    "-f",
                    values.to_str().unwrap(),
                ],
            ]
            .concat(),
        )
    }
}

/// The CRD that the real controller goes with; the new one if there is no controller.
pub fn controllers_crd() -> Crd {
    if webhooks::is_old_controller() {
        Crd::Old
    } else {
        Crd::New
    }
}

/// Stores a binding with the mutating webhooks out of the way.
pub fn store_unchecked(world: &World, binding: &Value) {
    let both = ["00-arnhook", webhooks::REGISTRATION].map(|name| {
        world.get(&crate::rig::kubernetes::cluster::registration(
            "Mutating", name,
        ))
    });
    both.iter()
        .for_each(|configuration| drop(world.delete(configuration).admitted()));
    until("they are gone", || {
        world.dry_run(&by_name("probe", "")).code == 200
    });
    world.create(binding).admitted();
    for configuration in both.iter().rev() {
        world
            .create(&merged(
                configuration,
                json!({"metadata": {"resourceVersion": null}}),
            ))
            .admitted();
    }
    world.wait_for_webhook();
}
