//! The install page and the worked example, run as they are written. `dist::` runs the two `make` commands.

use serde_json::{Value, json};

use super::{Tofu, unregistered};
use crate::rig::aws::pod_identity::PodIdentity;
use crate::rig::features::references::{certificates_of, ingress, rule};
use crate::rig::kubernetes::cluster::Helm;
use crate::rig::kubernetes::pod::Release;
use crate::rig::process::{run, tool};
use crate::rig::terminal::{commands_of, shell};
use crate::rig::{ACCOUNT, REGION, arn_of, assert_has, assert_lacks, by_name, repo};

#[test]
#[ignore = "needs make test-opentofu"]
fn the_install_page_and_the_worked_example_run_as_written() {
    let (world, moto) = unregistered();
    let eks = PodIdentity::start();
    let clone = Tofu::new(&world, REGION).folder;
    let root = clone.path().display();
    let tools =
        ["aws", "tofu"].map(|name| tool(name, name).with_file_name("").display().to_string());
    // Each call is a new shell, so the variables are carried over in a file.
    let in_shell = |script: &str| {
        let script = format!(
            "set -a -o pipefail; PATH={}:$PATH; touch variables; . ./variables\n{script}\nexport -p >variables",
            tools.join(":")
        );
        let mut command = shell(&world, &script);
        command.current_dir(clone.path()).envs([
            ("AWS_ENDPOINT_URL_EKS", eks.url.as_str()),
            ("CHECKPOINT_DISABLE", "1"),
            ("TF_CLI_ARGS_init", &format!("-plugin-dir={root}/plugins")),
            ("TF_CLI_ARGS_apply", "-auto-approve"),
            ("TF_CLI_ARGS_destroy", "-auto-approve"),
        ]);
        run(&mut command).ok()
    };
    // No kubelet runs here, and only root may listen on the Service's usual port.
    let values = json!({"servicePort": world.port}).to_string();
    let changes = json!({"module": {"arnhook": {"wait": false, "pod_identity_wait": "1s", "values": [values]}}});
    in_shell(&format!(
        "rm deploy; cp -R {} deploy; mkdir install",
        repo("deploy").display()
    ));
    std::fs::write(
        clone.path().join("install/override.tf.json"),
        changes.to_string(),
    )
    .unwrap();

    let [name, push, install, check] = commands_of("getting-started/install.md")
        .try_into()
        .unwrap();
    in_shell(&name);
    let asked = in_shell(&format!(
        "make() {{ cat >/dev/null; echo \"make $*\"; }}\n{push}"
    ));
    let image = format!("{ACCOUNT}.dkr.ecr.{REGION}.amazonaws.com/arnhook");
    assert_has(
        &asked,
        &[
            &format!("\"repositoryUri\": \"{image}\""),
            &format!("make push IMAGE={image}\n"),
        ],
    );
    in_shell(&install);
    let association = eks.association.lock().unwrap().clone();
    assert_eq!(
        ["clusterName", "namespace", "serviceAccount", "roleArn"]
            .map(|key| association[key].as_str().unwrap()),
        [
            "blue",
            "arnhook",
            "arnhook",
            &format!("arn:aws:iam::{ACCOUNT}:role/arnhook-blue")
        ]
    );
    let release = Release {
        world: &world,
        helm: Helm::V4,
        release: "arnhook",
        name: "arnhook".into(),
    };
    let service = release.service();
    let _replicas = release.run(&service, 2);
    assert_has(
        &in_shell(&check),
        &["the scope is cluster=blue,env=prod", "reaches arnhook"],
    );

    let [infrastructure, applications, look, remove] = commands_of("getting-started/example.md")
        .try_into()
        .unwrap();
    let subnets = moto.home().subnets();
    in_shell(
        &infrastructure
            .replace("VPC", &moto.home().vpc())
            .replace("SUBNET_A", &subnets[0])
            .replace("SUBNET_B", &subnets[1]),
    );
    let outputs = in_shell("tofu -chdir=deploy/example output -json");
    let outputs: Value = serde_json::from_str(&outputs).unwrap();
    let rendered = in_shell(&applications.replace("install", "template"));
    assert_has(&rendered, &["kind: Service", "kind: TargetGroupBinding"]);
    assert_lacks(&rendered, &["arn:", "sg-"]);
    in_shell(&applications);
    for name in ["web", "api"] {
        let binding = world.get(&by_name(name, ""));
        assert_eq!(
            outputs["target_group_arns"]["value"][name],
            arn_of(&binding)
        );
        let security_group = outputs["security_group_id"]["value"].as_str().unwrap();
        assert_eq!(binding["spec"]["networking"], rule(&[security_group], 8080));
    }
    assert_eq!(
        outputs["certificate"]["value"]["arn"],
        certificates_of(&world.get(&ingress("web")))
    );
    assert_has(&in_shell(&look), &["targetGroupARN: arn:", "Current"]);
    assert_has(&in_shell(&remove), &["Destroy complete"]);
}
