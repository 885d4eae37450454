//! What the fake assumes of ELBv2, as one suite that runs against the fake or against a real account.

use std::panic::{AssertUnwindSafe, catch_unwind};

use aws_sdk_elasticloadbalancingv2 as elbv2;
use elbv2::error::{ProvideErrorMetadata, SdkError};
use elbv2::types::{
    Action, ActionTypeEnum, ForwardActionConfig, LoadBalancerSchemeEnum, ProtocolEnum, Tag,
    TargetGroup, TargetGroupTuple, TargetTypeEnum,
};

use crate::rig::aws::fake::FakeAws;
use crate::rig::{REGION, RUNTIME, until};

const CONSENT: &str = "TEST_ON_REAL_AWS";
/// One more than fits in a batch.
const GROUPS: usize = 21;

type Assumption = fn(&Account);

/// An account, and what the suite has made in it.
struct Account {
    client: elbv2::Client,
    vpc: String,
    subnets: Vec<String>,
    /// The start of every name, and the value of the tag `arnhook-test`.
    run: String,
    groups: Vec<String>,
    load_balancer: Option<String>,
    _fake: Option<FakeAws>,
}

fn code<T, E: ProvideErrorMetadata>(call: impl Future<Output = Result<T, SdkError<E>>>) -> String {
    RUNTIME.block_on(call).map_or_else(
        |error| error.code().unwrap_or("no code").to_owned(),
        |_| "ok".to_owned(),
    )
}

impl Account {
    fn open() -> Self {
        let run = format!("arnhook-test-{:06x}", fastrand::u32(..1 << 24));
        let (client, vpc, subnets, fake) = if std::env::var(CONSENT).as_deref() == Ok("yes") {
            let needed = |name: &str| {
                std::env::var(name).unwrap_or_else(|_| panic!("with {CONSENT}, set {name}"))
            };
            let (vpc, subnets, region) = (
                needed("TEST_VPC"),
                needed("TEST_SUBNETS"),
                needed("AWS_REGION"),
            );
            println!("On real AWS, in {region} and {vpc}:");
            let config = RUNTIME.block_on(aws_config::load_defaults(
                aws_config::BehaviorVersion::latest(),
            ));
            (elbv2::Client::new(&config), vpc, subnets, None)
        } else {
            println!("On the fake, as {CONSENT} is not yes:");
            let (fake, keys) = (
                FakeAws::start(),
                elbv2::config::Credentials::new("testing", "testing", None, None, "test"),
            );
            let config = elbv2::Config::builder()
                .behavior_version_latest()
                .region(elbv2::config::Region::new(REGION))
                .credentials_provider(keys)
                .endpoint_url(&fake.url);
            (
                elbv2::Client::from_conf(config.build()),
                "vpc-1".to_owned(),
                "subnet-1,subnet-2".to_owned(),
                Some(fake),
            )
        };
        println!(
            "this makes {GROUPS} target groups and one internal load balancer with a listener, all tagged arnhook-test={run}, and then removes them."
        );
        Self {
            client,
            vpc,
            subnets: subnets.split(',').map(String::from).collect(),
            run,
            groups: Vec::new(),
            load_balancer: None,
            _fake: fake,
        }
    }

    fn tag(&self) -> Tag {
        Tag::builder().key("arnhook-test").value(&self.run).build()
    }

    fn name(&self, index: usize) -> String {
        format!("{}-{index}", self.run)
    }

    fn make(&mut self) {
        for index in 0..GROUPS {
            let call = self
                .client
                .create_target_group()
                .name(self.name(index))
                .vpc_id(&self.vpc)
                .tags(self.tag());
            let made = RUNTIME
                .block_on(
                    call.protocol(ProtocolEnum::Http)
                        .port(80)
                        .target_type(TargetTypeEnum::Ip)
                        .send(),
                )
                .unwrap();
            self.groups
                .extend(made.target_groups()[0].target_group_arn.clone());
        }
        let call = self
            .client
            .create_load_balancer()
            .name(&self.run)
            .scheme(LoadBalancerSchemeEnum::Internal)
            .tags(self.tag());
        let made = RUNTIME
            .block_on(call.set_subnets(Some(self.subnets.clone())).send())
            .unwrap();
        self.load_balancer = made.load_balancers()[0].load_balancer_arn.clone();
        until("the last group shows", || {
            self.by_names(&[self.name(GROUPS - 1)]) == "ok"
        });
    }

    fn by_names(&self, names: &[String]) -> String {
        code(
            self.client
                .describe_target_groups()
                .set_names(Some(names.to_vec()))
                .send(),
        )
    }

    fn group(&self, index: usize) -> TargetGroup {
        let described = RUNTIME.block_on(
            self.client
                .describe_target_groups()
                .target_group_arns(&self.groups[index])
                .send(),
        );
        described.unwrap().target_groups()[0].clone()
    }

    fn delete_group(&self, arn: &str) -> String {
        code(
            self.client
                .delete_target_group()
                .target_group_arn(arn)
                .send(),
        )
    }
}

impl Drop for Account {
    /// Only what it made, by ARN, and also after a failure.
    fn drop(&mut self) {
        let mut left = Vec::from_iter(self.load_balancer.iter().filter(|arn| {
            code(
                self.client
                    .delete_load_balancer()
                    .load_balancer_arn(*arn)
                    .send(),
            ) != "ok"
        }));
        for arn in &self.groups {
            let delete = || until("the group is deleted", || self.delete_group(arn) == "ok");
            left.extend(
                catch_unwind(AssertUnwindSafe(delete))
                    .is_err()
                    .then_some(arn),
            );
        }
        left.iter()
            .for_each(|arn| println!("Could not remove {arn}; remove it by hand."));
    }
}

