//! `check -o yaml`, judged by kubectl's own reading of its input and its output.

use serde_json::{Value, json};

use crate::rig::aws::fake::FakeAws;
use crate::rig::process::{clean_command, run_with_input, tool};
use crate::rig::{arnhook, merged};

fn as_kubectl_reads(yaml: &str) -> Vec<Value> {
    let mut kubectl = clean_command(tool("cluster", "kubectl"));
    kubectl.args(["label", "--local", "-o", "json", "-f", "-", "read=yes"]);
    let json = run_with_input(&mut kubectl, yaml.as_bytes()).ok();
    serde_json::Deserializer::from_str(&json)
        .into_iter()
        .map(Result::unwrap)
        .collect()
}

#[test]
#[ignore = "needs make test"]
fn nothing_but_the_filled_fields_changes_its_meaning() {
    let aws = FakeAws::with_groups(1);
    let scalars = [
        r#""on""#,
        r#""0123""#,
        r#""1e3""#,
        r#""null""#,
        r#""""#,
        r#""~""#,
        r#""y""#,
        r#""1_000""#,
        r#""<<""#,
        r#""12:30""#,
        r#""0x1F""#,
        r#"" a ""#,
        r#""a\nb\n""#,
        r#""it's""#,
        r#""a: b #c""#,
        r#""\u00e9\u2028\t\u0085""#,
        "on",
        "No",
        "y",
        "n",
        "0644",
        "0o14",
        "0x1F",
        "1e3",
        "1_000",
        "1.5",
        "-0",
        "+1",
        "12:30",
        "2026-01-01",
        "~",
        "1.2.3",
        "9007199254740993",
        "!!str 12",
        "[a, {b: c}]",
        "|\n      one\n       two\n",
        ">-\n      one\n      two",
    ];
    let mut data: String = scalars
        .iter()
        .enumerate()
        .map(|(index, scalar)| format!("    k{index}: {scalar}\n"))
        .collect();
    data += "    \"on\": a\n    \"0123\": b\n    8080: c\n    \"<<\": d\n";
    let other = format!(
        "apiVersion: example.com/v1\nkind: Other\nmetadata: {{name: other}}\nspec:\n  data:\n{data}"
    );
    let binding = format!(
        "apiVersion: elbv2.k8s.aws/v1beta1\nkind: TargetGroupBinding\nmetadata:\n  name: web\n  labels: &labels {{a: b}}\n  \
         annotations:\n    <<: *labels\n    arnhook.dev/target-group-name: svc-0000\nspec:\n  serviceRef: {{name: web, port: 80}}\n  data:\n{data}"
    );
    let input = format!(
        "# A comment\n{other}---\n---\n{binding}--- # Another\n{}",
        other.trim_end()
    );

    let output = run_with_input(
        arnhook::command(&aws.url).args(["check", "-o", "yaml", "-"]),
        input.as_bytes(),
    )
    .ok();
    let mut expected = as_kubectl_reads(&input);
    let filled = json!({"targetGroupARN": aws.arn("svc-0000"), "targetType": "ip", "ipAddressType": "ipv4", "vpcID": "vpc-0a1b2c3d", "targetGroupProtocol": "HTTP"});
    expected[1] = merged(&expected[1], json!({"spec": filled}));
    assert_eq!(
        differences(&json!(expected), &json!(as_kubectl_reads(&output))),
        [""; 0],
        "{output}"
    );
}

/// The places at which two values differ, which is easier to read than both of them.
fn differences(expected: &Value, actual: &Value) -> Vec<String> {
    match (expected, actual) {
        (Value::Array(a), Value::Array(b)) if a.len() == b.len() => a
            .iter()
            .zip(b)
            .flat_map(|(a, b)| differences(a, b))
            .collect(),
        (Value::Object(a), Value::Object(b))
            if a.keys().all(|key| b.contains_key(key)) && a.len() == b.len() =>
        {
            a.iter()
                .flat_map(|(key, a)| {
                    differences(a, &b[key])
                        .into_iter()
                        .map(move |place| format!("{key}: {place}"))
                })
                .collect()
        }
        _ => Vec::from_iter((expected != actual).then(|| format!("{expected} became {actual}"))),
    }
}
