//! `arnhook prefill`.

use crate::rig::aws::fake::{FakeAws, Fault, Group, Target};
use crate::rig::process::{Output, run};
use crate::rig::{arnhook, assert_has};

const WEB: &[(&str, &str)] = &[("app", "web")];

/// The group `old` in service with two pods, and its empty replacement `new`.
fn replacement() -> (FakeAws, String) {
    let aws = FakeAws::start();
    aws.add_in_service("old", WEB);
    aws.change("old", |group| {
        group.targets = ["10.0.0.1", "10.0.0.2"].map(Target::healthy).into()
    });
    let new = aws.add("new", WEB);
    (aws, new)
}

fn prefill(aws: &FakeAws, args: &[&str]) -> Output {
    // A provisioner often has no region in its environment.
    run(arnhook::command(&aws.url)
        .env_remove("AWS_REGION")
        .args(["prefill", "--tags=app=web"])
        .args(args))
}

fn ids(aws: &FakeAws, group: &str) -> Vec<String> {
    aws.targets(group)
        .into_iter()
        .map(|target| target.id)
        .collect()
}

#[test]
fn copies_targets_with_their_ports_and_zones_but_not_those_that_leave() {
    let (aws, new) = replacement();
    let far = Target {
        port: 9000,
        zone: Some("all".into()),
        ..Target::healthy("192.168.0.1")
    };
    let leaving = ["draining", "unhealthy.draining", "stopped"].map(|state| Target {
        state,
        ..Target::healthy("10.0.0.9")
    });
    aws.change("old", |group| {
        group
            .targets
            .extend([far.clone()].into_iter().chain(leaving))
    });
    let before = aws.targets("old");
    assert_has(
        &prefill(&aws, &[&new]).ok(),
        &[
            "Registered 3 targets of \"old\" in \"new\"",
            "192.168.0.1 port 9000 in all",
        ],
    );
    let expected: Vec<Target> = before[..3]
        .iter()
        .map(|target| Target {
            state: "initial",
            ..target.clone()
        })
        .collect();
    assert_eq!((aws.targets("new"), aws.targets("old")), (expected, before));
}

#[test]
fn only_adds_and_writes_nothing_the_second_time() {
    let (aws, new) = replacement();
    aws.change("new", |group| {
        group.targets = vec![Target::healthy("10.0.0.7")]
    });
    prefill(&aws, &[&new]).ok();
    assert_has(&prefill(&aws, &[&new]).ok(), &["nothing to copy"]);
    assert_eq!(ids(&aws, "new"), ["10.0.0.7", "10.0.0.1", "10.0.0.2"]);
    assert_eq!(aws.count("RegisterTargets"), 1);
}

#[test]
fn returns_only_once_aws_lists_the_targets() {
    let (aws, new) = replacement();
    aws.state().target_reads_behind = 2;
    prefill(&aws, &[&new]).ok();
    assert_eq!(aws.state().target_reads_behind, 0);

    let (aws, new) = replacement();
    aws.state().target_reads_behind = usize::MAX;
    let output = prefill(&aws, &["--timeout=3s", &new]);
    assert!(
        output.code == 2 && output.stderr.contains("still does not list 2"),
        "{output:?}"
    );
}

#[test]
fn a_dry_run_says_what_it_would_register() {
    let (aws, new) = replacement();
    assert_has(
        &prefill(&aws, &["--dry-run", &new]).ok(),
        &["Would register 2 targets", "10.0.0.2 port 8080"],
    );
    assert_eq!(aws.count("RegisterTargets"), 0);
}

#[test]
fn a_first_group_has_nothing_to_copy() {
    let aws = FakeAws::with_groups(3);
    assert_has(
        &prefill(&aws, &[&aws.add("new", WEB)]).ok(),
        &["No other target group carries \"app=web\""],
    );
}

