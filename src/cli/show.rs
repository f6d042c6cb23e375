//! The `sandbox show` command.

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::Value;

use super::terminal::{BAD, BOLD, DIM, GOOD, Terminal, WARN, plain, styled};
use super::{last, narrative, review, tune};
use crate::domain::{Flag, Result, ScoreRules, Status, show_deviation, show_score, text, units};
use crate::leaderboard::table::Table;
use crate::record::review::Review;
use crate::record::sweep::SweepRecord;
use crate::record::tuning::Tuning;
use crate::record::{History, Summary, SweepProgress, TrialProgress};

const STEPS: usize = 10;
const CHECKPOINTS: usize = 15;
const TRIAL_POLL_INTERVAL: Duration = Duration::from_millis(200);
const SWEEP_POLL_INTERVAL: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct Arguments {
    /// The directory of a trial, a sweep or a tuning; or `last`
    #[arg(value_parser = last::parser())]
    dir: PathBuf,
    /// Follow a live trial or sweep to its end [default: on a terminal, without --json]
    #[arg(long, short, overrides_with = "no_follow")]
    follow: bool,
    /// Show it as it stands, and exit
    #[arg(long)]
    no_follow: bool,
}

pub async fn execute(arguments: &Arguments, terminal: &Terminal) -> Result<u8> {
    let follows = arguments.follow || (!arguments.no_follow && !terminal.is_json() && io::stdout().is_terminal());
    match (SweepRecord::read(&arguments.dir)?, Tuning::read(&arguments.dir)?) {
        (Some(_), _) => show_sweep(&arguments.dir, follows, terminal).await?,
        (_, Some(tuning)) => show_tuning(&arguments.dir, tuning, follows, terminal).await?,
        _ => show_trial(&arguments.dir, follows, terminal).await?,
    }
    Ok(0)
}

async fn show_trial(dir: &Path, follows: bool, terminal: &Terminal) -> Result<()> {
    let mut history = History::read(dir, STEPS)?;
    if follows && history.summary.status == Status::Running {
        terminal.note(trial_overview(&history) + &styled(DIM, "Following; Ctrl-C leaves the trial running."));
        while history.summary.status == Status::Running {
            tokio::time::sleep(TRIAL_POLL_INTERVAL).await;
            history.catch_up(dir, |event, state| {
                if let Some(line) = narrative::line(event, state) {
                    terminal.note(line);
                }
            })?;
        }
        terminal.result(&history.summary, || narrative::closing(&history.summary));
    } else {
        // An unreadable review gives only a warning, because the trial can be shown without it.
        let review = Review::read(dir).inspect_err(|error| terminal.note(styled(WARN, error))).ok().flatten();
        let review_text =
            review.as_ref().map(|review| review::describe(review, review.is_outdated(&history.state)) + "\n");
        let shown = ReviewedSummary { summary: &history.summary, review: review.as_ref() };
        terminal.result(&shown, || {
            trial_overview(&history) + &review_text.unwrap_or_default() + &narrative::closing(&history.summary)
        });
    }
    Ok(())
}

#[derive(serde::Serialize)]
struct ReviewedSummary<'a> {
    #[serde(flatten)]
    summary: &'a Summary,
    #[serde(skip_serializing_if = "Option::is_none")]
    review: Option<&'a Review>,
}

async fn show_tuning(dir: &Path, mut tuning: Tuning, follows: bool, terminal: &Terminal) -> Result<()> {
    if follows && tuning.status == Status::Running {
        terminal.note(styled(DIM, "Following; Ctrl-C leaves the tuning running."));
    }
    let mut printed = 0;
    while follows && tuning.status == Status::Running {
        for round in tuning.rounds.iter().skip(printed).take_while(|round| round.outcome.is_some()) {
            terminal.note(tune::decision(round));
            printed += 1;
        }
        tokio::time::sleep(SWEEP_POLL_INTERVAL).await;
        let Some(next) = Tuning::read(dir)? else { break };
        tuning = next;
    }
    terminal.result(&tuning, || tune::overview(&tuning, dir));
    Ok(())
}

