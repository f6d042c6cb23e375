//! One scoring in a given container.

use std::collections::BTreeSet;

use nix::errno::Errno;
use serde_json::json;

use super::report;
use super::supervised::{self, Ending, Run};
use crate::domain::wire::{self, Kind};
use crate::domain::{Isolation, ScorerProgram, Shape, Task, Verdict, Version, inside, text, units};
use crate::runtime::Container;
use crate::runtime::guest::Program;

/// Evaluators import it by this name, so it must be that of no file in a task, the seed least of all.
const CANDIDATE_STEM: &str = "sandbox_solution";

/// Which of a task's files a scoring sees.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Data {
    Public,
    /// The private ones too, as when confirming.
    All,
}

#[derive(Debug, Clone)]
pub struct Scoring {
    pub verdict: Verdict,
    /// What the scorer printed.
    pub log: Vec<u8>,
    /// Why an earlier try did not count.
    pub repeated: Option<String>,
    pub(super) trouble: Option<Trouble>,
    /// The scorer ran, so the solution may have had a part in the trouble.
    pub(super) started: bool,
}

/// Why an invalid verdict may not be the solution's fault.
#[derive(Debug, Clone, PartialEq)]
pub enum Trouble {
    /// The scorer is broken, or says that it lacks something.
    ScorerFault,
    /// It crashed, or ran out of time.
    NoVerdict,
    /// The machine got in its way.
    Spoilt(String),
}

pub(super) async fn score(container: &Container, task: &Task, version: &Version, data: Data) -> Scoring {
    let run = supervised::run(container, &orders(task, version, data), task.scorer.timeout).await;
    let (verdict, trouble) = conclude(task, &run);
    let trouble = match run.shortage {
        Some(what) if !verdict.valid => Some(Trouble::Spoilt(format!("the container ran out of {what}"))),
        _ => trouble,
    };
    let mut log = run.log;
    if matches!(task.scorer.program, ScorerProgram::Command { .. }) {
        log.extend(&run.channel);
    }
    Scoring { verdict, log, repeated: None, trouble, started: run.started }
}

fn orders(task: &Task, version: &Version, data: Data) -> Vec<u8> {
    let [home, temp, folder] = ["home", "tmp", "candidate"].map(|name| format!("{}/{name}", inside::SCORER_SCRATCH));
    let path = format!("{folder}/{}", task.solution.shape.name(CANDIDATE_STEM));
    let mut out = Vec::with_capacity(version.size() as usize + 4096);
    for folder in [&home, &temp, &folder] {
        wire::encode(&mut out, Kind::Folder, 0o700, folder.as_bytes());
    }
    encode_version(&mut out, &path, &task.solution.shape, version);

    let env = task.environment.env.clone().into_iter().collect();
    let mut program = Program { env, directory: inside::EVAL.into(), ..Program::default() };
    program.set_user("scorer", &home);
    program.set("TMPDIR", &temp);
    program.set("SANDBOX_CONFIRMING", u8::from(data == Data::All));
    let (verdict_fd, input) = match &task.scorer.program {
        ScorerProgram::Python { file, cascade } => {
            program.argv = vec!["python3".into(), format!("{}/main.py", inside::HARNESS)];
            let evaluator = format!("{}/{file}", inside::EVAL);
            let request =
                json!({"evaluator": evaluator, "solution": path, "metric": task.scorer.metric, "cascade": cascade});
            (3, format!("{request}\n"))
        }
        ScorerProgram::Command { argv } => {
            program.argv = argv.iter().cloned().chain([path]).collect();
            (1, String::new())
        }
    };
    program.encode(&mut out, verdict_fd);
    wire::encode(&mut out, Kind::Input, 0, input.as_bytes());
    out
}

fn encode_version(out: &mut Vec<u8>, path: &str, shape: &Shape, version: &Version) {
    if let Shape::File { .. } = shape {
        // A solution of one file has no mode of its own, and may be a script.
        return version.files().iter().for_each(|file| wire::encode_file(out, path, 0o555, &file.bytes));
    }
    let names = version.files().iter().map(|file| file.name.as_str());
    let folders: BTreeSet<&str> = names.flat_map(|name| name.match_indices('/').map(|(end, _)| &name[..end])).collect();
    wire::encode(out, Kind::Folder, 0o755, path.as_bytes());
    for folder in folders {
        wire::encode(out, Kind::Folder, 0o755, format!("{path}/{folder}").as_bytes());
    }
    for file in version.files() {
        wire::encode_file(
            out,
            &format!("{path}/{}", file.name),
            if file.executable { 0o555 } else { 0o444 },
            &file.bytes,
        );
    }
}

fn conclude(task: &Task, run: &Run) -> (Verdict, Option<Trouble>) {
    let is_python = matches!(task.scorer.program, ScorerProgram::Python { .. });
    let isolation = if is_python { Isolation::Shared } else { Isolation::Subprocess };
    let fail = |reason: &str, trouble| {
        let shortage = run.shortage.map(|what| format!(" The container ran out of {what}.")).unwrap_or_default();
        let printed = text::tail(String::from_utf8_lossy(&run.log).trim(), 1500);
        let feedback = format!("{reason}.{shortage}\n{printed}");
        (Verdict::invalid(feedback.trim_end(), run.seconds, isolation), Some(trouble))
    };
    let said = match &run.ending {
        Ending::TimedOut => {
            Err(format!("The scoring passed its time limit of {}", units::show_duration(task.scorer.timeout)))
        }
        Ending::Lost(why) => return fail(&format!("The scoring was cut short: {why}"), Trouble::Spoilt(why.clone())),
        Ending::Unstarted { errno, why } => {
            let is_shortage = matches!(Errno::from_raw(*errno), Errno::EAGAIN | Errno::ENOMEM);
            return fail(why, if is_shortage { Trouble::Spoilt(why.clone()) } else { Trouble::ScorerFault });
        }
        Ending::Killed { signal } => Err(format!("The scorer was killed by signal {signal}")),
        Ending::Exited { code } if is_python => report::of_harness(run, *code, &task.scorer.metric),
        Ending::Exited { code } => report::of_command(run, *code, &task.scorer.metric),
    };
    said.unwrap_or_else(|reason| fail(&reason, Trouble::NoVerdict))
}
