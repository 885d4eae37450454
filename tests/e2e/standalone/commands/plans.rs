//! `check --plan` on shapes that take another provider, or several root modules, to make.

use serde_json::{Value, json};

use crate::rig::arnhook::run_on;
use crate::rig::aws::fake::FakeAws;
use crate::rig::features::rebinding::opted_in;
use crate::rig::features::references::*;
use crate::rig::process::Output;
use crate::rig::{assert_has, assert_lacks, by_name, by_tags, merged};

const GROUP: &str = "aws_lb_target_group";

fn change(kind: &str, actions: &[&str], before: Value, after: Value) -> Value {
    json!({
        "address": format!("{kind}.it"), "mode": "managed", "type": kind, "name": "it",
        "change": {"actions": actions, "before": before, "after": after},
    })
}

fn new_group(name: &str) -> Value {
    json!({"name": name, "target_type": "ip", "tags_all": {"app": "web"}})
}

fn old_group(name: &str) -> Value {
    merged(
        &new_group(name),
        json!({"arn": format!("arn:aws:elasticloadbalancing:us-east-1:999988887777:targetgroup/{name}/01")}),
    )
}

fn plan(changes: &[Value]) -> Value {
    json!({"format_version": "1.2", "resource_changes": changes})
}

fn check(aws: &FakeAws, plans: &[Value], flags: &[&str], objects: &[Value]) -> Output {
    let folder = tempfile::tempdir().unwrap();
    let write = |(index, plan): (usize, &Value)| {
        let path = folder.path().join(format!("{index}.json"));
        std::fs::write(&path, plan.to_string()).unwrap();
        format!("--plan={}", path.display())
    };
    let plans = Vec::from_iter(plans.iter().enumerate().map(write));
    run_on(
        &aws.url,
        &[
            &["check"],
            flags,
            &Vec::from_iter(plans.iter().map(String::as_str)),
        ]
        .concat(),
        objects,
    )
}

#[test]
fn each_level_fails_what_is_at_least_that_grave() {
    let aws = FakeAws::start();
    let plans = [plan(&[change(
        GROUP,
        &["create", "delete"],
        old_group("old"),
        new_group("new"),
    )])];
    let by_app = by_tags("b", "app=web");
    for (object, codes) in [
        (by_name("b", "new"), [0, 0, 0, 0]),
        (by_name("b", "other"), [0, 0, 0, 1]),
        (opted_in(&by_app), [0, 0, 1, 1]),
        (by_app.clone(), [0, 1, 1, 1]),
        (by_name("b", "old"), [1, 1, 1, 1]),
    ] {
        let code = |level| {
            check(
                &aws,
                &plans,
                &["--offline", "--rebind", "--fail-on", level],
                std::slice::from_ref(&object),
            )
            .code
        };
        assert_eq!(
            ["denied", "outage", "warning", "unchecked"].map(code),
            codes,
            "{object}"
        );
    }
    let untold = check(
        &aws,
        &plans,
        &["--offline", "-o", "json"],
        &[opted_in(&by_app)],
    );
    assert_eq!(
        (untold.code, &untold.json()["bindings"][0]["warningCodes"]),
        (0, &json!(["group_outage"]))
    );
}

#[test]
fn several_plans_are_all_applied_unless_two_change_one_resource() {
    let aws = FakeAws::start();
    let create = |name: &str| plan(&[change(GROUP, &["create"], Value::Null, new_group(name))]);
    let keep = plan(&[change(GROUP, &["no-op"], old_group("a"), old_group("a"))]);
    let delete = plan(&[change(GROUP, &["delete"], old_group("a"), Value::Null)]);
    let offline = |plans: &[Value], objects: &[Value]| check(&aws, plans, &["--offline"], objects);
    assert_has(
        &offline(
            &[create("a"), create("b")],
            &[by_name("a", "a"), by_name("b", "b")],
        )
        .ok(),
        &[
            "2 passed",
            "0.json:aws_lb_target_group.it",
            "1.json:aws_lb_target_group.it",
        ],
    );
    assert_has(
        &offline(&[keep.clone(), keep.clone()], &[by_tags("a", "app=web")]).ok(),
        &["1 passed"],
    );
    assert_has(
        &offline(&[keep, delete.clone()], &[by_name("a", "a")]).stdout,
        &["1 denied"],
    );
    for plans in [[delete.clone(), delete], [create("a"), create("a")]] {
        let output = offline(&plans, &[]);
        assert_eq!(output.code, 2);
        assert_has(
            &output.stderr,
            &["two plans change one resource", "0.json", "1.json"],
        );
    }
}

