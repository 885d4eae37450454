//! `arnhook check --plan`, on plans that OpenTofu makes.

use serde_json::{Value, json};

use super::{Tofu, unregistered};
use crate::rig::arnhook::run_on;
use crate::rig::aws::moto::{Moto, texts};
use crate::rig::features::rebinding::opted_in;
use crate::rig::features::references::*;
use crate::rig::world::World;
use crate::rig::{REGION, assert_has, assert_lacks, by_arn, by_name, by_tags, merged, repo};

const PASSWORD: &str = "hunter2-do-not-print";

/// The fixture, with the provider's default tag `env=prod`.
fn fixture(world: &World) -> Tofu<'_> {
    let tofu = Tofu::new(world, REGION);
    std::os::unix::fs::symlink(repo("tests/fixtures/plan"), tofu.file("fixture")).unwrap();
    let provider = json!({"provider": {"aws": {"default_tags": {"tags": {"env": "prod"}}}}});
    std::fs::write(tofu.file("provider.tf.json"), provider.to_string()).unwrap();
    tofu
}

fn inputs(moto: &Moto, changes: Value) -> Value {
    let defaults = json!({
        "source": "./fixture", "vpc_id": moto.home().vpc(), "subnet_ids": moto.home().subnets(),
        "port": 80, "has_extras": true, "has_unknowns": false, "password": PASSWORD,
    });
    merged(&defaults, changes)
}

impl Tofu<'_> {
    pub fn file(&self, name: &str) -> String {
        self.folder.path().join(name).display().to_string()
    }

    /// The path of the plan's JSON.
    pub fn plan(&self) -> String {
        self.tofu(&["plan", "-out=plan.bin"]).ok();
        let json = self.tofu(&["show", "-json", "plan.bin"]).ok();
        std::fs::write(self.file("plan.json"), json).unwrap();
        self.file("plan.json")
    }
}

/// Checks `object` with AWS and without. Each expectation is a result or a cause, and then words of its entry.
#[track_caller]
pub fn assert_checks(moto: &Moto, plan: &str, object: &Value, online: &[&str], offline: &[&str]) {
    for (flags, expected) in [(&[][..], online), (&["--offline"], offline)] {
        let output = run_on(
            &moto.url,
            &[
                &[
                    "check", "-o", "json", "--rebind", "--follow", "--plan", plan,
                ],
                flags,
            ]
            .concat(),
            std::slice::from_ref(object),
        );
        let report = output.json();
        let entry = &report[report_key(object)][0];
        assert_eq!(
            entry["cause"].as_str().unwrap_or("pass"),
            expected[0],
            "{flags:?}: {entry}"
        );
        assert_eq!(
            output.code,
            i32::from(!["pass", "unchecked"].contains(&expected[0]))
        );
        assert_has(&entry.to_string().replace("\\\"", "'"), &expected[1..]);
        assert_lacks(&output.stdout, &[PASSWORD, "planned0", "planned1", "vpc-"]);
    }
}

