//! Implements `arnhook resolve`, which prints the ARN that the webhook would fill in for a name, tags or domains.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::{Instant, timeout};

use super::outcome::{Error, Exit};
use super::output::{print, print_json, tell, warn};
use super::progress::while_asking;
use super::survey::Server;
use super::table::plain;
use crate::aws::{Asker, Aws};
use crate::cli::{GlobalArgs, ReportOutput, ResolveArgs};
use crate::cluster;
use crate::kinds::binding::{BindingApi, annotations};
use crate::kinds::view::to_json;
use crate::kinds::{INGRESS, Kind, Origin, Phase, Request, Settings, certificates};
use crate::policy::User;
use crate::resources::{Facts, Scope};
use crate::settle::{Live, settle};

/// How long `resolve` waits to read arnhook's settings from the cluster. It is short, as `resolve` works without them.
const CLUSTER_WAIT: Duration = Duration::from_secs(5);

pub async fn run(global: &GlobalArgs, args: ResolveArgs) -> Result<Exit, Error> {
    let (scope, own_namespace) = surroundings(global, &args).await?;
    let namespace = global.namespace.as_ref().unwrap_or(&own_namespace);
    let aws = Aws::load(&global.aws(), args.budget.rate_limit(), Arc::default()).await?;
    let (kind, object) = object(&args);
    let request = Request {
        origin: Origin::Manifest,
        object: &to_json(&object),
        stored: None,
        group: None,
        namespace,
        user: User::nobody(),
        policy: None,
        settings: &Settings {
            scope,
            ..Settings::default()
        },
    };
    let asker = Asker {
        namespace,
        deadline: Instant::now() + args.timeout,
        admission: None,
    };
    let rules = |facts: &mut Facts| kind.verdict(Phase::Mutate, &request, facts);
    let Ok(verdict) = while_asking(
        aws.metrics(),
        settle(&mut Facts::default(), &mut Live { aws: &aws, asker }, rules),
    )
    .await;

    let denial = verdict.denial();
    let (result, exit) = match denial {
        None => ("pass", Exit::Passed),
        Some(denial) if denial.is_about_aws() => ("unknown", Exit::CouldNotTell),
        Some(_) => ("denied", Exit::Failed),
    };
    if let ReportOutput::Json = args.output {
        print_json(&json!({
            "result": result, "selector": verdict.selector, "arn": verdict.arn,
            "cause": denial.map(|denial| denial.cause().as_str()), "message": denial.map(|denial| denial.message()),
            "warnings": verdict.warnings(), "warningCodes": verdict.concerns(),
        }))?;
        return Ok(exit);
    }
    verdict.warnings().iter().for_each(|warning| warn(warning));
    // Print only the ARN on standard output, so that a script can capture it.
    match denial {
        Some(denial) => tell(&format!("{result}: {}", denial.message())),
        None => print(&(plain(verdict.arn.as_deref().unwrap_or_default()) + "\n"))?,
    }
    Ok(exit)
}

/// Returns arnhook's scope (the tags that identify this cluster) and the kubeconfig's namespace, or else defaults.
async fn surroundings(global: &GlobalArgs, args: &ResolveArgs) -> Result<(Scope, String), Error> {
    let access = global.cluster();
    let client = match cluster::connect(&access).await {
        Err(_) if access.kubeconfig.is_none() && access.context.is_none() => {
            return Ok((args.scope.clone().unwrap_or_default(), "default".to_owned()));
        }
        connected => connected?,
    };
    let namespace = client.default_namespace().to_owned();
    if let Some(given) = &args.scope {
        return Ok((given.clone(), namespace));
    }
    let server = timeout(
        CLUSTER_WAIT,
        Server::read(&client, args.install_namespace.as_deref(), None),
    )
    .await;
    let (scope, error) = match server {
        Ok(server) => (
            server.scope,
            server.scope_error.map(|error| error.to_string()),
        ),
        Err(_elapsed) => (
            Scope::default(),
            Some("the cluster did not answer".to_owned()),
        ),
    };
    if let Some(error) = error {
        warn(&format!(
            "arnhook's scope could not be read, so none is applied; if it has one, give --scope. The cause: {error}"
        ));
    }
    Ok((scope, namespace))
}

/// Builds the smallest binding or Ingress that makes the webhook look up the name, tags or domains in `args`.
fn object(args: &ResolveArgs) -> (Kind, Value) {
    let mut object = json!({"metadata": {"name": "resolve"}, "spec": {}});
    let (kind, changes) = match &args.domains {
        Some(domains) => (
            Kind::WithCertificates(&INGRESS),
            json!({"metadata": {"annotations": {certificates::DOMAINS: domains, certificates::TAGS: args.tags}}}),
        ),
        None => (
            Kind::Binding(BindingApi::Controller),
            json!({
                "metadata": {"annotations": {annotations::NAME: args.name, annotations::TAGS: args.tags}},
                "spec": {"iamRoleArnToAssume": args.role_arn.as_ref().map(|role| role.arn())},
            }),
        ),
    };
    // A JSON merge patch omits null values, so flags that were not given add no annotation or field.
    json_patch::merge(&mut object, &changes);
    (kind, object)
}
