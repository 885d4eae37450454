//! `arnhook suggest`.

use serde_json::{Value, json};

use crate::rig::arnhook::run_on;
use crate::rig::aws::fake::{FakeAws, Fault, SECURITY_GROUP, group_name};
use crate::rig::features::references::*;
use crate::rig::{NAME, TAGS, assert_has, by_arn, by_name, merged};

const SUFFIX: &str = "20261225101112123400000001";

/// The exit code and the rows.
fn suggest(aws: &FakeAws, objects: &[Value]) -> (i32, Vec<Value>) {
    let output = run_on(
        &aws.url,
        &["suggest", "-o", "json", "--aws-rate=500"],
        objects,
    );
    (
        output.code,
        output.json()["suggestions"].as_array().unwrap().clone(),
    )
}

#[track_caller]
fn suggested(aws: &FakeAws, object: Value) -> Value {
    let (code, mut rows) = suggest(aws, &[object]);
    rows.retain(|row| row["result"] != "other");
    assert_eq!((code, rows.len()), (0, 1), "{rows:?}");
    rows[0]["annotations"].clone()
}

#[track_caller]
fn assert_has_none(aws: &FakeAws, object: Value, words: &[&str]) {
    let (code, rows) = suggest(aws, &[object]);
    assert_eq!(
        (code, &rows[0]["result"], &rows[0]["annotations"]),
        (1, &json!("none"), &json!({})),
        "{rows:?}"
    );
    assert_has(rows[0]["message"].as_str().unwrap(), words);
}

#[test]
fn a_chosen_name_is_suggested_as_it_is_and_a_generated_one_gives_way_to_all_the_lasting_tags() {
    let aws = FakeAws::with_groups(3);
    assert_eq!(
        suggested(&aws, by_arn("web", &aws.arn("svc-0000"))),
        json!({NAME: "svc-0000"})
    );
    assert_eq!(aws.count("DescribeTags"), 0);
    let arn = aws.add(
        &format!("web-{SUFFIX}"),
        &[
            ("app", "web"),
            ("env", "prod"),
            ("git_sha", "1a2b"),
            ("port", "80"),
        ],
    );
    assert_eq!(
        suggested(&aws, by_arn("web", &arn)),
        json!({TAGS: "app=web,env=prod"})
    );
    let table = run_on(&aws.url, &["suggest"], &[by_arn("web", &arn)]).ok();
    assert_has(
        &table,
        &[
            "TargetGroupBinding default/web",
            &format!("{TAGS}: \"app=web,env=prod\""),
            "\"git_sha\" and \"port\"",
            "1 of 1",
        ],
    );
}

#[test]
fn a_group_in_another_account_is_read_through_the_bindings_role() {
    let aws = FakeAws::start();
    let role = json!({"spec": {"iamRoleArnToAssume": aws.trust("111122223333", None)}});
    let far = by_arn("web", &aws.add_in("111122223333", "far", &[]));
    assert_eq!(suggested(&aws, merged(&far, role)), json!({NAME: "far"}));
    assert_has_none(&aws, far, &["with the credentials of account 111122223333"]);
}

#[test]
fn where_no_selector_can_be_proven_it_says_why_and_what_to_add() {
    let aws = FakeAws::start();
    let bare = aws.add(&format!("bare-{SUFFIX}"), &[("version", "1")]);
    let twin = aws.add(&format!("twin-{SUFFIX}"), &[("env", "prod")]);
    let [replaced, deleted] = ["web", "gone"].map(|name| aws.add(name, &[]));
    let new = aws.add("web", &[("env", "prod"), ("app", "web")]);
    aws.delete("gone");
    assert_has_none(
        &aws,
        by_arn("a", &bare),
        &[
            "no tag that a replacement would keep",
            "tags = { binding = \"a\" }",
        ],
    );
    assert_has_none(
        &aws,
        by_arn("a", &twin),
        &["another group carries all its lasting tags", "In Terraform"],
    );
    assert_has_none(&aws, by_arn("a", &replaced), &["has that ARN", &new]);
    assert_has_none(
        &aws,
        by_arn("a", &deleted),
        &["Have Terraform create the group"],
    );
    assert_has_none(
        &aws,
        merged(
            &by_arn("a", &new),
            json!({"spec": {"targetType": "instance"}}),
        ),
        &["the webhook would deny the suggestion", "spec.targetType"],
    );
}

