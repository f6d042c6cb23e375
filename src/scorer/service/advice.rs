//! Words the error for a scorer that gives no verdict, with the fix that fits its cause.

use crate::domain::{Error, Task, text};
use crate::scorer::failure::ScoringFailure;
use crate::scorer::scoring::Scoring;

pub(super) fn scorer_error(task: &Task, cause: &str, scoring: &Scoring) -> Error {
    let feedback = text::printable(&scoring.verdict.feedback).replace('\n', "\n  | ");
    // Python words it so, in whichever process the import failed.
    let module =
        feedback.split_once("No module named").map(|(_, rest)| rest.split(['\'', '.']).nth(1).unwrap_or_default());
    let mend = match (&scoring.failure, module) {
        (Some(ScoringFailure::Unsealable), _) => {
            "change the scorer as this says, or give `--isolation shared`, under which a solution can forge its score"
                .into()
        }
        (Some(ScoringFailure::MissingProgram), _) => {
            "add its package to `environment.apt`, or use an image that has it; `--image` installs nothing".into()
        }
        (_, Some(module)) => for_module(task, module),
        (Some(ScoringFailure::TimedOut), _) => "raise `scorer.timeout`".into(),
        _ => "fix the scorer or the seed; `sandbox score TASK` tries them with no agent".to_owned(),
    };
    Error::scorer(format!("{cause}:\n  | {feedback}")).with_mend(mend)
}

/// Anyone may own a package with the name of a local file, so such a name is never one to install.
fn for_module(task: &Task, module: &str) -> String {
    if let Some(error) = task.inferred.outer_modules.get(module) {
        return format!("{}: {}", error.cause(), error.mend().unwrap_or_default());
    }
    let own = task.files.iter().find(|file| text::is_python_module(&file.name, module));
    match own.map(|file| (file, text::one_line(&file.name, 200))) {
        Some((file, name)) if !file.is_open() => {
            format!("`{name}` is the task's own; a solution cannot import a hidden or private file")
        }
        Some((_, name)) => format!("`{name}` is the task's own; have the scorer add the module's folder to `sys.path`"),
        None if matches!(module, "coral" | "shinka") => {
            format!("sandbox stands in for only a part of `{module}`; use an image that has the tool itself")
        }
        None => "add the missing package to `environment.pip`".into(),
    }
}
