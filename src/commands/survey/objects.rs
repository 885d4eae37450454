//! Lists the Kubernetes objects that the user asked `status` or `rebind` about.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use futures::future::try_join_all;
use k8s_openapi::api::authorization::v1::{ResourceAttributes, SelfSubjectAccessReview};
use kube::api::{ListParams, PostParams};
use kube::{Api, Client};
use serde_json::value::RawValue;

use super::{Server, UnfinishedRebind};
use crate::cli::ObjectName;
use crate::cluster::{self, ClusterError, crds};
use crate::commands::outcome::Error;
use crate::commands::output::warn;
use crate::kinds::binding::{BindingApi, PLURAL, Stored};
use crate::kinds::reference::Reference;
use crate::kinds::view::to_json;
use crate::kinds::{DESCRIPTORS, Descriptor, Kind};
use crate::watch::{Record, Records, list_references};

pub struct Query {
    /// The namespace to list objects in, or `None` for all namespaces.
    pub namespace: Option<String>,
    pub names: Vec<ObjectName>,
    pub labels: Option<String>,
}

impl Query {
    pub fn is_by_name(&self) -> bool {
        !self.names.is_empty()
    }

    fn namespace_of<'a>(&'a self, name: &'a ObjectName) -> Option<&'a str> {
        name.namespace.as_deref().or(self.namespace.as_deref())
    }

    /// Returns the namespace and parameters of each list request that is needed to find the wanted objects of `kind`.
    fn lists(&self, kind: Kind) -> Vec<(Option<&str>, ListParams)> {
        if self.is_by_name() {
            let names = self.names.iter().filter(|name| name.may_be(kind));
            return names
                .map(|name| (self.namespace_of(name), cluster::named(&name.name)))
                .collect();
        }
        let only = ListParams {
            label_selector: self.labels.clone(),
            ..ListParams::default()
        };
        // Leave out cluster-scoped kinds if the user asked about a single namespace.
        let is_wanted = kind.is_namespaced() || self.namespace.is_none();
        Vec::from_iter(is_wanted.then_some((self.namespace.as_deref(), only)))
    }

    fn fits(&self, wanted: &ObjectName, kind: Kind, namespace: &str, name: &str) -> bool {
        wanted.may_be(kind)
            && wanted.name == name
            && (!kind.is_namespaced()
                || self
                    .namespace_of(wanted)
                    .is_none_or(|wanted| wanted == namespace))
    }

    fn may_cover(&self, record: &Record) -> bool {
        let kind = Kind::Binding(BindingApi::Controller);
        if self.is_by_name() {
            self.names
                .iter()
                .any(|wanted| self.fits(wanted, kind, &record.namespace, &record.name))
        } else {
            self.namespace
                .as_ref()
                .is_none_or(|namespace| *namespace == record.namespace)
        }
    }
}

pub struct LiveBinding {
    pub stored: Arc<Stored>,
    pub json: Box<RawValue>,
}

#[derive(Default)]
pub struct Objects {
    /// The bindings that exist in the cluster, except those that are being rebound.
    pub live: Vec<LiveBinding>,
    /// All bindings to report on: those of unfinished rebinds, taken from the rebind records, and then those in `live`.
    pub bindings: Vec<Arc<Stored>>,
    /// The unfinished rebinds, keyed by the UID of the binding that each replaces.
    pub rebinds: HashMap<String, UnfinishedRebind>,
    pub references: Vec<Arc<Reference>>,
    pub has_crd: bool,
}

impl Objects {
    pub async fn read(client: &Client, server: &Server, query: &Query) -> Result<Self, Error> {
        let (bindings, references, records) = tokio::join!(
            try_join_all(BindingApi::ALL.map(|api| bindings(client, server, query, api))),
            try_join_all(DESCRIPTORS.map(|kind| references(client, server, query, kind))),
            records(client, server)
        );
        let bindings = bindings?;
        let mut objects = Self {
            has_crd: bindings.iter().any(Option::is_some),
            live: bindings.into_iter().flatten().flatten().collect(),
            references: references?.concat(),
            ..Self::default()
        };
        // Remove duplicates, because two names on the command line can refer to the same object.
        let mut seen = HashSet::new();
        objects
            .live
            .retain(|live| seen.insert(live.stored.uid.clone()));
        objects
            .references
            .retain(|reference| seen.insert(reference.uid.clone()));
        for record in records.into_iter().filter(|record| query.may_cover(record)) {
            objects.add_rebind(client, query, record).await?;
        }
        for LiveBinding { stored, .. } in &objects.live {
            objects.bindings.push(stored.clone());
            objects.references.extend(stored.networking.clone());
        }
        match query
            .names
            .iter()
            .find(|wanted| !objects.has(query, wanted))
        {
            Some(wanted) => Err(not_found(query, wanted)),
            None => Ok(objects),
        }
    }

