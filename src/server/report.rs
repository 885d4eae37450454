//! Writes the log line and updates the metrics for each admission decision.

use std::time::Duration;

use super::review::{Operation, Review};
use crate::kinds::Phase;
use crate::metrics::Metrics;
use crate::verdict::{Denial, MoveRequest, Outcome, PolicyVerdict, Verdict};

/// The length at which a logged value is truncated. It is longer than any name that Kubernetes accepts.
const MAX_LOGGED_BYTES: usize = 512;

pub fn decision(
    metrics: &Metrics,
    phase: Phase,
    review: &Review<'_>,
    verdict: &Verdict,
    took: Duration,
) {
    let webhook = if let Phase::Mutate = phase {
        "mutate"
    } else {
        "validate"
    };
    let operation = match review.operation {
        Operation::Create => "create",
        Operation::Update => "update",
        Operation::Other => "other",
    };
    let outcome = match verdict.outcome {
        Outcome::Untouched => "untouched",
        Outcome::Kept => "kept",
        Outcome::Resolved => "resolved",
        Outcome::Denied(_) => "denied",
    };
    let denial = verdict.denial();
    metrics.admission(webhook, operation, outcome, took);
    if let Some(denial) = denial {
        metrics.denial(denial.cause().as_str());
    }
    if let Some(policy) = verdict.policy {
        metrics.policy_verdict(match policy {
            PolicyVerdict::Allowed => "allowed",
            PolicyVerdict::Exempt => "exempt",
            PolicyVerdict::Warned => "warned",
            PolicyVerdict::Denied => "denied",
        });
    }
    tracing::info!(
        webhook,
        operation,
        outcome,
        uid = review.uid,
        namespace = clip(&review.namespace),
        name = clip(&review.name),
        user = clip(&review.user.username),
        dry_run = review.is_dry_run.then_some(true),
        selector = verdict.selector.as_deref().map(clip),
        arn = verdict.arn.as_deref().map(clip),
        code = denial.map(Denial::code),
        denial = denial.map(Denial::message),
        warnings = (!verdict.warnings().is_empty()).then(|| verdict.warnings().join("; ")),
        duration_ms = u64::try_from(took.as_millis()).ok(),
        "decision"
    );
    if let Some(request) = verdict.move_request.as_ref().filter(|_| !review.is_dry_run) {
        log_move_request(review, request);
    }
}

/// Logs which user asked to move a binding to another target group. arnhook makes the move later with its own
/// ServiceAccount, so only this log line names the user.
fn log_move_request(review: &Review<'_>, request: &MoveRequest) {
    let (what, to) = match request {
        MoveRequest::RebindTo(arn) => ("asked for a rebind", arn),
        MoveRequest::Retarget(arn) => ("retargeted a binding", arn),
    };
    tracing::info!(
        user = clip(&review.user.username),
        namespace = clip(&review.namespace),
        name = clip(&review.name),
        to = clip(to),
        "a user {what}"
    );
}

fn clip(text: &str) -> &str {
    &text[..text.floor_char_boundary(MAX_LOGGED_BYTES)]
}
