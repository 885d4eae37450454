//! Decides as much of a binding's admission as is possible without calling AWS.

use super::denial::BindingDenial;
use super::misspelling::misspelling;
use super::request::BindingRequest;
use super::{edits, warnings};
use crate::kinds::binding::{
    ARN_FIELD, Binding, Eligibility, Inferred, NameSource, SelectorError, Selectors, annotations,
};
use crate::resources::target_group::{GroupArn, GroupName, Selector};
use crate::resources::{Role, Scope, TagSelector};
use crate::text::Quoted;
use crate::verdict::{Denial, Outcome, Verdict};

pub enum Triage {
    Done(Verdict),
    LookUp(Lookup),
}

pub struct Lookup {
    pub selector: Selector,
    pub role: Option<Role>,
    /// Limits the lookup to the stored binding's target group. It is set if the policy refuses the binding's IAM role
    /// but the stored binding already uses that role.
    pub confined_to: Option<GroupArn>,
    /// The tags that identify this cluster. They are empty for a literal ARN, which may name any cluster's group.
    pub scope: Scope,
    /// All of the binding's selectors. The target group that AWS returns must agree with each of them.
    pub(super) given: Selectors,
}

impl Lookup {
    /// Returns the target group to try first, such as an ARN given together with tags. If the selector matches that
    /// group, it is chosen even if other groups match too.
    pub fn preferred(&self) -> Option<&GroupArn> {
        self.confined_to.as_ref().or(self
            .given
            .arn
            .as_ref()
            .filter(|_| self.given.tags.is_some()))
    }

    /// Returns the ARN that the binding has in addition to its selector, if the binding may come from a backup.
    pub fn restored_arn(&self, request: &BindingRequest<'_>) -> Option<&GroupArn> {
        self.given.arn.as_ref().filter(|_| request.may_be_restore())
    }
}

pub fn triage(request: &BindingRequest<'_>) -> Triage {
    let binding = &request.binding;
    if let Some(stored) = &request.stored {
        let is_controllers = stored.is_controller_made() && !binding.addresses_arnhook();
        let Some(stored_arn) = stored.arn.as_ref().filter(|_| !is_controllers) else {
            return Triage::Done(Verdict::default());
        };
        if stored.metadata.is_being_deleted() || binding.metadata.is_being_deleted() {
            let eligibility = Eligibility::of(stored);
            if eligibility.check_request(request.rebinding).is_ok()
                && (eligibility.has_opted_in || stored.rebind_request().is_some())
                && would_be_lost(request, stored, stored_arn)
            {
                return Triage::Done(Verdict::deny(BindingDenial::BeingRebound));
            }
            let kept = binding
                .has_spec
                .then(|| keep_as_stored(binding, stored, stored_arn));
            return Triage::Done(kept.unwrap_or_default());
        }
        if let Some(verdict) = update_without_lookup(request, stored, stored_arn) {
            return Triage::Done(warnings::add(request, verdict));
        }
    }
    match as_create(request) {
        Ok(Triage::LookUp(lookup)) => Triage::LookUp(lookup),
        Ok(Triage::Done(verdict)) => Triage::Done(warnings::add(request, verdict)),
        Err(denial) => Triage::Done(warnings::add(request, Verdict::deny(denial))),
    }
}

/// Whether this update to a terminating binding would be lost when a rebind recreates the binding.
fn would_be_lost(
    request: &BindingRequest<'_>,
    stored: &Binding<'_>,
    stored_arn: &GroupArn,
) -> bool {
    let binding = &request.binding;
    let protocol = binding.inferred(Inferred::Protocol);
    let asks_as_before = asks_for_the_same(request, stored, stored_arn)
        && (binding.name_annotation, binding.tags_annotation)
            == (stored.name_annotation, stored.tags_annotation)
        && binding.metadata.annotation(annotations::REBIND_TO)
            == stored.metadata.annotation(annotations::REBIND_TO)
        && (protocol.is_none() || protocol == stored.inferred(Inferred::Protocol))
        && binding.has_same_own_fields(stored);
    // An update that removes the last finalizer is never stored, so its label and annotation changes would be lost too.
    let is_stored = binding.metadata.finalizers().next().is_some();
    !(asks_as_before
        && (is_stored
            || binding
                .metadata
                .has_same_labels_and_annotations(stored.metadata)))
}

/// Admits the update with the stored ARN, and keeps the `retarget` annotation of a rebind that is still pending.
fn keep_as_stored(binding: &Binding<'_>, stored: &Binding<'_>, stored_arn: &GroupArn) -> Verdict {
    let mut verdict = edits::keep(binding, stored, stored_arn);
    // Restore the `retarget` annotation only if the update omits the ARN. An update with the ARN may bypass this
    // webhook, so arnhook could not restore the annotation reliably.
    if binding.arn.is_none() {
        edits::set_retarget(
            &mut verdict,
            binding,
            stored.metadata.annotation(annotations::RETARGET),
        );
    }
    verdict
}

fn update_without_lookup(
    request: &BindingRequest<'_>,
    stored: &Binding<'_>,
    stored_arn: &GroupArn,
) -> Option<Verdict> {
    let binding = &request.binding;
    if binding.wrong_type.is_some() {
        return None;
    }
    if !binding.has_selector() {
        let text = binding.arn_text?.trim();
        if text == stored_arn.as_str() {
            return Some(edits::keep(binding, stored, stored_arn));
        }
        if GroupArn::parse(text).is_some() {
            return Some(Verdict::default());
        }
    }
    (binding.has_spec && asks_for_the_same(request, stored, stored_arn)).then(|| {
        let mut verdict = keep_as_stored(binding, stored, stored_arn);
        verdict.selector = Selectors::parse(binding, false, request.placeholders)
            .ok()
            .and_then(|given| given.primary())
            .map(|s| s.to_string());
        verdict
    })
}

