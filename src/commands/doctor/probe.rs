//! Tests an installation of arnhook by creating TargetGroupBindings as dry runs.

use kube::Client;
use kube::api::{DynamicObject, PostParams};
use serde_json::json;

use super::check::Check;
use super::reply::{Reply, read_refusal};
use super::{Findings, installation, references};
use crate::cluster::{self, WEBHOOK, call};
use crate::commands::outcome::Error;
use crate::kinds::binding::{BindingApi, annotations};
use crate::resources::AwsLocation;
use crate::text::Quoted;

pub struct Probe<'a> {
    pub client: &'a Client,
    pub binding_api: BindingApi,
    pub namespace: &'a str,
}

impl Probe<'_> {
    pub async fn run(
        &self,
        known_group: Option<&str>,
        findings: &mut Findings,
    ) -> Result<(), Error> {
        // Ask for a target group that does not exist. A "not found" denial proves that arnhook reached AWS.
        let absent = format!("arnhook-doctor-{:08x}", fastrand::u32(..));
        let location = match self.dry_run(&[(annotations::NAME, &absent)]).await {
            Reply::NotFound { location, .. } => location,
            other => return findings.add(self.unexpected(other)),
        };
        findings.add(Check::Ok(format!(
            "a dry-run {} binding reaches arnhook, and AWS in {location}",
            self.binding_api.group()
        )))?;
        findings.add(match self.dry_run(&[(annotations::TAGS, &format!("arnhook-doctor={absent}"))]).await {
            Reply::NotFound { without_hints: None, .. } => Check::Ok("lookups by tags work".to_owned()),
            Reply::NotFound { without_hints: Some(why), .. } => Check::failed(
                format!("lookups by tags work, but are slow to start and to notice changed tags: {why}"),
                "no IAM permission for the tagging API, or no route to it",
                "attach the policy in deploy/opentofu/iam-policy.json to arnhook's role, and check the VPC endpoints",
            ),
            other => self.unexpected(other),
        })?;
        findings.add(self.region(&location).await)?;
        let Some(name) = known_group else {
            return Ok(());
        };
        let reply = self.dry_run(&[(annotations::NAME, name)]).await;
        let is_found = matches!(reply, Reply::Passed(_) | Reply::Occupied);
        findings.add(match reply {
            Reply::Passed(None) => Check::Ok(format!("a binding for {} is admitted", Quoted(name))),
            Reply::Passed(Some(refusal)) => Check::Ok(format!(
                "arnhook finds {}. A later step refused the dry run, as is expected if the group is already bound: {refusal}",
                Quoted(name)
            )),
            Reply::Occupied => Check::Ok(format!(
                "arnhook finds {}, and rightly denied the test binding, as the group has another workload's targets",
                Quoted(name)
            )),
            Reply::NotFound { location, .. } => Check::failed(
                format!("arnhook does not find {} in {location}", Quoted(name)),
                "wrong region or account",
                "set the chart's aws.region, and check which account arnhook's role is in",
            ),
            Reply::Denied(message) => Check::failed(
                message,
                "the problem is with the target group or the policy, not with the installation",
                "try another target group or namespace",
            ),
            Reply::Broken(check) => check,
        })?;
        if is_found && self.binding_api == BindingApi::Controller {
            let reply = self
                .dry_run(&[(annotations::NAME, name), (annotations::ALLOW_FROM, "all")])
                .await;
            findings.add(references::security_groups(self.client, reply).await)?;
        }
        Ok(())
    }

    async fn region(&self, location: &AwsLocation) -> Check {
        match installation::region(self.client, self.binding_api).await {
            Some((region, evidence)) if location.region == region => {
                Check::Ok(format!("{evidence} in {region} too"))
            }
            Some((region, evidence)) => Check::failed(
                format!("arnhook looks in {location}, but {evidence} in {region}"),
                "wrong region",
                format!("set the chart's aws.region (AWS_REGION) to {region}"),
            ),
            None => Check::Note(
                "no node or binding shows the cluster's region; to check arnhook's region, give --target-group NAME"
                    .to_owned(),
            ),
        }
    }

    fn unexpected(&self, reply: Reply) -> Check {
        match reply {
            Reply::Broken(check) => check,
            Reply::Denied(message) => Check::failed(
                message,
                "the arnhook in the cluster and this command are different releases",
                "run doctor from the release that is installed in the cluster",
            ),
            Reply::Occupied => Check::Note(
                "the test is inconclusive, because a target group has the random tag that doctor searched for"
                    .to_owned(),
            ),
            Reply::NotFound { location, .. } => {
                Check::Note(format!("nothing was found in {location}"))
            }
            Reply::Passed(later) => Check::failed(
                format!(
                    "a dry-run binding was not resolved by arnhook: {}",
                    later.as_deref().unwrap_or("it was admitted unchanged")
                ),
                format!(
                    "arnhook's webhook configuration leaves out namespace {} or this kind, or another webhook runs first",
                    self.namespace
                ),
                "check the chart's namespaceSelector, or try another namespace with --namespace",
            ),
        }
    }

    async fn dry_run(&self, annotations: &[(&str, &str)]) -> Reply {
        let mut binding = DynamicObject::new(
            "arnhook-doctor",
            &cluster::binding_resource(self.binding_api),
        );
        binding.metadata.annotations = Some(
            annotations
                .iter()
                .map(|&(key, value)| (key.into(), value.into()))
                .collect(),
        );
        binding.data = json!({"spec": {"serviceRef": {"name": "arnhook-doctor", "port": 80}}});
        // To test a security group rule, set `multiClusterTargetGroup`. Otherwise the webhook could deny the binding
        // because of the group's existing targets, before it reads any security group.
        if annotations
            .iter()
            .any(|(key, _)| *key == annotations::ALLOW_FROM)
        {
            binding.data["spec"]["multiClusterTargetGroup"] = true.into();
        }
        let api = cluster::bindings(self.client, self.binding_api, Some(self.namespace));
        match call(api.create(
            &PostParams {
                dry_run: true,
                field_manager: None,
            },
            &binding,
        ))
        .await
        {
            Ok(_) => Reply::Passed(None),
            Err(error) => read_refusal(&error, WEBHOOK),
        }
    }
}
