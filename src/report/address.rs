//! The addresses of the live pages. All that a page shows follows from its address, so each can be shared.

use serde::{Deserialize, Serialize};

use crate::domain::{Context, Error, Result};

#[derive(Debug, Clone, PartialEq)]
pub enum Address {
    Overview,
    Trials(Filter),
    Trial(TrialAddress),
}

/// The trials that a list shows, and their order. An empty text selects all.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Filter {
    /// The label of a row of the grid.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub task: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub agent: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub status: String,
    /// A text that the task, the agent, a flag or the reason for the ending must contain.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub text: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sort: Option<SortKey>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub reverse: bool,
    /// The number of the page, from 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub page: Option<usize>,
}

/// A column of the list of trials. Scores sort with the best first, and starts with the newest.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum SortKey {
    Task,
    Agent,
    Status,
    Score,
    Time,
    Started,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TrialAddress {
    /// The run directory, relative to the folder that is served.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub path: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub member: Option<u32>,
    /// The first checkpoint to show. Without it, the page shows the seed, the best and the latest.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from: Option<u32>,
}

impl Address {
    pub fn parse(name: &str, query: &str) -> Result<Self> {
        let address = match name {
            "" => Ok(Self::Overview),
            "trials" => serde_urlencoded::from_str(query).map(Self::Trials),
            "trial" => serde_urlencoded::from_str(query).map(Self::Trial),
            _ => return Err(Error::usage("There is no such page.")),
        };
        address.or_usage(|| "The address has a wrong query")
    }

    pub fn of_trial(path: &str) -> Self {
        Self::Trial(TrialAddress { path: path.to_owned(), ..TrialAddress::default() })
    }

    /// Returns the link to this address from any live page.
    pub fn link(&self) -> String {
        let (name, query) = match self {
            Self::Overview => ("./", Ok(String::new())),
            Self::Trials(filter) => ("trials", serde_urlencoded::to_string(filter)),
            Self::Trial(trial) => ("trial", serde_urlencoded::to_string(trial)),
        };
        query.ok().filter(|query| !query.is_empty()).map_or(name.to_owned(), |query| format!("{name}?{query}"))
    }

    pub fn trial(&self) -> Option<&TrialAddress> {
        if let Self::Trial(trial) = self { Some(trial) } else { None }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_link_leads_back_to_its_address_whatever_the_names() {
        let name = "a&b=c #?/\"<模型>+%20".to_owned();
        let filter = Filter { task: name.clone(), sort: Some(SortKey::Score), reverse: true, ..Filter::default() };
        for address in [Address::Trials(filter), Address::of_trial(&name)] {
            let link = address.link();
            let (page, query) = link.split_once('?').unwrap();
            assert_eq!(Address::parse(page, query).unwrap(), address);
        }
    }
}
