//! Encodes arnhook's decision as the JSON of an AdmissionReview response.

use std::collections::BTreeMap;

use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Serialize;

use super::review::{API_VERSION, KIND};
use crate::verdict::Verdict;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Envelope<'a> {
    api_version: &'static str,
    kind: &'static str,
    response: AdmissionResponse<'a>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct AdmissionResponse<'a> {
    uid: &'a str,
    allowed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<Status<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    patch_type: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    patch: Option<String>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    warnings: &'a [String],
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    audit_annotations: BTreeMap<&'static str, &'a str>,
}

#[derive(Serialize)]
struct Status<'a> {
    status: &'static str,
    code: u16,
    reason: &'static str,
    message: &'a str,
    details: StatusDetails<'a>,
}

#[derive(Serialize)]
struct StatusDetails<'a> {
    causes: Vec<StatusCause<'a>>,
}

#[derive(Serialize)]
struct StatusCause<'a> {
    reason: &'static str,
    message: &'a str,
}

pub fn respond(uid: &str, verdict: &Verdict) -> Response {
    match encode(uid, verdict) {
        Ok(body) => (
            [(
                header::CONTENT_TYPE,
                header::HeaderValue::from_static("application/json"),
            )],
            body,
        )
            .into_response(),
        Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()).into_response(),
    }
}

fn encode(uid: &str, verdict: &Verdict) -> serde_json::Result<Vec<u8>> {
    let patch = verdict
        .patch()
        .map(|patch| serde_json::to_vec(&patch))
        .transpose()?;
    let status = verdict.denial().map(|denial| {
        let reason = match denial.code() {
            403 => "Forbidden",
            503 => "ServiceUnavailable",
            _ => "BadRequest",
        };
        let causes = denial
            .details()
            .iter()
            .map(|(detail, message)| StatusCause {
                reason: detail.reason(),
                message,
            });
        let details = StatusDetails {
            causes: causes.collect(),
        };
        Status {
            status: "Failure",
            code: denial.code(),
            reason,
            message: denial.message(),
            details,
        }
    });
    let audit = [
        ("selector", verdict.selector.as_deref()),
        ("arn", verdict.arn.as_deref()),
    ];
    let response = AdmissionResponse {
        uid,
        allowed: status.is_none(),
        status,
        patch_type: patch.is_some().then_some("JSONPatch"),
        patch: patch.map(|patch| BASE64_STANDARD.encode(patch)),
        warnings: verdict.warnings(),
        audit_annotations: audit
            .into_iter()
            .filter_map(|(key, value)| Some((key, value?)))
            .collect(),
    };
    serde_json::to_vec(&Envelope {
        api_version: API_VERSION,
        kind: KIND,
        response,
    })
}
