//! Dispatches an admission request to the rules for the object's kind.

use super::certificates::descriptor::Descriptor;
use super::request::Request;
use super::view::object::View;
use super::{Kind, binding, certificates, reference};
use crate::resources::{Facts, Pending};
use crate::verdict::Verdict;

/// The admission phase. The API server calls the mutating webhook, and then the validating webhook on the result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Mutate,
    Validate,
}

impl Kind {
    /// Whether this admission request may use cached AWS responses. A request that forces a new lookup, or gives an
    /// ARN, may not. arnhook's watcher sends such requests when it switches to a successor or rebinds a binding, and
    /// the webhook must not answer them from older data than the watcher has just read.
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

    /// Returns the admission decision, or `Pending` if the rules need AWS data that is not in `facts` yet.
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
