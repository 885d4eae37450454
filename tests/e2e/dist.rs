//! What `make dist` has built, through a registry on loopback. Running the image takes root.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::rig::arnhook::Arnhook;
use crate::rig::assert_lacks;
use crate::rig::aws::fake::FakeAws;
use crate::rig::aws::moto::Moto;
use crate::rig::kubernetes::cluster::Helm;
use crate::rig::kubernetes::pod::Release;
use crate::rig::process::{Process, clean_command, free_port, run, run_with_input, tool};
use crate::rig::terminal::commands_of;
use crate::rig::world::World;
use crate::rig::{REGION, assert_has, by_name, get, repo, until};

const VERSION: &str = env!("CARGO_PKG_VERSION");

fn artifact(suffix: &str) -> PathBuf {
    repo(&format!("dist/arnhook-{VERSION}{suffix}"))
}

fn unpack(archive: &Path, folder: &Path) {
    std::fs::create_dir_all(folder).unwrap();
    run(clean_command("tar")
        .arg("-xf")
        .arg(archive)
        .arg("-C")
        .arg(folder))
    .ok();
}

fn crane(args: &[&str]) -> String {
    run(clean_command(tool("crane", "crane")).args(args)).ok()
}

fn start_registry() -> (String, Process) {
    let host = format!("127.0.0.1:{}", free_port());
    let mut registry = Process::start(
        "registry",
        clean_command(tool("crane", "crane")).args(["registry", "serve", "--address", &host]),
    );
    registry.wait_until(|| get(&format!("http://{host}/v2/")).is_ok());
    (host, registry)
}

#[test]
#[ignore = "needs make dist test-dist"]
fn the_install_pages_commands_push_the_image_and_leave_the_command() {
    let (host, _registry) = start_registry();
    let (mut moto, logins) = (Moto::spawn(), tempfile::tempdir().unwrap());
    moto.wait();
    let in_shell = |script: &str| {
        let path = format!(
            "PATH={}:$PATH",
            tool("aws", "aws").with_file_name("").display()
        );
        let mut bash = clean_command("bash");
        // The build needs the user's Rust and conda.
        let kept = std::env::vars().filter(|(key, _)| {
            [
                "HOME",
                "PATH",
                "CARGO_HOME",
                "CARGO_TARGET_DIR",
                "RUSTUP_HOME",
            ]
            .contains(&key.as_str())
        });
        bash.envs(kept)
            .envs([("AWS_ENDPOINT_URL", &moto.url), ("REGISTRY", &host)])
            .env("DOCKER_CONFIG", logins.path());
        run(bash.current_dir(repo("")).args([
            "-eo",
            "pipefail",
            "-c",
            &format!("{path}; {script}"),
        ]))
    };
    let page = &commands_of("getting-started/install.md")[1];
    let printed = in_shell(&format!("{page}\ncommand -v arnhook; arnhook --version")).ok();
    assert_has(
        &printed,
        &["/dist/arnhook\n", &format!("arnhook {VERSION}")],
    );
    assert_has(
        &std::fs::read_to_string(logins.path().join("config.json")).unwrap(),
        &[&host],
    );
    let manifest = |name: &str| {
        let image = format!("{host}/{name}:{VERSION}");
        crane(&["validate", "--remote", &image]);
        crane(&["manifest", &image])
    };
    assert_has(&manifest("arnhook"), &["amd64", "arm64"]);

    for (arch, other) in [("amd64", "arm64"), ("arm64", "amd64")] {
        in_shell(&format!(
            "rm dist/arnhook; make push IMAGE={host}/{arch} ARCH={arch}; dist/arnhook --version"
        ))
        .ok();
        assert_has(&manifest(arch), &[arch]);
        assert_lacks(&manifest(arch), &[other]);
    }
    for (arguments, reason) in [
        ("", "with its registry"),
        ("IMAGE=$REGISTRY/arnhook:1", "without a tag"),
        ("IMAGE=$REGISTRY/arnhook ARCH=x86", "amd64 or arm64"),
        ("IMAGE=127.0.0.1:9/arnhook ARCH=amd64", "the push failed"),
    ] {
        assert_has(
            &in_shell(&format!("make push {arguments}")).failed(),
            &[reason],
        );
    }
}

#[test]
#[ignore = "needs make dist test-dist"]
fn the_checksums_hold_and_the_sbom_names_the_dependencies() {
    let checked = run(clean_command("sha256sum")
        .current_dir(repo("dist"))
        .args(["--check", "SHA256SUMS"]))
    .ok();
    assert_eq!(checked.matches(": OK").count(), 5, "{checked}");
    assert_has(
        &std::fs::read_to_string(artifact(".spdx.json")).unwrap(),
        &["pkg:cargo/rustls@", "pkg:cargo/aws-sdk-acm@"],
    );
}

