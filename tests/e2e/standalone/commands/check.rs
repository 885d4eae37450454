//! `arnhook check`.

use serde_json::{Value, json};

use crate::rig::aws::fake::{FakeAws, Fault, group_name};
use crate::rig::process::{Output, run, run_with_input};
use crate::rig::{
    arnhook, assert_has, assert_lacks, by_arn, by_name, by_tags, in_namespace, merged, repo,
};

fn check(aws: &FakeAws, args: &[&str], input: impl AsRef<[u8]>) -> Output {
    run_with_input(
        arnhook::command(&aws.url).arg("check").args(args),
        input.as_ref(),
    )
}

fn stream(objects: &[Value]) -> String {
    serde_saphyr::to_string_multiple(objects).unwrap()
}

fn sample() -> String {
    std::fs::read_to_string(repo("tests/fixtures/manifests.yaml")).unwrap()
}

fn results(output: &Output) -> Vec<String> {
    let line = |entry: &Value| {
        format!(
            "{} {}",
            entry["name"].as_str().unwrap(),
            entry["cause"].as_str().unwrap_or("pass")
        )
    };
    output.json()["bindings"]
        .as_array()
        .unwrap()
        .iter()
        .map(line)
        .collect()
}

#[test]
fn a_file_as_people_save_it_gives_the_same_result() {
    let aws = FakeAws::with_groups(3);
    let clean = sample();
    let windows = format!("\u{feff}{}", clean.replace('\n', "\r\n"));
    let powershell: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for format in ["table", "json", "yaml"] {
        let expected = check(&aws, &["-o", format, "-"], &clean).ok();
        assert_has(
            &expected,
            &[
                &aws.arn("svc-0000"),
                &aws.arn("svc-0001"),
                &aws.arn("svc-0002"),
            ],
        );
        assert_lacks(&expected, &["\u{1b}"]);
        assert_eq!(check(&aws, &["-o", format], &windows).ok(), expected);
        assert_eq!(check(&aws, &["-o", format], &powershell).ok(), expected);
        assert_eq!(
            check(&aws, &["-o", format], clean.replace('\n', "\r")).ok(),
            expected
        );
    }
    let filled = check(&aws, &["-o", "yaml"], &clean).ok();
    assert_has(
        &filled,
        &["# Other kinds pass by as they are.", "enabled: \"on\""],
    );
    assert_eq!(check(&aws, &["-o", "yaml"], &filled).ok(), filled);
}

#[test]
fn reads_folders_and_json() {
    let (aws, folder) = (FakeAws::with_groups(4), tempfile::tempdir().unwrap());
    let named = |index| by_name(&format!("b{index}"), &group_name(index));
    for (file, text) in [
        ("a.yml", stream(&[named(0)])),
        (
            "deep/b.JSON",
            format!(
                "{:#}\n{}",
                named(1),
                json!({"kind": "List", "items": [named(2)]})
            ),
        ),
        ("notes.txt", "{".into()),
        (".git/c.yaml", "{".into()),
    ] {
        let path = folder.path().join(file);
        std::fs::create_dir_all(path.parent().unwrap())
            .and_then(|()| std::fs::write(path, text))
            .unwrap();
    }
    let output = check(
        &aws,
        &["-o", "json", folder.path().to_str().unwrap(), "-"],
        named(3).to_string(),
    );
    assert_eq!(
        (output.code, results(&output)),
        (
            0,
            ["b0 pass", "b1 pass", "b2 pass", "b3 pass"]
                .map(String::from)
                .into()
        )
    );
}

