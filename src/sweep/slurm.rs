//! Runs a sweep's workers as a Slurm job array, through Slurm's own commands.

use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Output, Stdio};
use std::time::Duration;

use tokio::io::AsyncWriteExt;
use tokio::process::Command;
use tracing::debug;

use super::status::SweepStatus;
use crate::domain::{Context, Error, Result, text};

const LOGS: &str = ".slurm";
/// Slurm sends SIGUSR1 at least this long before a time limit.
pub const TIME_LIMIT_WARNING: Duration = Duration::from_secs(30);
/// After this many restarts, a worker is requeued only if its last run made progress or waited for a usage limit.
const MAX_RESTARTS_WITHOUT_PROGRESS: u32 = 2;
/// A shorter value, such as `1`, is not treated as a secret, because any argument may contain it.
const MIN_SECRET_BYTES: usize = 8;

/// A job array that has been submitted.
pub struct JobArray {
    pub id: String,
    /// The cluster that took the job, if Slurm is a federation.
    cluster: Option<String>,
    pub logs: PathBuf,
}

/// A job array that is yet to be submitted.
pub struct JobArrayRequest {
    pub workers: u32,
    /// The worker's program and arguments.
    pub command: Vec<OsString>,
    /// The user's options for sbatch, which override ours.
    pub options: Vec<OsString>,
}

impl JobArrayRequest {
    /// Refuses a request that would show a secret or cannot work, before anything is submitted.
    pub async fn check(&self) -> Result<()> {
        let secrets = std::env::vars_os().filter(|(name, value)| {
            ["TOKEN", "API_KEY"].iter().any(|part| name.to_string_lossy().contains(part))
                && value.len() >= MIN_SECRET_BYTES
        });
        for (name, value) in secrets {
            let holds_secret = |word: &OsString| memchr::memmem::find(word.as_bytes(), value.as_bytes()).is_some();
            if self.options.iter().chain(&self.command).any(holds_secret) {
                return Err(Error::usage(format!("an argument holds ${}, which Slurm would show", name.display()))
                    .with_mend("remove it; the workers get your environment as it is"));
            }
        }
        let is_array =
            |option: &&OsString| ["--array", "-a"].iter().any(|flag| option.as_bytes().starts_with(flag.as_bytes()));
        if let Some(option) = self.options.iter().find(is_array) {
            return Err(Error::usage(format!(
                "sbatch's {} cannot apply, because --slurm sets the array",
                option.display()
            ))
            .with_mend("remove it"));
        }
        call(Command::new("sbatch").arg("--version"), None).await.map(drop)
    }

    /// Submits the array. The login reaches the workers only through the job's environment.
    pub async fn submit(&self, out: &Path) -> Result<JobArray> {
        let logs = out.join(LOGS);
        let absolute_logs = fs::create_dir_all(&logs).and_then(|()| logs.canonicalize());
        let absolute_logs = absolute_logs.or_environment(|| format!("cannot make {}", logs.display()))?;
        let current_dir = std::env::current_dir().or_environment(|| "cannot find the current directory")?;
        let line = |words: Vec<&[u8]>| shlex::bytes::try_join(words).or_usage(|| "cannot quote the worker's command");
        let (enter, run) =
            (line(vec![b"cd", current_dir.as_os_str().as_bytes()])?, self.command.iter().map(|word| word.as_bytes()));
        let script = [b"#!/bin/sh\n", &enter[..], b" && exec ", &line(run.collect())?[..], b"\n"].concat();
        let mut sbatch = Command::new("sbatch");
        sbatch.args(["--parsable", "--job-name=sandbox", "--nodes=1", "--ntasks=1", "--requeue", "--open-mode=append"]);
        sbatch
            .arg(format!("--array=1-{}", self.workers))
            .arg(format!("--signal=B:USR1@{}", TIME_LIMIT_WARNING.as_secs()));
        sbatch
            .arg(format!("--output={}/%A_%a.log", absolute_logs.to_string_lossy().replace('%', "%%")))
            .args(&self.options);
        let printed = call(&mut sbatch, Some(&script)).await?;
        let mut parts = printed.lines().last().unwrap_or_default().split(';').map(str::to_owned);
        let id = parts.next().filter(|id| id.parse::<u64>().is_ok()).ok_or_else(|| {
            Error::usage("sbatch printed no job id").with_mend("give it no option that keeps it from submitting")
        })?;
        Ok(JobArray { id, cluster: parts.next(), logs })
    }
}

