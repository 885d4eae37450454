//! cert-manager. `CERT_MANAGER` is a folder with `controller`, `cainjector` and `crds/`.

use serde_json::json;

use crate::rig::aws::fake::FakeAws;
use crate::rig::features::certificate_modes::{add_secret, switches_between_all_modes, values};
use crate::rig::kubernetes::cluster::{Helm, registration};
use crate::rig::kubernetes::pod::Release;
use crate::rig::process::{Process, given};
use crate::rig::world::World;
use crate::rig::{by_name, until};

fn with_cert_manager(aws: &FakeAws) -> (World, [Process; 2]) {
    let (world, folder) = (World::unregistered(aws), given("CERT_MANAGER"));
    world.install_crd(&folder.join("crds"));
    let running = ["controller", "cainjector"].map(|name| {
        let mut command = world.command(folder.join(name));
        command.arg("--kubeconfig").arg(&world.kubeconfig).args([
            "--leader-elect=false",
            "--metrics-listen-address=127.0.0.1:0",
        ]);
        Process::start(name, &mut command)
    });
    (world, running)
}

#[test]
#[ignore = "needs make test-gitops"]
fn helm_4_switches_between_all_modes() {
    let aws = FakeAws::with_groups(1);
    let (world, _running) = with_cert_manager(&aws);
    switches_between_all_modes(&aws, &world, Helm::V4);
}

#[test]
#[ignore = "needs make test-gitops"]
fn it_issues_the_pair_and_injects_a_ca_that_outlives_a_renewal() {
    let aws = FakeAws::with_groups(1);
    let (world, _running) = with_cert_manager(&aws);
    let injecting = json!({"certificates": {"mode": "cert-manager", "publish": false}});
    let release = Release::install(&world, Helm::V4, "arnhook", &injecting);
    let secret = release.object("v1", "Secret", "-tls");
    let issued = || {
        world
            .find(&secret)
            .map(|mut secret| secret["data"]["tls.crt"].take())
    };
    let bundles = || world.get(&registration("Mutating", "00-arnhook"))["webhooks"].take();
    until("the pair is issued", || issued().is_some());
    let service = release.service();
    let first_replicas = release.run(&service, 1);
    assert_eq!(
        world.dry_run(&by_name("web", "svc-0000")).arn(),
        aws.arn("svc-0000")
    );

    let (first, injected) = (issued(), bundles());
    world.delete(&secret).admitted();
    until("it is issued again", || {
        issued().is_some() && issued() != first
    });
    drop(first_replicas);
    let mut replicas = release.run(&service, 1);
    assert_eq!(bundles(), injected);

    // The injector's claim on the bundle does not stop a later switch.
    let own = add_secret(&world, "own");
    for mode in ["cert-manager", "given"] {
        release.helm(&["upgrade"], &values(mode, &own)).ok();
        release.roll(&service, &mut replicas);
    }
    world.wait_for_webhook();
}
