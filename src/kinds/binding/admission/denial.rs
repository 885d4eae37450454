//! Defines every reason to deny a binding, and the message for each.

use crate::kinds::Origin;
use crate::kinds::binding::occupancy::MAX_TARGETS_NAMED;
use crate::kinds::binding::{BindingApi, Ineligible, SelectorError, annotations};
use crate::resources::target_group::{GroupArn, OwnSource, OwnUnreadable, Selector};
use crate::resources::{AwsError, AwsLocation, Foreign};
use crate::text::{Quoted, quoted_list};
use crate::verdict::{Cause, Denial, Detail};

const MAX_SUGGESTIONS: usize = 3;
const MAX_AMBIGUOUS_NAMES: usize = 10;

/// The target groups that a denial mentions: the names that the policy lets arnhook show, and a count of the others.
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
            (self.hidden > 0).then(|| format!("{} whose name(s) the policy hides", self.hidden)),
        ];
        parts
            .into_iter()
            .flatten()
            .collect::<Vec<_>>()
            .join(", plus ")
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum BindingDenial {
    NoSpec,
    NoSelector {
        binding_api: BindingApi,
        origin: Origin,
        misspelling: Option<String>,
    },
    /// Two selectors on the binding disagree. Each string describes one of them.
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
        location: AwsLocation,
        near: Names,
        unmatched: Vec<String>,
        without_hints: Option<AwsError>,
    },
    /// AWS has no target group with the ARN that the request gave, so arnhook cannot check that group's tags.
    NoSuchArn {
        group: String,
        location: AwsLocation,
    },
    /// No target group has the tags. `mistake` says what is probably wrong with how they were written.
    Misread {
        location: AwsLocation,
        mistake: String,
    },
    /// A name with placeholders in `targetGroupARN` now selects another target group, perhaps only because `--scope`
    /// changed. This is not a `Retarget` denial, because that makes some tools delete the binding, and the user may
    /// have changed nothing.
    ScopeMayHaveChanged {
        from: GroupArn,
        to: GroupArn,
    },
    /// The target group with the requested name belongs to another cluster.
    Foreign {
        arn: GroupArn,
        foreign: Foreign,
    },
    /// The binding has both `spec.targetGroupName` and an ARN, and the ARN is that of another cluster's target group.
    ForeignArn {
        arn: GroupArn,
        foreign: Foreign,
    },
    /// Every target group with the selector's tags belongs to another cluster. `arn` is one of those groups.
    OnlyForeign {
        asked: String,
        arn: GroupArn,
        foreign: Foreign,
    },
    Ambiguous {
        asked: Selector,
        location: AwsLocation,
        matches: Names,
        in_service: Names,
    },
    /// The target group has healthy targets that the controller would deregister.
    Occupied {
        asked: Selector,
        arn: GroupArn,
        evicted: Vec<String>,
        holds_instances: bool,
        /// The tags that identify this cluster and that the target group lacks. Empty if the cluster has no scope.
        missing_tags: Vec<String>,
    },
    /// The target group has healthy targets, and a failed Kubernetes call left it unknown if they are this cluster's.
    OwnUnreadable {
        arn: GroupArn,
        source: OwnSource,
        why: OwnUnreadable,
    },
    /// An update adds a selector to a binding that had only an ARN, and the selector matches another target group.
    Migration {
        asked: String,
        from: GroupArn,
        to: GroupArn,
    },
    /// An update changes a terminating binding, and the change would be lost when a rebind recreates the binding.
    BeingRebound,
    Retarget {
        binding_api: BindingApi,
        asked: String,
        from: GroupArn,
        to: GroupArn,
        is_by_tags: bool,
        /// Why arnhook denies the change instead of rebinding, if the reason lies in the binding or arnhook's settings.
        ineligible: Option<Ineligible>,
    },
    Policy {
        namespace: String,
        group: String,
        role: Option<String>,
        allowed_groups: Vec<String>,
    },
}

impl From<SelectorError> for Denial {
    fn from(error: SelectorError) -> Self {
        Self::new(Cause::Invalid, format!("{error}."))
    }
}

