//! Parses a plan as `tofu show -json` prints it. Plans hold secrets, so no error message quotes the file.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use serde_json::value::RawValue;

use super::attributes::Attribute;
use super::configuration::{ByName, Configuration};
use super::provider::Provider;
use super::resource::{Action, Resource, ResourceType};

/// The size limit for a part of a plan that is parsed in full. Small JSON values take many times their size in memory.
pub const MAX_PART_BYTES: usize = 4 << 20;
const MAX_CHANGES_BYTES: usize = 64 << 20;

const HOW: &str = "run: tofu plan -out=plan.bin && tofu show -json plan.bin > plan.json";

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum PlanError {
    #[error("it is a binary plan file. To get its JSON, run: tofu show -json FILE > plan.json")]
    Binary,
    #[error(transparent)]
    NotText(#[from] crate::text::NotText),
    #[error("it is a state file, not a plan. To get a plan's JSON, {HOW}")]
    State,
    #[error(
        "it is the log that tofu plan -json prints, not the plan. To get the plan's JSON, {HOW}"
    )]
    Log,
    #[error(
        "it is not the JSON of a plan (at line {line}, column {column}). To get a plan's JSON, {HOW}"
    )]
    Malformed { line: usize, column: usize },
    #[error("it is nested more than 128 levels deep, which is the most that arnhook accepts")]
    TooDeep,
    #[error(
        "it is too large: arnhook reads up to 4 MiB for one target group, listener, load balancer, security \
         group or certificate, and 64 MiB for all of them"
    )]
    TooLarge,
    #[error("it is JSON, but not that of a plan. To get a plan's JSON, {HOW}")]
    Other,
    #[error("its format_version is not 1.x, the only format that this arnhook release reads")]
    Version,
    #[error("planning failed, so the plan is incomplete. Fix the errors of tofu plan first")]
    Errored,
}

impl From<serde_json::Error> for PlanError {
    fn from(error: serde_json::Error) -> Self {
        // serde_json reports its nesting limit only in the text of the error.
        if error.to_string().starts_with("recursion limit") {
            return Self::TooDeep;
        }
        Self::Malformed {
            line: error.line(),
            column: error.column(),
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, bound = "'de: 'a")]
struct File<'a> {
    format_version: String,
    errored: bool,
    planned_values: Option<IgnoredAny>,
    resource_changes: Option<Vec<ResourceChange<'a>>>,
    configuration: Configuration<'a>,
    variables: ByName<'a>,
    /// `lineage`, `encrypted_data`, `values` and `@level` identify files that are not plans: a state file, an encrypted
    /// state file, `tofu show -json` of a state file, and a log, in that order.
    lineage: Option<IgnoredAny>,
    encrypted_data: Option<IgnoredAny>,
    values: Option<IgnoredAny>,
    #[serde(rename = "@level")]
    level: Option<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(bound = "'de: 'a")]
struct ResourceChange<'a> {
    #[serde(borrow)]
    address: Cow<'a, str>,
    #[serde(default, borrow)]
    module_address: Cow<'a, str>,
    mode: &'a str,
    r#type: &'a str,
    #[serde(borrow)]
    name: Cow<'a, str>,
    index: Option<&'a RawValue>,
    deposed: Option<IgnoredAny>,
    change: &'a RawValue,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Change {
    actions: Vec<String>,
    before: Value,
    before_sensitive: Value,
    after: Value,
    after_unknown: Value,
    after_sensitive: Value,
}