#[test]
#[ignore = "needs make test-opentofu"]
fn what_a_plan_creates_is_found_and_what_it_cannot_know_is_unchecked() {
    let (world, moto) = unregistered();
    let existing = moto
        .home()
        .add_tagged("existing", &[("app", "existing"), ("env", "prod")]);
    let tofu = fixture(&world);
    let plan = tofu.call(inputs(&moto, json!({}))).plan();
    assert_has(&std::fs::read_to_string(&plan).unwrap(), &[PASSWORD]);
    let both =
        |object: Value, expected: &[&str]| assert_checks(&moto, &plan, &object, expected, expected);

    both(
        by_name("b", "shard-1"),
        &[
            "pass",
            "\"arn\":null",
            "module.it.aws_alb_target_group.shard[1]",
        ],
    );
    both(
        by_tags("b", "app=api.v1,env=prod"),
        &[
            "pass",
            "module.it.module.service['api.v1'].aws_lb_target_group.this",
        ],
    );

    both(
        by_tags("b", "app=shard"),
        &["ambiguous", "In service: 'shard-0' and 'shard-1'"],
    );
    both(
        merged(
            &by_name("b", "idle"),
            json!({"spec": {"targetType": "instance"}}),
        ),
        &["unusable", "has 'ip'"],
    );

    both(
        by_tags("b", "app=shard,secret=guess"),
        &["unchecked", "does not know its tags"],
    );

    assert_checks(
        &moto,
        &plan,
        &by_tags("b", "app=existing"),
        &["pass", &existing],
        &["unchecked", "AWS was not asked"],
    );
    assert_checks(
        &moto,
        &plan,
        &by_tags("b", "app=wbe"),
        &["not_found"],
        &["unchecked"],
    );

    both(
        allowing("idle", "80"),
        &[
            "unusable",
            "no load balancer forwards to target group 'idle' in the plan",
        ],
    );
    both(
        allowing("shard-0", "80"),
        &[
            "unchecked",
            "creates or changes a listener or load balancer",
        ],
    );
    both(
        annotated(&by_tags("b", "app=web"), json!({ALLOW_FROM: "80"})),
        &["unchecked", "creates or changes a listener"],
    );

    let asking = |domain: &str| by_domains(&ingress("web"), domain);
    both(
        asking("validated.example.com"),
        &[
            "pass",
            "\"arn\":null",
            "aws_acm_certificate.extra['validated']",
        ],
    );
    both(
        asking("waiting.example.com"),
        &["unchecked", "whether ACM will have issued it"],
    );
    assert_checks(
        &moto,
        &plan,
        &asking("other.example.com"),
        &["not_found"],
        &["unchecked"],
    );

    // It is written to the same file.
    tofu.call(inputs(&moto, json!({"has_unknowns": true})))
        .plan();
    both(
        by_tags("b", "app=late"),
        &[
            "unchecked",
            "aws_lb_target_group.late[0], but does not know its tags",
        ],
    );
    both(
        by_name("b", "late-1a2b3c4d"),
        &["unchecked", "does not know its name"],
    );
    both(by_name("b", "idle"), &["pass"]);

    let binary = run_on(&moto.url, &["check", "--plan", &tofu.file("plan.bin")], &[]).failed();
    assert_has(&binary, &["a binary plan file", "tofu show -json"]);
}

#[test]
#[ignore = "needs make test-opentofu"]
fn a_plan_that_replaces_or_deletes_a_group_says_whether_its_binding_will_follow() {
    let (world, moto) = unregistered();
    let tofu = fixture(&world);
    tofu.call(inputs(&moto, json!({}))).apply();
    let described = moto.home().call(
        "elasticloadbalancing",
        "DescribeTargetGroups",
        &[("Names.member.1", "idle")],
    );
    let idle = texts(&described, "TargetGroupArn").remove(0);
    let plan = tofu
        .call(inputs(&moto, json!({"port": 81, "has_extras": false})))
        .plan();
    let both =
        |object: Value, expected: &[&str]| assert_checks(&moto, &plan, &object, expected, expected);

    both(
        opted_in(&by_tags("b", "app=web")),
        &[
            "pass",
            "the plan replaces target group 'svc-",
            "This binding will be rebound\"",
        ],
    );
    both(
        opted_in(&by_tags("b", "app=api.v1")),
        &["pass", "no listener in the plan forwards to the new group"],
    );
    both(
        by_tags("b", "app=web"),
        &[
            "pass",
            "will not be rebound, because the binding lacks the annotation",
        ],
    );
    both(
        opted_in(&by_name("b", "idle")),
        &[
            "not_found",
            "the plan deletes target group 'idle'",
            "no other target group matches its selector",
        ],
    );
    both(
        by_arn("b", &idle),
        &[
            "pass",
            "the plan deletes target group 'idle'",
            "will not be rebound",
        ],
    );
    both(
        by_domains(&ingress("web"), "validated.example.com"),
        &["not_found"],
    );
    assert_checks(
        &moto,
        &plan,
        &by_name("b", "shard-0"),
        &["pass", "targetgroup/shard-0/", "\"warnings\":[]"],
        &["pass", "\"arn\":null"],
    );
    assert_checks(
        &moto,
        &plan,
        &by_name("b", "shard-O"),
        &["not_found", "Did you mean 'shard-0'"],
        &["unchecked", "similar names: 'shard-0'"],
    );
    assert_checks(
        &moto,
        &plan,
        &allowing("shard-0", "80"),
        &["pass"],
        &["unchecked"],
    );
    assert_checks(
        &moto,
        &plan,
        &annotated(&by_tags("b", "app=web"), json!({ALLOW_FROM: "80"})),
        &["pass"],
        &["unchecked"],
    );

    std::fs::write(tofu.file("state.json"), tofu.tofu(&["show", "-json"]).ok()).unwrap();
    for state in ["terraform.tfstate", "state.json"] {
        let message = run_on(&moto.url, &["check", "--plan", &tofu.file(state)], &[]).failed();
        assert_has(&message, &["a state file", "tofu plan -out"]);
        assert_lacks(&message, &[PASSWORD]);
    }
}
