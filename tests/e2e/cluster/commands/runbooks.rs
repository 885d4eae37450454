//! Each runbook's commands, run against the state that it describes.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::rig::aws::fake::{FakeAws, Target};
use crate::rig::features::rebinding::{WEB, *};
use crate::rig::features::references::*;
use crate::rig::kubernetes::cluster::{Helm, reference};
use crate::rig::kubernetes::pod::Release;
use crate::rig::process::{Output, run_with_input};
use crate::rig::terminal::{has_command, next_step, paste, shell};
use crate::rig::world::World;
use crate::rig::{
    arn_of, assert_has, assert_lacks, by_name, by_tags, eventually, merged, repo, until,
};

/// By its heading, the commands of each section that has any.
fn runbooks() -> BTreeMap<String, Vec<String>> {
    let page = std::fs::read_to_string(repo("docs/guides/runbooks.md")).unwrap();
    let section = |text: &str| {
        let blocks = text
            .split("```sh\n")
            .skip(1)
            .map(|rest| rest.split("```").next().unwrap());
        let commands = Vec::from_iter(blocks.flat_map(str::lines).map(str::to_owned));
        (!commands.is_empty()).then(|| (text.lines().next().unwrap().to_owned(), commands))
    };
    page.split("\n## ").filter_map(section).collect()
}

/// Runs a runbook's commands for an alert that names `default/web`. `login` is a shell command that comes first.
fn follow(world: &World, login: &str, heading: &str) -> Vec<Output> {
    let run = |command: &String| {
        let output = paste(
            world,
            &format!(
                "{login}; {}",
                command.replace("NAMESPACE/NAME", "default/web")
            ),
        );
        let passes = if command.starts_with("kubectl") {
            0..=0
        } else {
            0..=1
        };
        assert!(
            passes.contains(&output.code),
            "{command}: {}",
            output.stderr
        );
        output
    };
    runbooks()[heading].iter().map(run).collect()
}

const ADMINISTRATOR: &str = "true";

/// A user who has only the chart's ClusterRole for people on call, and no AWS credentials.
struct OnCall<'a> {
    world: &'a World,
    login: String,
}

impl<'a> OnCall<'a> {
    fn new(world: &'a World) -> Self {
        world
            .kubectl(&[
                "create",
                "-f",
                repo("deploy/manifests/on-call-role.yaml").to_str().unwrap(),
            ])
            .ok();
        let kubeconfig = world.add_user(
            "on-call",
            &["clusterrolebinding", "--clusterrole=arnhook-on-call"],
        );
        let login = format!(
            "unset AWS_ACCESS_KEY_ID AWS_SECRET_ACCESS_KEY AWS_REGION; export KUBECONFIG={}",
            kubeconfig.display()
        );
        Self { world, login }
    }

    /// Follows a runbook until `status` shows all of `words`, as the Lease is only written every two seconds.
    #[track_caller]
    fn follow(&self, heading: &str, words: &[&str]) -> String {
        let output = eventually(&format!("the runbook {heading} shows {words:?}"), || {
            let output = follow(self.world, &self.login, heading).remove(0);
            if words.iter().all(|word| output.stdout.contains(word)) {
                Ok(output)
            } else {
                Err(output)
            }
        });
        assert_lacks(&output.stderr, &["forbidden"]);
        output.stdout
    }

    fn paste(&self, line: &str) -> Output {
        paste(self.world, &format!("{}; {line}", self.login))
    }
}

#[test]
fn every_runbook_that_has_commands_is_followed_here() {
    let source = include_str!("runbooks.rs");
    assert!(runbooks().len() >= 10);
    for heading in runbooks().keys() {
        assert_has(source, &[&format!("\"{heading}\"")]);
    }
}

/// A binding by tags on the group `old`, which is in service and holds its pod.
fn serving(aws: &FakeAws) -> (World, Value) {
    let world = World::on_fake(aws, REBINDING);
    aws.add_in_service("old", WEB);
    aws.change("old", |group| {
        group.targets = vec![Target::healthy("10.0.0.1")]
    });
    set_endpoint(&world, "10.0.0.1");
    world
        .create(&merged(
            &service("web"),
            json!({"spec": {"ports": [{"port": 80}]}}),
        ))
        .admitted();
    let binding = by_tags("web", "app=web");
    world.create(&binding).admitted();
    (world, binding)
}

#[test]
#[ignore = "needs make test"]
fn replaced() {
    let aws = FakeAws::start();
    let (world, binding) = serving(&aws);
    aws.delete("old");
    let new = aws.add_in_service("new", WEB);
    let words = [
        "is Replaced, as arnhook's watcher found",
        "target group \"new\"",
        "the binding's current target group was deleted",
        "the binding lacks the annotation",
    ];
    let page = OnCall::new(&world).follow("Replaced", &words);
    assert_has(&page, &["pass this on to someone who may"]);
    assert_eq!(
        next_step(&page),
        format!("arnhook rebind default/web --to {new}")
    );
    assert_lacks(
        &follow(&world, ADMINISTRATOR, "Replaced")[0].stdout,
        &["pass this on", "arnhook's watcher found"],
    );
    paste(&world, next_step(&page)).ok();
    assert_eq!(arn_of(&world.get(&binding)), new);
}