/// Writes a trial's heading, and its latest checkpoints and steps.
fn trial_overview(history: &History) -> String {
    let state = &history.state;
    let mut lines = vec![narrative::heading(state), String::new()];
    let earlier = state.checkpoints.len().saturating_sub(CHECKPOINTS);
    if !state.checkpoints.is_empty() {
        let cut =
            if earlier > 0 { format!("  (the seed, the best and the last {CHECKPOINTS})") } else { String::new() };
        lines.push(styled(DIM, format!("checkpoint    time  score{cut}")));
        for (index, (number, checkpoint)) in state.checkpoints.iter().enumerate() {
            let is_best = state.best == Some(*number);
            if index >= earlier || *number == 0 || is_best {
                let name = if *number == 0 { "seed".into() } else { number.to_string() };
                let seconds = history.captures.get(number).and_then(|at| units::duration_of(at.seconds));
                let time = units::show_duration(seconds.unwrap_or_default());
                let verdict = checkpoint.verdict.as_ref().map_or_else(|| "not scored".into(), narrative::verdict_words);
                let mark = if is_best { styled(GOOD, "  best") } else { String::new() };
                lines.push(format!("{name:>10} {time:>7}  {verdict}{mark}"));
            }
        }
        lines.push(String::new());
    }
    if !history.steps.is_empty() {
        lines.push(styled(DIM, "turn  latest steps"));
        let steps = history.steps.iter();
        lines.extend(steps.map(|(turn, step)| plain(format!("{turn:>4}  {:<8} {}", step.kind(), step.action(90)))));
        lines.push(String::new());
    }
    if let Some(until) = state.waiting_until.filter(|_| history.summary.status == Status::Running) {
        lines.push(styled(WARN, format!("waiting until {}", narrative::local_time(until))));
    }
    lines.join("\n") + "\n"
}

async fn show_sweep(dir: &Path, follows: bool, terminal: &Terminal) -> Result<()> {
    let mut progress = SweepProgress::read(dir, &SweepProgress::default())?;
    if follows && progress.live {
        terminal
            .note(sweep_overview(&progress, terminal) + &styled(DIM, "\nFollowing; Ctrl-C leaves the sweep running."));
        while progress.live {
            terminal.status(Some(status_lines(&progress).join(", ")));
            tokio::time::sleep(SWEEP_POLL_INTERVAL).await;
            let next = SweepProgress::read(dir, &progress)?;
            for (path, trial) in &next.trials {
                if trial.status != Status::Running && progress.trials.get(path) != Some(trial) {
                    terminal.note(result_line(path, trial));
                }
            }
            progress = next;
        }
        terminal.status(None);
    }
    terminal.result(&progress, || sweep_overview(&progress, terminal));
    Ok(())
}

fn result_line(path: &str, trial: &TrialProgress) -> String {
    let why = text::one_line(trial.error.as_deref().and_then(|error| error.lines().next()).unwrap_or_default(), 160);
    let outcome = match trial.status {
        Status::Completed => trial.final_score.map_or("nothing valid".into(), show_score),
        status => format!("{} ({why})", styled(WARN, status)),
    };
    let crash = trial.crash.as_ref().map(|crash| format!(" ({})", text::one_line(crash, 160)));
    format!("{}: {outcome}{}", plain(path), crash.unwrap_or_default())
}

/// Returns a line with the counts of the trials by status, and then a line for each wait.
fn status_lines(progress: &SweepProgress) -> Vec<String> {
    let completed = progress.statuses.get(&Status::Completed).unwrap_or(&0);
    let others = progress.statuses.iter().filter(|(status, _)| **status != Status::Completed);
    let others = others.map(|(status, count)| (status.to_string(), *count));
    let others =
        others.chain([("unreadable".into(), progress.unreadable.len()), ("not started".into(), progress.not_started)]);
    let mut counts = vec![format!("{completed} of {} completed", text::count(progress.total, "trial"))];
    counts.extend(others.filter(|(_, count)| *count > 0).map(|(what, count)| format!("{count} {what}")));
    let waits =
        progress.waiting.iter().map(|(who, until)| format!("{who} waits until {}", narrative::local_time(*until)));
    [counts.join(", ")].into_iter().chain(waits).collect()
}

