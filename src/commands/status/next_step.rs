//! The one thing to do next about an object.

use serde::Serialize;

use super::Scene;
use crate::commands::shell::quoted;
use crate::commands::survey::{
    BindingCase, GroupDetail, ReferenceCase, UnfinishedRebind, region_in,
};
use crate::kinds::annotations::{FOLLOWED, REFRESH};
use crate::kinds::binding::state::{BoundGroup, Finding, Replacement};
use crate::kinds::binding::{Ineligible, Stored, advice};
use crate::kinds::reference::{self, Wanted};
use crate::resources::target_group::{Group, Selector};
use crate::verdict::Concern;
use crate::watch::Reason;

#[derive(Serialize)]
pub struct NextStep {
    pub text: String,
    pub command: String,
}

fn step(text: impl Into<String>, command: String) -> NextStep {
    NextStep {
        text: text.into(),
        command,
    }
}

pub fn for_binding(scene: &Scene<'_>, case: &BindingCase) -> Option<NextStep> {
    let binding = &case.binding;
    if let Some(rebind) = &case.rebind {
        return Some(unfinished(scene, rebind));
    }
    if binding.is_being_deleted {
        let text = "If it is still wanted, apply its manifest again once it has gone. If you have none, save this first:";
        return Some(step(text, show(scene, binding)));
    }
    let others = || case.groups.iter().filter(|detail| !detail.is_bound);
    // The likeliest is free and in service.
    let likeliest =
        others().min_by_key(|detail| (!detail.group.is_in_service(), detail.obstacle.is_some()));
    Some(match (&case.finding, likeliest) {
        (Finding::Current, _) => return current(scene, case),
        (Finding::Replaced(_), _) if scene.survey.is_rebind_waiting(case) => step(
            "Do not move it by hand. It moves by itself once its targets are healthy in the new group. To look again:",
            scene.shell.arnhook(
                &format!("status {}/{}", binding.namespace, binding.name),
                None,
            ),
        ),
        (Finding::Ambiguous(_, BoundGroup::InService), Some(other)) if other.obstacle.is_some() => {
            step(
                format!(
                    "Nothing is down, and {} is not free, so do not move the binding there. Add a tag to its selector that only its own group has:",
                    advice::whereabouts(&other.group)
                ),
                show(scene, binding),
            )
        }
        (Finding::Replaced(replacement), _) => {
            let is_taken = |detail: &GroupDetail| {
                detail.group.arn == replacement.successor.arn && detail.obstacle.is_some()
            };
            if others().any(is_taken) {
                if_it_is_yours(scene, binding, &replacement.successor)
            } else {
                replaced(scene, binding, replacement)
            }
        }
        (Finding::NotFree(replacement, _), _) => {
            if_it_is_yours(scene, binding, &replacement.successor)
        }
        (Finding::Ambiguous(..) | Finding::Missing(_), Some(likeliest)) => {
            let mut step = if_it_is_yours(scene, binding, &likeliest.group);
            let rest = others().map(|detail| detail.group.arn.as_str());
            let rest = Vec::from_iter(rest.filter(|arn| *arn != likeliest.group.arn.as_str()));
            if !rest.is_empty() {
                step.text += &format!(" The other matches, for --to, are {}.", rest.join(", "));
            }
            if matches!(case.finding, Finding::Ambiguous(_, BoundGroup::InService)) {
                step.text.insert_str(
                    0,
                    "Nothing is down, and during a canary there is nothing to do. ",
                );
            }
            step
        }
        (Finding::Ambiguous(..) | Finding::Missing(_), None) => missing(scene, binding),
        (Finding::Unknown(_), _) => {
            let name = format!("{}/{}", binding.namespace, binding.name);
            unknown(scene, &name, binding.bound.as_ref().map(|arn| arn.as_str()))
        }
    })
}

fn kubectl(scene: &Scene<'_>, command: &str) -> String {
    scene.shell.with_kubectl_flags(command)
}

fn show(scene: &Scene<'_>, binding: &Stored) -> String {
    kubectl(scene, &(binding.kubectl("get") + " -o yaml"))
}

