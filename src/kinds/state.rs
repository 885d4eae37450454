//! The one-word result of comparing a stored object with AWS, as `arnhook status` and the metrics show it.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub enum State {
    Replaced,
    Missing,
    Ambiguous,
    Unknown,
    Current,
}

impl State {
    pub const ALL: [Self; 5] = [
        Self::Current,
        Self::Replaced,
        Self::Ambiguous,
        Self::Missing,
        Self::Unknown,
    ];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Current => "Current",
            Self::Replaced => "Replaced",
            Self::Ambiguous => "Ambiguous",
            Self::Missing => "Missing",
            Self::Unknown => "Unknown",
        }
    }
}
