//! With a real API server, and with the real controller beside arnhook.

use std::time::{Duration, Instant};

use futures::StreamExt;
use serde_json::{Value, json};

use crate::rig::arnhook::{self, Arnhook};
use crate::rig::cluster::{Cluster, Crd, reply};
use crate::rig::fake_aws::{FakeAws, group_name};
use crate::rig::process::free_port;
use crate::rig::upstream::{self, Upstream};
use crate::rig::world::{World, controllers_crd};
use crate::rig::{RUNTIME, binding, by_name, merged, until};
use crate::{aws, report};

const WINDOW: Duration = Duration::from_secs(10);

pub fn sweep() {
    let (aws, cluster) = (aws(), Cluster::start());
    cluster.install_crd(&Crd::New.path());
    for name in (0..1000).map(|index| group_name(index * 3)) {
        cluster.create(&merged(&by_name(&name, &name), json!({"spec": {"targetGroupARN": aws.arn(&name)}}))).admitted();
    }
    let mut command = arnhook::command(&aws.url);
    command.env("KUBECONFIG", &cluster.kubeconfig);
    let watcher = Arnhook::with_files(command, &cluster.certs, free_port(), &["--watch"]);
    until("it has swept", || watcher.metric("arnhook_bindings", &["Current"]) == 1000.0);
    let (calls, peak) = (aws.count("DescribeTargetGroups"), watcher.process.megabytes("VmHWM"));
    report("a sweep of 1,000 named bindings", format!("{calls} ELBv2 calls, peak {peak:.0} MB"));
}

/// A new cluster and controller each time, as the controller's SDK remembers being throttled.
fn measure(with_arnhook: bool, manifest: impl Fn(&str) -> Value) -> (usize, usize) {
    let (aws, cluster) = (aws(), Cluster::start());
    cluster.install_crd(&Crd::New.path());
    let upstream = Upstream::real(&cluster, &aws.url, "vpc-0a1b2c3d");
    let world = World::new(cluster, upstream, &aws.url);
    let world = if with_arnhook { world.registered(&[]) } else { world };
    until("it has asked who it is", || !with_arnhook || aws.count("GetCallerIdentity") > 0);
    aws.take_calls();
    world.dry_run(&manifest("svc-2999")).admitted();
    let calls_for_one = aws.take_calls().len();
    (calls_for_one, admitted_in_window(&aws, &world, manifest))
}

fn admitted_in_window(aws: &FakeAws, world: &World, manifest: impl Fn(&str) -> Value) -> usize {
    aws.fill_bucket();
    let began = Instant::now();
    let requests = (0..300).map(|index| reply(world.dry_run_request(&manifest(&group_name(index * 10)))));
    RUNTIME.block_on(async {
        let replies = futures::stream::iter(requests)
            .buffer_unordered(20)
            .take_until(tokio::time::sleep_until((began + WINDOW).into()));
        replies.filter(|reply| std::future::ready(reply.code == 200)).count().await
    })
}

pub fn beside_upstream() {
    if upstream::controller().is_none() || controllers_crd() == Crd::Old {
        return report("beside upstream", "not measured: set UPSTREAM_CONTROLLER to v2.11 or later".into());
    }
    let by_field = |name: &str| binding(name, json!({}), json!({"targetGroupName": name}));
    let runs: Vec<_> = (0..3).map(|_| (measure(true, by_field), measure(false, by_field))).collect();
    let ((ours, _), (theirs, _)) = runs[0];
    report(
        "one binding by name, through the API server and the controller",
        format!("{ours} AWS calls, against {theirs} for upstream alone"),
    );
    let describe = |((_, ours), (_, theirs)): &((usize, usize), (usize, usize))| {
        format!("{ours} against {theirs} ({:.1} times)", *ours as f64 / *theirs as f64)
    };
    report(
        "300 dry runs, 20 at a time: admitted in 10 s, in three runs",
        runs.iter().map(describe).collect::<Vec<_>>().join(", "),
    );
}
