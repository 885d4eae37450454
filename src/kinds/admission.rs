//! Sends an admission request to the rules of its kind.

use super::certificates::descriptor::Descriptor;
use super::request::Request;
use super::view::object::View;
use super::{Kind, binding, certificates, reference};
use crate::resources::{Facts, Pending};
use crate::verdict::Verdict;

/// The API server calls the one, and then the other on what that has patched.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Mutate,
    Validate,
}

impl Kind {
    /// Whether an admission may reuse recent reads. Following and rebinds write through admission, and act on what
    /// they have just read. So a request that asks for a new lookup, or gives an ARN, needs fresh reads.
    pub fn may_reuse_reads(self, request: &Request<'_>) -> bool {
        let object = View::read(request.object);
        let stored = request.stored.map(View::read);
        let gives_arn = match self {
            Self::Binding(api) => {
                let view = binding::View::read(request.object);
                let binding = binding::Binding::read(api, &view);
                binding.arn.is_some() && (stored.is_none() || binding.user_sets(binding::ARN_FIELD))
            }
            Self::WithCertificates(Descriptor { field, .. }) => {
                let value = field.value(&object);
                value.is_some() && value != stored.as_ref().and_then(|stored| field.value(stored))
            }
        };
        !gives_arn
            && !stored
                .is_some_and(|stored| reference::asks_again(&object.metadata, &stored.metadata))
    }

    /// The verdict, once `facts` has all that it takes.
    pub fn verdict(
        self,
        phase: Phase,
        request: &Request<'_>,
        facts: &mut Facts,
    ) -> Result<Verdict, Pending> {
        match (self, phase) {
            (Self::Binding(api), Phase::Mutate) => binding::admission::mutate(api, request, facts),
            (Self::Binding(api), Phase::Validate) => {
                binding::admission::validate(api, request, facts)
            }
            (Self::WithCertificates(kind), Phase::Mutate) => {
                certificates::mutate(kind, request, facts)
            }
            (Self::WithCertificates(kind), Phase::Validate) => {
                Ok(certificates::validate(kind, request))
            }
        }
    }
}
