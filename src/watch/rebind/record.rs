//! The record that a rebind stores before it deletes a binding, so that any replica can finish the rebind.
//! `docs/reference/rebinding.md` gives the format.

use std::collections::BTreeSet;
use std::mem::replace;
use std::ops::Not;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ManagedFieldsEntry;
use kube::ResourceExt;
use kube::api::{DynamicObject, ObjectMeta};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::kinds::binding::occupancy::Occupancy;
use crate::kinds::binding::watching::rebind::Trigger;
use crate::kinds::binding::{ARN_FIELD, BindingApi, Inferred, NAME_FIELD, Stored, annotations};
use crate::resources::Scope;
use crate::resources::target_group::{GroupArn, Selector};

const VERSION: u32 = 1;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    version: u32,
    pub namespace: String,
    pub name: String,
    /// The old binding's UID. Together with `resource_version`, it identifies the exact object that may be deleted.
    pub uid: String,
    pub resource_version: String,
    pub old_arn: String,
    /// The ARN of the target group that the binding is moving to. Records from older releases do not have it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    new_arn: Option<String>,
    #[serde(
        rename = "mandate",
        default,
        skip_serializing_if = "Trigger::is_automatic"
    )]
    pub trigger: Trigger,
    /// Whether the new target group is known to be meant for this binding: it has held the binding's own targets, or a
    /// user chose it by changing the selector.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub cleared: bool,
    /// The IDs of the binding's own targets that were seen in the new target group. Records from older releases have
    /// none.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub own_targets: BTreeSet<String>,
    /// Whether the rebind has found a candidate target group that held only targets that are not the binding's. If so,
    /// the new binding gets the `arnhook.dev/contested` annotation.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub contested: bool,
    /// Whether the binding's Service existed when the rebind began.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub had_service: bool,
    /// The old binding's `vpcID`. It is stored separately, because the manifest for the new binding leaves it out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    vpc_id: Option<String>,
    /// The list `resourceVersion` at which the old binding was last read. A watch from there shows all later changes to
    /// it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub history_from: Option<String>,
    pub replacement: DynamicObject,
    pub managed_fields: Vec<ManagedFieldsEntry>,
    /// The `resourceVersion` of the ConfigMap that this record was read from, if any.
    #[serde(skip)]
    pub(super) listed_version: Option<String>,
    /// The tags that identify this cluster's AWS resources, as configured in the process that reads the record.
    #[serde(skip)]
    scope: Scope,
}

impl Record {
    /// Builds the record for rebinding `old` to `new_arn`. Its manifest for the new binding has a selector and no ARN.
    /// Fields such as `targetType` are kept only if the user set them. At the create, the webhooks fill in the rest.
    pub fn of(old: &DynamicObject, new_arn: &GroupArn, scope: &Scope) -> Self {
        Self {
            new_arn: Some(new_arn.to_string()),
            cleared: Stored::read(BindingApi::Controller, old, scope)
                .retargeted_to
                .as_ref()
                == Some(new_arn),
            ..Self::without_group(old, scope)
        }
    }

