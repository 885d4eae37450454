//! The advice on what to do next, which an Event or `arnhook status` gives for an object of any kind.

use crate::kinds::Kind;
use crate::kinds::binding::BindingApi;
use crate::kinds::binding::annotations::REBIND_TO;

/// Advice for the user: one or more sentences, and optionally a command that is safe to paste into a shell.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NextStep {
    /// The sentences of the advice. They end with a colon if a command comes after them.
    pub text: String,
    pub command: Option<Command>,
}

/// A command to suggest to the user, without the flags that choose a cluster or an AWS account.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Command {
    /// A whole command line that starts with `kubectl`.
    Kubectl(String),
    /// The arguments of an arnhook command that calls AWS.
    Arnhook(Vec<String>),
    StatusInRegion {
        name: String,
        region: String,
    },
    Doctor,
    AwsIdentity,
    Rebind {
        namespace: String,
        name: String,
        to: String,
    },
}

/// Why an arnhook command could not compare an object with AWS.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum BlindSpot {
    #[default]
    AwsFailed,
    NoCredentials,
    NoScope,
    /// The object's ARN is in the given AWS region, but the command searched another region.
    OtherRegion(String),
}

impl NextStep {
    pub fn say(text: impl Into<String>) -> Self {
        Self {
            text: text.into(),
            command: None,
        }
    }

    pub fn run(text: impl Into<String>, command: Command) -> Self {
        Self {
            text: text.into(),
            command: Some(command),
        }
    }

    /// Returns the advice as one line for an Event, whose reader may have kubectl but not the arnhook CLI.
    pub fn for_event(&self) -> String {
        let command = match &self.command {
            Some(Command::Kubectl(line)) => line.clone(),
            Some(Command::Arnhook(words)) => format!("arnhook {}", shell_words(words)),
            Some(Command::Rebind {
                namespace,
                name,
                to,
            }) => {
                let kind = Kind::Binding(BindingApi::Controller);
                format!(
                    "{} {REBIND_TO}={to}",
                    kind.kubectl("annotate --overwrite", namespace, name)
                )
            }
            Some(Command::Doctor) => "arnhook doctor".to_owned(),
            // Leave these commands out of an Event's text, because only the CLI suggests them.
            Some(Command::StatusInRegion { .. } | Command::AwsIdentity) | None => {
                return self.text.clone();
            }
        };
        format!("{} {command}", self.text)
    }
}

impl Command {
    pub fn arnhook<'a>(words: impl IntoIterator<Item = &'a str>) -> Self {
        Self::Arnhook(words.into_iter().map(str::to_owned).collect())
    }
}

impl BlindSpot {
    /// Returns advice on how to make the AWS lookup work. `name` is the object's name in the form that `status` takes.
    pub fn next_step(&self, name: String) -> NextStep {
        match self {
            Self::AwsFailed => NextStep::run(
                "Check whether the arnhook server can reach AWS:",
                Command::Doctor,
            ),
            Self::NoCredentials => NextStep::run(
                "Log in to AWS. Then check that the login works:",
                Command::AwsIdentity,
            ),
            Self::NoScope => NextStep::say(
                "Ask whoever runs arnhook for the cluster's scope (the AWS tags that identify this cluster), and pass it with --scope. If the cluster has no scope, pass --scope ''.",
            ),
            Self::OtherRegion(region) => NextStep::run(
                "Check the object in the AWS region of its ARN:",
                Command::StatusInRegion {
                    name,
                    region: region.clone(),
                },
            ),
        }
    }
}

/// Joins words for a shell, and quotes each word that needs it.
pub fn shell_words(words: &[impl AsRef<str>]) -> String {
    shlex::try_join(words.iter().map(AsRef::as_ref)).unwrap_or_default()
}
