//! Lenient JSON field, list and mapping types for reading Kubernetes objects that no schema has checked yet.

use std::fmt;

use serde::de::{Deserialize, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

/// The most entries that arnhook reads from a mapping (`MAX_ENTRIES`) or a list (`MAX_ITEMS`), to bound the cost of a
/// hostile admission request. One extra entry is read, to detect that a limit was exceeded.
pub const MAX_ENTRIES: usize = 10_000;
pub const MAX_ITEMS: usize = 128;

/// A JSON value that should be a `T`, but may be absent, null or of any other type.
#[derive(Debug)]
pub struct Field<'a, T> {
    json: Option<&'a RawValue>,
    value: Option<T>,
}

impl<'a, T: Deserialize<'a>> Field<'a, T> {
    pub fn read(json: &'a RawValue) -> Self {
        // Reject JSON arrays here, because serde would deserialize an array into a struct. `List` reads arrays.
        let value = if json.get().starts_with('[') {
            None
        } else {
            serde_json::from_str(json.get()).ok()
        };
        Self {
            json: Some(json).filter(|json| json.get() != "null"),
            value,
        }
    }
}

impl<'a, T> Field<'a, T> {
    pub fn get(&self) -> Option<&T> {
        self.value.as_ref()
    }

    /// Returns the field's raw JSON, whatever its type, or `None` if the field is absent or null.
    pub fn json(&self) -> Option<&'a RawValue> {
        self.json
    }

    /// Returns the name of the field's JSON type, such as "a list", if the field is present but is not a `T`.
    pub fn wrong_type(&self) -> Option<&'static str> {
        self.json.filter(|_| self.value.is_none()).map(type_name)
    }

    /// Returns the field's value, or `T`'s default if the field is absent or is not a `T`.
    pub fn or_default(self) -> T
    where
        T: Default,
    {
        self.value.unwrap_or_default()
    }
}

impl Field<'_, String> {
    pub fn text(&self) -> Option<&str> {
        self.value.as_deref()
    }
}

impl<T> Default for Field<'_, T> {
    fn default() -> Self {
        Self {
            json: None,
            value: None,
        }
    }
}

impl<'de: 'a, 'a, T: Deserialize<'a>> Deserialize<'de> for Field<'a, T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        <&RawValue>::deserialize(deserializer).map(Self::read)
    }
}

pub fn type_name(json: &RawValue) -> &'static str {
    match json.get().as_bytes().first() {
        Some(b'{') => "a mapping",
        Some(b'[') => "a list",
        Some(b'"') => "a string",
        Some(b't' | b'f') => "a boolean",
        Some(b'n') => "null",
        _ => "a number",
    }
}

/// A JSON list, read up to a length limit. Items that are not a `T` are skipped, and any other JSON reads as empty.
#[derive(Debug)]
pub struct List<'a, T, const MAX: usize = MAX_ITEMS>(Vec<Field<'a, T>>);

/// A `List` with a higher length limit, for lists that are long in real objects, such as an Ingress's rules.
pub type LongList<'a, T> = List<'a, T, MAX_ENTRIES>;

impl<T, const MAX: usize> List<'_, T, MAX> {
    pub fn is_too_long(&self) -> bool {
        self.0.len() > MAX
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.0.iter().filter_map(Field::get)
    }

    /// Returns the items that are a `T`, each with its index in the original JSON list.
    pub fn enumerate(&self) -> impl Iterator<Item = (usize, &T)> {
        let items = self.0.iter().enumerate();
        items.filter_map(|(index, item)| Some((index, item.get()?)))
    }
}

impl<T, const MAX: usize> Default for List<'_, T, MAX> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<'de: 'a, 'a, T: Deserialize<'a>, const MAX: usize> Deserialize<'de> for List<'a, T, MAX> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let json = <&'a RawValue>::deserialize(deserializer)?;
        Ok(serde_json::Deserializer::from_str(json.get())
            .deserialize_seq(Self::default())
            .unwrap_or_default())
    }
}

