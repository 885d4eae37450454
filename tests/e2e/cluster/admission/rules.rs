//! The update table and the denial table, through the API server and the registration's conditions.

use serde_json::{Value, json};

use crate::rig::aws::fake::{FakeAws, Fault};
use crate::rig::controller::webhooks::{Controller, FINALIZER};
use crate::rig::kubernetes::cluster::{Cluster, Crd, on_both_crds};
use crate::rig::world::{World, store_unchecked};
use crate::rig::{ACCOUNT, NAME, REGION, arn_of, assert_has, binding, by_arn, by_name, merged};

fn world(crd: Crd, aws: &FakeAws) -> World {
    let cluster = Cluster::with_crd(crd);
    let controller = Controller::stand_in(&cluster);
    World::new(cluster, controller, &aws.url).registered(&["--aws-rate=200"])
}

fn spec(binding: &Value, changes: Value) -> Value {
    merged(binding, json!({"spec": changes}))
}

/// The binding `web` on the group `web`, and a second group.
struct Bound {
    web: String,
    other: String,
    manifest: Value,
    created: Value,
    world: World,
    aws: FakeAws,
}

fn bound(crd: Crd) -> Bound {
    let aws = FakeAws::start();
    let world = world(crd, &aws);
    let [web, other] = ["web", "other"].map(|name| aws.add(name, &[]));
    let manifest = by_name("web", "web");
    let created = world.create(&manifest).admitted();
    Bound {
        web,
        other,
        manifest,
        created,
        world,
        aws,
    }
}

fn kept(crd: Crd) {
    let Bound {
        web,
        other,
        manifest,
        created,
        world,
        aws,
    } = bound(crd);
    let is_kept = |update: &Value, calls: usize| {
        aws.take_calls();
        let stored = world.replace(update).admitted();
        assert_eq!(stored["spec"], created["spec"], "{update}");
        assert_eq!(aws.count("DescribeTargetGroups"), calls, "{update}");
    };

    // No ARN and no selector.
    world
        .replace(&binding("web", json!({}), json!({})))
        .denied(400, &["names no target group"]);
    // No selector and the same real ARN; the inferred fields come back.
    is_kept(&by_arn("web", &web), 0);
    // No selector and another real ARN: this one is the controller's to refuse, in its own words.
    let refused = world.patch(&manifest, json!({"spec": {"targetGroupARN": other}}));
    assert!(
        refused.makes_flux_delete() && refused.message.contains("elbv2.k8s.aws\" denied"),
        "{refused:?}"
    );
    // From a literal ARN to a selector takes a lookup; asking for the same again does not.
    is_kept(&manifest, 1);
    is_kept(&manifest, 0);
    is_kept(&by_name("web", " web\n"), 0);
    is_kept(
        &spec(
            &manifest,
            json!({"targetGroupARN": "web", "targetType": "ip"}),
        ),
        0,
    );

    // A binding keeps its ARN when its group is replaced.
    aws.add("web", &[]);
    is_kept(&manifest, 0);
}

fn denied_as_a_create(crd: Crd) {
    let Bound {
        other,
        manifest,
        created,
        world,
        aws: _aws,
        ..
    } = bound(crd);
    world
        .replace(&by_name("web", "wbe"))
        .denied(400, &["was not found", "Did you mean \"web\"?"]);
    world
        .replace(&spec(&manifest, json!({"targetType": "instance"})))
        .denied(400, &["\"instance\"", "has \"ip\""]);
    world
        .replace(&spec(&manifest, json!({"targetGroupARN": other})))
        .denied(400, &["the selectors disagree"]);
    world
        .replace(&spec(&manifest, json!({"targetGroupARN": 7})))
        .denied(400, &["must be a string"]);
    world
        .patch(&manifest, json!({"spec": {"targetType": ["ip"]}}))
        .denied(400, &["must be a string"]);
    world
        .patch(&manifest, json!({"spec": {"ipAddressType": "ipv6"}}))
        .denied(400, &["\"ipv6\"", "has \"ipv4\""]);
    world
        .patch(&manifest, json!({"spec": null}))
        .denied(400, &["has no spec"]);
    for text in [
        "is immutable",
        "an immutable field",
        "is\timmutable field",
        "IS  IMMUTABLE",
    ] {
        world
            .replace(&by_name("web", text))
            .denied(400, &["not a target group name"]);
    }
    let uid = &created["metadata"]["uid"];
    for denied in [
        by_name("web", "wbe"),
        by_name("web", "other"),
        spec(&manifest, json!({"targetType": "instance"})),
    ] {
        assert_has(
            &world.kubectl_on(&["apply", "--force"], &denied).failed(),
            &["arnhook.dev\" denied"],
        );
        assert_eq!(&world.get(&manifest)["metadata"]["uid"], uid);
    }
}

