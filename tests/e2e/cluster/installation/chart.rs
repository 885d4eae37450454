//! The chart, its plain rendering and its alerts.

use serde_json::{Value, json};

use crate::rig::aws::fake::FakeAws;
use crate::rig::controller::webhooks;
use crate::rig::kubernetes::cluster::{Helm, reference, registration};
use crate::rig::kubernetes::pod::Release;
use crate::rig::process::{Output, clean_command, retry_on_conflict, run, run_with_input, tool};
use crate::rig::world::World;
use crate::rig::{assert_has, assert_lacks, by_name, merged, repo, until};

fn template(release: &str, values: &Value) -> Output {
    template_for("1.34.0", release, values)
}

fn template_for(kube_version: &str, release: &str, values: &Value) -> Output {
    let mut helm = clean_command(tool("cluster", "helm"));
    helm.args([
        "template",
        release,
        "--kube-version",
        kube_version,
        "-n",
        "arnhook",
        "-f",
        "-",
    ])
    .arg(repo("deploy/helm/arnhook"));
    let values = merged(
        &json!({"image": {"repository": "registry.example/arnhook"}}),
        values.clone(),
    );
    run_with_input(&mut helm, values.to_string().as_bytes())
}

fn objects(yaml: &str) -> Vec<Value> {
    serde_saphyr::from_multiple(yaml).unwrap()
}

fn everything() -> Value {
    json!({
        "replicas": 4, "port": 10250, "hostNetwork": true, "ipv6": true, "priorityClassName": "high",
        "aws": {"region": "eu-west-1", "roleArn": "arn:aws:iam::111122223333:role/arnhook"},
        "proxy": {"httpsProxy": "http://proxy.example:3128", "noProxy": [".internal"]},
        "webhook": {"namespaceSelector": {"matchLabels": {"team": "shop"}}},
        "nodeSelector": {"pool": "system"}, "tolerations": [{"operator": "Exists"}], "podLabels": {"a": "b"},
        "policy": {"rules": [{"namespaces": ["*"], "tags": {"owner": "{namespace}"}}]},
        "rebind": {"enabled": true}, "follow": {"enabled": true}, "networkPolicy": {"enabled": true}, "certificates": {"mode": "cert-manager"},
        "serviceMonitor": {"enabled": true, "labels": {"release": "metrics"}}, "prometheusRule": {"enabled": true, "repositoryUrl": "https://git.example/arnhook/"},
        "extraVolumes": [{"name": "proxy-ca", "configMap": {"name": "proxy-ca"}}], "extraVolumeMounts": [{"name": "proxy-ca", "mountPath": "/etc/proxy"}],
    })
}

#[test]
#[ignore = "needs make test"]
fn renders_the_same_twice_and_follows_its_values() {
    let yaml = template("arnhook", &everything()).ok();
    assert_eq!(yaml, template("arnhook", &everything()).ok());
    assert_lacks(
        &yaml,
        &["PRIVATE KEY", "caBundle:", "kind: Secret", "DUALSTACK"],
    );
    assert_has(
        &yaml,
        &[
            "--listen=[::]:10250",
            "--aws-rate=2.5",
            "--aws-burst=7",
            "hostNetwork: true",
            "dnsPolicy: ClusterFirstWithHostNet",
            "team: shop",
            "eks.amazonaws.com/role-arn: arn:aws:iam::111122223333:role/arnhook",
            "169.254.170.23",
            "pool: system",
            "--tls-ca=/etc/arnhook/tls/ca.crt",
            "--tls-cert=",
            "release: metrics",
            "ArnhookStaleBindings",
            "runbook_url: https://git.example/arnhook/docs/",
            "mountPath: /etc/proxy",
        ],
    );
    let kinds: Vec<Value> = objects(&yaml)
        .iter()
        .map(|object| object["kind"].clone())
        .collect();
    for kind in [
        "Certificate",
        "Issuer",
        "NetworkPolicy",
        "ServiceMonitor",
        "PrometheusRule",
        "PodDisruptionBudget",
    ] {
        assert!(kinds.contains(&json!(kind)), "{kind}");
    }
}

