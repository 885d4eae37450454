//! Limits on the memory, connections and time that clients can use. `docs/reference/limits.md` lists the same figures.

use std::time::Duration;

/// The largest request body. A Kubernetes object can be 3 MiB, and an UPDATE request holds the old and the new object.
pub const MAX_BODY_BYTES: usize = 8 << 20;
/// Request bodies above this size use a separate memory pool, so that they cannot starve ordinary requests.
pub const SMALL_BODY_BYTES: usize = 32 << 10;
pub const MEMORY_FOR_SMALL_BODIES: usize = 24 << 20;
pub const MEMORY_FOR_LARGE_BODIES: usize = 24 << 20;
pub const MAX_JSON_DEPTH: usize = 128;
pub const MAX_HEADER_BYTES: u16 = 16 << 10;

/// The most requests in progress at once. Each uses a few kilobytes of memory, however small its body is.
pub const MAX_REQUESTS: usize = 6000;
pub const MAX_CONNECTIONS: usize = 1024;
pub const MAX_ADMIN_CONNECTIONS: usize = 64;
pub const MAX_STREAMS_PER_CONNECTION: u32 = 250;

pub const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(5);
/// How long a connection's first request headers may take to arrive. The time starts at the first byte for an allowed
/// client, and at the end of the TLS handshake for an unknown client.
pub const FIRST_HEADERS_TIMEOUT: Duration = Duration::from_secs(10);
pub const BODY_TIMEOUT: Duration = Duration::from_secs(5);
/// How long an idle connection stays open. It is longer than the API server's own limit (90 s), because an admission
/// request would fail if it were sent just as arnhook closed the connection.
pub const IDLE_TIMEOUT: Duration = Duration::from_secs(120);
/// How long shutdown waits for requests in progress. Added to the default `--shutdown-delay`, it fits in a pod's
/// termination grace period of 30 s.
pub const DRAIN_TIMEOUT: Duration = Duration::from_secs(20);
