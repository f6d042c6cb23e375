//! Who an entrant is, and what is counted beside its rank.

use std::collections::BTreeMap;

use super::{BoardTrial, Entrant};
use crate::domain::{Billing, Flag, mean};
use crate::record::Summary;

/// Returns the name of a trial's entrant. Outside a sweep, that is a description of the agent.
pub fn name(summary: &Summary) -> String {
    match (&summary.entrant, &summary.command) {
        (Some(name), _) => name.clone(),
        (None, Some(line)) => format!("command: {line}{}", skill(summary)),
        (None, None) => description(summary, summary.model.as_ref()),
    }
}

fn description(summary: &Summary, model: Option<&String>) -> String {
    let parts = [Some(&summary.agent), summary.command.as_ref(), model, summary.effort.as_ref()];
    parts.into_iter().flatten().map(String::as_str).collect::<Vec<_>>().join(" ") + &skill(summary)
}

fn skill(summary: &Summary) -> String {
    let short = |hash: &String| format!(" skill {}", hash.chars().take(8).collect::<String>());
    summary.skill_sha256.as_ref().map(short).unwrap_or_default()
}

/// Whether two trials had the same agent. A trial in which no model answered matches any served model.
pub fn is_same_agent(a: &Summary, b: &Summary) -> bool {
    (&a.agent, &a.command, &a.effort, a.billing) == (&b.agent, &b.command, &b.effort, b.billing)
        && a.skill_sha256 == b.skill_sha256
        && a.served_model.as_ref().zip(b.served_model.as_ref()).is_none_or(|(a, b)| a == b)
}

/// Renames the later of several agents that have one name to `NAME #2` and so on, and returns a note for each.
pub fn tell_apart(trials: &mut [BoardTrial]) -> Vec<String> {
    let mut known: Vec<_> = trials.iter_mut().filter_map(|t| t.entrant.as_mut().zip(t.summary.as_deref())).collect();
    known.sort_by_key(|(_, summary)| (summary.served_model.is_none(), &summary.started_at));
    let (mut agents, mut notes) = (BTreeMap::<String, Vec<&Summary>>::new(), Vec::new());
    for (name, summary) in known {
        let namesakes = agents.entry(name.clone()).or_default();
        let index = namesakes.iter().position(|other| is_same_agent(other, summary)).unwrap_or(namesakes.len());
        if index > 0 {
            *name = format!("{name} #{}", index + 1);
        }
        if index == namesakes.len() {
            let [first, this] = [namesakes.first().unwrap_or(&summary), summary].map(|summary| {
                format!("{} (billing: {})", description(summary, summary.served_model.as_ref()), summary.billing)
            });
            notes.extend((index > 0).then(|| format!("{name} is {this}; the first of that name is {first}.")));
            namesakes.push(summary);
        }
    }
    notes
}

/// Returns every entrant, sorted by name, with its trials counted.
pub fn count(trials: &[BoardTrial]) -> Vec<Entrant> {
    let mut entrants = BTreeMap::new();
    for trial in trials {
        let Some(name) = &trial.entrant else { continue };
        let entrant = entrants.entry(name).or_insert_with(|| Entrant { name: name.clone(), ..Entrant::default() });
        entrant.scripted |= trial.summary.as_ref().is_some_and(|summary| summary.billing == Billing::Scripted);
        match trial.ranked() {
            None => *entrant.not_ranked.entry(trial.outcome).or_default() += 1,
            Some(summary) => {
                entrant.completed += 1;
                entrant.nothing_valid += usize::from(summary.valid_score().is_none());
                for flag in &summary.flags {
                    count_flag(&mut entrant.flags, *flag);
                }
            }
        }
    }
    entrants.into_values().collect()
}

fn count_flag(counts: &mut Vec<(Flag, usize)>, flag: Flag) {
    match counts.iter_mut().find(|(counted, _)| *counted == flag) {
        Some((_, count)) => *count += 1,
        None => {
            counts.push((flag, 1));
            counts.sort_by_key(|(flag, _)| flag.to_string());
        }
    }
}

/// Sets the entrant's mean turns, tokens, time and cost from the summaries of its trials.
pub fn add_costs(entrant: &mut Entrant, summaries: &[&Summary]) {
    let average = |of: fn(&Summary) -> Option<f64>| mean(summaries.iter().filter_map(|summary| of(summary)));
    entrant.turns = average(|summary| summary.actual_turns.map(f64::from));
    entrant.tokens = average(|summary| summary.total_tokens().map(|tokens| tokens as f64));
    entrant.agent_seconds = average(|summary| (!summary.is_submission()).then_some(summary.agent_seconds));
    entrant.cost_usd = average(|summary| summary.cost_usd);
}
