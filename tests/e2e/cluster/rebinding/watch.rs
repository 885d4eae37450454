//! `--watch` and `arnhook status`.

use serde_json::{Value, json};

use crate::rig::arnhook::{self, Arnhook};
use crate::rig::aws::fake::{FakeAws, Fault, group_name};
use crate::rig::features::rebinding::wait_for_event;
use crate::rig::kubernetes::cluster::{Cluster, Crd, Helm};
use crate::rig::kubernetes::pod::Release;
use crate::rig::process::{free_port, run};
use crate::rig::world::{World, store_unchecked};
use crate::rig::{
    ACCOUNT, REGION, assert_has, auto_mode, binding, by_arn, by_name, by_tags, eventually,
    in_namespace, merged, until,
};

const WATCH: &[&str] = &[
    "--watch",
    "--watch-interval=200ms",
    "--aws-rate=200",
    "--shutdown-delay=0s",
];

/// Waits for the counts of Current, Replaced, Missing and Unknown.
#[track_caller]
fn counts_become(replica: &Arnhook, expected: [u32; 4]) {
    eventually(&format!("the counts are {expected:?}"), || {
        let counts = ["Current", "Replaced", "Missing", "Unknown"]
            .map(|state| replica.metric("arnhook_bindings", &[state]) as u32);
        if counts == expected {
            Ok(())
        } else {
            Err(counts)
        }
    });
}

#[test]
#[ignore = "needs make test"]
fn a_change_of_state_is_one_event_and_shows_in_status() {
    let aws = FakeAws::start();
    let world = World::on_fake(&aws, WATCH);
    world.add_namespace("shop");
    let [named, literal, _, _] =
        ["named", "literal", "gone", "auto"].map(|name| aws.add(name, &[]));
    aws.add("tf-1", &[("app", "web")]);
    for manifest in [
        by_name("named", "named"),
        by_arn("literal", &literal),
        by_name("gone", "gone"),
        by_tags("tagged", "app=web"),
    ] {
        world.create(&manifest).admitted();
    }
    counts_become(world.server(), [4, 0, 0, 0]);
    let status =
        |world: &World, args: &[&str]| run(world.arnhook_command().arg("status").args(args));
    assert_has(
        &status(&world, &[]).ok(),
        &["named", "pasted ARN", "tags:app=web", "Current"],
    );
    assert_has(
        &status(&world, &["-n", "shop"]).ok(),
        &["No TargetGroupBinding in namespace shop"],
    );

    // A CRD that arrives later, and ARNs from elsewhere.
    world.install_auto_mode();
    world
        .create(&auto_mode(&by_name("auto", "auto")))
        .admitted();
    for (name, from, to) in [
        ("region", REGION, "eu-west-1"),
        ("account", ACCOUNT, "111122223333"),
        ("partition", ":aws:", ":aws-cn:"),
    ] {
        world
            .create(&in_namespace(
                &by_arn(name, &named.replace(from, to)),
                "shop",
            ))
            .admitted();
    }
    counts_become(world.server(), [5, 0, 0, 3]);

    // While both groups carry the tags, the bound one is still right.
    let tagged = aws.add("tf-2", &[("app", "web")]);
    world.server().let_sweeps_pass("bindings", 3);
    counts_become(world.server(), [5, 0, 0, 3]);
    let [new_named, _, _] = ["named", "literal", "auto"].map(|name| aws.add(name, &[]));
    ["tf-1", "gone"]
        .into_iter()
        .for_each(|name| aws.delete(name));
    counts_become(world.server(), [0, 4, 1, 3]);

    aws.set_fault(Some(Fault::ServerError));
    counts_become(world.server(), [0, 0, 0, 8]);
    let during_outage = status(&world, &[]);
    assert!(
        during_outage.code == 1
            && during_outage.stdout.contains("HTTP 500")
            && !during_outage.stdout.contains(" Missing ")
    );
    aws.set_fault(None);
    counts_become(world.server(), [0, 4, 1, 3]);
    world.server().let_sweeps_pass("bindings", 3);
    for (name, reason, words) in [
        ("named", "TargetGroupReplaced", new_named.as_str()),
        ("literal", "TargetGroupReplaced", &literal),
        ("tagged", "TargetGroupReplaced", &tagged),
        (
            "auto",
            "TargetGroupReplaced",
            "deleting this binding also deletes its target group",
        ),
        (
            "gone",
            "TargetGroupMissing",
            "no target group has that name",
        ),
    ] {
        let events = world.events(name, reason);
        assert!(
            events.len() == 1 && events[0].contains(words),
            "{name}: {events:?}"
        );
    }
    assert_eq!(
        world
            .list("/apis/events.k8s.io/v1/namespaces/shop/events")
            .len(),
        0
    );

    store_unchecked(
        &world,
        &binding("empty", json!({}), json!({"targetGroupName": "named"})),
    );
    let report = status(&world, &["-A", "-o", "json"]);
    assert_eq!(report.code, 1);
    let rows = report.json()["bindings"].as_array().unwrap().clone();
    let row = |name: &str| rows.iter().find(|row| row["name"] == name).unwrap();
    let expected = json!({
        "apiGroup": "elbv2.k8s.aws", "namespace": "default", "name": "named", "selector": "name:named", "selectedBy": "name",
        "state": "Replaced", "boundArn": named, "currentArn": new_named, "reason": row("named")["reason"],
        "warnings": ["Service \"web\" does not exist, so the group gets no targets"], "warningCodes": ["service_missing"],
    });
    assert_eq!(row("named"), &expected);
    assert_eq!(
        [&row("literal")["selectedBy"], &row("tagged")["selectedBy"]],
        ["arn", "tags"]
    );
    assert_has(
        &expected["reason"].to_string(),
        &["the binding's current target group was deleted"],
    );
    assert_eq!(
        [
            &row("empty")["state"],
            &row("gone")["state"],
            &row("region")["state"]
        ],
        ["Missing", "Missing", "Unknown"]
    );
}

