//! A real API server, and what stands in for the rest of a cluster.

pub mod balancer;
pub mod cluster;
pub mod control_plane;
pub mod load;
pub mod pod;
