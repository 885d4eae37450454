//! Lookups by tags, where AWS pages, limits its batches and lags.

use crate::rig::arnhook::{Direct, review};
use crate::rig::aws::fake::{FakeAws, Fault, group_name};
use crate::rig::features::lookups::waiting_together;
use crate::rig::features::references::afresh;
use crate::rig::{assert_lacks, by_name, by_tags};

/// arnhook after its first search, which is the one that learns every group's tags.
fn warm(groups: usize) -> (FakeAws, Direct) {
    let aws = FakeAws::with_groups(groups);
    let webhook = Direct::start(&aws.url, &["--aws-rate=1000"]);
    aws.take_calls();
    assert_eq!(
        webhook.create(&by_tags("b", "app=svc-0000")).arn(),
        aws.arn("svc-0000")
    );
    aws.assert_at_most(groups.div_ceil(400) + groups / 100 + 1);
    (aws, webhook)
}

#[test]
fn a_usual_lookup_and_a_typo_take_few_calls() {
    // A miss in several pages is confirmed by a second search.
    for (groups, calls, calls_for_typo) in [(300, 3, 3), (3000, 10, 20)] {
        let (aws, webhook) = warm(groups);
        assert_eq!(
            webhook.create(&by_tags("b", "env=prod,app=svc-0299")).arn(),
            aws.arn("svc-0299")
        );
        aws.assert_at_most(calls);
        for _ in 0..2 {
            webhook
                .create(&by_tags("b", "app=svc-0299,env=prd"))
                .denied(
                    400,
                    &["No group carries \"env=prd\"", "The closest: \"svc-0299\""],
                );
            aws.assert_at_most(calls_for_typo);
        }
        webhook
            .create(&by_tags("b", "env=prod"))
            .denied(400, &[&format!("{groups} groups"), "\"svc-0000\""]);
        assert!(
            aws.count("DescribeTags") == 1,
            "two confirmed matches are enough"
        );
    }
}

#[test]
fn requests_that_wait_together_share_one_search() {
    let (aws, webhook) = warm(300);
    let objects: Vec<_> = (0..20)
        .map(|index| by_tags("b", &format!("app={},env=prod", group_name(index * 7))))
        .collect();
    for (index, reply) in waiting_together(&aws, &webhook, &by_tags("b", "app=svc-0001"), &objects)
        .into_iter()
        .enumerate()
    {
        assert_eq!(reply.arn(), aws.arn(&group_name(index * 7)));
    }
    aws.assert_at_most(3 + 3);
}

#[test]
fn the_tagging_apis_lag_never_decides() {
    let (aws, webhook) = warm(300);
    let web = afresh(&by_tags("b", "app=web"));
    let old = aws.add("web-old", &[("app", "web")]);
    assert_eq!(
        webhook.create(&web).arn(),
        old,
        "a group that it does not list yet"
    );
    aws.catch_up_tagging();
    let new = aws.add("web-new", &[("app", "web")]);
    for webhook in [&webhook, &Direct::start(&aws.url, &[])] {
        webhook
            .create(&web)
            .denied(400, &["2 groups", "\"web-new\" and \"web-old\""]);
    }
    aws.delete("web-old");
    for webhook in [&webhook, &Direct::start(&aws.url, &[])] {
        assert_eq!(
            webhook.create(&web).arn(),
            new,
            "a deleted group that it still lists"
        );
    }

    aws.catch_up_tagging();
    aws.change("web-new", |group| group.tags.clear());
    webhook.create(&web).denied(400, &["was not found"]);
    aws.change("svc-0200", |group| {
        drop(group.tags.insert("app".into(), "web".into()))
    });
    aws.catch_up_tagging();
    assert_eq!(
        webhook.create(&web).arn(),
        aws.arn("svc-0200"),
        "a retagged group, once it lists it"
    );
}

#[test]
fn retries_find_a_retagged_group_that_the_tagging_api_never_shows() {
    let (aws, webhook) = warm(300);
    aws.change("svc-0290", |group| {
        group.tags = [("team".into(), "shop".into())].into()
    });
    let found = std::iter::repeat_with(|| webhook.create(&by_tags("b", "team=shop")))
        .take(300 / 20)
        .find(|reply| reply.code == 200);
    assert_eq!(found.unwrap().arn(), aws.arn("svc-0290"));
}

#[test]
fn a_group_deleted_in_the_middle_of_a_search_neither_wins_nor_fails_it() {
    let (aws, webhook) = warm(300);
    let [_, kept] = ["web-a", "web-b"].map(|name| aws.add(name, &[("app", "web")]));
    aws.state().delete_after_listing = Some("web-a".into());
    assert_eq!(
        webhook.create(&afresh(&by_tags("b", "app=web"))).arn(),
        kept
    );
}

