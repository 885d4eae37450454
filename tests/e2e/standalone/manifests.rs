//! What `check` makes of manifests, beyond the webhook's verdict on a create.

use serde_json::{Value, json};

use crate::rig::arnhook::run_on;
use crate::rig::fake_aws::FakeAws;
use crate::rig::references::*;
use crate::rig::{ACCOUNT, assert_has, by_name, merged};

/// The exit code, and the first entry of the first object's kind.
fn check(aws: &FakeAws, flags: &[&str], objects: &[Value]) -> (i32, Value) {
    let output = run_on(
        &aws.url,
        &[&["check", "-o", "json"], flags].concat(),
        objects,
    );
    (
        output.code,
        output.json()[report_key(&objects[0])][0].take(),
    )
}

#[test]
fn a_pasted_value_that_disagrees_with_its_annotation_is_denied_unless_the_object_is_a_stored_one() {
    let aws = FakeAws::start();
    let dead = aws.add("web", &[]);
    let arn = aws.add_in_service("web", &[]);
    let other = aws.add_certificate("other.com");
    aws.add_certificate("shop.com");
    let holding = |arn: &str| {
        merged(
            &by_name("b", "web"),
            json!({"spec": {"targetGroupARN": arn}}),
        )
    };
    for object in [
        annotated(
            &ingress("web"),
            json!({DOMAINS: "shop.com", certificate_field(&ingress("")): other}),
        ),
        with_networking(&allowing("web", "80"), &rule(&["sg-0000000000000000b"], 80)),
        holding(&arn.replace(ACCOUNT, "999988887777")),
        holding(&dead),
    ] {
        let (code, entry) = check(&aws, &[], std::slice::from_ref(&object));
        assert_eq!((code, &entry["cause"]), (1, &json!("invalid")), "{entry}");
        assert_has(&entry.to_string(), &["disagree"]);
        let (code, entry) = check(
            &aws,
            &[],
            &[merged(&object, json!({"metadata": {"uid": "1"}}))],
        );
        assert_eq!(code, 0, "{entry}");
    }
}
