//! The webhook's HTTP side.

pub mod admin;
mod body;
pub mod connections;
mod limits;
mod no_op;
mod prune;
mod report;
mod review;

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Router, body::Body};
use tokio::time::Instant;

use self::body::BodyMemory;
use self::connections::Connection;
use self::review::{Operation, Review, Subject};
use crate::admission;
use crate::aws::Aws;
use crate::binding::{ARN_FIELD, Binding};
use crate::decide::service::{self, Stage};
use crate::decide::{self, Outcome, Verdict};
use crate::metrics::Metrics;
use crate::policy::CurrentPolicy;
use crate::sync::lock;

pub struct Webhook {
    pub aws: Arc<Aws>,
    pub metrics: Arc<Metrics>,
    pub policy: CurrentPolicy,
    pub rebinding: bool,
    pub load_balancer_classes: Vec<String>,
}

struct App {
    webhook: Webhook,
    memory: BodyMemory,
}

#[derive(Clone, Copy)]
enum Route {
    Mutate,
    Validate,
}

/// Why a request did not get as far as a review.
#[derive(Debug, thiserror::Error)]
enum Refusal {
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
    fn status_and_label(&self) -> (StatusCode, &'static str) {
        match self {
            Self::NotAReview(_) => (StatusCode::BAD_REQUEST, "not_a_review"),
            Self::TooLarge => (StatusCode::PAYLOAD_TOO_LARGE, "too_large"),
            Self::TooSlow => (StatusCode::REQUEST_TIMEOUT, "too_slow"),
            Self::Busy => (StatusCode::SERVICE_UNAVAILABLE, "busy"),
        }
    }
}

pub fn router(webhook: Webhook) -> Router {
    let route = |route: Route| post(move |State(app): State<Arc<App>>, request| handle(app, route, request));
    let router = Router::new().route("/mutate", route(Route::Mutate)).route("/validate", route(Route::Validate));
    router.with_state(Arc::new(App { webhook, memory: BodyMemory::default() }))
}

async fn handle(app: Arc<App>, route: Route, request: Request<Body>) -> Response {
    answer(&app, route, request).await.unwrap_or_else(|refusal| {
        let (status, label) = refusal.status_and_label();
        app.webhook.metrics.refused_request(label);
        (status, format!("{refusal}\n")).into_response()
    })
}

async fn answer(app: &App, route: Route, request: Request<Body>) -> Result<Response, Refusal> {
    let arrived = Instant::now();
    let deadline = arrived + time_to_answer(request.uri().query());
    let (head, body) = request.into_parts();
    let (bytes, _reserved) = app.memory.read(body, deadline).await?;
    let _busy = head.extensions.get::<Arc<Connection>>().map(|connection| connection.busy());
    let review = Review::parse(&bytes)?;
    let body = (bytes.len() <= no_op::MAX_BODY_BYTES).then_some(bytes);
    let _in_flight = app.webhook.metrics.review_begins();
    let verdict = judge(&app.webhook, route, &review, deadline).await;
    report::decision(&app.webhook.metrics, route, &review, &verdict, arrived.elapsed());
    let mut patch = verdict.patch();
    if let (Outcome::Kept, Some(patch), Some(body)) = (&verdict.outcome, &mut patch, body)
        && review.object()["spec"][ARN_FIELD].as_str().is_some_and(|text| !text.starts_with("arn:"))
    {
        patch.0.extend(no_op::restore_times(&body, patch));
    }
    Ok(review::respond(review.uid(), &verdict, patch))
}

async fn judge(webhook: &Webhook, route: Route, review: &Review, deadline: Instant) -> Verdict {
    let stored = match review.operation() {
        Operation::Create => None,
        Operation::Update => Some(review.old_object()),
        Operation::Other => return Verdict::default(),
    };
    match (review.subject(), route) {
        (Subject::Binding(flavor), _) => {
            let policy = lock(&webhook.policy).clone();
            let request = decide::Request {
                binding: Binding::read(flavor, review.object()),
                stored: stored.map(|stored| Binding::read(flavor, stored)),
                namespace: review.namespace(),
                user: review.user(),
                policy: policy.as_deref(),
                rebinding: webhook.rebinding,
            };
            match route {
                Route::Mutate => admission::mutate(&webhook.aws, &request, deadline).await,
                Route::Validate => admission::validate(&webhook.aws, &request, deadline).await,
            }
        }
        (Subject::Service, Route::Validate) => {
            let stage = stored.map_or(Stage::Create, |stored| Stage::Update { stored });
            service::review(review.object(), stage, &webhook.load_balancer_classes)
        }
        _ => Verdict::default(),
    }
}

/// The API server's `?timeout=`, less a margin for the answer to get there.
fn time_to_answer(query: Option<&str>) -> Duration {
    const DEFAULT: Duration = Duration::from_secs(10);
    const LONGEST: Duration = Duration::from_secs(30);
    let mut pairs = form_urlencoded::parse(query.unwrap_or_default().as_bytes());
    let given = pairs.find(|(key, _)| key == "timeout").and_then(|(_, value)| humantime::parse_duration(&value).ok());
    let timeout = given.unwrap_or(DEFAULT).min(LONGEST);
    timeout - (timeout / 4).min(Duration::from_secs(1))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_deadline_is_before_the_api_servers() {
        for (query, millis) in [
            (None, 9000),
            (Some("timeout=10s"), 9000),
            (Some("a=b&timeout=2s"), 1500),
            (Some("timeout=400ms"), 300),
            (Some("timeout=1h0m0s"), 29_000),
            (Some("timeout=soon"), 9000),
        ] {
            assert_eq!(time_to_answer(query), Duration::from_millis(millis), "{query:?}");
        }
    }
}