impl From<BindingDenial> for Denial {
    fn from(why: BindingDenial) -> Self {
        let denial = Self::new(why.cause(), why.words());
        match why {
            BindingDenial::Retarget {
                binding_api: BindingApi::Controller,
                ..
            } => denial.inviting_deletion("spec.targetGroupARN"),
            BindingDenial::NotFound {
                location,
                without_hints,
                ..
            } => {
                let why = without_hints.map(|failure| failure.to_string());
                denial
                    .looked_in(&location)
                    .with(Detail::TaggingError, why.as_deref())
            }
            _ => denial,
        }
    }
}

impl BindingDenial {
    fn cause(&self) -> Cause {
        match self {
            Self::NoSpec | Self::NoSelector { .. } | Self::Conflict(..) => Cause::Invalid,
            Self::Unusable { .. } | Self::Contradicted { .. } => Cause::Unusable,
            Self::Foreign { .. } | Self::ForeignArn { .. } => Cause::Unusable,
            Self::NotFound { .. }
            | Self::NoSuchArn { .. }
            | Self::Misread { .. }
            | Self::OnlyForeign { .. } => Cause::NotFound,
            Self::Ambiguous { .. } => Cause::Ambiguous,
            Self::Occupied { .. } => Cause::Occupied,
            Self::OwnUnreadable { why, .. } if why.is_forbidden => Cause::AwsRefused,
            Self::OwnUnreadable { .. } => Cause::AwsUnavailable,
            Self::Retarget { .. } => Cause::Retarget,
            Self::Migration { .. } | Self::ScopeMayHaveChanged { .. } => Cause::Migration,
            Self::BeingRebound => Cause::Rebinding,
            Self::Policy { .. } => Cause::Policy,
        }
    }