/// Whether the update's selectors, IAM role and immutable `spec` fields equal the stored binding's. An omitted selector
/// or immutable field counts as unchanged.
fn asks_for_the_same(
    request: &BindingRequest<'_>,
    stored: &Binding<'_>,
    stored_arn: &GroupArn,
) -> bool {
    let binding = &request.binding;
    let same = |given: Option<&str>, was: Option<&str>| {
        given.is_none() || given.map(str::trim) == was.map(str::trim)
    };
    let same_tags = || {
        let [given, was] = [binding, stored].map(|b| {
            b.tags_annotation
                .and_then(|text| TagSelector::parse(text).ok())
        });
        given.is_some() && given == was
    };
    (same(binding.arn_text, Some(stored_arn.as_str()))
        || binding
            .arn_text
            .is_some_and(|text| request.expand(text) == stored_arn.name()))
        && same(binding.name_annotation, stored.name_annotation)
        && same(binding.name_field, stored.name_field)
        && (same(binding.tags_annotation, stored.tags_annotation) || same_tags())
        && (binding.role_arn, binding.external_id) == (stored.role_arn, stored.external_id)
        && Inferred::FIXED
            .iter()
            .all(|&field| same(binding.inferred(field), stored.inferred(field)))
}

fn as_create(request: &BindingRequest<'_>) -> Result<Triage, Denial> {
    let binding = &request.binding;
    if !binding.has_spec {
        return Err(BindingDenial::NoSpec.into());
    }
    let carried_over =
        request.is_carried_over(ARN_FIELD, |stored| stored.arn_text == binding.arn_text);
    let mut given = Selectors::parse(binding, !carried_over, request.placeholders)?;
    let mut scope = request.placeholders.scope.clone();
    if let Some(arn) = &given.arn {
        refuse_overruled_name(request, arn)?;
        if !binding.has_selector_annotation() {
            if let Some(verdict) = literal(request, arn) {
                return Ok(Triage::Done(verdict));
            }
            scope = Scope::default();
            // Look up a changed ARN before denying the change. Some tools react to that denial by deleting and
            // recreating the binding, so arnhook must first know that the create would be admitted.
            given
                .names
                .extend(GroupName::parse(arn.name()).map(|name| (NameSource::ArnField, name)));
        }
    }
    let Some(selector) = given.primary() else {
        return Err(BindingDenial::NoSelector {
            binding_api: binding.binding_api,
            origin: request.origin,
            misspelling: misspelling(binding),
        }
        .into());
    };
    check_names_agree(request, &given)?;
    let role = binding.role().map_err(SelectorError::from)?;
    let mut confined_to = None;
    if let Some(policy) = request.enforced_policy()
        && role.is_some()
        && !policy.has_rule_for(request.claimant())
    {
        let held = request
            .stored_with_arn()
            .filter(|(stored, _)| stored.role().as_ref() == Ok(&role));
        let (_, held) = held.ok_or_else(|| request.policy_denial(selector.in_words()))?;
        confined_to = Some(held.clone());
    }
    Ok(Triage::LookUp(Lookup {
        selector,
        role,
        confined_to,
        scope,
        given,
    }))
}

/// Admits a binding that has a literal ARN and no selector annotation. Returns `None` if an update changes the ARN.
fn literal(request: &BindingRequest<'_>, arn: &GroupArn) -> Option<Verdict> {
    let binding = &request.binding;
    match request.stored_with_arn() {
        Some((stored, stored_arn)) => {
            (stored_arn == arn).then(|| edits::keep(binding, stored, arn))
        }
        None if binding.arn.is_some() => Some(edits::with_arn(Outcome::Untouched, binding, arn)),
        None => Some(edits::with_arn(Outcome::Resolved, binding, arn)),
    }
}

/// Denies a binding that may be rebound if `spec.targetGroupName` and its ARN name different target groups.
fn refuse_overruled_name(request: &BindingRequest<'_>, arn: &GroupArn) -> Result<(), Denial> {
    match request.binding.name_field.map(str::trim) {
        Some(name)
            if request.expand(name) != arn.name()
                && request.rebinding
                && request.binding.wants_rebind() =>
        {
            Err(BindingDenial::Conflict(
                format!("{} is {}", NameSource::NameField, Quoted(name)),
                arn_in_words(arn),
            )
            .into())
        }
        _ => Ok(()),
    }
}

fn check_names_agree(request: &BindingRequest<'_>, given: &Selectors) -> Result<(), Denial> {
    let Some(first) = given.names.first() else {
        return Ok(());
    };
    if let Some(other) = given.names.iter().find(|(_, name)| *name != first.1) {
        return Err(BindingDenial::Conflict(name_in_words(first), name_in_words(other)).into());
    }
    // A restored binding's ARN may be out of date, which only a lookup can show, so it is not compared here.
    match given.arn.as_ref().filter(|_| !request.may_be_restore()) {
        Some(arn) if arn.name() != first.1.as_str() => {
            Err(BindingDenial::Conflict(name_in_words(first), arn_in_words(arn)).into())
        }
        _ => Ok(()),
    }
}

pub(super) fn name_in_words((source, name): &(NameSource, GroupName)) -> String {
    format!("{source} is {}", Quoted(name.as_str()))
}

pub(super) fn arn_in_words(arn: &GroupArn) -> String {
    format!("spec.targetGroupARN is {arn}")
}
