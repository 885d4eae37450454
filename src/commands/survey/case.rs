//! Holds what `status` and `rebind` have learned about each object, and derives the advice for the user from that.

use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;

use super::{GroupDetail, Survey, region_in};
use crate::kinds::binding::Stored;
use crate::kinds::binding::watching::advice::{Candidate, Cause, Progress, Situation, Unfinished};
use crate::kinds::next_step::BlindSpot;
use crate::kinds::reference::{self, Reference};
use crate::kinds::state::State;
use crate::resources::target_group::{GroupArn, Observation};
use crate::verdict::Concern;
use crate::watch::{Reason, Record};

pub struct BindingCase {
    pub binding: Arc<Stored>,
    pub state: State,
    pub cause: Cause,
    /// When arnhook's watcher in the cluster found this state. It is set only if the command did not ask AWS itself.
    pub swept_at: Option<Timestamp>,
    pub seen: Option<Observation>,
    pub rebind: Option<UnfinishedRebind>,
    pub warnings: Vec<(Concern, String)>,
    /// Whether the user is known to lack the right to patch the binding.
    pub is_read_only: bool,
    /// The bound and matching target groups. These and `candidates` are read only if the user named the binding.
    pub groups: Vec<GroupDetail>,
    pub candidates: Vec<Candidate>,
}

pub struct UnfinishedRebind {
    pub record: Record,
    /// Whether the binding that the rebind replaces still exists and is being deleted.
    pub is_terminating: bool,
}

pub struct ReferenceCase {
    pub reference: Arc<Reference>,
    pub state: State,
    pub finding: reference::Finding,
    pub swept_at: Option<Timestamp>,
}

impl BindingCase {
    pub(super) fn new(binding: Arc<Stored>, state: State, cause: Cause) -> Self {
        Self {
            binding,
            state,
            cause,
            swept_at: None,
            seen: None,
            rebind: None,
            warnings: Vec::new(),
            is_read_only: false,
            groups: Vec::new(),
            candidates: Vec::new(),
        }
    }

    pub(super) fn add_groups(&mut self, groups: Vec<GroupDetail>) {
        self.candidates = groups
            .iter()
            .filter_map(|detail| detail.candidate.clone())
            .collect();
        self.groups = groups;
        // Update the replacement target group with the details just read, because the earlier comparison with AWS does
        // not read the targets of a group that the binding selects by name.
        if let Cause::Replaced { successor, .. } = &mut self.cause
            && let Some(read) = self
                .candidates
                .iter()
                .find(|read| read.arn == successor.arn)
            && !self.binding.is_retargeted
        {
            successor.clone_from(read);
        }
    }
}

impl Survey {
    pub fn situation<'a>(&self, case: &'a BindingCase) -> Situation<'a> {
        let binding = &case.binding;
        let last = self.events.last_on_rebind(&binding.uid);
        let failure = last
            .filter(|event| event.is(Reason::RebindFailed))
            .map(|event| event.without_commands());
        let progress = match (&case.rebind, failure) {
            (
                Some(UnfinishedRebind {
                    record,
                    is_terminating,
                }),
                failure,
            ) => Some(Progress::Unfinished(Unfinished {
                record_namespace: self.install_namespace.clone(),
                record_name: record.config_map_name(),
                is_terminating: *is_terminating,
                failure,
            })),
            (None, Some(failure)) => Some(Progress::Failed(failure)),
            (None, None) => last.map(|event| Progress::Deferred(event.without_commands())),
        };
        let is_bound_and_unhealthy = |detail: &GroupDetail| {
            detail.candidate.is_none()
                && detail.group.is_in_service()
                && detail
                    .targets
                    .as_ref()
                    .is_ok_and(|counts| !counts.contains_key("healthy"))
        };
        Situation {
            progress,
            candidates: &case.candidates,
            concern: case.warnings.first().map(|(concern, _)| *concern),
            lacks_healthy_targets: case.groups.iter().any(is_bound_and_unhealthy),
            blind_spot: self.blind_spot(binding.bound.as_ref().map(GroupArn::as_str)),
            ..Situation::new(binding, case.cause.clone(), self.rebinding)
        }
    }

    /// Returns why the command may be unable to check an object that holds `arn`, such as an ARN in another region.
    pub fn blind_spot(&self, arn: Option<&str>) -> BlindSpot {
        let elsewhere = arn
            .and_then(region_in)
            .filter(|region| *region != self.region);
        let by_region = elsewhere.map(|region| BlindSpot::OtherRegion(region.to_owned()));
        self.not_asked.clone().or(by_region).unwrap_or_default()
    }
}
