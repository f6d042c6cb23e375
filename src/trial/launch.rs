//! What the agent's program is started with: its files, command line and prompt, and its pass for the gateway.

use std::time::Duration;

use super::brief;
use super::stage::TrialSupervisor;
use crate::agent::Launch;
use crate::config::ModelAccess;
use crate::config::TrialConfig;
use crate::domain::workflow::Bridge;
use crate::domain::{Error, PathMap, Result, container_layout};
use crate::gateway::{BRIDGE_PATH, SessionPolicy};
use crate::runtime::guest::Program;

/// Writes anew all that the agent could have changed, and gives the program and its prompt.
pub fn prepare(
    stage: &TrialSupervisor,
    plan: &TrialConfig,
    places: &PathMap,
    afresh: bool,
) -> Result<(Program, String)> {
    let (task, settings, state) = (&plan.task, &plan.settings, stage.recorder.state());
    let text = brief::text(task, settings, places);
    stage.mounts.put(brief::FILE, 0o644, text.as_bytes())?;
    if stage.room.is_none() {
        stage.mounts.put(
            brief::EVALUATE_FILE,
            0o755,
            brief::evaluate_script(&task.solution.shape, places).as_bytes(),
        )?;
    }

    let env = task.environment.env.clone().into_iter().chain(stage.bench.agent_variables.clone()).collect();
    let mut program = Program { env, directory: places.of(container_layout::WORKSPACE), ..Program::default() };
    program.set_user(stage.room.map_or("agent", |room| &room.worker().name), &places.of(container_layout::AGENT_HOME));
    let bridge_url = format!("http://127.0.0.1:{}{BRIDGE_PATH}", places.gateway_port);
    let Some(model) = &plan.model else {
        settings.bridge.iter().for_each(|_| program.set("SANDBOX_MCP_URL", &bridge_url));
        program.argv = vec!["sh".into(), "-c".into(), settings.command.clone().unwrap_or_default()];
        return Ok((program, text));
    };
    let home = model.cli.home();
    stage.mounts.reset_home(home.configuration, home.is_session_file)?;
    let files = stage.mounts.session_files(home.configuration, home.is_session_file);
    let is_usable = |id: &&str| !afresh && state.tally.turns > 0 && files.iter().any(|file| file.contains(id));
    let session = state.session_id.as_deref().filter(is_usable);
    let launch = Launch {
        token: &model.login.token,
        login_source: model.login.source,
        account: model.login.account.as_deref(),
        model: &model.name,
        effort: settings.effort.as_deref(),
        turns_left: settings.max_turns.saturating_sub(state.tally.turns),
        session,
        places,
        bridge_url: settings.bridge.map(|_| &*bridge_url),
        catalogue: None,
        has_own_tools: settings.bridge != Some(Bridge::Only),
        // An evaluation may wait for another scoring, and be tried again.
        tool_timeout: task
            .workflow
            .tools
            .iter()
            .fold(task.scorer.timeout, |most, tool| most.max(tool.timeout))
            .saturating_mul(3)
            .saturating_add(Duration::from_secs(120)),
    };
    program.unset = model.cli.variable_prefixes().to_vec();
    model.cli.command(&launch, &mut program);
    Ok((program, if session.is_some() { brief::continuation(task, settings, places, state.tally.turns) } else { text }))
}

pub fn pointer_to_brief(stage: &TrialSupervisor) -> Result<String> {
    match stage.room {
        None => Ok(format!("Your task is in {}, in this folder. Read all of it, and do what it says.", brief::FILE)),
        Some(_) => {
            Err(Error::usage("the task's instruction does not fit in an argument, which is how this CLI takes it")
                .with_mend("shorten it to 120 KiB, or choose another agent"))
        }
    }
}

pub fn pass(stage: &TrialSupervisor, plan: &TrialConfig, model: &ModelAccess) -> Option<SessionPolicy> {
    let (settings, tally) = (&plan.settings, &stage.recorder.state().tally);
    Some(SessionPolicy {
        requests_sent: tally.requests,
        turns_taken: tally.turns,
        cost_left: settings.max_cost.map(|most| most - tally.cost_usd),
        ..model.pass(settings)?
    })
}