#[test]
#[ignore = "needs make test"]
fn ambiguous() {
    let aws = FakeAws::start();
    let (world, binding) = serving(&aws);
    let canary = aws.add_in_service("canary", WEB);
    let preview = aws.add_in_service("preview", &[("app", "web"), ("preview", "42")]);
    aws.change("preview", |group| {
        group.targets = vec![Target::healthy("10.9.9.9")]
    });
    let words = [
        "is Ambiguous",
        "several target groups with those tags are in service",
        "Nothing is down",
    ];
    assert!(!has_command(
        &OnCall::new(&world).follow("Ambiguous", &words)
    ));

    let page = &follow(&world, ADMINISTRATOR, "Ambiguous")[0].stdout;
    assert_has(page, &["1 healthy", &canary]);
    assert!(!has_command(page) && !page.contains(&preview), "{page}");
    paste(&world, &format!("arnhook rebind web --to {canary}")).ok();
    assert_eq!(arn_of(&world.get(&binding)), canary);
}

#[test]
#[ignore = "needs make test"]
fn a_group_that_is_not_free() {
    let aws = FakeAws::start();
    let (world, binding) = serving(&aws);
    let theirs = aws.add_with("theirs", |group| {
        group.tags.insert("app".into(), "web".into());
        group.targets = vec![Target::healthy("10.9.9.9")];
    });
    aws.move_listener("old", "theirs");
    let words = [
        "is Ambiguous",
        "holds only targets that are not this binding's, such as 10.9.9.9",
    ];
    assert!(!has_command(
        &OnCall::new(&world).follow("Ambiguous", &words)
    ));
    let answer =
        |text: &str| run_with_input(&mut shell(&world, "arnhook rebind web"), text.as_bytes());
    for no in ["", "n\n"] {
        assert_has(&answer(no).failed(), &["Go on? [y/N]", "--yes"]);
        assert_ne!(arn_of(&world.get(&binding)), theirs);
    }
    assert_has(&answer("y\n").ok(), &["10.9.9.9"]);
    assert_eq!(arn_of(&world.get(&binding)), theirs);
}

#[test]
#[ignore = "needs make test"]
fn swapped_selectors() {
    let aws = FakeAws::start();
    let world = World::on_fake(&aws, REBINDING);
    for name in ["web", "canary"] {
        aws.add_in_service(name, &[]);
        world.create(&opted_in(&by_name(name, name))).admitted();
    }
    for (name, group) in [("web", "canary"), ("canary", "web")] {
        world.replace(&opted_in(&by_name(name, group))).admitted();
    }
    let words = [
        "default/web is Replaced",
        "already bound by binding default/canary",
        "swap them back",
    ];
    let pages = [
        OnCall::new(&world).follow("Replaced", &words),
        follow(&world, ADMINISTRATOR, "Replaced").remove(0).stdout,
    ];
    for page in pages {
        assert_has(&page, &words);
        assert!(
            !has_command(&page) && !page.contains("another cluster"),
            "{page}"
        );
    }
}

#[test]
#[ignore = "needs make test"]
fn missing() {
    let aws = FakeAws::start();
    let (world, binding) = serving(&aws);
    aws.delete("old");
    let page = OnCall::new(&world).follow(
        "Missing",
        &["is Missing", "no target group carries those tags"],
    );
    assert_has(
        &paste(&world, next_step(&page)).failed(),
        &["denied: ", "app=web"],
    );

    let stranger = aws.add_with("a-stranger", |group| {
        group.tags.insert("app".into(), "web".into());
        group.targets = vec![Target::healthy("10.9.9.9")];
    });
    let free = aws.add("free", WEB);
    let page = &follow(&world, ADMINISTRATOR, "Missing")[0].stdout;
    assert_has(page, &["2 target groups carry those tags", &free]);
    assert!(!has_command(page) && !page.contains(&stranger), "{page}");
    paste(&world, &format!("arnhook rebind web --to {free}")).ok();
    assert_eq!(arn_of(&world.get(&binding)), free);
}

#[test]
#[ignore = "needs make test"]
fn unknown() {
    let aws = FakeAws::start();
    let (world, _) = serving(&aws);
    aws.state().forbidden_actions = ["DescribeTargetGroups"].into();
    OnCall::new(&world).follow(
        "Unknown",
        &[
            "1 Unknown",
            "AWS refused elasticloadbalancing:DescribeTargetGroups",
        ],
    );
}

