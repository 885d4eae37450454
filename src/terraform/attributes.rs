//! A resource's attribute values in a Terraform plan. Some are unknown until the apply, and arnhook treats sensitive
//! values as unknown too.

use serde_json::Value;

#[derive(Clone, Debug, PartialEq)]
pub enum Attribute {
    /// The value is missing or null. Booleans and empty lists also count as absent, as arnhook does not use them.
    Absent,
    Unknown,
    Text(String),
    List(Vec<Self>),
    Map(Vec<(String, Self)>),
}

impl Attribute {
    /// Converts a JSON value from a plan. Each of `masks` has the shape of `value`, with `true` where the value is
    /// unknown or sensitive. Of the top-level keys, only those that `keeps` accepts are kept.
    pub fn read(value: &Value, masks: [&Value; 2], keeps: &dyn Fn(&str) -> bool) -> Self {
        if masks.iter().any(|mask| **mask == true) {
            return Self::Unknown;
        }
        match value {
            Value::String(text) => Self::Text(text.clone()),
            Value::Number(number) => Self::Text(number.to_string()),
            Value::Array(items) if !items.is_empty() => {
                let read = |(index, item): (usize, &Value)| {
                    Self::read(item, masks.map(|mask| &mask[index]), &|_| true)
                };
                Self::List(items.iter().enumerate().map(read).collect())
            }
            Value::Object(entries) => {
                let masked = masks
                    .iter()
                    .filter_map(|mask| mask.as_object())
                    .flat_map(|masks| masks.keys());
                let keys = entries
                    .keys()
                    .chain(masked.filter(|key| !entries.contains_key(*key)));
                let read = |key: &String| {
                    let read = Self::read(&value[key], masks.map(|mask| &mask[key]), &|_| true);
                    (read != Self::Absent).then(|| (key.clone(), read))
                };
                Self::Map(keys.filter(|key| keeps(key)).filter_map(read).collect())
            }
            _ => Self::Absent,
        }
    }

    /// Returns the attribute under `key`. Every key of an unknown value is also unknown.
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

    /// Returns the resource's ARN, under the attribute name of either the `aws` or the `awscc` provider.
    pub fn arn(&self) -> Option<&str> {
        self.text("arn").or(self.text("target_group_arn"))
    }

    /// Returns the resource's region. Before version 6, the AWS provider shows the region only inside the ARN.
    pub fn region(&self) -> Option<&str> {
        self.text("region")
            .or_else(|| self.arn()?.split(':').nth(3))
    }
}
