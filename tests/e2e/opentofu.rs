//! The module and the worked example, applied to moto and the test API server. `make test-opentofu`.

mod install;
mod kubernetes_provider;
mod outages;
mod plans;
mod real_controller;

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::rig::aws::moto::{Moto, texts};
use crate::rig::controller::ingress::{add_ingress_class, wait_for_listener_with};
use crate::rig::controller::webhooks::{self, Controller, add_fargate_node, add_workload};
use crate::rig::features::references::{certificates_of, ingress};
use crate::rig::kubernetes::cluster::{Cluster, Helm, reference, registration};
use crate::rig::kubernetes::load::Stop;
use crate::rig::kubernetes::pod::Release;
use crate::rig::process::{Output, run, tool};
use crate::rig::world::{World, controllers_crd};
use crate::rig::{ACCOUNT, arn_of, arnhook, assert_has, by_name, repo, until};

/// A root module that calls one of ours.
struct Tofu<'a> {
    world: &'a World,
    region: &'a str,
    folder: tempfile::TempDir,
}

impl<'a> Tofu<'a> {
    fn new(world: &'a World, region: &'a str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        std::os::unix::fs::symlink(repo("deploy"), folder.path().join("deploy")).unwrap();
        // conda-forge files the providers under Terraform's registry, and OpenTofu looks under its own.
        let providers = repo(".tools/tofu/plugins/registry.terraform.io");
        for entry in walkdir::WalkDir::new(&providers).min_depth(4).max_depth(4) {
            let package = entry.unwrap().into_path();
            let link = folder
                .path()
                .join("plugins/registry.opentofu.org")
                .join(package.strip_prefix(&providers).unwrap());
            std::fs::create_dir_all(link.parent().unwrap())
                .and_then(|()| std::os::unix::fs::symlink(package, link))
                .unwrap();
        }
        Self {
            world,
            region,
            folder,
        }
    }

    fn tofu(&self, args: &[&str]) -> Output {
        let mut command = self.world.command(tool("tofu", "tofu"));
        let arnhook = PathBuf::from(arnhook::command(&self.world.aws_url).get_program());
        let path = format!(
            "{}:{}",
            arnhook.parent().unwrap().display(),
            std::env::var("PATH").unwrap()
        );
        command.envs([
            ("PATH", path.as_str()),
            ("AWS_ENDPOINT_URL", self.world.aws_url.as_str()),
            ("AWS_REGION", self.region),
            ("CHECKPOINT_DISABLE", "1"),
        ]);
        run(command
            .env("KUBE_CONFIG_PATH", &self.world.kubeconfig)
            .current_dir(self.folder.path())
            .args(args)
            .arg("-no-color"))
    }

    fn call(&self, module: Value) -> &Self {
        let root = json!({"module": {"it": module}, "output": {"all": {"value": "${module.it}"}}});
        std::fs::write(self.folder.path().join("main.tf.json"), root.to_string()).unwrap();
        self.tofu(&["init", "-plugin-dir=plugins"]).ok();
        self
    }

    /// The module's outputs.
    fn apply(&self) -> Value {
        self.tofu(&["apply", "-auto-approve"]).ok();
        self.tofu(&["output", "-json"]).json()["all"]["value"].clone()
    }
}

fn unregistered() -> (World, Moto) {
    let mut moto = Moto::spawn();
    let cluster = Cluster::with_crd(controllers_crd());
    moto.wait();
    moto.home().load_tagging_api();
    let controller = match webhooks::controller() {
        Some(_) => Controller::real(&cluster, &moto.url, &moto.home().vpc()),
        None => Controller::stand_in(&cluster),
    };
    (World::new(cluster, controller, &moto.url), moto)
}

fn example(moto: &Moto, port: u16) -> Value {
    json!({"source": "./deploy/example", "vpc_id": moto.home().vpc(), "subnet_ids": moto.home().subnets(), "port": port})
}

fn irsa(partition: &str, values: &Value) -> Value {
    json!({
        "source": "./deploy/opentofu", "cluster_name": "test", "image_repository": "registry.example/arnhook", "wait": false,
        "scope": {"env": "prod"}, "identity": "irsa", "oidc_provider_arn": format!("arn:{partition}:iam::{ACCOUNT}:oidc-provider/oidc.example/id/AB12"),
        "assumable_role_arns": [format!("arn:{partition}:iam::111122223333:role/edge-*")], "values": [values.to_string()],
    })
}

