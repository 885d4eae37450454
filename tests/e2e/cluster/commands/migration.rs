//! The guide to migrating, run as it is written.

use crate::rig::aws::fake::FakeAws;
use crate::rig::features::rebinding::{REBINDING, wait_for_rebind};
use crate::rig::kubernetes::cluster::Helm;
use crate::rig::process::run;
use crate::rig::world::World;
use crate::rig::{arn_of, assert_has, by_name, repo};

const OLD: &str = "web-20261225101112123400000001";

#[test]
#[ignore = "needs make test"]
fn the_guide_keeps_the_binding_on_its_group_and_is_right_about_rollbacks() {
    let aws = FakeAws::start();
    let world = World::on_fake(&aws, REBINDING);
    let tags = [("app", "web"), ("env", "prod")];
    let old = aws.add_in_service(OLD, &tags);
    let folder = tempfile::tempdir().unwrap();
    let chart = folder.path().join("chart");
    std::fs::create_dir_all(chart.join("templates")).unwrap();
    std::fs::write(
        chart.join("Chart.yaml"),
        "{apiVersion: v2, name: web, version: 0.1.0}",
    )
    .unwrap();
    let shell = |script: &str| {
        let binary = std::path::PathBuf::from(world.arnhook_command().get_program());
        let script = format!(
            "PATH={}:$PATH\n{script}",
            binary.parent().unwrap().display()
        );
        run(world
            .command("bash".into())
            .env("AWS_ENDPOINT_URL", &aws.url)
            .current_dir(&folder)
            .args(["-eo", "pipefail", "-c", &script]))
        .ok()
    };

    let page = std::fs::read_to_string(repo("docs/guides/migrate.md")).unwrap();
    let shown_arn = page
        .split_whitespace()
        .find(|word| word.starts_with("arn:"))
        .unwrap();
    let (binding, mut printed, mut uid) = (by_name("web", ""), String::new(), None);
    for block in page
        .replace(shown_arn, &old)
        .split("```")
        .skip(1)
        .step_by(2)
    {
        match block.split_once('\n').unwrap() {
            ("yaml", manifest) => {
                std::fs::write(chart.join("templates/binding.yaml"), manifest).unwrap()
            }
            ("sh", script) => printed = shell(script),
            (_, output) => assert_eq!(printed.matches(output).count(), 2, "{printed}"),
        }
        if uid.is_none() {
            shell("helm install web ./chart");
        }
        let stored = world.get(&binding);
        assert_eq!(arn_of(&stored), old);
        assert_eq!(
            *uid.get_or_insert(stored["metadata"]["uid"].clone()),
            stored["metadata"]["uid"]
        );
    }

    let new = aws.add_in_service("web-new", &tags);
    aws.delete(OLD);
    wait_for_rebind(&world, &binding, &new);
    let roll_back = |revision: &str| world.helm(Helm::V4, &["rollback", "web", revision]);
    roll_back("3").ok();
    assert_has(&roll_back("2").failed(), &["the selectors disagree"]);
    assert_has(&roll_back("1").failed(), &["elbv2.k8s.aws\" denied"]);
    assert_eq!(arn_of(&world.get(&binding)), new);
}
