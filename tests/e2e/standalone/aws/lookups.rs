//! Lookups by name: sharing calls, the budget, and freshness.

use std::time::Duration;

use serde_json::Value;

use crate::rig::arnhook::{Direct, post, review};
use crate::rig::aws::fake::{FakeAws, Fault, group_name};
use crate::rig::features::lookups::waiting_together;
use crate::rig::{RUNTIME, by_name, by_tags, in_namespace, until};

fn named(names: impl Iterator<Item = String>) -> Vec<Value> {
    names.map(|name| by_name("b", &name)).collect()
}

#[test]
fn requests_that_wait_together_share_calls() {
    let aws = FakeAws::with_groups(1000);
    let webhook = Direct::start(&aws.url, &["--aws-rate=1000"]);
    let first = by_name("b", "svc-0000");
    // One call for 20 names however often each is asked for, and a listing of three pages for many.
    for (count, distinct, calls) in [(60, 20, 1), (200, 200, 3)] {
        let names = || (0..count).map(|index| group_name(999 - index % distinct * 5));
        let replies = waiting_together(&aws, &webhook, &first, &named(names()));
        replies
            .into_iter()
            .zip(names())
            .for_each(|(reply, name)| assert_eq!(reply.arn(), aws.arn(&name)));
        aws.assert_at_most(1 + calls);
    }
}

#[test]
fn a_missing_name_fails_only_its_own_request_and_typos_stay_cheap() {
    let aws = FakeAws::with_groups(1000);
    let webhook = Direct::start(&aws.url, &["--aws-rate=1000"]);
    let objects = named((0..15).map(|index| {
        if index % 5 == 0 {
            format!("svc-{index:04}x")
        } else {
            group_name(index)
        }
    }));
    for (index, reply) in waiting_together(&aws, &webhook, &by_name("b", "svc-0000"), &objects)
        .into_iter()
        .enumerate()
    {
        if index % 5 == 0 {
            reply.denied(400, &[&format!("Did you mean \"{}\"", group_name(index))]);
        } else {
            assert_eq!(reply.arn(), aws.arn(&group_name(index)));
        }
    }
    // The first request, the batch that fails, a listing, and another that confirms its misses.
    aws.assert_at_most(1 + 1 + 3 + 3);

    for index in 100..105 {
        webhook
            .create(&by_name("b", &format!("svc-{index:04}x")))
            .denied(400, &["Did you mean"]);
    }
    assert!(
        aws.take_calls().len() <= 5 + 3,
        "at most one listing for all the suggestions"
    );
}

#[test]
fn case_is_kept_whether_or_not_aws_ignores_it() {
    let aws = FakeAws::start();
    aws.add("Web", &[]);
    for ignores_case in [false, true] {
        aws.state().ignores_case = ignores_case;
        Direct::start(&aws.url, &[])
            .create(&by_name("b", "web"))
            .denied(400, &["Did you mean \"Web\"?"]);
    }
}

#[test]
fn past_its_budget_it_answers_503_without_calling_or_queueing() {
    let aws = FakeAws::with_groups(1);
    let webhook = Direct::start(&aws.url, &["--aws-rate=0.001", "--aws-burst=3"]);
    for _ in 0..3 {
        webhook.create(&by_name("b", "svc-0000")).admitted();
    }
    webhook
        .create(&by_name("b", "svc-0000"))
        .denied(503, &["budget of AWS calls", "a retry is safe"]);
    assert_eq!(aws.count("DescribeTargetGroups"), 3);
}

#[test]
fn throttling_is_retried_within_the_deadline() {
    let aws = FakeAws::with_groups(1);
    let webhook = Direct::start(&aws.url, &[]);
    aws.set_fault(Some(Fault::Throttle));
    std::thread::scope(|scope| {
        let request = scope.spawn(|| webhook.create(&by_name("b", "svc-0000")));
        until("it has tried again", || {
            aws.count("DescribeTargetGroups") >= 2
        });
        aws.set_fault(None);
        assert_eq!(request.join().unwrap().arn(), aws.arn("svc-0000"));
    });
}

