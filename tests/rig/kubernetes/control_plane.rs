//! etcd and kube-apiserver. They are slow to start, so tests take turns on them.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex, Weak};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::rig::process::{Process, clean_command, free_port, tool};
use crate::rig::{Certs, get, http, https, send};

/// The API server keeps rewriting these keys of etcd by itself.
const OWN_KEYS: [&str; 2] = ["/registry/leases/kube-system/", "/registry/masterleases/"];
/// The API server takes a while to forget these objects, so a control plane that has gained one is not reused.
const LINGERING_KEYS: [&str; 2] = [
    "/registry/apiextensions.k8s.io/",
    "/registry/validatingadmissionpolic",
];

pub struct ControlPlane {
    pub url: String,
    /// The token is random, since every user of the machine can reach loopback.
    pub token: String,
    etcd_url: String,
    api_servers: Vec<Process>,
    etcd: Process,
    pub certs: Certs,
    /// The file of the CRD that is installed, and what etcd held before any test ran.
    clean: Option<(PathBuf, Revisions)>,
}

/// The revision of each key in etcd.
type Revisions = HashMap<String, Value>;

/// The control planes that no test is using. They stop when the last test that has a cluster ends.
#[derive(Default)]
pub struct Pool(Mutex<Vec<ControlPlane>>);

impl Pool {
    pub fn get() -> Arc<Self> {
        static CURRENT: Mutex<Weak<Pool>> = Mutex::new(Weak::new());
        let mut current = CURRENT.lock().unwrap();
        let pool = current.upgrade().unwrap_or_default();
        *current = Arc::downgrade(&pool);
        pool
    }

    pub fn take(&self, crd: &Path) -> Option<ControlPlane> {
        let mut idle = self.0.lock().unwrap();
        let has_crd = |one: &ControlPlane| one.clean.as_ref().is_some_and(|(its, _)| its == crd);
        idle.iter()
            .position(has_crd)
            .map(|index| idle.remove(index))
    }

    pub fn put_back(&self, control_plane: ControlPlane) {
        if !std::thread::panicking() && control_plane.wipe() {
            self.0.lock().unwrap().push(control_plane);
        }
    }
}

fn go_server(program: PathBuf) -> Command {
    let mut command = clean_command(program);
    // Many tests run at once, and a second thread then only spins. A benchmark has the machine to itself.
    if cfg!(debug_assertions) {
        command.env("GOMAXPROCS", "1");
    }
    command
}

impl ControlPlane {
    pub fn start(address: Option<&str>) -> Self {
        let certs = Certs::new();
        let token = format!("{:032x}", fastrand::u128(..));
        std::fs::write(
            certs.path("tokens.csv"),
            format!("{token},admin,admin,system:masters\n"),
        )
        .unwrap();
        let [store, peer] = [(); 2].map(|()| format!("http://127.0.0.1:{}", free_port()));
        let mut etcd = go_server(tool("cluster", "etcd"));
        etcd.args([
            "--unsafe-no-fsync",
            "--heartbeat-interval=100",
            "--election-timeout=500",
        ]);
        etcd.args([
            format!("--data-dir={}", certs.path("etcd")),
            format!("--initial-cluster=default={peer}"),
            format!("--listen-client-urls={store}"),
            format!("--advertise-client-urls={store}"),
            format!("--listen-peer-urls={peer}"),
            format!("--initial-advertise-peer-urls={peer}"),
        ]);
        let mut etcd = Process::start("etcd", &mut etcd);
        etcd.wait_until(|| get(&format!("{store}/version")).is_ok());
        let mut control_plane = Self {
            url: String::new(),
            token,
            etcd_url: store,
            api_servers: Vec::new(),
            etcd,
            certs,
            clean: None,
        };
        control_plane.add_api_server(address);
        control_plane
    }

