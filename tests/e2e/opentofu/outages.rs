//! `arnhook check --plan` as a gate, on what teams do to groups and certificates that are in use.

use serde_json::{Value, json};

use super::plans::assert_checks;
use super::{Tofu, example, unregistered};
use crate::rig::arnhook::{self, run_on};
use crate::rig::aws::moto::Moto;
use crate::rig::features::rebinding::opted_in;
use crate::rig::features::references::*;
use crate::rig::kubernetes::cluster::crd_path;
use crate::rig::process::{Output, run};
use crate::rig::world::World;
use crate::rig::{REGION, assert_has, by_arn, by_name, by_tags, repo};

const OUTAGE: &str = "_outage";

/// The fixture, applied and then set to change. The value has the ARNs of what it has made.
fn day_two<'a>(world: &'a World, moto: &Moto) -> (Tofu<'a>, Value) {
    let tofu = Tofu::new(world, REGION);
    std::os::unix::fs::symlink(repo("tests/fixtures/day-two/main.tf"), tofu.file("main.tf"))
        .unwrap();
    let set = |changed: bool, domain: &str| {
        let key = rcgen::KeyPair::generate().unwrap();
        let mut params = rcgen::CertificateParams::new([domain.to_owned()]).unwrap();
        params
            .distinguished_name
            .push(rcgen::DnType::CommonName, domain);
        let imported =
            json!({"body": params.self_signed(&key).unwrap().pem(), "key": key.serialize_pem()});
        let variables =
            json!({"vpc_id": moto.home().vpc(), "changed": changed, "imported": imported});
        std::fs::write(tofu.file("terraform.tfvars.json"), variables.to_string()).unwrap();
    };
    set(false, "first.example.org");
    tofu.tofu(&["init", "-plugin-dir=plugins"]).ok();
    let arns = tofu.apply();
    set(true, "second.example.org");
    (tofu, arns)
}

/// Runs the script under `heading` in the CI guide, in a folder that has `./chart` and arnhook's values.
pub fn pipeline(tofu: &Tofu<'_>, heading: &str, values: &Value, makes_plan: bool) -> Output {
    let page = std::fs::read_to_string(repo("docs/guides/ci.md")).unwrap();
    let script = page
        .split_once(heading)
        .unwrap()
        .1
        .split("```")
        .nth(1)
        .unwrap()
        .strip_prefix("sh")
        .unwrap();
    let lines = Vec::from_iter(
        script
            .lines()
            .filter(|line| makes_plan || !line.starts_with("tofu ")),
    );
    std::fs::write(tofu.file("arnhook-values.yaml"), values.to_string()).unwrap();
    let binary = std::path::PathBuf::from(arnhook::command("").get_program());
    let path = format!(
        "PATH={}:{}:$PATH",
        binary.parent().unwrap().display(),
        repo(".tools/tofu/bin").display()
    );
    run(tofu
        .world
        .command("bash".into())
        .envs([
            ("AWS_ENDPOINT_URL", tofu.world.aws_url.as_str()),
            ("CHECKPOINT_DISABLE", "1"),
        ])
        .current_dir(&tofu.folder)
        .args(["-c", &format!("{path}\n{}", lines.join("\n"))]))
}

const WITH_A_CHART: &str = "## When the same pull request changes Terraform";
pub const ONLY_TERRAFORM: &str = "## In a repository that holds only Terraform";

fn write_chart(tofu: &Tofu<'_>, object: &Value) {
    std::fs::create_dir_all(tofu.file("chart/templates")).unwrap();
    std::fs::write(
        tofu.file("chart/Chart.yaml"),
        "{apiVersion: v2, name: shop, version: 0.1.0}",
    )
    .unwrap();
    std::fs::write(
        tofu.file("chart/templates/object.yaml"),
        serde_saphyr::to_string(object).unwrap(),
    )
    .unwrap();
}

fn holding(arn: &Value) -> Value {
    annotated(
        &ingress("pasted"),
        json!({certificate_field(&ingress("")): arn}),
    )
}

