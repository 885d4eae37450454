//! Rebinding: what the new binding holds, and which bindings are left alone.

use serde_json::json;

use crate::rig::aws::fake::FakeAws;
use crate::rig::controller::webhooks::FINALIZER;
use crate::rig::features::rebinding::*;
use crate::rig::kubernetes::cluster::Helm;
use crate::rig::kubernetes::pod::Release;
use crate::rig::world::World;
use crate::rig::{
    NAME, REBIND, assert_has, auto_mode, binding, by_arn, by_name, by_tags, merged, until,
};

#[test]
#[ignore = "needs make test"]
fn the_new_binding_is_the_old_one_on_the_new_group() {
    let aws = FakeAws::start();
    let world = World::unregistered(&aws);
    refuse_swaps(&world);
    let values = json!({"rebind": {"enabled": true, "limit": 50}, "watch": {"interval": "200ms"}, "aws": {"rate": 400}});
    let release = Release::install(&world, Helm::V4, "arnhook", &values);
    let service = release.service();
    let replicas = release.run(&service, 2);

    // With nothing to look at, there are no sweeps to count.
    world
        .create(&by_arn("bystander", &aws.add("bystander", &[])))
        .admitted();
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
        until("it is being deleted", || {
            is_being_deleted(&world, &manifest)
        });
        let watcher = replicas
            .iter()
            .find(|replica| replica.metric("arnhook_sweeps_total", &[]) > 0.0);
        watcher.unwrap().let_sweeps_pass("bindings", 3);
        assert_eq!(
            world.get(&manifest)["metadata"]["finalizers"],
            json!([FINALIZER]),
            "the finalizer is never stripped"
        );
        assert_eq!(records(&world).len(), 1);
        world
            .patch(&manifest, json!({"metadata": {"finalizers": null}}))
            .admitted();

        let new = wait_for_rebind(&world, &manifest, &arn);
        assert_eq!(
            new["spec"],
            merged(
                &old["spec"],
                json!({"targetGroupARN": arn, "targetGroupProtocol": "HTTPS"})
            )
        );
        assert_eq!(
            new["metadata"]["annotations"],
            merged(
                &old["metadata"]["annotations"],
                json!({"elbv2.k8s.aws/checkpoint": null})
            )
        );
        for field in ["labels", "ownerReferences", "managedFields"] {
            assert_eq!(new["metadata"][field], old["metadata"][field], "{field}");
        }
        assert_has(&world.events(name, "Rebound").concat(), &[&arn]);
        world
            .helm_app(
                helm,
                &["upgrade"],
                name,
                &merged(&values, json!({"port": 81})),
            )
            .ok();
        assert_eq!(
            world.get(&manifest)["spec"],
            merged(&new["spec"], json!({"serviceRef": {"port": 81}}))
        );
        world.helm(helm, &["uninstall", name]).ok();
        assert_eq!(world.find(&manifest), None);
    }
}

#[test]
#[ignore = "needs make test"]
fn every_selector_follows_its_group_and_a_literal_arn_is_warned_about() {
    let aws = FakeAws::start();
    let world = World::on_fake(&aws, REBINDING);
    let [literal, ..] = ["literal", "in-arn", "field"].map(|name| aws.add(name, &[]));
    aws.add("tf-1", &[("app", "web")]);
    let field = binding("field", json!({}), json!({"targetGroupName": "field"}));
    let [literal, in_arn, field, tagged] = [
        by_arn("literal", &literal),
        by_arn("in-arn", "in-arn"),
        field,
        by_tags("tagged", "app=web"),
    ]
    .map(|m| opted_in(&m));
    assert_has(
        &world.create(&literal).warnings.concat(),
        &["will differ from the stored ARN"],
    );
    world
        .dry_run(&merged(
            &literal,
            json!({"spec": {"targetGroupName": "field"}}),
        ))
        .denied(400, &["disagree"]);
    [&in_arn, &field, &tagged]
        .into_iter()
        .for_each(|manifest| drop(world.kubectl_on(&["apply"], manifest).ok()));
    aws.add("second", &[]);
    world
        .replace(&opted_in(&by_arn("in-arn", "second")))
        .denied(400, &["is immutable"]);
    for (manifest, name) in [
        (&literal, "literal"),
        (&in_arn, "in-arn"),
        (&field, "field"),
    ] {
        wait_for_rebind(&world, manifest, &aws.add(name, &[]));
    }
    let arn = aws.add("tf-2", &[("app", "web")]);
    aws.delete("tf-1");
    wait_for_rebind(&world, &tagged, &arn);
}

