//! The Kubernetes and AWS calls for each step of a rebind. A step only records what it saw, and never picks the next
//! step.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use kube::api::{
    DeleteParams, DynamicObject, ListParams, Patch, PatchParams, PostParams, Preconditions,
    WatchEvent, WatchParams,
};
use kube::{Api, ResourceExt};
use serde_json::{Value, json};
use tokio::time::{Instant, timeout};

use super::error::RebindError;
use super::job::Job;
use super::machine::{History, Live, NewGroup, Old, Storage};
use super::managers;
use super::records::Holder;
use super::shared::deadline;
use super::surroundings::namespace_is_gone;
use crate::aws::{Asker, TargetGroups};
use crate::cluster::{ClusterError, call};
use crate::kinds::binding::occupancy::OwnTargets;
use crate::kinds::binding::watching::rebind::Trigger;
use crate::kinds::binding::watching::state::BoundGroup;
use crate::kinds::binding::{BindingApi, Inferred, REBIND_MANAGER, Stored};
use crate::resources::target_group::{Group, GroupArn, LookupError, Selector};
use crate::sync::lock;
use crate::watch::inspector::Inspector;
use crate::watch::policy_checks::role_refusal;
use crate::watch::schedule::TICK;

const HISTORY_TIME: Duration = Duration::from_secs(3);

