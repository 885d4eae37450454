//! Credentials and endpoints as EKS and a laptop have them.

use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, SystemTime};

use axum::http::StatusCode;
use serde_json::json;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::TcpListener;

use crate::rig::arnhook::{self, Direct, review};
use crate::rig::aws::fake::FakeAws;
use crate::rig::features::references::{by_domains, ingress};
use crate::rig::process::{run, run_with_input};
use crate::rig::{RUNTIME, assert_has, assert_lacks, by_name, by_tags, merged, until};

fn without_keys(aws: &FakeAws) -> Command {
    let mut command = arnhook::command(&aws.url);
    command
        .env_remove("AWS_ACCESS_KEY_ID")
        .env_remove("AWS_SECRET_ACCESS_KEY");
    command
}

/// Answers as the Pod Identity agent does, with keys that are due for a refresh at once, until `is_down`.
fn start_agent(is_down: Arc<AtomicBool>) -> String {
    let answer = async move || {
        let expires = humantime::format_rfc3339_seconds(SystemTime::now() + Duration::from_secs(2))
            .to_string();
        let keys = json!({"AccessKeyId": "agent", "SecretAccessKey": "s", "Token": "t", "Expiration": expires});
        if is_down.load(SeqCst) {
            (StatusCode::INTERNAL_SERVER_ERROR, String::new())
        } else {
            (StatusCode::OK, keys.to_string())
        }
    };
    let listener = RUNTIME.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
    let url = format!("http://{}/v1/credentials", listener.local_addr().unwrap());
    RUNTIME.spawn(async { axum::serve(listener, axum::Router::new().fallback(answer)).await });
    url
}

#[test]
fn a_failed_refresh_is_ridden_out() {
    let (aws, is_down) = (FakeAws::with_groups(1), Arc::new(AtomicBool::new(false)));
    let mut command = without_keys(&aws);
    command.env(
        "AWS_CONTAINER_CREDENTIALS_FULL_URI",
        start_agent(is_down.clone()),
    );
    let webhook = Direct::with(command, &["--require-credentials", "--aws-rate=100"]);
    webhook.create(&by_name("b", "svc-0000")).admitted();
    is_down.store(true, SeqCst);
    let began = SystemTime::now();
    until("the keys are past their time", || {
        webhook.create(&by_name("b", "svc-0000")).admitted();
        began.elapsed().unwrap() > Duration::from_secs(3)
    });
}

#[test]
fn a_source_that_does_not_answer_is_named_and_aws_is_not_blamed() {
    let aws = FakeAws::with_groups(1);
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let mut command = without_keys(&aws);
    command.env(
        "AWS_CONTAINER_CREDENTIALS_FULL_URI",
        format!("http://{}/", silent.local_addr().unwrap()),
    );
    let webhook = Direct::with(command, &[]);
    for timeout in ["2s", "6s"] {
        let reply = webhook.post(
            &format!("/mutate?timeout={timeout}"),
            &review(&by_name("b", "svc-0000"), None),
        );
        assert_lacks(
            &reply.denied(
                503,
                &[
                    "could not get AWS credentials",
                    "Pod Identity association and agent",
                ],
            ),
            &["too slow"],
        );
    }
}

#[test]
fn a_credential_process_that_takes_its_time_is_run_once_and_waited_for() {
    let (aws, folder) = (FakeAws::with_groups(1), tempfile::tempdir().unwrap());
    let [helper, config, runs] = ["helper", "config", "runs"].map(|name| folder.path().join(name));
    let keys = json!({"Version": 1, "AccessKeyId": "typed", "SecretAccessKey": "s"});
    // Longer than three attempts at a call.
    std::fs::write(
        &helper,
        format!("echo >> {}; sleep 10; echo '{keys}'", runs.display()),
    )
    .unwrap();
    std::fs::write(
        &config,
        format!("[default]\ncredential_process = sh {}\n", helper.display()),
    )
    .unwrap();
    let input =
        json!({"kind": "List", "items": [by_tags("a", "app=svc-0000"), by_name("b", "absent")]});
    let output = run_with_input(
        without_keys(&aws)
            .env("AWS_CONFIG_FILE", &config)
            .arg("check"),
        input.to_string().as_bytes(),
    );
    assert_has(&output.stdout, &["1 passed, 1 denied, 0 unknown"]);
    assert_eq!(std::fs::read_to_string(runs).unwrap(), "\n");
}

