//! Certificates by domain, against the fake's ACM.

use serde_json::{Value, json};

use crate::rig::arnhook::{self, Direct, review};
use crate::rig::aws::fake::FakeAws;
use crate::rig::features::references::*;
use crate::rig::{ACCOUNT, REGION, assert_has, by_name, merged};

fn start() -> (FakeAws, Direct) {
    let aws = FakeAws::with_groups(1);
    let webhook = Direct::start(&aws.url, &["--aws-rate=500"]);
    (aws, webhook)
}

fn asking(domains: &str) -> Value {
    by_domains(&ingress("web"), domains)
}

#[track_caller]
fn found(webhook: &Direct, object: &Value) -> String {
    certificates_of(&webhook.create(object).admitted()).to_owned()
}

#[test]
fn both_kinds_get_their_certificates_in_the_order_of_the_domains() {
    let (aws, webhook) = start();
    let wildcard = aws.add_certificate("*.example.com");
    let apex = aws.add_certificate_with("Example.com", |certificate| {
        certificate.key = "EC_prime256v1"
    });
    for object in [ingress("web"), service("web")] {
        for domains in [
            "shop.example.com,example.com,api.example.com",
            " Shop.example.com. ,\nEXAMPLE.COM,\n",
        ] {
            assert_eq!(
                found(&webhook, &by_domains(&object, domains)),
                format!("{wildcard},{apex}")
            );
        }
    }
}

#[test]
fn acm_is_not_called_until_something_asks_for_a_certificate() {
    let (aws, webhook) = start();
    for object in [by_name("web", "svc-0000"), ingress("web"), service("web")] {
        webhook.create(&object).admitted();
    }
    assert_eq!(aws.count_acm(), 0);
}

#[test]
fn bad_input_is_denied_by_name_without_a_call() {
    let (aws, webhook) = start();
    for (annotations, words) in [
        (json!({DOMAINS: " , "}), "it is empty"),
        (json!({DOMAINS: "https://shop.example.com"}), "is a URL"),
        (
            json!({DOMAINS: "arn:aws:acm:us-east-1:111122223333:certificate/1"}),
            "is an ARN",
        ),
        (
            json!({DOMAINS: "{{ .Values.host }}"}),
            "unrendered template",
        ),
        (json!({DOMAINS: "is immutable!"}), "not a list of domains"),
        (
            json!({DOMAINS: "a.com", CERTIFICATE_TAGS: "prod"}),
            "not a tag selector",
        ),
        (
            json!({CERTIFICATE_TAGS: "env=prod"}),
            "Add the annotation arnhook.dev/certificate-domains",
        ),
    ] {
        webhook
            .create(&annotated(&service("web"), annotations))
            .denied(400, &[words]);
    }
    assert_eq!(aws.count_acm(), 0);
}

#[test]
fn a_misspelt_key_is_denied_only_if_it_is_new_and_would_leave_the_listener_without_tls() {
    let (_aws, webhook) = start();
    for key in [
        "certificate-domain",
        "certificate-domians",
        "certificateDomains",
        "domains",
    ] {
        let misspelt = annotated(
            &ingress("web"),
            json!({format!("arnhook.dev/{key}"): "a.com"}),
        );
        webhook.create(&misspelt).denied(
            400,
            &[
                key,
                "plaintext",
                "Did you mean arnhook.dev/certificate-domains?",
            ],
        );
        let with_literal = annotated(&misspelt, json!({certificate_field(&misspelt): "arn"}));
        for reply in [
            webhook.create(&with_literal),
            webhook.post("/mutate", &review(&misspelt, Some(&misspelt))),
        ] {
            assert_has(
                &reply.warnings.concat(),
                &["nearest known one is arnhook.dev/certificate-domains"],
            );
            reply.admitted();
        }
    }
    webhook
        .create(&annotated(
            &service("web"),
            json!({"arnhook.dev/rebind": "true"}),
        ))
        .admitted();
}

