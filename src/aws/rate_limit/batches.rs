//! Helpers for ELBv2 calls that describe several resources at once.

use crate::resources::AwsError;

/// The maximum number of names or ARNs in one ELBv2 call.
pub const BATCH: usize = 20;

/// Calls `describe` on `keys` in batches, and returns the resources that exist. One missing resource fails the whole
/// call, and the error does not reliably name it, so a failed batch is split in half and retried.
pub async fn all_that_exist<'a, K, T, F>(
    keys: &'a [K],
    describe: impl Fn(&'a [K]) -> F,
) -> Result<T, AwsError>
where
    T: Default + IntoIterator + Extend<T::Item>,
    F: Future<Output = Result<Option<T>, AwsError>>,
{
    let mut found = T::default();
    let mut batches = Vec::from_iter(keys.chunks(BATCH));
    while let Some(batch) = batches.pop() {
        match describe(batch).await? {
            Some(described) => found.extend(described),
            None if batch.len() > 1 => batches.extend(batch.chunks(batch.len().div_ceil(2))),
            None => {}
        }
    }
    Ok(found)
}