#[test]
fn a_caller_that_gives_up_does_not_cancel_a_shared_call() {
    let aws = FakeAws::with_groups(2);
    // One call a second, so the two requests wait for the same token.
    let webhook = Direct::start(&aws.url, &["--aws-rate=1", "--aws-burst=1"]);
    webhook.create(&by_name("b", "svc-0000")).admitted();
    aws.state().is_paused = true;
    let [quitter, patient] = [0, 1].map(|index| {
        let (client, url) = (
            webhook.client.clone(),
            webhook.arnhook.url("/mutate?timeout=30s"),
        );
        RUNTIME.spawn(async move {
            post(
                &client,
                &url,
                &review(&by_name("b", &group_name(index)), None),
            )
            .await
        })
    });
    until("their call is at AWS", || {
        aws.count("DescribeTargetGroups") == 2
    });
    quitter.abort();
    until("one is left", || {
        webhook.arnhook.metric("arnhook_reviews_in_flight", &[]) == 1.0
    });
    aws.state().is_paused = false;
    assert_eq!(
        RUNTIME.block_on(patient).unwrap().arn(),
        aws.arn("svc-0001")
    );
    assert_eq!(aws.count("DescribeTargetGroups"), 2);
}

#[test]
fn however_lookups_and_replacements_interleave_no_answer_is_older_than_its_request() {
    // 450 groups make two pages, and the fake's IDs count up, so a later ARN sorts later.
    let aws = FakeAws::with_groups(450);
    aws.state().latency = Duration::from_millis(3);
    let webhook = Direct::start(&aws.url, &["--aws-rate=10000", "--aws-burst=1000"]);
    std::thread::scope(|scope| {
        for seed in 0..8 {
            let (aws, webhook, mut random) = (&aws, &webhook, fastrand::Rng::with_seed(seed));
            scope.spawn(move || {
                for _ in 0..40 {
                    // The last groups, so that replacing one moves no other across a page's edge.
                    let name = group_name(random.usize(446..450));
                    let at_request = if random.bool() {
                        aws.add(&name, &[("app", &name)])
                    } else {
                        aws.arn(&name)
                    };
                    let by_tag = random.u8(0..8) == 0;
                    let reply = webhook.create(&if by_tag {
                        by_tags("b", &format!("app={name}"))
                    } else {
                        by_name("b", &name)
                    });
                    // A search whose group is replaced under it again and again may give up, but never gives the old one.
                    if !(by_tag && reply.code != 200 && aws.arn(&name) != at_request) {
                        let arn = reply.arn();
                        assert!(
                            at_request <= arn && arn <= aws.arn(&name),
                            "seed {seed}: {arn} for {at_request}"
                        );
                    }
                }
            });
        }
    });
}

#[test]
fn a_namespace_that_has_misspelt_a_name_shares_no_call_with_another() {
    let aws = FakeAws::with_groups(3000);
    let webhook = Direct::start(&aws.url, &["--aws-rate=1000"]);
    let typo = |index: usize| in_namespace(&by_name("b", &format!("typo-{index}")), "careless");
    webhook.create(&typo(0)).denied(400, &["was not found"]);
    let objects = [
        typo(1),
        by_name("b", "svc-0001"),
        by_name("b", "svc-0002"),
        by_name("b", "svc-0003"),
    ];
    let replies = waiting_together(&aws, &webhook, &by_name("b", "svc-0000"), &objects);
    assert_eq!(
        Vec::from_iter(replies.iter().map(|reply| reply.code)),
        [400, 200, 200, 200]
    );
    // The first request, the typo, and the three together.
    assert!(aws.count_elbv2() <= 3, "{:?}", aws.take_calls());
}

#[test]
fn a_namespace_that_keeps_failing_runs_out_of_calls_while_another_has_some() {
    let aws = FakeAws::with_groups(1);
    // The budget earns a call in 0.5 s, and a failing namespace's share of it in 2 s.
    let webhook = Direct::start(&aws.url, &["--aws-rate=2", "--aws-burst=1"]);
    let create = |namespace: &str, group: &str| {
        webhook.post(
            "/mutate?timeout=1500ms",
            &review(&in_namespace(&by_name("b", group), namespace), None),
        )
    };
    let starved = (0..10)
        .map(|_| create("careless", "typo"))
        .find(|reply| reply.code == 503);
    starved.unwrap().denied(503, &["budget of AWS calls"]);
    create("careful", "svc-0000").admitted();
}
