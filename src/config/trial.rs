//! Weighs flags, task and defaults, and refuses what cannot work, before anything is started.

use std::path::{self, Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use super::harbor::{self, ORACLE};
use super::{AgentOptions, Options, ResumeOptions, capabilities, local};
use crate::agent::fetch::CliSource;
use crate::agent::{self, CLIS, Cli, Login, Route};
use crate::domain::workflow::Bridge;
use crate::domain::{Context, Error, Result, Settings, SweepSlot, Task, UsagePolicy, text};
use crate::gateway::{SessionPolicy, Upstream, check_upstream};
use crate::record::State;
use crate::task;

const COMMAND: &str = "command";
const DEFAULT_TURNS: u32 = 100;
const TIME_FOR_A_TURN: Duration = Duration::from_secs(5 * 60);
const LEAST_DEFAULT_TIMEOUT: Duration = Duration::from_secs(30 * 60);
const DEFAULT_SILENCE: Duration = Duration::from_secs(10 * 60);
const DEFAULT_RETRIES: u32 = 5;

/// All that a trial needs, checked.
#[derive(Clone)]
pub struct TrialConfig {
    pub task: Arc<Task>,
    pub settings: Settings,
    /// `None` for a command, and once the agent has had its chance.
    pub model: Option<ModelAccess>,
    pub entry: Option<SweepSlot>,
}

#[derive(Clone)]
pub struct ModelAccess {
    pub cli: &'static dyn Cli,
    pub source: CliSource,
    pub name: String,
    pub login: Login,
    /// `None` if its requests do not pass the gateway.
    pub upstream: Option<Upstream>,
}

impl ModelAccess {
    /// For a first start. `None` if its requests do not pass the gateway.
    pub fn pass(&self, settings: &Settings) -> Option<SessionPolicy> {
        let Route::Gateway(protocol) = self.cli.route() else { return None };
        Some(SessionPolicy {
            token: self.login.token.clone(),
            protocol,
            upstream: self.upstream.clone()?,
            model: self.name.clone(),
            requests_sent: 0,
            turns_taken: 0,
            max_turns: settings.max_turns,
            cost_left: settings.max_cost,
            policy: settings.usage_policy,
            // Shorter, so that a silent vendor is never taken for a CLI that hangs.
            patience: settings.silence_timeout.mul_f64(0.8),
            allows_tools: true,
        })
    }
}

impl TrialConfig {
    pub fn new(task: Arc<Task>, options: &Options) -> Result<Self> {
        let settings = settings(&task, options)?;
        Ok(Self { model: model_access(&settings)?, task, settings, entry: None })
    }

    pub fn resumed(state: &State, options: &ResumeOptions) -> Result<Self> {
        let facts = &state.start.task;
        let task =
            task::load_with(options.task.as_ref().unwrap_or(&facts.path), &facts.keys).map_err(
                |error| match options.task {
                    None => error.with_mend("if the task has moved, say where with --task"),
                    Some(_) => error,
                },
            )?;
        if task.hash != facts.hash {
            return Err(Error::usage(format!("the task {} has changed since this run began", task.source.display()))
                .with_mend("give --task a copy of it as it was, or start a new run"));
        }
        harbor::check_resumed(state, &task, &options.consent)?;
        let settings = resumed_settings(state.start.settings.clone(), options)?;
        // A run directory may come from someone else, so what it says that the user allowed counts for nothing.
        options.consent.check(&task, &settings.conditions.egress, settings.conditions.local)?;
        let model = if state.stop_reason.is_none() { model_access(&settings)? } else { None };
        Ok(Self { task: Arc::new(task), settings, model, entry: state.start.entry.clone() })
    }

    pub fn auth_source(&self) -> Option<String> {
        self.model.as_ref().map(|model| model.login.source.to_owned())
    }
}

/// The CLI that the flags name, or `None` for a command.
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

/// Needs no login.
pub fn settings(task: &Task, options: &Options) -> Result<Settings> {
    let options = &harbor::resolve(task, options)?;
    let cli = choose_cli(&options.agent, options.command.is_some())?.map(|(cli, _)| cli);
    if cli.is_none() {
        check_command(options)?;
    }
    if options.script.is_some() && options.upstream.is_some() {
        return Err(Error::usage("--upstream cannot apply, because --script plays the model")
            .with_mend("give only one of them"));
    }
    let (turns, max_turns) = turn_budgets(task, options)?;
    let for_all_turns = TIME_FOR_A_TURN.saturating_add(task.scorer.timeout).saturating_mul(max_turns);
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
        timeout: options
            .timeout
            .or(task.budgets.timeout)
            .unwrap_or(for_all_turns.clamp(LEAST_DEFAULT_TIMEOUT, Duration::from_secs(365 * 86_400))),
        silence_timeout: options.silence_timeout.unwrap_or(DEFAULT_SILENCE),
        max_cost: options.max_cost,
        max_evaluations: options.max_evaluations.or(task.budgets.max_evaluations),
        max_retries: options.max_retries.unwrap_or(DEFAULT_RETRIES),
        usage_policy: UsagePolicy {
            wait: !options.plan.no_wait,
            allow_overage: options.plan.allow_overage,
            max_usage: options.plan.max_usage,
        },
        conditions: options.container.conditions(task)?,
        bridge: options.bridge.or((!task.workflow.tools.is_empty()).then_some(Bridge::On)),
        skill: options.skill.clone().filter(|skill| !skill.is_blank()),
        confirm: !options.no_confirm && task.harbor().is_none(),
    })
}

