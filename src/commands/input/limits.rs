//! Limits the size of the manifests that a command reads. `docs/reference/limits.md` gives the same figures.

const MAX_BYTES: usize = 64 << 20;
const MAX_VALUES: usize = 5_000_000;
/// The most keys and values in one YAML document. A whole document is held in memory, at about 100 bytes a value.
const MAX_VALUES_OF_A_DOCUMENT: usize = 2_000_000;

#[derive(Debug, thiserror::Error)]
#[error(
    "the input is too large, so the rest was not read. With YAML aliases expanded, check takes {} MiB and {} million \
     keys and values in all, and {} million in one document. Check it in parts",
    MAX_BYTES >> 20, MAX_VALUES / 1_000_000, MAX_VALUES_OF_A_DOCUMENT / 1_000_000
)]
pub struct TooLarge;

/// Counts the bytes and the YAML values read so far, to enforce the limits on the size of the input.
#[derive(Default)]
pub struct Room {
    bytes: usize,
    values: usize,
    is_exceeded: bool,
}

impl Room {
    pub fn bytes_left(&self) -> usize {
        MAX_BYTES.saturating_sub(self.bytes)
    }

    /// Returns how many keys and values the next YAML document may have.
    pub fn values_left(&self) -> usize {
        MAX_VALUES
            .saturating_sub(self.values)
            .min(MAX_VALUES_OF_A_DOCUMENT)
    }

    pub fn take(&mut self, bytes: usize, values: usize) -> Result<(), TooLarge> {
        self.is_exceeded |= bytes > self.bytes_left() || values > self.values_left();
        (self.bytes, self.values) = (self.bytes + bytes, self.values + values);
        if self.is_exceeded {
            Err(TooLarge)
        } else {
            Ok(())
        }
    }

    pub fn is_exceeded(&self) -> bool {
        self.is_exceeded
    }
}