fn retargets(crd: Crd) {
    let Bound {
        web,
        other,
        manifest,
        world,
        aws,
        ..
    } = bound(crd);
    // Another group is a retarget, however the update is made and even if the new group is of another type.
    aws.change("other", |group| group.target_type = "instance");
    let ways_out = [
        "spec.targetGroupARN is immutable",
        &web,
        &other,
        "rename the binding",
        "delete it",
        "rebinding",
    ];
    world
        .replace(&by_name("web", "other"))
        .denied(400, &ways_out);
    world
        .replace(&by_arn("web", "other"))
        .denied(400, &ways_out);
    world.delete_and_wait(&manifest);
    world.create(&manifest).admitted();
    world
        .patch(
            &manifest,
            json!({"metadata": {"annotations": {NAME: "other"}}}),
        )
        .denied(400, &ways_out);
    // But not if the manifest itself would then be refused: a tool that deleted could not create it again.
    for verb in [
        &["apply"][..],
        &["apply", "--server-side", "--force-conflicts"],
    ] {
        for (given, words) in [
            (json!({"targetType": "ip"}), "has \"instance\""),
            (json!({"targetGroupARN": web}), "disagree"),
        ] {
            let error = world
                .kubectl_on(verb, &spec(&by_name("web", "other"), given))
                .failed();
            assert!(
                error.contains(words) && !error.contains("immutable"),
                "{error}"
            );
        }
    }
}

fn left_alone(crd: Crd) {
    let Bound {
        web,
        other,
        manifest,
        world,
        aws,
        ..
    } = bound(crd);
    // While it is being deleted nothing is denied, even with AWS down.
    world
        .patch(&manifest, json!({"metadata": {"finalizers": [FINALIZER]}}))
        .admitted();
    world.delete(&manifest).admitted();
    aws.set_fault(Some(Fault::ServerError));
    let deleting = world.patch(
        &manifest,
        json!({"metadata": {"annotations": {NAME: "no such"}}, "spec": {"targetGroupARN": null}}),
    );
    assert_eq!(deleting.arn(), web);
    aws.set_fault(None);

    // What the controller made never reaches us.
    let made = merged(
        &by_arn("made", &other),
        json!({"metadata": {"labels": {"ingress.k8s.aws/stack": "shop"}}}),
    );
    world.create(&made).admitted();
    let before = world.server().metric("arnhook_admissions_total", &[]);
    assert_eq!(
        world
            .patch(
                &made,
                json!({"metadata": {"labels": {"a": "b"}}, "spec": {"targetGroupProtocol": null}})
            )
            .arn(),
        other
    );
    if crd == Crd::New {
        // Nor does a binding that was stored with no ARN.
        let empty = binding("empty", json!({}), json!({"targetGroupName": "web"}));
        store_unchecked(&world, &empty);
        let before = world.server().metric("arnhook_admissions_total", &[]);
        assert_eq!(
            world
                .patch(&empty, json!({"spec": {"targetGroupName": "x"}}))
                .admitted()["spec"]["targetGroupARN"],
            Value::Null
        );
        assert_eq!(
            world.server().metric("arnhook_admissions_total", &[]),
            before
        );
    } else {
        assert_eq!(
            world.server().metric("arnhook_admissions_total", &[]),
            before
        );
    }
}

fn creates(crd: Crd) {
    let aws = FakeAws::start();
    let world = world(crd, &aws);
    let web = aws.add("web-prod", &[]);
    for name in [
        "Web-Prod2",
        "web-prod22",
        "web-prod3",
        "web-prod4",
        "function",
        "chain",
    ] {
        aws.add(name, &[]);
    }
    aws.change("function", |group| group.target_type = "lambda");
    aws.change("chain", |group| group.target_type = "alb");
    let place = format!("account {ACCOUNT}, region {REGION}");
    let misspelt = binding(
        "b",
        json!({"arnhook.io/target-group-name": "web-prod"}),
        json!({}),
    );

    for (object, words) in [
        (
            binding("b", json!({}), json!({})),
            vec!["names no target group", NAME],
        ),
        (by_arn("b", ""), vec!["names no target group"]),
        (
            misspelt,
            vec![
                "\"arnhook.io/target-group-name\" looks like a misspelling of arnhook.dev/target-group-name",
            ],
        ),
        (
            merged(&by_name("b", "web-prod"), json!({"spec": null})),
            vec!["has no spec"],
        ),
        (
            merged(&by_name("b", "web-prod"), json!({"spec": "text"})),
            vec!["has no spec"],
        ),
        (
            by_name("b", "web_prod"),
            vec!["\"web_prod\"", "only letters, digits and hyphens"],
        ),
        (
            by_name("b", "{{ .Values.group }}"),
            vec!["unrendered template"],
        ),
        (by_arn("b", "${GROUP}"), vec!["unrendered template"]),
        (by_name("b", &web), vec!["an ARN given as a name"]),
        (
            by_arn("b", &web.replace("targetgroup/", "loadbalancer/app/")),
            vec!["not a target group's ARN", "load balancer's"],
        ),
        (
            spec(
                &by_name("b", "web-prod"),
                json!({"targetGroupARN": "chain"}),
            ),
            vec!["disagree", "\"web-prod\"", "\"chain\""],
        ),
        (
            spec(&by_name("b", "chain"), json!({"targetGroupARN": web})),
            vec!["disagree", "\"chain\"", &web],
        ),
        (
            by_name("b", "function"),
            vec!["\"lambda\"", "cannot hold pods or nodes", &place],
        ),
        (
            by_name("b", "chain"),
            vec!["\"alb\"", "cannot hold pods or nodes"],
        ),
        (
            spec(&by_name("b", "web-prod"), json!({"targetType": "instance"})),
            vec!["is \"instance\"", "has \"ip\"", &place],
        ),
        (
            by_name("b", "web-prod2"),
            vec![
                &place,
                "Did you mean \"Web-Prod2\", \"web-prod\" or \"web-prod22\"?",
                "seconds ago",
            ],
        ),
    ] {
        let (dry, real) = (
            world.dry_run(&object).denied(400, &words),
            world.create(&object).denied(400, &words),
        );
        assert_eq!(dry, real);
    }
}

