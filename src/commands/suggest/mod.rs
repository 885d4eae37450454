//! Implements `arnhook suggest`, which proposes an annotation to replace each ARN or ID that is pasted in manifests.

mod report;
mod snapshot;

use std::collections::HashMap;
use std::sync::Arc;

use futures::StreamExt;
use serde_json::Value;
use tokio::time::Instant;

use self::report::{Report, Row};
use self::snapshot::Snapshot;
use super::input::{self, Location};
use super::outcome::{Error, Exit};
use super::output::{print_json, print_styled};
use super::progress::while_asking;
use super::values::Installation;
use crate::aws::{Asker, Aws};
use crate::cli::{GlobalArgs, ReportOutput, SuggestArgs};
use crate::kinds::binding::Stored;
use crate::kinds::{Kind, Settings};
use crate::resources::target_group::GroupArn;
use crate::resources::{Facts, Role, Scope};
use crate::settle::{Live, settle};
use crate::suggest::{self, Advice, Identifier, Trial};

/// How many ARNs and IDs are looked up concurrently. It is low enough that the queues of AWS lookups do not overflow.
const IDENTIFIERS_AT_ONCE: usize = 2000;

struct Found {
    location: Location,
    kind: Kind,
    object: Value,
    identifier: Identifier,
    value: String,
}

pub async fn run(global: &GlobalArgs, args: SuggestArgs) -> Result<Exit, Error> {
    let settings = Settings {
        scope: Installation::read(&args.installation, None).await?.scope,
        ..Settings::default()
    };
    let mut report = Report::default();
    let mut found = Vec::new();
    let mut others = Vec::new();
    let unread = input::read_all(&args.inputs, |document| {
        for (_, object) in document.objects() {
            let kind = input::kind_of(object);
            for other in suggest::others(kind.clone().ok().flatten(), object) {
                others.push(Row::other(
                    document.locate(object, &args.namespace),
                    object,
                    other,
                ));
            }
            match kind {
                Ok(Some(kind)) => {
                    for (identifier, value) in Identifier::all_in(kind, object) {
                        found.push(Found {
                            location: document.locate(object, &args.namespace),
                            kind,
                            object: object.clone(),
                            identifier,
                            value,
                        });
                    }
                }
                Ok(None) => {}
                Err(message) => report.errors.push(document.error(message)),
            }
        }
    });
    report.errors.splice(..0, unread);

    if !found.is_empty() {
        let aws = Aws::load(&global.aws(), args.budget.rate_limit(), Arc::default()).await?;
        let deadline = Instant::now() + args.timeout;
        let listings = while_asking(
            aws.metrics(),
            snapshot::read(&aws, groups_by_role(&found), deadline),
        )
        .await;
        let snapshot = Snapshot::new(&listings);
        let rows = futures::stream::iter(found).map(async |found| {
            let trial = Trial {
                settings: &settings,
                namespace: &found.location.namespace,
                tag_keys: &args.tag_keys,
            };
            let advice = advise(&found, trial, &snapshot, &aws, deadline).await;
            Row::new(
                found.location,
                found.kind,
                found.identifier,
                found.value,
                advice,
            )
        });
        report.suggestions =
            while_asking(aws.metrics(), rows.buffered(IDENTIFIERS_AT_ONCE).collect()).await;
    }
    report.suggestions.extend(others);
    match args.output {
        ReportOutput::Table => print_styled(&report.for_people()?)?,
        ReportOutput::Json => print_json(&report)?,
    }
    Ok(report.exit())
}

fn groups_by_role(found: &[Found]) -> HashMap<Option<Role>, Vec<GroupArn>> {
    let mut by_role: HashMap<Option<Role>, Vec<GroupArn>> = HashMap::new();
    for found in found
        .iter()
        .filter(|found| found.identifier == Identifier::TargetGroup)
    {
        if let Kind::Binding(api) = found.kind
            && let Ok(role) = Stored::read(api, &found.object, &Scope::default()).role
        {
            by_role
                .entry(role)
                .or_default()
                .extend(GroupArn::parse(&found.value));
        }
    }
    by_role
}

async fn advise(
    found: &Found,
    trial: Trial<'_>,
    snapshot: &Snapshot<'_>,
    aws: &Aws,
    deadline: Instant,
) -> Advice {
    let asker = Asker {
        namespace: &found.location.namespace,
        deadline,
        admission: None,
    };
    let mut source = snapshot.or(Live { aws, asker });
    let rules = |facts: &mut Facts| {
        found
            .identifier
            .advise(found.kind, &found.object, trial, facts)
    };
    let Ok(advice) = settle(&mut Facts::default(), &mut source, rules).await;
    advice
}
