use json_patch::jsonptr::PointerBuf;
use json_patch::{AddOperation, Patch, PatchOperation, RemoveOperation};

use super::Denial;
use crate::binding::{ARN_FIELD, Binding, Inferred, annotations};
use crate::target_group::GroupArn;

/// Clients may cut a warning of 256 characters or more.
const MAX_WARNING_CHARS: usize = 255;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Outcome {
    /// Allowed as it came.
    #[default]
    Untouched,
    /// Allowed, with the stored ARN and whatever else was dropped put back.
    Kept,
    /// Allowed, with the group's ARN filled in.
    Resolved,
    Denied(Box<Denial>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PolicyVerdict {
    Allowed,
    Exempt,
    Warned,
    Denied,
}

#[derive(Clone, Debug, Default)]
pub struct Verdict {
    pub outcome: Outcome,
    /// The ARN that the binding ends up with.
    pub arn: Option<GroupArn>,
    pub selector: Option<String>,
    pub policy: Option<PolicyVerdict>,
    warnings: Vec<String>,
    edits: Vec<PatchOperation>,
}

impl Verdict {
    pub fn deny(denial: impl Into<Denial>) -> Self {
        let denial = denial.into();
        let policy = matches!(denial, Denial::Policy { .. }).then_some(PolicyVerdict::Denied);
        Self { outcome: Outcome::Denied(Box::new(denial)), policy, ..Self::default() }
    }

    pub(super) fn with_arn(outcome: Outcome, binding: &Binding<'_>, arn: &GroupArn) -> Self {
        let mut verdict = Self { outcome, arn: Some(arn.clone()), ..Self::default() };
        if binding.arn.as_ref() != Some(arn) {
            verdict.set(ARN_FIELD, arn.as_str());
        }
        verdict
    }

    pub(super) fn keep(binding: &Binding<'_>, stored: &Binding<'_>, stored_arn: &GroupArn) -> Self {
        let mut verdict = Self::with_arn(Outcome::Kept, binding, stored_arn);
        verdict.fill_gaps(binding, |field| stored.inferred(field));
        verdict
    }

    pub(super) fn fill_gaps<'a>(&mut self, binding: &Binding<'_>, value: impl Fn(Inferred) -> Option<&'a str>) {
        for &field in binding.flavor.inferred_fields() {
            if let (None, Some(value)) = (binding.inferred(field), value(field)) {
                self.set(field.field(), value);
            }
        }
    }

    pub(super) fn set(&mut self, field: &'static str, value: &str) {
        // `add` also replaces a value that is there.
        let path = PointerBuf::from_tokens(["spec", field]);
        self.edits.push(PatchOperation::Add(AddOperation { path, value: value.into() }));
    }

    pub(super) fn remove(&mut self, field: &'static str) {
        self.edits.push(PatchOperation::Remove(RemoveOperation { path: PointerBuf::from_tokens(["spec", field]) }));
    }

    /// Sets or removes the note for the watcher. Only a binding that opted in has a use for one.
    pub(super) fn set_retarget(&mut self, binding: &Binding<'_>, note: Option<&str>) {
        let note = note.filter(|_| binding.wants_rebind());
        if binding.annotation(annotations::RETARGET) == note {
            return;
        }
        let path = PointerBuf::from_tokens(["metadata", "annotations", annotations::RETARGET]);
        self.edits.push(match note {
            Some(note) => PatchOperation::Add(AddOperation { path, value: note.into() }),
            None => PatchOperation::Remove(RemoveOperation { path }),
        });
    }

    pub fn warn(&mut self, warning: &str) {
        self.warnings.push(crate::text::shorten(warning, MAX_WARNING_CHARS));
    }

    pub fn warnings(&self) -> &[String] {
        &self.warnings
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
