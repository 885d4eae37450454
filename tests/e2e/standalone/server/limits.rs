//! What is past a limit is refused, and does not keep out what is not.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::Arc;
use std::time::Duration;

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};
use serde_json::json;

use crate::rig::arnhook::{Direct, review};
use crate::rig::aws::fake::FakeAws;
use crate::rig::features::references::{annotated, by_domains, ingress};
use crate::rig::{NAME, RUNTIME, assert_has, by_name, https, merged, send, until};

const MIB: usize = 1 << 20;

fn connect(webhook: &Direct) -> TcpStream {
    let stream = TcpStream::connect(("127.0.0.1", webhook.arnhook.port)).unwrap();
    stream
        .set_read_timeout(Some(Duration::from_secs(60)))
        .unwrap();
    stream
}

/// A TLS connection on which `text` has been sent, and nothing more.
fn begin(webhook: &Direct, text: &str) -> impl Read + Write + use<> {
    let mut roots = RootCertStore::empty();
    roots
        .add(CertificateDer::from_pem_slice(&webhook.certs.ca).unwrap())
        .unwrap();
    let builder =
        ClientConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into());
    let config = builder
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_root_certificates(roots)
        .with_no_client_auth();
    let tls = ClientConnection::new(Arc::new(config), "localhost".try_into().unwrap()).unwrap();
    let mut stream = StreamOwned::new(tls, connect(webhook));
    stream.conn.complete_io(&mut stream.sock).unwrap();
    // The server may refuse before all is sent.
    drop(stream.write_all(text.as_bytes()));
    stream
}

/// What the server says before it closes the connection, which it must.
fn last_words(mut stream: impl Read) -> String {
    let mut bytes = Vec::new();
    let result = stream.read_to_end(&mut bytes);
    assert!(
        !matches!(&result, Err(error) if error.kind() == std::io::ErrorKind::WouldBlock),
        "it was left open"
    );
    String::from_utf8_lossy(&bytes).into_owned()
}

fn head(length: usize) -> String {
    format!(
        "POST /mutate HTTP/1.1\r\nHost: a\r\nConnection: close\r\nContent-Length: {length}\r\n\r\n"
    )
}

#[test]
fn the_largest_real_review_passes_and_what_is_larger_or_deeper_does_not() {
    let aws = FakeAws::with_groups(1);
    let webhook = Direct::start(&aws.url, &[]);
    let stored = webhook.create(&by_name("web", "svc-0000")).admitted();
    let large = merged(&stored, json!({"spec": {"padding": "x".repeat(3 * MIB)}}));
    webhook
        .post("/mutate", &review(&large, Some(&large)))
        .admitted();
    let mut oversized = by_name("web", "svc-0000");
    oversized["metadata"]["annotations"] = (0..5000)
        .map(|n| (format!("a/{n}"), "x"))
        .chain([(NAME.into(), "svc-0000")])
        .collect();
    assert_eq!(webhook.create(&oversized).arn(), aws.arn("svc-0000"));

    assert_has(
        &last_words(begin(&webhook, &head(8 * MIB + 1))),
        &["413", "larger than 8 MiB"],
    );
    let unannounced = reqwest::Body::wrap_stream(futures::stream::iter(
        (0..9).map(|_| std::io::Result::Ok(vec![b' '; MIB])),
    ));
    drop(send(
        webhook
            .client
            .post(webhook.arnhook.url("/mutate"))
            .body(unannounced),
    ));
    assert_eq!(
        webhook
            .arnhook
            .metric("arnhook_refused_requests_total", &["too_large"]),
        2.0
    );

    let deep = review(&json!({"spec": "here"}), None)
        .to_string()
        .replace("\"here\"", &"[".repeat(10_000));
    assert_has(
        &last_words(begin(&webhook, &(head(deep.len()) + &deep))),
        &["400", "recursion limit"],
    );
    assert_has(
        &last_words(begin(
            &webhook,
            &format!("POST /mutate HTTP/1.1\r\nA: {}", "x".repeat(16_400)),
        )),
        &["431"],
    );
}

#[test]
fn a_slow_handshake_head_or_body_is_cut_off_but_a_spare_connection_stays() {
    let aws = FakeAws::start();
    let webhook = Direct::start(&aws.url, &[]);
    let mut spare = begin(&webhook, "");
    let (handshake, headers, body) = (
        connect(&webhook),
        begin(&webhook, "POST /mutate HTTP/1.1\r\nHost"),
        begin(&webhook, &head(100)),
    );
    assert_eq!(last_words(handshake), "");
    assert_has(&last_words(body), &["408", "did not arrive in time"]);
    assert_eq!(last_words(headers), "");
    spare.write_all(head(0).as_bytes()).unwrap();
    assert_has(&last_words(spare), &["400", "AdmissionReview"]);
}

