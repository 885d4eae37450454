//! What to answer about a binding. `plan` decides all that it can without AWS, `gather` says what else is
//! needed, and `conclude` decides the rest.

mod allow_from;
mod conclude;
mod denial;
mod edits;
mod gather;
mod no_op;
mod occupied;
mod plan;
mod rebind_to;
mod restored_name;
mod validate;
mod warnings;

#[cfg(test)]
mod tests;

use std::borrow::Cow;

use self::denial::BindingDenial;
use self::plan::{Lookup, Plan};
use super::{Binding, BindingApi, View};
use crate::kinds::{Origin, Request};
use crate::policy::{Claimant, Judgement, Mode, Policy, User};
use crate::resources::target_group::GroupArn;
use crate::resources::{Facts, Pending, Placeholders, Tags};
use crate::verdict::{Denial, Outcome, Verdict};

pub fn mutate(
    binding_api: BindingApi,
    request: &Request<'_>,
    facts: &mut Facts,
) -> Result<Verdict, Pending> {
    let view = View::read(request.object);
    let stored = request.stored.map(View::read);
    if let Err(denial) = view.metadata.check_limits() {
        return Ok(Verdict::deny(denial));
    }
    let read = BindingRequest::new(binding_api, request, &view, stored.as_ref());
    let networking = match allow_from::plan(&read) {
        Ok(plan) => plan,
        Err(denial) => return Ok(warnings::add(&read, Verdict::deny(denial))),
    };
    let mut verdict = match plan::plan(&read) {
        Plan::Done(verdict) => verdict,
        Plan::LookUp(lookup) => conclude::conclude(&read, &lookup, facts)?,
    };
    if verdict.denial().is_none()
        && let Err(stop) = restored_name::check(&read, &verdict, facts)
            .and_then(|()| allow_from::carry_out(networking, &read, facts, &mut verdict))
    {
        let mut denied = stop.into_verdict()?;
        denied.selector = verdict.selector;
        denied.found = verdict.found;
        verdict.group.inspect(|group| denied.name_group(group));
        verdict = warnings::add(&read, denied);
    }
    verdict.explain_placeholders(read.placeholders, read.binding.selector_texts());
    if let Some(stored) = read
        .stored
        .as_ref()
        .filter(|_| verdict.outcome == Outcome::Kept)
    {
        edits::keep_contested(&mut verdict, &read.binding, stored);
    }
    if verdict.denial().is_none() {
        rebind_to::receive(&read, &mut verdict);
    }
    let has_name_for_arn = read
        .binding
        .arn_text
        .is_some_and(|text| !text.starts_with("arn:"));
    if has_name_for_arn {
        no_op::restore_times(request, &mut verdict);
    }
    if read.stored.is_none()
        && verdict.denial().is_none()
        && (has_name_for_arn || read.binding.has_selector())
    {
        edits::drop_checkpoint(&mut verdict, &read.binding);
    }
    Ok(verdict)
}

pub fn validate(
    binding_api: BindingApi,
    request: &Request<'_>,
    facts: &mut Facts,
) -> Result<Verdict, Pending> {
    let view = View::read(request.object);
    let stored = request.stored.map(View::read);
    validate::validate(
        &BindingRequest::new(binding_api, request, &view, stored.as_ref()),
        facts,
    )
}

/// A [`Request`] whose objects have been read as bindings.
struct BindingRequest<'a> {
    origin: Origin,
    binding: Binding<'a>,
    stored: Option<Binding<'a>>,
    namespace: &'a str,
    placeholders: Placeholders<'a>,
    user: &'a User,
    policy: Option<&'a Policy>,
    /// Whether `--rebind` is on.
    rebinding: bool,
}

impl<'a> BindingRequest<'a> {
    fn new(
        binding_api: BindingApi,
        request: &Request<'a>,
        view: &'a View<'a>,
        stored: Option<&'a View<'a>>,
    ) -> Self {
        let mut binding = Binding::read(binding_api, view);
        binding.arn = request.group.cloned().or(binding.arn);
        Self {
            origin: request.origin,
            binding,
            stored: stored.map(|stored| Binding::read(binding_api, stored)),
            namespace: request.namespace,
            placeholders: request.placeholders(),
            user: request.user,
            policy: request.policy,
            rebinding: request.settings.rebinding,
        }
    }

    fn stored_with_arn(&self) -> Option<(&Binding<'a>, &GroupArn)> {
        self.stored
            .as_ref()
            .and_then(|stored| Some((stored, stored.arn.as_ref()?)))
    }

    /// For comparing. Text that cannot be expanded is denied elsewhere.
    fn expand<'t>(&self, text: &'t str) -> Cow<'t, str> {
        self.placeholders.expand(text.trim()).unwrap_or(text.into())
    }

    fn claimant(&self) -> Claimant<'_> {
        Claimant {
            namespace: self.namespace,
            role: self.binding.role_arn,
        }
    }

    /// The policy, if it can deny this request.
    fn enforced_policy(&self) -> Option<&Policy> {
        self.policy
            .filter(|policy| policy.mode == Mode::Enforce && !policy.exempts(self.user))
    }

    fn ask_policy(&self, group_name: &str, tags: Option<&Tags>) -> Judgement {
        self.enforced_policy().map_or(Judgement::Allowed, |policy| {
            policy.judge(self.claimant(), group_name, tags)
        })
    }

    /// Whether the stored binding already holds `arn` through the same role. Policy leaves that alone.
    fn already_holds(&self, arn: &GroupArn) -> bool {
        let holds = |stored: &Binding<'_>| {
            stored.arn.as_ref() == Some(arn) && stored.role_arn == self.binding.role_arn
        };
        self.stored.as_ref().is_some_and(holds)
    }

    /// Whether it adds the binding's first selector.
    fn is_migration(&self) -> bool {
        self.binding.has_selector()
            && self
                .stored
                .as_ref()
                .is_some_and(|stored| !stored.has_selector())
    }

    /// Whether it could come from a backup, which holds a selector and the ARN that we once filled in for it.
    fn may_be_restore(&self) -> bool {
        self.origin != Origin::Manifest
            && self.stored.is_none()
            && self.binding.has_selector_annotation()
            && !self.binding.is_made_by_rebind()
    }

    /// Whether a field's value is only there because the update was merged into the stored object.
    fn is_carried_over(&self, field: &str, same_as_stored: impl Fn(&Binding<'_>) -> bool) -> bool {
        self.stored.as_ref().is_some_and(same_as_stored) && !self.binding.user_sets(field)
    }

    fn policy_denial(&self, group: String) -> Denial {
        BindingDenial::Policy {
            namespace: self.namespace.to_owned(),
            group,
            role: self.binding.role_arn.map(str::to_owned),
            allowed_groups: self
                .policy
                .map(|policy| policy.allowed_groups(self.claimant()))
                .unwrap_or_default(),
        }
        .into()
    }
}
