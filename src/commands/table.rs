//! Formats human-readable output: tables, wrapped paragraphs and colours.

use std::io::{self, Write};

use anstyle::{AnsiColor, Style};
use tabwriter::TabWriter;

pub const GOOD: Style = AnsiColor::Green.on_default();
pub const BAD: Style = AnsiColor::Red.on_default().bold();
pub const DOUBTFUL: Style = AnsiColor::Yellow.on_default();

pub fn paint(style: Style, text: &str) -> String {
    format!("{style}{text}{style:#}")
}

/// Escapes user text so that it cannot move the cursor, break a row, reorder text or start a CI runner's `##` command.
pub fn plain(text: &str) -> String {
    let reorders = |c: char| matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let mut previous = ' ';
    text.chars()
        .map(|c| {
            if (std::mem::replace(&mut previous, c), c) == ('#', '#') {
                "\\#".to_owned()
            } else if c.is_control() || reorders(c) {
                c.escape_default().to_string()
            } else {
                c.to_string()
            }
        })
        .collect()
}

/// Shortens a name to 80 characters, because one very long name would widen every row of a table.
pub fn brief(name: &str) -> String {
    const MAX_CHARS: usize = 80;
    crate::text::shorten(name, MAX_CHARS)
}

/// Returns the escaped text for a table cell, or `-` if there is no text.
pub fn cell(text: Option<&str>) -> String {
    text.map_or_else(|| "-".to_owned(), plain)
}

/// Returns the value of the `COLUMNS` variable, or else the width of the terminal that standard output goes to.
fn terminal_width() -> Option<usize> {
    let given = std::env::var("COLUMNS")
        .ok()
        .and_then(|text| text.parse().ok());
    let measured = || {
        Some(usize::from(
            terminal_size::terminal_size_of(io::stdout())?.0.0,
        ))
    };
    given.filter(|width| *width > 0).or_else(measured)
}

/// Wraps `text` to the terminal's width. The first line starts with `label`, and later lines are indented to match. In
/// a pipe the text stays on one line, so that it can be searched.
pub fn paragraph(label: &str, text: &str) -> String {
    let indent = " ".repeat(label.len());
    let options = textwrap::Options::new(terminal_width().unwrap_or(usize::MAX))
        .initial_indent(label)
        .subsequent_indent(&indent)
        // Never break a name or an ARN across lines, so that it can be copied.
        .word_splitter(textwrap::WordSplitter::NoHyphenation)
        .break_words(false);
    textwrap::fill(&plain(text), options) + "\n"
}

/// Makes a table that fits the terminal, or 120 columns in a pipe. Each list in `cuts` names columns that may be cut
/// short, and the columns that matter least come first.
pub fn fitted_table<const N: usize>(
    header: [&str; N],
    mut rows: Vec<[String; N]>,
    cuts: &[&[usize]],
) -> io::Result<String> {
    const GAP: usize = 2;
    let room = terminal_width().unwrap_or(120);
    let width = |text: &str| {
        anstream::adapter::strip_str(text)
            .to_string()
            .chars()
            .count()
    };
    let mut widths = header.map(str::len);
    for row in &rows {
        widths
            .iter_mut()
            .zip(row)
            .for_each(|(widest, text)| *widest = width(text).max(*widest));
    }
    // No column is cut below 15 characters while another column is still wider than that.
    for narrowest in [15, 10] {
        for columns in cuts {
            while widths.iter().sum::<usize>() + GAP * (N - 1) > room
                && let Some(&widest) = columns.iter().max_by_key(|&&column| widths[column])
                && widths[widest] > narrowest
            {
                widths[widest] -= 1;
            }
        }
    }
    for row in &mut rows {
        for &column in cuts.iter().copied().flatten() {
            row[column] = without_middle(&row[column], widths[column]);
        }
    }
    table(header, rows.into_iter())
}

/// Shortens `text` to `width` by replacing its middle with `...`. The end is kept, as generated names differ there.
fn without_middle(text: &str, width: usize) -> String {
    let chars = Vec::from_iter(text.chars());
    if chars.len() <= width {
        return text.to_owned();
    }
    let end = (width - 3) / 2;
    let start = String::from_iter(&chars[..width - 3 - end]);
    format!(
        "{start}...{}",
        String::from_iter(&chars[chars.len() - end..])
    )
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
