//! Tests on a real API server.

mod admission;
mod commands;
mod installation;
mod rebinding;
mod references;
