//! Certificates on an IngressClassParams and on a LoadBalancerConfiguration, with no cluster.

use serde_json::{Value, json};

use crate::rig::arnhook::{Direct, Reply, review, run_on};
use crate::rig::aws::fake::FakeAws;
use crate::rig::features::references::*;
use crate::rig::kubernetes::cluster::reference;
use crate::rig::{assert_has, assert_lacks, merged};

const REPLACED: &str = "held other certificates";

fn start() -> (FakeAws, Direct) {
    let aws = FakeAws::start();
    let webhook = Direct::start(&aws.url, &["--aws-rate=500"]);
    (aws, webhook)
}

/// Entries such as `HTTPS:443=a,b`, with spaces between them.
fn listening(entries: &str) -> Value {
    let entry = |text: &str| {
        let (port, arns) = text.split_once('=').unwrap_or((text, ""));
        let mut arns = arns.split(',').filter(|arn| !arn.is_empty());
        let entry = json!({"protocolPort": port});
        let default = arns.next();
        let others = Some(Vec::from_iter(arns)).filter(|others| !others.is_empty());
        merged(
            &entry,
            json!({"defaultCertificate": default, "certificates": others}),
        )
    };
    with_listeners(
        &configuration("web"),
        entries.split_whitespace().map(entry).collect(),
    )
}

fn update(webhook: &Direct, stored: &Value, object: &Value) -> Reply {
    webhook.post("/mutate", &review(object, Some(stored)))
}

#[test]
fn each_kind_gets_its_certificates_in_the_order_of_the_domains() {
    let (aws, webhook) = start();
    let [a, b, c] = ["a.com", "b.com", "c.com"].map(|domain| aws.add_certificate(domain));
    let spec = |object: &Value| {
        webhook
            .create(&by_domains(object, "b.com, c.com, a.com"))
            .admitted()["spec"]
            .take()
    };
    assert_eq!(
        spec(&class_params("alb"))["certificateArn"],
        json!([b, c, a])
    );
    assert_eq!(
        spec(&merged(
            &auto_mode_class_params("alb"),
            json!({"spec": null})
        )),
        json!({"certificateARNs": [b, c, a]})
    );
    assert_eq!(
        spec(&listening("HTTP:80 HTTPS:443 TCP:22=x TLS:636")),
        listening(&format!(
            "HTTP:80 HTTPS:443={b},{c},{a} TCP:22=x TLS:636={b},{c},{a}"
        ))["spec"]
    );
}

#[test]
fn a_configuration_with_no_listener_for_it_is_denied_without_a_call_and_not_told_to_add_one() {
    let (aws, webhook) = start();
    for object in [
        listening(""),
        listening("HTTP:80 TCP:443"),
        merged(&listening(""), json!({"spec": null})),
        with_listeners(&listening(""), json!(["HTTPS:443", {"protocolPort": 443}])),
    ] {
        let words = [
            "no HTTPS: or TLS: entry",
            "Annotate the LoadBalancerConfiguration that has the listener",
        ];
        assert_lacks(
            &webhook
                .create(&by_domains(&object, "a.com"))
                .denied(400, &words),
            &["Add "],
        );
        webhook.create(&object).admitted();
    }
    let long = by_domains(&listening(&"HTTPS:443 ".repeat(129)), "a.com");
    webhook
        .create(&long)
        .denied(400, &["more than 128 entries"]);
    assert_eq!(aws.count_acm(), 0);
}

#[test]
fn the_stored_certificate_goes_back_on_every_listener_and_takes_no_call() {
    let (aws, webhook) = start();
    let stored = by_domains(&listening("HTTPS:443=a,b HTTP:80"), "a.com, b.com");
    for (arrives, becomes) in [
        ("HTTPS:443 HTTP:80", "HTTPS:443=a,b HTTP:80"),
        ("HTTP:80 HTTPS:8443", "HTTP:80 HTTPS:8443=a,b"),
        ("HTTPS:1 HTTPS:443=a,b", "HTTPS:1=a,b HTTPS:443=a,b"),
    ] {
        let reply = update(
            &webhook,
            &stored,
            &by_domains(&listening(arrives), "a.com, b.com"),
        );
        assert_eq!(reply.warnings, [""; 0], "{arrives}");
        assert_eq!(reply.admitted()["spec"], listening(becomes)["spec"]);
    }
    update(
        &webhook,
        &stored,
        &by_domains(&listening("HTTP:80"), "a.com, b.com"),
    )
    .denied(400, &["no HTTPS:"]);
    assert_eq!(aws.count_acm(), 0);
}

