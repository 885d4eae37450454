//! The webhook's HTTP server, which receives AdmissionReviews, runs the admission rules and sends the response.

pub mod admin;
mod body;
pub mod callers;
mod cluster_reader;
pub mod connections;
mod deadline;
mod depth;
mod failing;
mod limits;
pub mod listener;
mod refusal;
mod report;
mod response;
mod review;

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use axum::extract::{Request, State};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Router, body::Body};
use tokio::sync::Semaphore;
use tokio::time::Instant;

use self::body::BodyMemory;
pub use self::cluster_reader::ClusterReader;
use self::connections::Connection;
use self::deadline::time_to_answer;
use self::failing::FailingNamespaces;
use self::refusal::Refusal;
use self::review::{Operation, Review};
use crate::aws::{Admission, Asker, Aws};
use crate::kinds::{self, Kind, Phase, Settings};
use crate::metrics::Metrics;
use crate::policy::CurrentPolicy;
use crate::resources::Facts;
use crate::settle::{Source, settle};
use crate::sync::lock;
use crate::verdict::{Concern, Verdict};

pub struct Webhook {
    pub aws: Arc<Aws>,
    pub metrics: Arc<Metrics>,
    pub policy: CurrentPolicy,
    pub settings: Settings,
    pub cluster: ClusterReader,
}

struct App {
    webhook: Webhook,
    memory: BodyMemory,
    requests: Semaphore,
    failing: FailingNamespaces,
}

pub fn router(webhook: Webhook) -> Router {
    let route = |phase: Phase| {
        post(move |State(app): State<Arc<App>>, request| handle(app, phase, request))
    };
    let router = Router::new()
        .route("/mutate", route(Phase::Mutate))
        .route("/validate", route(Phase::Validate));
    router.with_state(Arc::new(App {
        webhook,
        memory: BodyMemory::default(),
        failing: FailingNamespaces::default(),
        requests: Semaphore::new(limits::MAX_REQUESTS),
    }))
}

async fn handle(app: Arc<App>, phase: Phase, request: Request<Body>) -> Response {
    answer(&app, phase, request)
        .await
        .unwrap_or_else(|refusal| {
            let (status, label) = refusal.status_and_label();
            app.webhook.metrics.refused_request(label);
            (status, format!("{refusal}\n")).into_response()
        })
}

async fn answer(app: &App, phase: Phase, request: Request<Body>) -> Result<Response, Refusal> {
    let _under_way = app.requests.try_acquire().map_err(|_| Refusal::Busy)?;
    let arrived = Instant::now();
    let deadline = arrived + time_to_answer(request.uri().query());
    let (head, body) = request.into_parts();
    let (bytes, _reserved) = app.memory.read(body, deadline).await?;
    let _busy = head
        .extensions
        .get::<Arc<Connection>>()
        .map(|connection| connection.busy());
    let review = Review::parse(&bytes)?;
    let _in_flight = app.webhook.metrics.review_begins();
    let verdict = decide(app, phase, &review, deadline).await;
    report::decision(
        &app.webhook.metrics,
        phase,
        &review,
        &verdict,
        arrived.elapsed(),
    );
    Ok(response::respond(&review.uid, &verdict))
}

async fn decide(app: &App, phase: Phase, review: &Review<'_>, deadline: Instant) -> Verdict {
    let webhook = &app.webhook;
    let (kind, stored) = match (review.kind, review.operation) {
        (Some(kind), Operation::Create) => (kind, None),
        (Some(kind), Operation::Update) => (kind, Some(review.old_object)),
        _ => return Verdict::default(),
    };
    let policy = lock(&webhook.policy).clone();
    let request = kinds::Request {
        origin: kinds::Origin::ApiServer,
        group: None,
        object: review.object,
        stored,
        namespace: &review.namespace,
        user: &review.user,
        policy: policy.as_deref(),
        settings: &webhook.settings,
    };
    let rules = |facts: &mut Facts| kind.verdict(phase, &request, facts);
    let mut facts = Facts::default();
    if let Ok(verdict) = rules(&mut facts) {
        return verdict;
    }
    // Box this future to keep each request small, because thousands of admission requests can wait at once.
    let crd_warning = match Box::pin(webhook.cluster.schema_refusal(kind, deadline)).await {
        Ok(Some(denial)) => return Verdict::deny(denial),
        known => known.err(),
    };
    // Only TargetGroupBindings use the ELBv2 rate limit that arnhook shares with the controller, so only their denials
    // reduce a namespace's share of AWS calls.
    let is_binding = matches!(kind, Kind::Binding(_));
    let keeps_failing = is_binding && app.failing.contains(&review.namespace);
    let look_up = async |facts: &mut Facts, may_reuse: bool| {
        let admission = Arc::new(Admission {
            may_reuse,
            keeps_failing,
            needs_tags: !webhook.settings.scope.is_empty(),
            ..Admission::default()
        });
        let asker = Asker {
            namespace: &review.namespace,
            deadline,
            admission: Some(&admission),
        };
        let Ok(verdict) = settle(facts, &mut AwsAndCluster { webhook, asker }, rules).await;
        (verdict, admission.has_reused.load(Ordering::Relaxed))
    };
    let (mut verdict, has_reused) = look_up(&mut facts, kind.may_reuse_reads(&request)).await;
    // Never deny a request because of cached AWS data. Read from AWS again, and decide again.
    if has_reused
        && verdict
            .denial()
            .is_some_and(|denial| !denial.is_about_aws())
    {
        facts = Facts::default();
        (verdict, _) = look_up(&mut facts, false).await;
    }
    if let Some(denial) = verdict.denial().filter(|_| is_binding) {
        app.failing.note(&review.namespace, denial, keeps_failing);
    }
    if let Some(warning) = crd_warning {
        verdict.warn(Concern::CrdUnread, &warning);
    }
    verdict
}

/// Fetches the data that the admission rules ask for, from AWS and from the Kubernetes API.
struct AwsAndCluster<'a> {
    webhook: &'a Webhook,
    asker: Asker<'a>,
}

impl Source for AwsAndCluster<'_> {
    type Error = Infallible;

    async fn answer(&mut self, facts: &mut Facts) -> Result<(), Infallible> {
        let Asker {
            namespace,
            deadline,
            ..
        } = self.asker;
        for entry in facts.own_targets.unanswered() {
            let read = self
                .webhook
                .cluster
                .own_targets(&entry.query, namespace, deadline);
            entry.answer = Some(Box::pin(read).await);
        }
        self.webhook.aws.look_up(facts, self.asker).await;
        Ok(())
    }
}
