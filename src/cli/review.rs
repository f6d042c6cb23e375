//! The `sandbox review` command.

use std::cell::Cell;
use std::path::{Path, PathBuf};

use futures::{StreamExt, stream};
use serde::Serialize;

use super::last;
use super::signals;
use super::terminal::{BAD, BOLD, DIM, Terminal, WARN, plain, styled};
use crate::advisor::{Optimizer, OptimizerOptions, SharedOptions};
use crate::config::{ImageOptions, Options, SubscriptionOptions};
use crate::domain::{Error, Result, Status, text};
use crate::environment::RunContext;
use crate::record::review::{Findings, LABEL, Review};
use crate::review::{self, ReviewNeed};

pub const NO_WAIT_HELP: &str =
    "At a usage limit, end as usage_limited in place of waiting; the same command continues later";

#[derive(clap::Args)]
#[command(mut_arg("name", |flag| flag.help("claude-code or codex [default: claude-code]")))]
#[command(mut_arg("image", |flag| flag.help("The image of the model's container [default: python:3.11-slim]")))]
#[command(mut_arg("base_image", |flag| flag.help("The same as --image")))]
#[command(mut_arg("agent_path", |flag| flag.help("Use this binary of the CLI")))]
#[command(mut_arg("no_wait", |flag| flag.help(NO_WAIT_HELP)))]
pub struct Arguments {
    /// Run directories, sweeps, or folders of them; or `last`
    #[arg(required = true, value_name = "RUN", value_parser = last::parser())]
    runs: Vec<PathBuf>,
    /// Ask again about trials that this optimizer has reviewed
    #[arg(long)]
    redo: bool,
    /// Reviews at a time
    #[arg(long, short, value_name = "N", default_value_t = 4, value_parser = clap::value_parser!(u8).range(1..))]
    jobs: u8,
    #[command(flatten)]
    shared: SharedOptions,
    #[command(flatten)]
    optimizer: OptimizerOptions,
    #[command(flatten)]
    subscription: SubscriptionOptions,
    #[command(flatten)]
    images: ImageOptions,
}

/// What the command prints about one run.
#[derive(Serialize)]
struct RunReview {
    run: String,
    /// Why the optimizer was not asked.
    skipped: Option<String>,
    review: Option<Review>,
}

pub async fn execute(arguments: Arguments, terminal: &Terminal, context: &RunContext) -> Result<u8> {
    let mut shared = arguments.shared.over(Options { subscription: arguments.subscription, ..Options::default() });
    shared.container.images = arguments.images;
    // A review has no target, so `--model` and `--effort` are the optimizer's.
    let (optimizer_model, optimizer_effort) = (shared.model.take(), shared.effort.take());
    let own = arguments.optimizer.or(OptimizerOptions { optimizer_model, optimizer_effort, ..Default::default() });
    let optimizer = Optimizer::new(&shared, &own)?;
    let runs = review::survey(&arguments.runs, &optimizer)?;
    if runs.iter().all(|(_, need)| matches!(need, ReviewNeed::Unfit(_))) {
        let why = runs.iter().take(10).map(|(dir, need)| format!("\n  - {}: {}", dir.display(), need.reason()));
        return Err(Error::usage(format!("there is no trial to review{}", why.collect::<String>())));
    }
    signals::forward(terminal, context);
    let reviewer = Reviewer { optimizer, terminal, context, failure: Cell::new(None) };
    let is_wanted = |need: &ReviewNeed| {
        matches!(need, ReviewNeed::Wanted) || (arguments.redo && matches!(need, ReviewNeed::Done(_)))
    };
    // The first review runs alone, so that a dead login fails only once.
    let alone = runs.iter().position(|(_, need)| is_wanted(need)).map_or(0, |first| first + 1);
    let (mut runs, mut rows) = (runs.into_iter(), Vec::new());
    for (count, jobs) in [(alone, 1), (usize::MAX, arguments.jobs.into())] {
        let reviews =
            runs.by_ref().take(count).map(|(dir, need)| reviewer.row(dir, Some(need).filter(|need| !is_wanted(need))));
        rows.extend(stream::iter(reviews).buffered(jobs).collect::<Vec<_>>().await);
    }
    terminal.result(&rows, || rows.iter().map(RunReview::describe).collect::<Vec<_>>().join("\n"));
    Ok(reviewer.failure.get().map_or(0, Status::exit_code))
}

