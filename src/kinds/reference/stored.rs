//! A reference in the cluster, and how it stands against AWS now.

use crate::kinds::Kind;
use crate::kinds::annotations::{FOLLOWED, REFRESH};
use crate::kinds::binding::networking;
use crate::kinds::binding::state::State;
use crate::kinds::certificates;
use crate::kinds::view::Metadata;
use crate::resources::Role;
use crate::resources::certificate::{
    CertificateError, CertificateResult, CertificateSearch, Deferral, agree,
};
use crate::resources::load_balancer::NoSecurityGroups;
use crate::resources::target_group::GroupArn;
use crate::text::Quoted;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reference {
    pub kind: Kind,
    pub namespace: String,
    pub name: String,
    pub uid: String,
    /// Or why its annotations cannot be read.
    pub wanted: Result<Wanted, String>,
    /// The certificates' ARNs or the security groups' IDs that it holds.
    pub held: Vec<String>,
    pub is_set_by_manifest: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Wanted {
    Certificates(CertificateSearch),
    SecurityGroups {
        group: GroupArn,
        role: Option<Role>,
        /// A sentence, if the stored rule's ports are not the annotation's.
        other_ports: Option<String>,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Finding {
    Current,
    /// It is current, but a full lookup would give these.
    Outranked(Vec<String>),
    /// With what following gives.
    Replaced(Vec<String>),
    /// It is replaced, but following would do harm.
    Deferred(Deferral),
    /// Each of these says why.
    Missing(String),
    Unknown(String),
}

impl Finding {
    pub const STATES: [State; 4] = [
        State::Current,
        State::Replaced,
        State::Missing,
        State::Unknown,
    ];

    pub fn state(&self) -> State {
        match self {
            Self::Current | Self::Outranked(_) => State::Current,
            Self::Replaced(_) | Self::Deferred(_) => State::Replaced,
            Self::Missing(_) => State::Missing,
            Self::Unknown(_) => State::Unknown,
        }
    }
}

impl Reference {
    /// `None` for an object that is being deleted.
    pub fn new(
        kind: Kind,
        metadata: &Metadata<'_>,
        wanted: Result<Wanted, String>,
        held: Vec<String>,
        is_set_by_manifest: bool,
    ) -> Option<Self> {
        let [namespace, name, uid] = [&metadata.namespace, &metadata.name, &metadata.uid]
            .map(|field| field.get().cloned().unwrap_or_default());
        (!metadata.is_being_deleted()).then_some(Self {
            kind,
            namespace,
            name,
            uid,
            wanted,
            held,
            is_set_by_manifest,
        })
    }

    pub fn against_certificates(
        &self,
        followed: &CertificateResult,
        in_full: Option<&CertificateResult>,
    ) -> Finding {
        match followed {
            Ok(choice) if !agree(&self.held, &choice.arns) => {
                Finding::Replaced(choice.arns.clone())
            }
            Ok(choice) => match (&choice.deferral, in_full) {
                (Some(deferral), _) => Finding::Deferred(deferral.clone()),
                (None, Some(Ok(best))) if !agree(&self.held, &best.arns) => {
                    Finding::Outranked(best.arns.clone())
                }
                (None, _) => Finding::Current,
            },
            Err(CertificateError::NotCovered { domain, closest }) => {
                Finding::Missing(certificates::not_covered(domain, "", closest))
            }
            Err(CertificateError::Failed(failure)) => Finding::Unknown(failure.to_string()),
        }
    }

    /// An ARN that shows the account and region in which it was filled in.
    pub fn home(&self) -> Option<&str> {
        match self.wanted.as_ref().ok()? {
            Wanted::Certificates(_) => self.held.first().map(String::as_str),
            Wanted::SecurityGroups { group, .. } => Some(group.as_str()),
        }
    }

    /// `result` is `None` if the group is gone.
    pub fn against_security_groups(
        &self,
        group: &GroupArn,
        result: Option<Result<Vec<String>, NoSecurityGroups>>,
    ) -> Finding {
        let Some(result) = result else {
            return Finding::Missing(format!(
                "target group {} was deleted. The rule is filled in again when the binding moves to another group.",
                Quoted(group.name())
            ));
        };
        match result {
            Ok(ids) if ids == self.held && self.other_ports().is_none() => Finding::Current,
            Ok(ids) => Finding::Replaced(ids),
            Err(why) => Finding::Missing(networking::no_security_groups(group, &why)),
        }
    }

    fn other_ports(&self) -> Option<&str> {
        match &self.wanted {
            Ok(Wanted::SecurityGroups { other_ports, .. }) => other_ports.as_deref(),
            _ => None,
        }
    }

    /// What its owner should know, or `None` if all is well.
    pub fn explain(&self, finding: &Finding, next_if_replaced: &str) -> Option<String> {
        let held = if self.held.is_empty() {
            "nothing".to_owned()
        } else {
            self.held.join(", ")
        };
        Some(match finding {
            Finding::Current => return None,
            Finding::Outranked(best) => format!(
                "A full lookup would give {}, but following leaves a certificate only for its successor. To take it, run: {}.",
                best.join(", "),
                self.command(REFRESH)
            ),
            Finding::Deferred(Deferral { arns, why }) => format!(
                "It does not follow, because {why}. Once that is mended it can. To look it up in full regardless, run: {}. \
                 It holds {held}, and would get {}.",
                self.command(REFRESH),
                arns.join(", ")
            ),
            Finding::Replaced(now) => {
                let next = if self.is_set_by_manifest {
                    "The manifest sets that value itself, so arnhook leaves it: remove it there, or change it."
                } else {
                    next_if_replaced
                };
                let change = match self.other_ports() {
                    Some(other_ports) if *now == self.held => other_ports.to_owned(),
                    _ => format!("Its annotation now means {}.", now.join(", ")),
                };
                format!("{change} {next} It holds {held}.")
            }
            Finding::Missing(why) => format!("It keeps {held}, but {why}"),
            Finding::Unknown(why) => why.clone(),
        })
    }

    /// The step that fills in the new value by hand.
    pub fn follow_advice(&self) -> String {
        format!("To fill that in, run: {}.", self.command(FOLLOWED))
    }

    /// The command that gives the annotation `key` a new value.
    pub fn command(&self, key: &str) -> String {
        let annotate = self
            .kind
            .kubectl("annotate --overwrite", &self.namespace, &self.name);
        format!("{annotate} {key}=$(date +%s)")
    }
}
