//! Keeps arnhook within AWS's rate limits, with a rate limiter, retries, and batching of lookups into shared calls.

pub mod asker;
pub mod batches;
pub mod budget;
pub mod listing_turns;
pub mod loader;
pub mod service;
