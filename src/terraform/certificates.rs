//! Certificates as a plan has them.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::UNIX_EPOCH;

use serde_json::Value;

use super::attributes::{Attributes, is_unknown};
use super::configuration::Configuration;
use super::file::{Resource, ResourceType};
use crate::resources::AwsError;
use crate::resources::certificate::{
    self, Catalog, Certificate, CertificateChanges, CertificateError, CertificateResult,
    CertificateSearch, Key, Origin, Progress, UnlistedNames,
};

#[derive(Default)]
pub struct PlannedCertificates {
    pub changes: CertificateChanges,
    unchanged: Vec<Certificate>,
    deleted: Vec<Certificate>,
    /// Those that may or may not be candidates, each with the reason. One with no names may cover anything.
    uncertain: Vec<(Certificate, String)>,
}

impl PlannedCertificates {
    pub fn read(resources: &[Resource], configuration: &Configuration) -> Self {
        let mut validated = HashSet::new();
        for validation in resources
            .iter()
            .filter(|resource| resource.resource_type == ResourceType::CertificateValidation)
        {
            match validation
                .after
                .as_ref()
                .map(|after| after.text("certificate_arn"))
            {
                Some(Some(arn)) => drop(validated.insert(arn.to_owned())),
                Some(None) => {
                    validated.extend(configuration.referred_to(validation, &["certificate_arn"]))
                }
                None => {}
            }
        }
        let mut planned = Self::default();
        for resource in resources
            .iter()
            .filter(|resource| resource.resource_type == ResourceType::Certificate)
        {
            let address = &resource.address;
            if let Some(before) = resource.before.as_ref().filter(|_| resource.is_changed) {
                let before = read(address, before);
                planned.changes.removed.insert(before.arn.clone());
                planned
                    .deleted
                    .extend(resource.is_deleted.then_some(before));
            }
            let Some(after) = &resource.after else {
                continue;
            };
            let mut certificate = read(address, after);
            // A validation resource makes the apply wait until ACM has issued it.
            if validated.contains(&certificate.arn)
                || (resource.is_created && certificate.origin != Origin::Amazon)
            {
                "ISSUED".clone_into(&mut certificate.status);
            }
            let others = after.get("subject_alternative_names");
            let has_unknown_names = certificate.names.is_empty()
                || is_unknown(others)
                || others
                    .as_array()
                    .is_some_and(|names| names.iter().any(is_unknown));
            let names = if has_unknown_names {
                Vec::new()
            } else {
                certificate.names.clone()
            };
            let doubt = if has_unknown_names {
                Some("its domains")
            } else if certificate.status.is_empty() {
                Some(
                    "whether ACM will have issued it, as no aws_acm_certificate_validation is seen to wait for that",
                )
            } else {
                (!after.tags().are_known()).then_some("its tags")
            };
            planned.uncertain.extend(doubt.map(|doubt| {
                (
                    Certificate {
                        names,
                        ..certificate.clone()
                    },
                    format!("the plan has {address}, but does not know {doubt}"),
                )
            }));
            if resource.is_changed {
                &mut planned.changes.added
            } else {
                &mut planned.unchanged
            }
            .push(certificate);
        }
        planned
    }

    /// `live` is AWS's answer with [`Self::changes`] assumed.
    pub fn amend(&self, search: &CertificateSearch, live: CertificateResult) -> CertificateResult {
        let is_offline = matches!(live, Err(CertificateError::Failed(AwsError::Unchecked(_))));
        let now = certificate::now();
        let choose = || {
            let certificates = &[&self.unchanged[..], &self.changes.added].concat();
            certificate::choose(
                search,
                Catalog {
                    certificates,
                    marks_failure: None,
                    now,
                },
            )
        };
        let result = match is_offline.then(choose) {
            Some(Progress::Done(result)) => result,
            _ => live,
        };
        let Err(CertificateError::NotCovered { domain, .. }) = &result else {
            return result;
        };
        let unchecked = |why: &str| {
            Err(CertificateError::Failed(AwsError::Unchecked(
                why.to_owned(),
            )))
        };
        let was_candidate = |certificate: &Certificate| {
            let has_tags = certificate.tags.iter().all(|tags| search.admits(tags));
            has_tags
                && certificate.covers(domain)
                && certificate.exclusion(search.listener, now).is_none()
        };
        match self
            .uncertain
            .iter()
            .find(|(certificate, _)| certificate.names.is_empty() || certificate.covers(domain))
        {
            Some((_, why)) => unchecked(why),
            None if is_offline && !self.deleted.iter().any(was_candidate) => {
                unchecked("the plan has none that fits, and AWS was not asked")
            }
            None => result,
        }
    }

    pub fn arns(&self) -> impl Iterator<Item = &str> {
        self.unchanged
            .iter()
            .chain(&self.changes.added)
            .chain(&self.deleted)
            .map(|certificate| certificate.arn.as_str())
    }
}

/// A new one has its address for an ARN.
fn read(address: &str, attributes: &Attributes) -> Certificate {
    let alternative = attributes
        .get("subject_alternative_names")
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(Value::as_str);
    let names: Vec<String> = attributes
        .text("domain_name")
        .into_iter()
        .chain(alternative)
        .map(|name| name.trim_end_matches('.').to_ascii_lowercase())
        .collect();
    let time = |key: &str| {
        let since_1970 = humantime::parse_rfc3339(attributes.text(key)?)
            .ok()?
            .duration_since(UNIX_EPOCH)
            .ok()?;
        i64::try_from(since_1970.as_millis()).ok()
    };
    let is_set = |key: &str| attributes.text(key).is_some() || attributes.is_unknown(key);
    Certificate {
        arn: attributes.text("arn").unwrap_or(address).to_owned(),
        first_name: names.first().cloned().unwrap_or_default(),
        names,
        unlisted_names: UnlistedNames::None,
        status: attributes.text("status").unwrap_or_default().to_owned(),
        origin: match (
            is_set("certificate_body"),
            is_set("certificate_authority_arn"),
        ) {
            (true, _) => Origin::Imported,
            (_, true) => Origin::Private,
            _ => Origin::Amazon,
        },
        key: attributes.text("key_algorithm").map_or(Key::Rsa, Key::of),
        unfit: None,
        made_at: time("not_before").unwrap_or(i64::MAX),
        not_before: time("not_before"),
        not_after: time("not_after"),
        tags: Some(Arc::new(attributes.tags().known)),
        hinted_tags: None,
        mark: None,
    }
}
