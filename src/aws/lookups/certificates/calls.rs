//! The AWS calls that list and describe ACM certificates and read their tags.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use aws_sdk_acm as acm;
use aws_sdk_acm::primitives::DateTime;
use aws_sdk_acm::types::{
    CertificateDetail, CertificateKeyPairOrigin, CertificateSummary, CertificateType, Filters,
    KeyAlgorithm,
};

use super::Certificates;
use crate::aws::lookups::cursor::Cursor;
use crate::aws::lookups::tagging::Filter;
use crate::aws::rate_limit::budget::Priority;
use crate::aws::sdk::action::Action;
use crate::resources::certificate::{Certificate, EXCLUDING_TAGS, Key, Origin, UnlistedNames};
use crate::resources::{AwsError, Tags};

const LIST_CERTIFICATES: Action = Action::new("acm:ListCertificates", &[]);
pub const DESCRIBE_CERTIFICATE: Action =
    Action::new("acm:DescribeCertificate", &["ResourceNotFoundException"]);
const LIST_TAGS: Action = Action::new("acm:ListTagsForCertificate", &["ResourceNotFoundException"]);

const CERTIFICATES_PER_PAGE: i32 = 1000;

impl Certificates {
    async fn list_page(
        &self,
        cursor: &mut Cursor,
        priority: Priority,
    ) -> Result<Vec<Certificate>, AwsError> {
        // By default, `ListCertificates` leaves out most key types and some key origins, so ask for all of them.
        let key_types = KeyAlgorithm::values().iter().map(|&value| value.into());
        let includes = Filters::builder()
            .set_key_types(Some(key_types.collect()))
            .build();
        let send = |acm: &acm::Client| {
            let origins = CertificateKeyPairOrigin::values()
                .iter()
                .map(|&value| value.into());
            acm.list_certificates()
                .includes(includes.clone())
                .set_certificate_key_pair_origins(Some(origins.collect()))
                .max_items(CERTIFICATES_PER_PAGE)
                .set_next_token(cursor.marker())
                .send()
        };
        let output = self
            .listings
            .call_patiently(LIST_CERTIFICATES, priority, send)
            .await?
            .ok_or(LIST_CERTIFICATES.garbled())?;
        cursor.advance(LIST_CERTIFICATES, output.next_token)?;
        let summaries = output.certificate_summary_list;
        summaries
            .and_then(|summaries| summaries.into_iter().map(read_summary).collect())
            .ok_or(LIST_CERTIFICATES.garbled())
    }

    /// Returns the ARNs and tags of the certificates that match `filter`, according to the tagging API.
    pub(super) async fn tagged(
        &self,
        filter: &Filter<'_>,
        priority: Priority,
    ) -> Result<Vec<(String, Tags)>, AwsError> {
        let mut cursor = Cursor::default();
        let mut all = Vec::new();
        while !cursor.is_done() {
            all.extend(
                self.tagging
                    .page("acm:certificate", filter, &mut cursor, priority)
                    .await?,
            );
        }
        Ok(all)
    }

