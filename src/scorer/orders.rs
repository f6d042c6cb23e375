//! What the two supervisors of a scoring are told: files, programs, and the requests on their input.

use std::collections::BTreeSet;

use serde_json::json;

use super::Data;
use crate::domain::wire::{self, Kind};
use crate::domain::{PathMap, ScorerProgram, SolutionKind, Task, Version, container_layout};
use crate::runtime::guest::Program;

/// Evaluators import it by this name, so it must be that of no file in a task, the seed least of all.
const CANDIDATE_STEM: &str = "sandbox_solution";
/// The agent writes here, so no search path of a scoring may lead here.
const SHUNNED: [&str; 2] = [container_layout::WORKSPACE, container_layout::AGENT_HOME];

pub fn is_sealed(task: &Task) -> bool {
    matches!(task.scorer.program, ScorerProgram::Python { .. }) && !task.scorer.shared
}

/// When a scoring's processes are started.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Start {
    Now,
    /// Before there is a solution. The harness then imports libraries, and says when it waits.
    Ahead,
}

/// The candidate's uid reads this copy, and cannot change it.
fn encode_solution(out: &mut Vec<u8>, task: &Task, version: &Version, places: &PathMap) {
    out.reserve(version.size() as usize + 4096);
    wire::encode(out, Kind::Folder, 0o755, solution_folder(places).as_bytes());
    encode_version(out, &solution_path(task, places), &task.solution.shape, version);
}

/// The folders that a scorer finds, and its program but for the arguments.
fn surroundings(task: &Task, data: Data, places: &PathMap) -> (Vec<u8>, Program) {
    let mut out = Vec::new();
    let mut program = begin(&mut out, task, "scorer", container_layout::SCORER_SCRATCH, places);
    program.env.extend(task.environment.scorer_env.clone());
    // Many evaluators ignore the variable.
    if let Some(cache) = task.environment.scorer_env.get("XDG_CACHE_HOME") {
        let link = format!("{}/home/.cache\0{cache}", places.of(container_layout::SCORER_SCRATCH));
        wire::encode(&mut out, Kind::Link, 0, link.as_bytes());
    }
    program.set("SANDBOX_CONFIRMING", u8::from(data == Data::All));
    (out, program)
}

/// A shell line in place of the scorer of the seed.
pub fn shell_orders(task: &Task, line: &str, places: &PathMap) -> Vec<u8> {
    let argv = ["sh", "-c", line].map(Into::into).into();
    in_scorers_place(task, argv, task.solution.seed.as_ref(), Data::All, 0, places)
}

/// One of the task's tools in place of the scorer.
pub fn tool(task: &Task, argv: Vec<String>, solution: Option<&Version>, places: &PathMap) -> Vec<u8> {
    in_scorers_place(task, argv, solution, Data::Public, 1, places)
}

fn in_scorers_place(
    task: &Task,
    argv: Vec<String>,
    solution: Option<&Version>,
    data: Data,
    channel_fd: u32,
    places: &PathMap,
) -> Vec<u8> {
    let none = Version::of_folder(Vec::new());
    let (mut out, mut program) = surroundings(task, data, places);
    encode_solution(&mut out, task, solution.unwrap_or(&none), places);
    program.set("SOLUTION", solution_path(task, places));
    Program { argv, ..program }.encode(&mut out, channel_fd);
    out
}

/// What the scorer's supervisor is told first. Only the harness can be started with no solution.
pub fn scorer(task: &Task, data: Data, start: Start, places: &PathMap) -> Vec<u8> {
    let ScorerProgram::Python { .. } = task.scorer.program else { return Vec::new() };
    let (mut out, program) = surroundings(task, data, places);
    Program { argv: harness("main.py", task, start, false, places), ..program }.encode(&mut out, 3);
    out
}

