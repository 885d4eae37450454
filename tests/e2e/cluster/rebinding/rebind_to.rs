//! `arnhook.dev/rebind-to`: what a request waives, and what still stops it.

use serde_json::{Value, json};

use crate::rig::arnhook::run_on;
use crate::rig::aws::fake::FakeAws;
use crate::rig::features::rebinding::{WEB, serving, *};
use crate::rig::features::references::annotated;
use crate::rig::kubernetes::cluster::Helm;
use crate::rig::kubernetes::pod::Release;
use crate::rig::world::World;
use crate::rig::{
    REBIND_TO, REGION, arn_of, assert_has, assert_lacks, auto_mode, by_arn, by_name, by_tags,
    merged, until,
};

#[test]
#[ignore = "needs make test"]
fn a_request_needs_no_opt_in_no_sweep_and_no_room_under_the_limit() {
    let aws = FakeAws::start();
    let world = World::on_fake(
        &aws,
        &["--rebind", "--rebind-limit=1", "--watch-interval=1h"],
    );
    let first = aws.add_in_service("first", WEB);
    let manifest = with_finalizer(&by_tags("web", "app=web"));
    world.create(&manifest).admitted();
    let second = aws.add_in_service("second", WEB);

    request_rebind(&world, &manifest, &second).admitted();
    until("it is being deleted", || {
        is_being_deleted(&world, &manifest)
    });
    world
        .patch(&manifest, json!({"spec": {"serviceRef": {"port": 81}}}))
        .denied(503, &["would be lost"]);
    request_rebind(&world, &manifest, &first).denied(503, &["would be lost"]);
    finalize(&world, &manifest);
    let new = wait_for_rebind(&world, &manifest, &second);
    assert_eq!(
        new["metadata"]["annotations"],
        manifest["metadata"]["annotations"]
    );

    request_rebind(&world, &manifest, &first).admitted();
    wait_for_rebind(&world, &manifest, &first);
}

#[test]
#[ignore = "needs make test"]
fn a_request_settles_a_canary_and_one_for_the_bound_group_does_nothing() {
    let aws = FakeAws::start();
    let (world, stored) = serving(&aws, REBINDING);
    request_rebind(&world, &stored, arn_of(&stored)).admitted();
    let canary = aws.add_in_service("canary", WEB);
    let note = wait_for_event(&world, "web", "TargetGroupAmbiguous", &["Nothing is down"]);
    assert_lacks(&note, &["kubectl"]);
    assert_eq!(
        world.get(&stored)["metadata"]["uid"],
        stored["metadata"]["uid"]
    );
    assert_eq!(world.events("web", "RebindFailed"), [""; 0]);
    request_rebind(&world, &stored, &canary).admitted();
    wait_for_rebind(&world, &stored, &canary);
}

#[test]
#[ignore = "needs make test"]
fn a_request_that_is_refused_says_why_and_is_removed() {
    let aws = FakeAws::start();
    let world = World::unregistered(&aws);
    world.install_auto_mode();
    let policy = json!({"rules": [{"namespaces": ["default"], "names": ["*-1", "*-2", "made"]}]});
    let values = json!({"rebind": {"enabled": true}, "aws": {"rate": 400}, "policy": policy});
    let release = Release::install(&world, Helm::V4, "arnhook", &values);
    let service = release.service();
    let _replicas = release.run(&service, 1);

    let refuses = |manifest: &Value, asked: &str, words: &str| {
        let before = world.get(manifest);
        request_rebind(&world, manifest, asked).admitted();
        let name = manifest["metadata"]["name"].as_str().unwrap();
        wait_for_event(
            &world,
            name,
            "RebindFailed",
            &["Nothing was deleted", asked, words],
        );
        until("the request is removed", || {
            world.get(manifest)["metadata"]["annotations"][REBIND_TO].is_null()
        });
        assert_eq!(
            world.get(manifest)["metadata"]["uid"],
            before["metadata"]["uid"]
        );
    };
    // A binding on the group APP-1, and the ARN of APP-2, which matches too.
    let bind = |app: &str, shape: &dyn Fn(&Value) -> Value| {
        aws.add_in_service(&format!("{app}-1"), &[("app", app)]);
        let manifest = shape(&by_tags(app, &format!("app={app}")));
        world.create(&manifest).admitted();
        (
            manifest,
            aws.add_in_service(&format!("{app}-2"), &[("app", app)]),
        )
    };
    let (web, other) = bind("web", &Value::clone);
    refuses(&web, "web-2", "not a target group's ARN");
    refuses(
        &web,
        &other.replace(REGION, "eu-west-1"),
        "a rebind cannot leave that",
    );
    refuses(
        &web,
        &aws.add_in_service("stranger-1", &[]),
        "not one of those that the selector matches",
    );
    refuses(&web, &aws.add("idle-1", WEB), "the new one is not");
    refuses(
        &web,
        &aws.add_in_service("secret", WEB),
        "policy does not let",
    );
    world.create(&by_arn("holder", &other)).admitted();
    refuses(&web, &other, "already bound to holder");

    let (auto, other) = bind("auto", &auto_mode);
    refuses(&auto, &other, "on EKS Auto Mode");
    let (held, other) = bind("held", &|binding| {
        merged(
            binding,
            json!({"metadata": {"finalizers": ["example.com/hold"]}}),
        )
    });
    refuses(&held, &other, "example.com/hold");
    let made = merged(
        &by_arn("made", &aws.add("made", &[])),
        json!({"metadata": {"labels": {"service.k8s.aws/stack-name": "web"}}}),
    );
    world.create(&made).admitted();
    refuses(
        &made,
        &aws.add("made", &[]),
        "the controller made this binding",
    );
}

#[test]
fn check_warns_that_a_request_does_not_belong_in_a_chart() {
    let aws = FakeAws::with_groups(1);
    let binding = annotated(
        &by_name("web", "svc-0000"),
        json!({REBIND_TO: aws.arn("svc-0000")}),
    );
    assert_has(
        &run_on(&aws.url, &["check"], &[binding]).ok(),
        &["does not belong in a chart"],
    );
}

#[test]
#[ignore = "needs make test"]
fn a_request_cannot_be_left_for_later_while_arnhook_is_down() {
    let aws = FakeAws::start();
    let (mut world, stored) = serving(&aws, &[]);
    world.stop();
    assert_has(
        &request_rebind(&world, &stored, &aws.add("other", WEB)).message,
        &["failed calling webhook"],
    );
}

#[test]
#[ignore = "needs make test"]
fn the_log_names_the_user_who_asked_for_a_rebind_or_retargeted() {
    let aws = FakeAws::start();
    let (world, stored) = serving(&aws, REBINDING);
    let (canary, api) = (
        aws.add_in_service("canary", WEB),
        aws.add_in_service("api", &[("app", "api")]),
    );
    request_rebind(&world, &stored, &canary).admitted();
    wait_for_rebind(&world, &stored, &canary);
    let retarget = json!({"metadata": {"annotations": {crate::rig::TAGS: "app=api"}}});
    world.patch(&stored, retarget).admitted();
    for (message, to) in [
        ("a user asked for a rebind", canary),
        ("a user retargeted a binding", api),
    ] {
        let log = world.server().process.log_with(1, message);
        let line = log.lines().find(|line| line.contains(message)).unwrap();
        assert_has(line, &[r#""user":"admin""#, r#""name":"web""#, &to]);
    }
}
