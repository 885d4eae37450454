//! Remembers each watched object's last state for the metrics, and sends one Event for each change.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use futures::StreamExt;
use k8s_openapi::jiff::Timestamp;
use tokio::sync::mpsc;

use super::WRITES_AT_ONCE;
use super::events::{Events, Reason, Regarding, Watched};
use super::last_sweep::LastSweep;
use crate::kinds::Kind;
use crate::kinds::state::State;
use crate::sync::lock;

pub struct Reporter {
    renewal: Duration,
    /// What was last reported about each object, by the object's UID.
    reports: Mutex<HashMap<String, Report>>,
    outbox: mpsc::UnboundedSender<Unsent>,
    hasher: RandomState,
}

/// The hash of the last Event that was sent about an object, and when it was sent.
type Sent = Option<(u64, Instant)>;

#[derive(Default)]
struct Report {
    state: Option<State>,
    is_in_service: bool,
    why_unknown: Option<String>,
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
    finding: Option<String>,
}

impl Reporter {
    /// Returns a reporter, and a future that sends the reporter's Events for as long as it is polled.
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
        if !events
            .send_with_finding(regarding, event.reason, &event.note, event.finding)
            .await
        {
            // Forget the Event that could not be sent, so that the watcher's next pass sends it again.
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
        let is_current = notice.state == State::Current;
        let (was, has_recovered) = {
            let mut reports = lock(&self.reports);
            let report = reports.entry(uid.to_owned()).or_default();
            let has_recovered = is_current && report.about_state.take().is_some();
            if is_current {
                report.about_action = None;
            }
            report.is_in_service = notice.is_in_service;
            report.why_unknown.clone_from(&notice.why_unknown);
            (report.state.replace(notice.state), has_recovered)
        };
        if let Some(reason) = notice.why_unknown.filter(|_| was != Some(State::Unknown)) {
            tracing::warn!(
                kind = kind.name(),
                namespace,
                name,
                reason,
                "could not compare this object with AWS, so its state is unknown"
            );
        }
        match notice.event {
            Some((reason, note)) if has_recovered => self.enqueue(object, reason, note, None),
            Some((reason, note)) if !is_current => {
                self.event_with_finding(object, reason, note, notice.finding);
            }
            _ => {}
        }
    }

    /// Sends an Event, unless the same Event was sent recently. Returns whether it differs from the previous Event.
    pub fn event(&self, object: &impl Watched, reason: Reason, note: String) -> bool {
        self.event_with_finding(object, reason, note, None)
    }

    fn event_with_finding(
        &self,
        object: &impl Watched,
        reason: Reason,
        note: String,
        finding: Option<String>,
    ) -> bool {
        let hash = self.hasher.hash_one((reason, &note));
        self.with_sent(object.regarding().uid, reason, |sent| {
            let repeated = sent.filter(|(last, _)| *last == hash);
            if repeated.is_none_or(|(_, at)| at.elapsed() >= self.renewal) {
                *sent = Some((hash, Instant::now()));
                self.enqueue(object, reason, note, finding);
            }
            repeated.is_none()
        })
    }

    fn enqueue(
        &self,
        object: &impl Watched,
        reason: Reason,
        note: String,
        finding: Option<String>,
    ) {
        let Regarding {
            kind,
            namespace,
            name,
            uid,
        } = object.regarding();
        // Ignore an error, because the Event queue closes only when this replica has stopped watching.
        drop(self.outbox.send(Unsent {
            kind,
            namespace: namespace.to_owned(),
            name: name.to_owned(),
            uid: uid.to_owned(),
            reason,
            note,
            finding,
        }));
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

    pub fn last_sweep<T: Watched>(
        &self,
        objects: &[Arc<T>],
        ended_at: Timestamp,
        interval: Duration,
    ) -> LastSweep {
        let reports = lock(&self.reports);
        let objects = objects.iter().map(|object| object.regarding());
        let states = Vec::from_iter(objects.map(|object| {
            (
                reports.get(object.uid).and_then(|report| report.state),
                object,
            )
        }));
        let error = reports
            .values()
            .find_map(|report| report.why_unknown.clone());
        LastSweep::new(ended_at, interval, &states, error)
    }

    /// Returns the state of each object that has been compared with AWS, and forgets the objects that no longer exist.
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

/// What to report about one object after comparing it with AWS: its state, and any Event to send.
pub struct Notice {
    pub state: State,
    /// Whether a load balancer is known to still use the target group that the binding points to.
    pub is_in_service: bool,
    pub why_unknown: Option<String>,
    pub event: Option<(Reason, String)>,
    /// The details of the object's state as JSON, to be put in an annotation of the Event.
    pub finding: Option<String>,
}
