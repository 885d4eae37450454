//! One rebind: dry run, record, delete, wait, create, restore the managers, remove the record.
//!
//! After the record, each step is chosen from what is in the cluster, so it does not matter where
//! an earlier process stopped.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use kube::api::{
    DeleteParams, DynamicObject, Patch, PatchParams, PostParams, Preconditions, WatchEvent,
    WatchParams,
};
use kube::{Api, Client, ResourceExt};
use serde_json::json;
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep, timeout};

use super::managers;
use super::record::{Record, Records};
use crate::aws::Aws;
use crate::cluster::{self, ClusterError, call};
use crate::kinds::Kind;
use crate::kinds::binding::state::{BoundGroup, Replacement};
use crate::kinds::binding::{ARN_FIELD, BindingApi, REBIND_MANAGER, Stored};
use crate::metrics::Metrics;
use crate::policy::CurrentPolicy;
use crate::resources::AwsError;
use crate::resources::target_group::{Group, LookupError, Selector};
use crate::sync::lock;
use crate::watch::Watcher;
use crate::watch::events::{Events, Reason, Regarding};
use crate::watch::sweep::refused_role;

/// Longer than the API server works on a request, so no earlier delete can still go through after it.
const DELETE_MAY_LAND: Duration = Duration::from_mins(2);
const LOOKUP_TIME: Duration = Duration::from_secs(20);
const HISTORY_TIME: Duration = Duration::from_secs(3);
const SHORTEST_PAUSE: Duration = Duration::from_millis(100);
/// The group is empty from the moment the old binding goes, so that moment is looked for often.
const LONGEST_WAIT: Duration = Duration::from_millis(500);
const LONGEST_RETRY: Duration = Duration::from_secs(15);
const FINALIZER_PATIENCE: Duration = Duration::from_mins(2);
/// Upstream asks AWS for each create, and refuses most of a larger crowd. This many share our own calls.
const ADMISSIONS_AT_ONCE: usize = 20;

