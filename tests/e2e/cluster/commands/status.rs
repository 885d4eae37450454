//! `arnhook status`, as someone on call uses it.

use serde_json::{Value, json};

use crate::rig::aws::fake::{FakeAws, Target};
use crate::rig::features::rebinding::{WEB, lease, set_endpoint, wait_for_event, with_finalizer};
use crate::rig::features::references::*;
use crate::rig::kubernetes::cluster::{Helm, reference};
use crate::rig::kubernetes::pod::Release;
use crate::rig::process::run;
use crate::rig::terminal::{has_command, next_step, paste, shell};
use crate::rig::world::World;
use crate::rig::{
    REGION, assert_has, assert_lacks, by_name, by_tags, eventually, in_namespace, merged,
};

const WATCH: &[&str] = &["--watch", "--watch-interval=200ms", "--aws-rate=500"];

fn names(world: &World, line: &str) -> Vec<String> {
    let report = paste(world, &format!("{line} -o json")).json();
    let rows = ["bindings", "references"]
        .into_iter()
        .flat_map(|key| report[key].as_array().unwrap().clone());
    rows.map(|row| {
        format!(
            "{}/{}",
            row["namespace"].as_str().unwrap(),
            row["name"].as_str().unwrap()
        )
    })
    .collect()
}

#[test]
#[ignore = "needs make test"]
fn flags_names_and_labels_choose_the_rows_as_they_do_in_kubectl() {
    let aws = FakeAws::start();
    let world = World::on_fake(&aws, &["--aws-rate=500"]);
    world.add_namespace("shop");
    aws.add_certificate("shop.com");
    let labelled =
        |object: &Value| merged(object, json!({"metadata": {"labels": {"tier": "front"}}}));
    for (binding, group) in [
        (by_name("web", "a"), "a"),
        (labelled(&by_name("api", "b")), "b"),
        (in_namespace(&by_name("web", "c"), "shop"), "c"),
    ] {
        aws.add(group, &[]);
        world.create(&binding).admitted();
    }
    world
        .create(&labelled(&by_domains(&ingress("site"), "shop.com")))
        .admitted();
    let in_shop = world.kubeconfig_for(&world.url, &world.token, "shop");
    for (line, expected) in [
        ("arnhook -n shop status", &["shop/web"][..]),
        (
            "ARNHOOK_NAMESPACE=other arnhook status -n shop",
            &["shop/web"],
        ),
        (
            "kubectl arnhook --context sandbox status -n shop",
            &["shop/web"],
        ),
        (
            &format!("arnhook status --kubeconfig {}", in_shop.display()),
            &["shop/web"],
        ),
        (
            "arnhook status shop/web api default/api",
            &["shop/web", "default/api"],
        ),
        ("arnhook status -A web", &["default/web", "shop/web"]),
        ("arnhook status Ingress/site", &["default/site"]),
        (
            "arnhook status -l 'tier in (front)'",
            &["default/api", "default/site"],
        ),
    ] {
        assert_eq!(names(&world, line), expected, "{line}");
    }
    assert_has(
        &paste(&world, "ARNHOOK_OUTPUT=github arnhook status").ok(),
        &["NAMESPACE"],
    );
    for (line, words) in [
        ("arnhook status -o github", "invalid value"),
        ("ARNHOOK_OUTPUT=jsno arnhook status", "invalid value"),
        (
            "arnhook status Service/web",
            "no Service named web in namespace default",
        ),
        ("arnhook status -l 'a b'", "unable to parse requirement"),
        ("arnhook status --context other", "other"),
        ("arnhook status --kubeconfig /nowhere", "/nowhere"),
    ] {
        let output = paste(&world, line);
        assert_eq!(output.code, 2, "{line}");
        assert_has(&output.stderr, &[words]);
    }
    let checks = paste(&world, "arnhook -n shop doctor -o json").json()["checks"].take();
    assert_eq!(
        (&checks[0]["result"], &checks[0]["fix"]),
        (&json!("ok"), &Value::Null)
    );
    let failed = paste(&world, "arnhook doctor --target-group absent -o json");
    assert_eq!(failed.code, 1);
    assert_has(
        &failed.json().to_string(),
        &[
            r#""result":"failed""#,
            r#""cause":"wrong region or account""#,
        ],
    );
}

