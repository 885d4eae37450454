//! ELBv2's calls about several things at once.

use crate::resources::AwsError;

/// The most names or ARNs in one call.
pub const BATCH: usize = 20;

/// What `describe` says of those of `keys` that exist. One that does not fails its whole call, and the error
/// does not reliably say which, so such a batch is halved.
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
