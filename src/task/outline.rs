//! Which keys a YAML document has and on which lines, and which keys a schema allows.

use std::fmt;

use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Value;
use serde_saphyr::{NonFiniteFloatPolicy, Spanned};

/// The keys of a map, or the positions of a list. A scalar has none.
#[derive(Default)]
pub struct Outline(Vec<Entry>);

struct Entry {
    key: String,
    line: u64,
    within: Outline,
}

impl Outline {
    /// Empty if `text` is not YAML.
    pub fn of(text: &str) -> Self {
        let options = serde_saphyr::options! { non_finite_float_policy: NonFiniteFloatPolicy::AsString };
        serde_saphyr::from_str_with_options(text, options).unwrap_or_default()
    }

    /// The line of a key like `environment.pip.0`, or of its nearest parent that is there.
    pub fn line_of(&self, key: &str) -> Option<u64> {
        let (first, rest) = key.split_once('.').unwrap_or((key, ""));
        let whole = self.0.iter().find(|entry| entry.key == key).map(|entry| entry.line);
        let parent = self.0.iter().find(|entry| entry.key == first);
        whole.or_else(|| parent.map(|entry| entry.within.line_of(rest).unwrap_or(entry.line)))
    }

    /// The key that `line` belongs to. It stops above a line that holds several.
    pub fn key_at(&self, line: u64) -> Option<String> {
        let entry = self.0.iter().rfind(|entry| entry.line <= line)?;
        if self.0.iter().filter(|other| other.line == entry.line).count() > 1 {
            return None;
        }
        Some(entry.within.key_at(line).map_or_else(|| entry.key.clone(), |inner| format!("{}.{inner}", entry.key)))
    }
}

impl<'de> Deserialize<'de> for Outline {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Outline::default())
    }
}

macro_rules! scalars_have_no_keys {
    ($($visit:ident($($scalar:ty)?)),+) => {$(
        fn $visit<E>(self $(, _: $scalar)?) -> Result<Self, E> {
            Ok(self)
        }
    )+};
}

impl<'de> Visitor<'de> for Outline {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any value")
    }

    scalars_have_no_keys!(visit_unit(), visit_none(), visit_bool(bool), visit_str(&str));
    scalars_have_no_keys!(visit_i64(i64), visit_u64(u64), visit_f64(f64));

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut list: A) -> Result<Self, A::Error> {
        while let Some(item) = list.next_element::<Spanned<Outline>>()? {
            self.0.push(Entry { key: self.0.len().to_string(), line: item.referenced.line(), within: item.value });
        }
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((key, within)) = map.next_entry::<Spanned<String>, Outline>()? {
            self.0.push(Entry { key: key.value, line: key.referenced.line(), within });
        }
        Ok(self)
    }
}

/// Every key that `T` allows in its maps, like `scorer` and `scorer.timeout`.
pub fn allowed_keys<T: schemars::JsonSchema>() -> Vec<String> {
    fn collect(schema: &Value, prefix: &str, keys: &mut Vec<String>) {
        for (key, inner) in schema["properties"].as_object().into_iter().flatten() {
            keys.push(format!("{prefix}{key}"));
            collect(inner, &format!("{prefix}{key}."), keys);
        }
    }
    let settings = schemars::generate::SchemaSettings::default().with(|settings| settings.inline_subschemas = true);
    let mut keys = Vec::new();
    collect(settings.into_generator().into_root_schema_for::<T>().as_value(), "", &mut keys);
    keys
}
