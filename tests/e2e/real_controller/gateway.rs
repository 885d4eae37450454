//! Certificates on the Gateway API and on a class of Ingresses.

use serde_json::json;

use crate::rig::aws::moto::Moto;
use crate::rig::controller::gateway_api;
use crate::rig::controller::webhooks::{Controller, add_workload, is_old_controller};
use crate::rig::features::references::*;
use crate::rig::kubernetes::cluster::{Cluster, Helm, reference};
use crate::rig::world::{World, controllers_crd};
use crate::rig::{assert_has, assert_lacks, eventually, merged, repo};

#[test]
#[ignore = "needs UPSTREAM_CONTROLLER"]
fn a_gateway_and_an_ingress_of_an_annotated_class_get_their_certificates_and_follow() {
    assert!(
        !is_old_controller(),
        "this controller has neither field; leave the test out with SKIP=gateway::"
    );
    let mut moto = Moto::spawn();
    let cluster = Cluster::with_crd(controllers_crd());
    gateway_api::install(&cluster);
    moto.wait();
    let aws = moto.home();
    let controller = Controller::real(&cluster, &moto.url, &aws.vpc());
    let world =
        World::new(cluster, controller, &moto.url).registered(&["--follow", "--watch-interval=1s"]);
    add_workload(&world, "172.31.0.10");
    aws.add("web", &[]);
    let issue = || {
        ["class.example.com", "gateway.example.com"].map(|domain| aws.import_certificate(domain))
    };
    let wait_for_listeners_with = |mut certificates: [String; 2]| {
        certificates.sort();
        eventually("each listener has its certificate", || {
            let mut defaults = aws.default_certificates();
            defaults.sort();
            let events = || {
                let events = world.list("/api/v1/events").into_iter();
                Vec::from_iter(events.map(|event| event["message"].to_string()))
            };
            (defaults == certificates)
                .then_some(())
                .ok_or_else(|| (defaults, events()))
        })
    };
    let first = issue();

    let params = by_domains(&class_params("alb"), "class.example.com");
    let parameters =
        json!({"apiGroup": "elbv2.k8s.aws", "kind": "IngressClassParams", "name": "alb"});
    let ingress_annotations = json!({
        "alb.ingress.kubernetes.io/target-type": "ip",
        "alb.ingress.kubernetes.io/subnets": aws.subnets().join(","),
        "alb.ingress.kubernetes.io/listen-ports": r#"[{"HTTPS": 443}]"#,
    });
    for (object, spec) in [
        (params.clone(), json!({})),
        (
            reference("networking.k8s.io/v1", "IngressClass", "", "alb"),
            json!({"controller": "ingress.k8s.aws/alb", "parameters": parameters}),
        ),
        (
            annotated(&ingress("web"), ingress_annotations),
            json!({"ingressClassName": "alb"}),
        ),
        (
            reference("gateway.networking.k8s.io/v1", "GatewayClass", "", "alb"),
            json!({"controllerName": "gateway.k8s.aws/alb"}),
        ),
    ] {
        world
            .kubectl_on(&["apply"], &merged(&object, json!({"spec": spec})))
            .ok();
    }
    let values = json!({
        "targetGroup": {"name": "web"}, "allowFromLoadBalancer": false, "service": "web",
        "domain": "gateway.example.com", "certificateTags": null, "gateway": {"enabled": true, "subnets": aws.subnets()},
    });
    let values = world.write("values.json", &values.to_string());
    let chart = repo("deploy/example/chart");
    let deploy = [
        "upgrade",
        "--install",
        "web",
        chart.to_str().unwrap(),
        "-f",
        values.to_str().unwrap(),
    ];
    world.helm(Helm::V4, &deploy).ok();
    assert_lacks(
        &world.helm(Helm::V4, &["get", "manifest", "web"]).ok(),
        &["arn:"],
    );

    wait_for_listeners_with(first.clone());
    let stored = world.get(&configuration("web"));
    assert_eq!(
        [
            certificates_of(&world.get(&params)),
            certificates_of(&stored)
        ],
        first
    );
    assert_has(
        &stored["metadata"]["finalizers"].to_string(),
        &["gateway.k8s.aws/loadbalancerconfigurations"],
    );
    let second = issue();
    wait_for_listeners_with(second.clone());
    world.helm(Helm::V4, &deploy).ok();
    assert_eq!(certificates_of(&world.get(&stored)), second[1]);
}
