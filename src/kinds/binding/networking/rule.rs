//! Reads and writes the only form of `spec.networking` that arnhook produces: one ingress rule from security groups.

use std::collections::BTreeSet;

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::ports::{self, Port, PortId, Protocol};

/// The largest `spec.networking` that is parsed. It is far more than the rules of one security group need.
const MAX_BYTES: usize = 64 << 10;

/// A `spec.networking` with a single ingress rule, whose sources are all security groups.
#[derive(Clone, Debug)]
pub struct Rule {
    /// The IDs of the source security groups, sorted.
    pub security_groups: Vec<String>,
    pub ports: Vec<Port>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Networking {
    ingress: [IngressRule; 1],
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct IngressRule {
    from: Vec<Peer>,
    ports: Option<Vec<RulePort>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Peer {
    security_group: SecurityGroup,
}

#[derive(Deserialize)]
struct SecurityGroup {
    #[serde(rename = "groupID")]
    group_id: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RulePort {
    port: Option<Value>,
    protocol: Option<String>,
}

impl Rule {
    /// Parses `spec.networking`. Returns `None` unless it is a single ingress rule from security groups only.
    pub fn read(json: &str) -> Option<Self> {
        let Networking { ingress: [rule] } = parse(json)?;
        let ids: BTreeSet<String> = rule
            .from
            .into_iter()
            .map(|peer| peer.security_group.group_id)
            .collect();
        // A `ports` entry without a port opens every port, but an empty `ports` list opens none.
        let ports = rule.ports.into_iter().flatten();
        let ports = ports.map(read_port).collect::<Option<_>>()?;
        (!ids.is_empty()).then(|| Self {
            security_groups: ids.into_iter().collect(),
            ports,
        })
    }

    pub fn allows_the_same(&self, other: &Self) -> bool {
        self.security_groups == other.security_groups && self.opens(&other.ports)
    }

    /// Whether the rule opens exactly `ports`, in any order.
    pub fn opens(&self, ports: &[Port]) -> bool {
        BTreeSet::from_iter(&self.ports) == BTreeSet::from_iter(ports)
    }

    pub fn to_json(&self) -> Value {
        let peer = |id: &String| json!({"securityGroup": {"groupID": id}});
        let port = |Port { id, protocol }: &Port| match id {
            PortId::All => json!({"protocol": protocol.as_str()}),
            PortId::Number(number) => json!({"port": number, "protocol": protocol.as_str()}),
            PortId::Name(name) => json!({"port": name, "protocol": protocol.as_str()}),
        };
        let from: Vec<Value> = self.security_groups.iter().map(peer).collect();
        let ports: Vec<Value> = self.ports.iter().map(port).collect();
        json!({"ingress": [{"from": from, "ports": ports}]})
    }

    pub fn in_words(&self) -> String {
        crate::text::shorten(
            &format!(
                "{} to {}",
                self.security_groups.join(", "),
                ports::in_words(&self.ports)
            ),
            400,
        )
        .escape_debug()
        .to_string()
    }
}

fn read_port(RulePort { port, protocol }: RulePort) -> Option<Port> {
    let id = match port {
        None => PortId::All,
        Some(Value::String(name)) => PortId::Name(name),
        Some(number) => PortId::Number(number.as_u64()?.try_into().ok()?),
    };
    Some(Port {
        id,
        protocol: Protocol::parse(protocol.as_deref().unwrap_or("TCP"))?,
    })
}

pub fn parse<T: serde::de::DeserializeOwned>(json: &str) -> Option<T> {
    serde_json::from_str(Some(json).filter(|json| json.len() <= MAX_BYTES)?).ok()
}

/// Returns the JSON of `spec.networking`, or `None` if it has no rule, as after a server-side apply removed the list.
pub fn unless_empty(networking: &RawValue) -> Option<&str> {
    let empty = [json!({}), json!({"ingress": []}), json!({"ingress": null})];
    let is_empty = parse::<Value>(networking.get()).is_some_and(|value| empty.contains(&value));
    (!is_empty).then(|| networking.get())
}

/// Returns the first `groupID` in any rule of `spec.networking` that is not a valid security group ID.
pub fn bad_group_id(json: &str) -> Option<String> {
    let is_id = |text: &str| {
        text.strip_prefix("sg-").is_some_and(|rest| {
            !rest.is_empty()
                && rest
                    .bytes()
                    .all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
        })
    };
    group_ids(json).into_iter().find(|id| !is_id(id))
}

pub fn group_ids(json: &str) -> Vec<String> {
    let networking: Value = parse(json).unwrap_or_default();
    let rules = networking["ingress"].as_array().into_iter().flatten();
    let peers = rules.filter_map(|rule| rule["from"].as_array()).flatten();
    peers
        .filter_map(|peer| peer["securityGroup"]["groupID"].as_str())
        .map(str::to_owned)
        .collect()
}
