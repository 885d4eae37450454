//! What a user does, with the real binary. One test program, as linking is slow.
//!
//! `standalone` needs nothing but Rust. The rest need the tools that `make` installs, so plain
//! `cargo test` leaves them out.

#[path = "../rig/mod.rs"]
mod rig;

mod gitops {
    mod argocd;
    mod cert_manager;
    mod flux;
}

mod aws_assumptions;
mod cluster;
mod dist;
mod opentofu;
mod real_controller;
mod standalone;
