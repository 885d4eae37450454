//! Whether a CRD has the field that we would fill in. The API server drops one that it lacks, without a word.

use kube::Client;
use tokio::sync::OnceCell;
use tokio::time::{Instant, timeout_at};

use crate::cluster::{self, crds};
use crate::kinds::Kind;
use crate::verdict::{Cause, Denial};

/// Most installations never ask, so it connects only when one does.
pub struct Schemas {
    access: cluster::Access,
    client: OnceCell<Client>,
}

impl Schemas {
    pub fn new(access: cluster::Access) -> Self {
        Self {
            access,
            client: OnceCell::new(),
        }
    }

    /// The denial if the CRD is too old. The error is a warning that says why that is not known.
    pub async fn refusal(&self, kind: Kind, deadline: Instant) -> Result<Option<Denial>, String> {
        let Kind::WithCertificates(descriptor) = kind else {
            return Ok(None);
        };
        let field = descriptor.field;
        let Some(pointer) = field.in_schema() else {
            return Ok(None);
        };
        let read = async {
            let client = self
                .client
                .get_or_try_init(|| cluster::connect(&self.access))
                .await?;
            crds::has_in_schema(client, kind, &pointer).await
        };
        let name = kind.resource_name();
        let unread = |why: String| {
            format!(
                "if the CRD {name} is too old for {field}, that is dropped. It could not be read: {why}"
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
