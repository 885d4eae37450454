//! A rebind does not bring back a binding that its owner has removed meanwhile.

use serde_json::{Value, json};

use crate::rig::aws::fake::FakeAws;
use crate::rig::features::rebinding::*;
use crate::rig::kubernetes::cluster::reference;
use crate::rig::world::World;
use crate::rig::{by_name, in_namespace, merged, until};

/// A binding on the group `name` whose rebind waits for the controller's finalizer, and the new group's ARN.
fn in_mid_rebind(aws: &FakeAws, world: &World, namespace: &str, name: &str) -> (Value, String) {
    aws.add(name, &[]);
    let manifest = in_namespace(&with_finalizer(&opted_in(&by_name(name, name))), namespace);
    world.create(&manifest).admitted();
    let new = aws.add(name, &[]);
    until("it is being deleted", || is_being_deleted(world, &manifest));
    (manifest, new)
}

#[test]
#[ignore = "needs make test"]
fn a_rebind_ends_if_a_renamed_binding_takes_the_group_or_the_namespace_goes_while_there_is_no_group()
 {
    let aws = FakeAws::start();
    let world = World::on_fake(&aws, REBINDING);
    refuse_swaps(&world);
    let (manifest, _) = in_mid_rebind(&aws, &world, "default", "web");
    world.create(&by_name("renamed", "web")).admitted();
    finalize(&world, &manifest);
    wait_for_event(&world, "web", "RebindEnded", &["another binding now holds"]);

    world.add_namespace("shop");
    let (in_shop, _) = in_mid_rebind(&aws, &world, "shop", "api");
    aws.delete("api");
    finalize(&world, &in_shop);
    wait_for_event(
        &world,
        "api",
        "RebindFailed",
        &["no usable target group, or more than one", "stays deleted"],
    );
    world
        .delete(&reference("v1", "Namespace", "", "shop"))
        .admitted();
    until("both records are gone", || records(&world).is_empty());
    assert_eq!((world.find(&manifest), world.find(&in_shop)), (None, None));
}

#[test]
#[ignore = "needs make test"]
fn a_new_binding_that_is_deleted_while_no_replica_runs_stays_deleted() {
    const CREATE: usize = 3;
    let aws = FakeAws::with_groups(1);
    let world = World::on_fake(&aws, &["--aws-rate=200"]);
    let manifest = opted_in(&by_name("web", "svc-0000"));
    world.create(&manifest).admitted();
    aws.add("svc-0000", &[]);
    drop(Tripwire::new(&world, CREATE, true).catch_watcher(&world));
    world.delete_and_wait(&manifest);
    let _successor = start_watcher(&world, &world.url);
    wait_for_event(&world, "web", "RebindEnded", &["someone then deleted it"]);
    until("the record is gone", || records(&world).is_empty());
    assert_eq!(world.find(&manifest), None);
}

#[test]
#[ignore = "needs make test"]
fn twenty_uninstalls_in_mid_rebind_leave_nothing_and_a_service_that_comes_back_gets_its_binding() {
    let aws = FakeAws::start();
    let world = World::on_fake(&aws, REBINDING);
    refuse_swaps(&world);
    let names = Vec::from_iter((0..21).map(|index| format!("app-{index}")));
    let service = |name: &str| {
        merged(
            &reference("v1", "Service", "default", name),
            json!({"spec": {"clusterIP": "None", "ports": [{"port": 80}]}}),
        )
    };
    let binding = |name: &str| {
        merged(
            &with_finalizer(&opted_in(&by_name(name, name))),
            json!({"spec": {"serviceRef": {"name": name}}}),
        )
    };
    for name in &names {
        aws.add(name, &[]);
        world.create(&service(name)).admitted();
        world.create(&binding(name)).admitted();
        aws.add(name, &[]);
    }
    for name in &names {
        until("it is being deleted", || {
            is_being_deleted(&world, &binding(name))
        });
        // Helm deletes them in this order.
        world.delete(&service(name)).admitted();
        world.delete(&binding(name)).admitted();
        finalize(&world, &binding(name));
    }
    world.create(&service("app-20")).admitted();
    wait_for_event(&world, "app-20", "Rebound", &[]);
    for name in &names[..20] {
        wait_for_event(&world, name, "RebindEnded", &["Service has been gone"]);
        assert_eq!(world.find(&binding(name)), None);
    }
    until("no record is left", || records(&world).is_empty());
}

#[test]
#[ignore = "needs make test"]
fn an_opt_out_ends_a_resumed_rebind_even_if_the_service_cannot_be_read_at_first() {
    const STORE_RECORD: usize = 1;
    let aws = FakeAws::with_groups(1);
    let world = World::on_fake(&aws, &["--aws-rate=200"]);
    let service = merged(
        &reference("v1", "Service", "default", "web"),
        json!({"spec": {"ports": [{"port": 80}]}}),
    );
    world.create(&service).admitted();
    let stored = world
        .create(&opted_in(&by_name("web", "svc-0000")))
        .admitted();
    aws.add("svc-0000", &[]);
    drop(Tripwire::new(&world, STORE_RECORD, true).catch_watcher(&world));
    world
        .patch(
            &stored,
            json!({"metadata": {"annotations": {crate::rig::REBIND: null}}}),
        )
        .admitted();

    let grant = |resources: &str| {
        let role = json!({
            "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": "watcher"},
            "rules": [{"apiGroups": ["*"], "verbs": ["*"], "resources": Vec::from_iter(resources.split(' '))}],
        });
        world.kubectl_on(&["apply"], &role).ok();
    };
    grant("targetgroupbindings configmaps leases events");
    let kubeconfig = world.add_user("watcher", &["clusterrolebinding", "--clusterrole=watcher"]);
    world.delete(&lease());
    let _successor = start_watcher_with(&world, &kubeconfig);
    wait_for_event(&world, "web", "RebindFailed", &["services"]);
    grant("*");
    until("the record is gone", || records(&world).is_empty());
    assert_eq!(
        world.get(&stored)["metadata"]["uid"],
        stored["metadata"]["uid"]
    );
}
