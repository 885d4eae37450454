//! One chart and one set of values for every cluster.

use serde_json::{Value, json};

use crate::rig::controller::webhooks::{self, Controller};
use crate::rig::features::rebinding::{
    REBINDING, finalize, is_being_deleted, opted_in, wait_for_event, wait_for_rebind,
    with_finalizer,
};
use crate::rig::features::references::*;
use crate::rig::features::scope::{BLUE, table, three_clusters};
use crate::rig::kubernetes::cluster::{Cluster, Helm};
use crate::rig::kubernetes::pod::Release;
use crate::rig::process::run;
use crate::rig::world::{World, controllers_crd};
use crate::rig::{
    arn_of, assert_has, assert_lacks, binding, by_arn, by_name, by_tags, merged, repo, until,
};

#[test]
#[ignore = "needs make test"]
fn one_packaged_chart_with_no_values_serves_two_clusters_in_one_account() {
    let with_scope = |scope: &'static str| [REBINDING, &[scope]].concat();
    let (blue, moto) = World::on_moto(controllers_crd(), &with_scope(BLUE));
    let aws = moto.home();
    aws.load_tagging_api();
    let cluster = Cluster::with_crd(controllers_crd());
    let controller = match webhooks::controller() {
        Some(_) => Controller::real(&cluster, &moto.url, &aws.vpc()),
        None => Controller::stand_in(&cluster),
    };
    let green = World::new(cluster, controller, &moto.url)
        .registered(&with_scope("--scope=env=prod,cluster=green"));
    let add = |name: &str, app: &str, cluster: &str| {
        aws.add_tagged(name, &[("app", app), ("env", "prod"), ("cluster", cluster)])
    };
    let [blues, greens] = ["blue", "green"].map(|cluster| {
        [
            add(&format!("tf-{cluster}-1"), "cart", cluster),
            add(&format!("admin-prod-{cluster}"), "admin", cluster),
        ]
    });
    let shared = aws.request_certificate(&["*.example.com"], &[("env", "prod")]);
    let own = aws.request_certificate(
        &["cart.example.com"],
        &[("env", "prod"), ("cluster", "green")],
    );

    let folder = tempfile::tempdir().unwrap();
    let path = |path: std::path::PathBuf| path.display().to_string();
    blue.helm(
        Helm::V4,
        &[
            "package",
            &path(repo("tests/fixtures/portable-chart")),
            "-d",
            &path(folder.path().into()),
        ],
    )
    .ok();
    let package = path(folder.path().join("portable-1.0.0.tgz"));
    let bindings = ["cart", "admin"].map(|name| by_name(name, ""));
    let held = |world: &World| {
        bindings
            .each_ref()
            .map(|binding| arn_of(&world.get(binding)).to_owned())
    };
    for (world, groups, certificate, other) in [
        (&blue, &blues, &shared, "green"),
        (&green, &greens, &own, "blue"),
    ] {
        world.helm(Helm::V4, &["install", "shop", &package]).ok();
        assert_eq!(
            (&held(world), certificates_of(&world.get(&ingress("cart")))),
            (groups, certificate.as_str())
        );
        let (name, theirs) = (
            format!("admin-prod-{other}"),
            if other == "green" { &greens } else { &blues },
        );
        for thief in [
            by_name("thief", &name),
            by_tags("thief", &format!("app=cart,cluster={other}")),
            binding("thief", json!({}), json!({"targetGroupName": name})),
            binding("thief", json!({}), json!({"targetGroupARN": name})),
            merged(
                &by_name("thief", &name),
                json!({"spec": {"targetGroupARN": theirs[1]}}),
            ),
            merged(
                &by_tags("thief", &format!("cluster={other}")),
                json!({"spec": {"targetGroupARN": theirs[0]}}),
            ),
        ] {
            world
                .create(&thief)
                .denied(400, &["another cluster's", &format!("\"cluster={other}\"")]);
        }
    }

    let uids = || {
        bindings
            .each_ref()
            .map(|binding| blue.get(binding)["metadata"]["uid"].clone())
    };
    let before = uids();
    let new = add("tf-green-2", "cart", "green");
    aws.delete(&greens[0]);
    wait_for_rebind(&green, &bindings[0], &new);
    blue.server().let_sweeps_pass("bindings", 3);
    assert_eq!((uids(), held(&blue)), (before, blues));
    assert_eq!(blue.server().metric("arnhook_bindings", &["Current"]), 2.0);
}

