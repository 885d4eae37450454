//! Describes a Kubernetes kind that takes certificates: its API, and the fields that hold its ARNs and host names.

use std::fmt;

use serde_json::value::RawValue;

use super::field::CertificateField;
use crate::kinds::Request;
use crate::resources::certificate::Listener;
use crate::verdict::{Denial, Verdict};

/// The host names that an object serves, or a denial if the object has more than arnhook reads.
pub type Hosts = Result<Vec<String>, Denial>;

pub struct Descriptor {
    pub group: &'static str,
    pub version: &'static str,
    pub older: Option<&'static Descriptor>,
    pub name: &'static str,
    pub plural: &'static str,
    pub is_namespaced: bool,
    /// Whether the kind is a custom resource, whose CRD may not be installed.
    pub is_custom: bool,
    pub field: CertificateField,
    /// Returns the type of listener that will use an object's certificates, or why no listener can use them.
    pub listener: fn(&RawValue) -> Result<Listener, String>,
    /// Returns the host names that an object serves. It is `None` for a kind that lists no host names.
    pub hosts: Option<fn(&RawValue) -> Hosts>,
    pub validation: Option<Validation>,
}

/// A kind's extra rules for the validating webhook. They apply whether or not an object asks for a certificate.
#[derive(Clone, Copy)]
pub struct Validation {
    pub rules: fn(&Request<'_>) -> Verdict,
    /// The controller's annotations that these validation rules check.
    pub annotations: &'static [&'static str],
}

impl Descriptor {
    pub fn hosts_of(&self, object: &RawValue) -> Hosts {
        self.hosts.map_or(Ok(Vec::new()), |hosts| hosts(object))
    }

    /// Whether arnhook reads only this kind's metadata, so that the API server need not send the rest of each object.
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
