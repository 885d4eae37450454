//! Certificates and the policy, from files that change.

use std::os::unix::fs::symlink;

use crate::rig::arnhook::{self, Arnhook, Direct, review};
use crate::rig::aws::fake::FakeAws;
use crate::rig::process::{clean_command, free_port, run, tool};
use crate::rig::{Certs, assert_has, by_arn, https, send, until};

fn trusts(ca: &[u8], server: &Arnhook) -> bool {
    send(https(ca).build().unwrap().get(server.url("/"))).is_ok()
}

#[test]
fn a_new_pair_is_picked_up_and_a_broken_one_is_not() {
    let aws = FakeAws::start();
    let [first, second, broken, mount] = [(); 4].map(|()| Certs::new());
    std::fs::copy(first.path("tls.key"), broken.path("tls.key")).unwrap();
    // As the kubelet lays a Secret out, and swaps it.
    let swap_to = |certs: &Certs| {
        symlink(certs.dir.path(), mount.path("..data_tmp")).unwrap();
        std::fs::rename(mount.path("..data_tmp"), mount.path("..data")).unwrap();
    };
    swap_to(&first);
    for file in ["tls.crt", "tls.key"] {
        std::fs::remove_file(mount.path(file)).unwrap();
        symlink(format!("..data/{file}"), mount.path(file)).unwrap();
    }
    let server = Arnhook::with_files(arnhook::command(&aws.url), &mount, free_port(), &[]);
    assert!(trusts(&first.ca, &server) && !trusts(&second.ca, &server));

    swap_to(&broken);
    until("it has noticed", || {
        server.metric("arnhook_file_broken", &["certificate"]) == 1.0
    });
    assert!(trusts(&first.ca, &server) && server.is_ready());
    swap_to(&second);
    until("it serves the new one", || {
        trusts(&second.ca, &server) && server.metric("arnhook_file_broken", &[]) == 0.0
    });
}

#[test]
#[ignore = "needs make test"]
fn rsa_and_ec_keys_work_in_the_usual_pem_forms() {
    let aws = FakeAws::start();
    for make_key in [
        "genrsa -traditional -out tls.key 2048",
        "genpkey -algorithm RSA -out tls.key",
        "ecparam -name prime256v1 -genkey -out tls.key",
        "genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-384 -out tls.key",
    ] {
        let certs = Certs::from_script();
        let sign = "req -x509 -key tls.key -CA ca.crt -CAkey ca.key -subj /CN=a -addext subjectAltName=IP:127.0.0.1 \
                    -addext basicConstraints=CA:FALSE -out tls.crt";
        for args in [make_key, sign] {
            run(clean_command(tool("cluster", "openssl"))
                .current_dir(certs.dir.path())
                .args(args.split_whitespace()))
            .ok();
        }
        // With the chain, and as a Windows editor saves them.
        for (file, more) in [("tls.crt", &certs.ca[..]), ("tls.key", b"")] {
            let text =
                std::fs::read_to_string(certs.path(file)).unwrap() + &String::from_utf8_lossy(more);
            std::fs::write(
                certs.path(file),
                format!("\u{feff}{}", text.replace('\n', "\r\n")),
            )
            .unwrap();
        }
        assert!(
            trusts(
                &certs.ca,
                &Arnhook::with_files(arnhook::command(&aws.url), &certs, free_port(), &[])
            ),
            "{make_key}"
        );
    }
}

#[test]
fn a_new_policy_takes_effect_and_a_broken_one_leaves_the_last() {
    let aws = FakeAws::start();
    let file = tempfile::NamedTempFile::new().unwrap();
    let write = |text: &str| std::fs::write(file.path(), text).unwrap();
    write("rules: []");
    let webhook = Direct::start(&aws.url, &["--policy", file.path().to_str().unwrap()]);
    let request = review(&by_arn("web", &aws.add("web", &[])), None);
    webhook
        .post("/validate", &request)
        .denied(403, &["No rule covers that namespace"]);

    write("rules: [{namespaces: [default], names: [web]}]");
    until("it is allowed", || {
        webhook.post("/validate", &request).code == 200
    });
    write("rules: []\nmod: warn");
    until("it has noticed", || {
        webhook
            .arnhook
            .process
            .log()
            .contains("keeping the last good one")
    });
    assert_has(
        &webhook.arnhook.process.log(),
        &["unknown field `mod`", "line 2"],
    );
    assert_eq!(
        webhook.arnhook.metric("arnhook_file_broken", &["policy"]),
        1.0
    );
    webhook.post("/validate", &request).admitted();
}