#[test]
#[ignore = "needs make test"]
fn the_watcher_status_and_doctor_take_the_charts_scope_and_agree_with_admission() {
    let aws = three_clusters();
    let world = World::unregistered(&aws);
    // Each holds what it should get or, as after a deploy to the wrong cluster, green's.
    let greens_certificate = aws.state().certificates[1].arn.clone();
    let rows = table(&aws);
    for (object, expected) in &rows {
        let changes = if object["kind"] == "Ingress" {
            json!({"metadata": {"annotations": {certificate_field(object): expected.as_ref().unwrap_or(&greens_certificate)}}})
        } else {
            let arn = expected.clone().unwrap_or(aws.arn("cart-prod-green"));
            json!({"spec": {"targetGroupARN": arn, "targetType": "ip", "multiClusterTargetGroup": true}})
        };
        world.create(&merged(object, changes)).admitted();
    }
    let values = json!({"scope": {"env": "prod", "cluster": "blue"}, "watch": {"interval": "200ms"}, "aws": {"rate": 500}});
    let release = Release::install(&world, Helm::V4, "arnhook", &values);
    let balancer = release.service();
    let replicas = release.run(&balancer, 1);

    let status = run(world.arnhook_command().args(["status", "-o", "json"]));
    assert_eq!(status.stderr, "");
    let report = status.json();
    let reported: Vec<&Value> = ["bindings", "references"]
        .iter()
        .flat_map(|key| report[key].as_array().unwrap())
        .collect();
    for (object, expected) in &rows {
        let row = reported
            .iter()
            .find(|row| row["name"] == object["metadata"]["name"])
            .unwrap();
        match expected {
            Ok(_) => assert_eq!(row["state"], "Current", "{row}"),
            Err(words) => assert_has(row["reason"].as_str().unwrap(), &[words]),
        }
    }
    let current = rows.iter().filter(|(_, expected)| expected.is_ok()).count() as f64;
    until("the watcher agrees", || {
        let count = |state: &str| {
            ["arnhook_bindings", "arnhook_references"]
                .map(|name| replicas[0].metric(name, &[state]))
                .iter()
                .sum::<f64>()
        };
        (count("Current"), count("Missing"), count("Unknown")) == (current, 4.0, 2.0)
    });
    wait_for_event(
        &world,
        "greens-name",
        "TargetGroupMissing",
        &["cluster=green"],
    );
    assert_has(
        &run(world.arnhook_command().arg("doctor")).ok(),
        &["the scope is cluster=blue,env=prod"],
    );

    world
        .kubectl(&["-n", "arnhook", "delete", "deployment", "arnhook"])
        .ok();
    // The ConfigMap in kube-public still has the scope.
    assert_has(
        &run(world.arnhook_command().arg("doctor")).stdout,
        &["the scope is cluster=blue,env=prod"],
    );
}

#[test]
#[ignore = "needs make test"]
fn a_changed_scope_moves_no_binding_off_a_group_in_service_but_a_changed_selector_does() {
    let aws = three_clusters();
    let mut world = World::on_fake(&aws, &[REBINDING, &[BLUE]].concat());
    let manifests = [
        by_name("name", "cart-{env}-{cluster}"),
        by_tags("tags", "app=cart"),
    ]
    .map(|manifest| {
        merged(
            &opted_in(&manifest),
            json!({"spec": {"multiClusterTargetGroup": true}}),
        )
    });
    let stored = manifests
        .each_ref()
        .map(|manifest| world.create(manifest).admitted());
    world.start(&[REBINDING, &["--scope=env=prod,cluster=green"]].concat());
    for (manifest, stored) in manifests.iter().zip(&stored) {
        let name = manifest["metadata"]["name"].as_str().unwrap();
        wait_for_event(&world, name, "RebindDeferred", &["the scope has changed"]);
        world.kubectl_on(&["apply"], manifest).ok();
        world.server().let_sweeps_pass("bindings", 3);
        assert_eq!(
            world.get(manifest)["metadata"]["uid"],
            stored["metadata"]["uid"]
        );
    }
    let target = aws.add_in_service("other-green", &[]);
    world
        .kubectl_on(
            &["apply"],
            &annotated(&manifests[0], json!({crate::rig::NAME: "other-{cluster}"})),
        )
        .ok();
    wait_for_rebind(&world, &manifests[0], &target);
    aws.change("cart-prod-blue", |group| group.in_service = false);
    wait_for_rebind(&world, &manifests[1], &aws.arn("cart-prod-green"));
}

#[test]
#[ignore = "needs make test"]
fn following_and_rebinding_by_name_take_nothing_of_another_clusters() {
    let aws = three_clusters();
    let world = World::on_fake(&aws, &[REBINDING, &[BLUE, "--follow"]].concat());
    let stored = [
        by_domains(&ingress("web"), "cart.com"),
        opted_in(&by_name("web", "shared")),
    ]
    .map(|object| world.create(&object).admitted());
    let successor = |cluster: &str| {
        aws.add_certificate_with("cart.com", |certificate| {
            certificate.tags = [("cluster".into(), cluster.into())].into()
        })
    };
    successor("green");
    aws.add_in_service("shared", &[("cluster", "green")]);
    assert_lacks(
        &wait_for_event(&world, "web", "TargetGroupMissing", &["another cluster's"]),
        &["green"],
    );
    world.server().let_sweeps_pass("references", 3);
    for object in &stored {
        assert_eq!(
            world.get(object)["metadata"]["annotations"],
            object["metadata"]["annotations"]
        );
    }
    assert_eq!(arn_of(&world.get(&stored[1])), arn_of(&stored[1]));
    let blues = successor("blue");
    until("it has followed", || {
        certificates_of(&world.get(&stored[0])) == blues
    });
    wait_for_rebind(
        &world,
        &stored[1],
        &aws.add_in_service("shared", &[("cluster", "blue")]),
    );
}

