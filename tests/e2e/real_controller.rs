//! Claims about the controller, on its own binary. `make test` runs these when `UPSTREAM_CONTROLLER` is set.

mod gateway;
mod traffic;

use serde_json::{Value, json};

use crate::rig::aws::moto::texts;
use crate::rig::controller::ingress::{add_ingress_class, wait_for_listener_with};
use crate::rig::controller::webhooks::{
    self, Controller, FINALIZER, add_fargate_node, add_workload, is_old_controller,
};
use crate::rig::features::rebinding::{
    REBINDING, opted_in, request_rebind, wait_for_event, wait_for_rebind,
};
use crate::rig::features::references::*;
use crate::rig::kubernetes::cluster::{Cluster, Crd, Helm, reference, registration};
use crate::rig::process::run;
use crate::rig::world::{World, controllers_crd};
use crate::rig::{
    arn_of, assert_has, binding, by_arn, by_name, by_tags, eventually, merged, until,
};

#[test]
#[ignore = "needs UPSTREAM_CONTROLLER"]
fn a_binding_made_by_name_gets_its_targets_registered() {
    let (world, moto) = World::on_moto(controllers_crd(), &[]);
    assert!(world.has_real_controller());
    let arn = moto.home().add("web", &[]);
    add_workload(&world, "172.31.0.10");
    world.create(&by_name("web", "web")).admitted();
    until("the pod is a target", || {
        moto.home().targets(&arn) == ["172.31.0.10"]
    });
}

#[test]
#[ignore = "needs UPSTREAM_CONTROLLER"]
fn a_binding_that_is_restored_with_its_checkpoint_gets_its_targets_registered() {
    let (world, moto) = World::on_moto(controllers_crd(), &[]);
    let arn = moto.home().add("web", &[]);
    add_workload(&world, "172.31.0.10");
    let manifest = by_name("web", "web");
    world.create(&manifest).admitted();
    let has_checkpoint = |binding: &Value| {
        binding["metadata"]["annotations"]["elbv2.k8s.aws/checkpoint"]
            .as_str()
            .is_some_and(|text| !text.is_empty())
    };
    until("it has a checkpoint", || {
        is_old_controller() || has_checkpoint(&world.get(&manifest))
    });
    let backup = merged(
        &world.get(&manifest),
        json!({"metadata": {"uid": null, "resourceVersion": null, "managedFields": null}}),
    );
    world.delete_and_wait(&manifest);
    assert_eq!(moto.home().targets(&arn), [""; 0]);
    world.create(&backup).admitted();
    until("the pod is a target again", || {
        moto.home().targets(&arn) == ["172.31.0.10"]
    });
}

#[test]
#[ignore = "needs UPSTREAM_CONTROLLER"]
fn destroying_one_of_two_stacks_with_the_same_tags_leaves_the_others_targets_alone() {
    const PODS: [&str; 2] = ["172.31.0.10", "172.31.0.20"];
    let (blue, moto) = World::on_moto(controllers_crd(), REBINDING);
    let aws = moto.home();
    aws.load_tagging_api();
    let cluster = Cluster::with_crd(controllers_crd());
    let controller = Controller::real(&cluster, &moto.url, &aws.vpc());
    let green = World::new(cluster, controller, &moto.url).registered(REBINDING);
    let manifest = opted_in(&by_tags("web", "app=web"));
    let [blues, greens] =
        [(&blue, "blue", PODS[0]), (&green, "green", PODS[1])].map(|(world, name, pod)| {
            let arn = aws.add_tagged(name, &[("app", "web")]);
            aws.add_load_balancer(name, &arn);
            add_workload(world, pod);
            world
                .create(&merged(&manifest, json!({"spec": {"targetGroupARN": arn}})))
                .admitted();
            until("its pod is a target", || aws.targets(&arn) == [pod]);
            arn
        });
    let uid = || blue.get(&manifest)["metadata"]["uid"].clone();
    let first = uid();
    let let_sweeps_pass = || blue.server().let_sweeps_pass("bindings", 10);

    let balancer = aws
        .load_balancers()
        .into_iter()
        .find(|arn| arn.contains("/blue/"))
        .unwrap();
    aws.call(
        "elasticloadbalancing",
        "DeleteLoadBalancer",
        &[("LoadBalancerArn", &balancer)],
    );
    aws.delete(&blues);
    wait_for_event(&blue, "web", "TargetGroupAmbiguous", &[PODS[1], &greens]);
    let_sweeps_pass();
    assert_eq!(
        (uid(), aws.targets(&greens)),
        (first.clone(), vec![PODS[1].to_owned()])
    );

    let slice = reference("discovery.k8s.io/v1", "EndpointSlice", "default", "web");
    green.patch(&slice, json!({"endpoints": []})).admitted();
    green
        .patch(
            &reference("v1", "Endpoints", "default", "web"),
            json!({"subsets": []}),
        )
        .admitted();
    wait_for_event(&blue, "web", "TargetGroupAmbiguous", &["is empty now"]);
    let_sweeps_pass();
    assert_eq!((uid(), aws.targets(&greens).len()), (first, 0));

    green.delete_and_wait(&manifest);
    request_rebind(&blue, &manifest, &greens).admitted();
    wait_for_rebind(&blue, &manifest, &greens);
    until("the group has the other pod", || {
        aws.targets(&greens) == [PODS[0]]
    });
}

