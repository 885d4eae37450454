//! Which resource an unknown ARN will come from. The plan's configuration lists what each expression refers
//! to, and not what it does with that, so only an expression that refers to one thing is followed.

use std::sync::LazyLock;

use regex::bytes::Regex;
use serde_json::Value;

use super::file::Resource;
use crate::text::constant_regex;

/// Modules can pass a value to one another in a circle only in a file that Terraform did not write.
const MAX_HOPS: usize = 32;

static MODULE_STEP: LazyLock<Regex> =
    LazyLock::new(|| constant_regex(r#"module\.([^.\[]+)(?:\[("(?:[^"\\]|\\.)*"|[0-9]+)\])?"#));

/// One module's instance on the way from the root.
#[derive(Clone)]
struct Step {
    name: String,
    /// Its key as an address spells it.
    key: Option<String>,
    text: String,
}

fn steps(address: &str) -> Vec<Step> {
    let text =
        |found: regex::bytes::Match<'_>| String::from_utf8_lossy(found.as_bytes()).into_owned();
    MODULE_STEP
        .captures_iter(address.as_bytes())
        .filter_map(|step| {
            Some(Step {
                name: text(step.get(1)?),
                key: step.get(2).map(text),
                text: text(step.get(0)?),
            })
        })
        .collect()
}

pub struct Configuration(pub Value);

impl Configuration {
    /// The addresses of the instances that the attributes called any of `keys` refer to, at any depth of `resource`.
    pub fn referred_to(&self, resource: &Resource, keys: &[&str]) -> Vec<String> {
        let path = steps(&resource.module);
        let mut blocks = self.module(&path)["resources"]
            .as_array()
            .into_iter()
            .flatten();
        let Some(block) = blocks.find(|block| block["address"] == resource.local_address) else {
            return Vec::new();
        };
        let mut expressions = Vec::new();
        collect(&block["expressions"], keys, &mut expressions);
        let key = (!resource.index.is_null()).then(|| resource.index.to_string());
        expressions
            .into_iter()
            .filter_map(|expression| self.follow(path.clone(), expression, key.clone(), MAX_HOPS))
            .collect()
    }

    fn module(&self, path: &[Step]) -> &Value {
        path.iter().fold(&self.0["root_module"], |module, step| {
            &module["module_calls"][&step.name]["module"]
        })
    }

    /// `key` is the `each.key` or `count.index` of whatever holds the expression.
    fn follow(
        &self,
        mut path: Vec<Step>,
        expression: &Value,
        key: Option<String>,
        hops_left: usize,
    ) -> Option<String> {
        let hops_left = hops_left.checked_sub(1)?;
        let references = expression["references"]
            .as_array()?
            .iter()
            .filter_map(Value::as_str);
        let (own_key, references): (Vec<&str>, Vec<&str>) =
            references.partition(|reference| ["each.key", "count.index"].contains(reference));
        // `a.b.arn` also lists `a.b`.
        let reference = *references
            .first()
            .filter(|first| references.iter().all(|other| first.starts_with(other)))?;
        if let Some(variable) = reference
            .strip_prefix("var.")
            .filter(|_| own_key.is_empty())
        {
            let step = path.pop()?;
            let given = &self.module(&path)["module_calls"][&step.name]["expressions"][variable];
            return self.follow(path, given, step.key, hops_left);
        }
        if reference.starts_with("module.") && own_key.is_empty() {
            let step = steps(reference).into_iter().next()?;
            let output = reference.strip_prefix(&step.text)?.strip_prefix('.')?;
            path.push(step);
            let expression = &self.module(&path)["outputs"][output]["expression"];
            return self.follow(path, expression, None, hops_left);
        }
        let instance = match own_key[..] {
            [] => reference
                .strip_suffix(".arn")
                .or(reference.strip_suffix(".id"))?
                .to_owned(),
            _ => format!("{reference}[{}]", key?),
        };
        let modules: String = path.iter().flat_map(|step| [&step.text, "."]).collect();
        Some(modules + &instance)
    }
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
