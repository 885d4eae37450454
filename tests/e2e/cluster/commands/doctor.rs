//! `arnhook doctor`, with each part of an installation broken in turn.

use serde_json::{Value, json};

use crate::rig::arnhook::{self, Arnhook};
use crate::rig::aws::fake::{FakeAws, Fault};
use crate::rig::controller::webhooks::Controller;
use crate::rig::kubernetes::cluster::{Cluster, Crd, Helm, reference, registration};
use crate::rig::kubernetes::pod::Release;
use crate::rig::process::run;
use crate::rig::world::World;
use crate::rig::{ACCOUNT, Certs, REGION, assert_has, by_name, eventually, merged};

/// The API server sees a change of registration a moment after it is made.
#[track_caller]
fn says(world: &World, args: &[&str], code: i32, words: &[&str]) {
    eventually(&format!("doctor says {words:?}"), || {
        let output = run(world.arnhook_command().arg("doctor").args(args));
        if output.code == code && words.iter().all(|word| output.stdout.contains(word)) {
            Ok(())
        } else {
            Err(output)
        }
    });
}

#[test]
#[ignore = "needs make test"]
fn the_cause_of_a_denial_survives_the_api_server() {
    let aws = FakeAws::start();
    let world = World::on_fake(&aws, &[]);
    let details = || {
        let status = world.dry_run(&by_name("web", "absent")).object;
        let causes = status["details"]["causes"].as_array().unwrap().iter();
        Value::from_iter(
            causes.map(|cause| (cause["reason"].as_str().unwrap(), cause["message"].clone())),
        )
    };
    let not_found = json!({"arnhook.dev/cause": "not_found", "arnhook.dev/account": ACCOUNT, "arnhook.dev/region": REGION});
    assert_eq!(details(), not_found);
    aws.state().expired_keys.insert("testing".into());
    let refused =
        json!({"arnhook.dev/cause": "aws_refused", "arnhook.dev/aws-error": "credentials"});
    assert_eq!(details(), merged(&not_found, refused));
    says(&world, &[], 1, &["arnhook has no valid AWS credentials"]);
}

#[test]
#[ignore = "needs make test"]
fn names_a_missing_crd_and_a_missing_registration() {
    let aws = FakeAws::with_groups(1);
    let cluster = Cluster::start();
    let without_crd = run(arnhook::command(&aws.url)
        .env("KUBECONFIG", &cluster.kubeconfig)
        .arg("doctor"));
    assert_eq!(without_crd.code, 1);
    assert_has(&without_crd.stdout, &["there is no TargetGroupBinding CRD"]);
    cluster.install_crd(&Crd::Old.path());
    let controller = Controller::stand_in(&cluster);
    let world = World::new(cluster, controller, &aws.url);
    says(
        &world,
        &[],
        1,
        &[
            "but not spec.targetGroupName",
            "no MutatingWebhookConfiguration",
            "install or upgrade the chart",
        ],
    );
}

const HEALTHY: [&str; 4] = [
    "and spec.targetGroupName",
    "runs before aws-load-balancer-webhook",
    "eks.amazonaws.com binding reaches arnhook",
    "tags work",
];

fn installed() -> (FakeAws, World) {
    let aws = FakeAws::with_groups(1);
    let world = World::on_fake(&aws, &["--aws-rate=200"]);
    world.install_auto_mode();
    (aws, world)
}

#[test]
#[ignore = "needs make test"]
fn passes_a_healthy_installation_and_names_a_wrong_region_or_namespace() {
    let (_aws, world) = installed();
    says(&world, &[], 0, &HEALTHY);
    says(
        &world,
        &["--target-group=svc-0000"],
        0,
        &["\"svc-0000\" is admitted"],
    );
    says(
        &world,
        &["--target-group=elsewhere"],
        1,
        &["wrong region or account", "aws.region"],
    );
    says(
        &world,
        &["-n", "absent"],
        1,
        &["the namespace does not exist"],
    );

    let node = |region: &str| {
        merged(
            &reference("v1", "Node", "", "node"),
            json!({"metadata": {"labels": {"topology.kubernetes.io/region": region}}}),
        )
    };
    world.create(&node("eu-west-1")).admitted();
    says(
        &world,
        &[],
        1,
        &["likely cause: wrong region", "(AWS_REGION) to eu-west-1"],
    );
    world.replace(&node(REGION)).admitted();
    says(&world, &[], 0, &HEALTHY);
    assert_eq!(
        world
            .list("/apis/elbv2.k8s.aws/v1beta1/targetgroupbindings")
            .len(),
        0,
        "it wrote nothing"
    );
}

#[test]
#[ignore = "needs make test"]
fn explains_why_a_group_that_is_already_bound_passes() {
    let (_aws, world) = installed();
    world.create(&by_name("web", "svc-0000")).admitted();
    says(
        &world,
        &["--target-group=svc-0000"],
        0,
        &["as is expected if the group is already bound"],
    );
}

#[test]
#[ignore = "needs make test"]
fn names_a_missing_permission_and_an_aws_that_is_out_of_reach() {
    let (aws, world) = installed();

    for (action, words) in [
        (
            "DescribeTargetGroups",
            "elasticloadbalancing:DescribeTargetGroups",
        ),
        ("GetResources", "tag:GetResources"),
    ] {
        aws.state().forbidden_actions = [action].into();
        says(
            &world,
            &[],
            1,
            &["no IAM permission", words, "iam-policy.json"],
        );
    }
    aws.state().forbidden_actions.clear();
    aws.set_fault(Some(Fault::Reset));
    says(&world, &[], 1, &["arnhook cannot reach it"]);
}

