//! Reads and writes the certificates on a LoadBalancerConfiguration's listeners.

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::annotations::DOMAINS;
use super::literal::Literal;
use crate::kinds::view::object::View;
use crate::kinds::view::{Field, List, MAX_ITEMS};
use crate::resources::certificate::Listener;
use crate::verdict::Verdict;

pub const FIELD: &str = "spec.listenerConfigurations[*].defaultCertificate";

pub const LISTENERS: &str = "listenerConfigurations";

const DEFAULT: &str = "defaultCertificate";

const OTHERS: &str = "certificates";

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound = "'de: 'a")]
struct Spec<'a> {
    listener_configurations: List<'a, Entry<'a>>,
}

impl<'a> Spec<'a> {
    fn of(object: &View<'a>) -> Self {
        Field::read(object.spec.unwrap_or(RawValue::NULL)).or_default()
    }

    /// Returns the HTTPS and TLS entries of `listenerConfigurations`, each with its index in the list.
    fn secure(&self) -> impl Iterator<Item = (usize, Listener, &Entry<'a>)> {
        let entries = self.listener_configurations.enumerate();
        entries.filter_map(|(index, entry)| {
            Some((index, protocol(entry.protocol_port.text())?, entry))
        })
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound = "'de: 'a")]
struct Entry<'a> {
    protocol_port: Field<'a, String>,
    default_certificate: Field<'a, String>,
    certificates: List<'a, String>,
}

fn protocol(protocol_port: Option<&str>) -> Option<Listener> {
    match protocol_port?.split_once(':')? {
        ("HTTPS", _) => Some(Listener::Https),
        ("TLS", _) => Some(Listener::Tls),
        _ => None,
    }
}

/// Returns the listener type that every certificate must suit: `Tls` if the object has a TLS listener, and otherwise
/// `Https`. `Tls` wins because all listeners get the same certificates, and an HTTPS listener accepts every certificate
/// that a TLS listener accepts.
pub fn strictest_listener(object: &RawValue) -> Result<Listener, String> {
    let spec = Spec::of(&View::read(object));
    if spec.listener_configurations.is_too_long()
        || spec
            .secure()
            .any(|(.., entry)| entry.certificates.is_too_long())
    {
        return Err(format!(
            "spec.{LISTENERS} has more than {MAX_ITEMS} entries, or an entry has more than {MAX_ITEMS} certificates, which is arnhook's limit. Remove some."
        ));
    }
    // The error does not advise adding a listener entry, because an entry in a GatewayClass's configuration would
    // replace the Gateway's whole entry for that listener, including its mutual TLS settings.
    let listeners = spec.secure().map(|(_, listener, _)| listener);
    listeners.max_by_key(|listener| *listener == Listener::Tls).ok_or_else(|| {
        format!(
            "spec.{LISTENERS} has no HTTPS: or TLS: entry (protocolPort must be in capitals), so arnhook has nowhere to put the certificate for {DOMAINS}. \
             Annotate the LoadBalancerConfiguration that has the listener instead."
        )
    })
}

pub fn held(object: &View<'_>) -> Vec<String> {
    let of_entry = |entry: &Entry<'_>| {
        let default = entry.default_certificate.get().into_iter();
        Literal::join(default.chain(entry.certificates.iter()))
    };
    Spec::of(object)
        .secure()
        .map(|(.., entry)| of_entry(entry))
        .collect()
}

pub fn set(object: &View<'_>, arns: &[&str], verdict: &mut Verdict) {
    let Some((default, others)) = arns.split_first() else {
        return;
    };
    for (index, _, entry) in Spec::of(object).secure() {
        let index = index.to_string();
        let path = |key: &'static str| ["spec", LISTENERS, &index, key];
        verdict.set(&path(DEFAULT), *default);
        if !others.is_empty() {
            verdict.set(&path(OTHERS), others);
        } else if entry.certificates.iter().next().is_some() {
            verdict.remove(&path(OTHERS));
        }
    }
}

pub fn remove_from(object: &mut Value) {
    let list = object.pointer_mut(&format!("/spec/{LISTENERS}"));
    for entry in list.and_then(Value::as_array_mut).into_iter().flatten() {
        if protocol(entry["protocolPort"].as_str()).is_some() {
            json_patch::merge(entry, &serde_json::json!({DEFAULT: null, OTHERS: null}));
        }
    }
}
