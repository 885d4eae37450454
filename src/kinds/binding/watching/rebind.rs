//! Decides whether and when to rebind a binding whose selector now matches another target group.

use serde::{Deserialize, Serialize};

use super::state::{BoundGroup, Replacement};
use crate::kinds::binding::{Ineligible, Inferred, Stored};
use crate::resources::target_group::{Group, GroupArn};
use crate::text::Quoted;

/// What caused a rebind, which is the move of a binding to a new target group.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Trigger {
    /// No user asked for the rebind. The unchanged selector now matches another target group.
    #[default]
    Replacement,
    /// A user changed the binding's selector to match another target group.
    Retarget,
    /// A user requested the rebind with the `rebind-to` annotation.
    Request,
}

impl Trigger {
    pub fn of(binding: &Stored) -> Self {
        if binding.rebind_request.is_some() {
            Self::Request
        } else if binding.is_retargeted {
            Self::Retarget
        } else {
            Self::Replacement
        }
    }

    pub fn is_automatic(&self) -> bool {
        *self == Self::Replacement
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action {
    /// Do not rebind, because rebinding is turned off or does not apply to this binding.
    Leave,
    /// The binding has opted in to rebinding, but cannot be rebound. The text says why.
    Refuse(String),
    Wait(Hold),
    /// Rebind now, because the binding's target group is deleted or unused, so its pods already get no traffic.
    RebindAtOnce,
    /// Rebind if the rate limit allows, because the binding's current target group still takes traffic.
    RebindWithinLimit,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Hold {
    #[error(
        "the tags have moved to another group, or the scope has changed, while the binding's current target group is \
         still in service, so the rebind waits until that group leaves service"
    )]
    TagsMoved,
    #[error(
        "the binding's current target group is in service and the new one is not, so the rebind waits until a load \
         balancer uses the new group or none uses the current one"
    )]
    SuccessorNotInService,
    #[error(
        "{limit} bindings were moved off groups in service within ten minutes, which is the limit (the chart's value \
         rebind.limit), so this rebind waits until {until} or until its current target group leaves service"
    )]
    Limit { limit: usize, until: String },
    #[error(
        "the binding was rebound a short time ago, so the next rebind waits until {until} or until its current \
         target group leaves service"
    )]
    Cooldown { until: String },
}

/// Decides what to do about a binding whose target group was replaced. `rebinding` says whether `--rebind` is on.
pub fn action(binding: &Stored, replacement: &Replacement, rebinding: bool) -> Action {
    match binding.eligibility.check(rebinding) {
        Ok(()) => {}
        Err(why @ Ineligible::ForeignFinalizer(_)) if binding.eligibility.has_opted_in => {
            return Action::Refuse(why.to_string());
        }
        Err(_) => return Action::Leave,
    }
    if let Some(contradiction) = contradiction(&binding.manifest_fields, &replacement.successor) {
        return Action::Refuse(contradiction);
    }
    match (
        replacement.bound,
        binding.is_retargeted,
        replacement.successor.is_in_service(),
    ) {
        (BoundGroup::Gone | BoundGroup::NotInService, ..) => Action::RebindAtOnce,
        (BoundGroup::InService, false, _) => Action::Wait(Hold::TagsMoved),
        (BoundGroup::InService, true, false) => Action::Wait(Hold::SuccessorNotInService),
        (BoundGroup::InService, true, true) => Action::RebindWithinLimit,
    }
}

/// Returns the ARN that the `rebind-to` annotation asks for, or why the request is refused. Makes no call to AWS.
pub fn requested_group(binding: &Stored, asked: &str) -> Result<GroupArn, String> {
    binding
        .eligibility
        .check_request(true)
        .map_err(|why| why.to_string())?;
    let arn = GroupArn::parse(asked).ok_or("it is not a target group's ARN")?;
    let bound = binding
        .bound
        .as_ref()
        .ok_or("the binding is stored with no ARN")?;
    binding.role.as_ref().map_err(ToString::to_string)?;
    if arn.scope() != bound.scope() {
        return Err(format!(
            "the binding's current target group is in {}, and a rebind cannot leave that account and region",
            bound.whereabouts()
        ));
    }
    Ok(arn)
}

pub fn contradiction(manifest_fields: &[(Inferred, String)], new_group: &Group) -> Option<String> {
    manifest_fields.iter().find_map(|(field, given)| {
        let actual = field.of(new_group).filter(|actual| actual != given)?;
        Some(format!(
            "the manifest sets spec.{} to {}, but the new group has {}; change that field or leave it out",
            field.field(),
            Quoted(given),
            field.shown(new_group, actual)
        ))
    })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::kinds::binding::BindingApi;
    use crate::kinds::binding::annotations::{NAME, REBIND, RETARGET, TAGS};

    fn stored(changes: &Value) -> Stored {
        let arn = Group::example("old", &[]).arn;
        let mut object = json!({
            "metadata": {"annotations": {TAGS: "app=web", REBIND: "true"}},
            "spec": {"targetGroupARN": arn.as_str(), "targetType": "instance"},
        });
        json_patch::merge(&mut object, changes);
        Stored::read(
            BindingApi::Controller,
            &object,
            &crate::resources::Scope::default(),
        )
    }

    fn replacement(bound: BoundGroup, in_service: bool) -> Replacement {
        Replacement {
            successor: Group::example("new", &[]).in_service(in_service),
            bound,
            has_other_matches: false,
            occupancy: None,
        }
    }

    fn annotated(annotations: Value) -> Value {
        json!({"metadata": {"annotations": annotations}})
    }

    fn manifest_sets(field: &str) -> Value {
        json!({"metadata": {"managedFields": [{"fieldsV1": {"f:spec": {format!("f:{field}"): {}}}}]}})
    }

    #[test]
    fn only_a_retarget_takes_a_binding_off_a_group_in_service() {
        use BoundGroup::{Gone, InService, NotInService};
        let retargeted = annotated(json!({RETARGET: r#"{"to":"tags:app=web"}"#}));
        for (changes, bound, in_service, expected) in [
            (json!({}), Gone, false, Action::RebindAtOnce),
            (json!({}), NotInService, false, Action::RebindAtOnce),
            (json!({}), InService, true, Action::Wait(Hold::TagsMoved)),
            (
                annotated(json!({RETARGET: r#"{"to":"tags:app=api"}"#})),
                InService,
                true,
                Action::Wait(Hold::TagsMoved),
            ),
            (
                retargeted.clone(),
                InService,
                false,
                Action::Wait(Hold::SuccessorNotInService),
            ),
            (retargeted, InService, true, Action::RebindWithinLimit),
            (
                annotated(json!({TAGS: null, NAME: "new"})),
                InService,
                true,
                Action::RebindWithinLimit,
            ),
            (annotated(json!({REBIND: null})), Gone, true, Action::Leave),
        ] {
            assert_eq!(
                action(&stored(&changes), &replacement(bound, in_service), true),
                expected,
                "{changes}"
            );
        }
    }

    #[test]
    fn a_field_of_the_manifest_that_the_new_group_contradicts_stops_a_rebind() {
        let mut changes = manifest_sets("targetType");
        let gone = replacement(BoundGroup::Gone, true);
        let refused = action(&stored(&changes), &gone, true);
        assert!(
            matches!(&refused, Action::Refuse(why) if why.contains(r#"targetType to "instance""#)),
            "{refused:?}"
        );
        changes["metadata"]["annotations"] = json!({RETARGET: r#"{"spec":{"targetType":"ip"}}"#});
        assert_eq!(action(&stored(&changes), &gone, true), Action::RebindAtOnce);
    }
}