#[test]
fn a_profile_from_aws_login_is_told_the_way_round() {
    let (aws, home) = (FakeAws::with_groups(1), tempfile::tempdir().unwrap());
    let config = home.path().join("config");
    std::fs::write(
        &config,
        "[default]\nlogin_session = arn:aws:iam::111122223333:user/someone\n",
    )
    .unwrap();
    let mut command = without_keys(&aws);
    command
        .env("AWS_CONFIG_FILE", &config)
        .env("HOME", home.path())
        .arg("check");
    let output = run_with_input(
        &mut command,
        by_name("b", "svc-0000").to_string().as_bytes(),
    );
    assert_has(
        &output.stdout,
        &[
            "could not get AWS credentials",
            "aws configure export-credentials",
        ],
    );
}

#[test]
fn a_pod_that_was_given_no_credentials_says_so_and_exits() {
    let output = run(without_keys(&FakeAws::start()).args(["serve", "--require-credentials"]));
    assert_eq!(output.code, 1);
    assert_has(
        &output.stderr,
        &["was given no AWS credentials", "kubectl rollout restart"],
    );
}

#[test]
fn dual_stack_and_fips_give_way_to_an_endpoint_of_the_users() {
    let aws = FakeAws::with_groups(1);
    aws.add_certificate("shop.com");
    aws.add_in("111122223333", "far", &[]);
    let far = merged(
        &by_name("b", "far"),
        json!({"spec": {"iamRoleArnToAssume": aws.trust("111122223333", None)}}),
    );
    for variable in ["AWS_USE_DUALSTACK_ENDPOINT", "AWS_USE_FIPS_ENDPOINT"] {
        let mut command = arnhook::command(&aws.url);
        command.env(variable, "true");
        let webhook = Direct::with(command, &[]);
        aws.take_calls();
        for object in [
            by_tags("b", "app=svc-0000"),
            far.clone(),
            by_domains(&ingress("web"), "shop.com"),
        ] {
            webhook.create(&object).admitted();
        }
        // One for the tags, and two for the certificates that are ruled out.
        assert_eq!(aws.count("GetResources"), 1 + 2);
    }
}

#[test]
fn the_tagging_api_is_asked_at_its_ordinary_host_whatever_the_others_use() {
    let aws = FakeAws::with_groups(1);
    for (variable, elbv2_host) in [
        (
            "AWS_USE_DUALSTACK_ENDPOINT",
            "elasticloadbalancing.us-east-1.api.aws",
        ),
        (
            "AWS_USE_FIPS_ENDPOINT",
            "elasticloadbalancing-fips.us-east-1.amazonaws.com",
        ),
    ] {
        // A proxy on loopback that notes which host is wanted, and connects to none.
        let proxy = RUNTIME.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let mut command = arnhook::command(&aws.url);
        command
            .env_remove("AWS_ENDPOINT_URL")
            .env("AWS_ENDPOINT_URL_STS", &aws.url)
            .env(variable, "true");
        command
            .env(
                "HTTPS_PROXY",
                format!("http://{}", proxy.local_addr().unwrap()),
            )
            .arg("check");
        let asked = Arc::new(std::sync::Mutex::new(String::new()));
        let noted = asked.clone();
        let server = RUNTIME.spawn(async move {
            while let Ok((stream, _)) = proxy.accept().await {
                let line = BufReader::new(stream)
                    .lines()
                    .next_line()
                    .await
                    .unwrap()
                    .unwrap_or_default();
                noted.lock().unwrap().push_str(&line);
            }
        });
        run_with_input(
            &mut command,
            by_tags("b", "app=svc-0000").to_string().as_bytes(),
        );
        command.env("AWS_ENDPOINT_URL_ELASTIC_LOAD_BALANCING_V2", &aws.url);
        run_with_input(
            &mut command,
            by_tags("b", "app=svc-0000").to_string().as_bytes(),
        )
        .ok();
        server.abort();
        assert_has(
            &asked.lock().unwrap(),
            &["CONNECT tagging.us-east-1.amazonaws.com:443", elbv2_host],
        );
    }
}

#[test]
fn the_advice_for_a_refused_role_speaks_of_the_path_and_of_session_tags() {
    let aws = FakeAws::start();
    let refused = merged(
        &by_name("b", "far"),
        json!({"spec": {"iamRoleArnToAssume": "arn:aws:iam::111122223333:role/teams/edge"}}),
    );
    Direct::start(&aws.url, &[]).create(&refused).denied(
        403,
        &["role/teams/edge", "role has a path", "sts:TagSession"],
    );
}
