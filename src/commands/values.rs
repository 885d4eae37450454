//! What `check` and `suggest` know of an installation: from its Helm values, and from flags.

use std::path::PathBuf;

use serde::Deserialize;
use serde_json::{Value, json};

use super::Error;
use crate::cli::InstallationArgs;
use crate::policy::Policy;
use crate::reload::{self, FlagFile};
use crate::resources::{Scope, Tags};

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
    /// `None` without values.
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
        let mut merged = json!({});
        for file in &files {
            let values = parse(&file.read().await?)
                .map_err(|cause| reload::unusable(std::slice::from_ref(file), cause))?;
            // Helm merges as a merge patch does: mappings key by key, a list whole, and a null removes.
            json_patch::merge(&mut merged, &values);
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
        let mut policy = read_policy(policy_file, &scope).await?;
        if policy.is_none() && !values.policy["rules"].is_null() {
            let parsed = Policy::parse(values.policy.to_string().as_bytes(), &scope);
            policy = Some(parsed.map_err(|error| unusable("policy", error.to_string()))?);
        }
        Ok(Self {
            scope,
            policy,
            follows: values.follow.enabled,
            rebinds: (!files.is_empty()).then_some(values.rebind.enabled),
        })
    }
}

/// YAML 1.1, as Helm reads it. Under the key `arnhook` are the values of a chart that has ours as a dependency.
fn parse(bytes: &[u8]) -> Result<Value, String> {
    let text = crate::text::decode(bytes).map_err(|error| error.to_string())?;
    let options = serde_saphyr::options! { with_snippet: false };
    let values: Option<Value> = serde_saphyr::from_str_with_options(&text, options)
        .map_err(|error| error.render_with_formatter(&serde_saphyr::UserMessageFormatter))?;
    match values {
        None | Some(Value::Null) => Ok(json!({})),
        Some(mut values) if values["arnhook"].is_object() => Ok(values["arnhook"].take()),
        Some(values @ Value::Object(_)) => Ok(values),
        Some(_) => Err("it is not a mapping of Helm values".to_owned()),
    }
}

pub async fn read_policy(path: Option<PathBuf>, scope: &Scope) -> Result<Option<Policy>, Error> {
    let Some(path) = path else { return Ok(None) };
    let file = FlagFile {
        flag: "--policy",
        path,
    };
    let bytes = file.read().await?;
    Policy::parse(&bytes, scope).map(Some).map_err(|cause| {
        let is_values = parse(&bytes).is_ok_and(|values| values["policy"].is_object());
        let hint = if is_values {
            ". It looks like the chart's values, which check takes with --values"
        } else {
            ""
        };
        reload::unusable(&[file], format!("{cause}{hint}")).into()
    })
}
