//! Tests which Terraform changes count as outages, on small plans and without starting arnhook.

use serde_json::{Value, json};

use super::*;
use crate::kinds::binding::{Binding, BindingApi, View};
use crate::kinds::certificates::rules::Usage;
use crate::kinds::view::to_json;
use crate::resources::certificate::{CertificateQuery, CertificateSearch, Domains, Listener};
use crate::resources::target_group::Target;
use crate::resources::{AwsError, Facts, Scope};

const GROUP: &str = "aws_lb_target_group";
const REPLACE: &[&str] = &["create", "delete"];

fn change(kind: &str, name: &str, actions: &[&str], before: Value, after: Value) -> Value {
    json!({
        "address": format!("{kind}.{name}"), "mode": "managed", "type": kind, "name": name,
        "change": {"actions": actions, "before": before, "after": after},
    })
}

fn plan(changes: &[Value]) -> Plan {
    let file = json!({"format_version": "1.2", "resource_changes": changes}).to_string();
    Plan::new(vec![parse(file.as_bytes(), "", None).unwrap()]).unwrap()
}

fn arn(name: &str) -> String {
    format!("arn:aws:elasticloadbalancing:us-east-1:111122223333:targetgroup/{name}/01")
}

fn old_group(name: &str) -> Value {
    json!({"arn": arn(name), "name": name, "target_type": "ip", "tags_all": {"app": "web"}})
}

fn replace_group(name: &str, new_name: Option<&str>) -> Value {
    let after = json!({"name": new_name, "target_type": "ip", "tags_all": {"app": "web"}});
    change(GROUP, name, REPLACE, old_group(name), after)
}

fn replace_certificate(name: &str, domain: &str, new_domain: &str) -> Value {
    let arn = format!("arn:aws:acm:us-east-1:111122223333:certificate/{name}");
    let before = json!({"arn": arn, "domain_name": domain, "status": "ISSUED", "not_before": "2020-01-01T00:00:00Z"});
    let after = json!({"domain_name": new_domain, "status": "ISSUED"});
    change("aws_acm_certificate", name, REPLACE, before, after)
}

fn in_words(impact: Option<Impact>) -> String {
    impact.map_or("none".to_owned(), |impact| match impact.doubt {
        Some(_) => "unchecked".to_owned(),
        None => format!("{:?}: {}", impact.concern, impact.text),
    })
}

/// Describes a plan's effect on a binding. `targets` gives the single target of each target group that has one, and is
/// `None` if AWS is not called.
fn on_binding(
    plan: &Plan,
    spec: Value,
    annotations: Value,
    targets: Option<&[(&str, &str)]>,
) -> String {
    let mut object = json!({"metadata": {"annotations": annotations}, "spec": spec});
    object["metadata"]["annotations"]["arnhook.dev/rebind"] = "true".into();
    let (json, scope) = (to_json(&object), Scope::default());
    let view = View::read(&json);
    let binding = Binding::read(BindingApi::Controller, &view);
    let outlook = Outlook {
        afterwards: Afterwards::Found,
        found: None,
        placeholders: scope.placeholders("shop"),
        rebinds: true,
    };
    let mut facts = Facts::default();
    loop {
        if let Ok(impact) = plan.impact_on_binding(&binding, outlook, &mut facts) {
            return in_words(impact);
        }
        facts.targets.answer_with(|arn| {
            let targets = targets.ok_or(AwsError::Unchecked(String::new()))?.iter();
            let of_group = targets.filter(|(group, _)| *group == arn.name());
            Ok(of_group
                .map(|(_, id)| Target::example(id, "healthy"))
                .collect())
        });
    }
}

fn on_tags(plan: &Plan, targets: Option<&[(&str, &str)]>) -> String {
    on_binding(
        plan,
        json!({}),
        json!({"arnhook.dev/target-group-tags": "app=web"}),
        targets,
    )
}

fn on_domains(plan: &Plan, domains: &str) -> String {
    let search = CertificateSearch {
        query: CertificateQuery {
            domains: Domains::parse(domains).unwrap(),
            tags: None,
        },
        scope: Scope::default(),
        listener: Listener::Https,
        hosts: Vec::new(),
        held: None,
    };
    let usage = Usage {
        held: Vec::new(),
        is_set_by_manifest: false,
        search: Some(search),
    };
    in_words(plan.impact_on_certificates(&usage, Afterwards::Found, true))
}

#[track_caller]
fn assert_says(found: &str, words: &[&str]) {
    assert!(
        words.iter().all(|word| found.contains(word)),
        "{words:?}: {found}"
    );
}

#[test]
fn a_binding_follows_only_to_a_group_that_is_new_or_free() {
    let delete = change(GROUP, "old", &["delete"], old_group("old"), Value::Null);
    let keep = change(
        GROUP,
        "other",
        &["no-op"],
        old_group("other"),
        old_group("other"),
    );
    let to_existing = plan(&[delete, keep]);
    for (targets, words) in [
        (
            Some(&[("old", "10.0.0.1")][..]),
            &["GroupChanges", "will be rebound"][..],
        ),
        (
            Some(&[("old", "10.0.0.1"), ("other", "10.0.0.1")]),
            &["GroupChanges", "will be rebound"],
        ),
        (
            Some(&[("old", "10.0.0.1"), ("other", "10.9.9.9")]),
            &["GroupOutage", "10.9.9.9"],
        ),
        (None, &["unchecked"]),
    ] {
        assert_says(&on_tags(&to_existing, targets), words);
    }
    let to_new = plan(&[replace_group("old", Some("new"))]);
    assert_says(
        &on_tags(&to_new, None),
        &["GroupChanges", "will be rebound"],
    );
}

