//! Suggests annotations to replace a binding's hard-coded target group ARN and security group IDs.

use std::sync::Arc;

use serde_json::{Value, json};

use super::lasting::{Naming, may_need_tags, with_placeholders};
use super::{Advice, Annotations, Identifier, Trial, try_out};
use crate::kinds::Kind;
use crate::kinds::binding::annotations::{ALLOW_FROM, NAME, TAGS};
use crate::kinds::binding::networking::{self, Port, Rule};
use crate::kinds::binding::{ARN_FIELD, Binding, BindingApi, SelectorError, View};
use crate::kinds::view::to_json;
use crate::resources::target_group::{GroupArn, GroupName, Selector};
use crate::resources::{Facts, Need, Role};
use crate::text::Quoted;
use crate::verdict::{Cause, Stop};

pub fn identifiers(api: BindingApi, object: &Value) -> Vec<(Identifier, String)> {
    let json = to_json(object);
    let view = View::read(&json);
    let binding = Binding::read(api, &view);
    if binding.is_controller_made() {
        return Vec::new();
    }
    let arn = literal_arn(object).filter(|_| !binding.has_selector());
    let side = networking::side(&binding);
    let ids = side
        .value
        .filter(|_| side.query.is_none())
        .map(networking::group_ids)
        .filter(|ids| !ids.is_empty());
    let found = [
        arn.map(|arn| (Identifier::TargetGroup, arn.to_string())),
        ids.map(|ids| (Identifier::SecurityGroups, ids.join(","))),
    ];
    found.into_iter().flatten().collect()
}

fn literal_arn(object: &Value) -> Option<GroupArn> {
    GroupArn::parse(object["spec"][ARN_FIELD].as_str()?.trim())
}

fn role(api: BindingApi, object: &Value) -> Result<Option<Role>, Stop> {
    Ok(Binding::read(api, &View::read(&to_json(object)))
        .role()
        .map_err(SelectorError::from)?)
}

pub fn target_group(
    api: BindingApi,
    object: &Value,
    trial: Trial<'_>,
    facts: &mut Facts,
) -> Result<Advice, Stop> {
    let Some(arn) = literal_arn(object) else {
        return Ok(Advice::None(
            "the binding has no target group ARN.".to_owned(),
        ));
    };
    let role = role(api, object)?;
    let name = arn.name();
    let role = role.as_ref();
    let group = facts
        .groups_by_arn
        .get(role, arn.clone())?
        .map_err(|failure| Stop::aws(facts, role, arn.as_str(), &failure))?;
    if group.is_none() {
        return dead_arn(&arn, role, facts);
    }
    let add_tags = format!(
        "In Terraform, give the target group a tag that no other target group has, such as tags = {{ binding = {} }}, and run this again.",
        Quoted(object["metadata"]["name"].as_str().unwrap_or("web"))
    );
    let scope = &trial.settings.scope;
    let mut tags = Arc::default();
    if may_need_tags(name) || !scope.is_empty() {
        tags = facts
            .group_tags
            .get(role, (arn.clone(), Need::ForVerdict))?
            .map_err(|failure| Stop::aws(facts, role, arn.as_str(), &failure))?;
    }
    if let Some(foreign) = scope.rules_out(&tags) {
        return Ok(Advice::None(format!(
            "the target group is another cluster's: it has {foreign}."
        )));
    }
    let without_arn = without(object, ARN_FIELD);
    let mut prove = |annotations: Annotations,
                     note: Option<String>|
     -> Result<Option<Advice>, Stop> {
        match try_out(
                Kind::Binding(api),
                without_arn.clone(),
                &annotations,
                trial,
                facts,
            )? {
                Ok(admitted) if admitted["spec"][ARN_FIELD] == arn.as_str() => {
                    Ok(Some(Advice::Write { annotations, note }))
                }
                Ok(_) => Ok(Some(Advice::None(
                    "a selector made from this target group's name or tags would select a different target group.".to_owned(),
                ))),
                Err(denial) if denial.cause() == Cause::Ambiguous => Ok(None),
                Err(denial) => Err(denial.into()),
            }
    };
    let naming = Naming::of(name);
    let mut lack = "the target group has no tag that a replacement would keep".to_owned();
    if !trial.tag_keys.is_empty() {
        lack = "the target group has none of the tag keys in --tag-keys".to_owned();
    }
    if may_need_tags(name)
        && let (Some(selector), note) = trial.choose_tags(&tags, Some(name))
    {
        if let Some(advice) = prove(Annotations::from([(TAGS, selector.to_string())]), note)? {
            return Ok(advice);
        }
        lack = format!(
            "another group carries all its lasting tags (the tags that a replacement would keep), {}",
            Quoted(&selector.to_string())
        );
    }
    let none = Advice::None(format!(
        "the target group name {} looks generated, so a replacement would change it, and {lack}. {add_tags}",
        Quoted(name)
    ));
    if naming == Naming::Generated {
        return Ok(none);
    }
    let note = (naming != Naming::Chosen).then(|| {
        "the end of the target group's name could be random. If it is, the name changes when the target group is replaced, so select the target group by a unique tag instead.".to_owned()
    });
    Ok(prove(
        Annotations::from([(NAME, with_placeholders(name, scope))]),
        note,
    )?
    .unwrap_or(none))
}