#[test]
#[ignore = "needs make test-opentofu"]
fn the_guides_pipelines_fail_a_plan_that_an_object_will_not_follow() {
    let (world, moto) = unregistered();
    let world = world.registered(&[]);
    let (tofu, arns) = day_two(&world, &moto);
    let values = json!({"rebind": {"enabled": true}, "follow": {"enabled": true}});
    let follower = opted_in(&by_tags("follower", "app=replaced"));
    write_chart(&tofu, &follower);
    assert_has(
        &pipeline(&tofu, WITH_A_CHART, &values, true).ok(),
        &["will be rebound"],
    );
    for object in [
        &follower,
        &by_domains(&ingress("follower"), "widened.example.com"),
    ] {
        world.create(object).admitted();
    }
    assert_has(
        &pipeline(&tofu, ONLY_TERRAFORM, &values, true).ok(),
        &[
            "This binding will be rebound",
            "The object will switch to the new certificate",
        ],
    );
    world.delete(&follower);

    // The first runs had no Gateway CRD.
    world.install_crd(&crd_path("loadbalancerconfigurations-v3.5.0.yaml"));
    let forward = json!({"type": "forward", "targetGroupARN": arns["groups"]["deleted"]});

    for (object, words) in [
        (by_tags("stays", "app=replaced"), "lacks the annotation"),
        (
            by_arn("pasted", arns["groups"]["deleted"].as_str().unwrap()),
            "deletes target group \"deleted\"",
        ),
        (
            holding(&arns["certificates"]["deleted"]),
            "deletes certificate aws_acm_certificate.this[\"deleted\"]",
        ),
        (
            opted_in(&by_name("fixed", "fixed")),
            "will fail on the duplicate name",
        ),
        (
            opted_in(&by_tags("retagged", "app=retagged,tier=front")),
            "removes the tag \"tier\" of target group \"retagged\"",
        ),
        (
            by_domains(
                &ingress("two"),
                "widened.example.com,www.renamed.example.com",
            ),
            "the tag arnhook.dev/retired",
        ),
        (
            annotated(
                &ingress("action"),
                json!({"alb.ingress.kubernetes.io/actions.web": forward.to_string()}),
            ),
            "is pasted in metadata.annotations.alb.ingress.kubernetes.io/actions.web",
        ),
        (
            crate::rig::features::references::holding(
                &configuration("gateway"),
                arns["certificates"]["deleted"].as_str().unwrap(),
            ),
            "deletes certificate",
        ),
    ] {
        write_chart(&tofu, &object);
        world.create(&object).admitted();
        for heading in [WITH_A_CHART, ONLY_TERRAFORM] {
            let output = pipeline(&tofu, heading, &values, false);
            assert_eq!(output.code, 1, "{output:?}");
            assert_has(
                &output.stdout,
                &["outage: ", words, "an outage for 1 of the checked objects"],
            );
        }
        world.delete(&object);
    }

    let orphan = opted_in(&by_tags("orphan", "app=deleted"));
    world.create(&orphan).admitted();
    let theirs = moto.home().add_tagged("theirs", &[("app", "deleted")]);
    let target = [
        ("TargetGroupArn", theirs.as_str()),
        ("Targets.member.1.Id", "10.9.9.9"),
    ];
    moto.home()
        .call("elasticloadbalancing", "RegisterTargets", &target);
    let output = pipeline(&tofu, ONLY_TERRAFORM, &values, false);
    assert_eq!(output.code, 1, "{output:?}");
    assert_has(
        &output.stdout,
        &["outage: ", "\"theirs\", holds only targets that are not"],
    );
}

const COMPUTED: &str = r#"
variable "env" { default = "prod" }
provider "aws" { region = var.env == "prod" ? "us-east-1" : "eu-central-1" }
resource "aws_lb_target_group" "web" {
  port        = 80
  protocol    = "HTTP"
  target_type = "ip"
  vpc_id      = "VPC"
  tags        = { app = "web" }
  lifecycle { create_before_destroy = true }
}
output "all" { value = aws_lb_target_group.web.arn }
"#;

#[test]
#[ignore = "needs make test-opentofu"]
fn an_empty_plan_passes_beside_a_stale_binding_and_a_computed_name_or_region_hides_no_outage() {
    let (world, moto) = unregistered();
    let world = world.registered(&[]);
    let tofu = Tofu::new(&world, REGION);
    let hcl = COMPUTED.replace("VPC", &moto.home().vpc());
    std::fs::write(tofu.file("main.tf"), &hcl).unwrap();
    tofu.tofu(&["init", "-plugin-dir=plugins"]).ok();
    let arn = tofu.apply();
    let gone = moto.home().add("gone", &[]);
    world.create(&by_name("stale", "gone")).admitted();
    world
        .create(&opted_in(&by_arn("pasted", arn.as_str().unwrap())))
        .admitted();
    moto.home().delete(&gone);
    let values = json!({"rebind": {"enabled": true}});
    assert_has(
        &pipeline(&tofu, ONLY_TERRAFORM, &values, true).ok(),
        &["without the plan too"],
    );

    std::fs::write(tofu.file("main.tf"), hcl.replace("= 80", "= 81")).unwrap();
    let output = pipeline(&tofu, ONLY_TERRAFORM, &values, true);
    assert_eq!(output.code, 1, "{output:?}");
    assert_has(
        &output.stdout,
        &["outage: ", "only a group of the same name"],
    );

    let manifest = world.write("binding.json", &by_tags("web", "app=web").to_string());
    let mut offline = arnhook::command(&moto.url);
    offline
        .env_remove("AWS_REGION")
        .env_remove("AWS_DEFAULT_REGION");
    offline.args([
        "check",
        "--offline",
        "--fail-on=outage",
        "--plan",
        &tofu.file("plan.json"),
    ]);
    let output = run(offline.arg(manifest));
    assert_eq!(output.code, 1, "{output:?}");
    assert_has(&output.stdout, &["outage: ", "replaces target group"]);
}

