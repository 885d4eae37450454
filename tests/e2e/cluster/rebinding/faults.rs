//! A rebind that is interrupted, or that cannot finish.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use serde_json::{Value, json};
use tokio::sync::RwLock;

use crate::rig::aws::fake::{FakeAws, group_name};
use crate::rig::controller::stand_in::TlsServer;
use crate::rig::controller::webhooks;
use crate::rig::features::rebinding::*;
use crate::rig::features::references::{by_domains, ingress};
use crate::rig::kubernetes::cluster::{reference, registration};
use crate::rig::process::run;
use crate::rig::world::World;
use crate::rig::{assert_has, by_name, by_tags, eventually, in_namespace, merged, until};

const WEB: &[(&str, &str)] = &[("app", "web")];

#[test]
#[ignore = "needs make test"]
fn a_crash_at_any_step_loses_nothing() {
    const WRITES: [&str; 6] = [
        "dry run",
        "record",
        "delete",
        "create",
        "restore managers",
        "remove record",
    ];
    let aws = FakeAws::start();
    let world = World::on_fake(&aws, &["--aws-rate=200"]);
    let manifest = opted_in(&by_name("web", "web"));
    let set_up = || {
        aws.add("web", &[]);
        world.delete(&manifest);
        world
            .kubectl_on(&["apply", "--server-side"], &manifest)
            .ok();
        (world.get(&manifest), aws.add("web", &[]))
    };
    for (write, step) in WRITES.iter().enumerate() {
        for went_through in [false, true] {
            let (old, arn) = set_up();
            let tripwire = Tripwire::new(&world, write, went_through);
            drop(tripwire.catch_watcher(&world));
            let done = write + usize::from(went_through);
            let expected = (done != 3, usize::from((2..6).contains(&done)));
            assert_eq!(
                (world.find(&manifest).is_some(), records(&world).len()),
                expected,
                "{step}, {went_through}"
            );

            let _successor = start_watcher(&world, &world.url);
            let new = wait_for_rebind(&world, &manifest, &arn);
            assert_eq!(
                new["metadata"]["managedFields"], old["metadata"]["managedFields"],
                "{step}, {went_through}"
            );
            assert_eq!(
                world
                    .list("/apis/elbv2.k8s.aws/v1beta1/targetgroupbindings")
                    .len(),
                1
            );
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
    world
        .patch(
            &manifest,
            json!({"metadata": {"labels": {"late": "change"}}}),
        )
        .admitted();
    tripwire.released.store(true, SeqCst);
    assert_eq!(
        wait_for_rebind(&world, &manifest, &arn)["metadata"]["labels"]["late"],
        "change"
    );
}

/// A binding on `old` that the controller's finalizer holds, whose listener has moved to `new`. No watcher runs yet.
fn replaced(aws: &FakeAws) -> (World, Value, String) {
    let world = World::on_fake(aws, &["--aws-rate=200"]);
    aws.add_in_service("old", WEB);
    let manifest = with_finalizer(&opted_in(&by_tags("web", "app=web")));
    world.create(&manifest).admitted();
    let new = aws.add("new", WEB);
    aws.move_listener("old", "new");
    (world, manifest, new)
}

#[test]
#[ignore = "needs make test"]
fn after_a_crash_while_the_finalizer_holds_the_lease_runs_out_and_another_replica_loses_no_change()
{
    let aws = FakeAws::start();
    let (world, manifest, new) = replaced(&aws);
    let first = start_watcher(&world, &world.url);
    until("it is being deleted", || {
        is_being_deleted(&world, &manifest)
    });
    let _second = start_standby(&world, &world.url);
    let holder = || world.get(&lease())["spec"]["holderIdentity"].clone();
    let crashed = holder();
    drop(first);

    world
        .patch(
            &manifest,
            json!({"metadata": {"labels": {"late": "change"}}}),
        )
        .admitted();
    finalize(&world, &manifest);
    assert_eq!(
        (world.find(&manifest), holder()),
        (None, crashed.clone()),
        "nobody acts under another's Lease"
    );
    assert_eq!(
        wait_for_rebind(&world, &manifest, &new)["metadata"]["labels"]["late"],
        "change"
    );
    assert_ne!(holder(), crashed);
}

#[test]
#[ignore = "needs make test"]
fn a_label_set_in_the_last_moment_of_an_old_binding_is_kept() {
    let aws = FakeAws::start();
    let (world, manifest, new) = replaced(&aws);
    age(&world, &manifest);
    let mut first = start_watcher(&world, &world.url);
    until("it is being deleted", || {
        is_being_deleted(&world, &manifest)
    });
    // With no replica up, only the history can show the label.
    first.process.kill();
    world
        .patch(
            &manifest,
            json!({"metadata": {"labels": {"late": "change"}}}),
        )
        .admitted();
    finalize(&world, &manifest);
    let _second = start_watcher(&world, &world.url);
    assert_eq!(
        wait_for_rebind(&world, &manifest, &new)["metadata"]["labels"]["late"],
        "change"
    );

    // The same with a replica up throughout, and a finalizer that holds until the delete is out of the history too.
    world
        .patch(&manifest, with_finalizer(&json!({})))
        .admitted();
    let newer = aws.add("newer", WEB);
    aws.move_listener("new", "newer");
    until("it is being deleted", || {
        is_being_deleted(&world, &manifest)
    });
    age(&world, &manifest);
    let reads = || world.requests_for("configmaps", "LIST");
    let before = reads();
    until("the rebind has looked again", || reads() > before + 8.0);
    world
        .patch(
            &manifest,
            json!({"metadata": {"labels": {"late": "again"}}}),
        )
        .admitted();
    finalize(&world, &manifest);
    assert_eq!(
        wait_for_rebind(&world, &manifest, &newer)["metadata"]["labels"]["late"],
        "again"
    );
}

#[test]
#[ignore = "needs make test"]
fn without_any_webhook_the_new_binding_still_gets_the_arn_that_was_judged() {
    let aws = FakeAws::with_groups(1);
    let world = World::on_fake(&aws, REBINDING);
    let manifest = opted_in(&by_name("web", "svc-0000"));
    world.create(&manifest).admitted();
    for name in ["00-arnhook", webhooks::REGISTRATION] {
        world.delete(&registration("Mutating", name)).admitted();
    }
    until("nothing fills in an ARN", || {
        world.dry_run(&by_name("probe", "")).code == 200
    });
    let new = aws.add("svc-0000", &[]);
    wait_for_event(&world, "web", "Rebound", &[&format!("Recreated on {new};")]);
    wait_for_rebind(&world, &manifest, &new);
}

#[test]
#[ignore = "needs make test"]
fn a_name_that_is_replaced_again_during_the_rebind_is_followed() {
    let aws = FakeAws::with_groups(1);
    let world = World::on_fake(&aws, REBINDING);
    refuse_swaps(&world);
    let manifest = with_finalizer(&opted_in(&by_name("web", "svc-0000")));
    world.create(&manifest).admitted();
    aws.add("svc-0000", &[]);
    until("it is being deleted", || {
        is_being_deleted(&world, &manifest)
    });
    let newer = aws.add("svc-0000", &[]);
    finalize(&world, &manifest);
    wait_for_rebind(&world, &manifest, &newer);
}

#[test]
#[ignore = "needs make test"]
fn a_replica_that_loses_the_lease_leaves_its_rebind_to_the_next() {
    let aws = FakeAws::start();
    let (world, manifest, new) = replaced(&aws);
    let first = start_watcher(&world, &world.url);
    until("it counts the rebind", || {
        first.metric("arnhook_rebinds_pending", &[]) == 1.0
    });
    world
        .patch(&lease(), json!({"spec": {"holderIdentity": "another"}}))
        .admitted();
    until("it has noticed", || {
        first.process.log().contains("lost the Lease")
    });

    finalize(&world, &manifest);
    // The Lease stays another's, so only the count of its own tries can show that it has had time to act.
    let tries = || world.requests_for("leases", "GET");
    let before = tries();
    until("it has asked for the Lease again", || {
        tries() >= before + 2.0
    });
    assert_eq!((world.find(&manifest), records(&world).len()), (None, 1));
    assert_eq!(first.metric("arnhook_rebinds_pending", &[]), 0.0);
    drop(first);
    let _second = start_watcher(&world, &world.url);
    wait_for_rebind(&world, &manifest, &new);
}

#[test]
#[ignore = "needs make test"]
fn a_successor_does_not_delete_a_binding_whose_listener_has_moved_back() {
    let aws = FakeAws::start();
    let (world, manifest, _) = replaced(&aws);
    let stored = world.get(&manifest);
    drop(Tripwire::new(&world, 1, true).catch_watcher(&world));
    aws.move_listener("new", "old");
    let _successor = start_watcher(&world, &world.url);
    wait_for_event(
        &world,
        "web",
        "RebindFailed",
        &[
            "the binding's current target group is in service",
            "the old binding then stays.",
        ],
    );
    assert_eq!(world.get(&manifest), stored);
}

#[test]
#[ignore = "needs make test"]
fn a_group_that_is_replaced_again_during_the_rebind_is_followed() {
    let aws = FakeAws::start();
    let (world, manifest, _) = replaced(&aws);
    let _watcher = start_watcher(&world, &world.url);
    until("it is being deleted", || {
        is_being_deleted(&world, &manifest)
    });
    let newer = aws.add("newer", WEB);
    aws.move_listener("new", "newer");
    aws.delete("new");
    finalize(&world, &manifest);
    wait_for_rebind(&world, &manifest, &newer);
}

#[test]
#[ignore = "needs make test"]
fn a_namespace_that_is_deleted_ends_the_rebind() {
    let aws = FakeAws::with_groups(1);
    let world = World::on_fake(&aws, REBINDING);
    refuse_swaps(&world);
    world.add_namespace("shop");
    let manifest = in_namespace(
        &with_finalizer(&opted_in(&by_name("web", "svc-0000"))),
        "shop",
    );
    world.create(&manifest).admitted();
    aws.add("svc-0000", &[]);
    until("it is being deleted", || {
        is_being_deleted(&world, &manifest)
    });
    world
        .delete(&reference("v1", "Namespace", "", "shop"))
        .admitted();
    let probe = in_namespace(&by_name("probe", "svc-0000"), "shop");
    until("it takes nothing new", || {
        world.dry_run(&probe).message.contains("being terminated")
    });
    finalize(&world, &manifest);
    until("the record is gone", || records(&world).is_empty());
    assert_eq!(world.find(&manifest), None);
}

/// Sends the creates of bindings labelled `stuck` to the webhook at `port`, and lets dry runs through.
fn intercept_creates(world: &World, port: u16) -> Value {
    let webhook = json!({
        "name": "refuse.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None", "timeoutSeconds": 30,
        "clientConfig": {"url": format!("https://127.0.0.1:{port}/"), "caBundle": world.certs.bundle()},
        "objectSelector": {"matchLabels": {"stuck": "true"}},
        "matchConditions": [{"name": "for-real", "expression": "!request.dryRun"}],
        "rules": [{"apiGroups": ["elbv2.k8s.aws"], "apiVersions": ["v1beta1"], "operations": ["CREATE"], "resources": ["*"]}],
    });
    let configuration = world
        .create(&merged(
            &registration("Validating", "refuse"),
            json!({"webhooks": [webhook]}),
        ))
        .admitted();
    let probe = merged(
        &stuck(0),
        json!({"metadata": {"name": "probe"}, "spec": {"multiClusterTargetGroup": true}}),
    );
    until("it refuses", || {
        world.create(&probe).message.contains("refuse.example.com")
    });
    configuration
}

/// Nothing listens on that port, so each of those creates fails.
fn refuse_creates(world: &World) -> Value {
    intercept_creates(world, 9)
}

fn stuck(index: usize) -> Value {
    let name = group_name(index);
    merged(
        &opted_in(&by_name(&name, &name)),
        json!({"metadata": {"labels": {"stuck": "true"}}}),
    )
}

/// `count` rebinds whose old binding is gone and whose create keeps failing, and the webhook that fails them.
fn stuck_rebinds(aws: &FakeAws, count: usize) -> (World, Value) {
    let world = World::on_fake(aws, REBINDING);
    (0..count).for_each(|index| drop(world.create(&stuck(index)).admitted()));
    let webhook = refuse_creates(&world);
    (0..count).for_each(|index| drop(aws.add(&group_name(index), &[])));
    (0..count).for_each(|index| {
        drop(wait_for_event(
            &world,
            &group_name(index),
            "RebindFailed",
            &["could not be created"],
        ))
    });
    (world, webhook)
}

#[test]
#[ignore = "needs make test"]
fn a_rebind_whose_create_keeps_failing_shows_everywhere() {
    let aws = FakeAws::with_groups(1);
    let (world, _) = stuck_rebinds(&aws, 1);
    let server = world.server();
    until("it is counted", || {
        server.metric("arnhook_rebinds_pending", &[]) == 1.0
    });
    until("it is named", || {
        server.metric("arnhook_stale_binding", &["svc-0000", "Rebinding"]) == 1.0
    });
    let is_warning = |line: &str| {
        ["WARN", "a rebind is unfinished", "svc-0000"]
            .iter()
            .all(|word| line.contains(word))
    };
    until("it is in the log", || {
        server.process.log().lines().any(is_warning)
    });

    let record = records(&world)[0]["metadata"]["name"]
        .as_str()
        .unwrap()
        .to_owned();
    let (code, row) = status_of(&world, "svc-0000");
    assert_eq!(
        (code, &row["state"], &row["currentArn"]),
        (1, &json!("Rebinding"), &json!(aws.arn("svc-0000")))
    );
    assert_has(
        row["reason"].as_str().unwrap(),
        &["refuse.example.com", &record],
    );
    let doctor = run(world.arnhook_command().arg("doctor"));
    assert_eq!(doctor.code, 1);
    assert_has(
        &doctor.stdout,
        &[
            "the rebind of default/svc-0000 is unfinished",
            &format!("delete configmap {record}"),
        ],
    );
}

#[test]
#[ignore = "needs make test"]
fn events_that_are_still_true_are_sent_again_and_counted_once() {
    let aws = FakeAws::with_groups(2);
    let world = World::on_fake(&aws, &[REBINDING, &["--event-renewal=1s"]].concat());
    let certificate = aws.add_certificate("a.com");
    for object in [
        stuck(0),
        by_name("plain", "svc-0001"),
        by_domains(&ingress("shop"), "a.com"),
    ] {
        world.create(&object).admitted();
    }
    refuse_creates(&world);
    aws.add("svc-0000", &[]);
    aws.delete("svc-0001");
    aws.delete_certificate(&certificate);
    for (name, reason) in [
        ("svc-0000", "RebindFailed"),
        ("plain", "TargetGroupMissing"),
        ("shop", "CertificateMissing"),
    ] {
        until(&format!("{reason} is sent again"), || {
            world.events(name, reason).len() > 1
        });
    }
    assert_eq!(
        world.server().metric("arnhook_rebinds_total", &["failed"]),
        1.0
    );
}

/// Deletes the record of the binding `name`, once there is one.
fn cancel(world: &World, name: &str) {
    let is_its = |record: &Value| {
        let text = record["data"]["record.json"].as_str().unwrap();
        serde_json::from_str::<Value>(text).unwrap()["name"] == name
    };
    let record = eventually("it has a record", || {
        records(world).into_iter().find(is_its).ok_or("it has none")
    });
    let kind = json!({"apiVersion": "v1", "kind": "ConfigMap"});
    world.delete(&merged(&record, kind)).admitted();
}

fn has_been_cancelled(world: &World, name: &str) -> bool {
    let log = world.server().process.log();
    log.lines()
        .any(|line| line.contains("a rebind ends") && line.contains(name))
}

#[test]
#[ignore = "needs make test"]
fn stuck_rebinds_hold_up_no_other_and_deleting_a_record_cancels_its_rebind() {
    let aws = FakeAws::with_groups(12);
    let (world, webhook) = stuck_rebinds(&aws, 11);
    let healthy = opted_in(&by_name("healthy", "svc-0011"));
    world.create(&healthy).admitted();
    aws.add("svc-0011", &[]);
    wait_for_event(&world, "healthy", "Rebound", &[]);

    cancel(&world, "svc-0000");
    // Until then a create may be on its way, which only the webhook stops.
    until("the cancelled rebind has ended", || {
        has_been_cancelled(&world, "svc-0000")
    });
    world.delete(&webhook).admitted();
    until("none is pending", || {
        world.server().metric("arnhook_rebinds_pending", &[]) == 0.0
    });
    world.server().let_sweeps_pass("bindings", 3);
    assert_eq!(
        (0..11)
            .filter(|&index| world.find(&stuck(index)).is_none())
            .collect::<Vec<_>>(),
        [0]
    );
}

#[test]
#[ignore = "needs make test"]
fn a_rebind_that_is_cancelled_while_it_queues_writes_nothing_more() {
    const CREATES_AT_ONCE: usize = 20;
    let aws = FakeAws::with_groups(CREATES_AT_ONCE);
    let world = World::on_fake(&aws, REBINDING);
    let to_create = opted_in(&by_name("to-create", "to-create"));
    let to_swap = with_finalizer(&opted_in(&by_name("to-swap", "to-swap")));
    for name in ["to-create", "to-swap"] {
        aws.add(name, &[]);
    }
    for manifest in (0..CREATES_AT_ONCE).map(stuck) {
        world.create(&manifest).admitted();
    }
    world.create(&to_create).admitted();
    world.create(&to_swap).admitted();

    // A slow webhook keeps every turn to create taken.
    let gate = Arc::new(RwLock::new(()));
    let arrivals = Arc::new(AtomicUsize::new(0));
    let state = (gate.clone(), arrivals.clone());
    let hold = async move || {
        let (gate, arrivals) = state;
        arrivals.fetch_add(1, SeqCst);
        drop(gate.read().await);
    };
    let slow = TlsServer::start(&world.certs, axum::Router::new().fallback(hold));
    intercept_creates(&world, slow.port);
    let closed = gate.blocking_write();
    arrivals.store(0, SeqCst);
    (0..CREATES_AT_ONCE).for_each(|index| drop(aws.add(&group_name(index), &[])));
    until("every turn is taken", || {
        arrivals.load(SeqCst) >= CREATES_AT_ONCE
    });

    aws.add("to-create", &[]);
    let new = aws.add("to-swap", &[]);
    until("the old one is gone", || world.find(&to_create).is_none());
    cancel(&world, "to-create");
    cancel(&world, "to-swap");
    drop(closed);
    until("both have ended", || {
        has_been_cancelled(&world, "to-create") && has_been_cancelled(&world, "to-swap")
    });
    assert_eq!(world.find(&to_create), None);
    // It was not deleted without a record, so it is still there for a new rebind, which reports its work.
    wait_for_event(&world, "to-swap", "Rebound", &[&new]);
}

#[test]
#[ignore = "needs make test"]
fn a_record_of_the_first_release_is_finished() {
    let aws = FakeAws::with_groups(1);
    let world = World::on_fake(&aws, REBINDING);
    let manifest = in_namespace(&opted_in(&by_tags("web", "app=svc-0000")), "default");
    let record = json!({
        "version": 1, "namespace": "default", "name": "web", "uid": "u-1", "resourceVersion": "1", "oldArn": "arn:old",
        "replacement": manifest, "managedFields": [],
    });
    let stored = json!({"metadata": {"labels": {"arnhook.dev/rebind-record": "true"}}, "data": {"record.json": record.to_string()}});
    world
        .create(&merged(
            &reference("v1", "ConfigMap", "arnhook", "arnhook-rebind-u-1"),
            stored,
        ))
        .admitted();
    wait_for_rebind(&world, &manifest, &aws.arn("svc-0000"));
}

#[test]
#[ignore = "needs make test"]
fn a_binding_with_the_longest_name_gets_its_events() {
    let aws = FakeAws::with_groups(1);
    let world = World::on_fake(&aws, REBINDING);
    // An Event's name is cut right after the dot.
    let name = format!("{}.{}", "a".repeat(235), "b".repeat(17));
    world
        .create(&opted_in(&by_name(&name, "svc-0000")))
        .admitted();
    wait_for_event(&world, &name, "Rebound", &[&aws.add("svc-0000", &[])]);
}

#[test]
#[ignore = "needs make test"]
fn of_two_leaders_the_slow_one_leaves_the_record_to_the_one_that_took_it_over() {
    let aws = FakeAws::start();
    let (world, manifest, new) = replaced(&aws);
    // The record is stored, but its writer has no answer yet.
    let tripwire = Tripwire::new(&world, 1, true);
    let slow = tripwire.catch_watcher(&world);
    let _second = start_watcher(&world, &world.url);
    until("the second has deleted it", || {
        is_being_deleted(&world, &manifest)
    });
    tripwire.released.store(true, SeqCst);
    until("the slow one has stopped", || {
        slow.process.log().contains("lost the Lease")
    });
    finalize(&world, &manifest);
    wait_for_rebind(&world, &manifest, &new);
}

#[test]
#[ignore = "needs make test"]
fn what_a_deploy_drops_before_the_managers_are_restored_is_removed() {
    const RESTORE_MANAGERS: usize = 4;
    let aws = FakeAws::with_groups(1);
    let world = World::on_fake(&aws, &["--aws-rate=200"]);
    let manifest = opted_in(&by_name("web", "svc-0000"));
    let extras = json!({"labels": {"dropped": "a"}, "annotations": {"dropped": "b"}});
    let apply = |object: &Value| world.kubectl_on(&["apply", "--server-side"], object).ok();
    apply(&merged(&manifest, json!({"metadata": extras})));
    let new = aws.add("svc-0000", &[]);
    let tripwire = Tripwire::new(&world, RESTORE_MANAGERS, false);
    let _watcher = tripwire.catch_watcher(&world);
    apply(&manifest);
    tripwire.released.store(true, SeqCst);
    let metadata = wait_for_rebind(&world, &manifest, &new)["metadata"].take();
    assert_eq!(
        (&metadata["labels"]["dropped"], &metadata["annotations"]),
        (&Value::Null, &manifest["metadata"]["annotations"])
    );
}
