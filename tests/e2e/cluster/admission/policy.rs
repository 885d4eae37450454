//! A policy keeps a namespace to its own groups, installed as the chart installs it.

use reqwest::Method;
use serde_json::{Value, json};

use crate::rig::arnhook::Arnhook;
use crate::rig::aws::fake::FakeAws;
use crate::rig::controller::webhooks::FINALIZER;
use crate::rig::kubernetes::balancer::Balancer;
use crate::rig::kubernetes::cluster::{Helm, collection, registration};
use crate::rig::kubernetes::pod::Release;
use crate::rig::world::World;
use crate::rig::{
    NAME, assert_has, assert_lacks, auto_mode, by_arn, by_name, by_tags, in_namespace, merged,
    until,
};

const CONTROLLER: &str = "system:serviceaccount:kube-system:aws-load-balancer-controller";

fn shop(binding: &Value) -> Value {
    in_namespace(binding, "shop")
}

/// Groups of two teams, in two accounts.
struct Groups {
    own: String,
    owned: String,
    secret: String,
    far: String,
    /// The change that gives a binding the other account's role.
    role: Value,
}

fn world() -> (FakeAws, World, Groups) {
    let aws = FakeAws::start();
    let world = World::unregistered(&aws);
    world.install_auto_mode();
    ["shop", "edge"]
        .into_iter()
        .for_each(|namespace| world.add_namespace(namespace));
    let own = aws.add("shop-web", &[("tier", "front")]);
    let owned = aws.add("tf-2026", &[("owner", "shop")]);
    let secret = aws.add(
        "payments",
        &[("app", "pay"), ("tier", "front"), ("owner", "bank")],
    );
    let far = aws.add_in("111122223333", "shop-far", &[]);
    let role = json!({"spec": {"iamRoleArnToAssume": aws.trust("111122223333", None)}});

    (
        aws,
        world,
        Groups {
            own,
            owned,
            secret,
            far,
            role,
        },
    )
}

fn policy(mode: &str) -> Value {
    let rules = json!([
        {"namespaces": ["shop"], "names": ["shop-*"]},
        {"namespaces": ["*"], "tags": {"owner": "{namespace}"}},
        {"namespaces": ["edge"], "roles": ["arn:aws:iam::111122223333:role/edge*"]},
    ]);
    json!({"policy": {"mode": mode, "rules": rules}})
}

fn stack_labels() -> Value {
    json!({"metadata": {"labels": {"ingress.k8s.aws/stack": "x", "service.k8s.aws/stack-name": "x"}}})
}

/// Installs the policy, and waits until it is in force.
fn enforce(world: &World, secret: &str) -> (Balancer, Vec<Arnhook>) {
    let release = Release::install(world, Helm::V4, "arnhook", &policy("enforce"));
    let service = release.service();
    let replicas = release.run(&service, 1);
    until("it denies", || {
        world.dry_run(&shop(&by_arn("b", secret))).code == 403
    });
    (service, replicas)
}

#[test]
#[ignore = "needs make test"]
fn a_policy_in_warn_mode_warns_and_stops_nothing() {
    let (_aws, world, Groups { secret, .. }) = world();
    let release = Release::install(
        &world,
        Helm::V4,
        "arnhook",
        &json!({"serviceWarnings": {"enabled": false}}),
    );
    let validating = registration("Validating", "00-arnhook");
    assert!(
        !world
            .get(&validating)
            .to_string()
            .contains("policy.arnhook.dev")
    );
    let service = release.service();
    let literal = shop(&by_arn("b", &secret));
    release.helm(&["upgrade"], &policy("warn")).ok();
    let replicas = release.run(&service, 1);
    until("it warns", || {
        world
            .dry_run(&literal)
            .warnings
            .concat()
            .contains("will be denied once the policy is enforced")
    });
    assert_eq!(
        world.dry_run(&shop(&by_name("b", "payments"))).arn(),
        secret
    );
    assert!(replicas[0].metric("arnhook_policy_verdicts_total", &["warned"]) >= 2.0);
    drop(replicas);
    world.dry_run(&literal).admitted();
}

#[test]
#[ignore = "needs make test"]
fn a_namespace_gets_its_own_groups_and_no_others() {
    let (
        aws,
        world,
        Groups {
            own,
            owned,
            secret,
            far,
            role,
        },
    ) = world();
    let (_service, replicas) = enforce(&world, &secret);
    for (allowed, arn) in [
        (by_name("b", "shop-web"), &own),
        (by_arn("b", &own), &own),
        (by_name("b", "tf-2026"), &owned),
        (by_arn("b", &owned), &owned),
    ] {
        assert_eq!(&world.dry_run(&shop(&allowed)).arn(), arn);
    }
    assert_eq!(
        world
            .dry_run(&in_namespace(
                &merged(&by_name("b", "shop-far"), role.clone()),
                "edge"
            ))
            .arn(),
        far
    );

    for refused in [
        by_name("b", "payments"),
        by_arn("b", "payments"),
        by_arn("b", &secret),
        by_arn("b", &format!(" {secret}")),
        merged(
            &by_arn("b", &secret),
            json!({"apiVersion": "elbv2.k8s.aws/v1alpha1"}),
        ),
        merged(&by_arn("b", &secret), stack_labels()),
        merged(
            &auto_mode(&by_arn("b", &secret)),
            json!({"spec": {"targetType": "ip"}}),
        ),
    ] {
        world.create(&shop(&refused)).denied(
            403,
            &["namespace \"shop\"", "\"payments\"", "groups named shop-*"],
        );
    }
    aws.take_calls();
    for refused in [by_name("b", "shop-far"), by_arn("b", &far)] {
        world
            .create(&shop(&merged(&refused, role.clone())))
            .denied(403, &["No rule lets the namespace use that role"]);
    }
    assert_eq!(aws.count("AssumeRole"), 0);

    assert!(replicas[0].metric("arnhook_policy_verdicts_total", &["denied"]) >= 10.0);
}

