//! `sandbox sweep`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use serde_json::json;

use super::narrative::local_time;
use super::slurm::{self, SlurmOptions};
use super::terminal::{BAD, GOOD, Terminal, WARN, number, plain, styled};
use super::{narrative, signals};
use crate::domain::{Result, Shard, Status, text, units};
use crate::environment::RunContext;
use crate::record::shared::DEFAULT_LEASE;
use crate::sweep::{
    self, Concurrency, Found, Overrides, Selection, Survey, Sweep, SweepEvent, SweepEventSink, SweepFile, SweepStatus,
};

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
    /// Run only this part of the trials, such as 2/4, where machines share no file system
    #[arg(long, value_name = "I/N", help_heading = "Many machines")]
    shard: Option<Shard>,
    #[command(flatten)]
    slurm: SlurmOptions,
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
    /// Other workers take over this one's trials once it has been silent for so long [default: 1m]
    #[arg(long, value_name = "DURATION", value_parser = lease, help_heading = "Many machines")]
    lease: Option<Duration>,
}

fn lease(text: &str) -> Result<Duration, String> {
    let lease = units::parse_duration(text)?;
    (lease >= Duration::from_secs(2)).then_some(lease).ok_or_else(|| "give 2s or more".into())
}

impl PaceOptions {
    pub fn pace(&self, sweep: &Sweep) -> Result<Concurrency> {
        // Each trial holds some twenty descriptors, and the usual soft limit is 1024.
        let _ = getrlimit(Resource::RLIMIT_NOFILE).and_then(|(_, most)| setrlimit(Resource::RLIMIT_NOFILE, most, most));
        let jobs = self.jobs.map_or_else(|| sweep::default_jobs(sweep), |jobs| Ok(jobs.into()))?;
        Ok(Concurrency { jobs, retries: self.retries, lease: self.lease.unwrap_or(DEFAULT_LEASE) })
    }
}

pub async fn execute(arguments: Arguments, terminal: &Terminal, context: &RunContext) -> Result<u8> {
    let name = text::file_name(&arguments.file.file_stem().unwrap_or_default().to_string_lossy());
    let out = arguments.out.unwrap_or_else(|| Path::new("sweeps").join(name));
    let sweep = Sweep::new(SweepFile::read(&arguments.file)?, &arguments.overrides)?;
    let (order, is_in_job) = (arguments.slurm.order()?, arguments.slurm.slurm_worker);
    // Whoever submitted the job has archived them, and a worker would take the new trials for old.
    let redo = Selection::new("--redo", if is_in_job { &[] } else { &arguments.redo }, &sweep)?;
    let mut survey = sweep::survey(&sweep, &out, &Selection::new("--only", &arguments.only, &sweep)?, &redo)?;
    arguments.shard.into_iter().for_each(|shard| survey.keep_shard(&sweep, shard));
    let pace = arguments.pace.pace(&sweep)?;
    let by = order
        .as_ref()
        .map_or_else(|| format!("{} at a time", pace.jobs), |order| format!("{} worker(s)", order.workers));
    let heading = heading(&sweep, &survey, &by, &out);
    match &order {
        Some(order) => order.check().await?,
        None => sweep::check_fit(&sweep, &pace)?,
    }
    if arguments.dry_run {
        let trials: Vec<_> = survey.cells.iter().map(|(cell, found)| (sweep.path(*cell), *found)).collect();
        let listed: Vec<_> = trials.iter().map(|(path, found)| json!({"path": path, "state": found})).collect();
        let lines = trials.iter().map(|(path, found)| plain(format!("{:<8}{path}\n", verb(*found))));
        terminal.result(&json!({"jobs": pace.jobs, "trials": listed}), || lines.chain([heading]).collect());
        return Ok(0);
    }
    terminal.note(heading);
    warn_if_local(&sweep, terminal);
    match order {
        Some(_) => signals::forward_quietly(context),
        None => signals::forward(terminal, context),
    }
    let was_warned = is_in_job.then(|| slurm::heed_time_limit(terminal, context)).transpose()?;
    let outcome = match &order {
        Some(order) => {
            slurm::submit_and_watch(order, (&sweep, &survey, &out), terminal, &context.cancel, news(terminal)).await
        }
        None => sweep::run(sweep, survey, &out, &pace, context, news(terminal)).await.map(|standing| (standing, None)),
    };
    terminal.status(None);
    let (standing, advice) = outcome?;
    terminal.result(&standing, || closing(&standing, &out, advice.as_deref()));
    advice.filter(|_| terminal.is_json()).into_iter().for_each(|advice| terminal.note(plain(advice)));
    if standing.missing() > 0 && was_warned.is_some_and(|warned| warned.is_cancelled()) {
        sweep::slurm::requeue(&standing).await?;
    }
    Ok(match standing.missing() {
        0 => 0,
        _ if context.cancel.is_cancelled() => Status::Interrupted.exit_code(),
        _ => TRIALS_ARE_MISSING,
    })
}

