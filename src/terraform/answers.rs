//! Answers the admission rules' lookups by applying a Terraform plan's changes to what AWS has today.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::Plan;
use super::group::PlannedGroup;
use super::resource::Action;
use super::tags::PlannedTags;
use crate::kinds::binding::{Binding, Inferred};
use crate::resources::load_balancer::LoadBalancer;
use crate::resources::target_group::{
    Group, GroupArn, LookupError, Selector, UnknownLoadBalancer, near_names,
};
use crate::resources::{AwsError, Facts, Need, Pending, Role, Tags};
use crate::text::quoted_list;

/// The most searches for similar target group names in one plan. They are limited because each search scans all of the
/// plan's target groups, and nobody reads more suggestions than this.
const MAX_NAMES_COMPARED: usize = 200;

/// The attributes of a target group that must be known in order to allow or deny a binding.
#[derive(Default)]
pub struct UsedFields {
    name: bool,
    fields: Vec<Inferred>,
}

impl UsedFields {
    pub fn of(binding: &Binding<'_>, has_policy: bool) -> Self {
        let gives_name = binding
            .name_annotation
            .or(binding.name_field)
            .or(binding.arn_text)
            .is_some();
        // The target type must always be known, because target groups of some types cannot be bound at all.
        let matters =
            |field: &Inferred| *field == Inferred::TargetType || binding.inferred(*field).is_some();
        Self {
            name: has_policy || gives_name,
            fields: Inferred::ALL.into_iter().filter(matters).collect(),
        }
    }

    fn unknown_of(&self, planned: &PlannedGroup) -> Option<&'static str> {
        let field = self
            .fields
            .iter()
            .find(|field| planned.unknown_fields.contains(field));
        let name = (self.name && planned.may_have_any_name()).then_some("name");
        field.map(|field| field.field()).or(name)
    }
}

fn unknown(planned: &PlannedGroup, what: &str) -> AwsError {
    AwsError::Unchecked(format!(
        "the plan has {}, but does not know its {what} yet",
        planned.group.arn
    ))
}

impl Plan {
    /// Answers the open questions in `facts` as if the plan were applied. Returns `Pending` if AWS must first answer
    /// the questions that were added to `live`.
    pub fn answer(
        &self,
        facts: &mut Facts,
        live: &mut Facts,
        used_fields: &UsedFields,
    ) -> Result<(), Pending> {
        let Facts {
            groups,
            groups_by_arn,
            group_tags,
            targets,
            own_targets: _,
            load_balancers,
            certificates,
            certificates_by_arn,
            certificate_listing: _,
            locations,
        } = facts;
        [
            groups.try_answer_with(|role, selector| self.find(role, selector, live, used_fields)),
            groups_by_arn.try_answer_with(|role, arn| self.get(role, arn, live)),
            group_tags.try_answer_with(|role, (arn, need)| self.tags(role, arn, *need, live)),
            targets.try_answer_with(|role, arn| live.targets.get(role, assigned(arn))),
            load_balancers.try_answer_with(|role, arn| self.load_balancer(role, arn, live)),
            certificates.try_answer_with(|role, search| self.certificates.find(role, search, live)),
            certificates_by_arn
                .try_answer_with(|role, query| live.certificates_by_arn.get(role, query.clone())),
            locations.try_answer_with(|role, failure| live.locations.get(role, failure.clone())),
        ]
        .into_iter()
        .collect()
    }

    fn deletes(&self, arn: &GroupArn) -> bool {
        self.former_groups
            .get(arn)
            .is_some_and(|former| former.action.deletes())
    }

    /// Returns a target group's tags after the apply. For an updated target group, adds the tags that it has in AWS and
    /// that the plan does not mention, unless AWS may not be called.
    fn tags_with_todays(
        &self,
        role: Option<&Role>,
        planned: &PlannedGroup,
        need: Need,
        live: &mut Facts,
    ) -> Result<Result<PlannedTags, AwsError>, Pending> {
        let arn = &planned.group.arn;
        let Some(former) = self
            .former_groups
            .get(arn)
            .filter(|_| planned.action == Action::Update)
        else {
            return Ok(Ok(planned.tags.clone()));
        };
        Ok(match live.group_tags.get(role, (assigned(arn), need))? {
            Err(AwsError::Unchecked(_)) => Ok(planned.tags.clone()),
            today => today.map(|today| planned.tags.on_top_of(&today, &former.tags)),
        })
    }

