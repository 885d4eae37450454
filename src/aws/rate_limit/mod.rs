//! Staying within AWS's rate limits: the budget of calls, retries, and lookups that share a call.

pub mod asker;
pub mod batches;
pub mod budget;
pub mod listing_turns;
pub mod loader;
pub mod service;
