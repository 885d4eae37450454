//! Tests that need only the binary and the fake AWS.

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
mod scope;
mod server;
mod suggest;
mod tags;
