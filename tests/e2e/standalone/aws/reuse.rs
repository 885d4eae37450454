//! An admission reuses recent reads, but the ARN and every denial are confirmed afresh.

use std::sync::Mutex;

use serde_json::{Value, json};

use crate::rig::arnhook::{Direct, review};
use crate::rig::aws::fake::{FakeAws, SECURITY_GROUP, group_name};
use crate::rig::features::references::*;
use crate::rig::{arn_of, by_name, by_tags, merged};

/// The README's manifest.
fn tagged(index: usize) -> Value {
    annotated(
        &by_tags("b", &format!("app={}", group_name(index))),
        json!({ALLOW_FROM: "80"}),
    )
}

fn named(index: usize) -> Value {
    by_name("b", &group_name(index))
}

/// Returns a replica with a scope that has just admitted a binding, so that it has reads to reuse.
fn warm(groups: usize) -> (FakeAws, Direct) {
    let aws = FakeAws::with_groups(groups);
    for (group, load_balancer) in aws
        .state()
        .groups
        .iter_mut()
        .zip(["edge", "shop", "admin"].into_iter().cycle())
    {
        (group.in_service, group.load_balancers) = (true, vec![load_balancer]);
    }
    let webhook = Direct::start(
        &aws.url,
        &["--scope=env=prod", "--aws-rate=10000", "--aws-burst=1000"],
    );
    webhook.create(&tagged(0)).admitted();
    aws.take_calls();
    (aws, webhook)
}

fn replace(aws: &FakeAws, index: usize) -> String {
    let name = group_name(index);
    aws.add_with(&name, |group| {
        group.tags = [("app".into(), name.clone()), ("env".into(), "prod".into())].into();
        group.in_service = true;
    })
}

#[test]
fn each_binding_of_a_deploy_takes_one_call() {
    let (aws, webhook) = warm(30);
    for index in 1..=5 {
        for manifest in [tagged(index), named(index)] {
            assert_eq!(webhook.create(&manifest).arn(), aws.arn(&group_name(index)));
        }
    }
    assert_eq!((aws.count_elbv2(), aws.count("DescribeTags")), (10, 10));
}

#[test]
fn a_run_of_names_under_a_scope_makes_one_listing() {
    let aws = FakeAws::with_groups(30);
    let webhook = Direct::start(&aws.url, &["--scope=env=prod", "--aws-rate=1000"]);
    (0..10).for_each(|index| drop(webhook.create(&named(index)).admitted()));
    assert_eq!(
        (aws.count("DescribeTargetGroups"), aws.count("DescribeTags")),
        (2, 10)
    );
}

#[test]
fn a_group_that_was_just_deleted_replaced_or_retagged_is_never_the_answer() {
    for manifest in [tagged, named] {
        let (aws, webhook) = warm(30);
        aws.delete(&group_name(1));
        webhook.create(&manifest(1)).denied(400, &["was not found"]);
        let new = replace(&aws, 2);
        assert_eq!(webhook.create(&manifest(2)).arn(), new);
        aws.change(&group_name(3), |group| {
            drop(group.tags.insert("env".into(), "test".into()))
        });
        webhook
            .create(&manifest(3))
            .denied(400, &["another cluster's"]);
        let created = replace(&aws, 30);
        assert_eq!(webhook.create(&manifest(30)).arn(), created);
    }
}

#[test]
fn nor_is_it_in_the_middle_of_a_large_deploy() {
    let (aws, webhook) = warm(300);
    let admitted = Mutex::new(0);
    std::thread::scope(|scope| {
        for worker in 0..10 {
            let (aws, webhook, admitted) = (&aws, &webhook, &admitted);
            let mut random = fastrand::Rng::with_seed(worker as u64);
            scope.spawn(move || {
                for index in (worker..300).step_by(10) {
                    let manifest = if random.bool() {
                        tagged(index)
                    } else {
                        named(index)
                    };
                    match random.u8(..8) {
                        0 => {
                            aws.delete(&group_name(index));
                            webhook.create(&manifest).denied(400, &["was not found"]);
                            continue;
                        }
                        1 => drop(replace(aws, index)),
                        _ => {}
                    }
                    assert_eq!(webhook.create(&manifest).arn(), aws.arn(&group_name(index)));
                    *admitted.lock().unwrap() += 1;
                }
            });
        }
    });
    assert!(admitted.into_inner().unwrap() > 200);
}

