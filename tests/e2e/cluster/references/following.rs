//! Watching certificates and security groups, and following them.

use serde_json::{Value, json};

use crate::rig::aws::fake::{FakeAws, Fault, SECURITY_GROUP};
use crate::rig::features::rebinding::{REBINDING, opted_in, wait_for_event, wait_for_rebind};
use crate::rig::features::references::{count_becomes, *};
use crate::rig::kubernetes::cluster::{Helm, path, reference, registration};
use crate::rig::kubernetes::pod::Release;
use crate::rig::process::run;
use crate::rig::world::World;
use crate::rig::{assert_has, assert_lacks, by_name, merged, until};

const WATCH: &[&str] = &["--watch", "--watch-interval=200ms", "--aws-rate=500"];
const APPLY: &[&str] = &["apply", "--server-side"];

#[test]
#[ignore = "needs make test"]
fn a_stale_value_gets_one_event_a_row_and_a_count_and_is_left_as_it_is() {
    let aws = FakeAws::start();
    let world = World::on_fake(&aws, WATCH);
    let [old, api] = ["shop.com", "api.com"].map(|domain| aws.add_certificate(domain));
    aws.add_in_service("rule", &[]);
    let shop = by_domains(&ingress("shop"), "shop.com");
    for object in [
        &shop,
        &by_domains(&service("api"), "api.com"),
        &allowing("rule", "80"),
        &service("plain"),
    ] {
        world.create(object).admitted();
    }
    count_becomes(world.server(), &["Current"], 3.0);
    assert_has(
        &run(world.arnhook_command().arg("status")).ok(),
        &["Ingress/shop", "TargetGroupBinding/rule"],
    );

    let new = aws.add_certificate("shop.com");
    aws.delete_certificate(&api);
    aws.state().load_balancers.insert("shop", vec!["sg-0b"]);
    let note = wait_for_event(&world, "shop", "CertificateReplaced", &[&old, &new]);
    wait_for_event(
        &world,
        "api",
        "CertificateMissing",
        &["no usable certificate covers \"api.com\""],
    );
    wait_for_event(
        &world,
        "rule",
        "SecurityGroupsChanged",
        &["sg-0b", SECURITY_GROUP],
    );
    aws.set_fault(Some(Fault::ServerError));
    count_becomes(world.server(), &["Unknown"], 3.0);
    aws.set_fault(None);
    count_becomes(world.server(), &["Ingress", "Replaced"], 1.0);
    world.server().let_sweeps_pass("references", 4);
    assert_eq!(world.events("shop", "CertificateReplaced").len(), 1);

    let status = run(world.arnhook_command().args(["status", "-o", "json"]));
    let row = &status.json()["references"][0];
    assert_eq!(
        (status.code, &row["state"], &row["held"], &row["current"]),
        (1, &json!("Replaced"), &json!([old]), &json!([new]))
    );
    world.run_command_in(&note);
    assert_eq!(certificates_of(&world.get(&shop)), new);
}

#[test]
#[ignore = "needs make test"]
fn the_watcher_calls_neither_acm_nor_for_load_balancers_until_something_asks() {
    let aws = FakeAws::with_groups(1);
    let world = World::on_fake(&aws, WATCH);
    for object in [
        ingress("plain"),
        service("plain"),
        by_name("web", "svc-0000"),
    ] {
        world.create(&object).admitted();
    }
    world.server().let_sweeps_pass("bindings", 5);
    assert_eq!(
        (aws.count_acm(), aws.count("DescribeLoadBalancers")),
        (0, 0)
    );
}

fn following_values() -> Value {
    json!({"follow": {"enabled": true}, "watch": {"interval": "200ms"}, "aws": {"rate": 500}})
}