    /// Whether the target group might match `selector` through tags that it has in AWS but the plan does not show.
    fn may_match_by_todays(
        &self,
        planned: &PlannedGroup,
        selector: &Selector,
        matches_today: bool,
    ) -> bool {
        let (Selector::Tags(wanted), Some(former)) =
            (selector, self.former_groups.get(&planned.group.arn))
        else {
            return false;
        };
        let is_changed = |key: &String| former.tags.known.get(key) != planned.tags.known.get(key);
        matches_today || planned.matches(selector).is_none() || wanted.tags().keys().any(is_changed)
    }

    fn find(
        &self,
        role: Option<&Role>,
        selector: &Selector,
        live: &mut Facts,
        used_fields: &UsedFields,
    ) -> Result<Result<Group, LookupError>, Pending> {
        let today = live.groups.get(role, selector.clone())?;
        let is_offline = matches!(today, Err(LookupError::Failed(AwsError::Unchecked(_))));
        let (mut matches, miss) = match today {
            Ok(group) => (vec![group], None),
            Err(LookupError::Ambiguous(groups)) => (groups, None),
            Err(LookupError::Failed(_)) if is_offline => (Vec::new(), None),
            Err(failure @ LookupError::Failed(_)) => return Ok(Err(failure)),
            Err(miss) => (Vec::new(), Some(miss)),
        };
        let mut candidates = self.groups.candidates(selector);
        candidates.retain(|planned| planned.is_changed() || is_offline);
        // Request the tags of all candidates before using any answer, so that the lookups are batched.
        let mut answers = Vec::new();
        for planned in candidates {
            let matches_today = matches.iter().any(|group| group.arn == planned.group.arn);
            let tags = self
                .may_match_by_todays(planned, selector, matches_today)
                .then(|| self.tags_with_todays(role, planned, Need::ForVerdict, live));
            answers.push((planned, matches_today, tags));
        }
        matches.retain(|group| self.former_groups.get(&group.arn).is_none());
        let mut matches: Vec<Group> = matches
            .into_iter()
            .map(|group| self.listeners.apply_to(group))
            .collect();

        let mut unsure = None;
        let mut doubt = None;
        for (planned, matches_today, tags) in answers {
            let tags = match tags.transpose()?.transpose() {
                Ok(tags) => tags,
                Err(failure) => return Ok(Err(LookupError::Failed(failure))),
            };
            let tags = tags.as_ref().unwrap_or(&planned.tags);
            let (is_match, what) = match selector {
                Selector::Name(_) => (planned.matches(selector), "name"),
                Selector::Tags(wanted) => (tags.matches(wanted), "tags"),
            };
            match is_match {
                Some(false) => {}
                None => unsure = Some((planned, what)),
                // The binding's IAM role selects an AWS account, but a plan does not say in which account it creates a
                // target group, so the match is uncertain.
                Some(true) if role.is_some() && !matches_today => {
                    unsure = Some((planned, "account"))
                }
                Some(true) if planned.may_be_elsewhere => unsure = Some((planned, "region")),
                Some(true) => {
                    doubt = doubt.or(used_fields.unknown_of(planned).map(|what| (planned, what)));
                    matches.push(Group {
                        tags: tags.all(),
                        ..planned.group.clone()
                    });
                }
            }
        }
        // Target group names are unique, so after a definite match by name, ignore target groups with unknown names.
        let unsure = unsure.filter(|_| matches.is_empty() || matches!(selector, Selector::Tags(_)));
        Ok(match (matches.len(), unsure.or(doubt)) {
            (2.., _) if matches!(selector, Selector::Tags(_)) => {
                Err(LookupError::Ambiguous(matches))
            }
            (_, Some((planned, what))) => Err(LookupError::Failed(unknown(planned, what))),
            (_, None) => matches
                .pop()
                .ok_or_else(|| self.miss(selector, miss, is_offline)),
        })
    }