    fn words(&self) -> String {
        match self {
            Self::NoSpec => format!(
                "the binding has no spec. Add spec.serviceRef, and name the target group with the annotation {}.",
                annotations::NAME
            ),
            Self::NoSelector { binding_api, origin, misspelling } => no_selector(*binding_api, *origin, misspelling.as_deref()),
            Self::Conflict(one, other) => {
                format!("the selectors disagree: {one}, but {other}. Remove one, or make both match the same group.")
            }
            Self::Unusable { arn, target_type } => format!(
                "target group {} in {} has target type {}, which cannot hold pods or nodes. \
                 Choose a group of type \"ip\" or \"instance\".",
                Quoted(arn.name()),
                arn.whereabouts(),
                Quoted(target_type)
            ),
            Self::Contradicted { arn, field, given, actual } => format!(
                "spec.{field} is {}, but target group {} in {} has {actual}. \
                 Leave the field out and arnhook fills it in, or choose another group.",
                Quoted(given),
                Quoted(arn.name()),
                arn.whereabouts()
            ),
            Self::NotFound { asked, location, near, unmatched, without_hints } => {
                let caveat = without_hints.as_ref().map(|failure| {
                    format!(
                        " The tagging API gave no hints ({failure}), so you may need to retry a few times if the \
                         target group was just retagged."
                    )
                });
                not_found(asked, location, near, unmatched) + &caveat.unwrap_or_default()
            }
            Self::NoSuchArn { group, location } => format!(
                "the ARN of {group} was not found in {location}, so its tags could not be checked. Check the ARN. If \
                 the group was created seconds ago, retry."
            ),
            Self::Misread { location, mistake } => {
                format!("no target group in {location} fits the annotation {}: {mistake}", annotations::TAGS)
            }
            Self::Foreign { arn, foreign } => format!(
                "target group {} in {} is another cluster's: it has {foreign}. Name this cluster's group, with \
                 placeholders if the name holds the scope's values, or check that this is the cluster you meant.",
                Quoted(arn.name()),
                arn.whereabouts()
            ),
            Self::ForeignArn { arn, foreign } => format!(
                "spec.targetGroupARN is that of target group {} in {}, which is another cluster's: it has {foreign}. If \
                 the binding comes from that cluster's backup, remove spec.targetGroupARN, and arnhook looks up \
                 spec.targetGroupName for this cluster.",
                Quoted(arn.name()),
                arn.whereabouts()
            ),
            Self::OnlyForeign { asked, arn, foreign } => format!(
                "{asked} was not found for this cluster in {}. {} carries those tags, but is another cluster's: it has \
                 {foreign}. Have Terraform create this cluster's group, or check that this is the cluster you meant.",
                arn.whereabouts(),
                Quoted(arn.name())
            ),
            Self::Ambiguous { asked, location, matches, in_service } => ambiguous(asked, location, matches, in_service),
            Self::Occupied { asked, arn, evicted, holds_instances, missing_tags } => {
                occupied(arn, evicted, *holds_instances, missing_tags) + helm_hint(asked)
            }
            Self::OwnUnreadable { arn, source, why } => own_unreadable(arn, source, why),
            Self::ScopeMayHaveChanged { from, to } => format!(
                "the binding holds {from}, but the name in spec.targetGroupARN now resolves to {to}, perhaps because arnhook's \
                 scope has changed. To keep the current target group, set that field to {}. To move to the new target \
                 group, rename the binding.",
                Quoted(from.name())
            ),
            Self::Migration { asked, from, to } => format!(
                "the binding holds {from}, but its first selector asks for {asked}, which in {} is {to}. Give a \
                 selector that matches the binding's current target group. To move the binding to another group, do \
                 that in a later change.",
                to.whereabouts()
            ),
            Self::BeingRebound => "the binding is being deleted, perhaps for arnhook to recreate it on a new target \
                 group, and this change would be lost. Nothing was changed; retry once the old binding is gone, \
                 which usually takes seconds."
                .to_owned(),
            Self::Retarget { binding_api, asked, from, to, is_by_tags, ineligible } => {
                let caution = is_by_tags.then_some(
                    " Before you move the binding, check the new target group's targets. The controller will \
                     deregister any that belong to another cluster.",
                );
                format!(
                    "the binding holds {from}, and this update asks for {asked}, which in {} is {to}.{} {}",
                    to.whereabouts(),
                    caution.unwrap_or_default(),
                    ways_to_move(*binding_api, from, ineligible.as_ref())
                )
            }
            Self::Policy { namespace, group, role, allowed_groups } => {
                let through = role.as_deref().map(|role| format!(" through role {}", Quoted(role))).unwrap_or_default();
                let next = match (allowed_groups.is_empty(), role) {
                    (true, Some(_)) => "No rule lets the namespace use that role".to_owned(),
                    (true, None) => "No rule covers that namespace".to_owned(),
                    (false, _) => format!("The namespace may bind {}", allowed_groups.join("; or ")),
                };
                format!(
                    "policy does not let namespace {} bind {group}{through}. {next}. \
                     Ask whoever runs arnhook for a rule if the namespace needs more access.",
                    Quoted(namespace)
                )
            }
        }
    }
}

fn no_selector(binding_api: BindingApi, origin: Origin, misspelling: Option<&str>) -> String {
    let hint = misspelling.unwrap_or(match binding_api {
        // Do not suggest that an old CRD dropped `spec.targetGroupName`, because a manifest file has not passed through
        // the API server.
        BindingApi::Controller if origin == Origin::Manifest => {
            "If a Kustomize overlay adds one of these, check the output of kustomize build instead."
        }
        BindingApi::Controller => {
            "If you set spec.targetGroupName: CRDs older than controller v2.11 drop that field."
        }
        BindingApi::AutoMode => "If you set spec.targetGroupName: EKS Auto Mode has no such field.",
    });
    format!(
        "the binding names no target group. Set the annotation {} or {}, or spec.targetGroupARN. {hint}",
        annotations::NAME,
        annotations::TAGS
    )
}

fn not_found(
    asked: &Selector,
    location: &AwsLocation,
    near: &Names,
    unmatched: &[String],
) -> String {
    let mut sentences = vec![format!("{} was not found in {location}.", asked.in_words())];
    if !unmatched.is_empty() {
        sentences.push(format!(
            "No group carries {}.",
            quoted_list(unmatched, "or")
        ));
    }
    let shown = &near.shown[..near.shown.len().min(MAX_SUGGESTIONS)];
    match asked {
        _ if shown.is_empty() => {}
        Selector::Name(_) => sentences.push(format!("Did you mean {}?", quoted_list(shown, "or"))),
        Selector::Tags(_) => sentences.push(format!("The closest: {}.", quoted_list(shown, "and"))),
    }
    if near.hidden > 0 {
        sentences.push(format!(
            "arnhook's policy hides {} similar target group(s) from this namespace.",
            near.hidden
        ));
    }
    sentences.push(match asked {
        Selector::Name(_) => "Check the name, account and region; a group made seconds ago may not show yet.".into(),
        Selector::Tags(_) => {
            "Check the tags, account and region; a group made seconds ago, or just retagged, may not show yet.".into()
        }
    });
    sentences.join(" ")
}