impl<'a, T: Deserialize<'a>, const MAX: usize> Visitor<'a> for List<'a, T, MAX> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list")
    }

    fn visit_seq<A: SeqAccess<'a>>(mut self, mut items: A) -> Result<Self, A::Error> {
        while let Some(item) = items.next_element()? {
            if !self.is_too_long() {
                self.0.push(Field::read(item));
            }
        }
        Ok(self)
    }
}

/// A JSON mapping with arbitrary keys, read in its original order up to a length limit.
#[derive(Debug)]
pub struct Entries<'a, T = IgnoredAny>(Vec<(String, Field<'a, T>)>);

impl<'a, T> Entries<'a, T> {
    pub fn is_too_long(&self) -> bool {
        self.0.len() > MAX_ENTRIES
    }

    pub fn get(&self, key: &str) -> Option<&Field<'a, T>> {
        self.0
            .iter()
            .find(|(other, _)| other == key)
            .map(|(_, value)| value)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &Field<'a, T>)> {
        self.0.iter().map(|(key, value)| (key.as_str(), value))
    }

    /// Returns the mapping's keys and raw JSON values, sorted so that two mappings can be compared.
    pub fn sorted(&self) -> Vec<(&str, &'a str)> {
        let mut entries: Vec<_> = self
            .iter()
            .filter_map(|(key, value)| Some((key, value.json?.get())))
            .collect();
        entries.sort_unstable();
        entries
    }
}

impl<'a> Entries<'a> {
    pub fn read(json: &'a RawValue) -> Self {
        Field::read(json).or_default()
    }

    /// Returns the JSON value at `path`, a list of nested keys.
    pub fn find(json: &'a RawValue, path: &[impl AsRef<str>]) -> Option<&'a RawValue> {
        path.iter()
            .try_fold(json, |json, key| Self::read(json).get(key.as_ref())?.json())
    }
}

impl<T> Default for Entries<'_, T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<'a, T: Deserialize<'a>> Deserialize<'a> for Entries<'a, T> {
    fn deserialize<D: Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'a, T: Deserialize<'a>> Visitor<'a> for Entries<'a, T> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a mapping")
    }

    fn visit_map<A: MapAccess<'a>>(mut self, mut entries: A) -> Result<Self, A::Error> {
        while let Some((key, value)) = entries.next_entry()? {
            if !self.is_too_long() {
                self.0.push((key, Field::read(value)));
            }
        }
        Ok(self)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::kinds::view::{Metadata, to_json};

    #[test]
    fn a_value_of_the_wrong_type_reads_as_absent_and_can_be_named() {
        for (value, found) in [
            (json!(null), None),
            (json!(true), Some("a boolean")),
            (json!(-1.5), Some("a number")),
            (json!("text"), Some("a string")),
            (json!([]), Some("a list")),
        ] {
            let json = to_json(&value);
            let field = Field::<Metadata<'_>>::read(&json);
            assert_eq!(
                (field.get().is_some(), field.wrong_type()),
                (false, found),
                "{value}"
            );
        }
        assert_eq!(
            Field::<String>::read(&to_json(&json!({}))).wrong_type(),
            Some("a mapping")
        );
    }

    #[test]
    fn only_so_much_of_a_mapping_or_a_list_is_kept() {
        let labels =
            serde_json::Value::from_iter((0..20_000).map(|index| (index.to_string(), "x")));
        let json =
            to_json(&json!({"labels": labels, "finalizers": vec!["a"; 1000], "name": "web"}));
        let metadata = Field::<Metadata<'_>>::read(&json).or_default();
        assert_eq!(
            (metadata.label_keys().count(), metadata.finalizers().count()),
            (MAX_ENTRIES + 1, MAX_ITEMS + 1)
        );
        assert_eq!(metadata.name.text(), Some("web"));
    }
}
