//! Certificates by domain: the kinds that take them, where each keeps its ARNs, and the rules that fill those in.

pub mod descriptor;
pub mod field;
pub mod ingress;
pub mod ingress_class_params;
pub mod literal;
pub mod load_balancer_configuration;
pub mod rules;

pub use rules::{DOMAINS, TAGS, mutate, not_covered, stored_reference, usage, validate};
