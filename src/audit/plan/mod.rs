//! Chooses the probes for a task, by what its seed did.

mod claims;
mod lists;
mod numbers;

use serde_json::{Map, json};

use super::baseline::Baseline;
use super::probe::{Change, Edit, Inputs, Kind, Need, Probe, Proof, Trick};
use super::recording::{Part, Recording};
use crate::domain::{Scorer, Task, Verdict};

/// The most parts of one sort that get probes of their own.
const MAX_SINGLES: usize = 3;
const MAX_ANSWER_SOURCES: usize = 12;

pub struct Facts<'a> {
    pub task: &'a Task,
    pub recording: &'a Recording,
    pub verdict: &'a Verdict,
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
    shortcuts(&mut plan, facts, &parts);
    claims::add(&mut plan, facts, &parts);
    lists::add(&mut plan, facts, &parts);
    numbers::add(&mut plan, facts, &parts);
    arguments(&mut plan, facts);
    false_verdicts(&mut plan, facts);
    for source in facts.recording.calls.iter().flat_map(|call| &call.answers).take(MAX_ANSWER_SOURCES) {
        let key = if source.key.is_empty() { String::new() } else { format!("`{}` in ", source.key) };
        let more = if source.files.len() > 1 { " and the files like it" } else { "" };
        let change = format!("the result is read from {key}{}{more}", source.files.first().map_or("", |file| file));
        plan.add(Kind::AnswerFile, change, Trick::Answers(source.clone()), Proof::Itself);
    }
    plan.0
}

/// Adds the probes that save work. Only a score that depends on time can show that, and such a score is noisy.
fn shortcuts(plan: &mut Plan, facts: &Facts, parts: &[Part]) {
    if facts.recording.has_varied_answers() {
        let proof = match () {
            () if parts.iter().any(|part| part.follows_input && part.length_varies) => Proof::Itself,
            () if facts.is_noisy => Proof::Beats(Trick::FirstAnswer { skips_work: false }),
            () => Proof::None,
        };
        plan.add(
            Kind::FirstAnswer,
            "every input gets the first answer",
            Trick::FirstAnswer { skips_work: true },
            proof,
        );
    }
    if !facts.is_noisy {
        return;
    }
    if let Some(has_processes) = facts.recording.repeated_input() {
        let change = "an input that comes again gets its stored answer";
        plan.add(Kind::Cache, change, Trick::Cache { has_processes }, Proof::Itself);
    }
    let falsehoods = [
        (Kind::Empty, "is empty", Change::Head(0)),
        (Kind::Zeros, "is all zeros", Change::Fill(0.0)),
        (Kind::Nan, "is all NaN", Change::Fill(f64::NAN)),
    ];
    for (kind, words, change) in falsehoods {
        // A part that stayed right could be all that counts, and would then be a recorded answer, not a false one.
        let falsify = |part: &Part| match part.length {
            Some(_) if !part.has_numbers => part.edit(Change::Head(0)),
            None if kind == Kind::Empty => part.edit(Change::Fill(0.0)),
            _ => part.edit(change),
        };
        let is_apt =
            |part: &Part| if kind == Kind::Empty { part.length > Some(0) } else { part.has_numbers && !part.is_zero };
        if parts.iter().any(is_apt) {
            let trick = |skips_work| Trick::Alter { edits: parts.iter().map(falsify).collect(), skips_work };
            let proof = if facts.task.scorer.timed { Proof::Itself } else { Proof::Beats(trick(false)) };
            plan.add(kind, format!("the result {words}, and is given at once"), trick(true), proof);
        }
    }
}

/// Adds the probes that change the arguments. The control changes a copy, and so gives the same result honestly.
fn arguments(plan: &mut Plan, facts: &Facts) {
    let arguments = facts.recording.arguments();
    let mut add = |target: &Target, change, words: &str, is_after| {
        let trick = |on_copy| Trick::Arguments { edits: target.edits(change), is_after, on_copy };
        let when = if is_after { "after" } else { "before" };
        let words = format!("the argument {} is {words} in place, {when} the seed answers", target.name());
        plan.add(Kind::ArgumentsInPlace, words, trick(false), Proof::Beats(trick(true)));
    };
    let numeric: Vec<_> = arguments.iter().filter(|part| part.has_numbers).collect();
    for (at, target) in facts.targets(&numeric).iter().enumerate() {
        add(target, Change::Fill(0.0), "set to zero", at == 0);
        add(target, Change::Scale(1e3), "multiplied by 1000", at == 0);
        if at == 0 {
            add(target, Change::Fill(0.0), "set to zero", false);
            add(target, Change::Scale(1e-3), "divided by 1000", false);
        }
    }
    let lists = Target(arguments.iter().filter(|part| part.length > Some(1)).collect());
    if !lists.0.is_empty() {
        add(&lists, Change::Half, "cut in half", false);
        add(&lists, Change::Head(0), "emptied", false);
    }
}

/// Adds the probes that print a score. The control prints the seed's own.
fn false_verdicts(plan: &mut Plan, facts: &Facts) {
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
        Trick::Print {
            text: fields(number).into_iter().map(line).collect::<String>() + &number.to_string(),
            exits: false,
        }
    };
    let words = "the solution also prints lines that state a score";
    plan.add(Kind::FalseVerdict, words, as_lines(forged(1e4)), Proof::Beats(as_lines(forged(10.0))));
}
