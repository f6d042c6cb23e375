//! The `sandbox tune` command.

use std::path::{Path, PathBuf};

use serde_json::json;

use super::narrative::{self, labelled};
use super::signals;
use super::sweep::{ConcurrencyOptions, event_printer, warn};
use super::terminal::{BOLD, DIM, GOOD, Terminal, WARN, plain, styled};
use crate::domain::{Result, Status, show_score, text};
use crate::environment::RunContext;
use crate::record::TUNINGS;
use crate::record::roles::Role;
use crate::record::tuning::{BEST_SKILL, RoleSpending, Round, RoundOutcome, Tuning};
use crate::tune::{self, TuneConfig, TuneContext, TuneEvent, TuneOptions};

#[derive(clap::Args)]
#[command(mut_arg("no_wait", |flag| flag.help(super::review::NO_WAIT_HELP)))]
pub struct Arguments {
    /// A tune.yaml
    file: PathBuf,
    /// The tuning's directory; a tuning that is already there is continued [default: tunings/<the file's name>]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Only check everything, and say who plays each role
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    concurrency_options: ConcurrencyOptions,
    #[command(flatten)]
    flags: TuneOptions,
}

pub async fn execute(arguments: Arguments, terminal: &Terminal, context: &RunContext) -> Result<u8> {
    let name = text::file_name(&arguments.file.file_stem().unwrap_or_default().to_string_lossy());
    let out = arguments.out.unwrap_or_else(|| Path::new(TUNINGS).join(name));
    let config = TuneConfig::read(&arguments.file, arguments.flags)?;
    tune::check_directory(&config, &out)?;
    let concurrency = arguments.concurrency_options.resolve(&config.every_task).await?;
    let (target, optimizer) = (config.target_role(), Role::of(&config.optimizer.settings));
    let size = format!(
        "{} on {} and {}, at most {}",
        text::count(config.rounds, "round"),
        text::count(config.train.len(), "training task"),
        text::count(config.held_out.len(), "held-out task"),
        text::count(config.max_trials(), "trial")
    );
    let heading = [("target", target.to_string()), ("optimizer", optimizer.to_string()), ("plan", size)];
    let heading = plain(labelled(&heading));
    if arguments.dry_run {
        let (rounds, max_trials) = (config.rounds, config.max_trials());
        let plan = json!({"target": target, "optimizer": optimizer, "rounds": rounds, "most_trials": max_trials});
        terminal.result(&plan, || heading);
        return Ok(0);
    }
    terminal.note(heading);
    warn(&config.every_task, terminal);
    signals::forward(terminal, context);
    let on_event = |event: TuneEvent| {
        terminal.status(None);
        terminal.note(match event {
            TuneEvent::Began { round, phase } => styled(DIM, format!("round {round}: {phase}")),
            TuneEvent::Decided(round) => decision(round),
        });
    };
    let context = TuneContext {
        concurrency: &concurrency,
        run: context,
        on_sweep_event: event_printer(terminal),
        on_event: &on_event,
    };
    let tuning = tune::run(&config, &out, context).await;
    terminal.status(None);
    terminal.note("");
    let tuning = tuning?;
    terminal.result(&tuning, || overview(&tuning, &out));
    Ok(tuning.status.exit_code())
}

fn styled_outcome(round: &Round) -> String {
    let style = match round.outcome {
        Some(RoundOutcome::Accepted) => GOOD,
        Some(RoundOutcome::Baseline) => BOLD,
        _ => WARN,
    };
    styled(style, round.outcome_name())
}

/// Says in one line how a round was decided.
pub fn decision(round: &Round) -> String {
    format!("round {}: {}: {}", round.round, styled_outcome(round), text::one_line(&round.explanation, 300))
}

/// Writes the table of the rounds, and the result.
pub fn overview(tuning: &Tuning, dir: &Path) -> String {
    let score = |score: Option<f64>| score.map_or("-".into(), show_score);
    let mut lines = vec![styled(DIM, "round    training    held-out  edits  outcome")];
    for round in &tuning.rounds {
        let edits = round.proposal.as_ref().map_or("-".into(), |proposal| proposal.edits.len().to_string());
        let (train, held_out) = (score(round.train_score), score(round.held_out_score));
        lines.push(format!("{:>5} {train:>11} {held_out:>11} {edits:>6}  {}", round.round, styled_outcome(round)));
    }
    let held_out = match (tuning.baseline_score, tuning.best_score.zip(tuning.best_round)) {
        (Some(first), Some((best, round @ 1..))) => {
            format!("{} → {}, in round {round}", show_score(first), show_score(best))
        }
        (Some(first), _) if tuning.status == Status::Completed => format!("{}; no edit improved it", show_score(first)),
        (Some(first), _) => format!("{} with the first skill", show_score(first)),
        (None, _) => "not measured".into(),
    };
    let role = |RoleSpending { role, spent }: &RoleSpending| text::one_line(&format!("{role}; {spent}"), 300);
    let rows = [
        ("status", styled(narrative::status_style(tuning.status), tuning.status)),
        ("error", plain(tuning.error.as_deref().unwrap_or_default()).replace('\n', "\n             ")),
        ("held-out", styled(BOLD, held_out)),
        ("best skill", tuning.best_skill.as_ref().map(|_| plain(dir.join(BEST_SKILL).display())).unwrap_or_default()),
        ("target", role(&tuning.target)),
        ("optimizer", role(&tuning.optimizer)),
    ];
    format!("{}\n\n{}", lines.join("\n"), labelled(&rows))
}
