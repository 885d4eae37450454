//! The watcher. It notices when the AWS resource that a stored object names has been replaced, reports that, and
//! updates the objects that opted in.

mod advice;
mod bindings;
mod context;
mod events;
mod inspector;
mod inventory;
mod last_sweep;
mod leader;
mod lease;
mod policy_checks;
mod rebind;
mod references;
mod report;
mod schedule;
mod sweeper;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use kube::Client;

pub use bindings::BindingSweeper;
pub use context::Context;
pub use events::{FINDING_ANNOTATION, Reason};
pub use inspector::Inspector;
pub use last_sweep::{LAST_SWEEPS_ANNOTATION, LastSweep, LastSweeps};
pub use rebind::{Record, Records};
pub use references::{ReferenceSweeper, list_references};
pub use sweeper::{sweep_once, without_aws};

use crate::aws::Aws;
use crate::kinds::binding::Stored;
use crate::metrics::Metrics;
use crate::policy::CurrentPolicy;
use crate::resources::Scope;

/// How many writes of each kind the watcher sends to the API server at once. It is limited because the controller calls
/// AWS for each new binding, and refuses most creates if many more arrive together. It is not lower, because concurrent
/// writes share the AWS calls of arnhook's webhook.
const WRITES_AT_ONCE: usize = 20;

pub struct Watcher {
    pub client: Client,
    pub namespace: String,
    pub aws: Arc<Aws>,
    pub metrics: Arc<Metrics>,
    pub policy: CurrentPolicy,
    pub scope: Scope,
    pub settings: WatchSettings,
    /// The list of the cluster's bindings. It starts empty, and the watcher keeps it up to date.
    pub bindings: AllBindings,
}

pub struct WatchSettings {
    pub interval: Duration,
    pub event_renewal: Duration,
    /// The name of the Lease that elects the one replica that runs the watcher.
    pub lease: String,
    pub rebind: bool,
    pub follow: bool,
    /// How many bindings may be rebound in ten minutes away from target groups that a load balancer still uses.
    pub rebind_limit: u16,
    pub rebind_wait: Duration,
}

/// A shared list of the cluster's TargetGroupBindings, as the Kubernetes watch last reported them.
pub type AllBindings = Arc<Mutex<Vec<Arc<Stored>>>>;
