//! Looks up target groups, certificates and load balancers in AWS.

pub mod certificates;
pub mod cursor;
pub mod facts;
pub mod load_balancers;
pub mod recent;
pub mod tagging;
pub mod target_groups;