#[test]
#[ignore = "needs make test"]
fn a_name_in_the_arn_field_follows_to_no_other_clusters_group_before_or_after_the_delete() {
    let aws = three_clusters();
    let world = World::on_fake(&aws, &[REBINDING, &[BLUE]].concat());
    let idle = opted_in(&by_arn("idle", "shared"));
    let stored = world.create(&idle).admitted();
    aws.add_in_service("shared", &[("cluster", "green")]);
    wait_for_event(&world, "idle", "TargetGroupMissing", &["another cluster's"]);
    assert_eq!(
        world.get(&idle)["metadata"]["uid"],
        stored["metadata"]["uid"]
    );

    aws.add("old", &[]);
    aws.add("next", &[]);
    let moving = |name: &str| {
        with_finalizer(&opted_in(&binding(
            "moving",
            json!({}),
            json!({"targetGroupName": name}),
        )))
    };
    world.create(&moving("old")).admitted();
    world
        .patch(&moving("old"), json!({"spec": {"targetGroupName": "next"}}))
        .admitted();
    until("it is being deleted", || {
        is_being_deleted(&world, &moving("next"))
    });
    // A new leader reads the group again.
    let mut world = world;
    world.stop();
    aws.add("next", &[("cluster", "green")]);
    world.delete(&crate::rig::features::rebinding::lease());
    world.start(&[REBINDING, &[BLUE]].concat());
    finalize(&world, &moving("next"));
    wait_for_event(
        &world,
        "moving",
        "RebindFailed",
        &["matches no usable target group, or more than one"],
    );
    assert_eq!(world.find(&moving("next")), None);
    wait_for_rebind(
        &world,
        &moving("next"),
        &aws.add("next", &[("cluster", "blue")]),
    );
}

#[test]
#[ignore = "needs make test"]
fn the_chart_refuses_an_invalid_scope_and_a_policy_with_a_placeholder_that_it_lacks() {
    let cluster = Cluster::start();
    let chart = repo("deploy/helm/arnhook").display().to_string();
    let policy = json!({"rules": [{"namespaces": ["*"], "names": ["{namespace}-{env}"]}]});
    for helm in [Helm::V3, Helm::V4] {
        let render = |values: Value| {
            let file = cluster.write("values.json", &values.to_string());
            cluster.helm(
                helm,
                &[
                    "template",
                    &chart,
                    "--kube-version=1.34.0",
                    "--set=image.repository=x",
                    "-f",
                    file.to_str().unwrap(),
                ],
            )
        };
        for scope in [
            json!({"env": ""}),
            json!({"env": "a,b"}),
            json!({"shard": 1}),
            json!({"namespace": "a"}),
            json!({"a=b": "c"}),
        ] {
            assert_has(&render(json!({"scope": scope})).failed(), &["schema"]);
        }
        assert_has(
            &render(json!({"policy": policy})).failed(),
            &["unknown placeholder {env}", "{namespace}"],
        );
        assert_has(
            &render(json!({"scope": {"env": "prod"}, "policy": policy})).ok(),
            &["--scope=env=prod"],
        );
    }
}

#[test]
#[ignore = "needs make test"]
fn a_rebind_takes_no_group_whose_tags_or_targets_aws_does_not_find() {
    for (action, cluster) in [("DescribeTags", "green"), ("DescribeTargetHealth", "blue")] {
        let aws = three_clusters();
        let world = World::on_fake(&aws, &[REBINDING, &[BLUE]].concat());
        let stored = world
            .create(&opted_in(&by_name("web", "shared")))
            .admitted();
        let mut state = aws.state();
        let group = state
            .groups
            .iter_mut()
            .find(|group| group.name == "shared")
            .unwrap();
        group.arn += "f";
        group.tags.insert("cluster".into(), cluster.into());
        let new = group.arn.clone();
        state.not_found.insert((action, new));
        drop(state);
        world.server().let_sweeps_pass("bindings", 5);
        assert_eq!(
            world.get(&stored)["metadata"]["uid"],
            stored["metadata"]["uid"]
        );
        let status = run(world.arnhook_command().args(["status", "-o", "json", BLUE]));
        assert_has(&status.stdout, &[action, "not found"]);
    }
}

#[test]
#[ignore = "needs make test"]
fn another_clusters_backup_with_a_name_field_is_denied_unless_arnhook_is_down() {
    let aws = three_clusters();
    let mut world = World::on_fake(&aws, &[BLUE]);
    let backup = |group: &str| {
        let spec = json!({"targetGroupName": "cart-prod-{cluster}", "targetGroupARN": aws.arn(group), "targetType": "ip"});
        binding("cart", json!({}), spec)
    };
    world.dry_run(&backup("cart-prod-green")).denied(
        400,
        &[
            "another cluster's",
            "cluster=green",
            "remove spec.targetGroupARN",
        ],
    );
    world.dry_run(&backup("cart-prod-blue")).admitted();
    world.dry_run(&backup("shared")).admitted();
    world.stop();
    world.dry_run(&backup("cart-prod-green")).admitted();
}
