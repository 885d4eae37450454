//! An admission request whose objects have been read as bindings.

use std::borrow::Cow;

use super::denial::BindingDenial;
use crate::kinds::binding::{Binding, BindingApi, View};
use crate::kinds::{Origin, Request};
use crate::policy::{Claimant, Judgement, Mode, Policy, User};
use crate::resources::target_group::GroupArn;
use crate::resources::{Placeholders, Tags};
use crate::verdict::Denial;

/// A [`Request`] whose objects have been read as bindings.
pub struct BindingRequest<'a> {
    pub origin: Origin,
    pub binding: Binding<'a>,
    pub stored: Option<Binding<'a>>,
    pub namespace: &'a str,
    pub placeholders: Placeholders<'a>,
    pub user: &'a User,
    pub policy: Option<&'a Policy>,
    /// Whether `--rebind` is on.
    pub rebinding: bool,
}

impl<'a> BindingRequest<'a> {
    pub fn new(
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

    pub fn stored_with_arn(&self) -> Option<(&Binding<'a>, &GroupArn)> {
        self.stored
            .as_ref()
            .and_then(|stored| Some((stored, stored.arn.as_ref()?)))
    }

    /// Expands the placeholders in `text` for a comparison. Invalid text is returned unchanged, and denied elsewhere.
    pub fn expand<'t>(&self, text: &'t str) -> Cow<'t, str> {
        self.placeholders.expand(text.trim()).unwrap_or(text.into())
    }

    pub fn claimant(&self) -> Claimant<'_> {
        Claimant {
            namespace: self.namespace,
            role: self.binding.role_arn,
        }
    }

    /// Returns the policy, if it is enforced and does not exempt the requesting user.
    pub fn enforced_policy(&self) -> Option<&Policy> {
        self.policy
            .filter(|policy| policy.mode == Mode::Enforce && !policy.exempts(self.user))
    }

    pub fn ask_policy(&self, group_name: &str, tags: Option<&Tags>) -> Judgement {
        self.enforced_policy().map_or(Judgement::Allowed, |policy| {
            policy.judge(self.claimant(), group_name, tags)
        })
    }

    /// Whether the stored binding already uses `arn` through the same IAM role. The policy does not deny such a
    /// binding.
    pub fn already_holds(&self, arn: &GroupArn) -> bool {
        let holds = |stored: &Binding<'_>| {
            stored.arn.as_ref() == Some(arn) && stored.role_arn == self.binding.role_arn
        };
        self.stored.as_ref().is_some_and(holds)
    }

    /// Whether the update adds a name or tags selector to a binding that had only an ARN.
    pub fn is_migration(&self) -> bool {
        self.binding.has_selector()
            && self
                .stored
                .as_ref()
                .is_some_and(|stored| !stored.has_selector())
    }

    /// Whether the request may restore a backup, which has both a selector and the ARN that arnhook once filled in.
    pub fn may_be_restore(&self) -> bool {
        self.origin != Origin::Manifest
            && self.stored.is_none()
            && self.binding.has_selector_annotation()
            && !self.binding.is_made_by_rebind()
    }

    /// Whether a field's value comes only from the stored object that the update was merged into, not from the user.
    pub fn is_carried_over(
        &self,
        field: &str,
        same_as_stored: impl Fn(&Binding<'_>) -> bool,
    ) -> bool {
        self.stored.as_ref().is_some_and(same_as_stored) && !self.binding.user_sets(field)
    }

    pub fn policy_denial(&self, group: String) -> Denial {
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
