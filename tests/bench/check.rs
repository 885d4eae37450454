//! `arnhook check` on input that is large, or made to be costly.

use std::io::Write;
use std::process::Stdio;
use std::time::{Duration, Instant};

use crate::report;
use crate::rig::arnhook;
use crate::rig::process::megabytes;

fn measure(work: &str, input: &str) {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(input.as_bytes()).unwrap();
    let mut command = arnhook::command("http://127.0.0.1:9");
    let began = Instant::now();
    let mut child = command
        .arg("check")
        .arg(file.path())
        .stdout(Stdio::null())
        .spawn()
        .unwrap();
    let mut peak = 0.0;
    while let Some(so_far) = megabytes(child.id(), "VmHWM") {
        peak = so_far;
        std::thread::sleep(Duration::from_millis(1));
    }
    let (code, seconds) = (
        child.wait().unwrap().code().unwrap(),
        began.elapsed().as_secs_f64(),
    );
    report(
        work,
        format!("exit {code} after {seconds:.1} s, peak {peak:.0} MB"),
    );
}

pub fn limits() {
    let list = |item: &str, count: usize| format!("[{}]", vec![item; count].join(","));
    let nested = format!(
        "---\na: &a {}\nb: &b {}\nc: {}\n",
        list("0", 100),
        list("*a", 90),
        list("*b", 90)
    );
    measure(
        "check on 100 documents, each just under the limit on aliases",
        &nested.repeat(100),
    );
    let data: String = (0..20)
        .map(|index| format!("  key-{index}: {}\n", "x".repeat(40)))
        .collect();
    let config_map =
        format!("---\napiVersion: v1\nkind: ConfigMap\nmetadata: {{name: a}}\ndata:\n{data}");
    for mebibytes in [60, 100] {
        let input = config_map.repeat((mebibytes << 20) / config_map.len());
        measure(&format!("check on {mebibytes} MiB of ConfigMaps"), &input);
    }
}