#[test]
#[ignore = "needs make test"]
fn following_fills_in_the_new_value_without_owning_it_and_never_follows_to_nothing_or_over_a_manifest()
 {
    let aws = FakeAws::start();
    let world = World::unregistered(&aws);
    let release = Release::install(&world, Helm::V4, "arnhook", &following_values());
    let balancer = release.service();
    let replicas = release.run(&balancer, 1);
    let [old, gone] = ["shop.com", "gone.com"].map(|domain| aws.add_certificate(domain));
    aws.add_in_service("rule", &[]);
    let followers =
        [ingress("shop"), service("shop")].map(|object| by_domains(&object, "shop.com"));
    let pinned = annotated(
        &by_domains(&ingress("pinned"), "shop.com"),
        json!({certificate_field(&followers[0]): old}),
    );
    let (orphan, binding) = (
        by_domains(&ingress("orphan"), "gone.com"),
        allowing("rule", "80"),
    );
    for object in followers.iter().chain([&pinned, &orphan, &binding]) {
        world.kubectl_on(APPLY, object).ok();
    }
    count_becomes(&replicas[0], &["Current"], 5.0);

    let new = aws.add_certificate("shop.com");
    aws.delete_certificate(&gone);
    aws.state().load_balancers.insert("shop", vec!["sg-0b"]);
    until("the rule has followed", || {
        world.get(&binding)["spec"]["networking"] == rule(&["sg-0b"], 80)
    });
    for object in &followers {
        until("the certificate has followed", || {
            certificates_of(&world.get(object)) == new
        });
        world.kubectl_on(APPLY, object).ok();
        assert_eq!(certificates_of(&world.get(object)), new);
    }
    wait_for_event(
        &world,
        "pinned",
        "CertificateReplaced",
        &["The manifest sets that value itself"],
    );
    replicas[0].let_sweeps_pass("references", 6);
    assert_eq!(
        [&pinned, &orphan].map(|object| certificates_of(&world.get(object)).to_owned()),
        [old.clone(), gone]
    );
    assert_eq!(replicas[0].metric("arnhook_follows_total", &[]), 3.0);
    assert_lacks(&replicas[0].process.log(), &["forbidden"]);

    // A rollback to the literal value would conflict if the watcher owned the field.
    let literal = annotated(
        &ingress("shop"),
        json!({certificate_field(&followers[0]): old}),
    );
    world.kubectl_on(APPLY, &literal).ok();
    assert_eq!(certificates_of(&world.get(&literal)), old);
}

#[test]
#[ignore = "needs make test"]
fn arnhooks_service_account_can_change_nothing_but_the_certificate() {
    let aws = FakeAws::start();
    let world = World::unregistered(&aws);
    world.install_certificate_crds();
    let release = Release::install(&world, Helm::V4, "arnhook", &following_values());
    let balancer = release.service();
    let _replicas = release.run(&balancer, 1);
    aws.add_certificate("shop.com");
    let token = release.token();
    let patch = |object: &Value, changes: Value| {
        let request = world
            .client
            .patch(format!("{}{}?dryRun=All", world.url, path(object)))
            .bearer_auth(&token);
        world.send(
            request
                .header("content-type", "application/merge-patch+json")
                .body(changes.to_string()),
        )
    };
    let refresh = json!({"metadata": {"annotations": {FOLLOWED: "1"}}});
    for (make, spec) in [
        (
            ingress as fn(&str) -> Value,
            json!({"ingressClassName": "other"}),
        ),
        (service, json!({"publishNotReadyAddresses": true})),
        (class_params, json!({"scheme": "internet-facing"})),
        (auto_mode_class_params, json!({"scheme": null})),
        (configuration, json!({"scheme": "internet-facing"})),
        (
            configuration,
            json!({"listenerConfigurations": [{"protocolPort": "HTTPS:443"}]}),
        ),
        (
            configuration,
            json!({"listenerConfigurations": [{"protocolPort": "HTTPS:443", "sslPolicy": "old"}, {"protocolPort": "HTTP:80"}]}),
        ),
    ] {
        let [ours, other] = [by_domains(&make("shop"), "shop.com"), make("other")];
        for object in [&ours, &other] {
            world.kubectl_on(APPLY, object).ok();
        }
        until("the policy is in force", || {
            patch(&other, refresh.clone()).code == 403
        });
        patch(&ours, refresh.clone()).admitted();
        for changes in [
            json!({"spec": spec}),
            json!({"metadata": {"labels": {"a": "b"}}}),
            json!({"metadata": {"finalizers": ["example.com/hold"]}}),
            json!({"metadata": {"annotations": {"a": "b"}}}),
            json!({"metadata": {"annotations": {DOMAINS: null}}}),
        ] {
            patch(&ours, changes).denied(403, &["arnhook may only refresh the certificate"]);
        }
    }
}

