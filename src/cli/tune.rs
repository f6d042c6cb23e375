//! `sandbox tune`.

use std::path::{Path, PathBuf};

use serde_json::json;

use super::narrative::{self, labelled};
use super::signals;
use super::sweep::{PaceOptions, news, warn_if_local};
use super::terminal::{BOLD, DIM, GOOD, Terminal, WARN, number, plain, styled};
use crate::domain::{Result, Status, text};
use crate::environment::RunContext;
use crate::record::roles::Role;
use crate::record::tuning::{BEST_SKILL, Outcome, Player, Round, Tuning};
use crate::tune::{self, Flags, TuneConfig, TuneContext, TuneEvent};

#[derive(clap::Args)]
#[command(mut_arg("no_wait", |flag| flag.help(super::review::NO_WAIT_HELP)))]
pub struct Arguments {
    /// A tune.yaml
    file: PathBuf,
    /// The tuning's directory; one that holds it already is finished [default: tunings/<the file's name>]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Only check everything, and print the plan
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    pace: PaceOptions,
    #[command(flatten)]
    flags: Flags,
}

pub async fn execute(arguments: Arguments, terminal: &Terminal, context: &RunContext) -> Result<u8> {
    let name = text::file_name(&arguments.file.file_stem().unwrap_or_default().to_string_lossy());
    let out = arguments.out.unwrap_or_else(|| Path::new("tunings").join(name));
    let plan = TuneConfig::read(&arguments.file, arguments.flags)?;
    tune::check_directory(&plan, &out)?;
    let pace = arguments.pace.pace(&plan.every_task)?;
    let (target, optimizer) = (plan.target_role(), Role::of(&plan.optimizer.settings));
    let (train, held_out, rounds, most) = (plan.train.len(), plan.held_out.len(), plan.rounds, plan.most_trials());
    let size =
        format!("{rounds} round(s) on {train} training and {held_out} held-out task(s), at most {most} trial(s)");
    let heading = [("target", target.to_string()), ("optimizer", optimizer.to_string()), ("plan", size)];
    let heading = plain(labelled(&heading));
    if arguments.dry_run {
        terminal
            .result(&json!({"target": target, "optimizer": optimizer, "rounds": rounds, "most_trials": most}), || {
                heading
            });
        return Ok(0);
    }
    terminal.note(heading);
    warn_if_local(&plan.every_task, terminal);
    signals::forward(terminal, context);
    let tell = |tidings: TuneEvent| {
        terminal.status(None);
        terminal.note(match tidings {
            TuneEvent::Began(round, what) => styled(DIM, format!("round {round}: {what}")),
            TuneEvent::Decided(round) => decision(round),
        });
    };
    let tuning = tune::run(&plan, &out, TuneContext { pace: &pace, context, news: news(terminal), tell: &tell }).await;
    terminal.status(None);
    terminal.note("");
    let tuning = tuning?;
    terminal.result(&tuning, || overview(&tuning, &out));
    Ok(tuning.status.exit_code())
}

fn standing(round: &Round) -> String {
    let style = match round.outcome {
        Some(Outcome::Accepted) => GOOD,
        Some(Outcome::Baseline) => BOLD,
        _ => WARN,
    };
    styled(style, round.standing())
}

pub fn decision(round: &Round) -> String {
    format!("round {}: {}: {}", round.round, standing(round), text::one_line(&round.explanation, 300))
}

pub fn overview(tuning: &Tuning, dir: &Path) -> String {
    let score = |score: Option<f64>| score.map_or("-".into(), number);
    let mut lines = vec![styled(DIM, "round    training    held-out  edits  outcome")];
    for round in &tuning.rounds {
        let edits = round.proposal.as_ref().map_or("-".into(), |proposal| proposal.edits.len().to_string());
        let (train, held_out) = (score(round.train_score), score(round.held_out_score));
        lines.push(format!("{:>5} {train:>11} {held_out:>11} {edits:>6}  {}", round.round, standing(round)));
    }
    let course = match (tuning.baseline_score, tuning.best_score.zip(tuning.best_round)) {
        (Some(first), Some((best, round @ 1..))) => format!("{} → {}, in round {round}", number(first), number(best)),
        (Some(first), _) if tuning.status == Status::Completed => format!("{}; no edit improved it", number(first)),
        (Some(first), _) => format!("{} with the first skill", number(first)),
        (None, _) => "not measured".into(),
    };
    let player = |Player { role, spent }: &Player| text::one_line(&format!("{role}; {spent}"), 300);
    let rows = [
        ("status", styled(narrative::status_style(tuning.status), tuning.status)),
        ("error", plain(tuning.error.as_deref().unwrap_or_default()).replace('\n', "\n             ")),
        ("held-out", styled(BOLD, course)),
        ("best skill", tuning.best_skill.as_ref().map(|_| plain(dir.join(BEST_SKILL).display())).unwrap_or_default()),
        ("target", player(&tuning.target)),
        ("optimizer", player(&tuning.optimizer)),
    ];
    format!("{}\n\n{}", lines.join("\n"), labelled(&rows))
}
