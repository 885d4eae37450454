//! Objects that Terraform's kubernetes provider manages, written as the GitOps guide has them.

use serde_json::json;

use super::Tofu;
use crate::rig::aws::fake::{FakeAws, SECURITY_GROUP};
use crate::rig::features::rebinding::{REBINDING, wait_for_rebind};
use crate::rig::features::references::*;
use crate::rig::process::Output;
use crate::rig::world::World;
use crate::rig::{assert_has, by_name, repo, until};

const CLASS_PARAMS: &str = r#"
resource "kubernetes_manifest" "class" {
  manifest = {
    apiVersion = "elbv2.k8s.aws/v1beta1"
    kind       = "IngressClassParams"
    metadata   = { name = "web", annotations = { "arnhook.dev/certificate-domains" = "shop.example.com" } }
    spec       = { scheme = "internal" }
  }
}
resource "kubernetes_service_v1" "web" {
  metadata {
    name        = "web"
    annotations = { "arnhook.dev/certificate-domains" = "shop.example.com" }
  }
  spec {
    cluster_ip = "None"
    port { port = 443 }
  }
}
"#;

#[test]
#[ignore = "needs make test-opentofu"]
fn what_terraform_sends_back_is_not_taken_for_its_own() {
    let aws = FakeAws::start();
    aws.add_in_service("web-prod", &[]);
    aws.add_certificate("shop.example.com");
    let world = World::on_fake(&aws, &[REBINDING, &["--follow"]].concat());
    world.install_certificate_crds();
    let tofu = Tofu::new(&world, crate::rig::REGION);
    let guide = std::fs::read_to_string(repo("docs/guides/gitops.md")).unwrap();
    let blocks = guide
        .split("```hcl\n")
        .skip(1)
        .map(|block| block.split("```").next().unwrap());
    let mut hcl = String::from_iter(blocks) + CLASS_PARAMS;
    let mut apply = |from: &str, to: &str| {
        assert!(hcl.contains(from), "{from}");
        hcl = hcl.replace(from, to);
        std::fs::write(tofu.folder.path().join("main.tf"), &hcl).unwrap();
        tofu.tofu(&["init", "-plugin-dir=plugins"]).ok();
        tofu.tofu(&["apply", "-auto-approve"])
    };
    // The provider stores the change, and then complains that it did not get back the value that it sent.
    let apply_again = |first: Output| {
        assert_has(&first.stderr, &["inconsistent result after apply"]);
        tofu.tofu(&["apply", "-auto-approve"]).ok();
    };
    let binding = by_name("web", "");
    apply("", "").ok();

    // After edits that have nothing to do with arnhook, both still follow.
    apply("port = 80", "port = 81").ok();
    apply("\"internal\"", "\"internet-facing\"").ok();
    let renewed = aws.add_certificate("shop.example.com");
    aws.state()
        .load_balancers
        .insert("shop", vec![SECURITY_GROUP, "sg-0b"]);
    until("they have followed", || {
        certificates_of(&world.get(&class_params("web"))) == renewed
            && certificates_of(&world.get(&service("web"))) == renewed
            && world.get(&binding)["spec"]["networking"] == rule(&[SECURITY_GROUP, "sg-0b"], 8080)
    });
    tofu.tofu(&["plan", "-detailed-exitcode"]).ok();

    let other = aws.add_certificate("other.example.com");
    apply_again(apply("shop.example.com", "other.example.com"));
    assert_eq!(certificates_of(&world.get(&class_params("web"))), other);
    apply_again(apply("\"8080\"", "\"9090\""));
    assert_eq!(
        world.get(&binding)["spec"]["networking"]["ingress"][0]["ports"],
        json!([{"port": 9090, "protocol": "TCP"}])
    );
    let next = aws.add_in_service("web-next", &[]);
    apply("web-prod", "web-next").ok();
    wait_for_rebind(&world, &binding, &next);
    tofu.tofu(&["plan", "-detailed-exitcode"]).ok();
}