fn sweep_overview(progress: &SweepProgress, terminal: &Terminal) -> String {
    let status_lines = status_lines(progress);
    let mut lines: Vec<_> =
        status_lines.iter().enumerate().map(|(at, line)| styled(if at == 0 { BOLD } else { WARN }, line)).collect();
    for status in progress.statuses.keys().filter(|status| !matches!(status, Status::Completed | Status::Running)) {
        let example = progress.trials.iter().find(|(_, trial)| trial.status == *status);
        lines.extend(example.map(|(path, trial)| format!("  such as {}", result_line(path, trial))));
    }
    let crashed: Vec<_> = progress.trials.iter().filter(|(_, trial)| trial.crash.is_some()).collect();
    if let Some((path, trial)) = crashed.first() {
        let trials = text::count(crashed.len(), "trial");
        lines.push(format!("  the agent crashed in {trials}, such as {}", result_line(path, trial)));
    }
    lines.extend(progress.unreadable.values().take(1).map(|why| styled(BAD, format!("  such as {why}"))));
    format!("{}\n\n{}", lines.join("\n"), grid(progress, terminal))
}

fn grid(progress: &SweepProgress, terminal: &Terminal) -> String {
    let agents = || progress.record.agents.keys();
    let row = |task: &String| {
        let cells = agents().map(|agent| cell(progress, task, agent));
        [task.clone()].into_iter().chain(cells).map(Value::from).collect()
    };
    let columns = [String::new()].into_iter().chain(agents().cloned()).collect();
    let table = Table::new(columns, progress.record.tasks.keys().map(row).collect());
    let key = "Mean final score ± standard deviation (completed/planned);\n! some failed, s scripted, * flagged.";
    terminal.table(&table) + &styled(DIM, key)
}

fn cell(progress: &SweepProgress, task: &str, agent: &str) -> String {
    let trials: Vec<_> = progress.cell(task, agent).collect();
    let completed: Vec<_> = trials.iter().filter(|trial| trial.status == Status::Completed).collect();
    let valid_score = |trial: &TrialProgress| trial.final_score.filter(|_| !trial.flags.contains(&Flag::NothingValid));
    let scores: Vec<_> = completed.iter().map(|trial| valid_score(trial)).collect();
    // As on the leaderboard, confirmed scores go with the seed's confirmed score.
    let is_confirmed = !completed.iter().any(|trial| trial.flags.contains(&Flag::Unconfirmed));
    let seed = progress.record.tasks.get(task).and_then(|task| task.seed.as_ref()).filter(|_| is_confirmed);
    let rules = completed.first().map(|trial| ScoreRules {
        seed_score: seed.map_or(trial.rules.seed_score, |verdict| verdict.valid_score()),
        ..trial.rules
    });
    let mean = match rules.and_then(|rules| rules.mean(scores.iter().copied())) {
        _ if !scores.is_empty() && scores.iter().all(Option::is_none) => "nothing valid".into(),
        None => "-".into(),
        Some(mean) => match rules.and_then(|rules| rules.deviation(scores.iter().copied())) {
            Some(deviation) if deviation > 0.0 => format!("{} ± {}", show_score(mean), show_deviation(deviation)),
            _ => show_score(mean),
        },
    };
    let flags = || trials.iter().flat_map(|trial| &trial.flags);
    let marks = [
        ('!', trials.iter().any(|trial| !matches!(trial.status, Status::Completed | Status::Running))),
        ('s', flags().any(|flag| *flag == Flag::Scripted)),
        ('*', flags().any(|flag| *flag != Flag::Scripted)),
    ];
    let marks: String = marks.iter().filter(|(_, applies)| *applies).map(|(mark, _)| mark).collect();
    format!("{mean} ({}/{}){marks}", scores.len(), trials.len().max(progress.record.repeats_here(task, agent).count()))
}
