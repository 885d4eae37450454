//! Answering the rules from a plan, on top of what AWS says today.

use std::sync::Arc;

use super::Plan;
use super::group::{self, NO_SCOPE, Naming, PlannedGroup};
use super::listeners::{NEW, PERHAPS};
use crate::kinds::binding::{Binding, Inferred};
use crate::resources::load_balancer::LoadBalancer;
use crate::resources::target_group::{Group, GroupArn, LookupError, Selector, near_names};
use crate::resources::{AwsError, Facts, Need, Pending, Role, Tags};
use crate::text::quoted_list;

/// What a verdict turns on, beside finding the group.
#[derive(Default)]
pub struct Concerns {
    name: bool,
    arn: bool,
    fields: Vec<Inferred>,
}

impl Concerns {
    pub fn of(binding: &Binding<'_>, has_policy: bool) -> Self {
        let gives_name = binding
            .name_annotation
            .or(binding.name_field)
            .or(binding.arn_text)
            .is_some();
        // A group of some types cannot be bound at all.
        let matters =
            |field: &Inferred| *field == Inferred::TargetType || binding.inferred(*field).is_some();
        Self {
            name: has_policy || gives_name,
            arn: binding.arn.is_some(),
            fields: Inferred::ALL.into_iter().filter(matters).collect(),
        }
    }

    fn unknown_of(&self, planned: &PlannedGroup) -> Option<&'static str> {
        let field = self
            .fields
            .iter()
            .find(|field| planned.unknown_fields.contains(field));
        let name = (self.name && planned.naming == Naming::Unknown).then_some("name");
        let account = (self.arn && planned.group.arn.scope() == NO_SCOPE).then_some("account");
        field.map(|field| field.field()).or(name).or(account)
    }
}

fn unknown(planned: &PlannedGroup, what: &str) -> AwsError {
    AwsError::Unchecked(format!(
        "the plan has {}, but does not know its {what} yet",
        planned.address
    ))
}

impl Plan {
    /// Answers `facts`. If it is pending, `live` has questions for AWS.
    pub fn answer(
        &self,
        facts: &mut Facts,
        live: &mut Facts,
        concerns: &Concerns,
    ) -> Result<(), Pending> {
        let Facts {
            groups,
            groups_by_arn,
            group_tags,
            load_balancers,
            certificates,
            certificates_by_arn,
            scopes,
        } = facts;
        [
            groups.try_answer_with(|role, selector| self.find(role, selector, live, concerns)),
            groups_by_arn.try_answer_with(|role, arn| self.get(role, arn, live)),
            group_tags.try_answer_with(|role, (arn, need)| self.tags(role, arn, *need, live)),
            load_balancers.try_answer_with(|role, arn| self.load_balancer(role, arn, live)),
            certificates.try_answer_with(|role, query| {
                Ok(self
                    .certificates
                    .amend(query, live.certificates.get(role, query.clone())?))
            }),
            certificates_by_arn
                .try_answer_with(|role, query| live.certificates_by_arn.get(role, query.clone())),
            scopes.try_answer_with(|role, failure| live.scopes.get(role, failure.clone())),
        ]
        .into_iter()
        .collect()
    }

    fn planned(&self, arn: &GroupArn) -> Option<&PlannedGroup> {
        self.groups.iter().find(|planned| planned.group.arn == *arn)
    }

    fn deletes(&self, arn: &GroupArn) -> bool {
        self.deleted_groups
            .iter()
            .any(|deleted| deleted.group.arn == *arn)
    }

    /// A group that AWS has today, with the load balancers that it will have.
    fn with_listeners(&self, group: Group) -> Group {
        let load_balancers = self
            .listeners
            .of_existing_group(group.arn.as_str(), Some(&group.load_balancers));
        Group {
            load_balancers: load_balancers.into(),
            ..group
        }
    }

