//! Builds the row that `arnhook status` shows for each object. The serialised rows are the output of `-o json`.

use std::collections::BTreeMap;

use k8s_openapi::jiff::Timestamp;
use serde::Serialize;

use crate::commands::shell::Shell;
use crate::commands::survey::{BindingCase, Event, GroupDetail, ReferenceCase, Survey};
use crate::commands::table::plain;
use crate::kinds::Kind;
use crate::kinds::binding::occupancy::Obstacle;
use crate::kinds::binding::watching::advice::{Advice, Cause};
use crate::kinds::binding::{BindingApi, SelectedBy};
use crate::kinds::next_step::NextStep;
use crate::kinds::reference::{Finding, Wanted};
use crate::kinds::state::State;
use crate::resources::load_balancer::name_in_arn;
use crate::verdict::Concern;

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
    selector: Option<String>,
    selected_by: SelectedBy,
    #[serde(flatten)]
    pub diagnosis: Diagnosis,
    pub bound_arn: Option<String>,
    pub current_arn: Option<String>,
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
    /// The domains or tags that select the certificates. It is `None` for a security group rule, which has no selector.
    pub selector: Option<String>,
    #[serde(flatten)]
    pub diagnosis: Diagnosis,
    pub held: Vec<String>,
    pub current: Option<Vec<String>>,
    #[serde(flatten)]
    pub detail: Option<Detail>,
    #[serde(skip)]
    pub uid: String,
}

#[derive(Serialize)]
pub struct Diagnosis {
    pub state: &'static str,
    /// When arnhook's watcher in the cluster found this state. It is set only if the command did not ask AWS itself.
    #[serde(rename = "watcherSweptAt", skip_serializing_if = "Option::is_none")]
    pub swept_at: Option<Timestamp>,
    /// The cause of the object's state, the recommended next step and its command, joined on one line.
    reason: Option<String>,
    #[serde(skip)]
    pub cause: Option<String>,
    #[serde(skip)]
    pub step: Option<StepRow>,
}

#[derive(Clone, Serialize)]
pub struct StepRow {
    pub text: String,
    /// The shell command that performs the recommended step, or an empty string if there is none.
    pub command: String,
}

/// The extra JSON fields that `status` prints for an object that the user named on the command line.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Detail {
    pub events: Vec<Event>,
    next_step: Option<StepRow>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Groups {
    pub groups: Vec<GroupRow>,
    /// How many target groups match the binding's selector. This can be more than the number of groups listed.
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
    /// Whether the binding can move to this target group without deregistering another workload's targets. It is `None`
    /// if the binding already uses the group, or if the answer is not known.
    pub free: Option<bool>,
    pub targets: Option<BTreeMap<String, usize>>,
    /// Why the binding cannot safely take this target group, or why the group's targets could not be read.
    pub note: Option<String>,
}

impl Report {
    pub fn new(survey: &Survey, shell: &Shell, in_full: bool) -> Self {
        let binding = |case| BindingRow::new(survey, shell, case, in_full);
        let reference = |case| ReferenceRow::new(survey, shell, case, in_full);
        Self {
            bindings: survey.bindings.iter().map(binding).collect(),
            references: survey.references.iter().map(reference).collect(),
        }
    }

    pub fn diagnoses(&self) -> impl Iterator<Item = &Diagnosis> {
        let of_bindings = self.bindings.iter().map(|row| &row.diagnosis);
        of_bindings.chain(self.references.iter().map(|row| &row.diagnosis))
    }
}

impl StepRow {
    /// Returns the recommended shell command on a line of its own. The line is never wrapped, so that it can be pasted.
    pub fn command_line(&self) -> String {
        if self.command.is_empty() {
            String::new()
        } else {
            format!("  {}\n", plain(&self.command))
        }
    }
}

impl Diagnosis {
    fn new(
        state: &'static str,
        swept_at: Option<Timestamp>,
        cause: Option<String>,
        step: Option<NextStep>,
        shell: &Shell,
    ) -> Self {
        let step = step.map(|NextStep { text, command }| StepRow {
            text,
            command: command
                .map(|command| shell.line(&command))
                .unwrap_or_default(),
        });
        let reason = cause.as_ref().map(|cause| match &step {
            Some(StepRow { text, command }) => {
                format!("{cause} {text} {command}").trim_end().to_owned()
            }
            None => cause.clone(),
        });
        Self {
            state,
            swept_at,
            reason,
            cause,
            step,
        }
    }

    pub fn is_current(&self) -> bool {
        self.state == State::Current.as_str()
    }

    fn detail(&self, survey: &Survey, kind: Kind, namespace: &str, name: &str) -> Detail {
        let events = Vec::from_iter(survey.events.on(kind, namespace, name).cloned());
        Detail {
            events: events[events.len().saturating_sub(MAX_EVENTS)..].to_vec(),
            next_step: self.step.clone(),
        }
    }
}

