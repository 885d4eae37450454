//! A port change with OpenTofu, `prefill` and the real controller takes no traffic away.

use serde_json::Value;

use super::{Tofu, example};
use crate::rig::traffic::{Harm, Stack};
use crate::rig::{REGION, merged, repo};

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
            serde_json::json!({"source": "./three-groups"}),
        )
    });
}
