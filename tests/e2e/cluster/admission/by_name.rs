//! A binding that names its group, through a real API server, with the controller's webhooks behind ours.

use std::time::{SystemTime, UNIX_EPOCH};

use serde_json::{Value, json};

use crate::rig::aws::moto::{Moto, Scope};
use crate::rig::controller::webhooks::FINALIZER;
use crate::rig::kubernetes::cluster::{Crd, Helm, on_both_crds};
use crate::rig::process::retry_on_conflict;
use crate::rig::world::World;
use crate::rig::{
    ACCOUNT, NAME, arn_of, assert_has, binding, by_arn, by_name, eventually, merged, until,
};

/// Each selector that the CRD allows, as a binding on the group that has the binding's name.
fn selectors(crd: Crd, prefix: &str) -> Vec<(String, Value)> {
    let [annotation, in_arn, field] =
        ["annotation", "in-arn", "field"].map(|form| format!("{prefix}-{form}"));
    let mut all = vec![
        (annotation.clone(), by_name(&annotation, &annotation)),
        (in_arn.clone(), by_arn(&in_arn, &in_arn)),
    ];
    if crd == Crd::New {
        all.push((
            field.clone(),
            binding(&field, json!({}), json!({"targetGroupName": field})),
        ));
    }
    all
}

fn with_port(binding: &Value, port: u16) -> Value {
    merged(binding, json!({"spec": {"serviceRef": {"port": port}}}))
}

/// The stored binding, once the real controller has nothing more to write to it.
fn settled(world: &World, binding: &Value) -> Value {
    if world.has_real_controller() {
        until("the controller has it", || {
            world.get(binding)["metadata"]["finalizers"][0] == FINALIZER
        });
    }
    world.get(binding)
}

fn kubectl_works_with_every_selector(world: &World, moto: &Moto, crd: Crd) {
    for (mode, verb) in [
        ("client", &["apply"][..]),
        ("server", &["apply", "--server-side"]),
    ] {
        for (group, manifest) in selectors(crd, mode) {
            let arn = moto.home().add(&group, &[]);
            let dry_run = world
                .kubectl_on(
                    &[verb, &["--dry-run=server", "-o", "json"]].concat(),
                    &manifest,
                )
                .json();
            assert_eq!(
                (arn_of(&dry_run), world.find(&manifest)),
                (arn.as_str(), None)
            );
            assert_has(&world.kubectl_on(&["diff"], &manifest).stdout, &[&arn]);

            world.kubectl_on(verb, &manifest).ok();
            assert_eq!(world.get(&manifest)["spec"], dry_run["spec"]);
            // As the controller does at once. On the old CRD this write also drops the two inferred fields that
            // the CRD lacks: no client can read them, but the create put them in etcd.
            world
                .patch(&manifest, json!({"metadata": {"finalizers": [FINALIZER]}}))
                .admitted();
            // The real controller writes a status of its own accord, so it may take a second try.
            eventually("a second apply changes nothing", || {
                let before = settled(world, &manifest);
                // Times in managedFields are in seconds, so one that is renewed only shows in the next.
                let second = || {
                    SystemTime::now()
                        .duration_since(UNIX_EPOCH)
                        .unwrap()
                        .as_secs()
                };
                let applied = second();
                until("the clock has moved on", || second() > applied);
                world.kubectl_on(verb, &manifest).ok();
                let after = world.get(&manifest);
                assert!(
                    after == before || world.has_real_controller(),
                    "{before}\nbecame\n{after}"
                );
                if after == before { Ok(()) } else { Err(after) }
            });
            assert_eq!(
                world
                    .kubectl_on(&[&["diff"], &verb[1..]].concat(), &manifest)
                    .ok(),
                "",
                "{group}"
            );

            world.kubectl_on(verb, &with_port(&manifest, 81)).ok();
            assert_eq!(
                world.get(&manifest)["spec"],
                with_port(&dry_run, 81)["spec"]
            );
        }
    }
    for version in ["v1beta1", "v1alpha1"] {
        for (group, manifest) in selectors(crd, version) {
            let arn = moto.home().add(&group, &[]);
            let versioned = merged(
                &manifest,
                json!({"apiVersion": format!("elbv2.k8s.aws/{version}")}),
            );
            world.kubectl_on(&["create"], &versioned).ok();
            let created = settled(world, &manifest);
            assert_eq!(
                (arn_of(&created), &created["spec"]["targetType"]),
                (arn.as_str(), &json!("ip"))
            );
            retry_on_conflict(|| world.kubectl_on(&["replace"], &with_port(&versioned, 81)));
            // A write through v1alpha1 loses what that version lacks, before any webhook sees it.
            let lost = json!({"ipAddressType": null, "vpcID": null, "targetGroupProtocol": null});
            let expected = merged(
                &with_port(&created, 81)["spec"],
                if version == "v1alpha1" {
                    lost
                } else {
                    json!({})
                },
            );
            assert_eq!(world.get(&manifest)["spec"], expected);
        }
    }
}