#[test]
fn reports_every_binding_and_prints_no_yaml_on_a_failure() {
    let aws = FakeAws::with_groups(3);
    let shared = |name| {
        merged(
            &by_name(name, "svc-0002"),
            json!({"spec": {"multiClusterTargetGroup": true}}),
        )
    };
    let input = stream(&[
        by_name("typo", "svc-000"),
        by_name("one", "svc-0001"),
        by_arn("two", &aws.arn("svc-0001")),
        shared("a"),
        shared("b"),
        merged(
            &by_name("number", "svc-0000"),
            json!({"metadata": {"annotations": {"port": 80}}}),
        ),
        by_name("\u{1b}[2J", "svc-0000"),
    ]);
    let output = check(&aws, &["-o", "json"], &input);
    assert_eq!(output.code, 1);
    assert_eq!(
        results(&output)[..6],
        [
            "typo not_found",
            "one duplicate",
            "two duplicate",
            "a pass",
            "b pass",
            "number invalid"
        ]
    );
    let table = check(&aws, &[], &input).stdout;
    assert_has(
        &table,
        &[
            "<stdin>:1: binding default/typo",
            "Did you mean",
            "\"default/two\" claims the same",
            "7 bindings: 2 passed, 5 denied",
        ],
    );
    assert_has(
        &table,
        &[
            "the API server would refuse this object: the value of \"port\" in metadata.annotations must be a string",
        ],
    );
    assert_has(
        &table,
        &["metadata.name must be a string of lower-case letters"],
    );
    assert_lacks(&table, &["\u{1b}"]);
    let yaml = check(&aws, &["-o", "yaml"], &input);
    assert!(
        yaml.code == 1 && yaml.stdout.is_empty() && yaml.stderr.contains("Did you mean"),
        "{yaml:?}"
    );

    let unset = stream(&[by_arn("unset", &aws.arn("svc-0000"))]).replace(
        "metadata:",
        "metadata:\n  annotations: {arnhook.dev/target-group-name: }",
    );
    assert_has(&check(&aws, &[], unset).stdout, &["it is empty"]);
}

#[test]
fn exits_2_when_it_cannot_tell() {
    let aws = FakeAws::with_groups(3);
    let broken = format!("{}---\nkind: Pod\nspec:\n\ta: b\n", sample());
    let line = format!("<stdin>:{}:", broken.lines().count());
    let position = format!("at line {}, column", broken.lines().count());
    let misnamed = stream(&[merged(
        &by_name("b", "web"),
        json!({"apiVersion": "elb.k8s.aws/v1"}),
    )]);
    for (args, input, words) in [
        (
            vec!["-"],
            broken.as_bytes(),
            vec![line.as_str(), &position, "3 passed"],
        ),
        (
            vec!["-"],
            b"a: {{ .Values.a }\n",
            vec!["<stdin>:1:", "render it first"],
        ),
        (vec!["-"], b"a: caf\xe9\n", vec!["not UTF-8"]),
        (
            vec!["-"],
            misnamed.as_bytes(),
            vec!["it must be elbv2.k8s.aws/v1beta1"],
        ),
        (vec!["absent.yaml"], b"", vec!["absent.yaml: No such file"]),
        (
            vec!["--policy=absent.yaml"],
            b"",
            vec!["cannot read absent.yaml"],
        ),
    ] {
        let output = check(&aws, &args, input);
        assert_eq!(output.code, 2, "{output:?}");
        assert_has(&(output.stdout + &output.stderr), &words);
        assert_eq!(
            check(&aws, &[&args[..], &["-o", "yaml"]].concat(), input).stdout,
            ""
        );
    }
    aws.set_fault(Some(Fault::Reset));
    let output = check(&aws, &[], sample());
    assert!(
        output.code == 2 && output.stdout.contains("3 unknown"),
        "{output:?}"
    );
}