#[test]
fn a_domain_without_a_certificate_is_told_where_we_looked_and_what_comes_closest() {
    let (aws, webhook) = start();
    let pending = aws.add_certificate_with("pending.com", |certificate| {
        certificate.status = "PENDING_VALIDATION"
    });
    aws.add_certificate_with("old.com", |certificate| {
        certificate.not_after = 1_710_000_000
    });
    aws.add_certificate_with("acme.com", |certificate| certificate.key_origin = "ACME");
    aws.add_certificate("*.wild.com");
    let place = format!("account {ACCOUNT}, region {REGION}");
    for (domains, words) in [
        (
            "a.wild.com, pending.com",
            format!("covers \"pending.com\". {pending} covers it, but it is pending validation"),
        ),
        ("old.com", "it has expired".into()),
        ("acme.com", "ACM does not hold its key".into()),
        ("wild.com", "does not cover the apex".into()),
    ] {
        webhook
            .create(&asking(domains))
            .denied(400, &[&place, &words, "Check the domain"]);
    }
}

#[test]
fn tags_narrow_the_candidates_and_are_read_as_they_are_now() {
    let (aws, webhook) = start();
    let tagged = |env: &str| {
        aws.add_certificate_with("shop.com", |certificate| {
            certificate.tags = [("env".into(), env.into())].into()
        })
    };
    let (prod, _newer) = (tagged("prod"), tagged("dev"));
    aws.add_certificate("other.com");
    let object = annotated(&asking("shop.com"), json!({CERTIFICATE_TAGS: "env=prod"}));
    assert_eq!(
        (
            found(&webhook, &object),
            aws.count("ListTagsForCertificate")
        ),
        (prod, 2)
    );
    aws.state().certificates[0].tags.clear();
    webhook.create(&object).denied(
        400,
        &[
            "with tags \"env=prod\"",
            "it has other tags",
            "\"env\" is \"dev\"",
        ],
    );
}

#[test]
fn a_name_that_the_listing_cuts_off_is_found_and_other_long_lists_are_read_only_once() {
    let (aws, webhook) = start();
    let names = |zone: &str| {
        (0..120)
            .map(|index| format!("d{index}.{zone}"))
            .collect::<Vec<_>>()
            .join(",")
    };
    let [wanted, _other] = ["a.com", "b.com"].map(|zone| aws.add_certificate(&names(zone)));
    for describes in [2, 3] {
        assert_eq!(found(&webhook, &asking("d119.a.com")), wanted);
        assert_eq!(aws.count("DescribeCertificate"), describes);
    }
}

#[test]
fn a_certificate_that_a_deletion_between_pages_hides_is_still_found() {
    let (aws, webhook) = start();
    let arns: Vec<String> = (0..1001)
        .map(|index| aws.add_certificate(&format!("d{index}.com")))
        .collect();
    aws.state().delete_after_first_page = Some(arns[0].clone());
    assert_eq!(found(&webhook, &asking("d1000.com")), arns[1000]);
}

#[test]
fn many_at_once_share_their_listings_under_acms_rate() {
    let aws = FakeAws::start();
    let arns: Vec<String> = (0..2500)
        .map(|index| aws.add_certificate(&format!("d{index}.com")))
        .collect();
    aws.limit_acm();
    let webhook = Direct::start(&aws.url, &["--aws-rate=2.5"]);
    let objects: Vec<Value> = (0..100)
        .map(|index| asking(&format!("d{}.com", index * 25)))
        .collect();
    for (index, reply) in webhook.create_all(&objects).into_iter().enumerate() {
        assert_eq!(certificates_of(&reply.admitted()), arns[index * 25]);
    }
    assert!(aws.count_acm() <= 10, "{} calls", aws.count_acm());
}

#[test]
fn without_the_new_permissions_bindings_work_and_the_first_use_names_the_action() {
    let (aws, webhook) = start();
    aws.add_certificate("shop.com");
    aws.add_in_service("web", &[]);
    aws.state().forbidden_actions = [
        "ListCertificates",
        "ListTagsForCertificate",
        "DescribeLoadBalancers",
    ]
    .into();
    webhook.create(&by_name("web", "web")).admitted();
    webhook
        .create(&asking("shop.com"))
        .denied(403, &["Allow acm:ListCertificates", "assumed-role/arnhook"]);
    webhook
        .create(&allowing("web", "80"))
        .denied(403, &["Allow elasticloadbalancing:DescribeLoadBalancers"]);
    aws.state().forbidden_actions.remove("ListCertificates");
    let replies = webhook.create_all(&[
        annotated(&asking("shop.com"), json!({CERTIFICATE_TAGS: "a=b"})),
        asking("shop.com"),
    ]);
    let [with_tags, without] = replies.try_into().unwrap();
    with_tags.denied(403, &["Allow acm:ListTagsForCertificate"]);
    without.admitted();
}

