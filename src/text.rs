//! Other people's text: reading it, and putting it into our messages.

use std::borrow::Cow;
use std::error::Error;
use std::fmt;

use rapidfuzz::distance::osa;
use regex::bytes::{Regex, RegexBuilder};

/// Long enough for an ARN.
const MAX_QUOTED_CHARS: usize = 140;

/// Shows text in quotes, on one line, and cut short if it is long.
pub struct Quoted<'a>(pub &'a str);

impl fmt::Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", shorten(self.0, MAX_QUOTED_CHARS))
    }
}

/// At most `max_chars` characters, the last three being dots if any were cut.
pub fn shorten(text: &str, max_chars: usize) -> String {
    if text.chars().nth(max_chars).is_none() {
        return text.to_owned();
    }
    let kept: String = text.chars().take(max_chars.saturating_sub(3)).collect();
    format!("{kept}...")
}

/// `"a"`, `"a" or "b"`, `"a", "b" or "c"`.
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

/// `namespace/name`, or the name alone for an object that has no namespace.
pub fn qualified(namespace: &str, name: &str) -> String {
    let slash = if namespace.is_empty() { "" } else { "/" };
    format!("{namespace}{slash}{name}")
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("it is not UTF-8 text; save it as UTF-8")]
pub struct NotText {
    /// For a format that reads only what is ASCII.
    pub lossy: String,
}

/// The text of a user's file, without byte-order marks. Files that were joined with cat each bring theirs.
pub fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, NotText> {
    const MARKED_LINE: &str = "\n\u{feff}";
    match encoding_rs::UTF_8.decode(bytes) {
        (text, _, true) => Err(NotText {
            lossy: text.into_owned(),
        }),
        (text, ..) if text.contains(MARKED_LINE) => Ok(text.replace(MARKED_LINE, "\n").into()),
        (text, ..) => Ok(text),
    }
}

/// A pattern from the source code, over ASCII.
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

/// Edits between two texts, a swap of neighbours counting as one.
pub fn edit_distance(a: &str, b: &str) -> usize {
    // Kubernetes keys are shorter than this; the bound keeps a huge one from costing time.
    const MAX_BYTES: usize = 320;
    osa::distance(a.bytes().take(MAX_BYTES), b.bytes().take(MAX_BYTES))
}

/// The innermost cause, which is the one that says what went wrong.
pub fn root_cause(error: &(dyn Error + 'static)) -> String {
    let innermost = std::iter::successors(Some(error), |&error| error.source()).last();
    innermost.unwrap_or(error).to_string().replace('\n', " ")
}

/// Whether a template tool left its own syntax in `text`.
pub fn is_unrendered(text: &str) -> bool {
    text.contains("{{") || text.contains("${") || lacks_a_value(text)
}

/// Whether it holds what a Go template, such as Helm's, prints for a value that is not set.
pub fn lacks_a_value(text: &str) -> bool {
    ["<no value>", "<nil>", "%!"]
        .iter()
        .any(|mark| text.contains(mark))
}

/// What is wrong with text that [`is_unrendered`].
pub fn unrendered(text: &str) -> &'static str {
    if lacks_a_value(text) {
        "it holds what a template prints for a value that is not set; set that value"
    } else {
        "it is an unrendered template; check that the tool that should fill it in has run"
    }
}

/// The items of a list as people write one. Spaces, newlines and a trailing comma or dot make no difference.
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
