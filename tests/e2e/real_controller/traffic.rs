//! What each way of replacing a group does to targets, the security group rule and readiness.

use crate::rig::aws::moto::texts;
use crate::rig::controller::traffic::{Harm, POD, Stack, manifest};
use crate::rig::features::rebinding::{records, wait_for_event};
use crate::rig::process::run;
use crate::rig::{arn_of, assert_has, until};

/// The application `api` on the group `old`, and its replacement.
struct Replacement {
    stack: Stack,
    listener: String,
    old: String,
    new: String,
}

impl Replacement {
    fn set_up(are_checks_failing: bool) -> Self {
        let stack = Stack::start(&["api"]);
        let aws = stack.moto.home();
        let old = aws.add_tagged("api-1", &[("app", "api")]);
        stack
            .checks
            .state()
            .failing
            .extend(are_checks_failing.then(|| old.clone()));
        aws.add_load_balancer("shop", &old);
        stack.deploy();
        let listeners = aws.call(
            "elasticloadbalancing",
            "DescribeListeners",
            &[("LoadBalancerArn", &aws.load_balancers()[0])],
        );
        Self {
            listener: texts(&listeners, "ListenerArn").remove(0),
            old,
            new: aws.add_tagged("api-2", &[("app", "api")]),
            stack,
        }
    }

    fn prefill(&self, args: &[&str]) -> String {
        run(self
            .stack
            .world
            .arnhook_command()
            .args(["prefill", "--tags=app=api", "--load-balancer=shop"])
            .args(args))
        .ok()
    }

    fn forward(&self, weights: &[(&str, &str)]) {
        let key = |place: usize, field: &str| {
            format!(
                "DefaultActions.member.1.ForwardConfig.TargetGroups.member.{}.{field}",
                place + 1
            )
        };
        let keys = Vec::from_iter(
            (0..weights.len()).map(|place| [key(place, "TargetGroupArn"), key(place, "Weight")]),
        );
        let mut params = vec![
            ("ListenerArn", self.listener.as_str()),
            ("DefaultActions.member.1.Type", "forward"),
        ];
        params.extend(keys.iter().zip(weights).flat_map(|([arn, weight], given)| {
            [(arn.as_str(), given.0), (weight.as_str(), given.1)]
        }));
        self.stack
            .moto
            .home()
            .call("elasticloadbalancing", "ModifyListener", &params);
    }

    fn move_and_destroy(&self) {
        self.forward(&[(&self.new, "1")]);
        self.stack.moto.home().delete(&self.old);
    }
}

#[test]
#[ignore = "needs UPSTREAM_CONTROLLER"]
fn a_group_that_is_warmed_at_weight_zero_takes_over_with_no_harm() {
    let it = Replacement::set_up(false);
    let (harm, _) = it.stack.watch("weight 0", || {
        it.forward(&[(&it.old, "1"), (&it.new, "0")]);
        assert_has(
            &it.prefill(&["--wait-healthy", &it.new]),
            &["Registered 1 target", "are healthy in \"api-2\": 1."],
        );
        it.move_and_destroy();
        it.stack.wait_until_followed();
    });
    assert_eq!(harm, Harm::default());
}

#[test]
#[ignore = "needs UPSTREAM_CONTROLLER"]
fn an_old_group_that_stays_ends_empty_with_targets_and_readiness_held_and_can_be_moved_back_to() {
    let it = Replacement::set_up(false);
    for (from, to) in [(&it.old, &it.new), (&it.new, &it.old)] {
        let registrations = || it.stack.checks.state().registrations;
        let before = registrations();
        let (harm, _) = it.stack.watch("the old group stays", || {
            it.prefill(&[to]);
            it.forward(&[(to, "1")]);
            it.stack.wait_until_followed();
        });
        // For five minutes the controller may remember a group as it emptied it, and then registers the pod anew.
        let was_registered_anew = *to == it.old && registrations() > before + 1;
        assert_eq!(
            (harm.without_targets, harm.not_ready > 0),
            (0, was_registered_anew)
        );
        assert_eq!(
            [from, to].map(|group| it.stack.moto.home().targets(group)),
            [vec![], vec![POD]]
        );
    }
}

#[test]
#[ignore = "needs UPSTREAM_CONTROLLER"]
fn a_pod_that_fails_its_checks_is_never_ready_during_a_replacement() {
    let it = Replacement::set_up(true);
    it.stack.checks.state().failing.insert(it.new.clone());
    it.stack.mark_not_ready("api");
    let (harm, samples) = it.stack.watch("failing checks", || {
        it.prefill(&[&it.new]);
        it.move_and_destroy();
        until("the controller has taken the new binding on", || {
            let found = it.stack.world.find(&manifest("api"));
            found.is_some_and(|found| {
                arn_of(&found) == it.new && found["metadata"]["finalizers"].is_array()
            }) && records(&it.stack.world).is_empty()
        });
    });
    assert_eq!(
        harm,
        Harm {
            not_ready: samples,
            ..Harm::default()
        }
    );
}

#[test]
#[ignore = "needs UPSTREAM_CONTROLLER"]
fn a_wrong_health_check_leaves_the_pod_ready_raises_the_alert_and_the_rebind_ends_once_it_is_corrected()
 {
    let it = Replacement::set_up(false);
    let stack = &it.stack;
    stack.checks.state().failing.insert(it.new.clone());
    let (harm, _) = stack.watch("a wrong health check", || {
        it.prefill(&[&it.new]);
        it.move_and_destroy();
        let words = [
            "is unhealthy in the new group",
            "Target.ResponseCodeMismatch",
        ];
        wait_for_event(&stack.world, "api", "RebindDeferred", &words);
        until("the alert's state shows", || {
            stack.count_in_state("Replaced") == 1.0
        });
        assert_eq!(arn_of(&stack.world.get(&manifest("api"))), it.old);
        stack.checks.state().failing.clear();
        stack.wait_until_followed();
    });
    assert_eq!(harm, Harm::default());
}

#[test]
#[ignore = "needs UPSTREAM_CONTROLLER"]
fn without_prefill_the_rule_still_stays() {
    let it = Replacement::set_up(false);
    let (harm, _) = it.stack.watch("no prefill", || {
        it.move_and_destroy();
        it.stack.wait_until_followed();
    });
    assert_eq!((harm.without_rule, harm.revokes), (0, 0));
    assert!(
        harm.without_targets > 0 && harm.not_ready > 0,
        "the sampler sees nothing"
    );
}

#[test]
#[ignore = "needs UPSTREAM_CONTROLLER"]
fn a_rollout_ends_the_wait_so_that_the_new_pod_is_registered() {
    const SECOND_POD: &str = "172.31.0.11";
    let it = Replacement::set_up(false);
    it.stack.add_network_interface(SECOND_POD);
    let first_checks = std::mem::replace(
        &mut it.stack.checks.state().first_checks,
        std::time::Duration::MAX,
    );
    let (harm, _) = it.stack.watch("a rollout during the wait", || {
        it.prefill(&[&it.new]);
        it.move_and_destroy();
        wait_for_event(
            &it.stack.world,
            "api",
            "RebindDeferred",
            &["first health checks"],
        );
        it.stack.add_pod("second", SECOND_POD);
        until("both are targets", || {
            it.stack.moto.home().targets(&it.new).len() == 2
        });
        it.stack.checks.state().first_checks = first_checks;
        it.stack.wait_until_followed();
    });
    assert_eq!(
        (harm.without_targets, harm.without_rule, harm.revokes),
        (0, 0, 0)
    );
}
