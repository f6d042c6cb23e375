//! Records where the agent read or wrote outside the task's `scope`. The CLI's own tools bypass any bridge, so this
//! prevents nothing.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};

use globset::{GlobBuilder, GlobSet};

use crate::domain::workflow::PLAN_FILE;
use crate::domain::{EventKind, Flag, PathMap, Solution, SolutionKind, Step, Task, Version, container_layout, text};
use crate::environment::Workspace;
use crate::record::{read_version, survey};
use crate::trial::instructions::{EVALUATE_FILE, PROMPT_FILE};
use crate::trial::recorder::Recorder;

const MAX_RECORDED: usize = 200;
const WRITING_TOOLS: [&str; 4] = ["write", "edit", "patch", "file_change"];

pub struct ScopeCheck {
    /// The files that the agent may change, if the task has a scope.
    scope: Option<GlobSet>,
    workspace: PathBuf,
    /// The folders outside the workspace that the prompt invites the agent to read, or that every program opens.
    readable: [PathBuf; 2],
    shape: SolutionKind,
}

impl ScopeCheck {
    /// Returns a check if the task asks for a plan or a scope.
    pub fn new(task: &Task, paths: &PathMap) -> Option<Self> {
        let patterns = task.workflow.scope.iter().flat_map(|pattern| [pattern.clone(), format!("{pattern}/**")]);
        let globs = patterns.flat_map(|pattern| GlobBuilder::new(&pattern).literal_separator(true).build());
        let scope = GlobSet::new(globs).ok().filter(|scope| !scope.is_empty());
        (scope.is_some() || task.workflow.plan_first).then(|| Self {
            scope,
            workspace: paths.of(container_layout::WORKSPACE).into(),
            readable: [paths.of(container_layout::EVAL).into(), "/dev".into()],
            shape: task.solution.shape.clone(),
        })
    }

    /// Checks the paths that a tool call names. A command's arguments are only a guess at what it opens.
    pub fn check_step(&self, recorder: &mut Recorder, step: &Step) {
        let Step::ToolCall { name, input, .. } = step else { return };
        let is_write = WRITING_TOOLS.iter().any(|tool| name.to_lowercase().contains(tool));
        let named = ["file_path", "path"].into_iter().filter_map(|key| input[key].as_str()).map(str::to_owned);
        let line = ["command", "cmd"].into_iter().find_map(|key| input[key].as_str()).unwrap_or_default();
        for written in named.chain(paths_in(line, 0)) {
            let path = normalize(&self.workspace.join(written));
            match path.strip_prefix(&self.workspace) {
                Ok(within) if is_write => self.check_change(recorder, &within.to_string_lossy()),
                Ok(_) => {}
                Err(_) if is_write => self.check_change(recorder, &path.to_string_lossy()),
                Err(_) if self.readable.iter().any(|folder| path.starts_with(folder)) => {}
                Err(_) => record_access(recorder, Flag::ReadOutside, &path.to_string_lossy()),
            }
        }
    }

    /// Checks the files in the workspace. It began with the seed alone, so all else in it is a change.
    pub fn check_files(&self, recorder: &mut Recorder, workspace: &Workspace, given: &Solution) {
        let solution = self.shape.working_name("solution");
        let now = read_version(&workspace.on_host.workspace, &solution, &self.shape).ok().flatten();
        let [before, after] =
            [given.seed.as_ref(), now.as_ref()].map(|version| version.map(Version::files).unwrap_or_default());
        let (mut changed, name) =
            (BTreeSet::from_iter(survey::files_in(&workspace.on_host.workspace)), |name| format!("{solution}/{name}"));
        for file in before.iter().filter(|_| self.shape == SolutionKind::Folder) {
            match after.iter().any(|other| other.name == file.name && other.bytes == file.bytes) {
                true => changed.remove(&name(&file.name)),
                false => changed.insert(name(&file.name)),
            };
        }
        if let Some(repository) = &given.repository {
            changed.retain(|path| !Path::new(path).starts_with(&solution));
            changed.extend(
                workspace
                    .read_changes(repository)
                    .into_iter()
                    .flatten()
                    .flatten()
                    .map(|(file, _)| format!("{solution}/{file}")),
            );
        }
        changed.iter().for_each(|path| self.check_change(recorder, path));
    }

    fn check_change(&self, recorder: &mut Recorder, path: &str) {
        let is_given = [PROMPT_FILE, EVALUATE_FILE, PLAN_FILE, &self.shape.working_name("solution")].contains(&path);
        if self.scope.as_ref().is_some_and(|scope| !is_given && (path.starts_with('/') || !scope.is_match(path))) {
            record_access(recorder, Flag::OutOfScope, path);
        }
    }
}

fn record_access(recorder: &mut Recorder, flag: Flag, path: &str) {
    let (found, scope_violations) = ((flag, text::one_line(path, 300)), &recorder.state().scope_violations);
    if scope_violations.len() < MAX_RECORDED && !scope_violations.contains(&found) {
        recorder.emit(EventKind::Strayed { flag, path: found.1.clone() });
    }
    recorder.flag(flag, found.1);
}

/// Returns the arguments that look like paths out of the workspace, also within `sh -c '…'`.
fn paths_in(line: &str, depth: u8) -> Vec<String> {
    let words = shlex::split(line).unwrap_or_else(|| line.split_whitespace().map(Into::into).collect());
    let mut paths = Vec::new();
    for (before, word) in words.iter().zip(words.iter().skip(1)) {
        let bare = word.trim_start_matches('<').trim_end_matches([';', '|', '&', ')']);
        let is_program = before.ends_with([';', '|', '&']);
        if matches!(&**before, "-c" | "-lc") && depth < 2 {
            paths.extend(paths_in(word, depth + 1));
        } else if (bare.starts_with('/') || bare.starts_with(".."))
            && !is_program
            && !before.ends_with('>')
            && !bare.contains(char::is_whitespace)
        {
            paths.push(bare.to_owned());
        }
    }
    paths
}

fn normalize(path: &Path) -> PathBuf {
    path.components().fold(PathBuf::new(), |mut path, part| {
        if part == Component::ParentDir {
            path.pop();
        } else {
            path.push(part);
        }
        path
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_commands_paths_are_its_arguments_and_not_its_programs() {
        let line = r#"/bin/bash -lc "cat /etc/a ../b; /usr/bin/env x > /tmp/out </c | grep '/ d'""#;
        assert_eq!(super::paths_in(line, 0), ["/etc/a", "../b", "/c"]);
    }
}
