//! Stores the records of unfinished rebinds in ConfigMaps in arnhook's namespace.
//!
//! Two replicas can both act as leader for a moment, for example after someone deletes the Lease. So each record names
//! the replica that holds it, and only that replica may change or remove it.

use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{DeleteParams, ListParams, ObjectMeta, PostParams, Preconditions};
use kube::{Api, Client, ResourceExt};

use super::record::Record;
use crate::cluster::{ClusterError, call, named};
use crate::resources::Scope;

const LABEL: &str = "arnhook.dev/rebind-record";
const HOLDER: &str = "arnhook.dev/holder";
const KEY: &str = "record.json";

fn config_map(record: &Record, holder: &str, version: Option<String>) -> kube::Result<ConfigMap> {
    let metadata = ObjectMeta {
        name: Some(record.config_map_name()),
        labels: Some([(LABEL.to_owned(), "true".to_owned())].into()),
        annotations: Some([(HOLDER.to_owned(), holder.to_owned())].into()),
        resource_version: version,
        ..ObjectMeta::default()
    };
    let text = serde_json::to_string(record).map_err(kube::Error::SerdeError)?;
    Ok(ConfigMap {
        metadata,
        data: Some([(KEY.to_owned(), text)].into()),
        ..ConfigMap::default()
    })
}

pub enum Holder {
    /// This replica holds the record. The value is the ConfigMap's `resourceVersion`, for use as a write precondition.
    Us(Option<String>),
    Another,
    /// The record's ConfigMap no longer exists.
    Nobody,
}

pub struct Records(Api<ConfigMap>);

impl Records {
    pub fn new(client: &Client, namespace: &str) -> Self {
        Self(Api::namespaced(client.clone(), namespace))
    }

    pub async fn store(&self, record: &Record, us: &str) -> Result<(), ClusterError> {
        let create = async {
            let stored = config_map(record, us, None)?;
            self.0.create(&PostParams::default(), &stored).await
        };
        call(create).await.map(drop)
    }

    /// Makes this replica the holder of a rebind's record. Fails with a 404 or a 409 if the record has been removed or
    /// changed since it was listed.
    pub async fn take_over(&self, record: &Record, us: &str) -> Result<(), ClusterError> {
        self.replace(record, us, record.listed_version.clone())
            .await
    }

    /// Writes the rebind's record to its ConfigMap. Does nothing unless this replica holds the record.
    pub async fn update(&self, record: &Record, us: &str) -> Result<(), ClusterError> {
        match self.holder(record, us).await? {
            Holder::Us(version) => self.replace(record, us, version).await,
            Holder::Another | Holder::Nobody => Ok(()),
        }
    }

    async fn replace(
        &self,
        record: &Record,
        us: &str,
        version: Option<String>,
    ) -> Result<(), ClusterError> {
        let replace = async {
            let stored = config_map(record, us, version)?;
            self.0
                .replace(&record.config_map_name(), &PostParams::default(), &stored)
                .await
        };
        call(replace).await.map(drop)
    }

    pub async fn holder(&self, record: &Record, us: &str) -> Result<Holder, ClusterError> {
        let listed = call(self.0.list_metadata(&named(&record.config_map_name()))).await?;
        Ok(match listed.items.first() {
            None => Holder::Nobody,
            Some(stored)
                if stored
                    .annotations()
                    .get(HOLDER)
                    .is_some_and(|holder| holder == us) =>
            {
                Holder::Us(stored.resource_version())
            }
            Some(_) => Holder::Another,
        })
    }

    /// Returns all rebind records, and the ConfigMap name and error for each record that cannot be parsed. An
    /// unreadable record is not deleted, because it may be the only copy of a binding.
    pub async fn list(
        &self,
        scope: &Scope,
    ) -> Result<(Vec<Record>, Vec<(String, String)>), ClusterError> {
        let mut records = Vec::new();
        let mut unreadable = Vec::new();
        for config_map in call(self.0.list(&ListParams::default().labels(LABEL))).await? {
            let text = config_map.data.as_ref().and_then(|data| data.get(KEY));
            match Record::parse(text.map_or("", String::as_str), scope) {
                Ok(mut record) => {
                    record.listed_version = config_map.resource_version();
                    records.push(record);
                }
                Err(error) => unreadable.push((config_map.name_any(), error)),
            }
        }
        Ok((records, unreadable))
    }

    /// Deletes the ConfigMap with the rebind's record. Does nothing unless this replica holds the record.
    pub async fn remove(&self, record: &Record, us: &str) -> Result<(), ClusterError> {
        let Holder::Us(resource_version) = self.holder(record, us).await? else {
            return Ok(());
        };
        let only = DeleteParams::default().preconditions(Preconditions {
            resource_version,
            uid: None,
        });
        match call(self.0.delete(&record.config_map_name(), &only)).await {
            Err(error) if error.code() != Some(404) => Err(error),
            _ => Ok(()),
        }
    }
}
