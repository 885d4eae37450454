//! Parses the name of a Kubernetes object on the command line.

use crate::kinds::binding::KIND;
use crate::kinds::{DESCRIPTORS, Kind};

/// An object's name as a command takes it: `NAME`, `NAMESPACE/NAME` (as in alerts), `Kind/NAME` (as `arnhook status`
/// prints it), or `Kind/NAMESPACE/NAME`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ObjectName {
    pub kind: Option<&'static str>,
    pub namespace: Option<String>,
    pub name: String,
}

impl ObjectName {
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        let mut parts: Vec<&str> = text.trim().split('/').collect();
        // A kind cannot be mistaken for a namespace, because a namespace's name never has a capital letter.
        let mut kinds = DESCRIPTORS.into_iter().map(|kind| kind.name).chain([KIND]);
        let kind = kinds.find(|kind| parts.len() > 1 && parts.first() == Some(kind));
        parts.drain(..usize::from(kind.is_some()));
        let is_name = |part: &&str| {
            !part.is_empty()
                && part
                    .bytes()
                    .all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'.'))
        };
        let (namespace, name) = match parts[..] {
            _ if !parts.iter().all(is_name) => None,
            [name] => Some((None, name)),
            [namespace, name] => Some((Some(namespace), name)),
            _ => None,
        }
        .ok_or("it must be NAME, NAMESPACE/NAME or a kind and a name, such as Ingress/web")?;
        Ok(Self {
            kind,
            namespace: namespace.map(str::to_owned),
            name: name.to_owned(),
        })
    }

    pub fn may_be(&self, kind: Kind) -> bool {
        self.kind.is_none_or(|name| name == kind.name())
            && (kind.is_namespaced() || self.namespace.is_none())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_capital_letter_tells_a_kind_from_a_namespace() {
        for (text, expected) in [
            ("web", Some((None, None, "web"))),
            ("ingress/web", Some((None, Some("ingress"), "web"))),
            ("Ingress/web.v2", Some((Some("Ingress"), None, "web.v2"))),
            (
                "Service/shop/web",
                Some((Some("Service"), Some("shop"), "web")),
            ),
            ("Pod/web", None),
            ("a/b/c", None),
            ("shop/", None),
            ("web,metadata.namespace=x", None),
        ] {
            let parsed = ObjectName::parse(text).ok();
            let parts = parsed
                .as_ref()
                .map(|name| (name.kind, name.namespace.as_deref(), name.name.as_str()));
            assert_eq!(parts, expected, "{text}");
        }
    }
}
