//! Rebinding: when it happens, what the new binding holds, and that a crash never loses one.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use axum::body::Body;
use axum::extract::Request;
use axum::response::Response;
use serde_json::{Value, json};

use super::watch::let_sweeps_pass;
use crate::rig::arnhook::Arnhook;
use crate::rig::cluster::{Helm, reference};
use crate::rig::fake_aws::FakeAws;
use crate::rig::pod::Release;
use crate::rig::process::free_port;
use crate::rig::stand_in::TlsServer;
use crate::rig::upstream::FINALIZER;
use crate::rig::world::World;
use crate::rig::{NAME, REBIND, arn_of, assert_has, auto_mode, binding, by_arn, by_name, by_tags, merged, until};

const REBINDING: &[&str] = &["--rebind", "--watch-interval=200ms", "--aws-rate=200"];

fn opted_in(manifest: &Value) -> Value {
    merged(manifest, json!({"metadata": {"annotations": {REBIND: "true"}}}))
}

fn records(world: &World) -> Vec<Value> {
    world.list("/api/v1/namespaces/arnhook/configmaps?labelSelector=arnhook.dev/rebind-record")
}

#[track_caller]
fn wait_for_rebind(world: &World, manifest: &Value, arn: &str) -> Value {
    until("it is rebound", || {
        world.find(manifest).is_some_and(|found| arn_of(&found) == arn) && records(world).is_empty()
    });
    world.get(manifest)
}

fn is_being_deleted(world: &World, manifest: &Value) -> bool {
    !world.get(manifest)["metadata"]["deletionTimestamp"].is_null()
}

