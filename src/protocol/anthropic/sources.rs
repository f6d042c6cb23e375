//! Finds an image or a document that the vendor would fetch from a URL. The CLI sends none of its own, but it resumes
//! a conversation from a file that the agent can edit.

use std::fmt;

use serde::Deserialize;
use serde::de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};

/// Whether messages or blocks hold a source at a URL. Deserializing keeps nothing else of them.
#[derive(Default)]
pub struct HasUrlSource(pub bool);

#[derive(Deserialize)]
#[serde(field_identifier, rename_all = "snake_case")]
enum Key {
    Content,
    Source,
    Url,
    #[serde(other)]
    Other,
}

impl<'de> Deserialize<'de> for HasUrlSource {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Search { is_source: false }.deserialize(deserializer).map(Self)
    }
}

/// A visitor that looks for a `url` key within a `source`, at any depth of `content`.
#[derive(Clone, Copy)]
struct Search {
    is_source: bool,
}

impl<'de> DeserializeSeed<'de> for Search {
    type Value = bool;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<bool, D::Error> {
        deserializer.deserialize_any(self)
    }
}

macro_rules! holds_none {
    ($($visit:ident($($kind:ty)?)),+) => {$(
        fn $visit<E>(self $(, _: $kind)?) -> Result<bool, E> {
            Ok(false)
        }
    )+};
}

impl<'de> Visitor<'de> for Search {
    type Value = bool;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("content")
    }

    holds_none!(visit_str(&str), visit_bool(bool), visit_u64(u64), visit_i64(i64), visit_f64(f64), visit_unit());

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<bool, A::Error> {
        let mut is_found = false;
        while let Some(has_one) = items.next_element_seed(self)? {
            is_found |= has_one;
        }
        Ok(is_found)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<bool, A::Error> {
        let mut is_found = false;
        while let Some(key) = fields.next_key()? {
            is_found |= match key {
                Key::Content => fields.next_value_seed(Self { is_source: false })?,
                Key::Source => fields.next_value_seed(Self { is_source: true })?,
                Key::Url => fields.next_value::<IgnoredAny>().map(|_| self.is_source)?,
                Key::Other => fields.next_value::<IgnoredAny>().map(|_| false)?,
            };
        }
        Ok(is_found)
    }
}
