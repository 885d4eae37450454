//! Certificates and the load balancer's rule, through a real API server and the tools that people deploy with.

use std::time::{SystemTime, UNIX_EPOCH};

use serde_json::{Value, json};

use crate::rig::aws::fake::{FakeAws, SECURITY_GROUP};
use crate::rig::features::references::*;
use crate::rig::kubernetes::cluster::{Helm, path};
use crate::rig::process::run;
use crate::rig::world::World;
use crate::rig::{assert_has, assert_lacks, by_arn, by_name, merged, repo, until};

/// One object, written in two ways that mean the same.
struct Case {
    annotated: Value,
    literal: Value,
    value: Value,
}

impl Case {
    fn all(aws: &FakeAws, name: &str) -> [Self; 6] {
        let domain = format!("{name}.example.com");
        let arn = aws.add_certificate(&domain);
        aws.add_in_service(name, &[]);
        let with_certificate = |object: Value| Self {
            annotated: by_domains(&object, &domain),
            literal: holding(&object, &arn),
            value: json!(arn),
        };
        let value = rule(&[SECURITY_GROUP], 8080);
        let binding = Self {
            annotated: allowing(name, "8080"),
            literal: with_networking(&by_name(name, name), &value),
            value,
        };
        [
            with_certificate(ingress(name)),
            with_certificate(service(name)),
            binding,
            with_certificate(class_params(name)),
            with_certificate(auto_mode_class_params(name)),
            with_certificate(configuration(name)),
        ]
    }

    #[track_caller]
    fn assert_holds(&self, world: &World, step: &str) -> Value {
        let stored = world.get(&self.literal);
        assert_eq!(value_of(&stored), self.value, "{step}: {stored}");
        stored
    }
}

fn value_of(object: &Value) -> Value {
    match object["kind"].as_str().unwrap() {
        "TargetGroupBinding" => object["spec"]["networking"].clone(),
        _ => json!(certificates_of(object)),
    }
}

fn labelled(object: &Value, revision: &str) -> Value {
    merged(
        object,
        json!({"metadata": {"labels": {"revision": revision}}}),
    )
}

fn start() -> (FakeAws, World) {
    let aws = FakeAws::start();
    let world = World::on_fake(&aws, &["--aws-rate=500"]);
    world.install_certificate_crds();
    (aws, world)
}

fn through_helm(helm: Helm, force: &[&str]) {
    let (aws, world) = start();
    let chart = repo("tests/fixtures/object-chart");
    for case in Case::all(&aws, "web") {
        let deploy = |args: &[&str], object: &Value| {
            let values = world.write("values.json", &json!({"object": object}).to_string());
            world
                .helm(
                    helm,
                    &[
                        args,
                        &[
                            "web",
                            chart.to_str().unwrap(),
                            "-f",
                            values.to_str().unwrap(),
                        ],
                    ]
                    .concat(),
                )
                .ok();
            case.assert_holds(&world, &args.join(" "))
        };
        deploy(&["install"], &case.annotated);
        aws.take_calls();
        let upgraded = deploy(&["upgrade"], &labelled(&case.annotated, "2"));
        assert_eq!(
            deploy(&["upgrade"], &labelled(&case.annotated, "2")),
            upgraded
        );
        deploy(
            &[&["upgrade"], force].concat(),
            &labelled(&case.annotated, "3"),
        );
        assert_eq!(aws.take_calls().len(), 0);
        world.helm(helm, &["uninstall", "web"]).ok();

        deploy(&["install"], &case.literal);
        for args in [&[], force] {
            deploy(&["upgrade"], &case.annotated);
            world
                .helm(helm, &[&["rollback", "web", "1"], args].concat())
                .ok();
            let annotations =
                case.assert_holds(&world, "rollback")["metadata"]["annotations"].to_string();
            assert_lacks(&annotations, &[DOMAINS, ALLOW_FROM]);
        }
        world.helm(helm, &["uninstall", "web"]).ok();
    }
}

#[test]
#[ignore = "needs make test"]
fn helm_3_installs_upgrades_migrates_and_rolls_back() {
    through_helm(Helm::V3, &["--force"]);
}

#[test]
#[ignore = "needs make test"]
fn helm_4_installs_upgrades_migrates_and_rolls_back() {
    through_helm(Helm::V4, &["--force-replace", "--server-side=false"]);
}

#[test]
#[ignore = "needs make test"]
fn both_kinds_of_apply_and_replace_create_migrate_roll_back_and_repeat() {
    let (aws, world) = start();
    let is_oldest = world.kubectl(&["version"]).ok().contains("v1.29.");
    for (name, create, update) in [
        ("client", &["apply"][..], &["apply"][..]),
        (
            "server",
            &["apply", "--server-side"],
            &["apply", "--server-side"],
        ),
        ("replace", &["create"], &["replace"]),
    ] {
        for case in Case::all(&aws, name) {
            let write = |verb: &[&str], object: &Value| {
                world.kubectl_on(verb, object).ok();
                case.assert_holds(&world, name)
            };
            write(create, &case.annotated);
            let changed = write(update, &labelled(&case.annotated, "2"));
            // Times in managedFields are in seconds, so one that is renewed only shows in the next.
            let second = || {
                SystemTime::now()
                    .duration_since(UNIX_EPOCH)
                    .unwrap()
                    .as_secs()
            };
            let applied = second();
            until("the clock has moved on", || second() > applied);
            let again = write(update, &labelled(&case.annotated, "2"));
            // Kubernetes 1.29 renews that time when kubectl sends the list of listeners again.
            let version = if is_oldest && case.literal["kind"] == "LoadBalancerConfiguration" {
                "generation"
            } else {
                "resourceVersion"
            };
            assert_eq!(
                again["metadata"][version], changed["metadata"][version],
                "{changed}\nbecame\n{again}"
            );
            world.delete_and_wait(&case.literal);

            write(create, &case.literal);
            write(update, &case.annotated);
            assert_lacks(
                &write(update, &case.literal)["metadata"]["annotations"].to_string(),
                &[DOMAINS, ALLOW_FROM],
            );
        }
    }
}

