//! Common mistakes, and what is said about each.

use serde_json::json;

use crate::rig::arnhook::Direct;
use crate::rig::aws::fake::FakeAws;
use crate::rig::features::references::*;
use crate::rig::{NAME, assert_has, assert_lacks, by_name, by_tags};

#[test]
fn badly_written_tags_are_quoted_as_written_with_what_is_likely_wrong() {
    let aws = FakeAws::with_groups(1);
    aws.add_certificate("shop.com");
    let webhook = Direct::start(&aws.url, &["--aws-rate=500"]);
    for (written, words) in [
        (
            "app=cart env=prod",
            "gives the key \"app\" the whole value \"cart env=prod\". Put a comma",
        ),
        ("app=cart;env=prod", "separated by a semicolon"),
        ("app=cart\r\nenv=prod", "separated by a line break"),
        ("app=cart,env=%!s(<nil>)", "a value that is not set"),
        ("app=cart,env=<no value>", "a value that is not set"),
    ] {
        let certificate = annotated(
            &ingress("web"),
            json!({DOMAINS: "shop.com", CERTIFICATE_TAGS: written}),
        );
        for object in [by_tags("web", written), certificate] {
            let message = webhook
                .create(&object)
                .denied(400, &[&format!("{written:?}"), words]);
            assert_lacks(&message, &["{"]);
        }
    }
    for object in [
        by_name("web", "cart-%!s(<nil>)"),
        by_domains(&ingress("web"), "<nil>.shop.com"),
    ] {
        webhook
            .create(&object)
            .denied(400, &["a value that is not set"]);
    }
    let spaced = aws.add("spaced", &[("app", "cart env=prod")]);
    assert_eq!(
        webhook.create(&by_tags("web", "app=cart env=prod")).arn(),
        spaced
    );
}

#[test]
fn an_annotation_on_the_wrong_kind_is_told_where_it_belongs() {
    let aws = FakeAws::with_groups(1);
    let webhook = Direct::start(&aws.url, &[]);
    for (object, words) in [
        (
            annotated(&service("web"), json!({NAME: "web"})),
            "belongs on the kind TargetGroupBinding",
        ),
        (
            annotated(&ingress("web"), json!({ALLOW_FROM: "80"})),
            "belongs on the kind TargetGroupBinding",
        ),
        (
            by_domains(&by_name("web", "svc-0000"), "shop.com"),
            "belongs on the kind Ingress or Service",
        ),
    ] {
        let reply = webhook.create(&object);
        assert_has(&reply.warnings.concat(), &[words]);
        assert_lacks(&reply.warnings.concat(), &["nearest"]);
        reply.admitted();
    }
}

#[test]
fn a_misspelt_name_is_offered_the_group_that_the_policy_allows_by_its_tags() {
    let aws = FakeAws::start();
    aws.add("cart", &[("owner", "default")]);
    aws.add("card", &[("owner", "payments")]);
    let policy = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(
        &policy,
        "rules: [{namespaces: ['*'], tags: {owner: '{namespace}'}}]",
    )
    .unwrap();
    let webhook = Direct::start(&aws.url, &["--policy", policy.path().to_str().unwrap()]);
    let message = webhook
        .create(&by_name("web", "carr"))
        .denied(400, &["Did you mean \"cart\"?", "hides 1 similar"]);
    assert_lacks(&message, &["card"]);
}
