//! `arnhook check` as a pull request's gate. Plans are tested with OpenTofu.

use serde_json::{Value, json};

use crate::rig::arnhook::{self, run_on};
use crate::rig::aws::fake::FakeAws;
use crate::rig::features::rebinding::opted_in;
use crate::rig::features::references::*;
use crate::rig::process::{Output, run, run_with_input};
use crate::rig::{assert_has, assert_lacks, by_arn, by_name, by_tags, in_namespace, merged};

fn results(output: &Output) -> Vec<String> {
    let report = output.json();
    let entries = ["bindings", "ingresses"]
        .into_iter()
        .flat_map(|kind| report[kind].as_array().unwrap());
    entries
        .map(|entry| entry["cause"].as_str().unwrap_or("pass").to_owned())
        .collect()
}

fn file_with(text: &str) -> tempfile::NamedTempFile {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    file
}

#[test]
fn offline_a_valid_chart_is_unchecked_and_exits_0_with_no_region_credentials_or_call() {
    let aws = FakeAws::start();
    let objects = [
        by_name("a", "web"),
        allowing("b", "80"),
        by_tags("c", "app=web"),
        by_domains(&ingress("d"), "shop.com"),
    ];
    let mut command = arnhook::command(&aws.url);
    for variable in ["AWS_REGION", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"] {
        command.env_remove(variable);
    }
    let list = json!({"kind": "List", "items": objects}).to_string();
    let table = run_with_input(command.args(["check", "--offline"]), list.as_bytes()).ok();
    assert_has(
        &table,
        &[
            "3 bindings: 0 passed, 0 denied, 0 unknown, 3 unchecked",
            "AWS was not asked",
        ],
    );
    assert_eq!(aws.take_calls().len(), 0);
}

#[test]
fn offline_all_that_needs_no_aws_is_still_denied() {
    let aws = FakeAws::start();
    let objects = [
        by_name("a", "web_prod"),
        allowing("b", "70000"),
        with_networking(&by_name("c", "c"), &rule(&["shop-lb"], 80)),
        by_tags("d", "app=web,env=prod"),
        by_tags("e", "env=prod, app=web"),
        by_domains(&ingress("f"), "https://shop.com"),
    ];
    let output = run_on(&aws.url, &["check", "--offline", "-o", "json"], &objects);
    assert_eq!(output.code, 1);
    assert_eq!(
        results(&output),
        [
            "invalid",
            "invalid",
            "invalid",
            "duplicate",
            "duplicate",
            "invalid"
        ]
    );
}

#[test]
fn offline_a_policy_decides_whatever_names_and_namespaces_can() {
    let aws = FakeAws::start();
    let rules =
        "rules: [{namespaces: [shop], names: [shop-*]}, {namespaces: [team], tags: {owner: team}}]";
    let objects = [
        ("shop", by_name("a", "shop-web")),
        ("shop", by_name("b", "payments")),
        ("shop", by_tags("c", "app=c")),
        ("team", by_name("d", "anything")),
        ("other", by_tags("e", "app=e")),
        ("shop", by_arn("f", &aws.add("ledger", &[]))),
    ]
    .map(|(namespace, binding)| in_namespace(&binding, namespace));
    let check = |mode: &str| {
        let file = file_with(&format!("mode: {mode}\n{rules}"));
        run_on(
            &aws.url,
            &[
                "check",
                "--offline",
                "-o",
                "json",
                "--policy",
                file.path().to_str().unwrap(),
            ],
            &objects,
        )
    };
    assert_eq!(
        results(&check("enforce")),
        [
            "unchecked",
            "policy",
            "unchecked",
            "unchecked",
            "policy",
            "policy"
        ]
    );
    assert_eq!(
        check("warn")
            .ok()
            .matches("once the policy is enforced")
            .count(),
        3
    );
}

#[test]
fn require_input_fails_a_pipe_whose_first_command_printed_nothing_of_ours() {
    let aws = FakeAws::with_groups(1);
    for objects in [&[][..], &[service("plain")]] {
        run_on(&aws.url, &["check"], objects).ok();
        let output = run_on(&aws.url, &["check", "--require-input"], objects);
        assert_eq!(output.code, 2);
        assert_has(
            &output.stdout,
            &["<stdin>: the input holds nothing that arnhook judges"],
        );
        assert_lacks(&output.stdout, &["could not be read"]);
    }
    run_on(
        &aws.url,
        &["check", "--require-input"],
        &[by_name("web", "svc-0000")],
    )
    .ok();
}