#[test]
fn input_past_a_limit_is_refused_once_and_what_came_before_is_still_judged() {
    let aws = FakeAws::with_groups(1);
    let list = |item: &str, count: usize| format!("[{}]", vec![item; count].join(","));
    let nested = format!(
        "a: &a {}\nb: &b {}\nc: {}\n",
        list("0", 100),
        list("*a", 90),
        list("*b", 90)
    );
    let long_text = format!("a: &a {}\nb: {}\n", "x".repeat(1 << 20), list("*a", 20));
    for (what, rest) in [
        (
            "aliases that are each within a document's limit",
            format!("---\n{nested}").repeat(100),
        ),
        (
            "the same in documents that turn out to be broken",
            format!("---\n{nested}\td\n").repeat(100),
        ),
        (
            "aliases of a long text",
            format!("---\n{long_text}").repeat(10),
        ),
        (
            "one JSON document",
            format!("---\n{{\"a\": {}}}", list("0", 2_000_001)),
        ),
    ] {
        let output = check(
            &aws,
            &["-o", "json"],
            stream(&[by_name("first", "svc-0000")]) + &rest,
        );
        assert_eq!(
            (output.code, results(&output)),
            (2, vec!["first pass".to_owned()]),
            "{what}"
        );
        let errors = output.json()["errors"].take();
        let last = errors.as_array().unwrap().last().unwrap()["message"]
            .as_str()
            .unwrap();
        assert_has(
            last,
            &[
                "the input is too large",
                "64 MiB and 5 million",
                "Check it in parts",
            ],
        );
        assert_eq!(errors.to_string().matches("too large").count(), 1, "{what}");
    }
    let endless = check(&aws, &["/dev/zero", "absent.yaml"], "");
    assert!(
        endless.code == 2 && endless.stdout.contains("/dev/zero: the input is too large"),
        "{endless:?}"
    );
    assert_lacks(&endless.stdout, &["absent.yaml"]);
}

#[test]
fn says_so_when_there_is_no_binding_and_warns_about_services() {
    let aws = FakeAws::start();
    assert_has(
        &check(&aws, &[], "# nothing\n---\n").ok(),
        &["No TargetGroupBinding was found"],
    );
    let service = json!({
        "apiVersion": "v1", "kind": "Service", "spec": {"type": "LoadBalancer"},
        "metadata": {"name": "web", "annotations": {"service.beta.kubernetes.io/aws-load-balancer-name": "web"}},
    });
    assert_has(
        &check(&aws, &[], service.to_string()).ok(),
        &[
            "warning",
            "Service default/web",
            "depends on the controller's Service mutator",
        ],
    );
    assert_lacks(
        &check(
            &aws,
            &[],
            merged(
                &service,
                json!({"spec": {"loadBalancerClass": "service.k8s.aws/nlb"}}),
            )
            .to_string(),
        )
        .ok(),
        &["warning"],
    );
    assert_eq!(aws.take_calls().len(), 0);
}

#[test]
fn applies_a_policy_in_the_namespace_given() {
    let aws = FakeAws::start();
    let [_, _, other] = [("a", "shop"), ("b", "shop"), ("c", "bank")]
        .map(|(name, owner)| aws.add(name, &[("owner", owner), ("app", name)]));
    let policy = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(
        policy.path(),
        "rules: [{namespaces: ['*'], tags: {owner: '{namespace}'}}]",
    )
    .unwrap();
    let input = stream(&[
        by_name("own", "a"),
        in_namespace(&by_tags("elsewhere", "app=b"), "bank"),
        by_arn("literal", &other),
    ]);
    let output = check(
        &aws,
        &[
            "-o",
            "json",
            "-n",
            "shop",
            "--policy",
            policy.path().to_str().unwrap(),
        ],
        input,
    );
    assert_eq!(
        (output.code, results(&output)),
        (
            1,
            ["own pass", "elsewhere policy", "literal policy"]
                .map(String::from)
                .into()
        )
    );
}

#[test]
fn a_thousand_bindings_over_three_thousand_groups_take_two_listings_at_most() {
    let aws = FakeAws::with_groups(3000);
    let names = (0..1000).map(|index| {
        if index % 100 == 0 {
            format!("typo-{index}")
        } else {
            group_name(index * 3)
        }
    });
    let output = check(
        &aws,
        &[],
        stream(&names.map(|name| by_name(&name, &name)).collect::<Vec<_>>()),
    );
    assert_has(&output.stdout, &["990 passed, 10 denied"]);
    assert!(aws.take_calls().len() <= 18);
}

