//! `sandbox sweep` runs the trials that a sweep's directory is missing.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use serde_json::json;

use super::narrative::local_time;
use super::slurm::{self, SlurmOptions};
use super::terminal::{BAD, GOOD, Terminal, WARN, plain, styled};
use super::{narrative, signals};
use crate::domain::{Error, Result, Shard, Status, show_score, text, units};
use crate::environment::RunContext;
use crate::record::SWEEPS;
use crate::record::shared::DEFAULT_LEASE;
use crate::sweep::{
    self, Concurrency, EngineName, Overrides, Survey, Sweep, SweepEvent, SweepEventSink, SweepFile, SweepStatus,
    TrialState,
};

/// The exit code of a sweep that ended with trials that have not completed.
const TRIALS_ARE_MISSING: u8 = 75;

#[derive(clap::Args)]
pub struct Arguments {
    /// A sweep.yaml
    file: PathBuf,
    /// The sweep's directory; a sweep that is already there is continued [default: sweeps/<the file's name>]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Only check everything, and list the trials
    #[arg(long)]
    dry_run: bool,
    /// Run only the trials whose task/agent/repeat matches, such as 'circle*' or '*/sonnet'; may be repeated
    #[arg(long, value_name = "GLOB")]
    only: Vec<String>,
    /// Archive the trials that match, and run them again; may be repeated
    #[arg(long, value_name = "GLOB")]
    redo: Vec<String>,
    #[command(flatten)]
    concurrency_options: ConcurrencyOptions,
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
pub struct ConcurrencyOptions {
    /// Trials at a time, on each engine [default: two for each core, as far as memory allows]
    #[arg(long, short, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    jobs: Option<u16>,
    /// Run trials on this address or Docker context, such as ssh://gpu-box=8 for 8 at a time; may be repeated
    #[arg(long, value_name = "ENGINE[=JOBS]", help_heading = "Many machines")]
    engine: Vec<EngineName>,
    /// How often a trial is resumed after a failure of the machine or the vendor
    #[arg(long, value_name = "N", default_value_t = 2)]
    retries: u32,
    /// Other workers take over this one's trials once it has been silent for so long [default: 1m]
    #[arg(long, value_name = "DURATION", value_parser = parse_lease, help_heading = "Many machines")]
    lease: Option<Duration>,
}

fn parse_lease(text: &str) -> Result<Duration, String> {
    let lease = units::parse_duration(text)?;
    (lease >= Duration::from_secs(2)).then_some(lease).ok_or_else(|| "give 2s or more".into())
}

impl ConcurrencyOptions {
    /// Resolves the flags' defaults for `sweep`, and raises this process's limit on open files to suit.
    pub async fn resolve(&self, sweep: &Sweep) -> Result<Concurrency> {
        // Each trial holds some twenty descriptors, and the usual soft limit is 1024.
        let raised =
            getrlimit(Resource::RLIMIT_NOFILE).and_then(|(_, hard)| setrlimit(Resource::RLIMIT_NOFILE, hard, hard));
        if let Err(error) = raised {
            tracing::debug!(%error, "cannot raise the limit on open files");
        }
        let engines = sweep::share(sweep, &self.engine, self.jobs.map(usize::from)).await?;
        let jobs = engines.iter().map(|engine| engine.jobs).sum();
        Ok(Concurrency { jobs, engines, retries: self.retries, lease: self.lease.unwrap_or(DEFAULT_LEASE) })
    }
}

pub async fn execute(arguments: Arguments, terminal: &Terminal, context: &RunContext) -> Result<u8> {
    let name = text::file_name(&arguments.file.file_stem().unwrap_or_default().to_string_lossy());
    let out = arguments.out.unwrap_or_else(|| Path::new(SWEEPS).join(name));
    let sweep = Sweep::new(SweepFile::read(&arguments.file)?, &arguments.overrides)?;
    let (request, is_in_job) = (arguments.slurm.request()?, arguments.slurm.slurm_worker);
    if request.is_some() && !arguments.concurrency_options.engine.is_empty() {
        return Err(Error::usage("--engine cannot apply, because each of Slurm's workers uses its own node's engine")
            .with_mend("give only one of --engine and --slurm"));
    }
    // A Slurm worker ignores --redo. The submitter has archived those trials, so it would archive their new runs.
    let redo = sweep.select("--redo", if is_in_job { &[] } else { &arguments.redo })?;
    let mut survey = sweep::survey(&sweep, &out, &sweep.select("--only", &arguments.only)?, &redo)?;
    if let Some(shard) = arguments.shard {
        survey.keep_shard(&sweep, shard);
    }
    let concurrency = arguments.concurrency_options.resolve(&sweep).await?;
    let parallelism = request
        .as_ref()
        .map_or_else(|| format!("{} at a time", concurrency.jobs), |request| text::count(request.workers, "worker"));
    let heading = heading(&sweep, &survey, &parallelism, &out);
    match &request {
        Some(request) => request.check().await?,
        None => sweep::check_fit(&sweep, &concurrency)?,
    }
    if arguments.dry_run {
        let trials: Vec<_> = survey.trials.iter().map(|(id, state)| (sweep.path(*id), *state)).collect();
        let listed: Vec<_> = trials.iter().map(|(path, state)| json!({"path": path, "state": state})).collect();
        let lines = trials.iter().map(|(path, state)| plain(format!("{:<8}{path}\n", verb(*state))));
        terminal.result(&json!({"jobs": concurrency.jobs, "trials": listed}), || lines.chain([heading]).collect());
        return Ok(0);
    }
    terminal.note(heading);
    warn(&sweep, terminal);
    match request {
        Some(_) => signals::forward_quietly(context),
        None => signals::forward(terminal, context),
    }
    let was_warned = is_in_job.then(|| slurm::stop_at_time_limit(terminal, context)).transpose()?;
    let outcome = match &request {
        Some(request) => {
            slurm::submit_and_watch(
                request,
                (&sweep, &survey, &out),
                terminal,
                &context.cancel,
                event_printer(terminal),
            )
            .await
        }
        None => sweep::run(sweep, survey, &out, &concurrency, context, event_printer(terminal))
            .await
            .map(|status| (status, None)),
    };
    terminal.status(None);
    let (status, advice) = outcome?;
    terminal.result(&status, || closing_lines(&status, &out, advice.as_deref()));
    if let Some(advice) = advice.filter(|_| terminal.is_json()) {
        terminal.note(plain(advice));
    }
    if status.missing() > 0 && was_warned.is_some_and(|warned| warned.is_cancelled()) {
        sweep::slurm::requeue(&status).await?;
    }
    Ok(match status.missing() {
        0 => 0,
        _ if context.cancel.is_cancelled() => Status::Interrupted.exit_code(),
        _ => TRIALS_ARE_MISSING,
    })
}

/// Prints what the user should know before any trial starts.
pub fn warn(sweep: &Sweep, terminal: &Terminal) {
    sweep.tasks.iter().for_each(|task| narrative::warn_of_left_out(&task.value, terminal));
    if let Some(pair) = sweep.pairs.iter().find(|pair| pair.settings.conditions.local) {
        narrative::warn_if_local(&pair.settings.conditions, terminal);
    }
}

/// Returns what the sweep will do with a trial in that state.
fn verb(state: TrialState) -> &'static str {
    match state {
        TrialState::New => "run",
        TrialState::Unfinished => "resume",
        TrialState::Completed => "keep",
        TrialState::Redo => "redo",
    }
}

