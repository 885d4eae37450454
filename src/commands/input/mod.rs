//! Reads Kubernetes manifests as kubectl does, and writes them back as YAML.

mod files;
mod limits;
mod parse;

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use serde::Serialize;
use serde_json::Value;

pub use files::STANDARD_INPUT;

use self::limits::Room;
use super::table::{BAD, brief, paint, plain};
use crate::kinds::Kind;
use crate::kinds::binding::KIND;
use crate::text::qualified;

#[derive(Debug, Serialize)]
pub struct InputError {
    pub file: String,
    pub line: Option<u64>,
    pub message: String,
}

impl InputError {
    /// Formats the error as one human-readable line, with its file and line number.
    pub fn describe(&self) -> String {
        let line = self.line.map(|line| format!(":{line}")).unwrap_or_default();
        format!(
            "{}: {}\n",
            paint(BAD, "error"),
            plain(&format!("{}{line}: {}", self.file, self.message))
        )
    }
}

/// The file, line, namespace and name of an object in the given manifests.
#[derive(Clone, Default, Serialize)]
pub struct Location {
    pub file: String,
    pub line: u64,
    /// The object's namespace, which is empty for a cluster-scoped object.
    pub namespace: String,
    pub name: String,
    /// The path of the Helm template from which the object was rendered.
    #[serde(skip)]
    pub template: Option<Arc<str>>,
}

impl Location {
    pub fn qualified_name(&self) -> String {
        qualified(&self.namespace, &self.name)
    }

    /// Returns `namespace/name` for display, with very long names shortened.
    pub fn shown_name(&self) -> String {
        qualified(&brief(&self.namespace), &brief(&self.name))
    }
}

pub struct Document {
    pub file: String,
    /// The line of the file on which the document's content starts.
    pub line: u64,
    template: Option<Arc<str>>,
    value: Value,
    /// The document's original YAML text. It is `None` for JSON input, and after the document has been patched.
    text: Option<String>,
}

impl Document {
    /// Returns each Kubernetes object in the document, including the items of a `List`, with its JSON pointer.
    pub fn objects(&self) -> Vec<(String, &Value)> {
        fn walk<'a>(pointer: String, value: &'a Value, found: &mut Vec<(String, &'a Value)>) {
            let is_list = value["kind"]
                .as_str()
                .is_some_and(|kind| kind.ends_with("List"));
            match (value, &value["items"]) {
                (Value::Array(items), _) => {
                    items
                        .iter()
                        .enumerate()
                        .for_each(|(index, item)| walk(format!("{pointer}/{index}"), item, found));
                }
                (_, items @ Value::Array(_)) if is_list => {
                    walk(format!("{pointer}/items"), items, found)
                }
                (Value::Object(_), _) => found.push((pointer, value)),
                _ => {}
            }
        }
        let mut found = Vec::new();
        walk(String::new(), &self.value, &mut found);
        found
    }

    pub fn locate(&self, object: &Value, default_namespace: &str) -> Location {
        let text = |key: &str| {
            object["metadata"][key]
                .as_str()
                .filter(|text| !text.is_empty())
        };
        Location {
            file: self.file.clone(),
            line: self.line,
            template: self.template.clone(),
            namespace: match kind_of(object) {
                Ok(Some(kind)) if !kind.is_namespaced() => String::new(),
                _ => text("namespace").unwrap_or(default_namespace).to_owned(),
            },
            name: text("name")
                .or(text("generateName"))
                .unwrap_or_default()
                .to_owned(),
        }
    }

    pub fn replace(&mut self, pointer: &str, object: Value) {
        if let Some(slot) = self.value.pointer_mut(pointer) {
            (*slot, self.text) = (object, None);
        }
    }

    pub fn error(&self, message: String) -> InputError {
        InputError {
            file: self.file.clone(),
            line: Some(self.line),
            message,
        }
    }

    pub fn to_yaml(&self) -> io::Result<String> {
        // Quote all strings, so that no YAML version reads a string as a boolean or a number.
        let options = serde_saphyr::ser_options! { quote_all: true, prefer_block_scalars: false };
        let text = match &self.text {
            Some(text) if text.ends_with('\n') => text.clone(),
            // If the original text lacks a final newline, serialise the value instead, because appending a newline
            // could change a block scalar.
            _ => serde_saphyr::to_string_with_options(&self.value, options)
                .map_err(io::Error::other)?,
        };
        Ok(format!("---\n{text}"))
    }
}

/// Returns the kind of `object`, or `None` if arnhook has no rules for it. Fails if a binding's `apiVersion` is wrong.
pub fn kind_of(object: &Value) -> Result<Option<Kind>, String> {
    let api_version = object["apiVersion"].as_str().unwrap_or_default();
    let name = object["kind"].as_str().unwrap_or_default();
    let group = if api_version == "v1" {
        ""
    } else {
        api_version
            .split('/')
            .next()
            .filter(|group| !group.is_empty())
            .unwrap_or("none")
    };
    match Kind::of(group, name) {
        None if name == KIND => Err(format!(
            "a {KIND} has apiVersion {api_version:?}; it must be elbv2.k8s.aws/v1beta1 or eks.amazonaws.com/v1"
        )),
        kind => Ok(kind),
    }
}

/// Passes each readable YAML or JSON document in `inputs` to `take`, and returns the errors for the unreadable ones.
pub fn read_all(inputs: &[PathBuf], mut take: impl FnMut(Document)) -> Vec<InputError> {
    let mut room = Room::default();
    let mut errors = Vec::new();
    for (file, opened) in inputs.iter().flat_map(|input| files::open(input)) {
        let text = match opened.and_then(|reader| files::read(reader, &mut room)) {
            Ok(text) => text,
            Err(error) => {
                errors.push(InputError {
                    file: file.clone(),
                    line: None,
                    message: error.to_string(),
                });
                String::new()
            }
        };
        for part in parse::split(&text) {
            if !room.is_exceeded() {
                errors.extend(parse::documents(&file, &part, &mut room, &mut take).err());
            }
        }
        if room.is_exceeded() {
            break;
        }
    }
    errors
}
