//! Reads an installation's settings for `check` and `suggest`, from Helm values files and from flags.

use std::io::Write;
use std::path::PathBuf;

use serde::Deserialize;
use serde_json::{Value, json};
use serde_saphyr::DuplicateKeyPolicy;

use super::outcome::Error;
use super::table::plain;
use crate::cli::InstallationArgs;
use crate::policy::Policy;
use crate::reload::{self, FlagFile};
use crate::resources::{Scope, Tags};
use crate::text::Quoted;

const SCHEMA: &str = include_str!("../../deploy/helm/arnhook/values.schema.json");
/// The key under which a parent Helm chart keeps arnhook's values, if it has arnhook's chart as a dependency.
const DEPENDENCY: &str = "arnhook";

#[derive(Default, Deserialize)]
#[serde(default)]
struct Values {
    scope: Tags,
    policy: Value,
    rebind: Switch,
    follow: Switch,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Switch {
    enabled: bool,
}

pub struct Installation {
    pub scope: Scope,
    pub policy: Option<Policy>,
    /// Whether the Helm values turn rebinding on, or `None` if no values file was given.
    pub rebinds: Option<bool>,
    pub follows: bool,
}

impl Installation {
    pub async fn read(
        args: &InstallationArgs,
        policy_file: Option<PathBuf>,
    ) -> Result<Self, Error> {
        let file = |path: &PathBuf| FlagFile {
            flag: "--values",
            path: path.clone(),
        };
        let files: Vec<FlagFile> = args.values.iter().map(file).collect();
        let (mut merged, mut is_dependency) = (json!({}), false);
        for file in &files {
            let documents = parse(&file.read().await?)
                .map_err(|cause| reload::unusable(std::slice::from_ref(file), cause))?;
            for values in documents {
                is_dependency |= values.get(DEPENDENCY).is_some();
                // Helm merges values like a JSON merge patch: maps merge by key, a list is replaced, and null removes.
                json_patch::merge(&mut merged, &values);
            }
        }
        if is_dependency {
            merged = merged.get_mut(DEPENDENCY).map_or(json!({}), Value::take);
        }
        let schema: Value = serde_json::from_str(SCHEMA).unwrap_or_default();
        if let Some(key) = unknown_key(&merged, &schema) {
            let cause = format!(
                "arnhook's chart has no value {}. Give the values that the chart gets, such as a HelmRelease's spec.values, \
                 or those of a parent chart with the key {DEPENDENCY}",
                Quoted(&key)
            );
            return Err(reload::unusable(&files, cause).into());
        }
        let unusable =
            |key: &str, cause: String| reload::unusable(&files, format!("{key}: {cause}"));
        let values = Values::deserialize(merged)
            .map_err(|error| unusable("scope, rebind or follow", error.to_string()))?;
        let scope = match &args.scope {
            Some(scope) => scope.clone(),
            None => {
                Scope::new(values.scope).map_err(|error| unusable("scope", error.to_string()))?
            }
        };
        let has_policy_file = policy_file.is_some();
        let mut policy = read_policy(policy_file, &scope).await?;
        if policy.is_none() && !values.policy["rules"].is_null() {
            let parsed = Policy::parse(values.policy.to_string().as_bytes(), &scope);
            policy = Some(parsed.map_err(|error| unusable("policy", error.to_string()))?);
        }
        // Print the scope and policy in use, so that the user notices a values file that sets neither.
        if !files.is_empty() {
            let scope = if scope.is_empty() {
                "no scope".to_owned()
            } else {
                format!("the scope {scope}")
            };
            let policy = match &policy {
                Some(_) if has_policy_file => "the policy of --policy",
                Some(_) => "the policy of --values",
                None => "no policy",
            };
            writeln!(
                anstream::stderr(),
                "Applying {} and {policy}.",
                plain(&scope)
            )?;
        }
        Ok(Self {
            scope,
            policy,
            follows: values.follow.enabled,
            rebinds: (!files.is_empty()).then_some(values.rebind.enabled),
        })
    }
}

/// Returns the path of the first key in the Helm values that the chart's JSON schema does not allow.
fn unknown_key(values: &Value, schema: &Value) -> Option<String> {
    values
        .as_object()?
        .iter()
        .find_map(|(key, value)| match schema["properties"].get(key) {
            Some(schema) => Some(format!("{key}.{}", unknown_key(value, schema)?)),
            None => (schema["additionalProperties"] == false).then(|| key.clone()),
        })
}

/// Parses the documents of a Helm values file as Helm does: as YAML 1.1, taking the last value of a repeated key.
fn parse(bytes: &[u8]) -> Result<Vec<Value>, String> {
    let text = crate::text::decode(bytes).map_err(|error| error.to_string())?;
    let options = serde_saphyr::options! { with_snippet: false, duplicate_keys: DuplicateKeyPolicy::LastWins };
    let mut documents: Vec<Value> = serde_saphyr::from_multiple_with_options(&text, options)
        .map_err(|error| error.render_with_formatter(&serde_saphyr::UserMessageFormatter))?;
    documents.retain(|values| !values.is_null());
    if !documents.iter().all(Value::is_object) {
        return Err("it is not a mapping of Helm values".to_owned());
    }
    Ok(documents)
}

pub async fn read_policy(path: Option<PathBuf>, scope: &Scope) -> Result<Option<Policy>, Error> {
    let Some(path) = path else { return Ok(None) };
    let file = FlagFile {
        flag: "--policy",
        path,
    };
    let bytes = file.read().await?;
    Policy::parse(&bytes, scope).map(Some).map_err(|cause| {
        let is_values = parse(&bytes)
            .into_iter()
            .flatten()
            .any(|values| values["policy"].is_object() || values[DEPENDENCY].is_object());
        let hint = if is_values {
            ". It looks like the chart's values, which check takes with --values"
        } else {
            ""
        };
        reload::unusable(&[file], format!("{cause}{hint}")).into()
    })
}
