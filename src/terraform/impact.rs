//! Works out how a Terraform plan affects the target group that a binding uses today.

use std::collections::BTreeSet;

use super::group::PlannedGroup;
use super::resource::Action;
use super::{Afterwards, Impact, Plan};
use crate::kinds::binding::annotations::CONTESTED;
use crate::kinds::binding::occupancy::{Occupancy, OwnTargets};
use crate::kinds::binding::watching::rebind::contradiction;
use crate::kinds::binding::{Binding, Eligibility, Inferred, Selectors};
use crate::resources::target_group::{Group, GroupName, Selector};
use crate::resources::{AwsError, Facts, Pending, Placeholders, Scope};
use crate::text::{Quoted, quoted_list};
use crate::verdict::Concern;

/// The situation of a binding once the Terraform plan is applied.
#[derive(Clone, Copy)]
pub struct Outlook<'a> {
    pub afterwards: Afterwards,
    /// The target group that the binding's selector finds after the apply.
    pub found: Option<&'a Group>,
    pub placeholders: Placeholders<'a>,
    /// Whether arnhook runs with `--rebind`, and so moves bindings to replacement target groups.
    pub rebinds: bool,
}

/// Whether arnhook will rebind a binding to another target group after the plan is applied.
enum Fate {
    Follows(&'static str),
    Stays(String),
    /// It is unknown whether the binding will be rebound, because the targets of the old or new target group could not
    /// be read.
    Untold(AwsError),
}

impl Plan {
    /// Returns the effect on a binding if the plan replaces, deletes or retags its target group. `facts` holds the
    /// answers as they will be after the apply.
    pub fn impact_on_binding(
        &self,
        binding: &Binding<'_>,
        outlook: Outlook<'_>,
        facts: &mut Facts,
    ) -> Result<Option<Impact>, Pending> {
        let Ok(given) = Selectors::parse(binding, true, outlook.placeholders) else {
            return Ok(None);
        };
        let selector = given.primary();
        let scope = outlook.placeholders.scope;
        let mut formers: Vec<&PlannedGroup> = match (&given.arn, &selector) {
            (Some(arn), _) => self.former_groups.get(arn).into_iter().collect(),
            (None, selector) => selector
                .iter()
                .flat_map(|selector| self.selected_today(selector))
                .collect(),
        };
        formers.retain(|former| {
            former.action.deletes() || !self.lost_tags(former, selector.as_ref(), scope).is_empty()
        });
        let judge =
            |former: &PlannedGroup| self.impact_of_change(former, binding, &given, outlook, facts);
        let impacts: Result<Vec<Impact>, Pending> = formers.into_iter().map(judge).collect();
        Ok(Impact::gravest(impacts?))
    }

    fn impact_of_change(
        &self,
        former: &PlannedGroup,
        binding: &Binding<'_>,
        given: &Selectors,
        outlook: Outlook<'_>,
        facts: &mut Facts,
    ) -> Result<Impact, Pending> {
        let selector = given.primary();
        let group = match former.known_name() {
            Some(name) => format!("target group {} ({})", Quoted(name), former.group.arn),
            None => format!("target group {}", former.group.arn),
        };
        if let Some(trouble) = self.trouble_with_name(former) {
            let text = format!(
                "the plan replaces {group} under the same name, {trouble}. Give the group a name_prefix and \
                 create_before_destroy, and select it by its tags"
            );
            return Ok(Impact::new(Concern::GroupOutage, text));
        }
        let change = match former.action {
            Action::Replace { .. } => format!("replaces {group}"),
            Action::MoveAway => format!("moves {group} to another region"),
            Action::DeleteLeftover => format!("deletes {group}, which an earlier apply replaced"),
            Action::Update => format!(
                "changes or removes the tag {} of {group}",
                quoted_list(
                    &self.lost_tags(former, selector.as_ref(), outlook.placeholders.scope),
                    "and"
                )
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
            "If this binding still uses that target group, it"
        };
        let follows = |words: &str| {
            Impact::new(
                Concern::GroupChanges,
                format!("the plan {change}. {subject} {words}"),
            )
        };
        Ok(
            match self.fate(binding, former, selector, outlook, facts)? {
                Fate::Follows(words) => follows(words),
                Fate::Stays(why) => Impact::new(
                    Concern::GroupOutage,
                    format!("the plan {change}. {subject} will not be rebound, because {why}"),
                ),
                Fate::Untold(why) => Impact {
                    doubt: Some(why),
                    ..follows(
                        "will be rebound only if the other matching target group is empty or has the binding's targets",
                    )
                },
            },
        )
    }

    /// Returns the target groups that the plan changes and that `selector` matches today. The provider's `ignore_tags`
    /// can hide some selected tags from the plan, so in that case one visible matching tag is enough.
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

    /// Returns the tag keys whose planned change stops the target group from matching `selector` or this cluster.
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

    /// Describes what goes wrong if the plan replaces a target group under the same name. AWS does not allow two target
    /// groups with one name at the same time.
    fn trouble_with_name(&self, former: &PlannedGroup) -> Option<&'static str> {
        let mut namesakes = self.groups.named(former.known_name()?);
        namesakes.find(|planned| !planned.group.arn.is_assigned() && !former.may_be_elsewhere)?;
        Some(match former.action {
            Action::Replace {
                creates_first: true,
            } => "and creates the new one first, so the apply will fail on the duplicate name",
            _ => {
                "so the old one must be deleted first, and no request is served until the new one has targets"
            }
        })
    }

