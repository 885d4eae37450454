//! `arnhook resolve`, and the flags that choose an AWS account.

use serde_json::json;

use crate::rig::arnhook::{self, run_on};
use crate::rig::aws::fake::{FakeAws, Fault};
use crate::rig::process::run;
use crate::rig::{REGION, assert_has, assert_lacks, by_name};

#[test]
fn it_prints_the_arn_alone_or_the_webhooks_denial() {
    let aws = FakeAws::start();
    let [prod, _] =
        ["prod", "test"].map(|env| aws.add(&format!("web-{env}"), &[("app", "web"), ("env", env)]));
    let role = aws.trust("999988887777", None);
    let theirs = aws.add_in("999988887777", "web-prod", &[]);
    let [tagged, newer] = ["a.com"; 2].map(|domain| aws.add_certificate(domain));
    aws.tag_certificate(&tagged, "app", "shop");
    let resolve = |args: &[&str]| run_on(&aws.url, &[&["resolve"], args].concat(), &[]);
    for (args, arn) in [
        (&["--name", "web-prod"][..], &prod),
        (&["--tags", "app=web,env=prod"], &prod),
        (&["--tags", "app=web", "--scope", "env=prod"], &prod),
        (&["--name", "web-{namespace}", "-n", "prod"], &prod),
        (&["--name", "web-prod", "--role-arn", &role], &theirs),
        (&["--domains", "a.com"], &newer),
        (&["--domains", "a.com", "--tags", "app=shop"], &tagged),
    ] {
        assert_eq!(resolve(args).ok(), format!("{arn}\n"), "{args:?}");
    }
    for (args, code, words) in [
        (&["--name", "web-prd"][..], 1, "\"web-prod\""),
        (&["--tags", "app=web"], 1, "\"web-test\""),
        (&["--domains", "b.com"], 1, "no usable certificate"),
        (&["--name", ""], 1, "empty"),
        (&[], 2, "--name"),
        (&["--name", "a", "--tags", "a=b"], 2, "cannot be used with"),
        (&["--name", "a", "--context", "absent"], 2, "no cluster"),
    ] {
        let output = resolve(args);
        assert_eq!(
            (output.code, output.stdout.as_str()),
            (code, ""),
            "{args:?}"
        );
        assert_has(&output.stderr, &[words]);
    }
    let denied = resolve(&["--tags", "app=web", "-o", "json"]).json();
    assert_eq!(
        (&denied["result"], &denied["cause"]),
        (&json!("denied"), &json!("ambiguous"))
    );
    assert_eq!(
        resolve(&["--name", "web-prod", "-o", "json"]).json()["arn"],
        prod
    );
}

#[test]
fn a_long_wait_shows_progress_and_ends_as_unknown() {
    let aws = FakeAws::start();
    aws.set_fault(Some(Fault::Hang));
    let output = run_on(&aws.url, &["resolve", "--name", "web"], &[]);
    assert_eq!((output.code, output.stdout.as_str()), (2, ""));
    assert_has(&output.stderr, &["Asking AWS: ", "unknown: "]);
}

#[test]
fn region_and_profile_have_the_precedence_that_the_aws_cli_gives_them() {
    let aws = FakeAws::start();
    aws.state().expired_keys.insert("expired".into());
    let folder = tempfile::tempdir().unwrap();
    let config = folder.path().join("config");
    let profile = |name: &str, key: &str| {
        format!(
            "[profile {name}]\nregion=ap-south-1\naws_access_key_id={key}\naws_secret_access_key=testing\n"
        )
    };
    std::fs::write(
        &config,
        profile("prod", "testing") + &profile("old", "expired"),
    )
    .unwrap();
    for (variables, flags, words) in [
        (&[][..], &["--region", "eu-west-1"][..], "region eu-west-1"),
        (&[], &["--profile", "prod"], REGION),
        (&["AWS_REGION"], &["--profile", "prod"], "region ap-south-1"),
        (
            &["AWS_REGION", "AWS_DEFAULT_REGION=eu-west-2"],
            &["--profile", "prod"],
            "region eu-west-2",
        ),
        (
            &["AWS_ACCESS_KEY_ID=expired", "AWS_PROFILE=old"],
            &["--profile", "prod"],
            "was not found",
        ),
        (&[], &["--profile", "old"], "credentials"),
        (&["AWS_PROFILE=old"], &[], "was not found"),
        (&[], &["--profile", "prd"], "cannot use --profile \"prd\""),
    ] {
        let mut command = arnhook::command(&aws.url);
        command.env("AWS_CONFIG_FILE", &config);
        for variable in variables {
            match variable.split_once('=') {
                Some((name, value)) => command.env(name, value),
                None => command.env_remove(variable),
            };
        }
        assert_has(
            &run(command.args(flags).args(["resolve", "--name", "web"])).stderr,
            &[words],
        );
    }
}

#[test]
fn check_takes_them_before_or_after_its_name() {
    let aws = FakeAws::start();
    for args in [
        ["-n", "shop", "--region", "eu-west-1", "check"],
        ["check", "-n", "shop", "--region", "eu-west-1"],
    ] {
        assert_has(
            &run_on(&aws.url, &args, &[by_name("web", "web")]).stdout,
            &["shop/web", "region eu-west-1"],
        );
    }
}

#[test]
fn a_failed_login_is_named_and_a_missing_file_in_kubeconfig_is_skipped() {
    let folder = tempfile::tempdir().unwrap();
    let login = json!({
        "apiVersion": "client.authentication.k8s.io/v1beta1", "command": "sh", "interactiveMode": "Never",
        "args": ["-c", "echo 'Token has expired and refresh failed' >&2; exit 255"],
    });
    let config = json!({
        "current-context": "eks",
        "clusters": [{"name": "eks", "cluster": {"server": "http://127.0.0.1:9"}}],
        "users": [{"name": "sso", "user": {"exec": login}}],
        "contexts": [{"name": "eks", "context": {"cluster": "eks", "user": "sso"}}],
    });
    let file = folder.path().join("config");
    std::fs::write(&file, config.to_string()).unwrap();
    for list in [
        format!("{}", file.display()),
        format!("/nonexistent:{}", file.display()),
    ] {
        let error = run(arnhook::command("http://127.0.0.1:9")
            .env("KUBECONFIG", list)
            .arg("status"))
        .failed();
        assert_has(
            &error,
            &[
                "could not log in to the cluster",
                "Token has expired",
                "aws sso login",
            ],
        );
    }
}

#[test]
fn without_credentials_it_says_to_log_in_and_gives_the_sdks_whole_error() {
    let mut command = arnhook::command("http://127.0.0.1:9");
    let error = run(command
        .env_remove("AWS_ACCESS_KEY_ID")
        .args(["resolve", "--name", "web"]))
    .failed();
    assert_has(&error, &["Log in to AWS"]);
    assert_lacks(&error, &["IRSA", "..."]);
}

#[test]
fn only_the_long_help_of_an_on_call_command_has_the_budget() {
    for command in ["status", "resolve", "rebind"] {
        let help = |flag| run(arnhook::command("http://127.0.0.1:9").args([command, flag])).ok();
        assert_lacks(&help("-h"), &["--aws-rate", "--aws-burst"]);
        assert_has(&help("--help"), &["--aws-rate", "--aws-burst"]);
    }
}