#[test]
#[ignore = "needs make test"]
fn any_release_name_gives_a_registration_that_runs_before_the_controllers() {
    for release in ["zebra", "9lives", &"z".repeat(53)] {
        let all = objects(&template(release, &json!({})).ok());
        let name = |kind: &str| {
            all.iter().find(|object| object["kind"] == kind).unwrap()["metadata"]["name"]
                .as_str()
                .unwrap()
        };
        assert!(
            name("MutatingWebhookConfiguration").starts_with("00-")
                && name("MutatingWebhookConfiguration") < webhooks::REGISTRATION
        );
        assert!(name("Service").len() <= 63 && name("Service").starts_with(char::is_alphabetic));
    }
}

#[test]
#[ignore = "needs make test"]
fn a_wrong_value_is_refused_by_name() {
    for (values, words) in [
        (json!({"image": {"repository": ""}}), "set image.repository"),
        (json!({"replica": 3}), "replica"),
        (
            json!({"policy": {"rules": [{"namespaces": ["a"], "tags": {"owner": "{team}"}}]}}),
            "unknown placeholder {team}",
        ),
        (
            json!({"policy": {"rules": [{"namespaces": ["a"], "tags": {}}]}}),
            "rules/0/tags",
        ),
        (
            json!({"policy": {"rules": [{"namespaces": ["a"], "names": ["{ns}"]}]}}),
            "unknown placeholder {ns}",
        ),
        (json!({"webhook": {"callers": ["10.0.0.1"]}}), "callers"),
        (json!({"webhook": {"callers": []}}), "callers"),
        (
            json!({"certificates": {"publish": false}}),
            "managed needs certificates.publish",
        ),
        (
            json!({"certificates": {"mode": "secret", "secretName": "own", "publish": false}}),
            "set certificates.caBundle",
        ),
        (
            json!({"policy": {"rules": [{"namespaces": ["a"], "name": ["b"]}]}}),
            "'name' not allowed",
        ),
        (
            json!({"certificates": {"mode": "secret"}}),
            "set certificates.",
        ),
        (
            json!({"rebind": {"enabled": true}, "watch": {"enabled": false}}),
            "needs watch.enabled",
        ),
    ] {
        assert_has(&template("arnhook", &values).failed(), &[words]);
    }
}

#[test]
#[ignore = "needs make test"]
fn the_plain_manifests_are_the_charts() {
    let fresh = tempfile::tempdir().unwrap();
    run(clean_command(repo("deploy/render-manifests")).arg(fresh.path())).ok();
    let difference = run(clean_command("diff")
        .arg("-ru")
        .arg(repo("deploy/manifests"))
        .arg(fresh.path()));
    assert_eq!(
        difference.code, 0,
        "run make generate\n{}",
        difference.stdout
    );
}

fn installs_upgrades_and_uninstalls(helm: Helm, force: &[&str]) {
    let aws = FakeAws::with_groups(1);
    let world = World::unregistered(&aws);
    let release = Release::install(
        &world,
        helm,
        "zebra",
        &json!({"watch": {"interval": "200ms"}}),
    );
    let service = release.service();
    let replicas = release.run(&service, 2);
    let binding = by_name("web", "svc-0000");
    assert_eq!(world.create(&binding).arn(), aws.arn("svc-0000"));
    aws.add("svc-0000", &[]);
    until("the watcher may send its Event", || {
        !world.events("web", "TargetGroupReplaced").is_empty()
    });

    for args in [&["upgrade"][..], &[&["upgrade"], force].concat()] {
        retry_on_conflict(|| release.helm(args, &json!({"networkPolicy": {"enabled": true}})));
        until("admissions work", || {
            world.dry_run(&by_name("again", "svc-0000")).code == 200
        });
    }
    replicas
        .iter()
        .for_each(|replica| assert_lacks(&replica.process.log(), &["forbidden"]));
    drop(replicas);

    world
        .helm(helm, &["uninstall", "zebra", "-n", "arnhook"])
        .ok();
    for kind in ["Mutating", "Validating"] {
        assert_eq!(world.find(&registration(kind, "00-zebra-arnhook")), None);
    }
}

