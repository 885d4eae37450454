//! A binding in the cluster, cut down to what the watcher and `status` need.

use std::sync::Arc;

use serde::Serialize;

use crate::kinds::Kind;
use crate::kinds::binding::{
    ARN_FIELD, Binding, BindingApi, Eligibility, Inferred, Retarget, Selectors, View, annotations,
    networking,
};
use crate::kinds::reference::Reference;
use crate::kinds::view::{Field, to_json};
use crate::resources::target_group::{GroupArn, GroupName, Selector};
use crate::resources::{Role, RoleError, Scope, depends_on_scope};
use crate::text::shorten;

/// How much of the `rebind-to` annotation's value is kept. Every valid ARN is shorter.
const MAX_REQUEST_CHARS: usize = 256;

/// How a binding selects its target group.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum SelectedBy {
    Name,
    Tags,
    /// The binding has only an ARN.
    Arn,
    /// The controller made the binding for an Ingress, a Service or a Gateway.
    Controller,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stored {
    pub binding_api: BindingApi,
    pub namespace: String,
    pub name: String,
    pub uid: String,
    pub bound: Option<GroupArn>,
    /// The binding's selector. If the binding has no valid selector, this is the target group name inside its ARN.
    pub selector: Option<Selector>,
    pub selected_by: SelectedBy,
    /// The tags that identify this cluster, which rule out another cluster's target group with the same name. They are
    /// empty for a binding that has only an ARN and has not opted in to rebinding.
    pub scope: Scope,
    /// The error message, if the selector uses a placeholder that the cluster's scope (`--scope`) no longer defines.
    pub selector_error: Option<String>,
    pub role: Result<Option<Role>, RoleError>,
    pub eligibility: Eligibility,
    pub is_being_deleted: bool,
    pub is_shared: bool,
    pub is_contested: bool,
    /// The value of the `rebind-to` annotation, if it requests a move. See [`Binding::rebind_request`].
    pub rebind_request: Option<String>,
    pub service: Option<String>,
    pub vpc_id: Option<String>,
    /// Whether the user changed the selector to match a target group other than the binding's current group.
    pub is_retargeted: bool,
    /// The target group that the user's new selector matched at admission. The user chose that group, so the watcher
    /// does not check whether another cluster uses it.
    pub retargeted_to: Option<GroupArn>,
    /// Whether the manifest has a value in `spec.targetGroupARN`, which may be a name.
    pub manifest_sets_arn: bool,
    /// The `spec` fields that arnhook could fill in but that the user's manifest sets, with the manifest's values.
    pub manifest_fields: Vec<(Inferred, String)>,
    pub networking: Option<Arc<Reference>>,
}

impl Stored {
    pub fn read(binding_api: BindingApi, object: &impl Serialize, scope: &Scope) -> Self {
        let json = to_json(object);
        let view = View::read(&json);
        let binding = Binding::read(binding_api, &view);
        let text = |field: &Field<'_, String>| field.get().cloned().unwrap_or_default();
        let manifest_sets_arn = binding.user_sets(ARN_FIELD);
        let namespace = text(&view.metadata.namespace);
        let given = Selectors::parse(&binding, manifest_sets_arn, scope.placeholders(&namespace));
        let selector_error = given
            .as_ref()
            .err()
            .filter(|error| error.is_about_a_placeholder())
            .map(ToString::to_string);
        let given = given.unwrap_or_default();
        let name_in_arn = || GroupName::parse(binding.arn.as_ref()?.name()).ok();
        let selector = given
            .primary()
            .or_else(|| name_in_arn().map(Selector::Name));
        let retarget = Retarget::of(&binding);
        let is_retargeted = match &selector {
            // Target groups cannot be renamed, so a name that differs from the name in the ARN means that the user
            // changed the selector. That does not hold for a name with a `--scope` placeholder, whose value may change.
            Some(Selector::Name(name))
                if !binding
                    .selector_texts()
                    .into_iter()
                    .flatten()
                    .any(depends_on_scope) =>
            {
                name_in_arn().as_ref() != Some(name)
            }
            Some(selector) => retarget.is_to(selector),
            None => false,
        };
        let manifest_field = |field: Inferred| {
            let stored = || {
                binding
                    .inferred(field)
                    .filter(|_| binding.user_sets(field.field()))
            };
            let value = retarget
                .spec
                .get(field.field())
                .map(String::as_str)
                .or_else(stored)?;
            Some((field, value.to_owned()))
        };
        Self {
            binding_api,
            namespace,
            name: text(&view.metadata.name),
            uid: text(&view.metadata.uid),
            bound: binding.arn.clone(),
            selector,
            selected_by: match given.primary() {
                Some(Selector::Name(_)) => SelectedBy::Name,
                Some(Selector::Tags(_)) => SelectedBy::Tags,
                None if binding.is_controller_made() => SelectedBy::Controller,
                // The binding has a selector annotation, but its value could not be parsed.
                None if binding.tags_annotation.is_some() => SelectedBy::Tags,
                None if binding.name_annotation.is_some() => SelectedBy::Name,
                None => SelectedBy::Arn,
            },
            scope: if given.primary().is_some() || binding.wants_rebind() {
                scope.clone()
            } else {
                Scope::default()
            },
            selector_error,
            role: binding.role(),
            eligibility: Eligibility::of(&binding),
            is_being_deleted: binding.metadata.is_being_deleted(),
            is_shared: binding.is_shared(),
            is_contested: binding
                .metadata
                .annotation(annotations::CONTESTED)
                .is_some(),
            rebind_request: binding
                .rebind_request()
                .map(|asked| shorten(asked, MAX_REQUEST_CHARS)),
            service: binding.service().map(str::to_owned),
            vpc_id: binding.inferred(Inferred::VpcId).map(str::to_owned),
            is_retargeted,
            retargeted_to: retarget
                .group
                .as_deref()
                .filter(|_| is_retargeted)
                .and_then(GroupArn::parse),
            manifest_sets_arn,
            networking: networking::stored::stored_reference(&binding).map(Arc::new),
            manifest_fields: Inferred::ALL
                .into_iter()
                .filter_map(manifest_field)
                .collect(),
        }
    }

    pub fn kubectl(&self, verb: &str) -> String {
        Kind::Binding(self.binding_api).kubectl(verb, &self.namespace, &self.name)
    }

    /// Whether this binding uses target group `group`, so that the controller would refuse to bind `other` to it.
    pub fn keeps_from(&self, other: &Self, group: &GroupArn) -> bool {
        self.bound.as_ref() == Some(group)
            && (&self.namespace, &self.name) != (&other.namespace, &other.name)
            && !self.is_being_deleted
            && !(self.is_shared && other.is_shared)
    }

    pub fn role(&self) -> Option<&Role> {
        self.role.as_ref().ok()?.as_ref()
    }
}
