//! The annotations with which an object asks arnhook for ACM certificates.

pub const DOMAINS: &str = "arnhook.dev/certificate-domains";

pub const TAGS: &str = "arnhook.dev/certificate-tags";
