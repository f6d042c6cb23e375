//! Resolves the flags about the agent and its budgets against a task's defaults.

use std::path::{self, Path, PathBuf};
use std::time::Duration;

use super::harbor::{self, ORACLE};
use super::options::{AgentOptions, Options, ResumeOptions};
use super::search;
use crate::agent::fetch::CliSource;
use crate::agent::{self, CLIS, Cli};
use crate::domain::workflow::Bridge;
use crate::domain::{
    ContainerSettings, Context, Error, IsolationChoice, Result, Search, Settings, Task, TaskBudgets, UsagePolicy, text,
};
use crate::gateway::check_upstream;

const COMMAND: &str = "command";
const DEFAULT_TURNS: u32 = 100;
const TIME_FOR_A_TURN: Duration = Duration::from_secs(5 * 60);
const MAX_DEFAULT_TIMEOUT: Duration = Duration::from_secs(365 * 86_400);
const MIN_DEFAULT_TIMEOUT: Duration = Duration::from_secs(30 * 60);
const DEFAULT_SILENCE: Duration = Duration::from_secs(10 * 60);
const DEFAULT_RETRIES: u32 = 5;

/// Returns the CLI that the flags name, or `None` for a command.
pub fn choose_cli(options: &AgentOptions, has_command: bool) -> Result<Option<(&'static dyn Cli, CliSource)>> {
    let name = options.name.as_deref().unwrap_or(if has_command { COMMAND } else { CLIS[0].name() });
    if name == COMMAND || name == ORACLE {
        let given =
            [("--agent-version", options.agent_version.is_some()), ("--agent-path", options.agent_path.is_some())];
        return refuse_for_command(given).map(|()| None);
    }
    let cli = agent::named(name).ok_or_else(|| {
        let names: Vec<&str> = CLIS.iter().map(|cli| cli.name()).chain([COMMAND, ORACLE]).collect();
        let mend = text::nearest(name, names.clone())
            .map_or_else(|| format!("give one of {}", names.join(", ")), |near| format!("did you mean {near}?"));
        Error::usage(format!("--agent: there is no agent `{}`", text::one_line(name, 60))).with_mend(mend)
    })?;
    if has_command {
        return Err(
            Error::usage(format!("--command cannot apply to --agent {name}")).with_mend("give only one of them")
        );
    }
    let source = match (&options.agent_path, &options.agent_version) {
        (Some(path), _) => CliSource::Path(absolute(path)?),
        (None, Some(version)) => CliSource::Version(version.clone()),
        (None, None) => CliSource::Pinned,
    };
    cli.origin().check(&source)?;
    Ok(Some((cli, source)))
}

/// Resolves a trial's settings. This needs no login.
pub fn settings(task: &Task, options: &Options) -> Result<Settings> {
    let options = &harbor::resolve(task, options)?;
    let members = search::members(options)?;
    let members = members.iter().zip(1..).map(|(member, number)| {
        settings(task, member).map_err(|error| {
            if options.search.members.is_empty() { error } else { error.about(format!("member {number}")) }
        })
    });
    if let Some(team) = search::team(members.collect::<Result<_>>()?) {
        return Ok(team);
    }
    let settings = agent_settings(options, &task.budgets, task.scorer.timeout)?;
    let conditions = options.container.conditions(task)?;
    if let Some(files) = &settings.agent_files {
        if conditions.local {
            return Err(Error::usage("--agent-files cannot apply, because there is no container to hold /agent")
                .with_mend("run in a container, or name the program by its path on this machine"));
        }
        crate::task::agent_files::check(files, task)?;
    }
    Ok(Settings {
        search: search::resolve(task, options)?,
        conditions,
        bridge: settings.bridge.or((!task.workflow.tools.is_empty()).then_some(Bridge::On)),
        confirm: settings.confirm && task.harbor().is_none(),
        ..settings
    })
}

/// Resolves the settings of a CLI that works on no task, and so gets only an image.
pub fn settings_without_task(options: &Options) -> Result<Settings> {
    let conditions = ContainerSettings { images: options.container.images.choice(), ..ContainerSettings::default() };
    Ok(Settings { conditions, ..agent_settings(options, &TaskBudgets::default(), Duration::ZERO)? })
}

