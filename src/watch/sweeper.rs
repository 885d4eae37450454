//! The loop that regularly compares watched objects with AWS. One pass is called a sweep. Each kind of object supplies
//! only a [`Sweeper`], which says how to judge objects of that kind.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::future::join_all;
use k8s_openapi::jiff::Timestamp;
use tokio::sync::watch;
use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;

use super::context::Context;
use super::events::{Reason, Watched};
use super::report::Notice;
use super::report::Reporter;
use super::schedule::{Due, Schedule};
use crate::aws::Account;
use crate::policy::Policy;
use crate::sync::lock;

pub trait Sweeper: Send + Sized + 'static {
    type Object: Watched;
    type Finding: Clone + Send + Sync;
    /// The key that groups objects into lanes. The objects of a lane share their AWS calls. Each lane has its own task,
    /// so a slow or failing lane does not delay the others.
    type Lane: Clone + Eq + Hash + Send;
    /// The name of this kind of watched object in metric labels and logs.
    const NAME: &'static str;

    /// Returns the object's lane (the set of objects that it shares AWS calls with), or its result if that needs no AWS
    /// call.
    fn lane(
        object: &Self::Object,
        policy: Option<&Policy>,
    ) -> Result<Self::Lane, Box<Self::Finding>>;

    fn new(context: Arc<Context>, lane: Self::Lane) -> Self;

    /// Returns the AWS account that this sweeper reads from.
    fn account(&self) -> &Account;

    /// Compares each object with AWS and gives the result to `sink`. Returns how long after this pass began the next is
    /// due.
    fn sweep(
        &mut self,
        objects: &[Arc<Self::Object>],
        sink: &Sink<Self>,
    ) -> impl Future<Output = Duration> + Send;

    /// Returns how often to poll AWS between full passes, or `None` if every object can wait for the next full pass.
    fn poll_period(&mut self, _objects: &[Arc<Self::Object>]) -> Option<Duration> {
        None
    }

    fn poll(
        &mut self,
        _objects: &[Arc<Self::Object>],
        _sink: &Sink<Self>,
    ) -> impl Future<Output = ()> + Send {
        async {}
    }

    fn notice(context: &Context, object: &Self::Object, finding: &Self::Finding) -> Notice;
}

/// The destination for the results of comparing objects with AWS.
pub enum Sink<S: Sweeper> {
    Report(Arc<Context>, Arc<Reporter>),
    /// Keeps each object's result by UID, for a command such as `arnhook status` to print.
    Keep(Mutex<HashMap<String, S::Finding>>),
}

impl<S: Sweeper> Sink<S> {
    pub fn found(&self, object: &S::Object, finding: &S::Finding) {
        match self {
            Self::Report(context, reporter) => {
                reporter.report(object, S::notice(context, object, finding))
            }
            Self::Keep(findings) => {
                drop(lock(findings).insert(object.regarding().uid.to_owned(), finding.clone()))
            }
        }
    }

    pub fn event(&self, object: &S::Object, reason: Reason, note: String) {
        if let Self::Report(_, reporter) = self {
            reporter.event(object, reason, note);
        }
    }

    fn by_lane(
        &self,
        context: &Context,
        objects: &[Arc<S::Object>],
    ) -> HashMap<S::Lane, Vec<Arc<S::Object>>> {
        let policy = lock(&context.policy).clone();
        let mut lanes: HashMap<S::Lane, Vec<Arc<S::Object>>> = HashMap::new();
        for object in objects {
            match S::lane(object, policy.as_deref()) {
                Ok(lane) => lanes.entry(lane).or_default().push(object.clone()),
                Err(finding) => self.found(object, &finding),
            }
        }
        lanes
    }
}

/// Returns the result of checking the object, if it can be decided without calling AWS.
pub fn without_aws<S: Sweeper>(context: &Context, object: &S::Object) -> Option<S::Finding> {
    let finding = S::lane(object, lock(&context.policy).as_deref()).err()?;
    Some(*finding)
}

