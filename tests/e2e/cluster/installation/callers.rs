//! Only the API server is answered. An EndpointSlice cannot hold a loopback address, so this runs in a network
//! namespace of its own, whose `lo` has more.

use reqwest::Method;
use serde_json::json;

use crate::rig::arnhook::{self, review};
use crate::rig::aws::fake::FakeAws;
use crate::rig::controller::webhooks::Controller;
use crate::rig::kubernetes::cluster::{Cluster, Crd, Helm, reference};
use crate::rig::kubernetes::pod::Release;
use crate::rig::process::{Process, clean_command, run};
use crate::rig::world::World;
use crate::rig::{Certs, assert_has, assert_lacks, by_name, get, https, repo, send, until};

const FIRST: &str = "192.0.2.1";
const SECOND: &str = "192.0.2.2";
const TUNNEL: &str = "192.0.2.3";
const POD: &str = "192.0.2.99";

/// Outside the namespace, it runs this test again inside one, and says no.
fn is_in_own_namespace() -> bool {
    const MARK: &str = "TEST_HAS_OWN_NAMESPACE";
    if std::env::var_os(MARK).is_some() {
        return true;
    }
    let mut again = std::process::Command::new(repo("tests/tools/loopback-only"));
    again.arg(std::env::current_exe().unwrap()).env(MARK, "yes");
    again.args([
        "--ignored",
        "--exact",
        std::thread::current().name().unwrap(),
    ]);
    assert_has(&run(&mut again).ok(), &["1 passed"]);
    false
}

fn ip(args: &str) {
    run(clean_command("ip").args(args.split(' '))).ok();
}

/// New connections to the webhook come from `address`, unless their client chooses another.
fn call_from(address: &str) {
    ip(&format!(
        "route replace local 127.0.0.1 dev lo src {address} table local"
    ));
}

#[test]
#[ignore = "needs make test"]
fn the_api_server_is_answered_also_at_a_new_address_and_a_pod_is_not() {
    if !is_in_own_namespace() {
        return;
    }
    for address in [FIRST, SECOND, TUNNEL, POD] {
        ip(&format!("address add {address}/32 dev lo"));
    }
    call_from(FIRST);
    let (aws, cluster) = (FakeAws::with_groups(1), Cluster::start_as(Some(FIRST)));
    cluster.install_crd(&Crd::New.path());
    let controller = Controller::stand_in(&cluster);
    let mut world = World::new(cluster, controller, &aws.url).registered(&["--callers=api-server"]);
    let binding = by_name("web", "svc-0000");
    let refused = |world: &World| world.server().metric("arnhook_callers_refused_total", &[]);
    assert_eq!(world.dry_run(&binding).arn(), aws.arn("svc-0000"));

    aws.take_calls();
    let pod = https(&world.serving_certs.ca).local_address(Some(POD.parse().unwrap()));
    let request = pod.build().unwrap().post(world.server().url("/mutate"));
    let (status, text) = send(request.json(&review(&by_name("web", "svc-000"), None))).unwrap();
    assert_eq!(
        (status, aws.take_calls().len(), refused(&world)),
        (403, 0, 1.0)
    );
    assert_has(&text, &[&format!("add {POD}/32"), "webhook.callers"]);
    assert_lacks(&text, &["svc-0000"]);

    let sidecar = https(&world.serving_certs.ca).local_address(Some("127.0.0.6".parse().unwrap()));
    let (_, text) = send(sidecar.build().unwrap().post(world.server().url("/mutate"))).unwrap();
    assert_has(&text, &["Turn off sidecar injection"]);
    assert_lacks(&text, &["webhook.callers"]);

    call_from(SECOND);
    world.cluster.add_api_server(Some(SECOND));
    let slice = reference(
        "discovery.k8s.io/v1",
        "EndpointSlice",
        "default",
        "kubernetes",
    );
    until("it has listed itself", || {
        world.get(&slice).to_string().contains(SECOND)
    });
    assert_eq!(world.dry_run(&binding).arn(), aws.arn("svc-0000"));
    assert_eq!(refused(&world), 2.0);

    call_from(TUNNEL);
    world.cluster.add_api_server(Some(SECOND));
    assert_has(
        &world.dry_run(&binding).message,
        &["failed calling webhook", &format!("add {TUNNEL}/32")],
    );
    assert_has(
        &run(world.arnhook_command().arg("doctor")).stdout,
        &["the network hides the API server's address"],
    );
    // What the alert ArnhookCallsFail reads.
    let (_, metrics) = send(world.request(Method::GET, "/metrics")).unwrap();
    let failed_calls = metrics
        .lines()
        .find(|line| line.starts_with("apiserver_admission_webhook_rejection_count{"));
    assert_has(
        failed_calls.unwrap(),
        &[
            r#"error_type="calling_webhook_error""#,
            r#"name="resolve.arnhook.dev""#,
        ],
    );
    world.start(&[&format!("--callers=api-server,{TUNNEL}/32")]);
    world.dry_run(&binding).admitted();
}

#[test]
#[ignore = "needs make test"]
fn a_replica_is_not_ready_until_it_has_read_the_api_servers_addresses() {
    let aws = FakeAws::start();
    let world = World::unregistered(&aws);
    let release = Release::install(&world, Helm::V4, "arnhook", &json!({}));
    let rules = world
        .kubectl(&["get", "clusterrole", "arnhook", "-o", "json"])
        .json();
    let is_for_slices = |rule: &serde_json::Value| rule["resources"][0] == "endpointslices";
    let index = rules["rules"]
        .as_array()
        .unwrap()
        .iter()
        .position(is_for_slices)
        .unwrap();
    let patch = json!([{"op": "remove", "path": format!("/rules/{index}")}]).to_string();
    world
        .kubectl(&[
            "patch",
            "clusterrole",
            "arnhook",
            "--type=json",
            "-p",
            &patch,
        ])
        .ok();
    let replica = release.spawn(1).remove(0);
    until("it says why", || {
        get(&replica.admin("/readyz")).is_ok_and(|(_, text)| text.contains("default/kubernetes"))
    });
    assert_eq!(replica.metric("arnhook_ready", &[]), 0.0);
    release
        .helm(&["upgrade", "--force-conflicts"], &json!({}))
        .ok();
    assert_eq!(replica.ready().metric("arnhook_ready", &[]), 1.0);
}

#[test]
#[ignore = "needs make test"]
fn with_the_charts_defaults_it_listens_on_whichever_ip_families_the_pod_has() {
    if !is_in_own_namespace() {
        return;
    }
    let deployment = std::fs::read_to_string(repo("deploy/manifests/deployment.yaml")).unwrap();
    let flags: Vec<&str> = deployment
        .split_whitespace()
        .filter(|word| word.contains("listen="))
        .collect();
    let (aws, certs) = (FakeAws::start(), Certs::new());
    for (setting, hosts) in [
        ("bindv6only", &["127.0.0.1", "[::1]"][..]),
        ("conf/all/disable_ipv6", &["127.0.0.1"]),
    ] {
        std::fs::write(format!("/proc/sys/net/ipv6/{setting}"), "1").unwrap();
        let mut command = arnhook::command(&aws.url);
        command.args([
            "serve",
            "--tls-cert",
            &certs.path("tls.crt"),
            "--tls-key",
            &certs.path("tls.key"),
        ]);
        let mut process = Process::start("arnhook", command.args(&flags));
        for host in hosts {
            process
                .wait_until(|| matches!(get(&format!("http://{host}:8080/readyz")), Ok((200, _))));
            std::net::TcpStream::connect(format!("{host}:8443")).unwrap();
        }
    }
}