#[test]
#[ignore = "needs make test"]
fn a_stuck_rebind() {
    let aws = FakeAws::start();
    let world = World::on_fake(&aws, REBINDING);
    aws.add_in_service("old", WEB);
    let binding = with_finalizer(&opted_in(&by_tags("web", "app=web")));
    world.create(&binding).admitted();
    let new = aws.add("new", WEB);
    aws.move_listener("old", "new");
    until("it is being deleted", || is_being_deleted(&world, &binding));
    let on_call = OnCall::new(&world);
    let words = [
        "is Rebinding",
        "finalizer",
        "arnhook-rebind-",
        "Only the controller",
        "stays deleted",
    ];
    on_call
        .paste(next_step(&on_call.follow("A stuck rebind", &words)))
        .ok();

    let doctor = paste(&world, "arnhook doctor").stdout;
    assert_has(
        &doctor,
        &["arnhook status default/web", "lookups of certificates work"],
    );

    // Nothing listens on that port, so every create fails.
    let webhook = json!({
        "name": "broken.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None",
        "clientConfig": {"url": "https://127.0.0.1:9/"},
        "rules": [{"apiGroups": ["elbv2.k8s.aws"], "apiVersions": ["*"], "operations": ["CREATE"], "resources": ["*"]}],
    });
    let broken = crate::rig::merged(
        &crate::rig::kubernetes::cluster::registration("Validating", "broken"),
        json!({"webhooks": [webhook]}),
    );
    world.create(&broken).admitted();
    until("it refuses", || {
        world
            .dry_run(&crate::rig::by_arn("probe", &new))
            .message
            .contains("broken.example.com")
    });
    finalize(&world, &binding);
    wait_for_event(&world, "web", "RebindFailed", &["could not be created"]);
    let page = on_call.follow(
        "A stuck rebind",
        &[
            "is Rebinding",
            "the new one could not be created",
            "broken.example.com",
        ],
    );
    assert_has(
        &on_call.paste(next_step(&page)).ok(),
        &["record.json", &new],
    );
    assert_has(
        &paste(&world, "arnhook status -l app=none").stdout,
        &["Rebinding"],
    );
    world.delete_and_wait(&broken);
    wait_for_rebind(&world, &binding, &new);
}

#[test]
#[ignore = "needs make test"]
fn a_stale_reference() {
    let aws = FakeAws::start();
    let world = World::on_fake(&aws, REBINDING);
    aws.add_certificate("shop.com");
    let object = by_domains(&ingress("web"), "shop.com");
    world.create(&object).admitted();
    let new = aws.add_certificate("shop.com");
    let table = OnCall::new(&world).follow(
        "A stale reference",
        &["Ingress/web", "1 Replaced", "kubectl"],
    );
    world.run_command_in(&table);
    assert_eq!(certificates_of(&world.get(&object)), new);
}

#[test]
#[ignore = "needs make test"]
fn trouble_with_the_installation() {
    let aws = FakeAws::with_groups(1);
    let world = World::unregistered(&aws);
    let values = json!({"policy": {"rules": [{"namespaces": ["*"], "names": ["*"]}]}, "watch": {"interval": "200ms"}});
    let release = Release::install(&world, Helm::V4, "arnhook", &values);
    let service = release.service();
    let replicas = release.run(&service, 1);
    world.create(&by_name("web", "svc-0000")).admitted();
    replicas[0].let_sweeps_pass("bindings", 0);

    aws.state().forbidden_actions = ["DescribeTargetGroups"].into();
    let unknown = follow(&world, ADMINISTRATOR, "Unknown");
    assert_has(
        &unknown[1].stdout,
        &["no IAM permission", "DescribeTargetGroups"],
    );
    assert_has(&unknown[0].stdout, &["Unknown", "AWS refused"]);
    assert_has(
        &follow(&world, ADMINISTRATOR, "Calls to AWS fail")[0].stdout,
        &["DescribeTargetGroups"],
    );
    aws.state().forbidden_actions.clear();

    let policy = reference("v1", "ConfigMap", "arnhook", "arnhook");
    world
        .patch(&policy, json!({"data": {"policy.yaml": "rules: 7"}}))
        .admitted();
    assert_has(
        &follow(&world, ADMINISTRATOR, "A file is broken")[0].stdout,
        &["cannot be loaded"],
    );

    drop(replicas);
    let stalled = follow(&world, ADMINISTRATOR, "Sweeps have stalled");
    assert_has(&stalled[0].stdout, &["Current"]);
    assert_has(&stalled[1].stdout, &["HOLDER", "arnhook"]);
    let down = follow(&world, ADMINISTRATOR, "arnhook is down");
    assert_has(&down[0].stdout, &["failed calling webhook"]);
    assert_has(&down[1].stdout, &["deployment.apps/arnhook", "0/2"]);
    assert_has(
        &follow(&world, ADMINISTRATOR, "Calls to arnhook fail")[0].stdout,
        &["likely cause"],
    );
}
