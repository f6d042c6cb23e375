//! `sandbox verify` checks stored records, or regrades them with a corrected task.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde_json::json;

use super::last;
use super::terminal::{BAD, DIM, GOOD, Terminal, WARN, plain, styled};
use crate::domain::{Error, Result, show_score, text};
use crate::environment::RunContext;
use crate::verify::{self, EXACT_TOLERANCE, Finding, TIMED_TOLERANCE, VerifyOptions, VerifyOutcome};

#[derive(clap::Args)]
pub struct Arguments {
    /// Runs, sweeps, or folders of submissions; or `last`
    #[arg(required = true, value_name = "DIR", value_parser = last::parser())]
    dirs: Vec<PathBuf>,
    #[arg(long, value_name = "SHARE", value_parser = parse_tolerance, conflicts_with = "regrade", help = format!(
        "How far a score may differ, such as 5% or 0.05 [default: {EXACT_TOLERANCE:e}; {TIMED_TOLERANCE} for a timed task]"
    ))]
    tolerance: Option<f64>,
    /// Score the stored checkpoints with the corrected --task, and write the runs again in --out
    #[arg(long, requires_all = ["task", "out"])]
    regrade: bool,
    /// A new directory for the regraded runs; the same command continues an unfinished one
    #[arg(long, value_name = "NEW", requires = "regrade")]
    out: Option<PathBuf>,
    #[command(flatten)]
    options: VerifyOptions,
}

pub async fn execute(arguments: Arguments, terminal: &Terminal, context: &RunContext) -> Result<u8> {
    let Arguments { dirs, tolerance, out, options, .. } = &arguments;
    let context = &options.context(context)?;
    let on_finding = |finding: &Finding| terminal.note(describe(finding));
    let findings = match (out, &dirs[..]) {
        (None, _) => Box::pin(verify::verify(dirs, options, *tolerance, context, on_finding)).await?,
        (Some(out), [dir]) => Box::pin(verify::regrade(dir, out, options, context, on_finding)).await?,
        (Some(_), _) => {
            return Err(Error::usage("--regrade takes one directory").with_mend("give the folder that holds them all"));
        }
    };
    let mut counts = BTreeMap::<VerifyOutcome, usize>::new();
    for finding in &findings {
        *counts.entry(finding.outcome).or_default() += 1;
    }
    // The lowest code wins, so that a record that fails (1) outweighs one that could not be checked.
    let code = findings.iter().map(|finding| finding.exit_code).filter(|code| *code > 0).min().unwrap_or(0);
    terminal
        .result(&json!({"ok": code == 0, "counts": counts, "records": findings}), || closing_lines(&findings, &counts));
    Ok(code)
}

fn describe(finding: &Finding) -> String {
    let style = match finding.outcome {
        VerifyOutcome::Holds | VerifyOutcome::Regraded => GOOD,
        VerifyOutcome::Fails => BAD,
        _ => WARN,
    };
    let scores = match (finding.final_score, finding.new_score, finding.outcome) {
        (Some(old), Some(new), _) => format!("  recorded {}, now {}", show_score(old), show_score(new)),
        (_, None, VerifyOutcome::Holds) => "  nothing valid".into(),
        _ => String::new(),
    };
    let tolerance = match finding.tolerance {
        Some(share) if share > 0.0 && share < 1e-4 => format!(" (tolerance {share:e})"),
        Some(share) => format!(" (tolerance {}%)", show_score(share * 100.0)),
        None => String::new(),
    };
    let dir = plain(&finding.dir).replace('\n', " ");
    let mut lines = vec![format!("{} {dir}{scores}{tolerance}", styled(style, format!("{:<12}", finding.outcome)))];
    lines.extend(finding.reasons.iter().map(|reason| format!("  - {}", plain(reason).replace('\n', "\n    "))));
    lines.extend(finding.notes.iter().map(|note| styled(DIM, format!("  {}", text::one_line(note, 300)))));
    lines.join("\n")
}

fn closing_lines(findings: &[Finding], counts: &BTreeMap<VerifyOutcome, usize>) -> String {
    let mut tasks: Vec<_> = findings.iter().filter_map(|finding| finding.task_path.as_ref()).collect();
    tasks.sort();
    tasks.dedup();
    let tasks: String =
        tasks.iter().map(|path| format!("task: {}\n", text::one_line(&path.to_string_lossy(), 500))).collect();
    let counts: Vec<_> = counts.iter().map(|(outcome, count)| format!("{outcome} {count}")).collect();
    format!("{tasks}{}: {}", text::count(findings.len(), "record"), counts.join(", "))
}

fn parse_tolerance(text: &str) -> Result<f64, String> {
    let (digits, scale) = text.strip_suffix('%').map_or((text, 1.0), |digits| (digits, 100.0));
    let share = digits.trim().parse::<f64>().map(|number| number / scale).ok();
    share.filter(|share| (0.0..1.0).contains(share)).ok_or_else(|| "give a share below 100%, like 5% or 0.05".into())
}
