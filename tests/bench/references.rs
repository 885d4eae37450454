//! Certificates by domain, and watching a cluster that is full of Services.

use std::time::{Duration, Instant};

use futures::future::join_all;
use serde_json::{Value, json};

use crate::installed::{Installed, call_rate};
use crate::rig::arnhook::{Direct, post, review};
use crate::rig::aws::fake::FakeAws;
use crate::rig::features::references::*;
use crate::rig::kubernetes::cluster::{collection, reply};
use crate::rig::{RUNTIME, https, until, until_within};
use crate::webhook_alone::{ONE_REPLICA, http1};
use crate::{aws, report};

fn add_tagged(aws: &FakeAws, index: usize) -> String {
    aws.add_certificate_with(&format!("d{index}.example.com"), |certificate| {
        certificate.tags = [("env".into(), "prod".into())].into()
    })
}

fn with_tags(object: &Value) -> Value {
    annotated(object, json!({CERTIFICATE_TAGS: "env=prod"}))
}

fn with_certificates(count: usize) -> FakeAws {
    let aws = aws();
    (0..count).for_each(|index| drop(add_tagged(&aws, index)));
    aws.limit_acm();
    aws
}

fn ingresses(count: usize) -> Vec<Value> {
    (0..count)
        .map(|index| {
            by_domains(
                &ingress(&format!("i{index}")),
                &format!("d{}.example.com", index * 7 % 2500),
            )
        })
        .collect()
}

fn outcome(aws: &FakeAws, codes: &[u16], began: Instant) -> String {
    let admitted = codes.iter().filter(|code| **code == 200).count();
    format!(
        "{admitted} admitted, {} ACM calls, {:.1} s",
        aws.count_acm(),
        began.elapsed().as_secs_f64()
    )
}

pub fn certificates() {
    for count in [300, 900] {
        let aws = with_certificates(2500);
        let webhook = Direct::start(&aws.url, ONE_REPLICA);
        let (client, url) = (http1(&webhook), webhook.arnhook.url("/mutate?timeout=10s"));
        let (objects, began) = (ingresses(count), Instant::now());
        let send = async |object: &Value| post(&client, &url, &review(object, None)).await.code;
        let codes = RUNTIME.block_on(join_all(objects.iter().map(send)));
        let peak = webhook.arnhook.process.megabytes("VmHWM");
        report(
            &format!("{count} Ingresses at once among 2,500 certificates, on one replica"),
            format!("{}, peak {peak:.0} MB", outcome(&aws, &codes, began)),
        );
    }
    through_the_api_server(
        "300 through the API server, on two replicas",
        &ingresses(300),
    );
    let tagged: Vec<Value> = ingresses(60).iter().map(with_tags).collect();
    through_the_api_server("60 with tags, on two replicas", &tagged);
}

fn through_the_api_server(work: &str, objects: &[Value]) {
    let aws = with_certificates(2500);
    let installed = Installed::new(&aws, &json!({}), std::iter::empty());
    let began = Instant::now();
    // Over HTTP/2 the client would send only 100 at a time.
    let (world, client) = (
        &installed.world,
        https(&installed.world.certs.ca)
            .http1_only()
            .build()
            .unwrap(),
    );
    let send = async |object: &Value| {
        let request = client.post(format!("{}{}?dryRun=All", world.url, collection(object)));
        reply(request.bearer_auth(&world.token).json(object))
            .await
            .code
    };
    let codes = RUNTIME.block_on(join_all(objects.iter().map(send)));
    report(work, outcome(&aws, &codes, began));
}

/// The window is ten sweeps, in which every remembered tag is read again.
pub fn following() {
    let aws = with_certificates(2500);
    let stored = |index: usize| {
        let object = with_tags(&by_domains(
            &ingress(&format!("i{index}")),
            &format!("d{index}.example.com"),
        ));
        annotated(
            &object,
            json!({certificate_field(&object): aws.state().certificates[index].arn}),
        )
    };
    let installed = Installed::new(
        &aws,
        &json!({"follow": {"enabled": true}}),
        (1..1000).map(stored),
    );
    let follower = with_tags(&by_domains(&ingress("follower"), "d0.example.com"));
    installed.world.create(&follower).admitted();
    until_within(Duration::from_secs(300), "all are Current", || {
        installed.metric("arnhook_references", &["Current"]) == 1000.0
    });
    let rate = call_rate(&aws, Duration::from_secs(300));
    report(
        "1,000 references with tags among 2,500 certificates",
        format!("{rate:.2} AWS calls a second"),
    );
    let (successor, began) = (add_tagged(&aws, 0), Instant::now());
    until_within(Duration::from_secs(300), "it has followed", || {
        certificates_of(&installed.world.get(&follower)) == successor
    });
    report(
        "A successor for one of them",
        format!("followed in {:.1} s", began.elapsed().as_secs_f64()),
    );
}

pub fn services() {
    let [without, with] = [0, 10_000].map(|count| {
        let aws = aws();
        let plain = |index: usize| {
            annotated(
                &service(&format!("s{index}")),
                json!({"example.com/note": "x".repeat(500)}),
            )
        };
        let installed = Installed::new(&aws, &json!({}), (0..count).map(plain));
        until("it has swept", || {
            installed.metric("arnhook_last_sweep_timestamp_seconds", &[]) > 0.0
        });
        std::thread::sleep(Duration::from_secs(15));
        installed
            .replicas
            .iter()
            .map(|replica| replica.process.megabytes("VmHWM"))
            .fold(0.0, f64::max)
    });
    report(
        "10,000 Services without our annotations",
        format!("peak {with:.1} MB, against {without:.1} MB with none"),
    );
}