#[derive(Debug, thiserror::Error)]
pub enum RebindError {
    #[error("a dry run shows that the new binding would be refused: {0}")]
    WouldBeRefused(ClusterError),
    #[error("the bound group is in service, and the binding may not be moved off it")]
    StillInService,
    #[error("{0}")]
    RoleRefused(String),
    #[error("AWS could not say whether the bound group is in service: {0}")]
    Aws(#[from] AwsError),
    #[error("the rebind record could not be stored: {0}")]
    NotRecorded(ClusterError),
    #[error("the old binding could not be deleted: {0}")]
    NotDeleted(ClusterError),
    #[error("the old binding is gone, and the new one could not be created: {0}")]
    NotCreated(ClusterError),
    #[error("the old binding is still held by its finalizers; is the controller running?")]
    StillFinalizing,
    #[error(transparent)]
    Cluster(#[from] ClusterError),
}

enum Progress {
    Advanced,
    Finalizing,
    Rebound,
    /// There is nothing more to do, and no new binding.
    Ended,
}

/// What one process knows of a rebind beyond its record.
struct Job {
    record: Record,
    began: Instant,
    /// Whether the record holds the old binding as it was when it went.
    has_last_version: bool,
}

pub struct Steps {
    pub records: Records,
    pub metrics: Arc<Metrics>,
    client: Client,
    aws: Arc<Aws>,
    policy: CurrentPolicy,
    events: Events,
    /// Apart, so that a binding that is already gone never waits behind dry runs.
    dry_runs: Semaphore,
    creates: Semaphore,
}

impl Steps {
    pub fn new(watcher: &Watcher, events: Events) -> Self {
        Self {
            records: Records::new(&watcher.client, &watcher.namespace),
            metrics: watcher.metrics.clone(),
            client: watcher.client.clone(),
            aws: watcher.aws.clone(),
            policy: watcher.policy.clone(),
            events,
            dry_runs: Semaphore::new(ADMISSIONS_AT_ONCE),
            creates: Semaphore::new(ADMISSIONS_AT_ONCE),
        }
    }

    /// Makes sure again, and stores the record. Deletes nothing. `None` if the binding or its group has changed.
    pub async fn start(
        &self,
        judged: &Stored,
        replacement: &Replacement,
    ) -> Result<Option<Record>, RebindError> {
        let read = async || {
            let object = call(self.api(&judged.namespace).get_opt(&judged.name)).await?;
            let object =
                object.filter(|object| Stored::read(BindingApi::Upstream, object) == *judged);
            Ok::<_, ClusterError>(
                object.map(|object| Record::of(&object, Some(&replacement.successor.arn))),
            )
        };
        let Some(tried) = read().await? else {
            return Ok(None);
        };
        self.dry_run(&tried).await?;
        // The dry run can have waited its turn, and a listener can move back.
        if replacement.bound != BoundGroup::Gone {
            let may_be_in_service = replacement.bound == BoundGroup::InService;
            match self
                .check_safe_to_leave(judged, &tried, may_be_in_service)
                .await
            {
                Err(RebindError::StillInService) => return Ok(None),
                checked => checked?,
            }
        }
        // Upstream writes often to a binding whose group is gone, and each write would fail the delete.
        let Some(record) = read()
            .await?
            .filter(|record| record.replacement == tried.replacement)
        else {
            return Ok(None);
        };
        self.records
            .store(&record)
            .await
            .map_err(RebindError::NotRecorded)?;
        Ok(Some(record))
    }

    /// Works until the record is gone, and says whether there is a new binding. `is_new` says that no
    /// delete can have been sent for it yet.
    pub async fn finish(&self, record: Record, mut is_new: bool) -> bool {
        let mut job = Job {
            record,
            began: Instant::now(),
            has_last_version: false,
        };
        let (mut pause, mut reported) = (SHORTEST_PAUSE, None);
        loop {
            let step = if std::mem::take(&mut is_new) {
                self.delete(&job.record, true).await
            } else {
                self.step(&mut job).await
            };
            let (problem, longest) = match step {
                Ok(Progress::Advanced) => {
                    pause = SHORTEST_PAUSE;
                    continue;
                }
                Ok(Progress::Finalizing) => (
                    (job.began.elapsed() > FINALIZER_PATIENCE)
                        .then_some(RebindError::StillFinalizing),
                    LONGEST_WAIT,
                ),
                Ok(end @ (Progress::Rebound | Progress::Ended)) => {
                    self.remove(&job.record).await;
                    return matches!(end, Progress::Rebound);
                }
                Err(error) => (Some(error), LONGEST_RETRY),
            };
            if let Some(problem) = problem
                && reported.replace(std::mem::discriminant(&problem))
                    != Some(std::mem::discriminant(&problem))
            {
                let cancel = format!(
                    "Deleting the ConfigMap {} in arnhook's namespace cancels it",
                    job.record.config_map_name()
                );
                self.report_failure(
                    &job.record,
                    &format!("arnhook keeps trying. {cancel}. The cause: {problem}"),
                )
                .await;
            }
            sleep(pause.min(longest)).await;
            pause = (pause * 2).min(longest);
        }
    }

    async fn step(&self, job: &mut Job) -> Result<Progress, RebindError> {
        let record = &job.record;
        if !self.records.has(record).await? {
            tracing::info!(
                namespace = record.namespace,
                name = record.name,
                "a rebind ends, as its record is gone"
            );
            return Ok(Progress::Ended);
        }
        match call(self.api(&record.namespace).get_opt(&record.name)).await? {
            None => self.recreate(job).await,
            Some(live) if live.uid().as_ref() != Some(&record.uid) => {
                self.adopt(record, &live).await
            }
            Some(live) if live.metadata.deletion_timestamp.is_some() => {
                self.carry_over(&mut job.record, &live).await;
                Ok(Progress::Finalizing)
            }
            // Changed, so no delete of ours can succeed any more. The next look starts afresh.
            Some(live) if live.resource_version().as_ref() != Some(&record.resource_version) => {
                Ok(Progress::Ended)
            }
            Some(live) => {
                let binding = Stored::read(BindingApi::Upstream, &live);
                let checked = async {
                    self.dry_run(record).await?;
                    self.check_safe_to_leave(&binding, record, binding.is_retargeted)
                        .await
                };
                match checked.await {
                    Ok(()) => self.delete(record, false).await,
                    Err(error) if job.began.elapsed() < DELETE_MAY_LAND => Err(error),
                    Err(error) => self.give_up(record, &error).await,
                }
            }
        }
    }

    /// A group in service is only left if `may_be_in_service`, and then only for another in service.
    async fn check_safe_to_leave(
        &self,
        binding: &Stored,
        record: &Record,
        may_be_in_service: bool,
    ) -> Result<(), RebindError> {
        if let Some(refusal) = refused_role(binding, lock(&self.policy).as_deref()) {
            return Err(RebindError::RoleRefused(refusal));
        }
        let groups = &self.aws.account(binding.role()).target_groups;
        let deadline = Instant::now() + LOOKUP_TIME;
        let is_in_service = async |arn| match arn {
            Some(arn) => groups
                .get(&arn, deadline)
                .await
                .map(|group| group.is_some_and(|group| group.is_in_service())),
            None => Ok(false),
        };
        let is_safe = !is_in_service(binding.bound.clone()).await?
            || (may_be_in_service && is_in_service(record.new_arn()).await?);
        if is_safe {
            Ok(())
        } else {
            Err(RebindError::StillInService)
        }
    }

    async fn dry_run(&self, record: &Record) -> Result<(), RebindError> {
        let _turn = self.dry_runs.acquire().await;
        let params = PostParams {
            dry_run: true,
            field_manager: Some(REBIND_MANAGER.to_owned()),
        };
        match call(
            self.api(&record.namespace)
                .create(&params, &record.to_create()),
        )
        .await
        {
            // Every webhook runs before the API server notices that the name is taken.
            Err(error) if !error.is_already_exists() => Err(RebindError::WouldBeRefused(error)),
            _ => Ok(()),
        }
    }

    async fn delete(&self, record: &Record, is_first_try: bool) -> Result<Progress, RebindError> {
        let only = Preconditions {
            uid: Some(record.uid.clone()),
            resource_version: Some(record.resource_version.clone()),
        };
        let params = DeleteParams::default().preconditions(only);
        let Err(error) = call(self.api(&record.namespace).delete(&record.name, &params)).await
        else {
            return Ok(Progress::Advanced);
        };
        match error.code() {
            // Someone else changed it or is deleting it, and it is theirs.
            Some(404 | 409) if is_first_try => Ok(Progress::Ended),
            // Or an earlier try of ours went through after all.
            Some(404 | 409) => Ok(Progress::Advanced),
            Some(400 | 403 | 422) if is_first_try => {
                self.give_up(record, &RebindError::NotDeleted(error)).await
            }
            _ => Err(RebindError::NotDeleted(error)),
        }
    }

    /// Puts into the record what was changed on the old binding while it was terminating.
    async fn carry_over(&self, record: &mut Record, old: &DynamicObject) {
        let newer = Record::of(old, record.new_arn().as_ref());
        if newer.replacement != record.replacement {
            *record = newer;
            self.save(record).await;
        }
    }

    /// This process goes on from memory either way.
    async fn save(&self, record: &Record) {
        if let Err(error) = self.records.update(record).await {
            tracing::warn!(
                error = error.to_string(),
                "could not update a rebind record"
            );
        }
    }

    /// The old binding as it was when it went, from the API server's history of the last few minutes.
    async fn last_version(&self, record: &Record) -> Result<Option<DynamicObject>, ClusterError> {
        let (api, params) = (
            self.api(&record.namespace),
            WatchParams::default().fields(&format!("metadata.name={}", record.name)),
        );
        let mut history = pin!(call(api.watch(&params, &record.resource_version)).await?);
        let deletion = async {
            loop {
                match history.next().await? {
                    Ok(WatchEvent::Deleted(old)) => return Some(old),
                    Ok(WatchEvent::Error(_)) | Err(_) => return None,
                    Ok(_) => {}
                }
            }
        };
        let old = timeout(HISTORY_TIME, deletion).await.ok().flatten();
        Ok(old.filter(|old| old.uid().as_ref() == Some(&record.uid)))
    }

    async fn recreate(&self, job: &mut Job) -> Result<Progress, RebindError> {
        if !job.has_last_version {
            match self.last_version(&job.record).await {
                Ok(Some(old)) => self.carry_over(&mut job.record, &old).await,
                Err(error @ ClusterError::Unreachable(_)) => return Err(error.into()),
                // The history does not go back that far, and the record holds what was last seen.
                Ok(None) | Err(_) => {}
            }
            job.has_last_version = true;
        }
        let record = &mut job.record;
        let params = PostParams {
            dry_run: false,
            field_manager: Some(REBIND_MANAGER.to_owned()),
        };
        let created = {
            let _turn = self.creates.acquire().await;
            call(
                self.api(&record.namespace)
                    .create(&params, &record.to_create()),
            )
            .await
        };
        match created {
            Err(error) if namespace_is_gone(&error) => Ok(Progress::Ended),
            Err(error) if error.code() == Some(400) && self.choose_group_again(record).await => {
                Ok(Progress::Advanced)
            }
            Err(error) if !error.is_already_exists() => Err(RebindError::NotCreated(error)),
            _ => Ok(Progress::Advanced),
        }
    }

    /// Whether the tags have come to mean another group since the record was made.
    async fn choose_group_again(&self, record: &mut Record) -> bool {
        let binding = record.binding();
        let Some(selector @ Selector::Tags(_)) = &binding.selector else {
            return false;
        };
        if refused_role(&binding, lock(&self.policy).as_deref()).is_some() {
            return false;
        }
        let arn = match self
            .aws
            .account(binding.role())
            .target_groups
            .confirm(selector, Instant::now() + LOOKUP_TIME)
            .await
        {
            Ok(group) => Some(group.arn),
            Err(LookupError::Ambiguous(groups)) => {
                Group::sole_in_service(&groups).map(|group| group.arn.clone())
            }
            Err(_) => None,
        };
        let Some(arn) = arn.filter(|arn| record.new_arn().as_ref() != Some(arn)) else {
            return false;
        };
        record.set_new_arn(&arn);
        self.save(record).await;
        true
    }

    /// A new binding is there: ours, or one that a GitOps tool made first, which is as good.
    async fn adopt(&self, record: &Record, live: &DynamicObject) -> Result<Progress, RebindError> {
        if let Some(managers) = managers::restored(record, live) {
            let patch = json!({"metadata": {"resourceVersion": live.resource_version(), "managedFields": managers}});
            match call(self.api(&record.namespace).patch(
                &record.name,
                &PatchParams::default(),
                &Patch::Merge(patch),
            ))
            .await
            {
                // The controller has just added its finalizer.
                Err(error) if error.code() == Some(409) => return Ok(Progress::Advanced),
                // Someone has deleted the new binding, and it is not to come back.
                Err(error) if error.code() == Some(404) => return Ok(Progress::Ended),
                result => result?,
            };
        }
        let new_arn = live.data["spec"][ARN_FIELD].as_str().unwrap_or_default();
        let note = format!("Recreated on {new_arn}; it held {}.", record.old_arn);
        self.metrics.rebind("rebound");
        self.events
            .send(
                regarding(record, &live.uid().unwrap_or_default()),
                Reason::Rebound,
                &note,
            )
            .await;
        Ok(Progress::Rebound)
    }

    async fn give_up(&self, record: &Record, error: &RebindError) -> Result<Progress, RebindError> {
        self.report_failure(record, &format!("Nothing was deleted: {error}"))
            .await;
        Ok(Progress::Ended)
    }

    async fn report_failure(&self, record: &Record, note: &str) {
        self.metrics.rebind("failed");
        tracing::warn!(
            namespace = record.namespace,
            name = record.name,
            note,
            "a rebind is in trouble"
        );
        self.events
            .send(regarding(record, &record.uid), Reason::RebindFailed, note)
            .await;
    }

    /// Keeps at it, since a record left behind would bring back a binding that someone has deleted.
    async fn remove(&self, record: &Record) {
        while let Err(error) = self.records.remove(record).await {
            tracing::warn!(
                error = error.to_string(),
                "could not remove a rebind record; trying again"
            );
            sleep(LONGEST_RETRY).await;
        }
    }

    fn api(&self, namespace: &str) -> Api<DynamicObject> {
        cluster::bindings(&self.client, BindingApi::Upstream, Some(namespace))
    }
}

fn regarding<'a>(record: &'a Record, uid: &'a str) -> Regarding<'a> {
    Regarding {
        kind: Kind::Binding(BindingApi::Upstream),
        namespace: &record.namespace,
        name: &record.name,
        uid,
    }
}

fn namespace_is_gone(error: &ClusterError) -> bool {
    let ClusterError::Refused(status) = error else {
        return false;
    };
    status.details.as_ref().is_some_and(|details| {
        (status.code == 404 && details.kind == "namespaces")
            || details
                .causes
                .iter()
                .any(|cause| cause.reason == "NamespaceTerminating")
    })
}
