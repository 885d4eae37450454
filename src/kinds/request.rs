use serde_json::value::RawValue;

use crate::policy::Policy;
use crate::policy::User;
use crate::resources::{Placeholders, Scope};

/// A create of any kind, or an update if there is a `stored` object.
pub struct Request<'a> {
    pub object: &'a RawValue,
    pub stored: Option<&'a RawValue>,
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
    /// Objects come from files, so no other webhook has seen them yet.
    pub reads_manifests: bool,
}
