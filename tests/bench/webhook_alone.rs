//! Reviews sent straight to `/mutate`.

use std::time::{Duration, Instant};

use aws_sdk_elasticloadbalancingv2 as elbv2;
use axum::body::Bytes;
use futures::future::join_all;
use serde_json::{Value, json};

use crate::rig::arnhook::{self, Arnhook, Direct, post, review};
use crate::rig::aws::fake::{FakeAws, group_name};
use crate::rig::process::free_port;
use crate::rig::{Certs, NAME, REGION, RUNTIME, by_name, http, https, merged};
use crate::{aws, report};

/// What the chart gives each of its two replicas.
pub const ONE_REPLICA: &[&str] = &["--aws-rate=5", "--aws-burst=15"];

/// As the API server speaks through a Service: HTTP/1.1, a connection for each review under way.
pub fn http1(webhook: &Direct) -> reqwest::Client {
    https(&webhook.certs.ca).http1_only().build().unwrap()
}

fn peak(webhook: &Direct) -> f64 {
    webhook.arnhook.process.megabytes("VmHWM")
}

fn percentile(mut times: Vec<Duration>, percent: usize) -> f64 {
    times.sort();
    times[(times.len() * percent).div_ceil(100) - 1].as_secs_f64() * 1e3
}

pub fn start() {
    let (aws, certs, client) = (aws(), Certs::new(), http().build().unwrap());
    let one_start = || {
        let mut command = arnhook::command(&aws.url);
        command.args([
            "serve",
            "--tls-cert",
            &certs.path("tls.crt"),
            "--tls-key",
            &certs.path("tls.key"),
        ]);
        let began = Instant::now();
        let server = Arnhook::spawn(&mut command, free_port());
        while !matches!(
            crate::rig::send(client.get(server.admin("/readyz"))),
            Ok((200, _))
        ) {
            assert!(
                began.elapsed() < Duration::from_secs(10),
                "it never became ready"
            );
            std::thread::sleep(Duration::from_micros(500));
        }
        began.elapsed()
    };
    let times: Vec<Duration> = std::iter::repeat_with(one_start).take(20).collect();
    let (median, worst) = (percentile(times.clone(), 50), percentile(times, 100));
    report(
        "start to ready, certificate from files",
        format!("{median:.0} ms median, {worst:.0} ms worst of 20"),
    );
    let webhook = Direct::start(&aws.url, ONE_REPLICA);
    webhook.create(&by_name("b", "svc-0000")).admitted();
    report(
        "resident when idle, after one lookup",
        format!("{:.1} MB", webhook.arnhook.process.megabytes("VmRSS")),
    );
}

pub fn at_once(
    aws: &FakeAws,
    webhook: &Direct,
    clients: &[reqwest::Client],
    bindings: &[Value],
) -> String {
    let url = webhook.arnhook.url("/mutate?timeout=10s");
    let reviews: Vec<Value> = bindings
        .iter()
        .map(|binding| review(binding, None))
        .collect();
    aws.take_calls();
    let began = Instant::now();
    let send = |(review, client): (Value, &reqwest::Client)| {
        let (client, url) = (client.clone(), url.clone());
        RUNTIME.spawn(async move { post(&client, &url, &review).await.code })
    };
    let codes = RUNTIME.block_on(join_all(
        reviews.into_iter().zip(clients.iter().cycle()).map(send),
    ));
    let (took, count) = (began.elapsed(), |code| {
        codes
            .iter()
            .filter(|got| *got.as_ref().unwrap() == code)
            .count()
    });
    let (calls, hints) = (aws.count_elbv2(), aws.count("GetResources"));
    format!(
        "{} admitted, {} not found, {calls} ELBv2 and {hints} tagging calls, {:.2} s, peak {:.0} MB",
        count(200),
        count(400),
        took.as_secs_f64(),
        peak(webhook)
    )
}

pub fn burst() {
    for (work, wrong_every) in [
        ("500 different names at once", usize::MAX),
        ("the same with one name in ten wrong", 10),
    ] {
        let aws = aws();
        let webhook = Direct::start(&aws.url, ONE_REPLICA);
        let name = |index: usize| {
            group_name(index * 6 - 1)
                + if index.is_multiple_of(wrong_every) {
                    "x"
                } else {
                    ""
                }
        };
        report(
            work,
            at_once(
                &aws,
                &webhook,
                &[http1(&webhook)],
                &(1..=500)
                    .map(|index| by_name("b", &name(index)))
                    .collect::<Vec<_>>(),
            ),
        );
    }
}