#[test]
#[ignore = "needs make test-opentofu"]
fn the_module_makes_the_role_and_the_release_in_any_partition() {
    let (world, _moto) = unregistered();
    let tofu = Tofu::new(&world, "cn-north-1");
    // A copy, so that the chart can be changed further down.
    let deploy = tofu.folder.path().join("deploy");
    std::fs::remove_file(&deploy).unwrap();
    run(world
        .command("cp".into())
        .arg("-R")
        .arg(repo("deploy"))
        .arg(&deploy))
    .ok();
    let outputs = tofu.call(irsa("aws-cn", &json!({}))).apply();
    assert_eq!(
        outputs["role_arn"],
        format!("arn:aws-cn:iam::{ACCOUNT}:role/arnhook-test")
    );
    let account = world.get(&reference("v1", "ServiceAccount", "arnhook", "arnhook"));
    assert_eq!(
        account["metadata"]["annotations"]["eks.amazonaws.com/role-arn"],
        outputs["role_arn"]
    );
    let pod =
        world.get(&reference("apps/v1", "Deployment", "arnhook", "arnhook"))["spec"].to_string();
    assert_has(
        &pod,
        &[
            &format!("registry.example/arnhook:{}", env!("CARGO_PKG_VERSION")),
            "cn-north-1",
            "--require-credentials",
            "--scope=env=prod",
        ],
    );

    let state = tofu.tofu(&["show", "-json"]).json();
    let resources = state["values"]["root_module"]["child_modules"][0]["resources"]
        .as_array()
        .unwrap();
    let attribute = |address: &str, key: &str| {
        resources
            .iter()
            .find(|resource| resource["address"] == format!("module.it.{address}"))
            .unwrap()["values"][key]
            .as_str()
            .unwrap()
    };
    let parse = |text: &str| serde_json::from_str::<Value>(text).unwrap();
    let shared = std::fs::read_to_string(repo("deploy/opentofu/iam-policy.json")).unwrap();
    assert_eq!(
        parse(attribute(
            "aws_iam_role_policy.find_target_groups",
            "policy"
        )),
        parse(&shared)
    );
    assert_has(
        attribute("aws_iam_role.arnhook", "assume_role_policy"),
        &["\"oidc.example/id/AB12:sub\":\"system:serviceaccount:arnhook:arnhook\""],
    );
    assert_has(
        attribute("aws_iam_role_policy.assume_roles[0]", "policy"),
        &["role/edge-*"],
    );
    tofu.tofu(&["plan", "-detailed-exitcode"]).ok();

    // Another ref of the module, whose chart differs only in a template.

    let added = reference("v1", "ConfigMap", "arnhook", "added");
    std::fs::write(
        deploy.join("helm/arnhook/templates/added.yaml"),
        added.to_string(),
    )
    .unwrap();
    let applied = tofu.tofu(&["apply", "-auto-approve"]).ok();
    assert!(world.find(&added).is_some(), "{applied}");
    tofu.tofu(&["destroy", "-auto-approve"]).ok();
    assert_eq!(world.find(&registration("Mutating", "00-arnhook")), None);

    // No kubelet runs here, so an install that waits for its pods fails.
    let waiting = crate::rig::merged(
        &irsa("aws-cn", &json!({})),
        json!({"wait": true, "timeout": 5}),
    );
    assert_has(
        &tofu
            .call(waiting)
            .tofu(&["apply", "-auto-approve"])
            .failed(),
        &["has been uninstalled"],
    );
    assert_eq!(world.find(&registration("Mutating", "00-arnhook")), None);

    let pod_identity = json!({"source": "./deploy/opentofu", "cluster_name": "test", "image_repository": "registry.example/arnhook"});
    assert_has(
        &tofu.call(pod_identity.clone()).tofu(&["plan"]).ok(),
        &[
            "aws_eks_pod_identity_association.arnhook[0] will be created",
            "pods.eks.amazonaws.com",
            "time_sleep.pod_identity[0] will be created",
        ],
    );
    let forgetful = crate::rig::merged(&pod_identity, json!({"identity": "irsa"}));
    assert_has(
        &tofu.call(forgetful).tofu(&["plan"]).failed(),
        &["oidc_provider_arn"],
    );
}

