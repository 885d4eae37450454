//! A policy keeps a namespace to its own groups, installed as the chart installs it.

use reqwest::Method;
use serde_json::{Value, json};

use crate::rig::cluster::{Helm, collection, registration};
use crate::rig::fake_aws::FakeAws;
use crate::rig::pod::Release;
use crate::rig::upstream::FINALIZER;
use crate::rig::world::World;
use crate::rig::{NAME, assert_has, assert_lacks, auto_mode, by_arn, by_name, by_tags, in_namespace, merged, until};

const CONTROLLER: &str = "system:serviceaccount:kube-system:aws-load-balancer-controller";

fn shop(binding: &Value) -> Value {
    in_namespace(binding, "shop")
}

#[test]
#[ignore = "needs make test"]
fn a_namespace_cannot_reach_anothers_group() {
    let aws = FakeAws::start();
    let world = World::unregistered(&aws);
    world.install_auto_mode();
    ["shop", "edge"].into_iter().for_each(|namespace| world.add_namespace(namespace));
    let own = aws.add("shop-web", &[("tier", "front")]);
    let owned = aws.add("tf-2026", &[("owner", "shop")]);
    let secret = aws.add("payments", &[("app", "pay"), ("tier", "front"), ("owner", "bank")]);
    let far = aws.add_in("111122223333", "shop-far", &[]);
    let role = json!({"spec": {"iamRoleArnToAssume": aws.trust("111122223333", None)}});

    let release = Release::install(&world, Helm::V4, "arnhook", &json!({"serviceWarnings": {"enabled": false}}));
    let validating = registration("Validating", "00-arnhook");
    assert_eq!(world.find(&validating), None);
    let service = release.service();
    let replicas = release.run(&service, 1);
    let ledger = aws.add("ledger", &[]);
    let older = shop(&by_arn("older", &ledger));
    world.create(&older).admitted();
    drop(replicas);

    let rules = json!([
        {"namespaces": ["shop"], "names": ["shop-*"]},
        {"namespaces": ["*"], "tags": {"owner": "{namespace}"}},
        {"namespaces": ["edge"], "roles": ["arn:aws:iam::111122223333:role/edge*"]},
    ]);
    let literal = shop(&by_arn("b", &secret));
    release.helm(&["upgrade"], &json!({"policy": {"mode": "warn", "rules": rules}})).ok();
    let replicas = release.run(&service, 1);
    until("it warns", || {
        world.dry_run(&literal).warnings.concat().contains("will be denied once the policy is enforced")
    });
    assert_eq!(world.dry_run(&shop(&by_name("b", "payments"))).arn(), secret);
    assert!(replicas[0].metric("arnhook_policy_verdicts_total", &["warned"]) >= 2.0);
    drop(replicas);
    world.dry_run(&literal).admitted();

    release.helm(&["upgrade"], &json!({"policy": {"rules": rules}})).ok();
    let replicas = release.run(&service, 1);
    until("it denies", || world.dry_run(&literal).code == 403);
    for (allowed, arn) in [
        (by_name("b", "shop-web"), &own),
        (by_arn("b", &own), &own),
        (by_name("b", "tf-2026"), &owned),
        (by_arn("b", &owned), &owned),
    ] {
        assert_eq!(&world.dry_run(&shop(&allowed)).arn(), arn);
    }
    assert_eq!(world.dry_run(&in_namespace(&merged(&by_name("b", "shop-far"), role.clone()), "edge")).arn(), far);

    let labels = json!({"metadata": {"labels": {"ingress.k8s.aws/stack": "x", "service.k8s.aws/stack-name": "x"}}});
    for refused in [
        by_name("b", "payments"),
        by_arn("b", "payments"),
        by_arn("b", &secret),
        by_arn("b", &format!(" {secret}")),
        merged(&by_arn("b", &secret), json!({"apiVersion": "elbv2.k8s.aws/v1alpha1"})),
        merged(&by_arn("b", &secret), labels.clone()),
        merged(&auto_mode(&by_arn("b", &secret)), json!({"spec": {"targetType": "ip"}})),
    ] {
        world.create(&shop(&refused)).denied(403, &["namespace \"shop\"", "\"payments\"", "groups named shop-*"]);
    }
    aws.take_calls();
    for refused in [by_name("b", "shop-far"), by_arn("b", &far)] {
        world.create(&shop(&merged(&refused, role.clone()))).denied(403, &["No rule lets it use that role"]);
    }
    assert_eq!(aws.count("AssumeRole"), 0);

    // No denial names a group outside the rules that the user did not name.
    for (object, code, words) in [
        (by_tags("b", "app=pay"), 403, "the target group with tags \"app=pay\""),
        (merged(&by_tags("b", "app=pay"), json!({"spec": {"targetType": "instance"}})), 403, "policy does not let"),
        (by_tags("b", "tier=front"), 400, "\"shop-web\", plus 1 that policy keeps from being named"),
        (by_tags("b", "app=pay,x=y"), 400, "Policy keeps 1 similar"),
        (by_name("b", "paymentz"), 400, "Policy keeps 1 similar"),
    ] {
        assert_lacks(&world.create(&shop(&object)).denied(code, &[words]), &["payments"]);
    }

    // Nor by an update, also of a binding that passes for upstream's or of the other kind.
    let spare = aws.add("shop-spare", &[]);
    let (mine, disguised) = (shop(&by_name("mine", "shop-web")), shop(&merged(&by_arn("disguised", &spare), labels)));
    let auto = shop(&merged(&auto_mode(&by_arn("auto", &own)), json!({"spec": {"targetType": "ip"}})));
    [&mine, &disguised, &auto].into_iter().for_each(|binding| drop(world.create(binding).admitted()));
    world.patch(&mine, json!({"metadata": {"annotations": {NAME: "payments"}}})).denied(403, &["policy does not let"]);
    world.patch(&auto, json!({"spec": {"targetGroupARN": secret}})).denied(403, &["policy does not let"]);
    for binding in [&mine, &disguised, &older] {
        world.patch(binding, role.clone()).denied(403, &["through role"]);
    }
    assert!(replicas[0].metric("arnhook_policy_verdicts_total", &["denied"]) >= 10.0);
    // A binding from before the policy lives on.
    assert_eq!(world.replace(&shop(&by_name("older", "ledger"))).arn(), ledger);

    drop(replicas);
    assert_has(&world.create(&shop(&by_arn("b", &own))).message, &["failed calling webhook \"policy.arnhook.dev\""]);
    let as_controller = world.request(Method::POST, &collection(&literal)).header("Impersonate-User", CONTROLLER);
    world.send(as_controller.header("Impersonate-Group", "system:masters").json(&literal)).admitted();
    for binding in [&mine, &older] {
        world
            .patch(
                binding,
                json!({"metadata": {"finalizers": [FINALIZER], "annotations": {"elbv2.k8s.aws/checkpoint": "x"}}}),
            )
            .admitted();
        world.patch(binding, json!({"metadata": {"finalizers": null}})).admitted();
        world.delete_and_wait(binding);
    }
}
