//! Commands to paste. They carry the user's flags, or they would act on another cluster or account.

use crate::cli::{Cli, GlobalArgs, SurveyArgs};

pub struct Shell {
    region: String,
    of_cluster: String,
    of_profile: String,
    of_installation: String,
}

pub fn quoted(word: &str) -> String {
    shlex::try_quote(word).unwrap_or_default().into_owned()
}

fn flag(name: &str, value: Option<impl ToString>) -> String {
    value.map_or_else(String::new, |value| {
        format!(" --{name} {}", quoted(&value.to_string()))
    })
}

impl Shell {
    pub fn new(global: &GlobalArgs, args: &SurveyArgs) -> Self {
        let kubeconfig = global.kubeconfig.as_ref().map(|path| path.display());
        Self {
            region: flag("region", global.region.as_ref()),
            of_cluster: flag("kubeconfig", kubeconfig) + &flag("context", global.context.as_ref()),
            of_profile: flag("profile", global.profile.as_ref()),
            of_installation: flag("install-namespace", args.install_namespace.as_ref())
                + &flag("scope", args.scope.as_ref()),
        }
    }

    /// `text` with the flags in each of its kubectl commands.
    pub fn with_kubectl_flags(&self, text: &str) -> String {
        text.replace("kubectl ", &format!("kubectl{} ", self.of_cluster))
    }

    /// One that looks at AWS. `region` takes the place of the user's.
    pub fn arnhook(&self, words: &str, region: Option<&str>) -> String {
        let region = region.map_or_else(
            || self.region.clone(),
            |region| flag("region", Some(region)),
        );
        let flags = [
            &self.of_cluster,
            &self.of_profile,
            &region,
            &self.of_installation,
        ];
        format!(
            "{} {words}{}",
            Cli::program(),
            flags.map(String::as_str).concat()
        )
    }

    pub fn doctor(&self) -> String {
        format!("{} doctor{}", Cli::program(), self.of_cluster)
    }

    pub fn aws(&self, words: &str) -> String {
        format!("aws {words}{}", self.of_profile)
    }
}