fn ambiguous(
    asked: &Selector,
    location: &AwsLocation,
    matches: &Names,
    in_service: &Names,
) -> String {
    let in_service = if in_service.count() == 0 {
        "none of them".to_owned()
    } else {
        in_service.in_words()
    };
    format!(
        "{} is ambiguous: {} groups in {location} carry those tags: {}. In service: {in_service}. Add a tag that tells \
         them apart, or, if one is replacing another, retry once the old one is gone.{}",
        asked.in_words(),
        matches.count(),
        matches.in_words(),
        helm_hint(asked)
    )
}

/// Returns a hint for a selector with one tag, because `helm --set` may have cut a longer selector at a comma.
fn helm_hint(asked: &Selector) -> &'static str {
    match asked {
        Selector::Tags(tags) if tags.tags().len() == 1 => {
            " If you gave more tags with helm --set, write each comma as \\, because Helm ends a value at a comma."
        }
        _ => "",
    }
}

fn occupied(
    arn: &GroupArn,
    evicted: &[String],
    holds_instances: bool,
    missing_tags: &[String],
) -> String {
    let (targets, are) = if evicted.len() == 1 {
        ("target", "is")
    } else {
        ("targets", "are")
    };
    let own = if holds_instances {
        "this cluster's Nodes"
    } else {
        "the endpoints of this binding's Service"
    };
    let take_over = match missing_tags {
        [] => "select it by name".to_owned(),
        missing => format!("tag it with {}", quoted_list(missing, "and")),
    };
    format!(
        "target group {} in {} is in use: it has {} healthy {targets} that {are} not among {own}, such as {}. The \
         controller would deregister them, which may take another cluster out of service. Create a target group for \
         this cluster, and give the two groups tags that tell them apart. Or, to take this group over, {take_over}. \
         Or, to share it, set spec.multiClusterTargetGroup: true on the bindings in both clusters.",
        Quoted(arn.name()),
        arn.whereabouts(),
        evicted.len(),
        evicted[..evicted.len().min(MAX_TARGETS_NAMED)].join(", ")
    )
}

fn own_unreadable(arn: &GroupArn, source: &OwnSource, why: &OwnUnreadable) -> String {
    let objects = match source {
        OwnSource::Service(_) => "EndpointSlices",
        OwnSource::Nodes => "Nodes",
    };
    let next = if why.is_forbidden {
        format!("Allow arnhook's ServiceAccount to list {objects}, as the chart does.")
    } else {
        "Nothing was changed, and a retry is safe.".to_owned()
    };
    format!(
        "target group {} in {} has healthy targets, and arnhook could not list the {objects} that show whether they \
         are this cluster's: {}. {next}",
        Quoted(arn.name()),
        arn.whereabouts(),
        why.cause
    )
}

fn ways_to_move(
    binding_api: BindingApi,
    from: &GroupArn,
    ineligible: Option<&Ineligible>,
) -> String {
    match (binding_api, ineligible) {
        (
            BindingApi::Controller,
            Some(why @ (Ineligible::ForeignFinalizer(_) | Ineligible::ControllerMade)),
        ) => {
            format!(
                "arnhook cannot rebind the binding: {why}. To move it, rename the binding, or delete it and apply again."
            )
        }
        (BindingApi::Controller, _) => format!(
            "To move it, rename the binding, or delete it and apply again, or turn on rebinding \
             (annotation {}: \"true\", a selector annotation, and arnhook's --rebind).",
            annotations::REBIND
        ),
        (BindingApi::AutoMode, _) => format!(
            "A binding cannot move, so add a second binding for the new group. Take care: on EKS Auto Mode, deleting \
             or renaming this binding also deletes target group {} in AWS.",
            Quoted(from.name())
        ),
    }
}