#[test]
#[ignore = "needs make test"]
fn one_replica_watches_at_a_time_and_another_takes_over_when_it_stops() {
    let aws = FakeAws::with_groups(1);
    let mut world = World::on_fake(&aws, WATCH);
    world.create(&by_name("web", "svc-0000")).admitted();
    counts_become(world.server(), [1, 0, 0, 0]);
    let args = [WATCH, &["--namespace=arnhook"]].concat();
    let second = Arnhook::with_files(
        world.arnhook_command(),
        &world.serving_certs,
        free_port(),
        &args,
    );
    world.server().let_sweeps_pass("bindings", 10);
    assert_eq!(second.metric("arnhook_bindings", &[]), 0.0);
    world.arnhook.as_mut().unwrap().process.terminate();
    counts_become(&second, [1, 0, 0, 0]);
}

#[test]
#[ignore = "needs make test"]
fn a_sweep_of_a_thousand_bindings_is_one_listing() {
    let aws = FakeAws::with_groups(3000);
    let cluster = Cluster::with_crd(Crd::New);
    let store = |manifest: Value, group: &str| {
        cluster
            .create(&merged(
                &manifest,
                json!({"spec": {"targetGroupARN": aws.arn(group)}}),
            ))
            .admitted()
    };
    for name in (0..1000).map(|index| group_name(index * 3)) {
        store(by_name(&name, &name), &name);
    }
    let calls_of_a_sweep = |current: u32| {
        let mut command = arnhook::command(&aws.url);
        command.env("KUBECONFIG", &cluster.kubeconfig);
        let args = [
            "--watch",
            "--watch-interval=5s",
            "--aws-rate=200",
            "--lease",
            &format!("lease-{current}"),
        ];
        let watcher = Arnhook::with_files(command, &cluster.certs, free_port(), &args);
        counts_become(&watcher, [current, 0, 0, 0]);
        // Calls are counted from one sweep's end, which is well before the next begins.
        watcher.let_sweeps_pass("bindings", 0);
        let before = watcher.metric("arnhook_sweeps_total", &[]);
        aws.take_calls();
        watcher.let_sweeps_pass("bindings", 0);
        let sweeps = watcher.metric("arnhook_sweeps_total", &[]) - before;
        aws.take_calls().len() / sweeps as usize
    };
    assert!((1..=8).contains(&calls_of_a_sweep(1000)));
    for name in (0..200).map(|index| group_name(index * 3 + 1)) {
        store(by_tags(&name, &format!("app={name},env=prod")), &name);
    }
    // One call reads the stalest tags again, and one is a page of the tagging API.
    assert!((1..=8 + 1 + 1).contains(&calls_of_a_sweep(1200)));
}

/// A cluster that holds `bindings` as they are, and a watcher over it.
fn watching(
    aws: &FakeAws,
    bindings: impl Iterator<Item = Value>,
    args: &[&str],
) -> (Cluster, Arnhook) {
    let cluster = Cluster::with_crd(Crd::New);
    cluster.create_all(bindings);
    let mut command = arnhook::command(&aws.url);
    command.env("KUBECONFIG", &cluster.kubeconfig);
    let watcher = Arnhook::with_files(
        command,
        &cluster.certs,
        free_port(),
        &[&["--watch"], args].concat(),
    );
    (cluster, watcher)
}

