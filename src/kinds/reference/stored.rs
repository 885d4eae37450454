//! Compares the certificates or security groups that arnhook filled in on a stored object with what AWS has now.

use serde::{Deserialize, Serialize};

use crate::kinds::annotations::{FOLLOWED, REFRESH};
use crate::kinds::binding::networking;
use crate::kinds::next_step::{BlindSpot, Command, NextStep};
use crate::kinds::state::State;
use crate::kinds::view::Metadata;
use crate::kinds::{Kind, certificates};
use crate::resources::Role;
use crate::resources::certificate::{
    CertificateError, CertificateResult, CertificateSearch, Deferral, agree,
};
use crate::resources::load_balancer::NoSecurityGroups;
use crate::resources::target_group::GroupArn;
use crate::text::{Quoted, qualified};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reference {
    pub kind: Kind,
    pub namespace: String,
    pub name: String,
    pub uid: String,
    /// What the object's annotations ask for, or why they are invalid.
    pub wanted: Result<Wanted, String>,
    /// The certificate ARNs or security group IDs that the stored object has now.
    pub held: Vec<String>,
    pub is_set_by_manifest: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Wanted {
    Certificates(CertificateSearch),
    SecurityGroups {
        group: GroupArn,
        role: Option<Role>,
        /// A sentence that describes the difference, if the stored rule opens other ports than the annotation lists.
        other_ports: Option<String>,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Finding {
    Current,
    /// The object's certificates have no successor, but a lookup from scratch would choose these other ARNs.
    Outranked(Vec<String>),
    /// The object's value is outdated. These are the certificate ARNs or security group IDs that it should have now.
    Replaced(Vec<String>),
    /// The object's certificate has a successor, but arnhook does not switch to it, because that would do harm.
    Deferred(Deferral),
    /// AWS has nothing that matches the object's annotations. The string says why.
    Missing(String),
    /// arnhook could not compare the object with AWS. The string says why.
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
    /// Records what a stored object asks for and what it has. Returns `None` if the object is being deleted.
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

    /// Returns an ARN from which to read the AWS account and region of the object's certificates or security groups.
    pub fn home(&self) -> Option<&str> {
        match self.wanted.as_ref().ok()? {
            Wanted::Certificates(_) => self.held.first().map(String::as_str),
            Wanted::SecurityGroups { group, .. } => Some(group.as_str()),
        }
    }

    /// Compares a binding's stored security groups with `result`, which is `None` if the target group was deleted.
    pub fn against_security_groups(
        &self,
        group: &GroupArn,
        result: Option<Result<Vec<String>, NoSecurityGroups>>,
    ) -> Finding {
        let Some(result) = result else {
            return Finding::Missing(format!(
                "target group {} was deleted. arnhook fills in the security group rule again when the binding moves to another target group.",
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

    /// Describes how the object differs from what AWS has now, or returns `None` if the object is up to date.
    pub fn cause(&self, finding: &Finding) -> Option<String> {
        let held = if self.held.is_empty() {
            "nothing".to_owned()
        } else {
            self.held.join(", ")
        };
        Some(match finding {
            Finding::Current => return None,
            Finding::Outranked(best) => format!(
                "A full lookup would give {} instead of the current certificates. By itself, arnhook switches only to a newer certificate with the same domain name.",
                best.join(", ")
            ),
            Finding::Deferred(Deferral { arns, why }) => {
                format!(
                    "arnhook does not switch to the newer certificate, because {why}. The object has {held}, and would get {}.",
                    arns.join(", ")
                )
            }
            Finding::Replaced(now) => match self.other_ports() {
                Some(other_ports) if *now == self.held => {
                    format!("{other_ports} The rule allows traffic from {held}.")
                }
                _ => format!(
                    "The object's annotation now resolves to {}, but the object still has {held}.",
                    now.join(", ")
                ),
            },
            Finding::Missing(why) => format!("The object keeps {held}, but {why}"),
            Finding::Unknown(why) => why.clone(),
        })
    }

    /// Returns advice on what the object's owner can do. `following` says whether `--follow` is on.
    pub fn next_step(
        &self,
        finding: &Finding,
        following: bool,
        blind_spot: &BlindSpot,
    ) -> Option<NextStep> {
        let Self {
            kind,
            namespace,
            name,
            ..
        } = self;
        let annotate = |key: &str| {
            let command = kind.kubectl("annotate --overwrite", namespace, name);
            Command::Kubectl(format!("{command} {key}=$(date +%s)"))
        };
        Some(match (finding, &self.wanted) {
            (Finding::Current, _) => return None,
            (Finding::Outranked(_), _) => NextStep::run(
                "There is nothing to do. To switch to the highest-ranked certificate, run:",
                annotate(REFRESH),
            ),
            (Finding::Replaced(_), _) if self.is_set_by_manifest => NextStep::say(
                "The manifest sets that value itself, so arnhook does not update it. Remove the value from the manifest, or correct it there.",
            ),
            (Finding::Replaced(_), _) if following => NextStep::say(
                "arnhook will try to fill in the new value, and sends a FollowFailed Event if it cannot.",
            ),
            (Finding::Replaced(_), _) => {
                NextStep::run("To fill in the new value, run:", annotate(FOLLOWED))
            }
            (Finding::Deferred(_), _) => NextStep::say(format!(
                "Fix the cause, and arnhook can then switch certificates. To switch to the highest-ranked certificate anyway, give the annotation {REFRESH} a new value."
            )),
            (Finding::Missing(_), Ok(Wanted::Certificates(search))) => {
                let (domains, tags) = (
                    search.query.domains.to_string(),
                    search.query.tags.as_ref().map(ToString::to_string),
                );
                let tags = tags.iter().flat_map(|tags| ["--tags", tags]);
                NextStep::run(
                    "To check whether ACM now has a matching certificate, run this with AWS credentials:",
                    Command::arnhook(["resolve", "--domains", &domains].into_iter().chain(tags)),
                )
            }
            (Finding::Missing(_), _) => NextStep::say(
                "You can also remove the annotation and write the rule in spec.networking yourself.",
            ),
            (Finding::Unknown(_), Err(_)) => {
                NextStep::say("Correct the annotation in the manifest.")
            }
            (Finding::Unknown(_), Ok(_)) => {
                blind_spot.next_step(format!("{}/{}", kind.name(), qualified(namespace, name)))
            }
        })
    }
}
