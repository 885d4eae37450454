//! Lookups with a scope, in an account that three clusters share.

use std::time::{Duration, Instant};

use futures::future::join_all;
use serde_json::{Value, json};

use crate::installed::Installed;
use crate::rig::arnhook::Direct;
use crate::rig::aws::fake::{FakeAws, group_name};
use crate::rig::features::references::{by_domains, ingress};
use crate::rig::kubernetes::cluster::{collection, reply};
use crate::rig::{RUNTIME, by_name, by_tags, https};
use crate::webhook_alone::{ONE_REPLICA, at_once, http1};
use crate::{aws, report};

const CLUSTERS: [&str; 3] = ["blue", "green", "red"];
const SCOPE: &str = "--scope=env=prod,cluster=blue";

/// 1,000 applications, each with a group in every cluster, and five domains among 2,500 certificates likewise.
fn shared_account() -> FakeAws {
    let aws = aws();
    for (index, group) in aws.state().groups.iter_mut().enumerate() {
        group
            .tags
            .insert("app".into(), format!("app-{}", index / 3));
        group
            .tags
            .insert("cluster".into(), CLUSTERS[index % 3].into());
    }
    for index in 0..2500 {
        aws.add_certificate_with(&format!("d{}.example.com", index / 3), |certificate| {
            certificate.tags = [("cluster".into(), CLUSTERS[index % 3].into())].into()
        });
    }
    aws.catch_up_tagging();
    aws.limit_acm();
    aws
}

/// Without the controller, whose own calls would empty the bucket.
fn on_two_replicas(work: &str, scope: &Value, objects: &[Value]) {
    let aws = shared_account();
    let installed = Installed::without_controller(&aws, &json!({"scope": scope}));
    let world = &installed.world;
    let client = https(&world.certs.ca).http1_only().build().unwrap();
    let send = async |object: &Value| {
        let request = client.post(format!("{}{}?dryRun=All", world.url, collection(object)));
        reply(request.bearer_auth(&world.token).json(object))
            .await
            .code
    };
    aws.take_calls();
    let began = Instant::now();
    let codes = RUNTIME.block_on(join_all(objects.iter().map(send)));
    let admitted = codes.iter().filter(|code| **code == 200).count();
    let calls = format!(
        "{} ELBv2 calls, {} of them for tags, {} ACM calls",
        aws.count_elbv2(),
        aws.count("DescribeTags"),
        aws.count_acm()
    );
    report(
        work,
        format!(
            "{admitted} admitted, {calls}, {:.1} s",
            began.elapsed().as_secs_f64()
        ),
    );
}

pub fn lookups() {
    let scope = json!({"env": "prod", "cluster": "blue"});
    let names: Vec<Value> = (0..500)
        .map(|index| by_name(&format!("b{index}"), &group_name(index * 6)))
        .collect();
    on_two_replicas(
        "500 names at once on two replicas, without a scope",
        &json!({}),
        &names,
    );
    on_two_replicas("the same with one", &scope, &names);
    for (work, args) in [("without a scope", &[][..]), ("with one", &[SCOPE])] {
        let aws = shared_account();
        let webhook = Direct::start(&aws.url, &[ONE_REPLICA, args].concat());
        let measured = at_once(&aws, &webhook, &[http1(&webhook)], &names[..250]);
        report(
            &format!("one replica's 250 of them sent straight to it, {work}"),
            measured,
        );
    }
    let ingresses: Vec<Value> = (0..300)
        .map(|index| {
            by_domains(
                &ingress(&format!("i{index}")),
                &format!("d{}.example.com", index % 5),
            )
        })
        .collect();
    on_two_replicas(
        "300 Ingresses that share five certificates, on two replicas",
        &scope,
        &ingresses,
    );

    let aws = shared_account();
    let webhook = Direct::start(&aws.url, &[ONE_REPLICA, &[SCOPE]].concat());
    let tagged = |index: usize| by_tags("b", &format!("app=app-{}", index * 5));
    for (work, objects) in [
        ("a first lookup by tags with a scope", vec![tagged(0)]),
        ("the next", vec![tagged(1)]),
        (
            "200 selectors at once that three clusters' groups carry",
            (0..200).map(tagged).collect(),
        ),
        ("the 300 Ingresses on one replica", ingresses),
    ] {
        report(work, at_once(&aws, &webhook, &[http1(&webhook)], &objects));
        std::thread::sleep(Duration::from_secs(8));
    }
}
