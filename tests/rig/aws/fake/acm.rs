//! ACM with the traps that moto hides: the default filters, paging, cut-off name lists, and its low rates.

use std::collections::BTreeMap;
use std::time::Instant;

use serde_json::{Value, json};

use super::api::Answer;
use super::{FakeAws, State};
use crate::rig::{ACCOUNT, REGION, merged};

const NAMES_IN_A_SUMMARY: usize = 100;
const YEAR_2100: u64 = 4_102_444_800;

#[derive(Clone, Debug)]
pub struct Certificate {
    pub arn: String,
    pub names: Vec<String>,
    pub status: &'static str,
    pub kind: &'static str,
    pub key: &'static str,
    pub key_origin: &'static str,
    pub created_at: u64,
    pub not_after: u64,
    pub tags: BTreeMap<String, String>,
}

/// Tokens, and when they were counted.
pub struct Bucket(f64, Instant);

impl Bucket {
    pub fn full() -> Self {
        Self(f64::MAX, Instant::now())
    }

    pub fn take(&mut self, rate: f64, size: f64) -> bool {
        *self = Self(
            (self.0 + self.1.elapsed().as_secs_f64() * rate).min(size),
            Instant::now(),
        );
        (self.0 >= 1.0).then(|| self.0 -= 1.0).is_some()
    }
}

impl FakeAws {
    /// Has Amazon issue an RSA certificate that is newer than all before it, and returns its ARN.
    pub fn add_certificate(&self, names: &str) -> String {
        self.add_certificate_with(names, |_| {})
    }

    pub fn add_certificate_with(
        &self,
        names: &str,
        change: impl FnOnce(&mut Certificate),
    ) -> String {
        let mut state = self.state();
        state.serial += 1;
        let arn = format!(
            "arn:aws:acm:{REGION}:{ACCOUNT}:certificate/00000000-0000-4000-8000-{:012x}",
            state.serial
        );
        let mut certificate = Certificate {
            arn: arn.clone(),
            names: names.split(',').map(String::from).collect(),
            status: "ISSUED",
            kind: "AMAZON_ISSUED",
            key: "RSA_2048",
            key_origin: "AWS_MANAGED",
            created_at: 1_700_000_000 + state.serial,
            not_after: YEAR_2100,
            tags: BTreeMap::new(),
        };
        change(&mut certificate);
        state.certificates.push(certificate);
        arn
    }

    pub fn delete_certificate(&self, arn: &str) {
        self.state()
            .certificates
            .retain(|certificate| certificate.arn != arn);
    }

    pub fn tag_certificate(&self, arn: &str, key: &str, value: &str) {
        let mut state = self.state();
        let certificate = state
            .certificates
            .iter_mut()
            .find(|certificate| certificate.arn == arn);
        certificate.unwrap().tags.insert(key.into(), value.into());
    }

    /// Turns on the rates that AWS documents for ACM, each in a bucket of one second.
    pub fn limit_acm(&self) {
        self.state().acm_buckets = Some([Bucket::full(), Bucket::full(), Bucket::full()]);
    }

    pub fn count_acm(&self) -> usize {
        self.state()
            .calls
            .iter()
            .filter(|call| call.action.contains("Certificate"))
            .count()
    }
}

impl State {
    pub(super) fn take_acm_token(&mut self, action: &str) -> bool {
        match &mut self.acm_buckets {
            None => true,
            Some([listings, ..]) if action == "ListCertificates" => listings.take(8.0, 8.0),
            Some([_, describes, _]) if action == "DescribeCertificate" => {
                describes.take(10.0, 10.0)
            }
            Some([.., tags]) => tags.take(10.0, 10.0),
        }
    }

    pub(super) fn list_certificates(&mut self, query: &Value) -> Answer {
        let allows = |filter: &Value, default: &[&str], value: &str| match filter.as_array() {
            Some(values) => values.iter().any(|allowed| allowed == value),
            None => default.contains(&value),
        };
        let is_listed = |certificate: &&Certificate| {
            allows(
                &query["Includes"]["keyTypes"],
                &["RSA_1024", "RSA_2048"],
                certificate.key,
            ) && allows(
                &query["CertificateKeyPairOrigins"],
                &["AWS_MANAGED", "CUSTOMER_PROVIDED"],
                certificate.key_origin,
            )
        };
        let all: Vec<&Certificate> = self.certificates.iter().filter(is_listed).collect();
        let size = query["MaxItems"].as_u64().unwrap_or(100) as usize;
        if size > 1000 {
            return Err((400, "ValidationException"));
        }
        let start: usize = query["NextToken"]
            .as_str()
            .map_or(0, |token| token.parse().unwrap());
        let page: Vec<Value> = all
            .iter()
            .skip(start)
            .take(size)
            .map(|certificate| summary(certificate))
            .collect();
        let token = (start + size < all.len()).then(|| (start + size).to_string());
        if let Some(arn) = self.delete_after_first_page.take_if(|_| token.is_some()) {
            self.certificates
                .retain(|certificate| certificate.arn != arn);
        }
        Ok(json!({"CertificateSummaryList": page, "NextToken": token}).to_string())
    }

    pub(super) fn read_certificate(&self, action: &str, query: &Value) -> Answer {
        let found = self
            .certificates
            .iter()
            .find(|certificate| certificate.arn == query["CertificateArn"]);
        let certificate = found.ok_or((400, "ResourceNotFoundException"))?;
        let Certificate { names, tags, .. } = certificate;
        let tags: Vec<Value> = tags
            .iter()
            .map(|(key, value)| json!({"Key": key, "Value": value}))
            .collect();
        Ok(match action {
            "ListTagsForCertificate" => json!({"Tags": tags}),
            _ => json!({"Certificate": merged(&summary(certificate), json!({"SubjectAlternativeNames": names}))}),
        }.to_string())
    }
}

fn summary(certificate: &Certificate) -> Value {
    let names = &certificate.names;
    let is_issued = certificate.status != "PENDING_VALIDATION";
    json!({
        "CertificateArn": certificate.arn,
        "DomainName": names[0],
        "SubjectAlternativeNameSummaries": names[..names.len().min(NAMES_IN_A_SUMMARY)],
        "HasAdditionalSubjectAlternativeNames": names.len() > NAMES_IN_A_SUMMARY,
        "Status": certificate.status,
        "Type": certificate.kind,
        "KeyAlgorithm": certificate.key.replace('_', "-"),
        "CertificateKeyPairOrigin": certificate.key_origin,
        "CreatedAt": certificate.created_at,
        "NotBefore": is_issued.then_some(certificate.created_at),
        "NotAfter": is_issued.then_some(certificate.not_after),
    })
}