#[test]
#[ignore = "needs make test"]
fn a_retarget_is_kept_and_then_carried_out() {
    let aws = FakeAws::start();
    let world = World::on_fake(&aws, REBINDING);
    let [_, second] = ["first", "second"].map(|name| aws.add(name, &[]));
    aws.change("second", |group| group.target_type = "instance");
    let moving = opted_in(&by_name("moving", "first"));
    world.kubectl_on(&["apply"], &moving).ok();
    world
        .kubectl_on(&["apply"], &opted_in(&by_name("moving", "second")))
        .ok();
    assert_eq!(
        wait_for_rebind(&world, &moving, &second)["spec"]["targetType"],
        "instance"
    );
    assert_has(
        &world
            .kubectl_on(&["apply"], &opted_in(&by_name("moving", "second")))
            .ok(),
        &["unchanged"],
    );
}

#[test]
#[ignore = "needs make test"]
fn nothing_is_deleted_unless_it_is_asked_for_and_safe() {
    let aws = FakeAws::start();
    let mut world = World::on_fake(&aws, &["--aws-rate=200"]);
    world.install_auto_mode();
    for name in [
        "plain",
        "auto",
        "made",
        "missing",
        "unusable",
        "leaving",
        "forbidden",
        "held",
    ] {
        aws.add(name, &[("app", name)]);
    }
    aws.add("tf-1", &[("app", "web")]);
    let labelled = json!({"metadata": {"labels": {"service.k8s.aws/stack-name": "web"}}});
    let leaving = merged(
        &opted_in(&by_name("leaving", "leaving")),
        json!({"metadata": {"finalizers": [FINALIZER]}}),
    );
    let manifests = [
        by_name("plain", "plain"),
        auto_mode(&opted_in(&by_name("auto", "auto"))),
        merged(&by_arn("made", &aws.arn("made")), labelled),
        opted_in(&by_name("missing", "missing")),
        merged(
            &opted_in(&by_name("held", "held")),
            json!({"metadata": {"finalizers": ["example.com/hold"]}}),
        ),
        opted_in(&by_name("unusable", "unusable")),
        opted_in(&by_tags("ambiguous", "app=web")),
        opted_in(&by_tags("forbidden", "app=forbidden")),
    ];
    let stored = manifests
        .each_ref()
        .map(|manifest| world.create(manifest).admitted());
    assert_has(
        &world.create(&leaving).warnings.concat(),
        &["runs without --rebind"],
    );
    world
        .patch(
            &leaving,
            json!({"metadata": {"annotations": {NAME: "plain"}}}),
        )
        .denied(400, &["is immutable"]);
    world.delete(&leaving).admitted();

    ["missing", "tf-1", "forbidden"]
        .into_iter()
        .for_each(|name| aws.delete(name));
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
    let policy = world.write(
        "policy.yaml",
        "rules: [{namespaces: [default], names: [unusable, held, 'many-*']}]",
    );
    world.start(&[REBINDING, &["--policy", policy.to_str().unwrap()]].concat());
    until("each has failed", || {
        ["unusable", "forbidden", "held"]
            .iter()
            .all(|name| !world.events(name, "RebindFailed").is_empty())
    });
    world
        .patch(&leaving, json!({"metadata": {"finalizers": null}}))
        .admitted();
    world.server().let_sweeps_pass("bindings", 20);
    assert_eq!(
        manifests.each_ref().map(|manifest| world.get(manifest)),
        stored
    );
    assert_eq!((world.find(&leaving), records(&world).len()), (None, 0));
    for (name, words) in [
        ("unusable", "cannot hold pods"),
        ("forbidden", "policy does not let"),
        ("held", "example.com/hold"),
    ] {
        let events = world.events(name, "RebindFailed");
        assert!(
            events.len() == 1
                && events[0].contains("Nothing was deleted")
                && events[0].contains(words),
            "{events:?}"
        );
    }
    assert_has(
        &world.events("forbidden", "TargetGroupReplaced").concat(),
        &["now matches another group"],
    );
}

