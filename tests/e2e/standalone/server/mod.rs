//! The HTTP server.

mod lifecycle;
mod limits;
mod reloading;
