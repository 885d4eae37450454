//! Lists the Kubernetes kinds that take certificates. The webhook, the watcher and every command use this list.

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

/// Returns one descriptor per kind name. An EKS Auto Mode kind is counted as the controller's kind of the same name.
pub fn one_of_each_name() -> Vec<&'static Descriptor> {
    let mut kinds = DESCRIPTORS.to_vec();
    kinds.dedup_by_key(|kind| kind.name);
    kinds
}
