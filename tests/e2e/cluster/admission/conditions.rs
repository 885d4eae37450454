//! The registration's `matchConditions` and the code must agree on what needs arnhook.

use std::sync::{Arc, Mutex};

use axum::body::Bytes;
use fastrand::Rng;
use reqwest::Method;
use serde_json::{Value, json};

use crate::rig::arnhook::{Reply, post};
use crate::rig::aws::fake::{FakeAws, SECURITY_GROUP};
use crate::rig::controller::stand_in::TlsServer;
use crate::rig::controller::webhooks::{self, FINALIZER};
use crate::rig::features::rebinding::with_finalizer;
use crate::rig::features::references::*;
use crate::rig::kubernetes::cluster::{path, registration};
use crate::rig::world::World;
use crate::rig::{
    CONTESTED, NAME, REBIND, REBIND_TO, RUNTIME, TAGS, assert_has, binding, by_arn, by_name, https,
    merged, until,
};

const STORED: usize = 40;
const REQUESTS: usize = 600;
const STACK_LABELS: [&str; 5] = [
    "ingress.k8s.aws/stack",
    "service.eks.amazonaws.com/stack-name",
    "gateway.k8s.aws.nlb/stack-name",
    "gateway.eks.amazonaws.com.alb/stack",
    "example.com/stack",
];

/// A webhook that goes first, has no conditions, and keeps the last review.
struct Tap {
    last: Arc<Mutex<Value>>,
    _server: TlsServer,
}

impl Tap {
    fn register(world: &World) -> Self {
        let last = Arc::new(Mutex::new(Value::Null));
        let kept = last.clone();
        let keep = async move |body: Bytes| {
            let review: Value = serde_json::from_slice(&body).unwrap();
            let response = json!({"response": {"uid": review["request"]["uid"], "allowed": true}});
            *kept.lock().unwrap() = review.clone();
            (
                [("content-type", "application/json")],
                merged(&review, response).to_string(),
            )
        };
        let server = TlsServer::start(&world.certs, axum::Router::new().fallback(keep));
        let webhook = json!({
            "name": "tap.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None",
            "clientConfig": {"url": format!("https://127.0.0.1:{}", server.port), "caBundle": world.certs.bundle()},
            "rules": [{"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["*"], "resources": [
                "targetgroupbindings", "ingresses", "services", "ingressclassparams", "loadbalancerconfigurations",
            ]}],
        });
        world
            .create(&merged(
                &registration("Mutating", "0-tap"),
                json!({"webhooks": [webhook]}),
            ))
            .admitted();
        until("the tap is called", || {
            world.dry_run(&by_name("probe", ""));
            !last.lock().unwrap().is_null()
        });
        Self {
            last,
            _server: server,
        }
    }
}

