//! `sandbox close` scores a public board's entries on the private data, and prints the final ranking.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::terminal::{BAD, Terminal, WARN, plain, styled};
use crate::config::{Consent, ImageOptions};
use crate::domain::{Result, show_score, text};
use crate::environment::RunContext;
use crate::leaderboard::{self, RankingOptions};
use crate::record::Summary;
use crate::record::entries::Choice;
use crate::verify::{self, VerifyOptions};

#[derive(clap::Args)]
pub struct Arguments {
    /// The board that `sandbox score --public` wrote
    board: PathBuf,
    /// A task with its private data, or a folder of them; may be repeated
    #[arg(long, value_name = "TASKS", required = true)]
    task: Vec<PathBuf>,
    /// A new directory for the final board; the same command continues an unfinished one
    #[arg(long, value_name = "FINAL")]
    out: PathBuf,
    /// Which of an entrant's submissions for a task counts
    #[arg(long, value_name = "WHICH", value_enum, default_value_t)]
    choose: Choice,
    /// How many entries to score at a time [default: the cores]
    #[arg(long, short, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    jobs: Option<u16>,
    #[command(flatten)]
    images: ImageOptions,
    #[command(flatten)]
    consent: Consent,
    /// Accept the entries' overrides of their task's keys, though they choose what is read or run
    #[arg(long, help_heading = "Access")]
    allow_keys: bool,
}

pub async fn execute(arguments: Arguments, terminal: &Terminal, context: &RunContext) -> Result<u8> {
    let Arguments { board, task, out, choose, jobs, images, consent, allow_keys } = arguments;
    let options = VerifyOptions { task, jobs, images, consent, allow_keys, ..VerifyOptions::default() };
    let context = RunContext { observer: Arc::new(|_, _| {}), ..context.clone() };
    let on_entry = |run: &Path, result: &Result<Summary>| {
        let words = match result {
            Ok(summary) => summary.valid_score().map_or("nothing valid".into(), show_score),
            Err(error) => styled(BAD, text::one_line(error.cause(), 200)),
        };
        terminal.note(format!("{}: {words}", plain(run.display())));
    };
    let notes = Box::pin(verify::close((&board, &out), choose, &options, &context, on_entry)).await?;
    notes.iter().for_each(|note| terminal.note(styled(WARN, note)));
    let ranking = leaderboard::build(&[out], &RankingOptions::default())?;
    terminal.result(&ranking, || super::leaderboard::page(&ranking, terminal));
    Ok(0)
}