#[test]
#[ignore = "needs make test"]
fn names_a_registration_that_runs_late_or_leaves_the_namespace_out() {
    let (_aws, world) = installed();

    let ours = world.get(&registration("Mutating", "00-arnhook"));
    let late = merged(
        &ours,
        json!({"metadata": {"name": "zz-arnhook", "resourceVersion": null}}),
    );
    world.delete(&ours).admitted();
    world.create(&late).admitted();
    says(
        &world,
        &[],
        1,
        &[
            "zz-arnhook runs after aws-load-balancer-webhook",
            "starts with 00-",
        ],
    );
    world.delete(&late).admitted();
    let mut narrow = merged(&late, json!({"metadata": {"name": "00-arnhook"}}));
    narrow["webhooks"][1]["namespaceSelector"] =
        json!({"matchLabels": {"kubernetes.io/metadata.name": "arnhook"}});
    world.create(&narrow).admitted();
    says(
        &world,
        &[],
        1,
        &["leaves out namespace default", "namespaceSelector"],
    );
    says(&world, &["-n", "arnhook"], 0, &HEALTHY);
}

#[test]
#[ignore = "needs make test"]
fn names_a_closed_port_and_an_untrusted_certificate() {
    let (_aws, mut world) = installed();
    world.stop();
    says(
        &world,
        &["-n", "arnhook"],
        1,
        &["the port is closed to the control plane", "security group"],
    );
    let other_certs = Certs::new();
    let _impostor = Arnhook::with_files(world.arnhook_command(), &other_certs, world.port, &[]);
    says(
        &world,
        &["-n", "arnhook"],
        1,
        &["untrusted certificate", "caBundle"],
    );
}

#[test]
#[ignore = "needs make test"]
fn fails_on_a_policy_that_the_next_pod_could_not_load() {
    let aws = FakeAws::start();
    let world = World::unregistered(&aws);
    let values = json!({"aws": {"rate": 200}, "policy": {"rules": [{"namespaces": ["*"]}]}});
    let release = Release::install(&world, Helm::V4, "arnhook", &values);
    let service = release.service();
    let _replicas = release.run(&service, 1);
    says(&world, &[], 0, &["arnhook/arnhook, can be loaded"]);
    let config_map = release.object("v1", "ConfigMap", "");
    let broken = "rules: [{namespaces: [a], tags: {owner: '{team}'}}]";
    world
        .patch(&config_map, json!({"data": {"policy.yaml": broken}}))
        .admitted();
    says(
        &world,
        &[],
        1,
        &[
            "cannot be loaded",
            "unknown placeholder",
            "the next to start will exit",
        ],
    );
    world.delete(&config_map).admitted();
    says(&world, &[], 1, &["cannot be loaded: it does not exist"]);
}

#[test]
#[ignore = "needs make test"]
fn fails_if_the_policy_does_not_exempt_the_controllers_service_account() {
    let aws = FakeAws::start();
    let world = World::unregistered(&aws);
    let values = json!({"aws": {"rate": 200}, "policy": {"rules": [{"namespaces": ["*"]}]}});
    let release = Release::install(&world, Helm::V4, "arnhook", &values);
    let service = release.service();
    let _replicas = release.run(&service, 1);
    says(
        &world,
        &[],
        0,
        &["could not check that the policy exempts the controller"],
    );
    for (account, code, words) in [
        (
            "aws-load-balancer-controller-sa",
            0,
            "the policy exempts the controller",
        ),
        (
            "lbc",
            1,
            "add system:serviceaccount:kube-system:lbc to the chart's value policy.exemptUsers",
        ),
    ] {
        let labels = json!({"app.kubernetes.io/name": "aws-load-balancer-controller"});
        let pod = json!({"serviceAccountName": account, "containers": [{"name": "controller", "image": "controller"}]});
        let rest = json!({
            "metadata": {"labels": labels},
            "spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}},
        });
        world
            .create(&merged(
                &reference("apps/v1", "Deployment", "kube-system", account),
                rest,
            ))
            .admitted();
        says(&world, &[], code, &[words]);
    }
    let by_group = json!({"policy": {"exemptGroups": ["system:serviceaccounts:kube-system"]}});
    release.helm(&["upgrade"], &merged(&values, by_group)).ok();
    says(
        &world,
        &[],
        0,
        &["exempts the controller, system:serviceaccount:kube-system:lbc"],
    );
}

#[test]
#[ignore = "needs make test"]
fn a_check_that_the_user_may_not_make_is_a_note() {
    let aws = FakeAws::start();
    let world = World::unregistered(&aws);
    let values = json!({"scope": {"env": "prod"}, "policy": {"rules": []}});
    Release::install(&world, Helm::V4, "arnhook", &values);
    let doctor = |name: &str, role: &str| {
        let kubeconfig = world.add_user(
            name,
            &["clusterrolebinding", &format!("--clusterrole={role}")],
        );
        run(world
            .arnhook_command()
            .env("KUBECONFIG", kubeconfig)
            .arg("doctor"))
        .ok()
    };
    let nobody = doctor("nobody", "system:basic-user");
    assert_has(
        &nobody,
        &[
            "the scope is env=prod",
            "note  your user may not read the CRD",
        ],
    );

    let on_call = doctor("on-call", "arnhook-on-call");
    assert_has(&on_call, &["can be loaded", "no rebind is unfinished"]);
    for line in on_call.lines().filter(|line| line.contains("forbidden")) {
        assert_has(line, &["note  your user may not make a dry run"]);
    }
}
