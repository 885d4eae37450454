//! A user's shell, with arnhook on its `PATH`.

use std::os::unix::fs::symlink;
use std::process::Command;

use super::process::{Output, run};
use super::world::World;

pub fn shell(world: &World, line: &str) -> Command {
    let arnhook = world.arnhook_command();
    let folder = world.certs.dir.path().join("bin");
    if std::fs::create_dir(&folder).is_ok() {
        for name in ["arnhook", "kubectl-arnhook"] {
            symlink(arnhook.get_program(), folder.join(name)).unwrap();
        }
    }
    let mut bash = world.command("bash".into());
    bash.env("AWS_ENDPOINT_URL", &world.aws_url);
    bash.args(["-ec", &format!("PATH={}:$PATH; {line}", folder.display())]);
    bash
}

pub fn paste(world: &World, line: &str) -> Output {
    run(&mut shell(world, line))
}

/// Returns the command that a page of `status` ends with.
#[track_caller]
pub fn next_step(page: &str) -> &str {
    assert!(has_command(page), "no command in: {page}");
    page.lines().last().unwrap().trim()
}

pub fn has_command(page: &str) -> bool {
    let last = page.lines().last().unwrap_or_default();
    ["  arnhook ", "  kubectl ", "  aws "]
        .iter()
        .any(|start| last.starts_with(start))
}

/// Returns the `sh` blocks of a page in `docs/`.
pub fn commands_of(page: &str) -> Vec<String> {
    let page = std::fs::read_to_string(super::repo(&format!("docs/{page}"))).unwrap();
    let blocks = page.split("```sh\n").skip(1);
    Vec::from_iter(blocks.map(|block| block.split("```").next().unwrap().to_owned()))
}
