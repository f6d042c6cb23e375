//! `sandbox sweep --slurm`: the command that submits and watches, and the worker in the job.

use std::ffi::OsString;
use std::path::Path;
use std::time::Duration;

use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use super::terminal::{Terminal, WARN, plain, styled};
use crate::domain::{Context, Result};
use crate::environment::RunContext;
use crate::image::Exports;
use crate::sweep::slurm::{self, Order};
use crate::sweep::{self, Found, Survey, Sweep, SweepEventSink, SweepStatus, Watch};

const LOOK_PAUSE: Duration = Duration::from_secs(1);
/// Every user of a cluster shares its controller.
const LOOKS_FOR_A_QUESTION: u32 = 10;

#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub struct SlurmOptions {
    /// Submit this many workers as a Slurm job array, and watch them
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..), help_heading = "Many machines")]
    slurm: Option<u32>,
    /// For sbatch, such as --cpus-per-task=8 --mem=32G --time=4:00:00
    #[arg(last = true, requires = "slurm", value_name = "SBATCH OPTIONS")]
    sbatch: Vec<OsString>,
    /// Added to the user's own command line, it makes that the worker's.
    #[arg(long, hide = true, requires = "slurm")]
    pub slurm_worker: bool,
}

impl SlurmOptions {
    pub fn order(&self) -> Result<Option<Order>> {
        let Some(workers) = self.slurm.filter(|_| !self.slurm_worker) else { return Ok(None) };
        let program = std::env::current_exe().or_environment(|| "cannot find this program")?;
        let ours = std::env::args_os().skip(1).take_while(|word| word != "--");
        let command = [program.into()].into_iter().chain(ours).chain(["--slurm-worker".into()]).collect();
        Ok(Some(Order { workers, command, options: self.sbatch.clone() }))
    }
}

/// Returns when the array has ended, or at a signal, which leaves it running.
pub async fn submit_and_watch(
    order: &Order,
    (sweep, survey, out): (&Sweep, &Survey, &Path),
    terminal: &Terminal,
    stop: &CancellationToken,
    news: SweepEventSink,
) -> Result<(SweepStatus, Option<String>)> {
    sweep::prepare_directory(sweep, survey, out)?;
    let mut watch = Watch::begin(sweep, survey, out)?;
    watch.look(&news)?;
    if watch.is_over() {
        return Ok((watch.standing, None));
    }
    if !Exports::of(out).exist() {
        let advice = "Each node will build its own images; `sandbox build FILE --out DIR` first gives all the same.";
        terminal.note(styled(WARN, advice));
    }
    let array =
        order.submit(out).await.map_err(|error| match survey.cells.iter().any(|(_, found)| *found == Found::Redo) {
            true => error.with_mend("try again without --redo, since its trials have been archived"),
            false => error,
        })?;
    let (id, logs) = (&array.id, array.logs.display());
    terminal.note(plain(format!("Submitted job {id}, with {} worker(s); they log to {logs}", order.workers)));
    let goes_on =
        format!("Job {id} goes on. `sandbox show {}` follows it, and `scancel {id}` stops it.", out.display());
    let follow = async {
        let mut complaint = None;
        for look in 1.. {
            tokio::time::sleep(LOOK_PAUSE).await;
            let is_queued = if look % LOOKS_FOR_A_QUESTION == 0 { array.is_queued().await } else { Ok(true) };
            // A controller that does not answer is not the job's end.
            let has_ended = is_queued == Ok(false);
            if let Err(error) = is_queued
                && complaint.replace(error.clone()).as_ref() != Some(&error)
            {
                terminal.note(styled(WARN, format!("Still watching the directory, though {}", error.cause())));
            }
            watch.look(&news)?;
            if has_ended || watch.is_over() {
                break;
            }
        }
        Result::<()>::Ok(())
    };
    let advice = match stop.run_until_cancelled(follow).await {
        None => Some(goes_on),
        Some(Err(error)) => return Err(error.with_mend(goes_on)),
        Some(Ok(())) if watch.is_over() => {
            array.cancel_waiting().await;
            None
        }
        Some(Ok(())) => {
            let words = array.last_words().unwrap_or_else(|| format!("nothing; can the nodes write to {logs}?"));
            terminal.note(plain(format!(
                "Job {id} has ended. A worker last printed:\n  | {}",
                words.replace('\n', "\n  | ")
            )));
            None
        }
    };
    Ok((watch.standing, advice))
}

/// Stops the worker in order when Slurm warns of its time limit. The token says that it did.
pub fn heed_time_limit(terminal: &Terminal, context: &RunContext) -> Result<CancellationToken> {
    let mut warning = signal(SignalKind::user_defined1()).or_environment(|| "cannot listen for SIGUSR1")?;
    let (was_warned, terminal, context) = (CancellationToken::new(), terminal.clone(), context.clone());
    let warned = was_warned.clone();
    tokio::spawn(async move {
        warning.recv().await?;
        warned.cancel();
        context.cancel.cancel();
        terminal.note(styled(WARN, "The time limit is near: stopping in order, to go on in the requeued job."));
        tokio::time::sleep(slurm::WARNING / 2).await;
        context.force_cancel.cancel();
        Some(())
    });
    Ok(was_warned)
}
