//! ACM certificates as a Terraform plan describes them.

use std::collections::HashSet;
use std::time::UNIX_EPOCH;

use super::attributes::Attribute;
use super::resource::{Action, Resource, ResourceType};
use super::tags::PlannedTags;
use crate::resources::certificate::{
    self, Catalog, Certificate, CertificateError, CertificateResult, CertificateSearch, Detail,
    Key, Origin, Progress, Read, UnlistedNames,
};
use crate::resources::{AwsError, Facts, Pending, Role};

#[derive(Default)]
pub struct PlannedCertificates {
    /// The certificates that the plan creates or changes, as they will be after the apply.
    pub changed: Vec<Certificate>,
    pub unchanged: Vec<Certificate>,
    /// The certificates that the plan changes or deletes, as they are before the apply.
    pub former: Vec<Former>,
    /// The certificates that the plan knows too little about to choose or exclude, each with the reason. An empty list
    /// of domain names means that the names are unknown, so the certificate may cover any domain.
    pub uncertain: Vec<(Certificate, String)>,
}

pub struct Former {
    pub certificate: Certificate,
    pub action: Action,
    pub is_elsewhere: bool,
}

impl PlannedCertificates {
    pub fn read(resources: &[Resource]) -> Self {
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
                Some(None) => validated.extend(validation.refers_to.iter().cloned()),
                None => {}
            }
        }
        let mut planned = Self::default();
        for resource in resources
            .iter()
            .filter(|resource| resource.resource_type == ResourceType::Certificate)
        {
            let address = &resource.address;
            if let (Some(before), Some(tags)) = (&resource.before, resource.tags_before())
                && resource.is_changed()
            {
                let certificate = read(address, before, &tags);
                planned.former.push(Former {
                    certificate,
                    action: resource.action,
                    is_elsewhere: resource.was_elsewhere,
                });
            }
            let (Some(after), Some(tags)) = (&resource.after, resource.tags_after()) else {
                continue;
            };
            let mut certificate = read(address, after, &tags);
            // When a certificate is reimported, the plan still shows the old certificate's domain names, so drop them.
            if is_imported_again(resource) {
                certificate.names.clear();
            }
            // Count the certificate as issued if an `aws_acm_certificate_validation` makes the apply wait for that, or
            // if it is a new imported or private certificate, which needs no validation.
            if validated.contains(&certificate.arn)
                || (resource.is_created() && certificate.origin != Origin::Amazon)
            {
                "ISSUED".clone_into(&mut certificate.status);
            }
            let others = after.get("subject_alternative_names");
            let has_unknown_names = certificate.names.is_empty()
                || others.is_unknown()
                || others.items().iter().any(Attribute::is_unknown)
                || (resource.may_lack_names && resource.is_created() && others.items().len() <= 1);
            let names = if has_unknown_names {
                Vec::new()
            } else {
                certificate.names.clone()
            };
            let doubt = if has_unknown_names {
                Some("its domains")
            } else if certificate.status.is_empty() {
                Some(
                    "whether ACM will have issued it, because arnhook found no aws_acm_certificate_validation for it",
                )
            } else if resource.has_unknown_region() {
                certificate.status.clear();
                Some("its region")
            } else {
                tags.all().is_none().then_some("its tags")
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
            if resource.is_changed() {
                &mut planned.changed
            } else {
                &mut planned.unchanged
            }
            .push(certificate);
        }
        planned
    }

    /// Returns the certificates that `search` finds once the plan is applied. Returns `Pending` if AWS must first
    /// answer the questions that were added to `live`.
    pub fn find(
        &self,
        role: Option<&Role>,
        search: &CertificateSearch,
        live: &mut Facts,
    ) -> Result<CertificateResult, Pending> {
        let chosen = if self.changed.is_empty() && self.former.is_empty() {
            live.certificates.get(role, search.clone())?
        } else {
            self.choose_on_top_of_acm(role, search, live)?
        };
        Ok(self.amend(search, chosen))
    }

    fn choose_on_top_of_acm(
        &self,
        role: Option<&Role>,
        search: &CertificateSearch,
        live: &mut Facts,
    ) -> Result<CertificateResult, Pending> {
        let failed = |failure: AwsError| Ok(Err(CertificateError::Failed(failure)));
        let listing = match live.certificate_listing.get(role, ())? {
            Ok(listing) => listing,
            Err(failure) => return failed(failure),
        };
        let former: HashSet<&String> = self
            .former
            .iter()
            .map(|former| &former.certificate.arn)
            .collect();
        let kept = listing
            .certificates
            .iter()
            .filter(|listed| !former.contains(&listed.arn));
        // A certificate that already exists in ACM keeps its ARN, so showing the ARN reveals no secret from the plan.
        let shown = |changed: &Certificate| Certificate {
            planned: changed
                .planned
                .clone()
                .filter(|_| !former.contains(&changed.arn)),
            ..changed.clone()
        };
        let mut certificates: Vec<Certificate> = kept
            .cloned()
            .chain(self.changed.iter().map(shown))
            .collect();
        let mut already_read = HashSet::new();
        loop {
            let catalog = Catalog {
                certificates: &certificates,
                exclusions_failure: listing.exclusions_failure.as_ref(),
                now: certificate::now(),
            };
            let reads = match certificate::choose(search, catalog) {
                Progress::Done(result) => return Ok(result),
                Progress::Needs(reads) => reads,
            };
            let arn_of = |read: Read| match read {
                Read::Names(position) | Read::Tags(position) | Read::HintedTags(position) => {
                    certificates[position].arn.clone()
                }
                Read::Unlisted(arn) => arn,
            };
            let arns: Vec<String> = reads
                .into_iter()
                .map(arn_of)
                .filter(|arn| already_read.insert(arn.clone()))
                .collect();
            if arns.is_empty() {
                return failed(AwsError::Unchecked(
                    "a certificate changed in ACM while arnhook was reading it; run the check again".to_owned(),
                ));
            }
            // Request all the certificates before using any answer, so that the lookups are batched.
            let ask = |arn: &String| {
                live.certificates_by_arn
                    .get(role, (arn.clone(), Detail::Full))
            };
            let answers: Vec<_> = arns.iter().map(ask).collect();
            for (arn, answer) in arns.iter().zip(answers) {
                certificates.retain(|certificate| certificate.arn != *arn);
                match answer? {
                    Ok(read) => certificates.extend(read),
                    Err(failure) => return failed(failure),
                }
            }
        }
    }

    /// Corrects a certificate lookup's result with what the plan knows. If AWS was not called, chooses from the plan's
    /// certificates alone. Turns "not covered" into "unchecked" if a certificate might still cover the domain.
    fn amend(&self, search: &CertificateSearch, live: CertificateResult) -> CertificateResult {
        let is_offline = matches!(live, Err(CertificateError::Failed(AwsError::Unchecked(_))));
        let now = certificate::now();
        let choose = || {
            let certificates = &[&self.unchanged[..], &self.changed].concat();
            certificate::choose(
                search,
                Catalog {
                    certificates,
                    exclusions_failure: None,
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
        let was_candidate = |former: &Former| {
            let certificate = &former.certificate;
            let has_tags = certificate.tags.iter().all(|tags| search.admits(tags));
            has_tags
                && former.action.deletes()
                && !former.is_elsewhere
                && certificate.covers(domain)
                && certificate.exclusion(search.listener, now).is_none()
        };
        match self
            .uncertain
            .iter()
            .find(|(certificate, _)| certificate.names.is_empty() || certificate.covers(domain))
        {
            Some((_, why)) => unchecked(why),
            None if is_offline && !self.former.iter().any(was_candidate) => {
                unchecked("the plan has no matching certificate, and AWS was not asked")
            }
            None => result,
        }
    }
}

fn is_imported_again(resource: &Resource) -> bool {
    let [before, after] = [&resource.before, &resource.after]
        .map(|side| side.as_ref().map(|side| side.get("certificate_body")));
    resource.action == Action::Update
        && after.is_some_and(|body| {
            body.is_unknown()
                || (body.as_text().is_some_and(|text| !text.is_empty()) && after != before)
        })
}

fn read(address: &str, attributes: &Attribute, tags: &PlannedTags) -> Certificate {
    let alternative = attributes
        .get("subject_alternative_names")
        .items()
        .iter()
        .filter_map(Attribute::as_text);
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
    let is_set = |key: &str| attributes.text(key).is_some() || attributes.get(key).is_unknown();
    Certificate {
        arn: attributes.text("arn").unwrap_or(address).to_owned(),
        planned: Some(address.into()),
        domain_name: names.first().cloned().unwrap_or_default(),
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
        tags: Some(tags.known.clone()),
        hinted_tags: None,
        excluding_tag: None,
    }
}
