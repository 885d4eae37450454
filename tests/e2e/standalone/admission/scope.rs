//! The scope and its placeholders are one rule, so the webhook and every command agree.

use serde_json::{Value, json};

use crate::rig::arnhook::{self, Direct, review};
use crate::rig::aws::fake::{FakeAws, Target};
use crate::rig::features::references::*;
use crate::rig::features::scope::{BLUE, table, three_clusters};
use crate::rig::process::run;
use crate::rig::{assert_has, assert_lacks, binding, by_arn, by_name, by_tags};

/// A plan that creates all that `aws` has.
fn plan_of(aws: &FakeAws) -> tempfile::NamedTempFile {
    let create = |kind: &str, name: &str, after: Value| json!({"address": format!("{kind}.{name}"), "mode": "managed", "type": kind, "name": name, "change": {"actions": ["create"], "after": after}});
    let state = aws.state();
    let groups = state.groups.iter().map(|group| {
        create(
            "aws_lb_target_group",
            &group.name,
            json!({"name": group.name, "target_type": "ip", "tags_all": group.tags}),
        )
    });
    let certificates = state.certificates.iter().map(|certificate| {
        let after = json!({"domain_name": certificate.names[0], "subject_alternative_names": certificate.names, "certificate_body": "x", "tags_all": certificate.tags});
        create("aws_acm_certificate", certificate.arn.rsplit('-').next().unwrap(), after)
    });
    let file = tempfile::NamedTempFile::new().unwrap();
    let plan = json!({"format_version": "1.2", "resource_changes": Vec::from_iter(groups.chain(certificates))});
    std::fs::write(&file, plan.to_string()).unwrap();
    file
}

#[test]
fn the_webhook_check_and_a_plan_give_one_answer() {
    let aws = three_clusters();
    let webhook = Direct::start(&aws.url, &[BLUE, "--aws-rate=500"]);
    let (empty, plan) = (FakeAws::start(), plan_of(&aws));
    for (object, expected) in table(&aws) {
        let check = |url: &str, args: &[&str]| {
            let report = arnhook::run_on(
                url,
                &[&["check", BLUE, "-o", "json"], args].concat(),
                std::slice::from_ref(&object),
            )
            .json();
            report[if object["kind"] == "Ingress" {
                "ingresses"
            } else {
                "bindings"
            }][0]
                .clone()
        };
        let (live, planned) = (
            check(&aws.url, &[]),
            check(&empty.url, &["--plan", plan.path().to_str().unwrap()]),
        );
        let reply = webhook.create(&object);
        match expected {
            Ok(arn) => {
                let stored = reply.admitted();
                assert_has(&stored.to_string(), &[&arn]);
                for (key, written) in object["metadata"]["annotations"].as_object().unwrap() {
                    assert_eq!(stored["metadata"]["annotations"][key], *written);
                }
                assert_eq!(live["arn"], arn);
                let name = planned["planned"]
                    .as_str()
                    .unwrap()
                    .split_once('.')
                    .unwrap()
                    .1;
                assert_has(&arn, &[name]);
            }
            Err(words) => {
                assert_eq!(live["message"], reply.denied(400, &[words]));
                assert_eq!(planned["result"], "denied", "{planned}");
            }
        }
    }
}

