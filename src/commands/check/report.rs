//! What `check` found. Serialised, it is the output of `-o json`.

use serde::Serialize;
use serde_json::Value;

use super::input::{Document, InputError};
use crate::commands::Exit;
use crate::commands::table::{BAD, DOUBTFUL, GOOD, cell, paint, plain, table};
use crate::verdict::{Cause, Verdict};

#[derive(Default, Serialize)]
pub struct Report {
    pub bindings: Vec<Entry>,
    /// Only those that there is something to say about.
    pub services: Vec<Entry>,
    pub errors: Vec<InputError>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Grade {
    #[default]
    Pass,
    Denied,
    /// AWS could not be asked.
    Unknown,
}

#[derive(Default, Serialize)]
pub struct Entry {
    file: String,
    line: u64,
    pub namespace: String,
    name: String,
    pub result: Grade,
    selector: Option<String>,
    pub arn: Option<String>,
    cause: Option<&'static str>,
    message: Option<String>,
    pub warnings: Vec<String>,
    #[serde(skip)]
    pub is_shareable: bool,
}

impl Entry {
    pub fn new(document: &Document, object: &Value, default_namespace: &str) -> Self {
        let text = |key: &str| {
            object["metadata"][key]
                .as_str()
                .filter(|text| !text.is_empty())
        };
        Self {
            file: document.file.clone(),
            line: document.line,
            namespace: text("namespace").unwrap_or(default_namespace).to_owned(),
            name: text("name")
                .or(text("generateName"))
                .unwrap_or_default()
                .to_owned(),
            ..Self::default()
        }
    }

    pub fn qualified_name(&self) -> String {
        format!("{}/{}", self.namespace, self.name)
    }

    pub fn note(&mut self, verdict: &Verdict) {
        self.warnings.extend_from_slice(verdict.warnings());
        self.selector = self.selector.take().or_else(|| verdict.selector.clone());
        self.arn = self.arn.take().or_else(|| verdict.arn.clone());
        if let Some(denial) = verdict.denial() {
            self.deny(denial.cause().as_str(), denial.message().to_owned());
            if let Cause::AwsRefused | Cause::AwsUnavailable = denial.cause() {
                self.result = Grade::Unknown;
            }
        }
    }

    pub fn deny(&mut self, cause: &'static str, message: String) {
        (self.result, self.cause, self.message) = (Grade::Denied, Some(cause), Some(message));
    }

    fn painted_result(&self) -> String {
        match self.result {
            Grade::Pass => paint(GOOD, "pass"),
            Grade::Denied => paint(BAD, "denied"),
            Grade::Unknown => paint(DOUBTFUL, "unknown"),
        }
    }

    fn details(&self, kind: &str) -> Vec<String> {
        let line = |label: String, text: &str| {
            format!(
                "{label}: {}\n",
                plain(&format!(
                    "{}:{}: {kind} {}: {text}",
                    self.file,
                    self.line,
                    self.qualified_name()
                ))
            )
        };
        let message = self
            .message
            .iter()
            .map(|message| line(self.painted_result(), message));
        message
            .chain(
                self.warnings
                    .iter()
                    .map(|warning| line(paint(DOUBTFUL, "warning"), warning)),
            )
            .collect()
    }
}

impl Report {
    pub fn exit(&self) -> Exit {
        let exits = self
            .bindings
            .iter()
            .chain(&self.services)
            .map(|entry| match entry.result {
                Grade::Pass => Exit::Passed,
                Grade::Denied => Exit::Failed,
                Grade::Unknown => Exit::CouldNotTell,
            });
        exits
            .chain(self.errors.iter().map(|_| Exit::CouldNotTell))
            .max()
            .unwrap_or(Exit::Passed)
    }

    pub fn table(&self) -> std::io::Result<String> {
        if self.bindings.is_empty() {
            return Ok(String::new());
        }
        let row = |entry: &Entry| {
            [
                entry.painted_result(),
                plain(&entry.qualified_name()),
                cell(entry.selector.as_deref()),
                cell(entry.arn.as_deref()),
            ]
        };
        Ok(table(
            ["RESULT", "BINDING", "SELECTOR", "ARN"],
            self.bindings.iter().map(row),
        )? + "\n")
    }

    /// Every error, denial and warning, and a last line that sums up.
    pub fn details(&self) -> String {
        let errors = self.errors.iter().map(
            |InputError {
                 file,
                 line,
                 message,
             }| {
                let line = line.map(|line| format!(":{line}")).unwrap_or_default();
                format!(
                    "{}: {}\n",
                    paint(BAD, "error"),
                    plain(&format!("{file}{line}: {message}"))
                )
            },
        );
        let bindings = self
            .bindings
            .iter()
            .flat_map(|entry| entry.details("binding"));
        let services = self
            .services
            .iter()
            .flat_map(|entry| entry.details("Service"));
        errors
            .chain(bindings)
            .chain(services)
            .chain([self.summary()])
            .collect()
    }

    fn summary(&self) -> String {
        let count = |result: Grade| {
            self.bindings
                .iter()
                .filter(|entry| entry.result == result)
                .count()
        };
        let unread = if self.errors.is_empty() {
            ""
        } else {
            " Some input could not be read."
        };
        match self.bindings.len() {
            0 => format!("No TargetGroupBinding was found in the input.{unread}\n"),
            total => format!(
                "{total} {}: {} passed, {} denied, {} unknown.{unread}\n",
                if total == 1 { "binding" } else { "bindings" },
                count(Grade::Pass),
                count(Grade::Denied),
                count(Grade::Unknown)
            ),
        }
    }
}
