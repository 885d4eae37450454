//! What a plan does to the group that a binding uses today.

use std::collections::BTreeSet;

use super::Plan;
use super::group::PlannedGroup;
use super::resource::Action;
use crate::kinds::binding::rebind::contradiction;
use crate::kinds::binding::{Binding, Eligibility, Inferred, Selectors};
use crate::resources::target_group::{GroupName, Selector};
use crate::resources::{Placeholders, Scope};
use crate::text::{Quoted, quoted_list};
use crate::verdict::Concern;

/// What the object's annotations come to once the plan is applied.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Afterwards {
    Found,
    NotFound,
    /// For another reason than that.
    Denied,
    Unchecked,
}

/// What becomes of the binding.
enum Sequel {
    Follows(&'static str),
    Stays(String),
}

impl Plan {
    /// A warning if the plan replaces, deletes or retags the binding's group. `rebinds` says whether the server does.
    pub fn impact_on_binding(
        &self,
        binding: &Binding<'_>,
        afterwards: Afterwards,
        placeholders: Placeholders<'_>,
        rebinds: bool,
    ) -> Option<(Concern, String)> {
        let given = Selectors::parse(binding, true, placeholders).ok()?;
        let selector = given.primary();
        let lost_tags =
            |former: &PlannedGroup| self.lost_tags(former, selector.as_ref(), placeholders.scope);
        let is_hit =
            |former: &&PlannedGroup| former.action.deletes() || !lost_tags(former).is_empty();
        let former = match (&given.arn, &selector) {
            (Some(arn), _) => self.former_groups.get(arn).filter(is_hit)?,
            (None, selector) => self.selected_today(selector.as_ref()?).find(is_hit)?,
        };
        let group = match former.known_name() {
            Some(name) => format!("target group {} ({})", Quoted(name), former.group.arn),
            None => format!("target group {}", former.group.arn),
        };
        if let Some(trouble) = self.trouble_with_name(former) {
            let text = format!(
                "the plan replaces {group} under the same name, {trouble}. Give the group a name_prefix and \
                 create_before_destroy, and select it by its tags"
            );
            return Some((Concern::GroupOutage, text));
        }
        let change = match former.action {
            Action::Replace { .. } => format!("replaces {group}"),
            Action::MoveAway => format!("moves {group} to another region"),
            Action::DeleteLeftover => format!("deletes {group}, which an earlier apply replaced"),
            Action::Update => format!(
                "changes or removes the tag {} of {group}",
                quoted_list(&lost_tags(former), "and")
            ),
            _ => format!("deletes {group}"),
        };
        let is_sure = given.arn.is_some()
            || (former.action != Action::DeleteLeftover
                && selector
                    .as_ref()
                    .and_then(|selector| former.matches(selector))
                    .is_some());
        let subject = if is_sure {
            "This binding"
        } else {
            "If this binding is still on it, it"
        };
        Some(
            match self.sequel(binding, former, selector.clone(), afterwards, rebinds) {
                Sequel::Follows(words) => (
                    Concern::GroupChanges,
                    format!("the plan {change}. {subject} {words}"),
                ),
                Sequel::Stays(why) => (
                    Concern::GroupOutage,
                    format!("the plan {change}. {subject} will not follow, because {why}"),
                ),
            },
        )
    }

