//! Suggests annotations to replace an object's hard-coded certificate ARNs.

use serde_json::Value;

use super::{Advice, Annotations, Identifier, Trial, try_out};
use crate::kinds::certificates::annotations::{DOMAINS, TAGS};
use crate::kinds::certificates::rules::is_mixed;
use crate::kinds::view::to_json;
use crate::kinds::{Descriptor, Kind};
use crate::resources::certificate::{self, Certificate, Detail};
use crate::resources::{Facts, Tags};
use crate::text::{Quoted, list_items};
use crate::verdict::Stop;

const EXTERNAL_DNS: &str = "external-dns.alpha.kubernetes.io/hostname";

fn held(kind: &'static Descriptor, object: &Value) -> Vec<String> {
    kind.field.arns(&to_json(object))
}

pub fn identifier(kind: &'static Descriptor, object: &Value) -> Option<(Identifier, String)> {
    let arns = held(kind, object);
    (!arns.is_empty() && object["metadata"]["annotations"][DOMAINS].is_null())
        .then(|| (Identifier::Certificates, arns.join(",")))
}

pub fn advise(
    kind: &'static Descriptor,
    object: &Value,
    trial: Trial<'_>,
    facts: &mut Facts,
) -> Result<Advice, Stop> {
    let arns = held(kind, object);
    if is_mixed(kind, &to_json(object)) {
        return Ok(Advice::None(format!(
            "the object's listeners hold different certificates, but {DOMAINS} gives every listener the same ones. Use the same certificates on all listeners, or keep the ARNs."
        )));
    }
    let listener = match (kind.listener)(&to_json(object)) {
        Ok(listener) => listener,
        Err(why) => return Ok(Advice::None(why)),
    };
    let answers: Vec<_> = arns
        .iter()
        .map(|arn| {
            facts
                .certificates_by_arn
                .get(None, (arn.clone(), Detail::Full))
        })
        .collect();
    let mut today = Vec::new();
    for (arn, answer) in arns.iter().zip(answers) {
        let asked = format!("certificate {}", Quoted(arn));
        let Some(found) = answer?.map_err(|failure| Stop::aws(facts, None, &asked, &failure))?
        else {
            let location = facts.locations.get(None, None)?;
            return Ok(Advice::None(format!(
                "ACM in {location} has no {asked}. Have Terraform create or import it there, put its ARN in the manifest, and run this again."
            )));
        };
        if let Some(fault) = found.exclusion(listener, certificate::now()) {
            return Ok(Advice::None(format!(
                "arnhook would not choose {asked}, because {fault}. Replace the certificate first."
            )));
        }
        if let Some(foreign) = found
            .tags
            .as_deref()
            .and_then(|tags| trial.settings.scope.rules_out(tags))
        {
            return Ok(Advice::None(format!(
                "{asked} is another cluster's: it has {foreign}."
            )));
        }
        today.push(found);
    }

    let mut without_value = object.clone();
    kind.field.remove_from(&mut without_value);
    let mut instead = None;
    for (annotations, note) in candidates(&hosts(kind, object), &today, trial) {
        match try_out(
            Kind::WithCertificates(kind),
            without_value.clone(),
            &annotations,
            trial,
            facts,
        )?
        .map(|admitted| held(kind, &admitted))
        {
            Ok(found) if certificate::agree(&arns, &found) => {
                return Ok(Advice::Write { annotations, note });
            }
            Ok(found) => instead = instead.or(Some(found.join(","))),
            Err(_) => {}
        }
    }
    Ok(Advice::None(format!(
        "with the annotation {DOMAINS}, the object would get {} instead of its current certificates. In Terraform, give the current certificates a tag that the others lack, such as tags = {{ use = \"ingress\" }}, and run this again.",
        instead.as_deref().unwrap_or("no certificate")
    )))
}

/// Returns the host names that the object declares, in its spec or in its ExternalDNS annotation.
fn hosts(kind: &'static Descriptor, object: &Value) -> Vec<String> {
    let published = object["metadata"]["annotations"][EXTERNAL_DNS].as_str();
    let mut hosts = kind.hosts_of(&to_json(object)).unwrap_or_default();
    hosts.extend(list_items(published.unwrap_or_default()).map(str::to_ascii_lowercase));
    hosts
}

/// Returns the annotations to try, each with a note: first for the object's hosts, then for all the certificates'
/// names. Both also select by the certificates' shared tags, if any, because a name alone could later match another
/// stack's certificate.
fn candidates(
    hosts: &[String],
    today: &[Certificate],
    trial: Trial<'_>,
) -> Vec<(Annotations, Option<String>)> {
    let domains = |hosts: &[String]| {
        let mut domains: Vec<&str> = Vec::new();
        for certificate in today {
            let covered: Vec<&String> = hosts
                .iter()
                .filter(|host| certificate.covers(host))
                .collect();
            for domain in if covered.is_empty() {
                // The certificate covers no host that the object declares, so ask for all of its names: clients may
                // rely on any of them.
                Vec::from_iter(&certificate.names)
            } else {
                covered
            } {
                if !domains.contains(&domain.as_str()) {
                    domains.push(domain);
                }
            }
        }
        domains.join(", ")
    };
    let mut shared: Tags = today
        .first()
        .and_then(|first| first.tags.as_deref())
        .cloned()
        .unwrap_or_default();
    shared.retain(|key, value| {
        today.iter().all(|certificate| {
            certificate
                .tags
                .as_ref()
                .is_some_and(|tags| tags.get(key) == Some(value))
        })
    });
    let (tags, note) = trial.choose_tags(&shared, None);
    let with_tags = |domains: String| {
        let mut annotations = Annotations::from([(DOMAINS, domains)]);
        annotations.extend(tags.as_ref().map(|tags| (TAGS, tags.to_string())));
        (annotations, note.clone().filter(|_| tags.is_some()))
    };
    let mut candidates = [domains(hosts), domains(&[])].map(with_tags).to_vec();
    candidates.dedup();
    candidates
}