/// Parses the resources of one plan for `region`, which defaults to the region of the plan's default provider. `label`
/// is prefixed to each resource address.
pub fn parse(bytes: &[u8], label: &str, region: Option<&str>) -> Result<Vec<Resource>, PlanError> {
    if bytes.starts_with(b"PK") {
        return Err(PlanError::Binary);
    }
    let text = crate::text::decode(bytes)?;
    let file = read_file(&text)?;
    let providers = file.configuration.providers(&file.variables);
    let (mut resources, mut bytes_read) = (Vec::new(), 0);
    // Maps a resource with `count` or `for_each` to the address of its only instance, or to `None` if it has several.
    let mut sole: HashMap<String, Option<String>> = HashMap::new();
    for change in file
        .resource_changes
        .iter()
        .flatten()
        .filter(|change| change.mode == "managed")
    {
        let Some(resource_type) = ResourceType::of(change.r#type) else {
            continue;
        };
        let size = change.change.get().len();
        // Count a minimum size for each resource, because even an empty resource takes memory.
        bytes_read += size.max(size_of::<Resource>());
        if size > MAX_PART_BYTES || bytes_read > MAX_CHANGES_BYTES {
            return Err(PlanError::TooLarge);
        }
        let read = read(change, resource_type, &file.configuration, &providers)?;
        if change.index.is_some() && read.iter().any(|resource| resource.after.is_some()) {
            let dot = if change.module_address.is_empty() {
                ""
            } else {
                "."
            };
            let whole = format!("{}{dot}{}", change.module_address, change.local_address());
            sole.entry(whole)
                .and_modify(|only| *only = None)
                .or_insert(Some(change.address.to_string()));
        }
        resources.extend(read);
    }
    let region = region.or_else(|| default_region(providers.get("aws")?, &resources));
    let mut resources = Vec::from_iter(
        resources
            .into_iter()
            .map(|resource| resource.seen_from(region)),
    );
    for resource in &mut resources {
        resource.address.insert_str(0, label);
        for address in &mut resource.refers_to {
            let instance = sole
                .get(address)
                .and_then(Option::as_ref)
                .unwrap_or(address);
            *address = format!("{label}{instance}");
        }
    }
    Ok(resources)
}

/// Returns the default provider's region, or `None` if its resources show only other regions. Such a mismatch means
/// that the value in the plan was only an input to the expression that computes the real region.
fn default_region<'a>(provider: &'a Arc<Provider>, resources: &[Resource]) -> Option<&'a str> {
    let own = resources
        .iter()
        .filter(|resource| Arc::ptr_eq(&resource.provider, provider));
    let sides = own.flat_map(|resource| resource.before.iter().chain(&resource.after));
    let shown: Vec<&str> = sides.filter_map(Attribute::region).collect();
    provider
        .region()
        .filter(|region| shown.is_empty() || shown.contains(region))
}

fn read_file(text: &str) -> Result<File<'_>, PlanError> {
    let mut reader = serde_json::Deserializer::from_str(text);
    let file = File::deserialize(&mut reader)?;
    if file.level.is_some() {
        return Err(PlanError::Log);
    }
    reader.end()?;
    match file {
        File { errored: true, .. } => return Err(PlanError::Errored),
        File {
            planned_values: Some(_),
            ..
        }
        | File {
            resource_changes: Some(_),
            ..
        } => {}
        File {
            lineage: None,
            encrypted_data: None,
            values: None,
            ..
        } => return Err(PlanError::Other),
        _ => return Err(PlanError::State),
    }
    if !file.format_version.starts_with("1.") {
        return Err(PlanError::Version);
    }
    Ok(file)
}

impl ResourceChange<'_> {
    fn local_address(&self) -> String {
        format!("{}.{}", self.r#type, self.name)
    }
}

