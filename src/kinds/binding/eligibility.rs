//! Decides whether a binding can be rebound (recreated on a new target group). Admission, the watcher and Events all
//! use this rule.

use super::{Binding, BindingApi, annotations};
use crate::text::{Quoted, shorten};

const CONTROLLER_FINALIZER: &str = "elbv2.k8s.aws/resources";

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Ineligible {
    #[error("on EKS Auto Mode, deleting a binding deletes its target group")]
    AutoMode,
    #[error("the controller made this binding, and replaces it itself")]
    ControllerMade,
    #[error("arnhook runs without --rebind (the chart's value rebind.enabled)")]
    TurnedOff,
    #[error("the finalizer {} is not the controller's, and could keep the old binding terminating during a rebind", Quoted(.0))]
    ForeignFinalizer(String),
    /// The binding has not opted in to rebinding. This is reported only if nothing else prevents a rebind.
    #[error("the binding lacks the annotation {}: \"true\"", annotations::REBIND)]
    NotOptedIn,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Eligibility {
    pub has_opted_in: bool,
    binding_api: BindingApi,
    is_controller_made: bool,
    foreign_finalizer: Option<String>,
}

impl Eligibility {
    pub fn of(binding: &Binding<'_>) -> Self {
        let foreign = binding
            .metadata
            .finalizers()
            .find(|finalizer| *finalizer != CONTROLLER_FINALIZER);
        Self {
            has_opted_in: binding.wants_rebind(),
            binding_api: binding.binding_api,
            is_controller_made: binding.is_controller_made(),
            foreign_finalizer: foreign.map(|finalizer| shorten(finalizer, 80)),
        }
    }

    /// Checks that arnhook may rebind the binding automatically. `rebinding` says whether `--rebind` is on.
    pub fn check(&self, rebinding: bool) -> Result<(), Ineligible> {
        self.check_request(rebinding)?;
        self.has_opted_in
            .then_some(())
            .ok_or(Ineligible::NotOptedIn)
    }

    /// Checks that a user may request a rebind with the `rebind-to` annotation, which needs no opt-in.
    pub fn check_request(&self, rebinding: bool) -> Result<(), Ineligible> {
        if self.binding_api == BindingApi::AutoMode {
            Err(Ineligible::AutoMode)
        } else if self.is_controller_made {
            Err(Ineligible::ControllerMade)
        } else if !rebinding {
            Err(Ineligible::TurnedOff)
        } else if let Some(finalizer) = &self.foreign_finalizer {
            Err(Ineligible::ForeignFinalizer(finalizer.clone()))
        } else {
            Ok(())
        }
    }
}
