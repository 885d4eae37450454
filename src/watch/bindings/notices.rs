//! A binding's finding as an Event, and all of their states as gauges.

use std::sync::Arc;

use crate::kinds::binding::state::{Finding, State};
use crate::kinds::binding::{Stored, advice};
use crate::metrics::StaleBinding;
use crate::policy::{Claimant, CurrentPolicy, Judgement, Mode};
use crate::resources::Role;
use crate::resources::target_group::{Group, GroupArn};
use crate::sync::lock;
use crate::watch::context::{Context, role_refusal};
use crate::watch::events::{Reason, Regarding};
use crate::watch::report::Reporter;

pub const HIDDEN_GROUP: &str = "another group, which policy does not let this namespace bind. Ask whoever runs arnhook for a rule.";

pub fn event(context: &Context, binding: &Stored, finding: &Finding) -> Option<(Reason, String)> {
    let bound = binding.bound.as_ref().map_or("no ARN", GroupArn::as_str);
    let may_name = |group: &Group| may_name(&context.policy, binding, group);
    let ambiguous = |why: String| {
        (
            Reason::TargetGroupAmbiguous,
            format!("The binding holds {bound}, and stays there: {why}"),
        )
    };
    Some(match finding {
        Finding::Current => return None,
        Finding::Replaced(replacement) => {
            let meaning = if may_name(&replacement.successor) {
                format!(
                    "{}. {}",
                    replacement.successor.arn,
                    advice::replaced(binding, replacement, context.rebinding)
                )
            } else {
                HIDDEN_GROUP.to_owned()
            };
            (
                Reason::TargetGroupReplaced,
                format!("The binding holds {bound}, but its selector now means {meaning}"),
            )
        }
        Finding::NotFree(replacement, obstacle) if may_name(&replacement.successor) => ambiguous(
            advice::not_free(binding, replacement, obstacle, context.rebinding),
        ),
        Finding::NotFree(..) => ambiguous(format!("its selector now means {HIDDEN_GROUP}")),
        Finding::Ambiguous(rivals, _) => {
            let rival = rivals.iter().find(|rival| may_name(rival));
            ambiguous(advice::several_in_service(
                binding,
                rival,
                context.rebinding,
            ))
        }
        Finding::Missing(reason) => (
            Reason::TargetGroupMissing,
            format!("The binding holds {bound}, and its target group cannot be found: {reason}."),
        ),
        // An outage at AWS is no news about the binding.
        Finding::Unknown(_) => {
            let refusal = role_refusal(
                &binding.namespace,
                binding.role(),
                lock(&context.policy).as_deref(),
            )?;
            (
                Reason::RoleNotAllowed,
                format!(
                    "The binding is not watched: {refusal}. Ask whoever runs arnhook for a rule."
                ),
            )
        }
    })
}

/// The namespace reads its Events, so they keep to the policy as denials do.
pub fn may_name(policy: &CurrentPolicy, binding: &Stored, group: &Group) -> bool {
    let claimant = Claimant {
        namespace: &binding.namespace,
        role: binding.role().map(Role::arn),
    };
    // If it needs tags, they were not read, which means that the binding gave this very name.
    lock(policy).as_ref().is_none_or(|policy| {
        policy.mode == Mode::Warn
            || policy.judge(claimant, group.name(), group.tags.as_deref()) != Judgement::Refused
    })
}

/// `rebinding` names the unfinished rebinds.
pub fn publish(
    context: &Context,
    reporter: &Reporter,
    bindings: &[Arc<Stored>],
    rebinding: Vec<(String, String)>,
) {
    /// `Replaced`, but with nothing down, so that no alert on that state fires.
    const WAITING: &str = "Waiting";
    let metrics = &context.metrics;
    let mut states = reporter.states(bindings);
    // The worst come first, as only so many are named.
    states.sort_by_key(|(state, _)| *state);
    let label = |state: State, binding: &Regarding<'_>| match &context.rebinder {
        Some(rebinder)
            if state == State::Replaced && rebinder.is_waiting(binding.namespace, binding.name) =>
        {
            WAITING
        }
        _ => state.as_str(),
    };
    let states: Vec<(&'static str, Regarding<'_>)> = states
        .into_iter()
        .map(|(state, binding)| (label(state, &binding), binding))
        .collect();
    for state in State::ALL.map(State::as_str).into_iter().chain([WAITING]) {
        metrics.bindings(
            state,
            states.iter().filter(|(other, _)| *other == state).count(),
        );
    }
    let states = states
        .into_iter()
        .filter(|(state, _)| *state != State::Current.as_str());
    let stale = states.map(|(state, binding)| StaleBinding {
        namespace: binding.namespace.to_owned(),
        name: binding.name.to_owned(),
        state,
        in_service: reporter.is_in_service(binding.uid),
    });
    let rebinding = rebinding.into_iter().map(|(namespace, name)| StaleBinding {
        namespace,
        name,
        state: "Rebinding",
        in_service: false,
    });
    metrics.stale_bindings(rebinding.chain(stale));
}