#[test]
#[ignore = "needs make test"]
fn the_table_fits_120_columns_and_has_colour_only_if_that_is_wanted() {
    let aws = FakeAws::start();
    let world = World::on_fake(&aws, &["--aws-rate=500"]);
    let [namespace, name, value] = ["n", "b", "v"].map(|letter| letter.repeat(60));
    world.add_namespace(&namespace);
    let arn = aws.add_in_service(
        "tf-20261225101112123400000001",
        &[("app", &value), ("team", &value)],
    );
    let tags = format!("app={value},team={value}");
    let domains = ["a.com", "b.com", "c.com"];
    let _ = domains.map(|domain| aws.add_certificate(domain));
    for object in [
        by_tags(&name, &tags),
        by_domains(&ingress(&name), &domains.join(",")),
    ] {
        world.create(&in_namespace(&object, &namespace)).admitted();
    }
    let table = paste(&world, "arnhook status -A").ok();
    let widths = Vec::from_iter(
        table
            .lines()
            .filter(|line| line.contains("  Current"))
            .map(str::len),
    );
    assert!(
        widths.len() == 2 && widths.iter().all(|width| (100..=120).contains(width)),
        "{table}"
    );
    assert_has(
        &paste(&world, "arnhook status -A -o wide").ok(),
        &[&tags, &arn, &name],
    );
    let has_colour = |variables: &str| {
        paste(&world, &format!("{variables} arnhook status -A"))
            .ok()
            .contains('\u{1b}')
    };
    assert_eq!(
        ["", "CLICOLOR_FORCE=1", "CLICOLOR_FORCE=1 NO_COLOR=1"].map(has_colour),
        [false, true, false]
    );
}

#[test]
#[ignore = "needs make test"]
fn a_page_has_each_group_its_targets_the_events_and_a_step_with_the_users_flags() {
    let aws = FakeAws::start();
    let world = World::on_fake(&aws, WATCH);
    aws.add_in_service("old", WEB);
    world
        .create(&annotated(
            &by_tags("web", "app=web"),
            json!({ALLOW_FROM: "80"}),
        ))
        .admitted();
    set_endpoint(&world, "10.0.0.1");
    let unhealthy = Target {
        state: "unhealthy",
        ..Target::healthy("10.0.0.3")
    };
    aws.delete("old");
    let new = aws.add_in_service("new", WEB);
    aws.change("new", |group| {
        group.targets = vec![
            Target::healthy("10.0.0.1"),
            Target::healthy("10.0.0.2"),
            unhealthy,
        ]
    });
    aws.add("idle", WEB);
    aws.change("idle", |group| {
        group.targets = vec![Target::healthy("10.9.9.9")]
    });
    wait_for_event(&world, "web", "TargetGroupReplaced", &[&new]);

    let page = paste(
        &world,
        &format!("kubectl arnhook status web --context sandbox --region {REGION}"),
    )
    .stdout;
    assert_has(
        &page,
        &[
            "tags:app=web",
            "2 healthy, 1 unhealthy",
            "s ago  TargetGroupReplaced: ",
            "\"old\" was deleted",
        ],
    );
    assert_lacks(&page, &["Attach the group"]);
    assert_eq!(
        next_step(&page),
        format!(
            "kubectl arnhook rebind default/web --to {new} --context sandbox --region {REGION}"
        )
    );
    let row = &paste(&world, "arnhook status web -o json").json()["bindings"][0];
    let brief = |group: &Value| json!([group["arn"] == new, group["inService"], group["free"]]);
    assert_eq!(
        Vec::from_iter(row["groups"].as_array().unwrap().iter().map(brief)),
        [json!([true, true, true]), json!([false, false, false])]
    );
    assert_eq!(
        row["groups"][0]["targets"],
        json!({"healthy": 2, "unhealthy (Target.Timeout)": 1})
    );
    assert_has(
        &paste(&world, "arnhook status --context sandbox").stdout,
        &[&format!(
            "\n  arnhook rebind default/web --to {new} --context sandbox\n"
        )],
    );
}

