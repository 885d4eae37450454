//! Which group a new one replaces, and which of its targets to copy.

use crate::kinds::binding::Inferred;
use crate::resources::TagSelector;
use crate::resources::target_group::{Group, Target};
use crate::text::{Quoted, quoted_list};

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum PrefillRefusal {
    #[error(
        "target group {} does not carry the tags {}, so no binding with that selector would follow to it. Give \
         --tags the binding's selector, and the group those tags",
        Quoted(.name), Quoted(.tags)
    )]
    LacksTags { name: String, tags: String },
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
}

/// `matches` are the groups that carry the tags, the new one among them.
pub fn predecessor<'a>(
    new: &Group,
    selector: &TagSelector,
    matches: &'a [Group],
) -> Result<Option<&'a Group>, PrefillRefusal> {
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
    for (field, what, unset) in [
        (Inferred::TargetType, "target type", ""),
        (Inferred::VpcId, "VPC", ""),
        (Inferred::IpAddressType, "IP family", "ipv4"),
    ] {
        let [was, is] = [old, new].map(|group| field.of(group).unwrap_or(unset).to_owned());
        if was != is {
            return Err(PrefillRefusal::Unlike {
                predecessor: old.name().to_owned(),
                what,
                old: was,
                new: is,
            });
        }
    }
    Ok(Some(old))
}

/// Those of `wanted` that are staying, and that `present` lacks.
pub fn missing_targets(wanted: &[Target], present: &[Target]) -> Vec<Target> {
    let is_present = |target: &Target| {
        present
            .iter()
            .any(|other| (&other.id, other.port) == (&target.id, target.port) && !other.is_leaving)
    };
    wanted
        .iter()
        .filter(|target| !target.is_leaving && !is_present(target))
        .cloned()
        .collect()
}
