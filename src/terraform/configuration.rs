//! Traces which resource an unknown value in a Terraform plan will come from. The plan's configuration lists what each
//! expression refers to, but not what it computes, so only expressions with a single reference are traced.
//!
//! The configuration can be most of the file, so expressions stay unparsed until they are needed.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::{Arc, LazyLock};

use regex::bytes::Regex;
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_json::value::RawValue;

use super::file::MAX_PART_BYTES;
use super::provider::Provider;
use crate::text::constant_regex;

/// The most module inputs and outputs to trace a value through. The limit stops a cycle, which can occur only in a plan
/// that Terraform did not write.
const MAX_HOPS: usize = 32;

static MODULE_STEP: LazyLock<Regex> =
    LazyLock::new(|| constant_regex(r#"module\.([^.\[]+)(?:\[("(?:[^"\\]|\\.)*"|[0-9]+)\])?"#));

pub type ByName<'a> = BTreeMap<String, &'a RawValue>;

#[derive(Default, Deserialize)]
#[serde(default, bound = "'de: 'a")]
pub struct Configuration<'a> {
    provider_config: ByName<'a>,
    root_module: Module<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound = "'de: 'a")]
struct Module<'a> {
    #[serde(deserialize_with = "by_address")]
    resources: Vec<Block<'a>>,
    module_calls: HashMap<String, Call<'a>>,
    outputs: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound = "'de: 'a")]
struct Call<'a> {
    expressions: Option<&'a RawValue>,
    for_each_expression: Option<&'a RawValue>,
    module: Module<'a>,
}

#[derive(Deserialize)]
#[serde(bound = "'de: 'a")]
struct Block<'a> {
    #[serde(borrow)]
    address: Cow<'a, str>,
    #[serde(default, borrow)]
    provider_config_key: Cow<'a, str>,
    expressions: Option<&'a RawValue>,
    for_each_expression: Option<&'a RawValue>,
}

fn by_address<'de: 'a, 'a, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Vec<Block<'a>>, D::Error> {
    let mut blocks = Vec::<Block<'a>>::deserialize(deserializer)?;
    blocks.shrink_to_fit();
    blocks.sort_unstable_by(|a, b| a.address.cmp(&b.address));
    Ok(blocks)
}

/// One `module.NAME[KEY]` step in a Terraform resource address.
#[derive(Clone)]
struct ModuleCall {
    name: String,
    /// The module's `count` or `for_each` key, as it is written in a resource address.
    key: Option<String>,
    text: String,
}

fn module_calls(address: &str) -> Vec<ModuleCall> {
    let text =
        |found: regex::bytes::Match<'_>| String::from_utf8_lossy(found.as_bytes()).into_owned();
    MODULE_STEP
        .captures_iter(address.as_bytes())
        .filter_map(|step| {
            Some(ModuleCall {
                name: text(step.get(1)?),
                key: step.get(2).map(text),
                text: text(step.get(0)?),
            })
        })
        .collect()
}

/// The Terraform `resource` block that declares a resource instance.
pub struct Source<'a> {
    configuration: &'a Configuration<'a>,
    path: Vec<ModuleCall>,
    block: &'a Block<'a>,
}

impl<'a> Configuration<'a> {
    /// Returns the block that declares a resource. `local_address` has no module path, as in `aws_lb_listener.http`.
    pub fn source(&'a self, module_address: &str, local_address: &str) -> Option<Source<'a>> {
        let path = module_calls(module_address);
        let blocks = &self.module(&path)?.resources;
        let position = blocks
            .binary_search_by_key(&local_address, |block| &block.address)
            .ok()?;
        Some(Source {
            configuration: self,
            path,
            block: &blocks[position],
        })
    }

    /// Returns the plan's providers by their configuration keys. `variables` are the root module's input variables.
    pub fn providers(&self, variables: &ByName<'_>) -> HashMap<&str, Arc<Provider>> {
        let read = |block: &RawValue| {
            let block = tree(Some(block));
            let path = module_calls(block["module_address"].as_str().unwrap_or_default());
            let constant = |expression: &Value| match Vec::from_iter(references(expression))[..] {
                [reference] if path.is_empty() => {
                    let given = variables.get(reference.strip_prefix("var.")?)?;
                    tree(Some(given)).get("value").cloned()
                }
                _ => expression.get("constant_value").cloned(),
            };
            Arc::new(Provider::read(&block, constant, |expression| {
                self.is_settled(&path, expression, None)
            }))
        };
        let providers = self.provider_config.iter();
        providers
            .map(|(key, block)| (key.as_str(), read(block)))
            .collect()
    }

    fn module(&self, path: &[ModuleCall]) -> Option<&Module<'a>> {
        path.iter().try_fold(&self.root_module, |module, step| {
            Some(&module.module_calls.get(&step.name)?.module)
        })
    }

    /// Whether `expression` depends only on the root module's variables, so that Terraform knew it at plan time.
    fn is_settled(
        &self,
        path: &[ModuleCall],
        expression: &Value,
        mut for_each: Option<&'a RawValue>,
    ) -> bool {
        let mut open: HashSet<String> = references(expression).map(str::to_owned).collect();
        for depth in (0..=path.len()).rev() {
            if open
                .iter()
                .any(|reference| reference.starts_with("each.value"))
            {
                open.extend(references(&tree(for_each)).map(str::to_owned));
            }
            open.retain(|reference| {
                !["each.", "count.", "path.", "terraform."]
                    .iter()
                    .any(|start| reference.starts_with(start))
            });
            let variables = open
                .iter()
                .map(|reference| reference.strip_prefix("var.")?.split(['.', '[']).next());
            let Some(variables) = variables.collect::<Option<HashSet<&str>>>() else {
                return false;
            };
            let Some(call) = self.call(&path[..depth]) else {
                break;
            };
            let given = |name: &str| {
                Vec::from_iter(references(&entry(call.expressions, name)).map(str::to_owned))
            };
            open = variables.into_iter().flat_map(given).collect();
            for_each = call.for_each_expression;
        }
        true
    }

