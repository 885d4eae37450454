//! `-o github`: workflow commands, which GitHub Actions shows as annotations on a pull request.

use crate::commands::input::STANDARD_INPUT;

pub fn annotation(
    level: &str,
    file: &str,
    line: Option<u64>,
    title: &str,
    message: &str,
) -> String {
    let mut properties = Vec::new();
    if file != STANDARD_INPUT {
        properties.push(format!("file={}", property(file.trim_start_matches("./"))));
        properties.extend(line.map(|line| format!("line={line}")));
    }
    properties.push(format!("title={}", property(title)));
    format!("::{level} {}::{}\n", properties.join(","), data(message))
}

/// A user's text, unable to end the command or start another.
fn data(text: &str) -> String {
    crate::commands::table::plain(
        &text
            .replace('%', "%25")
            .replace('\r', "%0D")
            .replace('\n', "%0A"),
    )
}

fn property(text: &str) -> String {
    data(text).replace(':', "%3A").replace(',', "%2C")
}
