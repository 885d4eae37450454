//! Describes the certificates that almost fit a domain, for the denial when no certificate can be used for it.

use super::{Catalog, CertificateSearch};
use crate::resources::{TagSelector, Tags};
use crate::text::{Quoted, edit_distance};

const MAX_CLOSEST: usize = 3;
const MAX_EDITS: usize = 2;

pub fn closest(domain: &str, search: &CertificateSearch, catalog: Catalog<'_>) -> Vec<String> {
    let Catalog {
        certificates, now, ..
    } = catalog;
    let tags = search.query.tags.as_ref();
    let covering = certificates
        .iter()
        .filter(|certificate| certificate.cover(domain).is_some())
        .filter_map(|certificate| {
            let other_tags = || Some(other_tags(tags?, certificate.tags.as_deref()?));
            let known_tags = certificate
                .tags
                .as_ref()
                .or(certificate.hinted_tags.as_ref());
            let foreign = || Some(format!("it has {}", search.scope.rules_out(known_tags?)?));
            let why = certificate
                .exclusion(search.listener, now)
                .map(str::to_owned)
                .or_else(foreign)
                .or_else(other_tags)?;
            Some(format!("{} covers it, but {why}.", certificate.shown()))
        });
    let usable = || {
        certificates.iter().filter(|certificate| {
            certificate.exclusion(search.listener, now).is_none()
                && certificate.cover(domain).is_none()
        })
    };
    let near = |why: fn(&str, &str) -> Option<&'static str>| {
        usable().filter_map(move |certificate| {
            let (name, why) = certificate
                .names
                .iter()
                .find_map(|name| Some((name, why(name, domain)?)))?;
            Some(format!(
                "{} is for {}{why}.",
                certificate.shown(),
                Quoted(name)
            ))
        })
    };
    let mut closest: Vec<String> = covering
        .chain(near(wildcard_out_of_reach))
        .take(MAX_CLOSEST)
        .collect();
    if closest.is_empty() {
        closest.extend(near(misspelling).take(MAX_CLOSEST));
    }
    closest
}

fn other_tags(wanted: &TagSelector, actual: &Tags) -> String {
    let differences = wanted
        .tags()
        .iter()
        .filter_map(|(key, value)| match actual.get(key) {
            Some(actual) if actual == value => None,
            Some(actual) => Some(format!("{} is {}", Quoted(key), Quoted(actual))),
            None => Some(format!("{} is not set", Quoted(key))),
        });
    let differences: Vec<String> = differences.take(MAX_CLOSEST).collect();
    format!("it has other tags: {}", differences.join(", "))
}

fn wildcard_out_of_reach(name: &str, domain: &str) -> Option<&'static str> {
    match domain.strip_suffix(name.strip_prefix("*.")?)? {
        "" => Some(", and a wildcard does not cover the apex"),
        labels => labels
            .ends_with('.')
            .then_some(", and a wildcard covers only one label"),
    }
}

fn misspelling(name: &str, domain: &str) -> Option<&'static str> {
    let is_near =
        name.len().abs_diff(domain.len()) <= MAX_EDITS && edit_distance(name, domain) <= MAX_EDITS;
    is_near.then_some("")
}