#[test]
fn a_group_of_the_cloud_control_provider_is_read() {
    let group =
        json!({"name": "web", "target_type": "ip", "tags": [{"key": "app", "value": "web"}]});
    let plans = [plan(&[change(
        "awscc_elasticloadbalancingv2_target_group",
        &["create"],
        Value::Null,
        group,
    )])];
    let output = check(&FakeAws::start(), &plans, &[], &[by_tags("b", "app=web")]).ok();
    assert_has(
        &output,
        &["1 passed", "awscc_elasticloadbalancingv2_target_group.it"],
    );
}

#[test]
fn a_certificate_that_is_forgotten_stays() {
    let aws = FakeAws::start();
    let arn = aws.add_certificate("a.com");
    let old = json!({"arn": arn, "domain_name": "a.com", "status": "ISSUED"});
    let plans = [plan(&[change(
        "aws_acm_certificate",
        &["forget", "create"],
        old,
        json!({"domain_name": "b.com"}),
    )])];
    for flags in [&[][..], &["--offline"]] {
        let output = check(&aws, &plans, flags, &[by_domains(&ingress("web"), "a.com")]).ok();
        assert_has(&output, &["1 passed"]);
        assert_lacks(&output, &["outage"]);
    }
}

#[test]
fn a_replaced_certificate_is_an_outage_for_a_custom_resource_that_does_not_follow() {
    let aws = FakeAws::start();
    let arn = aws.add_certificate("a.com");
    let old = json!({"arn": arn, "domain_name": "a.com", "status": "ISSUED", "not_before": "2026-01-01T00:00:00Z"});
    let new = json!({"domain_name": "a.com", "subject_alternative_names": ["a.com", "b.com"], "status": "ISSUED"});
    let plans = [plan(&[change(
        "aws_acm_certificate",
        &["create", "delete"],
        old,
        new,
    )])];
    for make in CUSTOM_KINDS {
        let [asking, pasted] = [
            by_domains(&make("web"), "a.com"),
            holding(&make("web"), &arn),
        ];
        for (object, flags, is_outage) in [
            (&asking, &["-o=json"][..], true),
            (&asking, &["-o=json", "--follow"], false),
            (&pasted, &["-o=json", "--follow"], true),
        ] {
            let report = check(&aws, &plans, flags, std::slice::from_ref(object)).json();
            let entry = &report[report_key(object)][0];
            assert_eq!(entry["result"], "pass");
            assert_eq!(
                entry["warningCodes"] == json!(["certificate_outage"]),
                is_outage,
                "{entry}"
            );
        }
    }
}

/// Before version 6, the provider gives a new resource no region.
#[test]
fn a_new_group_is_where_its_provider_is() {
    let aws = FakeAws::start();
    for (region, words) in [
        (json!({"constant_value": "us-east-1"}), "1 passed"),
        (json!({"constant_value": "eu-west-1"}), "was not found"),
        (json!({"references": ["var.far"]}), "was not found"),
        (
            json!({"references": ["local.far"]}),
            "does not know its region",
        ),
    ] {
        let rest = json!({
            "variables": {"far": {"value": "eu-west-1"}},
            "configuration": {
                "provider_config": {"aws.other": {"alias": "other", "expressions": {"region": region}}},
                "root_module": {"resources": [{"address": "aws_lb_target_group.it", "provider_config_key": "aws.other"}]},
            },
        });
        let plans = [merged(
            &plan(&[change(GROUP, &["create"], Value::Null, new_group("web"))]),
            rest,
        )];
        assert_has(
            &check(&aws, &plans, &[], &[by_name("b", "web")]).stdout,
            &[words],
        );
    }
}

