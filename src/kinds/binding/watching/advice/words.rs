//! Writes the text, and any command to run, for each kind of advice to a binding's owner.

use super::{Action, Unfinished};
use crate::kinds::binding::Stored;
use crate::kinds::next_step::{Command, NextStep, shell_words};
use crate::resources::target_group::Selector;
use crate::verdict::Concern;

impl Action {
    /// Returns the advice as text with an optional command, or `None` if the binding needs no advice.
    pub fn next_step(&self, binding: &Stored) -> Option<NextStep> {
        let Stored {
            namespace, name, ..
        } = binding;
        let show = || Command::Kubectl(binding.kubectl("get") + " -o yaml");
        let in_namespace =
            |words: &str| Command::Kubectl(format!("kubectl -n {namespace} {words}"));
        let service = shell_words(&[binding.service.as_deref().unwrap_or_default()]);
        Some(match self {
            Self::Nothing => return None,
            Self::AwaitRebind => NextStep::say(
                "There is nothing to do, because arnhook is recreating the binding on the new target group.",
            ),
            Self::AwaitRequest(arn) => NextStep::say(format!(
                "There is nothing to do, because someone has already asked for a rebind to {arn}."
            )),
            Self::LeaveWaiting(why) => {
                NextStep::say(format!("Do not move the binding by hand. {why}"))
            }
            Self::AwaitListener {
                moves_by_itself: true,
            } => NextStep::say(
                "Nothing is down. arnhook moves the binding once the load balancer forwards to the new group instead.",
            ),
            Self::AwaitListener {
                moves_by_itself: false,
            } => NextStep::say(
                "Nothing is down. Do not move the binding until the load balancer forwards to the new group instead.",
            ),
            Self::Rebind { to, why_by_hand } => NextStep::run(
                format!("{why_by_hand} To move it now, run:").trim_start(),
                Command::Rebind {
                    namespace: namespace.clone(),
                    name: name.clone(),
                    to: to.clone(),
                },
            ),
            Self::Recreate {
                why_by_hand,
                contradiction,
            } => {
                let first = match contradiction {
                    Some(contradiction) => format!(" First fix the manifest: {contradiction}."),
                    None if binding.manifest_sets_arn => {
                        " First make sure that the manifest no longer holds the old ARN.".to_owned()
                    }
                    None => String::new(),
                };
                NextStep::run(
                    format!(
                        "arnhook does not move the binding, because {why_by_hand}.{first} You must delete the binding \
                         and apply it again. To delete it, run:"
                    ),
                    Command::Kubectl(binding.kubectl("delete")),
                )
            }
            Self::RemoveOtherMatches(why) => NextStep::say(format!(
                "arnhook does not move the binding, because {why}. A new binding would be denied while several groups \
                 carry the tags, so first delete or retag the other groups."
            )),
            Self::FixManifest(why) => {
                NextStep::say(format!("arnhook cannot rebind the binding, because {why}."))
            }
            Self::FixFailure {
                failure,
                is_retried,
            } => NextStep::say(format!(
                "The last rebind failed. Fix the cause, and {}. {failure}",
                if *is_retried {
                    "arnhook tries again"
                } else {
                    "ask for the rebind again"
                }
            )),
            Self::FreeTheGroup => NextStep::say(
                "The controller allows one binding for each group, so a rebind would be refused. If two selectors \
                 were swapped, swap them back, and swap the bindings' Services instead.",
            ),
            Self::CheckOwner => NextStep::say(
                "Do not move the binding there until you know whose group that is. If it is not for this binding, bring \
                 the binding's own group back into service, and add a tag that tells the two apart.",
            ),
            Self::TellGroupsApart { is_up, free } => {
                let calm = if *is_up {
                    "Nothing is down. If a canary release is using these groups, there is nothing to do. "
                } else {
                    ""
                };
                let free = match free.as_slice() {
                    [] => String::new(),
                    arns => format!(
                        " You can also choose one of these free target groups with the --to flag of arnhook rebind: {}.",
                        arns.join(", ")
                    ),
                };
                NextStep::say(format!(
                    "{calm}To make the selector match one group, add a tag that only the binding's own group has, or \
                     retag the others.{free}"
                ))
            }
            Self::RestoreGroup => restore_group(binding),
            Self::AddAutoModeBinding => NextStep::say(
                "Add a binding for the new group. On EKS Auto Mode, deleting this binding also deletes its target \
                 group, if that still exists.",
            ),
            Self::SeeControllersObject => NextStep::say(
                "The controller made this binding. Look at the Ingress, Service or Gateway that it is for.",
            ),
            Self::AskForPolicyRule => {
                NextStep::say("Ask whoever runs arnhook for a rule that allows this binding.")
            }
            Self::FixService(Concern::ServiceMissing) => NextStep::run(
                "Create the Service, or name one of these in spec.serviceRef:",
                in_namespace("get services"),
            ),
            Self::FixService(_) => NextStep::run(
                "Change the binding's manifest to match its Service, which this command shows:",
                in_namespace(&format!("get service {service} -o yaml")),
            ),
            Self::CheckPods => NextStep::run(
                "The binding has the right target group, but no target there is healthy. See whether the Service has \
                 ready pods:",
                in_namespace(&format!("describe service {service}")),
            ),
            Self::CheckArnhook => NextStep::run(
                "No replica of arnhook is watching, so nothing can rebind the binding. To find out why, run:",
                Command::Doctor,
            ),
            Self::FinishRebind(rebind) => finish_rebind(rebind),
            Self::SaveManifest => NextStep::run(
                "If you still need the binding, apply its manifest again once the deletion has finished. If you have \
                 no manifest, save this first:",
                show(),
            ),
            Self::Investigate(blind_spot) => blind_spot.next_step(format!("{namespace}/{name}")),
        })
    }
}

