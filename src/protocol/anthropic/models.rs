//! Claude's model names and list prices.

const FAMILIES: [&str; 5] = ["sonnet", "opus", "haiku", "fable", "mythos"];

/// A model's prices, in dollars for a million tokens.
#[derive(Debug, Clone, Copy)]
pub struct Price {
    pub input: f64,
    pub cache_read: f64,
}

impl Price {
    /// Every model's other prices are these multiples of its input price.
    pub const OUTPUT: f64 = 5.0;
    pub const CACHE_WRITE: f64 = 1.25;
    pub const HOUR_CACHE_WRITE: f64 = 2.0;
}

/// Returns a model's list price, as the pinned Claude Code reports it.
pub fn price(model: &str) -> Option<Price> {
    let (input, cache_read) = match base_name(model).strip_prefix("claude-")? {
        "haiku-5-5" => (0.1, 0.01),
        "haiku-4-5" => (1.0, 0.1),
        "sonnet-5-6" => (2.0, 0.1),
        "sonnet-5" => (2.0, 0.2),
        "sonnet-4" | "sonnet-4-5" | "sonnet-4-6" => (3.0, 0.3),
        "opus-5-5" | "opus-5-6" => (4.0, 0.2),
        "opus-4-5" | "opus-4-6" | "opus-4-7" | "opus-4-8" | "opus-5" => (5.0, 0.5),
        "fable-5-2" | "mythos-5-2" => (8.0, 0.2),
        "fable-5-1" => (10.0, 0.25),
        "fable-5" | "mythos-5" => (10.0, 1.0),
        "opus-4" => (15.0, 1.5),
        _ => return None,
    };
    Some(Price { input, cache_read })
}

pub fn is_alias(model: &str) -> bool {
    FAMILIES.contains(&base_name(model))
}

pub fn is_same(asked: &str, served: &str) -> bool {
    let (asked, served) = (base_name(asked), base_name(served));
    asked == served || (is_alias(asked) && served.split('-').any(|word| word == asked))
}

/// Strips a context size such as `[1m]`, a snapshot's date, or a `-latest` or `-0` from a model's name.
fn base_name(model: &str) -> &str {
    let model = model.split('[').next().unwrap_or(model);
    match model.rsplit_once('-') {
        Some((name, "latest" | "0")) => name,
        Some((name, date)) if date.len() == 8 && date.bytes().all(|byte| byte.is_ascii_digit()) => name,
        _ => model,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_snapshot_or_an_alias_is_the_same_model_and_a_neighbour_is_not() {
        assert!(is_same("claude-haiku-4-5", "claude-haiku-4-5-20251001"));
        assert!(is_same("claude-sonnet-4-0", "claude-sonnet-4-20250514"));
        assert!(is_same("sonnet[1m]", "claude-sonnet-5-6"));
        assert!(!is_same("claude-opus-5", "claude-opus-5-5"));
        assert!(!is_same("opus", "claude-sonnet-5-6"));
    }
}
