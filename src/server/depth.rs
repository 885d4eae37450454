//! Limits how deeply a request's JSON is nested. serde_json enforces its own limit only on values that it builds, and
//! it skips over most of an AdmissionReview.

use super::limits::MAX_JSON_DEPTH;

pub fn is_too_deep(json: &[u8]) -> bool {
    let mut depth = 0_usize;
    let mut is_in_string = false;
    let mut bytes = json.iter();
    while let Some(byte) = bytes.next() {
        match (byte, is_in_string) {
            (b'"', _) => is_in_string = !is_in_string,
            (b'\\', true) => _ = bytes.next(),
            (b'[' | b'{', false) if depth == MAX_JSON_DEPTH => return true,
            (b'[' | b'{', false) => depth += 1,
            (b']' | b'}', false) => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    false
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_brackets_that_are_open_and_outside_strings_count() {
        for (json, expected) in [
            ("[".repeat(128), false),
            ("[".repeat(129), true),
            ("{}".repeat(500), false),
            (format!(r#""\"{}""#, "[".repeat(500)), false),
            (format!(r#""\\"{}"#, "[".repeat(500)), true),
        ] {
            assert_eq!(is_too_deep(json.as_bytes()), expected, "{json}");
        }
    }
}