#[test]
#[ignore = "needs make test"]
fn no_denial_names_a_group_outside_the_rules_that_the_user_did_not_name() {
    let (_aws, world, Groups { secret, .. }) = world();
    let _running = enforce(&world, &secret);
    for (object, code, words) in [
        (
            by_tags("b", "app=pay"),
            403,
            "the target group with tags \"app=pay\"",
        ),
        (
            merged(
                &by_tags("b", "app=pay"),
                json!({"spec": {"targetType": "instance"}}),
            ),
            403,
            "policy does not let",
        ),
        (
            by_tags("b", "tier=front"),
            400,
            "\"shop-web\", plus 1 whose name(s) the policy hides",
        ),
        (by_tags("b", "app=pay,x=y"), 400, "policy hides 1 similar"),
        (by_name("b", "paymentz"), 400, "policy hides 1 similar"),
    ] {
        assert_lacks(
            &world.create(&shop(&object)).denied(code, &[words]),
            &["payments"],
        );
    }
}

#[test]
#[ignore = "needs make test"]
fn no_update_reaches_another_group_and_a_binding_from_before_the_policy_lives_on() {
    let (
        aws,
        world,
        Groups {
            own, secret, role, ..
        },
    ) = world();
    let ledger = aws.add("ledger", &[]);
    let older = shop(&by_arn("older", &ledger));
    world.create(&older).admitted();
    let _running = enforce(&world, &secret);
    let spare = aws.add("shop-spare", &[]);
    let (mine, disguised) = (
        shop(&by_name("mine", "shop-web")),
        shop(&merged(&by_arn("disguised", &spare), stack_labels())),
    );
    let auto = shop(&merged(
        &auto_mode(&by_arn("auto", &own)),
        json!({"spec": {"targetType": "ip"}}),
    ));
    [&mine, &disguised, &auto]
        .into_iter()
        .for_each(|binding| drop(world.create(binding).admitted()));
    world
        .patch(
            &mine,
            json!({"metadata": {"annotations": {NAME: "payments"}}}),
        )
        .denied(403, &["policy does not let"]);
    world
        .patch(&auto, json!({"spec": {"targetGroupARN": secret}}))
        .denied(403, &["policy does not let"]);
    for binding in [&mine, &disguised, &older] {
        world
            .patch(binding, role.clone())
            .denied(403, &["through role"]);
    }
    assert_eq!(
        world.replace(&shop(&by_name("older", "ledger"))).arn(),
        ledger
    );
}

#[test]
#[ignore = "needs make test"]
fn while_arnhook_is_down_only_the_controller_and_existing_bindings_get_past_the_policy() {
    let (aws, world, Groups { own, secret, .. }) = world();
    let older = shop(&by_arn("older", &aws.add("ledger", &[])));
    world.create(&older).admitted();
    let (_service, replicas) = enforce(&world, &secret);
    let (mine, literal) = (
        shop(&by_name("mine", "shop-web")),
        shop(&by_arn("b", &secret)),
    );
    world.create(&mine).admitted();
    drop(replicas);
    assert_has(
        &world.create(&shop(&by_arn("b", &own))).message,
        &["failed calling webhook \"policy.arnhook.dev\""],
    );
    let as_controller = world
        .request(Method::POST, &collection(&literal))
        .header("Impersonate-User", CONTROLLER);
    world
        .send(
            as_controller
                .header("Impersonate-Group", "system:masters")
                .json(&literal),
        )
        .admitted();
    for binding in [&mine, &older] {
        world
            .patch(
                binding,
                json!({"metadata": {"finalizers": [FINALIZER], "annotations": {"elbv2.k8s.aws/checkpoint": "x"}}}),
            )
            .admitted();
        world
            .patch(binding, json!({"metadata": {"finalizers": null}}))
            .admitted();
        world.delete_and_wait(binding);
    }
}

#[test]
#[ignore = "needs make test"]
fn a_member_of_an_exempt_group_is_not_judged_and_does_not_wait_for_arnhook() {
    let (_aws, world, Groups { secret, .. }) = world();
    let values = merged(
        &policy("enforce"),
        json!({"policy": {"exemptGroups": ["eks:managed"]}}),
    );
    let release = Release::install(&world, Helm::V4, "arnhook", &values);
    let service = release.service();
    let replicas = release.run(&service, 1);
    let as_member = |binding: &Value| {
        let request = world
            .dry_run_request(binding)
            .header("Impersonate-User", "eks:any");
        world.send(
            request
                .header("Impersonate-Group", "system:masters")
                .header("Impersonate-Group", "eks:managed"),
        )
    };
    let literal = shop(&by_arn("b", &secret));
    until("it denies others", || world.dry_run(&literal).code == 403);
    assert_eq!(as_member(&shop(&by_name("b", "payments"))).arn(), secret);
    drop(replicas);
    as_member(&literal).admitted();
}