#[test]
#[ignore = "needs make test"]
fn an_upgrade_while_the_old_binding_terminates_is_refused_or_ends_up_in_the_new_one() {
    let aws = FakeAws::start();
    let world = World::on_fake(&aws, REBINDING);
    refuse_swaps(&world);
    for (helm, name) in [(Helm::V3, "three"), (Helm::V4, "four")] {
        aws.add(name, &[]);
        let (manifest, values) = (
            by_name(name, name),
            json!({"annotations": {NAME: name, REBIND: "true"}}),
        );
        world.helm_app(helm, &["install"], name, &values).ok();
        world
            .patch(&manifest, json!({"metadata": {"finalizers": [FINALIZER]}}))
            .admitted();
        let arn = aws.add(name, &[]);
        until("it is being deleted", || {
            is_being_deleted(&world, &manifest)
        });

        let upgrade = || {
            world.helm_app(
                helm,
                &["upgrade"],
                name,
                &merged(&values, json!({"port": 81})),
            )
        };
        assert_has(&upgrade().failed(), &["this change would be lost"]);
        world
            .patch(&manifest, json!({"spec": {"serviceRef": {"port": 82}}}))
            .denied(503, &["retry once the old"]);
        world
            .patch(
                &manifest,
                json!({"metadata": {"annotations": {NAME: "other"}}}),
            )
            .denied(503, &["would be lost"]);
        world
            .patch(
                &manifest,
                json!({"metadata": {"labels": {"a": "b"}, "finalizers": null}}),
            )
            .denied(503, &["lost"]);
        world
            .patch(
                &manifest,
                json!({"metadata": {"labels": {"late": "change"}}}),
            )
            .admitted();
        finalize(&world, &manifest);
        assert_eq!(
            wait_for_rebind(&world, &manifest, &arn)["metadata"]["labels"]["late"],
            "change"
        );
        upgrade().ok();
        assert_eq!(world.get(&manifest)["spec"]["serviceRef"]["port"], 81);
    }
}

#[test]
#[ignore = "needs make test"]
fn a_field_of_the_manifest_is_never_rewritten() {
    let aws = FakeAws::start();
    let world = World::on_fake(&aws, REBINDING);
    aws.add("old", &[("app", "web")]);
    let manifest = |kind: &str| {
        merged(
            &opted_in(&by_tags("web", "app=web")),
            json!({"spec": {"targetType": kind}}),
        )
    };
    world.kubectl_on(&["apply"], &manifest("ip")).ok();
    let stored = world.get(&manifest("ip"));
    let new = aws.add("new", &[("app", "web")]);
    aws.change("new", |group| group.target_type = "instance");
    aws.delete("old");
    wait_for_event(
        &world,
        "web",
        "RebindFailed",
        &["Nothing was deleted", "sets spec.targetType to \"ip\""],
    );
    assert_eq!(world.get(&stored), stored);

    // Doing what the Event says is enough.
    world.kubectl_on(&["apply"], &manifest("instance")).ok();
    assert_eq!(
        wait_for_rebind(&world, &stored, &new)["spec"]["targetType"],
        "instance"
    );
    assert_has(
        &world.kubectl_on(&["apply"], &manifest("instance")).ok(),
        &["unchanged"],
    );
}

