//! Finds the keys of a YAML document and their lines, and the keys that a schema allows.

use std::fmt;

use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Value;
use serde_saphyr::{NonFiniteFloatPolicy, Spanned};

/// The keys of a map, or the positions of a list. A scalar has none.
#[derive(Default)]
pub struct Outline(Vec<Node>);

struct Node {
    key: String,
    line: u64,
    children: Outline,
}

impl Outline {
    /// Returns the outline of `text`, which is empty if `text` is not YAML.
    pub fn of(text: &str) -> Self {
        let options = serde_saphyr::options! { non_finite_float_policy: NonFiniteFloatPolicy::AsString };
        serde_saphyr::from_str_with_options(text, options).unwrap_or_default()
    }

    /// Returns the line of a key like `environment.pip.0`, or else that of its nearest parent in the document.
    pub fn line_of(&self, key: &str) -> Option<u64> {
        let (first, rest) = key.split_once('.').unwrap_or((key, ""));
        let whole = self.0.iter().find(|node| node.key == key).map(|node| node.line);
        let parent = self.0.iter().find(|node| node.key == first);
        whole.or_else(|| parent.map(|node| node.children.line_of(rest).unwrap_or(node.line)))
    }

    /// Returns the key that `line` belongs to. For a line that holds several keys, it returns their parent.
    pub fn key_at(&self, line: u64) -> Option<String> {
        let node = self.0.iter().rfind(|node| node.line <= line)?;
        if self.0.iter().filter(|other| other.line == node.line).count() > 1 {
            return None;
        }
        Some(node.children.key_at(line).map_or_else(|| node.key.clone(), |inner| format!("{}.{inner}", node.key)))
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
            self.0.push(Node { key: self.0.len().to_string(), line: item.referenced.line(), children: item.value });
        }
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((key, children)) = map.next_entry::<Spanned<String>, Outline>()? {
            self.0.push(Node { key: key.value, line: key.referenced.line(), children });
        }
        Ok(self)
    }
}

/// Returns every key that `T` allows in its maps, like `scorer` and `scorer.timeout`.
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
