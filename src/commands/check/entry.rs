//! Holds the result of `arnhook check` for one Kubernetes object.

use serde::Serialize;

use crate::cli::Level;
use crate::commands::input::Location;
use crate::kinds::binding::BindingApi;
use crate::resources::AwsError;
use crate::terraform::Impact;
use crate::verdict::{Cause, Concern, Verdict};

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Grade {
    #[default]
    Pass,
    Denied,
    /// The result is not known, because a call to AWS failed.
    Unknown,
    /// The object was not checked, for example because of `--offline` or a value that the Terraform plan lacks.
    Unchecked,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    #[serde(flatten)]
    pub location: Location,
    pub result: Grade,
    pub selector: Option<String>,
    pub arn: Option<String>,
    cause: Option<&'static str>,
    pub message: Option<String>,
    warnings: Vec<String>,
    warning_codes: Vec<Concern>,
    /// Whether the object's target group or certificates were looked up in AWS or in the Terraform plan.
    pub looked_up: bool,
    /// The Terraform resource address of the binding's target group, if that group was found in the plan.
    pub planned: Option<String>,
    /// The key for detecting two bindings on one target group: the group's ARN, or else the binding's selector.
    #[serde(skip)]
    pub claim: Option<String>,
    /// Whether the binding and its target group both exist before the Terraform plan is applied. A conflict between
    /// such bindings is only a warning, because the plan did not cause it.
    #[serde(skip)]
    pub has_claimed_before: bool,
    /// Whether a value that the webhook would fill in is still missing, because its lookup was skipped.
    #[serde(skip)]
    pub is_unfilled: bool,
    #[serde(skip)]
    pub is_shareable: bool,
    #[serde(skip)]
    pub binding_api: Option<BindingApi>,
}

impl Entry {
    pub fn new(location: Location) -> Self {
        Self {
            location,
            ..Self::default()
        }
    }

    /// Whether the object's target group or certificates were found, in AWS or in the Terraform plan.
    pub fn is_resolved(&self) -> bool {
        self.arn.is_some() || self.planned.is_some()
    }

    /// Whether the object passed without selecting anything by name, tags or domain, so any ARN in it is a literal.
    pub fn is_literal(&self) -> bool {
        self.selector.is_none() && self.result == Grade::Pass
    }

    pub fn has_cause(&self, cause: Cause) -> bool {
        self.cause == Some(cause.as_str())
    }

    pub fn note(&mut self, verdict: &Verdict) {
        self.warnings.extend_from_slice(verdict.warnings());
        self.warning_codes.extend_from_slice(verdict.concerns());
        self.selector = self.selector.take().or_else(|| verdict.selector.clone());
        if !self.is_resolved() {
            self.arn.clone_from(&verdict.arn);
            self.planned.clone_from(&verdict.planned);
        }
        if let Some(denial) = verdict.denial() {
            self.deny(denial.cause().as_str(), denial.message().to_owned());
            if denial.is_about_aws() {
                self.result = Grade::Unknown;
            } else if denial.cause() == Cause::Unchecked {
                self.result = Grade::Unchecked;
            }
        }
    }

    pub fn deny(&mut self, cause: &'static str, message: String) {
        self.result = Grade::Denied;
        self.is_unfilled = false;
        self.cause = Some(cause);
        self.message = Some(message);
    }

    pub fn warn(&mut self, concern: Concern, warning: String) {
        self.warnings.push(warning);
        self.warning_codes.push(concern);
    }

    /// Turns a denial into a warning if the Terraform plan does not cause it, or only adds a second group with the same
    /// tags. `today` is the object's result without the plan.
    pub fn weigh_against(&mut self, today: Self, is_stored: bool) {
        match today.result {
            Grade::Unknown => *self = today,
            Grade::Denied if is_stored => self.excuse(Concern::NotFromPlan),
            // Only warn if the plan makes a selector ambiguous, because a gradual replacement of a target group gives
            // the old and the new group the same tags on purpose.
            Grade::Pass | Grade::Unchecked
                if self.has_cause(Cause::Ambiguous) && (is_stored || today.is_resolved()) =>
            {
                self.excuse(Concern::BecomesAmbiguous)
            }
            Grade::Denied | Grade::Pass | Grade::Unchecked => {}
        }
    }

    pub fn excuse(&mut self, concern: Concern) {
        let lead = match concern {
            Concern::BecomesAmbiguous => {
                "the plan gives the selector's tags to a second target group. An existing binding keeps its group, but a new binding is denied"
            }
            _ => "this problem exists without the plan too",
        };
        let denial = self.message.take().unwrap_or_default();
        self.warn(concern, format!("{lead}: {denial}"));
        (self.result, self.cause, self.claim) = (Grade::Pass, None, None);
    }

    pub fn note_impact(&mut self, impact: Impact) {
        // Drop the warning about the value that a new object would get, because `impact` says what the Terraform plan
        // does to the existing object.
        self.drop_warning(Concern::ValueReplaced);
        self.warn(impact.concern, impact.text);
        match impact.doubt.filter(|_| self.result == Grade::Pass) {
            Some(AwsError::Unchecked(why)) => {
                self.leave_unchecked(format!("the target groups' targets are not known: {why}"))
            }
            Some(failure) => {
                self.deny(
                    Cause::AwsUnavailable.as_str(),
                    format!("the target groups' targets could not be read: {failure}"),
                );
                self.result = Grade::Unknown;
            }
            None => {}
        }
    }

    pub fn leave_unchecked(&mut self, why: String) {
        self.deny(Cause::Unchecked.as_str(), why);
        self.result = Grade::Unchecked;
    }

    fn drop_warning(&mut self, concern: Concern) {
        while let Some(index) = self
            .warning_codes
            .iter()
            .position(|other| *other == concern)
        {
            self.warnings.remove(index);
            self.warning_codes.remove(index);
        }
    }

    pub fn warnings(&self) -> impl Iterator<Item = (Level, &str)> {
        let level = |concern: &Concern| {
            if concern.is_outage() {
                Level::Outage
            } else {
                Level::Warning
            }
        };
        self.warning_codes
            .iter()
            .map(level)
            .zip(self.warnings.iter().map(String::as_str))
    }

    /// Returns the most severe level among the object's result and its warnings.
    pub fn level(&self) -> Option<Level> {
        let own = match self.result {
            Grade::Denied => Some(Level::Denied),
            Grade::Unchecked => Some(Level::Unchecked),
            Grade::Pass | Grade::Unknown => None,
        };
        self.warnings().map(|(level, _)| level).chain(own).min()
    }
}
