//! Sets up the AWS SDK: credentials, sessions, endpoints, the HTTP client and error handling.

pub mod access;
pub mod action;
pub mod attempt;
pub mod credentials;
pub mod endpoints;
pub mod errors;
pub mod http;
pub mod identity;
pub mod sessions;
pub mod whole_xml;