/// The rest of what it is told, before the request.
pub fn solution(task: &Task, version: &Version, data: Data, places: &PathMap) -> Vec<u8> {
    let ScorerProgram::Command { argv } = &task.scorer.program else {
        let mut out = Vec::new();
        encode_solution(&mut out, task, version, places);
        return out;
    };
    let (mut out, program) = surroundings(task, data, places);
    encode_solution(&mut out, task, version, places);
    Program { argv: argv.iter().cloned().chain([solution_path(task, places)]).collect(), ..program }
        .encode(&mut out, 1);
    out
}

pub fn scorer_request(task: &Task, places: &PathMap) -> String {
    let ScorerProgram::Python { file, cascade } = &task.scorer.program else { return String::new() };
    let request = json!({
        "evaluator": evaluator_path(file, places),
        "solution": solution_path(task, places),
        "metric": task.scorer.metric,
        "cascade": cascade,
        "seal": is_sealed(task).then(|| json!({"socket": socket(), "uid": container_layout::CANDIDATE_UID})),
        "hides_source": task.files.iter().any(|file| file.hidden || file.private),
        "shunned": SHUNNED,
    });
    format!("{request}\n")
}

pub fn candidate(task: &Task, start: Start, places: &PathMap) -> Vec<u8> {
    let mut out = Vec::new();
    let program = begin(&mut out, task, "candidate", container_layout::CANDIDATE_SCRATCH, places);
    // The seal loads numpy for the solution anyway. More would hide a timed import, or a folder's module of that name.
    let only_numpy = task.scorer.timed || !matches!(task.solution.shape, SolutionKind::File { .. });
    Program { argv: harness("candidate.py", task, start, only_numpy, places), ..program }.encode(&mut out, 3);
    out
}

pub fn candidate_request() -> String {
    let request = json!({"socket": socket(), "scorer_uid": container_layout::SCORER_UID, "folder": container_layout::EVAL, "shunned": SHUNNED});
    format!("{request}\n")
}

/// Makes a fresh home and temp folder, and gives the program that uses them.
fn begin(out: &mut Vec<u8>, task: &Task, user: &str, scratch: &str, places: &PathMap) -> Program {
    let [home, temp] = ["home", "tmp"].map(|name| places.of(&format!("{scratch}/{name}")));
    for folder in [&home, &temp] {
        wire::encode(out, Kind::Folder, 0o700, folder.as_bytes());
    }
    for folder in SHUNNED {
        wire::encode(out, Kind::Shun, 0, folder.as_bytes());
    }
    let env = task.environment.env.clone().into_iter().collect();
    let mut program = Program { env, directory: places.of(container_layout::EVAL), ..Program::default() };
    program.set_user(user, &home);
    program.set("TMPDIR", &temp);
    program
}

fn harness(script: &str, task: &Task, start: Start, only_numpy: bool, places: &PathMap) -> Vec<String> {
    let mut argv = vec!["python3".into(), format!("{}/{script}", places.of(container_layout::HARNESS))];
    if let (Start::Ahead, ScorerProgram::Python { file, .. }) = (start, &task.scorer.program) {
        let evaluator = evaluator_path(file, places);
        argv.push(json!({"evaluator": evaluator, "shunned": SHUNNED, "only_numpy": only_numpy}).to_string());
    }
    argv
}

fn evaluator_path(file: &str, places: &PathMap) -> String {
    format!("{}/{file}", places.of(container_layout::EVAL))
}

fn socket() -> String {
    format!("{}/socket", container_layout::CANDIDATE_SCRATCH)
}

fn solution_folder(places: &PathMap) -> String {
    format!("{}/candidate", places.of(container_layout::SCORER_SCRATCH))
}

fn solution_path(task: &Task, places: &PathMap) -> String {
    format!("{}/{}", solution_folder(places), task.solution.shape.name(CANDIDATE_STEM))
}

fn encode_version(out: &mut Vec<u8>, path: &str, shape: &SolutionKind, version: &Version) {
    if let SolutionKind::File { .. } = shape {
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
