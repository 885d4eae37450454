//! From the last release to this one and back, and leaving arnhook.

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::rig::aws::fake::FakeAws;
use crate::rig::features::certificate_modes::{add_secret, values, without_real_cert_manager};
use crate::rig::features::references::*;
use crate::rig::kubernetes::cluster::Helm;
use crate::rig::kubernetes::load::without_losing_any;
use crate::rig::kubernetes::pod::Release;
use crate::rig::process::tool;
use crate::rig::process::{clean_command, run};
use crate::rig::terminal::{commands_of, paste};
use crate::rig::world::World;
use crate::rig::{assert_has, binding, by_name, merged, repo};

/// The commit of the last release.
const RELEASED: &str = "bf8afe2";
/// The commit of 0.1.0, whose chart lacks every value that has been added since.
const FIRST_RELEASE: &str = "1626616";

fn chart_at(commit: &str, world: &World) -> PathBuf {
    let folder = world.certs.dir.path();
    let script = format!("git archive {commit} deploy/helm/arnhook | tar -x -C \"$0\"");
    run(clean_command("bash")
        .current_dir(repo(""))
        .args(["-eo", "pipefail", "-c", &script])
        .arg(folder))
    .ok();
    folder.join("deploy/helm/arnhook")
}

fn upgrades_and_rolls_back(helm: Helm, mode: &str) {
    let aws = FakeAws::with_groups(2);
    let world = without_real_cert_manager(&aws);
    let features = json!({"rebind": {"enabled": true}, "follow": {"enabled": true}, "policy": {"rules": [{"namespaces": ["*"]}]}});
    let values = merged(&values(mode, &add_secret(&world, "own")), features);
    let release = Release {
        world: &world,
        helm,
        release: "arnhook",
        name: "arnhook".into(),
    };
    release
        .helm_on(&chart_at(RELEASED, &world), &["install"], &values)
        .ok();
    let service = release.service();
    let mut replicas = release.run(&service, 2);
    let stored = world.create(&by_name("web", "svc-0000")).admitted();
    let ca = || {
        world
            .find(&release.object("v1", "Secret", "-ca"))
            .map(|mut secret| secret["data"].take())
    };
    let image = || {
        world.get(&release.object("apps/v1", "Deployment", ""))["spec"]["template"]["spec"]["containers"][0]["image"].clone()
    };
    let (released_ca, released_image) = (ca(), image());

    without_losing_any(&world, &by_name("other", "svc-0001"), || {
        release
            .helm(&["upgrade", "--reset-then-reuse-values"], &json!({}))
            .ok();
        assert_ne!(
            image(),
            released_image,
            "a node would run the binary that it has cached"
        );
        release.roll(&service, &mut replicas);
        world
            .helm(helm, &["rollback", "arnhook", "1", "-n", "arnhook"])
            .ok();
        release.roll(&service, &mut replicas);
    });
    assert_eq!(
        (image(), ca(), world.get(&stored)),
        (released_image, released_ca, stored)
    );
}

#[test]
#[ignore = "needs make test"]
fn helm_3_upgrades_from_the_release_and_rolls_back() {
    ["managed", "given"]
        .into_iter()
        .for_each(|mode| upgrades_and_rolls_back(Helm::V3, mode));
}

#[test]
#[ignore = "needs make test"]
fn helm_4_upgrades_from_the_release_and_rolls_back() {
    ["managed", "given"]
        .into_iter()
        .for_each(|mode| upgrades_and_rolls_back(Helm::V4, mode));
}