#[test]
#[ignore = "needs make dist test-dist"]
fn the_arm64_binary_looks_a_group_up_under_qemu() {
    let (aws, folder) = (FakeAws::with_groups(1), tempfile::tempdir().unwrap());
    unpack(&artifact("-linux-arm64.tar.gz"), folder.path());
    let mut command = clean_command(tool("dist-test", "qemu-execve-aarch64"));
    command
        .env("AWS_ENDPOINT_URL", &aws.url)
        .arg(folder.path().join("arnhook"))
        .arg("check");
    assert_has(
        &run_with_input(
            &mut command,
            by_name("web", "svc-0000").to_string().as_bytes(),
        )
        .ok(),
        &[&aws.arn("svc-0000")],
    );
}

#[test]
#[ignore = "needs make dist test-dist"]
fn the_chart_installs_from_a_registry_and_its_image_runs_as_the_pod_would() {
    let (aws, folder) = (FakeAws::with_groups(1), tempfile::tempdir().unwrap());
    let world = World::unregistered(&aws);
    let (host, _registry) = start_registry();
    let layout = folder.path().join("layout");
    unpack(&artifact("-image.tar"), &layout);
    let pushed = format!("{host}/arnhook:{VERSION}");
    crane(&["push", layout.to_str().unwrap(), &pushed]);
    crane(&["validate", "--remote", &pushed]);
    assert_has(
        &crane(&["config", "--platform=linux/arm64", &pushed]),
        &["\"arm64\"", "65532:65532"],
    );
    let charts = format!("oci://{host}/charts");
    world
        .helm(
            Helm::V4,
            &[
                "push",
                "--plain-http",
                artifact(".tgz").to_str().unwrap(),
                &charts,
            ],
        )
        .ok();
    let values = json!({"image": {"repository": format!("{host}/arnhook")}, "servicePort": world.port, "aws": {"region": REGION, "endpoint": aws.url}, "watch": {"interval": "200ms"}});
    let values = world.write("values.json", &values.to_string());
    world
        .helm(
            Helm::V4,
            &[
                "install",
                "arnhook",
                &format!("{charts}/arnhook"),
                "--version",
                VERSION,
                "--plain-http",
                "-n",
                "arnhook",
                "-f",
                values.to_str().unwrap(),
            ],
        )
        .ok();

    let release = Release {
        world: &world,
        helm: Helm::V4,
        release: "arnhook",
        name: "arnhook".into(),
    };
    let service = release.service();
    let replica = run_pod(&release, folder.path());
    service.route_to([replica.port]);
    world.wait_for_webhook();
    assert_eq!(
        world.create(&by_name("web", "svc-0000")).arn(),
        aws.arn("svc-0000")
    );
    aws.add("svc-0000", &[]);
    until("its watcher sends an Event", || {
        !world.events("web", "TargetGroupReplaced").is_empty()
    });
    assert_has(
        &replica.process.status(),
        &["Uid:\t65532\t65532", "CapEff:\t0000000000000000"],
    );
}

/// Pulls the Deployment's image, and runs it in a read-only root with nothing but its ServiceAccount's files.
fn run_pod(release: &Release<'_>, folder: &Path) -> Arnhook {
    let world = release.world;
    let pod =
        world.get(&release.object("apps/v1", "Deployment", ""))["spec"]["template"]["spec"].take();
    let (container, root, flattened) = (
        &pod["containers"][0],
        folder.join("root"),
        folder.join("root.tar"),
    );
    let image = container["image"].as_str().unwrap();
    crane(&["export", image, flattened.to_str().unwrap()]);
    unpack(&flattened, &root);
    let account = root.join("var/run/secrets/kubernetes.io/serviceaccount");
    std::fs::create_dir_all(&account).unwrap();
    for (file, bytes) in [
        ("token", release.token().into_bytes()),
        ("namespace", b"arnhook".to_vec()),
        ("ca.crt", world.certs.ca.clone()),
    ] {
        std::fs::write(account.join(file), bytes).unwrap();
    }
    std::fs::set_permissions(&root, std::fs::Permissions::from_mode(0o755)).unwrap();

    let texts = |list: &Value| serde_json::from_value::<Vec<String>>(list.clone()).unwrap();
    let entrypoint = texts(
        &serde_json::from_str::<Value>(&crane(&["config", image])).unwrap()["config"]["Entrypoint"],
    );
    let user = format!(
        "{}:{}",
        pod["securityContext"]["runAsUser"], pod["securityContext"]["runAsGroup"]
    );
    let script = format!(
        r#"mount --bind "$0" "$0" && mount -o remount,bind,ro "$0" && exec chroot --userspec={user} "$0" "$@""#
    );
    let mut command = clean_command("unshare");
    command
        .args(["--mount", "sh", "-c", &script])
        .arg(&root)
        .args(entrypoint);
    command.args(
        texts(&container["args"])
            .iter()
            .filter(|arg| !arg.contains("listen=")),
    );
    command
        .env_remove("KUBECONFIG")
        .env("KUBERNETES_SERVICE_HOST", "127.0.0.1")
        .env(
            "KUBERNETES_SERVICE_PORT",
            world.url.rsplit(':').next().unwrap(),
        );
    for variable in container["env"].as_array().unwrap() {
        command.env(
            variable["name"].as_str().unwrap(),
            variable["value"].as_str().unwrap(),
        );
    }
    Arnhook::spawn(&mut command, free_port()).ready()
}
