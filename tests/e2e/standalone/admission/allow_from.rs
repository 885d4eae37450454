//! `arnhook.dev/allow-from-load-balancer`.

use serde_json::{Value, json};

use crate::rig::arnhook::{Direct, review};
use crate::rig::aws::fake::{FakeAws, SECURITY_GROUP};
use crate::rig::features::references::*;
use crate::rig::{assert_has, auto_mode, by_arn, by_name, merged};

fn start(args: &[&str]) -> (FakeAws, Direct) {
    let aws = FakeAws::start();
    aws.add_in_service("web", &[]);
    let webhook = Direct::start(&aws.url, &[&["--aws-rate=500"], args].concat());
    (aws, webhook)
}

#[track_caller]
fn networking(webhook: &Direct, object: &Value, stored: Option<&Value>) -> Value {
    webhook.post("/mutate", &review(object, stored)).admitted()["spec"]["networking"].take()
}

#[test]
fn one_rule_lets_in_the_security_groups_of_every_load_balancer_of_the_group() {
    let (aws, webhook) = start(&[]);
    aws.change("web", |group| {
        group.load_balancers = vec!["shop", "gone", "edge"]
    });
    aws.state()
        .load_balancers
        .insert("edge", vec!["sg-0b", SECURITY_GROUP]);
    let mut expected = rule(&[SECURITY_GROUP, "sg-0b"], 0);
    expected["ingress"][0]["ports"] = json!([
        {"port": 8080, "protocol": "TCP"}, {"port": "metrics", "protocol": "TCP"}, {"port": 53, "protocol": "UDP"}, {"protocol": "TCP"},
    ]);
    let ports = "8080, Metrics,\n53/udp, all,";
    assert_eq!(
        networking(&webhook, &allowing("web", ports), None),
        expected
    );
    assert_eq!(aws.count("DescribeTargetGroups"), 1);
    let literal = annotated(&by_arn("web", &aws.arn("web")), json!({ALLOW_FROM: ports}));
    assert_eq!(networking(&webhook, &literal, None), expected);
}

#[test]
fn a_rule_that_cannot_be_written_is_denied_by_name() {
    let (aws, webhook) = start(&[]);
    aws.add("idle", &[]);
    let _ = ["nodes", "open"].map(|name| aws.add_in_service(name, &[]));
    aws.change("nodes", |group| group.target_type = "instance");
    aws.change("open", |group| {
        group.load_balancers = vec!["shop", "old-nlb"]
    });
    aws.state().load_balancers.insert("old-nlb", Vec::new());
    let from_a_block =
        json!({"ingress": [{"from": [{"ipBlock": {"cidr": "10.0.0.0/8"}}], "ports": []}]});
    for (object, words) in [
        (allowing("web", ""), "it is empty"),
        (allowing("web", "0"), "\"0\" is not between 1 and 65535"),
        (allowing("web", "70000"), "\"70000\" is not between"),
        (allowing("web", "${PORT}"), "unrendered template"),
        (
            allowing("nodes", "80, metrics"),
            "the named port \"metrics\"",
        ),
        (
            allowing("idle", "80"),
            "no load balancer forwards to target group \"idle\"",
        ),
        (
            allowing("open", "80"),
            "write spec.networking with an ipBlock",
        ),
        (
            auto_mode(&allowing("web", "80")),
            "EKS Auto Mode does not support",
        ),
        (
            with_networking(&allowing("web", "80"), &from_a_block),
            "would replace all of it",
        ),
        (
            with_networking(&by_name("web", "web"), &rule(&["shop-lb"], 80)),
            ALLOW_FROM,
        ),
    ] {
        webhook.create(&object).denied(400, &[words]);
    }
    webhook.create(&allowing("nodes", "30080, all")).admitted();
}

