//! The input to the admission rules: the object, who sent it, and arnhook's settings.

use serde_json::value::RawValue;

use super::view::object::View;
use crate::policy::{Policy, User};
use crate::resources::target_group::GroupArn;
use crate::resources::{Placeholders, Scope};

/// Where the object in an admission request comes from: the API server or a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// The API server sent the object. A create may be a restore from a backup, with values that arnhook once
    /// filled in.
    ApiServer,
    /// The object is from a manifest file. Its author wrote every value, and no other webhook has changed it yet.
    Manifest,
    /// The object is from a file that holds a stored object, as `kubectl get` prints it.
    Stored,
}

impl Origin {
    /// Returns the origin of an object that was read from a file. Only a stored object has a UID.
    pub fn of(object: &RawValue) -> Self {
        match View::read(object).metadata.uid.text() {
            None | Some("") => Self::Manifest,
            Some(_) => Self::Stored,
        }
    }
}

/// An admission request for an object of any kind. It is an update if `stored` is set, and otherwise a create.
pub struct Request<'a> {
    pub origin: Origin,
    pub object: &'a RawValue,
    pub stored: Option<&'a RawValue>,
    /// Overrides the binding's ARN. It is passed separately because a target group that exists only in a Terraform plan
    /// has no ARN that could be written into `object`.
    pub group: Option<&'a GroupArn>,
    pub namespace: &'a str,
    pub user: &'a User,
    pub policy: Option<&'a Policy>,
    pub settings: &'a Settings,
}

impl<'a> Request<'a> {
    pub fn placeholders(&self) -> Placeholders<'a> {
        self.settings.scope.placeholders(self.namespace)
    }
}

/// The settings of the arnhook installation that the admission rules depend on.
#[derive(Default)]
pub struct Settings {
    /// Whether `--rebind` is on, which lets arnhook recreate a binding to move it to another target group.
    pub rebinding: bool,
    pub scope: Scope,
    pub load_balancer_classes: Vec<String>,
}