#[test]
#[ignore = "needs make test"]
fn helm_3_installs_upgrades_and_uninstalls() {
    installs_upgrades_and_uninstalls(Helm::V3, &["--force"]);
}

#[test]
#[ignore = "needs make test"]
fn helm_4_installs_upgrades_and_uninstalls() {
    installs_upgrades_and_uninstalls(Helm::V4, &["--force-replace", "--server-side=false"]);
}

#[test]
#[ignore = "needs make test"]
fn the_pod_is_restricted_and_may_do_only_what_it_needs() {
    let aws = FakeAws::with_groups(1);
    let world = World::unregistered(&aws);
    world
        .kubectl(&[
            "label",
            "namespace",
            "arnhook",
            "pod-security.kubernetes.io/enforce=restricted",
        ])
        .ok();
    let release = Release::install(&world, Helm::V4, "zebra", &json!({}));
    let template = &world.get(&release.object("apps/v1", "Deployment", ""))["spec"]["template"];
    world
        .dry_run(&merged(
            &reference("v1", "Pod", "arnhook", "pod"),
            template.clone(),
        ))
        .admitted();
    for (verb, resource, namespace) in [
        ("get", "secrets/other", "arnhook"),
        ("create", "secrets", "arnhook"),
        ("create", "configmaps", "arnhook"),
        ("patch", "services", "default"),
        ("patch", "ingresses", "default"),
        (
            "patch",
            "mutatingwebhookconfigurations/aws-load-balancer-webhook",
            "default",
        ),
        ("delete", "targetgroupbindings", "default"),
        ("create", "targetgroupbindings", "default"),
    ] {
        let can = world.kubectl(&[
            "auth",
            "can-i",
            verb,
            resource,
            "-n",
            namespace,
            "--as=system:serviceaccount:arnhook:zebra-arnhook",
        ]);
        assert_eq!(can.stdout.trim(), "no", "{verb} {resource}");
    }
}

#[test]
#[ignore = "needs make test"]
fn it_serves_a_certificate_that_the_user_brings() {
    let aws = FakeAws::with_groups(1);
    let world = World::unregistered(&aws);
    let certs = &world.serving_certs;
    let secret = [
        "create",
        "secret",
        "tls",
        "own",
        "-n",
        "arnhook",
        "--cert",
        &certs.path("tls.crt"),
        "--key",
        &certs.path("tls.key"),
    ];
    world.kubectl(&secret).ok();

    let own = json!({"certificates": {"mode": "secret", "secretName": "own", "caBundle": String::from_utf8_lossy(&certs.ca)}});
    let release = Release::install(&world, Helm::V4, "arnhook", &own);
    let service = release.service();
    let _replicas = release.run(&service, 1);
    assert_eq!(
        world.dry_run(&by_name("again", "svc-0000")).arn(),
        aws.arn("svc-0000")
    );
}

#[test]
#[ignore = "needs make test"]
fn the_api_server_takes_what_every_value_renders_and_the_plain_manifests() {
    let aws = FakeAws::with_groups(1);
    let world = World::unregistered(&aws);
    let server = world.kubectl(&["get", "--raw", "/version"]).json();
    let version = format!("1.{}.0", server["minor"].as_str().unwrap());
    let all = objects(&template_for(&version, "full", &everything()).ok());
    let built_in = all.iter().filter(|object| {
        !["cert-manager", "monitoring"]
            .iter()
            .any(|group| object["apiVersion"].as_str().unwrap().starts_with(group))
    });
    world
        .kubectl_on(
            &["apply", "--dry-run=server"],
            &json!({"apiVersion": "v1", "kind": "List", "items": Vec::from_iter(built_in)}),
        )
        .ok();
    world
        .kubectl(&[
            "apply",
            "--dry-run=server",
            "-k",
            repo("deploy/manifests").to_str().unwrap(),
        ])
        .ok();
}

