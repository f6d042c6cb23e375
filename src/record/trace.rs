//! The two plain-text views of a trial: `progress.log` and `trace_steps.txt`.

use std::fs::File;
use std::io::Write;
use std::path::Path;

use super::log::Events;
use super::{files, name};
use crate::domain::{Event, EventKind, Result, text};

const STEP_CHARACTERS: usize = 200;

pub fn progress_line(event: &Event) -> Option<String> {
    let EventKind::Turn { turn, action } = &event.kind else { return None };
    Some(format!("{:.0} turn {turn}: {action}\n", event.time))
}

pub fn write(dir: &Path) -> Result<()> {
    let mut lines = Events::open(dir)?.map_while(Result::ok).filter_map(|event| trace_line(&event));
    files::replace(&dir.join(name::TRACE), |file| lines.try_for_each(|line| writeln!(file, "{line}")))
}

/// Brings it up to date, for [`add`] to keep it so: a runner that is killed writes nothing more.
pub fn reopen(dir: &Path) -> Option<File> {
    write(dir).ok()?;
    File::options().append(true).open(dir.join(name::TRACE)).ok()
}

/// A line that is lost here is back once the trial ends or resumes.
pub fn add(file: &mut File, event: &Event) {
    if let Some(line) = trace_line(event) {
        let _ = file.write_all(format!("{line}\n").as_bytes());
    }
}

fn trace_line(event: &Event) -> Option<String> {
    let EventKind::Step { turn, step } = &event.kind else { return None };
    let kind = step.kind();
    Some(format!("[{turn}] {kind}: {}", text::printable(&step.action(STEP_CHARACTERS))))
}