#[test]
fn every_place_for_a_name_takes_placeholders_and_a_denial_shows_both_spellings() {
    let aws = three_clusters();
    let webhook = Direct::start(&aws.url, &[BLUE, "--aws-rate=500"]);
    for field in ["targetGroupName", "targetGroupARN"] {
        let manifest = |name: &str| binding("web", json!({}), json!({field: name}));
        let stored = webhook.create(&manifest("cart-{env}-{cluster}")).admitted();
        aws.take_calls();
        let again = webhook.post(
            "/mutate",
            &review(&manifest("cart-{env}-{cluster}"), Some(&stored)),
        );
        assert_eq!((again.warnings.len(), aws.take_calls().len()), (0, 0));
        assert_eq!(again.arn(), aws.arn("cart-prod-blue"));
        webhook
            .create(&manifest("cart-{env}-green"))
            .denied(400, &["is another cluster's"]);
    }
    let message = webhook
        .create(&by_name("web", "crat-{env}-{cluster}"))
        .denied(
            400,
            &[
                "Here \"crat-{env}-{cluster}\" stands for \"crat-prod-blue\".",
                "Did you mean \"cart-prod-blue\"?",
            ],
        );
    assert_lacks(&message, &["green"]);
    webhook
        .create(&by_domains(&service("web"), "{env}.org"))
        .denied(400, &["\"{env}.org\" stands for \"prod.org\""]);
}

#[test]
fn a_literal_arn_is_never_looked_up_and_an_unchanged_selector_outlasts_its_scope() {
    let aws = three_clusters();
    let stored = Direct::start(&aws.url, &[BLUE])
        .create(&by_name("web", "cart-{env}-{cluster}"))
        .admitted();
    for scope in ["--scope=env=prod,cluster=green", "--scope="] {
        let webhook = Direct::start(&aws.url, &[scope]);
        let calls = aws.count_elbv2();
        webhook
            .create(&by_arn("web", &aws.arn("cart-staging-main")))
            .admitted();
        let update = review(&by_name("web", "cart-{env}-{cluster}"), Some(&stored));
        assert_eq!(
            (webhook.post("/mutate", &update).arn(), aws.count_elbv2()),
            (aws.arn("cart-prod-blue"), calls)
        );
    }
}

#[test]
fn a_changed_scope_gives_no_tool_the_words_to_delete_a_binding_with_a_name_in_its_arn_field() {
    let aws = three_clusters();
    let manifest = by_arn("web", "cart-{env}-{cluster}");
    let stored = Direct::start(&aws.url, &[BLUE])
        .create(&manifest)
        .admitted();
    let reply = Direct::start(&aws.url, &["--scope=env=prod,cluster=green"])
        .post("/mutate", &review(&manifest, Some(&stored)));
    assert_lacks(
        &reply.denied(400, &["scope has changed", "\"cart-prod-blue\""]),
        &["immutable"],
    );
}

#[test]
fn a_scope_costs_a_name_one_read_of_tags_and_acm_is_asked_only_about_the_winner() {
    let aws = three_clusters();
    for (args, reads) in [(&[][..], 0), (&[BLUE], 1)] {
        let webhook = Direct::start(&aws.url, args);
        aws.take_calls();
        webhook.create(&by_name("web", "shared")).admitted();
        webhook
            .create(&by_domains(&ingress("web"), "cart.com"))
            .admitted();
        let counts = ["DescribeTags", "ListTagsForCertificate", "GetResources"]
            .map(|action| aws.count(action));
        assert_eq!(counts, [reads, reads, 2 + reads]);
    }
}

#[test]
fn suggest_leaves_the_scopes_keys_out_and_offers_nothing_for_another_clusters_group() {
    let aws = FakeAws::start();
    let [blues, greens] = ["blue", "green"].map(|cluster| {
        aws.add(
            &format!("{cluster}-20261225101112123400000001"),
            &[("app", "cart"), ("cluster", cluster)],
        )
    });
    let suggest = |arn: &str| {
        arnhook::run_on(
            &aws.url,
            &["suggest", BLUE, "-o", "json"],
            &[by_arn("web", arn)],
        )
        .json()
    };
    assert_eq!(
        suggest(&blues)["suggestions"][0]["annotations"],
        json!({crate::rig::TAGS: "app=cart"})
    );
    assert_has(
        suggest(&greens)["suggestions"][0]["message"]
            .as_str()
            .unwrap(),
        &["another cluster's", "cluster=green"],
    );
}

