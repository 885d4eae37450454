//! What the webhook leaves on a binding for the watcher, when it admits a change that takes a rebind.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Binding, annotations};
use crate::resources::target_group::Selector;

const MAX_BYTES: usize = 64 * 1024;

/// The value of the annotation [`annotations::RETARGET`]. `docs/reference/rebinding.md` gives the format.
#[derive(Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Retarget {
    /// The selector that the user changed to. Without it, a changed selector and moved tags look the same.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub to: Option<String>,
    /// The ARN that it meant then. The user has asked for no other group that it may come to mean.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub group: Option<String>,
    /// Values of the manifest that upstream would refuse on the old binding.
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

    /// `None` if there is nothing to tell the watcher.
    pub fn to_annotation(&self) -> Option<String> {
        serde_json::to_string(self)
            .ok()
            .filter(|_| *self != Self::default())
    }
}