#[test]
fn a_pasted_certificate_must_agree_when_the_annotation_is_new_and_wins_when_that_is_removed() {
    let (aws, webhook) = start();
    let [a, b] = ["a.com", "b.com"].map(|domain| aws.add_certificate(domain));
    let [with_a, with_b] = [&a, &b].map(|arn| listening(&format!("HTTPS:443={arn} HTTPS:1={arn}")));
    let mixed = listening(&format!("HTTPS:443={a} HTTPS:1={b}"));
    for (stored, domains) in [
        (&with_b, "a.com"),
        (&mixed, "a.com"),
        (&mixed, "a.com, b.com"),
    ] {
        update(&webhook, stored, &by_domains(stored, domains))
            .denied(400, &["disagree", "[*].defaultCertificate is"]);
    }
    let partly = listening(&format!("HTTPS:443={a} HTTPS:1"));
    let migrated = update(&webhook, &partly, &by_domains(&partly, "a.com")).admitted();
    assert_eq!(migrated["spec"], with_a["spec"]);

    // Helm 3 sends the stored value along.
    let changed = update(&webhook, &migrated, &by_domains(&migrated, "b.com"));
    assert_eq!(changed.warnings.len(), 0);
    assert_eq!(changed.admitted()["spec"], with_b["spec"]);
    assert_eq!(update(&webhook, &migrated, &mixed).admitted(), mixed);
}

#[test]
fn a_tls_listener_rules_out_rsa_4096_also_when_it_is_added_later() {
    let (aws, webhook) = start();
    let small = aws.add_certificate("a.com");
    let large = aws.add_certificate_with("a.com", |certificate| certificate.key = "RSA_4096");
    let stored = webhook
        .create(&by_domains(&listening("HTTPS:443"), "a.com"))
        .admitted();
    assert_eq!(certificates_of(&stored), large);
    let both = update(
        &webhook,
        &stored,
        &by_domains(&listening("HTTPS:443 TLS:636"), "a.com"),
    );
    assert_eq!(
        both.admitted()["spec"],
        listening(&format!("HTTPS:443={small} TLS:636={small}"))["spec"]
    );
}

#[test]
fn a_crd_that_cannot_be_read_gets_a_warning() {
    let (aws, webhook) = start();
    aws.add_certificate("a.com");
    let reply = webhook.create(&by_domains(&class_params("alb"), "a.com"));
    assert_has(
        &reply.warnings.concat(),
        &["ingressclassparams.elbv2.k8s.aws", "could not be read"],
    );
    reply.admitted();
}

#[test]
fn check_judges_them_and_gives_cluster_scope_no_namespace() {
    let (aws, _) = start();
    let arn = aws.add_certificate("a.com");
    let mut objects = CUSTOM_KINDS
        .map(|make| by_domains(&make("web"), "a.com"))
        .to_vec();
    let check = |objects: &[Value], output| {
        run_on(&aws.url, &["check", "-n", "shop", "-o", output], objects)
    };
    assert_has(
        &check(&objects, "table").ok(),
        &[
            "IngressClassParams web ",
            "LoadBalancerConfiguration default/web",
        ],
    );
    assert_eq!(check(&objects, "yaml").ok().matches(&arn).count(), 3);

    objects.push(by_domains(
        &class_params("placeholder"),
        "{namespace}.a.com",
    ));
    objects.push(by_domains(&listening("HTTPS:443=other"), "a.com"));
    let output = check(&objects, "json");
    let report = output.json();
    let params = &report["ingressclassparams"];
    assert_eq!(
        (output.code, &params[0]["namespace"], &params[1]["arn"]),
        (1, &json!(""), &json!(arn))
    );
    assert_has(
        &params[2]["message"].to_string(),
        &["cluster scope has no namespace"],
    );
    assert_has(
        &report["loadbalancerconfigurations"][1]["message"].to_string(),
        &["disagree"],
    );
}

