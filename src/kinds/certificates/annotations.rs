//! The annotations that ask for certificates.

pub const DOMAINS: &str = "arnhook.dev/certificate-domains";

pub const TAGS: &str = "arnhook.dev/certificate-tags";