#[test]
#[ignore = "needs make test"]
fn a_value_outlives_its_annotation_and_the_warning_says_how_to_remove_it() {
    let (aws, world) = start();
    for case in Case::all(&aws, "web") {
        world.create(&case.annotated).admitted();
        let reply = world.replace(&annotated(
            &case.annotated,
            json!({DOMAINS: null, ALLOW_FROM: null}),
        ));
        case.assert_holds(&world, "without its annotation");
        let warning = reply.warnings.concat();
        if case.literal["kind"] == "LoadBalancerConfiguration" {
            assert_has(&warning, &["the next apply drops any certificate"]);
            continue;
        }
        let command = warning
            .split_once("run: ")
            .unwrap()
            .1
            .trim_end_matches('"')
            .replace("NAME", "web");
        run(world.command("bash".into()).args(["-c", &command])).ok();
        assert!(
            [json!(""), Value::Null].contains(&value_of(&world.get(&case.literal))),
            "{command}"
        );
    }
}

#[test]
#[ignore = "needs make test"]
fn only_a_new_refresh_key_or_a_changed_annotation_brings_the_newer_value() {
    let (aws, world) = start();
    let cases = Case::all(&aws, "web");
    cases.iter().for_each(|case| {
        drop(
            world
                .kubectl_on(&["apply", "--server-side"], &case.annotated)
                .ok(),
        )
    });
    let newer = json!(aws.add_certificate("web.example.com"));
    aws.state().load_balancers.insert("shop", vec!["sg-0b"]);
    for case in cases {
        let newer = if case.value.is_string() {
            newer.clone()
        } else {
            rule(&["sg-0b"], 8080)
        };
        world
            .kubectl_on(&["apply", "--server-side"], &labelled(&case.annotated, "2"))
            .ok();
        case.assert_holds(&world, "another change");
        world
            .kubectl_on(
                &["apply", "--server-side"],
                &annotated(&case.annotated, json!({REFRESH: "1"})),
            )
            .ok();
        assert_eq!(value_of(&world.get(&case.literal)), newer);
    }
}

#[test]
#[ignore = "needs make test"]
fn a_group_id_that_is_no_id_is_refused_on_any_binding_but_not_while_arnhook_is_down() {
    let (aws, mut world) = start();
    let literal = by_arn("web", &aws.add("web", &[]));
    let bad = with_networking(&literal, &rule(&["shop-lb"], 80));
    world
        .create(&bad)
        .denied(400, &["assist.arnhook.dev", "\"shop-lb\"", ALLOW_FROM]);
    world
        .create(&with_networking(&literal, &rule(&["sg-0b"], 80)))
        .admitted();
    world
        .patch(&literal, json!({"spec": bad["spec"]}))
        .denied(400, &["\"shop-lb\""]);
    world.stop();
    world
        .patch(&literal, json!({"spec": bad["spec"]}))
        .admitted();
    world.start(&[]);
    world
        .patch(&literal, json!({"spec": {"serviceRef": {"port": 81}}}))
        .admitted();
}

#[test]
#[ignore = "needs make test"]
fn while_arnhook_is_down_only_what_would_end_without_its_value_is_refused() {
    let (aws, mut world) = start();
    let [stored, new] = ["web", "new"].map(|name| Case::all(&aws, name));
    stored
        .iter()
        .for_each(|case| drop(world.create(&case.annotated).admitted()));
    world.stop();

    let kinds = [ingress, service].into_iter().chain(CUSTOM_KINDS);
    for plain in kinds.flat_map(|make| [make("plain"), holding(&make("pasted"), "an-arn")]) {
        world.create(&plain).admitted();
        world
            .replace(&annotated(&holding(&plain, "another"), json!({"a": "b"})))
            .admitted();
        world
            .patch(&plain, json!({"metadata": {"annotations": null}}))
            .admitted();
        world.delete_and_wait(&plain);
    }
    for (case, new) in stored.iter().zip(&new) {
        let object = &case.annotated;
        for refused in [
            world.create(&new.annotated),
            world.replace(object),
            world.replace(&annotated(object, json!({DOMAINS: null, ALLOW_FROM: null}))),
            world.patch(object, json!({"metadata": {"annotations": {REFRESH: "1"}}})),
        ] {
            assert_has(&refused.message, &["failed calling webhook", "arnhook.dev"]);
        }
        let metadata = json!({"finalizers": ["example.com/hold"], "labels": {"a": "b"}, "annotations": {"c": "d"}});
        world
            .patch(object, json!({"metadata": metadata}))
            .admitted();
        let status = world
            .request(reqwest::Method::PATCH, &format!("{}/status", path(object)))
            .header("content-type", "application/merge-patch+json");
        if object["kind"] != "IngressClassParams" {
            world
                .send(status.body(r#"{"status": {"observedGeneration": 1, "loadBalancer": {}}}"#))
                .admitted();
        }
        case.assert_holds(&world, "the controller's writes");
        world.delete(object).admitted();
        world
            .patch(object, json!({"metadata": {"finalizers": null}}))
            .admitted();
        assert_eq!(world.find(object), None);
    }
}
