//! Checks that a binding's Service can supply targets for its target group. The controller admits most bindings whose
//! Service cannot.

use serde::Deserialize;
use serde_json::Value;

use super::Binding;
use super::annotations::ALLOW_FROM;
use super::networking::{self, Port, PortId, Rule};
use crate::text::Quoted;
use crate::verdict::Concern;

/// The start of the API server's default range for node ports.
const FIRST_NODE_PORT: u16 = 30000;

/// The fields of a Service's `spec` that are compared with a binding.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ServiceSpec {
    r#type: Option<String>,
    ports: Vec<ServicePort>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ServicePort {
    name: Option<String>,
    port: u16,
    target_port: Option<PortRef>,
    node_port: Option<u16>,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(untagged)]
enum PortRef {
    Number(u16),
    Name(String),
}

impl ServiceSpec {
    /// Parses a Service's `spec`. Returns `None` if it is malformed, in which case the API server would refuse it too.
    pub fn read(spec: &Value) -> Option<Self> {
        Self::deserialize(spec).ok()
    }
}

/// The ports that a binding expects its Service to have.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Demand {
    port: Option<PortRef>,
    /// The ports that the binding's security group rule opens.
    opens: Option<Vec<Port>>,
}

impl Demand {
    pub fn of(binding: &Binding<'_>) -> Self {
        let service_ref = binding.view.spec.service_ref.get();
        let side = networking::side(binding);
        Self {
            port: service_ref.and_then(|service| serde_json::from_str(service.port?.get()).ok()),
            opens: match side.query {
                Some(ports) => ports.ok(),
                None => side.value.and_then(Rule::read).map(|rule| rule.ports),
            },
        }
    }

    /// Returns why a target group of `target_type` would get no traffic through the Service `name`, if it would not.
    pub fn misfit(
        &self,
        name: &str,
        service: &ServiceSpec,
        target_type: Option<&str>,
    ) -> Option<(Concern, String)> {
        let name = Quoted(name);
        let service_type = service
            .r#type
            .as_deref()
            .filter(|text| !text.is_empty())
            .unwrap_or("ClusterIP");
        if target_type == Some("instance") && !["NodePort", "LoadBalancer"].contains(&service_type)
        {
            let text = format!(
                "the target group has the type \"instance\", but Service {name} is of the type {}, and has no node port to register. \
                 Make it a NodePort, or use a group of the type \"ip\"",
                Quoted(service_type)
            );
            return Some((Concern::ServiceType, text));
        }
        let wanted = self.port.as_ref()?;
        let is_wanted = |port: &&ServicePort| match wanted {
            PortRef::Number(number) => port.port == *number,
            PortRef::Name(name) => port.name.as_ref() == Some(name),
        };
        let Some(port) = service.ports.iter().find(is_wanted) else {
            let meant = service
                .ports
                .iter()
                .find(|port| port.target_port.as_ref() == Some(wanted));
            let advice = meant.map_or("Give one of the Service's own ports".to_owned(), |port| {
                format!(
                    "That is the pods' port; give the Service's own, {}",
                    port.port
                )
            });
            let text = format!(
                "spec.serviceRef.port is {wanted}, and Service {name} has no such port. {advice}"
            );
            return Some((Concern::ServicePort, text));
        };
        let opens = self.opens.as_ref().filter(|opens| !opens.is_empty())?;
        let reaches = |opened: &Port| match target_type {
            Some("instance") => port.reaches_nodes(&opened.id),
            Some(_) => port.reaches_pods(&opened.id),
            None => {
                port.reaches_pods(&opened.id)
                    || (service_type != "ClusterIP" && port.reaches_nodes(&opened.id))
            }
        };
        let needed = match (target_type, port.node_port) {
            (Some("instance"), Some(number)) => format!("the node port, {number}"),
            (Some("instance"), None) => "the node port".to_owned(),
            _ => format!("the pods' port, {}", port.on_pods()),
        };
        let text = format!(
            "the security group rule leaves out the port that the load balancer sends to, which for Service {name} is {needed}. \
             Add that port to {ALLOW_FROM} or spec.networking"
        );
        (!opens.iter().any(reaches)).then_some((Concern::RulePort, text))
    }
}

impl ServicePort {
    fn on_pods(&self) -> PortRef {
        self.target_port
            .clone()
            .unwrap_or(PortRef::Number(self.port))
    }

    /// Whether the `opened` port may be the pods' port. A name may match any number, as only the pods define it.
    fn reaches_pods(&self, opened: &PortId) -> bool {
        match (opened, self.on_pods()) {
            (PortId::Number(number), PortRef::Number(needed)) => *number == needed,
            (PortId::Name(name), PortRef::Name(needed)) => *name == needed,
            _ => true,
        }
    }

    fn reaches_nodes(&self, opened: &PortId) -> bool {
        match (opened, self.node_port) {
            (PortId::Number(number), Some(needed)) => *number == needed,
            (PortId::Number(number), None) => *number >= FIRST_NODE_PORT,
            _ => true,
        }
    }
}

impl std::fmt::Display for PortRef {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Number(number) => write!(f, "{number}"),
            Self::Name(name) => write!(f, "{}", Quoted(name)),
        }
    }
}
