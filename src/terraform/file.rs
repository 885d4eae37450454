//! Reading `tofu show -json` of a plan. A plan holds secrets, so no error here repeats any of it.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use serde_json::value::RawValue;

use super::attributes::Attributes;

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
    #[error("it is not the JSON of a plan (at line {line}, column {column}). To get that, {HOW}")]
    Malformed { line: usize, column: usize },
    #[error("it is JSON, but not that of a plan. To get that, {HOW}")]
    Other,
    #[error("its format_version is not 1.x, which is what this release reads")]
    Version,
    #[error("planning failed, so the plan is incomplete. Fix the errors of tofu plan first")]
    Errored,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ResourceType {
    TargetGroup,
    LoadBalancer,
    Listener,
    ListenerRule,
    Certificate,
    CertificateValidation,
}

impl ResourceType {
    fn of(name: &str) -> Option<Self> {
        Some(match name {
            "aws_lb_target_group" | "aws_alb_target_group" => Self::TargetGroup,
            "aws_lb" | "aws_alb" => Self::LoadBalancer,
            "aws_lb_listener" | "aws_alb_listener" => Self::Listener,
            "aws_lb_listener_rule" | "aws_alb_listener_rule" => Self::ListenerRule,
            "aws_acm_certificate" => Self::Certificate,
            "aws_acm_certificate_validation" => Self::CertificateValidation,
            _ => return None,
        })
    }
}

/// One instance of a resource that we have a use for.
pub struct Resource {
    pub address: String,
    /// The address of its module's instance, or empty.
    pub module: String,
    /// As in `aws_lb_listener.http`.
    pub local_address: String,
    /// Its `count.index` or `each.key`.
    pub index: Value,
    pub resource_type: ResourceType,
    pub before: Option<Attributes>,
    pub after: Option<Attributes>,
    pub is_changed: bool,
    pub is_created: bool,
    pub is_deleted: bool,
    pub is_deposed: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, bound = "'de: 'a")]
struct File<'a> {
    format_version: String,
    errored: bool,
    planned_values: Option<IgnoredAny>,
    resource_changes: Option<Vec<ResourceChange<'a>>>,
    configuration: Value,
    /// The marks of a state file, of one that is encrypted, of `tofu show -json` of one, and of a log.
    lineage: Option<IgnoredAny>,
    encrypted_data: Option<IgnoredAny>,
    values: Option<IgnoredAny>,
    #[serde(rename = "@level")]
    level: Option<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(bound = "'de: 'a")]
struct ResourceChange<'a> {
    address: String,
    #[serde(default)]
    module_address: String,
    mode: String,
    r#type: String,
    name: String,
    #[serde(default)]
    index: Value,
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

/// The resources, and the configuration.
pub fn parse(bytes: &[u8]) -> Result<(Vec<Resource>, Value), PlanError> {
    if bytes.starts_with(b"PK") {
        return Err(PlanError::Binary);
    }
    let malformed = |error: serde_json::Error| PlanError::Malformed {
        line: error.line(),
        column: error.column(),
    };
    let text = crate::text::decode(bytes)?;
    let mut reader = serde_json::Deserializer::from_str(&text);
    let file = File::deserialize(&mut reader).map_err(malformed)?;
    if file.level.is_some() {
        return Err(PlanError::Log);
    }
    reader.end().map_err(malformed)?;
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
    let mut resources = Vec::new();
    for resource in file
        .resource_changes
        .into_iter()
        .flatten()
        .filter(|resource| resource.mode == "managed")
    {
        if let Some(resource_type) = ResourceType::of(&resource.r#type) {
            let change =
                serde_json::from_str(resource.change.get()).map_err(|_| PlanError::Other)?;
            resources.extend(read(resource, resource_type, change));
        }
    }
    Ok((resources, file.configuration))
}

/// `None` for one that Terraform only forgets, which stays in AWS as it is.
fn read(
    resource: ResourceChange<'_>,
    resource_type: ResourceType,
    change: Change,
) -> Option<Resource> {
    let does = |action: &str| change.actions.iter().any(|other| other == action);
    let is_created = does("create");
    let is_deleted = does("delete");
    let is_changed = is_created || is_deleted || does("update");
    if !is_changed && !does("no-op") {
        return None;
    }
    Some(Resource {
        local_address: format!("{}.{}", resource.r#type, resource.name),
        address: resource.address,
        module: resource.module_address,
        index: resource.index,
        resource_type,
        before: Attributes::new(change.before, &[&change.before_sensitive]),
        after: Attributes::new(
            change.after,
            &[&change.after_unknown, &change.after_sensitive],
        ),
        is_changed,
        is_created,
        is_deleted,
        is_deposed: resource.deposed.is_some(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_not_a_plan_is_named_and_never_repeated() {
        for (text, words) in [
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
            let message = parse(text.as_bytes()).err().unwrap().to_string();
            assert!(
                message.contains(words) && !message.contains("hunter2"),
                "{text}: {message}"
            );
        }
    }
}