#[test]
fn prefill_copies_only_this_clusters_targets() {
    let aws = three_clusters();
    for (name, address) in [
        ("cart-prod-blue", "10.0.0.1"),
        ("cart-prod-green", "10.0.0.2"),
    ] {
        aws.change(name, |group| group.targets = vec![Target::healthy(address)]);
    }
    let new = aws.add(
        "cart-2",
        &[("app", "cart"), ("env", "prod"), ("cluster", "blue")],
    );
    let prefill = |scope: &str| {
        run(arnhook::command(&aws.url).args(["prefill", "--tags=app=cart,env={env}", scope, &new]))
    };
    assert_has(
        &prefill("--scope=env=prod,cluster=green").failed(),
        &["has the tag \"cluster=blue\""],
    );
    assert_has(
        &prefill("--scope=").stderr,
        &["unknown placeholder \"{env}\""],
    );
    prefill(BLUE).ok();
    assert_eq!(
        Vec::from_iter(aws.targets("cart-2").into_iter().map(|target| target.id)),
        ["10.0.0.1"]
    );
}

#[test]
fn values_files_are_merged_as_helm_merges_them_and_flags_win() {
    let aws = three_clusters();
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, text: &str| {
        let path = folder.path().join(name);
        std::fs::write(&path, text).unwrap();
        path.to_str().unwrap().to_owned()
    };
    let common = write(
        "common.yaml",
        "\u{feff}replicas: 3\r\nscope: {env: prod, cluster: blue}\r\nrebind: {enabled: yes}\r\npolicy:\r\n  rules: [{namespaces: ['*'], names: ['cart-{env}-*']}]\r\n",
    );
    let green = write(
        "green.yaml",
        "scope: {cluster: green}\nrebind: {enabled: false}\n",
    );
    let open = write("open.yaml", "policy: {rules: null}");
    let cart = crate::rig::features::rebinding::opted_in(&by_tags("web", "app=cart"));
    let check = |args: &[&str], object: &Value| {
        arnhook::run_on(
            &aws.url,
            &[&["check"], args].concat(),
            std::slice::from_ref(object),
        )
    };
    let in_blue = check(&["--values", &common], &cart).ok();
    assert_has(&in_blue, &["cart-prod-blue"]);
    assert_lacks(&in_blue, &["warning"]);
    assert_has(
        &check(&["--values", &common, "--values", &green], &cart).ok(),
        &["cart-prod-green", "without --rebind"],
    );
    assert_has(
        &check(&["--values", &common, "--values", &green, BLUE], &cart).ok(),
        &["cart-prod-blue"],
    );
    let shared = by_name("web", "shared");
    assert_has(
        &check(&["--values", &common], &shared).stdout,
        &["The namespace may bind groups named cart-prod-*"],
    );
    check(&["--values", &common, "--values", &open], &shared).ok();
    let parent = write(
        "parent.yaml",
        "arnhook: {scope: {env: prod, cluster: blue}}",
    );
    let saved = write(
        "saved.yaml",
        "scope: {env: test}\nscope: {env: prod}\n---\nscope: {cluster: blue}\n---\n",
    );
    for args in [
        &["--values", &parent, "--values", &green][..],
        &["--values", &saved],
    ] {
        let output = check(args, &cart);
        assert_has(
            &output.stderr,
            &["Applying the scope cluster=blue,env=prod and no policy."],
        );
        assert_has(&output.ok(), &["cart-prod-blue"]);
    }
    for (args, words) in [
        (
            ["--values", &write("typo.yaml", "scopes: {env: prod}")],
            "no value \"scopes\"",
        ),
        (
            ["--values", &write("rule.yaml", "policy: {rule: []}")],
            "no value \"policy.rule\"",
        ),
        (
            [
                "--values",
                &write("release.yaml", "{kind: HelmRelease, spec: {values: {}}}"),
            ],
            "spec.values",
        ),
        (["--values", "/dev/zero"], "larger than 4 MiB"),
        (["--policy", "/dev/zero"], "larger than 4 MiB"),
        (["--policy", &common], "takes with --values"),
        (["--values", &write("list.yaml", "[a]")], "not a mapping"),
        (
            ["--values", &write("number.yaml", "scope: {shard: 1}")],
            "expected a string",
        ),
        (
            ["--values", &write("word.yaml", "scope: {env: 'a,b'}")],
            "scope: \"a,b\" must be",
        ),
        (
            [
                "--values",
                &write("policy.yaml", "policy: {rules: [{namespaces: ['{env}']}]}"),
            ],
            "unknown placeholder",
        ),
    ] {
        let output = check(&args, &shared);
        assert_eq!(output.code, 2);
        assert_has(&output.stderr, &[args[1], words]);
    }
}

