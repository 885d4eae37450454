//! `arnhook rebind`.

use serde_json::{Value, json};

use crate::rig::aws::fake::{FakeAws, Target};
use crate::rig::features::rebinding::{WEB, *};
use crate::rig::process::run;
use crate::rig::terminal::{paste, shell};
use crate::rig::world::World;
use crate::rig::{REBIND_TO, arn_of, assert_has, auto_mode, by_arn, by_name, by_tags, until};

fn request_of(world: &World, binding: &Value) -> Value {
    world.get(binding)["metadata"]["annotations"][REBIND_TO].take()
}

#[test]
#[ignore = "needs make test"]
fn it_needs_no_right_to_delete_and_can_be_tried_first() {
    let aws = FakeAws::start();
    let world = World::on_fake(&aws, REBINDING);
    aws.add("web", &[]);
    let stored = world.create(&by_name("web", "web")).admitted();
    assert_has(
        &paste(&world, "arnhook rebind web").ok(),
        &["nothing to do"],
    );
    paste(
        &world,
        "kubectl create role owner --verb=list,patch --resource=targetgroupbindings.elbv2.k8s.aws",
    )
    .ok();
    let kubeconfig = world.add_user("owner", &["rolebinding", "--role=owner"]);
    let rebind = |flags: &str| {
        paste(
            &world,
            &format!(
                "arnhook --kubeconfig {} rebind web --scope '' {flags}",
                kubeconfig.display()
            ),
        )
    };

    let new = aws.add("web", &[]);
    assert_has(&rebind("--dry-run").ok(), &["Would ask", &new]);
    assert_eq!(world.get(&stored), stored);
    assert_has(
        &rebind("").ok(),
        &["Asked arnhook", &format!("is now bound to {new}")],
    );
    assert_eq!(arn_of(&world.get(&stored)), new);
}

#[test]
#[ignore = "needs make test"]
fn it_says_at_once_that_the_server_does_not_rebind_and_never_asks_on_auto_mode() {
    let aws = FakeAws::start();
    let world = World::on_fake(&aws, &["--watch"]);
    world.install_auto_mode();
    let _ = ["web", "auto"].map(|name| aws.add(name, &[]));
    let stored = [by_name("web", "web"), auto_mode(&by_name("auto", "auto"))]
        .map(|binding| world.create(&binding).admitted());
    let _ = ["web", "auto"].map(|name| aws.add(name, &[]));
    for (name, code, words) in [
        ("web", 1, "arnhook runs without --rebind"),
        ("auto", 1, "deleting a binding deletes its target group"),
        (
            "default/nothing",
            2,
            "no binding named nothing in namespace default",
        ),
        ("Ingress/web", 2, "only a TargetGroupBinding"),
    ] {
        let output = paste(&world, &format!("arnhook rebind {name}"));
        assert_eq!(output.code, code);
        assert_has(&output.stderr, &[words]);
    }
    assert_eq!(stored.each_ref().map(|binding| world.get(binding)), stored);
}

#[test]
#[ignore = "needs make test"]
fn it_refuses_what_the_server_would_and_passes_on_the_servers_own_refusal() {
    let aws = FakeAws::start();
    let world = World::on_fake(&aws, REBINDING);
    aws.add_in_service("old", WEB);
    let binding = by_tags("web", "app=web");
    world.create(&binding).admitted();
    let [idle, stranger] = [aws.add("idle", WEB), aws.add_in_service("stranger", &[])];
    let taken = aws.add_in_service("taken", WEB);
    world.create(&by_arn("other", &taken)).admitted();
    for (to, words) in [
        (String::new(), &["no single group", &idle, &taken][..]),
        (
            format!("--to {stranger}"),
            &["not one of the groups that the binding's selector matches"],
        ),
        (
            format!("--to {idle}"),
            &["the binding's current target group is in service and the new one is not"],
        ),
        (
            format!("--to {}", taken.replace("us-east-1", "eu-west-1")),
            &["a rebind cannot leave that"],
        ),
        (
            format!("--to {taken}"),
            &["already bound by binding default/other"],
        ),
    ] {
        let output = paste(&world, &format!("arnhook rebind web {to}"));
        assert_eq!(
            (output.code, request_of(&world, &binding)),
            (1, Value::Null),
            "{}",
            output.stderr
        );
        assert_has(&output.stderr, words);
    }
    let unchecked = paste(
        &world,
        &format!("unset AWS_ACCESS_KEY_ID; arnhook rebind web --yes --to {taken}"),
    );
    assert_has(
        &unchecked.failed(),
        &["Nothing was deleted", "bound to other"],
    );
}

#[test]
#[ignore = "needs make test"]
fn without_credentials_it_asks_first_and_giving_up_on_it_loses_nothing() {
    let aws = FakeAws::start();
    let mut world = World::on_fake(&aws, REBINDING);
    aws.add("web", &[]);
    let binding = with_finalizer(&by_name("web", "web"));
    world.create(&binding).admitted();
    refuse_swaps(&world);
    let new = aws.add_with("web", |group| {
        group.targets = vec![Target::healthy("10.9.9.9")]
    });
    let rebind = |world: &World, flags: &str| {
        run(
            shell(world, &format!("arnhook rebind web {flags} </dev/null"))
                .env_remove("AWS_ACCESS_KEY_ID"),
        )
    };
    until("status shows the watcher's state", || {
        paste(&world, "unset AWS_ACCESS_KEY_ID; arnhook status")
            .stdout
            .contains("Replaced")
    });
    assert_has(&rebind(&world, "").failed(), &["Give --to"]);
    let unconfirmed = rebind(&world, &format!("--to {new}"));
    assert_has(&unconfirmed.stdout, &["cannot tell"]);
    assert_eq!(
        (unconfirmed.code, request_of(&world, &binding)),
        (1, Value::Null)
    );

    world.stop();
    assert_has(&rebind(&world, "").failed(), &["failed calling webhook"]);
    // No Lease can have that name, so nothing watches.
    world.start(&["--rebind", "--lease=NONE"]);
    let unheard = rebind(&world, &format!("--to {new} --yes --timeout 1s"));
    assert_eq!(
        (unheard.code, request_of(&world, &binding)),
        (2, json!(new))
    );
    assert_has(
        &unheard.stderr,
        &[
            "no replica has taken up the request",
            "To withdraw the request",
        ],
    );
    assert_has(
        &rebind(&world, "--timeout 1s").stdout,
        &["asked for already"],
    );
    world.delete(&lease()).admitted();
    world.start(REBINDING);
    until("it is being deleted", || is_being_deleted(&world, &binding));
    finalize(&world, &binding);
    wait_for_rebind(&world, &binding, &new);
}

#[test]
#[ignore = "needs make test"]
fn it_fails_if_the_binding_ends_on_another_group_than_it_asked_for() {
    let aws = FakeAws::with_groups(1);
    let world = World::on_fake(&aws, REBINDING);
    refuse_swaps(&world);
    let manifest = with_finalizer(&by_name("web", "svc-0000"));
    world.create(&manifest).admitted();
    aws.add("svc-0000", &[]);
    let output = std::thread::scope(|scope| {
        let command = scope.spawn(|| run(world.arnhook_command().args(["rebind", "web"])));
        until("it is being deleted", || {
            is_being_deleted(&world, &manifest)
        });
        aws.add("svc-0000", &[]);
        finalize(&world, &manifest);
        command.join().unwrap()
    });
    assert_eq!(output.code, 1);
    assert_has(&output.stderr, &["not to the group that you asked for"]);
}