/// Compares the objects with AWS once, and returns each object with its result.
pub async fn sweep_once<S: Sweeper>(
    context: &Arc<Context>,
    objects: &[Arc<S::Object>],
) -> Vec<(Arc<S::Object>, S::Finding)> {
    let sink = Sink::<S>::Keep(Mutex::default());
    let lanes = sink.by_lane(context, objects).into_iter();
    join_all(
        lanes.map(async |(lane, objects)| {
            S::new(context.clone(), lane).sweep(&objects, &sink).await
        }),
    )
    .await;
    let Sink::Keep(findings) = sink else {
        return Vec::new();
    };
    let mut findings = lock(&findings);
    let with_finding =
        |object: &Arc<S::Object>| Some((object.clone(), findings.remove(object.regarding().uid)?));
    objects.iter().filter_map(with_finding).collect()
}

/// The tasks that compare one kind of object with AWS. Dropping this value ends the tasks.
pub struct Lanes<S: Sweeper> {
    context: Arc<Context>,
    sink: Arc<Sink<S>>,
    tasks: HashMap<S::Lane, Task<S>>,
}

struct Task<S: Sweeper> {
    objects: watch::Sender<Arc<[Arc<S::Object>]>>,
    swept_at: watch::Receiver<Option<Timestamp>>,
    _task: AbortOnDropHandle<()>,
}

impl<S: Sweeper> Lanes<S> {
    pub fn new(context: &Arc<Context>, reporter: &Arc<Reporter>) -> Self {
        Self {
            context: context.clone(),
            sink: Arc::new(Sink::Report(context.clone(), reporter.clone())),
            tasks: HashMap::new(),
        }
    }

    /// Hands each object to the task for its lane (the objects that share AWS calls), and starts or ends tasks as
    /// needed.
    pub fn assign(&mut self, objects: &[Arc<S::Object>]) {
        let lanes = self.sink.by_lane(&self.context, objects);
        self.tasks.retain(|lane, _| lanes.contains_key(lane));
        for (lane, objects) in lanes {
            match self.tasks.get(&lane) {
                Some(task) => drop(task.objects.send_replace(objects.into())),
                None => drop(
                    self.tasks
                        .insert(lane.clone(), self.start(lane, objects.into())),
                ),
            }
        }
    }

    /// Returns the oldest of the times at which each task last finished a pass, or `None` if a task has not finished
    /// any.
    pub fn swept_at(&self) -> Option<Timestamp> {
        let times = self.tasks.values().map(|task| *task.swept_at.borrow());
        times.min().unwrap_or(Some(Timestamp::now()))
    }

    fn start(&self, lane: S::Lane, objects: Arc<[Arc<S::Object>]>) -> Task<S> {
        let (objects, assigned) = watch::channel(objects);
        let (has_swept, swept_at) = watch::channel(None);
        let mut sweeper = S::new(self.context.clone(), lane);
        let metrics = self.context.metrics.clone();
        let interval = self.context.interval;
        let sink = self.sink.clone();
        let task = tokio::spawn(async move {
            let mut schedule = Schedule::new(Instant::now());
            loop {
                let objects = assigned.borrow().clone();
                match schedule.due(Instant::now(), sweeper.poll_period(&objects)) {
                    Due::Wait(time) => sleep(time).await,
                    Due::Poll => sweeper.poll(&objects, &sink).await,
                    Due::Sweep => {
                        let began = Instant::now();
                        schedule.sweep_again_after(sweeper.sweep(&objects, &sink).await);
                        if began.elapsed() > interval && sweeper.account().is_short_of_calls() {
                            tracing::warn!(
                                of = S::NAME,
                                seconds = began.elapsed().as_secs(),
                                "a sweep (a comparison of all objects with AWS) was late, because it had to wait for the budget of AWS calls (aws.rate)"
                            );
                        }
                        has_swept.send_replace(Some(Timestamp::now()));
                        metrics.sweep(S::NAME);
                    }
                }
            }
        });
        Task {
            objects,
            swept_at,
            _task: AbortOnDropHandle::new(task),
        }
    }
}