fn helm_works_with_every_selector(world: &World, moto: &Moto, crd: Crd) {
    for (helm, prefix, force) in [
        (Helm::V3, "h3", &["--force"][..]),
        (Helm::V4, "h4", &["--force-replace", "--server-side=false"]),
    ] {
        for (release, manifest) in selectors(crd, prefix) {
            let arn = moto.home().add(&release, &[]);
            let selector = json!({"annotations": manifest["metadata"]["annotations"], "spec": merged(&manifest["spec"], json!({"serviceRef": null}))});
            let holds = |port: u16| {
                let spec = &settled(world, &manifest)["spec"];
                assert_eq!(
                    (
                        &spec["targetGroupARN"],
                        &spec["targetType"],
                        &spec["serviceRef"]["port"]
                    ),
                    (&json!(arn), &json!("ip"), &json!(port))
                );
            };
            let deploy = |args: &[&str], values: &Value, port: u16| {
                retry_on_conflict(|| {
                    world.helm_app(helm, args, &release, &merged(values, json!({"port": port})))
                });
                holds(port);
            };
            let roll_back = |args: &[&str]| {
                retry_on_conflict(|| {
                    world.helm(helm, &[&["rollback", &release, "1"], args].concat())
                });
                holds(80);
                assert_eq!(
                    world.get(&manifest)["metadata"]["annotations"][NAME],
                    Value::Null
                );
            };
            let uninstall = || {
                world.helm(helm, &["uninstall", &release]).ok();
                until("it is gone", || world.find(&manifest).is_none());
            };

            deploy(&["install"], &selector, 80);
            deploy(&["upgrade"], &selector, 81);
            deploy(&[&["upgrade"], force].concat(), &selector, 82);
            uninstall();

            // The real mutator infers targetType for a literal ARN; the stand-in asks AWS nothing.
            let literal = json!({"spec": {"targetGroupARN": arn, "targetType": (!world.has_real_controller()).then_some("ip")}});
            deploy(&["install"], &merged(&json!({}), literal), 80);
            deploy(&["upgrade"], &selector, 81);
            roll_back(&[]);
            deploy(&["upgrade"], &selector, 82);
            roll_back(force);
            uninstall();
        }
    }
}

fn every_kind_of_group_is_inferred(world: &World, moto: &Moto, crd: Crd) {
    let vpc = moto.home().vpc();
    for protocol in ["HTTP", "HTTPS", "TCP", "TLS", "UDP", "TCP_UDP"] {
        for (target_type, family) in [
            ("ip", "ipv4"),
            ("ip", "ipv6"),
            ("instance", "ipv4"),
            ("instance", "ipv6"),
        ] {
            let prefix = format!(
                "{}-{}-{family}",
                protocol.to_lowercase().replace('_', ""),
                &target_type[..2]
            );
            for (group, manifest) in selectors(crd, &prefix) {
                let settings = [
                    ("Protocol", protocol),
                    ("TargetType", target_type),
                    ("IpAddressType", family),
                ];
                let arn = moto.home().add(&group, &settings);
                let mut filled = json!({"targetGroupARN": arn, "targetType": target_type, "ipAddressType": family});
                if crd == Crd::New {
                    filled = merged(
                        &filled,
                        json!({"vpcID": vpc, "targetGroupProtocol": protocol}),
                    );
                }
                assert_eq!(
                    world.dry_run(&manifest).admitted()["spec"],
                    merged(&manifest["spec"], filled)
                );
            }
        }
    }
}

