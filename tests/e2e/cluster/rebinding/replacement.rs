//! A group is replaced: when the binding follows, when it waits, and what it is told.

use serde_json::{Value, json};

use crate::rig::aws::fake::{FakeAws, Target, group_name};
use crate::rig::features::rebinding::{WEB, serving, stays, *};
use crate::rig::world::World;
use crate::rig::{
    NAME, REBIND_TO, TAGS, arn_of, assert_has, assert_lacks, by_name, by_tags, merged, until,
};

#[test]
#[ignore = "needs make test"]
fn more_groups_than_the_limit_are_replaced_at_once_and_none_waits() {
    let aws = FakeAws::with_groups(14);
    let world = World::on_fake(&aws, REBINDING);
    let names = || (0..14).map(group_name);
    let manifest = |name: &str| opted_in(&by_tags(name, &format!("app={name}")));
    names().for_each(|name| drop(world.create(&manifest(&name)).admitted()));
    let arns: Vec<String> = names()
        .map(|name| aws.add_in_service(&format!("new-{name}"), &[("app", &name)]))
        .collect();
    names().for_each(|name| aws.delete(&name));
    names()
        .zip(arns)
        .for_each(|(name, arn)| drop(wait_for_rebind(&world, &manifest(&name), &arn)));
    assert_eq!(
        world
            .server()
            .metric("arnhook_rebinds_total", &["deferred"]),
        0.0
    );
}

#[test]
#[ignore = "needs make test"]
fn a_replacement_and_its_revert_are_each_followed_without_a_sweep() {
    let aws = FakeAws::start();
    let (world, stored) = serving(&aws, &["--rebind", "--watch-interval=1h"]);
    until("it has swept", || {
        world.server().metric("arnhook_bindings", &["Current"]) == 1.0
    });
    for (from, to) in [("old", "new"), ("new", "reverted")] {
        let arn = aws.add(to, WEB);
        aws.move_listener(from, to);
        aws.delete(from);
        wait_for_rebind(&world, &stored, &arn);
    }
    assert_lacks(
        &world.events("web", "TargetGroupReplaced").concat(),
        &["--rebind"],
    );
}

#[test]
#[ignore = "needs make test"]
fn the_binding_follows_the_listener_though_the_old_group_is_never_destroyed() {
    let aws = FakeAws::start();
    let (world, stored) = serving(&aws, REBINDING);
    // The first is empty, and the second was prefilled.
    for (from, to, targets) in [
        ("old", "new", vec![]),
        ("new", "newer", vec![Target::healthy("10.0.0.1")]),
    ] {
        let (arn, before) = (aws.add(to, WEB), world.get(&stored));
        aws.change(to, |group| group.targets = targets);
        aws.change(from, |group| {
            group.targets = vec![Target::healthy("10.0.0.1")]
        });
        stays(&world, &before);
        aws.move_listener(from, to);
        wait_for_rebind(&world, &stored, &arn);
    }
    assert_eq!(status_of(&world, "web").0, 0);
}

#[test]
#[ignore = "needs make test"]
fn a_group_that_may_be_another_clusters_is_not_taken_while_the_old_one_lingers() {
    let aws = FakeAws::start();
    let (world, stored) = serving(&aws, REBINDING);
    let new = aws.add("new", WEB);
    aws.change("new", |group| {
        group.targets = vec![Target::healthy("10.9.9.9")]
    });
    aws.move_listener("old", "new");
    wait_for_event(
        &world,
        "web",
        "TargetGroupAmbiguous",
        &["may be another cluster's"],
    );
    stays(&world, &stored);
    aws.change("new", |group| {
        group.targets.push(Target::healthy("10.0.0.1"))
    });
    wait_for_rebind(&world, &stored, &new);
}

#[test]
#[ignore = "needs make test"]
fn without_the_permission_to_read_targets_it_says_so_and_follows_once_it_has_it() {
    let aws = FakeAws::start();
    let (world, stored) = serving(&aws, REBINDING);
    aws.state().forbidden_actions.insert("DescribeTargetHealth");
    let new = aws.add("new", WEB);
    aws.move_listener("old", "new");
    wait_for_event(
        &world,
        "web",
        "TargetGroupAmbiguous",
        &["AWS refused elasticloadbalancing:DescribeTargetHealth"],
    );
    aws.delete("old");
    stays(&world, &stored);
    assert_eq!(
        world.get(&stored),
        stored,
        "what cannot be read marks nothing"
    );
    aws.state().forbidden_actions.clear();
    wait_for_rebind(&world, &stored, &new);
}