#[test]
#[ignore = "needs make test"]
fn a_rebind_keeps_the_rule_until_the_new_group_is_in_service() {
    let aws = FakeAws::start();
    let world = World::on_fake(&aws, &[REBINDING, &["--follow"]].concat());
    aws.add_in_service("web", &[]);
    let binding = opted_in(&allowing("web", "80"));
    world.kubectl_on(APPLY, &binding).ok();
    let rebound = wait_for_rebind(&world, &binding, &aws.add("web", &[]));
    assert_eq!(rebound["spec"]["networking"], rule(&[SECURITY_GROUP], 80));
    aws.state().load_balancers.insert("edge", vec!["sg-0b"]);
    aws.change("web", |group| {
        (group.load_balancers, group.in_service) = (vec!["edge"], true)
    });
    until("the rule has followed", || {
        world.get(&binding)["spec"]["networking"] == rule(&["sg-0b"], 80)
    });
}

#[test]
#[ignore = "needs make test"]
fn doctor_fails_for_a_missing_permission_only_once_something_needs_it() {
    let aws = FakeAws::start();
    let world = World::on_fake(&aws, &["--aws-rate=500"]);
    aws.add_certificate("shop.com");
    aws.add_in_service("web", &[]);
    let doctor = || {
        run(world
            .arnhook_command()
            .args(["doctor", "--target-group=web"]))
    };
    assert_has(
        &doctor().ok(),
        &[
            "lookups of certificates work",
            "security groups can be read",
        ],
    );
    let resources = "--resource=ingresses,services,targetgroupbindings.elbv2.k8s.aws";
    world
        .kubectl(&[
            "create",
            "clusterrole",
            "creator",
            "--verb=create",
            resources,
        ])
        .ok();
    let cannot_list = world.add_user("creator", &["clusterrolebinding", "--clusterrole=creator"]);
    for (action, user) in [
        ("ListCertificates", by_domains(&ingress("shop"), "shop.com")),
        ("DescribeLoadBalancers", allowing("web", "80")),
    ] {
        aws.state().forbidden_actions = [action].into();
        // The server reuses its last read for some seconds.
        until("doctor has a note", || {
            let output = doctor().ok();
            output.contains("any that asks will be denied") && output.contains(action)
        });
        aws.state().forbidden_actions.clear();
        world.create(&user).admitted();
        aws.state().forbidden_actions = [action].into();
        until("doctor fails", || doctor().code == 1);
        assert_has(&doctor().stdout, &[action, "iam-policy.json"]);

        // A list that is forbidden does not show that nothing needs the permission.
        let output = run(world
            .arnhook_command()
            .env("KUBECONFIG", &cannot_list)
            .args(["doctor", "--target-group=web"]));
        assert_has(&output.stdout, &[action, "iam-policy.json"]);
        assert_eq!(output.code, 1, "{}", output.stdout);
    }
}

#[test]
#[ignore = "needs make test"]
fn ports_that_changed_while_arnhook_was_uninstalled_are_stale_until_the_next_update() {
    let aws = FakeAws::start();
    let world = World::on_fake(&aws, &[]);
    aws.add_in_service("web", &[]);
    world.kubectl_on(APPLY, &allowing("web", "80")).ok();
    let ours = world.get(&registration("Mutating", "00-arnhook"));
    world.delete(&ours).admitted();
    until("arnhook is not called", || {
        !world
            .dry_run(&by_name("probe", ""))
            .message
            .contains("arnhook")
    });
    let binding = allowing("web", "81");
    world.kubectl_on(APPLY, &binding).ok();
    world
        .create(&merged(
            &ours,
            json!({"metadata": {"resourceVersion": null}}),
        ))
        .admitted();
    world.wait_for_webhook();

    let status = || run(world.arnhook_command().arg("status"));
    assert_has(
        &status().stdout,
        &["Replaced", "opens \"80\", but", "gives \"81\""],
    );
    aws.take_calls();
    let updated = world
        .patch(&binding, json!({"metadata": {"labels": {"deploy": "2"}}}))
        .admitted();
    assert_eq!(
        (&updated["spec"]["networking"], aws.take_calls().len()),
        (&rule(&[SECURITY_GROUP], 81), 0)
    );
    status().ok();
}

