//! The records of the target and the optimizer: which model each was, what it spent, and what the optimizer answered.

use serde::{Deserialize, Serialize};

use super::State;
use crate::domain::{Billing, Response, Settings, Usage, text};

/// The agent and model that act as the target or as the optimizer.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Role {
    pub agent: String,
    pub model: Option<String>,
    pub effort: Option<String>,
    pub billing: Billing,
}

/// What a model's responses cost. An unknown figure is `None`, and makes any sum with it unknown.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Spending {
    pub responses: u64,
    pub usage: Option<Usage>,
    /// The cost at list price.
    pub cost_usd: Option<f64>,
}

/// One start of the optimizer's CLI.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Call {
    #[serde(flatten)]
    pub by: Role,
    pub served_model: Option<String>,
    /// The raw reply, if a model answered.
    pub reply: Option<String>,
    /// Why there is no reply, or why it was refused.
    pub error: Option<String>,
    pub requests: u64,
    #[serde(flatten)]
    pub spent: Spending,
}

impl Role {
    pub fn of(settings: &Settings) -> Self {
        let Settings { agent, model, effort, .. } = settings.clone();
        Self { agent, model, effort, billing: settings.billing() }
    }
}

impl std::fmt::Display for Role {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.agent)?;
        self.model.iter().chain(&self.effort).try_for_each(|part| write!(f, ", {part}"))?;
        write!(f, ", billing: {}", self.billing)
    }
}

impl From<&State> for Spending {
    fn from(state: &State) -> Self {
        Self { responses: state.tally.responses, usage: state.tally.known_usage(), cost_usd: state.cost_usd() }
    }
}

impl From<&Response> for Spending {
    fn from(response: &Response) -> Self {
        Self { responses: 1, usage: Some(response.usage), cost_usd: response.cost_usd }
    }
}

impl std::iter::Sum for Spending {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        let add = |sum: Self, more: Self| Self {
            responses: sum.responses.saturating_add(more.responses),
            usage: sum.usage.zip(more.usage).map(|(mut usage, more)| {
                usage.add(more);
                usage
            }),
            cost_usd: sum.cost_usd.zip(more.cost_usd).map(|(cost, more)| ((cost + more) * 1e9).round() / 1e9),
        };
        parts.filter(|part| part.responses > 0).reduce(add).unwrap_or_default()
    }
}

impl std::fmt::Display for Spending {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&text::count(self.responses, "response"))?;
        if let Some(usage) = self.usage {
            write!(f, ", {} tokens in, {} out", usage.prompt_tokens(), usage.output_tokens)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_part_is_never_given_as_the_whole() {
        let usage = Usage { output_tokens: 20, ..Usage::default() };
        let known = Spending { responses: 1, usage: Some(usage), cost_usd: Some(0.1) };
        let sum: Spending = [known, Spending::default(), known].into_iter().sum();
        assert_eq!((sum.responses, sum.usage.unwrap().output_tokens, sum.cost_usd), (2, 40, Some(0.2)));
        let sum: Spending = [known, Spending { responses: 3, ..Spending::default() }].into_iter().sum();
        assert_eq!(sum, Spending { responses: 4, usage: None, cost_usd: None });
    }
}