    async fn add_rebind(
        &mut self,
        client: &Client,
        query: &Query,
        record: Record,
    ) -> Result<(), ClusterError> {
        let binding = record.binding();
        let is_same = |live: &LiveBinding| {
            let live = &live.stored;
            (live.binding_api, &live.namespace, &live.name)
                == (binding.binding_api, &binding.namespace, &binding.name)
        };
        let live = self
            .live
            .iter()
            .position(is_same)
            .map(|index| self.live.remove(index));
        // Leave out a binding that exists but does not match the label selector. Keep a binding that a rebind has
        // deleted, because it has no labels to match and the user must see that it is gone.
        if live.is_none() && query.labels.is_some() {
            let api = cluster::bindings(client, binding.binding_api, Some(&binding.namespace));
            if !cluster::list_where(&api, &cluster::named(&binding.name), |_| Some(()))
                .await?
                .is_empty()
            {
                return Ok(());
            }
        }
        let is_terminating = live.is_some_and(|live| live.stored.is_being_deleted);
        self.rebinds.insert(
            binding.uid.clone(),
            UnfinishedRebind {
                record,
                is_terminating,
            },
        );
        self.bindings.push(Arc::new(binding));
        Ok(())
    }

    /// Returns the kind, namespace and name of each object that was found.
    pub fn names(&self) -> impl Iterator<Item = (Kind, &str, &str)> {
        let bindings = self.bindings.iter().map(|binding| {
            (
                Kind::Binding(binding.binding_api),
                &*binding.namespace,
                &*binding.name,
            )
        });
        bindings.chain(
            self.references
                .iter()
                .map(|reference| (reference.kind, &*reference.namespace, &*reference.name)),
        )
    }

    fn has(&self, query: &Query, wanted: &ObjectName) -> bool {
        self.names()
            .any(|(kind, namespace, name)| query.fits(wanted, kind, namespace, name))
    }
}

fn not_found(query: &Query, wanted: &ObjectName) -> Error {
    let searched = query
        .namespace_of(wanted)
        .map_or("any namespace".to_owned(), |namespace| {
            format!("namespace {namespace}")
        });
    let what = wanted
        .kind
        .unwrap_or("binding, and no object that asks for a certificate,");
    Error::NoSuchObject(format!(
        "arnhook knows no {what} named {} in {searched}; status -A lists them all",
        wanted.name
    ))
}

/// Lists the bindings in all namespaces, to see which target groups are in use. Returns an empty list if that fails.
pub async fn all_bindings(client: &Client, server: &Server) -> Vec<Arc<Stored>> {
    let api = cluster::bindings(client, BindingApi::Controller, None);
    let read = |object: &_| {
        Some(Arc::new(Stored::read(
            BindingApi::Controller,
            object,
            &server.scope,
        )))
    };
    cluster::list(&api, read).await.unwrap_or_default()
}

/// Whether RBAC forbids the user to patch a binding, according to a SelfSubjectAccessReview, which any user may create.
pub async fn is_read_only(client: &Client, binding: &Stored) -> bool {
    let attributes = ResourceAttributes {
        verb: Some("patch".to_owned()),
        group: Some(binding.binding_api.group().to_owned()),
        resource: Some(PLURAL.to_owned()),
        namespace: Some(binding.namespace.clone()),
        name: Some(binding.name.clone()),
        ..ResourceAttributes::default()
    };
    let mut review = SelfSubjectAccessReview::default();
    review.spec.resource_attributes = Some(attributes);
    let answer =
        cluster::call(Api::all(client.clone()).create(&PostParams::default(), &review)).await;
    answer.is_ok_and(|review| review.status.is_some_and(|status| !status.allowed))
}

/// Lists the bindings of one API group that `query` asks for. Returns `None` if the CRD is not installed.
async fn bindings(
    client: &Client,
    server: &Server,
    query: &Query,
    binding_api: BindingApi,
) -> Result<Option<Vec<LiveBinding>>, ClusterError> {
    let Some(kind) = crds::served(client, Kind::Binding(binding_api)).await? else {
        return Ok(None);
    };
    let mut found = Vec::new();
    for (namespace, only) in query.lists(kind) {
        let api = cluster::objects(client, kind, namespace);
        found.extend(
            cluster::list_where(&api, &only, |object| {
                Some(LiveBinding {
                    stored: Arc::new(Stored::read(binding_api, object, &server.scope)),
                    json: to_json(object),
                })
            })
            .await?,
        );
    }
    Ok(Some(found))
}

/// Lists the objects of `kind` that ask for certificates. If RBAC forbids that, it warns instead of failing.
async fn references(
    client: &Client,
    server: &Server,
    query: &Query,
    kind: &'static Descriptor,
) -> Result<Vec<Arc<Reference>>, ClusterError> {
    let mut found = Vec::new();
    for (namespace, only) in query.lists(Kind::WithCertificates(kind)) {
        match list_references(client, kind, namespace, &only, &server.scope).await {
            Err(error) if error.is_forbidden() => {
                if kind.is_namespaced || namespace.is_none() {
                    warn(&format!(
                        "the certificates of {} are not shown: {error}",
                        kind.plural
                    ));
                }
            }
            listed => found.extend(listed?),
        }
    }
    Ok(found)
}

/// Lists the records of unfinished rebinds. If they cannot be read, it warns instead of failing.
async fn records(client: &Client, server: &Server) -> Vec<Record> {
    let listed = Records::new(client, &server.namespace)
        .list(&server.scope)
        .await;
    let (records, unreadable) = listed.unwrap_or_else(|error| {
        warn(&format!(
            "unfinished rebinds are not shown, as their records could not be listed: {error}"
        ));
        Default::default()
    });
    for (config_map, error) in unreadable {
        warn(&format!(
            "the rebind record {}/{config_map} cannot be read: {error}",
            server.namespace
        ));
    }
    records
}
