//! Keeps the rebind records in ConfigMaps in arnhook's namespace.

use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{DeleteParams, ListParams, ObjectMeta, PostParams};
use kube::{Api, Client, ResourceExt};

use super::record::Record;
use crate::cluster::{ClusterError, call};
use crate::resources::Scope;

const LABEL: &str = "arnhook.dev/rebind-record";
const KEY: &str = "record.json";

fn config_map(record: &Record) -> kube::Result<ConfigMap> {
    let metadata = ObjectMeta {
        name: Some(record.config_map_name()),
        labels: Some([(LABEL.to_owned(), "true".to_owned())].into()),
        ..ObjectMeta::default()
    };
    let text = serde_json::to_string(record).map_err(kube::Error::SerdeError)?;
    Ok(ConfigMap {
        metadata,
        data: Some([(KEY.to_owned(), text)].into()),
        ..ConfigMap::default()
    })
}

pub struct Records(Api<ConfigMap>);

impl Records {
    pub fn new(client: &Client, namespace: &str) -> Self {
        Self(Api::namespaced(client.clone(), namespace))
    }

    pub async fn store(&self, record: &Record) -> Result<(), ClusterError> {
        call(async {
            self.0
                .create(&PostParams::default(), &config_map(record)?)
                .await
        })
        .await
        .map(drop)
    }

    /// Fails if the record has been deleted, which cancels the rebind.
    pub async fn update(&self, record: &Record) -> Result<(), ClusterError> {
        let name = record.config_map_name();
        call(async {
            self.0
                .replace(&name, &PostParams::default(), &config_map(record)?)
                .await
        })
        .await
        .map(drop)
    }

    pub async fn has(&self, record: &Record) -> Result<bool, ClusterError> {
        let only =
            ListParams::default().fields(&format!("metadata.name={}", record.config_map_name()));
        Ok(!call(self.0.list_metadata(&only)).await?.items.is_empty())
    }

    /// The records, and the name and fault of each that cannot be read. Such a one is left where it
    /// is: it may be all that remains of a binding.
    pub async fn list(
        &self,
        scope: &Scope,
    ) -> Result<(Vec<Record>, Vec<(String, String)>), ClusterError> {
        let mut records = Vec::new();
        let mut unreadable = Vec::new();
        for config_map in call(self.0.list(&ListParams::default().labels(LABEL))).await? {
            let text = config_map.data.as_ref().and_then(|data| data.get(KEY));
            match Record::parse(text.map_or("", String::as_str), scope) {
                Ok(record) => records.push(record),
                Err(error) => unreadable.push((config_map.name_any(), error)),
            }
        }
        Ok((records, unreadable))
    }

    pub async fn remove(&self, record: &Record) -> Result<(), ClusterError> {
        match call(
            self.0
                .delete(&record.config_map_name(), &DeleteParams::default()),
        )
        .await
        {
            Err(error) if error.code() != Some(404) => Err(error),
            _ => Ok(()),
        }
    }
}
