//! What the webhook admits and denies.

mod allow_from;
mod certificates;
mod custom_resources;
mod messages;
mod scope;
