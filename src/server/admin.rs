//! Serves `/healthz`, `/readyz` and `/metrics` on the admin port.

use std::sync::Arc;

use axum::Router;
use axum::http::{StatusCode, header};
use axum::routing::get;
use tokio_util::sync::CancellationToken;
use tracing_appender::non_blocking::ErrorCounter;

use super::callers::Callers;
use crate::metrics::{self, Metrics};
use crate::tls::ServingCert;

/// Returns the admin port's routes. Readiness never depends on AWS, because an AWS outage would then also block the
/// admission requests that need no AWS call.
pub fn router(
    metrics: Arc<Metrics>,
    dropped_lines: ErrorCounter,
    cert: Arc<ServingCert>,
    callers: Arc<Callers>,
    stopping: CancellationToken,
) -> Router {
    let readiness = move || {
        if stopping.is_cancelled() {
            return Err("shutting down");
        }
        cert.readiness().and(callers.readiness())
    };
    let probed = readiness.clone();
    let ready = async move || match probed() {
        Err(reason) => (StatusCode::SERVICE_UNAVAILABLE, format!("{reason}\n")),
        Ok(()) => (StatusCode::OK, "ok\n".to_owned()),
    };
    let scrape = async move || {
        metrics.ready(readiness().is_ok());
        metrics.log_lines_dropped(dropped_lines.dropped_lines());
        let text = metrics
            .encode()
            .map_err(|_| StatusCode::INTERNAL_SERVER_ERROR);
        text.map(|text| ([(header::CONTENT_TYPE, metrics::CONTENT_TYPE)], text))
    };
    Router::new()
        .route("/healthz", get("ok\n"))
        .route("/readyz", get(ready))
        .route("/metrics", get(scrape))
}
