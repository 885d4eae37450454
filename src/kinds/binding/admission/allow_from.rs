//! Fills in `spec.networking` for a binding with the annotation `arnhook.dev/allow-from-load-balancer`.

use serde_json::Value;

use super::gather;
use super::request::BindingRequest;
use crate::kinds::binding::annotations::ALLOW_FROM;
use crate::kinds::binding::networking::{self, NetworkingSide, PATH, Port, PortId, Rule};
use crate::kinds::binding::{Binding, BindingApi, Inferred, SelectorError};
use crate::kinds::reference::{self, Decision, Given};
use crate::kinds::{Kind, Origin};
use crate::resources::load_balancer::{self, NoSecurityGroups};
use crate::resources::target_group::{Group, GroupArn};
use crate::resources::{AwsError, Facts, Role};
use crate::text::Quoted;
use crate::verdict::{Cause, Concern, Denial, Outcome, Stop, Verdict};

/// What to do with a binding's `spec.networking`, as far as that can be decided without calling AWS.
pub enum RuleAction {
    Leave,
    Keep {
        /// The security group rule to write back, if the update dropped the stored rule or its ports were out of date.
        put_back: Option<Value>,
        lost_its_annotation: bool,
    },
    LookUp {
        ports: Vec<Port>,
        given: Option<(Rule, GivenBy)>,
    },
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum GivenBy {
    Create,
    Manifest,
}

pub fn action(request: &BindingRequest<'_>) -> Result<RuleAction, Denial> {
    let binding = &request.binding;
    let is_left_alone = request.stored.as_ref().is_some_and(|stored| {
        stored.arn.is_none() || (stored.is_controller_made() && !binding.addresses_arnhook())
    });
    if is_left_alone || !binding.has_spec {
        return Ok(RuleAction::Leave);
    }
    let mut new = networking::side(binding);
    let stored = request.stored.as_ref().map(networking::side);
    let updated = with_updated_ports(binding, new.query.as_ref(), stored.as_ref());
    // If the only change to `spec.networking` is the ports that arnhook's first webhook updated, treat the field as
    // unchanged, because the user did not edit it.
    if updated.is_some() && updated == new.value.and_then(networking::parse) {
        new.value = stored.as_ref().and_then(|stored| stored.value);
    }
    let is_new_value = stored
        .as_ref()
        .is_none_or(|stored| stored.value != new.value && !stored.metadata.is_being_deleted());
    if let Some(id) = new
        .value
        .filter(|_| is_new_value)
        .and_then(networking::bad_group_id)
    {
        return Err(invalid(format!(
            "spec.networking has the groupID {}, which is not the ID of a security group (sg-…). The controller would \
             accept it, and then fail to apply the security group rules of other bindings too. Give an ID, or leave \
             spec.networking out and set the annotation {ALLOW_FROM} to the ports.",
            Quoted(&id)
        )));
    }
    Ok(
        match reference::decision(&new, stored.as_ref(), request.origin, || {
            networking::manifest_sets(binding)
        }) {
            Decision::Leave => RuleAction::Leave,
            Decision::Keep {
                put_back,
                lost_its_annotation,
            } => RuleAction::Keep {
                put_back: updated.or_else(|| networking::parse(put_back?)),
                lost_its_annotation,
            },
            Decision::LookUp(..) if binding.binding_api == BindingApi::AutoMode => {
                return Err(invalid(format!(
                    "EKS Auto Mode does not support the rule that {ALLOW_FROM} would write. Remove the annotation."
                )));
            }
            Decision::LookUp(ports, given) => RuleAction::LookUp {
                ports: ports.clone().map_err(invalid)?,
                given: read_given(&given)?,
            },
        },
    )
}

/// Returns the stored security group rule with the annotation's ports, if the two differ, as after an edit while
/// arnhook was down. This needs no call to AWS, so it can be applied even to the controller's own updates.
fn with_updated_ports(
    binding: &Binding<'_>,
    ports: Option<&Result<Vec<Port>, String>>,
    stored: Option<&NetworkingSide<'_>>,
) -> Option<Value> {
    let stored = stored.filter(|stored| !stored.metadata.is_being_deleted())?;
    let ports = ports?.clone().ok()?;
    let rule = Rule::read(stored.value?).filter(|rule| !rule.opens(&ports))?;
    let fits = port_that_does_not_fit(binding.inferred(Inferred::TargetType), &ports).is_none();
    (fits && !networking::manifest_sets(binding)).then(|| Rule { ports, ..rule }.to_json())
}

fn read_given(given: &Given<'_, &str>) -> Result<Option<(Rule, GivenBy)>, Denial> {
    let (json, by) = match given {
        Given::Nothing => return Ok(None),
        Given::CarriedOver(json) => (json, None),
        Given::OnCreate(json) => (json, Some(GivenBy::Create)),
        Given::ByManifest(json) => (json, Some(GivenBy::Manifest)),
    };
    let rule = Rule::read(json).ok_or_else(|| invalid(format!(
        "spec.networking holds something other than a single rule from security groups, and {ALLOW_FROM} would \
         replace all of it. Remove either the annotation or spec.networking."
    )))?;
    Ok(by.map(|by| (rule, by)))
}

fn invalid(message: String) -> Denial {
    Denial::new(Cause::Invalid, message)
}

/// Applies `action` to `spec.networking`, adding patches and warnings to the `verdict` that admits the binding.
pub fn carry_out(
    action: RuleAction,
    request: &BindingRequest<'_>,
    facts: &mut Facts,
    verdict: &mut Verdict,
) -> Result<(), Stop> {
    let (ports, given) = match action {
        RuleAction::Leave => return Ok(()),
        RuleAction::Keep {
            put_back,
            lost_its_annotation,
        } => {
            put_back
                .into_iter()
                .for_each(|value| verdict.set(&PATH, value));
            if lost_its_annotation {
                let name = request.binding.metadata.name.text().unwrap_or_default();
                let patch = Kind::Binding(request.binding.binding_api).kubectl(
                    "patch",
                    request.namespace,
                    name,
                );
                verdict.warn_with_command(Concern::ValueKept,
                    &format!("{ALLOW_FROM} is gone, but spec.networking is kept so that traffic continues. To remove it, run:"),
                    &format!(r#"{patch} --type=merge -p '{{"spec":{{"networking":null}}}}'"#),
                );
            }
            return Ok(());
        }
        RuleAction::LookUp { ports, given } => (ports, given),
    };
    let stored_arn = request.stored_with_arn().map(|(_, arn)| arn.clone());
    let Some(arn) = stored_arn.or_else(|| verdict.group.clone()) else {
        return Ok(());
    };
    let brought = match &given {
        Some((rule, GivenBy::Create)) => Some(&rule.security_groups),
        _ => None,
    };
    // A rebind has already deleted the old binding, so a failed lookup must not deny the new binding. The watcher will
    // report the security group rule if it is out of date.
    let is_rebind = request.binding.is_made_by_rebind();
    let security_groups = match (look_up(request, &arn, &ports, facts, verdict), brought) {
        (Ok(Ok(security_groups)), _) => security_groups,
        (Ok(Err(NoSecurityGroups::NotInService)), Some(brought)) => brought.clone(),
        (Ok(Err(_)), Some(brought)) if is_rebind => brought.clone(),
        (Err(Stop::Denied(denial)), Some(brought)) if is_rebind && denial.is_about_aws() => {
            brought.clone()
        }
        (Ok(Err(why)), _) => {
            return Err(
                Denial::new(Cause::Unusable, networking::no_security_groups(&arn, &why)).into(),
            );
        }
        (Err(stop), _) => return Err(stop),
    };
    let rule = Rule {
        security_groups,
        ports,
    };
    match given {
        Some((given, _)) if given.allows_the_same(&rule) => return Ok(()),
        Some((given, GivenBy::Manifest)) => {
            return Err(invalid(format!(
                "the annotation and the field disagree: spec.networking allows {}, but {ALLOW_FROM} resolves to {}. Remove spec.networking, or make both allow the same traffic.",
                given.in_words(), rule.in_words()
            )).into());
        }
        Some((_, GivenBy::Create)) => verdict.warn(Concern::ValueReplaced, &format!(
            "spec.networking differed from the rule that {ALLOW_FROM} now gives, and has been replaced"
        )),
        None => {}
    }
    verdict.set(&PATH, rule.to_json());
    if verdict.outcome == Outcome::Untouched {
        verdict.outcome = Outcome::Resolved;
    }
    Ok(())
}

/// Denies a change of target group if a new binding on `group` would be denied because of its security group rule.
pub fn check_as_create(
    request: &BindingRequest<'_>,
    group: &Group,
    facts: &mut Facts,
) -> Result<(), Stop> {
    let Some(Ok(ports)) = networking::side(&request.binding).query else {
        return Ok(());
    };
    match look_up(request, &group.arn, &ports, facts, &mut Verdict::default())? {
        Ok(_) => Ok(()),
        Err(why) => Err(Denial::new(
            Cause::Unusable,
            networking::no_security_groups(&group.arn, &why),
        )
        .into()),
    }
}

fn look_up(
    request: &BindingRequest<'_>,
    arn: &GroupArn,
    ports: &[Port],
    facts: &mut Facts,
    verdict: &mut Verdict,
) -> Result<Result<Vec<String>, NoSecurityGroups>, Stop> {
    let role = request.binding.role().map_err(SelectorError::from)?;
    let role = role.as_ref();
    let asked = format!("the load balancers of target group {}", Quoted(arn.name()));
    gather::check_policy(request, role, arn, facts)?;
    let group = facts
        .group(role, arn)?
        .map_err(|failure| Stop::aws(facts, role, &asked, &failure))?;
    let Some(group) = group else {
        return Ok(Err(NoSecurityGroups::NotInService));
    };
    check_ports_fit(&group, ports)?;
    check_traffic_gets_through(request, &group, ports, verdict)?;
    warn_if_cut_off(&group, ports, role, verdict);
    if let Some(unknown) = group.unknown_load_balancer {
        let failure = AwsError::Unchecked(unknown.to_string());
        return Err(Stop::aws(facts, role, &asked, &failure));
    }
    // Request every load balancer before using any, so that they are fetched together.
    let answers: Vec<_> = group
        .load_balancers
        .iter()
        .map(|arn| facts.load_balancers.get(role, arn.clone()))
        .collect();
    let mut load_balancers = Vec::new();
    for answer in answers {
        load_balancers.extend(answer?.map_err(|failure| Stop::aws(facts, role, &asked, &failure))?);
    }
    Ok(load_balancer::security_groups(load_balancers.iter()))
}

/// Denies new ports that cannot carry the target group's traffic. Ports already in use only get a warning: another rule
/// may carry the traffic, and a denial would block a restore, a rebind or a switch to new security groups.
fn check_traffic_gets_through(
    request: &BindingRequest<'_>,
    group: &Group,
    ports: &[Port],
    verdict: &mut Verdict,
) -> Result<(), Denial> {
    let Some(why) = networking::blocked_traffic(ports, group) else {
        return Ok(());
    };
    let earlier = match &request.stored {
        Some(stored) => Some(stored).filter(|stored| stored.arn.as_ref() == Some(&group.arn)),
        None => Some(&request.binding).filter(|_| request.origin != Origin::Manifest),
    };
    let rule_in_use = earlier.and_then(|binding| Rule::read(networking::side(binding).value?));
    let text = format!(
        "{ALLOW_FROM} does not let in the traffic of target group {}: {why}",
        Quoted(group.name())
    );
    if rule_in_use.is_some_and(|rule| rule.opens(ports)) {
        verdict.warn(Concern::RulePort, &text);
        return Ok(());
    }
    Err(Denial::new(Cause::Unusable, format!("annotation {text}.")))
}

fn warn_if_cut_off(group: &Group, ports: &[Port], role: Option<&Role>, verdict: &mut Verdict) {
    if !networking::may_allow_tcp(ports, group.health_check_port) {
        let port = group
            .health_check_port
            .map_or("its traffic port".to_owned(), |port| format!("port {port}"));
        verdict.warn(Concern::HealthCheckPort, &format!(
            "{ALLOW_FROM} leaves out the health checks of target group {}, which go to {port} over TCP. \
             Add that port, or the targets will be unhealthy unless another rule opens it",
            Quoted(group.name())
        ));
    }
    if role.is_some() {
        verdict.warn(Concern::RuleAcrossVpcs,
            "the binding assumes a role, so its load balancer is likely in another VPC, whose security groups \
             a rule can name only over VPC peering. Without peering, write spec.networking with an ipBlock instead",
        );
    }
}

/// Returns the first named port if the target type is `instance`, because nodes have no named ports.
fn port_that_does_not_fit<'a>(target_type: Option<&str>, ports: &'a [Port]) -> Option<&'a Port> {
    let named = ports.iter().find(|port| matches!(port.id, PortId::Name(_)));
    named.filter(|_| target_type == Some("instance"))
}

fn check_ports_fit(group: &Group, ports: &[Port]) -> Result<(), Denial> {
    match port_that_does_not_fit(group.target_type.as_deref(), ports) {
        None => Ok(()),
        Some(port) => Err(Denial::new(
            Cause::Unusable,
            format!(
                "annotation {ALLOW_FROM} has the named port {}, but target group {} in {} has target type \"instance\", \
             and nodes have no named ports. Give the Service's node port as a number, or all.",
                Quoted(&port.to_string()),
                Quoted(group.name()),
                group.arn.whereabouts()
            ),
        )),
    }
}
