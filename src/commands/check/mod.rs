//! `arnhook check`: the webhook's verdict on a create, for manifests.

mod judge;
mod report;

use std::io::{self, Write};
use std::sync::Arc;

use serde_json::Value;
use tokio::sync::OnceCell;
use tokio::time::Instant;

use self::judge::Judge;
use self::report::{Entry, Report};
use super::input::{self, Document};
use super::{Error, Exit, print, print_json, print_styled, read_policy};
use crate::cli::{CheckArgs, CheckOutput};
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
    object: Value,
    entry: Entry,
}

pub async fn run(args: CheckArgs) -> Result<Exit, Error> {
    let policy = read_policy(args.policy.clone()).await?;
    let settings = Settings {
        // We cannot know whether the cluster rebinds. Taking it that it does gives the stricter verdict.
        rebinding: true,
        load_balancer_classes: args.classes.load_balancer_classes.clone(),
        reads_manifests: true,
    };
    let (mut report, mut objects, mut outputs) = (Report::default(), Vec::new(), Vec::new());
    let unread = input::read_all(&args.inputs, |document| {
        let found = scan(&document, outputs.len(), &args.namespace, &mut report);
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

    let judge = Arc::new(Judge {
        aws: OnceCell::new(),
        rate_limit: args.budget.rate_limit(),
        policy,
        settings,
        deadline: Instant::now() + args.timeout,
    });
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
        let tasks: Vec<_> = objects.by_ref().take(OBJECTS_AT_ONCE).map(spawn).collect();
        for ((index, pointer), kind, task) in tasks {
            let (entry, patched) = task.await.map_err(io::Error::other)??;
            report.add(kind, entry);
            if let (Some(patched), Some(Output::Open(document))) = (patched, outputs.get_mut(index))
            {
                document.replace(&pointer, patched);
            }
        }
    }
    judge::refuse_double_claims(&mut report.bindings);
    show(&report, outputs, args.output).map(|()| report.exit())
}

/// The objects of a document that arnhook has rules for.
fn scan(document: &Document, index: usize, namespace: &str, report: &mut Report) -> Vec<Found> {
    let mut found = Vec::new();
    for (pointer, object) in document.objects() {
        match input::kind_of(object) {
            Ok(Some(kind)) if judge::concerns_us(kind, object) => found.push(Found {
                place: (index, pointer),
                kind,
                object: object.clone(),
                entry: Entry::new(document, object, namespace),
            }),
            Ok(_) => {}
            Err(message) => report.errors.push(document.error(message)),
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
