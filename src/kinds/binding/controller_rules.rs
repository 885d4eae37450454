//! Predicts, from a binding and its target group, whether the controller's own webhooks would refuse the binding.

use std::sync::LazyLock;

use regex::bytes::Regex;

use super::{Binding, BindingApi, Inferred};
use crate::resources::target_group::Group;
use crate::text::{Quoted, constant_regex};

/// The values that the CRD's `targetGroupProtocol` takes. GENEVE is not among them.
pub const CRD_PROTOCOLS: [&str; 8] = [
    "HTTP", "HTTPS", "TCP", "TLS", "UDP", "TCP_UDP", "QUIC", "TCP_QUIC",
];

static VPC_ID: LazyLock<Regex> =
    LazyLock::new(|| constant_regex("^vpc-([0-9a-f]{8}|[0-9a-f]{17}|[0-9a-f]{32})$"));

/// Says why the controller would refuse to create the binding. `group` is `None` if it was not looked up.
pub fn refusal(binding: &Binding<'_>, group: Option<&Group>) -> Option<String> {
    let value = |field: Inferred| binding.inferred(field).or_else(|| field.of(group?));
    let target_type = value(Inferred::TargetType);
    let holds_instances = target_type == Some("instance");
    let protocol = value(Inferred::Protocol);
    let why = if binding.view.spec.node_selector.is_some() && target_type == Some("ip") {
        "spec.nodeSelector chooses nodes, and the target group has the type \"ip\", which holds pods. Remove \
         spec.nodeSelector."
            .to_owned()
    } else if binding.binding_api == BindingApi::AutoMode {
        return None;
    } else if let Some(other) = target_type.filter(|kind| !["ip", "instance"].contains(kind)) {
        format!(
            "the target group has the type {}. Choose a group of the type \"ip\" or \"instance\".",
            Quoted(other)
        )
    } else if holds_instances && binding.role_arn.is_some() {
        "spec.iamRoleArnToAssume does not work with a target group of the type \"instance\". Choose a group of the \
         type \"ip\"."
            .to_owned()
    } else if let Some(quic @ ("QUIC" | "TCP_QUIC")) = protocol.filter(|_| holds_instances) {
        format!(
            "the protocol {quic} does not work with the target type \"instance\". Choose a group of the type \"ip\"."
        )
    } else if let Some(other) = protocol.filter(|protocol| !CRD_PROTOCOLS.contains(protocol)) {
        format!(
            "the target group has the protocol {}, which the controller's CRD does not allow. Choose another group.",
            Quoted(other)
        )
    } else if let Some(id) = binding
        .inferred(Inferred::VpcId)
        .filter(|id| !VPC_ID.is_match(id.as_bytes()))
    {
        format!(
            "spec.vpcID is {}, which is not the ID of a VPC. Leave the field out.",
            Quoted(id)
        )
    } else {
        contradiction(binding, group?)?
    };
    Some(format!("the controller would refuse this binding: {why}"))
}

/// Describes the first `spec` field that contradicts the target group, and so makes the controller refuse the binding.
/// `targetType` is skipped, because the controller does not compare it with the target group.
fn contradiction(binding: &Binding<'_>, group: &Group) -> Option<String> {
    [Inferred::IpAddressType, Inferred::VpcId, Inferred::Protocol]
        .into_iter()
        .find_map(|field| {
            let (given, actual) = (binding.inferred(field)?, field.of(group)?);
            (given != actual).then(|| {
                format!(
                    "spec.{} is {}, but the target group has {}. Leave the field out.",
                    field.field(),
                    Quoted(given),
                    field.shown(group, actual)
                )
            })
        })
}
