//! Builds the launch requests of a scoring's two supervisors: their files, their programs and those programs' input.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::json;

use super::isolation::Barrier;
use super::placement::Placement;
use super::{bench, scripts};
use crate::container::{Data, Program};
use crate::domain::wire::{self, Kind};
use crate::domain::{Adapter, Cascade, MetricChoice, PathMap, ScorerProgram, SolutionKind, Task, container_layout};

/// The name of the solution's copy. Evaluators import it by this name, so no file of a task may have it.
const CANDIDATE_STEM: &str = "sandbox_solution";
/// The agent writes in these folders, so no search path of a scoring may lead to them.
const AGENT_WRITABLE: [&str; 2] = [container_layout::WORKSPACE, container_layout::AGENT_HOME];

/// When a scoring's processes are started.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Start {
    Now,
    /// They start before there is a solution. The harness then imports libraries, and reports when it is waiting.
    Prewarmed,
}

/// Appends `sandbox-run`, and a copy of the solution, which the candidate's uid can read and cannot change.
fn encode_solution(out: &mut Vec<u8>, task: &Task, solution: &Placement, seal: Seal, paths: &PathMap) {
    scripts::encode_runner(out, task, seal.server, paths);
    wire::encode(out, Kind::Folder, 0o755, solution_folder(paths).as_bytes());
    let is_closed = seal.barrier == Barrier::ClosedSolution;
    solution.encode(out, &solution_path(task, paths), &task.solution.shape, is_closed, paths);
    for (name, target) in neighbours(task) {
        let link = format!("{}/{name}\0{}", solution_folder(paths), evaluator_path(target, paths));
        wire::encode(out, Kind::Link, 0, link.as_bytes());
    }
}

/// Returns the open files and folders beside a seed of one file, each with its path from `/eval`. A solution finds them
/// beside itself, as the seed does.
fn neighbours(task: &Task) -> BTreeMap<&str, &str> {
    let seed = task.solution.seed_name.as_deref().filter(|_| matches!(task.solution.shape, SolutionKind::File { .. }));
    let Some(seed) = seed else { return BTreeMap::new() };
    let prefix = &seed[..seed.rfind('/').map_or(0, |slash| slash + 1)];
    let files = task.files.iter().filter(|file| file.is_open() && file.name != seed);
    let entries = files.filter_map(|file| {
        let name = file.name.strip_prefix(prefix)?.split('/').next()?;
        Some((name, &file.name[..prefix.len() + name.len()]))
    });
    entries.filter(|(name, _)| !name.starts_with(CANDIDATE_STEM)).collect()
}

/// How one scoring is sealed.
#[derive(Clone, Copy)]
struct Seal {
    barrier: Barrier,
    /// The pid of the solution's supervisor.
    server: Option<u32>,
}

/// Returns the frames that make a scorer's folders, and its program with no arguments yet.
fn scorer_program(task: &Task, data: Data, paths: &PathMap) -> (Vec<u8>, Program) {
    let mut out = Vec::new();
    let mut program = fresh_program(&mut out, task, "scorer", container_layout::SCORER_SCRATCH, paths);
    program.env.extend(task.environment.scorer_env.clone());
    // Many evaluators ignore the variable, so `~/.cache` leads to the cache too.
    if let Some(cache) = task.environment.scorer_env.get("XDG_CACHE_HOME") {
        let link = format!("{}/home/.cache\0{cache}", paths.of(container_layout::SCORER_SCRATCH));
        wire::encode(&mut out, Kind::Link, 0, link.as_bytes());
    }
    redirect_imports(&mut out, &mut program, task, container_layout::SCORER_SCRATCH, paths);
    program.path_suffix = Some(scripts::folder(paths));
    program.set("SANDBOX_CONFIRMING", u8::from(data == Data::All));
    (out, program)
}

/// Returns the request that runs a shell line where the seed's scorer would run.
pub fn for_shell(task: &Task, line: &str, server: Option<u32>, paths: &PathMap) -> Vec<u8> {
    let argv = ["sh", "-c", line].map(Into::into).into();
    in_scorers_place(task, argv, &Placement::of_seed(task), Data::All, 0, server, paths)
}

/// Returns the request that runs one of the task's tools where the scorer would run.
pub fn for_tool(task: &Task, argv: Vec<String>, solution: &Placement, server: Option<u32>, paths: &PathMap) -> Vec<u8> {
    in_scorers_place(task, argv, solution, Data::Public, 1, server, paths)
}