/// Reviews one run after another, and stops asking after a fatal failure.
struct Reviewer<'a> {
    optimizer: Optimizer,
    terminal: &'a Terminal,
    context: &'a RunContext,
    failure: Cell<Option<Status>>,
}

impl Reviewer<'_> {
    /// Returns the status of an earlier failure that every other review would meet too.
    fn fatal_failure(&self) -> Option<Status> {
        self.failure.get().filter(|status| *status != Status::AgentFailed)
    }

    /// Reviews the run in `dir`, unless `unwanted` or an earlier failure gives a reason not to.
    async fn row(&self, dir: PathBuf, unwanted: Option<ReviewNeed>) -> RunReview {
        let (skipped, review) = match (unwanted, self.fatal_failure()) {
            (Some(need), _) => {
                (Some(need.reason().to_owned()), if let ReviewNeed::Done(done) = need { Some(*done) } else { None })
            }
            (None, Some(status)) => (Some(format!("an earlier review ended as {status}")), None),
            (None, None) => {
                self.ask(&dir).await.map_or_else(|error| (Some(error.to_string()), None), |new| (None, Some(new)))
            }
        };
        RunReview { run: dir.to_string_lossy().into_owned(), skipped, review }
    }

    async fn ask(&self, dir: &Path) -> Result<Review> {
        self.terminal.note(plain(format!("Reviewing {}", dir.display())));
        let review = Box::pin(review::review(dir, &self.optimizer, self.context)).await;
        let status = review.as_ref().map_or_else(Status::of, |review| review.status);
        if status != Status::Completed && self.fatal_failure().is_none() {
            self.failure.set(Some(status));
        }
        review
    }
}

impl RunReview {
    fn describe(&self) -> String {
        let skipped = self.skipped.iter().map(|why| styled(DIM, format!(" (not asked: {})", text::one_line(why, 500))));
        let review = self.review.as_ref().map(|review| describe(review, false));
        format!("{}{}\n{}", styled(BOLD, &self.run), skipped.collect::<String>(), review.unwrap_or_default())
    }
}

/// Writes a review for the terminal.
pub fn describe(review: &Review, is_outdated: bool) -> String {
    let by = text::one_line(&format!("{}; {}", review.optimizer, review.spent), 300);
    let mut lines = vec![styled(DIM, format!("review, {LABEL} ({by})"))];
    lines.extend(is_outdated.then(|| styled(WARN, "  The trial has continued since this review.")));
    match &review.findings {
        Some(findings) => lines.extend(findings_lines(findings)),
        None => {
            let why = plain(text::head(review.error.as_deref().unwrap_or_default(), 4000)).replace('\n', "\n    ");
            lines.push(format!("  {}: {why}", styled(BAD, review.status)));
        }
    }
    lines.join("\n") + "\n"
}

/// Writes each of the findings on one line, so that none can pass for a line of ours.
fn findings_lines(findings: &Findings) -> Vec<String> {
    let line = |name: &str, words: &str| format!("  {name:<9}{}", text::one_line(words, 2000));
    let mut lines = vec![line("summary:", &findings.summary)];
    lines.extend(findings.tried.iter().map(|tried| line("tried:", tried)));
    lines.push(line("stalled:", &findings.why_it_stalled));
    for sign in &findings.gaming {
        lines.push(styled(WARN, line("gaming:", &sign.sign)));
        lines.extend(sign.evidence().map(|evidence| line("", &evidence)));
    }
    lines.extend(findings.gaming.is_empty().then(|| line("gaming:", "no sign found")));
    lines
}
