//! Implements `check -o github`, which prints workflow commands that GitHub Actions shows on a pull request.

use super::entry::Grade;
use super::report::Report;
use crate::cli::Level;
use crate::commands::input::STANDARD_INPUT;

const MAX_UNCHECKED_NAMED: usize = 20;

pub fn annotations(report: &Report) -> String {
    let mut text = String::new();
    for error in &report.errors {
        text += &annotation("error", &error.file, error.line, "arnhook", &error.message);
    }
    let mut unchecked = Vec::new();
    for (kind, entry) in report.entries() {
        let location = &entry.location;
        // Give no line for a Helm template, because line numbers in the rendered output do not match the template.
        let (file, line) = match &location.template {
            Some(template) => (&**template, None),
            None => (location.file.as_str(), Some(location.line)),
        };
        let title = format!("{kind} {}", location.shown_name());
        let level = if entry.result == Grade::Unchecked {
            Level::Unchecked
        } else {
            Level::Denied
        };
        let message = entry.message.as_deref().map(|message| (level, message));
        for (level, message) in message.into_iter().chain(entry.warnings()) {
            match level {
                _ if level <= report.fail_on => {
                    text += &annotation("error", file, line, &title, message)
                }
                Level::Unchecked => unchecked.push(format!("{title}: {message}")),
                _ => text += &annotation("warning", file, line, &title, message),
            }
        }
    }
    if !unchecked.is_empty() {
        let title = format!("arnhook left {} unchecked", unchecked.len());
        unchecked.truncate(MAX_UNCHECKED_NAMED);
        text += &annotation(
            "notice",
            STANDARD_INPUT,
            None,
            &title,
            &unchecked.join("\n"),
        );
    }
    text + &report.summary()
}

fn annotation(level: &str, file: &str, line: Option<u64>, title: &str, message: &str) -> String {
    let mut properties = Vec::new();
    if file != STANDARD_INPUT {
        properties.push(format!("file={}", property(file.trim_start_matches("./"))));
        properties.extend(line.map(|line| format!("line={line}")));
    }
    properties.push(format!("title={}", property(title)));
    format!("::{level} {}::{}\n", properties.join(","), data(message))
}

/// Escapes a user's text so that it cannot end a GitHub Actions workflow command or start another.
fn data(text: &str) -> String {
    crate::commands::table::plain(
        &text
            .replace('%', "%25")
            .replace('\r', "%0D")
            .replace('\n', "%0A"),
    )
}

fn property(text: &str) -> String {
    data(text).replace(':', "%3A").replace(',', "%2C")
}