fn in_scorers_place(
    task: &Task,
    argv: Vec<String>,
    solution: &Placement,
    data: Data,
    channel_fd: u32,
    server: Option<u32>,
    paths: &PathMap,
) -> Vec<u8> {
    let (mut out, mut program) = scorer_program(task, data, paths);
    // A shell beside a Python evaluator can open the solution, as that evaluator can.
    let barrier = if data == Data::All { Barrier::of(task) } else { Barrier::of_command(task) };
    encode_solution(&mut out, task, solution, Seal { barrier, server }, paths);
    program.set("SOLUTION", solution_path(task, paths));
    Program { argv, ..program }.encode(&mut out, channel_fd);
    out
}

/// Returns the frames that start the harness. A command scorer gets none, since it cannot start without a solution.
pub fn for_scorer(task: &Task, data: Data, start: Start, paths: &PathMap) -> Vec<u8> {
    let ScorerProgram::Python { .. } = task.scorer.program else { return Vec::new() };
    let (mut out, program) = scorer_program(task, data, paths);
    Program { argv: harness("main.py", task, start, false, paths), ..program }.encode(&mut out, 3);
    out
}

/// Returns the frames that place the solution, and start a command scorer on it.
pub fn with_solution(task: &Task, solution: &Placement, data: Data, server: Option<u32>, paths: &PathMap) -> Vec<u8> {
    let seal = Seal { barrier: Barrier::of(task), server };
    if let ScorerProgram::Bench(steps) = &task.scorer.program {
        let (mut out, mut program) = scorer_program(task, data, paths);
        scripts::encode_runner(&mut out, task, server, paths);
        bench::encode(&mut out, &mut program, (task, steps), solution, &solution_folder(paths), paths);
        program.encode(&mut out, 1);
        return out;
    }
    let ScorerProgram::Command { argv } = &task.scorer.program else {
        let mut out = Vec::new();
        encode_solution(&mut out, task, solution, seal, paths);
        return out;
    };
    let (mut out, program) = scorer_program(task, data, paths);
    encode_solution(&mut out, task, solution, seal, paths);
    let shims = (seal.barrier == Barrier::PythonShim)
        .then(|| scripts::encode_python_shims(&mut out, &harness_request(task, "evaluate.sh", None, server, paths)));
    let argv = shims.into_iter().flatten().chain(argv.iter().cloned()).chain([solution_path(task, paths)]).collect();
    Program { argv, ..program }.encode(&mut out, 1);
    out
}

/// Returns the scorer's input, which only the harness has.
pub fn scorer_input(task: &Task, server: Option<u32>, paths: &PathMap) -> String {
    let ScorerProgram::Python { file, cascade } = &task.scorer.program else { return String::new() };
    harness_request(task, file, cascade.as_ref(), server, paths)
}

/// Returns the JSON that tells the harness what to evaluate, and how.
fn harness_request(
    task: &Task,
    evaluator: &str,
    cascade: Option<&Cascade>,
    server: Option<u32>,
    paths: &PathMap,
) -> String {
    let seal = json!({"socket": socket(), "uid": container_layout::CANDIDATE_UID, "supervisor": server});
    let request = json!({
        "evaluator": evaluator_path(evaluator, paths),
        "solution": solution_path(task, paths),
        "seed": task.solution.seed_name.as_ref().map(|name| evaluator_path(name, paths)),
        "scratch": paths.of(container_layout::SCORER_SCRATCH),
        "adapter": task.scorer.adapter,
        "checkout": matches!(task.scorer.adapter, Some(Adapter::Coral(_)))
            .then(|| paths.of(&format!("{}/tmp/codebase", container_layout::SCORER_SCRATCH))),
        "programs": task.inferred.toolchain.as_ref().map(|toolchain| &toolchain.programs),
        "metric": task.scorer.metric,
        "metric_is_open": task.scorer.metric_choice != MetricChoice::Fixed,
        "cascade": cascade,
        "direction": task.scorer.direction,
        "seal": (!task.scorer.shared).then_some(seal),
        "timed": task.scorer.timed,
        "hides_source": task.files.iter().any(|file| file.hidden || file.private),
        "shunned": AGENT_WRITABLE,
    });
    format!("{request}\n")
}

/// Returns the frames that have the solution's supervisor serve `sandbox-run` and, `with_worker`, start the process
/// that loads a solution for a Python evaluator.
pub fn for_candidate(task: &Task, with_worker: bool, start: Start, paths: &PathMap) -> Vec<u8> {
    let mut out = Vec::new();
    let mut program = fresh_program(&mut out, task, "candidate", container_layout::CANDIDATE_SCRATCH, paths);
    redirect_imports(&mut out, &mut program, task, container_layout::CANDIDATE_SCRATCH, paths);
    wire::encode(&mut out, Kind::Serve, 0, &[]);
    if with_worker {
        // The seal loads numpy anyway. More would hide a timed import, or a folder's module of that name.
        let only_numpy = task.scorer.timed || !matches!(task.solution.shape, SolutionKind::File { .. });
        Program { argv: harness("candidate.py", task, start, only_numpy, paths), ..program }.encode(&mut out, 3);
    }
    out
}

