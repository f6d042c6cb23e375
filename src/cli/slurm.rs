//! `sandbox sweep --slurm` submits workers as a job array and watches them. Each worker stops before its time limit.

use std::ffi::OsString;
use std::path::Path;
use std::time::Duration;

use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use super::terminal::{Terminal, WARN, plain, styled};
use crate::domain::{Context, Result, text};
use crate::environment::RunContext;
use crate::image::Exports;
use crate::sweep::slurm::{self, JobArrayRequest};
use crate::sweep::{self, Survey, Sweep, SweepEventSink, SweepStatus, SweepWatcher, TrialState};

const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// Slurm is asked less often than the directory is read, because every user of a cluster shares its controller.
const POLLS_PER_SQUEUE: u32 = 10;

#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub struct SlurmOptions {
    /// Submit this many workers as a Slurm job array, and watch them
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..), help_heading = "Many machines")]
    slurm: Option<u32>,
    /// For sbatch, such as --cpus-per-task=8 --mem=32G --time=4:00:00
    #[arg(last = true, requires = "slurm", value_name = "SBATCH OPTIONS")]
    sbatch: Vec<OsString>,
    /// Marks the command line as a worker's; the rest of it is the user's own
    #[arg(long, hide = true, requires = "slurm")]
    pub slurm_worker: bool,
}

impl SlurmOptions {
    /// Returns the job array to submit, unless `--slurm` is absent or this process is one of the array's workers.
    pub fn request(&self) -> Result<Option<JobArrayRequest>> {
        let Some(workers) = self.slurm.filter(|_| !self.slurm_worker) else { return Ok(None) };
        let program = std::env::current_exe().or_environment(|| "cannot find this program")?;
        let own_arguments = std::env::args_os().skip(1).take_while(|word| word != "--");
        let command = [program.into()].into_iter().chain(own_arguments).chain(["--slurm-worker".into()]).collect();
        Ok(Some(JobArrayRequest { workers, command, options: self.sbatch.clone() }))
    }
}

/// Submits the array and follows it until it ends, or until `cancel`, which leaves it running. Returns the status, and
/// how to follow an array that is still running.
pub async fn submit_and_watch(
    request: &JobArrayRequest,
    (sweep, survey, out): (&Sweep, &Survey, &Path),
    terminal: &Terminal,
    cancel: &CancellationToken,
    events: SweepEventSink,
) -> Result<(SweepStatus, Option<String>)> {
    sweep::prepare_directory(sweep, survey, out)?;
    let mut watcher = SweepWatcher::new(sweep, survey, out)?;
    watcher.poll(&events)?;
    if watcher.is_finished() {
        return Ok((watcher.status, None));
    }
    if !Exports::of(out).exist() {
        let advice = "Each node will build its own images; `sandbox build FILE --out DIR` first gives all the same.";
        terminal.note(styled(WARN, advice));
    }
    let array = request.submit(out).await.map_err(|error| match survey.count(TrialState::Redo) {
        0 => error,
        _ => error.with_mend("try again without --redo, since its trials have been archived"),
    })?;
    let (id, logs) = (&array.id, array.logs.display());
    let workers = text::count(request.workers, "worker");
    terminal.note(plain(format!("Submitted job {id}, with {workers}; the logs are in {logs}")));
    let how_to_follow =
        format!("Job {id} goes on. `sandbox show {}` follows it, and `scancel {id}` stops it.", out.display());
    let follow = async {
        let mut last_error = None;
        for polls in 1.. {
            tokio::time::sleep(POLL_INTERVAL).await;
            let is_queued = if polls % POLLS_PER_SQUEUE == 0 { array.is_queued().await } else { Ok(true) };
            // An error does not count as the job's end, since the controller may only be busy.
            let has_ended = is_queued == Ok(false);
            if let Err(error) = is_queued
                && last_error.replace(error.clone()).as_ref() != Some(&error)
            {
                terminal.note(styled(WARN, format!("Still watching the directory, though {}", error.cause())));
            }
            watcher.poll(&events)?;
            if has_ended || watcher.is_finished() {
                break;
            }
        }
        Result::<()>::Ok(())
    };
    let advice = match cancel.run_until_cancelled(follow).await {
        None => Some(how_to_follow),
        Some(Err(error)) => return Err(error.with_mend(how_to_follow)),
        Some(Ok(())) if watcher.is_finished() => {
            array.cancel_pending().await;
            None
        }
        Some(Ok(())) => {
            let log_tail = array.log_tail().unwrap_or_else(|| format!("nothing; can the nodes write to {logs}?"));
            terminal.note(plain(format!(
                "Job {id} has ended. A worker last printed:\n  | {}",
                log_tail.replace('\n', "\n  | ")
            )));
            None
        }
    };
    Ok((watcher.status, advice))
}

/// Cancels the sweep when Slurm warns of the time limit. The token that it returns is cancelled at that warning.
pub fn stop_at_time_limit(terminal: &Terminal, context: &RunContext) -> Result<CancellationToken> {
    let mut warning = signal(SignalKind::user_defined1()).or_environment(|| "cannot listen for SIGUSR1")?;
    let (was_warned, terminal, context) = (CancellationToken::new(), terminal.clone(), context.clone());
    let warned = was_warned.clone();
    tokio::spawn(async move {
        warning.recv().await?;
        warned.cancel();
        context.cancel.cancel();
        terminal.note(styled(WARN, "The time limit is near: stopping in order, to go on in the requeued job."));
        tokio::time::sleep(slurm::TIME_LIMIT_WARNING / 2).await;
        context.force_cancel.cancel();
        Some(())
    });
    Ok(was_warned)
}
