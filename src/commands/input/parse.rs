//! Parses text into YAML or JSON documents, as kubectl does.

use std::borrow::Cow;
use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;

use serde_json::value::RawValue;
use serde_json::{Deserializer, Value};
use serde_saphyr::{DuplicateKeyPolicy, Localizer, Location, UserMessageFormatter};

use super::limits::{Room, TooLarge};
use super::{Document, InputError};

/// The text between two `---` lines of a YAML file.
pub struct Part {
    lines_before: u64,
    text: String,
}

pub fn split(text: &str) -> impl Iterator<Item = Part> {
    let is_separator = |line: &str| {
        line.strip_prefix("---")
            .map(str::trim)
            .is_some_and(|rest| rest.is_empty() || rest.starts_with('#'))
    };
    let mut lines = (0..).zip(text.split_inclusive('\n')).peekable();
    std::iter::from_fn(move || {
        let &(lines_before, _) = lines.peek()?;
        let text = lines
            .by_ref()
            .map(|(_, line)| line)
            .take_while(|line| !is_separator(line))
            .collect();
        Some(Part { lines_before, text })
    })
}

pub fn documents(
    file: &str,
    part: &Part,
    room: &mut Room,
    take: &mut impl FnMut(Document),
) -> Result<(), InputError> {
    let text = part.text.as_str();
    let is_content =
        |line: &str| !matches!(line.trim_start().chars().next(), None | Some('#' | '%'));
    let Some(blank_lines) = text.lines().position(is_content) else {
        return Ok(());
    };
    let line = part.lines_before + blank_lines as u64 + 1;
    let mut comments = text.lines().take(blank_lines);
    let template = comments
        .find_map(|line| line.strip_prefix("# Source: "))
        .map(|path| Arc::from(path.trim()));
    let document = |line: u64, value: Value, text: Option<String>| Document {
        file: file.to_owned(),
        line,
        template: template.clone(),
        value: with_kinds_of_items(value),
        text,
    };
    let error_at = |line: u64, message: String| InputError {
        file: file.to_owned(),
        line: Some(line),
        message,
    };
    let too_large = |error: TooLarge| error_at(line, error.to_string());

    // Parse a sequence of JSON objects, as jq prints them, separately, because such a sequence is not valid YAML.
    let json_texts = || Deserializer::from_str(text).into_iter::<&RawValue>();
    if text.trim_start().starts_with('{') && json_texts().all(|json| json.is_ok()) {
        let mut line = part.lines_before + 1;
        let mut rest = text;
        for json in json_texts().flatten().map(RawValue::get) {
            // Only white space separates two JSON documents, so skipping it finds the start of the next.
            let (gap, from_here) = rest.split_at(rest.len() - rest.trim_start().len());
            line += gap.matches('\n').count() as u64;
            // Every JSON key or value follows `{`, `[`, `:` or `,`, so they can be counted before parsing.
            room.take(
                0,
                json.bytes().filter(|byte| b"{[:,".contains(byte)).count(),
            )
            .map_err(too_large)?;
            let value =
                serde_json::from_str(json).map_err(|error| error_at(line, error.to_string()))?;
            take(document(line, value, None));
            line += json.matches('\n').count() as u64;
            rest = from_here.get(json.len()..).unwrap_or_default();
        }
        return Ok(());
    }
    let value = parse_yaml(text, room)
        .map_err(too_large)?
        .map_err(|error| {
            let line = error
                .location()
                .map_or(line, |location| part.lines_before + location.line());
            error_at(line, describe(&error, part))
        })?;
    take(document(line, value, Some(text.to_owned())));
    Ok(())
}

/// Copies `kind` and `apiVersion` from a list such as `IngressList` to its items, which lack them, as kubectl does.
fn with_kinds_of_items(mut list: Value) -> Value {
    let kind = list["kind"]
        .as_str()
        .and_then(|kind| kind.strip_suffix("List"))
        .map(str::to_owned);
    let api_version = list["apiVersion"].clone();
    if let Some(kind) = kind.filter(|kind| !kind.is_empty())
        && let Some(Value::Array(items)) = list.get_mut("items")
    {
        for item in items.iter_mut().filter_map(Value::as_object_mut) {
            item.entry("kind").or_insert_with(|| kind.as_str().into());
            item.entry("apiVersion")
                .or_insert_with(|| api_version.clone());
        }
    }
    list
}

/// Parses YAML 1.1, as Kubernetes does: `on` is a boolean, and `0644` is octal.
fn parse_yaml(text: &str, room: &mut Room) -> Result<Result<Value, serde_saphyr::Error>, TooLarge> {
    let options = serde_saphyr::options! {
        legacy_octal_numbers: true,
        duplicate_keys: DuplicateKeyPolicy::LastWins,
        with_snippet: false,
        // Limit the document's size with YAML aliases expanded. Add `text.len()` back, because the text was already
        // subtracted from the remaining bytes when it was read.
        budget: serde_saphyr::budget! {
            max_nodes: room.values_left(),
            max_total_scalar_bytes: room.bytes_left() + text.len(),
            max_events: usize::MAX,
            enforce_alias_anchor_ratio: false,
        },
    };
    let used = Rc::new(Cell::new((0, 0)));
    let reported = used.clone();
    let options = options
        .with_budget_report(move |report| reported.set((report.total_scalar_bytes, report.nodes)));
    let parsed = serde_saphyr::from_str_with_options(text, options);
    let (bytes, values) = used.get();
    room.take(bytes.saturating_sub(text.len()), values)
        .map(|()| parsed)
}

/// Makes YAML errors count lines from the top of the file. The parser counts from the last `---` separator.
impl Localizer for Part {
    fn attach_location<'a>(&self, message: Cow<'a, str>, location: Location) -> Cow<'a, str> {
        format!("{message}{}", self.position(" at ", location, "")).into()
    }

    fn alias_defined_at(&self, location: Location) -> String {
        self.position(" (defined at ", location, ")")
    }

    fn alias_used_at(&self, location: Location) -> String {
        self.position(" (used at ", location, ")")
    }
}

impl Part {
    fn position(&self, before: &str, location: Location, after: &str) -> String {
        if location == Location::UNKNOWN {
            return String::new();
        }
        let line = self.lines_before + location.line();
        format!("{before}line {line}, column {}{after}", location.column())
    }
}

fn describe(error: &serde_saphyr::Error, part: &Part) -> String {
    let message = error.render_with_formatter(&UserMessageFormatter.with_localizer(part));
    let hint = if part.text.contains("{{") {
        " (if this is a template, render it first)"
    } else {
        ""
    };
    message + hint
}
