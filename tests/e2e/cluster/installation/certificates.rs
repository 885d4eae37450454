//! Managed certificates, with replicas run as the chart runs them.

use std::collections::HashSet;
use std::time::{SystemTime, UNIX_EPOCH};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::rig::arnhook::Arnhook;
use crate::rig::aws::fake::FakeAws;
use crate::rig::kubernetes::cluster::{Helm, registration};
use crate::rig::kubernetes::load::without_losing_any;
use crate::rig::kubernetes::pod::Release;
use crate::rig::world::World;
use crate::rig::{assert_has, by_name, get, https, merged, send, until};

const EXPIRY: &str = "arnhook_certificate_expiry_timestamp_seconds";

fn decode(text: &Value) -> String {
    String::from_utf8(
        BASE64_STANDARD
            .decode(text.as_str().unwrap_or_default())
            .unwrap(),
    )
    .unwrap()
}

fn bundle(world: &World, kind: &str) -> String {
    decode(&world.get(&registration(kind, "00-arnhook"))["webhooks"][0]["clientConfig"]["caBundle"])
}

fn wipe_bundle(world: &World, kind: &str) {
    let patch = r#"[{"op": "remove", "path": "/webhooks/0/clientConfig/caBundle"}]"#;
    world
        .kubectl(&[
            "patch",
            &format!("{kind}WebhookConfiguration"),
            "00-arnhook",
            "--type=json",
            "-p",
            patch,
        ])
        .ok();
}

fn current_ca(release: &Release) -> Option<String> {
    release
        .world
        .find(&release.object("v1", "Secret", "-ca"))
        .map(|secret| decode(&secret["data"]["ca.crt"]))
}

/// A new connection, since the API server's open ones would hide a certificate that it does not trust.
fn handshake(bundle: &str, replica: &Arnhook) -> reqwest::Result<(u16, String)> {
    let client = https(bundle.as_bytes())
        .resolve("arnhook.arnhook.svc", ([127, 0, 0, 1], 0).into())
        .build()?;
    send(client.get(format!("https://arnhook.arnhook.svc:{}/", replica.port)))
}

#[test]
#[ignore = "needs make test"]
fn replicas_agree_on_one_ca_and_put_back_a_wiped_bundle() {
    let aws = FakeAws::with_groups(1);
    let world = World::unregistered(&aws);
    let release = Release::install(&world, Helm::V4, "arnhook", &json!({"aws": {"rate": 100}}));
    let service = release.service();
    let replicas = release.run(&service, 3);

    let ca = current_ca(&release).unwrap();
    assert_eq!(
        [bundle(&world, "Mutating"), bundle(&world, "Validating")],
        [ca.clone(), ca.clone()]
    );
    replicas
        .iter()
        .for_each(|replica| drop(handshake(&ca, replica).unwrap()));
    let now = SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .unwrap()
        .as_secs_f64();
    let days_left = |which| ((replicas[0].metric(EXPIRY, &[which]) - now) / 86400.0).round();
    assert_eq!(
        [days_left("\"ca\""), days_left("\"serving\"")],
        [365.0, 30.0]
    );

    for kind in ["Mutating", "Validating"] {
        wipe_bundle(&world, kind);
        until("the bundle is back", || bundle(&world, kind) == ca);
    }
}

#[test]
#[ignore = "needs make test"]
fn a_deleted_ca_is_replaced_without_losing_an_admission() {
    let aws = FakeAws::with_groups(1);
    let world = World::unregistered(&aws);
    let release = Release::install(&world, Helm::V4, "arnhook", &json!({"aws": {"rate": 100}}));
    let service = release.service();
    let replicas = release.run(&service, 3);
    let ca = current_ca(&release).unwrap();
    without_losing_any(&world, &by_name("web", "svc-0000"), || {
        world
            .delete(&release.object("v1", "Secret", "-ca"))
            .admitted();
        until("there is a new CA", || current_ca(&release).is_some());
        let new = current_ca(&release).unwrap();
        assert_ne!(new, ca);
        until("it is published beside the old", || {
            bundle(&world, "Mutating") == format!("{new}{ca}")
        });
        until("all serve from it", || {
            replicas
                .iter()
                .all(|replica| handshake(&new, replica).is_ok())
        });
    });
}