#[test]
#[ignore = "needs make test"]
fn each_of_two_hundred_roles_is_assumed_once() {
    let aws = FakeAws::start();
    let binding = |index: usize| {
        let account = format!("{:012}", 111_100_000_000 + index);
        let spec = json!({"targetGroupARN": aws.add_in(&account, "web", &[]), "iamRoleArnToAssume": aws.trust(&account, None)});
        binding(&group_name(index), json!({}), spec)
    };
    let (_cluster, watcher) = watching(&aws, (0..200).map(binding), &["--watch-interval=3s"]);
    counts_become(&watcher, [200, 0, 0, 0]);
    watcher.let_sweeps_pass("bindings", 400);
    assert_eq!(aws.count("AssumeRole"), 200);
}

#[test]
#[ignore = "needs make test"]
fn more_changes_than_admissions_could_queue_are_all_confirmed() {
    let aws = FakeAws::with_groups(1);
    let dead = |index| {
        by_arn(
            &group_name(index),
            &aws.arn("svc-0000")
                .replace("svc-0000", &format!("gone-{index}")),
        )
    };
    let (_cluster, watcher) = watching(&aws, (0..8300).map(dead), &[]);
    counts_become(&watcher, [0, 0, 8300, 0]);
    assert!(aws.count("DescribeTargetGroups") <= 2);
}

#[test]
#[ignore = "needs make test"]
fn a_retag_is_noticed_though_a_sweep_reads_only_some_tags_and_the_tagging_api_never_shows_it() {
    let aws = FakeAws::with_groups(200);
    let binding = |name: String| {
        merged(
            &by_tags(&name, &format!("app={name}")),
            json!({"spec": {"targetGroupARN": aws.arn(&name)}}),
        )
    };
    let (_cluster, watcher) = watching(&aws, (0..200).map(group_name).map(binding), &WATCH[1..]);
    counts_become(&watcher, [200, 0, 0, 0]);
    aws.change("svc-0199", |group| group.tags.clear());
    counts_become(&watcher, [199, 0, 1, 0]);
}

#[test]
#[ignore = "needs make test"]
fn a_binding_api_that_may_not_be_listed_holds_up_no_other() {
    let aws = FakeAws::with_groups(1);
    let world = World::unregistered(&aws);
    world.install_auto_mode();
    let release = Release::install(
        &world,
        Helm::V4,
        "arnhook",
        &json!({"watch": {"interval": "200ms"}}),
    );
    let role = world
        .kubectl(&["get", "clusterrole", "arnhook", "-o", "json"])
        .ok();
    let role: Value =
        serde_json::from_str(&role.replace("eks.amazonaws.com", "example.com")).unwrap();
    world.kubectl_on(&["replace"], &role).ok();
    let balancer = release.service();
    let replicas = release.run(&balancer, 1);
    world.create(&by_name("web", "svc-0000")).admitted();
    aws.delete("svc-0000");
    wait_for_event(&world, "web", "TargetGroupMissing", &[]);
    assert_has(
        &replicas[0].process.log(),
        &["could not watch", "eks.amazonaws.com"],
    );
    until("sweeps are reported", || {
        replicas[0].metric("arnhook_last_sweep_timestamp_seconds", &[]) > 0.0
    });
}

#[test]
#[ignore = "needs make test"]
fn a_sweep_that_is_late_for_lack_of_budget_is_logged() {
    let aws = FakeAws::with_groups(1000);
    let world = World::on_fake(
        &aws,
        &[
            "--watch",
            "--watch-interval=200ms",
            "--aws-rate=4",
            "--aws-burst=1",
        ],
    );
    world.create(&by_name("web", "svc-0000")).admitted();
    world
        .server()
        .process
        .log_with(1, "wait for the budget of AWS calls");
}

#[test]
#[ignore = "needs make test"]
fn large_objects_that_do_not_use_arnhook_take_little_of_the_leaders_memory() {
    use crate::rig::features::references::{by_domains, ingress};
    let aws = FakeAws::start();
    aws.add_certificate("a.com");
    let mut world = World::on_fake(&aws, &[]);
    world
        .create(&by_domains(&ingress("watched"), "a.com"))
        .admitted();
    let mut peak = || {
        world.start(&[
            "--watch",
            "--watch-interval=200ms",
            &format!("--lease=lease-{}", fastrand::u32(..)),
        ]);
        until("it has listed the Ingresses", || {
            world.server().metric("arnhook_references", &["Current"]) == 1.0
        });
        let peak = world.server().process.megabytes("VmHWM");
        let path = json!({"path": "/", "pathType": "Prefix", "backend": {"service": {"name": "web", "port": {"number": 80}}}});
        let spec = json!({"spec": {"rules": vec![json!({"http": {"paths": [path]}}); 600]}});
        world.create_all((0..100).map(|_| {
            merged(
                &ingress(&format!("large-{}", fastrand::u64(..))),
                spec.clone(),
            )
        }));
        peak
    };
    let (without, with) = (peak(), peak());
    assert!(with - without < 30.0, "{without} MB, and then {with} MB");
}