fn agent_settings(options: &Options, budgets: &TaskBudgets, scorer_timeout: Duration) -> Result<Settings> {
    let cli = choose_cli(&options.agent, options.command.is_some())?.map(|(cli, _)| cli);
    if cli.is_none() {
        check_command(options)?;
    }
    if options.script.is_some() && options.upstream.is_some() {
        return Err(Error::usage("--upstream cannot apply, because --script plays the model")
            .with_mend("give only one of them"));
    }
    let (turns, max_turns) = turn_budgets(budgets, options)?;
    Ok(Settings {
        agent: cli.map_or(options.agent.name.as_deref().unwrap_or(COMMAND), |cli| cli.name()).to_owned(),
        command: options.command.clone(),
        model: cli.map(|cli| options.model.clone().unwrap_or_else(|| cli.default_model().to_owned())),
        effort: options.effort.clone(),
        agent_version: options.agent.agent_version.clone(),
        agent_path: options.agent.agent_path.as_deref().map(absolute).transpose()?,
        script: options.script.as_deref().map(absolute).transpose()?,
        upstream: options.upstream.clone(),
        turns,
        max_turns,
        timeout: options.timeout.or(budgets.timeout).unwrap_or_else(|| default_timeout(max_turns, scorer_timeout)),
        silence_timeout: options.silence_timeout.unwrap_or(DEFAULT_SILENCE),
        max_cost: options.max_cost,
        max_evaluations: options.max_evaluations.or(budgets.max_evaluations),
        max_retries: options.max_retries.unwrap_or(DEFAULT_RETRIES),
        usage_policy: UsagePolicy {
            wait: !options.subscription.no_wait,
            allow_overage: options.subscription.allow_overage,
            max_usage: options.subscription.max_usage,
        },
        conditions: ContainerSettings::default(),
        bridge: options.bridge,
        skill: options.skill.clone().filter(|skill| !skill.is_blank()),
        agent_files: options.agent_files.clone(),
        confirm: !options.no_confirm,
        search: Search::default(),
    })
}

fn default_timeout(max_turns: u32, scorer_timeout: Duration) -> Duration {
    let for_all_turns = TIME_FOR_A_TURN.saturating_add(scorer_timeout).saturating_mul(max_turns);
    for_all_turns.clamp(MIN_DEFAULT_TIMEOUT, MAX_DEFAULT_TIMEOUT)
}

/// Returns the turns that the agent is told it has, and the turns that are enforced. Where the two would cross, a flag
/// moves the task's value.
fn turn_budgets(file: &TaskBudgets, options: &Options) -> Result<(u32, u32)> {
    if options.search.keep_going && !search::has_turn_budget(file, options) {
        return Ok((Settings::UNLIMITED_TURNS, Settings::UNLIMITED_TURNS));
    }
    let (turns, most) = match (options.turns, options.max_turns.or(options.peers_max_turns)) {
        (Some(turns), Some(most)) => (turns, Some(most)),
        (Some(turns), None) => (turns, file.max_turns.map(|most| most.max(turns))),
        (None, Some(most)) => (file.turns.unwrap_or(DEFAULT_TURNS).min(most), Some(most)),
        (None, None) => (file.turns.unwrap_or(DEFAULT_TURNS.min(file.max_turns.unwrap_or(u32::MAX))), file.max_turns),
    };
    match most.unwrap_or(turns.saturating_mul(2)) {
        most if most < turns => {
            Err(Error::usage(format!("the agent would be told of {turns} turns, but stopped after {most}"))
                .with_mend("make --max-turns (or `agent.max_turns`) at least as large as --turns"))
        }
        most => Ok((turns, most)),
    }
}

fn check_command(options: &Options) -> Result<()> {
    if options.command.as_ref().is_none_or(|line| line.trim().is_empty() || line.contains('\0')) {
        return Err(
            Error::usage("the agent is a command, but there is no shell line").with_mend("give one with --command")
        );
    }
    refuse_for_command([
        ("--model", options.model.is_some()),
        ("--effort", options.effort.is_some()),
        ("--bridge only", options.bridge == Some(Bridge::Only)),
        ("--script", options.script.is_some()),
        ("--upstream", options.upstream.is_some()),
        ("--max-turns", options.max_turns.is_some()),
        ("--max-cost", options.max_cost.is_some()),
        ("--silence-timeout", options.silence_timeout.is_some()),
        ("--max-retries", options.max_retries.is_some()),
        ("--no-wait", options.subscription.no_wait),
        ("--allow-overage", options.subscription.allow_overage),
        ("--max-usage", options.subscription.max_usage.is_some()),
    ])
}

