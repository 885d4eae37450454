//! Where an unknown value will come from. The plan's configuration lists what each expression refers
//! to, and not what it does with that, so only an expression that refers to one thing is followed.
//!
//! It can be most of a plan, so expressions stay text until they are asked for.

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

/// Modules can pass a value to one another in a circle only in a file that Terraform did not write.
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

/// One module's instance on the way from the root.
#[derive(Clone)]
struct ModuleCall {
    name: String,
    /// Its key as an address spells it.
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

/// The block that an instance of a resource comes from.
pub struct Source<'a> {
    configuration: &'a Configuration<'a>,
    path: Vec<ModuleCall>,
    block: &'a Block<'a>,
}

impl<'a> Configuration<'a> {
    /// `local_address` is as in `aws_lb_listener.http`.
    pub fn source(&'a self, module_address: &str, local_address: &str) -> Option<Source<'a>> {
        let path = module_calls(module_address);
        let blocks = &self.module(&path)?.resources;
        let place = blocks
            .binary_search_by_key(&local_address, |block| &block.address)
            .ok()?;
        Some(Source {
            configuration: self,
            path,
            block: &blocks[place],
        })
    }

    /// By their keys. `variables` are the root module's.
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

    /// Whether all that `expression` refers to comes from the root's variables, and so was known to the plan.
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

    /// The call that makes the module at `path`.
    fn call(&self, path: &[ModuleCall]) -> Option<&Call<'a>> {
        let (step, parents) = path.split_last()?;
        self.module(parents)?.module_calls.get(&step.name)
    }

    /// `key` is the `each.key` or `count.index` of whatever holds the expression.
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
        // `a.b.arn` also lists `a.b`.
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
            // With a splat, as in `join("", a.b[*].arn)`, only `a.b` is listed.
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

    /// What the attribute `key` refers to, if all of that starts with `prefix`. Otherwise it may come from anywhere.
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

    /// The addresses of the instances, or of the whole resources, that the attributes called any of `keys` refer
    /// to, at any depth. `index` is this instance's.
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
            // As in `for_each = aws_acm_certificate.all`.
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

/// What is too large or cannot be read is not followed.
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