    /// Of the groups that the plan changes. One whose provider ignores some of the tags counts if it has another.
    fn selected_today<'a>(
        &'a self,
        selector: &'a Selector,
    ) -> impl Iterator<Item = &'a PlannedGroup> {
        let is_selected = move |former: &&PlannedGroup| match (former.matches(selector), selector) {
            _ if former.may_be_elsewhere => false,
            (None, Selector::Tags(wanted)) => wanted
                .tags()
                .keys()
                .any(|key| former.tags.known.contains_key(key)),
            (is_match, _) => is_match == Some(true),
        };
        self.former_groups
            .candidates(selector)
            .into_iter()
            .filter(is_selected)
    }

    /// The keys by whose change an update takes a group from `selector`.
    fn lost_tags(
        &self,
        former: &PlannedGroup,
        selector: Option<&Selector>,
        scope: &Scope,
    ) -> Vec<String> {
        let (Some(planned), Some(selector)) = (self.groups.get(&former.group.arn), selector) else {
            return Vec::new();
        };
        let [before, after] = [&former.tags, &planned.tags];
        let is_changed = |key: &&String| {
            before.known.get(*key) != after.known.get(*key) && !after.is_unknown(key)
        };
        let mut keys = BTreeSet::new();
        if let Selector::Tags(wanted) = selector {
            let loses = |(key, value): &(&String, &String)| after.known.get(*key) != Some(*value);
            keys.extend(wanted.tags().iter().filter(loses).map(|(key, _)| key));
        }
        let is_foreign = |(key, value): &(&String, &String)| {
            after.known.get(*key).is_some_and(|theirs| theirs != *value)
        };
        keys.extend(scope.pairs().filter(is_foreign).map(|(key, _)| key));
        keys.into_iter().filter(is_changed).cloned().collect()
    }

    /// Two groups cannot have one name at the same time.
    fn trouble_with_name(&self, former: &PlannedGroup) -> Option<&'static str> {
        let mut namesakes = self.groups.named(former.known_name()?);
        namesakes.find(|planned| !planned.group.arn.is_assigned() && !former.may_be_elsewhere)?;
        Some(match former.action {
            Action::Replace {
                creates_first: true,
            } => "and creates the new one first, so the apply will fail on the duplicate name",
            _ => {
                "so the old one must go first, and no request is served until the new one has targets"
            }
        })
    }

    fn sequel(
        &self,
        binding: &Binding<'_>,
        former: &PlannedGroup,
        selector: Option<Selector>,
        afterwards: Afterwards,
        rebinds: bool,
    ) -> Sequel {
        // A binding with only an ARN follows the name inside it.
        let by_name = || {
            GroupName::parse(former.group.name())
                .ok()
                .map(Selector::Name)
        };
        let followed = selector.clone().or_else(by_name);
        let candidates = followed.iter().flat_map(|followed| {
            let candidates = self.groups.candidates(followed).into_iter();
            candidates.filter_map(|planned| match planned.matches(followed) {
                Some(false) => None,
                is_match => Some((planned, is_match.is_some())),
            })
        });
        let successor =
            candidates.max_by_key(|(planned, is_sure)| (*is_sure, planned.is_changed()));
        let is_lost = match afterwards {
            Afterwards::Found if selector.is_some() => false,
            Afterwards::NotFound => true,
            _ => successor.is_none(),
        };
        if is_lost {
            return Sequel::Stays("no other group fits it".to_owned());
        }
        if let Err(why) = Eligibility::of(binding).check(rebinds) {
            let hint = if rebinds {
                ""
            } else {
                ", as far as check has been told by --values or --rebind"
            };
            return Sequel::Stays(format!(
                "{why}{hint}. It keeps the old ARN until it is deleted and applied again"
            ));
        }
        let own_value = |field: Inferred| {
            Some((
                field,
                binding
                    .inferred(field)
                    .filter(|_| binding.user_sets(field.field()))?
                    .to_owned(),
            ))
        };
        let own_fields = Vec::from_iter(Inferred::ALL.into_iter().filter_map(own_value));
        if let Some(why) =
            successor.and_then(|(planned, _)| contradiction(&own_fields, &planned.group))
        {
            return Sequel::Stays(why);
        }
        match successor {
            _ if afterwards == Afterwards::Denied => {
                Sequel::Stays("it is denied once the plan is applied".to_owned())
            }
            Some((_, false)) if afterwards != Afterwards::Found => Sequel::Follows(
                "has opted in to rebinding, but there is no telling yet whether a new group fits it",
            ),
            _ if former.action == Action::Update => {
                Sequel::Follows("will follow once that group is no longer in service")
            }
            Some((planned, true))
                if !planned.group.is_in_service()
                    && planned.group.unknown_load_balancer.is_none() =>
            {
                Sequel::Follows(
                    "will follow, but no listener in the plan forwards to the new group",
                )
            }
            _ if former.action
                == (Action::Replace {
                    creates_first: false,
                }) =>
            {
                Sequel::Follows(
                    "will follow, but only create_before_destroy would keep requests served meanwhile",
                )
            }
            _ => Sequel::Follows("will follow"),
        }
    }
}