fn refuse_for_command<const N: usize>(flags: [(&str, bool); N]) -> Result<()> {
    flags.into_iter().find(|(_, is_given)| *is_given).map_or(Ok(()), |(flag, _)| {
        Err(Error::usage(format!("{flag} cannot apply, because the agent is a command and has no model"))
            .with_mend("remove it"))
    })
}

/// Overrides a run's stored settings with the flags of `resume`.
pub(super) fn resumed_settings(mut settings: Settings, options: &ResumeOptions) -> Result<Settings> {
    for member in settings.search.members.iter_mut().filter(|member| member.command.is_none()) {
        let script = options.script.clone().filter(|_| member.script == settings.script);
        let upstream = options.upstream.clone().filter(|_| member.upstream.is_some());
        *member = resumed_settings(member.clone(), &ResumeOptions { script, upstream, ..options.clone() })?;
    }
    let subscription = &options.subscription;
    if settings.command.is_some() {
        refuse_for_command([
            ("--no-wait", subscription.no_wait),
            ("--allow-overage", subscription.allow_overage),
            ("--max-usage", subscription.max_usage.is_some()),
        ])?;
    }
    // Consent to pay must be given again each time, and `--no-wait` held for one command only.
    let max_usage = subscription.max_usage.or(settings.usage_policy.max_usage);
    settings.usage_policy =
        UsagePolicy { wait: !subscription.no_wait, allow_overage: subscription.allow_overage, max_usage };
    if let Some(choice) = options.isolation {
        let conditions = &mut settings.conditions;
        conditions.shared_scoring = conditions.local || choice == IsolationChoice::Shared;
        conditions.is_seal_chosen = choice == IsolationChoice::Sealed;
    }
    match (&options.script, &settings.script) {
        (Some(_), None) => {
            return Err(Error::usage("--script cannot apply, because this run had none").with_mend("remove it"));
        }
        (Some(script), _) => settings.script = Some(absolute(script)?),
        (None, _) => {}
    }
    match (&options.upstream, &settings.upstream) {
        (Some(_), None) => {
            return Err(Error::usage("--upstream cannot apply, because this run had none").with_mend("remove it"));
        }
        (Some(upstream), _) => settings.upstream = Some(upstream.clone()),
        // A run directory may come from someone else, so a server on another machine must be named again.
        (None, Some(stored)) if !check_upstream(stored)? => {
            return Err(Error::usage(format!("this run would send your token to {}", text::one_line(stored, 200)))
                .with_mend("if you mean that, name it again with --upstream"));
        }
        (None, _) => {}
    }
    Ok(settings)
}

fn absolute(path: &Path) -> Result<PathBuf> {
    path::absolute(path).or_usage(|| format!("cannot find {}", path.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn turns(task: [Option<u32>; 2], flags: [Option<u32>; 2]) -> Result<(u32, u32)> {
        let budgets = TaskBudgets { turns: task[0], max_turns: task[1], ..TaskBudgets::default() };
        turn_budgets(&budgets, &Options { turns: flags[0], max_turns: flags[1], ..Options::default() })
    }

    #[test]
    fn a_flag_moves_the_tasks_other_turn_budget_so_that_they_never_cross() {
        for (task, flags, expected) in [
            ([None, None], [None, None], (100, 200)),
            ([Some(10), None], [None, None], (10, 20)),
            ([None, Some(30)], [None, None], (30, 30)),
            ([Some(10), Some(15)], [Some(40), None], (40, 40)),
            ([Some(10), Some(15)], [Some(5), None], (5, 15)),
            ([Some(10), Some(15)], [None, Some(4)], (4, 4)),
            ([None, None], [Some(u32::MAX), None], (u32::MAX, u32::MAX)),
        ] {
            assert_eq!(turns(task, flags), Ok(expected), "{task:?} {flags:?}");
        }
    }

    #[test]
    fn budgets_from_one_source_that_cross_are_refused() {
        assert!(turns([None, None], [Some(5), Some(4)]).is_err());
        assert!(turns([Some(5), Some(4)], [None, None]).is_err());
    }

    #[test]
    fn the_default_time_follows_the_turns_within_its_bounds() {
        let minutes = |max_turns| default_timeout(max_turns, Duration::from_secs(60)).as_secs() / 60;
        assert_eq!([1, 200, u32::MAX].map(minutes), [30, 1200, 365 * 24 * 60]);
    }
}
