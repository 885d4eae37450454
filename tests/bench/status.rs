//! How long someone on call waits for one binding's page.

use std::time::Instant;

use crate::installed::bound;
use crate::rig::aws::fake::group_name;
use crate::rig::kubernetes::cluster::{Cluster, Crd};
use crate::rig::process::run;
use crate::rig::{arnhook, assert_has, by_name, by_tags};
use crate::{aws_with, report};

const RUNS: usize = 3;

pub fn page() {
    for groups in [300, 3000] {
        let aws = aws_with(groups);
        let cluster = Cluster::with_crd(Crd::New);
        cluster.create_all(
            (0..groups / 3)
                .map(group_name)
                .map(|name| bound(&aws, &by_name(&name, &name), &name)),
        );
        for name in ["current", "replaced"] {
            aws.add_in_service(name, &[("page", name)]);
            let binding = by_tags(name, &format!("page={name}"));
            cluster.create(&bound(&aws, &binding, name)).admitted();
        }
        aws.catch_up_tagging();
        aws.add_in_service("successor", &[("page", "replaced")]);
        aws.move_listener("replaced", "successor");
        for (name, work, state) in [
            ("svc-0000", "by name", "Current"),
            ("current", "by tags", "Current"),
            ("replaced", "by tags", "Replaced"),
        ] {
            let measure = |_| {
                aws.fill_bucket();
                aws.take_calls();
                let began = Instant::now();
                let output = run(arnhook::command(&aws.url)
                    .env("KUBECONFIG", &cluster.kubeconfig)
                    .args(["status", name]));
                assert_has(&output.stdout, &[&format!("is {state}"), "TARGETS"]);
                (began.elapsed(), aws.count_elbv2())
            };
            let (slowest, calls) = (0..RUNS).map(measure).max().unwrap();
            report(
                &format!("status NAME among {groups} groups, {state} {work}"),
                format!(
                    "{:.1} s at worst of {RUNS}, {calls} ELBv2 calls",
                    slowest.as_secs_f64()
                ),
            );
        }
    }
}
