//! Reads the reward that the tests wrote.

use std::collections::BTreeMap;

use serde_json::Value;

use super::container::read_text;
use crate::container::Container;
use crate::domain::{Error, Result, Scorer, mean, text};
use crate::scorer::{NOT_FINITE, parse_python_json};

pub const FOLDER: &str = "/logs/verifier";
const USUAL_KEY: &str = "reward";

#[derive(Debug, PartialEq)]
pub struct Reward {
    pub score: f64,
    pub all: BTreeMap<String, f64>,
}

/// Reads the reward. `metric` is the key that the user chose, or else [`USUAL_KEY`].
pub async fn read(container: &Container, metric: &str) -> Result<Reward> {
    let json = read_text(container, &format!("{FOLDER}/reward.json")).await?;
    let of_json = json.map(|json| of_json(&json, metric).map_err(|error| error.about("reward.json")));
    if let Some(Ok(reward)) = of_json {
        return Ok(reward);
    }
    // Tests that were written for an older Harbor may keep only details in `reward.json`.
    let number = read_text(container, &format!("{FOLDER}/reward.txt")).await?;
    match (of_json, number) {
        (Some(Err(error)), _) if metric != USUAL_KEY => Err(error),
        (_, Some(number)) => choose(of_text(&number)?, metric).map_err(|error| error.about("reward.txt")),
        (Some(failed), None) => failed,
        (None, None) => Err(Error::scorer(format!("the tests wrote neither reward.json nor reward.txt in {FOLDER}"))),
    }
}

/// The values that were written, with `None` for one that stands where a number failed, such as null or NaN.
type Values = BTreeMap<String, Option<f64>>;

fn of_text(written: &str) -> Result<Values> {
    let number = written.trim().parse().ok().filter(|number: &f64| number.is_finite());
    let no_number =
        || Error::scorer(format!("reward.txt holds {:?}, which is no finite number", text::one_line(written, 60)));
    Ok([(USUAL_KEY.to_owned(), Some(number.ok_or_else(no_number)?))].into())
}

fn of_json(written: &str, metric: &str) -> Result<Reward> {
    let Some(Value::Object(fields)) = parse_python_json(written.as_bytes()) else {
        return Err(Error::scorer(format!("{:?} is no JSON object", text::one_line(written, 60))));
    };
    let value = |(key, value): (String, Value)| {
        let number = value.as_f64().or(value.as_bool().map(f64::from));
        let has_failed = value.is_null() || value == NOT_FINITE || [metric, USUAL_KEY, Scorer::SCORE].contains(&&*key);
        (number.is_some() || has_failed).then_some((key, number))
    };
    choose(fields.into_iter().filter_map(value).collect(), metric)
}

fn choose(values: Values, metric: &str) -> Result<Reward> {
    let all: BTreeMap<String, f64> =
        values.iter().filter_map(|(key, number)| Some((key.clone(), (*number)?))).collect();
    let only = || values.first_key_value().filter(|_| values.len() == 1);
    let usual = || values.get_key_value(Scorer::SCORE).or_else(only).filter(|_| metric == USUAL_KEY);
    let score = match values.get_key_value(metric).or_else(usual) {
        Some((key, number)) => {
            number.ok_or_else(|| Error::scorer(format!("{:?} is no finite number", text::one_line(key, 60))))?
        }
        None => mean(all.values().copied()).filter(|_| metric == Scorer::MEAN).ok_or_else(|| {
            let keys = text::some_names(&Vec::from_iter(all.keys().cloned()));
            Error::scorer(format!("there is no number `{metric}`; the numbers are [{keys}]"))
                .with_mend("choose one with `--set scorer.metric=KEY`, or their mean with `--set scorer.metric=mean`")
        })?,
    };
    Ok(Reward { score, all })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_finite_number_is_a_reward() {
        assert_eq!(of_text(" 0.5\n").unwrap()[USUAL_KEY], Some(0.5));
        assert!(["", "nan", "inf", "1 1", "pass"].iter().all(|written| of_text(written).is_err()));
        let none = ["", "1", "{}", r#"{"a": 1, "b": 1}"#, r#"{"reward": NaN}"#, r#"{"reward": "no", "a": 1}"#];
        for written in none.into_iter().chain([r#"{"accuracy": null, "seconds": 3}"#]) {
            assert!(of_json(written, USUAL_KEY).is_err(), "{written}");
        }
    }

    #[test]
    fn what_is_no_number_is_passed_over_and_the_metric_chooses_among_the_rest() {
        for (written, metric) in [
            (r#"{"a": 3, "reward": 0.5, "b": null, "c": NaN, "d": {}, "e": "text"}"#, USUAL_KEY),
            (r#"{"a": 3, "score": 0.5}"#, USUAL_KEY),
            (r#"{"accuracy": 0.5, "note": "text"}"#, USUAL_KEY),
            (r#"{"reward": 1, "speed": 0.5}"#, "speed"),
            (r#"{"a": 1, "b": 0}"#, "mean"),
        ] {
            assert_eq!(of_json(written, metric).unwrap().score, 0.5, "{written}");
        }
    }
}
