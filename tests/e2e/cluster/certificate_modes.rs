//! Changing `certificates.mode` on a release that is in use.

use serde_json::{Value, json};

use crate::rig::cluster::{Helm, reference, registration};
use crate::rig::fake_aws::FakeAws;
use crate::rig::load::under_load;
use crate::rig::pod::Release;
use crate::rig::world::World;
use crate::rig::{Certs, assert_has, by_name, get, merged, repo, until};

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

#[test]
#[ignore = "needs make test"]
fn helm_3_switches_between_all_modes() {
    let aws = FakeAws::with_groups(1);
    switches_between_all_modes(&aws, &without_real_cert_manager(&aws), Helm::V3);
}

#[test]
#[ignore = "needs make test"]
fn helm_4_switches_between_all_modes() {
    let aws = FakeAws::with_groups(1);
    switches_between_all_modes(&aws, &without_real_cert_manager(&aws), Helm::V4);
}

#[test]
#[ignore = "needs make test"]
fn a_replica_that_may_only_read_its_registration_is_ready_while_that_trusts_it() {
    let aws = FakeAws::with_groups(1);
    let world = without_real_cert_manager(&aws);
    let (own, other) = (add_secret(&world, "own"), Certs::from_script());
    let read_only = |mode: &str, ca: &Certs| {
        merged(
            &values(mode, ca),
            json!({"certificates": {"publish": false}}),
        )
    };
    let release = Release::install(&world, Helm::V4, "arnhook", &read_only("given", &other));
    let replica = release.spawn(1).remove(0);
    until("it is up", || get(&replica.admin("/healthz")).is_ok());
    for (ca, is_trusted) in [(&own, true), (&other, false), (&own, true)] {
        release.helm(&["upgrade"], &read_only("given", ca)).ok();
        until("its readiness follows", || replica.is_ready() == is_trusted);
    }
    let can_patch = [
        "auth",
        "can-i",
        "patch",
        "mutatingwebhookconfigurations/00-arnhook",
        "--as=system:serviceaccount:arnhook:arnhook",
    ];
    assert_eq!(world.kubectl(&can_patch).stdout.trim(), "no");

    release
        .helm(&["upgrade"], &read_only("cert-manager", &own))
        .ok();
    let annotations =
        &world.get(&registration("Mutating", "00-arnhook"))["metadata"]["annotations"];
    assert_eq!(
        annotations["cert-manager.io/inject-ca-from"],
        "arnhook/arnhook"
    );
    until("it waits for the injector", || !replica.is_ready());
    assert_has(
        &get(&replica.admin("/readyz")).unwrap().1,
        &["caBundle does not trust"],
    );
}

#[test]
#[ignore = "needs make test"]
fn the_ca_of_the_mode_before_is_not_trusted_for_ever() {
    let aws = FakeAws::with_groups(1);
    let world = World::unregistered(&aws);
    let own = add_secret(&world, "own");
    let brief = json!({"extraArgs": ["--ca-lifetime=20s", "--shutdown-delay=0s"]});
    let release = Release::install(&world, Helm::V4, "arnhook", &brief);
    let service = release.service();
    let mut replicas = release.run(&service, 1);
    let trusts_own = || {
        let encoded = world.get(&registration("Mutating", "00-arnhook"))["webhooks"][0]["clientConfig"]["caBundle"].clone();
        let bundle =
            base64::Engine::decode(&base64::prelude::BASE64_STANDARD, encoded.as_str().unwrap())
                .unwrap();
        String::from_utf8(bundle)
            .unwrap()
            .contains(std::str::from_utf8(&own.ca).unwrap())
    };
    for values in [values("secret", &own), brief] {
        release.helm(&["upgrade"], &values).ok();
        release.roll(&service, &mut replicas);
        assert!(trusts_own());
    }
    until("it is taken out", || !trusts_own());
}
