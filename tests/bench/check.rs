//! `arnhook check` and `arnhook suggest` on input that is large, or made to be costly.

use std::io::Write;
use std::process::Stdio;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::rig::aws::fake::group_name;
use crate::rig::process::megabytes;
use crate::rig::{arnhook, by_arn, by_name, by_tags, merged};
use crate::{aws_with, report};

fn measure(work: &str, input: &str) {
    report(work, run_measured("http://127.0.0.1:9", &["check"], input));
}

fn run_measured(aws_url: &str, args: &[&str], input: &str) -> String {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(input.as_bytes()).unwrap();
    let mut command = arnhook::command(aws_url);
    let began = Instant::now();
    let mut child = command
        .args(args)
        .arg(file.path())
        .stdout(Stdio::null())
        .spawn()
        .unwrap();
    let mut peak = 0.0;
    while let Some(so_far) = megabytes(child.id(), "VmHWM") {
        peak = so_far;
        std::thread::sleep(Duration::from_millis(1));
    }
    let (code, seconds) = (
        child.wait().unwrap().code().unwrap(),
        began.elapsed().as_secs_f64(),
    );
    format!("exit {code} after {seconds:.1} s, peak {peak:.0} MB")
}

pub fn limits() {
    let list = |item: &str, count: usize| format!("[{}]", vec![item; count].join(","));
    let nested = format!(
        "---\na: &a {}\nb: &b {}\nc: {}\n",
        list("0", 100),
        list("*a", 90),
        list("*b", 90)
    );
    measure(
        "check on 100 documents, each just under the limit on aliases",
        &nested.repeat(100),
    );
    let data: String = (0..20)
        .map(|index| format!("  key-{index}: {}\n", "x".repeat(40)))
        .collect();
    let config_map =
        format!("---\napiVersion: v1\nkind: ConfigMap\nmetadata: {{name: a}}\ndata:\n{data}");
    for mebibytes in [60, 100] {
        let input = config_map.repeat((mebibytes << 20) / config_map.len());
        measure(&format!("check on {mebibytes} MiB of ConfigMaps"), &input);
    }
}

pub fn offline() {
    let tagged = |name: &str| by_tags(name, &format!("app={name},env=prod"));
    let named = |name: &str| by_name(name, name);
    for (count, selector, binding) in [
        (10_000, "tags", tagged as fn(&str) -> _),
        (100_000, "tags", tagged),
        (100_000, "name", named),
    ] {
        let binding = |index: usize| binding(&group_name(index));
        let input =
            serde_saphyr::to_string_multiple(&Vec::from_iter((0..count).map(binding))).unwrap();
        report(
            &format!("check --offline on {count} bindings by {selector}"),
            run_measured("http://127.0.0.1:9", &["check", "--offline"], &input),
        );
    }
}

pub fn plans() {
    const COUNT: usize = 10_000;
    let measure = |work: &str, plan: &Value, bindings: &[Value]| {
        let mut file = tempfile::NamedTempFile::new().unwrap();
        let text = plan.to_string();
        file.write_all(text.as_bytes()).unwrap();
        let args = [
            "check",
            "--offline",
            "--plan",
            file.path().to_str().unwrap(),
        ];
        report(
            &format!("{work}, in a plan of {} MB", text.len() >> 20),
            run_measured(
                "http://127.0.0.1:9",
                &args,
                &serde_saphyr::to_string_multiple(bindings).unwrap(),
            ),
        );
    };
    // Each is replaced, and has the attributes that the provider gives a group.
    let change = |index: usize| {
        let name = group_name(index);
        let tags = json!({"app": name, "env": "prod"});
        let mut after = json!({"name": format!("{name}-b"), "target_type": "ip", "protocol": "HTTP", "tags": tags, "tags_all": tags});
        (0..30).for_each(|other| after[format!("other_attribute_{other}")] = Value::Null);
        let arn =
            format!("arn:aws:elasticloadbalancing:us-east-1:123456789012:targetgroup/{name}/01");
        let before = merged(&after, json!({"name": name, "arn": arn}));
        json!({
            "address": format!("aws_lb_target_group.this[{index}]"), "mode": "managed", "type": "aws_lb_target_group", "name": "this", "index": index,
            "change": {"actions": ["create", "delete"], "before": before, "after": after, "after_unknown": {"arn": true}},
        })
    };
    let plan = json!({"format_version": "1.2", "resource_changes": Vec::from_iter((0..COUNT).map(change))});
    let tagged = |name: &str| by_tags(name, &format!("app={name},env=prod"));
    let named = |name: &str| by_name(name, &format!("{name}-b"));
    let missing = |name: &str| by_name(name, &format!("{name}-c"));
    for (selector, binding) in [
        ("tags", tagged as fn(&str) -> _),
        ("name", named),
        ("a name that it lacks", missing),
    ] {
        let bindings = Vec::from_iter((0..COUNT).map(|index| binding(&group_name(index))));
        measure(
            &format!("10,000 bindings by {selector} against 10,000 replaced groups"),
            &plan,
            &bindings,
        );
    }
    let block = |index: usize| {
        let expressions =
            json!({"name": {"constant_value": "a"}, "vpc_id": {"references": ["var.vpc_id"]}});
        json!({"address": format!("aws_security_group.r{index}"), "mode": "managed", "provider_config_key": "aws", "expressions": expressions})
    };
    for blocks in [150_000, 750_000] {
        let module = json!({"resources": Vec::from_iter((0..blocks).map(block))});
        let plan = json!({"format_version": "1.2", "resource_changes": [change(0)], "configuration": {"root_module": module}});
        measure(
            "one binding beside a large configuration",
            &plan,
            &[named(&group_name(0))],
        );
    }
}

pub fn suggest() {
    for count in [300, 3000] {
        let aws = aws_with(3000 - count);
        let binding = |index: usize| {
            let app = format!("app-{index}");
            by_arn(
                &app,
                &aws.add_in_service(
                    &format!("tf-20261225101112123400{index:06}"),
                    &[("app", &app), ("env", "prod")],
                ),
            )
        };
        let input =
            serde_saphyr::to_string_multiple(&Vec::from_iter((0..count).map(binding))).unwrap();
        aws.catch_up_tagging();
        let measured = run_measured(&aws.url, &["suggest"], &input);
        report(
            &format!("suggest on {count} bindings with generated names, among 3,000 groups"),
            format!("{} AWS calls, {measured}", aws.take_calls().len()),
        );
    }
}
