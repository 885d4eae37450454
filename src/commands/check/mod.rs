//! `arnhook check`: the webhook's verdict on a create, for manifests.

mod input;
mod judge;
mod report;

use std::io::{self, Write};
use std::sync::Arc;

use serde_json::Value;
use tokio::time::Instant;

use self::input::Document;
use self::judge::Judge;
use self::report::{Entry, Report};
use super::{Error, Exit, print, print_json, print_styled, read_policy};
use crate::aws::Aws;
use crate::cli::{CheckArgs, CheckOutput};
use crate::kinds::Settings;
use crate::kinds::binding::{BindingApi, KIND};

/// Well within what the queue for AWS holds.
const BINDINGS_AT_ONCE: usize = 5000;

/// A document that `-o yaml` will print.
enum Output {
    Finished(io::Result<String>),
    /// It holds a binding, which may yet be patched.
    Open(Document),
}

/// A binding that is still to be judged.
struct Found {
    /// Its document's place in the output, and its own place in that document.
    place: (usize, String),
    binding_api: BindingApi,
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
    let (mut report, mut bindings, mut outputs) = (Report::default(), Vec::new(), Vec::new());
    let unread = input::read_all(&args.inputs, |document| {
        let found = scan(
            &document,
            outputs.len(),
            &args.namespace,
            &settings,
            &mut report,
        );
        if args.output == CheckOutput::Yaml {
            outputs.push(if found.is_empty() {
                Output::Finished(document.to_yaml())
            } else {
                Output::Open(document)
            });
        }
        bindings.extend(found);
    });
    report.errors.splice(..0, unread);

    if !bindings.is_empty() {
        let aws = Aws::load(args.budget.rate_limit(), Arc::default()).await?;
        let judge = Arc::new(Judge {
            aws,
            policy,
            settings,
            deadline: Instant::now() + args.timeout,
        });
        let mut bindings = bindings.into_iter().peekable();
        while bindings.peek().is_some() {
            // All are spawned before any runs, so they are queued together and share their calls.
            let spawn = |Found {
                             place,
                             binding_api,
                             object,
                             entry,
                         }| {
                (
                    place,
                    tokio::spawn(judge.clone().binding(binding_api, object, entry)),
                )
            };
            let tasks: Vec<_> = bindings
                .by_ref()
                .take(BINDINGS_AT_ONCE)
                .map(spawn)
                .collect();
            for ((index, pointer), task) in tasks {
                let (entry, patched) = task.await.map_err(io::Error::other)?;
                report.bindings.push(entry);
                if let (Some(patched), Some(Output::Open(document))) =
                    (patched, outputs.get_mut(index))
                {
                    document.replace(&pointer, patched);
                }
            }
        }
        judge::refuse_double_claims(&mut report.bindings);
    }
    show(&report, outputs, args.output).map(|()| report.exit())
}

/// Reports what needs no AWS, and returns the document's bindings.
fn scan(
    document: &Document,
    index: usize,
    namespace: &str,
    settings: &Settings,
    report: &mut Report,
) -> Vec<Found> {
    let mut bindings = Vec::new();
    for (pointer, object) in document.objects() {
        let api_version = object["apiVersion"].as_str().unwrap_or_default();
        let kind = object["kind"].as_str().unwrap_or_default();
        let entry = || Entry::new(document, object, namespace);
        if let Some(binding_api) =
            BindingApi::of(api_version.split('/').next().unwrap_or_default(), kind)
        {
            bindings.push(Found {
                place: (index, pointer),
                binding_api,
                object: object.clone(),
                entry: entry(),
            });
        } else if (api_version, kind) == ("v1", "Service") {
            report
                .services
                .extend(judge::service(object, entry(), settings));
        } else if kind == KIND {
            report.errors.push(document.error(format!(
                "a {KIND} has apiVersion {api_version:?}; it must be elbv2.k8s.aws/v1beta1 or eks.amazonaws.com/v1"
            )));
        }
    }
    bindings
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