fn rebind_to(scene: &Scene<'_>, binding: &Stored, group: &Group) -> String {
    scene.shell.arnhook(
        &format!(
            "rebind {}/{} --to {}",
            binding.namespace, binding.name, group.arn
        ),
        None,
    )
}

fn current(scene: &Scene<'_>, case: &BindingCase) -> Option<NextStep> {
    let binding = &case.binding;
    let in_namespace =
        |words: &str| kubectl(scene, &format!("kubectl -n {} {words}", binding.namespace));
    let service = quoted(binding.service.as_deref().unwrap_or_default());
    let has_none_healthy = |detail: &GroupDetail| {
        detail.is_bound
            && detail.group.is_in_service()
            && detail
                .targets
                .as_ref()
                .is_ok_and(|counts| !counts.contains_key("healthy"))
    };
    Some(match case.warnings.first() {
        Some((Concern::ServiceMissing, _)) => step(
            "Create the Service, or name one of these in spec.serviceRef:",
            in_namespace("get services"),
        ),
        Some((Concern::Policy, _)) => step(
            "Ask whoever runs arnhook for a rule that allows this binding:",
            show(scene, binding),
        ),
        Some((Concern::PolicyUnchecked, _)) | None if case.groups.iter().any(has_none_healthy) => {
            step(
                "It is on the right group, but no target there is healthy. See whether the Service has ready pods:",
                in_namespace(&format!("describe service {service}")),
            )
        }
        Some((Concern::PolicyUnchecked, _)) | None => return None,
        Some(_) => step(
            "Make the binding's manifest fit its Service:",
            in_namespace(&format!("get service {service} -o yaml")),
        ),
    })
}

fn replaced(scene: &Scene<'_>, binding: &Stored, replacement: &Replacement) -> NextStep {
    let rebinds = scene.server.rebinds;
    let rebind = rebind_to(scene, binding, &replacement.successor);
    if advice::takes_request(binding, replacement, rebinds) {
        return step(
            "The new group is free. To move the binding there now:",
            rebind,
        );
    }
    if advice::leaves_service(replacement) {
        let command = if binding.eligibility.check_request(rebinds).is_ok() {
            rebind
        } else {
            show(scene, binding)
        };
        return step(
            "Nothing is down. Move the binding only once a load balancer forwards to the new group:",
            command,
        );
    }
    let advice = advice::replaced(binding, replacement, rebinds);
    match advice.rfind("kubectl ").map(|place| advice.split_at(place)) {
        Some((text, command)) => step(text.trim_end(), kubectl(scene, command)),
        None => step(advice, show(scene, binding)),
    }
}

/// It never advises a delete, after which the binding would take the group unchecked.
fn if_it_is_yours(scene: &Scene<'_>, binding: &Stored, group: &Group) -> NextStep {
    let group_in_words = advice::whereabouts(group);
    let otherwise = "add a tag that tells its own group from the others.";
    match binding.eligibility.check_request(scene.server.rebinds) {
        Ok(()) => step(
            format!(
                "If {group_in_words} is this binding's, move it there. Either way, {otherwise}"
            ),
            rebind_to(scene, binding, group),
        ),
        Err(Ineligible::TurnedOff) => step(
            format!(
                "If {group_in_words} is this binding's, turn on the chart's rebind.enabled, and move it there. Either way, {otherwise}"
            ),
            rebind_to(scene, binding, group),
        ),
        Err(why) => step(
            format!("arnhook cannot move it, as {why}. Have its selector match one group:"),
            show(scene, binding),
        ),
    }
}

fn missing(scene: &Scene<'_>, binding: &Stored) -> NextStep {
    let (flag, value) = match (&binding.selector, &binding.bound) {
        (Some(Selector::Name(name)), Some(_)) => ("name", name.as_str().to_owned()),
        (Some(Selector::Tags(tags)), Some(_)) => ("tags", tags.to_string()),
        _ => {
            return step(
                "Find why no webhook filled it in; docs/guides/troubleshooting.md#a-binding-with-no-arn has the cure:",
                scene.shell.doctor(),
            );
        }
    };
    let role = binding
        .role()
        .map(|role| format!(" --role-arn {}", quoted(role.arn())))
        .unwrap_or_default();
    step(
        "Have Terraform create the group or put its tags back, or correct the selector. This shows what comes closest:",
        scene
            .shell
            .arnhook(&format!("resolve --{flag} {}{role}", quoted(&value)), None),
    )
}

