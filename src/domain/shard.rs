//! One of several even parts of some work.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Shard {
    count: u32,
    /// From 1.
    number: u32,
}

impl Shard {
    pub const WHOLE: Self = Self { count: 1, number: 1 };

    /// Which of as many shards as this has the item at `place`.
    pub fn owner_of(self, place: u64) -> Self {
        Self { number: (place % u64::from(self.count)) as u32 + 1, ..self }
    }

    pub fn takes(self, place: u64) -> bool {
        self.owner_of(place) == self
    }

    /// A trial's place among a sweep's. Each pair is a place among the sorted folders, and their count.
    ///
    /// More repeats move no trial. The agents rotate, so that none is always on one machine.
    pub fn place_of((task, tasks): (usize, usize), (agent, agents): (usize, usize), repeat: u32) -> u64 {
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
        let sound = shard.filter(|shard| (1..=shard.count).contains(&shard.number));
        sound.ok_or_else(|| "write it like 2/4; the first of four is 1/4".into())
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
    fn every_trial_has_a_place_of_its_own_and_none_is_skipped() {
        for (tasks, agents) in [(1, 1), (3, 2), (2, 5), (4, 4)] {
            let cells = (1..=3).flat_map(|repeat| (0..tasks * agents).map(move |pair| (pair, repeat)));
            let place = |(pair, repeat)| Shard::place_of((pair / agents, tasks), (pair % agents, agents), repeat);
            let mut places: Vec<_> = cells.map(place).collect();
            places.sort();
            assert_eq!(places, (0..3 * (tasks * agents) as u64).collect::<Vec<_>>());
        }
    }

    #[test]
    fn an_agent_meets_every_shard() {
        let first: Shard = "1/2".parse().unwrap();
        assert_eq!([1, 2].map(|repeat| first.takes(Shard::place_of((0, 1), (0, 2), repeat))), [true, false]);
    }

    #[test]
    fn shards_count_from_one() {
        for text in ["0/2", "3/2", "1/0", "1", "a/b", "-1/2", "1/99999999999"] {
            assert!(text.parse::<Shard>().is_err(), "{text}");
        }
    }
}