impl JobArray {
    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.args(self.cluster.iter().map(|cluster| format!("--clusters={cluster}")));
        command
    }

    /// Whether any worker is pending or running.
    pub async fn is_queued(&self) -> Result<bool> {
        let mut squeue = self.command("squeue");
        let output = output_of(squeue.args(["--noheader", "--format=%F", "--jobs", &self.id]), None).await?;
        // squeue has no exit code of its own for a job that the controller has forgotten.
        if String::from_utf8_lossy(&output.stderr).contains("Invalid job id") {
            return Ok(false);
        }
        Ok(stdout_if_successful(&squeue, &output)?.lines().any(|line| line.trim() == self.id))
    }

    /// Cancels the workers that have not started, once they would find nothing to do.
    pub async fn cancel_pending(&self) {
        if let Err(error) = call(self.command("scancel").args(["--state=PENDING", &self.id]), None).await {
            debug!(%error, "cannot cancel the pending workers, which will start and end at once");
        }
    }

    /// Returns the end of the first worker's log.
    pub fn log_tail(&self) -> Option<String> {
        let logs = self.logs.read_dir().ok()?.flatten().map(|entry| entry.path());
        let is_ours = |log: &PathBuf| {
            log.file_name().is_some_and(|name| name.as_bytes().starts_with(format!("{}_", self.id).as_bytes()))
        };
        let printed = fs::read(logs.filter(is_ours).min()?).ok()?;
        Some(text::tail(String::from_utf8_lossy(&printed).trim_end(), 600))
    }
}

/// Puts this worker back in Slurm's queue, which also ends it.
pub async fn requeue(status: &SweepStatus) -> Result<()> {
    let restarts = std::env::var("SLURM_RESTART_COUNT").ok().and_then(|count| count.parse().ok()).unwrap_or(0);
    if restarts >= MAX_RESTARTS_WITHOUT_PROGRESS && !status.has_advanced && status.waiting.is_empty() {
        return Err(Error::usage("this worker is not requeued again, because it kept nothing within its time limit")
            .with_mend("give sbatch a longer --time; a Harbor trial must fit in it whole"));
    }
    let variable = |name: &str| {
        std::env::var(format!("SLURM_ARRAY_{name}_ID")).or_usage(|| "this worker is not part of a job array")
    };
    // The task's id is given in full. The last task's job id is the array's own, which would requeue every task.
    let task = format!("{}_{}", variable("JOB")?, variable("TASK")?);
    call(Command::new("scontrol").args(["requeue", &task]), None).await.map(drop)
}

/// Runs one of Slurm's commands, and returns its standard output if it succeeds.
async fn call(command: &mut Command, input: Option<&[u8]>) -> Result<String> {
    let output = output_of(command, input).await?;
    stdout_if_successful(command, &output)
}

async fn output_of(command: &mut Command, input: Option<&[u8]>) -> Result<Output> {
    let program = command.as_std().get_program().to_string_lossy().into_owned();
    debug!(program, "calling Slurm");
    // Its own process group keeps a Ctrl-C from ending sbatch, which could leave a job whose id nobody knows.
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0).kill_on_drop(true);
    let started = command.spawn().or_usage(|| format!("cannot run {program}"));
    let mut child = started.map_err(|error| error.with_mend("use --slurm on a host that has Slurm's commands"))?;
    if let Some((mut stdin, input)) = child.stdin.take().zip(input) {
        // If the command has exited early, its exit status and stderr report why.
        let _ = stdin.write_all(input).await;
    }
    child.wait_with_output().await.or_environment(|| format!("cannot wait for {program}"))
}

fn stdout_if_successful(command: &Command, output: &Output) -> Result<String> {
    if !output.status.success() {
        let stderr = text::head(String::from_utf8_lossy(&output.stderr).trim(), 1000);
        return Err(Error::usage(format!("{} failed: {stderr}", command.as_std().get_program().display())));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
