//! Reading manifests as kubectl does, and writing them back.

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::Value;
use serde_saphyr::{DuplicateKeyPolicy, UserMessageFormatter};
use walkdir::WalkDir;

const STANDARD_INPUT: &str = "<stdin>";

#[derive(Debug, Serialize)]
pub struct InputError {
    pub file: String,
    pub line: Option<u64>,
    pub message: String,
}

pub struct Document {
    pub file: String,
    /// The line on which its content starts.
    pub line: u64,
    value: Value,
    /// The YAML as it was written, while that still says the same as `value`.
    text: Option<String>,
}

impl Document {
    /// Each object in it, `List`s opened, with the JSON pointer to it.
    pub fn objects(&self) -> Vec<(String, &Value)> {
        fn walk<'a>(pointer: String, value: &'a Value, found: &mut Vec<(String, &'a Value)>) {
            let is_list = value["kind"].as_str().is_some_and(|kind| kind.ends_with("List"));
            match (value, &value["items"]) {
                (Value::Array(items), _) => {
                    items.iter().enumerate().for_each(|(index, item)| walk(format!("{pointer}/{index}"), item, found));
                }
                (_, items @ Value::Array(_)) if is_list => walk(format!("{pointer}/items"), items, found),
                _ => found.push((pointer, value)),
            }
        }
        let mut found = Vec::new();
        walk(String::new(), &self.value, &mut found);
        found
    }

    pub fn replace(&mut self, pointer: &str, object: Value) {
        if let Some(slot) = self.value.pointer_mut(pointer) {
            (*slot, self.text) = (object, None);
        }
    }

    pub fn error(&self, message: String) -> InputError {
        InputError { file: self.file.clone(), line: Some(self.line), message }
    }

    pub fn to_yaml(&self) -> Result<String, serde_saphyr::SerializeError> {
        // Quoted, a string stays one in every YAML version.
        let options = serde_saphyr::ser_options! { quote_all: true, prefer_block_scalars: false };
        let text = match &self.text {
            Some(text) if text.ends_with('\n') => text.clone(),
            // A newline added to the text would end up inside a block scalar.
            _ => serde_saphyr::to_string_with_options(&self.value, options)?,
        };
        Ok(format!("---\n{text}"))
    }
}

/// Every document that could be read, and what was wrong with the rest.
pub fn read_all(inputs: &[PathBuf]) -> (Vec<Document>, Vec<InputError>) {
    let (mut documents, mut errors) = (Vec::new(), Vec::new());
    for (file, bytes) in inputs.iter().flat_map(|input| files(input)) {
        match bytes.and_then(|bytes| decode(&bytes)) {
            Err(error) => errors.push(InputError { file, line: None, message: error.to_string() }),
            Ok(text) => {
                for (lines_before, part) in split(&text) {
                    match parse(&file, lines_before, &part) {
                        Ok(parsed) => documents.extend(parsed),
                        Err(error) => errors.push(error),
                    }
                }
            }
        }
    }
    (documents, errors)
}

fn files(input: &Path) -> Vec<(String, io::Result<Vec<u8>>)> {
    if input == "-" {
        let mut bytes = Vec::new();
        return vec![(STANDARD_INPUT.to_owned(), io::stdin().read_to_end(&mut bytes).map(|_| bytes))];
    }
    let read = |path: &Path| (path.display().to_string(), std::fs::read(path));
    if !input.is_dir() {
        return vec![read(input)];
    }
    let is_manifest = |path: &Path| {
        path.extension()
            .is_some_and(|ending| ["yaml", "yml", "json"].iter().any(|known| ending.eq_ignore_ascii_case(known)))
    };
    let walk = WalkDir::new(input).follow_links(true).sort_by_file_name().into_iter();
    walk.filter_entry(|entry| entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b"."))
        .filter_map(|entry| match entry {
            Ok(entry) => (entry.file_type().is_file() && is_manifest(entry.path())).then(|| read(entry.path())),
            Err(error) => Some((error.path().unwrap_or(input).display().to_string(), Err(error.into()))),
        })
        .collect()
}

fn decode(bytes: &[u8]) -> io::Result<String> {
    match encoding_rs::UTF_8.decode(bytes) {
        (text, _, false) => Ok(text.replace("\r\n", "\n").replace('\r', "\n")),
        _ => Err(io::Error::other("it is not UTF-8 text; save it as UTF-8")),
    }
}

/// Cuts at `---` lines, as kubectl does. Each part comes with the number of lines before it.
fn split(text: &str) -> Vec<(usize, String)> {
    let (mut parts, mut current) = (Vec::new(), (0, String::new()));
    for (index, line) in text.split_inclusive('\n').enumerate() {
        // Files joined with cat each bring their byte-order mark.
        let line = line.trim_start_matches('\u{feff}');
        match line.strip_prefix("---").map(str::trim) {
            Some(rest) if rest.is_empty() || rest.starts_with('#') => {
                parts.push(std::mem::replace(&mut current, (index + 1, String::new())));
            }
            _ => current.1.push_str(line),
        }
    }
    parts.push(current);
    parts
}

fn parse(file: &str, lines_before: usize, text: &str) -> Result<Vec<Document>, InputError> {
    let is_content = |line: &str| !matches!(line.trim_start().chars().next(), None | Some('#' | '%'));
    let Some(blank_lines) = text.lines().position(is_content) else { return Ok(Vec::new()) };
    let line = (lines_before + blank_lines + 1) as u64;
    let document = |value: Value, text: Option<String>| Document { file: file.to_owned(), line, value, text };

    // Several JSON objects in a row, as jq prints them, are not YAML.
    if text.trim_start().starts_with('{')
        && let Ok(values) = serde_json::Deserializer::from_str(text).into_iter().collect::<Result<Vec<Value>, _>>()
    {
        return Ok(values.into_iter().map(|value| document(value, None)).collect());
    }
    match parse_yaml(text) {
        Ok(value) => Ok(vec![document(value, Some(text.to_owned()))]),
        Err(error) => {
            // Again behind the lines that came before, so that its message counts from the top of the file.
            let error = parse_yaml(&("\n".repeat(lines_before) + text)).err().unwrap_or(error);
            let hint = if text.contains("{{") { " (if this is a template, render it first)" } else { "" };
            Err(InputError {
                file: file.to_owned(),
                line: error.location().map(|location| location.line()).or(Some(line)),
                message: format!("{}{hint}", error.render_with_formatter(&UserMessageFormatter)),
            })
        }
    }
}

/// YAML 1.1, which is what Kubernetes reads: `on` is a boolean, and `0644` is octal.
fn parse_yaml(text: &str) -> Result<Value, serde_saphyr::Error> {
    let options = serde_saphyr::options! {
        legacy_octal_numbers: true,
        duplicate_keys: DuplicateKeyPolicy::LastWins,
        with_snippet: false,
        // A List of a whole cluster's objects is large; the limits on depth and on alias bombs stay.
        budget: serde_saphyr::budget! { max_nodes: 20_000_000, max_events: 40_000_000, enforce_alias_anchor_ratio: false },
    };
    serde_saphyr::from_str_with_options(text, options)
}
