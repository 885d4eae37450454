//! A rebind that waits while the new group holds the pods, and the swap that spares them the controller's teardown.

use std::sync::atomic::Ordering::SeqCst;

use serde_json::{Value, json};

use crate::rig::aws::fake::{FakeAws, Target};
use crate::rig::controller::webhooks::FINALIZER;
use crate::rig::features::rebinding::*;
use crate::rig::features::references::{ALLOW_FROM, annotated};
use crate::rig::process::run;
use crate::rig::world::World;
use crate::rig::{arn_of, assert_has, assert_lacks, by_tags, until};

const POD: &str = "10.0.0.1";

/// A binding that has the controller's finalizer and a rule, on the group `APP-old`.
fn deploy(aws: &FakeAws, world: &World, app: &str) -> Value {
    aws.add_in_service(&format!("{app}-old"), &[("app", app)]);
    let manifest = with_finalizer(&opted_in(&by_tags(app, &format!("app={app}"))));
    world
        .create(&annotated(&manifest, json!({ALLOW_FROM: "8080"})))
        .admitted()
}

/// Moves the listener to `APP-new`, which holds the pod in `state`.
fn replace(aws: &FakeAws, app: &str, state: &'static str) -> String {
    let new = aws.add_with(&format!("{app}-new"), |group| {
        group.tags = [("app".into(), app.into())].into();
        group.targets = vec![Target {
            state,
            ..Target::healthy(POD)
        }];
    });
    aws.move_listener(&format!("{app}-old"), &format!("{app}-new"));
    new
}

fn pass_checks(aws: &FakeAws, app: &str) {
    aws.change(&format!("{app}-new"), |group| {
        group.targets[0].state = "healthy"
    });
}

/// As the controller reports a reconcile.
fn reconcile(world: &World, name: &str) {
    let status = r#"{"status": {"observedGeneration": 1}}"#;
    world
        .kubectl(&[
            "patch",
            "targetgroupbindings.elbv2.k8s.aws",
            name,
            "--subresource=status",
            "--type=merge",
            "-p",
            status,
        ])
        .ok();
}

fn wait_until_on(world: &World, binding: &Value, arn: &str) {
    until("it holds the new group", || {
        world
            .find(binding)
            .is_some_and(|found| arn_of(&found) == arn)
    });
}

#[test]
#[ignore = "needs make test"]
fn it_waits_for_health_checks_without_an_alert_and_then_swaps() {
    let aws = FakeAws::start();
    let world = World::on_fake(&aws, REBINDING);
    set_endpoint(&world, POD);
    let binding = deploy(&aws, &world, "web");
    let new = replace(&aws, "web", "initial");
    wait_for_event(&world, "web", "RebindDeferred", &["first health checks"]);
    until("it is Waiting, and nothing else", || {
        let count = |labels: &[&str]| world.server().metric("arnhook_stale_binding", labels);
        (
            count(&["Waiting"]),
            count(&[]),
            world.server().metric("arnhook_bindings", &["Replaced"]),
        ) == (1.0, 1.0, 0.0)
    });
    assert!(
        status_of(&world, "web").1["reason"]
            .as_str()
            .unwrap()
            .contains("first health checks")
    );
    let page = run(world.arnhook_command().args(["status", "web"])).stdout;
    assert_has(&page, &["Do not move the binding by hand"]);
    assert_lacks(&page, &["arnhook rebind"]);
    let unconfirmed = run(world.arnhook_command().args(["rebind", "web"]));
    assert_has(
        &(unconfirmed.stdout + &unconfirmed.stderr),
        &["is waiting", "not confirmed"],
    );
    assert_eq!(
        (world.get(&binding), records(&world).len()),
        (binding.clone(), 0)
    );
    aws.delete("web-old");
    pass_checks(&aws, "web");
    // Nobody here would take the finalizer off a binding that is terminating.
    wait_until_on(&world, &binding, &new);
}