#[test]
#[ignore = "needs make test-opentofu"]
fn when_opentofu_replaces_the_groups_the_bindings_that_asked_follow() {
    let (world, moto) = unregistered();
    let values = json!({"servicePort": world.port, "rebind": {"enabled": true}, "watch": {"interval": "5s"}});
    let platform = Tofu::new(&world, crate::rig::REGION);
    platform.call(irsa("aws", &values)).apply();
    let release = Release {
        world: &world,
        helm: Helm::V3,
        release: "arnhook",
        name: "arnhook".into(),
    };
    let service = release.service();
    let replicas = release.run(&service, 2);

    let infrastructure = Tofu::new(&world, crate::rig::REGION);
    let before = infrastructure.call(example(&moto, 8080)).apply()["target_group_arns"].clone();
    let third = moto.home().add("third", &[]);
    add_workload(&world, "172.31.0.10");
    let chart = repo("deploy/example/chart");
    for (helm, name, values) in [
        (Helm::V3, "web", "targetGroup.name=web-prod,rebind=true"),
        (
            Helm::V4,
            "api",
            "targetGroup.tags.app=api,targetGroup.tags.env=prod,rebind=true",
        ),
        (
            Helm::V4,
            "third",
            "targetGroup.name=third,allowFromLoadBalancer=false",
        ),
    ] {
        world
            .helm(
                helm,
                &[
                    "install",
                    name,
                    chart.to_str().unwrap(),
                    "--set",
                    values,
                    "--set",
                    "service=web",
                ],
            )
            .ok();
    }
    let holds = |arns: &Value| {
        ["web", "api"].iter().all(|name| {
            world
                .find(&by_name(name, ""))
                .is_some_and(|found| arns[name] == arn_of(&found))
        })
    };
    let has_targets = |arns: &Value| {
        !world.has_real_controller()
            || ["web", "api"]
                .iter()
                .all(|name| moto.home().targets(arns[name].as_str().unwrap()) == ["172.31.0.10"])
    };
    assert!(holds(&before));
    until("the targets are registered", || has_targets(&before));
    let untouched = world.get(&by_name("third", ""));

    moto.home().delete(&third);
    moto.home().add("third", &[("Port", "9090")]);
    let after = infrastructure.call(example(&moto, 9090)).apply()["target_group_arns"].clone();
    assert!(after["web"] != before["web"] && after["api"] != before["api"]);
    let last_sweep = || {
        replicas
            .iter()
            .map(|replica| replica.metric("arnhook_last_sweep_timestamp_seconds", &[]) as u64)
            .sum::<u64>()
    };
    let mut sweeps = HashSet::from([last_sweep()]);
    until("both hold the new ARNs", || {
        sweeps.insert(last_sweep());
        holds(&after)
    });
    assert!(sweeps.len() <= 1 + 2, "it took more than two sweeps");
    until("the targets are registered in the new groups", || {
        has_targets(&after)
    });

    until("the third has its Event", || {
        world.events("third", "TargetGroupReplaced").len() == 1
    });
    let still = world.get(&by_name("third", ""));
    assert_eq!(
        (&still["metadata"]["uid"], &still["spec"]),
        (&untouched["metadata"]["uid"], &untouched["spec"])
    );
}

/// The group that the example's rule for `/api` forwards to, and its targets.
fn behind_the_listener(moto: &Moto, listener: &str) -> (String, Vec<String>) {
    let group = || {
        let rules = moto.home().call(
            "elasticloadbalancing",
            "DescribeRules",
            &[("ListenerArn", listener)],
        );
        texts(&rules, "TargetGroupArn")
            .into_iter()
            .find(|arn| arn.contains("/api-"))
            .unwrap()
    };
    loop {
        let before = group();
        let targets = moto.home().try_targets(&before);
        // Else the listener moved between the two calls, and the targets are of a group that it has left.
        if group() == before {
            return (before, targets.unwrap());
        }
    }
}

