//! Decides each binding's state from a search of the target groups. A state other than `Current` is confirmed by a
//! second read, and targets are read where a rebind depends on them.

use std::sync::Arc;

use futures::future::join_all;

use super::BindingSweeper;
use super::memory::TargetHistory;
use crate::aws::{BindingQuery, Search};
use crate::kinds::binding::Stored;
use crate::kinds::binding::occupancy::{Occupancy, OwnTargets};
use crate::kinds::binding::watching::state::{self, Finding, Inspection};
use crate::resources::elsewhere;
use crate::resources::target_group::{Group, GroupArn, Observation};
use crate::watch::inspector::Inspector;
use crate::watch::sweeper::Sink;

/// How many target groups have their targets read in one batch. Each takes an AWS call, so batches let the first
/// rebinds start before all have been read.
pub const TARGET_READS_AT_ONCE: usize = 40;
const MAX_TARGET_REREADS: usize = 3;

/// A binding that has both an ARN and a selector (a name or tags), and so can be looked up in AWS.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub binding: &'a Arc<Stored>,
    pub query: BindingQuery<'a>,
}

impl<'a> Subject<'a> {
    pub fn new(binding: &'a Arc<Stored>) -> Option<Self> {
        let query = BindingQuery {
            bound: binding.bound.as_ref()?,
            selector: binding.selector.as_ref()?,
            scope: &binding.scope,
        };
        Some(Self { binding, query })
    }
}

pub fn queries<'a>(subjects: &[Subject<'a>]) -> Vec<BindingQuery<'a>> {
    subjects.iter().map(|subject| subject.query).collect()
}

