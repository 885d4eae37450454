//! What is stored before a binding is deleted, so that any replica can finish the job.
//! `docs/rebinding.md` gives the format.

use k8s_openapi::api::core::v1::ConfigMap;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ManagedFieldsEntry;
use kube::api::{DeleteParams, DynamicObject, ListParams, ObjectMeta, PostParams};
use kube::{Api, Client, ResourceExt};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::binding::{ARN_FIELD, Inferred, NAME_FIELD, annotations};
use crate::cluster::{ClusterError, call};
use crate::target_group::Selector;

const VERSION: u32 = 1;
const LABEL: &str = "arnhook.dev/rebind-record";
const KEY: &str = "record.json";
/// Upstream's note of the targets that it registered in the old group.
const CHECKPOINT_PREFIX: &str = "elbv2.k8s.aws/checkpoint";

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    version: u32,
    pub namespace: String,
    pub name: String,
    /// With `resource_version`, the very object that may be deleted.
    pub uid: String,
    pub resource_version: String,
    pub old_arn: String,
    pub replacement: DynamicObject,
    pub managed_fields: Vec<ManagedFieldsEntry>,
}

impl Record {
    /// The replacement has a selector and no ARN. The webhook fills in the group as it is at the
    /// create, so a record is still good if the group is replaced once more meanwhile.
    pub fn of(old: &DynamicObject, selector: &Selector) -> Self {
        let mut spec = old.data["spec"].as_object().cloned().unwrap_or_default();
        let old_arn = spec.shift_remove(ARN_FIELD).as_ref().and_then(Value::as_str).unwrap_or_default().to_owned();
        spec.retain(|key, _| !Inferred::ALL.iter().any(|inferred| inferred.field() == key));
        let mut kept = old.annotations().clone();
        kept.retain(|key, _| !key.starts_with(CHECKPOINT_PREFIX));
        if let Selector::Name(name) = selector
            && !kept.contains_key(annotations::NAME)
            && spec.get(NAME_FIELD).and_then(Value::as_str).map(str::trim) != Some(name.as_str())
        {
            spec.insert(ARN_FIELD.to_owned(), name.as_str().into());
        }
        let metadata = ObjectMeta {
            name: old.metadata.name.clone(),
            namespace: old.metadata.namespace.clone(),
            labels: old.metadata.labels.clone(),
            annotations: Some(kept),
            owner_references: old.metadata.owner_references.clone(),
            ..ObjectMeta::default()
        };
        Self {
            version: VERSION,
            namespace: old.namespace().unwrap_or_default(),
            name: old.name_any(),
            uid: old.uid().unwrap_or_default(),
            resource_version: old.resource_version().unwrap_or_default(),
            old_arn,
            replacement: DynamicObject { types: old.types.clone(), metadata, data: serde_json::json!({"spec": spec}) },
            managed_fields: old.managed_fields().iter().filter(|entry| entry.subresource.is_none()).cloned().collect(),
        }
    }

    fn parse(text: &str) -> Result<Self, String> {
        let value: Value = serde_json::from_str(text).map_err(|error| error.to_string())?;
        if value["version"] != VERSION {
            return Err(format!("its version is {}, and this release reads {VERSION}", value["version"]));
        }
        serde_json::from_value(value).map_err(|error| error.to_string())
    }

    fn config_map_name(&self) -> String {
        format!("arnhook-rebind-{}", self.uid)
    }
}

pub struct Records(Api<ConfigMap>);

impl Records {
    pub fn new(client: &Client, namespace: &str) -> Self {
        Self(Api::namespaced(client.clone(), namespace))
    }

    pub async fn store(&self, record: &Record) -> Result<(), ClusterError> {
        let metadata = ObjectMeta {
            name: Some(record.config_map_name()),
            labels: Some([(LABEL.to_owned(), "true".to_owned())].into()),
            ..ObjectMeta::default()
        };
        let create = async {
            let text = serde_json::to_string(record).map_err(kube::Error::SerdeError)?;
            let config_map =
                ConfigMap { metadata, data: Some([(KEY.to_owned(), text)].into()), ..ConfigMap::default() };
            self.0.create(&PostParams::default(), &config_map).await
        };
        call(create).await.map(drop)
    }

    /// One that cannot be read is logged and left where it is: it may be all that remains of a binding.
    pub async fn list(&self) -> Result<Vec<Record>, ClusterError> {
        let read = |config_map: &ConfigMap| {
            let text = config_map.data.as_ref().and_then(|data| data.get(KEY));
            Record::parse(text.map_or("", String::as_str))
                .inspect_err(|error| {
                    tracing::error!(config_map = config_map.name_any(), error, "cannot read a rebind record")
                })
                .ok()
        };
        Ok(call(self.0.list(&ListParams::default().labels(LABEL))).await?.iter().filter_map(read).collect())
    }

    pub async fn remove(&self, record: &Record) -> Result<(), ClusterError> {
        match call(self.0.delete(&record.config_map_name(), &DeleteParams::default())).await {
            Err(error) if error.code() != Some(404) => Err(error),
            _ => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::target_group::GroupName;

    /// As released versions store it.
    fn format_1() -> Value {
        json!({
            "version": 1, "namespace": "shop", "name": "web", "uid": "u-1", "resourceVersion": "7", "oldArn": "arn:old",
            "replacement": {
                "apiVersion": "elbv2.k8s.aws/v1beta1", "kind": "TargetGroupBinding",
                "metadata": {"name": "web", "namespace": "shop", "labels": {"a": "b"}, "annotations": {"c": "d"}},
                "spec": {"serviceRef": {"name": "web", "port": 80}, "targetGroupARN": "web-prod"},
            },
            "managedFields": [{"manager": "helm", "operation": "Apply"}],
        })
    }

    #[test]
    fn format_1_opens_whole_and_a_later_one_is_refused() {
        assert_eq!(json!(Record::parse(&format_1().to_string()).unwrap()), format_1());
        assert!(Record::parse(r#"{"version": 2}"#).unwrap_err().contains("its version is 2"));
    }

    #[test]
    fn the_replacement_keeps_what_the_user_wrote_and_drops_what_was_about_the_old_group() {
        let old = json!({
            "apiVersion": "elbv2.k8s.aws/v1beta1", "kind": "TargetGroupBinding",
            "metadata": {
                "name": "web", "namespace": "shop", "uid": "u-1", "resourceVersion": "7", "labels": {"a": "b"},
                "annotations": {"c": "d", "elbv2.k8s.aws/checkpoint": "x", "elbv2.k8s.aws/checkpoint-timestamp": "1"},
                "finalizers": ["elbv2.k8s.aws/resources"],
                "managedFields": [{"manager": "helm", "operation": "Apply"}, {"manager": "c", "subresource": "status"}],
            },
            "spec": {"serviceRef": {"name": "web", "port": 80}, "targetGroupARN": "arn:old", "vpcID": "vpc-1", "targetType": "ip"},
            "status": {"observedGeneration": 1},
        });
        let selector = Selector::Name(GroupName::parse("web-prod").unwrap());
        assert_eq!(json!(Record::of(&serde_json::from_value(old).unwrap(), &selector)), format_1());
    }
}
