//! `arnhook check`: the webhook's verdict on a create, for manifests.

mod claims;
mod entry;
mod github;
mod judge;
mod literals;
mod report;
mod schema;
mod source;

use std::io::{self, Write};
use std::sync::Arc;

use serde_json::value::RawValue;

use self::entry::Entry;
use self::judge::Judge;
use self::report::Report;
use self::source::Sources;
use super::input::{self, Document};
use super::input::{InputError, STANDARD_INPUT};
use super::values::Installation;
use super::{Error, Exit, print, print_json, print_styled};
use crate::cli::{CheckArgs, CheckOutput};
use crate::kinds::certificates::DOMAINS;
use crate::kinds::view::to_json;
use crate::kinds::{Kind, Settings};

/// Well within what the queue for AWS holds.
const OBJECTS_AT_ONCE: usize = 5000;

/// A document that `-o yaml` will print.
enum Output {
    Finished(io::Result<String>),
    /// It holds an object that may yet be patched.
    Open(Document),
}

/// An object that is still to be judged.
struct Found {
    /// Its document's place in the output, and its own place in that document.
    place: (usize, String),
    kind: Kind,
    object: Box<RawValue>,
    entry: Entry,
}

pub async fn run(args: CheckArgs) -> Result<Exit, Error> {
    if !args.plan.is_empty() && args.output == CheckOutput::Yaml {
        return Err(Error::Usage(
            "-o yaml cannot go with --plan, whose ARNs are not known until it is applied",
        ));
    }
    if args
        .plan
        .iter()
        .any(|plan| plan == "-" && args.inputs.contains(plan))
    {
        return Err(Error::Usage(
            "standard input can hold the plan or the manifests, not both",
        ));
    }
    let Installation {
        scope,
        policy,
        rebinds,
        follows,
    } = Installation::read(&args.installation, args.policy.clone()).await?;
    let settings = Settings {
        // Without values, taking it that the cluster rebinds gives the stricter verdict.
        rebinding: args.rebind || rebinds.unwrap_or(true),
        scope,
        load_balancer_classes: args.classes.load_balancer_classes.clone(),
    };
    let judge = Arc::new(Judge {
        source: Sources::open(&args).await?,
        policy,
        settings,
        verifies_arns: args.verify_arns,
        is_known_to_rebind: args.rebind || rebinds == Some(true),
        is_known_to_follow: args.follow || follows,
        keeps_objects: args.output == CheckOutput::Yaml,
    });
    let mut report = Report::new(args.fail_on);
    let mut objects = Vec::new();
    let mut outputs = Vec::new();
    let unread = input::read_all(&args.inputs, |document| {
        let found = scan(
            &judge,
            &document,
            outputs.len(),
            &args.namespace,
            &mut report,
        );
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
        let file = args
            .inputs
            .iter()
            .map(|input| input.display().to_string())
            .collect::<Vec<_>>()
            .join(", ");
        let message = "it holds nothing that arnhook judges, and --require-input is set. Check that the chart was rendered".to_owned();
        report.lacks_required_input = true;
        report.errors.push(InputError {
            file: if file == "-" {
                STANDARD_INPUT.to_owned()
            } else {
                file
            },
            line: None,
            message,
        });
    }
    // Offline there are no calls to share, and thousands of tasks among the results would fragment the heap.
    let at_once = if args.offline { 1 } else { OBJECTS_AT_ONCE };
    let mut objects = objects.into_iter().peekable();
    while objects.peek().is_some() {
        // All are spawned before any runs, so they are queued together and share their calls.
        let spawn = |Found {
                         place,
                         kind,
                         object,
                         entry,
                     }| {
            (
                place,
                kind,
                tokio::spawn(judge.clone().object(kind, object, entry)),
            )
        };
        let tasks: Vec<_> = objects.by_ref().take(at_once).map(spawn).collect();
        for ((index, pointer), kind, task) in tasks {
            let (entry, patched) = task.await.map_err(io::Error::other)??;
            report.add(kind, entry);
            if let (Some(patched), Some(Output::Open(document))) = (patched, outputs.get_mut(index))
            {
                document.replace(&pointer, patched);
            }
        }
    }
    claims::refuse_double_claims(&mut report.bindings);
    show(&report, outputs, args.output).map(|()| report.exit())
}

/// The objects of a document that arnhook has rules for.
fn scan(
    judge: &Judge,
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
        let Some(kind) = kind else { continue };
        let gives_only_arns = matches!(kind, Kind::WithCertificates(kind)
            if object["metadata"]["annotations"][DOMAINS].is_null() && !kind.field.arns(&to_json(object)).is_empty());
        report.literal_certificates += usize::from(gives_only_arns && !judge.verifies_arns);
        if judge.has_rules_for(kind, object) {
            found.push(Found {
                place: (index, pointer),
                kind,
                object: to_json(object),
                entry: Entry::new(document.locate(object, namespace)),
            });
        }
    }
    found
}

fn show(report: &Report, outputs: Vec<Output>, format: CheckOutput) -> Result<(), Error> {
    match format {
        CheckOutput::Table => {
            print_styled(&report.table()?)?;
            print_styled(&report.details())
        }
        CheckOutput::Json => print_json(report),
        CheckOutput::Github => print(&github::annotations(report)),
        CheckOutput::Yaml => {
            anstream::stderr().write_all(report.details().as_bytes())?;
            if report.exit() != Exit::Passed {
                return Ok(());
            }
            let yaml = outputs.into_iter().map(|output| match output {
                Output::Finished(yaml) => yaml,
                Output::Open(document) => document.to_yaml(),
            });
            print(&yaml.collect::<io::Result<String>>()?)
        }
    }
}
