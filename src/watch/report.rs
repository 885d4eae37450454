//! The one reporter: each object's last state, for the metrics, and one Event for each change.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use futures::StreamExt;
use tokio::sync::mpsc;

use super::WRITES_AT_ONCE;
use super::events::{Events, Reason, Regarding, Watched};
use super::sweeper::Notice;
use crate::kinds::Kind;
use crate::kinds::binding::state::State;
use crate::sync::lock;

pub struct Reporter {
    renewal: Duration,
    /// By UID.
    reports: Mutex<HashMap<String, Report>>,
    outbox: mpsc::UnboundedSender<Unsent>,
    hasher: RandomState,
}

/// The hash and the time of the last Event.
type Sent = Option<(u64, Instant)>;

#[derive(Default)]
struct Report {
    state: Option<State>,
    is_in_service: bool,
    about_state: Sent,
    about_action: Sent,
}

struct Unsent {
    kind: Kind,
    namespace: String,
    name: String,
    uid: String,
    reason: Reason,
    note: String,
}

impl Reporter {
    /// Events are sent for as long as the future is polled.
    pub fn new(events: &Events) -> (Arc<Self>, impl Future<Output = ()>) {
        let (outbox, mut unsent) = mpsc::unbounded_channel();
        let reporter = Arc::new(Self {
            renewal: events.renewal,
            reports: Mutex::default(),
            outbox,
            hasher: RandomState::new(),
        });
        let sender = reporter.clone();
        let deliver = futures::stream::poll_fn(move |context| unsent.poll_recv(context))
            .for_each_concurrent(WRITES_AT_ONCE, move |event| {
                sender.clone().send(events, event)
            });
        (reporter, deliver)
    }

    async fn send(self: Arc<Self>, events: &Events, event: Unsent) {
        let regarding = Regarding {
            kind: event.kind,
            namespace: &event.namespace,
            name: &event.name,
            uid: &event.uid,
        };
        if !events.send(regarding, event.reason, &event.note).await {
            // The next sweep then takes it for news.
            self.with_sent(&event.uid, event.reason, Option::take);
        }
    }

    pub fn report(&self, object: &impl Watched, notice: Notice) {
        let Regarding {
            kind,
            namespace,
            name,
            uid,
        } = object.regarding();
        let was = {
            let mut reports = lock(&self.reports);
            let report = reports.entry(uid.to_owned()).or_default();
            if notice.state == State::Current {
                report.about_state = None;
                report.about_action = None;
            }
            report.is_in_service = notice.is_in_service;
            report.state.replace(notice.state)
        };
        if let Some(reason) = notice.why_unknown.filter(|_| was != Some(State::Unknown)) {
            tracing::warn!(
                kind = kind.name(),
                namespace,
                name,
                reason,
                "its state is unknown"
            );
        }
        if let Some((reason, note)) = notice.event {
            self.event(object, reason, note);
        }
    }

    /// Sends an Event unless it repeats a recent one of its kind. `true` if it is news.
    pub fn event(&self, object: &impl Watched, reason: Reason, note: String) -> bool {
        let Regarding {
            kind,
            namespace,
            name,
            uid,
        } = object.regarding();
        let hash = self.hasher.hash_one((reason, &note));
        self.with_sent(uid, reason, |sent| {
            let repeated = sent.filter(|(last, _)| *last == hash);
            if repeated.is_none_or(|(_, at)| at.elapsed() >= self.renewal) {
                *sent = Some((hash, Instant::now()));
                // It only fails once this replica has stopped watching.
                drop(self.outbox.send(Unsent {
                    kind,
                    namespace: namespace.to_owned(),
                    name: name.to_owned(),
                    uid: uid.to_owned(),
                    reason,
                    note,
                }));
            }
            repeated.is_none()
        })
    }

    fn with_sent<T>(&self, uid: &str, reason: Reason, action: impl FnOnce(&mut Sent) -> T) -> T {
        let mut reports = lock(&self.reports);
        let report = reports.entry(uid.to_owned()).or_default();
        let is_about_action = reason.is_about_rebind() || reason == Reason::FollowFailed;
        action(if is_about_action {
            &mut report.about_action
        } else {
            &mut report.about_state
        })
    }

    pub fn is_in_service(&self, uid: &str) -> bool {
        lock(&self.reports)
            .get(uid)
            .is_some_and(|report| report.is_in_service)
    }

    /// The state of each that has been judged. It forgets the objects that are gone.
    pub fn states<'a, T: Watched>(&self, objects: &'a [Arc<T>]) -> Vec<(State, Regarding<'a>)> {
        let mut reports = lock(&self.reports);
        let objects = || objects.iter().map(|object| object.regarding());
        let uids: HashSet<&str> = objects().map(|object| object.uid).collect();
        reports.retain(|uid, _| uids.contains(uid.as_str()));
        objects()
            .filter_map(|object| Some((reports.get(object.uid)?.state?, object)))
            .collect()
    }
}
