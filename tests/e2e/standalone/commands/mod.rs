//! The commands that need no cluster.

mod check;
mod manifests;
mod offline;
mod plans;
mod prefill;
mod resolve;
mod suggest;
