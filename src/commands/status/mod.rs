//! `arnhook status`: one sweep, with the user's own kubeconfig and credentials.

mod references;

use std::collections::HashMap;
use std::io::Write;
use std::sync::Arc;

use k8s_openapi::api::core::v1::Event;
use kube::api::ListParams;
use kube::{Api, Client};
use serde::Serialize;

use super::table::{BAD, DOUBTFUL, GOOD, cell, paint, plain, table};
use super::values::read_policy;
use super::{Error, Exit, deployment, print_json, print_styled};
use crate::aws::Aws;
use crate::cli::{GlobalArgs, ReportOutput, StatusArgs};
use crate::cluster::{self, call, crds};
use crate::kinds::Kind;
use crate::kinds::binding::rebind::{self, Action};
use crate::kinds::binding::state::{Finding, State};
use crate::kinds::binding::{BindingApi, KIND, Stored, advice};
use crate::resources::Scope;
use crate::watch::{BindingSweeper, Context, Reason, Records, ReferenceSweeper, sweep_once};

const REBINDING: &str = "Rebinding";

#[derive(Serialize)]
struct Report {
    bindings: Vec<Row>,
    references: Vec<references::Row>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Row {
    api_group: &'static str,
    namespace: String,
    name: String,
    selector: Option<String>,
    state: &'static str,
    bound_arn: Option<String>,
    current_arn: Option<String>,
    reason: Option<String>,
}

/// By a binding's UID, the note of the watcher's last Event on why it has not been rebound.
type Notes = HashMap<String, String>;

pub async fn run(global: &GlobalArgs, args: StatusArgs) -> Result<Exit, Error> {
    let client = cluster::connect(&global.cluster()).await?;
    let install_namespace = match args.install_namespace {
        Some(given) => given,
        None => cluster::install_namespace(&client).await,
    };
    let scope = match args.scope {
        Some(given) => given,
        None => deployment::scope(&client, &install_namespace).await.unwrap_or_else(|error| {
            warn(&format!("arnhook's scope could not be read, so none is applied; if it has one, give --scope. The cause: {error}"));
            Scope::default()
        }),
    };
    let policy = read_policy(args.policy, &scope).await?;
    let namespace = (!args.all_namespaces).then(|| {
        global
            .namespace
            .as_deref()
            .unwrap_or(client.default_namespace())
    });
    let mut bindings = Vec::new();
    let mut has_crd = false;
    for binding_api in BindingApi::ALL {
        if crds::served(&client, Kind::Binding(binding_api))
            .await?
            .is_some()
        {
            has_crd = true;
            let api = cluster::bindings(&client, binding_api, namespace);
            bindings.extend(
                cluster::list(&api, |object| {
                    Some(Arc::new(Stored::read(binding_api, object, &scope)))
                })
                .await?,
            );
        }
    }
    let notes = rebind_notes(&client, namespace).await;
    let mut rows = unfinished_rebinds(&client, &install_namespace, &scope, &notes).await;
    rows.retain(|row| namespace.is_none_or(|namespace| row.namespace == namespace));
    bindings.retain(|binding| !rows.iter().any(|row| row.is_about(binding)));
    let mut references = references::list(&client, namespace, &scope).await?;
    references.extend(
        bindings
            .iter()
            .filter_map(|binding| binding.networking.clone()),
    );
    let mut report = Report {
        bindings: rows,
        references: Vec::new(),
    };
    if !bindings.is_empty() || !references.is_empty() {
        let aws = Aws::load(&global.aws(), args.budget.rate_limit(), Arc::default()).await?;
        let context = Context::for_status(client.clone(), aws, policy, scope, args.timeout);
        let (bindings, references) = tokio::join!(
            sweep_once::<BindingSweeper>(&context, &bindings),
            sweep_once::<ReferenceSweeper>(&context, &references)
        );
        let rows = bindings
            .iter()
            .map(|(binding, finding)| Row::new(binding, finding, &notes));
        report.bindings.extend(rows);
        let rows = references
            .iter()
            .map(|(reference, finding)| references::Row::new(reference, finding));
        report.references.extend(rows);
    }

    let mut states = report
        .bindings
        .iter()
        .map(|row| row.state)
        .chain(report.references.iter().map(|row| row.state));
    let exit = if states.all(|state| state == State::Current.as_str()) {
        Exit::Passed
    } else {
        Exit::Failed
    };
    let tables = [
        (!report.bindings.is_empty()).then(|| for_people(&report.bindings)),
        (!report.references.is_empty()).then(|| references::for_people(&report.references)),
    ];
    let tables: Vec<String> = tables.into_iter().flatten().collect::<Result<_, _>>()?;
    match (args.output, namespace) {
        (ReportOutput::Json, _) => print_json(&report)?,
        _ if !tables.is_empty() => print_styled(&tables.join("\n"))?,
        _ if !has_crd => print_styled("The cluster has no TargetGroupBinding CRD.\n")?,
        (_, Some(namespace)) => {
            print_styled(&format!(
                "No TargetGroupBinding in namespace {}; -A looks in all.\n",
                plain(namespace)
            ))?;
        }
        (_, None) => print_styled("No TargetGroupBinding in any namespace.\n")?,
    }
    Ok(exit)
}

impl Row {
    fn new(binding: &Stored, finding: &Finding, notes: &Notes) -> Self {
        let (current, reason) = match finding {
            Finding::Current => (binding.bound.as_ref(), None),
            Finding::Replaced(replacement) => {
                // Only the watcher knows of its limit and its failures, and whether it rebinds at all.
                let reason = match rebind::action(binding, replacement, true) {
                    Action::Leave => None,
                    Action::Refuse(why) => Some(format!("It cannot be rebound: {why}.")),
                    Action::Wait(hold) => Some(advice::deferral(binding, replacement, &hold)),
                    Action::RebindAtOnce | Action::RebindWithinLimit => {
                        notes.get(&binding.uid).cloned()
                    }
                };
                (Some(&replacement.successor.arn), reason)
            }
            Finding::NotFree(replacement, obstacle) => (
                None,
                Some(advice::not_free(binding, replacement, obstacle, true)),
            ),
            Finding::Ambiguous(rivals, _) => (
                None,
                Some(advice::several_in_service(binding, rivals.first(), true)),
            ),
            Finding::Missing(reason) | Finding::Unknown(reason) => (None, Some(reason.clone())),
        };
        Self {
            api_group: binding.binding_api.group(),
            namespace: binding.namespace.clone(),
            name: binding.name.clone(),
            selector: binding.selector.as_ref().map(ToString::to_string),
            state: finding.state().as_str(),
            bound_arn: binding.bound.as_ref().map(ToString::to_string),
            current_arn: current.map(ToString::to_string),
            reason,
        }
    }

