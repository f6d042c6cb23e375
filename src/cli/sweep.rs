//! `sandbox sweep`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use serde_json::json;

use super::narrative::local_time;
use super::terminal::{BAD, GOOD, Terminal, WARN, number, plain, styled};
use super::{narrative, signals};
use crate::domain::{Result, Status, text, units};
use crate::sweep::{self, Found, News, NewsSink, Overrides, Pace, Selection, Standing, Survey, Sweep, SweepFile};
use crate::trial::Hooks;

const TRIALS_ARE_MISSING: u8 = 75;

#[derive(clap::Args)]
pub struct Arguments {
    /// A sweep.yaml
    file: PathBuf,
    /// The sweep's directory; one that holds it already is finished [default: sweeps/<the file's name>]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Only check everything, and print the plan
    #[arg(long)]
    dry_run: bool,
    /// Run only the trials whose task/agent/repeat matches, such as 'circle*' or '*/sonnet'; may be repeated
    #[arg(long, value_name = "GLOB")]
    only: Vec<String>,
    /// Archive the trials that match, and run them again; may be repeated
    #[arg(long, value_name = "GLOB")]
    redo: Vec<String>,
    #[command(flatten)]
    pace: PaceOptions,
    #[command(flatten)]
    overrides: Overrides,
}

#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub struct PaceOptions {
    /// Trials at a time [default: two for each core, as far as memory allows]
    #[arg(long, short, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    jobs: Option<u16>,
    /// How often a trial is resumed after a failure of the machine or the vendor
    #[arg(long, value_name = "N", default_value_t = 2)]
    retries: u32,
}

impl PaceOptions {
    pub fn pace(&self, sweep: &Sweep) -> Pace {
        // Each trial holds some twenty descriptors, and the usual soft limit is 1024.
        let _ = getrlimit(Resource::RLIMIT_NOFILE).and_then(|(_, most)| setrlimit(Resource::RLIMIT_NOFILE, most, most));
        Pace { jobs: self.jobs.map_or_else(|| sweep::default_jobs(sweep), usize::from), retries: self.retries }
    }
}

pub async fn execute(arguments: Arguments, terminal: &Terminal, hooks: &Hooks) -> Result<u8> {
    let name = text::file_name(&arguments.file.file_stem().unwrap_or_default().to_string_lossy());
    let out = arguments.out.unwrap_or_else(|| Path::new("sweeps").join(name));
    let sweep = Sweep::new(SweepFile::read(&arguments.file)?, &arguments.overrides)?;
    let (only, redo) =
        (Selection::new("--only", &arguments.only, &sweep)?, Selection::new("--redo", &arguments.redo, &sweep)?);
    let (survey, pace) = (sweep::survey(&sweep, &out, &only, &redo)?, arguments.pace.pace(&sweep));
    let heading = heading(&sweep, &survey, &pace, &out);
    if arguments.dry_run {
        let trials: Vec<_> = survey.cells.iter().map(|(cell, found)| (sweep.path(*cell), *found)).collect();
        let listed: Vec<_> = trials.iter().map(|(path, found)| json!({"path": path, "state": found})).collect();
        let lines = trials.iter().map(|(path, found)| plain(format!("{:<8}{path}\n", verb(*found))));
        terminal.result(&json!({"jobs": pace.jobs, "trials": listed}), || lines.chain([heading]).collect());
        return Ok(0);
    }
    terminal.note(heading);
    let local = sweep.pairs.iter().map(|pair| &pair.settings.conditions).find(|conditions| conditions.local);
    local.into_iter().for_each(|conditions| narrative::warn_if_local(conditions, terminal));
    signals::forward(terminal, hooks);
    let standing = sweep::run(sweep, survey, &out, &pace, hooks, news(terminal)).await;
    terminal.status(None);
    let standing = standing?;
    terminal.result(&standing, || closing(&standing, &out));
    Ok(match standing.missing() {
        0 => 0,
        _ if hooks.stop.is_cancelled() => Status::Interrupted.exit_code(),
        _ => TRIALS_ARE_MISSING,
    })
}

fn verb(found: Found) -> &'static str {
    match found {
        Found::New => "run",
        Found::Unfinished => "resume",
        Found::Completed => "keep",
        Found::Redo => "redo",
    }
}

fn heading(sweep: &Sweep, survey: &Survey, pace: &Pace, out: &Path) -> String {
    let mut counts = BTreeMap::new();
    survey.cells.iter().for_each(|(_, found)| *counts.entry(verb(*found)).or_insert(0) += 1);
    let counts: Vec<_> = counts.iter().map(|(verb, count)| format!("{count} to {verb}")).collect();
    let (tasks, agents, repeats, jobs) = (sweep.tasks.len(), sweep.agents.len(), sweep.repeats, pace.jobs);
    let size = format!("{tasks} task(s) x {agents} agent(s) x {repeats} repeat(s)");
    plain(format!("{size}: {}; {jobs} at a time, in {}", counts.join(", "), out.display()))
}

pub fn news(terminal: &Terminal) -> NewsSink {
    let (terminal, announced) = (terminal.clone(), Mutex::new(BTreeMap::new()));
    Arc::new(move |news| match news {
        News::Ended { path, summary } => terminal.note(match summary.final_score {
            Some(score) => format!("{}: {}", plain(path), number(score)),
            None => {
                let why = summary.error.as_deref().and_then(|error| error.lines().next()).unwrap_or_default();
                format!("{}: {} ({})", plain(path), styled(WARN, summary.status), text::one_line(why, 160))
            }
        }),
        News::Trouble(words) => terminal.note(styled(WARN, words)),
        News::Standing(standing) => {
            let mut announced = announced.lock().unwrap_or_else(PoisonError::into_inner);
            for (account, until) in &standing.waiting {
                if announced.insert(account.clone(), *until) != Some(*until) {
                    terminal.note(styled(
                        WARN,
                        format!("{account} has met a usage limit; its trials wait until {}", local_time(*until)),
                    ));
                }
            }
            terminal.status(Some(status_line(standing)));
        }
    })
}

fn status_line(standing: &Standing) -> String {
    let mut parts =
        vec![format!("{}/{} done", standing.completed, standing.total), format!("{} running", standing.running)];
    parts.extend(
        standing.waiting.iter().map(|(account, until)| format!("{account} waits until {}", local_time(*until))),
    );
    parts.extend(standing.failed.iter().map(|(status, count)| format!("{count} {status}")));
    let left = standing.seconds_left.map(|seconds| units::show_duration(std::time::Duration::from_secs(seconds)));
    parts.extend(left.map(|left| format!("about {left} left")));
    plain(parts.join(", "))
}

fn closing(standing: &Standing, out: &Path) -> String {
    let count = format!("{} of {} trial(s) completed", standing.completed, standing.total);
    let mut lines = vec![styled(if standing.missing() == 0 { GOOD } else { BAD }, count)];
    for (status, count) in &standing.failed {
        let example = standing.errors.get(status).map(|error| text::head(error, 1000).replace('\n', "\n    "));
        lines.push(plain(format!("  {count} {status}, such as {}", example.unwrap_or_default())));
    }
    let out = shlex::try_quote(&out.to_string_lossy()).unwrap_or_default().into_owned();
    lines.push(match standing.missing() {
        0 => plain(format!("`sandbox leaderboard {out}` ranks them.")),
        missing => format!("The same command, without --redo, takes up the {missing} that are missing."),
    });
    lines.join("\n")
}
