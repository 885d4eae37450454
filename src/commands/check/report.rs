//! Collects and prints the results of `arnhook check`. The serialised report is the output of `-o json`.

use serde::{Serialize, Serializer};

use super::entry::{Entry, Grade};
use crate::cli::Level;
use crate::commands::input::{InputError, Location};
use crate::commands::outcome::Exit;
use crate::commands::table::{BAD, DOUBTFUL, GOOD, brief, cell, paint, plain, table};
use crate::kinds::{Descriptor, Kind, one_of_each_name};

#[derive(Default, Serialize)]
pub struct Report {
    pub bindings: Vec<Entry>,
    /// The results for objects other than bindings that ask for certificates, did not pass, or have a warning.
    #[serde(flatten, serialize_with = "by_plural")]
    others: Vec<(&'static Descriptor, Entry)>,
    pub misplaced: Vec<Misplaced>,
    pub errors: Vec<InputError>,
    /// How many objects give only literal certificate ARNs, which were not looked up.
    #[serde(skip)]
    pub literal_certificates: usize,
    /// Whether the only error is that `--require-input` is set and the input holds nothing to check.
    #[serde(skip)]
    pub lacks_required_input: bool,
    #[serde(skip)]
    pub fail_on: Level,
}

/// An object that has arnhook annotations where arnhook's webhooks do not read them.
#[derive(Serialize)]
pub struct Misplaced {
    pub kind: String,
    #[serde(flatten)]
    pub entry: Entry,
}

/// Serialises the report entries as one list for each Kubernetes kind, keyed by its plural. Empty lists are included.
fn by_plural<S: Serializer>(
    entries: &[(&'static Descriptor, Entry)],
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.collect_map(one_of_each_name().into_iter().map(|kind| {
        let of_kind = entries.iter().filter(|(other, _)| other.name == kind.name);
        (kind.plural, Vec::from_iter(of_kind.map(|(_, entry)| entry)))
    }))
}

impl Report {
    pub fn new(fail_on: Level) -> Self {
        Self {
            fail_on,
            ..Self::default()
        }
    }

    pub fn add(&mut self, kind: Kind, entry: Entry) {
        let is_of_note = entry.selector.is_some()
            || entry.arn.is_some()
            || entry.result != Grade::Pass
            || entry.level().is_some();
        match kind {
            Kind::Binding(_) => self.bindings.push(entry),
            Kind::WithCertificates(kind) => self.others.extend(is_of_note.then_some((kind, entry))),
        }
    }

    /// Returns every entry of the report, with the name of its object's kind.
    pub fn entries(&self) -> impl Iterator<Item = (&str, &Entry)> {
        let bindings = self.bindings.iter().map(|entry| ("binding", entry));
        let others = self.others.iter().map(|(kind, entry)| (kind.name, entry));
        let misplaced = self
            .misplaced
            .iter()
            .map(|object| (object.kind.as_str(), &object.entry));
        bindings.chain(others).chain(misplaced)
    }

    /// Returns the entries of objects other than bindings, except those with only a warning unrelated to certificates.
    fn with_certificates(&self) -> impl Iterator<Item = (&str, &Entry)> {
        self.entries()
            .skip(self.bindings.len())
            .filter(|(_, entry)| is_about_certificates(entry))
    }

    pub fn exit(&self) -> Exit {
        let exits = self.entries().map(|(_, entry)| match entry.level() {
            _ if entry.result == Grade::Unknown => Exit::CouldNotTell,
            Some(level) if level <= self.fail_on => Exit::Failed,
            _ => Exit::Passed,
        });
        exits
            .chain(self.errors.iter().map(|_| Exit::CouldNotTell))
            .max()
            .unwrap_or(Exit::Passed)
    }

    pub fn table(&self) -> std::io::Result<String> {
        let row = |name: String, entry: &Entry| {
            let is_unverified = entry.is_literal() && !entry.looked_up;
            [
                match entry.level() {
                    Some(Level::Outage) => painted_level(Level::Outage),
                    _ => painted_result(entry),
                },
                plain(&name),
                cell(
                    entry
                        .selector
                        .as_deref()
                        .map(brief)
                        .as_deref()
                        .or(is_unverified.then_some("(not looked up)")),
                ),
                cell(entry.arn.as_deref().or(entry.planned.as_deref())),
            ]
        };
        let mut text = String::new();
        if !self.bindings.is_empty() {
            let rows = self
                .bindings
                .iter()
                .map(|entry| row(entry.location.shown_name(), entry));
            text += &(table(["RESULT", "BINDING", "SELECTOR", "ARN"], rows)? + "\n");
        }
        if self.with_certificates().next().is_some() {
            let rows = self
                .with_certificates()
                .map(|(kind, entry)| row(format!("{kind} {}", entry.location.shown_name()), entry));
            text += &(table(["RESULT", "OBJECT", "SELECTOR", "CERTIFICATES"], rows)? + "\n");
        }
        Ok(text)
    }

    /// Returns every error, denial and warning as text, followed by a summary line.
    pub fn details(&self) -> String {
        let errors = self.errors.iter().map(InputError::describe);
        let entries = self
            .entries()
            .flat_map(|(kind, entry)| details(kind, entry));
        errors.chain(entries).chain([self.summary()]).collect()
    }

    pub fn summary(&self) -> String {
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
        let others = self
            .entries()
            .skip(self.bindings.len())
            .map(|(_, entry)| entry)
            .filter(|entry| !is_about_certificates(entry));
        sentences.extend(tally(
            ["other object", "other objects"],
            &Vec::from_iter(others),
        ));
        let has_outage =
            |(_, entry): &(&str, &Entry)| entry.warnings().any(|(level, _)| level == Level::Outage);
        let outages = self.entries().filter(has_outage).count();
        if outages > 0 {
            let hint = if self.fail_on < Level::Outage {
                "; --fail-on outage makes check exit 1 on an outage"
            } else {
                ""
            };
            sentences.push(format!(
                "The plan would cause an outage for {outages} of the checked objects{hint}."
            ));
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

fn is_about_certificates(entry: &Entry) -> bool {
    entry.selector.is_some()
        || entry.arn.is_some()
        || entry.result != Grade::Pass
        || entry.level() == Some(Level::Outage)
}

fn painted_result(entry: &Entry) -> String {
    match entry.result {
        Grade::Pass => paint(GOOD, "pass"),
        Grade::Denied => painted_level(Level::Denied),
        Grade::Unknown => paint(DOUBTFUL, "unknown"),
        Grade::Unchecked => painted_level(Level::Unchecked),
    }
}

fn painted_level(level: Level) -> String {
    match level {
        Level::Denied => paint(BAD, "denied"),
        Level::Outage => paint(BAD, "outage"),
        Level::Warning => paint(DOUBTFUL, "warning"),
        Level::Unchecked => paint(DOUBTFUL, "unchecked"),
    }
}

fn details(kind: &str, entry: &Entry) -> Vec<String> {
    let Location { file, line, .. } = &entry.location;
    let name = entry.location.shown_name();
    let line = |label: String, text: &str| {
        format!(
            "{label}: {}\n",
            plain(&format!("{file}:{line}: {kind} {name}: {text}"))
        )
    };
    let message = entry
        .message
        .iter()
        .map(|message| line(painted_result(entry), message));
    let warnings = entry
        .warnings()
        .map(|(level, warning)| line(painted_level(level), warning));
    message.chain(warnings).collect()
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
