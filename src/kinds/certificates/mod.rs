//! Certificates by domain: the kinds that take them, where each keeps its ARNs, and the rules that fill those in.

pub mod annotations;
pub mod descriptor;
pub mod field;
pub mod ingress;
pub mod ingress_class_params;
pub mod kinds;
mod listeners;
pub mod literal;
pub mod load_balancer_configuration;
mod not_covered;
pub mod rules;

pub use annotations::{DOMAINS, TAGS};
pub use not_covered::not_covered;
pub use rules::{mutate, stored_reference, usage, validate};