#[test]
#[ignore = "needs make test"]
fn the_new_binding_is_the_old_one_on_the_new_group() {
    let aws = FakeAws::start();
    let world = World::unregistered(&aws);
    let values =
        json!({"rebind": {"enabled": true, "limit": 50}, "watch": {"interval": "200ms"}, "aws": {"rate": 400}});
    let release = Release::install(&world, Helm::V4, "arnhook", &values);
    let service = release.service();
    let _replicas = release.run(&service, 2);

    // A sweep with nothing to look at calls nothing, and sweeps are counted by their calls.
    world.create(&by_arn("bystander", &aws.add("bystander", &[]))).admitted();
    for (helm, name) in [(Helm::V3, "three"), (Helm::V4, "four")] {
        aws.add(name, &[]);
        let values = json!({"annotations": {NAME: name, REBIND: "true"}});
        world.helm_app(helm, &["install"], name, &values).ok();
        let manifest = by_name(name, name);
        let owner = json!([{"apiVersion": "v1", "kind": "Service", "name": "web", "uid": "u-1"}]);
        let changes = json!({"metadata": {"ownerReferences": owner, "finalizers": [FINALIZER], "annotations": {"elbv2.k8s.aws/checkpoint": "x"}}});
        let old = world.patch(&manifest, changes).admitted();

        let arn = {
            let arn = aws.add(name, &[]);
            aws.change(name, |group| group.protocol = "HTTPS");
            arn
        };
        until("it is being deleted", || is_being_deleted(&world, &manifest));
        let_sweeps_pass(&aws, 3);
        assert_eq!(
            world.get(&manifest)["metadata"]["finalizers"],
            json!([FINALIZER]),
            "the finalizer is never stripped"
        );
        assert_eq!(records(&world).len(), 1);
        world.patch(&manifest, json!({"metadata": {"finalizers": null}})).admitted();

        let new = wait_for_rebind(&world, &manifest, &arn);
        assert_eq!(new["spec"], merged(&old["spec"], json!({"targetGroupARN": arn, "targetGroupProtocol": "HTTPS"})));
        assert_eq!(
            new["metadata"]["annotations"],
            merged(&old["metadata"]["annotations"], json!({"elbv2.k8s.aws/checkpoint": null}))
        );
        for field in ["labels", "ownerReferences", "managedFields"] {
            assert_eq!(new["metadata"][field], old["metadata"][field], "{field}");
        }
        assert_has(&world.events(name, "Rebound").concat(), &[&arn]);
        world.helm_app(helm, &["upgrade"], name, &merged(&values, json!({"port": 81}))).ok();
        assert_eq!(world.get(&manifest)["spec"], merged(&new["spec"], json!({"serviceRef": {"port": 81}})));
        world.helm(helm, &["uninstall", name]).ok();
        assert_eq!(world.find(&manifest), None);
    }

    // Every selector, and a literal ARN, which is warned about.
    let [literal, ..] = ["literal", "in-arn", "field", "first"].map(|name| aws.add(name, &[]));
    aws.add("tf-1", &[("app", "web")]);
    let field = binding("field", json!({}), json!({"targetGroupName": "field"}));
    let [literal, in_arn, field, tagged, moving] = [
        by_arn("literal", &literal),
        by_arn("in-arn", "in-arn"),
        field,
        by_tags("tagged", "app=web"),
        by_name("moving", "first"),
    ]
    .map(|m| opted_in(&m));
    assert_has(&world.create(&literal).warnings.concat(), &["will disagree with the cluster"]);
    world.dry_run(&merged(&literal, json!({"spec": {"targetGroupName": "field"}}))).denied(400, &["disagree"]);
    [&in_arn, &field, &tagged, &moving]
        .into_iter()
        .for_each(|manifest| drop(world.kubectl_on(&["apply"], manifest).ok()));
    let second = aws.add("second", &[]);
    aws.change("second", |group| group.target_type = "instance");
    world.replace(&opted_in(&by_arn("in-arn", "second"))).denied(400, &["is immutable"]);
    for (manifest, name) in [(&literal, "literal"), (&in_arn, "in-arn"), (&field, "field")] {
        wait_for_rebind(&world, manifest, &aws.add(name, &[]));
    }
    let arn = aws.add("tf-2", &[("app", "web")]);
    aws.delete("tf-1");
    wait_for_rebind(&world, &tagged, &arn);

    // A retarget is kept, and then carried out.
    world.kubectl_on(&["apply"], &opted_in(&by_name("moving", "second"))).ok();
    assert_eq!(wait_for_rebind(&world, &moving, &second)["spec"]["targetType"], "instance");
    assert_has(&world.kubectl_on(&["apply"], &opted_in(&by_name("moving", "second"))).ok(), &["unchanged"]);
}

