//! The kinds of object that arnhook judges: for each, its view, what it needs from AWS, and its rules. No I/O.

pub mod binding;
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
    Service,
}

/// The API server calls the one, and then the other on what that has patched.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Mutate,
    Validate,
}

impl Kind {
    pub fn of(group: &str, kind: &str) -> Option<Self> {
        match (group, kind) {
            ("", "Service") => Some(Self::Service),
            _ => BindingApi::of(group, kind).map(Self::Binding),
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
            (Self::Service, Phase::Mutate) => Ok(Verdict::default()),
            (Self::Service, Phase::Validate) => Ok(service::validate(request)),
        }
    }
}
