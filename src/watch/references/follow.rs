//! Switches an object to a new certificate or security group rule by making the webhook fill in the value again. After
//! a failure it backs off.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;

use kube::api::{Patch, PatchParams};
use serde_json::json;
use tokio::time::Instant;

use super::stored;
use crate::cluster::{self, ClusterError, call};
use crate::kinds::Kind;
use crate::kinds::annotations::FOLLOWED;
use crate::kinds::binding::Stored;
use crate::kinds::reference::Reference;
use crate::watch::context::Context;

const LONGEST_REST_IN_INTERVALS: u32 = 20;

#[derive(Debug, thiserror::Error)]
pub enum FollowError {
    #[error(
        "the API server refused arnhook's patch. Allow arnhook's service account to patch this object. The refusal: {0}"
    )]
    Refused(ClusterError),
    #[error(
        "setting the annotation {FOLLOWED} changed nothing, so the webhook was probably not called for this object. Run: arnhook doctor"
    )]
    Unchanged,
}

/// The last attempt to switch an object to a new certificate or security group rule.
pub struct Attempt {
    at: Instant,
    /// How many attempts in a row have failed.
    failures: u32,
    pub error: Option<FollowError>,
}

impl Attempt {
    /// Returns whether it is time to try switching the object again. The delay doubles with each failure. After a
    /// success it is longest, because an object that still looks outdated is only arnhook's lagging copy.
    pub fn is_due_again(&self, interval: Duration) -> bool {
        let intervals = match self.error {
            Some(_) => 2_u32.saturating_pow(self.failures),
            None => u32::MAX,
        };
        self.at.elapsed() > interval * intervals.min(LONGEST_REST_IN_INTERVALS)
    }

    pub async fn make(context: &Context, reference: &Reference, last: Option<&Self>) -> Self {
        let error = follow(context, reference).await.err();
        let Reference {
            kind,
            namespace,
            name,
            ..
        } = reference;
        match &error {
            None => tracing::info!(
                kind = kind.name(),
                namespace,
                name,
                "switched the object to its new certificate or security group rule"
            ),
            Some(error) => tracing::warn!(
                kind = kind.name(),
                namespace,
                name,
                error = error.to_string(),
                "could not switch the object to its new certificate or security group rule"
            ),
        }
        Self {
            at: Instant::now(),
            failures: last.map_or(0, |last| last.failures) + u32::from(error.is_some()),
            error,
        }
    }
}

/// Sets an annotation on the object, so that the webhook fills in the new value. If arnhook wrote the value directly,
/// it would become the field's manager, and the user's next server-side apply of that field would conflict.
async fn follow(context: &Context, reference: &Reference) -> Result<(), FollowError> {
    let Reference {
        kind,
        namespace,
        name,
        uid,
        ..
    } = reference;
    let patch =
        json!({"metadata": {"uid": uid, "annotations": {FOLLOWED: Timestamp::now().to_string()}}});
    let params = PatchParams {
        field_manager: Some(cluster::FIELD_MANAGER.to_owned()),
        ..PatchParams::default()
    };
    let api = cluster::objects(&context.client, *kind, Some(namespace));
    let patched = call(api.patch(name, &params, &Patch::Merge(patch)))
        .await
        .map_err(FollowError::Refused)?;
    let after = match *kind {
        Kind::Binding(api) => Stored::read(api, &patched, &context.scope)
            .networking
            .as_deref()
            .cloned(),
        Kind::WithCertificates(_) => stored::read(*kind, &patched, &context.scope),
    };
    if after.as_ref() == Some(reference) {
        Err(FollowError::Unchanged)
    } else {
        Ok(())
    }
}