#[test]
#[ignore = "needs make test"]
fn without_the_watcher_no_alert_waits_for_a_sweep() {
    let yaml = template(
        "arnhook",
        &json!({"watch": {"enabled": false}, "prometheusRule": {"enabled": true}}),
    )
    .ok();
    assert_has(&yaml, &["ArnhookDown"]);
    assert_lacks(&yaml, &["ArnhookSweepsStalled"]);
}

#[test]
#[ignore = "needs make test"]
fn every_alert_has_a_namespace_to_be_routed_by() {
    let mut helm = clean_command(tool("cluster", "helm"));
    helm.args([
        "template",
        "arnhook",
        "-n",
        "2024",
        "--kube-version=1.34.0",
        "--set=image.repository=x,prometheusRule.enabled=true",
    ]);
    let all = objects(&run(helm.arg(repo("deploy/helm/arnhook"))).ok());
    let groups = &all
        .iter()
        .find(|object| object["kind"] == "PrometheusRule")
        .unwrap()["spec"]["groups"];
    let rules: Vec<&Value> = groups
        .as_array()
        .unwrap()
        .iter()
        .flat_map(|group| group["rules"].as_array().unwrap())
        .collect();
    assert!(rules.len() > 10);
    for rule in rules {
        assert!(
            rule["expr"].as_str().unwrap().contains("by (namespace")
                || rule["labels"]["namespace"] == "2024",
            "{rule}"
        );
    }
}

#[test]
#[ignore = "needs make test"]
fn the_pods_opt_out_of_service_meshes_unless_told_otherwise() {
    let pod = |values: Value| {
        let all = objects(&template("arnhook", &values).ok());
        let deployment = all
            .iter()
            .find(|object| object["kind"] == "Deployment")
            .unwrap();
        let metadata = &deployment["spec"]["template"]["metadata"];
        json!([
            metadata["labels"]["sidecar.istio.io/inject"],
            metadata["labels"]["istio.io/dataplane-mode"],
            metadata["annotations"]["linkerd.io/inject"]
        ])
    };
    assert_eq!(pod(json!({})), json!(["false", "none", "disabled"]));
    let meshed = json!({"podLabels": {"sidecar.istio.io/inject": "true"}, "podAnnotations": {"linkerd.io/inject": "enabled"}});
    assert_eq!(pod(meshed), json!(["true", "none", "enabled"]));
}

#[test]
#[ignore = "needs make test"]
fn the_guides_helm_command_leaves_no_registration_if_the_pods_never_start() {
    let world = World::unregistered(&FakeAws::start());
    let guide = std::fs::read_to_string(repo("docs/getting-started/other-installs.md")).unwrap();
    let command = guide
        .split("```sh\nhelm ")
        .nth(1)
        .unwrap()
        .split("```")
        .next()
        .unwrap();
    let command = command
        .replace("$REGISTRY", "registry.example")
        .replace("$CLUSTER", "blue")
        .replace("deploy/helm", repo("deploy/helm").to_str().unwrap());
    let args: Vec<&str> = command
        .split_whitespace()
        .filter(|word| *word != "\\")
        .chain(["--timeout=5s"])
        .collect();
    for helm in [Helm::V3, Helm::V4] {
        // No kubelet runs here.
        assert_has(&world.helm(helm, &args).failed(), &["has been uninstalled"]);
        assert_eq!(world.find(&registration("Mutating", "00-arnhook")), None);
    }
}
