//! After admission: noticing that what an object holds was replaced, and healing it for those who ask.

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

/// Of each kind of write to the API server. Upstream asks AWS for each binding that is created, and refuses most
/// of a larger crowd. This many share our own calls.
const WRITES_AT_ONCE: usize = 20;

pub struct Watcher {
    pub client: Client,
    pub namespace: String,
    pub aws: Arc<Aws>,
    pub metrics: Arc<Metrics>,
    pub policy: CurrentPolicy,
    pub scope: Scope,
    pub settings: WatchSettings,
    /// This starts empty, and the watcher keeps it up to date.
    pub bindings: AllBindings,
}

pub struct WatchSettings {
    pub interval: Duration,
    pub event_renewal: Duration,
    /// The Lease's name.
    pub lease: String,
    pub rebind: bool,
    pub follow: bool,
    /// How many bindings may be moved off groups in service in ten minutes.
    pub rebind_limit: u16,
    pub rebind_wait: Duration,
}

/// The cluster's bindings, as the watch last showed them.
pub type AllBindings = Arc<Mutex<Vec<Arc<Stored>>>>;
