//! Has the real controller build an Ingress's listener.

use serde_json::json;

use crate::rig::aws::moto::Moto;
use crate::rig::kubernetes::cluster::reference;
use crate::rig::world::World;
use crate::rig::{eventually, merged};

pub fn add_ingress_class(world: &World) {
    let class = reference("networking.k8s.io/v1", "IngressClass", "", "alb");
    let spec = json!({"spec": {"controller": "ingress.k8s.aws/alb"}});
    world.kubectl_on(&["create"], &merged(&class, spec)).ok();
}

/// Waits until the one listener with a certificate has `certificate`.
#[track_caller]
pub fn wait_for_listener_with(moto: &Moto, certificate: &str) {
    eventually("the listener has the certificate", || {
        let defaults = moto.home().default_certificates();
        (defaults == [certificate]).then_some(()).ok_or(defaults)
    });
}
