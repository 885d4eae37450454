//! Helpers that decode text from users and other programs, and quote it in arnhook's messages.

use std::borrow::Cow;
use std::error::Error;
use std::fmt;

use rapidfuzz::distance::osa;
use regex::bytes::{Regex, RegexBuilder};

/// The most characters of a value that a message quotes. It is long enough for an ARN.
const MAX_QUOTED_CHARS: usize = 140;

/// Shows text in quotes, on one line, and cut short if it is long.
pub struct Quoted<'a>(pub &'a str);

impl fmt::Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", shorten(self.0, MAX_QUOTED_CHARS))
    }
}

/// Truncates `text` to at most `max_chars` characters. Truncated text ends in three dots.
pub fn shorten(text: &str, max_chars: usize) -> String {
    if text.chars().nth(max_chars).is_none() {
        return text.to_owned();
    }
    let kept: String = text.chars().take(max_chars.saturating_sub(3)).collect();
    format!("{kept}...")
}

/// Quotes the items and joins them into an English list, such as `"a", "b" or "c"`.
pub fn quoted_list(items: &[impl AsRef<str>], conjunction: &str) -> String {
    let quoted: Vec<String> = items
        .iter()
        .map(|item| Quoted(item.as_ref()).to_string())
        .collect();
    match quoted.split_last() {
        Some((last, rest)) if !rest.is_empty() => {
            format!("{} {conjunction} {last}", rest.join(", "))
        }
        _ => quoted.concat(),
    }
}

/// Returns `namespace/name`, or only the name for an object that has no namespace.
pub fn qualified(namespace: &str, name: &str) -> String {
    let slash = if namespace.is_empty() { "" } else { "/" };
    format!("{namespace}{slash}{name}")
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("it is not UTF-8 text; save it as UTF-8")]
pub struct NotText {
    /// The text with its invalid bytes replaced, which is enough for a format that reads only ASCII, such as PEM.
    pub lossy: String,
}

/// Decodes a user's file, and removes byte-order marks. Files that were joined with `cat` can each have their own.
pub fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, NotText> {
    const LINE_WITH_BOM: &str = "\n\u{feff}";
    match encoding_rs::UTF_8.decode(bytes) {
        (text, _, true) => Err(NotText {
            lossy: text.into_owned(),
        }),
        (text, ..) if text.contains(LINE_WITH_BOM) => Ok(text.replace(LINE_WITH_BOM, "\n").into()),
        (text, ..) => Ok(text),
    }
}

/// Compiles an ASCII-only regular expression that is a constant in the source code.
#[expect(
    clippy::expect_used,
    reason = "the pattern is a constant, and a unit test uses each one"
)]
pub fn constant_regex(pattern: &'static str) -> Regex {
    RegexBuilder::new(pattern)
        .unicode(false)
        .build()
        .expect("a valid pattern")
}

/// Returns the edit distance between two strings. Transposing two adjacent characters counts as one edit.
pub fn edit_distance(a: &str, b: &str) -> usize {
    // Compare only this many bytes, so that a huge input wastes no time. Any label or annotation key is shorter.
    const MAX_BYTES: usize = 320;
    osa::distance(a.bytes().take(MAX_BYTES), b.bytes().take(MAX_BYTES))
}

/// Returns the message of an error's innermost cause, which says what actually went wrong.
pub fn root_cause(error: &(dyn Error + 'static)) -> String {
    let innermost = std::iter::successors(Some(error), |&error| error.source()).last();
    innermost.unwrap_or(error).to_string().replace('\n', " ")
}

/// Whether `text` contains unrendered template syntax such as `{{`, or a template's output for a missing value.
pub fn is_unrendered(text: &str) -> bool {
    text.contains("{{") || text.contains("${") || lacks_a_value(text)
}

/// Whether `text` contains what a Go template, such as Helm's, prints for a value that is not set.
pub fn lacks_a_value(text: &str) -> bool {
    ["<no value>", "<nil>", "%!"]
        .iter()
        .any(|output| text.contains(output))
}

/// Returns the error message for text that contains an unrendered template or a missing template value.
pub fn unrendered(text: &str) -> &'static str {
    if lacks_a_value(text) {
        "it holds what a template prints for a value that is not set; set that value"
    } else {
        "it is an unrendered template; check that the tool that should fill it in has run"
    }
}

/// Splits a hand-written list at commas and whitespace. It ignores empty items, and dots at the end of an item.
pub fn list_items(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| c == ',' || c.is_whitespace())
        .map(|item| item.trim_end_matches('.'))
        .filter(|item| !item.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_byte_order_mark_makes_no_difference_and_another_encoding_is_named() {
        let utf16: Vec<u8> = "\u{feff}a\nb"
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect();
        for bytes in ["a\nb".as_bytes(), "\u{feff}a\n\u{feff}b".as_bytes(), &utf16] {
            assert_eq!(decode(bytes).unwrap(), "a\nb");
        }
        assert!(
            decode(b"caf\xe9")
                .unwrap_err()
                .to_string()
                .contains("save it as UTF-8")
        );
    }
}
