//! `sandbox score`.

use std::path::PathBuf;

use super::narrative;
use super::terminal::{BAD, BOLD, DIM, GOOD, Terminal, WARN, number, plain, styled};
use crate::domain::{Result, Verdict, text};
use crate::task;
use crate::trial::{self, ContainerOptions, Hooks};

#[derive(clap::Args)]
pub struct Arguments {
    /// A task's folder or manifest, in any supported format
    task: PathBuf,
    /// The solution [default: the task's seed]
    file: Option<PathBuf>,
    #[command(flatten)]
    reading: task::TaskOptions,
    #[command(flatten)]
    container: ContainerOptions,
}

pub async fn execute(arguments: Arguments, terminal: &Terminal, hooks: &Hooks) -> Result<u8> {
    let task = arguments.reading.load(&arguments.task)?;
    let version = trial::read_solution(&task, arguments.file.as_deref())?;
    let conditions = arguments.container.conditions(&task)?;
    narrative::warn_if_local(&conditions, terminal);
    let (scoring, refusals) = trial::score(&task, &version, &conditions, hooks).await?;
    for refusal in refusals {
        terminal.note(styled(WARN, format!("refused {}: {}", refusal.request, refusal.reason)));
    }
    let printed = String::from_utf8_lossy(&scoring.log);
    if !scoring.verdict.valid && !printed.trim().is_empty() {
        terminal.note(styled(DIM, format!("The scorer printed:\n{}", text::tail(printed.trim(), 4000))));
    }
    terminal.result(&scoring.verdict, || words(&scoring.verdict));
    Ok(u8::from(!scoring.verdict.valid))
}

fn words(verdict: &Verdict) -> String {
    let shown = |value: Option<f64>| value.map_or_else(|| "none".to_owned(), number);
    let validity = if verdict.valid { styled(GOOD, "valid") } else { styled(BAD, "invalid") };
    let score = styled(BOLD, shown(verdict.combined_score));
    let mut lines =
        vec![format!("score {score}, {validity} ({:.2}s, isolation: {})", verdict.seconds, verdict.isolation)];
    lines.extend(
        verdict.metrics.iter().map(|(name, value)| format!("  {}: {}", text::one_line(name, 100), shown(*value))),
    );
    lines.push(plain(&verdict.feedback));
    lines.join("\n")
}