    pub fn add_api_server(&mut self, address: Option<&str>) {
        let (certs, port) = (&self.certs, free_port());
        let (cert, key) = (certs.path("tls.crt"), certs.path("tls.key"));
        let other = std::env::var_os("KUBE_APISERVER").map(PathBuf::from);
        let mut command = go_server(other.unwrap_or_else(|| tool("cluster", "kube-apiserver")));
        command.args([
            format!("--etcd-servers={}", self.etcd_url),
            format!("--secure-port={port}"),
            format!("--token-auth-file={}", certs.path("tokens.csv")),
            format!("--tls-cert-file={cert}"),
            format!("--tls-private-key-file={key}"),
            format!("--service-account-key-file={cert}"),
            format!("--service-account-signing-key-file={key}"),
            format!("--advertise-address={}", address.unwrap_or("127.0.0.1")),
            format!(
                "--endpoint-reconciler-type={}",
                address.map_or("none", |_| "lease")
            ),
        ]);
        command.args([
            "--bind-address=127.0.0.1",
            "--service-account-issuer=https://localhost",
            "--authorization-mode=RBAC",
            // This range is on loopback, so a webhook's Service can never lead off the machine.
            "--service-cluster-ip-range=127.99.0.0/24",
            "--disable-admission-plugins=ServiceAccount",
        ]);
        let mut api_server = Process::start("kube-apiserver", &mut command);
        self.url = format!("https://127.0.0.1:{port}");
        let client = https(&certs.ca).build().unwrap();
        let answers = |path: &str| {
            let request = client
                .get(format!("{}{path}", self.url))
                .bearer_auth(&self.token);
            matches!(send(request), Ok((200, _)))
        };
        api_server.wait_until(|| answers("/readyz") && answers("/api/v1/namespaces/default"));
        self.api_servers.push(api_server);
    }

    pub fn mark_as_clean(&mut self, crd: PathBuf) {
        self.clean = Some((crd, self.revisions()));
    }

    /// Deletes all that a test has stored. Returns `false` if that would not bring the clean state back.
    ///
    /// It deletes in etcd, because no controller runs that would empty a namespace or take off a finalizer.
    fn wipe(&self) -> bool {
        let Some((_, clean)) = &self.clean else {
            return false;
        };
        let now = self.revisions();
        let added = Vec::from_iter(now.keys().filter(|key| !clean.contains_key(*key)));
        let lingers = |key: &&String| LINGERING_KEYS.iter().any(|start| key.starts_with(start));
        if added.len() > 1000
            || added.iter().any(lingers)
            || clean
                .iter()
                .any(|(key, revision)| now.get(key) != Some(revision))
        {
            return false;
        }
        for keys in added.chunks(100) {
            let deletes = keys
                .iter()
                .map(|key| json!({"request_delete_range": {"key": BASE64_STANDARD.encode(key)}}));
            self.ask_etcd("txn", &json!({"success": Value::from_iter(deletes)}));
        }
        true
    }

    fn revisions(&self) -> Revisions {
        let [key, range_end] = ["/registry/", "/registry0"].map(|key| BASE64_STANDARD.encode(key));
        let listed = self.ask_etcd(
            "range",
            &json!({"key": key, "range_end": range_end, "keys_only": true}),
        );
        let entries = listed["kvs"].as_array().unwrap().iter().map(|entry| {
            let key = BASE64_STANDARD
                .decode(entry["key"].as_str().unwrap())
                .unwrap();
            (
                String::from_utf8(key).unwrap(),
                entry["mod_revision"].clone(),
            )
        });
        entries
            .filter(|(key, _)| !OWN_KEYS.iter().any(|start| key.starts_with(start)))
            .collect()
    }

    fn ask_etcd(&self, method: &str, body: &Value) -> Value {
        let request = http()
            .build()
            .unwrap()
            .post(format!("{}/v3/kv/{method}", self.etcd_url));
        let (status, answer) = send(request.json(body)).unwrap();
        assert_eq!(status, 200, "{answer}");
        serde_json::from_str(&answer).unwrap()
    }
}