#[test]
#[ignore = "needs make test"]
fn nothing_is_deleted_unless_it_is_asked_for_and_safe() {
    let aws = FakeAws::start();
    let mut world = World::on_fake(&aws, &["--aws-rate=200"]);
    world.install_auto_mode();
    for name in ["plain", "auto", "made", "missing", "unusable", "leaving", "forbidden", "held"] {
        aws.add(name, &[("app", name)]);
    }
    aws.add("tf-1", &[("app", "web")]);
    let labelled = json!({"metadata": {"labels": {"service.k8s.aws/stack-name": "web"}}});
    let leaving = merged(&opted_in(&by_name("leaving", "leaving")), json!({"metadata": {"finalizers": [FINALIZER]}}));
    let manifests = [
        by_name("plain", "plain"),
        auto_mode(&opted_in(&by_name("auto", "auto"))),
        merged(&opted_in(&by_name("made", "made")), labelled),
        opted_in(&by_name("missing", "missing")),
        merged(&opted_in(&by_name("held", "held")), json!({"metadata": {"finalizers": ["example.com/hold"]}})),
        opted_in(&by_name("unusable", "unusable")),
        opted_in(&by_tags("ambiguous", "app=web")),
        opted_in(&by_tags("forbidden", "app=forbidden")),
    ];
    let stored = manifests.each_ref().map(|manifest| world.create(manifest).admitted());
    assert_has(&world.create(&leaving).warnings.concat(), &["runs without --rebind"]);
    world.patch(&leaving, json!({"metadata": {"annotations": {NAME: "plain"}}})).denied(400, &["is immutable"]);
    world.delete(&leaving).admitted();

    ["missing", "tf-1", "forbidden"].into_iter().for_each(|name| aws.delete(name));
    for (name, app) in [
        ("plain", ""),
        ("auto", ""),
        ("made", ""),
        ("unusable", ""),
        ("leaving", ""),
        ("held", ""),
        ("tf-2", "web"),
        ("tf-3", "web"),
        ("secret", "forbidden"),
    ] {
        aws.add(name, &[("app", app)]);
    }
    aws.change("unusable", |group| group.target_type = "lambda");
    let policy = world.write("policy.yaml", "rules: [{namespaces: [default], names: [unusable, 'many-*']}]");
    world.start(&[REBINDING, &["--rebind-limit=2", "--policy", policy.to_str().unwrap()]].concat());
    until("each has failed", || {
        ["unusable", "forbidden", "held"].iter().all(|name| !world.events(name, "RebindFailed").is_empty())
    });
    world.patch(&leaving, json!({"metadata": {"finalizers": null}})).admitted();
    let_sweeps_pass(&aws, 20);
    assert_eq!(manifests.each_ref().map(|manifest| world.get(manifest)), stored);
    assert_eq!((world.find(&leaving), records(&world).len()), (None, 0));
    for (name, words) in
        [("unusable", "cannot hold pods"), ("forbidden", "policy does not let"), ("held", "example.com/hold")]
    {
        let events = world.events(name, "RebindFailed");
        assert!(
            events.len() == 1 && events[0].contains("Nothing was deleted") && events[0].contains(words),
            "{events:?}"
        );
    }
    assert_has(&world.events("forbidden", "TargetGroupReplaced").concat(), &["now means another group"]);

    // Only so many at a time.
    let many = ["many-1", "many-2", "many-3", "many-4"];
    for name in many {
        aws.add(name, &[]);
        world.create(&opted_in(&by_name(name, name))).admitted();
    }
    many.into_iter().for_each(|name| drop(aws.add(name, &[])));
    let rebinds = |result| world.server().metric("arnhook_rebinds_total", &[result]);
    until("two are done", || rebinds("rebound") == 2.0);
    let deferred = rebinds("deferred");
    until("the others are put off again and again", || rebinds("deferred") > deferred + 5.0);
    assert_eq!(many.iter().filter(|name| arn_of(&world.get(&by_name(name, name))) == aws.arn(name)).count(), 2);
}

/// Stands between a watcher and the API server, and stops the watcher dead at one of a rebind's writes.
struct Tripwire {
    server: TlsServer,
    has_tripped: Arc<AtomicBool>,
    released: Arc<AtomicBool>,
}

impl Tripwire {
    fn new(world: &World, at_write: usize, lets_it_through: bool) -> Self {
        let (has_tripped, released) = (Arc::new(AtomicBool::new(false)), Arc::new(AtomicBool::new(false)));
        let state = (
            world.client.clone(),
            world.url.clone(),
            Arc::new(AtomicUsize::new(0)),
            has_tripped.clone(),
            released.clone(),
        );
        let proxy = async move |request: Request| {
            let (client, url, writes, has_tripped, released) = state;
            let (head, body) = request.into_parts();
            let is_write = head.method != "GET"
                && ["targetgroupbindings", "configmaps"].iter().any(|kind| head.uri.path().contains(kind));
            let is_the_one = is_write && writes.fetch_add(1, SeqCst) == at_write;
            let hold = async || {
                has_tripped.store(true, SeqCst);
                while !released.load(SeqCst) {
                    tokio::time::sleep(std::time::Duration::from_millis(10)).await;
                }
            };
            if is_the_one && !lets_it_through {
                hold().await;
            }
            let body = axum::body::to_bytes(body, 1 << 20).await.unwrap();
            let request = client
                .request(head.method, format!("{url}{}", head.uri.path_and_query().unwrap()))
                .headers(head.headers);
            let response = request.body(body).send().await.unwrap();
            if is_the_one && lets_it_through {
                hold().await;
            }
            Response::builder().status(response.status()).body(Body::from_stream(response.bytes_stream())).unwrap()
        };
        Self { server: TlsServer::start(&world.certs, axum::Router::new().fallback(proxy)), has_tripped, released }
    }