fn the_answer_is_never_older_than_the_request(world: &World, moto: &Moto, crd: Crd) {
    for (group, manifest) in selectors(crd, "fresh") {
        world
            .dry_run(&manifest)
            .denied(400, &["was not found", "may not show yet"]);
        let first = moto.home().add(&group, &[]);
        assert_eq!(world.dry_run(&manifest).arn(), first);
        moto.home().delete(&first);
        let second = moto.home().add(&group, &[]);
        assert_ne!(first, second);
        assert_eq!(world.create(&manifest).arn(), second);
    }
}

fn an_outage_stops_only_what_needs_arnhook(world: &mut World, moto: &Moto, crd: Crd) {
    let literal = merged(
        &by_arn("literal", &moto.home().add("literal", &[])),
        json!({"spec": {"targetType": "ip"}}),
    );
    let mut bindings = vec![literal.clone()];
    for (group, manifest) in selectors(crd, "outage") {
        moto.home().add(&group, &[]);
        world.create(&manifest).admitted();
        bindings.push(manifest);
    }
    world.stop();

    world.create(&literal).admitted();
    assert_has(
        &world.create(&by_name("new", "literal")).message,
        &["failed calling webhook \"resolve.arnhook.dev\""],
    );
    for binding in &bindings {
        let checkpoint =
            json!({"elbv2.k8s.aws/checkpoint": "a/b", "elbv2.k8s.aws/checkpoint-timestamp": "1"});
        world
            .patch(binding, json!({"metadata": {"annotations": checkpoint}}))
            .admitted();
        world
            .patch(binding, json!({"metadata": {"finalizers": [FINALIZER]}}))
            .admitted();
        let name = binding["metadata"]["name"].as_str().unwrap();
        let status = r#"{"status": {"observedGeneration": 1}}"#;
        world
            .kubectl(&[
                "patch",
                "targetgroupbindings",
                name,
                "--subresource=status",
                "--type=merge",
                "-p",
                status,
            ])
            .ok();
        world.delete(binding).admitted();
        if !world.has_real_controller() {
            world
                .patch(binding, json!({"metadata": {"finalizers": null}}))
                .admitted();
        }
        until("it is gone", || world.find(binding).is_none());
    }
}

/// Room for hundreds of lookups in a row.
const FAST: &[&str] = &["--aws-rate=200"];

on_both_crds! {
    kubectl_creates_applies_replaces_diffs_and_dry_runs => |crd| {
        let (world, moto) = World::on_moto(crd, FAST);
        kubectl_works_with_every_selector(&world, &moto, crd);
    };
    helm_installs_upgrades_migrates_rolls_back_and_uninstalls => |crd| {
        let (world, moto) = World::on_moto(crd, FAST);
        helm_works_with_every_selector(&world, &moto, crd);
    };
    every_kind_of_group_has_its_fields_filled_in => |crd| {
        let (world, moto) = World::on_moto(crd, FAST);
        every_kind_of_group_is_inferred(&world, &moto, crd);
    };
    groups_are_read_as_they_are_now_in_any_partition => |crd| {
        let (mut world, moto) = World::on_moto(crd, FAST);
        the_answer_is_never_older_than_the_request(&world, &moto, crd);
        other_partitions_work(&mut world, &moto, crd);
    };
    an_outage_stops_little => |crd| {
        let (mut world, moto) = World::on_moto(crd, FAST);
        an_outage_stops_only_what_needs_arnhook(&mut world, &moto, crd);
    };
}

fn other_partitions_work(world: &mut World, moto: &Moto, crd: Crd) {
    for (region, partition) in [("us-gov-west-1", "aws-us-gov"), ("cn-north-1", "aws-cn")] {
        let mut command = world.arnhook_command();
        command.env("AWS_REGION", region);
        world.start_with(command, FAST);
        for (group, manifest) in selectors(crd, region) {
            let arn = Scope {
                region,
                ..moto.home()
            }
            .add(&group, &[]);
            assert!(arn.starts_with(&format!("arn:{partition}:")), "{arn}");
            let reply = world.create(&manifest);
            if world.has_real_controller() {
                // It runs in another region, so all that it can show is that the ARN reached it.
                assert_has(
                    &reply.message,
                    &["elbv2.k8s.aws\" denied", "TargetGroupNotFound"],
                );
            } else {
                assert_eq!(reply.arn(), arn);
                assert_eq!(world.replace(&with_port(&manifest, 81)).arn(), arn);
            }
        }
        world
            .dry_run(&by_name("absent", "absent"))
            .denied(400, &[&format!("account {ACCOUNT}, region {region}")]);
    }
    world.start(FAST);
}