#[test]
#[ignore = "needs make test"]
fn each_value_that_an_older_release_lacks_is_asked_for_by_name() {
    let world = World::unregistered(&FakeAws::start());
    let read = |chart: PathBuf| {
        serde_saphyr::from_str::<Value>(
            &std::fs::read_to_string(chart.join("values.yaml")).unwrap(),
        )
        .unwrap()
    };
    let old_chart = chart_at(FIRST_RELEASE, &world);
    let (released, now) = (read(old_chart.clone()), read(repo("deploy/helm/arnhook")));
    let release = Release {
        world: &world,
        helm: Helm::V4,
        release: "arnhook",
        name: "arnhook".into(),
    };
    let mut new_values = 0;
    for (section, values) in now.as_object().unwrap() {
        assert!(
            values.is_object() || released.get(section).is_some(),
            "values-check.yaml cannot ask for {section}"
        );
        for key in values
            .as_object()
            .into_iter()
            .flat_map(|values| values.keys())
            .filter(|key| released[section].get(key).is_none())
        {
            let error = release
                .helm(
                    &["install", "--set", &format!("{section}.{key}=null")],
                    &json!({}),
                )
                .failed();
            assert_has(
                &error,
                &[
                    &format!("{section}.{key} is missing"),
                    "--reset-then-reuse-values",
                ],
            );
            new_values += 1;
        }
    }
    assert!(new_values > 0);
    release.helm_on(&old_chart, &["install"], &json!({})).ok();
    assert_has(
        &release
            .helm(&["upgrade", "--reuse-values"], &json!({}))
            .failed(),
        &["--reset-then-reuse-values"],
    );
}

#[test]
#[ignore = "needs make test"]
fn after_the_guides_steps_to_uninstall_a_forced_upgrade_loses_nothing() {
    let aws = FakeAws::start();
    aws.add_in_service("web", &[]);
    aws.add_certificate("a.com");
    let world = World::unregistered(&aws);
    world.install_certificate_crds();
    let release = Release::install(&world, Helm::V3, "arnhook", &json!({"aws": {"rate": 200}}));
    let address = release.service();
    let replicas = release.run(&address, 1);
    let deploy = |object: &Value, flags: &[&str]| {
        let (chart, values) = (
            repo("tests/fixtures/object-chart"),
            world.write("app.json", &json!({"object": object}).to_string()),
        );
        let name = object["kind"].as_str().unwrap().to_lowercase();
        world
            .helm(
                Helm::V3,
                &[
                    &[
                        "upgrade",
                        "--install",
                        &name,
                        chart.to_str().unwrap(),
                        "-f",
                        values.to_str().unwrap(),
                    ],
                    flags,
                ]
                .concat(),
            )
            .ok();
        let stored = world.get(object);
        (stored["spec"].clone(), certificates_of(&stored).to_owned())
    };
    let manifests = [
        allowing("web", "8080"),
        by_domains(&ingress("web"), "a.com"),
        by_domains(&service("web"), "a.com"),
    ];
    let filled_in = manifests.each_ref().map(|manifest| deploy(manifest, &[]));

    // The list must leave out an object that does not use arnhook, and include a Gateway's configuration.
    world.create(&ingress("other")).admitted();
    let gateway = world
        .create(&by_domains(&configuration("web"), "a.com"))
        .admitted();
    let scripts = &commands_of("guides/upgrade.md")[1..];
    let jq = tool("jq", "jq").with_file_name("");
    let shell =
        |script: &str| paste(&world, &format!("PATH={}:$PATH; {script}", jq.display())).ok();
    let printed = shell(&scripts[0]);
    let printed = serde_json::Deserializer::from_str(&printed).into_iter::<Value>();
    let printed = Vec::from_iter(printed.map(Result::unwrap));
    assert_eq!(printed.len(), 4, "{printed:?}");
    let values_of = |object: &Value| {
        let entry = printed.iter().find(|entry| entry["kind"] == object["kind"]);
        entry.unwrap()["values"].clone()
    };
    assert_eq!(values_of(&gateway)["spec"], gateway["spec"]);
    let literal = |bare: Value| merged(&bare, values_of(&bare));
    let literals = [
        binding("web", json!({}), json!({})),
        ingress("web"),
        service("web"),
    ]
    .map(literal);
    assert_eq!(
        literals.each_ref().map(|manifest| deploy(manifest, &[])),
        filled_in
    );

    shell(&scripts[1]);
    drop(replicas);
    assert_eq!(
        literals
            .each_ref()
            .map(|manifest| deploy(manifest, &["--force"])),
        filled_in
    );
    let rollback = world.helm(Helm::V3, &["rollback", "targetgroupbinding", "1"]);
    assert_has(
        &rollback.failed(),
        &["vtargetgroupbinding.elbv2.k8s.aws", "denied", "requires"],
    );
}