#[test]
#[ignore = "needs make test"]
fn in_the_wrong_region_all_is_unknown_and_the_step_leads_to_the_right_one() {
    let aws = FakeAws::start();
    let world = World::on_fake(&aws, &[]);
    aws.add_certificate("shop.com");
    aws.add_in_service("web", &[]);
    for object in [
        allowing("web", "80"),
        by_domains(&ingress("site"), "shop.com"),
    ] {
        world.create(&object).admitted();
    }
    let empty = FakeAws::start();
    let elsewhere = |line: &str| run(shell(&world, line).env("AWS_ENDPOINT_URL", &empty.url));
    let report = elsewhere("arnhook status --region eu-west-1 -o json").json();
    for row in [
        &report["bindings"][0],
        &report["references"][0],
        &report["references"][1],
    ] {
        assert_eq!(row["state"], "Unknown", "{row}");
        assert_has(&row["reason"].to_string(), &[REGION, "eu-west-1"]);
    }
    let page = elsewhere("arnhook status site --region eu-west-1").stdout;
    assert_has(
        &paste(&world, next_step(&page)).ok(),
        &["Ingress default/site is Current", "nothing to do"],
    );
    run(shell(&world, "arnhook status").env_remove("AWS_REGION")).ok();
}

#[test]
#[ignore = "needs make test"]
fn without_credentials_it_gives_the_watchers_states_only_while_those_are_fresh() {
    let aws = FakeAws::start();
    let mut world = World::on_fake(&aws, WATCH);
    for name in ["api", "web"] {
        aws.add(name, &[("app", name)]);
        world
            .create(&by_tags(name, &format!("app={name}")))
            .admitted();
    }
    aws.state().expired_keys.insert("expired".into());
    let shows = |world: &World, login: &str, words: &str| {
        eventually(words, || {
            let output = paste(world, &format!("{login}; arnhook status"));
            if output.stdout.contains(words) {
                Ok(output)
            } else {
                Err(output)
            }
        })
    };
    let no_login = "unset AWS_ACCESS_KEY_ID AWS_REGION";
    assert_eq!(
        shows(&world, no_login, "\n2 Current, as arnhook's watcher found ").code,
        0
    );

    aws.change("web", |group| group.tags.clear());
    for login in [no_login, "export AWS_ACCESS_KEY_ID=expired"] {
        let output = shows(
            &world,
            login,
            "default/web: no target group carries those tags",
        );
        assert_has(
            &output.stdout,
            &["1 Current, 1 Missing, as arnhook's watcher found ", "s ago"],
        );
        assert_eq!(
            (output.code, output.stderr.matches("Log in to AWS").count()),
            (1, 1),
            "{output:?}"
        );
    }
    aws.change("web", |group| {
        drop(group.tags.insert("app".into(), "web".into()))
    });
    wait_for_event(&world, "web", "TargetGroupCurrent", &[]);
    shows(&world, no_login, "\n2 Current");
    assert_eq!(world.events("api", "TargetGroupCurrent"), [""; 0]);

    // The watcher sends no Event about this.
    aws.state().forbidden_actions = ["DescribeTargetGroups"].into();
    assert_has(
        &shows(&world, no_login, "\n2 Unknown").stdout,
        &["could not determine the state either", "AWS refused"],
    );
    aws.state().forbidden_actions.clear();
    shows(&world, no_login, "\n2 Current");

    world.stop();
    let key = "arnhook.dev/last-sweeps";
    let mut sweeps: Value = serde_json::from_str(
        world.get(&lease())["metadata"]["annotations"][key]
            .as_str()
            .unwrap(),
    )
    .unwrap();
    sweeps["bindings"]["expiresAt"] = "2020-01-01T00:00:00Z".into();
    for (changes, why) in [
        (
            json!({"metadata": {"annotations": {key: sweeps.to_string()}}}),
            "last comparison with AWS ended",
        ),
        (
            json!({"spec": {"renewTime": "2020-01-01T00:00:00.000000Z"}}),
            "no replica is watching",
        ),
    ] {
        world.patch(&lease(), changes).admitted();
        let output = shows(&world, no_login, "\n2 Unknown\n");
        assert_has(&output.stderr, &[why]);
        assert_lacks(&output.stdout, &["AWS was not asked"]);
    }
}

