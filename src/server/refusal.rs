//! The HTTP errors for requests that are refused before any admission rule runs.

use axum::http::StatusCode;

use super::limits;

/// Why an HTTP request was refused before any admission rule ran.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("the body is not an admission.k8s.io/v1 AdmissionReview: {0}")]
    NotAReview(String),
    #[error("the body is larger than {} MiB", limits::MAX_BODY_BYTES >> 20)]
    TooLarge,
    #[error("the body did not arrive in time")]
    TooSlow,
    #[error("too many requests are under way; a retry is safe")]
    Busy,
}

impl Refusal {
    pub fn status_and_label(&self) -> (StatusCode, &'static str) {
        match self {
            Self::NotAReview(_) => (StatusCode::BAD_REQUEST, "not_a_review"),
            Self::TooLarge => (StatusCode::PAYLOAD_TOO_LARGE, "too_large"),
            Self::TooSlow => (StatusCode::REQUEST_TIMEOUT, "too_slow"),
            Self::Busy => (StatusCode::SERVICE_UNAVAILABLE, "busy"),
        }
    }
}
