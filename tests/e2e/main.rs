//! What a user does, with the real binary. One test program, as linking is slow.
//!
//! `standalone` needs nothing but Rust. The rest need the tools that `make` installs, so plain
//! `cargo test` leaves them out.

#[path = "../rig/mod.rs"]
mod rig;

mod standalone {
    mod allow_from;
    mod certificates;
    mod check;
    mod credentials;
    mod custom_resources;
    mod faults;
    mod limits;
    mod lookups;
    mod manifests;
    mod messages;
    mod offline;
    mod plans;
    mod prefill;
    mod project;
    mod reloading;
    mod resolve;
    mod reuse;
    mod roles;
    pub mod scope;
    mod server;
    mod suggest;
    mod tags;
}

mod cluster {
    mod admission;
    mod both_apis;
    mod callers;
    pub mod certificate_modes;
    mod certificates;
    mod chart;
    mod conditions;
    mod custom_resources;
    mod dashboard;
    mod doctor;
    mod following;
    mod free_groups;
    mod migration;
    mod neighbours;
    mod occupied;
    mod policy;
    mod rebind;
    mod rebind_command;
    mod rebind_faults;
    mod rebind_to;
    mod references;
    mod replacement;
    mod restore;
    mod rules;
    mod runbooks;
    mod scope;
    mod selectors;
    mod simulation;
    mod status;
    mod successors;
    mod unwanted;
    mod upgrade;
    mod waiting;
    mod watch;
    mod yaml;
}

mod gitops {
    mod argocd;
    mod cert_manager;
    mod flux;
}

mod aws_assumptions;
mod dist;
mod opentofu;
mod real_controller;