#[test]
fn a_search_that_cannot_finish_is_a_503_and_the_retry_gets_further() {
    let aws = FakeAws::with_groups(300);
    aws.state().tagging.clear();
    let webhook = Direct::start(&aws.url, &["--aws-rate=50"]);
    // Reading every group takes 15 calls, and AWS allows 12 in all for each try.
    let request = review(&by_tags("b", "app=svc-0299"), None);
    aws.state().calls_left = Some(12);
    webhook
        .post("/mutate?timeout=4s", &request)
        .denied(503, &["throttled", "a retry is safe"]);
    aws.state().calls_left = Some(12);
    assert_eq!(
        webhook.post("/mutate?timeout=30s", &request).arn(),
        aws.arn("svc-0299")
    );
}

#[test]
fn two_hundred_different_selectors_share_one_search() {
    let (aws, webhook) = warm(3000);
    let name = |index: usize| group_name(index * 15);
    let objects: Vec<_> = (0..200)
        .map(|index| by_tags("b", &format!("app={},env=prod", name(index))))
        .collect();
    let replies = waiting_together(&aws, &webhook, &by_tags("b", "app=svc-0001"), &objects);
    replies
        .into_iter()
        .enumerate()
        .for_each(|(index, reply)| assert_eq!(reply.arn(), aws.arn(&name(index))));
    // A call for each 400 groups and each 20 selectors, in two searches.
    assert!(
        aws.count_elbv2() <= 9 + 8 + 10 && aws.count("GetResources") <= 1 + 10,
        "{:?}",
        aws.take_calls()
    );
}

#[test]
fn a_lookup_does_without_a_tagging_api_that_is_denied_or_down() {
    for fault in [
        None,
        Some(Fault::Hang),
        Some(Fault::ServerError),
        Some(Fault::Throttle),
    ] {
        let (aws, warm) = warm(300);
        aws.state().tagging_fault = fault;
        aws.state()
            .forbidden_actions
            .extend(fault.is_none().then_some("GetResources"));
        for webhook in [warm, Direct::start(&aws.url, &["--aws-rate=1000"])] {
            assert_eq!(
                webhook.create(&by_tags("b", "app=svc-0299")).arn(),
                aws.arn("svc-0299"),
                "{fault:?}"
            );
            webhook
                .create(&by_tags("b", "app=absent"))
                .denied(400, &["was not found", "gave no hints", "tag:GetResources"]);
        }
    }
}

#[test]
fn a_throttled_tagging_api_leaves_elbv2s_budget_alone() {
    let aws = FakeAws::with_groups(3);
    aws.state().tagging_fault = Some(Fault::Throttle);
    let webhook = Direct::start(&aws.url, &["--aws-rate=0.001", "--aws-burst=3"]);
    webhook.create(&by_tags("b", "app=svc-0001")).admitted();
    webhook.create(&by_name("b", "svc-0001")).admitted();
}

#[test]
fn a_search_that_our_own_budget_cuts_short_does_not_blame_aws() {
    let aws = FakeAws::with_groups(300);
    aws.state().tagging.clear();
    let webhook = Direct::start(&aws.url, &["--aws-rate=1", "--aws-burst=5"]);
    let reply = webhook.post(
        "/mutate?timeout=2s",
        &review(&by_tags("b", "app=svc-0299"), None),
    );
    assert_lacks(
        &reply.denied(503, &["arnhook's own budget", "aws.rate"]),
        &["too slow"],
    );
}

#[test]
fn a_group_that_a_deletion_between_pages_hides_is_still_found() {
    let (aws, webhook) = warm(500);
    let hide_the_head_of_page_two = || {
        let mut state = aws.state();
        state.delete_after_first_page = Some(state.groups[1].name.clone());
        state.groups[400].clone()
    };
    let hidden = hide_the_head_of_page_two();
    assert_eq!(
        webhook
            .create(&afresh(&by_tags("b", &format!("app={}", hidden.name))))
            .arn(),
        hidden.arn
    );

    let hidden = hide_the_head_of_page_two();
    aws.add("twin", &[("app", &hidden.name)]);
    webhook
        .create(&afresh(&by_tags("b", &format!("app={}", hidden.name))))
        .denied(400, &["2 groups"]);

    // So many names take a listing.
    let hidden = hide_the_head_of_page_two();
    let objects: Vec<_> = (380..450)
        .map(|index| by_name("b", &group_name(index)))
        .collect();
    let replies = waiting_together(&aws, &webhook, &by_name("b", "svc-0000"), &objects);
    assert!(
        replies
            .into_iter()
            .map(|reply| reply.arn())
            .collect::<Vec<_>>()
            .contains(&hidden.arn)
    );
    assert_eq!(aws.state().delete_after_first_page, None);
}

#[test]
fn a_group_that_is_replaced_between_the_listing_and_the_read_of_its_tags_is_found() {
    let (aws, webhook) = warm(100);
    let old = aws.arn("svc-0007");
    aws.state().replace_after_listing = Some("svc-0007".into());
    let arn = webhook.create(&afresh(&by_tags("b", "app=svc-0007"))).arn();
    assert_eq!((arn == old, arn), (false, aws.arn("svc-0007")));
}