#[test]
#[ignore = "needs make test"]
fn a_replica_that_cannot_put_the_bundle_right_is_not_ready() {
    let aws = FakeAws::with_groups(1);
    let world = World::unregistered(&aws);
    let release = Release::install(&world, Helm::V4, "arnhook", &json!({"aws": {"rate": 100}}));
    let service = release.service();
    let replicas = release.run(&service, 3);

    let rules =
        r#"[{"op": "replace", "path": "/rules/0/verbs", "value": ["get", "list", "watch"]}]"#;
    world
        .kubectl(&[
            "patch",
            "clusterrole",
            "arnhook",
            "--type=json",
            "-p",
            rules,
        ])
        .ok();
    let can_patch = [
        "auth",
        "can-i",
        "patch",
        "mutatingwebhookconfigurations/00-arnhook",
        "--as=system:serviceaccount:arnhook:arnhook",
    ];
    until("the permission is gone", || {
        world.kubectl(&can_patch).code != 0
    });
    wipe_bundle(&world, "Mutating");
    until("no replica is ready", || {
        !replicas.iter().any(Arnhook::is_ready)
    });
    assert_has(
        &get(&replicas[0].admin("/readyz")).unwrap().1,
        &["caBundle does not trust"],
    );
    until("it says why", || {
        replicas[0].process.log().contains("cannot patch resource")
    });
}

#[test]
#[ignore = "needs make test"]
fn no_admission_fails_across_rotations() {
    let aws = FakeAws::with_groups(1);
    let world = World::unregistered(&aws);
    let values =
        json!({"aws": {"rate": 100}, "extraArgs": ["--ca-lifetime=24s", "--cert-lifetime=8s"]});
    let release = Release::install(&world, Helm::V4, "arnhook", &values);
    let service = release.service();
    let replicas = release.run(&service, 2);

    let (mut cas, mut leaves, mut largest_bundle) = (HashSet::new(), HashSet::new(), 0);
    let admissions = without_losing_any(&world, &by_name("web", "svc-0000"), || {
        until("the CA has been replaced three times", || {
            let bundle = bundle(&world, "Mutating");
            for replica in &replicas {
                handshake(&bundle, replica).unwrap();
                assert!(replica.is_ready());
            }
            largest_bundle = largest_bundle.max(bundle.matches("BEGIN").count());
            cas.extend(current_ca(&release));
            leaves.insert(replicas[0].metric(EXPIRY, &["serving"]) as u64);
            cas.len() > 3 && bundle.matches("BEGIN").count() == 1
        });
    });
    assert!(
        admissions > 100 && leaves.len() > 6 && largest_bundle == 2,
        "{admissions} {leaves:?} {largest_bundle}"
    );
}

#[test]
#[ignore = "needs make test"]
fn a_rolling_restart_under_load_loses_no_admission() {
    let aws = FakeAws::with_groups(1);
    aws.state().latency = std::time::Duration::from_millis(50);
    let world = World::unregistered(&aws);
    let release = Release::install(&world, Helm::V4, "arnhook", &json!({"aws": {"rate": 100}}));
    let service = release.service();
    let mut replicas = release.run(&service, 2);
    let answered = |replica: &Arnhook| replica.metric("arnhook_admissions_total", &["resolved"]);

    without_losing_any(&world, &by_name("web", "svc-0000"), || {
        for _ in 0..2 {
            until("the oldest is in use", || answered(&replicas[0]) > 0.0);
            replicas.extend(release.spawn(1).into_iter().map(Arnhook::ready));
            let mut old = replicas.remove(0);
            old.process.terminate();
            until("it is unready", || !old.is_ready());
            service.route_to(replicas.iter().map(|replica| replica.port));
            assert!(old.process.wait().success());
        }
        until("the new ones are in use", || {
            replicas.iter().map(answered).sum::<f64>() > 20.0
        });
    });
}

#[test]
#[ignore = "needs make test"]
fn a_secret_of_someone_elses_is_left_alone() {
    let aws = FakeAws::start();
    let world = World::unregistered(&aws);
    let release = Release::install(&world, Helm::V4, "arnhook", &json!({}));
    let secret = world
        .create(&merged(
            &release.object("v1", "Secret", "-ca"),
            json!({"stringData": {"a": "b"}}),
        ))
        .admitted();
    let replica = release.spawn(1).remove(0);
    until("it says so", || {
        replica.process.log().contains("is left as it is")
    });
    assert!(!replica.is_ready() && world.get(&secret) == secret);
    world.delete(&secret).admitted();
    replica.ready();
}
