//! Fills in ACM certificate ARNs from domain names: the kinds that take certificates, their ARN fields, and the rules.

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
