//! Tests that need only the binary and the fake AWS.

mod admission;
mod aws;
mod commands;
mod project;
mod server;
