//! One namespace's mistakes beside another's lookups, and the loads that take the most memory.

use std::time::{Duration, Instant};

use futures::future::join_all;
use serde_json::{Value, json};

use crate::installed::Installed;
use crate::rig::arnhook::{Direct, post, review};
use crate::rig::aws::fake::{FakeAws, group_name};
use crate::rig::{ACCOUNT, RUNTIME, by_name, by_tags, https, in_namespace, merged, until_within};
use crate::webhook_alone::{ONE_REPLICA, http1};
use crate::{aws, aws_with, report};

const MINUTE: Duration = Duration::from_secs(60);

fn through(role: &str, external_id: &str, binding: &Value) -> Value {
    merged(
        binding,
        json!({"spec": {"iamRoleArnToAssume": role, "assumeRoleExternalId": external_id}}),
    )
}

fn tagged(index: usize) -> Value {
    by_tags("b", &format!("app={},env=prod", group_name(index)))
}

fn account(index: usize) -> String {
    format!("{:012}", 111_100_000_000 + index)
}

/// Gives another account the groups of ours, and returns a role there.
fn copy_groups(aws: &FakeAws, account: &str) -> String {
    aws.state().mirrors.insert(account.into());
    aws.trust(account, None)
}

/// Sends each after its delay, and returns its code and how long it took.
async fn send(
    webhook: &Direct,
    clients: &[reqwest::Client],
    objects: Vec<(Duration, Value)>,
) -> Vec<(u16, Duration)> {
    let url = webhook.arnhook.url("/mutate?timeout=10s");
    let send = async |((delay, object), client): ((Duration, Value), &reqwest::Client)| {
        tokio::time::sleep(delay).await;
        let began = Instant::now();
        let response = client.post(&url).json(&review(&object, None)).send().await;
        let code = match response {
            Ok(response) if response.status() == 200 => {
                let answer: Value = response.json().await.unwrap();
                answer["response"]["status"]["code"].as_u64().unwrap_or(200) as u16
            }
            response => response.map_or(0, |response| response.status().as_u16()),
        };
        (code, began.elapsed())
    };
    join_all(objects.into_iter().zip(clients.iter().cycle()).map(send)).await
}

fn for_a_minute(per_second: f64, object: impl Fn(usize) -> Value) -> Vec<(Duration, Value)> {
    let count = (MINUTE.as_secs_f64() * per_second) as usize;
    (0..count)
        .map(|index| {
            (
                Duration::from_secs_f64(index as f64 / per_second),
                object(index),
            )
        })
        .collect()
}

fn at_once(objects: impl Iterator<Item = Value>) -> Vec<(Duration, Value)> {
    objects.map(|object| (Duration::ZERO, object)).collect()
}

fn admitted(answers: &[(u16, Duration)]) -> String {
    let mut times: Vec<Duration> = answers.iter().map(|(_, took)| *took).collect();
    times.sort();
    let count = answers.iter().filter(|(code, _)| *code == 200).count();
    format!(
        "{count} of {} admitted, median {:.2} s",
        answers.len(),
        times[times.len() / 2].as_secs_f64()
    )
}

fn http2(webhook: &Direct, connections: usize) -> Vec<reqwest::Client> {
    (0..connections)
        .map(|_| {
            https(&webhook.certs.ca)
                .http2_prior_knowledge()
                .build()
                .unwrap()
        })
        .collect()
}

fn peak(webhook: &Direct) -> String {
    format!("peak {:.0} MB", webhook.arnhook.process.megabytes("VmHWM"))
}

fn beside(mistakes: &str, per_second: f64, mistake: fn(usize) -> Value, by_tags: bool) {
    let aws = aws();
    let webhook = Direct::start(&aws.url, ONE_REPLICA);
    webhook.create(&tagged(0)).admitted();
    let clients = [http1(&webhook)];
    let careless = for_a_minute(per_second, |index| {
        in_namespace(&mistake(index), "careless")
    });
    let (how, ordinary) = if by_tags {
        (
            "by tags, one in three seconds",
            for_a_minute(1.0 / 3.0, tagged),
        )
    } else {
        (
            "by name, one a second",
            for_a_minute(1.0, |index| by_name("b", &group_name(index))),
        )
    };
    let (_, answers) = RUNTIME.block_on(async {
        tokio::join!(
            send(&webhook, &clients, careless),
            send(&webhook, &clients, ordinary)
        )
    });
    report(
        &format!("lookups {how}, beside {per_second} {mistakes} a second"),
        admitted(&answers),
    );
}

