//! What `check` found. Serialised, it is the output of `-o json`.

use serde::Serialize;
use serde_json::Value;

use crate::commands::Exit;
use crate::commands::input::{Document, InputError};
use crate::commands::table::{BAD, DOUBTFUL, GOOD, cell, paint, plain, table};
use crate::kinds::Kind;
use crate::verdict::Verdict;

#[derive(Default, Serialize)]
pub struct Report {
    pub bindings: Vec<Entry>,
    /// Of these two, only those that ask for certificates, or that there is something to say about.
    services: Vec<Entry>,
    ingresses: Vec<Entry>,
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
            if denial.is_about_aws() {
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
    pub fn add(&mut self, kind: Kind, entry: Entry) {
        let is_of_note =
            entry.selector.is_some() || entry.result != Grade::Pass || !entry.warnings.is_empty();
        match kind {
            Kind::Binding(_) => self.bindings.push(entry),
            Kind::Ingress => self.ingresses.extend(is_of_note.then_some(entry)),
            Kind::Service => self.services.extend(is_of_note.then_some(entry)),
        }
    }

    /// Every entry, with the word for its kind.
    fn entries(&self) -> impl Iterator<Item = (&'static str, &Entry)> {
        let kinds = [
            ("binding", &self.bindings),
            ("Service", &self.services),
            ("Ingress", &self.ingresses),
        ];
        kinds
            .into_iter()
            .flat_map(|(kind, entries)| entries.iter().map(move |entry| (kind, entry)))
    }

    fn with_certificates(&self) -> impl Iterator<Item = (&'static str, &Entry)> {
        self.entries()
            .skip(self.bindings.len())
            .filter(|(_, entry)| entry.selector.is_some())
    }

    pub fn exit(&self) -> Exit {
        let exits = self.entries().map(|(_, entry)| match entry.result {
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
        let row = |name: String, entry: &Entry| {
            [
                entry.painted_result(),
                plain(&name),
                cell(entry.selector.as_deref()),
                cell(entry.arn.as_deref()),
            ]
        };
        let mut text = String::new();
        if !self.bindings.is_empty() {
            let rows = self
                .bindings
                .iter()
                .map(|entry| row(entry.qualified_name(), entry));
            text += &(table(["RESULT", "BINDING", "SELECTOR", "ARN"], rows)? + "\n");
        }
        if self.with_certificates().next().is_some() {
            let rows = self
                .with_certificates()
                .map(|(kind, entry)| row(format!("{kind} {}", entry.qualified_name()), entry));
            text += &(table(["RESULT", "OBJECT", "SELECTOR", "CERTIFICATES"], rows)? + "\n");
        }
        Ok(text)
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
        let entries = self.entries().flat_map(|(kind, entry)| entry.details(kind));
        errors.chain(entries).chain([self.summary()]).collect()
    }

    fn summary(&self) -> String {
        let certificates: Vec<&Entry> = self.with_certificates().map(|(_, entry)| entry).collect();
        let counts = [
            tally(["binding", "bindings"], &Vec::from_iter(&self.bindings)),
            tally(
                ["object with certificates", "objects with certificates"],
                &certificates,
            ),
        ];
        let mut sentences: Vec<String> = counts.into_iter().flatten().collect();
        if sentences.is_empty() {
            sentences.push("No TargetGroupBinding was found in the input.".to_owned());
        }
        if !self.errors.is_empty() {
            sentences.push("Some input could not be read.".to_owned());
        }
        sentences.join(" ") + "\n"
    }
}

fn tally([one, many]: [&str; 2], entries: &[&Entry]) -> Option<String> {
    let count = |result: Grade| {
        entries
            .iter()
            .filter(|entry| entry.result == result)
            .count()
    };
    let noun = if entries.len() == 1 { one } else { many };
    (!entries.is_empty()).then(|| {
        format!(
            "{} {noun}: {} passed, {} denied, {} unknown.",
            entries.len(),
            count(Grade::Pass),
            count(Grade::Denied),
            count(Grade::Unknown)
        )
    })
}