#[test]
fn large_bodies_share_a_fixed_memory_and_leave_room_for_ordinary_ones() {
    let aws = FakeAws::with_groups(1);
    let webhook = Direct::start(&aws.url, &[]);
    let _streams: Vec<_> = (0..6)
        .map(|_| begin(&webhook, &(head(8 * MIB) + &" ".repeat(40_000))))
        .collect();
    until("all but three are refused", || {
        webhook
            .arnhook
            .metric("arnhook_refused_requests_total", &["busy"])
            == 3.0
    });
    webhook.create(&by_name("web", "svc-0000")).admitted();
}

#[test]
fn idle_connections_do_not_starve_a_real_one() {
    rlimit::increase_nofile_limit(8192).unwrap();
    let aws = FakeAws::with_groups(1);
    let webhook = Direct::start(&aws.url, &[]);
    let mut idle: Vec<TcpStream> = (0..1100).map(|_| connect(&webhook)).collect();
    webhook.create(&by_name("web", "svc-0000")).admitted();
    assert_eq!(last_words(idle.remove(0)), "");
    assert_eq!(
        webhook
            .arnhook
            .metric("arnhook_refused_requests_total", &["connections"]),
        0.0
    );
}

#[test]
fn refused_callers_do_not_take_an_allowed_callers_connection() {
    rlimit::increase_nofile_limit(8192).unwrap();
    let aws = FakeAws::start();
    let webhook = Direct::start(&aws.url, &["--callers=127.0.0.8/30"]);
    let mut quietest = begin(&webhook, "");
    let connect_as_stranger = || {
        let socket = tokio::net::TcpSocket::new_v4().unwrap();
        socket.bind(([127, 0, 0, 2], 0).into()).unwrap();
        RUNTIME
            .block_on(socket.connect(([127, 0, 0, 1], webhook.arnhook.port).into()))
            .unwrap()
    };
    let _strangers: Vec<_> = std::iter::repeat_with(connect_as_stranger)
        .take(1500)
        .collect();
    assert_has(&last_words(begin(&webhook, &head(0))), &["400"]);
    quietest.write_all(head(0).as_bytes()).unwrap();
    assert_has(&last_words(quietest), &["400"]);
}

#[test]
fn an_object_with_more_than_is_read_is_denied_unless_it_is_being_deleted() {
    let aws = FakeAws::with_groups(1);
    aws.add_certificate("shop.com");
    let webhook = Direct::start(&aws.url, &[]);
    let names = |count: usize| (0..count).map(|index| format!("a{index}"));
    let entries = |count: usize| serde_json::Value::from_iter(names(count).map(|key| (key, "")));
    let oversized = by_domains(&annotated(&ingress("web"), entries(10_000)), "shop.com");
    let with = |metadata| merged(&by_name("web", "svc-0000"), json!({"metadata": metadata}));
    let hosts: Vec<String> = names(10_001).collect();
    for (object, words) in [
        (oversized.clone(), "more than 10000 annotations"),
        (
            with(json!({"labels": entries(10_001)})),
            "more than 10000 labels",
        ),
        (
            with(json!({"finalizers": Vec::from_iter(names(129))})),
            "more than 128 finalizers",
        ),
        (
            merged(
                &by_domains(&ingress("web"), "shop.com"),
                json!({"spec": {"tls": [{"hosts": hosts}]}}),
            ),
            "more than 10000 rules or TLS hosts",
        ),
    ] {
        webhook.create(&object).denied(400, &[words]);
    }
    webhook
        .create(&with(json!({"labels": entries(10_000)})))
        .admitted();
    let going = merged(
        &oversized,
        json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}}),
    );
    webhook
        .post("/mutate", &review(&going, Some(&going)))
        .admitted();
}

#[test]
fn only_so_many_requests_and_new_roles_are_taken_at_once() {
    let aws = FakeAws::with_groups(1);
    let webhook = Direct::start(&aws.url, &["--aws-rate=1000"]);
    aws.state().is_paused = true;
    let send_all = |objects: &mut dyn Iterator<Item = serde_json::Value>| {
        let objects: Vec<_> = objects.collect();
        for some in objects.chunks(200) {
            let client = https(&webhook.certs.ca)
                .http2_prior_knowledge()
                .build()
                .unwrap();
            for object in some {
                let request = client
                    .post(webhook.arnhook.url("/mutate?timeout=30s"))
                    .json(&review(object, None));
                RUNTIME.spawn(async move { request.send().await });
            }
        }
    };
    let metric = |name: &str, label: &str| webhook.arnhook.metric(name, &[label]);
    send_all(&mut (0..520).map(|index| {
        let role = format!("arn:aws:iam::{:012}:role/edge", 111_100_000_000_u64 + index);
        merged(
            &by_name("b", "web"),
            json!({"spec": {"iamRoleArnToAssume": role}}),
        )
    }));
    until("the roles past the limit are denied", || {
        metric("arnhook_denials_total", "aws_unavailable") >= 8.0
    });
    webhook
        .arnhook
        .process
        .log_with(8, "does not cover this lookup");
    send_all(&mut std::iter::repeat_n(by_name("b", "svc-0000"), 6200));
    until("the requests past the limit are refused", || {
        metric("arnhook_refused_requests_total", "busy") > 0.0
    });
}
