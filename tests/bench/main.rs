//! `make bench`. `docs/reference/performance.md` has the method and the figures.
//!
//! Words on the command line choose sections by name.

#[path = "../rig/mod.rs"]
mod rig;

mod check;
mod deploys;
mod installed;
mod neighbours;
mod overload;
mod references;
mod replacement;
mod scope;
mod status;
mod tags;
mod webhook_alone;

use std::time::Duration;

use self::rig::aws::fake::FakeAws;

fn aws() -> FakeAws {
    aws_with(3000)
}

/// Groups in service, 50 ms a call, and AWS's read bucket.
fn aws_with(groups: usize) -> FakeAws {
    let aws = FakeAws::with_groups(groups);
    aws.state()
        .groups
        .iter_mut()
        .for_each(|group| group.in_service = true);
    aws.state().latency = Duration::from_millis(50);
    aws.fill_bucket();
    aws
}

fn report(work: &str, measured: String) {
    println!("| {work} | {measured} |");
}

fn main() {
    rlimit::increase_nofile_limit(8192).unwrap();
    let wanted: Vec<String> = std::env::args()
        .skip(1)
        .filter(|arg| !arg.starts_with('-'))
        .collect();
    let sections: [(&str, fn()); _] = [
        ("start", webhook_alone::start),
        ("burst", webhook_alone::burst),
        ("scale", webhook_alone::scale),
        ("lone", webhook_alone::lone_lookup),
        ("rate", webhook_alone::rate),
        ("callers", webhook_alone::callers),
        ("million", webhook_alone::million),
        ("hostile", webhook_alone::hostile),
        ("fairness", overload::fairness),
        ("memory", overload::memory),
        ("accounts", overload::accounts),
        ("check", check::limits),
        ("offline", check::offline),
        ("plans", check::plans),
        ("suggest", check::suggest),
        ("status", status::page),
        ("tags", tags::lookups),
        ("scope", scope::lookups),
        ("watch", tags::watching),
        ("certificates", references::certificates),
        ("following", references::following),
        ("services", references::services),
        ("notice", replacement::notice),
        ("waiting", replacement::waiting),
        ("mass", replacement::mass),
        ("kubectl", deploys::kubectl),
        ("parallel", deploys::parallel),
        ("creates", deploys::creates),
        ("ingresses", deploys::ingresses),
        ("neighbours", neighbours::all),
    ];
    println!("| Work | Measured |\n|---|---|");
    for (name, section) in sections {
        if wanted.is_empty() || wanted.iter().any(|word| word == name) {
            section();
        }
    }
}
