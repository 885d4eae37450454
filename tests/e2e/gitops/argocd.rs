//! Argo CD's own repo server and application controller. `ARGOCD` is a folder with `argocd` and `crds/`.

use serde_json::{Value, json};

use crate::rig::aws::fake::FakeAws;
use crate::rig::features::rebinding::{REBINDING, opted_in, wait_for_rebind};
use crate::rig::features::references::*;
use crate::rig::kubernetes::cluster::{Helm, reference, registration};
use crate::rig::kubernetes::pod::Release;
use crate::rig::process::{Process, clean_command, free_port, given, run, tool};
use crate::rig::world::World;
use crate::rig::{
    REGION, arn_of, binding, by_arn, by_name, by_tags, eventually, merged, repo, until,
};

struct ArgoCd<'a> {
    world: &'a World,
    _processes: [Process; 3],
    folder: tempfile::TempDir,
}

impl<'a> ArgoCd<'a> {
    fn start(world: &'a World) -> Self {
        let (given, folder) = (given("ARGOCD"), tempfile::tempdir().unwrap());
        for crd in ["application-crd.yaml", "appproject-crd.yaml"] {
            world.install_crd(&given.join("crds").join(crd));
        }
        world.add_namespace("argocd");
        let labels = json!({"metadata": {"labels": {"app.kubernetes.io/part-of": "argocd"}}});
        let own = |api_version, kind, name, rest| {
            drop(
                world
                    .create(&merged(
                        &merged(
                            &reference(api_version, kind, "argocd", name),
                            labels.clone(),
                        ),
                        rest,
                    ))
                    .admitted(),
            )
        };
        own("v1", "ConfigMap", "argocd-cm", json!({}));
        own(
            "v1",
            "Secret",
            "argocd-secret",
            json!({"stringData": {"server.secretkey": "testing"}}),
        );
        let anything = json!({"sourceRepos": ["*"], "destinations": [{"server": "*", "namespace": "*"}], "clusterResourceWhitelist": [{"group": "*", "kind": "*"}]});
        own(
            "argoproj.io/v1alpha1",
            "AppProject",
            "default",
            json!({"spec": anything}),
        );

        let [redis_port, repo_port] = [(); 2].map(|()| free_port().to_string());
        let redis = Process::start(
            "redis",
            clean_command(tool("gitops", "redis-server")).args([
                "--bind",
                "127.0.0.1",
                "--save",
                "",
                "--port",
                &redis_port,
            ]),
        );
        let kubeconfig = world.kubeconfig_for(&world.url, &world.token, "argocd");
        let part = |name: &'static str, args: &[&str]| {
            let mut command = world.command(given.join("argocd"));
            let path = format!(
                "{}:{}",
                tool("helm3", "helm").parent().unwrap().display(),
                std::env::var("PATH").unwrap()
            );
            command.envs([
                ("ARGOCD_BINARY_NAME", name),
                ("ARGOCD_FAKE_IN_CLUSTER", "true"),
                ("ARGOCD_GPG_ENABLED", "false"),
                ("PATH", &path),
            ]);
            command
                .env("KUBECONFIG", &kubeconfig)
                .env("TMPDIR", folder.path());
            command.args([
                "--redis",
                &format!("127.0.0.1:{redis_port}"),
                "--metrics-port",
                &free_port().to_string(),
            ]);
            Process::start(name, command.args(args))
        };
        let mut repo_server = part(
            "argocd-repo-server",
            &["--address=127.0.0.1", "--port", &repo_port],
        );
        repo_server
            .wait_until(|| std::net::TcpStream::connect(format!("127.0.0.1:{repo_port}")).is_ok());
        let controller = part(
            "argocd-application-controller",
            &["--repo-server", &format!("127.0.0.1:{repo_port}")],
        );
        Self {
            world,
            _processes: [controller, repo_server, redis],
            folder,
        }
    }

    /// An application whose repository `fill` writes, once Argo CD has synced it.
    fn deploy(&self, name: &str, changes: Value, fill: impl FnOnce(&std::path::Path)) -> Value {
        let repository = self.folder.path().join(name);
        std::fs::create_dir(&repository).unwrap();
        fill(&repository);
        let commit = "git init -q && git add . && git -c user.name=test -c user.email=test@example.com commit -qm test";
        run(clean_command("sh")
            .current_dir(&repository)
            .args(["-c", commit]))
        .ok();
        let application = json!({
            "spec": {
                "project": "default",
                "source": {"repoURL": format!("file://{}", repository.display()), "path": "."},
                "destination": {"server": "https://kubernetes.default.svc", "namespace": "default"},
            },
            "operation": {"sync": {}},
        });
        let application = merged(
            &merged(
                &reference("argoproj.io/v1alpha1", "Application", "argocd", name),
                application,
            ),
            changes,
        );
        self.world.create(&application).admitted();
        self.wait_for_sync(&application);
        application
    }

    fn deploy_object(&self, object: &Value, changes: Value) -> Value {
        self.deploy(
            object["metadata"]["name"].as_str().unwrap(),
            changes,
            |repository| {
                std::fs::write(repository.join("object.json"), object.to_string()).unwrap()
            },
        )
    }

    fn wait_for_sync(&self, application: &Value) {
        eventually("the sync has succeeded", || {
            let found = self.world.get(application);
            let is_done = found["operation"].is_null()
                && found["status"]["operationState"]["phase"] == "Succeeded";
            if is_done {
                Ok(())
            } else {
                Err(json!([
                    found["status"]["conditions"],
                    found["status"]["operationState"]["message"],
                ]))
            }
        });
    }

    /// Compares again, until that gives `expected`. Argo CD sees a change in the cluster a moment after it is made.
    #[track_caller]
    fn assert_is(&self, application: &Value, expected: &str) {
        const REFRESH: &str = "argocd.argoproj.io/refresh";
        eventually(
            &format!("{} is {expected}", application["metadata"]["name"]),
            || {
                self.world
                    .patch(
                        application,
                        json!({"metadata": {"annotations": {REFRESH: "hard"}}}),
                    )
                    .admitted();
                until("it has compared", || {
                    self.world.get(application)["metadata"]["annotations"][REFRESH].is_null()
                });
                let status = self.world.get(application)["status"].take();
                if status["sync"]["status"] == expected {
                    Ok(())
                } else {
                    Err(json!([status["conditions"], status["resources"]]))
                }
            },
        );
    }
}

