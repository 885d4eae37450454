//! Collects and prints the results of `arnhook suggest`. The serialised report is the output of `-o json`.

use serde::Serialize;
use serde_json::Value;

use crate::commands::input::{InputError, Location};
use crate::commands::outcome::Exit;
use crate::commands::table::{BAD, DOUBTFUL, brief, paint, plain, table};
use crate::kinds::Kind;
use crate::suggest::{Advice, Annotations, Identifier, Other};

const OTHER: &str = "other";

#[derive(Default, Serialize)]
pub struct Report {
    pub suggestions: Vec<Row>,
    pub errors: Vec<InputError>,
}

#[derive(Serialize)]
pub struct Row {
    #[serde(flatten)]
    location: Location,
    kind: String,
    field: String,
    value: String,
    result: &'static str,
    annotations: Annotations,
    message: Option<String>,
    #[serde(skip)]
    exit: Exit,
}

impl Row {
    pub fn new(
        location: Location,
        kind: Kind,
        identifier: Identifier,
        value: String,
        advice: Advice,
    ) -> Self {
        let (result, exit, annotations, message) = match advice {
            Advice::Write { annotations, note } => ("suggested", Exit::Passed, annotations, note),
            Advice::None(why) => ("none", Exit::Failed, Annotations::new(), Some(why)),
            Advice::Unknown(why) => ("unknown", Exit::CouldNotTell, Annotations::new(), Some(why)),
        };
        Self {
            location,
            kind: kind.name().to_owned(),
            field: identifier.field(kind).to_owned(),
            value,
            result,
            annotations,
            message,
            exit,
        }
    }

    /// Returns the row for an AWS identifier that arnhook cannot fill in. `object` may be a Helm values file.
    pub fn other(location: Location, object: &Value, other: Other) -> Self {
        Self {
            location,
            kind: brief(object["kind"].as_str().unwrap_or_default()),
            field: other.path,
            value: other.value,
            result: OTHER,
            annotations: Annotations::new(),
            message: other.advice,
            exit: Exit::Passed,
        }
    }

    fn describe_other(&self) -> String {
        let Location { file, line, .. } = &self.location;
        let object = if self.kind.is_empty() {
            String::new()
        } else {
            format!("{}: ", self.object())
        };
        let text = format!(
            "{file}:{line}: {object}{} holds {}. {}",
            self.field,
            self.value,
            self.message.as_deref().unwrap_or_default()
        );
        format!("{}: {}\n", paint(DOUBTFUL, OTHER), plain(text.trim_end()))
    }

    fn object(&self) -> String {
        format!("{} {}", self.kind, self.location.shown_name())
    }

    fn label(&self) -> String {
        match self.exit {
            Exit::Passed => "note".to_owned(),
            Exit::Failed => paint(BAD, self.result),
            Exit::CouldNotTell | Exit::NotHealthyInTime => paint(DOUBTFUL, self.result),
        }
    }

    /// Returns one table row for each suggested annotation, with its value quoted so that it can be pasted into YAML.
    fn lines(&self) -> Vec<[String; 3]> {
        let field = self.field.rsplit('/').next().unwrap_or(&self.field);
        let line = |text: String| [plain(&self.object()), field.to_owned(), text];
        let annotations = self
            .annotations
            .iter()
            .map(|(key, value)| plain(&format!("{key}: {}", serde_json::json!(value))));
        annotations
            .chain(self.annotations.is_empty().then(|| self.label()))
            .map(line)
            .collect()
    }
}

impl Report {
    pub fn exit(&self) -> Exit {
        let exits = self.suggestions.iter().map(|row| row.exit);
        exits
            .chain(self.errors.iter().map(|_| Exit::CouldNotTell))
            .max()
            .unwrap_or(Exit::Passed)
    }

    pub fn for_people(&self) -> std::io::Result<String> {
        let errors: String = self.errors.iter().map(InputError::describe).collect();
        let (others, rows): (Vec<&Row>, Vec<&Row>) =
            self.suggestions.iter().partition(|row| row.result == OTHER);
        let listed: String = others.iter().map(|row| row.describe_other()).collect();
        let counted = match others.len() {
            0 => String::new(),
            1 => " 1 other place holds an AWS identifier.".to_owned(),
            count => format!(" {count} other places hold AWS identifiers."),
        };
        if rows.is_empty() {
            return Ok(format!(
                "{errors}{listed}The input holds no AWS identifier that an annotation can replace directly.{counted}\n"
            ));
        }
        let table = table(
            ["OBJECT", "INSTEAD OF", "WRITE"],
            rows.iter().copied().flat_map(Row::lines),
        )?;
        let message = |row: &Row| {
            let Location { file, line, .. } = &row.location;
            Some(format!(
                "{}: {}\n",
                row.label(),
                plain(&format!(
                    "{file}:{line}: {}: {}",
                    row.object(),
                    row.message.as_ref()?
                ))
            ))
        };
        let messages: String = rows.iter().copied().filter_map(message).collect();
        let suggested = rows.iter().filter(|row| row.exit == Exit::Passed).count();
        Ok(format!(
            "{table}\n{errors}{messages}{listed}{suggested} of {} can be replaced.{counted}\n",
            rows.len()
        ))
    }
}
