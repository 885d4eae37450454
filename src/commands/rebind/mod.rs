//! Implements `arnhook rebind`, which asks arnhook's server to move a binding to another target group and reports the
//! progress. The command writes only the `rebind-to` annotation.

mod choice;
mod report;

use std::io::{self, Write};

use kube::Client;
use kube::api::{DynamicObject, Patch, PatchParams};
use serde_json::json;
use tokio::time::Instant;

use self::choice::Choice;
use super::outcome::{Error, Exit};
use super::output::print;
use super::shell::Shell;
use super::survey::{Events, Query, Server, Survey};
use super::table::plain;
use crate::cli::{GlobalArgs, ObjectName, RebindArgs};
use crate::cluster::{self, ClusterError, call, crds};
use crate::kinds::Kind;
use crate::kinds::binding::annotations::REBIND_TO;
use crate::kinds::binding::{BindingApi, Ineligible, KIND, Stored};
use crate::resources::Scope;

/// The field manager with which this command writes the `rebind-to` annotation. It differs from the server's, so that
/// `managedFields` shows that a user asked for the rebind.
const FIELD_MANAGER: &str = "arnhook-cli";

pub async fn run(global: &GlobalArgs, args: RebindArgs) -> Result<Exit, Error> {
    if args.name.kind.is_some_and(|kind| kind != KIND) {
        return Err(Error::Usage("only a TargetGroupBinding can be rebound"));
    }
    let client = cluster::connect(&global.cluster()).await?;
    let shell = Shell::new(global, &args.survey);
    let server = Server::read(
        &client,
        args.survey.install_namespace.as_deref(),
        args.survey.scope.as_ref(),
    )
    .await;
    let namespace = args
        .name
        .namespace
        .as_deref()
        .or(global.namespace.as_deref());
    let namespace = namespace.unwrap_or(client.default_namespace());
    let status = shell.status(namespace, &args.name.name);
    let binding = find(&client, &server.scope, namespace, &args.name.name, &status).await?;
    binding
        .eligibility
        .check_request(server.rebinds)
        .map_err(refused)?;
    let known = Events::of_one(&client, namespace, &binding.name).await;

    let is_asked_already = |asked: &String| args.to.as_ref().is_none_or(|to| to.as_str() == asked);
    let asked = if binding.is_being_deleted {
        return Err(refused(format!(
            "the binding is being deleted, perhaps by a rebind. For details, run: {status}"
        )));
    } else if let Some(asked) = binding
        .rebind_request
        .as_ref()
        .filter(|asked| is_asked_already(asked))
    {
        say(&format!("A rebind to {asked} has been asked for already."))?;
        asked.clone()
    } else {
        check_that_server_rebinds(&client, &binding, &server.scope).await?;
        let query = Query {
            namespace: Some(namespace.to_owned()),
            names: vec![ObjectName {
                kind: Some(KIND),
                ..args.name.clone()
            }],
            labels: None,
        };
        let survey = Survey::make(&client, &server, &query, global, &args.survey).await?;
        let Some(Choice { arn, risks }) =
            choice::make(&survey, &binding, args.to.as_ref(), &status).map_err(refused)?
        else {
            return say("The binding is on that target group already, so there is nothing to do.")
                .map(|()| Exit::Passed);
        };
        if !risks.is_empty() {
            risks.iter().try_for_each(|risk| say(&risk.to_string()))?;
            if !args.dry_run && !args.yes && !is_confirmed().await? {
                return Err(refused(
                    "the risks were not confirmed. If you are sure, give --yes",
                ));
            }
        }
        request(&client, &binding, arn.as_str(), args.dry_run).await?;
        let verb = if args.dry_run { "Would ask" } else { "Asked" };
        say(&format!(
            "{verb} arnhook to move {namespace}/{} to {arn}.",
            binding.name
        ))?;
        arn.to_string()
    };
    if args.dry_run {
        return Ok(Exit::Passed);
    }
    let deadline = Instant::now() + args.survey.timeout;
    report::until_done(&client, &binding, &asked, known, deadline, &shell).await
}

fn refused(why: impl ToString) -> Error {
    Error::NotRebound(plain(&why.to_string()))
}

fn say(line: &str) -> Result<(), Error> {
    print(&(plain(line) + "\n"))
}

/// Finds a binding by name. If both the controller's API and Auto Mode's have that name, returns the controller's.
async fn find(
    client: &Client,
    scope: &Scope,
    namespace: &str,
    name: &str,
    status: &str,
) -> Result<Stored, Error> {
    for api in BindingApi::ALL {
        if crds::served(client, Kind::Binding(api)).await?.is_some()
            && let Some(binding) = read(client, api, scope, namespace, name).await?
        {
            return Ok(binding);
        }
    }
    Err(Error::NoSuchObject(format!(
        "there is no binding named {name} in namespace {namespace}. If a rebind has deleted it, this command shows the details: {status}"
    )))
}

async fn read(
    client: &Client,
    api: BindingApi,
    scope: &Scope,
    namespace: &str,
    name: &str,
) -> Result<Option<Stored>, ClusterError> {
    let bindings = cluster::bindings(client, api, Some(namespace));
    let read = |object: &DynamicObject| Some(Stored::read(api, object, scope));
    Ok(cluster::list_where(&bindings, &cluster::named(name), read)
        .await?
        .pop())
}

/// Fails if rebinding is off in arnhook's server. It finds out by setting the `rebind-to` annotation in a dry run,
/// because the webhook removes that annotation when rebinding is off.
async fn check_that_server_rebinds(
    client: &Client,
    binding: &Stored,
    scope: &Scope,
) -> Result<(), Error> {
    let tried = request(client, binding, "dry-run", true).await?;
    match Stored::read(binding.binding_api, &tried, scope).rebind_request {
        Some(_) => Ok(()),
        None => Err(refused(Ineligible::TurnedOff)),
    }
}

async fn request(
    client: &Client,
    binding: &Stored,
    arn: &str,
    dry_run: bool,
) -> Result<DynamicObject, ClusterError> {
    let patch = json!({"metadata": {"uid": binding.uid, "annotations": {REBIND_TO: arn}}});
    let params = PatchParams {
        dry_run,
        field_manager: Some(FIELD_MANAGER.to_owned()),
        ..PatchParams::default()
    };
    let api = cluster::bindings(client, binding.binding_api, Some(&binding.namespace));
    call(api.patch(&binding.name, &params, &Patch::Merge(patch))).await
}

async fn is_confirmed() -> io::Result<bool> {
    write!(io::stderr(), "Go on? [y/N] ")?;
    let answer = tokio::task::spawn_blocking(|| io::stdin().lines().next().transpose()).await??;
    if answer.is_none() {
        writeln!(io::stderr())?;
    }
    Ok(answer.is_some_and(|answer| ["y", "yes"].contains(&answer.trim().to_lowercase().as_str())))
}