fn a_batch_takes_twenty(aws: &Account) {
    let names: Vec<String> = (0..GROUPS).map(|index| aws.name(index)).collect();
    for (count, expected) in [(20, "ok"), (21, "ValidationError")] {
        let arns = || Some(aws.groups[..count].to_vec());
        let by_arns = code(
            aws.client
                .describe_target_groups()
                .set_target_group_arns(arns())
                .send(),
        );
        let tags = code(aws.client.describe_tags().set_resource_arns(arns()).send());
        assert_eq!(
            [by_arns, tags, aws.by_names(&names[..count])],
            [expected; 3],
            "{count} ARNs, ARNs for tags, and names"
        );
    }
}

fn one_that_is_missing_fails_its_batch(aws: &Account) {
    assert_eq!(
        aws.by_names(&[aws.name(0), aws.name(99)]),
        "TargetGroupNotFound"
    );
    let missing = format!(
        "{}/0123456789abcdef",
        aws.groups[0].rsplit_once('/').unwrap().0
    );
    assert_eq!(
        code(
            aws.client
                .describe_tags()
                .resource_arns(&aws.groups[1])
                .resource_arns(&missing)
                .send()
        ),
        "TargetGroupNotFound"
    );
    assert_eq!(
        code(
            aws.client
                .describe_target_health()
                .target_group_arn(&missing)
                .send()
        ),
        "TargetGroupNotFound"
    );
    let gone = format!(
        "{}/gone/0123456789abcdef",
        aws.load_balancer
            .as_ref()
            .unwrap()
            .rsplitn(3, '/')
            .last()
            .unwrap()
    );
    assert_eq!(
        code(
            aws.client
                .describe_load_balancers()
                .load_balancer_arns(gone)
                .send()
        ),
        "LoadBalancerNotFound"
    );
}

/// arnhook is right either way, as long as an answer has the name as it was created.
fn a_name_in_another_case_is_missing_or_comes_back_in_its_own(aws: &Account) {
    match RUNTIME.block_on(
        aws.client
            .describe_target_groups()
            .names(aws.name(0).to_uppercase())
            .send(),
    ) {
        Ok(found) => assert_eq!(
            found.target_groups()[0].target_group_arn.as_ref(),
            Some(&aws.groups[0])
        ),
        Err(error) => assert_eq!(error.code(), Some("TargetGroupNotFound")),
    }
}

fn pages_hold_up_to_400_and_lead_through_every_group(aws: &Account) {
    let page = |size: i32| aws.client.describe_target_groups().page_size(size);
    assert_eq!(
        [code(page(400).send()), code(page(401).send())],
        ["ok", "ValidationError"]
    );
    let pages = RUNTIME
        .block_on(page(20).into_paginator().send().try_collect())
        .unwrap();
    let listed: Vec<&String> = pages
        .iter()
        .flat_map(|page| page.target_groups())
        .flat_map(|group| &group.target_group_arn)
        .collect();
    assert!(pages.len() > 1 && aws.groups.iter().all(|arn| listed.contains(&arn)));
}

fn load_balancer_arns_follow_the_listener_and_count_a_weight_of_0(aws: &Account) {
    let forward = |weights: &[(usize, i32)]| {
        let tuple = |&(index, weight): &(usize, i32)| {
            TargetGroupTuple::builder()
                .target_group_arn(&aws.groups[index])
                .weight(weight)
                .build()
        };
        let config = ForwardActionConfig::builder()
            .set_target_groups(Some(weights.iter().map(tuple).collect()))
            .build();
        Action::builder()
            .r#type(ActionTypeEnum::Forward)
            .forward_config(config)
            .build()
    };
    let wait_for = |expected: [bool; 2]| {
        until(&format!("in service: {expected:?}"), || {
            [0, 1].map(|index| !aws.group(index).load_balancer_arns().is_empty()) == expected
        })
    };
    wait_for([false, false]);
    let call = aws
        .client
        .create_listener()
        .set_load_balancer_arn(aws.load_balancer.clone())
        .tags(aws.tag());
    let made = RUNTIME
        .block_on(
            call.protocol(ProtocolEnum::Http)
                .port(80)
                .default_actions(forward(&[(0, 1)]))
                .send(),
        )
        .unwrap();
    wait_for([true, false]);
    assert_eq!(aws.delete_group(&aws.groups[0]), "ResourceInUse");
    for (weights, expected) in [
        (&[(0, 1), (1, 0)][..], [true, true]),
        (&[(1, 1)], [false, true]),
    ] {
        let call = aws
            .client
            .modify_listener()
            .set_listener_arn(made.listeners()[0].listener_arn.clone());
        assert_eq!(code(call.default_actions(forward(weights)).send()), "ok");
        wait_for(expected);
    }
}

/// One test, so that the account is set up once. Each assumption is reported, whatever became of the others.
#[test]
fn elbv2_behaves_as_the_fake_does() {
    let mut aws = Account::open();
    aws.make();
    let assumptions: [(&str, Assumption); 5] = [
        ("batch limits", a_batch_takes_twenty),
        ("error codes", one_that_is_missing_fails_its_batch),
        (
            "letter case",
            a_name_in_another_case_is_missing_or_comes_back_in_its_own,
        ),
        ("paging", pages_hold_up_to_400_and_lead_through_every_group),
        (
            "LoadBalancerArns",
            load_balancer_arns_follow_the_listener_and_count_a_weight_of_0,
        ),
    ];
    let mut broken = Vec::new();
    for (name, check) in assumptions {
        let holds = catch_unwind(AssertUnwindSafe(|| check(&aws))).is_ok();
        println!("{name}: {}", if holds { "holds" } else { "DOES NOT HOLD" });
        broken.extend((!holds).then_some(name));
    }
    assert_eq!(broken, [""; 0]);
}
