//! From a listener's move until the new binding exists.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::installed::{Installed, bound, call_rate};
use crate::rig::arnhook::Arnhook;
use crate::rig::aws::fake::{FakeAws, Target, group_name};
use crate::rig::features::rebinding::{opted_in, set_endpoint};
use crate::rig::{arn_of, by_name, by_tags, until_within};
use crate::{aws_with, report};

const BINDINGS: usize = 200;
/// Terraform's steps are seconds apart.
const STEP: Duration = Duration::from_secs(2);
const MINUTE: Duration = Duration::from_secs(60);

fn install(groups: usize, opt_in: bool) -> (FakeAws, Installed) {
    let aws = aws_with(groups);
    let binding = |name: String| {
        let manifest = bound(
            &aws,
            &by_tags(&name, &format!("app={name},env=prod")),
            &name,
        );
        if opt_in {
            opted_in(&manifest)
        } else {
            manifest
        }
    };
    let values = json!({"rebind": {"enabled": true}});
    let installed = Installed::new(&aws, &values, (0..BINDINGS).map(group_name).map(binding));
    installed.wait_until_current(BINDINGS);
    (aws, installed)
}

/// Replaces the group of each of `apps`, and returns the seconds until the last binding has followed.
fn replace(aws: &FakeAws, installed: &Installed, apps: &[String], destroys: bool) -> f64 {
    let names = |app: &String| {
        let state = aws.state();
        let old = state
            .groups
            .iter()
            .find(|group| group.tags.get("app") == Some(app) && group.in_service);
        (
            old.unwrap().name.clone(),
            format!("{app}-{:06x}", fastrand::u32(..1 << 24)),
        )
    };
    let moves: Vec<(String, String)> = apps.iter().map(names).collect();
    let create = |(app, (_, new)): (&String, &(String, String))| {
        aws.add(new, &[("app", app), ("env", "prod")])
    };
    let arns: HashSet<String> = apps.iter().zip(&moves).map(create).collect();
    std::thread::sleep(STEP);
    moves
        .iter()
        .for_each(|(old, new)| aws.move_listener(old, new));
    let moved = Instant::now();
    std::thread::scope(|scope| {
        scope.spawn(|| {
            std::thread::sleep(STEP);
            moves
                .iter()
                .filter(|_| destroys)
                .for_each(|(old, _)| aws.delete(old));
        });
        until_within(MINUTE * 10, "all have followed", || {
            let stored = match apps {
                [app] => Vec::from_iter(installed.world.find(&by_tags(app, ""))),
                _ => installed
                    .world
                    .list("/apis/elbv2.k8s.aws/v1beta1/targetgroupbindings"),
            };
            stored
                .iter()
                .filter(|binding| arns.contains(arn_of(binding)))
                .count()
                == arns.len()
        });
        moved.elapsed().as_secs_f64()
    })
}

fn one_group(groups: usize) {
    let (aws, installed) = install(groups, true);
    let mut times = Vec::new();
    for _ in 0..4 {
        // Each replacement is about a minute after the last, and falls elsewhere between two looks.
        std::thread::sleep(MINUTE - Duration::from_millis(fastrand::u64(5000..15_000)));
        times.push(format!(
            "{:.1}",
            replace(&aws, &installed, &[group_name(0)], true)
        ));
    }
    report(
        &format!("one group replaced among {groups}, four times a minute apart"),
        format!("{} s", times.join(", ")),
    );
    std::thread::sleep(MINUTE / 4);
    report(
        &format!("nothing changes among {groups}"),
        format!("{:.2} AWS calls a second", call_rate(&aws, MINUTE * 2)),
    );
}

fn many_groups(destroys: bool) {
    let (aws, installed) = install(3000, true);
    std::thread::sleep(MINUTE / 4);
    aws.take_calls();
    let own_calls = |replica: &Arnhook| {
        [
            "DescribeTargetGroups",
            "DescribeTags",
            "DescribeTargetHealth",
        ]
        .map(|action| replica.metric("arnhook_aws_calls_total", &[action]) as u32)
    };
    let before = Vec::from_iter(installed.replicas.iter().map(own_calls));
    let seconds = replace(
        &aws,
        &installed,
        &Vec::from_iter((0..BINDINGS).map(group_name)),
        destroys,
    );
    let made = installed
        .replicas
        .iter()
        .zip(before)
        .map(|(replica, before)| {
            let now = own_calls(replica);
            [0, 1, 2].map(|action| now[action] - before[action])
        });
    report(
        &format!(
            "200 groups replaced at once among 3000, the old ones {}",
            if destroys { "destroyed" } else { "left" }
        ),
        format!(
            "{seconds:.0} s, {} AWS calls with the controller's, {:?} reads of groups, tags and targets by each replica",
            aws.take_calls().len(),
            Vec::from_iter(made)
        ),
    );
}

