//! Reads the input of `arnhook check` once, collecting the objects to check and those that affect them, like Services.

use std::io;

use serde_json::value::RawValue;

use super::entry::Entry;
use super::judge::Judge;
use super::misplaced;
use super::report::{Misplaced, Report};
use crate::cli::{CheckArgs, CheckOutput};
use crate::commands::input::{self, Document, InputError, STANDARD_INPUT};
use crate::commands::table::brief;
use crate::kinds::Kind;
use crate::kinds::certificates::annotations::DOMAINS;
use crate::kinds::service::SERVICE;
use crate::kinds::view::to_json;

/// A YAML document that `check -o yaml` will print.
pub enum Output {
    Finished(io::Result<String>),
    /// The document is not rendered yet, because an object in it may still be patched.
    Open(Document),
}

/// An object from the input that is waiting to be checked.
pub struct Found {
    /// The index of the object's document in the output, and the JSON pointer to the object in that document.
    pub position: (usize, String),
    pub kind: Kind,
    pub object: Box<RawValue>,
    pub entry: Entry,
}

pub fn scan(args: &CheckArgs, judge: &mut Judge, report: &mut Report) -> (Vec<Found>, Vec<Output>) {
    let mut objects = Vec::new();
    let mut outputs = Vec::new();
    let unread = input::read_all(&args.inputs, |document| {
        let found = scan_document(judge, &document, outputs.len(), &args.namespace, report);
        if args.output == CheckOutput::Yaml {
            outputs.push(if found.is_empty() {
                Output::Finished(document.to_yaml())
            } else {
                Output::Open(document)
            });
        }
        objects.extend(found);
    });
    report.errors.splice(..0, unread);

    if args.require_input && objects.is_empty() && report.errors.is_empty() {
        let name = |input: &std::path::PathBuf| {
            if input == "-" {
                STANDARD_INPUT.to_owned()
            } else {
                input.display().to_string()
            }
        };
        report.lacks_required_input = true;
        report.errors.push(InputError {
            file: Vec::from_iter(args.inputs.iter().map(name)).join(", "),
            line: None,
            message: "the input holds nothing that arnhook judges, and --require-input is set. Check that the chart was rendered".to_owned(),
        });
    }
    (objects, outputs)
}

/// Returns the objects in a YAML document that arnhook has admission rules for.
fn scan_document(
    judge: &mut Judge,
    document: &Document,
    index: usize,
    namespace: &str,
    report: &mut Report,
) -> Vec<Found> {
    let mut found = Vec::new();
    for (pointer, object) in document.objects() {
        let kind = input::kind_of(object).unwrap_or_else(|message| {
            report.errors.push(document.error(message));
            None
        });
        let new_entry = || Entry::new(document.locate(object, namespace));
        if let Some(entry) = misplaced::entry(object, kind.is_some(), new_entry) {
            let kind = brief(object["kind"].as_str().unwrap_or("object"));
            report.misplaced.push(Misplaced { kind, entry });
        }
        let Some(kind) = kind else {
            judge.source.managed.add(object);
            continue;
        };
        if kind == Kind::WithCertificates(&SERVICE) {
            judge
                .services
                .add(document.locate(object, namespace), object);
        }
        let gives_only_arns = matches!(kind, Kind::WithCertificates(kind)
            if object["metadata"]["annotations"][DOMAINS].is_null() && !kind.field.arns(&to_json(object)).is_empty());
        report.literal_certificates += usize::from(gives_only_arns && !judge.verifies_arns);
        if judge.has_rules_for(kind, object) {
            found.push(Found {
                position: (index, pointer),
                kind,
                object: to_json(object),
                entry: Entry::new(document.locate(object, namespace)),
            });
        }
    }
    found
}
