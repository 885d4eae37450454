//! `arnhook check`: the webhook's verdict on a create, for manifests.

mod input;
mod judge;
mod report;

use std::io::{self, Write};
use std::sync::Arc;

use tokio::time::Instant;

use self::input::Document;
use self::judge::Judge;
use self::report::Report;
use super::{Error, Exit, print, print_json, print_styled, read_policy};
use crate::aws::Aws;
use crate::binding::{Flavor, KIND};
use crate::cli::{CheckArgs, CheckOutput};

/// Well within what the line for AWS holds.
const BINDINGS_AT_ONCE: usize = 5000;

pub async fn run(args: CheckArgs) -> Result<Exit, Error> {
    let policy = read_policy(args.policy).await?;
    let (mut documents, errors) = input::read_all(&args.inputs);
    let mut report = Report { errors, ..Report::default() };

    let mut bindings = Vec::new();
    for (index, document) in documents.iter().enumerate() {
        for (pointer, object) in document.objects() {
            let api_version = object["apiVersion"].as_str().unwrap_or_default();
            let kind = object["kind"].as_str().unwrap_or_default();
            let entry = || report::Entry::new(document, object, &args.namespace);
            if let Some(flavor) = Flavor::of(api_version.split('/').next().unwrap_or_default(), kind) {
                bindings.push(((index, pointer), flavor, object.clone(), entry()));
            } else if (api_version, kind) == ("v1", "Service") {
                report.services.extend(judge::service(object, entry(), &args.classes.load_balancer_classes));
            } else if kind == KIND {
                report.errors.push(document.error(format!(
                    "a {KIND} has apiVersion {api_version:?}; it must be elbv2.k8s.aws/v1beta1 or eks.amazonaws.com/v1"
                )));
            }
        }
    }

    if !bindings.is_empty() {
        let aws = Aws::load(args.budget.allowance(), Arc::default()).await?;
        let judge = Arc::new(Judge { aws, policy, deadline: Instant::now() + args.timeout });
        let mut bindings = bindings.into_iter().peekable();
        while bindings.peek().is_some() {
            // All are spawned before any runs, so they are in line together and share their calls.
            let tasks: Vec<_> = (bindings.by_ref().take(BINDINGS_AT_ONCE))
                .map(|(place, flavor, object, entry)| {
                    (place, tokio::spawn(judge.clone().binding(flavor, object, entry)))
                })
                .collect();
            for ((index, pointer), task) in tasks {
                let (entry, patched) = task.await.map_err(io::Error::other)?;
                report.bindings.push(entry);
                if let Some(patched) = patched {
                    documents[index].replace(&pointer, patched);
                }
            }
        }
        judge::refuse_double_claims(&mut report.bindings);
    }
    show(&report, &documents, args.output).map(|()| report.exit())
}

fn show(report: &Report, documents: &[Document], output: CheckOutput) -> Result<(), Error> {
    match output {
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
            let yaml: Result<String, _> = documents.iter().map(Document::to_yaml).collect();
            print(&yaml.map_err(io::Error::other)?)
        }
    }
}