#[test]
fn of_several_predecessors_it_takes_the_one_in_service() {
    let (aws, new) = replacement();
    aws.add("older", WEB);
    aws.change("older", |group| {
        group.targets = vec![Target::healthy("10.0.0.9")]
    });
    prefill(&aws, &[&new]).ok();
    assert_eq!(ids(&aws, "new"), ["10.0.0.1", "10.0.0.2"]);
}

#[test]
fn instances_are_registered_without_a_zone_and_many_in_several_calls() {
    let (aws, new) = replacement();
    ["old", "new"]
        .into_iter()
        .for_each(|name| aws.change(name, |group| group.target_type = "instance"));
    aws.change("old", |group| {
        group.targets = (0..450)
            .map(|index| Target::healthy(&format!("i-{index}")))
            .collect()
    });
    prefill(&aws, &[&new]).ok();
    assert_eq!(
        (aws.targets("new").len(), aws.count("RegisterTargets")),
        (450, 3)
    );
}

#[test]
fn exits_1_and_writes_nothing_if_the_group_cannot_be_filled() {
    type Change = fn(&mut Group);
    let unlike: [(Change, &str); 5] = [
        (
            |group| group.protocol = "QUIC",
            "protocol \"HTTP\", and the new group has \"QUIC\"",
        ),
        (
            |group| group.target_type = "instance",
            "target type \"ip\", and the new group has \"instance\"",
        ),
        (|group| group.vpc = "vpc-2", "the new group has \"vpc-2\""),
        (|group| group.ip_family = "ipv6", "IP family \"ipv4\""),
        (
            |group| group.tags.clear(),
            "does not carry the tags \"app=web\"",
        ),
    ];
    let refuses = |aws: &FakeAws, new: &str, words: &str| {
        let output = prefill(aws, &["--timeout=4s", new]);
        assert_eq!(
            (output.code, aws.count("RegisterTargets")),
            (1, 0),
            "{output:?}"
        );
        assert_has(&output.stderr, &[words, "Nothing was written"]);
    };
    for (change, words) in unlike {
        let (aws, new) = replacement();
        aws.change("new", change);
        refuses(&aws, &new, words);
    }
    let (aws, new) = replacement();
    aws.add_in_service("canary", WEB);
    refuses(
        &aws,
        &new,
        "(\"canary\" and \"old\"), and 2 of them are in service",
    );
}

#[test]
fn exits_2_and_names_the_cause_if_aws_fails() {
    let (aws, new) = replacement();
    let fails = |args: &[&str], words: &[&str]| {
        let output = prefill(&aws, args);
        assert_eq!(output.code, 2, "{output:?}");
        assert_has(&output.stderr, words);
    };
    fails(&["web"], &["it must be arn:PARTITION"]);
    for bad in ["", "${aws_lb.shop.name}", new.as_str()] {
        fails(
            &["--load-balancer", bad, &new],
            &["it must be a load balancer's name"],
        );
    }
    fails(
        &["--timeout=2s", &new.replace("123456789012", "111122223333")],
        &["not found in account 123456789012", "--role-arn"],
    );
    aws.state().forbidden_actions.insert("RegisterTargets");
    fails(
        &[&new],
        &["Allow elasticloadbalancing:RegisterTargets in the IAM policy of arn:aws:sts::"],
    );
    aws.set_fault(Some(Fault::ServerError));
    fails(&[&new], &["HTTP 500", "safe to run this again"]);
}

#[test]
fn a_role_reaches_another_account() {
    let aws = FakeAws::start();
    let [_, new] = ["old", "new"].map(|name| aws.add_in("111122223333", name, WEB));
    aws.change("old", |group| {
        group.targets = vec![Target::healthy("10.0.0.1")]
    });
    prefill(
        &aws,
        &["--role-arn", &aws.trust("111122223333", None), &new],
    )
    .ok();
    assert_eq!(ids(&aws, "new"), ["10.0.0.1"]);
}

