//! Parsing JSON into only the parts that we read.
//!
//! A full tree of an 8 MiB body can take 30 times that. This keeps any type where a field is wanted,
//! so that the rules can say what is wrong, and is held to serde_json's depth limit throughout.

use std::borrow::Cow;
use std::fmt;

use serde::de::{Deserialize, DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

/// How many list items, and how many unwanted keys of a [`Shape::Keys`], are kept.
const MAX_ENTRIES: usize = 128;

#[derive(Clone, Copy)]
pub enum Shape {
    Skip,
    /// A scalar, or an empty list or mapping in place of a full one.
    Leaf,
    /// A mapping, with the shape of each key's value.
    Fields(fn(&str) -> Shape),
    /// A mapping, with the values of wanted keys. Of the others, only the first keys are kept.
    Keys {
        wanted: fn(&str) -> bool,
    },
    Items(&'static Shape),
}

pub fn parse(bytes: &[u8], shape: Shape) -> serde_json::Result<Value> {
    let mut reader = serde_json::Deserializer::from_slice(bytes);
    let value = shape.deserialize(&mut reader)?;
    reader.end().map(|()| value)
}

impl<'de> DeserializeSeed<'de> for Shape {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        match self {
            Self::Skip => Skipped::deserialize(deserializer).map(|Skipped| Value::Null),
            _ => deserializer.deserialize_any(self),
        }
    }
}

/// A key that borrows from the body unless it has escapes.
#[derive(serde::Deserialize)]
struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'de> Visitor<'de> for Shape {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any JSON")
    }

    fn visit_unit<E: Error>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E: Error>(self, value: bool) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_i64<E: Error>(self, value: i64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_u64<E: Error>(self, value: u64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_f64<E: Error>(self, value: f64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_str<E: Error>(self, value: &str) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut seq: A) -> Result<Value, A::Error> {
        let mut items = Vec::new();
        loop {
            let shape = match self {
                Self::Items(shape) if items.len() < MAX_ENTRIES => *shape,
                _ => Self::Skip,
            };
            match (seq.next_element_seed(shape)?, shape) {
                (None, _) => return Ok(Value::Array(items)),
                (Some(_), Self::Skip) => {}
                (Some(item), _) => items.push(item),
            }
        }
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Value, A::Error> {
        // Room for the usual fields, so that it need not grow.
        let mut fields = Map::with_capacity(if let Self::Leaf = self { 0 } else { 7 });
        while let Some(Key(key)) = map.next_key()? {
            let shape = match self {
                Self::Fields(shape_of) => shape_of(&key),
                Self::Keys { wanted } if wanted(&key) => Self::Leaf,
                _ => Self::Skip,
            };
            let value = map.next_value_seed(shape)?;
            match (self, shape) {
                (Self::Keys { .. }, Self::Skip) if fields.len() < MAX_ENTRIES => fields.insert(key.into(), Value::Null),
                (_, Self::Skip) => None,
                _ => fields.insert(key.into(), value),
            };
        }
        Ok(Value::Object(fields))
    }
}

/// Any value, thrown away. Unlike serde's `IgnoredAny`, it counts towards the depth limit.
struct Skipped;

impl<'de> Deserialize<'de> for Skipped {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self)
    }
}

macro_rules! skip_scalars {
    ($($visit:ident($($type:ty)?)),*) => {
        $(fn $visit<E: Error>(self $(, _: $type)?) -> Result<Self, E> { Ok(self) })*
    };
}

impl<'de> Visitor<'de> for Skipped {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any JSON")
    }

    skip_scalars!(visit_unit(), visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64), visit_str(&str));

    fn visit_seq<A: SeqAccess<'de>>(self, mut seq: A) -> Result<Self, A::Error> {
        while seq.next_element::<Self>()?.is_some() {}
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self, A::Error> {
        while map.next_entry::<Self, Self>()?.is_some() {}
        Ok(self)
    }
}
