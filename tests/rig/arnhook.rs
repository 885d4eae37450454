//! The real binary, and reviews sent straight to it.

use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::process::{Output, run_with_input};
use super::process::{Process, clean_command, free_port};
use super::{Certs, RUNTIME, arn_of, assert_has, assert_lacks, get, https};

/// `ARNHOOK_BINARY` puts another build, such as the image's, under the same tests.
pub fn command(aws_url: &str) -> Command {
    let built = option_env!("CARGO_BIN_EXE_arnhook").map(PathBuf::from);
    // Cargo gives an example no such variable, and builds it one folder below the binary.
    let beside = || {
        std::env::current_exe()
            .unwrap()
            .parent()
            .unwrap()
            .with_file_name("arnhook")
    };
    let binary = std::env::var_os("ARNHOOK_BINARY")
        .map(PathBuf::from)
        .or(built)
        .unwrap_or_else(beside);
    let mut command = clean_command(binary);
    command.env("AWS_ENDPOINT_URL", aws_url);
    command
}

/// A command that reads `objects` from its standard input.
pub fn run_on(aws_url: &str, args: &[&str], objects: &[Value]) -> Output {
    let input: String = objects
        .iter()
        .map(|object| format!("---\n{object}\n"))
        .collect();
    run_with_input(command(aws_url).args(args), input.as_bytes())
}

pub struct Arnhook {
    pub process: Process,
    pub port: u16,
    pub admin_port: u16,
}

impl Arnhook {
    /// Adds the addresses to a `serve` command and starts it, without waiting.
    pub fn spawn(command: &mut Command, port: u16) -> Self {
        Self::spawn_by(Process::start, command, port)
    }

    pub fn spawn_by(
        start: fn(&'static str, &mut Command) -> Process,
        command: &mut Command,
        port: u16,
    ) -> Self {
        let admin_port = free_port();
        command.args([
            format!("--listen=127.0.0.1:{port}"),
            format!("--admin-listen=127.0.0.1:{admin_port}"),
        ]);
        Self {
            process: start("arnhook", command),
            port,
            admin_port,
        }
    }

    pub fn with_files(mut command: Command, certs: &Certs, port: u16, args: &[&str]) -> Self {
        command
            .args([
                "serve",
                "--tls-cert",
                &certs.path("tls.crt"),
                "--tls-key",
                &certs.path("tls.key"),
            ])
            .args(args);
        Self::spawn(&mut command, port).ready()
    }

    #[track_caller]
    pub fn ready(mut self) -> Self {
        let url = self.admin("/readyz");
        self.process
            .wait_until(|| matches!(get(&url), Ok((200, _))));
        self
    }

    pub fn is_ready(&self) -> bool {
        matches!(get(&self.admin("/readyz")), Ok((200, _)))
    }

    pub fn admin(&self, path: &str) -> String {
        format!("http://127.0.0.1:{}{path}", self.admin_port)
    }

    /// `of` is `bindings` or `references`. The sweep that is under way does not count.
    #[track_caller]
    pub fn let_sweeps_pass(&self, of: &str, sweeps: u32) {
        let ended = || self.metric("arnhook_sweeps_total", &[of]);
        let before = ended();
        super::until("more sweeps have run", || {
            ended() > before + f64::from(sweeps)
        });
    }

    pub fn url(&self, path: &str) -> String {
        format!("https://127.0.0.1:{}{path}", self.port)
    }

    /// The sum of the samples of `name` that have every one of `labels`. A name that arnhook lacks fails the test.
    #[track_caller]
    pub fn metric(&self, name: &str, labels: &[&str]) -> f64 {
        assert!(is_metric(name), "arnhook has no metric called {name}");
        let (_, text) = get(&self.admin("/metrics")).unwrap();
        let is_sample = |line: &&str| line.split(['{', ' ']).next() == Some(name);
        let samples = text
            .lines()
            .filter(is_sample)
            .filter(|line| labels.iter().all(|label| line.contains(label)));
        samples
            .map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap())
            .sum()
    }
}

/// A metric with no samples is absent from a scrape, so this asks the docs, which a test holds to the code.
fn is_metric(name: &str) -> bool {
    let documented = |name: &str| {
        include_str!("../../docs/reference/monitoring.md").contains(&format!("| `{name}` |"))
    };
    documented(name) || name.strip_suffix("_count").is_some_and(documented)
}

/// What came of a create or an update, from arnhook itself or from the API server.
#[derive(Debug)]
pub struct Reply {
    /// 200 if it was admitted.
    pub code: u16,
    pub message: String,
    pub warnings: Vec<String>,
    pub object: Value,
}

