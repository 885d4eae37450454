//! What one namespace's mistakes and large objects cost the watcher and the controller.

use std::time::{Duration, Instant};

use futures::future::join_all;
use serde_json::{Value, json};

use crate::installed::{Installed, bound};
use crate::rig::arnhook::{post, review};
use crate::rig::aws::fake::group_name;
use crate::rig::features::rebinding::opted_in;
use crate::rig::features::references::{annotated, configuration, ingress};
use crate::rig::world::World;
use crate::rig::{RUNTIME, arn_of, by_name, by_tags, in_namespace, merged, until};
use crate::{aws_with, report};

/// Sends `count` mistakes, one after each `pause`, to every replica.
fn send_mistakes(
    installed: &Installed,
    count: u32,
    pause: Duration,
    mistake: fn(u32) -> Value,
) -> tokio::task::JoinHandle<()> {
    let replicas: Vec<_> = installed
        .replicas
        .iter()
        .map(|replica| installed.straight_to(replica))
        .collect();
    RUNTIME.spawn(async move {
        let send = async |index: u32| {
            tokio::time::sleep(pause * index).await;
            let review = review(&in_namespace(&mistake(index), "careless"), None);
            join_all(
                replicas
                    .iter()
                    .map(|(client, url)| post(client, url, &review)),
            )
            .await;
        };
        join_all((0..count).map(send)).await;
    })
}

fn rebind_beside_failing_selectors() {
    const PATIENCE: Duration = Duration::from_secs(150);
    let aws = aws_with(1300);
    let (name, tags) = (group_name(0), format!("app={}", group_name(0)));
    let binding = opted_in(&bound(&aws, &by_tags(&name, &tags), &name));
    let installed = Installed::new(
        &aws,
        &json!({"rebind": {"enabled": true}}),
        [binding.clone()].into_iter(),
    );
    installed.wait_until_current(1);
    let mistakes = send_mistakes(&installed, 180, Duration::from_secs(1), |index| {
        by_tags("b", &format!("app=absent-{}", index % 5))
    });
    std::thread::sleep(Duration::from_secs(20));
    let new = aws.add_in_service("new", &[("app", &name)]);
    aws.delete(&name);
    let began = Instant::now();
    let is_rebound = || {
        installed
            .world
            .find(&binding)
            .is_some_and(|found| arn_of(&found) == new)
    };
    crate::rig::until_within(PATIENCE * 2, "it is rebound, or time is up", || {
        is_rebound() || began.elapsed() > PATIENCE
    });
    mistakes.abort();
    report(
        "a group replaced among 1,300, while another namespace retries five selectors by tags every 5 s",
        format!(
            "{} after {:.0} s",
            if is_rebound() {
                "rebound"
            } else {
                "not rebound"
            },
            began.elapsed().as_secs_f64()
        ),
    );
}

fn calls_for_misspelt_names(groups: usize) {
    let aws = aws_with(groups);
    let installed = Installed::without_controller(&aws, &json!({}));
    let mistakes = send_mistakes(&installed, 1000, Duration::from_millis(50), |index| {
        by_name("b", &format!("typo-{index}"))
    });
    let rate_over = |seconds: u64| {
        aws.take_calls();
        std::thread::sleep(Duration::from_secs(seconds));
        aws.count_elbv2() as f64 / seconds as f64
    };
    let (first, later) = (rate_over(10), rate_over(30));
    mistakes.abort();
    report(
        &format!("20 misspelt names a second at both replicas, among {groups}"),
        format!("{first:.1} ELBv2 calls a second for 10 s, and then {later:.1}, of AWS's 10"),
    );
}

/// Each object also has a copy of itself in an annotation, as `kubectl apply` leaves it.
fn peak_among(what: &str, object: impl Fn(String) -> Value) {
    let aws = aws_with(1);
    let world = World::unregistered(&aws);
    world.install_certificate_crds();
    world.create_all((0..100).map(|index| {
        let object = object(format!("large-{index}"));
        annotated(
            &object,
            json!({"kubectl.kubernetes.io/last-applied-configuration": object.to_string()}),
        )
    }));
    let installed = Installed::one_of_two(world, &json!({}));
    until("it has listed every kind", || {
        installed.metric("arnhook_last_sweep_timestamp_seconds", &[]) > 0.0
    });
    std::thread::sleep(Duration::from_secs(10));
    report(
        &format!("a leader starts among 100 {what}"),
        format!("peak {:.0} MB", installed.peak_megabytes()),
    );
}

fn large_objects() {
    fn many(item: impl Fn(usize) -> Value) -> Vec<Value> {
        (1..=600).map(item).collect()
    }
    peak_among("Ingresses of 600 rules", |name| {
        let path = json!({"path": "/", "pathType": "Prefix", "backend": {"service": {"name": "web", "port": {"number": 80}}}});
        let rules = many(
            |index| json!({"host": format!("h{index}.example.com"), "http": {"paths": [path]}}),
        );
        merged(&ingress(&name), json!({"spec": {"rules": rules}}))
    });
    peak_among("Services of 600 ports", |name| {
        let ports = many(|index| json!({"name": format!("p{index}"), "port": index}));
        merged(
            &crate::rig::features::references::service(&name),
            json!({"spec": {"ports": ports}}),
        )
    });
    peak_among("LoadBalancerConfigurations of 600 listeners", |name| {
        let listeners = many(|index| json!({"protocolPort": format!("HTTP:{index}")}));
        merged(
            &configuration(&name),
            json!({"spec": {"listenerConfigurations": listeners}}),
        )
    });
    peak_among("bindings of 600 rules", |name| {
        let rules = many(
            |index| json!({"from": [{"ipBlock": {"cidr": "10.0.0.0/8"}}], "ports": [{"port": index}]}),
        );
        let arn =
            format!("arn:aws:elasticloadbalancing:us-east-1:123456789012:targetgroup/{name}/01");
        crate::rig::binding(
            &name,
            json!({}),
            json!({"targetGroupARN": arn, "networking": {"ingress": rules}}),
        )
    });
}

/// Side by side, as they mostly wait.
pub fn all() {
    std::thread::scope(|scope| {
        scope.spawn(rebind_beside_failing_selectors);
        scope.spawn(|| calls_for_misspelt_names(300));
        scope.spawn(|| calls_for_misspelt_names(3000));
        scope.spawn(large_objects);
    });
}