#[test]
#[ignore = "needs make test"]
fn a_patch_that_is_refused_or_changes_nothing_is_a_failure_that_is_reported_and_tried_ever_less_often()
 {
    let aws = FakeAws::start();
    let world = World::on_fake(&aws, &[WATCH, &["--follow"]].concat());
    let follows = |result: &str| world.server().metric("arnhook_follows_total", &[result]);
    let _ = ["a.com", "b.com"].map(|domain| aws.add_certificate(domain));
    let [frozen, _] = [
        by_domains(&ingress("frozen"), "a.com"),
        by_domains(&service("api"), "b.com"),
    ]
    .map(|object| world.create(&object).admitted());
    let rules = json!([{"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["UPDATE"], "resources": ["ingresses"]}]);
    let freeze = [
        ("ValidatingAdmissionPolicy", json!({"matchConstraints": {"resourceRules": rules}, "validations": [{"expression": "false", "message": "a change freeze is on"}]})),
        ("ValidatingAdmissionPolicyBinding", json!({"policyName": "freeze", "validationActions": ["Deny"]})),
    ]
    .map(|(kind, spec)| merged(&reference("admissionregistration.k8s.io/v1", kind, "", "freeze"), json!({"spec": spec})));
    for object in &freeze {
        world.kubectl_on(&["create"], object).ok();
    }
    until("the policy is in force", || {
        world.patch(&frozen, json!({})).code != 200
    });

    let new = aws.add_certificate("a.com");
    wait_for_event(&world, "frozen", "FollowFailed", &["a change freeze is on"]);
    world.server().let_sweeps_pass("references", 16);
    assert!(
        (1.0..=6.0).contains(&follows("failed")),
        "{} in 16 sweeps",
        follows("failed")
    );
    assert_eq!(world.events("frozen", "FollowFailed").len(), 1);
    assert_lacks(
        &world.events("frozen", "CertificateReplaced").concat(),
        &["is filling"],
    );
    world.kubectl_on(&["delete"], &freeze[1]).ok();
    until("it has followed", || {
        certificates_of(&world.get(&frozen)) == new
    });

    world
        .delete(&registration("Mutating", "00-arnhook"))
        .admitted();
    until("arnhook is not called", || {
        !world
            .dry_run(&by_name("probe", ""))
            .message
            .contains("arnhook")
    });
    aws.add_certificate("b.com");
    wait_for_event(
        &world,
        "api",
        "FollowFailed",
        &["changed nothing", "arnhook doctor"],
    );
    assert_eq!(follows("done"), 1.0);
}

#[test]
#[ignore = "needs make test"]
fn reads_that_are_throttled_for_some_objects_hold_up_no_other() {
    let aws = FakeAws::start();
    let world = World::on_fake(&aws, &[WATCH, &["--follow"]].concat());
    aws.add_in_service("rule", &[]);
    aws.add_certificate("shop.com");
    aws.tag_certificate(&aws.add_certificate("api.com"), "env", "prod");
    let shop = by_domains(&ingress("shop"), "shop.com");
    let tagged = annotated(
        &by_domains(&ingress("api"), "api.com"),
        json!({CERTIFICATE_TAGS: "env=prod"}),
    );
    for object in [&shop, &tagged, &allowing("rule", "80")] {
        world.create(object).admitted();
    }
    aws.state().throttled_actions = ["DescribeLoadBalancers", "ListTagsForCertificate"].into();
    aws.add_certificate("api.com");
    aws.take_calls();
    until("the watcher is throttled", || {
        aws.state().calls.iter().any(|call| call.was_throttled)
    });
    let new = aws.add_certificate("shop.com");
    until("it has followed", || {
        certificates_of(&world.get(&shop)) == new
    });
}
