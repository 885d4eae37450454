//! The kinds of object that arnhook judges: for each, its view, what it needs from AWS, and its rules. No I/O.

pub mod annotations;
pub mod binding;
pub mod certificates;
pub mod ingress;
pub mod reference;
mod request;
pub mod service;
pub mod view;

pub use request::{Request, Settings};

use self::binding::BindingApi;
use crate::resources::{Facts, Pending};
use crate::verdict::Verdict;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Binding(BindingApi),
    Ingress,
    Service,
}

/// The API server calls the one, and then the other on what that has patched.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Mutate,
    Validate,
}

impl Kind {
    /// Those that can ask for certificates.
    pub const WITH_CERTIFICATES: [Self; 2] = [Self::Ingress, Self::Service];

    pub fn of(group: &str, kind: &str) -> Option<Self> {
        match (group, kind) {
            ("", "Service") => Some(Self::Service),
            ("networking.k8s.io", "Ingress") => Some(Self::Ingress),
            _ => BindingApi::of(group, kind).map(Self::Binding),
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Binding(_) => binding::KIND,
            Self::Ingress => "Ingress",
            Self::Service => "Service",
        }
    }

    pub fn plural(self) -> &'static str {
        match self {
            Self::Binding(_) => binding::PLURAL,
            Self::Ingress => "ingresses",
            Self::Service => "services",
        }
    }

    /// The start of a command that acts on one object. Without the API group, kubectl takes a binding for
    /// Auto Mode's, where a delete destroys the target group.
    pub fn kubectl(self, verb: &str, namespace: &str, name: &str) -> String {
        let (group, _) = self.group_and_version();
        let dot = if group.is_empty() { "" } else { "." };
        format!(
            "kubectl -n {namespace} {verb} {}{dot}{group} {name}",
            self.plural()
        )
    }

    pub fn group_and_version(self) -> (&'static str, &'static str) {
        match self {
            Self::Binding(api) => (api.group(), api.version()),
            Self::Ingress => ("networking.k8s.io", "v1"),
            Self::Service => ("", "v1"),
        }
    }

    /// The verdict, once `facts` has all that it takes.
    pub fn judge(
        self,
        phase: Phase,
        request: &Request<'_>,
        facts: &mut Facts,
    ) -> Result<Verdict, Pending> {
        match (self, phase) {
            (Self::Binding(api), Phase::Mutate) => binding::rules::mutate(api, request, facts),
            (Self::Binding(api), Phase::Validate) => binding::rules::validate(api, request, facts),
            (Self::Ingress | Self::Service, Phase::Mutate) => {
                certificates::mutate(self, request, facts)
            }
            (Self::Ingress, Phase::Validate) => Ok(Verdict::default()),
            (Self::Service, Phase::Validate) => Ok(service::validate(request)),
        }
    }
}