#[test]
fn a_rule_is_suggested_only_if_the_annotation_would_reproduce_it() {
    let aws = FakeAws::start();
    aws.add_in_service("web", &[]);
    let with = |networking: Value| with_networking(&by_name("web", "web"), &networking);
    let mut several = rule(&[SECURITY_GROUP], 0);
    several["ingress"][0]["ports"] =
        json!([{"port": 8080}, {"port": "metrics"}, {"port": 53, "protocol": "UDP"}]);
    assert_eq!(
        suggested(&aws, with(several.clone())),
        json!({ALLOW_FROM: "8080, metrics, 53/UDP"})
    );
    several["ingress"][0]["ports"] = json!([]);
    assert_has_none(&aws, with(several.clone()), &["it opens nothing"]);
    several["ingress"][0]["ports"] = json!([{}]);
    assert_eq!(
        suggested(&aws, with(several.clone())),
        json!({ALLOW_FROM: "all"})
    );
    assert_has_none(
        &aws,
        with(rule(&["sg-0b"], 80)),
        &["spec.networking allows sg-0b to 80", SECURITY_GROUP],
    );
    several["ingress"][0]["from"]
        .as_array_mut()
        .unwrap()
        .push(json!({"ipBlock": {"cidr": "10.0.0.0/8"}}));
    assert_has_none(
        &aws,
        with(several),
        &["one rule, from security groups only"],
    );
}

#[test]
fn a_certificate_gets_the_objects_hosts_or_its_own_name_and_tags_if_it_needs_them() {
    let aws = FakeAws::start();
    let [wildcard, apex] = ["*.example.com", "example.com"].map(|names| aws.add_certificate(names));
    let hosts = json!({"spec": {"rules": [{"host": "shop.example.com"}, {"host": "example.com"}, {"host": "api.example.com"}]}});
    let expected = json!({DOMAINS: "example.com, shop.example.com, api.example.com"});
    assert_eq!(
        suggested(
            &aws,
            holding(
                &merged(&ingress("web"), hosts),
                &format!("{apex}, {wildcard}")
            )
        ),
        expected
    );
    assert_eq!(
        suggested(&aws, holding(&service("web"), &wildcard)),
        json!({DOMAINS: "*.example.com"})
    );

    let newer = aws.add_certificate("example.com");
    assert_has_none(
        &aws,
        holding(&service("web"), &apex),
        &[&format!("would get {newer}"), "a tag that the others lack"],
    );
    aws.state().certificates[1]
        .tags
        .insert("env".into(), "prod".into());
    assert_eq!(
        suggested(&aws, holding(&service("web"), &apex)),
        json!({DOMAINS: "example.com", CERTIFICATE_TAGS: "env=prod"})
    );
    aws.delete_certificate(&apex);
    assert_has_none(
        &aws,
        holding(&service("web"), &apex),
        &["has no certificate"],
    );
}

#[test]
fn what_is_migrated_or_is_the_controllers_needs_no_suggestion_and_no_aws() {
    let aws = FakeAws::with_groups(1);
    let arn = json!({"spec": {"targetGroupARN": aws.arn("svc-0000"), "networking": rule(&["sg-0b"], 80)}});
    let controllers = merged(
        &by_arn("made", ""),
        json!({"metadata": {"labels": {"ingress.k8s.aws/stack": "shop"}}}),
    );
    let objects = [
        merged(&allowing("web", "80"), arn.clone()),
        merged(&controllers, arn),
        holding(&by_domains(&ingress("web"), "a.com"), "arn:x"),
        service("plain"),
    ];
    assert_has(
        &run_on(&aws.url, &["suggest"], &objects).ok(),
        &["holds no AWS identifier"],
    );
    assert_eq!(aws.take_calls().len(), 0);
}

#[test]
fn any_other_identifier_in_any_document_is_listed_with_its_path_and_takes_no_aws() {
    let aws = FakeAws::start();
    let (group, certificate) = (aws.add("web", &[]), aws.add_certificate("a.com"));
    let acl = "arn:aws:wafv2:us-east-1:111122223333:regional/webacl/shop/01";
    let annotations = json!({
        "alb.ingress.kubernetes.io/actions.web": json!({"type": "forward", "targetGroupARN": group}).to_string(),
        "alb.ingress.kubernetes.io/security-groups": format!("{SECURITY_GROUP}, sg-0a1b2c3d"),
        "alb.ingress.kubernetes.io/subnets": "subnet-0a1b2c3d",
        "alb.ingress.kubernetes.io/wafv2-acl-arn": acl,
    });
    let objects = [
        merged(
            &annotated(&ingress("web"), annotations),
            json!({"status": {"repeats": group}}),
        ),
        json!({"bindings": [{"arn": group}], "image": "sg-web"}),
        merged(
            &holding(&ingress("old"), &certificate),
            json!({"apiVersion": "extensions/v1beta1"}),
        ),
    ];
    let (code, rows) = suggest(&aws, &objects);
    let expected = [
        ("actions.web", group.as_str(), "targetGroupName"),
        (
            "security-groups",
            &format!("{SECURITY_GROUP},sg-0a1b2c3d"),
            "Name tag",
        ),
        ("subnets", "subnet-0a1b2c3d", "Name tag"),
        ("wafv2-acl-arn", acl, "wafv2-acl-name"),
        ("bindings[0].arn", &group, TAGS),
        ("certificate-arn", &certificate, DOMAINS),
    ];
    assert_eq!(
        (code, rows.len(), aws.take_calls().len()),
        (0, expected.len(), 0),
        "{rows:?}"
    );
    for (row, (field, value, advice)) in rows.iter().zip(expected) {
        assert_eq!(
            (&row["result"], &row["value"]),
            (&json!("other"), &json!(value))
        );
        assert!(row["field"].as_str().unwrap().ends_with(field), "{row}");
        assert_has(row["message"].as_str().unwrap(), &[advice]);
    }
    assert_has(
        &run_on(&aws.url, &["suggest"], &objects).ok(),
        &["6 other places hold AWS identifiers"],
    );
}

