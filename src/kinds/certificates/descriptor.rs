//! Describes a kind that takes certificates: its API, and where it keeps its ARNs and its hosts.

use std::fmt;

use serde_json::value::RawValue;

use super::field::CertificateField;
use crate::kinds::Request;
use crate::resources::certificate::Listener;
use crate::verdict::{Denial, Verdict};

/// An object can have too many to read.
pub type Hosts = Result<Vec<String>, Denial>;

pub struct Descriptor {
    pub group: &'static str,
    pub version: &'static str,
    pub older: Option<&'static Descriptor>,
    pub name: &'static str,
    pub plural: &'static str,
    pub is_namespaced: bool,
    /// If so, its CRD may be absent.
    pub is_custom: bool,
    pub field: CertificateField,
    /// What will get an object's certificates, or why nothing can.
    pub listener: fn(&RawValue) -> Result<Listener, String>,
    /// The hosts that an object serves, if its kind says.
    pub hosts: Option<fn(&RawValue) -> Hosts>,
    pub validation: Option<Validation>,
}

/// Rules for the validating phase, which hold whether or not an object asks for a certificate.
#[derive(Clone, Copy)]
pub struct Validation {
    pub rules: fn(&Request<'_>) -> Verdict,
    /// Upstream's annotations that they are about.
    pub annotations: &'static [&'static str],
}

impl Descriptor {
    pub fn hosts_of(&self, object: &RawValue) -> Hosts {
        self.hosts.map_or(Ok(Vec::new()), |hosts| hosts(object))
    }

    /// If so, the API server need not send the rest of each object.
    pub fn is_all_in_metadata(&self) -> bool {
        self.hosts.is_none() && self.field.is_in_metadata()
    }
}

impl PartialEq for Descriptor {
    fn eq(&self, other: &Self) -> bool {
        (self.group, self.name) == (other.group, other.name)
    }
}

impl Eq for Descriptor {}

impl fmt::Debug for Descriptor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}
