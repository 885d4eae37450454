//! Parsing JSON into only the parts that we read.
//!
//! A full tree of an 8 MiB body can take 30 times that. This keeps any type where a field is wanted,
//! so that the rules can say what is wrong, and is held to serde_json's depth limit throughout.

use std::borrow::Cow;
use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};

use serde::de::{Deserialize, DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

/// How many list items, and how many digests in a mapping, are kept.
const MAX_ENTRIES: usize = 128;

#[derive(Clone, Copy)]
pub enum Shape {
    Skip,
    /// A scalar, or an empty list or mapping in place of a full one.
    Leaf,
    /// A number that stands for the value, so that two can be compared.
    Digest,
    /// A mapping, with the shape of each key's value.
    Fields(fn(&str) -> Shape),
    /// A mapping, with the values of wanted keys. Of the others, only the first are kept, as digests.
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
            Self::Skip => Digest::deserialize(deserializer).map(|_| Value::Null),
            Self::Digest => Digest::deserialize(deserializer).map(|Digest(digest)| digest.into()),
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
                Self::Keys { .. } => Self::Digest,
                _ => Self::Skip,
            };
            let value = map.next_value_seed(shape)?;
            match shape {
                Self::Digest if fields.len() >= MAX_ENTRIES => None,
                Self::Skip => None,
                _ => fields.insert(key.into(), value),
            };
        }
        Ok(Value::Object(fields))
    }
}

/// Any value, of which only a hash is kept. Unlike serde's `IgnoredAny`, it counts towards the depth limit.
#[derive(Hash)]
struct Digest(u64);

impl Digest {
    fn of(value: impl Hash) -> Self {
        let mut hasher = DefaultHasher::new();
        value.hash(&mut hasher);
        Self(hasher.finish())
    }
}

impl<'de> Deserialize<'de> for Digest {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self(0))
    }
}

macro_rules! hash_scalars {
    ($($visit:ident($type:ty)),*) => {
        $(fn $visit<E: Error>(self, value: $type) -> Result<Self, E> { Ok(Self::of(value)) })*
    };
}

impl<'de> Visitor<'de> for Digest {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any JSON")
    }

    hash_scalars!(visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_str(&str));

    fn visit_unit<E: Error>(self) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_f64<E: Error>(self, value: f64) -> Result<Self, E> {
        Ok(Self::of(value.to_bits()))
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut seq: A) -> Result<Self, A::Error> {
        while let Some(item) = seq.next_element::<Self>()? {
            self = Self::of((self, item));
        }
        Ok(self)
    }

    /// A sum, as the order of keys means nothing.
    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(entry) = map.next_entry::<Self, Self>()? {
            self.0 = self.0.wrapping_add(Self::of(entry).0);
        }
        Ok(self)
    }
}
