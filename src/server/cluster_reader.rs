//! Reads from Kubernetes during admission: which IP addresses and instances belong to this cluster, and whether a CRD
//! has the field that arnhook fills in.

use kube::Client;
use tokio::sync::{Mutex, OnceCell, Semaphore};
use tokio::time::{Instant, timeout_at};

use crate::cluster::{self, ClusterError, crds};
use crate::kinds::Kind;
use crate::resources::target_group::{OwnSource, OwnUnreadable};
use crate::verdict::{Cause, Denial};

/// The most EndpointSlice lists that run at once. Each holds its objects in memory, and thousands of admission requests
/// can wait at once.
const LISTS_AT_ONCE: usize = 8;

/// Reads from the Kubernetes API during admission. It connects on first use, because most installations never need it.
pub struct ClusterReader {
    access: cluster::Access,
    client: OnceCell<Client>,
    endpoint_lists: Semaphore,
    /// The last list of the Nodes' instance IDs, and when that list began.
    nodes: Mutex<Option<(Instant, Vec<String>)>>,
}

impl ClusterReader {
    pub fn new(access: cluster::Access) -> Self {
        Self {
            access,
            client: OnceCell::new(),
            endpoint_lists: Semaphore::new(LISTS_AT_ONCE),
            nodes: Mutex::default(),
        }
    }

    async fn client(&self) -> Result<&Client, ClusterError> {
        self.client
            .get_or_try_init(|| cluster::connect(&self.access))
            .await
    }

    /// Reads the IP addresses of a Service's endpoints, or the EC2 instance IDs of the Nodes, as `source` specifies.
    pub async fn own_targets(
        &self,
        source: &OwnSource,
        namespace: &str,
        deadline: Instant,
    ) -> Result<Vec<String>, OwnUnreadable> {
        let read = async {
            let client = self.client().await?;
            match source {
                OwnSource::Nodes => self.instance_ids(client).await,
                OwnSource::Service(name) => {
                    let _permit = self.endpoint_lists.acquire().await;
                    cluster::endpoint_addresses(client, namespace, name).await
                }
            }
        };
        let read = timeout_at(deadline, read).await;
        read.unwrap_or_else(|_elapsed| Err(ClusterError::too_slow()))
            .map_err(|error| OwnUnreadable {
                is_forbidden: matches!(error.code(), Some(401 | 403)),
                cause: error.to_string(),
            })
    }

    /// Lists the Nodes' EC2 instance IDs. Concurrent admission requests share one list call, which begins after all of
    /// them have asked, so that no request gets stale data.
    async fn instance_ids(&self, client: &Client) -> Result<Vec<String>, ClusterError> {
        let asked_at = Instant::now();
        let mut last = self.nodes.lock().await;
        if let Some((_, ids)) = last.as_ref().filter(|(began, _)| *began >= asked_at) {
            return Ok(ids.clone());
        }
        let began = Instant::now();
        let ids = cluster::instance_ids(client).await?;
        *last = Some((began, ids.clone()));
        Ok(ids)
    }

    /// Returns a denial if the CRD lacks the field that arnhook fills in, because the API server would silently drop
    /// that field. The error is a warning that says why the CRD could not be read.
    pub async fn schema_refusal(
        &self,
        kind: Kind,
        deadline: Instant,
    ) -> Result<Option<Denial>, String> {
        let Kind::WithCertificates(descriptor) = kind else {
            return Ok(None);
        };
        let field = descriptor.field;
        let Some(pointer) = field.in_schema() else {
            return Ok(None);
        };
        let read = async { crds::has_in_schema(self.client().await?, kind, &pointer).await };
        let name = kind.resource_name();
        let unread = |why: String| {
            format!(
                "the API server drops {field} if the CRD {name} lacks it, and that CRD could not be read: {why}"
            )
        };
        match timeout_at(deadline, read).await {
            Ok(Ok(true)) => Ok(None),
            Ok(Ok(false)) => Ok(Some(Denial::new(
                Cause::Unusable,
                format!(
                    "the CRD {name} is too old to have {field}, so the API server would drop the certificates. \
                     Upgrade the controller and its CRDs, which helm upgrade leaves as they are, or annotate each Ingress instead."
                ),
            ))),
            Ok(Err(error)) => Err(unread(error.to_string())),
            Err(elapsed) => Err(unread(elapsed.to_string())),
        }
    }
}
