//! After admission: noticing that a binding's group was replaced, and healing it for those who ask.

mod bindings;
mod events;
mod inventory;
mod lease;
mod rebind;
mod references;
mod report;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use kube::Client;
use kube::api::DynamicObject;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

pub use bindings::sweep::sweep_once;
pub use events::Reason;
pub use rebind::Records;
pub use references::{read_reference, sweep_and_confirm};

use self::bindings::sweep::Watched;
use self::bindings::{AccountWatcher, Assignment};
use self::events::Events;
use self::inventory::Inventory;
use self::lease::Leadership;
use self::rebind::Rebinder;
use self::report::Reporter;
use crate::aws::Aws;
use crate::cluster;
use crate::kinds::Kind;
use crate::kinds::binding::state::Finding;
use crate::kinds::binding::{BindingApi, Stored};
use crate::metrics::Metrics;
use crate::policy::CurrentPolicy;
use crate::resources::Role;
use crate::sync::lock;

/// How soon a changed binding reaches its account's watcher, and a finding the metrics.
const LONGEST_TICK: Duration = Duration::from_millis(500);

pub struct Watcher {
    pub client: Client,
    pub namespace: String,
    pub aws: Arc<Aws>,
    pub metrics: Arc<Metrics>,
    pub policy: CurrentPolicy,
    pub settings: Settings,
}

pub struct Settings {
    pub interval: Duration,
    pub event_renewal: Duration,
    /// The Lease's name.
    pub lease: String,
    pub rebind: bool,
    pub follow: bool,
    /// How many bindings may be moved off groups in service in ten minutes.
    pub rebind_limit: u16,
}

/// What the tasks of the replica that holds the Lease share.
struct Leader {
    client: Client,
    aws: Arc<Aws>,
    policy: CurrentPolicy,
    interval: Duration,
    reporter: Arc<Reporter>,
    rebinder: Option<Arc<Rebinder>>,
}

impl Leader {
    fn rebinds(&self, binding: &Stored) -> bool {
        binding.eligibility.check(self.rebinder.is_some()).is_ok()
    }

    /// Only `--rebind` comes with the permissions to read Nodes and EndpointSlices.
    fn rebinding_client(&self) -> Option<&Client> {
        self.rebinder.as_ref().map(|_| &self.client)
    }

    /// Brings the annotation in line, so that the next replica to watch knows too.
    fn mark(&self, binding: &Arc<Stored>, is_contested: bool) {
        if let Some(rebinder) = &self.rebinder
            && is_contested != binding.is_contested
            && (!is_contested || self.rebinds(binding))
        {
            rebinder.mark(binding, is_contested);
        }
    }

    /// Whether a rebind would start if `finding` were confirmed now.
    fn is_rebind_due(&self, binding: &Stored, finding: &Finding) -> bool {
        matches!((&self.rebinder, finding), (Some(rebinder), Finding::Replaced(new)) if rebinder.is_due(binding, new))
    }

    /// Only a finding that `is_fresh` can start a rebind.
    fn note(&self, binding: &Arc<Stored>, finding: &Finding, is_fresh: bool) {
        self.reporter.finding(binding, finding);
        if let (Some(rebinder), Finding::Replaced(replacement)) = (&self.rebinder, finding) {
            rebinder.consider(binding, replacement, is_fresh);
        }
    }
}

/// The task that watches one role's bindings.
struct AccountTask {
    assignment: watch::Sender<Assignment>,
    swept: watch::Receiver<Option<Timestamp>>,
    _task: AbortOnDropHandle<()>,
}

impl AccountTask {
    fn start(leader: &Arc<Leader>, role: Option<Role>) -> Self {
        let ((assignment, assigned), (has_swept, swept)) =
            (watch::channel(Assignment::default()), watch::channel(None));
        let task = tokio::spawn(AccountWatcher::new(leader.clone(), role).run(assigned, has_swept));
        Self {
            assignment,
            swept,
            _task: AbortOnDropHandle::new(task),
        }
    }
}

