//! Enforces `plan_first`, under which nothing is scored before the agent has written its plan.

use std::path::Path;

use crate::domain::workflow::PLAN_FILE;
use crate::domain::{EventKind, SolutionKind, Task};
use crate::record::{read_version, survey};
use crate::trial::recorder::Recorder;

pub const REFUSAL: &str = "this task wants a plan first; write what you will try to PLAN.md in the workspace";

/// Whether versions may be scored. Once a plan has been seen, the gate stays open.
pub fn is_open(recorder: &mut Recorder, task: &Task, workspace: &Path) -> bool {
    if !task.workflow.plan_first || recorder.state().planned_at.is_some() {
        return true;
    }
    let plan = read_version(workspace, PLAN_FILE, &SolutionKind::File { suffix: String::new() }).ok().flatten();
    let written = plan.filter(|plan| !plan.is_blank()).and_then(|_| survey::first_written(workspace, PLAN_FILE));
    let Some(written_at) = written.and_then(|time| time.try_into().ok()) else { return false };
    recorder.emit(EventKind::Planned { written_at });
    true
}

/// Whether what is at the solution's path was written before the plan, also if both are seen only now.
pub fn predates_plan(recorder: &mut Recorder, task: &Task, workspace: &Path) -> bool {
    if !is_open(recorder, task, workspace) {
        return true;
    }
    recorder.state().planned_at.is_some_and(|planned_at| {
        survey::last_changed(workspace, &task.solution.shape.working_name("solution"))
            .is_some_and(|changed| jiff::Timestamp::try_from(changed).is_ok_and(|changed| changed < planned_at))
    })
}
