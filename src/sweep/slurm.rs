//! A sweep's workers as a Slurm job array, through Slurm's own commands.

use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use tokio::io::AsyncWriteExt;
use tokio::process::Command;

use super::SweepStatus;
use crate::domain::{Context, Error, Result, text};

const LOGS: &str = ".slurm";
/// Slurm sends SIGUSR1 at least this long before a time limit.
pub const WARNING: Duration = Duration::from_secs(30);
/// From then on, a worker is requeued only if its last turn was of use.
const RESTARTS_IN_VAIN: u32 = 2;
/// Shorter values, such as `1`, are no secrets and may stand anywhere.
const LEAST_SECRET: usize = 8;

pub struct Array {
    pub id: String,
    /// In a federation, where it was submitted.
    cluster: Option<String>,
    pub logs: PathBuf,
}

pub struct Order {
    pub workers: u32,
    /// The worker's program and arguments.
    pub command: Vec<OsString>,
    /// The user's, which beat ours.
    pub options: Vec<OsString>,
}

impl Order {
    /// Refuses what cannot work, with nothing submitted.
    pub async fn check(&self) -> Result<()> {
        let secrets = std::env::vars_os().filter(|(name, value)| {
            ["TOKEN", "API_KEY"].iter().any(|part| name.to_string_lossy().contains(part)) && value.len() >= LEAST_SECRET
        });
        for (name, value) in secrets {
            let shows = |word: &OsString| memchr::memmem::find(word.as_bytes(), value.as_bytes()).is_some();
            if self.options.iter().chain(&self.command).any(shows) {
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

    /// The login travels in the job's environment alone.
    pub async fn submit(&self, out: &Path) -> Result<Array> {
        let logs = out.join(LOGS);
        let whole = fs::create_dir_all(&logs).and_then(|()| logs.canonicalize());
        let whole = whole.or_environment(|| format!("cannot make {}", logs.display()))?;
        let here = std::env::current_dir().or_environment(|| "cannot find the current directory")?;
        let line = |words: Vec<&[u8]>| shlex::bytes::try_join(words).or_usage(|| "cannot quote the worker's command");
        let (enter, run) =
            (line(vec![b"cd", here.as_os_str().as_bytes()])?, self.command.iter().map(|word| word.as_bytes()));
        let script = [b"#!/bin/sh\n", &enter[..], b" && exec ", &line(run.collect())?[..], b"\n"].concat();
        let mut sbatch = Command::new("sbatch");
        sbatch.args(["--parsable", "--job-name=sandbox", "--nodes=1", "--ntasks=1", "--requeue", "--open-mode=append"]);
        sbatch.arg(format!("--array=1-{}", self.workers)).arg(format!("--signal=B:USR1@{}", WARNING.as_secs()));
        sbatch.arg(format!("--output={}/%A_%a.log", whole.to_string_lossy().replace('%', "%%"))).args(&self.options);
        let printed = call(&mut sbatch, Some(&script)).await?;
        let mut parts = printed.lines().last().unwrap_or_default().split(';').map(str::to_owned);
        let id = parts.next().filter(|id| id.parse::<u64>().is_ok()).ok_or_else(|| {
            Error::usage("sbatch gave no job's number").with_mend("give it no option that keeps it from submitting")
        })?;
        Ok(Array { id, cluster: parts.next(), logs })
    }
}

impl Array {
    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.args(self.cluster.iter().map(|cluster| format!("--clusters={cluster}")));
        command
    }

    /// Whether any worker waits or runs.
    pub async fn is_queued(&self) -> Result<bool> {
        match call(self.command("squeue").args(["--noheader", "--format=%F", "--jobs", &self.id]), None).await {
            Ok(listed) => Ok(listed.lines().any(|line| line.trim() == self.id)),
            Err(error) if error.cause().contains("Invalid job id") => Ok(false),
            Err(error) => Err(error),
        }
    }

    /// Those that have yet to start would find nothing to do.
    pub async fn cancel_waiting(&self) {
        let _ = call(self.command("scancel").args(["--state=PENDING", &self.id]), None).await;
    }

    /// The end of what a worker printed.
    pub fn last_words(&self) -> Option<String> {
        let logs = self.logs.read_dir().ok()?.flatten().map(|entry| entry.path());
        let is_ours = |log: &PathBuf| {
            log.file_name().is_some_and(|name| name.as_bytes().starts_with(format!("{}_", self.id).as_bytes()))
        };
        let printed = fs::read(logs.filter(is_ours).min()?).ok()?;
        Some(text::tail(String::from_utf8_lossy(&printed).trim_end(), 600))
    }
}

/// Puts this worker back in the queue, at which Slurm ends it.
pub async fn requeue(standing: &SweepStatus) -> Result<()> {
    let restarts = std::env::var("SLURM_RESTART_COUNT").ok().and_then(|count| count.parse().ok()).unwrap_or(0);
    if restarts >= RESTARTS_IN_VAIN && !standing.has_advanced && standing.waiting.is_empty() {
        return Err(Error::usage("this worker is not requeued again, because it kept nothing within its time limit")
            .with_mend("give sbatch a longer --time; a Harbor trial must fit in it whole"));
    }
    let variable = |name: &str| std::env::var(format!("SLURM_ARRAY_{name}_ID")).or_usage(|| "this is no job array");
    // The array's last task has the array's own number, which alone would mean them all.
    let task = format!("{}_{}", variable("JOB")?, variable("TASK")?);
    call(Command::new("scontrol").args(["requeue", &task]), None).await.map(drop)
}

async fn call(command: &mut Command, input: Option<&[u8]>) -> Result<String> {
    let program = command.as_std().get_program().to_string_lossy().into_owned();
    // Out of reach of a Ctrl-C, which must not leave a job whose number nobody knows.
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0).kill_on_drop(true);
    let started = command.spawn().or_usage(|| format!("cannot run {program}"));
    let mut child = started.map_err(|error| error.with_mend("use --slurm on a host that has Slurm's commands"))?;
    if let Some((mut stdin, input)) = child.stdin.take().zip(input) {
        // If it has left, its own words say why.
        let _ = stdin.write_all(input).await;
    }
    let output = child.wait_with_output().await.or_environment(|| format!("cannot wait for {program}"))?;
    if !output.status.success() {
        let said = text::head(String::from_utf8_lossy(&output.stderr).trim(), 1000);
        return Err(Error::usage(format!("{program} failed: {said}")));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