    /// A cluster can have a binding of each API under one name.
    fn shown_name(&self) -> String {
        if self.api_group == BindingApi::Upstream.group() {
            self.name.clone()
        } else {
            format!("{} ({})", self.name, self.api_group)
        }
    }

    fn is_about(&self, binding: &Stored) -> bool {
        (self.api_group, &self.namespace, &self.name)
            == (
                binding.binding_api.group(),
                &binding.namespace,
                &binding.name,
            )
    }
}

/// A user who may not read the records still gets the rest, and is told.
async fn unfinished_rebinds(
    client: &Client,
    install_namespace: &str,
    scope: &Scope,
    notes: &Notes,
) -> Vec<Row> {
    let (records, unreadable) = Records::new(client, install_namespace)
        .list(scope)
        .await
        .unwrap_or_else(|error| {
            warn(&format!(
                "unfinished rebinds are not shown, as their records could not be listed: {error}"
            ));
            Default::default()
        });
    for (config_map, error) in unreadable {
        warn(&format!(
            "the rebind record {install_namespace}/{config_map} cannot be read: {error}"
        ));
    }
    let rows = records.into_iter().map(|record| {
        let cancel = format!(
            "Deleting the ConfigMap {install_namespace}/{} cancels it.",
            record.config_map_name()
        );
        Row {
            api_group: BindingApi::Upstream.group(),
            selector: record
                .binding()
                .selector
                .map(|selector| selector.to_string()),
            state: REBINDING,
            current_arn: record.new_arn().map(|arn| arn.to_string()),
            reason: Some(
                notes
                    .get(&record.uid)
                    .cloned()
                    .unwrap_or_else(|| format!("A rebind is under way. {cancel}")),
            ),
            bound_arn: Some(record.old_arn),
            namespace: record.namespace,
            name: record.name,
        }
    });
    rows.collect()
}

/// Events only add to a row, so a user who may not list them does without.
async fn rebind_notes(client: &Client, namespace: Option<&str>) -> Notes {
    let api: Api<Event> = namespace.map_or_else(
        || Api::all(client.clone()),
        |name| Api::namespaced(client.clone(), name),
    );
    let mut events = Vec::new();
    for reason in [Reason::RebindDeferred, Reason::RebindFailed] {
        let only = ListParams::default().fields(&format!(
            "involvedObject.kind={KIND},reason={}",
            reason.name()
        ));
        events.extend(call(api.list(&only)).await.into_iter().flatten());
    }
    events.sort_by_key(|event| event.event_time.as_ref().map(|time| time.0));
    events
        .into_iter()
        .filter_map(|event| event.involved_object.uid.zip(event.message))
        .collect()
}

fn for_people(rows: &[Row]) -> std::io::Result<String> {
    // NAME/ID tells a group from the one that replaced it, and leaves room on the line.
    let short = |arn: Option<&str>| {
        cell(
            arn.and_then(|arn| arn.split_once('/'))
                .map(|(_, rest)| rest),
        )
    };
    let cells = rows.iter().map(|row| {
        [
            plain(&row.namespace),
            plain(&row.shown_name()),
            cell(row.selector.as_deref()),
            painted_state(row.state),
            short(row.bound_arn.as_deref()),
            short(row.current_arn.as_deref()),
        ]
    });
    let text = table(
        [
            "NAMESPACE",
            "BINDING",
            "SELECTOR",
            "STATE",
            "BOUND",
            "CURRENT",
        ],
        cells,
    )?;
    let reason = |row: &Row| {
        Some(
            plain(&format!(
                "{}/{}: {}",
                row.namespace,
                row.shown_name(),
                row.reason.as_ref()?
            )) + "\n",
        )
    };
    let reasons: String = rows.iter().filter_map(reason).collect();
    Ok(if reasons.is_empty() {
        text
    } else {
        format!("{text}\n{reasons}")
    })
}

fn painted_state(state: &str) -> String {
    let style = match state {
        "Current" => GOOD,
        "Replaced" | "Missing" => BAD,
        _ => DOUBTFUL,
    };
    paint(style, state)
}

fn warn(text: &str) {
    drop(writeln!(std::io::stderr(), "warning: {}", plain(text)));
}
