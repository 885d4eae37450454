//! Flux's kustomize-controller, whose binary `KUSTOMIZE_CONTROLLER` names. The test stands in for the source controller.

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use tokio::net::TcpListener;

use crate::rig::aws::fake::FakeAws;
use crate::rig::features::rebinding::{REBINDING, opted_in, wait_for_rebind};
use crate::rig::features::references::{CUSTOM_KINDS, by_domains, certificates_of, ingress};
use crate::rig::kubernetes::cluster::reference;
use crate::rig::process::{Process, clean_command, free_port, given, run, tool};
use crate::rig::world::World;
use crate::rig::{RUNTIME, arn_of, assert_has, by_arn, by_name, eventually, merged, until};

struct Flux<'a> {
    world: &'a World,
    artifact: Arc<Mutex<Vec<u8>>>,
    url: String,
    _controller: Process,
}

fn kustomization() -> Value {
    reference(
        "kustomize.toolkit.fluxcd.io/v1",
        "Kustomization",
        "default",
        "app",
    )
}

impl<'a> Flux<'a> {
    /// With one Kustomization that has `force` on.
    fn start(world: &'a World) -> Self {
        let exported = run(clean_command(tool("gitops", "flux")).args([
            "install",
            "--export",
            "--components=source-controller,kustomize-controller",
        ]))
        .ok();
        let crds: Vec<&str> = exported
            .split("\n---\n")
            .filter(|document| document.contains("\nkind: CustomResourceDefinition\n"))
            .collect();
        world.install_crd(&world.write("flux-crds.yaml", &crds.join("\n---\n")));
        let source = json!({"spec": {"interval": "1h", "url": "https://git.example/app"}});
        let spec = json!({"spec": {"interval": "1s", "prune": true, "force": true, "targetNamespace": "default", "sourceRef": {"kind": "GitRepository", "name": "app"}}});
        for object in [
            merged(
                &reference(
                    "source.toolkit.fluxcd.io/v1",
                    "GitRepository",
                    "default",
                    "app",
                ),
                source,
            ),
            merged(&kustomization(), spec),
        ] {
            world.kubectl_on(&["create"], &object).ok();
        }

        let artifact = Arc::new(Mutex::new(Vec::new()));
        let listener = RUNTIME.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let (url, served) = (
            format!("http://{}/app.tar.gz", listener.local_addr().unwrap()),
            artifact.clone(),
        );
        RUNTIME.spawn(async {
            axum::serve(
                listener,
                axum::Router::new().fallback(async move || served.lock().unwrap().clone()),
            )
            .await
        });
        let mut command = world.command(given("KUSTOMIZE_CONTROLLER"));
        command.args([
            "--metrics-addr=0",
            &format!("--health-addr=127.0.0.1:{}", free_port()),
        ]);
        Self {
            world,
            artifact,
            url,
            _controller: Process::start("kustomize-controller", &mut command),
        }
    }

    /// Commits `objects`. If Flux cannot apply them, the error is its message.
    fn push(&self, objects: &[Value]) -> Result<(), String> {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(
            folder.path().join("app.yaml"),
            serde_saphyr::to_string_multiple(objects).unwrap(),
        )
        .unwrap();
        let packed = run(clean_command("sh")
            .current_dir(&folder)
            .args(["-c", "tar -czf app.tar.gz app.yaml && sha256sum app.tar.gz"]))
        .ok();
        *self.artifact.lock().unwrap() = std::fs::read(folder.path().join("app.tar.gz")).unwrap();
        let (digest, revision) = (
            format!("sha256:{}", &packed[..64]),
            format!("main@sha1:{}", &packed[..40]),
        );
        let artifact = json!({"url": self.url, "path": "app.tar.gz", "digest": digest, "revision": revision, "lastUpdateTime": "2026-01-01T00:00:00Z"});
        self.world
            .kubectl(&[
                "patch",
                "gitrepository/app",
                "--subresource=status",
                "--type=merge",
                "-p",
                &json!({"status": {"artifact": artifact}}).to_string(),
            ])
            .ok();
        eventually("Flux has tried that revision", || {
            let status = self.world.get(&kustomization())["status"].take();
            let mut conditions = status["conditions"].as_array().into_iter().flatten();
            match conditions.find(|condition| condition["type"] == "Ready") {
                _ if status["lastAppliedRevision"] == revision => Ok(Ok(())),
                Some(ready)
                    if ready["status"] == "False"
                        && status["lastAttemptedRevision"] == revision =>
                {
                    Ok(Err(ready["message"].to_string()))
                }
                _ => Err(status.to_string()),
            }
        })
    }