    /// Returns the ARNs of the certificates that a tag such as `arnhook.dev/retired` excludes, each with the reason.
    /// It uses the tagging API, because ACM would need one call per certificate.
    pub(super) async fn exclusions(
        &self,
        priority: Priority,
    ) -> Result<HashMap<String, &'static str>, AwsError> {
        let with = async |(key, why): (&'static str, &'static str)| {
            let tagged = self
                .tagged(&Filter::from([(key, BTreeSet::new())]), priority)
                .await?;
            Ok::<_, AwsError>(tagged.into_iter().map(move |(arn, _)| (arn, why)))
        };
        let [retired, controllers] = EXCLUDING_TAGS;
        let (retired, controllers) = tokio::try_join!(with(retired), with(controllers))?;
        Ok(controllers.chain(retired).collect())
    }

    /// Returns the certificate with all its domain names, or `None` if it does not exist.
    pub(super) async fn describe(
        &self,
        arn: &str,
        priority: Priority,
    ) -> Result<Option<Certificate>, AwsError> {
        let send = |acm: &acm::Client| acm.describe_certificate().certificate_arn(arn).send();
        let Some(output) = self
            .reads
            .call_patiently(DESCRIBE_CERTIFICATE, priority, send)
            .await?
        else {
            return Ok(None);
        };
        let read = |detail: CertificateDetail| {
            let summary = CertificateSummary::builder()
                .certificate_arn(arn)
                .set_domain_name(detail.domain_name)
                .set_subject_alternative_name_summaries(Some(
                    detail.subject_alternative_names.unwrap_or_default(),
                ))
                .set_status(detail.status)
                .set_type(detail.r#type)
                .set_key_algorithm(detail.key_algorithm)
                .set_certificate_key_pair_origin(detail.certificate_key_pair_origin)
                .set_managed_by(detail.managed_by)
                .set_created_at(detail.created_at)
                .set_imported_at(detail.imported_at)
                .set_not_before(detail.not_before)
                .set_not_after(detail.not_after);
            read_summary(summary.build())
        };
        output
            .certificate
            .and_then(read)
            .ok_or(DESCRIBE_CERTIFICATE.garbled())
            .map(Some)
    }

    /// Lists all certificates, and returns them with the number of pages read.
    pub(super) async fn list(
        &self,
        priority: Priority,
    ) -> Result<(Vec<Certificate>, u32), AwsError> {
        let mut cursor = Cursor::default();
        let mut certificates = Vec::new();
        let mut pages = 0;
        while !cursor.is_done() {
            certificates.extend(self.list_page(&mut cursor, priority).await?);
            pages += 1;
        }
        Ok((certificates, pages))
    }

    pub(super) async fn tags(&self, arn: &str, priority: Priority) -> Result<Arc<Tags>, AwsError> {
        let send = |acm: &acm::Client| acm.list_tags_for_certificate().certificate_arn(arn).send();
        let output = self.reads.call_patiently(LIST_TAGS, priority, send).await?;
        let output = output.ok_or(LIST_TAGS.did_not_find())?;
        let tags = output.tags.into_iter().flatten();
        Ok(Arc::new(
            tags.map(|tag| (tag.key, tag.value.unwrap_or_default()))
                .collect(),
        ))
    }
}

fn read_summary(summary: CertificateSummary) -> Option<Certificate> {
    let millis = |time: Option<DateTime>| time?.to_millis().ok();
    let is_cut_off = summary.has_additional_subject_alternative_names == Some(true)
        || summary.subject_alternative_name_summaries.is_none();
    let unfit = match (&summary.certificate_key_pair_origin, &summary.managed_by) {
        (Some(CertificateKeyPairOrigin::Acme), _) => {
            Some("it was issued through ACME, so ACM does not hold its key")
        }
        (_, Some(_)) => Some("another AWS service manages it for its own use"),
        _ => None,
    };
    Some(Certificate {
        planned: None,
        arn: summary.certificate_arn?,
        domain_name: summary
            .domain_name
            .as_deref()
            .unwrap_or_default()
            .to_ascii_lowercase(),
        // If ACM's summary omits the subject alternative names, record no domain names, because clients accept the
        // common name only if the certificate really has no alternative names.
        names: summary
            .subject_alternative_name_summaries
            .map(|names| read_names(summary.domain_name, Some(names)))
            .unwrap_or_default(),
        unlisted_names: if is_cut_off {
            UnlistedNames::Unknown
        } else {
            UnlistedNames::None
        },
        status: summary.status?.as_str().to_owned(),
        origin: match summary.r#type {
            Some(CertificateType::AmazonIssued) => Origin::Amazon,
            Some(CertificateType::Imported) => Origin::Imported,
            _ => Origin::Private,
        },
        key: summary
            .key_algorithm
            .map_or(Key::Ec, |algorithm| Key::of(algorithm.as_str())),
        unfit,
        made_at: millis(summary.imported_at.or(summary.created_at)).unwrap_or_default(),
        not_before: millis(summary.not_before),
        not_after: millis(summary.not_after),
        tags: None,
        hinted_tags: None,
        excluding_tag: None,
    })
}

/// Returns the domain names that a certificate covers.
/// TLS clients ignore the common name if there are subject alternative names.
fn read_names(common: Option<String>, alternative: Option<Vec<String>>) -> Vec<String> {
    let mut names = alternative.unwrap_or_default();
    if names.is_empty() {
        names.extend(common);
    }
    names
        .iter_mut()
        .for_each(|name| name.make_ascii_lowercase());
    names
}
