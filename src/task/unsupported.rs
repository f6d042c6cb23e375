//! Recognises the formats that sandbox knows and does not run, so that an error can say what to do.

use std::path::Path;

use super::text::show_path;
use crate::domain::Error;

struct Known {
    /// The paths that such a folder has.
    paths: &'static [&'static str],
    name: &'static str,
    help: &'static str,
}

const KNOWN: [Known; 4] = [
    Known {
        paths: &["task.yaml", "run-tests.sh"],
        name: "a Terminal-Bench 1 task",
        help: "convert it with `harbor task migrate`, and give the Harbor task",
    },
    Known {
        paths: &["program.md", "train.py", "prepare.py"],
        name: "a project of karpathy/autoresearch",
        help: "make it a repository task with `sandbox init --bench 'python train.py' --pattern 'val_bpb:\\s*(\\S+)' \
               --protect prepare.py`, and give it a GPU",
    },
    Known {
        paths: &[".evo"],
        name: "a workspace of evo",
        help: "make it a repository task with `sandbox init --bench COMMAND --pattern REGEX`",
    },
    Known {
        paths: &["statement.txt", "config.yaml", "testdata"],
        name: "a Frontier-CS problem",
        help: "give the Galapagos task of this problem, or write a task.yaml whose `scorer.command` runs its checker",
    },
];

/// Returns the error for a folder in one of these formats.
pub fn refusal(folder: &Path) -> Option<Error> {
    let known = KNOWN.iter().find(|known| known.paths.iter().all(|name| folder.join(name).exists()))?;
    let cause = format!("{} is {}, which sandbox does not run as it is", show_path(folder), known.name);
    Some(Error::usage(cause).with_mend(known.help))
}