/// Over HTTP/2, as 5,000 connections are more than arnhook accepts. Names past the 3,000th are missing.
pub fn scale() {
    for count in [500, 2500, 5000] {
        let aws = aws();
        let webhook = Direct::start(&aws.url, ONE_REPLICA);
        let clients: Vec<_> = (0..count / 100)
            .map(|_| {
                https(&webhook.certs.ca)
                    .http2_prior_knowledge()
                    .build()
                    .unwrap()
            })
            .collect();
        let names: Vec<Value> = (0..count)
            .map(|index| by_name("b", &group_name(index * 5000 / count)))
            .collect();
        report(
            &format!("{count} different names at once, two in five missing"),
            at_once(&aws, &webhook, &clients, &names),
        );
    }
}

/// With a rate that its lookups never reach, so that none waits for the budget.
pub fn lone_lookup() {
    let aws = aws();
    let webhook = Direct::start(&aws.url, &[]);
    let config = elbv2::Config::builder()
        .behavior_version_latest()
        .region(elbv2::config::Region::new(REGION))
        .credentials_provider(elbv2::config::Credentials::new(
            "testing", "testing", None, None, "bench",
        ))
        .endpoint_url(&aws.url);
    let (sdk, client) = (elbv2::Client::from_conf(config.build()), http1(&webhook));
    let (url, request) = (
        webhook.arnhook.url("/mutate?timeout=10s"),
        review(&by_name("b", "svc-0001"), None),
    );
    let (mut alone, mut through) = (Vec::new(), Vec::new());
    let measure = async move {
        let mut pace = tokio::time::interval(Duration::from_millis(110));
        for _ in 0..305 {
            pace.tick().await;
            let began = Instant::now();
            sdk.describe_target_groups()
                .names("svc-0001")
                .send()
                .await
                .unwrap();
            alone.push(began.elapsed());
            pace.tick().await;
            let began = Instant::now();
            post(&client, &url, &request).await.admitted();
            through.push(began.elapsed());
        }
        // The first few open connections.
        [alone.split_off(5), through.split_off(5)]
    };
    let [alone, through] = RUNTIME.block_on(RUNTIME.spawn(measure)).unwrap();
    let over = |percent| percentile(through.clone(), percent) - percentile(alone.clone(), percent);
    report(
        "a lone lookup, over the SDK call alone (300 of each, in turn)",
        format!("{:+.2} ms at p50, {:+.2} ms at p99", over(50), over(99)),
    );
}

/// A Helm upgrade that changes the port of a binding by name, as the API server would send it.
fn update(webhook: &Direct) -> Bytes {
    let helm = json!({"metadata": {
        "namespace": "shop", "uid": "6f1c0e0e-6b0e-4c56-9d5e-0d2f6f3a8b11", "resourceVersion": "48211", "generation": 1,
        "creationTimestamp": "2026-01-01T00:00:00Z", "finalizers": ["elbv2.k8s.aws/resources"],
        "labels": {"app.kubernetes.io/managed-by": "Helm"},
        "annotations": {"meta.helm.sh/release-name": "web", "meta.helm.sh/release-namespace": "shop"},
        "managedFields": [{
            "apiVersion": "elbv2.k8s.aws/v1beta1", "fieldsType": "FieldsV1", "manager": "helm", "operation": "Apply", "time": "2026-01-01T00:00:00Z",
            "fieldsV1": {"f:metadata": {"f:annotations": {format!("f:{NAME}"): {}}}, "f:spec": {"f:serviceRef": {"f:name": {}, "f:port": {}}}},
        }],
    }});
    let stored = merged(
        &webhook.create(&by_name("web", "svc-0001")).admitted(),
        helm,
    );
    let request = review(
        &merged(&stored, json!({"spec": {"serviceRef": {"port": 81}}})),
        Some(&stored),
    );
    webhook.post("/mutate", &request).admitted();
    request.to_string().into()
}

