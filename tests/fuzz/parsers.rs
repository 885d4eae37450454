//! The parsers, compiled from the product's own files, since the crate does not export them.

#[path = "../../src/policy/mod.rs"]
pub mod policy;
#[path = "../../src/resources/mod.rs"]
pub mod resources;
#[path = "../../src/text.rs"]
pub mod text;
