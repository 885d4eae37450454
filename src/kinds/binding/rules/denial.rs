//! Every reason to refuse a binding: its status code and its words.

use std::sync::LazyLock;

use regex::bytes::{Regex, RegexBuilder};

use crate::binding::{Flavor, Ineligible, SelectorError, annotations};
use crate::target_group::{Failure, GroupArn, Place, Selector};
use crate::text::{Quoted, quoted_list};

const MAX_SUGGESTIONS: usize = 3;
const MAX_AMBIGUOUS_NAMES: usize = 10;

/// Flux with `force` deletes an object whose update fails with these words.
static WORDS_THAT_DELETE: LazyLock<Option<Regex>> =
    LazyLock::new(|| RegexBuilder::new(r"(?i)is\s+immutable|immutable\s+field").unicode(false).build().ok());

/// Groups to mention: those that the policy lets us name, and a count of the others.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Names {
    pub shown: Vec<String>,
    pub hidden: usize,
}

impl Names {
    fn count(&self) -> usize {
        self.shown.len() + self.hidden
    }

    fn in_words(&self) -> String {
        let shown = &self.shown[..self.shown.len().min(MAX_AMBIGUOUS_NAMES)];
        let unlisted = self.shown.len() - shown.len();
        let parts = [
            (!shown.is_empty()).then(|| quoted_list(shown, "and")),
            (unlisted > 0).then(|| format!("{unlisted} more")),
            (self.hidden > 0).then(|| format!("{} that policy keeps from being named here", self.hidden)),
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join(", plus ")
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Denial {
    NoSpec,
    NoSelector {
        flavor: Flavor,
        slip: Option<String>,
    },
    Malformed(SelectorError),
    /// Two selectors, each in words.
    Conflict(String, String),
    Unusable {
        arn: GroupArn,
        target_type: String,
    },
    Contradicted {
        arn: GroupArn,
        field: &'static str,
        given: String,
        actual: String,
    },
    NotFound {
        asked: Selector,
        place: Box<Place>,
        near: Names,
        unmatched: Vec<String>,
        without_hints: Option<Failure>,
    },
    Ambiguous {
        asked: Selector,
        place: Box<Place>,
        matches: Names,
        in_service: Names,
    },
    /// A binding's first selector means another group than the live one that it holds.
    Migration {
        asked: String,
        from: GroupArn,
        to: GroupArn,
    },
    /// A change to a terminating binding that a rebind would not carry over.
    BeingRebound,
    Retarget {
        flavor: Flavor,
        asked: String,
        from: GroupArn,
        to: GroupArn,
        /// Why it is not rebound instead, if the reason is in the binding or the installation.
        ineligible: Option<Ineligible>,
    },
    Policy {
        namespace: String,
        group: String,
        role: Option<String>,
        allowances: Vec<String>,
    },
    Aws {
        asked: String,
        place: Box<Place>,
        failure: Failure,
    },
}

impl From<SelectorError> for Denial {
    fn from(error: SelectorError) -> Self {
        Self::Malformed(error)
    }
}

impl Denial {
    /// Never 409 or 422, on which tools delete the object, nor 404 or 429, which clients misread.
    pub fn code(&self) -> u16 {
        match self {
            Self::Policy { .. } => 403,
            Self::Aws { failure, .. } => match failure {
                Failure::Forbidden { .. } | Failure::RoleRefused { .. } | Failure::BadCredentials(_) => 403,
                _ => 503,
            },
            Self::BeingRebound => 503,
            _ => 400,
        }
    }

    /// A fixed word for metrics, logs and JSON output.
    pub fn cause(&self) -> &'static str {
        match self {
            Self::NoSpec | Self::NoSelector { .. } | Self::Malformed(_) | Self::Conflict(..) => "invalid",
            Self::Unusable { .. } | Self::Contradicted { .. } => "unusable",
            Self::NotFound { .. } => "not_found",
            Self::Ambiguous { .. } => "ambiguous",
            Self::Retarget { .. } => "retarget",
            Self::Migration { .. } => "migration",
            Self::BeingRebound => "rebinding",
            Self::Policy { .. } => "policy",
            Self::Aws { .. } if self.code() == 403 => "aws_refused",
            Self::Aws { .. } => "aws_unavailable",
        }
    }

    pub fn message(&self) -> String {
        match self {
            // Our own phrase goes on last, so that it is the only one that is not defused.
            Self::Retarget { flavor: Flavor::Upstream, .. } => {
                format!("spec.targetGroupARN is immutable: {}", defuse(self.words()))
            }
            _ => defuse(self.words()),
        }
    }

    fn words(&self) -> String {
        match self {
            Self::NoSpec => format!(
                "the binding has no spec. Add spec.serviceRef, and name the target group with the annotation {}.",
                annotations::NAME
            ),
            Self::NoSelector { flavor, slip } => no_selector(*flavor, slip.as_deref()),
            Self::Malformed(error) => format!("{error}."),
            Self::Conflict(one, other) => {
                format!("the selectors disagree: {one}, but {other}. Remove one, or make both mean the same group.")
            }
            Self::Unusable { arn, target_type } => format!(
                "target group {} in {} has target type {}, which cannot hold pods or nodes. \
                 Choose a group of type \"ip\" or \"instance\".",
                Quoted(arn.name()),
                Place::of(arn),
                Quoted(target_type)
            ),
            Self::Contradicted { arn, field, given, actual } => format!(
                "spec.{field} is {}, but target group {} in {} has {}. \
                 Leave the field out and arnhook fills it in, or choose another group.",
                Quoted(given),
                Quoted(arn.name()),
                Place::of(arn),
                Quoted(actual)
            ),
            Self::NotFound { asked, place, near, unmatched, without_hints } => {
                let caveat = without_hints.as_ref().map(|failure| {
                    format!(
                        " The tagging API gave no hints ({failure}), so a retagged group may take a few tries to find."
                    )
                });
                not_found(asked, place, near, unmatched) + &caveat.unwrap_or_default()
            }
            Self::Ambiguous { asked, place, matches, in_service } => ambiguous(asked, place, matches, in_service),
            Self::Migration { asked, from, to } => format!(
                "the binding holds {from}, but its first selector asks for {asked}, which in {} is {to}. Give a \
                 selector that means the group it holds. To move it to another group, do that in a later change.",
                Place::of(to)
            ),
            Self::BeingRebound => "the binding is being deleted, perhaps for arnhook to recreate it on a new target \
                 group, and this change would be lost. Nothing was changed; retry once the old binding is gone, \
                 which usually takes seconds."
                .to_owned(),
            Self::Retarget { flavor, asked, from, to, ineligible } => {
                retarget(*flavor, asked, from, to, ineligible.as_ref())
            }
            Self::Policy { namespace, group, role, allowances } => {
                let through = role.as_deref().map(|role| format!(" through role {}", Quoted(role))).unwrap_or_default();
                let next = match (allowances.is_empty(), role) {
                    (true, Some(_)) => "No rule lets it use that role".to_owned(),
                    (true, None) => "No rule covers that namespace".to_owned(),
                    (false, _) => format!("It may bind {}", allowances.join("; or ")),
                };
                format!(
                    "policy does not let namespace {} bind {group}{through}. {next}. \
                     Ask whoever runs arnhook for a rule if it needs more.",
                    Quoted(namespace)
                )
            }
            Self::Aws { asked, place, failure } => {
                format!("could not look up {asked} in {place}: {failure}. {}", advice(failure, place))
            }
        }
    }
}

fn no_selector(flavor: Flavor, slip: Option<&str>) -> String {
    let hint = slip.unwrap_or(match flavor {
        Flavor::Upstream => "If you set spec.targetGroupName: CRDs older than controller v2.11 drop that field.",
        Flavor::AutoMode => "If you set spec.targetGroupName: EKS Auto Mode has no such field.",
    });
    format!(
        "the binding names no target group. Set the annotation {} or {}, or spec.targetGroupARN. {hint}",
        annotations::NAME,
        annotations::TAGS
    )
}

fn not_found(asked: &Selector, place: &Place, near: &Names, unmatched: &[String]) -> String {
    let mut sentences = vec![format!("{} was not found in {place}.", asked.in_words())];
    if !unmatched.is_empty() {
        sentences.push(format!("No group carries {}.", quoted_list(unmatched, "or")));
    }
    let shown = &near.shown[..near.shown.len().min(MAX_SUGGESTIONS)];
    match asked {
        _ if shown.is_empty() => {}
        Selector::Name(_) => sentences.push(format!("Did you mean {}?", quoted_list(shown, "or"))),
        Selector::Tags(_) => sentences.push(format!("The closest: {}.", quoted_list(shown, "and"))),
    }
    if near.hidden > 0 {
        sentences.push(format!("Policy keeps {} similar from being named here.", near.hidden));
    }
    sentences.push(match asked {
        Selector::Name(_) => "Check the name, account and region; a group made seconds ago may not show yet.".into(),
        Selector::Tags(_) => {
            "Check the tags, account and region; a group made seconds ago, or just retagged, may not show yet.".into()
        }
    });
    sentences.join(" ")
}

fn ambiguous(asked: &Selector, place: &Place, matches: &Names, in_service: &Names) -> String {
    let in_service = if in_service.count() == 0 { "none of them".to_owned() } else { in_service.in_words() };
    format!(
        "{} is ambiguous: {} groups in {place} carry those tags: {}. In service: {in_service}. Add a tag that tells \
         them apart, or, if one is replacing another, retry once the old one is gone.",
        asked.in_words(),
        matches.count(),
        matches.in_words()
    )
}

fn retarget(flavor: Flavor, asked: &str, from: &GroupArn, to: &GroupArn, ineligible: Option<&Ineligible>) -> String {
    let ways_out = match (flavor, ineligible) {
        (Flavor::Upstream, Some(why @ (Ineligible::ForeignFinalizer(_) | Ineligible::ControllerMade))) => {
            format!("arnhook cannot rebind it: {why}. To move it, rename the binding, or delete it and apply again.")
        }
        (Flavor::Upstream, _) => format!(
            "To move it, rename the binding, or delete it and apply again, or turn on rebinding \
             (annotation {}: \"true\", a selector annotation, and arnhook's --rebind).",
            annotations::REBIND
        ),
        (Flavor::AutoMode, _) => format!(
            "A binding cannot move, so add a second binding for the new group. Take care: on EKS Auto Mode, deleting \
             or renaming this binding also deletes target group {} in AWS.",
            Quoted(from.name())
        ),
    };
    format!(
        "the binding holds {from}, and this update asks for {asked}, which in {} is {to}. {ways_out}",
        Place::of(to)
    )
}

fn advice(failure: &Failure, place: &Place) -> String {
    let identity = place.identity.as_deref().unwrap_or("arnhook's identity (STS did not say which it is)");
    match failure {
        Failure::Forbidden { action } => format!("Allow {action} on Resource \"*\" in the IAM policy of {identity}."),
        Failure::RoleRefused { role, has_external_id } => format!(
            "The trust policy of {role} must allow the principal {identity}, whose own policy must allow \
             sts:AssumeRole on that role. {}",
            if *has_external_id {
                "Check too that spec.assumeRoleExternalId is the one that the trust policy asks for."
            } else {
                "If the trust policy asks for an external ID, set spec.assumeRoleExternalId."
            }
        ),
        Failure::BadCredentials(_) => {
            format!(
                "Renew the credentials of {identity}. With IRSA, check that its role trusts arnhook's ServiceAccount."
            )
        }
        Failure::NoCredentials(_) => {
            "Check arnhook's IRSA role, Pod Identity association or AWS profile. A retry is safe.".to_owned()
        }
        _ => "Nothing was changed, and a retry is safe.".to_owned(),
    }
}

/// Breaks up the words that make Flux delete, wherever a user's or AWS's text brought them in.
fn defuse(mut message: String) -> String {
    // A replacement can only join words, so this ends; it loops for "is immutable field".
    while let Some(found) = WORDS_THAT_DELETE.as_ref().and_then(|words| words.find(message.as_bytes())) {
        let range = found.range();
        let joined = message[range.clone()].split_whitespace().collect::<Vec<_>>().join("\\x20");
        message.replace_range(range, &joined);
    }
    message
}
