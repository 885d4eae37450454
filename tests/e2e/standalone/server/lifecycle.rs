//! Starting, speaking HTTP, reporting and stopping.

use serde_json::{Value, json};

use crate::rig::arnhook::{self, Arnhook, Direct, post, review};
use crate::rig::aws::fake::{FakeAws, Fault};
use crate::rig::process::{Process, free_port, run};
use crate::rig::{
    Certs, RUNTIME, assert_has, assert_lacks, by_arn, by_name, by_tags, get, https, merged, send,
    until,
};

#[test]
fn what_stops_it_at_start_is_one_line_that_says_what_to_set() {
    let (aws, certs, other) = (FakeAws::start(), Certs::new(), Certs::new());
    let (cert, key) = (certs.path("tls.crt"), certs.path("tls.key"));
    std::fs::write(
        certs.path("policy.yaml"),
        "rules:\n  - namespaces: [a]\n    name: [b]\n",
    )
    .unwrap();
    let taken = format!("--listen={}", aws.url.trim_start_matches("http://"));
    for (args, has_region, words) in [
        (
            vec!["--tls-cert", &cert, "--tls-key", &key],
            false,
            vec!["set AWS_REGION"],
        ),
        (
            vec!["--tls-cert", &cert, "--tls-key", "/absent"],
            true,
            vec!["cannot read /absent", "set --tls-key"],
        ),
        (
            vec!["--tls-cert", &cert, "--tls-key", &cert],
            true,
            vec!["--tls-key", "no private key"],
        ),
        (
            vec!["--tls-cert", &key, "--tls-key", &key],
            true,
            vec!["--tls-cert", "no readable CERTIFICATE"],
        ),
        (
            vec!["--tls-cert", &cert, "--tls-key", &other.path("tls.key")],
            true,
            vec!["does not belong to the certificate"],
        ),
        (
            vec!["--tls-cert", &cert, "--tls-key", &key, &taken],
            true,
            vec!["cannot listen", "set --listen"],
        ),
        (
            vec!["--policy", &certs.path("policy.yaml")],
            true,
            vec!["policy.yaml", "unknown field `name`", "line 3"],
        ),
        (
            vec![],
            true,
            vec!["set KUBECONFIG", "--tls-cert and --tls-key"],
        ),
    ] {
        let mut command = arnhook::command(&aws.url);
        command.envs([
            ("ARNHOOK_LISTEN", "127.0.0.1:0"),
            ("ARNHOOK_ADMIN_LISTEN", "127.0.0.1:0"),
        ]);
        if !has_region {
            command.env_remove("AWS_REGION");
        }
        let output = run(command.arg("serve").args(args));
        assert_eq!(
            (output.code, output.stderr.lines().count()),
            (1, 1),
            "{output:?}"
        );
        assert_has(&output.stderr, &words);
    }
}

