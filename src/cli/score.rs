//! `sandbox score` scores one solution with no agent, and can record it as a submission.

use std::path::PathBuf;

use super::narrative;
use super::terminal::{BAD, BOLD, DIM, GOOD, Terminal, WARN, plain, styled};
use crate::config::ContainerOptions;
use crate::domain::{Result, SubmissionRules, Verdict, show_score, text};
use crate::environment::RunContext;
use crate::task;
use crate::trial::{self, OfflineScorer, Submission};

#[derive(clap::Args)]
pub struct Arguments {
    /// A task's folder or manifest, in any supported format
    task: PathBuf,
    /// The solution [default: the task's seed]
    file: Option<PathBuf>,
    /// Record FILE as an entry, at DIR/<task>/<entrant>/1; the entrant's last goes to DIR/.archive
    #[arg(long, value_name = "DIR", requires_all = ["entrant", "file"], help_heading = "Submissions")]
    out: Option<PathBuf>,
    /// Whose entry it is
    #[arg(long, value_name = "NAME", requires = "out", help_heading = "Submissions")]
    entrant: Option<String>,
    /// Refuse a task that cannot be scored sealed
    #[arg(long, help_heading = "Submissions")]
    require_sealed: bool,
    /// Show and store all that the scorer reports, though a solution can put private data there
    #[arg(long, requires = "out", conflicts_with = "no_feedback", help_heading = "Submissions")]
    feedback: bool,
    /// Neither show nor store the scorer's feedback, or what it printed [default: with --out, if the task has private data]
    #[arg(long, help_heading = "Submissions")]
    no_feedback: bool,
    #[command(flatten)]
    reading: task::TaskOptions,
    #[command(flatten)]
    container: ContainerOptions,
}

pub async fn execute(arguments: Arguments, terminal: &Terminal, context: &RunContext) -> Result<u8> {
    let task = arguments.reading.load(&arguments.task)?;
    let is_private = arguments.out.is_some() && task.has_private_data() && !arguments.feedback;
    let no_feedback = arguments.no_feedback || is_private;
    let rules = SubmissionRules { require_sealed: arguments.require_sealed, no_feedback };
    let container = arguments.container.conditions(&task)?;
    if arguments.file.is_none() {
        narrative::warn_of_left_out(&task, terminal);
    }
    narrative::warn_if_local(&container, terminal);
    if let (Some(out), Some(entrant), Some(file)) = (&arguments.out, &arguments.entrant, &arguments.file) {
        let submission = Submission { task: &task, file, entrant, terms: rules, container: &arguments.container };
        let summary = Box::pin(trial::submit(&submission, out, context)).await?;
        terminal.result(&summary, || narrative::closing(&summary));
        return Ok(u8::from(summary.final_checkpoint.is_none()));
    }
    let version = trial::read_solution(&task, arguments.file.as_deref())?;
    let (scoring, refusals) = if rules == SubmissionRules::default() {
        trial::score(&task, &version, &container, context).await?
    } else {
        OfflineScorer::check_terms(&task, &container, rules)?;
        let scorer = OfflineScorer::new(&task, &container, context).await?;
        scorer.check_seal_share().await?;
        (scorer.score_on(rules, &version).await?, scorer.refusals(rules))
    };
    for refusal in refusals {
        terminal.note(styled(WARN, format!("refused {}: {}", refusal.request, refusal.reason)));
    }
    let printed = String::from_utf8_lossy(&scoring.log);
    if !scoring.verdict.valid && !printed.trim().is_empty() {
        terminal.note(styled(DIM, format!("The scorer printed:\n{}", text::tail(printed.trim(), 4000))));
    }
    if let Some(gain) = scoring.timings.and_then(|timings| timings.improvement).filter(|_| arguments.file.is_some()) {
        terminal.note(format!("Against the seed: {}", gain.describe("better")));
    }
    terminal.result(&scoring.verdict, || describe(&scoring.verdict));
    Ok(u8::from(!scoring.verdict.valid))
}

fn describe(verdict: &Verdict) -> String {
    let shown = |value: Option<f64>| value.map_or_else(|| "none".to_owned(), show_score);
    let validity = if verdict.valid { styled(GOOD, "valid") } else { styled(BAD, "invalid") };
    let score = styled(BOLD, shown(verdict.combined_score));
    let mut lines =
        vec![format!("score {score}, {validity} ({:.2}s, isolation: {})", verdict.seconds, verdict.isolation)];
    lines.extend(verdict.seal_share.map(|share| format!("  the seal took {:.1}% of the timed span", share * 100.0)));
    lines.extend(
        verdict.metrics.iter().map(|(name, value)| format!("  {}: {}", text::one_line(name, 100), shown(*value))),
    );
    lines.push(plain(&verdict.feedback));
    lines.join("\n")
}