fn literals(crd: Crd) {
    let aws = FakeAws::start();
    let world = world(crd, &aws);
    let web = aws.add("web-prod", &[]);
    aws.take_calls();
    assert_eq!(
        world.dry_run(&by_arn("b", &web)).admitted()["spec"],
        by_arn("b", &web)["spec"]
    );
    assert_eq!(world.dry_run(&by_arn("b", &format!("{web}\n"))).arn(), web);
    let unknown = world.dry_run(&merged(
        &by_arn("b", &web),
        json!({"metadata": {"annotations": {"arnhook.dev/rebnd": "true"}}}),
    ));
    assert_has(
        &unknown.warnings.concat(),
        &["\"arnhook.dev/rebnd\"; the nearest known one is arnhook.dev/rebind"],
    );
    let named = world.dry_run(&spec(
        &by_arn("b", &web),
        json!({"targetGroupName": "chain"}),
    ));
    assert_eq!(
        named.warnings.concat().contains("the ARN wins"),
        crd == Crd::New
    );
    assert_eq!(
        (arn_of(&named.admitted()), aws.take_calls().len()),
        (web.as_str(), 0)
    );
    if crd == Crd::Old {
        world
            .dry_run(&binding(
                "b",
                json!({}),
                json!({"targetGroupName": "web-prod"}),
            ))
            .denied(400, &["older than controller v2.11"]);
    }
}

#[test]
#[ignore = "needs make test"]
fn a_failure_of_aws_is_denied_with_its_code_and_its_cause() {
    let aws = FakeAws::start();
    let world = world(Crd::New, &aws);
    aws.add("web-prod", &[]);
    let place = format!("account {ACCOUNT}, region {REGION}");
    aws.state().forbidden_actions.insert("DescribeTargetGroups");
    let identity = format!("arn:aws:sts::{ACCOUNT}:assumed-role/arnhook/pod");
    world.create(&by_name("b", "web-prod")).denied(
        403,
        &[
            "elasticloadbalancing:DescribeTargetGroups",
            &identity,
            &place,
        ],
    );
    aws.state().forbidden_actions.clear();
    for (fault, words) in [
        (Fault::ServerError, "HTTP 500"),
        (Fault::Hang, "too slow"),
        (Fault::Throttle, "throttled"),
    ] {
        aws.set_fault(Some(fault));
        world
            .create(&by_name("b", "web-prod"))
            .denied(503, &["\"web-prod\"", &place, words, "a retry is safe"]);
    }
}

on_both_crds! {
    an_update_that_asks_for_the_same_keeps_the_arn => kept;
    an_update_is_denied_as_a_create_would_be_and_never_in_words_that_delete => denied_as_a_create;
    an_update_to_another_group_is_a_retarget => retargets;
    what_is_being_deleted_or_is_the_controllers_is_left_alone => left_alone;
    a_literal_arn_takes_no_lookup_and_may_get_a_warning => literals;
    every_denial_has_its_code_and_its_words => creates;
}

#[test]
#[ignore = "needs make test"]
fn the_gitops_guide_warns_of_the_typo_on_which_flux_deletes() {
    let aws = FakeAws::with_groups(1);
    let world = World::on_fake(&aws, &[]);
    let stored = world.create(&by_name("web", "svc-0000")).admitted();
    let refused = world.patch(&stored, json!({"spec": {"targetGroupProtocol": "HTPP"}}));
    assert!(
        refused.makes_flux_delete() && !refused.message.contains("webhook"),
        "{refused:?}"
    );
    let guide = std::fs::read_to_string(crate::rig::repo("docs/guides/gitops.md")).unwrap();
    assert_has(
        &guide,
        &[
            "Flux also deletes the binding",
            "`targetGroupProtocol: HTPP`",
        ],
    );
}
