//! What `check` found. Serialised, it is the output of `-o json`.

use serde::{Serialize, Serializer};

use super::github;
use crate::commands::Exit;
use crate::commands::input::{InputError, Location};
use crate::commands::table::{BAD, DOUBTFUL, GOOD, cell, paint, plain, table};
use crate::kinds::binding::BindingApi;
use crate::kinds::{DESCRIPTORS, Descriptor, Kind};
use crate::verdict::{Cause, Concern, Verdict};

#[derive(Default, Serialize)]
pub struct Report {
    pub bindings: Vec<Entry>,
    /// Only those that ask for certificates, or that there is something to say about.
    #[serde(flatten, serialize_with = "by_plural")]
    others: Vec<(&'static Descriptor, Entry)>,
    pub errors: Vec<InputError>,
    /// Ingresses and Services that only give ARNs, and so were not judged.
    #[serde(skip)]
    pub literal_certificates: usize,
    /// All was read, and the only error is that of `--require-input`.
    #[serde(skip)]
    pub lacks_required_input: bool,
}

/// A list for each kind, empty or not.
fn by_plural<S: Serializer>(
    entries: &[(&'static Descriptor, Entry)],
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.collect_map(DESCRIPTORS.map(|kind| {
        let of_kind = entries.iter().filter(|(other, _)| *other == kind);
        (kind.plural, Vec::from_iter(of_kind.map(|(_, entry)| entry)))
    }))
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Grade {
    #[default]
    Pass,
    Denied,
    /// AWS could not be asked.
    Unknown,
    /// AWS was not to be asked, or the plan does not know yet.
    Unchecked,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    #[serde(flatten)]
    pub location: Location,
    pub result: Grade,
    pub selector: Option<String>,
    pub arn: Option<String>,
    cause: Option<&'static str>,
    message: Option<String>,
    pub warnings: Vec<String>,
    warning_codes: Vec<Concern>,
    /// Whether AWS or the plan was asked about its group or its certificates.
    pub looked_up: bool,
    /// The address of its group, if that comes from the plan.
    pub planned: Option<String>,
    /// What tells its group from others: the ARN, or else the selector.
    #[serde(skip)]
    pub claim: Option<String>,
    #[serde(skip)]
    pub is_shareable: bool,
    #[serde(skip)]
    pub binding_api: Option<BindingApi>,
}

impl Entry {
    pub fn new(location: Location) -> Self {
        Self {
            location,
            ..Self::default()
        }
    }

    /// Whether its group or its certificates are known.
    pub fn is_resolved(&self) -> bool {
        self.arn.is_some() || self.planned.is_some()
    }

    /// Whether it has passed with no selector, on whatever ARN it gives.
    pub fn is_literal(&self) -> bool {
        self.selector.is_none() && self.result == Grade::Pass
    }

    pub fn note(&mut self, verdict: &Verdict) {
        self.warnings.extend_from_slice(verdict.warnings());
        self.warning_codes.extend_from_slice(verdict.concerns());
        self.selector = self.selector.take().or_else(|| verdict.selector.clone());
        if !self.is_resolved() {
            self.arn.clone_from(&verdict.arn);
            self.planned.clone_from(&verdict.planned);
        }
        if let Some(denial) = verdict.denial() {
            self.deny(denial.cause().as_str(), denial.message().to_owned());
            if denial.is_about_aws() {
                self.result = Grade::Unknown;
            } else if denial.cause() == Cause::Unchecked {
                self.result = Grade::Unchecked;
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
            Grade::Unchecked => paint(DOUBTFUL, "unchecked"),
        }
    }

    fn details(&self, kind: &str) -> Vec<String> {
        let line = |label: String, text: &str| {
            format!(
                "{label}: {}\n",
                plain(&format!(
                    "{}:{}: {kind} {}: {text}",
                    self.location.file,
                    self.location.line,
                    self.location.qualified_name()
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
        let is_of_note = entry.selector.is_some()
            || entry.arn.is_some()
            || entry.result != Grade::Pass
            || !entry.warnings.is_empty();
        match kind {
            Kind::Binding(_) => self.bindings.push(entry),
            Kind::WithCertificates(kind) => self.others.extend(is_of_note.then_some((kind, entry))),
        }
    }

    /// Every entry, with the word for its kind.
    fn entries(&self) -> impl Iterator<Item = (&'static str, &Entry)> {
        let bindings = self.bindings.iter().map(|entry| ("binding", entry));
        bindings.chain(self.others.iter().map(|(kind, entry)| (kind.name, entry)))
    }

    fn with_certificates(&self) -> impl Iterator<Item = (&'static str, &Entry)> {
        self.entries()
            .skip(self.bindings.len())
            .filter(|(_, entry)| {
                entry.selector.is_some()
                    || entry.arn.is_some()
                    || entry
                        .cause
                        .is_some_and(|cause| cause != Cause::Invalid.as_str())
            })
    }

    pub fn exit(&self) -> Exit {
        let exits = self.entries().map(|(_, entry)| match entry.result {
            Grade::Pass | Grade::Unchecked => Exit::Passed,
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
                cell(
                    entry
                        .selector
                        .as_deref()
                        .or((entry.is_literal() && !entry.looked_up).then_some("(not looked up)")),
                ),
                cell(entry.arn.as_deref().or(entry.planned.as_deref())),
            ]
        };
        let mut text = String::new();
        if !self.bindings.is_empty() {
            let rows = self
                .bindings
                .iter()
                .map(|entry| row(entry.location.qualified_name(), entry));
            text += &(table(["RESULT", "BINDING", "SELECTOR", "ARN"], rows)? + "\n");
        }
        if self.with_certificates().next().is_some() {
            let rows = self.with_certificates().map(|(kind, entry)| {
                row(format!("{kind} {}", entry.location.qualified_name()), entry)
            });
            text += &(table(["RESULT", "OBJECT", "SELECTOR", "CERTIFICATES"], rows)? + "\n");
        }
        Ok(text)
    }

    /// Every error, denial and warning, and a last line that sums up.
    pub fn details(&self) -> String {
        let errors = self.errors.iter().map(InputError::describe);
        let entries = self.entries().flat_map(|(kind, entry)| entry.details(kind));
        errors.chain(entries).chain([self.summary()]).collect()
    }

    pub fn for_github(&self) -> String {
        let errors = self.errors.iter().map(|error| {
            github::annotation("error", &error.file, error.line, "arnhook", &error.message)
        });
        let entries = self.entries().flat_map(|(kind, entry)| {
            let Location { file, line, .. } = &entry.location;
            let title = format!("{kind} {}", entry.location.qualified_name());
            let level = if entry.result == Grade::Unchecked {
                "notice"
            } else {
                "error"
            };
            let notes = entry
                .message
                .iter()
                .map(move |message| (level, message))
                .chain(entry.warnings.iter().map(|warning| ("warning", warning)));
            notes.map(move |(level, text)| {
                github::annotation(level, file, Some(*line), &title, text)
            })
        });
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
        match self
            .bindings
            .iter()
            .filter(|entry| entry.is_literal() && !entry.looked_up)
            .count()
            + self.literal_certificates
        {
            0 => {}
            1 => sentences
                .push("1 literal ARN was not looked up; --verify-arns does that.".to_owned()),
            count => sentences.push(format!(
                "{count} literal ARNs were not looked up; --verify-arns does that."
            )),
        }
        if !self.errors.is_empty() && !self.lacks_required_input {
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
    let unchecked = match count(Grade::Unchecked) {
        0 => String::new(),
        count => format!(", {count} unchecked"),
    };
    let noun = if entries.len() == 1 { one } else { many };
    (!entries.is_empty()).then(|| {
        format!(
            "{} {noun}: {} passed, {} denied, {} unknown{unchecked}.",
            entries.len(),
            count(Grade::Pass),
            count(Grade::Denied),
            count(Grade::Unknown)
        )
    })
}