#[test]
fn a_literal_arn_is_reported_as_not_looked_up_unless_it_is_verified() {
    let aws = FakeAws::start();
    let dead = aws.add("replaced", &[]);
    aws.add("replaced", &[]);
    let certificates = [
        aws.add_certificate("a.com"),
        aws.add_certificate_with("b.com", |certificate| certificate.status = "EXPIRED"),
        aws.add_certificate("c.com"),
    ];
    aws.delete_certificate(&certificates[2]);
    let mut objects = vec![by_arn("live", &aws.add("live", &[])), by_arn("dead", &dead)];
    objects.extend(certificates.map(|arn| {
        annotated(
            &ingress("web"),
            json!({certificate_field(&ingress("")): arn}),
        )
    }));
    assert_has(
        &run_on(&aws.url, &["check"], &objects).ok(),
        &["(not looked up)", "5 literal ARNs were not looked up"],
    );
    assert_eq!(aws.take_calls().len(), 0);

    let verified = run_on(
        &aws.url,
        &["check", "--verify-arns", "-o", "json"],
        &objects,
    );
    assert_eq!(
        results(&verified),
        ["pass", "not_found", "pass", "unusable", "not_found"]
    );
    assert_eq!(
        (verified.code, &verified.json()["bindings"][0]["lookedUp"]),
        (1, &json!(true))
    );
    let offline = run_on(
        &aws.url,
        &["check", "--verify-arns", "--offline", "-o", "json"],
        &objects,
    );
    assert_eq!(
        (offline.code, results(&offline)),
        (0, vec!["unchecked".to_owned(); 5])
    );
}

#[test]
fn a_binding_from_the_cluster_is_judged_by_the_policy_without_false_warnings() {
    let aws = FakeAws::with_groups(2);
    let stored = |binding: Value, group: &str| {
        merged(
            &binding,
            json!({"metadata": {"uid": "u-1"}, "spec": {"targetGroupARN": aws.arn(group)}}),
        )
    };
    let controllers = merged(
        &by_arn("made", ""),
        json!({"metadata": {"labels": {"ingress.k8s.aws/stack": "shop"}}}),
    );
    let objects = [
        stored(opted_in(&by_name("web", "svc-0000")), "svc-0000"),
        stored(controllers, "svc-0001"),
    ];
    let file = file_with("mode: warn\nrules: [{namespaces: [default], names: [shop-*]}]");
    let report = run_on(
        &aws.url,
        &[
            "check",
            "-o",
            "json",
            "--policy",
            file.path().to_str().unwrap(),
        ],
        &objects,
    )
    .json();
    let warnings = |index: usize| report["bindings"][index]["warnings"].to_string();
    assert_has(&warnings(0), &["once the policy is enforced"]);
    assert_lacks(&warnings(0), &["beside a pasted ARN"]);
    assert_eq!(warnings(1), "[]");
}

#[test]
fn annotations_for_github_keep_a_users_text_as_text() {
    let (aws, folder) = (FakeAws::start(), tempfile::tempdir().unwrap());
    let odd = merged(
        &by_name("web", "100%"),
        json!({"metadata": {"namespace": "a,b\n::error::forged"}}),
    );
    let misspelt = annotated(&by_name("api", "api"), json!({"arnhook.dev/rebnd": "true"}));
    std::fs::write(
        folder.path().join("a,b.yaml"),
        format!("{odd}\n---\n{misspelt}\n---\n["),
    )
    .unwrap();
    let output = run(arnhook::command(&aws.url).current_dir(&folder).args([
        "check",
        "--offline",
        "-o",
        "github",
        ".",
    ]));
    let lines: Vec<&str> = output.stdout.lines().collect();
    let starts = [
        "::error file=a%2Cb.yaml,line=5,title=arnhook::",
        "::error file=a%2Cb.yaml,line=1,title=binding a%2Cb%0A%3A%3Aerror%3A%3Aforged/web::annotation arnhook.dev/target-group-name is \"100%25\"",
        "::warning file=a%2Cb.yaml,line=3,title=binding default/api::unknown annotation",
        "::notice title=arnhook left 1 unchecked::binding default/api: could not check",
        "2 bindings",
    ];
    assert!(
        output.code == 2
            && lines.len() == 5
            && lines
                .iter()
                .zip(starts)
                .all(|(line, start)| line.starts_with(start)),
        "{lines:#?}"
    );
    let piped = run_on(
        &aws.url,
        &["check", "--offline", "-o", "github"],
        &[by_name("web", "")],
    );
    assert!(
        piped
            .stdout
            .starts_with("::error title=binding default/web::"),
        "{piped:?}"
    );
}

#[test]
fn flags_that_cannot_go_together_and_a_plan_that_is_not_there_are_named() {
    let aws = FakeAws::start();
    for (args, words) in [
        (
            &["--plan", "plan.json", "-o", "yaml"][..],
            "-o yaml cannot go with --plan",
        ),
        (&["--plan", "-"], "not both"),
        (
            &["--plan", "absent.json"],
            "cannot use the plan absent.json",
        ),
    ] {
        let output = run_on(&aws.url, &[&["check"], args].concat(), &[]);
        assert_eq!(output.code, 2);
        assert_has(&output.stderr, &[words]);
    }
}

