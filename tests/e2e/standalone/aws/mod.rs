//! How arnhook calls AWS.

mod credentials;
mod faults;
mod lookups;
mod reuse;
mod roles;
mod tags;
