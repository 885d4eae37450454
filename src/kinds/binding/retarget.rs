//! The annotation that the webhook writes for the watcher when it admits an update that needs a rebind (recreating the
//! binding on another target group).

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Binding, annotations};
use crate::resources::target_group::Selector;

const MAX_BYTES: usize = 64 * 1024;

/// The value of the annotation [`annotations::RETARGET`]. `docs/reference/rebinding.md` gives the format.
#[derive(Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Retarget {
    /// The user's new selector. Without it, the watcher could not tell an edited selector from tags that moved in AWS.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub to: Option<String>,
    /// The ARN that the new selector matched at admission. Only a move to this target group counts as the user's
    /// choice.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub group: Option<String>,
    /// The manifest's values for `spec` fields that the controller does not let an update change. The rebind sets them
    /// on the new binding.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub spec: BTreeMap<String, String>,
}

impl Retarget {
    pub fn of(binding: &Binding<'_>) -> Self {
        let text = binding
            .metadata
            .annotation(annotations::RETARGET)
            .filter(|text| text.len() <= MAX_BYTES);
        text.and_then(|text| serde_json::from_str(text).ok())
            .unwrap_or_default()
    }

    pub fn is_to(&self, selector: &Selector) -> bool {
        self.to
            .as_ref()
            .is_some_and(|to| *to == selector.to_string())
    }

    /// Returns the JSON for the `retarget` annotation, or `None` if there is nothing to tell the watcher.
    pub fn to_annotation(&self) -> Option<String> {
        serde_json::to_string(self)
            .ok()
            .filter(|_| *self != Self::default())
    }
}
