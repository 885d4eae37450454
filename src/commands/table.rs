//! Output for people.

use std::io::{self, Write};

use anstyle::{AnsiColor, Style};
use tabwriter::TabWriter;

pub const GOOD: Style = AnsiColor::Green.on_default();
pub const BAD: Style = AnsiColor::Red.on_default().bold();
pub const DOUBTFUL: Style = AnsiColor::Yellow.on_default();

pub fn paint(style: Style, text: &str) -> String {
    format!("{style}{text}{style:#}")
}

/// A user's text, unable to move the cursor or break a row.
pub fn plain(text: &str) -> String {
    text.chars()
        .map(|c| {
            if c.is_control() {
                c.escape_default().to_string()
            } else {
                c.to_string()
            }
        })
        .collect()
}

/// A cell for text that may be absent.
pub fn cell(text: Option<&str>) -> String {
    text.map_or_else(|| "-".to_owned(), plain)
}

pub fn table<const N: usize>(
    header: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> io::Result<String> {
    let mut writer = TabWriter::new(Vec::new()).ansi(true);
    writeln!(writer, "{}", header.join("\t"))?;
    for row in rows {
        writeln!(writer, "{}", row.join("\t"))?;
    }
    let bytes = writer
        .into_inner()
        .map_err(|error| io::Error::from(error.error().kind()))?;
    String::from_utf8(bytes).map_err(io::Error::other)
}
