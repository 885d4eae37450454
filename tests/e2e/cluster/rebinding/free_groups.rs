//! A rebind that no user asked for takes only a free group.

use serde_json::{Value, json};

use crate::rig::aws::fake::{FakeAws, Target};
use crate::rig::features::rebinding::{WEB, serving, stays, *};
use crate::rig::kubernetes::cluster::{Helm, reference};
use crate::rig::kubernetes::pod::Release;
use crate::rig::world::World;
use crate::rig::{
    CONTESTED, REBIND_TO, arn_of, assert_has, assert_lacks, by_name, by_tags, merged, until,
};

/// A group with the tags, in service on another load balancer.
fn add_holding(aws: &FakeAws, name: &str, target: &str) -> String {
    aws.add_with(name, |group| {
        group.tags = [("app".into(), "web".into())].into();
        group.targets = vec![Target::healthy(target)];
        group.load_balancers = vec!["green"];
        group.in_service = true;
    })
}

#[test]
#[ignore = "needs make test"]
fn a_binding_whose_stack_is_destroyed_stays_off_the_other_clusters_group_even_at_zero() {
    let aws = FakeAws::start();
    let (mut world, stored) = serving(&aws, &[REBINDING, &["--shutdown-delay=0s"]].concat());
    let theirs = add_holding(&aws, "theirs", "10.9.9.9");
    aws.delete("old");
    let note = wait_for_event(
        &world,
        "web",
        "TargetGroupAmbiguous",
        &["10.9.9.9", "\"green\"", &theirs],
    );
    assert_lacks(&note, &["kubectl", "delete the binding"]);
    let (_, row) = status_of(&world, "web");
    assert!(
        row["state"] == "Ambiguous"
            && row["reason"]
                .as_str()
                .unwrap()
                .contains("until you know whose group that is"),
        "{row}"
    );
    until("it is marked", || is_contested(&world, &stored));

    // Neither a deploy nor a restart makes it forget.
    world
        .replace(&opted_in(&by_tags("web", "app=web")))
        .admitted();
    world.stop();
    world.delete(&lease());
    aws.change("theirs", |group| group.targets.clear());
    world.start(REBINDING);
    wait_for_event(&world, "web", "TargetGroupAmbiguous", &["is empty now"]);
    stays(&world, &stored);

    request_rebind(&world, &stored, &theirs).admitted();
    assert_eq!(
        wait_for_rebind(&world, &stored, &theirs)["metadata"]["annotations"][REBIND_TO],
        Value::Null
    );
    until("the mark is gone", || !is_contested(&world, &stored));
}

#[test]
#[ignore = "needs make test"]
fn the_mark_is_set_while_both_stacks_still_serve() {
    let aws = FakeAws::start();
    let (world, stored) = serving(&aws, REBINDING);
    add_holding(&aws, "theirs", "10.9.9.9");
    until("it is marked", || is_contested(&world, &stored));
    aws.change("theirs", |group| group.targets.clear());
    aws.delete("old");
    wait_for_event(&world, "web", "TargetGroupAmbiguous", &["is empty now"]);
    stays(&world, &stored);
}

#[test]
#[ignore = "needs make test"]
fn with_the_charts_permissions_a_pod_or_a_node_of_this_cluster_makes_a_group_free() {
    let aws = FakeAws::start();
    let world = World::unregistered(&aws);
    let values =
        json!({"rebind": {"enabled": true}, "watch": {"interval": "200ms"}, "aws": {"rate": 400}});
    let release = Release::install(&world, Helm::V4, "arnhook", &values);
    let service = release.service();
    let _replicas = release.run(&service, 1);
    set_endpoint(&world, "10.0.0.1");
    let node = json!({"spec": {"providerID": "aws:///us-east-1a/i-01"}});
    world
        .create(&merged(&reference("v1", "Node", "", "node"), node))
        .admitted();
    for (name, target, target_type, vpc, is_free) in [
        ("pod", "10.0.0.1", "ip", "vpc-0a1b2c3d", true),
        ("node", "i-01", "instance", "vpc-0a1b2c3d", true),
        ("other-pod", "10.0.0.2", "ip", "vpc-0a1b2c3d", false),
        ("other-node", "i-02", "instance", "vpc-0a1b2c3d", false),
        ("same-address", "10.0.0.1", "ip", "vpc-0f0f0f0f", false),
    ] {
        aws.add(name, &[]);
        let stored = world.create(&opted_in(&by_name(name, name))).admitted();
        let new = aws.add_with(name, |group| {
            group.targets = vec![Target::healthy(target)];
            group.target_type = target_type;
            group.vpc = vpc;
        });
        if is_free {
            wait_for_rebind(&world, &stored, &new);
        } else {
            wait_for_event(&world, name, "TargetGroupAmbiguous", &[target, vpc]);
            until("it is marked", || is_contested(&world, &stored));
        }
    }
}

