//! What the tests of `certificates.mode` share.

use serde_json::{Value, json};

use crate::rig::aws::fake::FakeAws;
use crate::rig::kubernetes::cluster::{Helm, reference};
use crate::rig::kubernetes::load::under_load;
use crate::rig::kubernetes::pod::Release;
use crate::rig::world::World;
use crate::rig::{Certs, by_name, merged, repo, until};

pub fn add_secret(world: &World, name: &str) -> Certs {
    let certs = Certs::from_script();
    let files = ["tls.crt", "tls.key", "ca.crt"]
        .map(|file| (file, std::fs::read_to_string(certs.path(file)).unwrap()));
    let data = json!({"stringData": Value::from_iter(files)});
    world
        .create(&merged(&reference("v1", "Secret", "arnhook", name), data))
        .admitted();
    certs
}

/// `given` is the mode `secret` with the CA in `certificates.caBundle`.
pub fn values(mode: &str, own: &Certs) -> Value {
    let certificates = match mode {
        "secret" => json!({"mode": "secret", "secretName": "own"}),
        "given" => {
            json!({"mode": "secret", "secretName": "own", "caBundle": String::from_utf8_lossy(&own.ca)})
        }
        _ => json!({"mode": mode}),
    };
    json!({"certificates": certificates, "aws": {"rate": 400}, "extraArgs": ["--shutdown-delay=1s"]})
}

/// Each switch between the three modes, and then each to and from a CA that the chart renders.
pub fn switches_between_all_modes(aws: &FakeAws, world: &World, helm: Helm) {
    let own = add_secret(world, "own");
    let modes: Vec<&str> = "managed secret cert-manager managed cert-manager secret managed given cert-manager given managed".split(' ').collect();
    let release = Release::install(world, helm, "arnhook", &values(modes[0], &own));
    let service = release.service();
    let mut replicas = release.run(&service, 1);
    let binding = by_name("web", "svc-0000");
    for switch in modes.windows(2) {
        let (count, failures) = under_load(world, &binding, || {
            release.helm(&["upgrade"], &values(switch[1], &own)).ok();
            until("the pair is issued", || {
                switch[1] != "cert-manager"
                    || world
                        .find(&release.object("v1", "Secret", "-tls"))
                        .is_some()
            });
            until("the old replica is still trusted", || {
                world.dry_run(&binding).code == 200 && replicas[0].is_ready()
            });
            release.roll(&service, &mut replicas);
        });
        let times = failures.iter().map(|(at, _)| *at);
        let gap = times
            .clone()
            .max()
            .zip(times.min())
            .map(|(last, first)| last - first);
        println!(
            "{helm:?}, {} to {}: {} of {count} failed, within {gap:?}",
            switch[0],
            switch[1],
            failures.len()
        );
        // There Helm itself rewrites the bundle, and the replicas put their CA back.
        assert!(
            failures.is_empty() || switch.contains(&"given"),
            "{switch:?}: {}",
            failures[0].1
        );
        assert_eq!(world.dry_run(&binding).arn(), aws.arn("svc-0000"));
    }
}

/// cert-manager's part is its CRDs, and the Secret that it would issue. `gitops::cert_manager` has the real one.
pub fn without_real_cert_manager(aws: &FakeAws) -> World {
    let world = World::unregistered(aws);
    world.install_crd(&repo("tests/fixtures/crds/cert-manager.yaml"));
    add_secret(&world, "arnhook-tls");
    world
}
