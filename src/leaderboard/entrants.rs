//! Who an entrant is, and what is counted beside its rank.

use std::collections::BTreeMap;

use super::statistics::mean;
use super::{Entrant, Trial, trials};
use crate::domain::Billing;
use crate::record::Summary;

/// Outside a sweep, a run is named by what ran.
pub fn name(summary: &Summary) -> String {
    match (&summary.entrant, &summary.command) {
        (Some(name), _) => name.clone(),
        (None, Some(line)) => format!("command: {line}{}", skill(summary)),
        (None, None) => words(summary, summary.model.as_ref()),
    }
}

fn words(summary: &Summary, model: Option<&String>) -> String {
    let words = [Some(&summary.agent), summary.command.as_ref(), model, summary.effort.as_ref()];
    words.into_iter().flatten().map(String::as_str).collect::<Vec<_>>().join(" ") + &skill(summary)
}

fn skill(summary: &Summary) -> String {
    let short = |hash: &String| format!(" skill {}", hash.chars().take(8).collect::<String>());
    summary.skill_sha256.as_ref().map(short).unwrap_or_default()
}

/// A trial in which no model answered belongs with those in which one did.
pub fn is_same_agent(a: &Summary, b: &Summary) -> bool {
    (&a.agent, &a.command, &a.effort, a.billing) == (&b.agent, &b.command, &b.effort, b.billing)
        && a.skill_sha256 == b.skill_sha256
        && a.served_model.as_ref().zip(b.served_model.as_ref()).is_none_or(|(a, b)| a == b)
}

/// Numbers the later agents that go by one name, and gives a note for each.
pub fn tell_apart(trials: &mut [Trial]) -> Vec<String> {
    let mut known: Vec<_> = trials.iter_mut().filter_map(|t| t.entrant.as_mut().zip(t.summary.as_deref())).collect();
    known.sort_by_key(|(_, summary)| (summary.served_model.is_none(), &summary.started_at));
    let (mut agents, mut notes) = (BTreeMap::<String, Vec<&Summary>>::new(), Vec::new());
    for (name, summary) in known {
        let namesakes = agents.entry(name.clone()).or_default();
        let place = namesakes.iter().position(|other| is_same_agent(other, summary)).unwrap_or(namesakes.len());
        if place > 0 {
            *name = format!("{name} #{}", place + 1);
        }
        if place == namesakes.len() {
            let [first, this] = [namesakes.first().unwrap_or(&summary), summary].map(|summary| {
                format!("{} (billing: {})", words(summary, summary.served_model.as_ref()), summary.billing)
            });
            notes.extend((place > 0).then(|| format!("{name} is {this}; the first of that name is {first}.")));
            namesakes.push(summary);
        }
    }
    notes
}

/// Every entrant by name, with its trials counted.
pub fn count(trials: &[Trial]) -> Vec<Entrant> {
    let mut entrants = BTreeMap::new();
    for trial in trials {
        let Some(name) = &trial.entrant else { continue };
        let entrant = entrants.entry(name).or_insert_with(|| Entrant { name: name.clone(), ..Entrant::default() });
        entrant.scripted |= trial.summary.as_ref().is_some_and(|summary| summary.billing == Billing::Scripted);
        match trial.ranked() {
            None => *entrant.not_ranked.entry(trial.outcome).or_default() += 1,
            Some(summary) => {
                entrant.completed += 1;
                entrant.nothing_valid += usize::from(trials::valid_score(summary).is_none());
                summary.flags.iter().for_each(|flag| *entrant.flags.entry(flag.clone()).or_default() += 1);
            }
        }
    }
    entrants.into_values().collect()
}

pub fn add_costs(entrant: &mut Entrant, summaries: &[&Summary]) {
    let average = |of: fn(&Summary) -> Option<f64>| mean(summaries.iter().filter_map(|summary| of(summary)));
    entrant.turns = average(|summary| summary.actual_turns.map(f64::from));
    entrant.tokens = average(|summary| trials::tokens(summary).map(|tokens| tokens as f64));
    entrant.agent_seconds = average(|summary| (!trials::is_submission(summary)).then_some(summary.agent_seconds));
    entrant.cost_usd = average(|summary| summary.cost_usd);
}
