//! Reads HTTP request bodies within a fixed amount of memory.

use axum::body::{Body, HttpBody};
use futures::StreamExt;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::Instant;

use super::limits::{
    BODY_TIMEOUT, MAX_BODY_BYTES, MEMORY_FOR_LARGE_BODIES, MEMORY_FOR_SMALL_BODIES,
    SMALL_BODY_BYTES,
};
use super::refusal::Refusal;

/// The memory that all request bodies may use together. Each semaphore permit stands for one byte.
pub struct BodyMemory {
    small: Semaphore,
    large: Semaphore,
}

impl Default for BodyMemory {
    fn default() -> Self {
        Self {
            small: Semaphore::new(MEMORY_FOR_SMALL_BODIES),
            large: Semaphore::new(MEMORY_FOR_LARGE_BODIES),
        }
    }
}

impl BodyMemory {
    /// Reads a request body, and returns it with a permit for the memory that it uses. Hold the permit for as long as
    /// the body or anything parsed from it is in use.
    pub async fn read(
        &self,
        body: Body,
        deadline: Instant,
    ) -> Result<(Vec<u8>, SemaphorePermit<'_>), Refusal> {
        let reading = tokio::time::timeout_at(
            deadline.min(Instant::now() + BODY_TIMEOUT),
            self.collect(body),
        );
        reading.await.unwrap_or(Err(Refusal::TooSlow))
    }

    async fn collect(&self, body: Body) -> Result<(Vec<u8>, SemaphorePermit<'_>), Refusal> {
        let declared = body
            .size_hint()
            .exact()
            .map(|length| usize::try_from(length).unwrap_or(usize::MAX));
        if declared.is_some_and(|length| length > MAX_BODY_BYTES) {
            return Err(Refusal::TooLarge);
        }
        let mut bytes = Vec::new();
        let mut reserved = reserve(&self.small, 0)?;
        let mut is_large = false;
        let mut chunks = body.into_data_stream();
        while let Some(chunk) = chunks.next().await {
            let chunk =
                chunk.map_err(|_| Refusal::NotAReview("the body was cut off".to_owned()))?;
            let length = bytes.len() + chunk.len();
            if length > MAX_BODY_BYTES {
                return Err(Refusal::TooLarge);
            }
            // Reserve memory only for bytes that have arrived, so a client that sends little holds little.
            if length <= SMALL_BODY_BYTES {
                reserved.merge(reserve(&self.small, chunk.len())?);
            } else if !std::mem::replace(&mut is_large, true) {
                // Reserve memory for the whole body at once. Otherwise large bodies that arrive together could each get
                // part of the memory, and none would finish.
                let whole = declared.unwrap_or(MAX_BODY_BYTES);
                reserved = reserve(&self.large, whole)?;
                bytes.reserve_exact(whole.saturating_sub(bytes.len()));
            }
            bytes.extend_from_slice(&chunk);
        }
        Ok((bytes, reserved))
    }
}

fn reserve(memory: &Semaphore, bytes: usize) -> Result<SemaphorePermit<'_>, Refusal> {
    let bytes = u32::try_from(bytes).map_err(|_| Refusal::TooLarge)?;
    memory.try_acquire_many(bytes).map_err(|_| Refusal::Busy)
}