#[test]
fn serve_refuses_an_invalid_scope() {
    let output =
        run(arnhook::command("http://127.0.0.1:9").args(["serve", "--scope=namespace=shop"]));
    assert_eq!(output.code, 2);
    assert_has(&output.stderr, &["--scope", "is reserved"]);
}

#[test]
fn tags_or_names_that_aws_does_not_find_are_not_taken_for_absent() {
    let aws = three_clusters();
    let many: Vec<String> = (0..101).map(|host| format!("h{host}.many.com")).collect();
    aws.add_certificate("*.many.com");
    let long = aws.add_certificate(&many.join(","));
    let untagged_so_far = aws.add_certificate("new.com");
    aws.state().not_found.extend([
        ("ListTagsForCertificate", untagged_so_far),
        ("DescribeCertificate", long),
    ]);
    let greens = ("DescribeTags", aws.arn("cart-prod-green"));
    aws.state().not_found.insert(greens);
    let webhook = Direct::start(&aws.url, &[BLUE, "--aws-rate=500"]);
    for (object, action) in [
        (by_name("web", "cart-prod-green"), "DescribeTags"),
        (
            by_domains(&ingress("web"), "new.com"),
            "ListTagsForCertificate",
        ),
        (
            by_domains(&ingress("web"), "h100.many.com"),
            "DescribeCertificate",
        ),
    ] {
        webhook
            .create(&object)
            .denied(503, &[action, "answered \"not found\"", "retry"]);
    }
}

#[test]
fn a_group_whose_tags_were_not_found_is_not_remembered_as_untagged() {
    let aws = FakeAws::with_groups(300);
    let webhook = Direct::start(&aws.url, &["--aws-rate=500"]);
    let new = aws.add("new", &[("app", "new")]);
    aws.state().not_found.insert(("DescribeTags", new.clone()));
    let manifest = by_tags("web", "app=new");
    webhook.create(&manifest).denied(400, &["was not found"]);
    aws.state().not_found.clear();
    assert_eq!(webhook.create(&manifest).arn(), new);
}

#[test]
fn the_policy_does_not_judge_a_group_whose_tags_were_not_found() {
    let aws = three_clusters();
    let policy = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&policy, "rules: [{namespaces: ['*'], tags: {app: shared}}]").unwrap();
    let webhook = Direct::start(&aws.url, &["--policy", policy.path().to_str().unwrap()]);
    let arn = aws.arn("shared");
    aws.state().not_found.insert(("DescribeTags", arn.clone()));
    webhook
        .post("/validate", &review(&by_arn("web", &arn), None))
        .denied(400, &["its tags could not be checked", "retry"]);
}

#[test]
fn suggest_writes_placeholders_for_the_scopes_values() {
    let aws = FakeAws::start();
    let named = aws.add("s12-prod-blue", &[]);
    let tagged = aws.add("s09-3f9a1c2", &[("Name", "s09-prod-blue")]);
    let objects = [named, tagged].map(|arn| crate::rig::by_arn("web", &arn));
    assert_has(
        &arnhook::run_on(&aws.url, &["suggest", BLUE], &objects).ok(),
        &["s12-{env}-{cluster}", "s09-{env}-{cluster}"],
    );
}
