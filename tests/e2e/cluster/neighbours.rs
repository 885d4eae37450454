//! The installed chart beside objects that do not use arnhook, and beside other webhooks.

use fastrand::Rng;
use reqwest::Method;
use serde_json::{Value, json};

use crate::rig::arnhook::Reply;
use crate::rig::cluster::{Helm, path, registration};
use crate::rig::fake_aws::FakeAws;
use crate::rig::pod::Release;
use crate::rig::references::*;
use crate::rig::world::World;
use crate::rig::{assert_lacks, auto_mode, by_arn, by_name, merged, send, until, upstream};

fn apply(world: &World, object: &Value, query: &str) -> Reply {
    let request = world.request(
        Method::PATCH,
        &format!("{}?fieldManager=test&force=true{query}", path(object)),
    );
    world.send(
        request
            .header("content-type", "application/apply-patch+yaml")
            .body(object.to_string()),
    )
}

/// One object of each kind that arnhook is registered for, with the fields that the conditions read.
fn without_our_annotations(arn: &str) -> Vec<Value> {
    let spec = json!({"targetType": "ip", "networking": rule(&["sg-0a"], 80)});
    let binding = merged(&by_arn("web", arn), json!({"spec": spec}));
    let with_certificates = [
        ingress,
        service,
        class_params,
        auto_mode_class_params,
        configuration,
    ];
    let metadata = json!({"metadata": {"annotations": {"a": "b"}, "labels": {"a": "b"}, "finalizers": ["example.com/a"]}});
    let objects = with_certificates
        .map(|kind| holding(&kind("web"), "arn:x"))
        .into_iter()
        .chain([auto_mode(&binding), binding]);
    objects
        .map(|object| merged(&object, metadata.clone()))
        .collect()
}

/// Replaces some of the values inside `value` by ones that are null, empty or of another type.
fn spoil(value: &mut Value, random: &mut Rng) {
    let odd = [
        json!(null),
        json!(null),
        json!({}),
        json!({}),
        json!([]),
        json!(""),
        json!(1),
        json!(true),
        json!([null]),
        json!([1]),
    ];
    let children: Vec<&mut Value> = match value {
        Value::Object(entries) => entries
            .iter_mut()
            .filter(|(key, _)| !["name", "namespace"].contains(&key.as_str()))
            .map(|(_, child)| child)
            .collect(),
        Value::Array(items) => items.iter_mut().collect(),
        _ => Vec::new(),
    };
    for child in children {
        if random.u8(..7) == 0 {
            *child = random.choice(&odd).unwrap().clone();
        } else {
            spoil(child, random);
        }
    }
}

#[test]
#[ignore = "needs make test"]
fn no_object_without_our_annotations_makes_a_condition_fail() {
    let aws = FakeAws::with_groups(1);
    let world = World::unregistered(&aws);
    world.install_certificate_crds();
    world.install_auto_mode();
    for kind in ["Mutating", "Validating"] {
        world
            .delete(&registration(kind, upstream::REGISTRATION))
            .admitted();
    }
    let values = json!({"policy": {"rules": [{"namespaces": ["*"]}]}});
    let release = Release::install(&world, Helm::V4, "arnhook", &values);
    let service = release.service();
    let _replicas = release.run(&service, 1);
    let objects = without_our_annotations(&aws.arn("svc-0000"));
    for object in &objects {
        apply(&world, object, "").admitted();
        for emptied in [
            json!({"annotations": {}}),
            json!({"labels": {}}),
            json!({"finalizers": []}),
        ] {
            let mut object = object.clone();
            object["metadata"]
                .as_object_mut()
                .unwrap()
                .extend(emptied.as_object().unwrap().clone());
            apply(&world, &object, "&dryRun=All").admitted();
        }
    }

    let (mut random, mut admitted) = (Rng::with_seed(1), 0);
    for round in 0..1500 {
        let mut object = random.choice(&objects).unwrap().clone();
        let version = world.get(&object)["metadata"]["resourceVersion"].take();
        spoil(&mut object["metadata"], &mut random);
        let mut around_spec = json!({"spec": object["spec"]});
        spoil(&mut around_spec, &mut random);
        object["spec"] = around_spec["spec"].take();
        let reply = match round % 3 {
            0 => apply(&world, &object, "&dryRun=All"),
            1 => {
                object["metadata"]["resourceVersion"] = version;
                world.send(
                    world
                        .request(Method::PUT, &format!("{}?dryRun=All", path(&object)))
                        .json(&object),
                )
            }
            _ => {
                object["metadata"]["name"] = "new".into();
                world.dry_run(&object)
            }
        };
        assert!(!reply.message.contains("resulted in error"), "{object}");
        admitted += usize::from(reply.code == 200);
    }
    assert!(admitted > 300, "only {admitted} were valid");
    // An entry that fails open hides its errors from the client, but not from this metric.
    let (_, metrics) = send(world.request(Method::GET, "/metrics")).unwrap();
    assert!(metrics.contains("apiserver_admission_match_condition_exclusions_total{"));
    assert_lacks(
        &Vec::from_iter(
            metrics
                .lines()
                .filter(|line| line.contains("evaluation_errors")),
        )
        .concat(),
        &["arnhook.dev"],
    );
}
