//! The Kubernetes kinds that arnhook handles: the fields it reads, what it needs from AWS, and its admission rules.
//! This module does no I/O.

mod admission;
pub mod annotations;
pub mod binding;
pub mod certificates;
pub mod next_step;
pub mod reference;
mod request;
pub mod service;
pub mod state;
pub mod unknown_annotations;
pub mod view;

pub use admission::Phase;
pub use certificates::descriptor::Descriptor;
pub use certificates::ingress::INGRESS;
pub use certificates::kinds::{DESCRIPTORS, one_of_each_name};
pub use request::{Origin, Request, Settings};

use self::binding::BindingApi;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Binding(BindingApi),
    WithCertificates(&'static Descriptor),
}

impl Kind {
    pub fn of(group: &str, kind: &str) -> Option<Self> {
        let mut descriptors = DESCRIPTORS.into_iter();
        descriptors
            .find(|descriptor| (descriptor.group, descriptor.name) == (group, kind))
            .map(Self::WithCertificates)
            .or_else(|| BindingApi::of(group, kind).map(Self::Binding))
    }

    pub fn is_namespaced(self) -> bool {
        match self {
            Self::Binding(_) => true,
            Self::WithCertificates(descriptor) => descriptor.is_namespaced,
        }
    }

    /// Returns this kind in its previous API version, if it has one. An older CRD serves only that version.
    pub fn older(self) -> Option<Self> {
        match self {
            Self::Binding(_) => None,
            Self::WithCertificates(descriptor) => descriptor.older.map(Self::WithCertificates),
        }
    }

    pub fn is_custom(self) -> bool {
        match self {
            Self::Binding(_) => true,
            Self::WithCertificates(descriptor) => descriptor.is_custom,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Binding(_) => binding::KIND,
            Self::WithCertificates(descriptor) => descriptor.name,
        }
    }

    pub fn plural(self) -> &'static str {
        match self {
            Self::Binding(_) => binding::PLURAL,
            Self::WithCertificates(descriptor) => descriptor.plural,
        }
    }

    /// Returns the plural name with its API group, in the form of a CRD's name.
    pub fn resource_name(self) -> String {
        let (group, _) = self.group_and_version();
        let dot = if group.is_empty() { "" } else { "." };
        format!("{}{dot}{group}", self.plural())
    }

    /// Returns the start of a kubectl command that acts on one object. It always names the API group. Otherwise kubectl
    /// picks EKS Auto Mode's TargetGroupBinding kind, and deleting such a binding also deletes its target group.
    pub fn kubectl(self, verb: &str, namespace: &str, name: &str) -> String {
        let namespace_flag = if self.is_namespaced() {
            format!("-n {namespace} ")
        } else {
            String::new()
        };
        format!(
            "kubectl {namespace_flag}{verb} {} {name}",
            self.resource_name()
        )
    }

    pub fn group_and_version(self) -> (&'static str, &'static str) {
        match self {
            Self::Binding(api) => (api.group(), api.version()),
            Self::WithCertificates(descriptor) => (descriptor.group, descriptor.version),
        }
    }
}
