//! Formats commands for the user to paste. They repeat the user's flags, so they act on the same cluster and account.

use crate::cli::{Cli, GlobalArgs, SurveyArgs};
use crate::kinds::next_step::{Command, shell_words};

pub struct Shell {
    region_flag: String,
    cluster_flags: String,
    profile_flag: String,
    installation_flags: String,
}

fn flag(name: &str, value: Option<impl ToString>) -> String {
    value.map_or_else(String::new, |value| {
        format!(" --{name} {}", shell_words(&[value.to_string()]))
    })
}

impl Shell {
    pub fn new(global: &GlobalArgs, args: &SurveyArgs) -> Self {
        let kubeconfig = global.kubeconfig.as_ref().map(|path| path.display());
        Self {
            region_flag: flag("region", global.region.as_ref()),
            cluster_flags: flag("kubeconfig", kubeconfig)
                + &flag("context", global.context.as_ref()),
            profile_flag: flag("profile", global.profile.as_ref()),
            installation_flags: flag("install-namespace", args.install_namespace.as_ref())
                + &flag("scope", args.scope.as_ref()),
        }
    }

    pub fn line(&self, command: &Command) -> String {
        let Self {
            region_flag,
            cluster_flags,
            profile_flag,
            installation_flags,
        } = self;
        let program = Cli::program();
        let arnhook = |words: String, region_flag: &str| {
            format!(
                "{program} {words}{cluster_flags}{profile_flag}{region_flag}{installation_flags}"
            )
        };
        match command {
            Command::Kubectl(line) => format!("{line}{cluster_flags}"),
            Command::Arnhook(words) => arnhook(shell_words(words), region_flag),
            Command::StatusInRegion { name, region } => arnhook(
                shell_words(&["status", name]),
                &flag("region", Some(region)),
            ),
            Command::Rebind {
                namespace,
                name,
                to,
            } => arnhook(
                shell_words(&["rebind", &format!("{namespace}/{name}"), "--to", to]),
                region_flag,
            ),
            Command::Doctor => format!("{program} doctor{cluster_flags}"),
            Command::AwsIdentity => format!("aws sts get-caller-identity{profile_flag}"),
        }
    }

    pub fn status(&self, namespace: &str, name: &str) -> String {
        self.line(&Command::arnhook([
            "status",
            &format!("{namespace}/{name}"),
        ]))
    }
}
