//! The installed chart beside objects that do not use arnhook, and beside other webhooks.

use axum::body::Bytes;
use base64::prelude::{BASE64_STANDARD, Engine};
use fastrand::Rng;
use reqwest::Method;
use serde_json::{Value, json};

use crate::rig::arnhook::Reply;
use crate::rig::aws::fake::FakeAws;
use crate::rig::controller::stand_in::TlsServer;
use crate::rig::controller::webhooks;
use crate::rig::features::references::*;
use crate::rig::kubernetes::cluster::{Helm, path, registration};
use crate::rig::kubernetes::pod::Release;
use crate::rig::world::World;
use crate::rig::{assert_lacks, auto_mode, by_arn, by_name, merged, send, until};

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
            .delete(&registration(kind, webhooks::REGISTRATION))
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

/// Registers a webhook that runs after arnhook, and gives our annotation to every object with the label `inject`.
fn add_injector(world: &World) -> TlsServer {
    let inject = async |body: Bytes| {
        let review: Value = serde_json::from_slice(&body).unwrap();
        let object = &review["request"]["object"];
        let added = if object["kind"] == "TargetGroupBinding" {
            json!({ALLOW_FROM: "80"})
        } else {
            json!({DOMAINS: "a.com"})
        };
        let annotations = annotated(object, added)["metadata"]["annotations"].take();
        let patch = json!([{"op": "add", "path": "/metadata/annotations", "value": annotations}]);
        let response = json!({"uid": review["request"]["uid"], "allowed": true, "patchType": "JSONPatch", "patch": BASE64_STANDARD.encode(patch.to_string())});
        (
            [("content-type", "application/json")],
            merged(&review, json!({"response": response})).to_string(),
        )
    };
    let server = TlsServer::start(&world.certs, axum::Router::new().fallback(inject));
    let webhook = json!({
        "name": "inject.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None",
        "clientConfig": {"url": format!("https://127.0.0.1:{}", server.port), "caBundle": world.certs.bundle()},
        "objectSelector": {"matchLabels": {"inject": "yes"}},
        "rules": [{"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["CREATE", "UPDATE"], "resources": ["*"]}],
    });
    world
        .create(&merged(
            &registration("Mutating", "kyverno"),
            json!({"webhooks": [webhook]}),
        ))
        .admitted();
    server
}

#[test]
#[ignore = "needs make test"]
fn an_annotation_that_a_later_webhook_adds_is_denied_but_never_holds_up_the_controller() {
    let aws = FakeAws::start();
    aws.add_certificate("a.com");
    let mut world = World::on_fake(&aws, &["--aws-rate=500"]);
    world.install_certificate_crds();
    let labelled =
        |object: &Value| merged(object, json!({"metadata": {"labels": {"inject": "yes"}}}));
    let binding = |name: &str| by_arn(name, &aws.add_in_service(name, &[]));
    let stored = [
        binding("web"),
        ingress("web"),
        service("web"),
        class_params("web"),
        configuration("web"),
    ]
    .map(|object| world.create(&labelled(&object)).admitted());
    let checkpointed = world.create(&labelled(&binding("api"))).admitted();
    let _injector = add_injector(&world);
    until("the other webhook is called", || {
        world.dry_run(&labelled(&ingress("probe"))).code != 200
    });

    let words = [
        "no chance to fill in",
        "runs after arnhook",
        "Put the annotation in the manifest",
    ];
    aws.add_in_service("new", &[]);
    for object in [
        by_name("new", "new"),
        ingress("new"),
        service("new"),
        class_params("new"),
        configuration("new"),
    ] {
        world.create(&labelled(&object)).denied(400, &words);
    }
    for object in &stored {
        world
            .patch(object, json!({"metadata": {"labels": {"edited": "yes"}}}))
            .denied(400, &words);
    }
    let own = world
        .create(&labelled(&by_domains(&ingress("own"), "a.com")))
        .admitted();
    assert_ne!(certificates_of(&own), "");

    world.stop();
    for object in &stored {
        world
            .patch(
                object,
                json!({"metadata": {"finalizers": [webhooks::FINALIZER]}}),
            )
            .admitted();
        world.delete(object).admitted();
        world
            .patch(object, json!({"metadata": {"finalizers": null}}))
            .admitted();
    }
    world
        .patch(
            &checkpointed,
            annotated(&json!({}), json!({"elbv2.k8s.aws/checkpoint": "1"})),
        )
        .admitted();
    let made_by_controller = json!({"metadata": {"labels": {"ingress.k8s.aws/stack": "shop"}}});
    world
        .create(&merged(&labelled(&binding("k8s-shop")), made_by_controller))
        .admitted();
}