/// Changes to a binding, each made with the chance `often`. A null removes.
fn changes(random: &mut Rng, arns: &[String; 2], often: f32) -> Value {
    let (mut changes, label) = (json!({}), STACK_LABELS[random.usize(..STACK_LABELS.len())]);
    for (parent, key, values) in [
        ("annotations", NAME, json!([null, "web", "api"])),
        ("annotations", TAGS, json!([null, "app=web", "app=api"])),
        ("annotations", REBIND, json!([null, "true", "true"])),
        (
            "annotations",
            "arnhook.dev/retarget",
            json!([null, null, r#"{"to":"name:api"}"#]),
        ),
        (
            "annotations",
            REBIND_TO,
            json!([null, null, arns[0], arns[1]]),
        ),
        ("annotations", CONTESTED, json!([null, "true"])),
        ("annotations", ALLOW_FROM, json!([null, null, "80", "81"])),
        ("annotations", REFRESH, json!([null, "", "1", "2"])),
        (
            "spec",
            "networking",
            json!([null, null, {}, {"ingress": []}, rule(&[SECURITY_GROUP], 80), rule(&["sg-0b"], 80)]),
        ),
        ("labels", label, json!(["mine"])),
        ("labels", label, json!(["mine"])),
        ("metadata", "finalizers", json!([null, [FINALIZER]])),
        (
            "spec",
            "targetGroupARN",
            json!([null, "", "web", "api", arns[0], arns[1]]),
        ),
        ("spec", "targetGroupName", json!([null, "", "web", "api"])),
        ("spec", "targetType", json!([null, "ip", "instance"])),
        ("spec", "targetGroupProtocol", json!([null, "HTTP"])),
        ("spec", "serviceRef", json!([{"port": 81}])),
    ] {
        let slot = match parent {
            "spec" | "metadata" => &mut changes[parent],
            _ => &mut changes["metadata"][parent],
        };
        if random.f32() < often {
            slot[key] = random.choice(values.as_array().unwrap()).unwrap().clone();
        } else if slot.is_null() {
            *slot = json!({});
        }
    }
    changes
}

/// Bindings in every shape that a cluster can hold, stored before any webhook is there.
fn store_bindings(world: &World, random: &mut Rng, arns: &[String; 2]) -> Vec<Value> {
    for kind in ["Mutating", "Validating"] {
        world
            .delete(&registration(kind, webhooks::REGISTRATION))
            .admitted();
    }
    let twins = ["a", "b"].map(|name| by_arn(name, &arns[0]));
    world.create(&twins[0]).admitted();
    until("they are gone", || {
        [&twins[1], &by_name("probe", "")]
            .iter()
            .all(|b| world.dry_run(b).code == 200)
    });
    let store = |index: usize| {
        let shape = merged(
            &binding(&format!("b{index}"), json!({}), json!({})),
            changes(random, arns, 0.35),
        );
        let arn = json!({"spec": {"targetGroupARN": if index == 0 { "" } else { &arns[0] }}});
        let stored = world
            .create(&with_finalizer(&merged(&shape, arn)))
            .admitted();
        if index.is_multiple_of(4) {
            world.delete(&stored).admitted()
        } else {
            stored
        }
    };
    (0..STORED).map(store).collect()
}

fn dry_run(world: &World, object: &Value) -> Reply {
    if object["metadata"]["uid"].is_null() {
        return world.dry_run(object);
    }
    world.send(
        world
            .request(Method::PUT, &format!("{}?dryRun=All", path(object)))
            .json(object),
    )
}

/// All that arnhook ever patches.
fn patched_parts(object: &Value) -> [Value; 2] {
    [&object["spec"], &object["metadata"]["annotations"]]
        .map(|part| part.as_object().cloned().unwrap_or_default().into())
}

#[test]
#[ignore = "needs make test"]
fn the_api_server_with_the_conditions_gives_the_answer_of_the_code_without_them() {
    let (aws, mut random) = (FakeAws::start(), Rng::with_seed(1));
    let arns = ["web", "api"].map(|name| aws.add_in_service(name, &[("app", name)]));
    let world = World::unregistered(&aws);
    let stored = store_bindings(&world, &mut random, &arns);
    // No Lease can have that name, so the watcher never starts, and the stored bindings stay as they are.
    let mut world = world.registered(&["--aws-rate=10000", "--rebind", "--lease=NONE"]);
    let (tap, client) = (
        Tap::register(&world),
        https(&world.serving_certs.ca).build().unwrap(),
    );

    let (new, mut needing_us) = (binding("new", json!({}), json!({})), Vec::new());
    for index in 0..REQUESTS {
        let is_create = index.is_multiple_of(5);
        let (base, often) = if is_create {
            (&new, 0.4)
        } else {
            (&stored[random.usize(..STORED)], 0.15)
        };
        let object = merged(base, changes(&mut random, &arns, often));
        let real = dry_run(&world, &object);
        let review = tap.last.lock().unwrap().take();
        let direct = RUNTIME.block_on(post(&client, &world.server().url("/mutate"), &review));
        let brief = |object: &Value| merged(object, json!({"metadata": {"managedFields": null}}));
        let story = format!(
            "from {} to {}: {} but {}",
            brief(base),
            brief(&object),
            real.message,
            direct.message
        );
        if direct.code != 200 {
            assert!(
                real.code == direct.code && real.message.ends_with(&direct.message),
                "{story}"
            );
        } else if real.code != 422 {
            assert_eq!(
                (real.code, patched_parts(&real.object)),
                (200, patched_parts(&direct.object)),
                "{story}"
            );
            assert!(
                !is_create || real.warnings.len() == direct.warnings.len(),
                "{story}"
            );
        }
        if direct.code != 200
            || direct.object["spec"]["targetGroupARN"] != object["spec"]["targetGroupARN"]
        {
            needing_us.push(object);
        }
    }

    assert!(
        (REQUESTS / 5..REQUESTS * 4 / 5).contains(&needing_us.len()),
        "{} need us",
        needing_us.len()
    );
    world.stop();
    for object in needing_us {
        assert_has(
            &dry_run(&world, &object).message,
            &["failed calling webhook \"resolve.arnhook.dev\""],
        );
    }
}

fn listeners(random: &mut Rng, arns: &[String; 2]) -> Value {
    let held = [
        json!({}),
        json!({}),
        json!({"defaultCertificate": ""}),
        json!({"defaultCertificate": arns[0]}),
        json!({"defaultCertificate": arns[0]}),
        json!({"certificates": [arns[0]]}),
        json!({"defaultCertificate": arns[1], "certificates": [arns[0]]}),
    ];
    let mut ports = ["HTTPS:443", "HTTPS:8443", "TLS:636", "HTTP:80"];
    random.shuffle(&mut ports);
    let count = random.usize(1..=3);
    let entry = |port: &&str| merged(random.choice(&held).unwrap(), json!({"protocolPort": port}));
    ports[..count].iter().map(entry).collect()
}

/// Changes to an object that takes certificates, each made with the chance `often`.
fn certificate_changes(random: &mut Rng, object: &Value, arns: &[String; 2], often: f32) -> Value {
    let mut changes = json!({});
    for (key, values) in [
        (
            DOMAINS,
            json!([null, "a.com", "a.com", "A.com.", "b.com", "c.com", ""]),
        ),
        (CERTIFICATE_TAGS, json!([null, null, null, "env=prod"])),
        (
            certificate_field(object),
            json!([null, "", " ", arns[0], arns[0], arns[1]]),
        ),
        (REFRESH, json!([null, "", "1", "2"])),
        (FOLLOWED, json!([null, "1", "2"])),
        ("example.com/other", json!([null, "1"])),
    ] {
        if random.f32() < often {
            changes[key] = random.choice(values.as_array().unwrap()).unwrap().clone();
        }
    }
    let mut spec = json!({});
    if random.f32() < often {
        let lists = json!([null, [], [""], [arns[0]], [arns[0]], [arns[1], arns[0]]]);
        match object["kind"].as_str().unwrap() {
            "IngressClassParams" => spec[list_key(object)] = lists[random.usize(..6)].clone(),
            "LoadBalancerConfiguration" => spec["listenerConfigurations"] = listeners(random, arns),
            _ => {}
        }
    }
    let mut changed = merged(&annotated(object, changes), json!({"spec": spec}));
    if random.f32() < often {
        changed["metadata"]["finalizers"] = Value::Null;
    }
    changed
}

#[test]
#[ignore = "needs make test"]
fn the_same_holds_for_certificates_and_nothing_else_waits_for_arnhook() {
    let (aws, mut random) = (FakeAws::start(), Rng::with_seed(1));
    let arns = ["a.com", "b.com"].map(|domain| aws.add_certificate(domain));
    let world = World::unregistered(&aws);
    world.install_certificate_crds();
    let kinds = [
        ingress,
        service,
        class_params,
        auto_mode_class_params,
        configuration,
        configuration,
    ];
    let blank = |index: usize, name: &str| kinds[index % kinds.len()](name);
    let store = |index: usize| {
        let object =
            certificate_changes(&mut random, &blank(index, &format!("o{index}")), &arns, 0.7);
        let stored = world.create(&with_finalizer(&object)).admitted();
        if index.is_multiple_of(5) {
            world.delete(&stored).admitted()
        } else {
            stored
        }
    };
    let stored: Vec<Value> = (0..2 * STORED).map(store).collect();
    let mut world = world.registered(&["--aws-rate=10000"]);
    let (tap, client) = (
        Tap::register(&world),
        https(&world.serving_certs.ca).build().unwrap(),
    );

    let mut requests = Vec::new();
    for index in 0..2 * REQUESTS {
        let (base, often) = if index.is_multiple_of(5) {
            (blank(index, "new"), 0.5)
        } else {
            (random.choice(&stored).unwrap().clone(), 0.2)
        };
        let object = certificate_changes(&mut random, &base, &arns, often);
        let real = dry_run(&world, &object);
        let review = tap.last.lock().unwrap().take();
        aws.take_calls();
        let direct = RUNTIME.block_on(post(&client, &world.server().url("/mutate"), &review));
        let story = format!(
            "from {} to {}: {:?} but {:?}",
            json!(patched_parts(&base)),
            json!(patched_parts(&object)),
            (&real.message, &real.warnings),
            (&direct.message, &direct.warnings)
        );
        assert!(
            real.code == direct.code && real.message.ends_with(&direct.message),
            "{story}"
        );
        if real.code == 200 {
            // The API server goes on to fill in a Service's spec.
            let first = usize::from(object["kind"] == "Service");
            assert_eq!(
                patched_parts(&real.object)[first..],
                patched_parts(&direct.object)[first..],
                "{story}"
            );
            assert_eq!(real.warnings.len(), direct.warnings.len(), "{story}");
        }
        let is_patched =
            patched_parts(&direct.object) != patched_parts(&review["request"]["object"]);
        let needs_us = direct.code != 200
            || aws.count_acm() > 0
            || (is_patched && base["metadata"]["deletionTimestamp"].is_null());
        // Another spelling of the same domains, or of the same mistake, takes no lookup, but CEL cannot tell.
        let is_respelt = [&base, &object].iter().any(|object| {
            matches!(
                object["metadata"]["annotations"][DOMAINS].as_str(),
                Some("A.com." | "")
            )
        });
        // Nor does it look whether any listener is left to put a value back on.
        let is_in_doubt = is_respelt
            || (object["kind"] == "LoadBalancerConfiguration"
                && object["metadata"]["annotations"][DOMAINS].is_null()
                && base["spec"] != object["spec"]
                && !base["metadata"]["annotations"][DOMAINS].is_null());
        requests.extend((needs_us || !is_in_doubt).then_some((object, needs_us, story)));
    }

    let needing_us = requests.iter().filter(|(_, needs_us, _)| *needs_us).count();
    assert!(
        (requests.len() / 5..requests.len() * 4 / 5).contains(&needing_us),
        "{needing_us} need us"
    );
    world.stop();
    for (object, needs_us, story) in requests {
        let message = dry_run(&world, &object).message;
        assert_eq!(
            message.contains("failed calling webhook \"certificates.arnhook.dev\""),
            needs_us,
            "{story}"
        );
    }
}
