//! Parses and checks the list of ports in the annotation `arnhook.dev/allow-from-load-balancer`.

use std::fmt;

use crate::resources::target_group::Group;
use crate::text::{Quoted, is_unrendered, list_items, shorten, unrendered};

const MAX_PORTS: usize = 60;
/// The longest port name that Kubernetes allows.
const MAX_NAME_BYTES: usize = 15;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Port {
    pub id: PortId,
    pub protocol: Protocol,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum PortId {
    All,
    Number(u16),
    Name(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Protocol {
    Tcp,
    Udp,
}

impl Protocol {
    pub fn parse(text: &str) -> Option<Self> {
        [Self::Tcp, Self::Udp]
            .into_iter()
            .find(|protocol| protocol.as_str().eq_ignore_ascii_case(text))
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Tcp => "TCP",
            Self::Udp => "UDP",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum PortError {
    #[error("it is empty; give ports, as in 8080, metrics, 53/UDP, or the word all")]
    Empty,
    #[error("{0}")]
    Unrendered(&'static str),
    #[error("the port {} is not between 1 and 65535", Quoted(.0))]
    OutOfRange(String),
    #[error("{} has a protocol other than TCP or UDP", Quoted(.0))]
    Protocol(String),
    #[error("{} is neither a number nor the name of a port; a range cannot be given", Quoted(.0))]
    NotAPort(String),
    #[error("{} is not a port; the value says which ports to open, so write all for every TCP port, or leave the annotation out", Quoted(.0))]
    Boolean(String),
    #[error(
        "it has more than {MAX_PORTS} ports, which is AWS's quota of rules for a security group"
    )]
    TooMany,
}

/// Parses a list of ports such as `8080, 53/UDP`. Keeps the user's order, and drops duplicates.
pub fn parse(text: &str) -> Result<Vec<Port>, PortError> {
    if is_unrendered(text) {
        return Err(PortError::Unrendered(unrendered(text)));
    }
    let joined = text.split('/').map(str::trim).collect::<Vec<_>>().join("/");
    let mut ports = Vec::new();
    for item in list_items(&joined) {
        let port = parse_one(item)?;
        if !ports.contains(&port) {
            ports.push(port);
        }
        if ports.len() > MAX_PORTS {
            return Err(PortError::TooMany);
        }
    }
    if ports.is_empty() {
        Err(PortError::Empty)
    } else {
        Ok(ports)
    }
}

fn parse_one(item: &str) -> Result<Port, PortError> {
    let shown = || shorten(item, 64);
    let (id, protocol) = item.split_once('/').unwrap_or((item, "TCP"));
    let protocol = Protocol::parse(protocol).ok_or_else(|| PortError::Protocol(shown()))?;
    let id = id.to_ascii_lowercase();
    let digits = id.strip_prefix('-').unwrap_or(&id);
    let id = match id.as_str() {
        "all" => PortId::All,
        "true" | "false" => return Err(PortError::Boolean(shown())),
        _ if !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit()) => {
            let number = id.parse().ok().filter(|number| *number > 0);
            PortId::Number(number.ok_or_else(|| PortError::OutOfRange(shown()))?)
        }
        _ if is_port_name(&id) => PortId::Name(id),
        _ => return Err(PortError::NotAPort(shown())),
    };
    Ok(Port { id, protocol })
}

fn is_port_name(name: &str) -> bool {
    let is_word =
        |word: &str| !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_alphanumeric());
    name.len() <= MAX_NAME_BYTES
        && name.split('-').all(is_word)
        && name.bytes().any(|byte| byte.is_ascii_alphabetic())
}

pub fn in_words(ports: &[Port]) -> String {
    if ports.is_empty() {
        return "no port".to_owned();
    }
    let ports: Vec<String> = ports.iter().map(Port::to_string).collect();
    ports.join(", ")
}

/// Describes the target group's traffic that `ports` would not let in, if any, and which port to add.
pub fn blocked_traffic(ports: &[Port], group: &Group) -> Option<String> {
    let over = |protocol: Protocol| ports.iter().filter(move |port| port.protocol == protocol);
    let may_be_one_port = |tcp: &Port, udp: &Port| match (&tcp.id, &udp.id) {
        (PortId::Number(tcp), PortId::Number(udp)) => tcp == udp,
        // Assume that a named port may be the same number as the other port, because a Service names its TCP and UDP
        // ports differently even when they share a number.
        _ => true,
    };
    let has_both =
        || over(Protocol::Tcp).any(|tcp| over(Protocol::Udp).any(|udp| may_be_one_port(tcp, udp)));
    let protocol = group.protocol.as_deref().unwrap_or_default();
    let example = &ports.first()?.id;
    let advice = match protocol {
        "UDP" | "QUIC" if over(Protocol::Udp).next().is_none() => {
            Some(format!("over UDP, as in {example}/UDP"))
        }
        "TCP_UDP" | "TCP_QUIC" if !has_both() => Some(format!(
            "over both TCP and UDP, as in {example}, {example}/UDP"
        )),
        "HTTP" | "HTTPS" | "TCP" | "TLS" if over(Protocol::Tcp).next().is_none() => {
            Some(format!("over TCP, as in {example}"))
        }
        _ => None,
    };
    let control_port = group
        .target_control_port
        .filter(|port| !may_allow_tcp(ports, Some(*port)));
    advice
        .map(|advice| format!("its protocol is {protocol}. Open its port {advice}"))
        .or(control_port.map(|port| {
            format!("its load balancer also needs the target control port. Add {port}")
        }))
}

/// Whether `ports` may let TCP through to `port`. A named port, or a `port` of `None`, could have any number.
pub fn may_allow_tcp(ports: &[Port], port: Option<u16>) -> bool {
    let mut over_tcp = ports.iter().filter(|open| open.protocol == Protocol::Tcp);
    over_tcp.any(|open| match (&open.id, port) {
        (PortId::Number(open), Some(port)) => *open == port,
        _ => true,
    })
}

impl fmt::Display for PortId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::All => f.write_str("all"),
            Self::Number(number) => write!(f, "{number}"),
            Self::Name(name) => f.write_str(name),
        }
    }
}

/// Formats a port as it is written in the annotation, such as `8080` or `53/UDP`.
impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.id.fmt(f)?;
        f.write_str(if self.protocol == Protocol::Udp {
            "/UDP"
        } else {
            ""
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn case_spaces_newlines_and_a_trailing_dot_or_comma_make_no_difference() {
        for text in [
            "8080,metrics,53/UDP,all",
            " 8080/tcp,\r\nMetrics\n53 / udp, 8080, ALL.",
            "8080 metrics 53/Udp all,",
        ] {
            let ports: Vec<String> = parse(text).unwrap().iter().map(Port::to_string).collect();
            assert_eq!(ports, ["8080", "metrics", "53/UDP", "all"], "{text}");
        }
    }

    #[test]
    fn a_bad_list_says_what_is_wrong() {
        let many: String = (1..=61).map(|port| format!("{port},")).collect();
        for (text, words) in [
            ("", "it is empty"),
            ("{{ .Values.port }}", "unrendered template"),
            ("80, 0", r#"the port "0" is not between"#),
            ("70000", r#"the port "70000" is not between"#),
            ("-1", "is not between"),
            ("53/SCTP", "other than TCP or UDP"),
            ("8000-8080", "a range cannot be given"),
            ("sg-0123456789abcdef0", "neither a number nor the name"),
            ("true", "write all"),
            (&many, "more than 60"),
        ] {
            let message = parse(text).unwrap_err().to_string();
            assert!(message.contains(words), "{text}: {message}");
        }
    }
}