impl Reply {
    #[track_caller]
    pub fn admitted(self) -> Value {
        assert_eq!(self.code, 200, "{}", self.message);
        self.object
    }

    #[track_caller]
    pub fn arn(self) -> String {
        arn_of(&self.admitted()).to_owned()
    }

    /// Checks the code and the words, and that only a retarget could make a tool delete the binding.
    #[track_caller]
    pub fn denied(self, code: u16, words: &[&str]) -> String {
        assert_eq!(self.code, code, "{self:?}");
        assert_has(&self.message, words);
        if !words.iter().any(|word| word.contains("is immutable")) {
            assert!(!self.makes_flux_delete(), "{self:?}");
        }
        assert_lacks(&self.message, &["SdkError", "ServiceError", "Some("]);
        self.message
    }

    pub fn makes_flux_delete(&self) -> bool {
        [409, 422].contains(&self.code)
            || regex::bytes::Regex::new(r"(?-u)is\simmutable|immutable\sfield")
                .unwrap()
                .is_match(self.message.as_bytes())
    }
}

pub fn review(object: &Value, old: Option<&Value>) -> Value {
    let api_version = object["apiVersion"]
        .as_str()
        .unwrap_or("elbv2.k8s.aws/v1beta1");
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    json!({
        "apiVersion": "admission.k8s.io/v1",
        "kind": "AdmissionReview",
        "request": {
            "uid": "705ab4f5-6393-11e8-b7cc-42010a800002",
            "kind": {"group": group, "version": version, "kind": object["kind"].as_str().unwrap_or("TargetGroupBinding")},
            "name": object["metadata"]["name"],
            "namespace": object["metadata"]["namespace"].as_str().unwrap_or("default"),
            "operation": if old.is_some() { "UPDATE" } else { "CREATE" },
            "userInfo": {"username": "deployer", "groups": ["system:authenticated"]},
            "object": object,
            "oldObject": old,
            "dryRun": false,
        },
    })
}

/// Posts a review, checks that the answer is well formed, and applies its patch.
pub async fn post(client: &reqwest::Client, url: &str, review: &Value) -> Reply {
    let answer: Value = client
        .post(url)
        .json(review)
        .send()
        .await
        .unwrap()
        .error_for_status()
        .unwrap()
        .json()
        .await
        .unwrap();
    assert_eq!(
        (&answer["apiVersion"], &answer["kind"]),
        (&review["apiVersion"], &review["kind"])
    );
    let response = &answer["response"];
    assert_eq!(response["uid"], review["request"]["uid"]);
    assert_eq!(response["allowed"], response["status"].is_null());
    let mut object = review["request"]["object"].clone();
    if let Some(patch) = response["patch"].as_str() {
        assert_eq!(response["patchType"], "JSONPatch");
        let patch: json_patch::Patch =
            serde_json::from_slice(&BASE64_STANDARD.decode(patch).unwrap()).unwrap();
        json_patch::patch(&mut object, &patch).unwrap();
    }
    Reply {
        code: response["status"]["code"].as_u64().unwrap_or(200) as u16,
        message: response["status"]["message"]
            .as_str()
            .unwrap_or_default()
            .to_owned(),
        warnings: serde_json::from_value(response["warnings"].clone()).unwrap_or_default(),
        object,
    }
}

/// arnhook with no cluster in front of it.
pub struct Direct {
    pub arnhook: Arnhook,
    pub certs: Arc<Certs>,
    pub client: reqwest::Client,
}

impl Direct {
    pub fn start(aws_url: &str, args: &[&str]) -> Self {
        Self::with(command(aws_url), args)
    }

    pub fn with(command: Command, args: &[&str]) -> Self {
        let certs = Arc::new(Certs::new());
        let arnhook = Arnhook::with_files(command, &certs, free_port(), args);
        // Tests count AWS calls, so the one made at start must be over.
        arnhook.process.log_with(1, "AWS identity");
        Self {
            client: https(&certs.ca).build().unwrap(),
            arnhook,
            certs,
        }
    }

    pub fn post(&self, path: &str, review: &Value) -> Reply {
        RUNTIME.block_on(post(&self.client, &self.arnhook.url(path), review))
    }

    pub fn create(&self, object: &Value) -> Reply {
        self.post("/mutate?timeout=30s", &review(object, None))
    }

    pub fn create_all(&self, objects: &[Value]) -> Vec<Reply> {
        let url = self.arnhook.url("/mutate?timeout=30s");
        let reviews: Vec<Value> = objects.iter().map(|object| review(object, None)).collect();
        RUNTIME.block_on(futures::future::join_all(
            reviews
                .iter()
                .map(|review| post(&self.client, &url, review)),
        ))
    }
}
