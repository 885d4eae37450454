//! The rules of `arnhook prefill`: which target group a new target group replaces, and which targets to copy from it.

use crate::kinds::binding::Inferred;
use crate::resources::load_balancer::LoadBalancerId;
use crate::resources::target_group::{Group, Target};
use crate::resources::{Foreign, TagSelector};
use crate::text::{Quoted, quoted_list};

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum PrefillRefusal {
    #[error(
        "target group {} does not carry the tags {}, so no binding with that selector would move to it. Set --tags to \
         the binding's selector, and add those tags to the target group",
        Quoted(.name), Quoted(.tags)
    )]
    LacksTags { name: String, tags: String },
    #[error("target group {} has {foreign}. Set --scope to the scope of the cluster that will use this target group", Quoted(.name))]
    Foreign { name: String, foreign: Foreign },
    #[error(
        "no load balancer forwards to target group {}, so AWS does not check its targets' health. Add it to the \
         listener with a weight of 0 first",
        Quoted(.0)
    )]
    NotInService(String),
    #[error(
        "{} other groups carry those tags ({}), and {in_service} of them are in service, so arnhook cannot tell which \
         of them the new target group replaces. Delete or retag the groups that it does not replace, or add a tag \
         that tells them apart",
        .names.len(), quoted_list(.names.get(..10).unwrap_or(.names), "and")
    )]
    Several {
        names: Vec<String>,
        in_service: usize,
    },
    #[error(
        "the predecessor, {}, has {what} {}, and the new group has {}, so its targets do not fit. Bind the new \
         group with a second binding before the listener moves, and apply this change without prefill",
        Quoted(.predecessor), Quoted(.old), Quoted(.new)
    )]
    Unlike {
        predecessor: String,
        what: &'static str,
        old: String,
        new: String,
    },
    #[error(
        "{} has the tag {} with the value {}, and the new group has {}, so it may belong to another stack. Set \
         --load-balancer to the name of the new group's load balancer, so that targets are copied only from a target \
         group on that load balancer",
        Quoted(.other), Quoted(.key), Quoted(.old), Quoted(.new)
    )]
    OtherStack {
        other: String,
        key: String,
        old: String,
        new: String,
    },
}

/// Returns the target group that `new` replaces, if any. `matches` are all groups with the tags, including `new`.
pub fn predecessor<'a>(
    new: &Group,
    selector: &TagSelector,
    load_balancer: Option<&LoadBalancerId>,
    matches: &'a [Group],
) -> Result<Option<&'a Group>, PrefillRefusal> {
    if let Some(foreign) = new
        .tags
        .as_deref()
        .and_then(|tags| selector.scope().rules_out(tags))
    {
        return Err(PrefillRefusal::Foreign {
            name: new.name().to_owned(),
            foreign,
        });
    }
    if !new
        .tags
        .as_deref()
        .is_some_and(|tags| selector.matches(tags))
    {
        return Err(PrefillRefusal::LacksTags {
            name: new.name().to_owned(),
            tags: selector.to_string(),
        });
    }
    let others: Vec<&Group> = matches
        .iter()
        .filter(|group| group.arn != new.arn)
        .filter(|group| load_balancer.is_none_or(|wanted| wanted.forwards_to(group)))
        .collect();
    let in_service: Vec<&Group> = others
        .iter()
        .copied()
        .filter(|group| group.is_in_service())
        .collect();
    let old = match (&others[..], &in_service[..]) {
        ([], _) => return Ok(None),
        ([only], _) | (_, [only]) => *only,
        _ => {
            let names = others.iter().map(|group| group.name().to_owned()).collect();
            return Err(PrefillRefusal::Several {
                names,
                in_service: in_service.len(),
            });
        }
    };
    if load_balancer.is_none() {
        check_tags_agree(old, new)?;
    }
    check_targets_fit(old, new)?;
    Ok(Some(old))
}

fn check_tags_agree(old: &Group, new: &Group) -> Result<(), PrefillRefusal> {
    for (key, was) in old.tags.as_deref().into_iter().flatten() {
        let is = new.tags.as_ref().and_then(|tags| tags.get(key));
        if let Some(is) = is.filter(|is| *is != was) {
            return Err(PrefillRefusal::OtherStack {
                other: old.name().to_owned(),
                key: key.clone(),
                old: was.clone(),
                new: is.clone(),
            });
        }
    }
    Ok(())
}

fn check_targets_fit(old: &Group, new: &Group) -> Result<(), PrefillRefusal> {
    for (field, what, unset) in [
        (Inferred::TargetType, "target type", ""),
        (Inferred::VpcId, "VPC", ""),
        (Inferred::IpAddressType, "IP family", "ipv4"),
        (Inferred::Protocol, "protocol", ""),
    ] {
        let [was, is] = [old, new].map(|group| field.of(group).unwrap_or(unset).to_owned());
        let fits = match field {
            // Targets cannot be copied between QUIC and other protocols: only a QUIC target has, and needs, a server
            // ID.
            Inferred::Protocol => was.contains("QUIC") == is.contains("QUIC"),
            _ => was == is,
        };
        if !fits {
            return Err(PrefillRefusal::Unlike {
                predecessor: old.name().to_owned(),
                what,
                old: was,
                new: is,
            });
        }
    }
    Ok(())
}

/// Returns the targets that are healthy in the old target group but not yet in the new group, with their state there.
pub fn not_yet_healthy(old: &[Target], new: &[Target]) -> Vec<Target> {
    let in_new = |target: &Target| {
        let listed = new.iter().find(|other| other.is_same(target)).cloned();
        listed.unwrap_or_else(|| Target {
            state: "not listed".to_owned(),
            reason: None,
            ..target.clone()
        })
    };
    old.iter()
        .filter(|target| target.is_healthy())
        .map(in_new)
        .filter(|target| !target.is_healthy())
        .collect()
}

/// Returns the targets of `wanted` that are not draining, and that are absent or draining in `present`.
pub fn missing_targets(wanted: &[Target], present: &[Target]) -> Vec<Target> {
    let is_present = |target: &Target| {
        present
            .iter()
            .any(|other| other.is_same(target) && !other.is_leaving)
    };
    wanted
        .iter()
        .filter(|target| !target.is_leaving && !is_present(target))
        .cloned()
        .collect()
}