#[test]
fn an_object_that_names_no_host_keeps_all_of_its_certificates_names() {
    let aws = FakeAws::start();
    let arn = aws.add_certificate("d.example,*.d.example");
    assert_eq!(
        suggested(&aws, holding(&service("web"), &arn)),
        json!({DOMAINS: "d.example, *.d.example"})
    );
}

#[test]
fn a_short_random_suffix_gives_way_to_tags_and_a_doubtful_one_gets_a_note() {
    let aws = FakeAws::start();
    assert_eq!(
        suggested(&aws, by_arn("b", &aws.add("web-a1f3", &[("app", "web")]))),
        json!({TAGS: "app=web"})
    );
    for (name, tags) in [("api-1234", &[("app", "api")][..]), ("bare-a1f3", &[])] {
        let (_, rows) = suggest(&aws, &[by_arn("b", &aws.add(name, tags))]);
        assert_eq!(rows[0]["annotations"], json!({NAME: name}));
        assert_has(rows[0]["message"].as_str().unwrap(), &["could be random"]);
    }
}

#[test]
fn tag_keys_narrow_the_tags_of_groups_and_certificates_and_a_note_offers_them() {
    let aws = FakeAws::start();
    let tags = [
        ("app", "web"),
        ("cost-centre", "7"),
        ("env", "prod"),
        ("owner", "shop"),
    ];
    let certificate = aws.add_certificate("a.com");
    tags.iter()
        .for_each(|(key, value)| aws.tag_certificate(&certificate, key, value));
    let objects = [
        by_arn("b", &aws.add(&format!("web-{SUFFIX}"), &tags)),
        holding(&service("web"), &certificate),
    ];
    let all = run_on(&aws.url, &["suggest"], &objects).ok();
    assert_eq!(
        [
            all.matches("app=web,cost-centre=7,env=prod,owner=shop")
                .count(),
            all.matches("--tag-keys").count()
        ],
        [2, 2],
        "{all}"
    );
    let few = run_on(&aws.url, &["suggest", "--tag-keys", "app,env"], &objects).ok();
    assert_eq!(
        [
            few.matches("\"app=web,env=prod\"").count(),
            few.matches("--tag-keys").count()
        ],
        [2, 0],
        "{few}"
    );
}

#[test]
fn a_failure_of_aws_is_unknown_and_exits_2() {
    let aws = FakeAws::with_groups(1);
    aws.set_fault(Some(Fault::ServerError));
    let (code, rows) = suggest(&aws, &[by_arn("web", &aws.arn("svc-0000"))]);
    assert_eq!((code, &rows[0]["result"]), (2, &json!("unknown")));
    assert_has(rows[0]["message"].as_str().unwrap(), &["HTTP 500"]);
}

#[test]
fn three_hundred_bindings_among_three_thousand_groups_take_at_most_sixty_calls() {
    let aws = FakeAws::with_groups(2700);
    let binding = |index: usize| {
        let app = format!("app-{}", group_name(index));
        by_arn(
            &app,
            &aws.add(
                &format!("a{index:03}-{SUFFIX}"),
                &[("app", &app), ("env", "prod")],
            ),
        )
    };
    let bindings: Vec<Value> = (0..300).map(binding).collect();
    aws.catch_up_tagging();
    let (code, rows) = suggest(&aws, &bindings);
    assert_eq!(
        (code, &rows[299]["annotations"]),
        (0, &json!({TAGS: "app=app-svc-0299,env=prod"}))
    );
    let calls = aws.take_calls().len();
    assert!(calls <= 60, "{calls} calls");
}