    /// Returns the `module` block that calls the module at `path`.
    fn call(&self, path: &[ModuleCall]) -> Option<&Call<'a>> {
        let (step, parents) = path.split_last()?;
        self.module(parents)?.module_calls.get(&step.name)
    }

    /// Returns the address of the resource that `expression` refers to, tracing through module inputs and outputs.
    /// `key` is the `each.key` or `count.index` of the block that contains the expression.
    fn trace(
        &self,
        mut path: Vec<ModuleCall>,
        expression: &Value,
        key: Option<String>,
        hops_left: usize,
    ) -> Option<String> {
        let hops_left = hops_left.checked_sub(1)?;
        let (own_key, references): (Vec<&str>, Vec<&str>) = references(expression)
            .partition(|reference| ["each.key", "count.index"].contains(reference));
        // For a reference to `a.b.arn`, Terraform also lists `a.b`, so prefixes count as the same reference.
        let reference = *references
            .first()
            .filter(|first| references.iter().all(|other| first.starts_with(other)))?;
        if let Some(variable) = reference
            .strip_prefix("var.")
            .filter(|_| own_key.is_empty())
        {
            let given = entry(self.call(&path)?.expressions, variable);
            let step = path.pop()?;
            return self.trace(path, &given, step.key, hops_left);
        }
        if reference.starts_with("module.") && own_key.is_empty() {
            let step = module_calls(reference).into_iter().next()?;
            let output = reference.strip_prefix(&step.text)?.strip_prefix('.')?;
            path.push(step);
            let output = entry(self.module(&path)?.outputs, output);
            return self.trace(path, &output["expression"], None, hops_left);
        }
        let instance = match own_key[..] {
            // A reference can lack `.arn` or `.id`, because Terraform lists only `a.b` for a splat expression such as
            // `join("", a.b[*].arn)`.
            [] => reference
                .strip_suffix(".arn")
                .or(reference.strip_suffix(".id"))
                .unwrap_or(reference)
                .to_owned(),
            _ => format!("{reference}[{}]", key?),
        };
        let modules: String = path.iter().flat_map(|step| [&step.text, "."]).collect();
        Some(modules + &instance)
    }
}

impl Source<'_> {
    pub fn provider_key(&self) -> &str {
        &self.block.provider_config_key
    }

    pub fn is_settled(&self, key: &str) -> bool {
        let expression = entry(self.block.expressions, key);
        self.configuration
            .is_settled(&self.path, &expression, self.block.for_each_expression)
    }

    /// Returns the addresses that the attribute `key` refers to, if they all start with `prefix`. Otherwise returns an
    /// empty list, because the value could come from anywhere.
    pub fn only_references(&self, key: &str, prefix: &str) -> Vec<String> {
        let expression = entry(self.block.expressions, key);
        let modules: String = self
            .path
            .iter()
            .flat_map(|step| [&step.text, "."])
            .collect();
        let with_modules = |reference: &str| {
            reference
                .starts_with(prefix)
                .then(|| format!("{modules}{reference}"))
        };
        let all: Option<Vec<String>> = references(&expression).map(with_modules).collect();
        all.unwrap_or_default()
    }

    /// Returns the addresses of the resources or instances that the attributes named in `keys` refer to, at any depth
    /// in the block. `index` is this instance's `count` or `for_each` key.
    pub fn referred_to(&self, keys: &[&str], index: &Value) -> Vec<String> {
        let all = tree(self.block.expressions);
        let mut expressions = Vec::new();
        collect(&all, keys, &mut expressions);
        let key = (!index.is_null()).then(|| index.to_string());
        let trace = |expression: &Value| {
            self.configuration
                .trace(self.path.clone(), expression, key.clone(), MAX_HOPS)
        };
        let resolve = |expression: &Value| match references(expression).next() {
            // `each.value.arn` refers to an instance of the resource in `for_each`, such as `aws_acm_certificate.all`.
            Some("each.value.arn") => Some(format!(
                "{}[{}]",
                trace(&tree(self.block.for_each_expression))?,
                key.as_ref()?
            )),
            _ => trace(expression),
        };
        expressions.into_iter().filter_map(resolve).collect()
    }
}

/// Parses part of the plan's configuration. Returns null if the JSON is missing, too large or invalid.
fn tree(json: Option<&RawValue>) -> Value {
    json.filter(|json| json.get().len() <= MAX_PART_BYTES)
        .and_then(|json| serde_json::from_str(json.get()).ok())
        .unwrap_or_default()
}

fn entry(map: Option<&RawValue>, key: &str) -> Value {
    let entries: Option<ByName<'_>> = map.and_then(|map| serde_json::from_str(map.get()).ok());
    tree(entries.and_then(|entries| entries.get(key).copied()))
}

fn references(expression: &Value) -> impl Iterator<Item = &str> {
    expression["references"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(Value::as_str)
}

fn collect<'a>(expressions: &'a Value, keys: &[&str], found: &mut Vec<&'a Value>) {
    match expressions {
        Value::Array(blocks) => blocks.iter().for_each(|block| collect(block, keys, found)),
        Value::Object(attributes) => {
            for (key, expression) in attributes {
                if keys.contains(&key.as_str()) {
                    found.push(expression)
                } else {
                    collect(expression, keys, found)
                }
            }
        }
        _ => {}
    }
}