#[test]
fn check_says_where_the_annotation_on_a_gateway_or_a_class_belongs() {
    let (aws, _) = start();
    for (api_version, kind, place) in [
        (
            "gateway.networking.k8s.io/v1",
            "Gateway",
            "LoadBalancerConfiguration that the Gateway's spec.infrastructure.parametersRef",
        ),
        (
            "gateway.networking.k8s.io/v1beta1",
            "HTTPRoute",
            "LoadBalancerConfiguration",
        ),
        ("networking.k8s.io/v1", "IngressClass", "IngressClassParams"),
    ] {
        let plain = reference(api_version, kind, "shop", "web");
        let objects = [by_domains(&plain, "a.com"), plain];
        assert_has(
            &run_on(&aws.url, &["check"], &objects).ok(),
            &["does nothing here", kind, place, "1 other object"],
        );
        let strict = run_on(
            &aws.url,
            &["check", "--fail-on=warning", "-o=json"],
            &objects,
        );
        assert_eq!(
            (strict.code, &strict.json()["misplaced"][0]["warningCodes"]),
            (1, &json!(["misplaced_annotation"]))
        );
    }
}

#[test]
fn suggest_gives_the_domains_unless_the_listeners_differ() {
    let (aws, _) = start();
    let [a, b] = ["a.com", "b.com"].map(|domain| aws.add_certificate(domain));
    let suggest = |object: Value| {
        let mut rows =
            run_on(&aws.url, &["suggest", "-o=json"], &[object]).json()["suggestions"].take();
        assert_eq!(rows.as_array().unwrap().len(), 1, "{rows}");
        rows[0].take()
    };
    for make in CUSTOM_KINDS {
        assert_eq!(
            suggest(holding(&make("web"), &a))["annotations"],
            json!({DOMAINS: "a.com"})
        );
    }
    let alike = listening(&format!("HTTPS:443={b},{a} HTTPS:1={b},{a}"));
    assert_eq!(
        suggest(alike)["annotations"],
        json!({DOMAINS: "b.com, a.com"})
    );
    let row = suggest(listening(&format!("HTTPS:443={a} HTTPS:1={b}")));
    assert_eq!(row["result"], "none");
    assert_has(
        &row["message"].to_string(),
        &["hold different certificates"],
    );
}

#[test]
fn a_pasted_certificate_that_differs_from_the_stored_one_takes_a_lookup() {
    let aws = FakeAws::start();
    let webhook = Direct::start(&aws.url, &["--aws-rate=500"]);
    let first = aws.add_certificate("a.com");
    let manifest = by_domains(&configuration("web"), "a.com");
    let mut stored = webhook.create(&manifest).admitted();
    let mut paste = |arn: &str| {
        let reply = update(&webhook, &stored, &holding(&manifest, arn));
        let warnings = reply.warnings.concat().matches(REPLACED).count();
        stored = reply.admitted();
        (certificates_of(&stored).to_owned(), warnings)
    };
    let renewed = aws.add_certificate("a.com");
    assert_eq!(paste(&renewed), (renewed.clone(), 0));
    // This one ranks higher, but is no successor, so only pasting it moves the listener there.
    let another_stacks = aws.add_certificate("other.com,a.com");
    assert_eq!(paste(&first), (renewed, 1));
    assert_eq!(paste(&another_stacks), (another_stacks.clone(), 0));
}

#[test]
fn a_class_is_warned_once_that_its_ingresses_lose_port_80() {
    let aws = FakeAws::start();
    let arn = aws.add_certificate("a.com");
    let webhook = Direct::start(&aws.url, &["--aws-rate=500"]);
    let warns = |reply: Reply| reply.warnings.concat().contains("loses port 80");
    for bare in [class_params("web"), auto_mode_class_params("web")] {
        let (asking, pasted) = (by_domains(&bare, "a.com"), holding(&bare, &arn));
        let stored = webhook.create(&asking).admitted();
        assert!(warns(webhook.create(&asking)) && warns(update(&webhook, &bare, &asking)));
        assert!(!warns(update(
            &webhook,
            &stored,
            &annotated(&stored, json!({REFRESH: "1"}))
        )));
        assert!(!warns(update(&webhook, &pasted, &asking)));
    }
    assert!(!warns(
        webhook.create(&by_domains(&configuration("web"), "a.com"))
    ));
}