/// Told, and enforced. Where the two would cross, the one from the stronger source moves the other.
fn turn_budgets(task: &Task, options: &Options) -> Result<(u32, u32)> {
    let file = &task.budgets;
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
        ("--no-wait", options.plan.no_wait),
        ("--allow-overage", options.plan.allow_overage),
        ("--max-usage", options.plan.max_usage.is_some()),
    ])
}

fn refuse_for_command<const N: usize>(flags: [(&str, bool); N]) -> Result<()> {
    flags.into_iter().find(|(_, is_given)| *is_given).map_or(Ok(()), |(flag, _)| {
        Err(Error::usage(format!("{flag} cannot apply, because the agent is a command and has no model"))
            .with_mend("remove it"))
    })
}

fn resumed_settings(mut settings: Settings, options: &ResumeOptions) -> Result<Settings> {
    let plan = &options.plan;
    if settings.command.is_some() {
        refuse_for_command([
            ("--no-wait", plan.no_wait),
            ("--allow-overage", plan.allow_overage),
            ("--max-usage", plan.max_usage.is_some()),
        ])?;
    }
    // Consent to pay is given anew each time, and `--no-wait` was said of one command.
    let max_usage = plan.max_usage.or(settings.usage_policy.max_usage);
    settings.usage_policy = UsagePolicy { wait: !plan.no_wait, allow_overage: plan.allow_overage, max_usage };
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
        // A run directory may come from someone else.
        (None, Some(stored)) if !check_upstream(stored)? => {
            return Err(Error::usage(format!("this run would send your token to {}", text::one_line(stored, 200)))
                .with_mend("if you mean that, name it again with --upstream"));
        }
        (None, _) => {}
    }
    Ok(settings)
}

fn model_access(settings: &Settings) -> Result<Option<ModelAccess>> {
    let (agent_version, agent_path) = (settings.agent_version.clone(), settings.agent_path.clone());
    let agent = AgentOptions { name: Some(settings.agent.clone()), agent_version, agent_path };
    let Some((cli, source)) = choose_cli(&agent, settings.command.is_some())? else { return Ok(None) };
    if settings.conditions.local {
        local::check_managed_settings()?;
    }
    let name = settings.model.clone().unwrap_or_else(|| cli.default_model().to_owned());
    cli.check_choice(&name, settings.effort.as_deref())?;
    capabilities::check(cli, settings)?;
    let Route::Gateway(protocol) = cli.route() else {
        return Ok(Some(ModelAccess { cli, source, name, login: cli.find_login()?, upstream: None }));
    };
    if settings.max_cost.is_some() && !protocol.has_price(&name) {
        return Err(Error::usage(format!("--max-cost cannot apply, because no price is on record for {name}"))
            .with_mend("bound the trial with --max-turns or --timeout"));
    }
    let (upstream, login) = match &settings.script {
        Some(script) => (Upstream::Script(Arc::new(task::read_yaml(script)?)), Login::made_up()),
        None => (Upstream::server(settings.upstream.as_deref().unwrap_or(protocol.upstream()))?, cli.find_login()?),
    };
    Ok(Some(ModelAccess { cli, source, name, login, upstream: Some(upstream) }))
}

fn absolute(path: &Path) -> Result<PathBuf> {
    path::absolute(path).or_usage(|| format!("cannot find {}", path.display()))
}
