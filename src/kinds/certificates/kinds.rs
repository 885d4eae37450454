//! The list of the kinds that take certificates. Admission, the watcher and every command read it.

use super::descriptor::Descriptor;
use super::{ingress, ingress_class_params, load_balancer_configuration};
use crate::kinds::service;

pub static DESCRIPTORS: [&Descriptor; 5] = [
    &ingress::INGRESS,
    &service::SERVICE,
    &ingress_class_params::CONTROLLER,
    &ingress_class_params::AUTO_MODE,
    &load_balancer_configuration::V1,
];

/// Auto Mode's kinds have the names of upstream's, and are counted with them.
pub fn one_of_each_name() -> Vec<&'static Descriptor> {
    let mut kinds = DESCRIPTORS.to_vec();
    kinds.dedup_by_key(|kind| kind.name);
    kinds
}
