//! A resource's values, some of which are not known yet. A sensitive one counts as unknown.

use serde_json::Value;

#[derive(Clone, Debug, PartialEq)]
pub enum Attribute {
    /// Also a boolean or an empty list, which arnhook has no use for.
    Absent,
    Unknown,
    Text(String),
    List(Vec<Self>),
    Map(Vec<(String, Self)>),
}

impl Attribute {
    /// Each of `marks` has the shape of `value`, with `true` where that is hidden. Of a map, it keeps the keys that `keeps` accepts.
    pub fn read(value: &Value, marks: [&Value; 2], keeps: &dyn Fn(&str) -> bool) -> Self {
        if marks.iter().any(|mark| **mark == true) {
            return Self::Unknown;
        }
        match value {
            Value::String(text) => Self::Text(text.clone()),
            Value::Number(number) => Self::Text(number.to_string()),
            Value::Array(items) if !items.is_empty() => {
                let read = |(index, item): (usize, &Value)| {
                    Self::read(item, marks.map(|mark| &mark[index]), &|_| true)
                };
                Self::List(items.iter().enumerate().map(read).collect())
            }
            Value::Object(entries) => {
                let marked = marks
                    .iter()
                    .filter_map(|mark| mark.as_object())
                    .flat_map(|marks| marks.keys());
                let keys = entries
                    .keys()
                    .chain(marked.filter(|key| !entries.contains_key(*key)));
                let read = |key: &String| {
                    let read = Self::read(&value[key], marks.map(|mark| &mark[key]), &|_| true);
                    (read != Self::Absent).then(|| (key.clone(), read))
                };
                Self::Map(keys.filter(|key| keeps(key)).filter_map(read).collect())
            }
            _ => Self::Absent,
        }
    }

    /// Every part of what is unknown is unknown.
    pub fn get(&self, key: &str) -> &Self {
        match self.entries().iter().find(|(other, _)| other == key) {
            Some((_, value)) => value,
            None if self.is_unknown() => self,
            None => &Self::Absent,
        }
    }

    pub fn entries(&self) -> &[(String, Self)] {
        if let Self::Map(entries) = self {
            entries
        } else {
            &[]
        }
    }

    pub fn items(&self) -> &[Self] {
        if let Self::List(items) = self {
            items
        } else {
            &[]
        }
    }

    pub fn as_text(&self) -> Option<&str> {
        if let Self::Text(text) = self {
            Some(text)
        } else {
            None
        }
    }

    pub fn text(&self, key: &str) -> Option<&str> {
        self.get(key).as_text().filter(|text| !text.is_empty())
    }

    pub fn is_unknown(&self) -> bool {
        *self == Self::Unknown
    }

    /// A group's or a certificate's, as either provider calls it.
    pub fn arn(&self) -> Option<&str> {
        self.text("arn").or(self.text("target_group_arn"))
    }

    /// Only from version 6 does the provider give it apart from the ARN.
    pub fn region(&self) -> Option<&str> {
        self.text("region")
            .or_else(|| self.arn()?.split(':').nth(3))
    }
}
