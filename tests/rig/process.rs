//! Starting programs with nothing of the user's in their environment, and ending them again.

use std::ffi::OsStr;
use std::io::{Seek, Write};
use std::net::TcpListener;
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::NamedTempFile;

use super::{REGION, eventually, repo};

/// A tool of `.tools/<environment>`. A missing one fails the run.
pub fn tool(environment: &str, name: &str) -> PathBuf {
    let path = repo(&format!(".tools/{environment}/bin/{name}"));
    assert!(
        path.exists(),
        "{name} is not installed: run tests/tools/install {environment}, or use make"
    );
    path
}

/// A path that whoever runs the tests must give.
pub fn given(variable: &str) -> PathBuf {
    std::env::var_os(variable)
        .unwrap_or_else(|| panic!("set {variable}: see docs/contributing/testing.md"))
        .into()
}

/// No kubeconfig, credentials or proxy of the user's, and AWS only ever on loopback.
pub fn clean_command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    let path = format!(
        "{}:{}",
        repo(".tools/cluster/bin").display(),
        std::env::var("PATH").unwrap_or_default()
    );
    command.env_clear().envs([
        ("PATH", path.as_str()),
        // The programs that are written in Go then spend less time on collecting garbage.
        ("GOGC", "400"),
        ("HOME", "/nonexistent"),
        ("KUBECONFIG", "/nonexistent"),
        ("AWS_EC2_METADATA_DISABLED", "true"),
        ("AWS_ACCESS_KEY_ID", "testing"),
        ("AWS_SECRET_ACCESS_KEY", "testing"),
        ("AWS_REGION", REGION),
        ("AWS_ENDPOINT_URL", "http://127.0.0.1:9"),
    ]);
    command
}

/// Below the range from which the kernel picks, so no outgoing connection takes it meanwhile.
pub fn free_port() -> u16 {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    let candidate = || {
        20_000 + ((std::process::id() * 977 + NEXT.fetch_add(1, Ordering::Relaxed)) % 12_000) as u16
    };
    let mut candidates = std::iter::repeat_with(candidate).take(12_000);
    candidates
        .find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok())
        .expect("a free port")
}

#[derive(Debug)]
pub struct Output {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.code, 0, "{}{}", self.stdout, self.stderr);
        self.stdout
    }

    #[track_caller]
    pub fn failed(self) -> String {
        assert_ne!(
            self.code, 0,
            "it should have failed: {}{}",
            self.stdout, self.stderr
        );
        self.stderr
    }

    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }
}

pub fn run(command: &mut Command) -> Output {
    run_with_input(command, b"")
}

pub fn run_with_input(command: &mut Command, input: &[u8]) -> Output {
    let mut stdin = tempfile::tempfile().unwrap();
    stdin
        .write_all(input)
        .and_then(|()| stdin.rewind())
        .unwrap();
    let output = command
        .stdin(stdin)
        .output()
        .unwrap_or_else(|error| panic!("{command:?}: {error}"));
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    Output {
        code: output.status.code().unwrap_or(-1),
        stdout: text(&output.stdout),
        stderr: text(&output.stderr),
    }
}

/// Runs a write that carries a resourceVersion, again if a controller wrote first. Any other failure fails the test.
#[track_caller]
pub fn retry_on_conflict(mut write: impl FnMut() -> Output) {
    super::until("the write meets none of a controller's", || {
        let output = write();
        assert!(
            output.code == 0 || output.stderr.contains("has been modified"),
            "{output:?}"
        );
        output.code == 0
    });
}

/// A server. It is killed when dropped, and shows the end of its log if a test has failed.
pub struct Process {
    name: &'static str,
    child: Child,
    log: NamedTempFile,
}

impl Process {
    pub fn start(name: &'static str, command: &mut Command) -> Self {
        let log = NamedTempFile::new().unwrap();
        let sink = || log.as_file().try_clone().unwrap();
        let child = command
            .stdin(Stdio::null())
            .stdout(sink())
            .stderr(sink())
            .spawn()
            .unwrap();
        Self { name, child, log }
    }

    /// With its standard output in a pipe that nobody reads.
    pub fn start_unread(name: &'static str, command: &mut Command) -> Self {
        let child = command
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        Self {
            name,
            child,
            log: NamedTempFile::new().unwrap(),
        }
    }

    /// The log, once it has `count` whole lines with `words`.
    #[track_caller]
    pub fn log_with(&self, count: usize, words: &str) -> String {
        let is_there = |log: &str| {
            log.ends_with('\n') && log.lines().filter(|line| line.contains(words)).count() >= count
        };
        eventually(&format!("the log has {words}"), || {
            Some(self.log())
                .filter(|log| is_there(log))
                .ok_or(self.name)
        })
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(self.log.path()).unwrap()).into_owned()
    }

    #[track_caller]
    pub fn wait_until(&mut self, mut is_ready: impl FnMut() -> bool) {
        super::until(&format!("{} is ready", self.name), || {
            assert_eq!(self.child.try_wait().unwrap(), None, "{} ended", self.name);
            is_ready()
        });
    }

    /// What Linux says of it.
    pub fn status(&self) -> String {
        std::fs::read_to_string(format!("/proc/{}/status", self.child.id())).unwrap()
    }

    pub fn terminate(&self) {
        kill_process(Pid::from_child(&self.child), Signal::TERM).unwrap();
    }

    pub fn kill(&mut self) {
        drop(self.child.kill());
        drop(self.child.wait());
    }

    pub fn wait(&mut self) -> ExitStatus {
        eventually("it has ended", || {
            self.child.try_wait().unwrap().ok_or(self.name)
        })
    }

    /// `VmRSS` (now) or `VmHWM` (peak) in MB. Linux only.
    pub fn megabytes(&self, field: &str) -> f64 {
        megabytes(self.child.id(), field).unwrap()
    }
}

/// `None` once the process has ended.
pub fn megabytes(pid: u32, field: &str) -> Option<f64> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let line = status.lines().find(|line| line.starts_with(field))?;
    Some(line.split_whitespace().nth(1)?.parse::<f64>().ok()? * 1024.0 / 1e6)
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() && !["etcd", "moto"].contains(&self.name) {
            eprintln!("--- the end of {}'s log", self.name);
            let log = self.log();
            let lines: Vec<&str> = log.lines().collect();
            let shown = if self.name == "arnhook" { 6 } else { 2 };
            lines[lines.len().saturating_sub(shown)..]
                .iter()
                .for_each(|line| eprintln!("{line:.500}"));
        }
    }
}
