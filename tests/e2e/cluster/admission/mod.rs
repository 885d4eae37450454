//! What the webhook admits and denies.

mod both_apis;
mod by_name;
mod conditions;
mod neighbours;
mod occupied;
mod policy;
mod restore;
mod rules;
mod scope;
mod selectors;
