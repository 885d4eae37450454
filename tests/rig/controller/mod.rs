//! The AWS Load Balancer Controller, real or a stand-in.

pub mod gateway_api;
pub mod ingress;
pub mod stand_in;
pub mod traffic;
pub mod webhooks;
