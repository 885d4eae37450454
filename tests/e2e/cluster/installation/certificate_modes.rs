//! Changing `certificates.mode` on a release that is in use.

use serde_json::json;

use crate::rig::aws::fake::FakeAws;
use crate::rig::features::certificate_modes::{
    add_secret, switches_between_all_modes, values, without_real_cert_manager,
};
use crate::rig::kubernetes::cluster::{Helm, registration};
use crate::rig::kubernetes::pod::Release;
use crate::rig::world::World;
use crate::rig::{Certs, assert_has, get, merged, until};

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