#[test]
fn a_plan_that_is_too_large_is_refused_by_its_size() {
    let file = tempfile::NamedTempFile::new().unwrap();
    file.as_file().set_len(600 << 20).unwrap();
    let output = run_on(
        "http://127.0.0.1:9",
        &[
            "check",
            "--offline",
            "--plan",
            file.path().to_str().unwrap(),
        ],
        &[],
    );
    assert_has(&output.failed(), &["larger than 512 MiB"]);
}

fn stored(object: &Value) -> Value {
    merged(object, json!({"metadata": {"uid": "1"}}))
}

#[test]
fn a_stored_object_fails_only_for_what_the_plan_makes_worse() {
    let aws = FakeAws::start();
    aws.add("web", &[("app", "web")]);
    let second = change(GROUP, &["create"], Value::Null, new_group("second"));
    let (stale, web) = (by_name("stale", "gone"), by_tags("web", "app=web"));
    let twins = vec![stored(&web), stored(&by_name("twin", "web"))];
    for (changes, objects, code, words) in [
        (vec![], vec![stored(&stale)], 0, "without the plan too: "),
        (
            vec![],
            vec![stored(&by_domains(&ingress("a"), "gone.com"))],
            0,
            "without the plan too: ",
        ),
        (vec![], twins, 0, "without the plan too: binding"),
        (vec![], vec![stale], 1, "was not found"),
        (
            vec![second.clone()],
            vec![stored(&web)],
            0,
            "the selector's tags to a second target group",
        ),
        (
            vec![second],
            vec![web],
            0,
            "the selector's tags to a second target group",
        ),
    ] {
        let output = check(&aws, &[plan(&changes)], &["--fail-on=outage"], &objects);
        assert_eq!(output.code, code, "{output:?}");
        assert_has(&output.stdout, &[words]);
    }
}

#[test]
fn an_annotation_that_a_controller_may_copy_is_unchecked() {
    let aws = FakeAws::start();
    let ours = json!({"annotations": {DOMAINS: "misspelt.example"}});
    let object = |kind: &str, rest: Value| {
        merged(
            &json!({"apiVersion": "gateway.networking.k8s.io/v1", "kind": kind, "metadata": {"name": "a"}}),
            rest,
        )
    };
    for (object, path) in [
        (
            object("Gateway", json!({"spec": {"infrastructure": ours}})),
            "spec.infrastructure.annotations",
        ),
        (
            object(
                "Gateway",
                json!({"metadata": ours, "spec": {"gatewayClassName": "istio"}}),
            ),
            "metadata.annotations",
        ),
        (
            object(
                "EnvoyProxy",
                json!({"spec": {"provider": {"envoyService": ours}}}),
            ),
            "spec.provider.envoyService.annotations",
        ),
    ] {
        let output = check(&aws, &[], &["--offline", "--fail-on=unchecked"], &[object]);
        assert_eq!(output.code, 1);
        assert_has(
            &output.stdout,
            &["unchecked: ", path, "copies it to a Service"],
        );
        assert_lacks(&output.stdout, &["LoadBalancerConfiguration"]);
    }
}

#[test]
fn no_name_is_printed_as_a_ci_runners_command() {
    let aws = FakeAws::start();
    let objects = [
        by_name("##[error]a", "web"),
        by_tags("b", "app=###vso[task.complete]"),
    ];
    for format in ["table", "github"] {
        let output = check(&aws, &[], &["--offline", "-o", format], &objects);
        assert_has(&output.stdout, &["[error]a"]);
        assert_lacks(&output.stdout, &["##"]);
    }
}
