//! Turns the result of checking a binding into an Event, and publishes the states of all bindings as gauges.

use std::sync::Arc;

use crate::kinds::binding::Stored;
use crate::kinds::binding::watching::advice::{Advice, Cause, Rebinding, Situation};
use crate::kinds::binding::watching::state::Finding;
use crate::kinds::state::State;
use crate::metrics::StaleBinding;
use crate::resources::target_group::GroupArn;
use crate::sync::lock;
use crate::watch::advice::cause_of;
use crate::watch::context::Context;
use crate::watch::events::{Reason, Regarding, note};
use crate::watch::policy_checks::{may_name, role_refusal};
use crate::watch::report::{Notice, Reporter};

pub fn notice(context: &Context, binding: &Stored, finding: &Finding) -> Notice {
    let mut notice = Notice {
        state: finding.state(),
        is_in_service: finding.is_in_service(),
        why_unknown: None,
        event: None,
        finding: None,
    };
    let (reason, new) = match finding {
        Finding::Current => {
            let note = "The binding's selector (its name or tags) again resolves to the target group that it is bound to.".to_owned();
            notice.event = Some((Reason::TargetGroupCurrent, note));
            return notice;
        }
        // The state is unknown. Send an Event only if the cause is that the policy refuses the binding's IAM role,
        // because an AWS outage is not a problem with the binding.
        Finding::Unknown(why) => {
            let refusal = role_refusal(
                &binding.namespace,
                binding.role(),
                lock(&context.policy).as_deref(),
            );
            let note = |why| {
                format!(
                    "arnhook does not check this binding against AWS: {why}. Ask whoever runs arnhook for a policy rule that allows the role."
                )
            };
            notice.event = refusal.map(|why| (Reason::RoleNotAllowed, note(why)));
            notice.why_unknown = Some(why.clone());
            return notice;
        }
        Finding::Replaced(new) => (Reason::TargetGroupReplaced, Some(new)),
        Finding::NotFree(new, _) => (Reason::TargetGroupAmbiguous, Some(new)),
        Finding::Ambiguous(_) => (Reason::TargetGroupAmbiguous, None),
        Finding::Missing(_) => (Reason::TargetGroupMissing, None),
    };
    let cause = if new.is_some_and(|new| !may_name(&context.policy, binding, &new.successor)) {
        Cause::ReplacedByHiddenGroup
    } else {
        cause_of(binding, finding, &lock(&context.bindings))
    };
    let rebinding = if context.is_rebinding() {
        Rebinding::On
    } else {
        Rebinding::Off
    };
    let Advice { cause, action } = Situation::new(binding, cause, rebinding).advice();
    let bound = binding.bound.as_ref().map_or("no ARN", GroupArn::as_str);
    let new_arn = cause
        .successor()
        .map(|new| format!(" The new ARN is {}.", new.arn));
    let text = format!(
        "The binding holds {bound}, but {cause}{}",
        new_arn.unwrap_or_default()
    );
    notice.event = Some((reason, note(&text, action.next_step(binding))));
    notice.finding = serde_json::to_string(&cause).ok();
    notice
}

/// Sets the gauges of the bindings' states. `rebinding` holds the namespace and name of each unfinished rebind.
pub fn publish(
    context: &Context,
    reporter: &Reporter,
    bindings: &[Arc<Stored>],
    rebinding: Vec<(String, String)>,
) {
    /// The metric label for a `Replaced` binding whose rebind is waiting while traffic still flows. No alert fires on
    /// it.
    const WAITING: &str = "Waiting";
    let metrics = &context.metrics;
    let mut states = reporter.states(bindings);
    // Sort the worst states first, because the metrics name only a limited number of bindings.
    states.sort_by_key(|(state, _)| *state);
    let label = |state: State, binding: &Regarding<'_>| match context.rebinder() {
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
