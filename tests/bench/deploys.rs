//! Deploys through a real API server and the real controller, with and without arnhook.

use std::time::{Duration, Instant};

use futures::StreamExt;
use serde_json::{Value, json};

use crate::installed::Installed;
use crate::rig::aws::fake::{FakeAws, SECURITY_GROUP, group_name};
use crate::rig::controller::webhooks::{self, Controller};
use crate::rig::features::references::{
    ALLOW_FROM, annotated, by_domains, ingress, rule, service, with_networking,
};
use crate::rig::kubernetes::cluster::{Cluster, Crd, Helm, reply};
use crate::rig::world::{World, controllers_crd};
use crate::rig::{RUNTIME, binding, by_name, by_tags, merged};
use crate::{aws_with, report};

const WINDOW: Duration = Duration::from_secs(10);
/// After this long, a replica's burst is back and it has nothing left to reuse.
const QUIET: Duration = Duration::from_secs(11);
const LOAD_BALANCERS: [&str; 10] = ["a", "b", "c", "d", "e", "f", "g", "h", "i", "j"];

#[derive(Clone, Copy)]
struct Case {
    name: &'static str,
    manifest: fn(&str) -> Value,
    groups: usize,
    load_balancers: usize,
    /// `None` for the controller alone.
    has_scope: Option<bool>,
}

const ALONE: Case = Case {
    name: "the controller alone, by name",
    manifest: |name| {
        with_networking(
            &binding(name, json!({}), json!({"targetGroupName": name})),
            &rule(&[SECURITY_GROUP], 8080),
        )
    },
    groups: 300,
    load_balancers: 1,
    has_scope: None,
};
const BY_NAME: Case = Case {
    name: "by name, no scope",
    manifest: |name| by_name(name, name),
    has_scope: Some(false),
    ..ALONE
};
const README: Case = Case {
    name: "the README's, with a scope",
    manifest: |name| {
        annotated(
            &by_tags(name, &format!("app={name}")),
            json!({ALLOW_FROM: "8080"}),
        )
    },
    has_scope: Some(true),
    ..ALONE
};
const TABLE: [Case; 7] = [
    ALONE,
    BY_NAME,
    Case {
        name: "by name, with a scope",
        has_scope: Some(true),
        ..BY_NAME
    },
    README,
    Case {
        groups: 3000,
        ..README
    },
    Case {
        name: "the README's, on 10 load balancers",
        groups: 1300,
        load_balancers: 10,
        ..README
    },
    Case {
        name: "by tags, no scope",
        manifest: |name| by_tags(name, &format!("app={name}")),
        ..BY_NAME
    },
];

enum Stage {
    Alone(World),
    WithArnhook(Installed),
}

impl Stage {
    fn world(&self) -> &World {
        match self {
            Self::Alone(world) => world,
            Self::WithArnhook(installed) => &installed.world,
        }
    }
}

fn scope() -> Value {
    json!({"scope": {"env": "prod", "cluster": "blue"}})
}

/// A new cluster and controller each time, as the controller's SDK remembers being throttled.
fn set_up(case: &Case) -> (FakeAws, Stage) {
    let aws = aws_with(case.groups);
    for (index, group) in aws.state().groups.iter_mut().enumerate() {
        group.tags.insert("cluster".into(), "blue".into());
        group.load_balancers = vec![LOAD_BALANCERS[index % case.load_balancers]];
    }
    aws.catch_up_tagging();
    let cluster = Cluster::with_crd(Crd::New);
    cluster
        .create(&merged(
            &service("web"),
            json!({"spec": {"ports": [{"port": 80}]}}),
        ))
        .admitted();
    let controller = Controller::real(&cluster, &aws.url, "vpc-0a1b2c3d");
    let world = World::new(cluster, controller, &aws.url);
    let Some(has_scope) = case.has_scope else {
        return (aws, Stage::Alone(world));
    };
    let installed = Installed::one_of_two(world, &if has_scope { scope() } else { json!({}) });
    installed
        .world
        .dry_run(&(case.manifest)(&group_name(299)))
        .admitted();
    (aws, Stage::WithArnhook(installed))
}

/// Reports a row for each case. `measure` gives a speed and its words, and the first case is the baseline.
fn compare(work: &str, cases: &[Case], measure: impl Fn(&World, &[Value]) -> (f64, String)) {
    let stages: Vec<(FakeAws, Stage)> = cases.iter().map(set_up).collect();
    std::thread::sleep(QUIET);
    let mut baseline = None;
    for (case, (aws, stage)) in cases.iter().zip(stages) {
        let manifests: Vec<Value> = (0..300)
            .map(|index| (case.manifest)(&group_name(index)))
            .collect();
        aws.fill_bucket();
        aws.take_calls();
        let (speed, words) = measure(stage.world(), &manifests);
        report(
            &format!("{work}: {}, among {}", case.name, case.groups),
            format!(
                "{words}, {} ELBv2 calls: {:.2} times",
                aws.count_elbv2(),
                speed / *baseline.get_or_insert(speed)
            ),
        );
    }
}

