//! What the tests, the demo and the benchmark run against. Everything listens on loopback.

// Each of the three programs uses its own part of this.
#![allow(dead_code)]

pub mod arnhook;
pub mod aws;
pub mod controller;
pub mod features;
pub mod kubernetes;
pub mod process;
pub mod terminal;
pub mod world;

use std::fmt::Debug;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

pub const REGION: &str = "us-east-1";
/// moto's default account, which the fake shares.
pub const ACCOUNT: &str = "123456789012";
pub const NAME: &str = "arnhook.dev/target-group-name";
pub const TAGS: &str = "arnhook.dev/target-group-tags";
pub const REBIND: &str = "arnhook.dev/rebind";
pub const REBIND_TO: &str = "arnhook.dev/rebind-to";
pub const CONTESTED: &str = "arnhook.dev/contested";

const PATIENCE: Duration = Duration::from_secs(90);

pub static RUNTIME: LazyLock<tokio::runtime::Runtime> =
    LazyLock::new(|| tokio::runtime::Runtime::new().unwrap());

pub fn repo(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// Polls until `check` gives a value, and fails with its last complaint if it never does.
#[track_caller]
pub fn eventually<T, E: Debug>(what: &str, check: impl FnMut() -> Result<T, E>) -> T {
    eventually_within(PATIENCE, what, check)
}

#[track_caller]
fn eventually_within<T, E: Debug>(
    patience: Duration,
    what: &str,
    mut check: impl FnMut() -> Result<T, E>,
) -> T {
    let began = Instant::now();
    loop {
        match check() {
            Ok(value) => return value,
            Err(last) => assert!(
                began.elapsed() < patience,
                "gave up waiting until {what}: {last:?}"
            ),
        }
        // Polling often during a long wait would only slow down what is being waited for.
        let pause = (began.elapsed() / 10).as_millis().clamp(40, 400);
        std::thread::sleep(Duration::from_millis(pause as u64));
    }
}

#[track_caller]
pub fn until(what: &str, holds: impl FnMut() -> bool) {
    until_within(PATIENCE, what, holds);
}

#[track_caller]
pub fn until_within(patience: Duration, what: &str, mut holds: impl FnMut() -> bool) {
    eventually_within(patience, what, || {
        holds().then_some(()).ok_or("it never held")
    });
}

#[track_caller]
pub fn assert_has(text: &str, words: &[&str]) {
    for word in words {
        assert!(text.contains(word), "expected {word:?} in: {text}");
    }
}

#[track_caller]
pub fn assert_lacks(text: &str, words: &[&str]) {
    for word in words {
        assert!(!text.contains(word), "did not expect {word:?} in: {text}");
    }
}

/// `base` with `changes` merged in; a null removes.
pub fn merged(base: &Value, changes: Value) -> Value {
    let mut value = base.clone();
    json_patch::merge(&mut value, &changes);
    value
}

pub fn binding(name: &str, annotations: Value, spec: Value) -> Value {
    json!({
        "apiVersion": "elbv2.k8s.aws/v1beta1",
        "kind": "TargetGroupBinding",
        "metadata": merged(&json!({"name": name}), json!({"annotations": (annotations != json!({})).then_some(annotations)})),
        "spec": merged(&json!({"serviceRef": {"name": "web", "port": 80}}), spec),
    })
}

pub fn by_name(name: &str, group: &str) -> Value {
    binding(name, json!({NAME: group}), json!({}))
}

pub fn by_tags(name: &str, tags: &str) -> Value {
    binding(name, json!({TAGS: tags}), json!({}))
}

pub fn by_arn(name: &str, arn: &str) -> Value {
    binding(name, json!({}), json!({"targetGroupARN": arn}))
}

pub fn auto_mode(binding: &Value) -> Value {
    merged(binding, json!({"apiVersion": "eks.amazonaws.com/v1"}))
}

pub fn in_namespace(binding: &Value, namespace: &str) -> Value {
    merged(binding, json!({"metadata": {"namespace": namespace}}))
}

#[track_caller]
pub fn arn_of(binding: &Value) -> &str {
    binding["spec"]["targetGroupARN"]
        .as_str()
        .unwrap_or_else(|| panic!("no ARN in {binding}"))
}

pub fn http() -> reqwest::ClientBuilder {
    reqwest::Client::builder()
        .no_proxy()
        .timeout(Duration::from_secs(60))
        .tls_certs_only([])
}

pub fn https(ca_pem: &[u8]) -> reqwest::ClientBuilder {
    http().tls_certs_only(reqwest::Certificate::from_pem_bundle(ca_pem).unwrap())
}

/// The status and the body.
pub fn send(request: reqwest::RequestBuilder) -> reqwest::Result<(u16, String)> {
    RUNTIME.block_on(async {
        let response = request.send().await?;
        Ok((response.status().as_u16(), response.text().await?))
    })
}

pub fn get(url: &str) -> reqwest::Result<(u16, String)> {
    send(http().build()?.get(url))
}

/// A CA and a serving pair for loopback, as `ca.crt`, `tls.crt` and `tls.key`.
pub struct Certs {
    pub dir: tempfile::TempDir,
    pub ca: Vec<u8>,
}

impl Certs {
    pub fn new() -> Self {
        let mut params = rcgen::CertificateParams::default();
        params.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
        params.distinguished_name.push(
            rcgen::DnType::CommonName,
            format!("test CA {}", fastrand::u32(..)),
        );
        let ca = rcgen::CertifiedIssuer::self_signed(params, rcgen::KeyPair::generate().unwrap())
            .unwrap();
        let key = rcgen::KeyPair::generate().unwrap();
        let names = ["localhost", "127.0.0.1", "arnhook.arnhook.svc"].map(String::from);
        let cert = rcgen::CertificateParams::new(names)
            .unwrap()
            .signed_by(&key, &ca)
            .unwrap();
        let dir = tempfile::tempdir().unwrap();
        for (file, pem) in [
            ("ca.crt", ca.pem()),
            ("tls.crt", cert.pem()),
            ("tls.key", key.serialize_pem()),
        ] {
            std::fs::write(dir.path().join(file), pem).unwrap();
        }
        Self {
            dir,
            ca: ca.pem().into(),
        }
    }

    pub fn in_new_folder(&self) -> Self {
        let dir = tempfile::tempdir().unwrap();
        for file in ["ca.crt", "tls.crt", "tls.key"] {
            std::fs::copy(self.path(file), dir.path().join(file)).unwrap();
        }
        Self {
            dir,
            ca: self.ca.clone(),
        }
    }

    /// From the script that users are given.
    pub fn from_script() -> Self {
        let dir = tempfile::tempdir().unwrap();
        process::run(process::clean_command(repo("certs/generate")).arg(dir.path())).ok();
        Self {
            ca: std::fs::read(dir.path().join("ca.crt")).unwrap(),
            dir,
        }
    }

    pub fn path(&self, file: &str) -> String {
        self.dir.path().join(file).display().to_string()
    }

    pub fn bundle(&self) -> String {
        base64::Engine::encode(&base64::prelude::BASE64_STANDARD, &self.ca)
    }
}
