//! Decides how a task's solution is kept from its scorer, and reads from a scoring whether that held.

use super::supervised::SupervisedRun;
use crate::domain::{Isolation, ScorerProgram, SolutionKind, Task, Version, text, wire};

/// The suffixes of solutions that are data, which a command scorer may read.
const DATA_SUFFIXES: &str = "txt json jsonl ndjson csv tsv yaml yml toml ini cfg xml md dat out sol tour cnf lp mps \
                             npy npz parquet safetensors onnx png jpg jpeg svg wav pdb cif xyz fasta smi";

/// Begins the note by which the harness says what it could not seal.
const REFUSED: &str = "refused ";
const CLOSED: &str = "The scorer cannot open this solution, because it is code and the task is sealed. It must start \
                      the solution, or its compiler, through `sandbox-run -- PROGRAM ARGS...`.";
const NOT_CALLED: &str = "The scorer failed before it called `sandbox-run`. If its output below names a cause, correct \
                          that first.";
const NOT_FOLLOWED: &str = "evaluate.sh did not run the solution through `python3` or `sandbox-run`.";

/// How a scoring keeps the solution's code from the scorer.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Barrier {
    /// The user or the task has turned the seal off.
    None,
    /// A Python evaluator holds stand-ins for the solution, and its children are sealed or run as the solution.
    Harness,
    /// A command scorer cannot open the solution, and so needs `sandbox-run`.
    ClosedSolution,
    /// A command scorer has `sandbox-run`, and can open the solution too.
    OpenSolution,
    /// The scorer is the guest, which starts every step through `sandbox-run`.
    Guest,
    /// Each `python3` that SkyDiscover's `evaluate.sh` starts is treated as an evaluator's child.
    PythonShim,
}

impl Barrier {
    pub fn of(task: &Task) -> Self {
        let is_python = matches!(&task.solution.shape, SolutionKind::File { suffix } if suffix == ".py");
        match task.scorer.program {
            _ if task.scorer.shared => Self::None,
            ScorerProgram::Python { .. } => Self::Harness,
            ScorerProgram::Bench(_) => Self::Guest,
            _ if task.scorer.is_benchmark && is_python => Self::PythonShim,
            _ => Self::of_command(task),
        }
    }

    /// Returns the barrier for a program that is not the harness, such as a task's tool.
    pub fn of_command(task: &Task) -> Self {
        let is_code = match (&task.solution.shape, &task.solution.seed) {
            (SolutionKind::File { suffix }, _) => !is_data(suffix),
            (_, Some(seed)) => seed.files().iter().any(|file| !is_data(&file.name)),
            (_, None) => true,
        };
        match task.scorer.shared {
            true => Self::None,
            false if is_code && (task.holds_back() || task.scorer.is_seal_chosen) => Self::ClosedSolution,
            false => Self::OpenSolution,
        }
    }

    /// Whether the solution's side runs the harness, which loads the solution for a Python evaluator.
    pub fn needs_worker(self) -> bool {
        matches!(self, Self::Harness | Self::PythonShim)
    }
}

/// Whether every scoring of `task` is sealed, or else refused.
pub fn is_sealed(task: &Task) -> bool {
    matches!(Barrier::of(task), Barrier::Harness | Barrier::ClosedSolution | Barrier::Guest)
}

pub fn is_data(name: &str) -> bool {
    let suffix = name.rsplit_once('.').map_or("", |(_, suffix)| suffix);
    DATA_SUFFIXES.split_whitespace().any(|known| known.eq_ignore_ascii_case(suffix))
}

/// Returns where the solution's code ran. With the seal off, the harness says so before that code runs.
pub fn level(task: &Task, run: &SupervisedRun) -> Isolation {
    let has_note = |note: &str| run.notes.contains(note);
    match task.scorer.program {
        _ if is_sealed(task) => Isolation::Sealed,
        ScorerProgram::Python { .. } if has_note("shared") => Isolation::Shared,
        ScorerProgram::Python { .. } if !has_note("subprocess") => Isolation::Sealed,
        // Nearly all of SkyDiscover's scripts import the solution into their evaluator.
        _ if task.scorer.is_benchmark && task.scorer.shared => Isolation::Shared,
        _ => Isolation::Subprocess,
    }
}

/// Returns why a scoring that did not keep to the seal does not count.
///
/// A scorer may well score a solution that it could not open, so its verdict alone does not show that.
pub fn refusal(task: &Task, version: &Version, run: &SupervisedRun, is_valid: bool) -> Option<String> {
    if let Some(what) = run.notes.iter().find_map(|note| note.strip_prefix(REFUSED)) {
        return Some(format!("This cannot be scored under the seal: {}.", text::one_line(what, 1000)));
    }
    let is_seed = task.solution.seed.as_ref().map_or(version.size() == 0, |seed| seed == version);
    // A scorer may reject an empty solution, or a later one, by its size alone.
    let has_not_run = !run.notes.contains(wire::NOTE_RAN) && (is_valid || (is_seed && version.size() > 0));
    match Barrier::of(task) {
        _ if !run.started => None,
        Barrier::ClosedSolution if has_not_run && !is_valid && !was_denied(run) => {
            Some(format!("{NOT_CALLED} {CLOSED}"))
        }
        Barrier::ClosedSolution if has_not_run || (is_seed && was_denied(run)) => Some(CLOSED.into()),
        Barrier::PythonShim if has_not_run && is_valid => Some(NOT_FOLLOWED.into()),
        _ => None,
    }
}

/// Whether the harness ended one of the evaluator's processes, whose own report then says nothing of the solution.
pub fn was_stopped(run: &SupervisedRun) -> bool {
    run.notes.iter().any(|note| note.starts_with(REFUSED))
}

/// Returns what to tell a tool that failed to open the solution.
pub fn advice(task: &Task, run: &SupervisedRun) -> Option<&'static str> {
    (Barrier::of_command(task) == Barrier::ClosedSolution && was_denied(run)).then_some(CLOSED)
}

/// Whether some program printed that it could not open the solution.
fn was_denied(run: &SupervisedRun) -> bool {
    let is_denial = |line: &str| line.contains("Permission denied") && line.contains("candidate/sandbox_solution");
    [&run.log, &run.channel].iter().any(|printed| String::from_utf8_lossy(printed).lines().any(is_denial))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_known_suffix_is_data() {
        for name in [".txt", ".JSON", "tables/a.b.csv"] {
            assert!(is_data(name), "{name}");
        }
        for name in ["", ".py", ".pkl", "Makefile", "txt", "a.txt/run"] {
            assert!(!is_data(name), "{name}");
        }
    }
}
