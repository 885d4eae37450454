//! IngressClassParams and LoadBalancerConfigurations, whose CRDs may be absent, late or old.

use serde_json::{Value, json};

use crate::rig::aws::fake::FakeAws;
use crate::rig::features::rebinding::{wait_for_event, with_finalizer};
use crate::rig::features::references::{count_becomes, *};
use crate::rig::kubernetes::cluster::{Helm, crd_path};
use crate::rig::kubernetes::pod::Release;
use crate::rig::process::run;
use crate::rig::world::World;
use crate::rig::{assert_has, assert_lacks, merged, until};

const WATCH: &[&str] = &["--watch", "--watch-interval=200ms", "--aws-rate=500"];

fn install_changed(world: &World, file: &str, change: impl FnOnce(&mut Value)) {
    let text = std::fs::read_to_string(crd_path(file)).unwrap();
    let mut crd: Value = serde_saphyr::from_str(&text).unwrap();
    change(&mut crd["spec"]["versions"]);
    world.install_crd(&world.write("crd.json", &crd.to_string()));
}

#[test]
#[ignore = "needs make test"]
fn without_the_crds_nothing_is_asked_again_and_once_they_are_there_each_kind_follows() {
    let aws = FakeAws::start();
    let world = World::unregistered(&aws);
    let values =
        json!({"follow": {"enabled": true}, "watch": {"interval": "200ms"}, "aws": {"rate": 500}});
    let release = Release::install(&world, Helm::V4, "arnhook", &values);
    let balancer = release.service();
    let replicas = release.run(&balancer, 1);
    aws.add_certificate("shop.com");
    world
        .create(&by_domains(&ingress("web"), "shop.com"))
        .admitted();
    let requests = || {
        let resources = [
            "",
            "customresourcedefinitions",
            "ingressclassparams",
            "loadbalancerconfigurations",
        ];
        resources.map(|resource| ["GET", "LIST"].map(|verb| world.requests_for(resource, verb)))
    };
    until("ten sweeps pass with no request about them", || {
        let before = requests();
        replicas[0].let_sweeps_pass("references", 10);
        // Reading the metrics is itself a GET of no resource.
        requests()[1..] == before[1..] && requests()[0][0] - before[0][0] <= 16.0
    });
    for command in [&["status", "-A"][..], &["doctor"]] {
        let output = run(world.arnhook_command().args(command));
        assert_lacks(
            &(output.stderr.clone() + &output.ok()),
            &["warning", "ingressclassparams", "gateway"],
        );
    }

    assert_lacks(&replicas[0].process.log(), &["could not watch"]);

    world.install_certificate_crds();
    let objects = CUSTOM_KINDS.map(|make| by_domains(&make("web"), "shop.com"));
    let apply = |object: &Value| world.kubectl_on(&["apply", "--server-side"], object);
    objects.iter().for_each(|object| drop(apply(object).ok()));
    count_becomes(&replicas[0], &["IngressClassParams", "Current"], 2.0);
    count_becomes(&replicas[0], &["LoadBalancerConfiguration", "Current"], 1.0);
    let new = aws.add_certificate("shop.com");
    for object in &objects {
        until("it has followed", || {
            certificates_of(&world.get(object)) == new
        });
        apply(object).ok();
        assert_eq!(certificates_of(&world.get(object)), new);
    }
    assert_lacks(&replicas[0].process.log(), &["forbidden"]);
    let doctor = run(world.arnhook_command().arg("doctor")).ok();
    assert_eq!(
        doctor.matches("take certificates by domain").count(),
        3,
        "{doctor}"
    );
}

#[test]
#[ignore = "needs make test"]
fn an_object_with_cluster_scope_has_its_event_and_its_row_under_all_namespaces() {
    let aws = FakeAws::start();
    let world = World::on_fake(&aws, WATCH);
    world.install_certificate_crds();
    aws.add_certificate("shop.com");
    let params = by_domains(&class_params("alb"), "shop.com");
    world.create(&params).admitted();
    world
        .create(&by_domains(&class_params("other"), "{namespace}.shop.com"))
        .denied(400, &["cluster scope has no namespace"]);
    let new = aws.add_certificate("shop.com");
    let note = wait_for_event(&world, "alb", "CertificateReplaced", &[&new]);
    let described = world
        .kubectl(&["describe", "ingressclassparams.elbv2.k8s.aws", "alb"])
        .ok();
    assert_has(&described, &["CertificateReplaced"]);

    run(world.arnhook_command().arg("status")).ok();
    let all = run(world.arnhook_command().args(["status", "-A"]));
    assert_eq!(all.code, 1);
    assert_has(&all.stdout, &["IngressClassParams/alb", "Replaced"]);
    world.run_command_in(&note);
    assert_eq!(certificates_of(&world.get(&params)), new);
}

#[test]
#[ignore = "needs make test"]
fn a_crd_that_lacks_the_field_denies_and_doctor_says_so() {
    let aws = FakeAws::start();
    let world = World::on_fake(&aws, &[]);
    install_changed(&world, "ingressclassparams-v3.5.0.yaml", |versions| {
        let spec = &mut versions[0]["schema"]["openAPIV3Schema"]["properties"]["spec"];
        spec["properties"]
            .as_object_mut()
            .unwrap()
            .remove("certificateArn")
            .unwrap();
    });
    aws.add_certificate("shop.com");
    let words = [
        "ingressclassparams.elbv2.k8s.aws is too old",
        "spec.certificateArn",
    ];
    world
        .create(&by_domains(&class_params("alb"), "shop.com"))
        .denied(400, &words);
    world.create(&class_params("plain")).admitted();
    assert_has(&run(world.arnhook_command().arg("doctor")).ok(), &words);
}

#[test]
#[ignore = "needs make test"]
fn a_crd_that_serves_only_v1beta1_is_watched_and_followed_in_that() {
    let aws = FakeAws::start();
    let world = World::on_fake(&aws, &[WATCH, &["--follow"]].concat());
    install_changed(
        &world,
        "loadbalancerconfigurations-v3.5.0.yaml",
        |versions| *versions = json!([merged(&versions[1], json!({"storage": true}))]),
    );
    aws.add_certificate("shop.com");
    let old = merged(
        &configuration("web"),
        json!({"apiVersion": "gateway.k8s.aws/v1beta1"}),
    );
    world.create(&by_domains(&old, "shop.com")).admitted();
    let new = aws.add_certificate("shop.com");
    until("it has followed", || {
        certificates_of(&world.get(&old)) == new
    });
    assert_has(
        &run(world.arnhook_command().arg("status")).ok(),
        &["LoadBalancerConfiguration/web"],
    );
}

#[test]
#[ignore = "needs make test"]
fn the_controllers_finalizer_does_not_wait_for_a_value_that_an_older_release_never_gave() {
    let aws = FakeAws::start();
    let world = World::unregistered(&aws);
    world.install_certificate_crds();
    let objects = CUSTOM_KINDS.map(|make| by_domains(&make("web"), "unknown.com"));
    objects
        .iter()
        .for_each(|object| drop(world.create(object).admitted()));
    let mut world = world.registered(&[]);
    world.stop();
    for object in &objects {
        let finalizers = &with_finalizer(object)["metadata"]["finalizers"];
        world
            .patch(object, json!({"metadata": {"finalizers": finalizers}}))
            .admitted();
        let other = world.patch(object, json!({"spec": {"scheme": "internet-facing"}}));
        assert_has(
            &other.message,
            &["failed calling webhook \"certificates.arnhook.dev\""],
        );
    }
}