#[test]
fn answers_over_both_http_versions_and_reports_each_decision() {
    let aws = FakeAws::with_groups(1);
    let webhook = Direct::start(&aws.url, &[]);
    let request = review(&by_name("web", "svc-0000"), None);
    for (client, version) in [
        (https(&webhook.certs.ca).http1_only(), "HTTP/1.1"),
        (https(&webhook.certs.ca), "HTTP/2.0"),
    ] {
        let response = RUNTIME
            .block_on(async {
                client
                    .build()?
                    .post(webhook.arnhook.url("/mutate"))
                    .json(&request)
                    .send()
                    .await
            })
            .unwrap();
        assert_eq!(format!("{:?}", response.version()), version);
        let answer: Value = RUNTIME.block_on(response.json()).unwrap();
        assert_eq!(
            answer["response"]["auditAnnotations"],
            json!({"selector": "name:svc-0000", "arn": aws.arn("svc-0000")})
        );
    }
    let hostile = "a\"}\n{\"level\":\"ERROR";
    webhook
        .create(&by_tags(hostile, &json!({"k": hostile}).to_string()))
        .denied(400, &["was not found"]);

    let lines: Vec<Value> = webhook
        .arnhook
        .process
        .log_with(3, "decision")
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    let decisions: Vec<&Value> = lines
        .iter()
        .filter(|line| line["message"] == "decision")
        .collect();
    assert_eq!(decisions.len(), 3);
    assert_eq!(
        (&decisions[0]["outcome"], &decisions[0]["arn"]),
        (&json!("resolved"), &json!(aws.arn("svc-0000")))
    );
    assert_eq!(
        (&decisions[2]["name"], &decisions[2]["code"]),
        (&json!(hostile), &json!(400))
    );
    for (name, labels, value) in [
        (
            "arnhook_admissions_total",
            &["operation=\"create\"", "outcome=\"resolved\""][..],
            2.0,
        ),
        ("arnhook_admissions_total", &["outcome=\"denied\""], 1.0),
        ("arnhook_admission_duration_seconds_count", &[], 3.0),
        (
            "arnhook_aws_calls_total",
            &["action=\"DescribeTargetGroups\"", "result=\"ok\""],
            3.0,
        ),
    ] {
        assert_eq!(webhook.arnhook.metric(name, labels), value, "{name}");
    }
    assert_lacks(
        &get(&webhook.arnhook.admin("/metrics")).unwrap().1,
        &["ERROR", "svc-0000"],
    );
}

#[test]
#[should_panic(expected = "no metric called arnhook_admission_total")]
fn a_test_that_misspells_a_metric_fails() {
    let aws = FakeAws::start();
    Direct::start(&aws.url, &[])
        .arnhook
        .metric("arnhook_admission_total", &[]);
}

#[test]
fn a_text_log_keeps_a_decision_on_one_line() {
    let aws = FakeAws::start();
    let webhook = Direct::start(&aws.url, &["--log-format=text"]);
    let before = webhook.arnhook.process.log().lines().count();
    webhook
        .create(&by_name("a\nb\u{1b}[2J", "c\nd"))
        .denied(400, &["not a target group name"]);
    let log = webhook.arnhook.process.log_with(1, "decision");
    assert!(
        log.lines().count() == before + 1 && !log.contains('\u{1b}'),
        "{log}"
    );
}

#[test]
fn a_log_that_nobody_reads_stops_neither_admissions_nor_probes_nor_the_exit() {
    let (aws, certs) = (FakeAws::start(), Certs::new());
    let mut command = arnhook::command(&aws.url);
    command.args([
        "serve",
        "--tls-cert",
        &certs.path("tls.crt"),
        "--tls-key",
        &certs.path("tls.key"),
    ]);
    let mut server = Arnhook::spawn_by(
        Process::start_unread,
        command.arg("--shutdown-delay=0s"),
        free_port(),
    )
    .ready();
    let (url, request) = (
        server.url("/mutate"),
        review(&by_arn("web", &aws.add("web", &[])), None),
    );
    let client = https(&certs.ca).build().unwrap();
    for _ in 0..90 {
        let replies = futures::future::join_all((0..100).map(|_| post(&client, &url, &request)));
        assert!(
            RUNTIME
                .block_on(replies)
                .iter()
                .all(|reply| reply.code == 200)
        );
    }
    RUNTIME
        .block_on(post(&https(&certs.ca).build().unwrap(), &url, &request))
        .admitted();
    assert!(server.is_ready() && server.metric("arnhook_log_lines_dropped_total", &[]) > 0.0);
    server.process.terminate();
    assert!(server.process.wait().success());
}

