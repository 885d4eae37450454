//! What stands in for AWS: the fake, moto, and a proxy that gives moto health checks.

pub mod fake;
pub mod health_checks;
pub mod moto;
pub mod pod_identity;