fn none_opted_in() {
    let (aws, _installed) = install(3000, false);
    std::thread::sleep(MINUTE / 4);
    report(
        "nothing changes, and none opted in",
        format!("{:.2} AWS calls a second", call_rate(&aws, MINUTE * 2)),
    );
}

/// These spend nearly all their time waiting, so they run side by side, each with its own cluster and AWS.
pub fn notice() {
    std::thread::scope(|scope| {
        scope.spawn(|| one_group(400));
        scope.spawn(|| one_group(3000));
        scope.spawn(none_opted_in);
    });
}

pub fn mass() {
    std::thread::scope(|scope| {
        scope.spawn(|| many_groups(true));
        scope.spawn(|| many_groups(false));
    });
}

/// Replaces `apps`' groups by ones that hold the pod, which has not passed its checks there.
fn replace_with_unchecked(aws: &FakeAws, installed: &Installed, apps: &[String]) -> Vec<String> {
    let replace = |app: &String| {
        let new = format!("{app}-new");
        aws.add_with(&new, |group| {
            group.tags = [("app".into(), app.clone()), ("env".into(), "prod".into())].into();
            group.targets = vec![Target {
                state: "initial",
                ..Target::healthy("10.0.0.1")
            }];
        });
        aws.move_listener(app, &new);
        aws.delete(app);
        new
    };
    let groups = apps.iter().map(replace).collect();
    let began = Instant::now();
    until_within(MINUTE * 6, "all wait, or five minutes have passed", || {
        installed.metric("arnhook_bindings", &["Waiting"]) == apps.len() as f64
            || began.elapsed() > MINUTE * 5
    });
    groups
}

pub fn waiting() {
    let aws = aws_with(3000);
    let binding = |name: String| {
        opted_in(&bound(
            &aws,
            &by_tags(&name, &format!("app={name},env=prod")),
            &name,
        ))
    };
    let values = json!({"rebind": {"enabled": true, "wait": "20m"}});
    let installed = Installed::new(
        &aws,
        &values,
        (0..BINDINGS + 4).map(group_name).map(binding),
    );
    installed.wait_until_current(BINDINGS + 4);
    set_endpoint(&installed.world, "10.0.0.1");
    let admit = |binding: &Value| {
        let began = Instant::now();
        installed.world.dry_run(binding).admitted();
        began.elapsed().as_secs_f64()
    };
    // So that both replicas have read the tags.
    (0..4).for_each(|_| {
        drop(
            installed
                .world
                .dry_run(&by_tags("warm", &format!("app={}", group_name(2999)))),
        )
    });
    let follow = |index: usize| {
        let app = group_name(BINDINGS + index);
        let new = replace_with_unchecked(&aws, &installed, std::slice::from_ref(&app)).remove(0);
        std::thread::sleep(Duration::from_millis(fastrand::u64(10_000..12_000)));
        aws.change(&new, |group| group.targets[0].state = "healthy");
        let passed = Instant::now();
        until_within(MINUTE, "it has followed", || {
            installed
                .world
                .find(&by_tags(&app, ""))
                .is_some_and(|found| arn_of(&found) == aws.arn(&new))
        });
        format!("{:.1}", passed.elapsed().as_secs_f64())
    };
    report(
        "from the last health check to the new binding, among 3000",
        format!("{} s", Vec::from_iter((0..4).map(follow)).join(", ")),
    );

    replace_with_unchecked(
        &aws,
        &installed,
        &Vec::from_iter((0..BINDINGS).map(group_name)),
    );
    let mut times = Vec::from_iter((0..40).map(|index| {
        std::thread::sleep(Duration::from_secs(1));
        admit(&by_name("probe", &group_name(1000 + index)))
    }));
    times.sort_by(f64::total_cmp);
    report(
        &format!(
            "40 admissions by name, one a second, while {} of 200 rebinds wait",
            installed.metric("arnhook_bindings", &["Waiting"])
        ),
        format!(
            "all admitted, median {:.2} s, worst {:.2} s",
            times[20], times[39]
        ),
    );
}