#[test]
fn a_value_beside_the_domains_gives_way_on_a_create_and_must_agree_on_an_update() {
    let (aws, webhook) = start();
    let [old, new, api] =
        ["shop.com", "shop.com", "api.com"].map(|domain| aws.add_certificate(domain));
    let holding = |value: &str| {
        annotated(
            &asking("shop.com,api.com"),
            json!({certificate_field(&ingress("")): value}),
        )
    };
    let restored = webhook.create(&holding(&old));
    assert_has(&restored.warnings.concat(), &["has been replaced"]);
    let stored = restored.admitted();
    assert_eq!(certificates_of(&stored), format!("{new},{api}"));
    let update = |value: &str| webhook.post("/mutate", &review(&holding(value), Some(&stored)));
    update(&format!("{api},{new}")).denied(400, &["disagree", &format!("resolves to {new},{api}")]);
    update("PLACEHOLDER").denied(400, &["If your chart always renders it, set it empty"]);
    let spaced = format!("{new}, {api}");
    assert_eq!(certificates_of(&update(&spaced).admitted()), spaced);
}

#[test]
fn several_certificates_on_a_service_of_the_legacy_provider_are_warned_about() {
    let (aws, webhook) = start();
    let _ = ["a.com", "b.com"].map(|domain| aws.add_certificate(domain));
    for (domains, class, warns) in [
        ("a.com,b.com", None, true),
        ("a.com", None, false),
        ("a.com,b.com", Some("service.k8s.aws/nlb"), false),
    ] {
        let spec = json!({"spec": {"type": "LoadBalancer", "loadBalancerClass": class}});
        let patched = webhook
            .create(&merged(&by_domains(&service("web"), domains), spec))
            .admitted();
        let warnings = webhook
            .post("/validate", &review(&patched, None))
            .warnings
            .concat();
        assert_eq!(
            warnings.contains("the legacy provider handles this Service, and takes only one"),
            warns,
            "{warnings}"
        );
    }
}

#[test]
fn check_reports_and_fills_in_certificates() {
    let aws = FakeAws::start();
    let arn = aws.add_certificate("shop.com");
    let check = |format: &str, objects: &[Value]| {
        arnhook::run_on(&aws.url, &["check", "-o", format], objects)
    };
    let good = [
        asking("shop.com"),
        by_domains(&service("web"), "shop.com"),
        service("plain"),
    ];
    assert_has(
        &check("table", &good).ok(),
        &[
            "Ingress default/web",
            "domains:shop.com",
            &arn,
            "2 objects with certificates: 2 passed",
        ],
    );
    assert_eq!(check("yaml", &good).ok().matches(&arn).count(), 2);
    let denied = check("json", &[asking("shpo.com")]);
    let entry = &denied.json()["ingresses"][0];
    assert_eq!(
        (denied.code, &entry["result"], &entry["cause"]),
        (1, &json!("denied"), &json!("not_found"))
    );
}

#[test]
fn a_retired_certificate_the_controllers_own_and_a_key_too_large_for_a_service_are_no_candidates() {
    let (aws, webhook) = start();
    for (domain, tag, key, words) in [
        (
            "a.com",
            RETIRED,
            "RSA_2048",
            "it has the tag arnhook.dev/retired",
        ),
        (
            "b.com",
            "elbv2.k8s.aws/cluster",
            "RSA_2048",
            "the controller made it",
        ),
        (
            "c.com",
            "team",
            "RSA_4096",
            "which a Network Load Balancer refuses",
        ),
    ] {
        let older = aws.add_certificate(domain);
        let excluded = aws.add_certificate_with(domain, |certificate| certificate.key = key);
        aws.tag_certificate(&excluded, tag, "");
        let object = afresh(&by_domains(&service("web"), domain));
        assert_eq!(found(&webhook, &object), older);
        aws.delete_certificate(&older);
        webhook
            .create(&object)
            .denied(400, &[&format!("{excluded} covers it, but"), words]);
    }
    webhook.create(&afresh(&asking("c.com"))).admitted();
    assert_eq!(aws.count("ListTagsForCertificate"), 0);
}

