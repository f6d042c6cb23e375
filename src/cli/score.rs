//! `sandbox score` scores solutions with no agent, and can record them as submissions.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::terminal::{BAD, BOLD, DIM, GOOD, Terminal, WARN, plain, styled};
use super::{entries, narrative};
use crate::config::ContainerOptions;
use crate::domain::{Error, Result, SubmissionRules, Task, Verdict, show_score, text};
use crate::environment::RunContext;
use crate::task;
use crate::trial::{self, OfflineScorer, SubmissionBoard, SubmissionWriter};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("whose").args(["entrant", "entries"]))]
pub struct Arguments {
    /// A task's folder or manifest, in any supported format; with --entries, also a folder of tasks
    task: PathBuf,
    /// The solution [default: the task's seed]
    file: Option<PathBuf>,
    /// Score on the public data only; the task may lack its private files
    #[arg(long)]
    public: bool,
    /// Record each entry at DIR/<task>/<entrant>/1; the entrant's other submissions are kept in DIR/.archive
    #[arg(long, value_name = "DIR", requires = "whose", help_heading = "Submissions")]
    out: Option<PathBuf>,
    /// Whose entry FILE is
    #[arg(long, value_name = "NAME", requires_all = ["out", "file"], help_heading = "Submissions")]
    entrant: Option<String>,
    /// Submit every DIR/<entrant>/<task><suffix> that has changed, in place of FILE
    #[arg(long, value_name = "DIR", requires = "out", conflicts_with = "file", help_heading = "Submissions")]
    entries: Option<PathBuf>,
    /// How many of those to score at a time [default: the cores]
    #[arg(long, short, value_name = "N", requires = "entries", value_parser = clap::value_parser!(u16).range(1..), help_heading = "Submissions")]
    jobs: Option<u16>,
    /// Refuse a task that cannot be scored sealed
    #[arg(long, help_heading = "Submissions")]
    require_sealed: bool,
    /// Show and store all that the scorer reports, though a solution can put private data there
    #[arg(long, requires = "out", conflicts_with = "no_feedback", help_heading = "Submissions")]
    feedback: bool,
    /// Neither show nor store the scorer's feedback, or what it printed [default: with --out, if private data is scored]
    #[arg(long, help_heading = "Submissions")]
    no_feedback: bool,
    #[command(flatten)]
    reading: task::TaskOptions,
    #[command(flatten)]
    container: ContainerOptions,
}

impl Arguments {
    fn load(&self, path: &Path, terminal: &Terminal) -> Result<Task> {
        if !self.public {
            return self.reading.load(path);
        }
        let (task, absence) = task::public::load(path, &self.reading.keys(path)?)?;
        if let Some(error) = absence {
            terminal.note(styled(DIM, format!("Taken for an entrant's copy, with no private data: {}", error.cause())));
        }
        Ok(task)
    }

    fn rules(&self, task: &Task) -> SubmissionRules {
        let is_private = self.out.is_some() && task.has_private_data() && !self.public && !self.feedback;
        SubmissionRules {
            require_sealed: self.require_sealed,
            no_feedback: self.no_feedback || is_private,
            public: self.public,
        }
    }

    /// Loads a task, and returns the writer of its submissions to `board`.
    fn writer(
        &self,
        path: &Path,
        board: &SubmissionBoard,
        terminal: &Terminal,
        context: RunContext,
    ) -> Result<SubmissionWriter> {
        let task = self.load(path, terminal)?;
        let writer = board.writer(&task, &self.container, self.rules(&task), context)?;
        narrative::warn_if_local(writer.conditions(), terminal);
        Ok(writer)
    }
}

pub async fn execute(arguments: Arguments, terminal: &Terminal, context: &RunContext) -> Result<u8> {
    let Some(out) = &arguments.out else { return Box::pin(score(&arguments, terminal, context)).await };
    let board = SubmissionBoard::open(out, arguments.public)?;
    if let Some(dir) = &arguments.entries {
        return Box::pin(submit_all(&arguments, (dir, &board), terminal, context)).await;
    }
    let (entrant, file) =
        (arguments.entrant.as_deref().unwrap_or_default(), arguments.file.clone().unwrap_or_default());
    SubmissionBoard::check_entrant(entrant).map_err(|error| error.about("--entrant"))?;
    let writer = arguments.writer(&arguments.task, &board, terminal, context.clone())?;
    let receipt = Box::pin(board.submit(&writer, entrant, &file)).await?;
    if receipt.is_unchanged {
        terminal.note("The board holds this submission already, so it keeps its verdict.");
    }
    if !receipt.stands {
        terminal.note(styled(WARN, "It has nothing valid, so it is archived, and the last valid entry stands."));
    }
    terminal.result(&receipt.summary, || narrative::closing(&receipt.summary));
    Ok(u8::from(receipt.summary.final_checkpoint.is_none()))
}

async fn submit_all(
    arguments: &Arguments,
    (dir, board): (&Path, &SubmissionBoard),
    terminal: &Terminal,
    context: &RunContext,
) -> Result<u8> {
    let quiet = RunContext { observer: Arc::new(|_, _| {}), ..context.clone() };
    let mut writers = Vec::<SubmissionWriter>::new();
    for path in task::one_or_all(&arguments.task)? {
        let mut writer = arguments.writer(&path, board, terminal, quiet.clone())?;
        if writers.iter().any(|other| other.task.name == writer.task.name) {
            return Err(Error::usage(format!(
                "two tasks in {} are called {}",
                arguments.task.display(),
                writer.task.name
            ))
            .with_mend("give one of them another `name`"));
        }
        writer.is_concurrent = arguments.jobs != Some(1);
        writers.push(writer);
    }
    let results =
        trial::submit_all(board, &writers, dir, arguments.jobs, |result| entries::show(result, terminal)).await?;
    Ok(entries::conclude(&results, terminal))
}

/// Scores one solution, and stores nothing.
async fn score(arguments: &Arguments, terminal: &Terminal, context: &RunContext) -> Result<u8> {
    let task = arguments.load(&arguments.task, terminal)?;
    let (rules, container) = (arguments.rules(&task), arguments.container.conditions(&task)?);
    if arguments.file.is_none() {
        narrative::warn_of_left_out(&task, terminal);
    }
    narrative::warn_if_local(&container, terminal);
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
    lines.extend(verdict.spread.map(|spread| format!("  {}", spread.describe())));
    lines.extend(verdict.seal_share.map(|share| format!("  the seal took {:.1}% of the timed span", share * 100.0)));
    lines.extend(
        verdict.metrics.iter().map(|(name, value)| format!("  {}: {}", text::one_line(name, 100), shown(*value))),
    );
    lines.push(plain(&verdict.feedback));
    lines.join("\n")
}