impl Watcher {
    /// Watches whenever this replica holds the Lease, until `stopping`.
    pub async fn run(self, stopping: CancellationToken) {
        let mut leadership = Leadership::new(&self.client, &self.namespace, &self.settings.lease);
        let take_turns = async {
            loop {
                leadership.acquire().await;
                tracing::info!("this replica now watches the bindings");
                let events = Events::new(
                    &self.client,
                    leadership.identity(),
                    self.settings.event_renewal,
                );
                tokio::select! {
                    () = leadership.hold() => tracing::warn!("lost the Lease; another replica will watch"),
                    () = self.lead(events) => {}
                }
                self.metrics.stopped_watching();
            }
        };
        let _: Option<()> = stopping.run_until_cancelled(take_turns).await;
        self.metrics.stopped_watching();
        leadership.release().await;
    }

    /// Dropping this stops all that it started; the next leader goes on from the rebind records.
    async fn lead(&self, events: Events) {
        let (reporter, notices) = Reporter::new(self.policy.clone(), &self.settings);
        let (reporter, deposed) = (Arc::new(reporter), CancellationToken::new());
        let _depose = deposed.clone().drop_guard();
        let leader = Arc::new(Leader {
            client: self.client.clone(),
            aws: self.aws.clone(),
            policy: self.policy.clone(),
            interval: self.settings.interval,
            rebinder: self
                .settings
                .rebind
                .then(|| Rebinder::new(self, events.clone(), reporter.clone(), deposed)),
            reporter,
        });
        let resume_rebinds = async {
            if let Some(rebinder) = &leader.rebinder {
                rebinder.follow_records().await;
            }
        };
        let mut bindings = Inventory::new(self.settings.interval);
        for api in BindingApi::ALL {
            let read = move |object: &DynamicObject| {
                Some(Stored::read(api, object)).filter(|binding| !binding.is_being_deleted)
            };
            bindings.watch(
                Kind::Binding(api),
                cluster::bindings(&self.client, api, None),
                read,
            );
        }
        tokio::join!(
            self.supervise(&leader, &bindings),
            self.watch_references(&bindings, &events),
            leader.reporter.deliver(&events, notices),
            resume_rebinds
        );
    }

    /// Hands each binding to its role's task, so that a slow account holds up no other, and sets the gauges.
    async fn supervise(&self, leader: &Arc<Leader>, inventory: &Inventory<Stored>) {
        let mut tasks: HashMap<Option<Role>, AccountTask> = HashMap::new();
        loop {
            if let Some(bindings) = inventory.snapshot().await {
                assign(leader, &bindings, &mut tasks);
                let pending = leader
                    .rebinder
                    .as_ref()
                    .map(|rebinder| rebinder.publish_pending());
                leader
                    .reporter
                    .publish(&bindings, pending.unwrap_or_default(), &self.metrics);
                // A sweep has ended once every account's has.
                let swept = tasks
                    .values()
                    .map(|task| *task.swept.borrow())
                    .min()
                    .unwrap_or(Some(Timestamp::now()));
                swept.inspect(|at| self.metrics.last_sweep(at.as_second()));
            }
            tokio::time::sleep((leader.interval / 2).min(LONGEST_TICK)).await;
        }
    }
}

fn assign(
    leader: &Arc<Leader>,
    bindings: &[Arc<Stored>],
    tasks: &mut HashMap<Option<Role>, AccountTask>,
) {
    let policy = lock(&leader.policy).clone();
    let mut by_role: HashMap<Option<&Role>, Vec<Arc<Stored>>> = HashMap::new();
    for binding in bindings {
        if let Some(rebinder) = &leader.rebinder {
            rebinder.take_request(binding);
        }
        match Watched::new(binding, policy.as_deref()) {
            Ok(_) => by_role
                .entry(binding.role())
                .or_default()
                .push(binding.clone()),
            Err(finding) => leader.reporter.finding(binding, &finding),
        }
    }
    let mut roles_by_account: HashMap<Option<&str>, usize> = HashMap::new();
    for (role, bindings) in &by_role {
        let looks = bindings.iter().any(|binding| leader.rebinds(binding));
        *roles_by_account.entry(role.map(Role::account)).or_default() += usize::from(looks);
    }
    tasks.retain(|role, _| by_role.contains_key(&role.as_ref()));
    for (role, bindings) in by_role {
        let task = tasks
            .entry(role.cloned())
            .or_insert_with(|| AccountTask::start(leader, role.cloned()));
        let roles = roles_by_account
            .get(&role.map(Role::account))
            .copied()
            .unwrap_or_default();
        task.assignment.send_replace(Assignment {
            bindings: bindings.into(),
            roles,
        });
    }
}
