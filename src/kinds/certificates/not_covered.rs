//! The message for a domain that no certificate covers. Denials and Events share it.

use crate::text::Quoted;

/// `place` is empty, or says where we looked.
pub fn not_covered(domain: &str, place: &str, closest: &[String]) -> String {
    let closest: String = closest
        .iter()
        .flat_map(|sentence| [" ", sentence])
        .collect();
    format!(
        "no usable certificate{place} covers {}.{closest}",
        Quoted(domain)
    )
}
