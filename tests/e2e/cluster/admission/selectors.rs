//! Tags, another account and EKS Auto Mode, through the API server and against moto.

use serde_json::json;

use crate::rig::aws::fake::FakeAws;
use crate::rig::aws::moto::Scope;
use crate::rig::kubernetes::cluster::{Crd, reference};
use crate::rig::world::{World, controllers_crd};
use crate::rig::{
    NAME, REBIND, TAGS, assert_has, assert_lacks, auto_mode, by_arn, by_name, by_tags, merged,
};

#[test]
#[ignore = "needs make test"]
fn tags_find_exactly_one_group() {
    let (mut world, moto) = World::on_moto(controllers_crd(), &["--aws-rate=200"]);
    moto.home().load_tagging_api();
    let blue = moto
        .home()
        .add_tagged("web-blue", &[("app", "web"), ("env", "prod")]);
    let odd = moto.home().add_tagged(
        "odd",
        &[("Cost Centre", "a:b/c@d é"), ("flag", ""), ("k=v", "x,y")],
    );
    let manifest = by_tags("web", "app=web,env=prod");
    assert_eq!(world.create(&manifest).arn(), blue);
    assert_eq!(
        world
            .dry_run(&by_tags("b", "Cost Centre=a:b/c@d é, flag="))
            .arn(),
        odd
    );
    assert_eq!(world.dry_run(&by_tags("b", r#"{"k=v": "x,y"}"#)).arn(), odd);

    world.dry_run(&by_tags("b", "app=web,env=dev")).denied(
        400,
        &["No group carries \"env=dev\"", "The closest: \"web-blue\""],
    );
    world
        .dry_run(&by_tags("b", "app=a,app=b"))
        .denied(400, &["the key \"app\" is repeated"]);
    world
        .dry_run(&by_tags("b", "app"))
        .denied(400, &["the pair \"app\" has no"]);
    world
        .dry_run(&by_tags("b", ""))
        .denied(400, &["it is empty"]);
    let both = merged(
        &by_tags("b", "app=web"),
        json!({"metadata": {"annotations": {NAME: "odd"}}}),
    );
    world
        .dry_run(&both)
        .denied(400, &["disagree", "app=web", "\"odd\""]);

    // In the middle of a create-before-destroy.
    let green = moto
        .home()
        .add_tagged("web-green", &[("app", "web"), ("env", "prod")]);
    world
        .dry_run(&by_tags("b", "app=web"))
        .denied(400, &["ambiguous", "\"web-blue\" and \"web-green\""]);
    assert_eq!(
        world.replace(&by_tags("web", "env=prod, app=web")).arn(),
        blue,
        "reordering is no change"
    );
    moto.home().delete(&blue);
    assert_eq!(world.dry_run(&by_tags("b", "app=web")).arn(), green);
    world
        .patch(
            &manifest,
            json!({"metadata": {"annotations": {TAGS: "app=web"}}}),
        )
        .denied(400, &["is immutable", &green]);

    world.stop();
    world
        .patch(
            &manifest,
            json!({"metadata": {"annotations": {"elbv2.k8s.aws/checkpoint": "x"}}}),
        )
        .admitted();
}

#[test]
#[ignore = "needs make test"]
fn a_role_chooses_the_account() {
    let (world, moto) = World::on_moto(Crd::New, &[]);
    moto.home().load_tagging_api();
    let account = "111122223333";
    let ours = moto.home().add_tagged("web", &[("app", "web")]);
    let theirs = Scope {
        account,
        ..moto.home()
    }
    .add_tagged("web", &[("app", "web")]);
    let role = json!({"spec": {"iamRoleArnToAssume": format!("arn:aws:iam::{account}:role/edge"), "assumeRoleExternalId": "id-1"}});
    for manifest in [by_name("web", "web"), by_tags("web", "app=web")] {
        assert_eq!(world.dry_run(&manifest).arn(), ours);
        assert_eq!(
            world.dry_run(&merged(&manifest, role.clone())).arn(),
            theirs
        );
    }
    world
        .dry_run(&merged(&by_name("web", "absent"), role.clone()))
        .denied(400, &[&format!("account {account}")]);

    // The controller would let the role change under the old ARN.
    world.create(&by_name("web", "web")).admitted();
    world
        .patch(&by_name("web", "web"), role)
        .denied(400, &["is immutable", &theirs]);
}

#[test]
#[ignore = "needs make test"]
fn auto_mode_gets_the_arn_the_type_and_its_warnings() {
    let aws = FakeAws::start();
    let world = World::on_fake(&aws, &[]);
    world.install_auto_mode();
    let web = aws.add("web", &[("app", "web"), ("eks:eks-cluster-name", "prod")]);
    aws.add("bare", &[]);
    let deletes = "deleting this binding (or the cluster) also deletes the target group";

    let literal = merged(&by_arn("web", &web), json!({"spec": {"targetType": "ip"}}));
    for manifest in [
        by_name("web", "web"),
        by_tags("web", "app=web"),
        by_arn("web", "web"),
        literal,
    ] {
        let reply = world.dry_run(&auto_mode(&manifest));
        assert!(
            reply.warnings.len() == 1 && reply.warnings[0].contains(deletes),
            "{reply:?}"
        );
        assert_eq!(
            reply.admitted()["spec"],
            merged(
                &manifest["spec"],
                json!({"targetGroupARN": web, "targetType": "ip"})
            )
        );
    }
    let bare = merged(
        &auto_mode(&by_name("bare", "bare")),
        json!({"metadata": {"annotations": {REBIND: "true"}}}),
    );
    assert_has(
        &world.create(&bare).warnings.concat(),
        &[
            deletes,
            "lacks the tag eks:eks-cluster-name",
            "no effect on EKS Auto Mode",
        ],
    );

    let manifest = auto_mode(&by_name("web", "web"));
    world.create(&manifest).admitted();
    assert_eq!(world.replace(&manifest).arn(), web);
    for retarget in [by_name("web", "bare"), by_arn("web", "bare")] {
        let message = world.replace(&auto_mode(&retarget)).denied(
            400,
            &["this binding also deletes target group \"web\" in AWS"],
        );
        assert_lacks(&message, &["immutable"]);
    }
}

#[test]
#[ignore = "needs make test"]
fn a_load_balancer_name_that_will_be_ignored_gets_a_warning_and_never_a_denial() {
    const KEY: &str = "service.beta.kubernetes.io/aws-load-balancer-name";
    let aws = FakeAws::start();
    let mut world = World::on_fake(&aws, &[]);
    let service = |annotations, class: Option<&str>| {
        let rest = json!({
            "metadata": {"annotations": annotations},
            "spec": {"type": "LoadBalancer", "loadBalancerClass": class, "ports": [{"port": 80}]},
        });
        merged(&reference("v1", "Service", "default", "web"), rest)
    };
    let ours = Some("service.k8s.aws/nlb");
    for (object, words) in [
        (service(json!({KEY: "web"}), None), "the legacy provider"),
        (
            service(
                json!({KEY: "web", "service.beta.kubernetes.io/aws-load-balancer-type": "external"}),
                None,
            ),
            "nobody handles",
        ),
        (service(json!({KEY: "web_1"}), ours), "AWS does not allow"),
        (
            service(
                json!({"service.kubernetes.io/aws-load-balancer-name": "web"}),
                ours,
            ),
            "write service.beta.kubernetes.io/",
        ),
    ] {
        let reply = world.dry_run(&object);
        assert_has(&reply.warnings.concat(), &[words]);
        reply.admitted();
    }

    let named = service(json!({KEY: "web"}), ours);
    assert_eq!(world.create(&named).warnings, [""; 0]);
    let status =
        r#"{"status": {"loadBalancer": {"ingress": [{"hostname": "web-1a2b.elb.example"}]}}}"#;
    world
        .kubectl(&[
            "patch",
            "service",
            "web",
            "--subresource=status",
            "--type=merge",
            "-p",
            status,
        ])
        .ok();
    assert_has(
        &world
            .patch(&named, json!({"metadata": {"annotations": {KEY: "shop"}}}))
            .warnings
            .concat(),
        &["cannot be renamed"],
    );

    let reviews = world.server().metric("arnhook_admissions_total", &[]);
    world.replace(&service(json!({}), ours)).admitted();
    assert_eq!(
        world.server().metric("arnhook_admissions_total", &[]),
        reviews,
        "other Services are not sent to us"
    );
    world.stop();
    world.replace(&named).admitted();
}
