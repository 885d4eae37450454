//! Another account, through `spec.iamRoleArnToAssume`.

use serde_json::{Value, json};

use crate::rig::arnhook::{Direct, review};
use crate::rig::aws::fake::{FakeAws, Fault};
use crate::rig::{ACCOUNT, assert_lacks, by_arn, by_name, by_tags, merged, until};

const THEIRS: &str = "111122223333";

fn through(role: &str, external_id: &str, binding: &Value) -> Value {
    merged(
        binding,
        json!({"spec": {"iamRoleArnToAssume": role, "assumeRoleExternalId": external_id}}),
    )
}

#[test]
fn one_name_in_two_accounts_never_crosses_over_and_a_role_is_assumed_once() {
    let aws = FakeAws::start();
    let arns = [ACCOUNT, THEIRS].map(|account| aws.add_in(account, "web", &[("app", "web")]));
    let roles = [String::new(), aws.trust(THEIRS, None)];
    let webhook = Direct::start(&aws.url, &["--aws-rate=1000"]);
    let selectors = [by_name("b", "web"), by_tags("b", "app=web")];
    let objects: Vec<Value> = (0..100)
        .map(|index| through(&roles[index % 2], "", &selectors[index / 2 % 2]))
        .collect();
    for _ in 0..2 {
        webhook
            .create_all(&objects)
            .into_iter()
            .enumerate()
            .for_each(|(index, reply)| assert_eq!(reply.arn(), arns[index % 2]));
    }
    assert_eq!(aws.count("AssumeRole"), 1);

    aws.state().expired_keys.insert(format!("ASIA{THEIRS}-1"));
    assert_eq!(
        webhook.create(&objects[1]).arn(),
        arns[1],
        "an expired session is replaced"
    );
}

#[test]
fn a_refused_role_says_which_trust_policy_needs_which_principal() {
    let aws = FakeAws::start();
    let (arn, role) = (
        aws.add_in(THEIRS, "web", &[]),
        aws.trust(THEIRS, Some("right-id")),
    );
    let webhook = Direct::start(&aws.url, &[]);
    let with_id = |id: &str| webhook.create(&through(&role, id, &by_name("b", "web")));
    assert_eq!(with_id("right-id").arn(), arn);
    let needs = format!(
        "The trust policy of {role} must allow the principal arn:aws:iam::{ACCOUNT}:role/arnhook,"
    );
    with_id("").denied(403, &[&needs, "set spec.assumeRoleExternalId"]);
    let message = with_id("wrong-id").denied(403, &[&needs, &format!("account {THEIRS}")]);
    assert_lacks(
        &(message + &webhook.arnhook.process.log_with(3, "decision")),
        &["wrong-id", "right-id"],
    );

    aws.state().forbidden_actions.insert("DescribeTargetGroups");
    with_id("right-id").denied(
        403,
        &[&format!(
            "DescribeTargetGroups on Resource \"*\" in the IAM policy of {role}"
        )],
    );
}

#[test]
fn a_slow_or_throttled_account_holds_up_no_other() {
    let aws = FakeAws::start();
    let (ours, role) = (aws.add("web", &[]), aws.trust(THEIRS, None));
    aws.add_in(THEIRS, "web", &[]);
    let webhook = Direct::start(&aws.url, &[]);
    for fault in [Fault::Hang, Fault::Throttle] {
        aws.take_calls();
        aws.state().faults.insert(THEIRS.into(), fault);
        std::thread::scope(|scope| {
            let stuck = scope.spawn(|| webhook.create(&through(&role, "", &by_name("b", "web"))));
            until("it is stuck", || {
                aws.state().calls.iter().any(|call| call.account == THEIRS)
            });
            assert_eq!(webhook.create(&by_name("b", "web")).arn(), ours);
            assert!(!stuck.is_finished());
            aws.state().faults.clear();
            stuck.join().unwrap().admitted();
        });
    }
}

#[test]
fn only_so_many_sessions_are_kept() {
    let aws = FakeAws::start();
    let role = aws.trust(THEIRS, None);
    aws.add_in(THEIRS, "web", &[]);
    let webhook = Direct::start(&aws.url, &["--aws-rate=1000"]);
    for id in (0..=128).chain([128, 0]) {
        webhook
            .create(&through(&role, &format!("id-{id}"), &by_name("b", "web")))
            .admitted();
    }
    assert_eq!(
        aws.count("AssumeRole"),
        129 + 1,
        "the newest was kept and the oldest was not"
    );
}

#[test]
fn a_binding_from_before_the_policy_moves_to_a_selector_and_its_role_reads_no_other_group() {
    let aws = FakeAws::start();
    let (arn, role) = (
        aws.add_in(THEIRS, "web", &[("app", "web")]),
        aws.trust(THEIRS, None),
    );
    aws.add_in(THEIRS, "other", &[("app", "other")]);
    let policy = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(policy.path(), "rules: []").unwrap();
    let webhook = Direct::start(&aws.url, &["--policy", policy.path().to_str().unwrap()]);
    let stored = through(&role, "", &by_arn("b", &arn));
    let update = |binding| {
        webhook.post(
            "/mutate",
            &review(&through(&role, "", &binding), Some(&stored)),
        )
    };
    for own in [by_name("b", "web"), by_tags("b", "app=web")] {
        assert_eq!(update(own).arn(), arn);
    }
    for other in [
        by_name("b", "other"),
        by_name("b", "absent"),
        by_tags("b", "app=other"),
        by_tags("b", "app=absent"),
    ] {
        update(other).denied(403, &["No rule lets the namespace use that role"]);
    }
    assert_eq!(aws.count("GetResources"), 0);
}

#[test]
fn a_role_that_is_refused_spends_none_of_the_budget_for_lookups() {
    let aws = FakeAws::with_groups(1);
    let webhook = Direct::start(&aws.url, &["--aws-rate=0.001", "--aws-burst=2"]);
    for index in 0..5 {
        let role = format!("arn:aws:iam::{ACCOUNT}:role/refused-{index}");
        webhook
            .create(&through(&role, "", &by_name("b", "svc-0000")))
            .denied(403, &["sts:AssumeRole"]);
    }
    webhook.create(&by_name("b", "svc-0000")).admitted();
}

#[test]
fn refused_roles_push_out_no_session_and_sessions_in_one_account_share_what_is_remembered() {
    let aws = FakeAws::start();
    let role = aws.trust(THEIRS, None);
    for index in 0..300 {
        aws.add_in(
            THEIRS,
            &format!("g{index}"),
            &[("app", &format!("g{index}"))],
        );
    }
    let webhook = Direct::start(&aws.url, &["--aws-rate=1000"]);
    let through_session = |id: &str| {
        webhook
            .create(&through(&role, id, &by_tags("b", "app=g7")))
            .admitted()
    };
    through_session("first");
    for index in 0..130 {
        let refused = through(&format!("{role}-{index}"), "", &by_name("b", "g7"));
        webhook.create(&refused).denied(403, &["sts:AssumeRole"]);
    }
    aws.take_calls();
    through_session("first");
    through_session("second");
    assert_eq!((aws.count("AssumeRole"), aws.count("DescribeTags")), (1, 2));
}