pub fn warn_if_local(sweep: &Sweep, terminal: &Terminal) {
    let local = sweep.pairs.iter().map(|pair| &pair.settings.conditions).find(|conditions| conditions.local);
    local.into_iter().for_each(|conditions| narrative::warn_if_local(conditions, terminal));
}

fn verb(found: Found) -> &'static str {
    match found {
        Found::New => "run",
        Found::Unfinished => "resume",
        Found::Completed => "keep",
        Found::Redo => "redo",
    }
}

fn heading(sweep: &Sweep, survey: &Survey, by: &str, out: &Path) -> String {
    let mut counts = BTreeMap::new();
    survey.cells.iter().for_each(|(_, found)| *counts.entry(verb(*found)).or_insert(0) += 1);
    let counts: Vec<_> = counts.iter().map(|(verb, count)| format!("{count} to {verb}")).collect();
    let (tasks, agents, repeats) = (sweep.tasks.len(), sweep.agents.len(), sweep.repeats);
    let size = format!("{tasks} task(s) x {agents} agent(s) x {repeats} repeat(s)");
    plain(format!("{size}: {}; {by}, in {}", counts.join(", "), out.display()))
}

pub fn news(terminal: &Terminal) -> SweepEventSink {
    let (terminal, announced) = (terminal.clone(), Mutex::new(BTreeMap::new()));
    Arc::new(move |news| match news {
        SweepEvent::Ended { path, summary } => terminal.note(match summary.final_score {
            Some(score) => format!("{}: {}", plain(path), number(score)),
            None => {
                let why = summary.error.as_deref().and_then(|error| error.lines().next()).unwrap_or_default();
                format!("{}: {} ({})", plain(path), styled(WARN, summary.status), text::one_line(why, 160))
            }
        }),
        SweepEvent::Trouble(words) => terminal.note(styled(WARN, words)),
        SweepEvent::SweepStatus(standing) => {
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

fn status_line(standing: &SweepStatus) -> String {
    let mut parts =
        vec![format!("{}/{} done", standing.completed, standing.total), format!("{} running", standing.running)];
    parts.extend(
        standing.waiting.iter().map(|(account, until)| format!("{account} waits until {}", local_time(*until))),
    );
    parts.extend(standing.failed.iter().map(|(status, count)| format!("{count} {status}")));
    let left = standing.seconds_left.map(|seconds| units::show_duration(Duration::from_secs(seconds)));
    parts.extend(left.map(|left| format!("about {left} left")));
    plain(parts.join(", "))
}

fn closing(standing: &SweepStatus, out: &Path, advice: Option<&str>) -> String {
    let count = format!("{} of {} trial(s) completed", standing.completed, standing.total);
    let mut lines = vec![styled(if standing.missing() == 0 { GOOD } else { BAD }, count)];
    for (status, count) in &standing.failed {
        let example = standing.errors.get(status).map(|error| text::head(error, 1000).replace('\n', "\n    "));
        lines.push(plain(format!("  {count} {status}, such as {}", example.unwrap_or_default())));
    }
    let out = shlex::try_quote(&out.to_string_lossy()).unwrap_or_default().into_owned();
    lines.push(match (advice, standing.missing()) {
        (Some(advice), _) => plain(advice),
        (None, 0) => plain(format!("`sandbox leaderboard {out}` ranks them.")),
        (None, missing) => format!("The same command, without --redo, takes up the {missing} that are missing."),
    });
    lines.join("\n")
}
