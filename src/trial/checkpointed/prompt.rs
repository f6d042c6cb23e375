//! The prompt of a checkpointed trial, and the script with which its agent asks for verdicts.

use super::team_prompt;
use super::tools::catalogue;
use crate::domain::workflow::{Bridge, PLAN_FILE};
use crate::domain::{
    Egress, NOTES_FILE, PathMap, ScorerProgram, Settings, SolutionKind, Task, container_layout, text, units,
};
use crate::trial::instructions::{EVALUATE_FILE, Instructions, PROMPT_FILE};

pub fn instructions(task: &Task, settings: &Settings, paths: &PathMap) -> Instructions {
    Instructions {
        keeps_processes: false,
        prompt_path: Some(format!("{}/{PROMPT_FILE}", paths.of(container_layout::WORKSPACE))),
        evaluate_script: Some(evaluate_script(&task.solution.shape, paths)),
        ..Instructions::new(prompt(task, settings, paths), settings)
    }
}

fn prompt(task: &Task, settings: &Settings, paths: &PathMap) -> String {
    let path = solution_path(&task.solution.shape, paths);
    let (kind, other) = match task.solution.shape {
        SolutionKind::Folder => ("folder", "another version"),
        SolutionKind::Repository => ("git repository", "a patch against its first commit"),
        _ => ("file", "another version"),
    };
    let start = match task.solution.seed {
        Some(_) => "It holds a starting point; improve it in place.",
        None => "It does not exist yet; create it.",
    };
    let recording = match settings.max_evaluations {
        None => "Every version that you save or evaluate is recorded, and the best valid one counts, so a failed \
                 experiment costs nothing."
            .to_owned(),
        Some(most) => format!(
            "You may evaluate {}. The best valid one of those, and of the one that you \
             leave in place at the end, counts.",
            text::count(most, "different version")
        ),
    };
    let private = match task.has_private_data() {
        true => ", with data that you cannot see",
        false => "",
    };
    let confirmation = match settings.confirm || settings.search.member.is_some() {
        true => format!("The winner is scored once more in a fresh container{private}. That container has"),
        false => "The winner may later be checked in a fresh container, which has".to_owned(),
    };
    let network = match &settings.conditions.egress {
        Egress { open: true, .. } => "The network is open".to_owned(),
        egress => egress.describe().map_or("There is no network".into(), |hosts| format!("You can reach only {hosts}")),
    };
    let hidden = match task.files.iter().any(|file| file.hidden) {
        true => "\n- Some of the task's files, such as its scorer, are hidden from you and from your solution.",
        false => "",
    };
    let script = format!("{}/{EVALUATE_FILE}", paths.of(container_layout::WORKSPACE));
    let evaluating = match settings.bridge {
        Some(Bridge::Only) => "Call the tool `evaluate` to score it. It gives".to_owned(),
        _ => format!("Run `{script}` to score it, or `{script} PATH` to score {other}. It prints"),
    };
    format!(
        "# Task: {name}

{description}

## How to work

- Your solution is the {kind} `{path}`. {start}
{rules}- {evaluating} JSON with `combined_score` ({better} is better), `valid` and `feedback`. An invalid result never counts.
- One scoring may take {limit}; past that it is invalid.
- {recording}
- {confirmation} only the solution and the task's own files, which are in `{eval}`, so the solution must need nothing \
else that you make or start.{hidden}
- You have {turns}{time}.
- {network}, and nobody will answer questions. {end}
{team}",
        name = task.name,
        description = task.description.trim(),
        better = task.scorer.direction.comparative(),
        rules = rules(task, settings),
        eval = paths.of(container_layout::EVAL),
        limit = units::show_duration(task.scorer.timeout),
        turns = settings.told_turns().map(|turns| format!("{turns} turns (a turn is one response of yours) and ")).unwrap_or_default(),
        end = when_to_stop(settings),
        team = settings.search.member.map(|member| team_prompt::section(member, &task.solution.shape, paths)).unwrap_or_default(),
        time = units::show_duration(settings.timeout),
    )
}

fn when_to_stop(Settings { search, .. }: &Settings) -> String {
    let end = match search.keep_going {
        true => format!(
            "Work until the budget is spent. Keep what you learn in `{NOTES_FILE}` in your workspace, since the search \
             may go on from there without this conversation."
        ),
        false => "Work until you cannot improve the score, or the turns are spent.".into(),
    };
    search
        .target
        .into_iter()
        .fold(end, |end, target| format!("{end} The search ends once a score of {target} is confirmed."))
}

fn rules(task: &Task, settings: &Settings) -> String {
    let plan = task.workflow.plan_first.then(|| {
        format!("First write your plan to `{PLAN_FILE}`. Until then nothing is scored, and a changed solution can never count.")
    });
    let scope = (!task.workflow.scope.is_empty()).then(|| {
        format!(
            "Change only the files of the workspace that match: {}. Other changes are reported.",
            task.workflow.scope.join(", ")
        )
    });
    let tools = settings.bridge.map(|bridge| {
        let names: Vec<_> = catalogue(task, bridge).into_iter().map(|tool| format!("`{}`", tool.name)).collect();
        format!("The MCP server `sandbox` gives you these tools: {}.", names.join(", "))
    });
    let hint = crate::agent::named(&settings.agent).and_then(|cli| cli.hint(settings.bridge != Some(Bridge::Only)));
    let checkout = task.solution.repository.as_ref().map(|_| {
        "A version is the files as they are there, committed or not, without what `.gitignore` lists and without new \
         compiled programs. Build, test and commit as you like, and leave no stray files."
            .to_owned()
    });
    let patterns = &task.solution.protection.patterns;
    let protected = (!patterns.is_empty()).then(|| {
        format!("These paths of the solution are protected: {}. Every scoring sees them as they are now, and a change to them, or a file that would replace them, is dropped.", patterns.join(", "))
    });
    let steps = match &task.scorer.program {
        ScorerProgram::Bench(steps) => {
            let lines: Vec<_> = steps.lines().map(|(name, line)| format!("{name} `{line}`")).collect();
            Some(format!(
                "A scoring runs these in a copy of the solution, and each must succeed: {}. The bench runs twice, and the second run gives the score.",
                lines.join(", ")
            ))
        }
        _ => None,
    };
    [checkout, protected, steps, plan, scope, tools, hint.map(str::to_owned)]
        .into_iter()
        .flatten()
        .map(|rule| format!("- {rule}\n"))
        .collect()
}

fn evaluate_script(shape: &SolutionKind, paths: &PathMap) -> String {
    let quoted = |path: String| shlex::try_quote(&path).unwrap_or_default().into_owned();
    // The host reads a checkout itself, so only a patch is sent.
    let path = match shape {
        SolutionKind::Repository => "${1:+\"$1\"}",
        _ => "\"${1:-$usual}\"",
    };
    let check = if *shape == SolutionKind::Repository { "[ \"$1\" -ef \"$usual\" ] && shift\n" } else { "" };
    format!(
        "#!/bin/sh\n# Has the host record and score a solution: run_eval.sh [PATH]\nusual={}\n\
         {check}exec {} evaluate {} {path}\n",
        quoted(solution_path(shape, paths)),
        quoted(paths.of(container_layout::GUEST)),
        paths.gateway_port,
    )
}

fn solution_path(shape: &SolutionKind, paths: &PathMap) -> String {
    format!("{}/{}", paths.of(container_layout::WORKSPACE), shape.working_name("solution"))
}