#[test]
#[ignore = "needs make test-gitops"]
fn which_selectors_stay_in_sync() {
    let aws = FakeAws::start();
    let world = World::on_fake(&aws, &["--aws-rate=200"]);
    let argo = ArgoCd::start(&world);
    let server_side_diff = json!({"metadata": {"annotations": {"argocd.argoproj.io/compare-options": "ServerSideDiff=true,IncludeMutationWebhook=true"}}});
    for (manifest, options, expected) in [
        (by_name("name", "name"), json!({}), "Synced"),
        (by_tags("tags", "app=tags"), json!({}), "Synced"),
        (
            binding("field", json!({}), json!({"targetGroupName": "field"})),
            json!({}),
            "Synced",
        ),
        (allowing("rule", "80"), json!({}), "Synced"),
        (by_arn("in-arn", "in-arn"), json!({}), "OutOfSync"),
        (
            merged(
                &by_name("empty", "empty"),
                json!({"spec": {"targetGroupARN": ""}}),
            ),
            json!({}),
            "OutOfSync",
        ),
        (by_arn("diffed", "diffed"), server_side_diff, "Synced"),
    ] {
        let name = manifest["metadata"]["name"].as_str().unwrap();
        let arn = aws.add_in_service(name, &[("app", name)]);
        let application = argo.deploy_object(&manifest, options);
        assert_eq!(arn_of(&world.get(&manifest)), arn);
        argo.assert_is(&application, expected);
    }
}

#[test]
#[ignore = "needs make test-gitops"]
fn a_rebind_and_a_followed_certificate_stay_in_sync() {
    let aws = FakeAws::start();
    let world = World::on_fake(&aws, &[REBINDING, &["--follow"]].concat());
    let argo = ArgoCd::start(&world);
    aws.add("web", &[]);
    let first = aws.add_certificate("shop.com");
    let (binding, ingress) = (
        opted_in(&by_name("web", "web")),
        by_domains(&ingress("shop"), "shop.com"),
    );
    let applications = [&binding, &ingress].map(|object| argo.deploy_object(object, json!({})));
    assert_eq!(certificates_of(&world.get(&ingress)), first);

    let (arn, newer) = (aws.add("web", &[]), aws.add_certificate("shop.com"));
    wait_for_rebind(&world, &binding, &arn);
    until("it has followed", || {
        certificates_of(&world.get(&ingress)) == newer
    });
    applications
        .iter()
        .for_each(|application| argo.assert_is(application, "Synced"));
}