#[test]
fn a_create_keeps_the_rule_that_it_brings_only_while_the_group_is_not_in_service() {
    let (aws, webhook) = start(&[]);
    aws.add("idle", &[]);
    let old = rule(&["sg-01d"], 80);
    assert_eq!(
        networking(
            &webhook,
            &with_networking(&allowing("idle", "80"), &old),
            None
        ),
        old
    );
    let restored = webhook.create(&with_networking(&allowing("web", "80"), &old));
    assert_has(&restored.warnings.concat(), &["has been replaced"]);
    assert_eq!(
        restored.admitted()["spec"]["networking"],
        rule(&[SECURITY_GROUP], 80)
    );
}

#[test]
fn a_rebind_is_not_held_up_by_a_load_balancer_that_cannot_be_read() {
    let (aws, webhook) = start(&[]);
    aws.state()
        .forbidden_actions
        .insert("DescribeLoadBalancers");
    let old = rule(&["sg-01d"], 80);
    let by_rebind = json!({"metadata": {"managedFields": [{"manager": "arnhook-rebind"}]}});
    assert_eq!(
        networking(
            &webhook,
            &merged(&with_networking(&allowing("web", "80"), &old), by_rebind),
            None
        ),
        old
    );
}

#[test]
fn an_update_looks_up_the_group_that_the_binding_holds() {
    let (aws, webhook) = start(&[]);
    let stored = webhook.create(&allowing("web", "80")).admitted();
    let to_81 = annotated(&stored, json!({ALLOW_FROM: "81"}));
    assert_eq!(
        networking(&webhook, &to_81, Some(&stored)),
        rule(&[SECURITY_GROUP], 81)
    );
    let own = with_networking(&stored, &rule(&["sg-0b"], 80));
    webhook
        .post("/mutate", &review(&own, Some(&stored)))
        .denied(400, &["disagree", "allows sg-0b to 80", SECURITY_GROUP]);
    aws.add_in_service("web", &[]);
    webhook
        .post("/mutate", &review(&to_81, Some(&stored)))
        .denied(400, &["no load balancer forwards"]);
    aws.take_calls();
    assert_eq!(
        networking(&webhook, &allowing("web", " 80/tcp,"), Some(&stored)),
        stored["spec"]["networking"]
    );
    assert_eq!(aws.take_calls().len(), 0);
}

#[test]
fn the_policy_applies_before_the_lookup() {
    let policy = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&policy, "rules: [{namespaces: [default], names: [shop-*]}]").unwrap();
    let (aws, webhook) = start(&["--policy", policy.path().to_str().unwrap()]);
    let role = json!({"spec": {"iamRoleArnToAssume": aws.trust("111122223333", None)}});
    let literal = |arn: &str| annotated(&by_arn("web", arn), json!({ALLOW_FROM: "80"}));
    let far = merged(&literal(&aws.add_in("111122223333", "shop-far", &[])), role);
    aws.take_calls();
    webhook
        .create(&literal(&aws.arn("web")))
        .denied(403, &["policy does not let"]);
    webhook
        .create(&far)
        .denied(403, &["No rule lets the namespace use that role"]);
    assert_eq!(aws.take_calls().len(), 0);
}

#[test]
fn a_rule_with_no_ports_opens_nothing_so_it_is_not_all() {
    let (_aws, webhook) = start(&[]);
    let with_ports = |ports: Value| {
        let mut rule = rule(&[SECURITY_GROUP], 0);
        rule["ingress"][0]["ports"] = ports;
        rule
    };
    let closed = with_networking(&allowing("web", "all"), &with_ports(json!([])));
    let stored = webhook.create(&closed).admitted();
    assert_eq!(
        stored["spec"]["networking"],
        with_ports(json!([{"protocol": "TCP"}]))
    );
    webhook
        .post(
            "/mutate",
            &review(
                &with_networking(&stored, &with_ports(json!([]))),
                Some(&stored),
            ),
        )
        .denied(400, &["disagree", "to no port"]);
}

