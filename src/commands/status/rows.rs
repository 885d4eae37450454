//! What `status` says of each object. Serialised, it is the output of `-o json`.

use std::collections::BTreeMap;

use serde::Serialize;

use super::Scene;
use super::next_step::{self, NextStep};
use crate::commands::survey::{BindingCase, Event, GroupDetail, ReferenceCase, UnfinishedRebind};
use crate::kinds::Kind;
use crate::kinds::binding::annotations::REBIND_TO;
use crate::kinds::binding::occupancy::Obstacle;
use crate::kinds::binding::rebind::{self, Action};
use crate::kinds::binding::state::{BoundGroup, Finding, Replacement, State};
use crate::kinds::binding::{BindingApi, Stored, advice};
use crate::kinds::reference::{self, Wanted};
use crate::resources::load_balancer::name_in_arn;
use crate::verdict::Concern;
use crate::watch::Reason;

const REBINDING: &str = "Rebinding";
const MAX_EVENTS: usize = 5;

#[derive(Serialize)]
pub struct Report {
    pub bindings: Vec<BindingRow>,
    pub references: Vec<ReferenceRow>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct BindingRow {
    api_group: &'static str,
    pub namespace: String,
    pub name: String,
    pub selector: Option<String>,
    pub state: &'static str,
    pub bound_arn: Option<String>,
    pub current_arn: Option<String>,
    pub reason: Option<String>,
    pub warnings: Vec<String>,
    warning_codes: Vec<Concern>,
    #[serde(flatten)]
    pub groups: Option<Groups>,
    #[serde(flatten)]
    pub detail: Option<Detail>,
    #[serde(skip)]
    pub uid: String,
}

#[derive(Serialize)]
pub struct ReferenceRow {
    pub kind: &'static str,
    pub namespace: String,
    pub name: String,
    /// `None` for a security group rule, which goes by the binding's group.
    pub selector: Option<String>,
    pub state: &'static str,
    pub held: Vec<String>,
    pub current: Option<Vec<String>>,
    pub reason: Option<String>,
    #[serde(flatten)]
    pub detail: Option<Detail>,
    #[serde(skip)]
    pub uid: String,
}

/// What only an object that was named gets.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Detail {
    /// The reason without its advice.
    #[serde(skip)]
    pub cause: Option<String>,
    /// What a rebind waits for.
    #[serde(skip)]
    pub rebind: Option<String>,
    pub events: Vec<Event>,
    pub next_step: Option<NextStep>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Groups {
    pub groups: Vec<GroupRow>,
    /// It can be more than are listed.
    pub match_count: Option<usize>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct GroupRow {
    pub arn: String,
    pub bound: bool,
    pub matches: bool,
    pub in_service: bool,
    pub load_balancers: Vec<String>,
    /// `None` for the bound group, and if that could not be told.
    pub free: Option<bool>,
    pub targets: Option<BTreeMap<String, usize>>,
    /// Why it is not free, or why its targets are not known.
    pub note: Option<String>,
}

impl Report {
    pub fn new(scene: &Scene<'_>, in_full: bool) -> Self {
        let survey = scene.survey;
        Self {
            bindings: survey
                .bindings
                .iter()
                .map(|case| BindingRow::new(scene, case, in_full))
                .collect(),
            references: survey
                .references
                .iter()
                .map(|case| ReferenceRow::new(scene, case, in_full))
                .collect(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.bindings.is_empty() && self.references.is_empty()
    }

    pub fn is_all_current(&self) -> bool {
        let states = self.bindings.iter().map(|row| row.state);
        let mut states = states.chain(self.references.iter().map(|row| row.state));
        states.all(|state| state == State::Current.as_str())
    }
}

impl BindingRow {
    fn new(scene: &Scene<'_>, case: &BindingCase, in_full: bool) -> Self {
        let BindingCase {
            binding, finding, ..
        } = case;
        let current = match (&case.rebind, finding) {
            (Some(rebind), _) => rebind.record.new_arn(),
            (None, Finding::Current) => binding.bound.clone(),
            (None, Finding::Replaced(replacement)) => Some(replacement.successor.arn.clone()),
            _ => None,
        };
        // Events give the bare annotation. The command checks the group first.
        let by_kubectl = format!("{} {REBIND_TO}=", binding.kubectl("annotate --overwrite"));
        let rebind = scene.shell.arnhook(
            &format!("rebind {}/{}", binding.namespace, binding.name),
            None,
        );
        let with_flags = |text: String| {
            let parts = text
                .split(&by_kubectl)
                .map(|part| scene.shell.with_kubectl_flags(part));
            Vec::from_iter(parts).join(&format!("{rebind} --to "))
        };
        let kind = Kind::Binding(binding.binding_api);
        Self {
            api_group: binding.binding_api.group(),
            namespace: binding.namespace.clone(),
            name: binding.name.clone(),
            selector: binding.selector.as_ref().map(ToString::to_string),
            state: if case.rebind.is_some() {
                REBINDING
            } else {
                finding.state().as_str()
            },
            bound_arn: binding.bound.as_ref().map(ToString::to_string),
            current_arn: current.map(|arn| arn.to_string()),
            reason: reason(scene, case).map(with_flags),
            warnings: case.warnings.iter().map(|(_, text)| text.clone()).collect(),
            warning_codes: case.warnings.iter().map(|(code, _)| *code).collect(),
            groups: in_full.then(|| Groups {
                groups: case.groups.iter().map(GroupRow::new).collect(),
                match_count: case.seen.as_ref().map(|seen| seen.match_count),
            }),
            detail: in_full.then(|| Detail {
                cause: cause(scene, case).map(with_flags),
                rebind: state_of_rebind(scene, case).map(with_flags),
                events: recent_events(scene, kind, &binding.namespace, &binding.name),
                next_step: next_step::for_binding(scene, case),
            }),
            uid: binding.uid.clone(),
        }
    }

    /// A cluster can have a binding of each API under one name.
    pub fn shown_name(&self) -> String {
        if self.api_group == BindingApi::Upstream.group() {
            self.name.clone()
        } else {
            format!("{} ({})", self.name, self.api_group)
        }
    }
}

fn reason(scene: &Scene<'_>, case: &BindingCase) -> Option<String> {
    let binding = &case.binding;
    let rebinds = scene.server.rebinds;
    Some(match (&case.rebind, &case.finding) {
        (Some(rebind), _) => unfinished(scene, rebind),
        _ if binding.is_being_deleted => return cause(scene, case),
        (None, Finding::Replaced(replacement)) => {
            let advice = match (
                rebind::action(binding, replacement, rebinds),
                watcher_on_rebind(scene, binding),
            ) {
                (Action::Refuse(why), _) => format!("It cannot be rebound: {why}."),
                (Action::Wait(hold), _) => advice::deferral(binding, replacement, &hold),
                (Action::RebindAtOnce | Action::RebindWithinLimit, Some(note)) => note,
                _ => advice::replaced(binding, replacement, rebinds),
            };
            format!("{} {advice}", replaced(replacement))
        }
        (None, Finding::NotFree(replacement, obstacle)) => {
            advice::not_free(binding, replacement, obstacle, rebinds)
        }
        (None, Finding::Ambiguous(rivals, _)) => {
            advice::several_in_service(binding, rivals.first(), rebinds)
        }
        (None, _) => return cause(scene, case),
    })
}

fn cause(scene: &Scene<'_>, case: &BindingCase) -> Option<String> {
    Some(match &case.finding {
        Finding::Current => return None,
        Finding::Replaced(replacement) => replaced(replacement),
        Finding::NotFree(replacement, obstacle) => {
            format!("{} The new group {obstacle}.", replaced(replacement))
        }
        Finding::Ambiguous(_, bound) => format!(
            "several target groups with those tags are in service, and {}.",
            standing(*bound)
        ),
        Finding::Missing(why) => why.clone(),
        Finding::Unknown(why) => with_last_report(scene, why, &case.binding.uid, false),
    })
}

fn replaced(
    Replacement {
        successor, bound, ..
    }: &Replacement,
) -> String {
    format!(
        "its selector now means {}, and {}.",
        advice::whereabouts(successor),
        standing(*bound)
    )
}

fn standing(bound: BoundGroup) -> &'static str {
    match bound {
        BoundGroup::Gone => "the bound group was deleted",
        BoundGroup::NotInService => "no load balancer forwards to the bound group",
        BoundGroup::InService => "the bound group still takes traffic",
    }
}

fn state_of_rebind(scene: &Scene<'_>, case: &BindingCase) -> Option<String> {
    let binding = &case.binding;
    let replacement = match (&case.rebind, &case.finding) {
        (Some(rebind), _) => return Some(unfinished(scene, rebind)),
        (None, Finding::Replaced(replacement)) if !binding.is_being_deleted => replacement,
        (None, _) => return None,
    };
    Some(
        match rebind::action(binding, replacement, scene.server.rebinds) {
            Action::Leave => format!(
                "not by itself, as {}",
                binding.eligibility.check(scene.server.rebinds).err()?
            ),
            Action::Refuse(why) => format!("refused, as {why}"),
            Action::Wait(hold) => format!("not yet: {hold}"),
            Action::RebindAtOnce | Action::RebindWithinLimit => watcher_on_rebind(scene, binding)
                .unwrap_or_else(|| "due now; the watcher has said nothing of it yet".to_owned()),
        },
    )
}

fn watcher_on_rebind(scene: &Scene<'_>, binding: &Stored) -> Option<String> {
    Some(
        scene
            .survey
            .events
            .last_on_rebind(&binding.uid)?
            .message
            .clone(),
    )
}

fn unfinished(
    scene: &Scene<'_>,
    UnfinishedRebind {
        record,
        is_terminating,
    }: &UnfinishedRebind,
) -> String {
    let failure = scene
        .survey
        .events
        .last_on_rebind(&record.uid)
        .filter(|event| event.is(Reason::RebindFailed));
    failure
        .map(|event| event.message.clone())
        .unwrap_or_else(|| {
            let stage = if *is_terminating {
                ", and waits for the controller's finalizer on the old binding"
            } else {
                ""
            };
            format!(
                "A rebind is under way{stage}. Deleting the ConfigMap {}/{} cancels it, and the binding then stays deleted if its deletion has begun.",
                scene.server.namespace,
                record.config_map_name()
            )
        })
}

fn with_last_report(scene: &Scene<'_>, why: &str, uid: &str, is_reference: bool) -> String {
    let sentence = why.trim_end_matches('.');
    match scene.survey.events.last_report(uid, is_reference) {
        Some(event) => format!(
            "{sentence}. The watcher reported {} {} ago: {}",
            event.reason,
            event.age(),
            event.message
        ),
        None if scene.survey.lacks_credentials => {
            format!("{sentence}. The watcher has reported nothing about it lately.")
        }
        None => why.to_owned(),
    }
}

fn recent_events(scene: &Scene<'_>, kind: Kind, namespace: &str, name: &str) -> Vec<Event> {
    let newest_first = scene.survey.events.on(kind, namespace, name).rev();
    let mut events = Vec::from_iter(newest_first.take(MAX_EVENTS).cloned());
    events.reverse();
    events
}

impl GroupRow {
    fn new(detail: &GroupDetail) -> Self {
        let GroupDetail {
            group,
            obstacle,
            targets,
            ..
        } = detail;
        let names = group
            .load_balancers
            .iter()
            .filter_map(|arn| name_in_arn(arn));
        let unread = targets
            .as_ref()
            .err()
            .map(|why| format!("has targets that could not be read: {why}"));
        Self {
            arn: group.arn.to_string(),
            bound: detail.is_bound,
            matches: detail.is_match,
            in_service: group.is_in_service(),
            load_balancers: names.map(str::to_owned).collect(),
            free: (!detail.is_bound && !matches!(obstacle, Some(Obstacle::Unreadable(_))))
                .then_some(obstacle.is_none()),
            targets: targets.clone().ok(),
            note: obstacle.as_ref().map(ToString::to_string).or(unread),
        }
    }
}

impl ReferenceRow {
    fn new(scene: &Scene<'_>, case: &ReferenceCase, in_full: bool) -> Self {
        use reference::Finding::{Current, Deferred, Missing, Outranked, Replaced, Unknown};
        let ReferenceCase { reference, finding } = case;
        let explain = |advice: &str| {
            let text = match finding {
                Unknown(why) => with_last_report(scene, why, &reference.uid, true),
                _ => reference.explain(finding, advice)?.replace(".  ", ". "),
            };
            Some(scene.shell.with_kubectl_flags(&text))
        };
        Self {
            kind: reference.kind.name(),
            namespace: reference.namespace.clone(),
            name: reference.name.clone(),
            selector: match &reference.wanted {
                Ok(Wanted::Certificates(search)) => Some(search.query.to_string()),
                _ => None,
            },
            state: finding.state().as_str(),
            held: reference.held.clone(),
            current: match finding {
                Current | Outranked(_) => Some(reference.held.clone()),
                Deferred(deferral) => Some(deferral.arns.clone()),
                Replaced(current) => Some(current.clone()),
                Missing(_) | Unknown(_) => None,
            },
            reason: explain(&reference.follow_advice()),
            detail: in_full.then(|| Detail {
                cause: explain(""),
                rebind: None,
                events: recent_events(scene, reference.kind, &reference.namespace, &reference.name),
                next_step: next_step::for_reference(scene, case),
            }),
            uid: reference.uid.clone(),
        }
    }
}