#[test]
fn what_is_unchecked_still_gets_the_warnings_that_need_no_aws() {
    let aws = FakeAws::start();
    let file = file_with("mode: warn\nrules: [{namespaces: [default], names: [shop-*]}]");
    let binding = annotated(
        &by_arn("web", &aws.add("ledger", &[])),
        json!({ALLOW_FROM: "80"}),
    );
    let named = annotated(
        &service("web"),
        json!({DOMAINS: "shop.com", "service.beta.kubernetes.io/aws-load-balancer-name": "a_b"}),
    );
    let output = run_on(
        &aws.url,
        &[
            "check",
            "--offline",
            "--policy",
            file.path().to_str().unwrap(),
        ],
        &[binding, named],
    )
    .ok();
    assert_has(
        &output,
        &[
            "once the policy is enforced",
            "AWS does not allow the aws-load-balancer-name",
        ],
    );
}

/// Plans in shapes that take an older provider, or a failed apply, to make.
#[test]
fn a_plan_is_not_misread() {
    let aws = FakeAws::start();
    let group = |region: &str, name: &str| json!({"arn": format!("arn:aws:elasticloadbalancing:{region}:999988887777:targetgroup/{name}/01"), "name": name, "target_type": "ip", "tags_all": {"app": "web"}});
    let change = |kind: &str, actions: &[&str], before: &Value, after: &Value, rest: Value| {
        let change = json!({"actions": actions, "before": before, "after": after});
        merged(
            &json!({"address": format!("{kind}.it"), "mode": "managed", "type": kind, "name": "it", "change": change}),
            rest,
        )
    };
    let kept = |group: Value| change("aws_lb_target_group", &["no-op"], &group, &group, json!({}));
    let (here, new) = (
        group("us-east-1", "web"),
        json!({"name": "new", "target_type": "ip", "tags_all": {"app": "web"}}),
    );
    let certificate = json!({"arn": "arn:aws:acm:us-east-1:999988887777:certificate/1", "domain_name": "a.com", "subject_alternative_names": ["a.com", "b.com"], "status": "ISSUED", "tags_all": {"env": "dev"}});
    let unknown_names = json!({"change": {"after_unknown": {"subject_alternative_names": true}}});
    let by_app = opted_in(&by_tags("b", "app=web"));
    for (changes, object, result, words) in [
        (
            vec![kept(here.clone()), kept(group("eu-west-1", "far"))],
            by_app.clone(),
            "pass",
            "",
        ),
        (
            vec![kept(here.clone())],
            merged(&by_app, json!({"spec": {"targetType": "instance"}})),
            "unusable",
            "in the plan has",
        ),
        (
            vec![
                kept(here.clone()),
                change(
                    "aws_lb_target_group",
                    &["delete"],
                    &group("us-east-1", "old"),
                    &Value::Null,
                    json!({"deposed": "01"}),
                ),
            ],
            by_app.clone(),
            "unchecked",
            "If this binding still uses that target group",
        ),
        (
            vec![change(
                "aws_lb_target_group",
                &["create", "delete"],
                &here,
                &new,
                json!({"change": {"before_sensitive": {"name": true}}}),
            )],
            annotated(&by_app, json!({ALLOW_FROM: "80"})),
            "unusable",
            "replaces target group aws_lb_target_group.it. This binding will be rebound",
        ),
        (
            vec![change(
                "aws_acm_certificate",
                &["delete"],
                &certificate,
                &Value::Null,
                json!({}),
            )],
            annotated(
                &ingress("web"),
                json!({DOMAINS: "a.com", CERTIFICATE_TAGS: "env=prod"}),
            ),
            "unchecked",
            "",
        ),
        (
            vec![change(
                "aws_acm_certificate",
                &["create", "delete"],
                &certificate,
                &json!({"domain_name": "a.com"}),
                unknown_names,
            )],
            by_domains(&ingress("web"), "b.com"),
            "unchecked",
            "its domains",
        ),
    ] {
        let plan =
            file_with(&json!({"format_version": "1.2", "resource_changes": changes}).to_string());
        let output = run_on(
            &aws.url,
            &[
                "check",
                "--offline",
                "-o",
                "json",
                "--rebind",
                "--plan",
                plan.path().to_str().unwrap(),
            ],
            &[object],
        );
        assert_eq!(results(&output), [result], "{}", output.stdout);
        assert_has(&output.stdout, &[words]);
        assert_lacks(&output.stdout, &["999988887777"]);
    }
}

#[test]
fn a_plan_in_another_encoding_is_refused_rather_than_read_with_other_tags() {
    let plan = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(
        &plan,
        b"{\"format_version\": \"1.2\", \"resource_changes\": [], \"note\": \"caf\xe9\"}",
    )
    .unwrap();
    let args = [
        "check",
        "--offline",
        "--plan",
        plan.path().to_str().unwrap(),
    ];
    let output = arnhook::run_on("http://127.0.0.1:9", &args, &[by_name("web", "web")]);
    assert_eq!(output.code, 2);
    assert_has(&output.stderr, &["cannot use the plan", "save it as UTF-8"]);
}
