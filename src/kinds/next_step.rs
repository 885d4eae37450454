//! The next step that an Event or `status` suggests for an object of any kind.

use crate::kinds::Kind;
use crate::kinds::binding::BindingApi;
use crate::kinds::binding::annotations::REBIND_TO;

/// One or more sentences, and a command that is safe to paste.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NextStep {
    /// The text ends with a colon if there is a command.
    pub text: String,
    pub command: Option<Command>,
}

/// A command without the flags that choose a cluster or an AWS account.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Command {
    /// A whole command line that starts with `kubectl`.
    Kubectl(String),
    /// The arguments of an arnhook command that asks AWS.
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

/// Why a command could not find out an object's state.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum BlindSpot {
    #[default]
    AwsFailed,
    NoCredentials,
    NoScope,
    /// The object's ARN is in this region, and the command looked in another.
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

    /// Returns the step on one line, for an Event. Its reader may have kubectl and no arnhook command.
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
            // Only a command has the blind spots that these two are for.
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
    /// `name` is the object's name in the form that `status` takes.
    pub fn next_step(&self, name: String) -> NextStep {
        match self {
            Self::AwsFailed => {
                NextStep::run("See whether the server can ask AWS:", Command::Doctor)
            }
            Self::NoCredentials => NextStep::run(
                "Log in to AWS. This shows whether that has worked:",
                Command::AwsIdentity,
            ),
            Self::NoScope => NextStep::say(
                "Ask whoever runs arnhook for the cluster's scope, and give it with --scope. If there is none, give --scope ''.",
            ),
            Self::OtherRegion(region) => NextStep::run(
                "Look in its own region:",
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