#[test]
fn a_group_whose_other_tags_differ_is_not_copied_unless_it_is_on_the_load_balancer() {
    let (aws, new) = replacement();
    for (name, stack) in [("old", "blue"), ("new", "green")] {
        aws.change(name, |group| {
            drop(group.tags.insert("stack".into(), stack.into()))
        });
    }
    let output = prefill(&aws, &[&new]);
    assert_eq!((output.code, aws.count("RegisterTargets")), (1, 0));
    assert_has(
        &output.stderr,
        &[
            "the tag \"stack\"",
            "\"blue\"",
            "\"green\"",
            "--load-balancer",
        ],
    );
    prefill(&aws, &["--load-balancer=shop", &new]).ok();
    assert_eq!(ids(&aws, "new"), ["10.0.0.1", "10.0.0.2"]);
}

#[test]
fn among_many_stacks_it_copies_only_from_its_own_load_balancer() {
    let (aws, new) = replacement();
    for name in (0..12).map(|index| format!("another-{index}")) {
        aws.add_in_service(&name, WEB);
        aws.change(&name, |group| {
            group.load_balancers = vec!["shop-2"];
            group.targets = vec![Target::healthy("10.9.9.9")];
        });
    }
    assert_has(
        &prefill(&aws, &["--load-balancer=shop-3", &new]).ok(),
        &[
            "on load balancer \"shop-3\"",
            "nothing to copy",
            "\"old\" carries them, and is on \"shop\"",
        ],
    );
    assert_eq!(aws.count("RegisterTargets"), 0);
    let arn = "arn:aws:elasticloadbalancing:us-east-1:123456789012:loadbalancer/app/shop/01";
    for own in ["shop", arn] {
        aws.change("new", |group| group.targets.clear());
        prefill(&aws, &["--load-balancer", own, &new]).ok();
        assert_eq!(ids(&aws, "new"), ["10.0.0.1", "10.0.0.2"]);
    }
}

#[test]
fn wait_healthy_needs_the_group_in_service_and_says_which_targets_it_gave_up_on() {
    let (aws, new) = replacement();
    let wait = || prefill(&aws, &["--wait-healthy", "--timeout=3s", &new]);
    let idle = wait();
    assert_eq!((idle.code, ids(&aws, "new").len()), (1, 0));
    assert_has(
        &idle.stderr,
        &["no load balancer forwards to", "weight of 0"],
    );

    aws.change("new", |group| group.in_service = true);
    assert_has(&wait().stdout, &["Registered 2 targets"]);
    aws.change("new", |group| {
        group.targets[0].state = "healthy";
        group.targets[1].state = "unhealthy";
    });
    let rerun = wait();
    assert_eq!(rerun.code, 3);
    assert_has(
        &rerun.stderr,
        &["10.0.0.2 port 8080 in us-east-1a: unhealthy (Target.Timeout)"],
    );
    crate::rig::assert_lacks(&rerun.stderr, &["10.0.0.1"]);

    aws.change("old", |group| group.targets[1].state = "unhealthy");
    assert_has(&wait().ok(), &["are healthy in \"new\": 1."]);
}

#[test]
fn wait_healthy_keeps_up_with_pods_that_come_and_go() {
    let (aws, new) = replacement();
    aws.change("new", |group| group.in_service = true);
    std::thread::scope(|scope| {
        let waiting = scope.spawn(|| prefill(&aws, &["--wait-healthy", "--timeout=60s", &new]));
        crate::rig::until("it has copied", || ids(&aws, "new").len() == 2);
        aws.change("old", |group| {
            group.targets[0] = Target::healthy("10.0.0.3")
        });
        crate::rig::until("it has copied the new pod", || ids(&aws, "new").len() == 3);
        assert!(!waiting.is_finished());
        aws.change("new", |group| {
            group.targets[1..]
                .iter_mut()
                .for_each(|target| target.state = "healthy")
        });
        assert_has(
            &waiting.join().unwrap().ok(),
            &["are healthy in \"new\": 2."],
        );
    });
}
