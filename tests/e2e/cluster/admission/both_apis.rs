//! A cluster that has Auto Mode's binding API beside the controller's, with a binding of each under one name.

use serde_json::Value;

use crate::rig::arnhook::run_on;
use crate::rig::aws::fake::FakeAws;
use crate::rig::features::rebinding::wait_for_event;
use crate::rig::features::references::*;
use crate::rig::process::run;
use crate::rig::world::World;
use crate::rig::{assert_has, auto_mode, by_name};

#[test]
#[ignore = "needs make test"]
fn printed_commands_act_on_the_binding_that_they_are_about_and_status_tells_the_two_apart() {
    let aws = FakeAws::start();
    let world = World::on_fake(
        &aws,
        &["--watch", "--watch-interval=200ms", "--aws-rate=200"],
    );
    world.install_auto_mode();
    aws.add_in_service("web", &[]);
    aws.add("auto", &[]);
    let theirs = world.create(&auto_mode(&by_name("web", "auto"))).admitted();
    let ours = world.create(&allowing("web", "8080")).admitted();
    assert_has(
        &run(world.arnhook_command().arg("status")).ok(),
        &["web (eks.amazonaws.com)"],
    );

    aws.state().load_balancers.insert("shop", vec!["sg-0b"]);
    world.run_command_in(&wait_for_event(&world, "web", "SecurityGroupsChanged", &[]));
    assert_eq!(
        world.get(&ours)["spec"]["networking"],
        rule(&["sg-0b"], 8080)
    );

    let remove = [
        "annotate",
        "targetgroupbindings.elbv2.k8s.aws",
        "web",
        &format!("{ALLOW_FROM}-"),
    ];
    world.run_command_in(&world.kubectl(&remove).stderr);
    assert_eq!(world.get(&ours)["spec"]["networking"], Value::Null);
    assert_eq!(world.get(&theirs), theirs);
}

#[test]
fn check_sees_two_claims_on_one_group_under_one_name() {
    let aws = FakeAws::with_groups(1);
    let binding = by_name("web", "svc-0000");
    let output = run_on(&aws.url, &["check"], &[auto_mode(&binding), binding]);
    assert_eq!(output.code, 1);
    assert_has(
        &output.stdout,
        &[
            "\"default/web\" of eks.amazonaws.com claims the same",
            "2 denied",
        ],
    );
}
