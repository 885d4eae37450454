//! `arnhook status`: one sweep, with the user's own kubeconfig and credentials.

use std::sync::Arc;

use serde::Serialize;
use tokio::time::Instant;

use super::table::{BAD, DOUBTFUL, GOOD, cell, paint, plain, table};
use super::{Error, Exit, print_json, print_styled};
use crate::aws::Aws;
use crate::binding::Flavor;
use crate::cli::{StatusArgs, StatusOutput};
use crate::cluster;
use crate::decide::state::{Finding, State};
use crate::target_group::GroupArn;
use crate::watch::{Stored, sweep};

#[derive(Serialize)]
struct Report<'a> {
    bindings: Vec<Row<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Row<'a> {
    api_group: &'static str,
    namespace: &'a str,
    name: &'a str,
    selector: Option<String>,
    state: State,
    bound_arn: Option<&'a str>,
    current_arn: Option<&'a str>,
    reason: Option<&'a str>,
}

pub async fn run(args: StatusArgs) -> Result<Exit, Error> {
    let client = cluster::connect(args.context.as_deref()).await?;
    let namespace = (!args.all_namespaces).then(|| args.namespace.as_deref().unwrap_or(client.default_namespace()));
    let (mut bindings, mut has_crd) = (Vec::new(), false);
    for flavor in Flavor::ALL {
        // Discovery is open to every user; a list would be refused before it could say that the CRD is absent.
        if cluster::has_bindings(&client, flavor).await? {
            has_crd = true;
            let api = cluster::bindings(&client, flavor, namespace);
            bindings.extend(cluster::list(&api, |object| Stored::read(flavor, object)).await?);
        }
    }
    let findings = if bindings.is_empty() {
        Vec::new()
    } else {
        let aws = Aws::load(args.budget.allowance(), Arc::default()).await?;
        sweep(&aws, &bindings, |_, _| false, Instant::now() + args.timeout).await
    };

    let rows: Vec<Row<'_>> = bindings.iter().zip(&findings).map(|(binding, finding)| row(binding, finding)).collect();
    match (args.output, namespace) {
        (StatusOutput::Json, _) => print_json(&Report { bindings: rows })?,
        _ if !has_crd => print_styled("The cluster has no TargetGroupBinding CRD.\n")?,
        (_, Some(namespace)) if rows.is_empty() => {
            print_styled(&format!("No TargetGroupBinding in namespace {}; -A looks in all.\n", plain(namespace)))?;
        }
        _ if rows.is_empty() => print_styled("No TargetGroupBinding in any namespace.\n")?,
        _ => print_styled(&for_people(&rows)?)?,
    }
    Ok(if findings.iter().all(|finding| finding.state == State::Current) { Exit::Passed } else { Exit::Failed })
}

fn row<'a>(binding: &'a Stored, finding: &'a Finding) -> Row<'a> {
    Row {
        api_group: binding.flavor.group(),
        namespace: &binding.namespace,
        name: &binding.name,
        selector: binding.selector.as_ref().map(ToString::to_string),
        state: finding.state,
        bound_arn: binding.bound.as_ref().map(GroupArn::as_str),
        current_arn: finding.current.as_ref().map(|group| group.arn.as_str()),
        reason: finding.reason.as_deref(),
    }
}

fn for_people(rows: &[Row<'_>]) -> std::io::Result<String> {
    // NAME/ID tells a group from the one that replaced it, and leaves room on the line.
    let short = |arn: Option<&str>| cell(arn.and_then(|arn| arn.split_once('/')).map(|(_, rest)| rest));
    let cells = rows.iter().map(|row| {
        let style = match row.state {
            State::Current => GOOD,
            State::Unknown => DOUBTFUL,
            State::Replaced | State::Missing => BAD,
        };
        let state = paint(style, row.state.as_str());
        [
            plain(row.namespace),
            plain(row.name),
            cell(row.selector.as_deref()),
            state,
            short(row.bound_arn),
            short(row.current_arn),
        ]
    });
    let text = table(["NAMESPACE", "BINDING", "SELECTOR", "STATE", "BOUND", "CURRENT"], cells)?;
    let reason = |row: &Row<'_>| Some(plain(&format!("{}/{}: {}", row.namespace, row.name, row.reason?)) + "\n");
    let reasons: String = rows.iter().filter_map(reason).collect();
    Ok(if reasons.is_empty() { text } else { format!("{text}\n{reasons}") })
}