#[test]
#[ignore = "needs make test"]
fn the_wait_ends_when_it_would_cost_traffic_or_a_user_asks_and_a_listener_that_moves_back_keeps_the_binding()
 {
    let aws = FakeAws::start();
    let mut world = World::on_fake(&aws, REBINDING);
    set_endpoint(&world, POD);
    let waiting = |world: &World, app: &str| {
        let binding = deploy(&aws, world, app);
        let new = replace(&aws, app, "initial");
        wait_for_event(world, app, "RebindDeferred", &["first health checks"]);
        (binding, new)
    };
    let is_deleted = |world: &World, binding: &Value| {
        until("it is being deleted", || is_being_deleted(world, binding))
    };

    let (back, _) = waiting(&world, "back");
    aws.move_listener("back-new", "back-old");
    aws.change("back-new", |group| group.targets[0].state = "unused");
    let (asked, new) = waiting(&world, "asked");
    world
        .patch(
            &asked,
            json!({"metadata": {"annotations": {"arnhook.dev/rebind-to": new}}}),
        )
        .admitted();
    is_deleted(&world, &asked);

    let other_rule = deploy(&aws, &world, "rule");
    aws.state()
        .load_balancers
        .insert("other", vec!["sg-0000000000000000b"]);
    aws.add_with("rule-new", |group| {
        group.tags = [("app".into(), "rule".into())].into();
        group.targets = vec![Target {
            state: "initial",
            ..Target::healthy(POD)
        }];
        group.load_balancers = vec!["other"];
    });
    aws.move_listener("rule-old", "rule-new");
    is_deleted(&world, &other_rule);
    assert_eq!(world.events("rule", "RebindDeferred"), [""; 0]);

    let (rollout, _) = waiting(&world, "rollout");
    set_endpoint(&world, "10.0.0.2");
    is_deleted(&world, &rollout);

    set_endpoint(&world, POD);
    world.stop();
    world.delete(&lease());
    world.start(&[REBINDING, &["--rebind-wait=2s"]].concat());
    is_deleted(&world, &waiting(&world, "slow").0);
    assert_eq!(world.get(&back)["metadata"]["uid"], back["metadata"]["uid"]);
    assert!(!is_being_deleted(&world, &back));
}

#[test]
#[ignore = "needs make test"]
fn bindings_with_rules_swap_one_at_a_time_each_once_the_last_is_reconciled() {
    let aws = FakeAws::start();
    let world = World::on_fake(&aws, REBINDING);
    set_endpoint(&world, POD);
    let [first, second] = ["first", "second"].map(|app| deploy(&aws, &world, app));
    let replace_and_destroy = |app: &str| {
        let new = replace(&aws, app, "healthy");
        aws.delete(&format!("{app}-old"));
        new
    };
    wait_until_on(&world, &first, &replace_and_destroy("first"));
    let new = replace_and_destroy("second");
    wait_for_event(
        &world,
        "second",
        "RebindDeferred",
        &["other bindings' rebinds"],
    );
    assert_eq!(world.get(&second), second);
    reconcile(&world, "first");
    wait_until_on(&world, &second, &new);
}

#[test]
#[ignore = "needs make test"]
fn a_crash_or_a_lost_race_between_the_steps_of_a_swap_loses_nothing() {
    // The dry run and the record come first.
    const FINALIZER_OFF: usize = 2;
    const DELETE: usize = 3;
    let aws = FakeAws::start();
    let world = World::on_fake(&aws, &["--aws-rate=200"]);
    let manifest = with_finalizer(&opted_in(&by_tags("web", "app=web")));
    let set_up = || {
        aws.add("web", &[("app", "web")]);
        world.delete(&manifest);
        world.create(&manifest).admitted();
        aws.add("web", &[("app", "web")])
    };
    for write in FINALIZER_OFF..=DELETE + 1 {
        for went_through in [false, true] {
            let arn = set_up();
            drop(Tripwire::new(&world, write, went_through).catch_watcher(&world));
            let _successor = start_watcher(&world, &world.url);
            wait_for_rebind(&world, &manifest, &arn);
        }
    }

    // The controller puts its finalizer back before the delete.
    let arn = set_up();
    let tripwire = Tripwire::new(&world, DELETE, false);
    let watcher = tripwire.catch_watcher(&world);
    world
        .patch(&manifest, json!({"metadata": {"finalizers": [FINALIZER]}}))
        .admitted();
    tripwire.released.store(true, SeqCst);
    wait_for_rebind(&world, &manifest, &arn);
    drop(watcher);

    // A dead leader's delete may yet land, so the record outlasts a successor that cannot go on.
    set_up();
    drop(Tripwire::new(&world, DELETE, false).catch_watcher(&world));
    aws.delete("web");
    let _successor = start_watcher(&world, &world.url);
    wait_for_event(&world, "web", "RebindFailed", &["keeps trying"]);
    world.delete(&manifest);
    wait_for_rebind(&world, &manifest, &aws.add("web", &[("app", "web")]));
}

