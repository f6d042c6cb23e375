//! Keeps the source of a task's hidden files out of feedback.

use crate::domain::{Task, container_layout};

/// Drops the lines that a Python traceback quotes from a hidden or private file. The harness quotes none, but other
/// processes do.
pub fn without_source(task: &Task, text: &str) -> String {
    let names: Vec<&str> =
        task.files.iter().filter(|file| file.hidden || file.private).map(|file| &*file.name).collect();
    without_source_of(&names, text)
}

fn without_source_of(names: &[&str], text: &str) -> String {
    let mut hidden_frame_depth = None;
    let is_shown = |line: &&str| {
        let words = line.trim_start_matches([' ', '|']);
        let depth = line.len() - words.len();
        if hidden_frame_depth.is_some_and(|frame| depth > frame) {
            return false;
        }
        let path = words.strip_prefix("File \"").and_then(|rest| rest.split('"').next());
        let name = path.map(|path| path.strip_prefix(container_layout::EVAL).unwrap_or(path).trim_start_matches('/'));
        hidden_frame_depth = name.filter(|name| names.contains(&name.trim_start_matches("./"))).map(|_| depth);
        true
    };
    text.split_inclusive('\n').filter(is_shown).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_lines_of_hidden_files_go() {
        let frame = |file: &str, source: &str| format!("  File \"{file}\", line 2, in f\n{source}");
        let traceback = |source| {
            let frames = [frame("/eval/a.py", source), frame("/eval/b.py", "    open()\n"), frame("./a.py", source)];
            format!("Traceback:\n{}KeyError: 1", frames.concat())
        };
        assert_eq!(without_source_of(&["a.py"], &traceback("    secret()\n    ^^^^^^^^\n")), traceback(""));
    }
}