#[test]
fn a_rule_that_would_keep_health_checks_or_the_load_balancer_out_is_warned_about() {
    let (aws, webhook) = start(&[]);
    for (health_check_port, ports, warning) in [
        ("9000", "8080", Some("go to port 9000 over TCP")),
        ("9000", "8080, 9000/UDP", Some("go to port 9000")),
        ("9000", "8080, 9000", None),
        ("9000", "8080, health", None),
        ("9000", "all", None),
        ("traffic-port", "8080", None),
    ] {
        aws.change("web", |group| group.health_check_port = health_check_port);
        let reply = webhook.create(&allowing("web", ports));
        assert_eq!(reply.warnings.len(), warning.iter().len(), "{ports}");
        assert_has(&reply.warnings.concat(), warning.as_slice());
        reply.admitted();
    }
    aws.change("web", |group| group.protocol = "UDP");
    let reply = webhook.create(&allowing("web", "53/UDP"));
    assert_has(&reply.warnings.concat(), &["go to its traffic port"]);
    aws.add_in("111122223333", "far", &[]);
    aws.change("far", |group| group.in_service = true);
    let role = json!({"spec": {"iamRoleArnToAssume": aws.trust("111122223333", None)}});
    let reply = webhook.create(&merged(&allowing("far", "80"), role));
    assert_has(&reply.warnings.concat(), &["VPC peering", "ipBlock"]);
    reply.admitted();
}

#[test]
fn ports_that_cannot_carry_the_groups_traffic_are_denied() {
    let (aws, webhook) = start(&[]);
    for (protocol, control_port, ports, advice) in [
        ("UDP", None, "8080", Some("over UDP, as in 8080/UDP")),
        ("QUIC", None, "all", Some("as in all/UDP")),
        ("TCP_UDP", None, "8080", Some("as in 8080, 8080/UDP")),
        ("TCP_QUIC", None, "443/UDP, 9000", Some("both TCP and UDP")),
        ("HTTP", None, "53/UDP", Some("over TCP, as in 53")),
        (
            "HTTP",
            Some(3000),
            "8080",
            Some("target control port. Add 3000"),
        ),
        ("UDP", None, "53/UDP, 8080", None),
        ("TCP_UDP", None, "53, 53/UDP", None),
        ("TCP_UDP", None, "all, dns/UDP", None),
        ("HTTP", Some(3000), "8080, 3000", None),
        ("HTTP", Some(3000), "all", None),
    ] {
        aws.change("web", |group| {
            (group.protocol, group.target_control_port) = (protocol, control_port)
        });
        let reply = webhook.create(&allowing("web", ports));
        match advice {
            Some(advice) => drop(reply.denied(400, &["does not let in the traffic", advice])),
            None => drop(reply.admitted()),
        }
    }
}

#[test]
fn such_ports_only_get_a_warning_if_they_are_already_in_use() {
    let (aws, webhook) = start(&[]);
    let stored = webhook.create(&allowing("web", "8080")).admitted();
    aws.change("web", |group| group.target_control_port = Some(3000));
    let update = |annotations: Value| {
        webhook.post(
            "/mutate",
            &review(&annotated(&stored, annotations), Some(&stored)),
        )
    };
    for reply in [webhook.create(&stored), update(json!({REFRESH: "1"}))] {
        assert_has(&reply.warnings.concat(), &["Add 3000"]);
        reply.admitted();
    }
    update(json!({ALLOW_FROM: "8081"})).denied(400, &["Add 3000"]);
}

#[test]
fn a_retarget_is_not_called_immutable_if_the_new_binding_could_not_get_its_rule() {
    let (aws, webhook) = start(&[]);
    let stored = webhook.create(&allowing("web", "8080")).admitted();
    aws.add("idle", &[]);
    aws.add_in_service("next", &[]);
    aws.add_in_service("udp", &[]);
    aws.change("udp", |group| group.protocol = "UDP");
    for (group, words) in [
        ("idle", "no load balancer forwards"),
        ("udp", "8080/UDP"),
        ("next", "is immutable"),
    ] {
        webhook
            .post("/mutate", &review(&allowing(group, "8080"), Some(&stored)))
            .denied(400, &[words]);
    }
}