fn without(binding: &Value, field: &str) -> Value {
    let mut binding = binding.clone();
    json_patch::merge(&mut binding, &json!({"spec": {field: null}}));
    binding
}

fn dead_arn(arn: &GroupArn, role: Option<&Role>, facts: &mut Facts) -> Result<Advice, Stop> {
    let location = facts.locations.get(role, None)?;
    let namesake = match GroupName::parse(arn.name()) {
        Ok(name) => facts.groups.get(role, Selector::Name(name))?.ok(),
        Err(_) => None,
    };
    let next = match namesake {
        _ if location.region != arn.region() || location.account.as_deref().is_some_and(|account| account != arn.account()) => {
            format!("Run this with the credentials of {}.", arn.whereabouts())
        }
        Some(group) => format!("The target group with the same name now has the ARN {}. If you mean that target group, put its ARN in the manifest and run this again.", group.arn),
        None => "Have Terraform create the group, or put the ARN of its replacement in the manifest, and run this again.".to_owned(),
    };
    Ok(Advice::None(format!(
        "no target group in {location} has that ARN. {next}"
    )))
}

pub fn security_groups(
    api: BindingApi,
    object: &Value,
    trial: Trial<'_>,
    facts: &mut Facts,
) -> Result<Advice, Stop> {
    let rule_of = |object: &Value| Rule::read(&object["spec"]["networking"].to_string());
    let Some(today) = rule_of(object) else {
        return Ok(Advice::None("the annotation writes one rule, from security groups only, and this spec.networking has more rules or other sources. Keep spec.networking as it is.".to_owned()));
    };
    if today.ports.is_empty() {
        return Ok(Advice::None(
            "the rule's list of ports is empty, so it opens nothing. Remove the rule, or add ports to it."
                .to_owned(),
        ));
    }
    let ports: Vec<String> = today.ports.iter().map(Port::to_string).collect();
    let annotations = Annotations::from([(ALLOW_FROM, ports.join(", "))]);
    let admitted = try_out(
        Kind::Binding(api),
        without(object, "networking"),
        &annotations,
        trial,
        facts,
    )??;
    Ok(match rule_of(&admitted) {
        Some(rule) if rule.allows_the_same(&today) => Advice::Write {
            annotations,
            note: None,
        },
        rule => Advice::None(format!(
            "spec.networking allows {}, but the annotation, which uses the security groups of the target group's load balancers, would give {}. In Terraform, give the load balancers exactly the security groups that the rule allows now, or keep spec.networking as it is.",
            today.in_words(),
            rule.map_or_else(|| "no rule".to_owned(), |rule| rule.in_words())
        )),
    })
}