fn restore_group(binding: &Stored) -> NextStep {
    let (flag, value) = match (&binding.selector, &binding.bound) {
        (Some(Selector::Name(name)), Some(_)) => ("--name", name.as_str().to_owned()),
        (Some(Selector::Tags(tags)), Some(_)) => ("--tags", tags.to_string()),
        _ => {
            return NextStep::run(
                "See docs/guides/troubleshooting.md#a-binding-with-no-arn. To see why the binding has no ARN, run:",
                Command::Doctor,
            );
        }
    };
    let role = binding
        .role()
        .into_iter()
        .flat_map(|role| ["--role-arn", role.arn()]);
    NextStep::run(
        "Have Terraform create the group or put its tags back, or correct the selector. With AWS credentials, this \
         command shows the closest matches:",
        Command::arnhook(["resolve", flag, &value].into_iter().chain(role)),
    )
}

fn finish_rebind(
    Unfinished {
        record_namespace,
        record_name,
        is_terminating,
        failure,
    }: &Unfinished,
) -> NextStep {
    let cancel = format!(
        "Deleting the ConfigMap {record_namespace}/{record_name} cancels the rebind, and the binding then stays \
         deleted if its deletion has begun."
    );
    match (failure, is_terminating) {
        (_, true) => NextStep::run(
            format!(
                "A rebind waits for the controller's finalizer on the old binding. {cancel} Only the controller can \
                 remove that finalizer, so check that the controller is running:"
            ),
            Command::Kubectl(
                "kubectl get deployments -A -l app.kubernetes.io/name=aws-load-balancer-controller"
                    .to_owned(),
            ),
        ),
        (Some(failure), false) => NextStep::run(
            format!(
                "{failure} Once you fix that, arnhook finishes the rebind by itself. This ConfigMap holds the binding \
                 that arnhook will create:"
            ),
            Command::Kubectl(format!(
                "kubectl -n {record_namespace} get configmap {record_name} -o yaml"
            )),
        ),
        (None, false) => NextStep::run(
            format!(
                "A rebind is under way. {cancel} If the rebind does not finish, check that arnhook is running:"
            ),
            Command::Kubectl(format!("kubectl -n {record_namespace} get deployments")),
        ),
    }
}
