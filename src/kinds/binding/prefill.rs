//! Which group a new one replaces, and which of its targets to copy.

use crate::kinds::binding::Inferred;
use crate::resources::load_balancer::LoadBalancerId;
use crate::resources::target_group::{Group, Target};
use crate::resources::{Foreign, TagSelector};
use crate::text::{Quoted, quoted_list};

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum PrefillRefusal {
    #[error(
        "target group {} does not carry the tags {}, so no binding with that selector would follow to it. Give \
         --tags the binding's selector, and the group those tags",
        Quoted(.name), Quoted(.tags)
    )]
    LacksTags { name: String, tags: String },
    #[error("target group {} has {foreign}. Give --scope the scope of the cluster that it is for", Quoted(.name))]
    Foreign { name: String, foreign: Foreign },
    #[error(
        "no load balancer forwards to target group {}, so AWS does not check its targets' health. Add it to the \
         listener with a weight of 0 first",
        Quoted(.0)
    )]
    NotInService(String),
    #[error(
        "{} other groups carry those tags ({}), and {in_service} of them are in service, so there is no telling \
         which one this replaces. Delete or retag those that it does not, or add a tag that tells them apart",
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
        "{} has the tag {} with the value {}, and the new group has {}, so it may belong to another stack. Give \
         --load-balancer the name of the load balancer that the new group is for, and only a group on that one is \
         copied",
        Quoted(.other), Quoted(.key), Quoted(.old), Quoted(.new)
    )]
    OtherStack {
        other: String,
        key: String,
        old: String,
        new: String,
    },
}

/// `matches` are the groups that carry the tags, the new one among them.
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
            // A QUIC target needs a server ID, and no other may have one.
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

/// Those that are healthy among `old` and not yet among `new`, each as `new` has it.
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

/// Those of `wanted` that are staying, and that `present` lacks.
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
