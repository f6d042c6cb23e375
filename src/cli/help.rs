//! The order of `--help` and of the manual pages: the commands in groups, the common flags first, and the examples.

use std::fmt::Write;

use clap::Command;
use clap::builder::Resettable;

use super::terminal::HEADING;

/// A command's name, and its examples.
type Entry = (&'static str, &'static [&'static str]);

pub const GROUPS: [(&str, &[Entry]); 6] = [
    (
        "Run agents",
        &[
            ("run", &["run task.yaml --turns 30", "run task.yaml --agent codex --keep-going --timeout 8h"]),
            ("resume", &["resume last"]),
            ("hint", &["hint last 'Try a hexagonal grid.'"]),
            ("apply", &["apply last --branch faster"]),
            ("sweep", &["sweep sweep.yaml --dry-run", "sweep sweep.yaml --out sweeps/study --jobs 8"]),
            ("tune", &["tune tune.yaml --out tunings/advice"]),
        ],
    ),
    (
        "Look at results",
        &[
            ("list", &["list", "list sweeps/study -n 5"]),
            ("show", &["show last"]),
            ("view", &["view sweeps/study --port 8000"]),
            ("diff", &["diff last", "diff runs/a runs/b"]),
            ("leaderboard", &["leaderboard sweeps/study", "leaderboard sweeps/study --rows trials --format csv"]),
            ("report", &["report sweeps/study --figures figures"]),
            ("review", &["review last"]),
        ],
    ),
    (
        "Write tasks",
        &[
            ("init", &["init my-task", "init . --build make --test 'make test' --bench ./bench.sh --protect tests"]),
            ("check", &["check tasks"]),
            ("score", &["score my-task", "score tasks --entries inbox --public --out board"]),
            ("audit", &["audit my-task"]),
            ("shell", &["shell my-task --as scorer"]),
            ("build", &["build sweep.yaml"]),
        ],
    ),
    (
        "Hold a contest",
        &[
            ("pack", &["pack tasks/packing --out public/packing"]),
            ("close", &["close board --task tasks --out final"]),
            ("verify", &["verify final --task tasks"]),
        ],
    ),
    ("Look after this machine", &[("doctor", &["doctor"]), ("clean", &["clean", "clean --older-than 30d"])]),
    (
        "Set up editors and shells",
        &[("schema", &["schema task"]), ("completions", &["completions bash"]), ("man", &["man --out man1"])],
    ),
];

/// The flags that most people need, which come first wherever a command has them.
const COMMON_FLAGS: [&str; 7] = ["agent", "model", "turns", "timeout", "out", "jobs", "dry-run"];
/// The commands with so many flags that the common ones would be lost among them.
const LONG_COMMANDS: [&str; 4] = ["run", "resume", "sweep", "tune"];

const FIRST_STEPS: &str = "`sandbox init my-task` writes a small task, and `sandbox run my-task` runs an agent on it.
`sandbox COMMAND --help` has a command's flags and examples.";

/// Returns the examples of the command `name`, as whole lines.
pub fn examples(name: &str) -> impl Iterator<Item = String> {
    let entries = GROUPS.iter().flat_map(|(_, entries)| *entries).filter(move |(command, _)| *command == name);
    entries.flat_map(|(_, examples)| *examples).map(|example| format!("sandbox {example}"))
}

/// Returns the summary of the command `name`.
pub fn about(program: &Command, name: &str) -> String {
    program.find_subcommand(name).and_then(Command::get_about).map(ToString::to_string).unwrap_or_default()
}

pub fn arrange(program: Command) -> Command {
    let mut commands = String::new();
    for (title, entries) in GROUPS {
        let lines: String =
            entries.iter().map(|(name, _)| format!("  {name:<12} {}\n", about(&program, name))).collect();
        writeln!(commands, "{HEADING}{title}:{HEADING:#}\n{lines}").ok();
    }
    let template = format!(
        "{{about}}\n\n{{usage-heading}} {{usage}}\n\n{commands}{HEADING}Options:{HEADING:#}\n{{options}}\n\n{FIRST_STEPS}"
    );
    program.help_template(template).mut_subcommands(arrange_command)
}

fn arrange_command(command: Command) -> Command {
    let is_long = LONG_COMMANDS.contains(&command.get_name());
    let examples: String = examples(command.get_name()).map(|example| format!("  {example}\n")).collect();
    let template =
        format!("{{about}}\n\n{{usage-heading}} {{usage}}\n\n{HEADING}Examples:{HEADING:#}\n{examples}\n{{all-args}}");
    command.help_template(template).mut_args(|flag| {
        match COMMON_FLAGS.iter().position(|name| is_long && flag.get_long() == Some(name)) {
            Some(place) => flag.help_heading(Resettable::Reset).display_order(place),
            None => {
                let place = flag.get_display_order() + COMMON_FLAGS.len();
                flag.display_order(place)
            }
        }
    })
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn every_command_is_in_a_group_and_has_an_example_that_parses() {
        let program = crate::cli::program();
        let grouped = GROUPS.iter().flat_map(|(_, entries)| *entries).map(|(name, _)| *name);
        assert_eq!(
            grouped.clone().collect::<BTreeSet<_>>(),
            program.get_subcommands().map(Command::get_name).collect()
        );
        for name in grouped {
            assert_ne!(examples(name).count(), 0, "{name}");
            for example in examples(name) {
                let words = shlex::split(&example.replace(" last", " run")).unwrap();
                let matches =
                    program.clone().try_get_matches_from(words).unwrap_or_else(|it| panic!("{example}: {it}"));
                assert_eq!(matches.subcommand_name(), Some(name));
            }
        }
    }
}