#[test]
#[ignore = "needs make test"]
fn a_canary_between_two_groups_is_ambiguous_and_a_real_arn_picks_one() {
    let aws = FakeAws::start();
    let (world, stored) = serving(&aws, REBINDING);
    aws.add("idle", WEB);
    let canary = aws.add_in_service("canary", WEB);
    wait_for_event(
        &world,
        "web",
        "TargetGroupAmbiguous",
        &["several target groups with those tags are in service"],
    );
    until("it is named", || {
        world.server().metric(
            "arnhook_stale_binding",
            &[r#"namespace="default",name="web",state="Ambiguous""#],
        ) == 1.0
    });
    assert_eq!(status_of(&world, "web").1["state"], "Ambiguous");
    stays(&world, &stored);

    let second = by_tags("second", "app=web");
    world
        .dry_run(&second)
        .denied(400, &["3 groups", "In service: \"canary\" and \"old\"."]);
    assert_eq!(
        world
            .dry_run(&merged(
                &second,
                json!({"spec": {"targetGroupARN": canary}})
            ))
            .arn(),
        canary
    );
    let stranger = json!({"spec": {"targetGroupARN": aws.add("stranger", &[])}});
    world
        .dry_run(&merged(&second, stranger))
        .denied(400, &["is ambiguous"]);

    aws.delete("canary");
    until("it is no longer named", || {
        world.server().metric("arnhook_stale_binding", &[]) == 0.0
    });
}

#[test]
#[ignore = "needs make test"]
fn tags_that_move_off_a_live_group_wait_until_it_leaves_service() {
    let aws = FakeAws::start();
    let (world, stored) = serving(&aws, REBINDING);
    let idle = aws.add("idle", WEB);
    aws.change("old", |group| group.tags.clear());
    let words = [
        "the tags have moved",
        "until that group leaves service",
        "Nothing is down",
    ];
    assert_lacks(
        &wait_for_event(&world, "web", "RebindDeferred", &words),
        &["kubectl"],
    );
    assert_has(
        status_of(&world, "web").1["reason"].as_str().unwrap(),
        &[
            "the binding's current target group still takes traffic",
            "Nothing is down",
        ],
    );
    aws.change("idle", |group| group.in_service = true);
    stays(&world, &stored);
    assert_eq!(world.events("web", "Rebound").len(), 0);
    assert_eq!(
        world
            .server()
            .metric("arnhook_rebinds_total", &["deferred"]),
        world.events("web", "RebindDeferred").len() as f64,
        "a wait is counted when it begins, and not at each look"
    );
    aws.change("old", |group| group.in_service = false);
    wait_for_rebind(&world, &stored, &idle);
}

#[test]
#[ignore = "needs make test"]
fn a_retarget_off_a_live_group_waits_until_the_new_one_is_in_service() {
    let aws = FakeAws::start();
    let (world, stored) = serving(&aws, REBINDING);
    let api = aws.add("api", &[("app", "api")]);
    let reply = world.patch(
        &stored,
        json!({"metadata": {"annotations": {TAGS: "app=api"}}}),
    );
    assert_has(
        &reply.warnings.concat(),
        &["will recreate it", "once that group is in service"],
    );
    wait_for_event(
        &world,
        "web",
        "RebindDeferred",
        &["until a load balancer uses the new group"],
    );
    world
        .replace(&opted_in(&by_tags("web", "app=api")))
        .admitted();
    stays(&world, &stored);
    aws.change("api", |group| group.in_service = true);
    assert_eq!(
        wait_for_rebind(&world, &stored, &api)["metadata"]["annotations"]["arnhook.dev/retarget"],
        Value::Null
    );
}

#[test]
#[ignore = "needs make test"]
fn retargets_between_live_groups_keep_to_the_limit_and_the_cooldown_until_an_outage_begins() {
    let aws = FakeAws::start();
    let world = World::on_fake(
        &aws,
        &["--rebind", "--rebind-limit=1", "--watch-interval=1m"],
    );
    let [_, _, c, _, e] = ["a", "b", "c", "d", "e"].map(|name| aws.add_in_service(name, &[]));
    let [first, second] =
        [("first", "a"), ("second", "b")].map(|(name, group)| opted_in(&by_name(name, group)));
    [&first, &second]
        .into_iter()
        .for_each(|manifest| drop(world.create(manifest).admitted()));
    let retarget = |manifest, to: &str| {
        world
            .patch(manifest, json!({"metadata": {"annotations": {NAME: to}}}))
            .admitted()
    };
    retarget(&first, "c");
    wait_for_rebind(&world, &first, &c);

    retarget(&first, "d");
    retarget(&second, "e");
    wait_for_event(
        &world,
        "first",
        "RebindDeferred",
        &["rebound a short time ago", "waits until 20"],
    );
    let note = wait_for_event(
        &world,
        "second",
        "RebindDeferred",
        &["rebind.limit", "waits until 20", "To move it now"],
    );
    assert_has(
        status_of(&world, "second").1["reason"].as_str().unwrap(),
        &[
            "rebind.limit",
            &format!("run: arnhook rebind default/second --to {e}"),
        ],
    );
    assert_has(&note, &[&format!("{REBIND_TO}={e}")]);
    aws.move_listener("b", "e");
    wait_for_rebind(&world, &second, &e);
    assert_eq!(arn_of(&world.get(&first)), c);
}

#[test]
#[ignore = "needs make test"]
fn the_watcher_assumes_no_role_that_the_policy_refuses() {
    let aws = FakeAws::start();
    let mut world = World::on_fake(&aws, &[]);
    aws.add_in("111122223333", "far", &[]);
    let role = json!({"spec": {"iamRoleArnToAssume": aws.trust("111122223333", None)}});
    world
        .create(&merged(&opted_in(&by_name("far", "far")), role))
        .admitted();
    let policy = world.write("policy.yaml", "rules: [{namespaces: [default]}]");
    aws.take_calls();
    world.start(&[REBINDING, &["--policy", policy.to_str().unwrap()]].concat());

    let words = "policy does not let namespace \"default\" use role";
    wait_for_event(&world, "far", "RoleNotAllowed", &[words]);
    until("it is Unknown", || {
        world.server().metric("arnhook_bindings", &["Unknown"]) == 1.0
    });
    let status = crate::rig::process::run(
        world
            .arnhook_command()
            .arg("status")
            .arg("--policy")
            .arg(&policy),
    );
    assert_has(&status.stdout, &["Unknown", words]);
    assert_eq!(aws.count("AssumeRole"), 0);
}

#[test]
#[ignore = "needs make test"]
fn a_group_that_is_tagged_after_it_was_made_is_found_when_it_enters_service() {
    let aws = FakeAws::with_groups(90);
    let (world, stored) = serving(&aws, &["--rebind", "--watch-interval=1h", "--aws-rate=200"]);
    until("it has swept", || {
        world.server().metric("arnhook_bindings", &["Current"]) == 1.0
    });
    let (before, new) = (aws.count("DescribeTags"), aws.add("new", &[]));
    until("its lack of tags has been read", || {
        aws.count("DescribeTags") > before
    });
    aws.change("new", |group| {
        group.tags = [("app".into(), "web".into())].into()
    });
    aws.move_listener("old", "new");
    aws.delete("old");
    wait_for_rebind(&world, &stored, &new);
    assert_eq!(world.events("web", "TargetGroupMissing"), [""; 0]);
}

#[test]
#[ignore = "needs make test"]
fn a_rebind_onto_another_target_type_says_that_the_service_cannot_fill_it() {
    let aws = FakeAws::start();
    let world = World::on_fake(&aws, REBINDING);
    aws.add("web", &[]);
    let service = json!({"spec": {"ports": [{"port": 80}]}});
    world
        .create(&crate::rig::merged(
            &crate::rig::features::references::service("web"),
            service,
        ))
        .admitted();
    world
        .create(&opted_in(&crate::rig::by_name("web", "web")))
        .admitted();
    aws.add_with("web", |group| group.target_type = "instance");
    wait_for_event(
        &world,
        "web",
        "Rebound",
        &["Service \"web\" is of the type \"ClusterIP\""],
    );
}
