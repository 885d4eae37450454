//! Interprets the API server's answer to a dry run by `arnhook doctor`, to find the step that failed.

use super::check::Check;
use crate::cluster::ClusterError;
use crate::resources::{AwsLocation, ErrorClass};
use crate::verdict::{Cause, Detail};

pub enum Reply {
    /// arnhook reached AWS, and found no such target group or certificate in this account and region.
    NotFound {
        location: AwsLocation,
        /// The error from the Resource Groups Tagging API, which speeds up searches by tags, if that API failed.
        without_hints: Option<String>,
    },
    /// arnhook did not deny the dry run. The string is the refusal by a later webhook or validation, if there was one.
    Passed(Option<String>),
    /// arnhook found the target group, and denied the binding because the group holds another workload's targets.
    Occupied,
    /// arnhook denied the dry run for a reason other than an AWS failure, such as the policy or an unusable group.
    Denied(String),
    Broken(Check),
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
            "give an existing namespace with --namespace",
        ))
    } else {
        Reply::Broken(Check::unreadable("make a dry run", error))
    }
}

/// Classifies a denial from arnhook by its structured status details. The message text is only passed on for display.
fn read_denial(error: &ClusterError, words: &str) -> Reply {
    let detail = |detail: Detail| error.detail(detail.reason());
    if detail(Detail::Cause) == Some(Cause::NotFound.as_str()) {
        let location = AwsLocation {
            region: detail(Detail::Region).unwrap_or_default().to_owned(),
            account: detail(Detail::Account).map(str::to_owned),
            ..AwsLocation::default()
        };
        return Reply::NotFound {
            location,
            without_hints: detail(Detail::TaggingError).map(str::to_owned),
        };
    }
    if detail(Detail::Cause) == Some(Cause::Occupied.as_str()) {
        return Reply::Occupied;
    }
    let (cause, fix) = match detail(Detail::AwsError) {
        None => return Reply::Denied(words.to_owned()),
        Some(class) if class == ErrorClass::Credentials.as_str() => (
            "arnhook has no valid AWS credentials, or cannot reach their source",
            "set the chart's aws.roleArn for IRSA, or make a Pod Identity association, and restart the pods; IRSA needs a route to STS, and Pod Identity needs its agent",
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
            "add the address range that the API server's calls come from to the chart's webhook.callers; see docs/reference/callers.md",
        )
    } else if says(&["sidecar"]) {
        (
            "arnhook's pods have a service mesh's sidecar, which hides the API server's address",
            "turn off sidecar injection for the pods, with the chart's podLabels or podAnnotations",
        )
    } else if says(&["x509", "tls:", "root certificates"]) {
        (
            "untrusted certificate: the webhook configuration's caBundle does not match what arnhook serves",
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
