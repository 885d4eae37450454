//! The rules for a stored binding: its state, when it is rebound, and what its owner is advised to do.

pub mod advice;
pub mod coverage;
pub mod rebind;
pub mod state;
pub mod stored;
