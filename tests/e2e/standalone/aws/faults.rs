//! Each fault ends in the right denial, never in a wrong ARN, and leaves nothing behind.

use std::time::Duration;

use crate::rig::arnhook::{self, Direct, post, review};
use crate::rig::aws::fake::{FakeAws, Fault};
use crate::rig::{RUNTIME, assert_lacks, by_name, by_tags, https};

fn is_denied_and_then_recovers(fault: Fault, words: &str) {
    let aws = FakeAws::with_groups(3);
    let webhook = Direct::start(&aws.url, &["--aws-rate=50"]);
    // The client gives up when the API server would.
    let client = https(&webhook.certs.ca)
        .timeout(Duration::from_secs(4))
        .build()
        .unwrap();
    for object in [by_name("b", "svc-0001"), by_tags("b", "app=svc-0001")] {
        aws.set_fault(Some(fault));
        let reply = RUNTIME.block_on(post(
            &client,
            &webhook.arnhook.url("/mutate?timeout=4s"),
            &review(&object, None),
        ));
        reply.denied(503, &["svc-0001", words, "a retry is safe"]);
        aws.set_fault(None);
        assert_eq!(webhook.create(&object).arn(), aws.arn("svc-0001"));
    }
}

#[test]
fn aws_hangs() {
    is_denied_and_then_recovers(Fault::Hang, "too slow");
}

#[test]
fn aws_resets_the_connection() {
    is_denied_and_then_recovers(
        Fault::Reset,
        "the call to elasticloadbalancing:DescribeTargetGroups failed",
    );
}

#[test]
fn aws_throttles() {
    is_denied_and_then_recovers(Fault::Throttle, "AWS throttled");
}

#[test]
fn aws_returns_500() {
    is_denied_and_then_recovers(Fault::ServerError, "HTTP 500, InternalFailure");
}

#[test]
fn aws_returns_cut_off_xml() {
    is_denied_and_then_recovers(Fault::CutOff, "cut off");
}

#[test]
fn aws_returns_only_empty_pages() {
    is_denied_and_then_recovers(
        Fault::EndlessEmptyPages,
        "AWS kept returning more pages of results",
    );
}

#[test]
fn an_empty_page_with_a_marker_is_not_the_end() {
    let aws = FakeAws::with_groups(3);
    aws.set_fault(Some(Fault::EmptyFirstPage));
    let webhook = Direct::start(&aws.url, &[]);
    for object in [by_name("b", "svc-0001"), by_tags("b", "app=svc-0001")] {
        assert_eq!(webhook.create(&object).arn(), aws.arn("svc-0001"));
    }
}

#[test]
fn credentials_expire_and_renewed_ones_are_picked_up() {
    let (aws, folder) = (FakeAws::with_groups(1), tempfile::tempdir().unwrap());
    let (config, keys) = (
        folder.path().join("config"),
        folder.path().join("keys.json"),
    );
    let issue = |key: &str| {
        std::fs::write(
            &keys,
            format!(r#"{{"Version": 1, "AccessKeyId": "{key}", "SecretAccessKey": "hush"}}"#),
        )
        .unwrap()
    };
    std::fs::write(
        &config,
        format!("[default]\ncredential_process = cat {}\n", keys.display()),
    )
    .unwrap();
    issue("FIRST");
    let mut command = arnhook::command(&aws.url);
    command
        .env_remove("AWS_ACCESS_KEY_ID")
        .env_remove("AWS_SECRET_ACCESS_KEY")
        .env("AWS_CONFIG_FILE", &config);
    let webhook = Direct::with(command, &[]);
    let object = by_name("b", "svc-0000");
    webhook.create(&object).admitted();

    aws.state().expired_keys.insert("FIRST".into());
    let message = webhook.create(&object).denied(
        403,
        &[
            "ExpiredToken",
            "Renew the credentials of",
            "assumed-role/arnhook",
        ],
    );
    assert_lacks(
        &(message + &webhook.arnhook.process.log_with(2, "decision")),
        &["FIRST", "hush"],
    );
    std::fs::remove_file(&keys).unwrap();
    webhook
        .create(&object)
        .denied(503, &["could not get AWS credentials"]);
    issue("SECOND");
    webhook.create(&object).admitted();
}

#[test]
fn an_irsa_role_that_does_not_trust_us_is_a_403() {
    let (aws, token) = (
        FakeAws::with_groups(1),
        tempfile::NamedTempFile::new().unwrap(),
    );
    aws.state()
        .forbidden_actions
        .insert("AssumeRoleWithWebIdentity");
    let mut command = arnhook::command(&aws.url);
    command
        .env_remove("AWS_ACCESS_KEY_ID")
        .env_remove("AWS_SECRET_ACCESS_KEY");
    command
        .env("AWS_WEB_IDENTITY_TOKEN_FILE", token.path())
        .env("AWS_ROLE_ARN", "arn:aws:iam::123456789012:role/arnhook");
    let words = [
        "AccessDenied on sts:AssumeRoleWithWebIdentity",
        "trusts arnhook's ServiceAccount",
    ];
    Direct::with(command, &[])
        .create(&by_name("b", "svc-0000"))
        .denied(403, &words);
}

#[test]
fn aws_is_reached_through_the_proxy_in_the_environment() {
    let aws = FakeAws::with_groups(1);
    let mut command = arnhook::command("http://127.0.0.1:9");
    command.env("HTTP_PROXY", &aws.url);
    assert_eq!(
        Direct::with(command, &[])
            .create(&by_name("b", "svc-0000"))
            .arn(),
        aws.arn("svc-0000")
    );
}