#[test]
#[ignore = "needs UPSTREAM_CONTROLLER"]
fn a_chart_that_is_deployed_to_the_new_cluster_too_early_takes_no_traffic_from_the_old() {
    const PODS: [&str; 2] = ["172.31.0.10", "172.31.0.20"];
    let (old, moto) = World::on_moto(controllers_crd(), &[]);
    let aws = moto.home();
    aws.load_tagging_api();
    let cluster = Cluster::with_crd(controllers_crd());
    let controller = Controller::real(&cluster, &moto.url, &aws.vpc());
    let green =
        World::new(cluster, controller, &moto.url).registered(&["--scope=env=prod,cluster=green"]);
    add_workload(&old, PODS[0]);
    add_workload(&green, PODS[1]);
    let olds = aws.add_tagged("old", &[("app", "billing"), ("env", "prod")]);
    aws.add_load_balancer("old", &olds);
    let manifest = by_tags("billing", "app=billing");
    let values =
        json!({"annotations": manifest["metadata"]["annotations"], "spec": manifest["spec"]});
    let install =
        |world: &World| world.helm_app(Helm::V4, &["upgrade", "--install"], "billing", &values);
    install(&old).ok();
    until("the old cluster serves", || aws.targets(&olds) == [PODS[0]]);

    assert_has(
        &install(&green).failed(),
        &["\"old\"", "is in use", PODS[0], "cluster=green"],
    );
    assert_eq!(
        (green.find(&manifest), aws.targets(&olds)),
        (None, vec![PODS[0].to_owned()])
    );

    let greens = aws.add_tagged(
        "green",
        &[("app", "billing"), ("env", "prod"), ("cluster", "green")],
    );
    aws.add_load_balancer("green", &greens);
    assert_has(&install(&green).failed(), &["is ambiguous"]);
    let tag = [
        ("ResourceArns.member.1", olds.as_str()),
        ("Tags.member.1.Key", "cluster"),
        ("Tags.member.1.Value", "blue"),
    ];
    aws.call("elasticloadbalancing", "AddTags", &tag);
    install(&green).ok();
    until("the new cluster serves", || {
        aws.targets(&greens) == [PODS[1]]
    });
    assert_eq!(aws.targets(&olds), [PODS[0]]);
}

fn by_field(name: &str, group: &str) -> Value {
    binding(name, json!({}), json!({"targetGroupName": group}))
}

fn settle(world: &World, manifest: &Value) {
    until("the controller has it", || {
        world.get(manifest)["metadata"]["finalizers"][0] == FINALIZER
    });
}

#[test]
#[ignore = "needs UPSTREAM_CONTROLLER"]
fn a_replace_a_rename_and_a_migration_work_with_arnhook() {
    let crd = controllers_crd();
    let (world, moto) = World::on_moto(crd, &[]);
    assert!(world.has_real_controller());
    let [with, _, other] = ["with", "with-2", "other"].map(|name| moto.home().add(name, &[]));
    let apply = |manifest: &Value| world.kubectl_on(&["apply"], manifest);
    let literal = by_arn("with", &with);
    apply(&literal).ok();
    settle(&world, &literal);
    assert_eq!(
        world.replace(&literal).admitted()["spec"]["targetType"],
        "ip"
    );
    if crd == Crd::New {
        apply(&by_field("with-2", "with-2")).ok();
        assert_has(
            &apply(&by_field("with-2", "other")).failed(),
            &["is immutable", &other],
        );
        world.delete_and_wait(&literal);
        apply(&literal).ok();
        apply(&by_field("with", "with")).ok();
        assert_eq!(arn_of(&world.get(&literal)), with);
    }
    world.delete_and_wait(&literal);
}