    /// A watcher that has run into the wire.
    fn catch_watcher(&self, world: &World) -> Arnhook {
        let watcher = start_watcher(world, &format!("https://127.0.0.1:{}", self.server.port));
        until("it has reached that write", || self.has_tripped.load(SeqCst));
        watcher
    }
}

fn start_watcher(world: &World, api_url: &str) -> Arnhook {
    // Else each successor would wait for the dead one's Lease to run out.
    world.delete(&reference("coordination.k8s.io/v1", "Lease", "arnhook", "arnhook"));
    let mut command = world.arnhook_command();
    command.env("KUBECONFIG", world.kubeconfig_for(api_url, &world.token, "arnhook"));
    Arnhook::with_files(command, &world.serving_certs, free_port(), REBINDING)
}

#[test]
#[ignore = "needs make test"]
fn a_crash_at_any_step_loses_nothing() {
    const WRITES: [&str; 6] = ["dry run", "record", "delete", "create", "restore managers", "remove record"];
    let aws = FakeAws::start();
    let world = World::on_fake(&aws, &["--aws-rate=200"]);
    let manifest = opted_in(&by_name("web", "web"));
    let set_up = || {
        aws.add("web", &[]);
        world.delete(&manifest);
        world.kubectl_on(&["apply", "--server-side"], &manifest).ok();
        (world.get(&manifest), aws.add("web", &[]))
    };
    for (write, step) in WRITES.iter().enumerate() {
        for went_through in [false, true] {
            let (old, arn) = set_up();
            let tripwire = Tripwire::new(&world, write, went_through);
            drop(tripwire.catch_watcher(&world));
            let done = write + usize::from(went_through);
            let expected = (done != 3, usize::from((2..6).contains(&done)));
            assert_eq!((world.find(&manifest).is_some(), records(&world).len()), expected, "{step}, {went_through}");

            let _successor = start_watcher(&world, &world.url);
            let new = wait_for_rebind(&world, &manifest, &arn);
            assert_eq!(new["metadata"]["managedFields"], old["metadata"]["managedFields"], "{step}, {went_through}");
            assert_eq!(world.list("/apis/elbv2.k8s.aws/v1beta1/targetgroupbindings").len(), 1);
        }
    }

    // A GitOps tool is first: that is success, and its binding is left as it is.
    let (_, arn) = set_up();
    let tripwire = Tripwire::new(&world, 3, false);
    let watcher = tripwire.catch_watcher(&world);
    let theirs = world.create(&manifest).admitted();
    tripwire.released.store(true, SeqCst);
    assert_eq!(wait_for_rebind(&world, &manifest, &arn), theirs);
    drop(watcher);

    // Someone deletes it just before we do: it stays deleted.
    set_up();
    let tripwire = Tripwire::new(&world, 2, false);
    let watcher = tripwire.catch_watcher(&world);
    world.delete_and_wait(&manifest);
    tripwire.released.store(true, SeqCst);
    until("the record is gone", || records(&world).is_empty());
    assert_eq!(world.find(&manifest), None);
    drop(watcher);

    // Someone changes it just before we delete it: the change is not lost.
    let (_, arn) = set_up();
    let tripwire = Tripwire::new(&world, 2, false);
    let _watcher = tripwire.catch_watcher(&world);
    world.patch(&manifest, json!({"metadata": {"labels": {"late": "change"}}})).admitted();
    tripwire.released.store(true, SeqCst);
    assert_eq!(wait_for_rebind(&world, &manifest, &arn)["metadata"]["labels"]["late"], "change");
}