/// The Application's spec that the guide gives.
fn ignoring_certificates() -> Value {
    let guide = std::fs::read_to_string(repo("docs/guides/gitops.md")).unwrap();
    let block = guide
        .split("```")
        .find(|block| block.contains("ignoreDifferences:"))
        .unwrap();
    serde_saphyr::from_str(block.trim_start_matches("yaml")).unwrap()
}

#[test]
#[ignore = "needs make test-gitops"]
fn only_a_configuration_applied_on_the_server_side_needs_the_guides_ignore_differences() {
    let aws = FakeAws::start();
    let world = World::on_fake(
        &aws,
        &["--follow", "--watch-interval=200ms", "--aws-rate=500"],
    );
    world.install_certificate_crds();
    let argo = ArgoCd::start(&world);
    let issue = || ["a.com", "b.com"].map(|domain| aws.add_certificate(domain));
    issue();
    let mut deployed = Vec::new();
    for (mode, options, unaided) in [
        ("client", json!([]), "Synced"),
        ("server", json!(["ServerSideApply=true"]), "OutOfSync"),
    ] {
        for (object, changes, expected) in [
            (class_params(&format!("class-{mode}")), json!({}), "Synced"),
            (
                configuration(&format!("unaided-{mode}")),
                json!({}),
                unaided,
            ),
            (
                configuration(&format!("aided-{mode}")),
                ignoring_certificates(),
                "Synced",
            ),
        ] {
            let object = by_domains(&object, "a.com, b.com");
            let changes = merged(
                &changes,
                json!({"spec": {"syncPolicy": {"syncOptions": options}}}),
            );
            let mut application = argo.deploy_object(
                &object,
                merged(
                    &changes,
                    json!({"operation": {"sync": {"syncOptions": options}}}),
                ),
            );
            argo.assert_is(&application, expected);
            deployed.push((object, application.take(), expected, options.clone()));
        }
    }
    let [newer, _] = issue();
    for (object, application, expected, options) in deployed {
        until("it has followed", || {
            certificates_of(&world.get(&object)) == newer
        });
        world
            .patch(
                &application,
                json!({"operation": {"sync": {"syncOptions": options}}}),
            )
            .admitted();
        argo.wait_for_sync(&application);
        argo.assert_is(&application, expected);
        let stored = world.get(&object);
        assert_eq!(certificates_of(&stored), newer);
        let was_applied = stored["metadata"]["managedFields"]
            .to_string()
            .contains("\"Apply\"");
        assert_eq!(was_applied, options != json!([]));
        if object["kind"] == "LoadBalancerConfiguration" {
            let edited = with_listeners(
                &object,
                json!([{"protocolPort": "HTTPS:8443"}, {"protocolPort": "HTTP:80"}]),
            );
            world
                .patch(&object, json!({"spec": edited["spec"]}))
                .admitted();
            argo.assert_is(&application, "OutOfSync");
        }
    }
}

#[test]
#[ignore = "needs make test-gitops"]
fn arnhooks_own_chart_stays_in_sync_with_its_ca_bundle_filled_in() {
    let aws = FakeAws::with_groups(1);
    let world = World::unregistered(&aws);
    let argo = ArgoCd::start(&world);
    let values = json!({"image": {"repository": "registry.example/arnhook"}, "servicePort": world.port, "aws": {"region": REGION, "endpoint": aws.url}});
    let changes = json!({"spec": {"source": {"path": "arnhook", "helm": {"valuesObject": values}}, "destination": {"namespace": "arnhook"}}});
    let application = argo.deploy("arnhook", changes, |repository| {
        drop(
            run(clean_command("cp")
                .arg("-R")
                .arg(repo("deploy/helm/arnhook"))
                .arg(repository))
            .ok(),
        )
    });
    let release = Release {
        world: &world,
        helm: Helm::V3,
        release: "arnhook",
        name: "arnhook".into(),
    };
    let service = release.service();
    let _replicas = release.run(&service, 1);
    let bundle = || {
        world.get(&registration("Mutating", "00-arnhook"))["webhooks"][1]["clientConfig"]["caBundle"].take()
    };
    let published = bundle();
    assert!(published.is_string());
    argo.assert_is(&application, "Synced");

    world
        .patch(&application, json!({"operation": {"sync": {}}}))
        .admitted();
    argo.wait_for_sync(&application);
    assert_eq!(bundle(), published);
    assert_eq!(
        world.dry_run(&by_name("web", "svc-0000")).arn(),
        aws.arn("svc-0000")
    );
}
