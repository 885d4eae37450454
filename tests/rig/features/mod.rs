//! Helpers that the tests of one feature share.

pub mod certificate_modes;
pub mod lookups;
pub mod rebinding;
pub mod references;
pub mod scope;
