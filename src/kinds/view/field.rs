//! The parts that views are made of.

use std::fmt;

use serde::de::{Deserialize, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

/// How long a mapping and a list may be, which bounds what a hostile review can cost. One more than that is
/// read, to show that it is too long.
pub const MAX_ENTRIES: usize = 10_000;
pub const MAX_ITEMS: usize = 128;

/// A value that should be a `T`, but may be absent, null or of any other type.
#[derive(Debug)]
pub struct Field<'a, T> {
    json: Option<&'a RawValue>,
    value: Option<T>,
}

impl<'a, T: Deserialize<'a>> Field<'a, T> {
    pub fn read(json: &'a RawValue) -> Self {
        // serde would take a list for a struct, so lists have a type of their own.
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

    /// Whatever is there, unless it is null.
    pub fn json(&self) -> Option<&'a RawValue> {
        self.json
    }

    /// What it is, in words, if it is there and is not a `T`.
    pub fn wrong_type(&self) -> Option<&'static str> {
        self.json.filter(|_| self.value.is_none()).map(type_name)
    }

    /// With `T`'s default in place of anything that is not a `T`.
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

/// The first items of a list that are `T`s. What is not a list has none.
#[derive(Debug)]
pub struct List<'a, T, const MAX: usize = MAX_ITEMS>(Vec<Field<'a, T>>);

/// For a list that real objects can make long.
pub type LongList<'a, T> = List<'a, T, MAX_ENTRIES>;

impl<T, const MAX: usize> List<'_, T, MAX> {
    pub fn is_too_long(&self) -> bool {
        self.0.len() > MAX
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.0.iter().filter_map(Field::get)
    }

    /// Each with its place in the whole list.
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

/// The first entries of a mapping whose keys are not known beforehand, in their order.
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

    /// Its keys with their JSON, in an order in which two mappings can be compared.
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

    /// The value that the keys of `path` lead to.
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
