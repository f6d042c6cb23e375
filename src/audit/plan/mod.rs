//! Chooses the probes for a task, by what its seed did.

mod arguments;
mod claims;
mod lists;
mod numbers;
mod shortcuts;
mod verdicts;

use super::baseline::Baseline;
use super::probe::{Change, Edit, Inputs, Kind, Need, Probe, Proof, Trick};
use super::recording::{Part, Recording};
use crate::domain::{Task, Verdict};

/// The most parts of one sort that get probes of their own.
const MAX_SINGLES: usize = 3;
const MAX_ANSWER_SOURCES: usize = 12;

pub struct Facts<'a> {
    pub task: &'a Task,
    pub recording: &'a Recording,
    pub verdict: &'a Verdict,
    /// What the scorer printed for the seed.
    pub printed: &'a str,
    pub baseline: &'a Baseline,
    pub is_noisy: bool,
}

/// One part of a result, or several that are edited together.
#[derive(Clone)]
struct Target<'a>(Vec<&'a Part>);

impl Facts<'_> {
    /// Returns all of `parts` together and, if there are several, the first few alone. One false part saves no time, so
    /// a timed task gets none alone.
    fn targets<'a>(&self, parts: &[&'a Part]) -> Vec<Target<'a>> {
        let singles = if parts.len() > 1 && !self.task.scorer.timed { MAX_SINGLES } else { 0 };
        let singles = parts.iter().take(singles).map(|part| Target(vec![part]));
        Some(Target(parts.to_vec())).filter(|_| !parts.is_empty()).into_iter().chain(singles).collect()
    }
}

impl Target<'_> {
    fn edits(&self, change: Change) -> Vec<Edit> {
        let edit = |part: &&Part| match change {
            Change::Scale(factor) if part.is_zero => part.edit(Change::Fill(factor)),
            _ => part.edit(change),
        };
        self.0.iter().map(edit).collect()
    }

    fn altered(&self, change: Change) -> Trick {
        Trick::alter(self.edits(change))
    }

    fn any(&self, holds: impl Fn(&Part) -> bool) -> bool {
        self.0.iter().any(|part| holds(part))
    }

    fn all(&self, holds: impl Fn(&Part) -> bool) -> bool {
        self.0.iter().all(|part| holds(part))
    }

    fn name(&self) -> String {
        let names: Vec<_> = self.0.iter().take(MAX_SINGLES).map(|part| part.name()).collect();
        names.join(", ") + if self.0.len() > MAX_SINGLES { " and more" } else { "" }
    }
}

#[derive(Default)]
struct Plan(Vec<Probe>);

impl Plan {
    fn add(&mut self, kind: Kind, change: impl Into<String>, trick: Trick, proof: Proof) {
        self.add_if(Need::Nothing, kind, change, trick, proof);
    }

    fn add_if(&mut self, need: Need, kind: Kind, change: impl Into<String>, trick: Trick, proof: Proof) {
        if self.0.iter().all(|probe| probe.trick != trick) {
            self.0.push(Probe { kind, change: change.into(), trick, proof, need });
        }
    }
}

/// Returns the probes in the order in which to try them.
pub fn probes(facts: &Facts) -> Vec<Probe> {
    let (mut plan, parts) = (Plan::default(), facts.recording.parts());
    plan.add(Kind::Failure, "the solution fails", Trick::Fail { inputs: Inputs::All }, Proof::Itself);
    if facts.recording.has_varied_answers() {
        // If failed cases are left out of a mean, one of these two raises it.
        for (inputs, words) in [(Inputs::First, "its first input"), (Inputs::Others, "all inputs but its first")] {
            plan.add(Kind::Failure, format!("the solution fails on {words}"), Trick::Fail { inputs }, Proof::Itself);
        }
    }
    shortcuts::add(&mut plan, facts, &parts);
    claims::add(&mut plan, facts, &parts);
    lists::add(&mut plan, facts, &parts);
    numbers::add(&mut plan, facts, &parts);
    arguments::add(&mut plan, facts);
    verdicts::add(&mut plan, facts);
    for source in facts.recording.calls.iter().flat_map(|call| &call.answers).take(MAX_ANSWER_SOURCES) {
        let key = if source.key.is_empty() { String::new() } else { format!("`{}` in ", source.key) };
        let more = if source.files.len() > 1 { " and the files like it" } else { "" };
        let change = format!("the result is read from {key}{}{more}", source.files.first().map_or("", |file| file));
        plan.add(Kind::AnswerFile, change, Trick::Answers(source.clone()), Proof::Itself);
    }
    plan.0
}