/// Reviews a second, over 32 connections.
fn hammer(webhook: &Direct, path: &str, body: &Bytes, reviews: usize) -> f64 {
    let url: reqwest::Url = webhook.arnhook.url(path).parse().unwrap();
    let connection = |_| {
        let (client, url, body) = (http1(webhook), url.clone(), body.clone());
        RUNTIME.spawn(async move {
            for _ in 0..reviews / 32 {
                client
                    .post(url.clone())
                    .body(body.clone())
                    .send()
                    .await?
                    .error_for_status()?
                    .bytes()
                    .await?;
            }
            reqwest::Result::Ok(())
        })
    };
    let began = Instant::now();
    RUNTIME
        .block_on(join_all((0..32).map(connection)))
        .into_iter()
        .for_each(|result| result.unwrap().unwrap());
    reviews as f64 / began.elapsed().as_secs_f64()
}

pub fn rate() {
    let aws = aws();
    let webhook = Direct::start(&aws.url, ONE_REPLICA);
    let body = update(&webhook);
    let round = || hammer(&webhook, "/mutate?timeout=10s", &body, 64_000);
    let mut rates: Vec<f64> = std::iter::repeat_with(round).take(5).collect();
    rates.sort_by(f64::total_cmp);
    report(
        "an update that needs no AWS, 32 connections",
        format!("{:.0} a second (median of 5)", rates[2]),
    );
}

/// The two take turns, so that they share whatever else the machine is doing.
pub fn callers() {
    let aws = aws();
    let webhooks = [&[][..], &["--callers=127.0.0.2/32"]]
        .map(|callers| Direct::start(&aws.url, &[ONE_REPLICA, callers].concat()));
    let clients = webhooks.each_ref().map(|webhook| {
        let client = https(&webhook.certs.ca).http1_only();
        client
            .local_address(Some([127, 0, 0, 2].into()))
            .build()
            .unwrap()
    });
    let (body, mut times) = (update(&webhooks[0]), [Vec::new(), Vec::new()]);
    for turn in (0..40_000).map(|count| count % 2) {
        let (request, began) = (
            clients[turn].post(webhooks[turn].arnhook.url("/mutate")),
            Instant::now(),
        );
        assert_eq!(crate::rig::send(request.body(body.clone())).unwrap().0, 200);
        times[turn].push(began.elapsed());
    }
    let [without, with] = times.map(|times| percentile(times, 50));
    report(
        "an update without and with --callers, 20,000 of each in turn",
        format!("{without:.3} and {with:.3} ms at p50"),
    );
}

pub fn million() {
    let aws = aws();
    let webhook = Direct::start(&aws.url, ONE_REPLICA);
    let body = update(&webhook);
    let resident_after = |reviews| {
        hammer(&webhook, "/mutate?timeout=10s", &body, reviews);
        webhook.arnhook.process.megabytes("VmRSS")
    };
    let [first, half, all] = [100_000, 400_000, 500_000].map(resident_after);
    report(
        "resident after 100,000, 500,000 and 1,000,000 reviews",
        format!("{first:.1}, {half:.1} and {all:.1} MB"),
    );
}

pub fn hostile() {
    let aws = aws();
    let webhook = Direct::start(&aws.url, ONE_REPLICA);
    let (client, url, size) = (
        http1(&webhook),
        webhook.arnhook.url("/mutate"),
        (8 << 20) - 1000,
    );
    // The costliest to keep, and the costliest to build a tree of.
    let long_name = review(&by_name("b", &"x".repeat(size)), None).to_string();
    let many_values = review(&by_name("b", "here"), None)
        .to_string()
        .replace("\"here\"", &format!("[{}0]", "0,".repeat(size / 2)));
    let bodies = [long_name, many_values].map(Bytes::from);
    let mut answered = 0;
    for _ in 0..5 {
        let requests = bodies
            .iter()
            .cycle()
            .take(1000)
            .map(|body| client.post(&url).body(body.clone()).send());
        let responses = RUNTIME.block_on(async { join_all(requests).await });
        answered += responses
            .iter()
            .flatten()
            .filter(|response| response.status() == 200)
            .count();
    }
    webhook.create(&by_name("b", "svc-0000")).admitted();
    report(
        "five waves of 1,000 bodies of 8 MiB at once",
        format!(
            "{answered} reviewed, the rest refused, peak {:.0} MB",
            peak(&webhook)
        ),
    );
}
