//! What `check` makes of manifests, beyond the webhook's verdict on a create.

use serde_json::{Value, json};

use crate::rig::arnhook::{self, run_on};
use crate::rig::aws::fake::{FakeAws, SECURITY_GROUP};
use crate::rig::features::references::*;
use crate::rig::process::run_with_input;
use crate::rig::{ACCOUNT, assert_has, assert_lacks, by_arn, by_name, by_tags, merged};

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

#[test]
fn yaml_is_not_printed_with_anything_left_unfilled() {
    let aws = FakeAws::start();
    let yaml = |object: Value| run_on(&aws.url, &["check", "--offline", "-o", "yaml"], &[object]);
    for object in [
        by_domains(&ingress("web"), "shop.com"),
        by_name("b", "web"),
        annotated(
            &by_arn("b", &aws.add("web", &[])),
            json!({ALLOW_FROM: "80"}),
        ),
    ] {
        let output = yaml(object);
        assert_eq!((output.code, output.stdout.as_str()), (2, ""));
        assert_has(&output.stderr, &["could not be filled in"]);
    }
    assert_has(
        &yaml(by_arn("b", &aws.arn("web"))).ok(),
        &["targetGroupARN"],
    );
}

#[test]
fn a_binding_that_its_service_cannot_fill_gets_a_warning_or_is_denied() {
    let aws = FakeAws::start();
    aws.add_in_service("pods", &[]);
    aws.add_in_service("nodes", &[]);
    aws.change("nodes", |group| group.target_type = "instance");
    let web = merged(
        &service("web"),
        json!({"spec": {"ports": [{"name": "http", "port": 80, "targetPort": 8080}]}}),
    );
    let node_port = merged(&web, json!({"spec": {"type": "NodePort"}}));
    let renamed = merged(&web, json!({"metadata": {"name": "prod-web"}}));
    let on_port = |port: Value| {
        merged(
            &by_name("b", "pods"),
            json!({"spec": {"serviceRef": {"port": port}}}),
        )
    };
    for (binding, service, codes, words) in [
        (allowing("pods", "8080"), &web, json!([]), ""),
        (on_port("http".into()), &web, json!([]), ""),
        (allowing("nodes", "all"), &node_port, json!([]), ""),
        (by_name("b", "pods"), &renamed, json!([]), ""),
        (
            by_name("prod-b", "pods"),
            &renamed,
            json!(["service_renamed"]),
            "nameReference",
        ),
        (
            on_port(8080.into()),
            &web,
            json!(["service_port"]),
            "give the Service's own, 80",
        ),
        (
            allowing("pods", "80"),
            &web,
            json!(["rule_port"]),
            "the pods' port, 8080",
        ),
        (
            with_networking(&by_name("b", "pods"), &rule(&[SECURITY_GROUP], 80)),
            &web,
            json!(["rule_port"]),
            "8080",
        ),
        (
            allowing("nodes", "8080"),
            &node_port,
            json!(["rule_port"]),
            "is the node port",
        ),
        (
            by_name("b", "nodes"),
            &web,
            json!(["service_type"]),
            "Make it a NodePort",
        ),
    ] {
        let (code, entry) = check(&aws, &[], &[binding, service.clone()]);
        assert_eq!((code, &entry["warningCodes"]), (0, &codes), "{entry}");
        assert_has(&entry["warnings"].to_string(), &[words]);
    }
    let on_some_nodes = |group: &str| {
        merged(
            &by_name("b", group),
            json!({"spec": {"nodeSelector": {"matchLabels": {"a": "b"}}}}),
        )
    };
    assert_eq!(check(&aws, &[], &[on_some_nodes("nodes")]).0, 0);
    let (code, entry) = check(&aws, &[], &[on_some_nodes("pods")]);
    assert_eq!(code, 1);
    assert_has(&entry.to_string(), &["Remove spec.nodeSelector"]);
}

