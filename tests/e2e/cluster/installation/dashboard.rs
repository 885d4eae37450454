//! The Grafana dashboard's queries, evaluated by a real Prometheus that scrapes arnhook.

use serde_json::{Value, json};

use crate::rig::aws::fake::{FakeAws, Fault};
use crate::rig::features::rebinding::{opted_in, wait_for_rebind};
use crate::rig::kubernetes::cluster::{Helm, reference};
use crate::rig::kubernetes::pod::Release;
use crate::rig::process::{Process, clean_command, free_port, tool};
use crate::rig::world::World;
use crate::rig::{by_name, eventually, get};

#[test]
#[ignore = "needs make test"]
fn every_query_of_the_installed_dashboard_has_a_result() {
    let aws = FakeAws::start();
    let world = World::unregistered(&aws);
    let values = json!({"grafanaDashboard": {"enabled": true}, "rebind": {"enabled": true}, "watch": {"interval": "200ms"}});
    let release = Release::install(&world, Helm::V4, "arnhook", &values);
    let service = release.service();
    let replicas = release.run(&service, 1);
    let config_map = world.get(&reference(
        "v1",
        "ConfigMap",
        "arnhook",
        "arnhook-dashboard",
    ));
    assert_eq!(config_map["metadata"]["labels"]["grafana_dashboard"], "1");
    let dashboard: Value =
        serde_json::from_str(config_map["data"]["arnhook.json"].as_str().unwrap()).unwrap();

    let target = format!("127.0.0.1:{}", replicas[0].admin_port);
    let job = json!({"job_name": "arnhook", "scrape_interval": "1s", "static_configs": [{"targets": [target]}]});
    let config = world.write(
        "prometheus.json",
        &json!({"scrape_configs": [job]}).to_string(),
    );
    let address = format!("127.0.0.1:{}", free_port());
    let _prometheus = Process::start(
        "prometheus",
        clean_command(tool("prometheus", "prometheus")).args([
            format!("--config.file={}", config.display()),
            format!("--storage.tsdb.path={}", world.certs.path("tsdb")),
            format!("--web.listen-address={address}"),
        ]),
    );

    let [followed, stale] = [
        opted_in(&by_name("followed", "followed")),
        by_name("stale", "stale"),
    ];
    for (binding, group) in [(&followed, "followed"), (&stale, "stale")] {
        aws.add(group, &[]);
        world.create(binding).admitted();
    }
    aws.add("stale", &[]);
    wait_for_rebind(&world, &followed, &aws.add("followed", &[]));
    aws.set_fault(Some(Fault::Throttle));

    let targets = dashboard["panels"]
        .as_array()
        .unwrap()
        .iter()
        .flat_map(|panel| panel["targets"].as_array().unwrap());
    let queries = Vec::from_iter(targets.map(|target| {
        target["expr"]
            .as_str()
            .unwrap()
            .replace("$__rate_interval", "1m")
    }));
    assert!(queries.len() > 8);
    for query in queries {
        let url = reqwest::Url::parse_with_params(
            &format!("http://{address}/api/v1/query"),
            [("query", &query)],
        )
        .unwrap();
        eventually(&format!("{query} gives a number"), || {
            // A rate needs requests between two scrapes.
            world.dry_run(&by_name("probe", ""));
            let (_, body) = get(url.as_str()).map_err(|error| error.to_string())?;
            let answer: Value = serde_json::from_str(&body).unwrap_or_default();
            let value = answer["data"]["result"][0]["value"][1]
                .as_str()
                .and_then(|text| text.parse::<f64>().ok());
            value.filter(|value| value.is_finite()).ok_or(body)
        });
    }
}
