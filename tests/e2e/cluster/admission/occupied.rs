//! A new binding takes no group that serves another cluster.

use serde_json::{Value, json};

use crate::rig::arnhook::{self, Direct};
use crate::rig::aws::fake::{FakeAws, Target};
use crate::rig::features::rebinding::{REBINDING, opted_in, set_endpoint};
use crate::rig::features::references::annotated;
use crate::rig::kubernetes::cluster::{Helm, reference};
use crate::rig::kubernetes::pod::Release;
use crate::rig::process::run;
use crate::rig::world::World;
use crate::rig::{
    TAGS, assert_has, assert_lacks, auto_mode, by_name, by_tags, in_namespace, merged, until,
};

const OURS: &str = "10.0.0.1";
const GREEN: &str = "--scope=env=prod,cluster=green";

/// Adds a group that is in service and tagged `app=NAME,env=prod`. A target is healthy unless it is `ID:STATE`.
fn add_serving(aws: &FakeAws, name: &str, targets: &[&'static str]) -> String {
    aws.add_with(name, |group| {
        group.tags = [("app".into(), name.into()), ("env".into(), "prod".into())].into();
        group.in_service = true;
        for target in targets {
            let (id, state) = target.split_once(':').unwrap_or((target, "healthy"));
            group.targets.push(Target {
                state,
                ..Target::healthy(id)
            });
            if id.starts_with("i-") {
                group.target_type = "instance";
            }
        }
    })
}

fn with_spec(binding: &Value, spec: Value) -> Value {
    merged(binding, json!({"spec": spec}))
}

#[test]
#[ignore = "needs make test"]
fn a_create_is_denied_if_the_controller_would_deregister_anothers_healthy_targets() {
    let aws = FakeAws::start();
    let theirs = add_serving(
        &aws,
        "theirs",
        &["10.9.9.2", "10.9.9.1", "10.9.9.3:unhealthy"],
    );
    add_serving(&aws, "ours", &[OURS, "10.9.9.1"]);
    add_serving(&aws, "left", &["10.0.0.1:draining", "10.9.9.1"]);
    add_serving(
        &aws,
        "failing",
        &["10.9.9.1:unhealthy", "10.9.9.2:draining"],
    );
    add_serving(&aws, "our-nodes", &["i-01", "i-99:unhealthy"]);
    add_serving(&aws, "both-nodes", &["i-01", "i-99"]);
    // The chart's own RBAC must be enough, with rebinding off.
    let world = World::unregistered(&aws);
    let values = json!({"scope": {"env": "prod", "cluster": "green"}, "watch": {"enabled": false}, "aws": {"rate": 500}});
    let release = Release::install(&world, Helm::V4, "arnhook", &values);
    let service = release.service();
    let replicas = release.run(&service, 1);
    set_endpoint(&world, OURS);
    let node = json!({"spec": {"providerID": "aws:///us-east-1a/i-01"}});
    world
        .create(&merged(&reference("v1", "Node", "", "node"), node))
        .admitted();

    let elsewhere = in_namespace(&by_tags("web", "app=ours"), "arnhook");
    let dead = json!({"targetGroupARN": format!("{theirs}dead")});
    let two = "it has 2 healthy targets that are not among the endpoints of this binding's Service, such as 10.9.9.1, 10.9.9.2.";
    for (manifest, denial) in [
        (by_tags("web", "app=theirs"), Some(two)),
        (
            by_name("web", "theirs"),
            Some("tag it with \"cluster=green\""),
        ),
        (with_spec(&by_name("web", "theirs"), dead), Some(two)),
        (by_tags("web", "app=left"), Some("1 healthy target that is")),
        (
            by_tags("web", "app=both-nodes"),
            Some("not among this cluster's Nodes, such as i-99."),
        ),
        (elsewhere.clone(), Some("2 healthy targets")),
        (by_tags("web", "app=ours"), None),
        (by_tags("web", "app=failing"), None),
        (by_tags("web", "app=our-nodes"), None),
    ] {
        let reply = world.dry_run(&manifest);
        match denial {
            Some(words) => {
                assert_has(&reply.object["details"].to_string(), &["\"occupied\""]);
                reply.denied(400, &[words, "multiClusterTargetGroup"]);
            }
            None => drop(reply.admitted()),
        }
    }
    assert_eq!(
        replicas[0].metric("arnhook_denials_total", &["occupied"]),
        6.0
    );
    assert_has(
        &run(world
            .arnhook_command()
            .args(["doctor", "--target-group", "theirs"]))
        .stdout,
        &["arnhook finds \"theirs\"", "security groups can be read"],
    );

    world
        .kubectl(&["delete", "clusterrolebinding", "arnhook"])
        .ok();
    until("arnhook has lost its permissions", || {
        world.dry_run(&elsewhere).code != 400
    });
    world.dry_run(&elsewhere).denied(
        403,
        &["Allow arnhook's ServiceAccount to list EndpointSlices"],
    );
}

#[test]
fn targets_are_read_only_if_nothing_else_shows_that_the_group_is_meant() {
    let aws = FakeAws::start();
    let arn = add_serving(&aws, "web", &["10.9.9.1"]);
    add_serving(&aws, "green", &["10.9.9.1"]);
    aws.change("green", |group| {
        drop(group.tags.insert("cluster".into(), "green".into()))
    });
    add_serving(&aws, "idle", &["10.9.9.1"]);
    aws.change("idle", |group| group.in_service = false);
    let [plain, green] =
        ["--scope=", GREEN].map(|scope| Direct::start(&aws.url, &[scope, "--aws-rate=500"]));
    let web = by_tags("web", "app=web");
    for (webhook, manifest) in [
        (&green, by_tags("web", "app=green")),
        (&green, by_name("web", "green")),
        (&plain, by_name("web", "web")),
        (&green, with_spec(&web, json!({"targetGroupARN": arn}))),
        (
            &plain,
            with_spec(&web, json!({"multiClusterTargetGroup": true})),
        ),
        (&plain, auto_mode(&web)),
        (&plain, by_tags("web", "app=idle")),
    ] {
        webhook.create(&manifest).admitted();
    }
    let stored = plain.create(&by_name("web", "web")).admitted();
    let same_group = annotated(&stored, json!({crate::rig::NAME: null, TAGS: "app=web"}));
    plain
        .post("/mutate", &arnhook::review(&same_group, Some(&stored)))
        .admitted();
    arnhook::run_on(&aws.url, &["check"], std::slice::from_ref(&web)).ok();
    assert_eq!(aws.count("DescribeTargetHealth"), 0);

    // These replicas have no cluster to ask.
    plain.create(&web).denied(
        503,
        &["could not list the EndpointSlices", "a retry is safe"],
    );
    aws.state().not_found.insert(("DescribeTargetHealth", arn));
    plain
        .create(&web)
        .denied(503, &["the targets of target group \"web\"", "not found"]);
    aws.state().forbidden_actions.insert("DescribeTargetHealth");
    plain
        .create(&web)
        .denied(403, &["Allow elasticloadbalancing:DescribeTargetHealth"]);
}

#[test]
#[ignore = "needs make test"]
fn a_retarget_is_judged_as_the_binding_that_would_replace_it() {
    let aws = FakeAws::start();
    let world = World::on_fake(&aws, REBINDING);
    add_serving(&aws, "theirs", &["10.9.9.1"]);
    add_serving(&aws, "prefilled", &[OURS]);
    add_serving(&aws, "empty", &[]);
    let [plain, moving] = [
        by_tags("plain", "app=plain"),
        opted_in(&by_tags("moving", "app=moving")),
    ]
    .map(|manifest| {
        let name = manifest["metadata"]["name"].as_str().unwrap();
        add_serving(&aws, name, &[]);
        world.create(&manifest).admitted();
        aws.change(name, |group| group.targets = vec![Target::healthy(OURS)]);
        manifest
    });
    let retarget =
        |manifest: &Value, tags: &str| world.replace(&annotated(manifest, json!({TAGS: tags})));
    let cut_short = retarget(&plain, "app=theirs").denied(400, &["is in use", "select it by name"]);
    assert_has(&cut_short, &["helm --set", "\\,"]);
    assert_lacks(
        &retarget(&moving, "app=theirs,env=prod").denied(400, &["is in use"]),
        &["helm"],
    );
    retarget(&plain, "env=prod").denied(400, &["is ambiguous", "helm --set"]);
    // After Flux has deleted the binding, nothing shows that these targets were its own.
    retarget(&plain, "app=prefilled").denied(400, &["is in use"]);
    retarget(&plain, "app=empty").denied(400, &["is immutable"]);
    assert_has(
        &retarget(&moving, "app=prefilled").warnings.concat(),
        &["will recreate it"],
    );
}