/// Side by side, as they mostly wait.
pub fn fairness() {
    let misspelt = |index: usize| by_name("b", &format!("typo-{index}"));
    let refused = |index: usize| {
        through(
            &format!("arn:aws:iam::{ACCOUNT}:role/refused-{index}"),
            "",
            &by_name("b", "svc-0000"),
        )
    };
    std::thread::scope(|scope| {
        for by_tags in [false, true] {
            scope.spawn(move || beside("misspelt names", 2.0, misspelt, by_tags));
            scope.spawn(move || beside("misspelt names", 5.0, misspelt, by_tags));
            scope.spawn(move || beside("refused roles", 5.0, refused, by_tags));
        }
    });
    let aws = aws();
    let webhook = Direct::start(&aws.url, ONE_REPLICA);
    let role = copy_groups(&aws, &account(0));
    let objects = at_once(
        (0..200).map(|index| through(&role, &format!("id-{index}"), &by_name("b", "svc-0000"))),
    );
    let answers = RUNTIME.block_on(send(&webhook, &[http1(&webhook)], objects));
    let denied = |is_late: bool| {
        answers
            .iter()
            .filter(|(code, took)| *code != 200 && (took.as_secs() >= 2) == is_late)
            .count()
    };
    report(
        "200 lookups at once through different roles",
        format!(
            "{} denied at once and {} later; {}",
            denied(false),
            denied(true),
            admitted(&answers)
        ),
    );
}

/// With a budget that lets them all through quickly, as only what they keep counts here.
fn sessions() {
    let aws = aws();
    aws.state().drop_bucket();
    let webhook = Direct::start(&aws.url, &["--aws-rate=1000", "--aws-burst=1000"]);
    let role = copy_groups(&aws, &account(0));
    let session = |index: usize| {
        (
            Duration::from_millis(100) * index as u32,
            through(&role, &format!("id-{index}"), &tagged(index)),
        )
    };
    let answers = RUNTIME.block_on(send(
        &webhook,
        &[http1(&webhook)],
        (0..128).map(session).collect(),
    ));
    report(
        "lookups by tags through 128 sessions of one role",
        format!("{}, {}", admitted(&answers), peak(&webhook)),
    );
}

pub fn accounts() {
    const ACCOUNTS: usize = 100;
    let aws = aws();
    // Each account has a bucket of its own, which one replica does not empty.
    aws.state().drop_bucket();
    let arn = aws.arn("svc-0000");
    let binding = |index: usize| {
        let changes = json!({"metadata": {"name": format!("b{index}")}, "spec": {"targetGroupARN": arn.replace(ACCOUNT, &account(index))}});
        merged(
            &through(&copy_groups(&aws, &account(index)), "", &tagged(0)),
            changes,
        )
    };
    let installed = Installed::new(&aws, &json!({}), (0..ACCOUNTS).map(binding));
    let took = installed.wait_until_current(ACCOUNTS).as_secs_f64();
    until_within(MINUTE * 10, "each has been swept four times", || {
        installed.metric("arnhook_sweeps_total", &[]) >= (4 * ACCOUNTS) as f64
    });
    let peak = installed.peak_megabytes();
    report(
        "watching 100 accounts of 3,000 groups by tags",
        format!("all Current after {took:.0} s, peak {peak:.0} MB"),
    );
}

fn stalled_bodies() {
    let aws = aws_with(1);
    let webhook = Direct::start(&aws.url, ONE_REPLICA);
    let url = webhook.arnhook.url("/mutate");
    let clients = http2(&webhook, 200);
    let stall = |client: &reqwest::Client| {
        let body =
            reqwest::Body::wrap_stream(futures::stream::pending::<std::io::Result<Vec<u8>>>());
        let request = client.post(&url).body(body);
        RUNTIME.spawn(async move { request.send().await })
    };
    for client in &clients {
        RUNTIME.block_on(post(client, &url, &review(&by_name("b", ""), None)));
    }
    RUNTIME.block_on(join_all(clients.iter().cycle().take(200 * 250).map(stall)));
    let refused = webhook
        .arnhook
        .metric("arnhook_refused_requests_total", &["busy"]);
    report(
        "200 HTTP/2 connections of 250 stalled bodies",
        format!("{refused} refused with a 503, {}", peak(&webhook)),
    );
}

fn many_roles() {
    let aws = aws_with(1);
    let webhook = Direct::start(&aws.url, ONE_REPLICA);
    aws.state().is_paused = true;
    let objects = at_once(
        (0..12_000)
            .map(|index| through(&aws.trust(&account(index), None), "", &by_name("b", "web"))),
    );
    let answers = RUNTIME.block_on(send(&webhook, &http2(&webhook, 120), objects));
    let refused = answers.iter().filter(|(code, _)| *code == 503).count();
    report(
        "12,000 reviews at once, each with its own role, while STS hangs",
        format!("{refused} got a 503, {}", peak(&webhook)),
    );
}

pub fn memory() {
    sessions();
    stalled_bodies();
    many_roles();
}
