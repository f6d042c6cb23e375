//! Writes the two plain-text views of a trial: `progress.log` and `trace_steps.txt`.

use std::fs::File;
use std::io::Write;
use std::path::Path;

use tracing::debug;

use super::log::Events;
use super::{files, name};
use crate::domain::{Event, EventKind, Result, text};

const STEP_CHARACTERS: usize = 200;

/// Returns the line of `progress.log` for an event, if it is a turn.
pub fn progress_line(event: &Event) -> Option<String> {
    let EventKind::Turn { turn, action } = &event.kind else { return None };
    Some(format!("{:.0} turn {turn}: {action}\n", event.time))
}

/// Writes the whole trace from the event log.
pub fn write(dir: &Path) -> Result<()> {
    let mut lines = Events::open(dir)?.map_while(Result::ok).filter_map(|event| trace_line(&event));
    files::replace(&dir.join(name::TRACE), |file| lines.try_for_each(|line| writeln!(file, "{line}")))
}

/// Rewrites the trace and opens it for [`add`]. It is kept current because a killed runner writes nothing at the end.
pub fn reopen(dir: &Path) -> Option<File> {
    let path = dir.join(name::TRACE);
    let open = || File::options().append(true).open(&path).map_err(|error| files::write_failed(&path, &error));
    write(dir).and_then(|()| open()).inspect_err(|error| debug!(%error, "the trace is written only at the end")).ok()
}

/// Appends an event's line. A line that is lost here is restored when the trial ends or resumes.
pub fn add(file: &mut File, event: &Event) {
    if let Some(line) = trace_line(event)
        && let Err(error) = file.write_all(format!("{line}\n").as_bytes())
    {
        debug!(%error, "cannot append to the trace");
    }
}

fn trace_line(event: &Event) -> Option<String> {
    let EventKind::Step { turn, step } = &event.kind else { return None };
    let kind = step.kind();
    Some(format!("[{turn}] {kind}: {}", text::printable(&step.action(STEP_CHARACTERS))))
}
