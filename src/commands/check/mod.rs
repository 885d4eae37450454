//! Implements `arnhook check`, which reports what the webhook would answer if the given manifests were created.

mod claims;
mod crd;
mod entry;
mod github;
mod judge;
mod literals;
mod managed;
mod misplaced;
mod report;
mod scan;
mod schema;
mod services;
mod source;

use std::io::{self, Write};
use std::sync::Arc;

use self::judge::Judge;
use self::report::Report;
use self::scan::{Found, Output};
use self::services::Services;
use self::source::Sources;
use super::outcome::{Error, Exit};
use super::output::{print, print_json, print_styled};
use super::progress::while_asking;
use super::values::Installation;
use crate::cli::{CheckArgs, CheckOutput, GlobalArgs};
use crate::kinds::Settings;

/// How many objects are checked concurrently. It is low enough that the queue of AWS lookups does not overflow.
const OBJECTS_AT_ONCE: usize = 5000;

pub async fn run(global: &GlobalArgs, args: CheckArgs) -> Result<Exit, Error> {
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
        // Without Helm values, assume that rebinding is on, because that gives the stricter result.
        rebinding: args.rebind || rebinds.unwrap_or(true),
        scope,
        load_balancer_classes: args.classes.load_balancer_classes.clone(),
    };
    let mut judge = Judge {
        services: Services::default(),
        source: Sources::open(global.aws(), &args).await?,
        policy,
        settings,
        verifies_arns: args.verify_arns,
        is_known_to_rebind: args.rebind || rebinds == Some(true),
        is_known_to_follow: args.follow || follows,
        keeps_objects: args.output == CheckOutput::Yaml,
    };
    let mut report = Report::new(args.fail_on);
    let (objects, mut outputs) = scan::scan(&args, &mut judge, &mut report);
    let judge = Arc::new(judge);
    // Offline, check one object at a time: there are no AWS calls to share, and many tasks would fragment the heap.
    let at_once = if args.offline { 1 } else { OBJECTS_AT_ONCE };
    let mut objects = objects.into_iter().peekable();
    let judge_all = async {
        while objects.peek().is_some() {
            // Spawn all tasks before any of them runs, so that their lookups are batched into the same AWS calls.
            let spawn = |Found {
                             position,
                             kind,
                             object,
                             entry,
                         }| {
                (
                    position,
                    kind,
                    tokio::spawn(judge.clone().object(kind, object, entry)),
                )
            };
            let tasks: Vec<_> = objects.by_ref().take(at_once).map(spawn).collect();
            for ((index, pointer), kind, task) in tasks {
                let (entry, patched) = task.await.map_err(io::Error::other)??;
                report.add(kind, entry);
                if let (Some(patched), Some(Output::Open(document))) =
                    (patched, outputs.get_mut(index))
                {
                    document.replace(&pointer, patched);
                }
            }
        }
        Ok::<(), Error>(())
    };
    if args.offline {
        judge_all.await?;
    } else {
        while_asking(&judge.source.metrics, judge_all).await?;
    }
    claims::refuse_double_claims(&mut report.bindings);
    show(&report, outputs, args.output).map(|()| report.exit())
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
            if report.entries().any(|(_, entry)| entry.is_unfilled) {
                return Err(Error::Usage(
                    "-o yaml prints nothing, since the ARNs of unchecked objects could not be filled in",
                ));
            }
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