#[test]
#[ignore = "needs make test"]
fn a_retarget_that_a_foreign_finalizer_would_block_is_denied() {
    let aws = FakeAws::with_groups(2);
    let world = World::on_fake(&aws, REBINDING);
    let held = merged(
        &opted_in(&by_name("web", "svc-0000")),
        json!({"metadata": {"finalizers": ["example.com/hold"]}}),
    );
    assert_has(
        &world.create(&held).warnings.concat(),
        &["has no effect: the finalizer \"example.com/hold\""],
    );
    world
        .patch(
            &held,
            json!({"metadata": {"annotations": {NAME: "svc-0001"}}}),
        )
        .denied(
            400,
            &[
                "is immutable",
                "cannot rebind the binding: the finalizer \"example.com/hold\"",
            ],
        );
}

#[test]
#[ignore = "needs make test"]
fn a_first_selector_that_means_another_live_group_is_denied_without_the_words_that_delete() {
    let aws = FakeAws::with_groups(2);
    let world = World::on_fake(&aws, REBINDING);
    world
        .kubectl_on(&["apply"], &by_arn("web", &aws.arn("svc-0000")))
        .ok();
    for slip in [
        by_name("web", "svc-0001"),
        opted_in(&by_tags("web", "app=svc-0001")),
    ] {
        world.replace(&slip).denied(
            400,
            &[
                "its first selector",
                &aws.arn("svc-0000"),
                &aws.arn("svc-0001"),
            ],
        );
    }
    aws.delete("svc-0000");
    world
        .replace(&by_name("web", "svc-0001"))
        .denied(400, &["is immutable"]);
}

#[test]
#[ignore = "needs make test"]
fn two_bindings_that_share_a_group_both_follow_it() {
    let aws = FakeAws::start();
    let world = World::on_fake(&aws, REBINDING);
    aws.add_in_service("old", &[("app", "web")]);
    let shared = |name| {
        merged(
            &opted_in(&by_tags(name, "app=web")),
            json!({"spec": {"multiClusterTargetGroup": true}}),
        )
    };
    ["one", "two"]
        .into_iter()
        .for_each(|name| drop(world.create(&shared(name)).admitted()));
    let new = aws.add("new", &[("app", "web")]);
    aws.change("new", |group| {
        group.targets = vec![crate::rig::aws::fake::Target::healthy("10.9.9.9")]
    });
    aws.move_listener("old", "new");
    ["one", "two"]
        .into_iter()
        .for_each(|name| drop(wait_for_rebind(&world, &shared(name), &new)));
}

#[test]
#[ignore = "needs make test"]
fn of_two_bindings_that_come_to_mean_one_group_the_second_is_not_deleted() {
    let aws = FakeAws::start();
    let world = World::on_fake(&aws, REBINDING);
    let stored = ["one", "two"].map(|name| {
        aws.add(name, &[(name, "x")]);
        world
            .create(&opted_in(&by_tags(name, &format!("{name}=x"))))
            .admitted()
    });
    let merged_group = aws.add("both", &[("one", "x"), ("two", "x")]);
    aws.state().groups.retain(|group| group.name == "both");
    let failures = || {
        ["one", "two"]
            .map(|name| world.events(name, "RebindFailed"))
            .concat()
    };
    until("one is refused", || !failures().is_empty());
    assert_has(&failures()[0], &["Nothing was deleted", "already bound to"]);
    let now = stored.each_ref().map(|binding| world.get(binding));
    assert_eq!(
        now.iter()
            .filter(|binding| binding["spec"]["targetGroupARN"] == merged_group)
            .count(),
        1
    );
    assert_eq!(
        now.iter()
            .filter(|binding| stored.contains(binding))
            .count(),
        1
    );
}
