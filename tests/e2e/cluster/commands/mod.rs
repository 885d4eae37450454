//! The commands that read a cluster, and the guides that use them.

mod doctor;
mod migration;
mod rebind;
mod runbooks;
mod status;
mod yaml;
