//! A backup holds each binding's selector, and the ARN that arnhook filled in for it.

use serde_json::{Value, json};

use crate::rig::aws::fake::FakeAws;
use crate::rig::world::World;
use crate::rig::{
    ACCOUNT, NAME, REGION, TAGS, arn_of, assert_has, binding, by_name, by_tags, merged,
};

/// Stores `manifest`, and returns it as a backup tool would hand it back.
fn back_up_and_delete(world: &World, manifest: &Value) -> Value {
    let stored = world.create(manifest).admitted();
    world.delete_and_wait(manifest);
    merged(
        &stored,
        json!({"metadata": {"uid": null, "resourceVersion": null, "managedFields": null}}),
    )
}

#[test]
#[ignore = "needs make test"]
fn a_backup_is_restored_onto_the_group_that_its_selector_means_now() {
    let aws = FakeAws::start();
    let world = World::on_fake(&aws, &["--aws-rate=200"]);
    aws.add("web", &[]);
    aws.add("tf-1", &[("app", "api")]);
    let backups =
        [by_name("web", "web"), by_tags("api", "app=api")].map(|b| back_up_and_delete(&world, &b));
    aws.delete("tf-1");
    let arns = [aws.add("web", &[]), aws.add("tf-2", &[("app", "api")])];
    for name in ["web", "tf-2"] {
        aws.change(name, |group| {
            (group.vpc, group.target_type) = ("vpc-0f0f0f0f", "instance")
        });
    }

    for (backup, arn) in backups.iter().zip(&arns) {
        for (from, to) in [(ACCOUNT, "111122223333"), (REGION, "eu-west-1")] {
            let moved = merged(
                backup,
                json!({"spec": {"targetGroupARN": arn_of(backup).replace(from, to)}}),
            );
            let reply = world.dry_run(&moved);
            assert_has(
                &reply.warnings.concat(),
                &["is in another account or region"],
            );
            assert_eq!(&reply.arn(), arn);
        }
        assert_has(
            &world.kubectl_on(&["create"], backup).stderr,
            &["no longer exists, so the annotation wins"],
        );
        let now = json!({"targetGroupARN": arn, "vpcID": "vpc-0f0f0f0f", "targetType": "instance"});
        assert_eq!(world.get(backup)["spec"], merged(&backup["spec"], now));
    }
}

#[test]
#[ignore = "needs make test"]
fn a_backup_whose_arn_is_another_live_group_is_denied() {
    let aws = FakeAws::start();
    let world = World::on_fake(&aws, &["--aws-rate=200"]);
    let old = aws.add("tf-1", &[("app", "api")]);
    let backup = back_up_and_delete(&world, &by_tags("api", "app=api"));
    aws.change("tf-1", |group| group.tags.clear());
    let new = aws.add("tf-2", &[("app", "api")]);
    world
        .create(&backup)
        .denied(400, &["the selectors disagree", &old, &new]);
}

#[test]
#[ignore = "needs make test"]
fn a_backup_with_a_selector_loses_the_controllers_checkpoint() {
    let aws = FakeAws::with_groups(1);
    let world = World::on_fake(&aws, &["--aws-rate=200"]);
    let arn = aws.arn("svc-0000");
    let checkpoint =
        json!({"elbv2.k8s.aws/checkpoint": "a/b", "elbv2.k8s.aws/checkpoint-timestamp": "1"});
    for (annotations, spec, kept) in [
        (json!({NAME: "svc-0000"}), json!({"targetGroupARN": arn}), 0),
        (
            json!({TAGS: "app=svc-0000"}),
            json!({"targetGroupARN": arn}),
            0,
        ),
        (
            json!({}),
            json!({"targetGroupARN": arn, "targetGroupName": "svc-0000"}),
            0,
        ),
        (json!({}), json!({"targetGroupARN": "svc-0000"}), 0),
        (json!({}), json!({"targetGroupARN": arn}), 2),
    ] {
        let backup = binding("web", merged(&checkpoint, annotations), spec);
        let stored = world.dry_run(&backup).admitted()["metadata"]["annotations"].to_string();
        assert_eq!(stored.matches("checkpoint").count(), kept, "{backup}");
    }
}
