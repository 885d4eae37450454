//! Implements `arnhook doctor`, which tests each step of admitting a binding and reports the step that fails.

mod check;
mod installation;
mod policy;
mod probe;
mod references;
mod reply;

use serde_json::{Value, json};

use self::check::Check;
use super::outcome::{Error, Exit};
use super::output::{print_json, print_styled};
use super::survey::Server;
use super::table::{BAD, DOUBTFUL, GOOD, paint, plain};
use crate::cli::{DoctorArgs, GlobalArgs, ReportOutput};
use crate::cluster;

/// Collects the results of `doctor`. Text output is printed after each check, because a dry run can take ten seconds.
struct Findings {
    output: ReportOutput,
    failures: usize,
    as_json: Vec<Value>,
}

impl Findings {
    fn add(&mut self, check: Check) -> Result<(), Error> {
        self.failures += usize::from(matches!(check, Check::Failed { .. }));
        if let ReportOutput::Json = self.output {
            let (result, message, cause, fix) = match check {
                Check::Ok(text) => ("ok", text, None, None),
                Check::Note(text) => ("note", text, None, None),
                Check::Failed { found, cause, fix } => ("failed", found, Some(cause), Some(fix)),
            };
            self.as_json
                .push(json!({"result": result, "message": message, "cause": cause, "fix": fix}));
            return Ok(());
        }
        print_styled(&match check {
            Check::Ok(text) => format!("{}    {}\n", paint(GOOD, "ok"), plain(&text)),
            Check::Note(text) => format!("{}  {}\n", paint(DOUBTFUL, "note"), plain(&text)),
            Check::Failed { found, cause, fix } => {
                let [found, cause, fix] = [found, cause, fix].map(|text| plain(&text));
                format!(
                    "{}  {found}\n      likely cause: {cause}\n      fix: {fix}\n",
                    paint(BAD, "FAIL")
                )
            }
        })
    }
}

pub async fn run(global: &GlobalArgs, args: DoctorArgs) -> Result<Exit, Error> {
    let client = cluster::connect(&global.cluster()).await?;
    let mut findings = Findings {
        output: args.output,
        failures: 0,
        as_json: Vec::new(),
    };
    findings.add(installation::version(&client).await)?;
    if findings.failures == 0 {
        let (binding_apis, checks) = installation::crds(&client).await;
        checks
            .into_iter()
            .try_for_each(|check| findings.add(check))?;
        let (is_registered, check) = installation::registration(&client).await;
        findings.add(check)?;
        let server = Server::read(&client, None, None).await;
        findings.add(installation::scope(&server))?;
        installation::rebinds(&client, &server.namespace)
            .await
            .into_iter()
            .try_for_each(|check| findings.add(check))?;
        let namespace = global
            .namespace
            .as_deref()
            .unwrap_or(client.default_namespace());
        let earlier_failures = findings.failures;
        for binding_api in binding_apis.into_iter().filter(|_| is_registered) {
            let probe = probe::Probe {
                client: &client,
                binding_api,
                namespace,
            };
            probe
                .run(args.target_group.as_deref(), &mut findings)
                .await?;
        }
        // Skip the certificate dry run if the binding dry run failed, because it would fail for the same reason.
        if is_registered && findings.failures == earlier_failures {
            for check in references::certificates(&client, namespace).await {
                findings.add(check)?;
            }
        }
        for check in policy::loads(&client, &server).await {
            findings.add(check)?;
        }
    }
    if let ReportOutput::Json = args.output {
        print_json(&json!({"checks": findings.as_json}))?;
    }
    Ok(if findings.failures == 0 {
        Exit::Passed
    } else {
        Exit::Failed
    })
}