fn unknown(scene: &Scene<'_>, name: &str, arn: Option<&str>) -> NextStep {
    match arn
        .and_then(region_in)
        .filter(|region| *region != scene.survey.region)
    {
        _ if scene.survey.lacks_credentials => step(
            "Log in to AWS. This shows whether that has worked:",
            scene.shell.aws("sts get-caller-identity"),
        ),
        Some(region) => step(
            "Look in its own region:",
            scene.shell.arnhook(&format!("status {name}"), Some(region)),
        ),
        None => step(
            "The cause may lie with your own AWS profile. See whether the server has it too:",
            scene.shell.doctor(),
        ),
    }
}

fn unfinished(
    scene: &Scene<'_>,
    UnfinishedRebind {
        record,
        is_terminating,
    }: &UnfinishedRebind,
) -> NextStep {
    let namespace = &scene.server.namespace;
    let has_failed = scene
        .survey
        .events
        .last_on_rebind(&record.uid)
        .is_some_and(|event| event.is(Reason::RebindFailed));
    let (text, command) = if *is_terminating {
        (
            "Only the controller can let the old binding go. See that it runs:",
            "kubectl get pods -A -l app.kubernetes.io/name=aws-load-balancer-controller".to_owned(),
        )
    } else if has_failed {
        (
            "Mend the cause, and arnhook finishes by itself. The record holds the binding that it is trying to create:",
            format!(
                "kubectl -n {namespace} get configmap {} -o yaml",
                record.config_map_name()
            ),
        )
    } else {
        (
            "If this lasts, no replica is rebinding. See that a pod holds the Lease:",
            format!("kubectl -n {namespace} get leases,pods"),
        )
    };
    step(text, kubectl(scene, &command))
}

pub fn for_reference(
    scene: &Scene<'_>,
    ReferenceCase { reference, finding }: &ReferenceCase,
) -> Option<NextStep> {
    use reference::Finding::{Current, Deferred, Missing, Outranked, Replaced, Unknown};
    let show = kubectl(
        scene,
        &(reference
            .kind
            .kubectl("get", &reference.namespace, &reference.name)
            + " -o yaml"),
    );
    Some(match (finding, &reference.wanted) {
        (Current | Outranked(_), _) => return None,
        (Replaced(_), _) if reference.is_set_by_manifest => {
            step("Remove the value from the manifest, and deploy it:", show)
        }
        (Replaced(_), _) => step(
            "To fill in the new value:",
            kubectl(scene, &reference.command(FOLLOWED)),
        ),
        (Deferred(_), _) => step(
            "Mend that first. To take the best certificate regardless:",
            kubectl(scene, &reference.command(REFRESH)),
        ),
        (Missing(_), Ok(Wanted::Certificates(search))) => {
            let tags = search
                .query
                .tags
                .as_ref()
                .map(|tags| format!(" --tags {}", quoted(&tags.to_string())));
            let words = format!(
                "resolve --domains {}{}",
                quoted(&search.query.domains.to_string()),
                tags.unwrap_or_default()
            );
            step(
                "Have ACM issue a certificate for it. This shows when there is one:",
                scene.shell.arnhook(&words, None),
            )
        }
        (Missing(_), _) => step(
            "Do as the cause says, or remove the annotation and write the rule yourself:",
            show,
        ),
        (Unknown(_), Err(_)) => step("Correct it in the manifest:", show),
        (Unknown(_), Ok(_)) => {
            let name = crate::text::qualified(&reference.namespace, &reference.name);
            unknown(
                scene,
                &format!("{}/{name}", reference.kind.name()),
                reference.home(),
            )
        }
    })
}
