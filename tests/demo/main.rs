//! `make demo` and `make sandbox`: a real API server and moto on loopback, with arnhook between them.

#[path = "../rig/mod.rs"]
mod rig;

use self::rig::aws::moto::Moto;
use self::rig::features::references::{certificates_of, ingress, rule};
use self::rig::kubernetes::cluster::{Crd, Helm};
use self::rig::process::tool;
use self::rig::world::World;
use self::rig::{RUNTIME, arn_of, by_name, eventually, repo};
use tokio::signal::unix::{SignalKind, signal};

fn main() {
    // Caught rather than fatal, so that everything started here is stopped again.
    let [mut interrupt, mut terminate] = RUNTIME.block_on(async {
        [SignalKind::interrupt(), SignalKind::terminate()].map(|kind| signal(kind).unwrap())
    });
    println!("Starting etcd, kube-apiserver, moto (for AWS) and arnhook on loopback...");
    let (world, moto) = World::on_moto(
        Crd::New,
        &[
            "--rebind",
            "--watch-interval=1s",
            "--scope=env=prod,cluster=blue",
        ],
    );
    let arn = moto.home().add_tagged(
        "web-prod",
        &[("app", "web"), ("env", "prod"), ("cluster", "blue")],
    );
    let security_group = moto.home().add_load_balancer("shop", &arn);
    let certificate = moto
        .home()
        .request_certificate(&["shop.example.com"], &[("app", "shop"), ("env", "prod")]);
    if std::env::args().nth(1).as_deref() != Some("sandbox") {
        demo(&world, &moto, &arn, &security_group, &certificate);
        return;
    }
    moto.home().load_tagging_api();
    moto.home().add_tagged("api-prod", &[("app", "api")]);
    let binaries = [
        tool("cluster", "kubectl").with_file_name(""),
        repo("target/debug"),
    ]
    .map(|path| path.display().to_string());
    println!(
        "\nAWS has the target groups web-prod and api-prod, tagged app=web and app=api. A load balancer forwards\nto web-prod, and ACM has a certificate for shop.example.com. In another terminal:\n"
    );
    println!("  export KUBECONFIG='{}'", world.kubeconfig.display());
    println!("  export PATH='{}':\"$PATH\"", binaries.join(":"));
    println!(
        "  export AWS_ENDPOINT_URL={} AWS_REGION={region} AWS_DEFAULT_REGION={region}",
        moto.url,
        region = rig::REGION
    );
    println!(
        "  export AWS_ACCESS_KEY_ID=testing AWS_SECRET_ACCESS_KEY=testing AWS_EC2_METADATA_DISABLED=true"
    );
    println!("  export ARNHOOK_SCOPE=env=prod,cluster=blue");
    println!("  helm install web deploy/example/chart --set 'targetGroup.name=web-{{env}}'");
    println!("  kubectl get targetgroupbindings.elbv2.k8s.aws web -o yaml\n  arnhook status");
    println!(
        "\nWith the AWS CLI, you can add groups of your own, in {}. Ctrl-C stops it all.",
        moto.home().vpc()
    );
    RUNTIME.block_on(async {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    });
}

fn step(title: &str, command: &str, output: &str) {
    println!("\n{title}\n  $ {command}");
    output.lines().for_each(|line| println!("  {line}"));
}

fn demo(world: &World, moto: &Moto, arn: &str, security_group: &str, certificate: &str) {
    let chart = repo("deploy/example/chart").display().to_string();
    let values = [
        "--set",
        "targetGroup.name=web-{env},rebind=true,domain=shop.example.com",
    ];
    let manifest = world
        .helm(
            Helm::V4,
            &[
                &["template", "web", &chart, "-s", "templates/binding.yaml"][..],
                &values,
            ]
            .concat(),
        )
        .ok();
    let body: Vec<&str> = manifest
        .lines()
        .skip_while(|line| !line.starts_with("kind:"))
        .filter(|line| !line.is_empty())
        .collect();
    world
        .helm(
            Helm::V4,
            &[&["install", "web", &chart][..], &values].concat(),
        )
        .ok();
    step(
        "1. A Helm chart names its target group. This cluster's scope is env=prod,cluster=blue, and the same chart serves any other:",
        "helm install web deploy/example/chart ...",
        &body.join("\n"),
    );

    let show = ["-o", "jsonpath={.spec.targetGroupARN}"];
    let stored = || {
        world
            .kubectl(
                &[
                    &["get", "targetgroupbindings.elbv2.k8s.aws", "web"][..],
                    &show,
                ]
                .concat(),
            )
            .ok()
    };
    assert_eq!(stored(), arn);
    step(
        "2. The binding is stored with the ARN:",
        "kubectl get targetgroupbindings.elbv2.k8s.aws web ...",
        &stored(),
    );

    let binding = world.get(&by_name("web", ""));
    assert_eq!(binding["spec"]["networking"], rule(&[security_group], 8080));
    step(
        "3. Its rule lets in the load balancer's security group:",
        "kubectl get targetgroupbindings.elbv2.k8s.aws web ...",
        &binding["spec"]["networking"].to_string(),
    );
    assert_eq!(certificates_of(&world.get(&ingress("web"))), certificate);
    step(
        "4. The chart's Ingress gives only the domain shop.example.com and a tag, and gets its certificate:",
        "kubectl get ingress web ...",
        certificate,
    );

    let api = moto.home().add("api-prod", &[]);
    let dry_run = world
        .kubectl_on(
            &[&["apply", "--dry-run=server"][..], &show].concat(),
            &by_name("api", "api-prod"),
        )
        .ok();
    assert_eq!(dry_run, api);
    step(
        "5. A server-side dry run shows the ARN that it would get:",
        "kubectl apply --dry-run=server -f api.yaml ...",
        &dry_run,
    );

    let refusal = world
        .kubectl_on(&["apply"], &by_name("typo", "web-prdo"))
        .failed();
    let (_, reason) = refusal.split_once("denied the request: ").unwrap();
    step(
        "6. A typo is refused:",
        "kubectl apply -f typo.yaml",
        &reason.replace(". ", ".\n"),
    );

    moto.home().delete_load_balancers();
    moto.home().delete(arn);
    let replaced = moto.home().add("web-prod", &[("Port", "8080")]);
    eventually("it is rebound", || {
        world.events("web", "Rebound").pop().ok_or("no Event yet")
    });
    assert_eq!(arn_of(&world.get(&by_name("web", ""))), replaced);
    step(
        "7. A change of port replaces the group, and the binding, which opted in, follows:",
        "kubectl get targetgroupbindings.elbv2.k8s.aws web ...",
        &stored(),
    );
    println!("\nThat is the ARN that moto gave the group: {replaced}");
}
