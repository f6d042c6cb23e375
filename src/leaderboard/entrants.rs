//! Who an entrant is, and what is counted beside its rank.

use std::collections::BTreeMap;

use sha2::{Digest, Sha256};

use super::names::Names;
use super::{BoardTrial, Entrant};
use crate::domain::{Billing, Flag, MemberSummary, mean, text};
use crate::record::Summary;

const MAX_COMMAND_CHARACTERS: usize = 48;

/// Returns the name of a trial's entrant. Outside a sweep, that is a description of the agent.
pub fn name(summary: &Summary) -> String {
    match (&summary.entrant, &summary.command) {
        (Some(name), _) => name.clone(),
        (None, Some(line)) if summary.members.is_empty() => {
            format!("command: {}{}", command_name(line), manner(summary))
        }
        (None, _) => description(summary, summary.model.as_ref()),
    }
}

/// Returns a short shell line as it is, and of a long one the start and a hash, which tells it from others.
fn command_name(line: &str) -> String {
    if line.chars().count() <= MAX_COMMAND_CHARACTERS {
        return line.to_owned();
    }
    format!("{} {:.6}", text::one_line(line, MAX_COMMAND_CHARACTERS / 2), hex::encode(Sha256::digest(line)))
}

fn description(summary: &Summary, model: Option<&String>) -> String {
    let command = summary.command.as_deref().map(command_name);
    let parts = [Some(&summary.agent), command.as_ref(), model, summary.effort.as_ref()];
    let mut members = members(summary);
    members.dedup();
    let agent = match members.len() {
        0 | 1 => parts.into_iter().flatten().map(String::as_str).collect::<Vec<_>>().join(" "),
        _ => members.iter().map(|member| command_name(member)).collect::<Vec<_>>().join(" + "),
    };
    agent + &manner(summary)
}

fn members(summary: &Summary) -> Vec<String> {
    let mut members: Vec<_> = summary.members.iter().map(MemberSummary::description).collect();
    members.sort();
    members
}

/// Describes how the agent was run, where that makes it another entrant.
fn manner(summary: &Summary) -> String {
    let parts = [
        summary.skill_sha256.as_ref().map(|hash| format!(" skill {}", hash.chars().take(8).collect::<String>())),
        summary.agent_files_sha256.as_ref().map(|hash| format!(" files {hash:.8}")),
        summary.keep_going.then(|| " keep-going".into()),
        summary.patience.map(|patience| format!(" patience {patience}")),
        (summary.team_size > 1).then(|| format!(" team of {}", summary.team_size)),
        summary.member.map(|_| " member of a team".into()),
    ];
    parts.into_iter().flatten().collect()
}

/// Whether two trials had the same agent. A trial in which no model answered matches any served model.
pub fn is_same_agent(a: &Summary, b: &Summary) -> bool {
    (&a.agent, &a.command, &a.effort, a.billing) == (&b.agent, &b.command, &b.effort, b.billing)
        && manner(a) == manner(b)
        && (&a.skill_sha256, &a.agent_files_sha256) == (&b.skill_sha256, &b.agent_files_sha256)
        && (!a.is_completed() || !b.is_completed() || members(a) == members(b))
        && a.served_model.as_ref().zip(b.served_model.as_ref()).is_none_or(|(a, b)| a == b)
}

/// One agent under one name. It has no summary if none of its trials has.
struct Bearer<'a> {
    name: String,
    summary: Option<&'a Summary>,
    trials: Vec<usize>,
}

/// Renames the later of several entrants whose names are or look the same to `NAME #2` and so on, and returns a note
/// for each.
pub fn tell_apart(trials: &mut [BoardTrial]) -> Vec<String> {
    let (mut names, mut notes, mut renamed) = (Names::default(), Vec::new(), Vec::new());
    // Every name that can stay is taken first, so that a number never gives an entrant the name of another.
    let (kept, later): (Vec<_>, Vec<_>) = bearers(trials).into_iter().partition(|bearer| names.take(&bearer.name));
    for bearer in later {
        let mut numbered = (2_usize..).map(|number| format!("{} #{number}", bearer.name));
        let name = numbered.find(|name| names.take(name)).unwrap_or_default();
        let first = kept.iter().find(|first| first.name == bearer.name).and_then(|first| first.summary);
        notes.push(match first.zip(bearer.summary) {
            Some((first, this)) => {
                let [first, this] = [first, this].map(|summary| {
                    format!("{} (billing: {})", description(summary, summary.served_model.as_ref()), summary.billing)
                });
                format!("{name} is {this}; the first of that name is {first}.")
            }
            None => format!("{name} is numbered because its name, {:?}, reads like another.", bearer.name),
        });
        renamed.push((name, bearer.trials));
    }
    for (name, indices) in renamed {
        for index in indices {
            trials[index].entrant = Some(name.clone());
        }
    }
    notes
}

/// Groups the trials by name and agent, with the earliest group first.
fn bearers(trials: &[BoardTrial]) -> Vec<Bearer<'_>> {
    let mut order: Vec<_> = (0..trials.len()).collect();
    order.sort_by_key(|index| {
        let summary = trials[*index].summary.as_deref();
        (summary.is_none(), summary.map(|summary| (summary.served_model.is_none(), &summary.started_at)))
    });
    let (mut all, mut by_name) = (Vec::<Bearer>::new(), BTreeMap::<&String, Vec<usize>>::new());
    for index in order {
        let (Some(name), summary) = (&trials[index].entrant, trials[index].summary.as_deref()) else { continue };
        let namesakes = by_name.entry(name).or_default();
        let is_same = |at: &usize| all[*at].summary.zip(summary).is_none_or(|(a, b)| is_same_agent(a, b));
        let found = namesakes.iter().copied().find(is_same);
        match found {
            Some(at) => all[at].trials.push(index),
            None => {
                namesakes.push(all.len());
                all.push(Bearer { name: name.clone(), summary, trials: vec![index] });
            }
        }
    }
    all
}

/// Returns every entrant, sorted by name, with its trials counted.
pub fn count(trials: &[BoardTrial]) -> Vec<Entrant> {
    let mut entrants = BTreeMap::new();
    for trial in trials {
        let Some(name) = &trial.entrant else { continue };
        let entrant = entrants.entry(name).or_insert_with(|| Entrant { name: name.clone(), ..Entrant::default() });
        entrant.scripted |= trial.summary.as_ref().is_some_and(|summary| summary.billing == Billing::Scripted);
        entrant.is_submitter |= trial.summary.as_deref().is_some_and(Summary::is_submission);
        entrant.team_size = entrant.team_size.max(trial.summary.as_ref().map_or(1, |summary| summary.team_size));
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