#[test]
#[ignore = "needs make test"]
fn an_ambiguous_binding_says_whether_its_own_group_is_in_service() {
    let aws = FakeAws::start();
    let world = World::on_fake(&aws, REBINDING);
    deploy(&aws, &world, "web");
    for name in ["canary", "other"] {
        aws.add_in_service(name, &[("app", "web")]);
    }
    for is_in_service in [true, false] {
        aws.change("web-old", |group| group.in_service = is_in_service);
        until("the label says so", || {
            world.server().metric(
                "arnhook_stale_binding",
                &["Ambiguous", &is_in_service.to_string()],
            ) == 1.0
        });
    }
}

#[test]
#[ignore = "needs make test"]
fn unhealthy_pods_hold_the_rebind_beyond_its_wait_until_one_passes_or_a_pod_is_lacking() {
    let aws = FakeAws::start();
    let world = World::on_fake(&aws, &[REBINDING, &["--rebind-wait=1ms"]].concat());
    set_endpoint(&world, POD);
    let [corrected, rollout] = ["corrected", "rollout"].map(|app| {
        let binding = deploy(&aws, &world, app);
        replace(&aws, app, "unhealthy");
        wait_for_event(
            &world,
            app,
            "RebindDeferred",
            &["unhealthy", "Target.Timeout"],
        );
        binding
    });
    until("both raise the alert", || {
        world
            .server()
            .metric("arnhook_stale_binding", &["Replaced"])
            == 2.0
    });
    pass_checks(&aws, "corrected");
    until("it goes on", || is_being_deleted(&world, &corrected));
    assert_eq!(world.get(&rollout), rollout);
    set_endpoint(&world, "10.0.0.2");
    until("it goes on", || is_being_deleted(&world, &rollout));
}

#[test]
#[ignore = "needs make test"]
fn neither_unused_targets_nor_a_failed_read_end_the_wait() {
    let aws = FakeAws::start();
    let world = World::on_fake(&aws, REBINDING);
    set_endpoint(&world, POD);
    let binding = deploy(&aws, &world, "web");
    replace(&aws, "web", "unused");
    wait_for_event(&world, "web", "RebindDeferred", &["first health checks"]);
    aws.state().forbidden_actions.insert("DescribeTargetHealth");
    let polls = || world.requests_for("endpointslices", "LIST");
    let before = polls();
    until("it has looked three more times", || polls() >= before + 3.0);
    assert_eq!(world.get(&binding), binding);
    aws.state().forbidden_actions.clear();
    aws.delete("web-old");
    pass_checks(&aws, "web");
    wait_until_on(&world, &binding, &aws.arn("web-new"));
}

/// The state machine's table has the length of this wait.
#[test]
#[ignore = "needs make test"]
fn a_binding_with_a_rule_waits_for_the_old_groups_deletion() {
    let aws = FakeAws::start();
    let world = World::on_fake(&aws, REBINDING);
    set_endpoint(&world, POD);
    deploy(&aws, &world, "web");
    replace(&aws, "web", "healthy");
    wait_for_event(
        &world,
        "web",
        "RebindDeferred",
        &["the old group's deletion"],
    );
}

#[test]
#[ignore = "needs make test"]
fn a_group_that_another_cluster_takes_during_the_wait_is_left_to_it() {
    let aws = FakeAws::start();
    let world = World::on_fake(&aws, REBINDING);
    set_endpoint(&world, POD);
    let binding = deploy(&aws, &world, "web");
    replace(&aws, "web", "initial");
    wait_for_event(&world, "web", "RebindDeferred", &["first health checks"]);
    aws.change("web-new", |group| {
        group.targets = vec![Target::healthy("10.9.9.9")]
    });
    wait_for_event(&world, "web", "TargetGroupAmbiguous", &["10.9.9.9"]);
    assert!(!is_being_deleted(&world, &binding));
    assert_eq!(records(&world).len(), 0);
}

#[test]
#[ignore = "needs make test"]
fn another_clusters_group_contests_a_binding_even_while_it_is_out_of_service() {
    let aws = FakeAws::start();
    let world = World::on_fake(&aws, REBINDING);
    set_endpoint(&world, POD);
    let binding = deploy(&aws, &world, "web");
    aws.add_with("theirs", |group| {
        group.tags = [("app".into(), "web".into())].into();
        group.targets = vec![Target {
            state: "unused",
            ..Target::healthy("10.9.9.9")
        }];
    });
    until("it is marked", || is_contested(&world, &binding));
    aws.change("theirs", |group| group.targets.clear());
    world.server().let_sweeps_pass("bindings", 3);
    aws.delete("web-old");
    wait_for_event(&world, "web", "TargetGroupAmbiguous", &["is empty now"]);
    assert_eq!(arn_of(&world.get(&binding)), arn_of(&binding));
}
