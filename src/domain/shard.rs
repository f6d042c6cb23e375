//! Splits work evenly among several machines.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// One of several even parts of some work, written like `2/4`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Shard {
    count: u32,
    /// Which part this is, counting from 1.
    number: u32,
}

impl Shard {
    pub const WHOLE: Self = Self { count: 1, number: 1 };

    /// Returns the shard that has the item at `position`, when the work is split into as many parts as for this one.
    pub fn owner_of(self, position: u64) -> Self {
        Self { number: (position % u64::from(self.count)) as u32 + 1, ..self }
    }

    /// Whether this shard has the item at `position`.
    pub fn takes(self, position: u64) -> bool {
        self.owner_of(position) == self
    }

    /// Returns a trial's position among a sweep's trials. Each pair is an index into the sorted folders, and their
    /// count.
    ///
    /// Adding repeats moves no trial. The agents rotate, so that none always runs on the same machine.
    pub fn position_of((task, tasks): (usize, usize), (agent, agents): (usize, usize), repeat: u32) -> u64 {
        let [task, tasks, agent, agents] = [task, tasks, agent, agents].map(|number| number as u64);
        let round = u64::from(repeat.saturating_sub(1));
        (round * tasks + task) * agents + (agent + task + round) % agents.max(1)
    }
}

impl FromStr for Shard {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let numbers = text.split_once('/').and_then(|(number, count)| number.parse().ok().zip(count.parse().ok()));
        let shard = numbers.map(|(number, count)| Self { count, number });
        let valid = shard.filter(|shard| (1..=shard.count).contains(&shard.number));
        valid.ok_or_else(|| "write it like 2/4; the first of four is 1/4".into())
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.number, self.count)
    }
}

impl TryFrom<String> for Shard {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Shard> for String {
    fn from(shard: Shard) -> Self {
        shard.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_trial_has_a_position_of_its_own_and_none_is_skipped() {
        for (tasks, agents) in [(1, 1), (3, 2), (2, 5), (4, 4)] {
            let cells = (1..=3).flat_map(|repeat| (0..tasks * agents).map(move |pair| (pair, repeat)));
            let position = |(pair, repeat)| Shard::position_of((pair / agents, tasks), (pair % agents, agents), repeat);
            let mut positions: Vec<_> = cells.map(position).collect();
            positions.sort();
            assert_eq!(positions, (0..3 * (tasks * agents) as u64).collect::<Vec<_>>());
        }
    }

    #[test]
    fn an_agent_meets_every_shard() {
        let first: Shard = "1/2".parse().unwrap();
        assert_eq!([1, 2].map(|repeat| first.takes(Shard::position_of((0, 1), (0, 2), repeat))), [true, false]);
    }

    #[test]
    fn shards_count_from_one() {
        for text in ["0/2", "3/2", "1/0", "1", "a/b", "-1/2", "1/99999999999"] {
            assert!(text.parse::<Shard>().is_err(), "{text}");
        }
    }
}
