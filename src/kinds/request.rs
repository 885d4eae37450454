use serde_json::value::RawValue;

use super::view::object::View;
use crate::policy::{Policy, User};
use crate::resources::target_group::GroupArn;
use crate::resources::{Placeholders, Scope};

/// Where an object comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// A create may then be a restore from a backup, with values that arnhook once filled in.
    ApiServer,
    /// Every value in it is its author's, and no other webhook has seen it yet.
    Manifest,
    /// As `kubectl get` prints it.
    Stored,
}

impl Origin {
    /// Of an object that was read from a file.
    pub fn of(object: &RawValue) -> Self {
        match View::read(object).metadata.uid.text() {
            None | Some("") => Self::Manifest,
            Some(_) => Self::Stored,
        }
    }
}

/// A create of any kind, or an update if there is a `stored` object.
pub struct Request<'a> {
    pub origin: Origin,
    pub object: &'a RawValue,
    pub stored: Option<&'a RawValue>,
    /// The group that a binding has been given, if it has no ARN that could be written into `object`.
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

/// What the rules know of the installation.
#[derive(Default)]
pub struct Settings {
    /// Whether `--rebind` is on.
    pub rebinding: bool,
    pub scope: Scope,
    pub load_balancer_classes: Vec<String>,
}
