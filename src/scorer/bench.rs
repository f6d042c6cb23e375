//! Has the guest run a task's `build`, `test` and `bench`, and reads what came of them.

use super::failure::ScoringFailure;
use super::placement::{Placement, encode_version};
use super::scripts;
use super::supervised::SupervisedRun;
use crate::container::{Program, encode_changes};
use crate::domain::wire::{self, Kind};
use crate::domain::{BenchSteps, Isolation, PathMap, Scorer, SolutionKind, Task, Verdict, container_layout, text};

/// How many characters of the end of a failed step's output are feedback.
const FAILURE_OUTPUT: usize = 6000;
const SUCCESS_OUTPUT: usize = 1000;
const READ_ONLY: &str = "A protected folder takes no new file; `FOLDER/**` protects only what the folder holds.";

/// Appends the version and the guest's plan, both below `folder`, and makes `program` the guest that carries it out.
pub fn encode(
    out: &mut Vec<u8>,
    program: &mut Program,
    (task, steps): (&Task, &BenchSteps),
    placement: &Placement,
    folder: &str,
    paths: &PathMap,
) {
    let (guest, files, protection) =
        (paths.of(container_layout::GUEST), format!("{folder}/files"), &task.solution.protection);
    let mut plan = vec![
        ("guest", guest.clone()),
        ("runner", format!("{}/sandbox-run", scripts::folder(paths))),
        ("folder", paths.of(container_layout::BUILD)),
        ("version", files.clone()),
    ];
    match (placement, &task.solution.shape) {
        (Placement::Whole(version), shape @ SolutionKind::File { .. }) => {
            let name = task.solution.seed_name.as_deref().and_then(|name| name.rsplit('/').next()).unwrap_or_default();
            encode_version(out, &format!("{files}/{name}"), shape, version, |_| 0o755);
        }
        (Placement::Whole(version), shape) => encode_version(out, &files, shape, version, |_| 0o755),
        (Placement::Changed(repository, changes), _) => {
            wire::encode(out, Kind::Folder, 0o755, files.as_bytes());
            encode_changes(out, &files, changes, 0o755);
            plan.push(("seed", paths.of(&repository.place_in_image())));
            plan.extend(changes.iter().filter(|(_, blob)| blob.is_none()).map(|(name, _)| ("deleted", name.clone())));
        }
    }
    plan.extend(protection.paths.iter().map(|path| ("protected", path.clone())));
    plan.extend(protection.reserved.iter().map(|path| ("reserved", path.clone())));
    plan.extend(steps.lines().map(|(step, line)| (step, line.to_owned())));
    let (plan, plan_file): (String, _) =
        (plan.iter().map(|(key, value)| format!("{key}={value}\0")).collect(), format!("{folder}/plan"));
    wire::encode_file(out, &plan_file, 0o444, plan.as_bytes());
    // A build could otherwise leave a module in its home folder, for a protected script to import.
    if !task.scorer.shared && protection.reserved.iter().any(|path| path.ends_with(".py")) {
        program.env.insert(0, ("PYTHONNOUSERSITE".into(), "1".into()));
    }
    program.argv = vec![guest, "bench".into(), plan_file];
}

/// Reads what the guest printed. A step's failure counts as no verdict, so that a trial whose seed fails never starts.
pub fn report(
    run: &SupervisedRun,
    scorer: &Scorer,
    isolation: Isolation,
) -> Result<(Verdict, Option<ScoringFailure>), String> {
    let printed = String::from_utf8_lossy(&run.channel);
    let (outcome, output) = printed.split_once('\n').unwrap_or_default();
    let reason = match outcome.splitn(3, ' ').collect::<Vec<_>>()[..] {
        ["ok", wall, cpu] => {
            let (wall, cpu) = wall.parse().ok().zip(cpu.parse().ok()).ok_or("The bench was not timed")?;
            match scorer.pattern.as_ref().map_or(Ok(wall), |pattern| pattern.score(&[output], wall)) {
                Ok(score) => {
                    let metrics = [(Scorer::DEFAULT_METRIC, score), ("wall_seconds", wall), ("cpu_seconds", cpu)];
                    let metrics = metrics.map(|(name, number)| (name.to_owned(), Some(number))).into();
                    let blank = Verdict::invalid(text::tail(output.trim(), SUCCESS_OUTPUT), run.seconds, isolation);
                    return Ok((Verdict { combined_score: Some(score), valid: true, metrics, ..blank }, None));
                }
                Err(reason) => reason,
            }
        }
        ["failed", step, code] => format!("`{step}` failed with exit code {code}."),
        ["shadowed", step, path] => {
            format!("`{step}` made {}, which could take a protected file's place.", text::one_line(path, 200))
        }
        _ => return Err("The steps could not be run".into()),
    };
    let advice = if output.contains("Permission denied") { READ_ONLY } else { "" };
    let feedback = format!("{reason}\n{}\n{advice}", text::tail(output.trim(), FAILURE_OUTPUT));
    Ok((Verdict::invalid(feedback.trim_end(), run.seconds, isolation), Some(ScoringFailure::NoVerdict)))
}