#[test]
#[ignore = "needs make test"]
fn a_current_binding_gets_the_warnings_of_check_and_the_advice_fits_the_installation() {
    let aws = FakeAws::start();
    let world = World::unregistered(&aws);
    for (name, service, owner) in [
        ("fine", "web", "default"),
        ("lost", "absent", "default"),
        ("taken", "web", "shop"),
        ("gone", "web", "default"),
    ] {
        let spec = json!({"spec": {"targetGroupARN": aws.add(name, &[("owner", owner)]), "serviceRef": {"name": service}}});
        world.create(&merged(&by_name(name, name), spec)).admitted();
    }
    let spec = json!({"spec": {"targetGroupARN": aws.add("port", &[("owner", "default")]), "serviceRef": {"port": 8080}}});
    world
        .create(&merged(&by_name("port", "port"), spec))
        .admitted();
    let ports = json!({"spec": {"ports": [{"port": 80, "targetPort": 8080}]}});
    world
        .create(&merged(
            &reference("v1", "Service", "default", "web"),
            ports,
        ))
        .admitted();
    let policy =
        json!({"policy": {"rules": [{"namespaces": ["*"], "tags": {"owner": "{namespace}"}}]}});
    Release::install(&world, Helm::V4, "arnhook", &policy);
    aws.add("gone", &[("owner", "default")]);

    let report = paste(&world, "arnhook status -o json").json();
    let brief = |row: &Value| json!([row["name"], row["state"], row["warningCodes"]]);
    assert_eq!(
        Value::from_iter(report["bindings"].as_array().unwrap().iter().map(brief)),
        json!([
            ["fine", "Current", []],
            ["gone", "Replaced", []],
            ["lost", "Current", ["service_missing"]],
            ["port", "Current", ["service_port"]],
            ["taken", "Current", ["policy"]],
        ])
    );
    let page = paste(&world, "arnhook status port").ok();
    assert_has(&page, &["That is the pods' port"]);
    assert_has(&paste(&world, next_step(&page)).ok(), &["targetPort: 8080"]);
    let page = paste(&world, "arnhook status gone").stdout;
    assert_has(&page, &["arnhook runs without --rebind", "apply it again"]);
    assert_eq!(
        next_step(&page),
        "kubectl -n default delete targetgroupbindings.elbv2.k8s.aws gone"
    );
}

#[test]
#[ignore = "needs make test"]
fn a_binding_that_is_being_deleted_with_no_rebind_behind_it_is_not_told_to_rebind() {
    let aws = FakeAws::start();
    let world = World::on_fake(&aws, &[]);
    aws.add("web", &[]);
    let binding = with_finalizer(&by_name("web", "web"));
    world.create(&binding).admitted();
    world.delete(&binding).admitted();
    aws.add("web", &[]);
    let page = paste(&world, "arnhook status web").stdout;
    assert_has(
        &page,
        &["is being deleted, and arnhook will not create it again"],
    );
    assert_lacks(&page, &["arnhook rebind"]);
    assert_has(
        &paste(&world, next_step(&page)).ok(),
        &["deletionTimestamp"],
    );
}