impl BindingRow {
    fn new(survey: &Survey, shell: &Shell, case: &BindingCase, in_full: bool) -> Self {
        let binding = &case.binding;
        let Advice { cause, action } = survey.situation(case).advice();
        let bound_arn = binding.bound.as_ref().map(ToString::to_string);
        let (state, current_arn) = match (&case.rebind, case.state) {
            (Some(rebind), _) => (
                REBINDING,
                rebind.record.new_arn().map(|arn| arn.to_string()),
            ),
            (None, state @ State::Current) => (state.as_str(), bound_arn.clone()),
            (None, state @ State::Replaced) => {
                (state.as_str(), cause.successor().map(|new| new.arn.clone()))
            }
            (None, state) => (state.as_str(), None),
        };
        let cause = (cause != Cause::Current || case.rebind.is_some()).then(|| cause.to_string());
        let mut step = action.next_step(binding);
        if let Some(step) = step
            .as_mut()
            .filter(|_| case.is_read_only && action.changes_binding())
        {
            step.text.insert_str(
                0,
                "Your user may not change this binding, so pass this on to someone who may. ",
            );
        }
        let diagnosis = Diagnosis::new(state, case.swept_at, cause, step, shell);
        let kind = Kind::Binding(binding.binding_api);
        Self {
            api_group: binding.binding_api.group(),
            namespace: binding.namespace.clone(),
            name: binding.name.clone(),
            selector: binding.selector.as_ref().map(ToString::to_string),
            selected_by: binding.selected_by,
            bound_arn,
            current_arn,
            warnings: case.warnings.iter().map(|(_, text)| text.clone()).collect(),
            warning_codes: case.warnings.iter().map(|(code, _)| *code).collect(),
            groups: in_full.then(|| Groups {
                groups: case.groups.iter().map(GroupRow::new).collect(),
                match_count: case.seen.as_ref().map(|seen| seen.match_count),
            }),
            detail: in_full
                .then(|| diagnosis.detail(survey, kind, &binding.namespace, &binding.name)),
            diagnosis,
            uid: binding.uid.clone(),
        }
    }

    pub fn shown_selector(&self) -> Option<String> {
        match self.selected_by {
            SelectedBy::Name | SelectedBy::Tags => self.selector.clone(),
            SelectedBy::Arn => Some("pasted ARN".to_owned()),
            SelectedBy::Controller => Some("controller's".to_owned()),
        }
    }

    /// Returns the binding's name. It adds the API group for Auto Mode, as the controller's API may have the same name.
    pub fn shown_name(&self) -> String {
        if self.api_group == BindingApi::Controller.group() {
            self.name.clone()
        } else {
            format!("{} ({})", self.name, self.api_group)
        }
    }
}

impl GroupRow {
    fn new(
        GroupDetail {
            group,
            candidate,
            is_match,
            targets,
        }: &GroupDetail,
    ) -> Self {
        let names = group
            .load_balancers
            .iter()
            .filter_map(|arn| name_in_arn(arn));
        let unread = targets
            .as_ref()
            .err()
            .map(|why| format!("has targets that could not be read: {why}"));
        let obstacle = candidate
            .as_ref()
            .and_then(|candidate| candidate.obstacle.as_ref());
        Self {
            arn: group.arn.to_string(),
            bound: candidate.is_none(),
            matches: *is_match,
            in_service: group.is_in_service(),
            load_balancers: names.map(str::to_owned).collect(),
            free: (candidate.is_some() && !matches!(obstacle, Some(Obstacle::Unreadable(_))))
                .then_some(obstacle.is_none()),
            targets: targets.clone().ok(),
            note: obstacle.map(ToString::to_string).or(unread),
        }
    }
}

impl ReferenceRow {
    fn new(survey: &Survey, shell: &Shell, case: &ReferenceCase, in_full: bool) -> Self {
        let ReferenceCase {
            reference,
            state,
            finding,
            swept_at,
        } = case;
        let step = reference.next_step(
            finding,
            survey.following,
            &survey.blind_spot(reference.home()),
        );
        let diagnosis = Diagnosis::new(
            state.as_str(),
            *swept_at,
            reference.cause(finding),
            step,
            shell,
        );
        Self {
            kind: reference.kind.name(),
            namespace: reference.namespace.clone(),
            name: reference.name.clone(),
            selector: match &reference.wanted {
                Ok(Wanted::Certificates(search)) => Some(search.query.to_string()),
                _ => None,
            },
            held: reference.held.clone(),
            current: match finding {
                Finding::Current | Finding::Outranked(_) => Some(reference.held.clone()),
                Finding::Deferred(deferral) => Some(deferral.arns.clone()),
                Finding::Replaced(current) => Some(current.clone()),
                Finding::Missing(_) | Finding::Unknown(_) => None,
            },
            detail: in_full.then(|| {
                diagnosis.detail(
                    survey,
                    reference.kind,
                    &reference.namespace,
                    &reference.name,
                )
            }),
            diagnosis,
            uid: reference.uid.clone(),
        }
    }
}
