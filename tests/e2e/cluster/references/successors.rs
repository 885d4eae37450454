//! Following leaves a working certificate only for its successor.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde_json::{Value, json};

use crate::rig::aws::fake::FakeAws;
use crate::rig::features::rebinding::wait_for_event;
use crate::rig::features::references::{count_becomes, *};
use crate::rig::process::run;
use crate::rig::world::World;
use crate::rig::{assert_has, until};

const FOLLOW: &[&str] = &["--follow", "--watch-interval=200ms", "--aws-rate=500"];

fn row_of(world: &World, name: &str) -> Value {
    let status = run(world.arnhook_command().args(["status", "-o", "json"])).json();
    let mut rows = status["references"].as_array().unwrap().iter();
    rows.find(|row| row["name"] == name).unwrap().clone()
}

#[test]
#[ignore = "needs make test"]
fn a_strangers_certificate_moves_nothing_and_status_says_that_a_lookup_would_take_it() {
    let aws = FakeAws::start();
    let world = World::on_fake(&aws, FOLLOW);
    let cases = [
        ("test", "shop.a.com", "*.a.com", "shop.a.com"),
        ("staging", "b.com", "b.com", "staging.b.com,b.com"),
    ]
    .map(|(name, domain, ours, theirs)| {
        aws.add_certificate(ours);
        let stored = world.create(&by_domains(&ingress(name), domain)).admitted();
        (name, stored, aws.add_certificate(theirs))
    });
    world.server().let_sweeps_pass("references", 4);
    count_becomes(world.server(), &["Current"], 2.0);
    for (name, stored, stranger) in cases {
        assert_eq!(world.get(&stored), stored);
        let row = row_of(&world, name);
        assert_eq!(row["state"], "Current");
        let reason = row["reason"].as_str().unwrap();
        assert_has(reason, &["A full lookup would give", &stranger]);
        world.run_command_in(reason);
        assert_eq!(certificates_of(&world.get(&stored)), stranger);
    }
}

#[test]
#[ignore = "needs make test"]
fn a_successor_that_drops_a_host_or_expires_tomorrow_is_deferred_with_nothing_written() {
    let aws = FakeAws::start();
    let world = World::on_fake(&aws, FOLLOW);
    let _ = ["a.com,www.a.com", "b.com"].map(|names| aws.add_certificate(names));
    let stored = [
        serving(
            &by_domains(&ingress("host"), "a.com"),
            &["a.com", "www.a.com"],
        ),
        by_domains(&service("expiry"), "b.com"),
    ]
    .map(|object| world.create(&object).admitted());
    aws.add_certificate("a.com");
    let tomorrow = SystemTime::now() + Duration::from_hours(24);
    aws.add_certificate_with("b.com", |certificate| {
        certificate.not_after = tomorrow.duration_since(UNIX_EPOCH).unwrap().as_secs()
    });
    wait_for_event(
        &world,
        "host",
        "FollowDeferred",
        &["\"www.a.com\" would lose"],
    );
    let date = humantime::format_rfc3339_seconds(tomorrow).to_string();
    wait_for_event(&world, "expiry", "FollowDeferred", &[&date]);
    world.server().let_sweeps_pass("references", 4);
    count_becomes(world.server(), &["Replaced"], 2.0);
    for object in &stored {
        assert_eq!(world.get(object), *object);
    }

    let whole = aws.add_certificate("a.com,www.a.com");
    until("it has followed", || {
        certificates_of(&world.get(&stored[0])) == whole
    });
}

#[test]
#[ignore = "needs make test"]
fn retiring_a_certificate_moves_to_another_key_type_or_to_a_wildcard() {
    let aws = FakeAws::start();
    let world = World::on_fake(&aws, FOLLOW);
    for (name, names, key) in [
        ("a", "shop.a.com", "EC_prime256v1"),
        ("b", "*.b.com", "RSA_2048"),
    ] {
        let domain = format!("shop.{name}.com");
        let old = aws.add_certificate(&domain);
        let stored = world
            .create(&by_domains(&ingress(name), &domain))
            .admitted();
        let new = aws.add_certificate_with(names, |certificate| certificate.key = key);
        world.server().let_sweeps_pass("references", 4);
        assert_eq!(certificates_of(&world.get(&stored)), old);
        aws.tag_certificate(&old, RETIRED, "true");
        until("it has followed", || {
            certificates_of(&world.get(&stored)) == new
        });
    }
}

#[test]
#[ignore = "needs make test"]
fn tags_are_remembered_between_sweeps_and_a_retag_is_still_noticed() {
    const COUNT: usize = 30;
    let aws = FakeAws::start();
    let world = World::on_fake(&aws, FOLLOW);
    let tagged = |domain: &str, env: &str| {
        aws.add_certificate_with(domain, |certificate| {
            certificate.tags = [("env".into(), env.into())].into()
        })
    };
    let objects: Vec<Value> = (0..COUNT)
        .map(|index| {
            let domain = format!("d{index}.com");
            tagged(&domain, "prod");
            let object = by_domains(&ingress(&format!("i{index}")), &domain);
            world
                .create(&annotated(&object, json!({CERTIFICATE_TAGS: "env=prod"})))
                .admitted()
        })
        .collect();
    count_becomes(world.server(), &["Current"], COUNT as f64);
    aws.take_calls();
    let other_stacks = tagged("d0.com", "dev");
    world.server().let_sweeps_pass("references", 4);
    assert!(
        aws.count("ListTagsForCertificate") <= COUNT,
        "{:?}",
        aws.take_calls()
    );
    assert_eq!(world.get(&objects[0]), objects[0]);
    aws.tag_certificate(&other_stacks, "env", "prod");
    until("it has followed", || {
        certificates_of(&world.get(&objects[0])) == other_stacks
    });
}