impl Job<'_> {
    pub(super) async fn take_over(&mut self) -> Result<(), RebindError> {
        match self
            .shared
            .records
            .take_over(&self.record, self.replica())
            .await
        {
            Ok(()) => self.seen.storage = Storage::Stored,
            // After a 404 or 409, read who holds the rebind's record. It may be this replica, if an earlier attempt to
            // take it over succeeded but the response was lost.
            Err(error) if is_overtaken(&error) => self.read_holder().await?,
            Err(error) => return Err(RebindError::NotRecorded(error)),
        }
        Ok(())
    }

    async fn read_holder(&mut self) -> Result<(), ClusterError> {
        self.seen.storage = match self
            .shared
            .records
            .holder(&self.record, self.replica())
            .await?
        {
            Holder::Us(_) => Storage::Stored,
            Holder::Another => Storage::TakenOver,
            Holder::Nobody => Storage::Removed,
        };
        Ok(())
    }

    pub(super) async fn read_binding(&mut self) -> Result<(), RebindError> {
        if self.seen.storage == Storage::Stored {
            self.read_holder().await?;
        }
        // List instead of get, because a list also returns the current `resourceVersion` to watch from later. The
        // binding's own version may be too old for a watch.
        let only = ListParams::default().fields(&self.field_selector());
        let mut listed = call(self.api().list(&only)).await?;
        // Read the Service after the binding, so that an uninstall, which deletes the Service first, is noticed. Read
        // it before the binding is copied into the record, because a retry after a failed read would otherwise miss
        // that the binding was edited.
        if self.seen.storage == Storage::Stored {
            self.read_service().await?;
        }
        let live = listed.items.pop();
        let binding = match &live {
            // Check whether the namespace is gone only after a failure, because a missing namespace makes the first
            // create fail anyway.
            None if self.has_failed && self.has_lost_namespace().await => Live::NamespaceGone,
            None => {
                self.seen.is_group_taken = self.is_group_taken().await?;
                Live::Absent
            }
            Some(new) if new.uid().as_ref() != Some(&self.record.uid) => {
                self.seen.was_recreated = true;
                Live::Recreated(Stored::read(BindingApi::Controller, new, &self.shared.scope).bound)
            }
            Some(old) => {
                self.record.history_from = listed.metadata.resource_version;
                self.take_in(old).await
            }
        };
        self.seen.saw(binding);
        self.live = live;
        Ok(())
    }

    /// Updates the rebind's record from the old binding, and returns how the two differed.
    async fn take_in(&mut self, old: &DynamicObject) -> Live {
        self.old_target_type = old.data["spec"][Inferred::TargetType.field()]
            .as_str()
            .map(str::to_owned);
        if old.metadata.deletion_timestamp.is_some() {
            self.carry_over(old).await;
            return Live::Terminating;
        }
        let binding = Stored::read(BindingApi::Controller, old, &self.shared.scope);
        let is_other_version =
            old.resource_version().as_ref() != Some(&self.record.resource_version);
        let has_other_request = binding.rebind_request != self.record.binding().rebind_request;
        // Work out from the binding whether a user asked for the rebind, because records from older releases do not
        // say.
        self.record.trigger = Trigger::of(&binding);
        Live::Old(Old {
            has_finalizer: !old.finalizers().is_empty(),
            is_other_version,
            is_edited: self.record.carry_over(old),
            has_other_request,
            is_ineligible: binding.eligibility.check_request(true).is_err(),
        })
    }

    pub(super) async fn read_bound_group(&mut self) -> Result<(), RebindError> {
        let group = match GroupArn::parse(&self.record.old_arn) {
            Some(arn) => self.groups()?.get(&arn, self.asker()).await?,
            None => None,
        };
        self.seen.saw_bound_group(BoundGroup::of(group.as_ref()));
        Ok(())
    }

    pub(super) async fn read_new_group(&mut self) -> Result<(), RebindError> {
        let group = match self.record.new_arn() {
            Some(arn) => self.groups()?.get(&arn, self.asker()).await?,
            None => None,
        };
        let matched = self.if_selected(group).await?;
        self.seen
            .saw_new_group(matched.map_or(NewGroup::NoMatch, NewGroup::Matches));
        Ok(())
    }

    /// Returns the target group if the binding's selector matches it and its tags do not assign it to another cluster.
    async fn if_selected(&self, group: Option<Group>) -> Result<Option<Group>, RebindError> {
        let Stored {
            selector, scope, ..
        } = self.record.binding();
        Ok(match (group, selector) {
            (Some(group), Some(Selector::Name(name))) if name.as_str() != group.name() => None,
            (Some(group), Some(Selector::Name(_))) if scope.is_empty() => Some(group),
            (Some(group), Some(selector)) => {
                let tags = match &group.tags {
                    Some(tags) => tags.clone(),
                    None => self.groups()?.tags(&group.arn, self.asker()).await?,
                };
                let is_match = match selector {
                    Selector::Name(_) => scope.admits(&tags),
                    Selector::Tags(wanted) => wanted.matches(&tags),
                };
                is_match.then_some(Group {
                    tags: Some(tags),
                    ..group
                })
            }
            _ => None,
        })
    }

    pub(super) async fn read_targets(&mut self, group: &Group) -> Result<(), RebindError> {
        let binding = self.record.binding();
        let groups = self.groups()?;
        let inspector = Inspector::new(self.shared.client.clone(), deadline());
        let own = OwnTargets::after(self.record.own_targets.clone());
        let occupancy = inspector
            .occupancy(&groups, &binding, binding.bound.as_ref(), group, own)
            .await;
        if self.record.note(&occupancy) {
            self.save().await;
        }
        self.seen.saw_occupancy(occupancy);
        Ok(())
    }

    pub(super) async fn dry_run(&mut self) -> Result<(), RebindError> {
        let _permit = self.shared.dry_runs.acquire().await;
        match self.post(true).await {
            // "Already exists" means that the dry run passed, because every webhook runs before the API server checks
            // the name.
            Err(error) if !error.is_already_exists() => {
                return Err(RebindError::WouldBeRefused(error));
            }
            _ => {}
        }
        self.seen.checks.at.dry_run = self.seen.now;
        Ok(())
    }

    pub(super) async fn store_record(&mut self) -> Result<(), RebindError> {
        let stored = self
            .shared
            .records
            .store(&self.record, self.replica())
            .await;
        if stored.as_ref().is_err_and(ClusterError::is_already_exists) {
            self.seen.storage = Storage::TakenOver;
            return Ok(());
        }
        if !stored.as_ref().is_err_and(is_definite) {
            self.seen.storage = Storage::Stored;
        }
        stored.map_err(RebindError::NotRecorded)
    }

    /// Removes the controller's finalizer from the old binding. The patch requires the `resourceVersion` that was read,
    /// so it cannot remove a finalizer that was added since.
    pub(super) async fn remove_finalizer(&mut self) -> Result<(), RebindError> {
        self.seen.finalizer_removals += 1;
        let patch = json!({"metadata": {"resourceVersion": self.record.resource_version, "finalizers": null}});
        // A failure to remove the finalizer is not reported, because an ordinary delete still works.
        if let Ok(bare) = self.patch(patch).await
            && bare.finalizers().is_empty()
        {
            self.record.resource_version = bare.resource_version().unwrap_or_default();
            self.seen.saw(Live::Old(Old::default()));
        }
        Ok(())
    }

    pub(super) async fn delete(&mut self) -> Result<(), RebindError> {
        let only = Preconditions {
            uid: Some(self.record.uid.clone()),
            resource_version: Some(self.record.resource_version.clone()),
        };
        let params = DeleteParams::default().preconditions(only);
        let sent = match call(self.api().delete(&self.record.name, &params)).await {
            Err(error) if is_overtaken(&error) => {
                self.seen.checks.lost_races.push(error);
                return Ok(());
            }
            Err(error) if is_definite(&error) => return Err(RebindError::NotDeleted(error)),
            sent => sent,
        };
        self.deleted_at = Some(Instant::now());
        // A Status in the response, instead of the object, means that this exact version was deleted at once. So the
        // old binding has no later changes to copy into the record.
        if sent.map_err(RebindError::NotDeleted)?.is_right() {
            self.seen.saw(Live::Absent);
            self.seen.history = History::Read;
        }
        Ok(())
    }

    /// Updates the record with the old binding's final state, by replaying a watch from the version that was last read.
    pub(super) async fn read_history(&mut self) -> Result<(), RebindError> {
        let api = self.api();
        let params = WatchParams::default().fields(&self.field_selector());
        let from = self
            .record
            .history_from
            .as_ref()
            .unwrap_or(&self.record.resource_version)
            .clone();
        let last_version = match call(api.watch(&params, &from)).await {
            Err(error @ ClusterError::Unreachable(_)) => return Err(error.into()),
            Err(_) => None,
            Ok(history) => {
                let mut history = pin!(history);
                let (mut deleted, mut patience) = (None, HISTORY_TIME);
                while let Ok(Some(Ok(event))) = timeout(patience, history.next()).await {
                    match event {
                        WatchEvent::Deleted(old) if deleted.is_none() => {
                            deleted = Some(old);
                            if !self.is_resumed {
                                break;
                            }
                            // Keep reading events, because a new binding may have been created and deleted while no
                            // replica ran the rebind. Wait only briefly, because a watch never signals that it has
                            // caught up.
                            patience = TICK;
                        }
                        WatchEvent::Deleted(_) => self.seen.was_recreated = true,
                        WatchEvent::Error(_) => break,
                        _ => {}
                    }
                }
                deleted
            }
        };
        self.seen.history =
            match last_version.filter(|old| old.uid().as_ref() == Some(&self.record.uid)) {
                Some(old) => {
                    self.carry_over(&old).await;
                    History::Read
                }
                None => History::Lost,
            };
        Ok(())
    }

    /// Chooses the new target group again, because the selector no longer matches the target group in the rebind's
    /// record.
    pub(super) async fn choose_group(&mut self) -> Result<(), RebindError> {
        let selector = self
            .record
            .binding()
            .selector
            .ok_or(RebindError::NothingToChoose)?;
        let chosen = match self.groups()?.confirm(&selector, self.asker()).await {
            Ok(group) => Some(group),
            Err(LookupError::Ambiguous(groups)) => Group::sole_in_service(&groups).cloned(),
            Err(LookupError::Failed(failure)) => return Err(failure.into()),
            Err(_) => None,
        };
        let group = self
            .if_selected(chosen)
            .await?
            .ok_or(RebindError::NothingToChoose)?;
        self.record.choose_again(&group.arn);
        self.seen.checks.occupancy = None;
        self.seen.saw_new_group(NewGroup::Matches(group));
        self.save().await;
        Ok(())
    }

    pub(super) async fn create(&mut self) -> Result<(), RebindError> {
        let _permit = self.create_permit.take();
        match self.post(false).await {
            Err(error) if namespace_is_gone(&error) => self.seen.saw(Live::NamespaceGone),
            Err(error) if error.is_already_exists() => self.seen.checks.lost_races.push(error),
            Err(error) => return Err(RebindError::NotCreated(error)),
            Ok(()) => self.seen.was_recreated = true,
        }
        Ok(())
    }

    pub(super) async fn restore_managers(&mut self) -> Result<(), RebindError> {
        if let Some(live) = &self.live
            && let Some(patch) = managers::restoring_patch(&self.record, live)
        {
            match self.patch(patch).await {
                // The patch lost a race: the controller has just added its finalizer, or someone has deleted the new
                // binding.
                Err(error) if is_overtaken(&error) => {
                    self.seen.checks.lost_races.push(error);
                    return Ok(());
                }
                patched => patched?,
            };
        }
        self.seen.has_restored_managers = true;
        Ok(())
    }

    async fn patch(&self, patch: Value) -> Result<DynamicObject, ClusterError> {
        let (params, patch) = (PatchParams::default(), Patch::Merge(patch));
        call(self.api().patch(&self.record.name, &params, &patch)).await
    }

    /// Copies into the rebind's record the changes that were made to the old binding while it was terminating.
    async fn carry_over(&mut self, old: &DynamicObject) {
        if self.record.carry_over(old) {
            self.save().await;
        }
    }

    /// Saves the rebind's record if it is already stored. A failure is only logged, as this process continues from
    /// memory.
    pub(super) async fn save(&self) {
        if self.seen.storage == Storage::Stored
            && let Err(error) = self
                .shared
                .records
                .update(&self.record, self.replica())
                .await
        {
            tracing::warn!(
                error = error.to_string(),
                "could not update a rebind record"
            );
        }
    }

    async fn post(&self, dry_run: bool) -> Result<(), ClusterError> {
        let params = PostParams {
            dry_run,
            field_manager: Some(REBIND_MANAGER.to_owned()),
        };
        call(self.api().create(&params, &self.record.to_create()))
            .await
            .map(drop)
    }

    pub(super) fn groups(&self) -> Result<Arc<TargetGroups>, RebindError> {
        let binding = self.record.binding();
        match role_refusal(
            &binding.namespace,
            binding.role(),
            lock(&self.shared.policy).as_deref(),
        ) {
            Some(refusal) => Err(RebindError::RoleRefused(refusal)),
            None => Ok(self
                .shared
                .aws
                .account(binding.role())
                .target_groups
                .clone()),
        }
    }

    pub(super) fn api(&self) -> Api<DynamicObject> {
        self.shared.api(&self.record.namespace)
    }

    pub(super) fn asker(&self) -> Asker<'_> {
        Asker {
            namespace: &self.record.namespace,
            deadline: deadline(),
            admission: None,
        }
    }

    fn replica(&self) -> &str {
        &self.shared.events.replica
    }

    fn field_selector(&self) -> String {
        format!("metadata.name={}", self.record.name)
    }
}

/// Returns whether a write failed because the object was deleted or changed (404 or 409).
fn is_overtaken(error: &ClusterError) -> bool {
    matches!(error.code(), Some(404 | 409))
}

/// Returns whether the error proves that the API server did not make the write (any 4xx status).
fn is_definite(error: &ClusterError) -> bool {
    matches!(error.code(), Some(400..500))
}