#[test]
#[ignore = "needs make test-opentofu"]
fn with_prefill_the_group_behind_the_listener_is_never_empty() {
    const POD: &str = "172.31.0.10";
    let (world, moto) = unregistered();
    let release = Release::install(
        &world,
        Helm::V4,
        "arnhook",
        &json!({"rebind": {"enabled": true}}),
    );
    let service = release.service();
    let _replicas = release.run(&service, 2);
    let infrastructure = Tofu::new(&world, crate::rig::REGION);
    let api_arn = |port: u16| {
        let outputs = infrastructure.call(example(&moto, port)).apply();
        outputs["target_group_arns"]["api"]
            .as_str()
            .unwrap()
            .to_owned()
    };
    let old = api_arn(8080);
    add_fargate_node(&world, &moto, POD);
    add_workload(&world, POD);
    let values = "targetGroup.tags.app=api,targetGroup.tags.env=prod,rebind=true,service=web";
    world
        .helm(
            Helm::V4,
            &[
                "install",
                "api",
                repo("deploy/example/chart").to_str().unwrap(),
                "--set",
                values,
            ],
        )
        .ok();
    let elbv2 = |action: &str, params: &[(&str, &str)]| {
        moto.home().call("elasticloadbalancing", action, params)
    };
    if !world.has_real_controller() {
        elbv2(
            "RegisterTargets",
            &[
                ("TargetGroupArn", &old),
                ("Targets.member.1.Id", POD),
                ("Targets.member.1.Port", "8080"),
            ],
        );
    }
    until("the pod is a target", || moto.home().targets(&old) == [POD]);
    let balancer = texts(&elbv2("DescribeLoadBalancers", &[]), "LoadBalancerArn").remove(0);
    let listener = texts(
        &elbv2("DescribeListeners", &[("LoadBalancerArn", &balancer)]),
        "ListenerArn",
    )
    .remove(0);

    let (stopped, give_up) = (
        AtomicBool::new(false),
        Instant::now() + Duration::from_secs(300),
    );
    let sample = || {
        let (mut samples, began) = (Vec::new(), Instant::now());
        while !stopped.load(Ordering::Relaxed) && Instant::now() < give_up {
            samples.push(behind_the_listener(&moto, &listener));
            let next = began + Duration::from_millis(100) * samples.len() as u32;
            std::thread::sleep(next.saturating_duration_since(Instant::now()));
        }
        samples
    };
    let (new, samples) = std::thread::scope(|scope| {
        let (stop, sampler) = (Stop(&stopped), scope.spawn(sample));
        let new = api_arn(9090);
        // The controller notes the generation once it has made the group match the Service.
        let is_taken_on = |binding: &Value| {
            !world.has_real_controller() || binding["status"]["observedGeneration"] == 1
        };
        until("the binding holds the new ARN", || {
            world
                .find(&by_name("api", ""))
                .is_some_and(|binding| arn_of(&binding) == new && is_taken_on(&binding))
        });
        drop(stop);
        (new, sampler.join().unwrap())
    });
    let seen: HashSet<_> = samples
        .iter()
        .cloned()
        .chain([behind_the_listener(&moto, &listener)])
        .collect();
    assert_eq!(
        seen,
        [old, new].map(|arn| (arn, vec![POD.to_owned()])).into(),
        "in {} samples",
        samples.len()
    );
    println!("{} samples, none empty", samples.len());
}

#[test]
#[ignore = "needs make test-opentofu"]
fn replacing_the_examples_certificate_moves_the_listener_and_a_strangers_moves_nothing() {
    const HOST: &str = "shop.example.com";
    let (world, moto) = unregistered();
    let world = world.registered(&["--follow", "--watch-interval=1s", "--scope=env=prod"]);
    let tofu = Tofu::new(&world, crate::rig::REGION);
    let certificate = || {
        tofu.apply()["certificate"]["arn"]
            .as_str()
            .unwrap()
            .to_owned()
    };
    tofu.call(example(&moto, 8080));
    let first = certificate();
    add_ingress_class(&world);
    let chart = repo("deploy/example/chart");
    let values = format!("targetGroup.name=web-prod,domain={HOST}");
    world
        .helm(
            Helm::V4,
            &["install", "web", chart.to_str().unwrap(), "--set", &values],
        )
        .ok();
    let subnets = json!({"alb.ingress.kubernetes.io/subnets": moto.home().subnets().join(",")});
    world
        .patch(
            &ingress("web"),
            json!({"metadata": {"annotations": subnets}}),
        )
        .admitted();
    let wait_for = |certificate: &str| {
        until("the Ingress has it", || {
            certificates_of(&world.get(&ingress("web"))) == certificate
        });
        if world.has_real_controller() {
            wait_for_listener_with(&moto, certificate);
        }
    };
    wait_for(&first);

    let aws = moto.home();
    let other_name = aws.request_certificate(
        &["staging.example.com", HOST],
        &[("app", "shop"), ("env", "prod")],
    );
    aws.request_certificate(&[HOST], &[("app", "shop"), ("env", "test")]);
    until("a full lookup would take a stranger's", || {
        run(world.arnhook_command().args(["status", "--scope=env=prod"]))
            .stdout
            .contains(&format!("would give {other_name}"))
    });
    world.server().let_sweeps_pass("references", 2);
    assert_eq!(world.server().metric("arnhook_follows_total", &[]), 0.0);
    wait_for(&first);

    tofu.tofu(&[
        "apply",
        "-auto-approve",
        "-replace=module.it.aws_acm_certificate.shop",
    ])
    .ok();
    let second = certificate();
    assert_ne!(first, second);
    wait_for(&second);
}