#[test]
fn what_the_input_makes_through_ack_or_crossplane_is_unchecked() {
    let aws = FakeAws::start();
    let made = |api: &str, kind: &str, spec: Value| json!({"apiVersion": api, "kind": kind, "metadata": {"name": "made"}, "spec": spec});
    let ack = made(
        "elbv2.services.k8s.aws/v1alpha1",
        "TargetGroup",
        json!({"name": "web", "tags": [{"key": "app", "value": "web"}]}),
    );
    let crossplane = made(
        "elbv2.aws.upbound.io/v1beta2",
        "LBTargetGroup",
        json!({"forProvider": {"name": "web", "tags": {"app": "web"}}}),
    );
    let certificate = made(
        "acm.services.k8s.aws/v1alpha1",
        "Certificate",
        json!({"domainName": "*.shop.com"}),
    );
    for (object, maker, is_made) in [
        (by_name("b", "web"), &ack, true),
        (by_tags("b", "app=web"), &ack, true),
        (by_tags("b", "app=web"), &crossplane, true),
        (
            by_domains(&ingress("web"), "www.shop.com"),
            &certificate,
            true,
        ),
        (by_name("b", "wbe"), &crossplane, false),
        (by_domains(&ingress("web"), "shop.com"), &certificate, false),
    ] {
        let (_, entry) = check(&aws, &[], &[object, maker.clone()]);
        assert_eq!(
            entry["cause"],
            if is_made { "unchecked" } else { "not_found" },
            "{entry}"
        );
        assert_eq!(entry.to_string().contains("a later wave"), is_made);
    }
}

#[test]
fn a_kustomize_base_is_told_to_be_built_first() {
    let aws = FakeAws::start();
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(
        folder.path().join("kustomization.yaml"),
        "resources: [binding.yaml]",
    )
    .unwrap();
    for arn in ["", "REPLACE_ME", "placeholder"] {
        std::fs::write(
            folder.path().join("binding.yaml"),
            by_arn("b", arn).to_string(),
        )
        .unwrap();
        let output = run_on(&aws.url, &["check", folder.path().to_str().unwrap()], &[]);
        assert_eq!(
            (
                output.code,
                output.stdout.matches("kustomize build").count()
            ),
            (1, 1),
            "{output:?}"
        );
        assert_lacks(&output.stdout, &["v2.11"]);
    }
}

#[test]
fn the_items_of_a_list_take_their_kind_from_it_and_all_that_was_judged_is_counted() {
    let aws = FakeAws::start();
    for (item, summary) in [
        (by_name("b", "web_1"), "1 binding: 0 passed, 1 denied"),
        (
            by_domains(&ingress("web"), "https://shop.com"),
            "1 object with certificates: 0 passed, 1 denied",
        ),
    ] {
        let list = json!({
            "apiVersion": item["apiVersion"], "kind": format!("{}List", item["kind"].as_str().unwrap()),
            "items": [merged(&item, json!({"apiVersion": null, "kind": null}))],
        });
        let output = run_on(&aws.url, &["check"], &[list]);
        assert_eq!(output.code, 1);
        assert_has(&output.stdout, &[summary]);
    }
}

#[test]
fn annotations_for_github_point_at_the_template_or_the_line_with_one_notice_for_all_that_is_unchecked()
 {
    let folder = tempfile::tempdir().unwrap();
    let [bad, fine] = [by_name("bad", "web_1"), by_name("fine", "web")];
    let stream = format!("\n{fine:#}\n\n{bad}\n{}", by_name("other", "api"));
    let line = stream
        .lines()
        .position(|line| line.contains("web_1"))
        .unwrap()
        + 1;
    std::fs::write(folder.path().join("all.json"), stream).unwrap();
    let rendered = format!(
        "---\n# Source: shop/templates/binding.yaml\n{}",
        serde_saphyr::to_string(&bad).unwrap()
    );
    let mut command = arnhook::command("http://127.0.0.1:9");
    command
        .current_dir(&folder)
        .args(["check", "--offline", "-o", "github", "all.json", "-"]);
    let output = run_with_input(&mut command, rendered.as_bytes()).stdout;
    assert_has(
        &output,
        &[
            &format!("::error file=all.json,line={line},title=binding default/bad::"),
            "::error file=shop/templates/binding.yaml,title=binding default/bad::",
            "::notice title=arnhook left 2 unchecked::",
        ],
    );
    assert_eq!(output.matches("::notice").count(), 1);
}

#[test]
fn a_table_cuts_a_very_long_name_short_and_escapes_what_reorders_text() {
    let objects = [
        by_name(&"a".repeat(5000), "web"),
        by_name("b\u{202e}", "api"),
    ];
    let output = run_on("http://127.0.0.1:9", &["check", "--offline"], &objects).stdout;
    assert!(output.lines().all(|line| line.len() < 300), "{output}");
    assert_has(&output, &["aaa...", "b\\u{202e}"]);
}
