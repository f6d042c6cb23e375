//! Reads the reward that the tests wrote.

use std::collections::BTreeMap;

use serde_json::Value;

use super::container::read_text;
use crate::container::Container;
use crate::domain::{Error, Result, text};

pub const FOLDER: &str = "/logs/verifier";

#[derive(Debug, PartialEq)]
pub struct Reward {
    pub score: f64,
    pub all: BTreeMap<String, f64>,
}

pub async fn read(container: &Container) -> Result<Reward> {
    let reward = match read_text(container, &format!("{FOLDER}/reward.json")).await? {
        Some(json) => of_json(&json).map_err(|why| format!("reward.json {why}")),
        None => match read_text(container, &format!("{FOLDER}/reward.txt")).await? {
            Some(number) => of_text(&number).map_err(|why| format!("reward.txt {why}")),
            None => Err(format!("the tests wrote neither reward.json nor reward.txt in {FOLDER}")),
        },
    };
    reward.map_err(Error::scorer)
}

fn of_text(written: &str) -> Result<Reward, String> {
    let score = written.trim().parse().ok().filter(|score: &f64| score.is_finite());
    let score = score.ok_or_else(|| format!("holds {:?}, which is no finite number", text::one_line(written, 60)))?;
    Ok(Reward { score, all: [("reward".to_owned(), score)].into() })
}

fn of_json(written: &str) -> Result<Reward, String> {
    let fields: BTreeMap<String, Value> =
        serde_json::from_str(written).map_err(|error| format!("is no JSON object of finite numbers: {error}"))?;
    let number = |(key, value): (String, Value)| match value.as_f64().or(value.as_bool().map(f64::from)) {
        Some(number) => Ok((key, number)),
        None => Err(format!("has no number under {:?}", text::one_line(&key, 60))),
    };
    let all: BTreeMap<String, f64> = fields.into_iter().map(number).collect::<Result<_, _>>()?;
    let only = all.values().next().filter(|_| all.len() == 1);
    let score = *all.get("reward").or(all.get("score")).or(only).ok_or("has no key `reward` or `score`")?;
    Ok(Reward { score, all })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_finite_number_is_a_reward() {
        assert_eq!(of_text(" 0.5\n").unwrap().score, 0.5);
        assert!(["", "nan", "inf", "1 1", "pass"].iter().all(|written| of_text(written).is_err()));
        for written in [r#"{"a": 3, "reward": 0.5}"#, r#"{"a": 3, "score": 0.5}"#, r#"{"accuracy": 0.5}"#] {
            assert_eq!(of_json(written).unwrap().score, 0.5);
        }
        for written in ["", "1", "{}", r#"{"a": 1, "b": 1}"#, r#"{"reward": NaN}"#, r#"{"reward": 1, "a": {}}"#] {
            assert!(of_json(written).is_err(), "{written}");
        }
    }
}