#[test]
fn has_examples_and_completions() {
    let aws = FakeAws::start();
    assert_has(
        &check(&aws, &["--help"], "").ok(),
        &["Examples:", "helm template"],
    );
    for shell in ["bash", "zsh", "fish"] {
        assert_has(
            &run(arnhook::command(&aws.url).args(["completions", shell])).ok(),
            &["check", "tls-cert"],
        );
    }
}

#[test]
fn what_the_controller_or_its_crd_would_refuse_is_denied() {
    let aws = FakeAws::start();
    for (name, target_type, protocol) in [
        ("web", "ip", "HTTP"),
        ("quic", "instance", "QUIC"),
        ("gateway", "ip", "GENEVE"),
        ("lambda", "lambda", "HTTP"),
    ] {
        aws.add_with(name, |group| {
            (group.target_type, group.protocol) = (target_type, protocol)
        });
    }
    aws.add_in("111122223333", "nodes", &[]);
    aws.change("nodes", |group| group.target_type = "instance");
    let role = aws.trust("111122223333", None);
    let check = |manifest: &Value| {
        let report = arnhook::run_on(
            &aws.url,
            &["check", "--verify-arns", "-o", "json"],
            std::slice::from_ref(manifest),
        );
        (
            report.code,
            report.json()["bindings"][0]["message"]
                .as_str()
                .unwrap_or_default()
                .to_owned(),
        )
    };
    let rule = |ports: Value| json!({"networking": {"ingress": [{"from": [{"ipBlock": {"cidr": "10.0.0.0/8"}}], "ports": ports}]}});
    for (group, spec, words) in [
        (
            "nodes",
            json!({"iamRoleArnToAssume": role}),
            "iamRoleArnToAssume does not work",
        ),
        ("quic", json!({}), "QUIC does not work with the target type"),
        ("gateway", json!({}), "the protocol \"GENEVE\""),
        ("lambda", json!({}), "\"lambda\""),
        (
            "web",
            json!({"nodeSelector": {}}),
            "Remove spec.nodeSelector",
        ),
        (
            "web",
            json!({"ipAddressType": "ipv6"}),
            "spec.ipAddressType is \"ipv6\"",
        ),
        ("web", json!({"vpcID": "main"}), "spec.vpcID is \"main\""),
        (
            "web",
            json!({"serviceRef": null}),
            "spec.serviceRef is required",
        ),
        (
            "web",
            json!({"serviceRef": {"port": 80.5}}),
            "spec.serviceRef.port must be a whole number or a string",
        ),
        (
            "web",
            json!({"multiClusterTargetGroup": "true"}),
            "must be true or false, but it is a string",
        ),
        (
            "web",
            rule(Value::Null),
            "spec.networking.ingress[0].ports is required",
        ),
        (
            "web",
            rule(json!([{"protocol": "tcp"}])),
            "ports[0].protocol must be \"TCP\" or \"UDP\"",
        ),
    ] {
        for manifest in [by_name("web", group), by_arn("web", &aws.arn(group))] {
            let manifest = merged(&manifest, json!({"spec": spec}));
            let (code, message) = check(&manifest);
            assert_has(&message, &[words]);
            assert_eq!(code, 1, "{manifest}");
        }
    }
    let left_empty = json!({"spec": {"targetType": "", "nodeSelector": null}});
    assert_eq!(check(&merged(&by_name("web", "web"), left_empty)).0, 0);
    // An older controller has admitted this one.
    let stored = merged(
        &by_arn("web", &aws.arn("gateway")),
        json!({"metadata": {"uid": "1"}}),
    );
    assert_eq!(check(&stored).0, 0);
}