#[test]
#[ignore = "needs UPSTREAM_CONTROLLER"]
fn they_fail_with_the_controller_alone_and_the_documented_way_out_works() {
    let crd = controllers_crd();
    let (world, moto) = World::on_moto(crd, &[]);
    assert!(world.has_real_controller());
    let [alone, second, _] = ["alone", "alone-2", "other"].map(|name| moto.home().add(name, &[]));
    let apply = |manifest: &Value| world.kubectl_on(&["apply"], manifest);
    let ours = world.get(&registration("Mutating", "00-arnhook"));
    world.delete(&ours).admitted();
    until("the controller is alone", || {
        !world
            .dry_run(&by_name("probe", ""))
            .message
            .contains("arnhook")
    });
    let literal = by_arn("alone", &alone);
    apply(&literal).ok();
    settle(&world, &literal);
    assert_has(
        &world.replace(&literal).message,
        &["must specify these fields: spec.targetType"],
    );
    if crd == Crd::Old {
        return;
    }
    apply(&by_field("alone-2", "alone-2")).ok();
    apply(&by_field("alone-2", "other")).ok();
    assert_eq!(
        arn_of(&world.get(&by_field("alone-2", ""))),
        second,
        "the rename was ignored"
    );
    apply(&by_field("alone", "alone")).ok();
    assert!(world.get(&literal)["spec"]["targetGroupARN"].is_null());
    world.delete(&literal).admitted();
    let no_finalizers = json!({"metadata": {"finalizers": null}});
    assert_has(
        &world.patch(&literal, no_finalizers).message,
        &["immutable fields"],
    );

    // The way out that docs/guides/troubleshooting.md gives, with arnhook back in place.
    world
        .create(&merged(
            &ours,
            json!({"metadata": {"resourceVersion": null}}),
        ))
        .admitted();
    world.wait_for_webhook();
    assert_has(
        &run(world.arnhook_command().arg("status")).stdout,
        &["default/alone: the binding is stored with no ARN"],
    );
    let page = std::fs::read_to_string(crate::rig::repo("docs/guides/troubleshooting.md")).unwrap();
    let section = page.split("## A binding with no ARN").nth(1).unwrap();
    let script = section
        .split("```")
        .nth(1)
        .unwrap()
        .trim_start_matches("sh")
        .replace("NAMESPACE", "default")
        .replace("BINDING", "alone");
    let validator = registration("Validating", webhooks::REGISTRATION);
    let before = world.get(&validator)["webhooks"].clone();
    run(world.command("bash".into()).args(["-ec", &script])).ok();
    assert_eq!(
        (world.find(&literal), &world.get(&validator)["webhooks"]),
        (None, &before)
    );
}

#[test]
#[ignore = "needs UPSTREAM_CONTROLLER"]
fn an_ingress_by_domain_gets_its_certificate_and_with_follow_a_newer_one() {
    let (world, moto) = World::on_moto(controllers_crd(), &["--follow", "--watch-interval=1s"]);
    let first = moto.home().import_certificate("shop.example.com");
    moto.home().import_certificate("other.example.com");
    add_workload(&world, "172.31.0.10");
    add_ingress_class(&world);
    let annotations = json!({
        DOMAINS: "shop.example.com",
        "alb.ingress.kubernetes.io/target-type": "ip",
        "alb.ingress.kubernetes.io/subnets": moto.home().subnets().join(","),
    });
    world
        .create(&merged(
            &annotated(&ingress("web"), annotations),
            json!({"spec": {"ingressClassName": "alb"}}),
        ))
        .admitted();
    wait_for_listener_with(&moto, &first);
    wait_for_listener_with(&moto, &moto.home().import_certificate("shop.example.com"));
}

#[test]
#[ignore = "needs UPSTREAM_CONTROLLER"]
fn a_service_by_domain_gets_its_certificate() {
    let (world, moto) = World::on_moto(controllers_crd(), &[]);
    let certificate = moto.home().import_certificate("*.example.com");
    let annotations = json!({
        DOMAINS: "shop.example.com",
        "service.beta.kubernetes.io/aws-load-balancer-nlb-target-type": "ip",
        "service.beta.kubernetes.io/aws-load-balancer-subnets": moto.home().subnets().join(","),
    });
    let spec = json!({"spec": {"type": "LoadBalancer", "clusterIP": null, "loadBalancerClass": "service.k8s.aws/nlb"}});
    world
        .create(&merged(&annotated(&service("web"), annotations), spec))
        .admitted();
    wait_for_listener_with(&moto, &certificate);
}

#[test]
#[ignore = "needs UPSTREAM_CONTROLLER"]
fn the_bindings_rule_appears_in_the_pods_security_group() {
    const POD: &str = "172.31.0.10";
    let (world, moto) = World::on_moto(controllers_crd(), &[]);
    let aws = moto.home();
    let from = aws.add_load_balancer("shop", &aws.add("web", &[]));
    let pods = add_fargate_node(&world, &moto, POD);
    add_workload(&world, POD);
    world.create(&allowing("web", "8080")).admitted();
    eventually("the rule is there", || {
        let described = aws.call("ec2", "DescribeSecurityGroups", &[("GroupId.1", &pods)]);
        if texts(&described, "groupId").contains(&from) && texts(&described, "fromPort") == ["8080"]
        {
            Ok(())
        } else {
            Err(described)
        }
    });
}