impl BindingSweeper {
    /// Decides and reports each binding's state. Returns `false` if some bindings were left for later, because reading
    /// their targets would have taken more than `max_target_reads` calls.
    pub(super) async fn find(
        &mut self,
        search: &mut Search,
        subjects: &[Subject<'_>],
        max_target_reads: usize,
        sink: &Sink<Self>,
    ) -> bool {
        if subjects.is_empty() {
            return true;
        }
        let mut doubtful = Vec::new();
        let mut due_for_rereading = Vec::new();
        let mut target_reads = 0;
        let observed = search
            .observe(&queries(subjects), self.context.deadline())
            .await;
        for (&subject, seen) in subjects.iter().zip(observed) {
            let binding = subject.binding;
            let seen = match seen {
                Ok(seen) => seen,
                Err(failure) => {
                    sink.found(binding, &Finding::Unknown(failure.to_string()));
                    continue;
                }
            };
            // If a binding can be rebound and its selector matches a second target group, do not call it `Current` yet.
            // Only that target group's targets can show whether it is another cluster's.
            if state::is_uncontested(&seen) || (state::is_current(&seen) && !self.rebinds(binding))
            {
                self.conclude(
                    binding,
                    Finding::Current,
                    seen,
                    TargetHistory::default(),
                    sink,
                );
                continue;
            }
            if seen.bound.is_none()
                && let Some(unknown) = self.if_elsewhere(search, subject.query.bound).await
            {
                sink.found(binding, &unknown);
                continue;
            }
            let finding = state::finding(subject.query.selector, &seen);
            let reads_targets =
                Inspection::of(binding, &finding, &seen, self.context.is_rebinding())
                    != Inspection::None;
            match self.memory.confirmed(binding, &seen) {
                Some(known) if !self.is_rebind_due(binding, &known.finding) => {
                    // Targets must be reread from time to time, because a listing of target groups does not show when
                    // they change.
                    let patience =
                        self.context.interval * if self.rebinds(binding) { 1 } else { 10 };
                    if reads_targets && known.at.elapsed() >= patience {
                        due_for_rereading.push((known.at, subject));
                    }
                    self.report(binding, &known.finding, false, sink);
                }
                _ => {
                    target_reads += usize::from(reads_targets);
                    doubtful.extend(
                        (!reads_targets || target_reads <= max_target_reads).then_some(subject),
                    );
                }
            }
        }
        due_for_rereading.sort_by_key(|(read_at, _)| *read_at);
        doubtful.extend(
            due_for_rereading
                .into_iter()
                .take(MAX_TARGET_REREADS)
                .map(|(_, subject)| subject),
        );
        // Returning `false` makes the caller check the remaining bindings at once. So return `true` after an AWS error,
        // or the failing AWS calls would be repeated without a pause.
        !self.confirm(search, &doubtful, sink).await || target_reads <= max_target_reads
    }

    /// Reads the bindings' target groups a second time, and reports the confirmed states. Returns `false` if a read
    /// failed.
    async fn confirm(
        &mut self,
        search: &mut Search,
        subjects: &[Subject<'_>],
        sink: &Sink<Self>,
    ) -> bool {
        if subjects.is_empty() {
            return true;
        }
        let mut confirmed = Vec::new();
        for (subject, seen) in subjects.iter().zip(
            search
                .confirm(&queries(subjects), self.context.deadline())
                .await,
        ) {
            match seen {
                Ok(seen) => confirmed.push((*subject, seen)),
                Err(failure) => {
                    self.memory.note_failure(subject.binding);
                    sink.found(subject.binding, &Finding::Unknown(failure.to_string()));
                }
            }
        }
        for some in confirmed.chunks(TARGET_READS_AT_ONCE) {
            let inspector = Inspector::new(self.context.client.clone(), self.context.deadline());
            let inspections = some
                .iter()
                .map(|(subject, seen)| self.inspect(&inspector, *subject, seen));
            for ((subject, seen), (finding, target_history)) in
                some.iter().zip(join_all(inspections).await)
            {
                self.conclude(subject.binding, finding, seen.clone(), target_history, sink);
            }
        }
        confirmed.len() == subjects.len()
    }

    async fn inspect(
        &self,
        inspector: &Inspector,
        subject: Subject<'_>,
        seen: &Observation,
    ) -> (Finding, TargetHistory) {
        let binding = subject.binding;
        let bound = seen.bound.as_ref().map(|group| &group.arn);
        let read = async |group: &Group, target_history: &mut TargetHistory| {
            let held_before = target_history
                .own_group
                .clone()
                .filter(|(arn, _)| *arn == group.arn);
            let own = OwnTargets::after(held_before.map(|(_, ids)| ids).unwrap_or_default());
            let groups = &self.account.target_groups;
            let occupancy = inspector
                .occupancy(groups, binding, bound, group, own)
                .await;
            match &occupancy {
                Occupancy::Own(ids) => {
                    target_history.own_group = Some((group.arn.clone(), ids.clone()))
                }
                Occupancy::Others(_) => target_history.is_contested = true,
                Occupancy::Empty | Occupancy::Unreadable(_) => {}
            }
            occupancy
        };
        let finding = state::finding(subject.query.selector, seen);
        let mut target_history = self.memory.target_history(binding);
        target_history.is_contested |= binding.is_contested;
        let finding = match (
            Inspection::of(binding, &finding, seen, self.context.is_rebinding()),
            finding,
        ) {
            (Inspection::Successor, Finding::Replaced(replacement)) => {
                let occupancy = read(&replacement.successor, &mut target_history).await;
                replacement.given(occupancy, target_history.is_contested)
            }
            (Inspection::SuccessorForAdvice, Finding::Replaced(mut replacement)) => {
                replacement.occupancy =
                    Some(read(&replacement.successor, &mut target_history).await);
                Finding::Replaced(replacement)
            }
            (Inspection::OtherMatches(others), finding) => {
                for other in others {
                    if !target_history.is_contested {
                        read(other, &mut target_history).await;
                    }
                }
                finding
            }
            (_, finding) => finding,
        };
        (finding, target_history)
    }

    /// Returns the state `Unknown`, unless the ARN `bound` is known to be in the AWS account and region that were
    /// searched. The ARN of any listed target group shows which account that is, which saves a call to STS.
    async fn if_elsewhere(&self, search: &Search, bound: &GroupArn) -> Option<Finding> {
        let aws = &self.context.aws;
        let in_that_account = match (search.groups().first(), &self.role) {
            (Some(group), _) => group.arn.as_str(),
            (None, Some(role)) => role.arn(),
            (None, None) => match aws.identity().await {
                Ok(identity) => identity,
                Err(failure) => {
                    return Some(Finding::Unknown(format!(
                        "could not tell which AWS account arnhook is searching: {failure}"
                    )));
                }
            },
        };
        elsewhere(bound.as_str(), Some(in_that_account), aws.region()).map(Finding::Unknown)
    }

    fn conclude(
        &mut self,
        binding: &Arc<Stored>,
        finding: Finding,
        seen: Observation,
        target_history: TargetHistory,
        sink: &Sink<Self>,
    ) {
        self.report(binding, &finding, true, sink);
        self.context.note_observation(&binding.uid, &seen);
        // Update the `arnhook.dev/contested` annotation, so that the next Lease holder also knows whether the selector
        // has matched another cluster's target group.
        let is_contested = target_history.is_contested && !state::is_uncontested(&seen);
        if let Some(rebinder) = self.context.rebinder()
            && is_contested != binding.is_contested
            && (!is_contested || self.rebinds(binding))
        {
            rebinder.set_contested(binding, is_contested);
        }
        self.memory.note(binding, finding, seen, target_history);
    }

    /// Reports the binding's state, and rebinds it if that is due. Only a result just read from AWS (`is_fresh`) starts
    /// a rebind.
    fn report(&self, binding: &Arc<Stored>, finding: &Finding, is_fresh: bool, sink: &Sink<Self>) {
        sink.found(binding, finding);
        if let (Some(rebinder), Finding::Replaced(replacement)) = (self.context.rebinder(), finding)
        {
            rebinder.consider(binding, replacement, is_fresh);
        }
    }

    /// Returns whether the binding would be rebound if a second read from AWS confirmed `finding` now.
    fn is_rebind_due(&self, binding: &Stored, finding: &Finding) -> bool {
        matches!((self.context.rebinder(), finding), (Some(rebinder), Finding::Replaced(new)) if rebinder.is_due(binding, new))
    }
}
