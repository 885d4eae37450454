//! Lookups by tags, and watching bindings by tags, among 3,000 groups.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::installed::{Installed, bound, call_rate};
use crate::rig::arnhook::Direct;
use crate::rig::aws::fake::{FakeAws, Fault, group_name};
use crate::rig::{by_tags, merged, until_within};
use crate::webhook_alone::{ONE_REPLICA, at_once, http1};
use crate::{aws, report};

const MINUTE: Duration = Duration::from_secs(60);
/// Long enough for a replica's burst to come back.
const QUIET: Duration = Duration::from_secs(8);

fn binding(index: usize) -> Value {
    let name = group_name(index);
    by_tags(&name, &format!("app={name},env=prod"))
}

fn one_lookup(aws: &FakeAws, webhook: &Direct, work: &str) {
    report(
        work,
        at_once(aws, webhook, &[http1(webhook)], &[binding(2999)]),
    );
    std::thread::sleep(QUIET);
}

pub fn lookups() {
    let aws = aws();
    let webhook = Direct::start(&aws.url, ONE_REPLICA);
    one_lookup(&aws, &webhook, "a cold replica's first lookup by tags");
    one_lookup(&aws, &webhook, "its next");
    let bindings: Vec<Value> = (0..200).map(|index| binding(index * 15)).collect();
    report(
        "200 different tag selectors at once",
        at_once(&aws, &webhook, &[http1(&webhook)], &bindings),
    );
    std::thread::sleep(QUIET);
    aws.state().forbidden_actions.insert("GetResources");
    one_lookup(&aws, &webhook, "a lookup with the tagging API denied");
    aws.state().forbidden_actions.clear();
    aws.state().tagging_fault = Some(Fault::Hang);
    one_lookup(&aws, &webhook, "a lookup with the tagging API hanging");
}

/// The seconds that the replica which watches takes to admit a binding by tags.
fn admission(installed: &Installed) -> f64 {
    let watcher = installed
        .replicas
        .iter()
        .find(|replica| replica.metric("arnhook_bindings", &[]) > 0.0)
        .unwrap();
    let began = Instant::now();
    installed.admit(watcher, &binding(2999));
    began.elapsed().as_secs_f64()
}

fn three_thousand() {
    let aws = aws();
    let installed = Installed::new(
        &aws,
        &json!({}),
        (0..3000).map(|index| bound(&aws, &binding(index), &group_name(index))),
    );
    let took = installed.wait_until_current(3000).as_secs_f64();
    std::thread::sleep(MINUTE / 4);
    let rate = call_rate(&aws, MINUTE * 2);
    report(
        "3,000 bindings by tags",
        format!("all Current after {took:.0} s, then {rate:.2} AWS calls a second"),
    );

    let swept_at = || installed.metric("arnhook_last_sweep_timestamp_seconds", &[]);
    let last = swept_at();
    until_within(MINUTE, "a sweep ends", || swept_at() > last);
    std::thread::sleep(QUIET);
    let quiet = admission(&installed);
    for name in (0..200).map(group_name) {
        aws.add_in_service(&format!("new-{name}"), &[("app", &name), ("env", "prod")]);
        aws.delete(&name);
    }
    let (last, replaced) = (swept_at(), || {
        installed.metric("arnhook_bindings", &["Replaced"])
    });
    // Its listing and the first reads have by then taken all that background work may have.
    aws.take_calls();
    until_within(MINUTE, "it has listed the groups", || {
        aws.count("DescribeTags") > 0
    });
    let mut busy = Vec::new();
    while swept_at() == last {
        busy.push(format!("{:.1}", admission(&installed)));
        std::thread::sleep(QUIET);
    }
    report(
        "200 of them replaced",
        format!("{} noticed in the next sweep", replaced()),
    );
    report(
        "an admission while they are confirmed",
        format!("{} s, against {quiet:.1} s when quiet", busy.join(", ")),
    );
}

fn ten_thousand() {
    let aws = aws();
    let shared = |index: usize| {
        let changes = json!({"metadata": {"name": format!("b{index}")}, "spec": {"multiClusterTargetGroup": true}});
        merged(
            &bound(&aws, &binding(index % 3000), &group_name(index % 3000)),
            changes,
        )
    };
    let installed = Installed::new(&aws, &json!({}), (0..10_000).map(shared));
    installed.wait_until_current(10_000);
    std::thread::sleep(MINUTE * 2);
    let peak = installed.peak_megabytes();
    report(
        "10,000 watched bindings by tags",
        format!("peak {peak:.0} MB"),
    );
}

/// Side by side, as they mostly wait.
pub fn watching() {
    std::thread::scope(|scope| {
        scope.spawn(three_thousand);
        scope.spawn(ten_thousand);
    });
}
