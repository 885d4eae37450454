//! A fleet-wide deploy through a real API server and the real controller, with and without arnhook.

use std::time::{Duration, Instant};

use futures::StreamExt;
use serde_json::{Value, json};

use crate::installed::Installed;
use crate::rig::cluster::{Cluster, Crd, reply};
use crate::rig::fake_aws::{FakeAws, group_name};
use crate::rig::upstream::{self, Upstream};
use crate::rig::world::{World, controllers_crd};
use crate::rig::{RUNTIME, binding, by_tags};
use crate::{aws_with, report};

const WINDOW: Duration = Duration::from_secs(10);

fn by_field(name: &str) -> Value {
    binding(name, json!({}), json!({"targetGroupName": name}))
}

fn tagged(name: &str) -> Value {
    by_tags(name, &format!("app={name},env=prod"))
}

/// A new cluster and controller each time, as the controller's SDK remembers being throttled.
fn world(aws: &FakeAws) -> World {
    let cluster = Cluster::start();
    cluster.install_crd(&Crd::New.path());
    let upstream = Upstream::real(&cluster, &aws.url, "vpc-0a1b2c3d");
    World::new(cluster, upstream, &aws.url)
}

fn alone() -> usize {
    let aws = aws_with(3000);
    admitted_in_window(&aws, &world(&aws), by_field)
}

fn with_arnhook(groups: usize, manifest: fn(&str) -> Value) -> usize {
    let aws = aws_with(groups);
    let installed = Installed::on(world(&aws), &json!({}));
    installed
        .replicas
        .iter()
        .for_each(|replica| installed.admit(replica, &manifest("svc-0399")));
    // Until their bursts are back.
    std::thread::sleep(Duration::from_secs(6));
    admitted_in_window(&aws, &installed.world, manifest)
}

fn admitted_in_window(aws: &FakeAws, world: &World, manifest: fn(&str) -> Value) -> usize {
    aws.fill_bucket();
    let began = Instant::now();
    let requests =
        (0..300).map(|index| reply(world.dry_run_request(&manifest(&group_name(index)))));
    RUNTIME.block_on(async {
        let replies = futures::stream::iter(requests)
            .buffer_unordered(20)
            .take_until(tokio::time::sleep_until((began + WINDOW).into()));
        replies
            .filter(|reply| std::future::ready(reply.code == 200))
            .count()
            .await
    })
}

pub fn beside_upstream() {
    if upstream::controller().is_none() || controllers_crd() == Crd::Old {
        return report(
            "beside upstream",
            "not measured: set UPSTREAM_CONTROLLER to v2.11 or later".into(),
        );
    }
    let three_runs = |run: &dyn Fn() -> usize| {
        let mut counts = [run(), run(), run()];
        counts.sort_unstable();
        counts
    };
    let theirs = three_runs(&alone);
    report(
        "300 dry runs, 20 at a time: admitted in 10 s by the controller alone",
        format!("{theirs:?}"),
    );
    for (work, groups, manifest) in [
        ("by name among 3000", 3000, by_field as fn(&str) -> Value),
        ("by tags among 3000", 3000, tagged),
        ("by tags among 400", 400, tagged),
    ] {
        let ours = three_runs(&|| with_arnhook(groups, manifest));
        let ratio = ours[1] as f64 / theirs[1] as f64;
        report(
            &format!("the same with arnhook, {work}"),
            format!("{ours:?}: {ratio:.1} times, by the medians"),
        );
    }
}