#[test]
fn a_second_match_that_the_tagging_api_reports_counts_at_once() {
    let (aws, webhook) = warm(300);
    aws.add("twin", &[("app", &group_name(1))]);
    aws.catch_up_tagging();
    webhook
        .create(&tagged(1))
        .denied(400, &["is ambiguous", "twin"]);
    aws.change(&group_name(299), |group| {
        drop(group.tags.insert("app".into(), group_name(2)))
    });
    aws.catch_up_tagging();
    webhook
        .create(&tagged(2))
        .denied(400, &["is ambiguous", "svc-0299"]);
}

#[test]
fn a_denial_never_rests_on_a_reused_read() {
    let (aws, webhook) = warm(30);
    aws.add("idle", &[("app", &group_name(30)), ("env", "prod")]);
    webhook
        .create(&tagged(30))
        .denied(400, &["no load balancer forwards"]);
    aws.change("idle", |group| group.in_service = true);
    aws.state().load_balancers.insert("shop", Vec::new());
    webhook
        .create(&tagged(30))
        .denied(400, &["has no security group"]);
    aws.state().load_balancers.clear();
    webhook.create(&tagged(30)).admitted();
}

#[test]
fn following_a_refresh_and_a_given_arn_reuse_nothing() {
    let (aws, webhook) = warm(30);
    let stored = webhook.create(&tagged(1)).admitted();
    assert_eq!(stored["spec"]["networking"], rule(&[SECURITY_GROUP], 80));
    let with_arn = merged(
        &tagged(1),
        json!({"spec": {"targetGroupARN": arn_of(&stored)}}),
    );
    for (id, request) in [
        (
            "sg-01",
            review(&annotated(&stored, json!({FOLLOWED: "1"})), Some(&stored)),
        ),
        (
            "sg-02",
            review(&annotated(&stored, json!({REFRESH: "1"})), Some(&stored)),
        ),
        ("sg-03", review(&with_arn, None)),
    ] {
        aws.state().load_balancers.insert("shop", vec![id]);
        assert_eq!(
            webhook.post("/mutate", &request).admitted()["spec"]["networking"],
            rule(&[id], 80)
        );
    }
}

#[test]
fn a_read_is_reused_only_for_the_role_that_made_it() {
    let (aws, webhook) = warm(30);
    let role = json!({"spec": {"iamRoleArnToAssume": aws.trust(crate::rig::ACCOUNT, None)}});
    aws.state().forbidden_actions.insert("DescribeTargetGroups");
    webhook.create(&tagged(1)).admitted();
    webhook
        .create(&merged(&tagged(1), role))
        .denied(403, &["DescribeTargetGroups"]);
}

#[test]
fn each_ingress_of_a_deploy_takes_one_call_and_gets_no_deleted_or_retired_certificate() {
    let aws = FakeAws::start();
    let [oldest, older, newest] = ["a.com"; 3].map(|domain| aws.add_certificate(domain));
    let webhook = Direct::start(&aws.url, &["--aws-rate=1000"]);
    let get = |domain: &str| {
        certificates_of(
            &webhook
                .create(&by_domains(&ingress("web"), domain))
                .admitted(),
        )
        .to_owned()
    };
    assert_eq!(get("a.com"), newest);
    aws.take_calls();
    assert_eq!((get("a.com"), aws.take_calls().len()), (newest.clone(), 1));
    aws.delete_certificate(&newest);
    assert_eq!(get("a.com"), older);
    aws.tag_certificate(&older, RETIRED, "true");
    assert_eq!(get("a.com"), oldest);
    let issued = aws.add_certificate("b.com");
    assert_eq!(get("b.com"), issued);
}
