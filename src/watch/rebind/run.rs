//! Runs one rebind. It asks `machine` for each step, and reports progress in Events on the binding.

use std::mem::discriminant;
use std::sync::Arc;
use std::time::Duration;

use kube::ResourceExt;
use tokio::time::{Instant, sleep};

use super::error::RebindError;
use super::job::{Job, LONGEST_RETRY, Progress};
use super::machine::{self, Checks, History, Live, NewGroup, Outcome, Step, Storage};
use super::record::Record;
use crate::cluster;
use crate::kinds::Kind;
use crate::kinds::binding::service_fit::Demand;
use crate::kinds::binding::watching::advice;
use crate::kinds::binding::{Binding, BindingApi, Inferred, View};
use crate::kinds::view::to_json;
use crate::watch::events::{Reason, Regarding};
use crate::watch::policy_checks::may_name;
use crate::watch::schedule::TICK;

impl Job<'_> {
    /// Runs the rebind to its end, and returns whether the binding now exists again with a new target group.
    pub async fn run(mut self, on: impl Fn(Progress)) -> bool {
        loop {
            self.seen.since_delete = self.deleted_at.map(|at| at.elapsed());
            self.seen.without_service = self.service_gone_at.map(|at| at.elapsed());
            self.seen.waited = self.wait.began.elapsed();
            self.seen.has_rule_permit = self.rule_permit.is_some();
            self.seen.has_create_permit = self.create_permit.is_some();
            self.seen.checks_age = self.checked_at.elapsed();
            let step = machine::next_step(&self.record, &self.seen);
            self.seen.now += 1;
            let taken = match step {
                Step::TakeOver => self.take_over().await,
                Step::ReadBinding => self.read_binding().await,
                Step::ReadBoundGroup => self.read_bound_group().await,
                Step::ReadNewGroup => self.read_new_group().await,
                Step::ReadTargets(group) => self.read_targets(&group).await,
                Step::ReadCoverage(group) => {
                    let coverage = self.read_coverage(&group).await;
                    self.seen.saw_coverage(coverage);
                    Ok(())
                }
                Step::Hold(reasons) => {
                    on(Progress::Held);
                    self.hold(&reasons).await;
                    Ok(())
                }
                Step::Wait(awaited) => {
                    if self.wait_for(awaited).await {
                        on(Progress::Waiting);
                    }
                    Ok(())
                }
                Step::AwaitService => {
                    self.rest(TICK).await;
                    self.forget_checks();
                    Ok(())
                }
                Step::StartAfresh => {
                    self.forget_checks();
                    // Save the latest `resourceVersion` in the record, so that another replica can still start a watch
                    // from it.
                    self.save().await;
                    Ok(())
                }
                Step::TakeCreatePermit => {
                    self.create_permit = self.shared.creates.acquire().await.ok();
                    Ok(())
                }
                Step::AwaitReconcile => {
                    self.await_reconcile().await;
                    Ok(())
                }
                Step::DryRun => self.dry_run().await,
                Step::StoreRecord => self.store_record().await.inspect(|()| on(Progress::Stored)),
                Step::RemoveFinalizer => self.remove_finalizer().await,
                Step::Delete => self.delete().await,
                Step::ReadHistory => self.read_history().await,
                Step::ChooseGroup => self.choose_group().await,
                Step::Create => self.create().await,
                Step::RestoreManagers => self.restore_managers().await,
                Step::AwaitFinalizer { is_overdue } => {
                    self.await_finalizer(is_overdue).await;
                    Ok(())
                }
                Step::Retry(why) => {
                    // Report a failure only from the second one on. The first may only mean that the target group was
                    // replaced again, which the retry will find out.
                    if std::mem::replace(&mut self.has_failed, true) {
                        self.report_trouble(&why).await;
                    }
                    self.rest(LONGEST_RETRY).await;
                    self.forget_checks();
                    Ok(())
                }
                Step::End(outcome) => {
                    self.create_permit = None;
                    self.rule_permit = None;
                    return self.end(outcome).await;
                }
            };
            self.seen.checks.failure = taken.err();
        }
    }

    async fn await_finalizer(&mut self, is_overdue: bool) {
        if is_overdue {
            self.report_trouble(&RebindError::StillFinalizing).await;
        }
        // Poll often, because the new target group gets no targets until the old binding is gone and the new one is
        // created.
        self.rest(TICK).await;
    }

    fn forget_checks(&mut self) {
        self.seen.checks = Checks::default();
        self.checked_at = Instant::now();
    }

    async fn rest(&mut self, longest: Duration) {
        self.create_permit = None;
        self.rule_permit = None;
        sleep(self.pause.min(longest)).await;
        self.pause = (self.pause * 2).min(longest);
    }

    async fn end(&self, outcome: Outcome) -> bool {
        let record = &self.record;
        let shared = self.shared;
        match &outcome {
            Outcome::Rebound(arn) => {
                let caveat = if self.seen.history == History::Lost {
                    " The API server no longer had the old binding's final changes, so any label or annotation set just \
                     before its deletion is lost."
                } else {
                    ""
                };
                shared.metrics.rebind("rebound");
                let misfit = self
                    .misfit()
                    .await
                    .map(|why| format!(" The new binding cannot serve traffic yet: {why}."));
                let note = format!(
                    "Recreated on {arn}; the binding's previous target group was {}.{}{caveat}",
                    record.old_arn,
                    misfit.unwrap_or_default()
                );
                self.send(Reason::Rebound, &note).await;
            }
            Outcome::RecreatedWithoutArn => {
                self.report_failure(
                    "Someone else created the new binding first, and it has no ARN. Run arnhook doctor to see why no \
                     webhook filled it in, and then see docs/guides/troubleshooting.md#a-binding-with-no-arn.",
                )
                .await;
            }
            Outcome::Overtaken => tracing::info!(
                namespace = record.namespace,
                name = record.name,
                "a rebind ends early, because the binding, its target groups or the rebind record changed"
            ),
            Outcome::Unwanted(why) => {
                let note = format!(
                    "The rebind has ended {why}. arnhook has not created the binding again. If you still want it, apply its manifest."
                );
                self.send(Reason::RebindEnded, &note).await;
            }
            Outcome::GaveUp(why) => {
                shared
                    .give_up(&Arc::new(record.binding()), &self.explain(why))
                    .await
            }
        }
        // Retry until the record is removed. A leftover record would bring back a binding that someone has deleted.
        while self.seen.storage == Storage::Stored
            && let Err(error) = shared.records.remove(record, &shared.events.replica).await
        {
            tracing::warn!(
                error = error.to_string(),
                "could not remove a rebind record; trying again"
            );
            sleep(LONGEST_RETRY).await;
        }
        matches!(outcome, Outcome::Rebound(_))
    }

    /// Returns why the Service cannot work with the new binding, if the rebind has changed the `targetType`.
    async fn misfit(&self) -> Option<String> {
        let json = to_json(self.live.as_ref()?);
        let view = View::read(&json);
        let binding = Binding::read(BindingApi::Controller, &view);
        let target_type = binding.inferred(Inferred::TargetType);
        let name = binding
            .service()
            .filter(|_| target_type != self.old_target_type.as_deref())?;
        let service = cluster::service(&self.shared.client, &self.record.namespace, name)
            .await
            .ok()??;
        Some(Demand::of(&binding).misfit(name, &service, target_type)?.1)
    }

    /// Reports an error that the rebind will retry. Repeats of the same kind of error count once in the metrics, and
    /// only renew the Event.
    async fn report_trouble(&mut self, why: &RebindError) {
        let repeated = self.reported.filter(|(kind, _)| *kind == discriminant(why));
        if repeated.is_some_and(|(_, at)| at.elapsed() < self.shared.events.renewal) {
            return;
        }
        self.reported = Some((discriminant(why), Instant::now()));
        let fate = match self.seen.binding {
            Some(Live::Old(_)) => "the old binding then stays",
            Some(Live::Recreated(_)) => "leaves the new binding as it is",
            Some(Live::Terminating | Live::Absent | Live::NamespaceGone) => {
                "the binding then stays deleted"
            }
            None => "the binding is not created again if it is already deleted",
        };
        let note = format!(
            "arnhook keeps trying to rebind. Deleting the ConfigMap {} in arnhook's namespace cancels the rebind, and {fate}. The cause: {}",
            self.record.config_map_name(),
            self.explain(why)
        );
        match repeated {
            Some(_) => self.send(Reason::RebindFailed, &note).await,
            None => self.report_failure(&note).await,
        }
    }

    fn explain(&self, why: &RebindError) -> String {
        let Some(NewGroup::Matches(group)) = &self.seen.checks.new_group else {
            return why.to_string();
        };
        let tells_of_group = matches!(
            why,
            RebindError::NotFree(_) | RebindError::Contradicted(_) | RebindError::NewNotInService
        );
        if tells_of_group && !may_name(&self.shared.policy, &self.record.binding(), group) {
            return advice::Cause::ReplacedByHiddenGroup.to_string();
        }
        let RebindError::NotFree(obstacle) = why else {
            return why.to_string();
        };
        let cause = format!(
            "the selector now matches {}, which {obstacle}.",
            advice::describe(group)
        );
        if self.seen.binding != Some(Live::Absent) {
            return cause;
        }
        format!(
            "the old binding is gone, and {cause} If that target group is for this binding, apply the binding's manifest \
             with spec.targetGroupARN: {}",
            group.arn
        )
    }

    async fn report_failure(&self, note: &str) {
        let Record {
            namespace, name, ..
        } = &self.record;
        self.shared.metrics.rebind("failed");
        tracing::warn!(namespace, name, note, "a rebind has run into an error");
        self.send(Reason::RebindFailed, note).await;
    }

    /// Sends an Event about the rebind. It goes to the new binding once the rebind is over. Until then it goes to the
    /// old binding, where `arnhook status` reads it.
    async fn send(&self, reason: Reason, note: &str) {
        let new = self
            .live
            .as_ref()
            .filter(|_| self.seen.has_restored_managers);
        let uid = new.and_then(ResourceExt::uid);
        let regarding = Regarding {
            kind: Kind::Binding(BindingApi::Controller),
            namespace: &self.record.namespace,
            name: &self.record.name,
            uid: uid.as_ref().unwrap_or(&self.record.uid),
        };
        self.shared.events.send(regarding, reason, note).await;
    }
}