fn heading(sweep: &Sweep, survey: &Survey, parallelism: &str, out: &Path) -> String {
    let states = [TrialState::Completed, TrialState::Redo, TrialState::Unfinished, TrialState::New];
    let counts = states.into_iter().map(|state| (survey.count(state), verb(state))).filter(|(count, _)| *count > 0);
    let counts: Vec<_> = counts.map(|(count, verb)| format!("{count} to {verb}")).collect();
    let (tasks, agents) = (text::count(sweep.tasks.len(), "task"), text::count(sweep.agents.len(), "agent"));
    let size = format!("{tasks} x {agents} x {}", text::count(sweep.repeats, "repeat"));
    plain(format!("{size}: {}; {parallelism}, in {}", counts.join(", "), out.display()))
}

/// Returns a callback that shows a sweep's events on the terminal, and announces each usage limit once.
pub fn event_printer(terminal: &Terminal) -> SweepEventSink {
    let (terminal, announced) = (terminal.clone(), Mutex::new(BTreeMap::new()));
    Arc::new(move |event| match event {
        SweepEvent::TrialEnded { path, summary } => terminal.note(match summary.final_score {
            Some(score) => format!("{}: {}", plain(path), show_score(score)),
            None if summary.is_completed() => format!("{}: nothing valid", plain(path)),
            None => {
                let why = summary.error.as_deref().and_then(|error| error.lines().next()).unwrap_or_default();
                format!("{}: {} ({})", plain(path), styled(WARN, summary.status), text::one_line(why, 160))
            }
        }),
        SweepEvent::Warning(warning) => terminal.note(styled(WARN, warning)),
        SweepEvent::Status(status) => {
            let mut announced = announced.lock().unwrap_or_else(PoisonError::into_inner);
            for (account, until) in &status.waiting {
                if announced.insert(account.clone(), *until) != Some(*until) {
                    terminal.note(styled(
                        WARN,
                        format!("{account} has met a usage limit; its trials wait until {}", local_time(*until)),
                    ));
                }
            }
            terminal.status(Some(status_line(status)));
        }
    })
}

fn status_line(status: &SweepStatus) -> String {
    let mut parts = vec![format!("{}/{} done", status.completed, status.total), format!("{} running", status.running)];
    parts.extend(status.waiting.iter().map(|(account, until)| format!("{account} waits until {}", local_time(*until))));
    parts.extend(status.failed.iter().map(|(cause, count)| format!("{count} {cause}")));
    let left = status.seconds_left.map(|seconds| units::show_duration(Duration::from_secs(seconds)));
    parts.extend(left.map(|left| format!("about {left} left")));
    plain(parts.join(", "))
}

fn closing_lines(status: &SweepStatus, out: &Path, advice: Option<&str>) -> String {
    let count = format!("{} of {} completed", status.completed, text::count(status.total, "trial"));
    let mut lines = vec![styled(if status.missing() == 0 { GOOD } else { BAD }, count)];
    for (cause, count) in &status.failed {
        let example = status.errors.get(cause).map(|error| text::head(error, 1000).replace('\n', "\n    "));
        lines.push(plain(format!("  {count} {cause}, such as {}", example.unwrap_or_default())));
    }
    let out = shlex::try_quote(&out.to_string_lossy()).unwrap_or_default().into_owned();
    lines.push(match (advice, status.missing()) {
        (Some(advice), _) => plain(advice),
        (None, 0) => plain(format!("`sandbox leaderboard {out}` ranks them.")),
        (None, missing) => {
            format!("The same command, without --redo, takes up the {}.", text::count(missing, "missing trial"))
        }
    });
    lines.join("\n")
}