/// Returns the JSON that tells the solution's process where to listen, and for whom.
pub fn candidate_input(task: &Task, paths: &PathMap) -> String {
    let request = json!({
        "socket": socket(),
        "scorer_uid": container_layout::SCORER_UID,
        "folder": container_layout::EVAL,
        "shunned": AGENT_WRITABLE,
        // The process imports this file's numpy meanwhile, which would disturb a timing.
        "evaluator": python_evaluator(task, paths).filter(|_| !task.scorer.timed),
    });
    format!("{request}\n")
}

/// Appends a fresh home and temporary folder, and returns the program that uses them.
fn fresh_program(out: &mut Vec<u8>, task: &Task, user: &str, scratch: &str, paths: &PathMap) -> Program {
    let [home, temp] = ["home", "tmp"].map(|name| paths.of(&format!("{scratch}/{name}")));
    for folder in [&home, &temp] {
        wire::encode(out, Kind::Folder, 0o700, folder.as_bytes());
    }
    for folder in AGENT_WRITABLE {
        wire::encode(out, Kind::ExcludePath, 0, folder.as_bytes());
    }
    let env = task.environment.env.clone().into_iter().collect();
    let mut program = Program { env, directory: paths.of(container_layout::EVAL), ..Program::default() };
    program.set_user(user, &home);
    program.set("TMPDIR", &temp);
    program
}

/// Appends the settings of `startup/sitecustomize.py`, by which an import of the seed gives the version being scored.
/// Only the user of `scratch` can read them, so no other user's imports change.
fn redirect_imports(out: &mut Vec<u8>, program: &mut Program, task: &Task, scratch: &str, paths: &PathMap) {
    if matches!(&task.solution.shape, SolutionKind::File { suffix } if suffix != ".py") {
        return;
    }
    let in_eval = |name: &String| Path::new(&paths.of(container_layout::EVAL)).join(name);
    let scorer = match &task.scorer.program {
        ScorerProgram::Python { file, .. } => Some(file),
        ScorerProgram::Command { argv } => argv.iter().take(2).find(|word| word.ends_with(".py")),
        ScorerProgram::Bench(_) | ScorerProgram::Harbor(_) => None,
    };
    let [seed, scorer] = [task.solution.seed_name.as_ref(), scorer]
        .map(|name| name.map(in_eval).unwrap_or_default().components().collect::<PathBuf>());
    let settings = format!("{}\0{}\0{}", seed.display(), solution_path(task, paths), scorer.display());
    wire::encode_file(out, &paths.of(&format!("{scratch}/imports")), 0o400, settings.as_bytes());
    // With no container there is no image, and so no `.pth` file.
    if !paths.root.is_empty() {
        let given = program.env.iter().rfind(|(name, _)| name == "PYTHONPATH").map(|(_, value)| value.clone());
        let given = given.or_else(|| std::env::var("PYTHONPATH").ok()).map(|given| format!(":{given}"));
        let startup = paths.of(&format!("{}/startup", container_layout::HARNESS));
        program.set("PYTHONPATH", startup + &given.unwrap_or_default());
    }
}

fn harness(script: &str, task: &Task, start: Start, only_numpy: bool, paths: &PathMap) -> Vec<String> {
    let mut argv = vec!["python3".into(), format!("{}/{script}", paths.of(container_layout::HARNESS))];
    if start == Start::Prewarmed {
        let evaluator = python_evaluator(task, paths);
        let sealed = !task.scorer.shared;
        let request =
            json!({"evaluator": evaluator, "shunned": AGENT_WRITABLE, "only_numpy": only_numpy, "sealed": sealed});
        argv.push(request.to_string());
    }
    argv
}

fn python_evaluator(task: &Task, paths: &PathMap) -> Option<String> {
    match &task.scorer.program {
        ScorerProgram::Python { file, .. } => Some(evaluator_path(file, paths)),
        _ => None,
    }
}

fn evaluator_path(file: &str, paths: &PathMap) -> String {
    format!("{}/{file}", paths.of(container_layout::EVAL))
}

fn socket() -> String {
    format!("{}/socket", container_layout::CANDIDATE_SCRATCH)
}

fn solution_folder(paths: &PathMap) -> String {
    format!("{}/candidate", paths.of(container_layout::SCORER_SCRATCH))
}

fn solution_path(task: &Task, paths: &PathMap) -> String {
    format!("{}/{}", solution_folder(paths), task.solution.shape.working_name(CANDIDATE_STEM))
}