/// Reads one entry of a plan's `resource_changes`. A resource that Terraform forgets stays in AWS, so a change that
/// forgets a resource and creates another returns both.
fn read(
    instance: &ResourceChange<'_>,
    resource_type: ResourceType,
    configuration: &Configuration<'_>,
    providers: &HashMap<&str, Arc<Provider>>,
) -> Result<Vec<Resource>, PlanError> {
    let change: Change =
        serde_json::from_str(instance.change.get()).map_err(|error| match error.into() {
            PlanError::TooDeep => PlanError::TooDeep,
            _ => PlanError::Other,
        })?;
    let attributes = |values: &Value, masks: [&Value; 2]| {
        values
            .is_object()
            .then(|| Attribute::read(values, masks, &|key| resource_type.has_use_for(key)))
    };
    let source = configuration.source(&instance.module_address, &instance.local_address());
    let provider = source
        .as_ref()
        .and_then(|source| providers.get(source.provider_key()));
    let mut resource = Resource {
        address: instance.address.to_string(),
        resource_type,
        action: Action::Keep,
        before: attributes(&change.before, [&change.before_sensitive, &Value::Null]),
        after: attributes(
            &change.after,
            [&change.after_unknown, &change.after_sensitive],
        ),
        provider: provider.cloned().unwrap_or_default(),
        refers_to: Vec::new(),
        may_lack_names: false,
        was_elsewhere: false,
    };
    let mut resources = Vec::new();
    let mut actions = Vec::from_iter(change.actions.iter().map(String::as_str));
    if actions.contains(&"forget") {
        actions.retain(|action| *action != "forget");
        let before = resource.before.take();
        resources.push(Resource {
            address: format!("{} (forgotten)", instance.address),
            after: before.clone(),
            before,
            ..resource.clone()
        });
    }
    resource.action = match actions[..] {
        ["no-op"] => Action::Keep,
        ["create"] => Action::Create,
        ["update"] => Action::Update,
        ["create", "delete"] => Action::Replace {
            creates_first: true,
        },
        ["delete", "create"] => Action::Replace {
            creates_first: false,
        },
        ["delete"] if instance.deposed.is_some() => Action::DeleteLeftover,
        ["delete"] => Action::Delete,
        _ => return Ok(resources),
    };
    if let Some(source) = source.filter(|_| resource.is_changed()) {
        let index = instance
            .index
            .and_then(|index| serde_json::from_str(index.get()).ok())
            .unwrap_or_default();
        match resource_type {
            ResourceType::Listener => {
                resource.refers_to = source.referred_to(&["target_group_arn", "arn"], &index)
            }
            ResourceType::CertificateValidation => {
                resource.refers_to = source.referred_to(&["certificate_arn"], &index)
            }
            ResourceType::Certificate => {
                resource.may_lack_names = !source.is_settled("subject_alternative_names")
            }
            ResourceType::LoadBalancer => {
                resource.refers_to =
                    source.only_references("security_groups", "aws_security_group.")
            }
            ResourceType::TargetGroup | ResourceType::SecurityGroup => {}
        }
    }
    resources.push(resource);
    Ok(resources)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_not_a_plan_is_named_and_never_repeated() {
        let deep = format!(
            r#"{{"configuration": {{"root_module": {}"#,
            r#"{"module_calls": {"hunter2": {"module": "#.repeat(50)
        );
        let huge = format!(
            r#"{{"format_version": "1.2", "resource_changes": [{{"address": "a", "mode": "managed", "type": "aws_lb", "name": "a", "change": {{"after": [{}0]}}}}]}}"#,
            "0,".repeat(MAX_PART_BYTES)
        );
        for (text, words) in [
            (huge.as_str(), "too large"),
            (deep.as_str(), "nested more than 128 levels"),
            ("PK\x03\x04hunter2", "tofu show -json FILE"),
            (
                r#"{"version": 4, "lineage": "hunter2", "resources": []}"#,
                "a state file",
            ),
            (
                r#"{"format_version": "1.0", "values": {"outputs": "hunter2"}}"#,
                "a state file",
            ),
            (
                "{\"@level\": \"info\"}\n{\"@level\": \"hunter2\"}",
                "the log that tofu plan -json prints",
            ),
            ("OpenTofu will perform hunter2", "at line 1, column 1"),
            (
                r#"{"resource_changes": "hunter2"}"#,
                "not the JSON of a plan",
            ),
            (r#"{"hunter2": 1}"#, "not that of a plan"),
            (
                r#"{"format_version": "hunter2", "planned_values": {}}"#,
                "format_version is not 1.x",
            ),
            (
                r#"{"format_version": "1.2", "planned_values": {}, "errored": true}"#,
                "planning failed",
            ),
            ("", "tofu show -json"),
        ] {
            let message = parse(text.as_bytes(), "", None).err().unwrap().to_string();
            assert!(
                message.contains(words) && !message.contains("hunter2"),
                "{text}: {message}"
            );
        }
    }
}
