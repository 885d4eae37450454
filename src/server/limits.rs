//! What a client may cost us. `docs/reference/limits.md` gives the same figures.

use std::time::Duration;

/// An object goes up to 3 MiB, and an update carries two.
pub const MAX_BODY_BYTES: usize = 8 << 20;
/// Larger bodies draw on memory of their own, so that they cannot crowd out ordinary ones.
pub const SMALL_BODY_BYTES: usize = 32 << 10;
pub const MEMORY_FOR_SMALL_BODIES: usize = 24 << 20;
pub const MEMORY_FOR_LARGE_BODIES: usize = 24 << 20;
pub const MAX_JSON_DEPTH: usize = 128;
pub const MAX_HEADER_BYTES: u16 = 16 << 10;

/// Whatever its body, a request takes some kilobytes.
pub const MAX_REQUESTS: usize = 6000;
pub const MAX_CONNECTIONS: usize = 1024;
pub const MAX_ADMIN_CONNECTIONS: usize = 64;
pub const MAX_STREAMS_PER_CONNECTION: u32 = 250;

pub const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(5);
/// From their first byte, or for a stranger from the handshake.
pub const FIRST_HEADERS_TIMEOUT: Duration = Duration::from_secs(10);
pub const BODY_TIMEOUT: Duration = Duration::from_secs(5);
/// Longer than the API server keeps an idle connection (90 s): were we the one to close it, a review
/// sent at that moment would fail.
pub const IDLE_TIMEOUT: Duration = Duration::from_secs(120);
/// With the default shutdown delay, this fits in a pod's 30 s of grace.
pub const DRAIN_TIMEOUT: Duration = Duration::from_secs(20);