#[test]
#[ignore = "needs make test"]
fn a_policy_can_come_from_a_pipe() {
    let aws = FakeAws::with_groups(1);
    let world = World::on_fake(&aws, &[]);
    world.create(&by_name("web", "svc-0000")).admitted();
    let script = r#""$0" status --policy <(echo 'rules: [{namespaces: [default]}]')"#;
    let mut bash = world.command("bash".into());
    bash.env("AWS_ENDPOINT_URL", &aws.url)
        .args(["-c", script])
        .arg(world.arnhook_command().get_program());
    assert_has(&run(&mut bash).ok(), &["Current"]);
}

#[test]
#[ignore = "needs make test"]
fn a_user_of_one_namespace_gets_the_published_scope_or_else_no_state_and_no_command() {
    let aws = FakeAws::start();
    let world = World::unregistered(&aws);
    let add = |name: &str, env: &str| aws.add_in_service(name, &[("app", "web"), ("env", env)]);
    let spec = json!({"spec": {"targetGroupARN": add("old", "prod")}});
    world
        .create(&merged(&by_tags("web", "app=web"), spec))
        .admitted();
    aws.delete("old");
    let (ours, theirs) = (add("ours", "prod"), add("theirs", "test"));
    let values = json!({"scope": {"env": "prod"}, "rebind": {"enabled": true}});
    let release = Release::install(&world, Helm::V4, "platform", &values);
    paste(&world, "kubectl create role tenant --verb=list --resource=targetgroupbindings.elbv2.k8s.aws,services,events,endpointslices").ok();
    let tenant = world.add_user("tenant", &["rolebinding", "--role=tenant"]);
    let status = || {
        paste(
            &world,
            &format!("KUBECONFIG={} arnhook status web", tenant.display()),
        )
    };
    let page = status().stdout;
    assert_has(&page, &["is Replaced", &format!("--to {ours}")]);

    release
        .helm(
            &["upgrade"],
            &merged(&values, json!({"publicSettings": {"enabled": false}})),
        )
        .ok();
    let output = status();
    assert_has(&output.stderr, &["scope could not be read"]);
    assert_has(&output.stdout, &["is Unknown", "--scope"]);
    assert!(
        !has_command(&output.stdout) && !output.stdout.contains(&theirs),
        "{output:?}"
    );
}

#[test]
#[ignore = "needs make test"]
fn at_80_by_24_the_state_the_cause_and_the_step_stay_on_screen_and_problems_come_first() {
    let aws = FakeAws::start();
    let world = World::on_fake(&aws, WATCH);
    for name in ["api", "storefront-web-production"] {
        aws.add_in_service(&format!("{name}-1"), &[("application", name)]);
        world
            .create(&by_tags(name, &format!("application={name}")))
            .admitted();
    }
    let name = "storefront-web-production";
    aws.delete(&format!("{name}-1"));
    aws.add_in_service(&format!("{name}-2"), &[("application", name)]);
    wait_for_event(&world, name, "TargetGroupReplaced", &["kubectl", "arn:"]);
    let [page, table] =
        [name, "-A"].map(|what| paste(&world, &format!("COLUMNS=80 arnhook status {what}")).stdout);
    // A command and an ARN are never broken, so the terminal wraps those.
    for line in page
        .lines()
        .chain(table.lines())
        .filter(|line| !line.contains("arn:"))
    {
        assert!(line.len() <= 80, "{line}");
    }
    let (above, on_screen) = page.split_at(page.find("TargetGroupBinding default/").unwrap());
    assert_has(on_screen, &["is Replaced", "Cause", "Next: "]);
    assert!(
        on_screen
            .lines()
            .map(|line| line.len().div_ceil(80).max(1))
            .sum::<usize>()
            < 24,
        "{page}"
    );
    assert_lacks(above.split_once("Events").unwrap().1, &["arn:", "kubectl"]);

    let rows = Vec::from_iter(table.lines());
    assert!(
        rows[1].contains("Replaced") && rows[2].contains("Current") && rows[2].ends_with(" -"),
        "{table}"
    );
    assert_eq!(rows.last(), Some(&"1 Current, 1 Replaced"));
}