#[test]
fn without_the_tagging_api_a_lookup_goes_on_with_a_warning_and_following_stays() {
    let (aws, webhook) = start();
    let old = aws.add_certificate("shop.com");
    let stored = webhook.create(&asking("shop.com")).admitted();
    let new = aws.add_certificate("shop.com");
    aws.state().forbidden_actions.insert("GetResources");
    for (key, expected, words) in [
        (REFRESH, &new, "may have the tag"),
        (FOLLOWED, &old, "the certificate stays"),
    ] {
        let reply = webhook.post(
            "/mutate",
            &review(&annotated(&stored, json!({key: "1"})), Some(&stored)),
        );
        assert_has(&reply.warnings.concat(), &[words, "tag:GetResources"]);
        assert_eq!(certificates_of(&reply.admitted()), expected);
    }
}

#[test]
fn only_a_refresh_or_other_tags_move_a_domain_that_stays_to_a_strangers_certificate() {
    let (aws, webhook) = start();
    let [wildcard, other] =
        ["*.example.com", "other.org"].map(|domain| aws.add_certificate(domain));
    let stored = webhook.create(&asking("shop.example.com")).admitted();
    let stranger = aws.add_certificate("shop.example.com");
    for arn in [&wildcard, &stranger] {
        aws.tag_certificate(arn, "team", "shop");
    }
    for (change, expected) in [
        (
            json!({DOMAINS: "shop.example.com, other.org"}),
            format!("{wildcard},{other}"),
        ),
        (
            json!({DOMAINS: "other.org, shop.example.com"}),
            format!("{other},{wildcard}"),
        ),
        (json!({FOLLOWED: "1"}), wildcard.clone()),
        (json!({REFRESH: "1"}), stranger.clone()),
        (json!({CERTIFICATE_TAGS: "team=shop"}), stranger.clone()),
    ] {
        let reply = webhook.post(
            "/mutate",
            &review(&annotated(&stored, change.clone()), Some(&stored)),
        );
        assert_eq!(certificates_of(&reply.admitted()), expected, "{change}");
    }
}

#[test]
fn a_host_that_no_certificate_covers_is_warned_about() {
    let (aws, webhook) = start();
    aws.add_certificate("shop.com,*.shop.com");
    let covered = serving(
        &asking("shop.com"),
        &["shop.com", "WWW.shop.com", "*.shop.com", ""],
    );
    assert_eq!(webhook.create(&covered).warnings, [""; 0]);
    let reply = webhook.create(&merged(
        &covered,
        json!({"spec": {"tls": [{"hosts": ["shop.org"]}]}}),
    ));
    assert_has(
        &reply.warnings.concat(),
        &["no certificate for the host \"shop.org\""],
    );
    reply.admitted();
}

#[test]
fn a_certificate_that_a_deletion_between_pages_hides_does_not_lose_to_the_second_best() {
    let (aws, webhook) = start();
    aws.add_certificate("*.shop.com");
    let mut others: Vec<String> = (1..1000)
        .map(|index| aws.add_certificate(&format!("d{index}.com")))
        .collect();
    let best = aws.add_certificate("www.shop.com");
    let stored = webhook.create(&asking("www.shop.com")).admitted();
    let followed = review(&annotated(&stored, json!({FOLLOWED: "1"})), Some(&stored));
    // A replica that has not listed before can only know of it from the object.
    for (webhook, request) in [
        (webhook, review(&afresh(&asking("www.shop.com")), None)),
        (Direct::start(&aws.url, &[]), followed),
    ] {
        aws.state().delete_after_first_page = others.pop();
        assert_eq!(
            certificates_of(&webhook.post("/mutate", &request).admitted()),
            best
        );
        assert_eq!(aws.state().delete_after_first_page, None);
        aws.add_certificate("filler.com");
        aws.state().certificates.swap(999, 1000);
    }
}