fn as_documents(objects: &[Value]) -> String {
    objects
        .iter()
        .map(|object| format!("---\n{object}\n"))
        .collect()
}

/// The speed is in objects a second.
fn apply(world: &World, flags: &[&str], objects: &[Value]) -> (f64, String) {
    let file = world.write("objects.yaml", &as_documents(objects));
    let began = Instant::now();
    let output = world.kubectl(&[&["apply", "-f", file.to_str().unwrap()], flags].concat());
    let (seconds, admitted) = (began.elapsed().as_secs_f64(), output.stdout.lines().count());
    (
        admitted as f64 / seconds,
        format!("{admitted} admitted in {seconds:.1} s"),
    )
}

fn helm_install(world: &World, objects: &[Value]) -> (f64, String) {
    let chart = tempfile::tempdir().unwrap();
    std::fs::create_dir(chart.path().join("templates")).unwrap();
    std::fs::write(
        chart.path().join("Chart.yaml"),
        "{apiVersion: v2, name: shop, version: 1.0.0}",
    )
    .unwrap();
    std::fs::write(
        chart.path().join("templates/all.yaml"),
        as_documents(objects),
    )
    .unwrap();
    let began = Instant::now();
    world.helm(
        Helm::V4,
        &["install", "shop", chart.path().to_str().unwrap()],
    );
    let seconds = began.elapsed().as_secs_f64();
    let stored = world
        .list("/apis/elbv2.k8s.aws/v1beta1/targetgroupbindings")
        .len();
    (
        stored as f64 / seconds,
        format!("{stored} stored in {seconds:.1} s"),
    )
}

fn twenty_at_a_time(world: &World, objects: &[Value]) -> (f64, String) {
    let end = Instant::now() + WINDOW;
    let requests = objects
        .iter()
        .map(|object| reply(world.dry_run_request(object)));
    let admitted = RUNTIME.block_on(async {
        let replies = futures::stream::iter(requests)
            .buffer_unordered(20)
            .take_until(tokio::time::sleep_until(end.into()));
        replies
            .filter(|reply| std::future::ready(reply.code == 200))
            .count()
            .await
    });
    (admitted as f64, format!("{admitted} admitted"))
}

fn has_controller() -> bool {
    let has_it = webhooks::controller().is_some() && controllers_crd() == Crd::New;
    if !has_it {
        report(
            "beside the controller",
            "not measured: set UPSTREAM_CONTROLLER to v2.11 or later".into(),
        );
    }
    has_it
}

pub fn kubectl() {
    if has_controller() {
        compare("60 dry runs in one kubectl apply", &TABLE, |world, all| {
            apply(world, &["--dry-run=server"], &all[..60])
        });
    }
}

pub fn parallel() {
    if has_controller() {
        compare("dry runs, 20 at a time for 10 s", &TABLE, twenty_at_a_time);
    }
}

pub fn creates() {
    if has_controller() {
        let cases = [
            ALONE,
            README,
            Case {
                groups: 3000,
                ..README
            },
        ];
        compare("60 creates in one kubectl apply", &cases, |world, all| {
            apply(world, &[], &all[..60])
        });
        compare("helm install of 30", &cases, |world, all| {
            helm_install(world, &all[..30])
        });
    }
}

/// The controller has no lookup of certificates at admission to compare with.
pub fn ingresses() {
    let set_up = |(certificates, has_scope): (usize, bool)| {
        let aws = aws_with(1);
        for index in 0..certificates {
            aws.add_certificate_with(&format!("d{index}.example.com"), |certificate| {
                certificate.tags = [("cluster".into(), "blue".into())].into()
            });
        }
        aws.limit_acm();
        let installed = Installed::one_of_two(
            World::unregistered(&aws),
            &if has_scope { scope() } else { json!({}) },
        );
        (certificates, has_scope, installed, aws)
    };
    let objects: Vec<Value> = (0..60)
        .map(|index| {
            by_domains(
                &ingress(&format!("i{index}")),
                &format!("d{index}.example.com"),
            )
        })
        .collect();
    for (certificates, has_scope, installed, aws) in
        [(100, false), (100, true), (2500, false), (2500, true)].map(set_up)
    {
        let (speed, words) = apply(&installed.world, &[], &objects);
        report(
            &format!(
                "60 Ingresses in one kubectl apply, among {certificates} certificates, {}",
                if has_scope {
                    "with a scope"
                } else {
                    "no scope"
                }
            ),
            format!(
                "{words}, {:.2} s each, {} ACM calls",
                1.0 / speed,
                aws.count_acm()
            ),
        );
    }
}
