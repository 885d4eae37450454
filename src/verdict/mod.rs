//! arnhook's answer to an admission request: allowed or denied, with patches and warnings. This module does no I/O.

mod concern;
mod denial;
mod stop;

use json_patch::jsonptr::PointerBuf;
use json_patch::{AddOperation, Patch, PatchOperation, RemoveOperation};
use serde_json::Value;

pub use concern::Concern;
pub use denial::{Cause, Denial, Detail};
pub use stop::Stop;

use crate::resources::Placeholders;
use crate::resources::target_group::{Group, GroupArn};

/// The longest warning that arnhook returns. Clients may truncate a warning of 256 characters or more.
const MAX_WARNING_CHARS: usize = 255;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Outcome {
    /// The object is allowed unchanged.
    #[default]
    Untouched,
    /// The object is allowed and keeps its stored values. arnhook restores any that the update dropped.
    Kept,
    /// The object is allowed, with the values that arnhook looked up in AWS filled in.
    Resolved,
    Denied(Denial),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PolicyVerdict {
    Allowed,
    Exempt,
    Warned,
    Denied,
}

/// A user's update that makes the watcher rebind a binding to another target group.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum MoveRequest {
    /// The user set the annotation `arnhook.dev/rebind-to` to this value.
    RebindTo(String),
    /// The user changed the binding's selector, and it now selects the target group with this ARN.
    Retarget(String),
}

#[derive(Clone, Debug, Default)]
pub struct Verdict {
    pub outcome: Outcome,
    /// The ARN that the object ends up with, for the logs.
    pub arn: Option<String>,
    /// The Terraform address that is reported instead of `arn`, if the resource comes from a Terraform plan.
    pub planned: Option<String>,
    pub group: Option<GroupArn>,
    /// The description of the target group that AWS returned, if arnhook looked it up.
    pub found: Option<Group>,
    pub selector: Option<String>,
    pub policy: Option<PolicyVerdict>,
    pub move_request: Option<Box<MoveRequest>>,
    warnings: Vec<String>,
    /// The code of each warning, in the same order as `warnings`.
    concerns: Vec<Concern>,
    edits: Vec<PatchOperation>,
}

impl Verdict {
    pub fn deny(denial: impl Into<Denial>) -> Self {
        let denial = denial.into();
        let policy = (denial.cause() == Cause::Policy).then_some(PolicyVerdict::Denied);
        Self {
            outcome: Outcome::Denied(denial),
            policy,
            ..Self::default()
        }
    }

    pub fn allow(outcome: Outcome) -> Self {
        Self {
            outcome,
            ..Self::default()
        }
    }

    pub fn name_group(&mut self, group: &GroupArn) {
        self.planned = group.address().map(str::to_owned);
        self.arn = self.planned.is_none().then(|| group.to_string());
        self.group = Some(group.clone());
    }

    /// Adds a patch that creates or replaces the value at `path`. The parent of `path` must exist in the object.
    pub fn set(&mut self, path: &[&str], value: impl Into<Value>) {
        let path = PointerBuf::from_tokens(path.iter().copied());
        self.edits.push(PatchOperation::Add(AddOperation {
            path,
            value: value.into(),
        }));
    }

    pub fn remove(&mut self, path: &[&str]) {
        let path = PointerBuf::from_tokens(path.iter().copied());
        self.edits
            .push(PatchOperation::Remove(RemoveOperation { path }));
    }

    pub fn warn(&mut self, concern: Concern, warning: &str) {
        self.concerns.push(concern);
        self.warnings
            .push(crate::text::shorten(warning, MAX_WARNING_CHARS));
    }

    /// Adds a warning that ends with a command. If the two exceed the length limit, the command is a separate warning.
    pub fn warn_with_command(&mut self, concern: Concern, warning: &str, command: &str) {
        if warning.len() + command.len() < MAX_WARNING_CHARS {
            self.warn(concern, &format!("{warning} {command}"));
        } else {
            self.warn(concern, warning);
            self.warn(concern, command);
        }
    }

    /// If the request is denied, appends to the message how the placeholders in each `written` annotation value expand.
    pub fn explain_placeholders<'a>(
        &mut self,
        placeholders: Placeholders<'_>,
        written: impl IntoIterator<Item = Option<&'a str>>,
    ) {
        if let Outcome::Denied(denial) = &mut self.outcome {
            let sentences = written
                .into_iter()
                .filter_map(|text| placeholders.explain(text?));
            sentences.for_each(|sentence| denial.add_sentence(sentence));
        }
    }

    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    pub fn concerns(&self) -> &[Concern] {
        &self.concerns
    }

    pub fn denial(&self) -> Option<&Denial> {
        match &self.outcome {
            Outcome::Denied(denial) => Some(denial),
            _ => None,
        }
    }

    pub fn patch(&self) -> Option<Patch> {
        (!self.edits.is_empty()).then(|| Patch(self.edits.clone()))
    }
}
