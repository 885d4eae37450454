//! Dry-run bindings, and what the answer to one says about the path that it took.

use kube::Client;
use kube::api::{DynamicObject, PostParams};
use serde_json::json;

use super::{Check, Findings, installation, references};
use crate::cluster::{self, ClusterError, WEBHOOK, call};
use crate::commands::Error;
use crate::kinds::binding::{BindingApi, annotations};
use crate::resources::{AwsScope, ErrorClass};
use crate::text::Quoted;
use crate::verdict::{Cause, Detail};

pub struct Probe<'a> {
    pub client: &'a Client,
    pub binding_api: BindingApi,
    pub namespace: &'a str,
}

pub enum Reply {
    /// arnhook asked AWS, and there is no such group in this account and region.
    NotFound {
        scope: AwsScope,
        /// Why the tagging API gave no hints, if it gave none.
        without_hints: Option<String>,
    },
    /// arnhook let it through; a later webhook may have refused it.
    Passed(Option<String>),
    /// arnhook refused it for a reason that is about the group.
    Denied(String),
    Broken(Check),
}

impl Probe<'_> {
    pub async fn run(
        &self,
        known_group: Option<&str>,
        findings: &mut Findings,
    ) -> Result<(), Error> {
        // A group that cannot exist: only arnhook, having heard from AWS, answers "not found".
        let absent = format!("arnhook-doctor-{:08x}", fastrand::u32(..));
        let scope = match self.dry_run(&[(annotations::NAME, &absent)]).await {
            Reply::NotFound { scope, .. } => scope,
            other => return findings.add(self.unexpected(other)),
        };
        findings.add(Check::Ok(format!(
            "a dry-run {} binding reaches arnhook, and AWS in {scope}",
            self.binding_api.group()
        )))?;
        findings.add(match self.dry_run(&[(annotations::TAGS, &format!("arnhook-doctor={absent}"))]).await {
            Reply::NotFound { without_hints: None, .. } => Check::Ok("lookups by tags work".to_owned()),
            Reply::NotFound { without_hints: Some(why), .. } => Check::failed(
                format!("lookups by tags work, but are slow to start and to see a retag: {why}"),
                "no IAM permission for the tagging API, or no route to it",
                "attach the policy in deploy/opentofu/iam-policy.json to arnhook's role, and check the VPC endpoints",
            ),
            other => self.unexpected(other),
        })?;
        findings.add(self.region(&scope).await)?;
        let Some(name) = known_group else {
            return Ok(());
        };
        let reply = self.dry_run(&[(annotations::NAME, name)]).await;
        let is_found = matches!(reply, Reply::Passed(_));
        findings.add(match reply {
            Reply::Passed(None) => Check::Ok(format!("a binding for {} is admitted", Quoted(name))),
            Reply::Passed(Some(refusal)) => Check::Ok(format!(
                "arnhook finds {}. A later step refused the dry run, as is expected if the group is already bound: {refusal}",
                Quoted(name)
            )),
            Reply::NotFound { scope, .. } => Check::failed(
                format!("arnhook does not find {} in {scope}", Quoted(name)),
                "wrong region or account",
                "set the chart's aws.region, and check which account arnhook's role is in",
            ),
            Reply::Denied(message) => Check::failed(
                message,
                "the group or the policy, not the installation",
                "try another group or namespace",
            ),
            Reply::Broken(check) => check,
        })?;
        if is_found && self.binding_api == BindingApi::Upstream {
            let reply = self
                .dry_run(&[(annotations::NAME, name), (annotations::ALLOW_FROM, "all")])
                .await;
            findings.add(references::security_groups(self.client, reply).await)?;
        }
        Ok(())
    }

    async fn region(&self, scope: &AwsScope) -> Check {
        match installation::region(self.client, self.binding_api).await {
            Some((region, evidence)) if scope.region == region => {
                Check::Ok(format!("{evidence} in {region} too"))
            }
            Some((region, evidence)) => Check::failed(
                format!("arnhook looks in {scope}, but {evidence} in {region}"),
                "wrong region",
                format!("set the chart's aws.region (AWS_REGION) to {region}"),
            ),
            None => Check::Note(
                "no node or binding shows the cluster's region; --target-group NAME proves it"
                    .to_owned(),
            ),
        }
    }

    fn unexpected(&self, reply: Reply) -> Check {
        match reply {
            Reply::Broken(check) => check,
            Reply::Denied(message) => Check::failed(
                message,
                "arnhook is of another release than this doctor",
                "use the same release",
            ),
            Reply::NotFound { scope, .. } => Check::Note(format!("nothing was found in {scope}")),
            Reply::Passed(later) => Check::failed(
                format!(
                    "a dry-run binding was not resolved by arnhook: {}",
                    later.as_deref().unwrap_or("it was admitted as it was")
                ),
                format!(
                    "the registration leaves out namespace {} or this kind, or another webhook goes first",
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

pub fn read_refusal(error: &ClusterError, webhook: &str) -> Reply {
    let message = error.to_string();
    if let Some((_, denial)) = message.split_once(&format!("\"{webhook}\" denied the request: ")) {
        read_denial(error, denial)
    } else if message.contains(&format!("failed calling webhook \"{webhook}\"")) {
        Reply::Broken(read_failed_call(&message))
    } else if message.contains("webhook") || error.code() == Some(422) {
        Reply::Passed(Some(message))
    } else if error.code() == Some(404) {
        Reply::Broken(Check::failed(
            message,
            "the namespace does not exist",
            "name one that does with --namespace",
        ))
    } else {
        Reply::Broken(Check::unreadable("make a dry-run binding", error))
    }
}

/// Goes by the denial's details, and only shows its words.
fn read_denial(error: &ClusterError, words: &str) -> Reply {
    let detail = |detail: Detail| error.detail(detail.reason());
    if detail(Detail::Cause) == Some(Cause::NotFound.as_str()) {
        let scope = AwsScope {
            region: detail(Detail::Region).unwrap_or_default().to_owned(),
            account: detail(Detail::Account).map(str::to_owned),
            identity: None,
        };
        return Reply::NotFound {
            scope,
            without_hints: detail(Detail::TaggingError).map(str::to_owned),
        };
    }
    let (cause, fix) = match detail(Detail::AwsError) {
        None => return Reply::Denied(words.to_owned()),
        Some(class) if class == ErrorClass::Credentials.as_str() => (
            "arnhook has no valid AWS credentials, or cannot reach their source",
            "set the chart's aws.roleArn for IRSA, or make a Pod Identity association, and restart the pods; IRSA needs a route to STS, and Pod Identity its agent",
        ),
        Some(class) if class == ErrorClass::Permission.as_str() => (
            "no IAM permission (if the identity is the node's role, IRSA or Pod Identity is not in effect)",
            "attach the policy in deploy/opentofu/iam-policy.json to arnhook's role",
        ),
        Some(_) => (
            "AWS is throttling, or arnhook cannot reach it (a misspelt region looks the same)",
            "run doctor again; then check aws.region, the proxy, VPC endpoints and the pods' egress",
        ),
    };
    Reply::Broken(Check::failed(words, cause, fix))
}

fn read_failed_call(message: &str) -> Check {
    let says = |words: &[&str]| words.iter().any(|word| message.contains(word));
    let (cause, fix) = if says(&["webhook.callers"]) {
        (
            "the network hides the API server's address from the pods, as an overlay, a tunnel or a proxy does",
            "add the range that its calls come from to the chart's webhook.callers; see docs/reference/callers.md",
        )
    } else if says(&["x509", "tls:", "root certificates"]) {
        (
            "untrusted certificate: the registration's caBundle does not match what arnhook serves",
            "with managed certificates, read arnhook's log for why it cannot publish its CA; otherwise fix \
             certificates.caBundle or the cert-manager Certificate, which must name <service>.<namespace>.svc",
        )
    } else if says(&["no endpoints available", "not found"]) {
        (
            "no arnhook pod is ready, or its Service is gone",
            "look at the pods, their logs and their /readyz",
        )
    } else {
        (
            "the port is closed to the control plane, or nothing listens on it",
            "allow the cluster's security group to reach the nodes on the chart's port (8443), check NetworkPolicies, \
             and with an overlay network set hostNetwork",
        )
    };
    Check::failed(message, cause, fix)
}
