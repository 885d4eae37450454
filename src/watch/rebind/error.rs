//! The errors that can delay or stop a rebind. Their messages appear in Events on the binding.

use crate::cluster::ClusterError;
use crate::kinds::binding::occupancy::Obstacle;
use crate::resources::AwsError;

#[derive(Clone, Debug, thiserror::Error)]
pub enum RebindError {
    #[error("a dry run shows that the new binding would be refused: {0}")]
    WouldBeRefused(ClusterError),
    #[error(
        "the binding's current target group is in service (a load balancer uses it), so the binding is not rebound automatically"
    )]
    StillInService,
    #[error(
        "the binding's current target group is in service and the new one is not. Have a load balancer use the new target group first"
    )]
    NewNotInService,
    #[error("{0}")]
    Contradicted(String),
    #[error(
        "the new target group does not exist, or is not one of those that the selector matches"
    )]
    NoMatch,
    #[error("the binding's selector now matches no usable target group, or more than one")]
    NothingToChoose,
    #[error("the new group {0}")]
    NotFree(Obstacle),
    #[error("{0}")]
    RoleRefused(String),
    #[error("AWS could not be asked about the target groups: {0}")]
    Aws(#[from] AwsError),
    #[error("the rebind record could not be stored: {0}")]
    NotRecorded(ClusterError),
    #[error("the old binding could not be deleted: {0}")]
    NotDeleted(ClusterError),
    #[error("the old binding is gone, and the new one could not be created: {0}")]
    NotCreated(ClusterError),
    #[error("the old binding is still held by its finalizers; is the controller running?")]
    StillFinalizing,
    #[error("the API server keeps answering that the binding has changed or is gone: {0}")]
    KeepsConflicting(ClusterError),
    #[error(transparent)]
    Cluster(#[from] ClusterError),
}