    /// Returns the error for a selector that matches no target group after the apply. `today` is the error from the
    /// lookup in AWS, if that found no match either.
    fn miss(
        &self,
        selector: &Selector,
        today: Option<LookupError>,
        is_offline: bool,
    ) -> LookupError {
        let mut near = match selector {
            Selector::Name(name)
                if self.names_compared.fetch_add(1, Ordering::Relaxed) < MAX_NAMES_COMPARED =>
            {
                near_names(name, self.groups.names())
            }
            _ => Vec::new(),
        };
        let is_deleted_match = |former: &PlannedGroup| {
            former.action.deletes()
                && !former.may_be_elsewhere
                && former.matches(selector) == Some(true)
        };
        if is_offline
            && !self
                .former_groups
                .candidates(selector)
                .into_iter()
                .any(is_deleted_match)
        {
            near.truncate(3);
            let hint = if near.is_empty() {
                String::new()
            } else {
                format!(" (similar names: {})", quoted_list(&near, "and"))
            };
            return LookupError::Failed(AwsError::Unchecked(format!(
                "the plan has no such group{hint}, and AWS was not asked"
            )));
        }
        match (today, selector) {
            (
                Some(LookupError::NoTagMatch {
                    mut unmatched,
                    closest,
                    without_hints,
                }),
                Selector::Tags(wanted),
            ) => {
                for (key, value) in wanted.tags() {
                    if !self.groups.carrying(key, value).is_empty() {
                        unmatched.retain(|pair| *pair != format!("{key}={value}"));
                    }
                }
                LookupError::NoTagMatch {
                    unmatched,
                    closest,
                    without_hints,
                }
            }
            (_, Selector::Tags(_)) => LookupError::NoTagMatch {
                unmatched: Vec::new(),
                closest: Vec::new(),
                without_hints: None,
            },
            (today, Selector::Name(_)) => {
                if let Some(LookupError::NoSuchName { near: in_aws }) = today {
                    let others: Vec<String> = in_aws
                        .into_iter()
                        .filter(|name| !near.contains(name))
                        .collect();
                    near.extend(others);
                }
                LookupError::NoSuchName { near }
            }
        }
    }

    fn get(
        &self,
        role: Option<&Role>,
        arn: &GroupArn,
        live: &mut Facts,
    ) -> Result<Result<Option<Group>, AwsError>, Pending> {
        if self.deletes(arn) {
            return Ok(Ok(None));
        }
        let planned = self.groups.get(arn).map(|planned| planned.group.clone());
        if !arn.is_assigned() {
            return Ok(Ok(planned));
        }
        Ok(match live.groups_by_arn.get(role, assigned(arn))? {
            Err(AwsError::Unchecked(_)) if planned.is_some() => Ok(planned),
            today => today.map(|group| group.map(|group| self.listeners.apply_to(group))),
        })
    }

    fn tags(
        &self,
        role: Option<&Role>,
        arn: &GroupArn,
        need: Need,
        live: &mut Facts,
    ) -> Result<Result<Arc<Tags>, AwsError>, Pending> {
        let all = |planned: &PlannedGroup, tags: &PlannedTags| {
            tags.all().ok_or_else(|| unknown(planned, "tags"))
        };
        Ok(match self.groups.get(arn) {
            Some(planned) if planned.is_changed() => self
                .tags_with_todays(role, planned, need, live)?
                .and_then(|tags| all(planned, &tags)),
            planned => match (live.group_tags.get(role, (assigned(arn), need))?, planned) {
                (Err(AwsError::Unchecked(_)), Some(planned)) => all(planned, &planned.tags),
                (today, _) => today,
            },
        })
    }

    fn load_balancer(
        &self,
        role: Option<&Role>,
        arn: &str,
        live: &mut Facts,
    ) -> Result<Result<Option<LoadBalancer>, AwsError>, Pending> {
        if self.changed_load_balancers.contains(arn) {
            return Ok(Err(AwsError::Unchecked(
                UnknownLoadBalancer::Planned.to_string(),
            )));
        }
        live.load_balancers.get(role, arn.to_owned())
    }
}

/// Returns a target group's plain ARN, without the Terraform address, for a lookup in AWS.
fn assigned(arn: &GroupArn) -> GroupArn {
    GroupArn::parse(arn.as_str()).unwrap_or_else(|| arn.clone())
}
