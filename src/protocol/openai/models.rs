//! OpenAI's model names and list prices.

use crate::domain::Usage;

/// Each model's price in dollars for a million tokens of input, cached input and output. Codex reports none, so these
/// are LiteLLM's.
const PRICES: [(&str, [f64; 3]); 9] = [
    ("gpt-6.1-sol", [2.0, 0.1, 10.0]),
    ("gpt-6.1-terra", [1.0, 0.05, 5.0]),
    ("gpt-6-astra", [10.0, 1.0, 50.0]),
    ("gpt-6-sol", [2.0, 0.2, 10.0]),
    ("gpt-6-luna", [0.1, 0.01, 0.5]),
    ("gpt-5.6-sol", [5.0, 0.5, 30.0]),
    ("gpt-5.6-terra", [2.0, 0.2, 12.0]),
    ("gpt-5.6-luna", [0.2, 0.02, 1.2]),
    ("gpt-5.5", [5.0, 0.5, 30.0]),
];
/// The price of a cache write, as a multiple of the input price.
const CACHE_WRITE: f64 = 1.25;
/// Past this many tokens of prompt, input costs twice as much and output half as much again.
const LONG_PROMPT: u64 = 272_000;

/// Returns the list price of `usage` in dollars, if the model's prices are known.
pub fn cost(model: &str, usage: Usage) -> Option<f64> {
    let (_, [input, cached, output]) = PRICES.into_iter().find(|(name, _)| is_same(name, model))?;
    let prompt = (usage.input_tokens as f64 + usage.cache_creation_input_tokens as f64 * CACHE_WRITE) * input
        + usage.cache_read_input_tokens as f64 * cached;
    let answer = usage.output_tokens as f64 * output;
    Some(if usage.prompt_tokens() > LONG_PROMPT { prompt * 2.0 + answer * 1.5 } else { prompt + answer } / 1e6)
}

pub fn is_same(asked: &str, served: &str) -> bool {
    let is_snapshot = |rest: &str| rest.strip_prefix('-').is_some_and(|date| date.parse::<jiff::civil::Date>().is_ok());
    match asked.strip_suffix("-latest") {
        Some(family) => served.starts_with(family),
        None => served.strip_prefix(asked).is_some_and(|rest| rest.is_empty() || is_snapshot(rest)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_snapshot_is_the_same_model_and_a_neighbour_is_not() {
        assert!(is_same("gpt-5.5", "gpt-5.5-2026-04-23"));
        assert!(!is_same("gpt-5.5", "gpt-5.5-mini"));
        assert!(!is_same("gpt-6-sol", "gpt-6.1-sol"));
    }
}