#[test]
#[ignore = "needs make test-opentofu"]
fn the_examples_port_change_passes_with_its_values_and_fails_on_a_default_install() {
    let (world, moto) = unregistered();
    let tofu = Tofu::new(&world, REGION);
    tofu.call(example(&moto, 8080)).apply();
    tofu.call(example(&moto, 9090));
    run(world
        .command("cp".into())
        .arg("-R")
        .arg(repo("deploy/example/chart"))
        .arg(tofu.file("chart")))
    .ok();
    let defaults = std::fs::read_to_string(tofu.file("chart/values.yaml")).unwrap();
    let chosen = defaults
        .replace("tags: {}", "tags: {app: api}")
        .replace("rebind: false", "rebind: true");
    std::fs::write(tofu.file("chart/values.yaml"), chosen).unwrap();

    let values = json!({"scope": {"env": "prod"}, "rebind": {"enabled": true}});
    assert_has(
        &pipeline(&tofu, WITH_A_CHART, &values, true).ok(),
        &["This binding will be rebound\n", "1 binding: 1 passed"],
    );
    let defaults: Value = serde_saphyr::from_str(
        &std::fs::read_to_string(repo("deploy/helm/arnhook/values.yaml")).unwrap(),
    )
    .unwrap();
    let output = pipeline(&tofu, WITH_A_CHART, &defaults, false);
    assert_eq!(output.code, 1, "{output:?}");
    assert_has(&output.stdout, &["outage: ", "runs without --rebind"]);
}

#[test]
#[ignore = "needs make test-opentofu"]
fn what_a_plan_hides_is_read_from_aws_or_unchecked_and_what_it_takes_away_is_an_outage() {
    let (world, moto) = unregistered();
    let (tofu, arns) = day_two(&world, &moto);
    let ignoring = arns["ignoring"].as_str().unwrap();
    let tag = [
        ("ResourceArns.member.1", ignoring),
        ("Tags.member.1.Key", "owner"),
        ("Tags.member.1.Value", "shop"),
    ];
    moto.home().call("elasticloadbalancing", "AddTags", &tag);
    let plan = tofu.plan();
    let check = |object: Value, online: &[&str], offline: &[&str]| {
        assert_checks(&moto, &plan, &object, online, offline)
    };
    let both = |object: Value, expected: &[&str]| check(object, expected, expected);
    let asking = |domain: &str| by_domains(&ingress("web"), domain);

    let retagged =
        "removes the tag 'tier' of target group 'retagged' (aws_lb_target_group.this['retagged'])";
    check(
        by_tags("b", "app=retagged,tier=front"),
        &["not_found", OUTAGE, retagged],
        &["unchecked", OUTAGE, retagged],
    );
    both(by_tags("b", "app=retagged"), &["pass", "\"warnings\":[]"]);
    both(
        opted_in(&by_name("b", "moved")),
        &["not_found", OUTAGE, "to another region"],
    );
    check(
        by_name("b", "far"),
        &["not_found"],
        &["unchecked", "no such group"],
    );
    check(
        by_tags("b", "app=ignoring,owner=shop"),
        &["pass"],
        &["unchecked", "does not know its tags"],
    );
    check(
        by_tags("b", "app=ignoring,owner=other"),
        &["not_found"],
        &["unchecked"],
    );
    both(
        by_tags("b", "app=stamped,team=shop"),
        &["unchecked", "does not know its tags"],
    );

    both(
        asking("widened.example.com"),
        &[
            "pass",
            "certificate_changes",
            "The object will switch to the new certificate",
        ],
    );
    both(
        asking("www.renamed.example.com"),
        &["pass", OUTAGE, "the tag arnhook.dev/retired"],
    );
    both(
        holding(&arns["certificates"]["widened"]),
        &["pass", OUTAGE, "its manifest holds the ARN"],
    );
    both(
        asking("joined.example.com"),
        &["pass", "\"planned\":\"aws_acm_certificate.joined[0]\""],
    );
    both(
        asking("x.example.net"),
        &["unchecked", "does not know its domains"],
    );
    both(
        asking("first.example.org"),
        &["unchecked", "does not know its domains"],
    );

    let without_follow = run_on(
        &moto.url,
        &["check", "--fail-on=outage", "--plan", &plan],
        &[asking("widened.example.com")],
    );
    assert_eq!(without_follow.code, 1);
    assert_has(&without_follow.stdout, &["runs without --follow"]);
}
