//! Finds the warnings that `status` shows for an existing binding: about its deletion, its Service and the policy.

use std::collections::{BTreeSet, HashMap};

use futures::StreamExt;
use kube::api::ListParams;
use kube::{Client, ResourceExt};
use tokio::time::Instant;

use super::Server;
use super::objects::LiveBinding;
use crate::aws::{Asker, Aws};
use crate::cluster::{self, ClusterError};
use crate::commands::output::warn;
use crate::kinds::binding::service_fit::{Demand, ServiceSpec};
use crate::kinds::binding::{Binding, Inferred, View};
use crate::kinds::service::SERVICE;
use crate::kinds::{Kind, Origin, Phase, Request, Settings};
use crate::policy::{Policy, User};
use crate::resources::{AwsError, Facts};
use crate::settle::{Live, settle};
use crate::text::Quoted;
use crate::verdict::{Cause, Concern};

/// How many bindings are checked concurrently. It is low enough that the queue of AWS lookups does not overflow.
const BINDINGS_AT_ONCE: usize = 2000;

/// A binding's UID, with the code and text of a warning about that binding.
type Warning = (String, (Concern, String));

pub fn by_uid(warnings: impl Iterator<Item = Warning>) -> HashMap<String, Vec<(Concern, String)>> {
    let mut by_uid: HashMap<String, Vec<(Concern, String)>> = HashMap::new();
    warnings.for_each(|(uid, warning)| by_uid.entry(uid).or_default().push(warning));
    by_uid
}

/// Returns a warning for each binding that is being deleted. `bindings` excludes those that a rebind is deleting.
pub fn of_deletion(bindings: &[LiveBinding]) -> impl Iterator<Item = Warning> {
    const TEXT: &str = "the binding is being deleted, and arnhook will not create it again";
    let deleted = bindings.iter().filter(|live| live.stored.is_being_deleted);
    deleted.map(|live| {
        (
            live.stored.uid.clone(),
            (Concern::BeingDeleted, TEXT.to_owned()),
        )
    })
}

pub async fn of_services(client: &Client, bindings: &[LiveBinding]) -> Vec<Warning> {
    let services = match services(client, bindings).await {
        Ok(services) => services,
        Err(error) => {
            warn(&format!("the bindings' Services were not checked: {error}"));
            return Vec::new();
        }
    };
    let misfit = |LiveBinding { stored, json }: &LiveBinding| {
        let view = View::read(json);
        let binding = Binding::read(stored.binding_api, &view);
        let name = binding.service()?;
        let warning = match services.get(&(stored.namespace.clone(), name.to_owned())) {
            Some(spec) => Demand::of(&binding).misfit(
                name,
                spec.as_ref()?,
                binding.inferred(Inferred::TargetType),
            )?,
            None => (
                Concern::ServiceMissing,
                format!(
                    "Service {} does not exist, so the group gets no targets",
                    Quoted(name)
                ),
            ),
        };
        Some((stored.uid.clone(), warning))
    };
    bindings.iter().filter_map(misfit).collect()
}

/// Returns the bindings' Services that exist, by namespace and name. It makes one list request, as narrow as possible.
async fn services(
    client: &Client,
    bindings: &[LiveBinding],
) -> Result<HashMap<(String, String), Option<ServiceSpec>>, ClusterError> {
    let key = |LiveBinding { stored, .. }: &LiveBinding| {
        Some((stored.namespace.clone(), stored.service.clone()?))
    };
    let wanted = BTreeSet::from_iter(bindings.iter().filter_map(key));
    let Some(((namespace, name), (last_namespace, _))) = wanted.first().zip(wanted.last()) else {
        return Ok(HashMap::new());
    };
    let namespace = (namespace == last_namespace).then_some(namespace.as_str());
    let api = cluster::objects(client, Kind::WithCertificates(&SERVICE), namespace);
    let only = if wanted.len() == 1 {
        cluster::named(name)
    } else {
        ListParams::default()
    };
    let listed = cluster::list_where(&api, &only, |service| {
        let key = (service.namespace()?, service.name_any());
        wanted
            .contains(&key)
            .then(|| (key, ServiceSpec::read(&service.data["spec"])))
    });
    Ok(listed.await?.into_iter().collect())
}

/// Returns a warning for each binding that violates the policy. Rules on tags are skipped if `aws` is `None`.
pub async fn of_policy(
    policy: Option<&Policy>,
    server: &Server,
    bindings: &[LiveBinding],
    aws: Option<&Aws>,
    deadline: Instant,
) -> Vec<Warning> {
    if policy.is_none() {
        return Vec::new();
    }
    let settings = Settings {
        scope: server.scope.clone(),
        ..Settings::default()
    };
    let breach = async |LiveBinding { stored, json }: &LiveBinding| {
        // Skip bindings that the controller created, because the policy exempts the controller.
        let is_exempt = Binding::read(stored.binding_api, &View::read(json)).is_controller_made();
        let bound = stored.bound.as_ref().filter(|_| !is_exempt)?;
        let request = Request {
            origin: Origin::Stored,
            object: json,
            stored: None,
            group: None,
            namespace: &stored.namespace,
            user: User::nobody(),
            policy,
            settings: &settings,
        };
        let rules = |facts: &mut Facts| {
            Kind::Binding(stored.binding_api).verdict(Phase::Validate, &request, facts)
        };
        let facts = &mut Facts::default();
        // Skip rules on tags for a target group in another region, because this AWS client cannot read its tags.
        let verdict = match aws.filter(|aws| aws.region() == bound.region()) {
            Some(aws) => {
                let asker = Asker {
                    namespace: &stored.namespace,
                    deadline,
                    admission: None,
                };
                settle(facts, &mut Live { aws, asker }, rules).await.ok()?
            }
            None => rules(facts).ok()?,
        };
        // Give no policy warning if the target group was deleted, because `status` reports that binding as Missing.
        let mut tags = facts.group_tags.answered();
        if tags.any(|(_, tags)| matches!(tags, Err(AwsError::NotFound { .. }))) {
            return None;
        }
        let warning = match verdict.denial() {
            Some(denial) if denial.cause() == Cause::Policy => (
                Concern::Policy,
                format!(
                    "this binding would be denied if it were recreated, as {}",
                    denial.message()
                ),
            ),
            Some(denial) => (
                Concern::PolicyUnchecked,
                format!("policy was not checked: {}", denial.message()),
            ),
            None => (
                *verdict.concerns().first()?,
                verdict.warnings().first()?.clone(),
            ),
        };
        Some((stored.uid.clone(), warning))
    };
    let breaches = futures::stream::iter(bindings)
        .map(breach)
        .buffered(BINDINGS_AT_ONCE);
    breaches
        .collect::<Vec<Option<Warning>>>()
        .await
        .into_iter()
        .flatten()
        .collect()
}