    fn fate(
        &self,
        binding: &Binding<'_>,
        former: &PlannedGroup,
        selector: Option<Selector>,
        outlook: Outlook<'_>,
        facts: &mut Facts,
    ) -> Result<Fate, Pending> {
        let Outlook {
            afterwards,
            rebinds,
            ..
        } = outlook;
        // If a binding has only an ARN, arnhook looks for its new target group by the name inside that ARN.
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
            return Ok(Fate::Stays(
                "no other target group matches its selector".to_owned(),
            ));
        }
        // Rebinding by name cannot prevent an outage, because the new target group either has another name, or can be
        // created only after the old target group is deleted.
        if matches!(&followed, Some(Selector::Name(name)) if name.as_str() == former.group.name()) {
            return Ok(Fate::Stays(
                "rebinding by name accepts only a group of the same name. Select the target group by its tags".to_owned(),
            ));
        }
        if let Err(why) = Eligibility::of(binding).check(rebinds) {
            let hint = if rebinds {
                ""
            } else {
                " (if rebinding is enabled, pass --values or --rebind to arnhook check)"
            };
            return Ok(Fate::Stays(format!(
                "{why}{hint}. The binding keeps the old ARN until it is deleted and applied again"
            )));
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
            return Ok(Fate::Stays(why));
        }
        let sure = successor
            .filter(|(_, is_sure)| *is_sure)
            .map(|(planned, _)| &planned.group);
        if let Some(existing) = outlook
            .found
            .or(sure)
            .filter(|group| group.arn.is_assigned())
            && let Some(fate) = unless_free(binding, &former.group, existing, facts)?
        {
            return Ok(fate);
        }
        Ok(match successor {
            _ if afterwards == Afterwards::Denied => {
                Fate::Stays("the binding is denied once the plan is applied".to_owned())
            }
            Some((_, false)) if afterwards != Afterwards::Found => Fate::Follows(
                "has opted in to rebinding, but the plan does not show yet whether a new target group matches its selector",
            ),
            _ if former.action == Action::Update => Fate::Follows(
                "will be rebound once no load balancer forwards to the old target group",
            ),
            Some((planned, true))
                if !planned.group.is_in_service()
                    && planned.group.unknown_load_balancer.is_none() =>
            {
                Fate::Follows(
                    "will be rebound, but no listener in the plan forwards to the new group",
                )
            }
            _ if former.action
                == (Action::Replace {
                    creates_first: false,
                }) =>
            {
                Fate::Follows(
                    "will be rebound, but requests will fail during the replacement unless you set create_before_destroy",
                )
            }
            _ => Fate::Follows("will be rebound"),
        })
    }
}

/// Checks the targets of the existing target group `new`. Returns `None` if they allow arnhook to rebind the binding
/// from `old` to `new`, and otherwise the reason why they may not.
fn unless_free(
    binding: &Binding<'_>,
    old: &Group,
    new: &Group,
    facts: &mut Facts,
) -> Result<Option<Fate>, Pending> {
    if binding.is_shared() {
        return Ok(None);
    }
    let role = binding.role().ok().flatten();
    let [of_old, of_new] =
        [old, new].map(|group| facts.targets.get(role.as_ref(), group.arn.clone()));
    let (of_old, of_new) = match (of_old?, of_new?) {
        (Ok(of_old), Ok(of_new)) => (of_old, of_new),
        (Err(why), _) | (_, Err(why)) => return Ok(Some(Fate::Untold(why))),
    };
    let mut own = OwnTargets::default();
    own.extend(of_old.iter().map(|target| &target.id));
    let is_contested = binding.metadata.annotation(CONTESTED).is_some();
    let obstacle = Occupancy::of(new, &of_new, &own, old.vpc_id.as_deref()).obstacle(is_contested);
    Ok(obstacle.map(|obstacle| {
        Fate::Stays(format!(
            "the other matching target group, {}, {obstacle}",
            Quoted(new.name())
        ))
    }))
}
