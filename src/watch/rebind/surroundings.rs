//! Checks for signs that a binding deleted by a rebind should not be created again: its Service or namespace is gone,
//! or another binding has taken the new target group.

use k8s_openapi::api::events::v1::Event;
use kube::Api;
use kube::api::PostParams;
use tokio::time::Instant;

use super::job::Job;
use crate::cluster::{self, ClusterError, call};
use crate::kinds::binding::Stored;
use crate::sync::lock;

impl Job<'_> {
    pub(super) async fn read_service(&mut self) -> Result<(), ClusterError> {
        let is_gone = self.record.had_service && !self.shared.has_service(&self.record).await?;
        self.service_gone_at = is_gone.then(|| self.service_gone_at.unwrap_or_else(Instant::now));
        Ok(())
    }

    /// Returns whether the binding's namespace is gone or terminating. arnhook has no permission to read namespaces, so
    /// it dry-runs the creation of an empty Event. The API server checks the namespace before it validates the Event.
    pub(super) async fn has_lost_namespace(&self) -> bool {
        let events = Api::namespaced(self.shared.client.clone(), &self.record.namespace);
        let dry_run = PostParams {
            dry_run: true,
            field_manager: None,
        };
        call(events.create(&dry_run, &Event::default()))
            .await
            .is_err_and(|error| namespace_is_gone(&error))
    }

    /// Returns whether another binding already points to the new target group, and the two may not share it.
    pub(super) async fn is_group_taken(&self) -> Result<bool, ClusterError> {
        let (own, new_arn) = (self.record.binding(), self.record.new_arn());
        let has_taken_it = |other: &Stored| {
            new_arn
                .as_ref()
                .is_some_and(|arn| other.keeps_from(&own, arn))
        };
        let watched = lock(&self.shared.bindings)
            .iter()
            .find(|other| has_taken_it(other))
            .cloned();
        let Some(other) = watched else {
            return Ok(false);
        };
        // Confirm with the API server. The watch can lag, and a wrong answer would leave the binding deleted for good.
        let api = cluster::bindings(
            &self.shared.client,
            other.binding_api,
            Some(&other.namespace),
        );
        let live = call(api.get_opt(&other.name)).await?;
        Ok(live.is_some_and(|live| {
            has_taken_it(&Stored::read(other.binding_api, &live, &self.shared.scope))
        }))
    }
}

pub fn namespace_is_gone(error: &ClusterError) -> bool {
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
