//! The chart, the webhook's certificate, and upgrades.

mod callers;
mod certificate_modes;
mod certificates;
mod chart;
mod dashboard;
mod upgrade;
