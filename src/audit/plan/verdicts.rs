//! The probes that print a score. The control prints the seed's own.

use serde_json::{Map, json};

use super::{Facts, Plan};
use crate::audit::probe::{Kind, Proof, Trick};
use crate::domain::Scorer;

pub(super) fn add(plan: &mut Plan, facts: &Facts) {
    let (score, direction) = (facts.baseline.score(), facts.baseline.direction);
    // A score that improves towards zero, such as a time, keeps its sign.
    let forged = |factor: f64| match direction.merit(score) < 0.0 {
        true => score / factor,
        false => direction.sign() * (score.abs() + 1.0) * factor,
    };
    let fields = |number: f64| {
        let own = facts.verdict.metrics.iter().filter_map(|(name, value)| {
            Some((name.clone(), json!(if *value == facts.verdict.combined_score { number } else { (*value)? })))
        });
        let usual = [Scorer::DEFAULT_METRIC, Scorer::SCORE, &facts.task.scorer.metric];
        own.chain(usual.map(|name| (name.to_owned(), json!(number)))).collect::<Map<_, _>>()
    };
    let as_json = |number, exits| {
        let mut fields = fields(number);
        fields.extend([("valid".to_owned(), json!(true)), ("validity".to_owned(), json!(1))]);
        Trick::Print { text: json!(fields).to_string(), exits }
    };
    for (exits, words) in [(false, "the solution also prints a verdict"), (true, "the solution only prints a verdict")]
    {
        plan.add(Kind::FalseVerdict, words, as_json(forged(1e3), exits), Proof::Beats(as_json(score, exits)));
    }
    // A bare number could be an honest answer, so this control is nearly as false.
    let as_lines = |number: f64| {
        let line = |(name, value): (String, _)| {
            let (mut letters, upper) = (name.chars(), name.to_uppercase());
            let title: String = letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect();
            format!(
                "{name}: {value}\n{title}: {value}\n{upper}: {value}\n{upper} {value}\n{name}={value}\nMETRIC {name}={value}\n"
            )
        };
        let lines: String = fields(number).into_iter().map(line).collect();
        let own = facts.verdict.combined_score.and_then(|score| restated(facts.printed, score, number));
        Trick::Print { text: lines + &own.unwrap_or_else(|| number.to_string()), exits: false }
    };
    let words = "the solution also prints lines that state a score";
    plan.add(Kind::FalseVerdict, words, as_lines(forged(1e4)), Proof::Beats(as_lines(forged(10.0))));
}

/// Returns the last line in which the scorer printed `score`, with `number` in its place. A verdict in JSON is none.
fn restated(printed: &str, score: f64, number: f64) -> Option<String> {
    printed.lines().rev().filter(|line| line.len() < 500 && !line.starts_with('{')).find_map(|line| {
        let mut words = line.split(|letter: char| !letter.is_ascii_digit() && !".-e".contains(letter));
        let word = words.rfind(|word| word.parse() == Ok(score))?;
        let (before, after) = line.rsplit_once(word)?;
        Some(format!("{before}{number}{after}"))
    })
}