    fn let_it_reconcile(&self) {
        let count = || {
            self.world.get(&kustomization())["status"]["history"][0]["totalReconciliations"]
                .as_u64()
                .unwrap()
        };
        let before = count();
        until("it has reconciled again", || count() >= before + 3);
    }
}

fn uid(world: &World, object: &Value) -> Value {
    world.get(object)["metadata"]["uid"].take()
}

#[test]
#[ignore = "needs make test-gitops"]
fn with_force_a_typo_deletes_nothing_and_a_retarget_recreates_the_binding() {
    let aws = FakeAws::start();
    let world = World::on_fake(&aws, &["--aws-rate=200"]);
    let [web, other] = ["web", "other"].map(|name| aws.add(name, &[]));
    let (flux, binding) = (Flux::start(&world), by_name("web", "web"));
    flux.push(std::slice::from_ref(&binding)).unwrap();
    let first = uid(&world, &binding);
    assert_has(
        &flux.push(&[by_name("web", "wbe")]).unwrap_err(),
        &["was not found"],
    );
    flux.let_it_reconcile();
    assert_eq!(
        (uid(&world, &binding), arn_of(&world.get(&binding))),
        (first, web.as_str())
    );
    drop(flux.push(&[by_name("web", "other")]));
    until("it is recreated", || {
        world
            .find(&binding)
            .is_some_and(|found| arn_of(&found) == other)
    });
}

#[test]
#[ignore = "needs make test-gitops"]
fn a_copied_stack_label_a_certificate_and_a_rebind_leave_flux_nothing_to_redo() {
    let aws = FakeAws::start();
    let world = World::on_fake(&aws, REBINDING);
    let _ = ["web", "copied"].map(|name| aws.add(name, &[]));
    let certificate = aws.add_certificate("shop.com");
    let copied = merged(
        &by_arn("copied", "copied"),
        json!({"metadata": {"labels": {"ingress.k8s.aws/stack": "mine"}}}),
    );
    let objects = [
        opted_in(&by_name("web", "web")),
        copied,
        by_domains(&ingress("shop"), "shop.com"),
    ];
    let flux = Flux::start(&world);
    flux.push(&objects).unwrap();
    wait_for_rebind(&world, &objects[0], &aws.add("web", &[]));
    let uids = || objects.each_ref().map(|object| uid(&world, object));
    let before = uids();
    flux.let_it_reconcile();
    assert_eq!(
        (uids(), certificates_of(&world.get(&objects[2]))),
        (before, certificate.as_str())
    );
}

#[test]
#[ignore = "needs make test-gitops"]
fn custom_resources_follow_and_leave_flux_nothing_to_redo() {
    let aws = FakeAws::start();
    let world = World::on_fake(&aws, &[REBINDING, &["--follow"]].concat());
    world.install_certificate_crds();
    aws.add_certificate("shop.com");
    let objects = CUSTOM_KINDS.map(|make| by_domains(&make("web"), "shop.com"));
    let flux = Flux::start(&world);
    flux.push(&objects).unwrap();
    let newer = aws.add_certificate("shop.com");
    let stored = || objects.each_ref().map(|object| world.get(object));
    until("all have followed", || {
        stored()
            .iter()
            .all(|object| certificates_of(object) == newer)
    });
    flux.let_it_reconcile();
    let before = stored();
    flux.let_it_reconcile();
    assert_eq!(stored(), before);
}