#[test]
fn what_is_not_a_review_gets_a_400_and_what_is_not_ours_passes() {
    let aws = FakeAws::start();
    let webhook = Direct::start(&aws.url, &[]);
    let good = review(&by_name("web", "absent"), None);
    let changed = |changes| merged(&good, changes).to_string();
    for body in [
        String::new(),
        "[]".into(),
        "{\"apiVersion\":".into(),
        changed(json!({"apiVersion": "admission.k8s.io/v1beta1"})),
        changed(json!({"request": null})),
        changed(json!({"request": {"uid": 7}})),
    ] {
        let (status, text) = send(
            webhook
                .client
                .post(webhook.arnhook.url("/mutate"))
                .body(body.clone()),
        )
        .unwrap();
        assert!(
            status == 400 && text.contains("not an admission.k8s.io/v1 AdmissionReview"),
            "{body}: {status} {text}"
        );
    }
    for changes in [
        json!({"kind": {"group": "", "kind": "Pod"}}),
        json!({"kind": {"group": "example.com"}}),
        json!({"kind": 5}),
        json!({"subResource": "status"}),
        json!({"operation": "DELETE"}),
    ] {
        for path in ["/mutate", "/validate"] {
            assert_eq!(
                webhook
                    .post(path, &merged(&good, json!({"request": changes})))
                    .admitted(),
                good["request"]["object"]
            );
        }
    }
}

#[test]
fn a_field_of_any_type_anywhere_gets_a_well_formed_answer() {
    fn pointers(value: &Value, at: &str) -> Vec<String> {
        let children = value.as_object().into_iter().flatten();
        children
            .flat_map(|(key, child)| pointers(child, &format!("{at}/{}", key.replace('/', "~1"))))
            .chain([at.to_owned()])
            .collect()
    }
    let aws = FakeAws::with_groups(1);
    let webhook = Direct::start(&aws.url, &["--aws-rate=1000"]);
    let extras = json!({"metadata": {"labels": {"a": "b"}, "managedFields": [], "deletionTimestamp": false}, "spec": {"iamRoleArnToAssume": 0}});
    let stored = webhook.create(&by_name("web", "svc-0000")).admitted();
    for base in [
        review(&merged(&stored, extras), None),
        review(&stored, Some(&stored)),
    ] {
        for pointer in pointers(&base["request"], "/request")
            .iter()
            .filter(|pointer| !["/request", "/request/uid"].contains(&pointer.as_str()))
        {
            for value in [
                json!(null),
                json!(true),
                json!(-1.5),
                json!("x"),
                json!([[1]]),
                json!({"spec": {}}),
            ] {
                let mut request = base.clone();
                *request.pointer_mut(pointer).unwrap() = value;
                let reply = webhook.post("/mutate", &request);
                assert!([200, 400].contains(&reply.code), "{pointer}: {reply:?}");
            }
        }
    }
}

#[test]
fn it_is_ready_without_aws_and_answers_before_the_timeout() {
    let aws = FakeAws::start();
    aws.set_fault(Some(Fault::Hang));
    let webhook = Direct::start(&aws.url, &[]);
    // The client gives up when the API server would.
    let client = https(&webhook.certs.ca)
        .timeout(std::time::Duration::from_secs(4))
        .build()
        .unwrap();
    let request = review(&by_name("web", "web"), None);
    RUNTIME
        .block_on(post(
            &client,
            &webhook.arnhook.url("/mutate?timeout=4s"),
            &request,
        ))
        .denied(503, &["too slow"]);
    assert!(webhook.arnhook.is_ready());
    assert_eq!(get(&webhook.arnhook.admin("/healthz")).unwrap().0, 200);
}

#[test]
fn on_sigterm_it_turns_unready_serves_on_and_drains() {
    let aws = FakeAws::with_groups(1);
    let mut webhook = Direct::start(&aws.url, &["--shutdown-delay=2s"]);
    webhook.arnhook.process.terminate();
    until("it is unready", || {
        get(&webhook.arnhook.admin("/readyz")).unwrap().0 == 503
    });

    aws.state().is_paused = true;
    std::thread::scope(|scope| {
        let late = scope.spawn(|| webhook.create(&by_name("web", "svc-0000")));
        until("it has stopped listening", || {
            std::net::TcpStream::connect(("127.0.0.1", webhook.arnhook.port)).is_err()
        });
        aws.state().is_paused = false;
        assert_eq!(late.join().unwrap().arn(), aws.arn("svc-0000"));
    });
    assert!(webhook.arnhook.process.wait().success());
}