    fn find(
        &self,
        role: Option<&Role>,
        selector: &Selector,
        live: &mut Facts,
        concerns: &Concerns,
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
        let is_changed =
            |arn: &GroupArn| self.planned(arn).is_some_and(|planned| planned.is_changed);
        matches.retain(|group| !self.deletes(&group.arn) && !is_changed(&group.arn));
        let mut matches: Vec<Group> = matches
            .into_iter()
            .map(|group| self.with_listeners(group))
            .collect();

        let mut sure = Vec::new();
        let mut unsure = None;
        for planned in self
            .groups
            .iter()
            .filter(|planned| planned.is_changed || is_offline)
        {
            match planned.matches(selector) {
                Some(false) => {}
                // A plan does not say in which account it creates a group.
                Some(true) if role.is_some() => unsure = Some(unknown(planned, "account")),
                Some(true) => sure.push(planned),
                None => {
                    unsure = Some(unknown(
                        planned,
                        if let Selector::Name(_) = selector {
                            "name"
                        } else {
                            "tags"
                        },
                    ))
                }
            }
        }
        let doubt = sure
            .iter()
            .find_map(|planned| Some(unknown(planned, concerns.unknown_of(planned)?)));
        matches.extend(sure.iter().map(|planned| planned.group.clone()));
        // A name is unique, so another group that may have it changes nothing once one surely does.
        let unsure = unsure.filter(|_| matches.is_empty() || matches!(selector, Selector::Tags(_)));
        Ok(match (matches.len(), unsure.or(doubt)) {
            (2.., _) if matches!(selector, Selector::Tags(_)) => Err(LookupError::Ambiguous(
                matches.into_iter().map(group::surely).collect(),
            )),
            (_, Some(unchecked)) => Err(LookupError::Failed(unchecked)),
            (_, None) => matches
                .pop()
                .ok_or_else(|| self.miss(selector, miss, is_offline)),
        })
    }

    /// `today` is why AWS found none, if it did not.
    fn miss(
        &self,
        selector: &Selector,
        today: Option<LookupError>,
        is_offline: bool,
    ) -> LookupError {
        let named = self
            .groups
            .iter()
            .filter(|planned| planned.naming == Naming::Known);
        let mut near = match selector {
            Selector::Name(name) => near_names(name, named.map(|planned| planned.group.name())),
            Selector::Tags(_) => Vec::new(),
        };
        if is_offline
            && !self
                .deleted_groups
                .iter()
                .any(|deleted| deleted.matches(selector) == Some(true))
        {
            near.truncate(3);
            let hint = if near.is_empty() {
                String::new()
            } else {
                format!(" (it has {})", quoted_list(&near, "and"))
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
                _,
            ) => {
                let is_planned = |pair: &String| {
                    self.groups
                        .iter()
                        .flat_map(|planned| &planned.tags.known)
                        .any(|(key, value)| *pair == format!("{key}={value}"))
                };
                unmatched.retain(|pair| !is_planned(pair));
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
        Ok(
            match (
                live.groups_by_arn.get(role, arn.clone())?,
                self.planned(arn),
            ) {
                (Err(AwsError::Unchecked(_)), Some(planned)) => Ok(Some(planned.group.clone())),
                (today, _) => today.map(|group| group.map(|group| self.with_listeners(group))),
            },
        )
    }

    fn tags(
        &self,
        role: Option<&Role>,
        arn: &GroupArn,
        need: Need,
        live: &mut Facts,
    ) -> Result<Result<Arc<Tags>, AwsError>, Pending> {
        let of = |planned: &PlannedGroup| {
            planned
                .group
                .tags
                .clone()
                .ok_or_else(|| unknown(planned, "tags"))
        };
        Ok(match self.planned(arn) {
            Some(planned) if planned.is_changed => of(planned),
            planned => match (live.group_tags.get(role, (arn.clone(), need))?, planned) {
                (Err(AwsError::Unchecked(_)), Some(planned)) => of(planned),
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
        let why = match arn {
            PERHAPS => "the plan does not show all the listeners that will forward to it",
            _ if arn == NEW || self.changed_load_balancers.contains(arn) => {
                "the plan creates or changes a listener or load balancer of it, whose security groups are known once it is applied"
            }
            _ => return live.load_balancers.get(role, arn.to_owned()),
        };
        Ok(Err(AwsError::Unchecked(why.to_owned())))
    }
}
