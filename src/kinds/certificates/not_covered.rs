//! Builds the message for a domain that no certificate covers. Both denials and Events use this message.

use crate::text::Quoted;

/// Says that no certificate covers `domain`. `searched` is empty, or names the tags, account and region searched.
pub fn not_covered(domain: &str, searched: &str, closest: &[String]) -> String {
    let closest: String = closest
        .iter()
        .flat_map(|sentence| [" ", sentence])
        .collect();
    format!(
        "no usable certificate{searched} covers {}.{closest}",
        Quoted(domain)
    )
}
