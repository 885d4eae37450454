//! With OpenTofu and the real controller, the guides' ways to change a port or a security group take no traffic away.

use serde_json::{Value, json};

use super::outages::{ONLY_TERRAFORM, pipeline};
use super::{Tofu, example};
use crate::rig::controller::traffic::{Harm, Stack, manifest};
use crate::rig::{REGION, assert_has, merged, repo, until};

/// `REPLACEMENTS=20` makes that many.
fn change_the_port(stack: &Stack, tofu: &Tofu, module: impl Fn(u16) -> Value) {
    tofu.call(module(8080)).apply();
    stack.deploy();
    let runs: u16 = std::env::var("REPLACEMENTS").map_or(2, |runs| runs.parse().unwrap());
    for run in 1..=runs {
        tofu.call(module(9000 + run));
        let before = stack.checks.serving(stack.apps[0]);
        let (harm, _) = stack.watch(&format!("{} bindings, run {run}", stack.apps.len()), || {
            tofu.tofu(&["apply", "-auto-approve", "-refresh=false"])
                .ok();
            stack.wait_until_followed();
        });
        assert_ne!(stack.checks.serving(stack.apps[0]), before);
        assert_eq!(harm, Harm::default(), "run {run}");
    }
}

#[test]
#[ignore = "needs make test-opentofu and UPSTREAM_CONTROLLER"]
fn the_examples_port_change_takes_no_target_no_rule_and_no_readiness_away() {
    let stack = Stack::start(&["api"]);
    change_the_port(&stack, &Tofu::new(&stack.world, REGION), |port| {
        example(&stack.moto, port)
    });
}

#[test]
#[ignore = "needs make test-opentofu and UPSTREAM_CONTROLLER"]
fn nor_does_replacing_the_groups_of_three_bindings_on_different_ports_in_one_apply() {
    let stack = Stack::start(&["cart", "pay", "find"]);
    let tofu = Tofu::new(&stack.world, REGION);
    std::os::unix::fs::symlink(
        repo("tests/fixtures/three-groups"),
        tofu.folder.path().join("three-groups"),
    )
    .unwrap();
    change_the_port(&stack, &tofu, |port| {
        merged(
            &example(&stack.moto, port),
            json!({"source": "./three-groups"}),
        )
    });
}

/// The resources are imported and then changed directly, because the provider sleeps for long after each change of a load balancer.
const SECURITY_GROUPS: &str = r#"
variable "ids" { type = map(string) }
import {
  to = aws_lb.shop
  id = var.ids.load_balancer
}
import {
  to = aws_security_group.old
  id = var.ids.old
}
resource "aws_security_group" "old" {
  lifecycle { ignore_changes = all }
}
resource "aws_security_group" "new" {}
resource "aws_lb" "shop" {
  name            = "shop"
  subnets         = [var.ids.subnet_a, var.ids.subnet_b]
  security_groups = [LIST]
}
"#;

#[test]
#[ignore = "needs make test-opentofu and UPSTREAM_CONTROLLER"]
fn swapping_a_security_group_fails_the_gate_and_the_guides_order_passes_it_and_keeps_the_rule() {
    let stack = Stack::start(&["api"]);
    let aws = stack.moto.home();
    let old = aws.add_load_balancer("shop", &aws.add_tagged("api-1", &[("app", "api")]));
    let (new, load_balancer) = (
        aws.add_security_group("new"),
        aws.load_balancers().remove(0),
    );
    stack.deploy();
    let tofu = Tofu::new(&stack.world, REGION);
    let subnets = aws.subnets();
    let ids = json!({"load_balancer": load_balancer, "old": old, "subnet_a": subnets[0], "subnet_b": subnets[1]});
    std::fs::write(
        tofu.file("terraform.tfvars.json"),
        json!({"ids": ids}).to_string(),
    )
    .unwrap();
    let write = |list: &str| {
        std::fs::write(tofu.file("main.tf"), SECURITY_GROUPS.replace("LIST", list)).unwrap()
    };
    write("");
    tofu.tofu(&["init", "-plugin-dir=plugins"]).ok();
    let gate = |list: &str| {
        write(list);
        pipeline(
            &tofu,
            ONLY_TERRAFORM,
            &json!({"follow": {"enabled": true}}),
            true,
        )
    };
    let swap = gate("aws_security_group.new.id");
    assert_eq!(swap.code, 1, "{swap:?}");
    assert_has(
        &swap.stdout,
        &["outage: ", "off the load balancer aws_lb.shop"],
    );

    let attach_and_follow = |ids: &[&str]| {
        let mut params = vec![("LoadBalancerArn", load_balancer.as_str())];
        params.extend(
            ["SecurityGroups.member.1", "SecurityGroups.member.2"]
                .into_iter()
                .zip(ids.iter().copied()),
        );
        aws.call("elasticloadbalancing", "SetSecurityGroups", &params);
        let followed =
            json!({"metadata": {"annotations": {"arnhook.dev/followed": ids.join("-")}}});
        stack.world.patch(&manifest("api"), followed).admitted();
        until("the controller has the new rule", || {
            let binding = stack.world.get(&manifest("api"));
            binding["spec"]["networking"]["ingress"][0]["from"]
                .as_array()
                .unwrap()
                .len()
                == ids.len()
                && binding["status"]["observedGeneration"] == binding["metadata"]["generation"]
        });
    };
    let (harm, _) = stack.watch("a new security group", || {
        gate("aws_security_group.old.id, aws_security_group.new.id").ok();
        attach_and_follow(&[&old, &new]);
        gate(&format!("{new:?}")).ok();
        attach_and_follow(&[&new]);
    });
    assert_eq!(
        harm,
        Harm {
            revokes: 1,
            ..Harm::default()
        }
    );
}