/// A binding that is terminating on its way from `old` to `new`, which holds its pod.
fn terminating(aws: &FakeAws) -> (World, Value, String) {
    let (world, stored) = serving(aws, REBINDING);
    refuse_swaps(&world);
    world.patch(&stored, with_finalizer(&json!({}))).admitted();
    set_endpoint(&world, "10.0.0.1");
    let new = add_holding(aws, "new", "10.0.0.1");
    aws.delete("old");
    until("it is being deleted", || is_being_deleted(&world, &stored));
    (world, stored, new)
}

#[test]
#[ignore = "needs make test"]
fn a_rebind_that_chooses_again_keeps_its_record_rather_than_take_another_clusters_group() {
    let aws = FakeAws::start();
    let (mut world, stored, _) = terminating(&aws);
    let theirs = add_holding(&aws, "theirs", "10.9.9.9");
    aws.delete("new");
    finalize(&world, &stored);
    let words = [
        "the old binding is gone",
        "10.9.9.9",
        &format!("spec.targetGroupARN: {theirs}"),
    ];
    wait_for_event(&world, "web", "RebindFailed", &words);

    world.stop();
    world.delete(&lease());
    aws.change("theirs", |group| group.targets.clear());
    world.start(REBINDING);
    wait_for_event(&world, "web", "RebindFailed", &["is empty now"]);
    assert_eq!((world.find(&stored), records(&world).len()), (None, 1));

    let applied = merged(
        &by_tags("web", "app=web"),
        json!({"spec": {"targetGroupARN": theirs}}),
    );
    world.create(&applied).admitted();
    wait_for_rebind(&world, &stored, &theirs);
}

#[test]
#[ignore = "needs make test"]
fn a_group_that_held_the_bindings_pod_stays_free_when_that_pod_is_replaced() {
    let aws = FakeAws::start();
    let (mut world, stored, new) = terminating(&aws);
    world.stop();
    world.delete(&lease());
    set_endpoint(&world, "10.0.0.2");
    finalize(&world, &stored);
    world.start(REBINDING);
    assert_eq!(
        wait_for_rebind(&world, &stored, &new)["metadata"]["annotations"][CONTESTED],
        Value::Null
    );
}

#[test]
#[ignore = "needs make test"]
fn a_binding_that_has_not_opted_in_gets_a_command_only_once_the_new_group_is_free() {
    let aws = FakeAws::start();
    let world = World::on_fake(
        &aws,
        &["--watch", "--watch-interval=200ms", "--aws-rate=200"],
    );
    aws.add("old", WEB);
    let stored = world.create(&by_tags("web", "app=web")).admitted();
    add_holding(&aws, "theirs", "10.9.9.9");
    aws.delete("old");
    let note = wait_for_event(&world, "web", "TargetGroupReplaced", &[arn_of(&stored)]);
    assert_has(&note, &["10.9.9.9", "Do not move the binding there"]);
    assert_lacks(&note, &["kubectl"]);
    aws.change("theirs", |group| group.targets.clear());
    world.run_command_in(&wait_for_event(
        &world,
        "web",
        "TargetGroupReplaced",
        &["delete the binding"],
    ));
    assert_eq!(world.find(&stored), None);
}

#[test]
#[ignore = "needs make test"]
fn a_retarget_waives_the_check_only_for_the_group_that_it_meant() {
    let aws = FakeAws::start();
    let world = World::on_fake(&aws, REBINDING);
    aws.add_in_service("old", &[("app", "old")]);
    let stored = world
        .create(&opted_in(&by_tags("web", "app=old")))
        .admitted();
    aws.add("meant", WEB);
    world
        .replace(&opted_in(&by_tags("web", "app=web")))
        .admitted();
    aws.delete("meant");
    add_holding(&aws, "theirs", "10.9.9.9");
    wait_for_event(&world, "web", "TargetGroupAmbiguous", &["10.9.9.9"]);
    stays(&world, &stored);

    let asked = aws.add_with("asked", |group| {
        group.tags = [("app".into(), "asked".into())].into();
        // With a healthy target, admission would already deny the retarget.
        group.targets = vec![Target {
            state: "unhealthy",
            ..Target::healthy("10.9.9.9")
        }];
        group.in_service = true;
    });
    world
        .replace(&opted_in(&by_tags("web", "app=asked")))
        .admitted();
    wait_for_rebind(&world, &stored, &asked);
}

#[test]
#[ignore = "needs make test"]
fn no_event_names_a_group_that_policy_hides() {
    let aws = FakeAws::start();
    let (mut world, stored) = serving(&aws, &[]);
    let policy = world.write(
        "policy.yaml",
        "rules: [{namespaces: [default], names: [old]}]",
    );
    aws.add_in_service("secret", WEB);
    aws.change("old", |group| group.tags.clear());
    world.start(&[REBINDING, &["--policy", policy.to_str().unwrap()]].concat());
    wait_for_event(
        &world,
        "web",
        "TargetGroupReplaced",
        &["policy does not let"],
    );
    aws.change("secret", |group| {
        group.targets = vec![Target::healthy("10.9.9.9")]
    });
    wait_for_event(
        &world,
        "web",
        "TargetGroupAmbiguous",
        &["policy does not let"],
    );
    stays(&world, &stored);
    assert_lacks(
        &json!(world.list("/api/v1/events")).to_string(),
        &["secret", "10.9.9.9"],
    );
}