    fn without_group(old: &DynamicObject, scope: &Scope) -> Self {
        let binding = Stored::read(BindingApi::Controller, old, scope);
        let trigger = Trigger::of(&binding);
        let mut spec = old.data["spec"].as_object().cloned().unwrap_or_default();
        let old_arn = spec
            .shift_remove(ARN_FIELD)
            .as_ref()
            .and_then(Value::as_str)
            .unwrap_or_default()
            .to_owned();
        spec.retain(|key, _| !Inferred::ALL.iter().any(|inferred| inferred.field() == key));
        spec.extend(
            binding
                .manifest_fields
                .into_iter()
                .map(|(field, value)| (field.field().to_owned(), value.into())),
        );
        let mut kept = old.annotations().clone();
        kept.retain(|key, _| {
            !annotations::CHECKPOINT.contains(&key.as_str())
                && ![annotations::RETARGET, annotations::REBIND_TO].contains(&key.as_str())
        });
        let placeholders = scope.placeholders(&binding.namespace);
        let name_field = spec
            .get(NAME_FIELD)
            .and_then(Value::as_str)
            .and_then(|text| placeholders.expand(text.trim()).ok());
        if let Some(Selector::Name(name)) = &binding.selector
            && !kept.contains_key(annotations::NAME)
            && name_field.as_deref() != Some(name.as_str())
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
            new_arn: None,
            trigger,
            cleared: false,
            own_targets: BTreeSet::new(),
            contested: false,
            had_service: false,
            vpc_id: binding.vpc_id,
            history_from: None,
            listed_version: None,
            scope: scope.clone(),
            replacement: DynamicObject {
                types: old.types.clone(),
                metadata,
                data: serde_json::json!({"spec": spec}),
            },
            managed_fields: old
                .managed_fields()
                .iter()
                .filter(|entry| entry.subresource.is_none())
                .cloned()
                .collect(),
        }
    }

    pub fn new_arn(&self) -> Option<GroupArn> {
        GroupArn::parse(self.new_arn.as_deref()?)
    }

    pub fn has_rule(&self) -> bool {
        self.replacement.data["spec"]["networking"]["ingress"][0].is_object()
    }

    /// Updates the record from a later version of the old binding. Returns whether that changes the binding to be
    /// created.
    pub fn carry_over(&mut self, old: &DynamicObject) -> bool {
        let newer = Self::without_group(old, &self.scope);
        self.resource_version = newer.resource_version;
        self.managed_fields = newer.managed_fields;
        let is_changed = newer.replacement != self.replacement;
        self.replacement = newer.replacement;
        is_changed
    }

    /// Points the record at another target group. The rebind then counts as automatic, because a user who asked for the
    /// first target group did not ask for this one.
    pub fn choose_again(&mut self, arn: &GroupArn) {
        self.new_arn = Some(arn.to_string());
        self.trigger = Trigger::Replacement;
        self.cleared = false;
        self.own_targets.clear();
    }

    /// Records whose targets the new target group holds, and returns whether the record changed.
    pub fn note(&mut self, occupancy: &Occupancy) -> bool {
        match occupancy {
            Occupancy::Own(ids) => {
                self.cleared = true;
                replace(&mut self.own_targets, ids.clone()) != *ids
            }
            Occupancy::Others(_) => !replace(&mut self.contested, true),
            Occupancy::Empty | Occupancy::Unreadable(_) => false,
        }
    }

    /// Returns whether the rebind must check the new target group for another cluster's targets. If the record says
    /// that the check passed but lacks the target IDs, the check cannot be repeated and is skipped.
    pub fn needs_free_group(&self) -> bool {
        let is_waived = self.trigger == Trigger::Request
            || self.binding().is_shared
            || (self.cleared && self.own_targets.is_empty());
        !is_waived
    }

    /// Returns the old binding, rebuilt from the fields that the rebind's record holds.
    pub fn binding(&self) -> Stored {
        let binding = Stored::read(BindingApi::Controller, &self.replacement, &self.scope);
        Stored {
            uid: self.uid.clone(),
            bound: GroupArn::parse(&self.old_arn),
            vpc_id: self.vpc_id.clone(),
            is_contested: self.contested || binding.is_contested,
            rebind_request: self
                .new_arn
                .clone()
                .filter(|_| self.trigger == Trigger::Request),
            manifest_fields: Inferred::ALL
                .into_iter()
                .filter_map(|field| {
                    Some((
                        field,
                        self.replacement.data["spec"][field.field()]
                            .as_str()?
                            .to_owned(),
                    ))
                })
                .collect(),
            ..binding
        }
    }

    /// Returns the new binding to create, with the exact ARN that was checked. With only a selector, it could resolve
    /// to another target group by now, or get no ARN if the webhook is not called.
    pub fn to_create(&self) -> DynamicObject {
        let mut object = self.replacement.clone();
        if self.contested {
            object
                .annotations_mut()
                .insert(annotations::CONTESTED.to_owned(), "true".to_owned());
        }
        let spec = object.data.get_mut("spec").and_then(Value::as_object_mut);
        if let (Some(spec), Some(arn)) = (spec, &self.new_arn) {
            spec.insert(ARN_FIELD.to_owned(), arn.as_str().into());
        }
        object
    }

    pub(super) fn parse(text: &str, scope: &Scope) -> Result<Self, String> {
        let value: Value = serde_json::from_str(text).map_err(|error| error.to_string())?;
        if value["version"] != VERSION {
            return Err(format!(
                "its version is {}, and this release of arnhook reads only rebind records of version {VERSION}",
                value["version"]
            ));
        }
        let record = serde_json::from_value(value).map_err(|error| error.to_string())?;
        Ok(Self {
            scope: scope.clone(),
            ..record
        })
    }

    pub fn config_map_name(&self) -> String {
        format!("arnhook-rebind-{}", self.uid)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Returns a rebind record in the format that released versions store.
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
        assert_eq!(
            json!(Record::parse(&format_1().to_string(), &Scope::default()).unwrap()),
            format_1()
        );
        assert!(
            Record::parse(r#"{"version": 2}"#, &Scope::default())
                .unwrap_err()
                .contains("its version is 2")
        );
    }

    #[test]
    fn the_replacement_keeps_what_the_user_wrote_and_drops_what_was_about_the_old_group() {
        let arn = "arn:aws:elasticloadbalancing:us-east-1:111122223333:targetgroup/web-prod/01";
        let mut expected = format_1();
        expected["oldArn"] = arn.into();
        expected["vpcId"] = "vpc-1".into();
        let old = json!({
            "apiVersion": "elbv2.k8s.aws/v1beta1", "kind": "TargetGroupBinding",
            "metadata": {
                "name": "web", "namespace": "shop", "uid": "u-1", "resourceVersion": "7", "labels": {"a": "b"},
                "annotations": {"c": "d", "elbv2.k8s.aws/checkpoint": "x", "elbv2.k8s.aws/checkpoint-timestamp": "1"},
                "finalizers": ["elbv2.k8s.aws/resources"],
                "managedFields": [{"manager": "helm", "operation": "Apply"}, {"manager": "c", "subresource": "status"}],
            },
            "spec": {"serviceRef": {"name": "web", "port": 80}, "targetGroupARN": arn, "vpcID": "vpc-1", "targetType": "ip"},
            "status": {"observedGeneration": 1},
        });
        assert_eq!(
            json!(Record::without_group(
                &serde_json::from_value(old).unwrap(),
                &Scope::default()
            )),
            expected
        );
    }
}
