//! Implements `arnhook status`, which shows whether bindings, certificates and security group rules still match AWS. It
//! prints a table, or a detailed page for each object that the user names.

mod page;
mod rows;
mod tables;

use self::rows::{Diagnosis, Report};
use super::outcome::{Error, Exit};
use super::output::{print_json, print_styled};
use super::shell::Shell;
use super::survey::{Query, Server, Survey};
use super::table::plain;
use crate::cli::{GlobalArgs, StatusArgs, StatusOutput};
use crate::cluster;

pub async fn run(global: &GlobalArgs, args: StatusArgs) -> Result<Exit, Error> {
    let client = cluster::connect(&global.cluster()).await?;
    let server = Server::read(
        &client,
        args.survey.install_namespace.as_deref(),
        args.survey.scope.as_ref(),
    )
    .await;
    let namespace = global
        .namespace
        .as_deref()
        .unwrap_or(client.default_namespace());
    let query = Query {
        namespace: (!args.all_namespaces).then(|| namespace.to_owned()),
        names: args.names,
        labels: args.selector,
    };
    let survey = Survey::make(&client, &server, &query, global, &args.survey).await?;
    let report = Report::new(
        &survey,
        &Shell::new(global, &args.survey),
        query.is_by_name(),
    );
    match args.output {
        StatusOutput::Json => print_json(&report)?,
        _ if query.is_by_name() => print_styled(&page::all(&report)?)?,
        _ if report.diagnoses().next().is_none() => print_styled(&nothing_found(&survey, &query))?,
        output => print_styled(&tables::all(&report, output == StatusOutput::Wide)?)?,
    }
    Ok(if report.diagnoses().all(Diagnosis::is_current) {
        Exit::Passed
    } else {
        Exit::Failed
    })
}

fn nothing_found(survey: &Survey, query: &Query) -> String {
    let labelled = if query.labels.is_some() {
        " with those labels"
    } else {
        ""
    };
    match &query.namespace {
        _ if !survey.has_crd => "The cluster has no TargetGroupBinding CRD.\n".to_owned(),
        Some(namespace) => format!(
            "No TargetGroupBinding{labelled} in namespace {}; -A lists all namespaces.\n",
            plain(namespace)
        ),
        None => format!("No TargetGroupBinding{labelled} in any namespace.\n"),
    }
}
