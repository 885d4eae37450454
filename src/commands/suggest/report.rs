//! What `suggest` found. Serialised, it is the output of `-o json`.

use serde::Serialize;

use crate::commands::Exit;
use crate::commands::input::{InputError, Location};
use crate::commands::table::{BAD, DOUBTFUL, paint, plain, table};
use crate::kinds::Kind;
use crate::suggest::{Advice, Annotations, Identifier};

#[derive(Default, Serialize)]
pub struct Report {
    pub suggestions: Vec<Row>,
    pub errors: Vec<InputError>,
}

#[derive(Serialize)]
pub struct Row {
    #[serde(flatten)]
    location: Location,
    kind: &'static str,
    field: &'static str,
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
            kind: kind.name(),
            field: identifier.field(kind),
            value,
            result,
            annotations,
            message,
            exit,
        }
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

    /// One for each annotation, quoted so that it can be pasted into YAML.
    fn lines(&self) -> Vec<[String; 3]> {
        let field = self.field.rsplit('/').next().unwrap_or(self.field);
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
        if self.suggestions.is_empty() {
            return Ok(
                errors + "The input holds no AWS identifier that an annotation can replace.\n"
            );
        }
        let table = table(
            ["OBJECT", "INSTEAD OF", "WRITE"],
            self.suggestions.iter().flat_map(Row::lines),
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
        let messages: String = self.suggestions.iter().filter_map(message).collect();
        let suggested = self
            .suggestions
            .iter()
            .filter(|row| row.exit == Exit::Passed)
            .count();
        Ok(format!(
            "{table}\n{errors}{messages}{suggested} of {} can be replaced.\n",
            self.suggestions.len()
        ))
    }
}