#[test]
fn a_name_or_a_literal_arn_never_follows_a_replacement() {
    for (new_name, words) in [
        (None, "only a group of the same name"),
        (Some("old"), "under the same name"),
    ] {
        let plan = plan(&[replace_group("old", new_name)]);
        for (spec, annotations) in [
            (json!({"targetGroupARN": arn("old")}), json!({})),
            (json!({}), json!({"arnhook.dev/target-group-name": "old"})),
        ] {
            assert_says(
                &on_binding(&plan, spec, annotations, None),
                &["GroupOutage", words],
            );
        }
    }
}

#[test]
fn the_most_serious_change_decides_in_whatever_order_the_plan_lists_them() {
    let mut changes = vec![
        replace_certificate("a", "a.example.com", "a.example.com"),
        replace_certificate("b", "b.example.org", "*.example.org"),
        replace_certificate("c", "c.example.com", "c.example.com"),
        replace_group("a", Some("new")),
        replace_group("b", Some("b")),
        replace_group("c", Some("c")),
    ];
    let verdicts = |changes: &[Value]| {
        let plan = plan(changes);
        [
            on_domains(&plan, "a.example.com,b.example.org,c.example.com"),
            on_domains(&plan, "a.example.com,c.example.com"),
            on_tags(&plan, None),
        ]
    };
    let expected = verdicts(&changes);
    assert_says(
        &expected[0],
        &["CertificateOutage", "aws_acm_certificate.b"],
    );
    assert_says(
        &expected[1],
        &[
            "CertificateChanges",
            "The object will switch to the new certificate",
        ],
    );
    assert_says(&expected[2], &["GroupOutage", "aws_lb_target_group.b"]);
    for seed in 0..50 {
        fastrand::Rng::with_seed(seed).shuffle(&mut changes);
        assert_eq!(verdicts(&changes), expected, "seed {seed}");
    }
}

#[test]
fn a_rule_must_keep_one_of_its_load_balancers_security_groups() {
    // `None` is a list that the provider hides, in which case the plan replaces sg-a.
    for (before, after, held, is_outage) in [
        ("sg-a", Some("sg-b"), "sg-a", true),
        ("sg-a", None, "sg-a", true),
        ("sg-a sg-b", Some("sg-b"), "sg-a", true),
        ("sg-a sg-b", None, "sg-a sg-b", false),
        ("sg-a", Some("sg-a sg-b"), "sg-a", false),
        ("sg-a sg-b", Some("sg-b"), "sg-a sg-b", false),
        ("sg-a", Some("sg-b"), "sg-c", false),
    ] {
        let with =
            |ids: &str| json!({"arn": "arn:lb", "security_groups": Vec::from_iter(ids.split(' '))});
        let mut changes = vec![change(
            "aws_lb",
            "shop",
            &["update"],
            with(before),
            after.map_or(json!({}), with),
        )];
        if after.is_none() {
            changes[0]["change"]["after_unknown"] = json!({"security_groups": true});
            changes.push(change(
                "aws_security_group",
                "a",
                REPLACE,
                json!({"id": "sg-a"}),
                json!({}),
            ));
        }
        let from = Vec::from_iter(
            held.split(' ')
                .map(|id| json!({"securityGroup": {"groupID": id}})),
        );
        let json = to_json(
            &json!({"spec": {"targetGroupARN": arn("web"), "networking": {"ingress": [{"from": from}]}}}),
        );
        let (view, scope, plan) = (View::read(&json), Scope::default(), plan(&changes));
        let binding = Binding::read(BindingApi::Controller, &view);
        let mut today = Facts::default();
        let impact = loop {
            match plan.impact_on_rule(&binding, scope.placeholders("shop"), &mut today) {
                Ok(impact) => break impact,
                Err(_) => today.leave_unchecked("AWS was not asked"),
            }
        };
        assert_eq!(
            impact.is_some(),
            is_outage,
            "{before} to {after:?} with {held}"
        );
    }
}

#[test]
fn a_region_that_is_computed_from_a_variable_hides_no_resource() {
    for value in ["prod", "eu-west-1", "us-east-1"] {
        let file = json!({
            "format_version": "1.2",
            "variables": {"it": {"value": value}},
            "configuration": {
                "provider_config": {"aws": {"expressions": {"region": {"references": ["var.it"]}}}},
                "root_module": {"resources": [{"address": format!("{GROUP}.old"), "provider_config_key": "aws"}]},
            },
            "resource_changes": [change(GROUP, "old", &["delete"], old_group("old"), Value::Null)],
        });
        let plan = Plan::new(vec![parse(file.to_string().as_bytes(), "", None).unwrap()]).unwrap();
        assert_says(&on_tags(&plan, None), &["deletes target group"]);
    }
}
