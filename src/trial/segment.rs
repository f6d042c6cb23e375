//! A trial's side of one segment: it prepares the workspace, records what the runner reports, and takes stock after.

use std::sync::Arc;
use std::time::Duration;

use super::checkpointed::{self, ScopeCheck};
use super::continuation;
use super::hints::HintTimer;
use super::kind::TrialKind;
use super::supervisor::TrialSupervisor;
use crate::agent::HomeLayout;
use crate::config::ModelAccess;
use crate::container::Container;
use crate::domain::{Error, EventKind, Origin, Result, SegmentEnd, Settings, Task};
use crate::record::{AgentLog, notes};
use crate::runner::{
    Clock, LaunchSpec, LoopEvent, MAX_ARGUMENT_BYTES, Segment, SegmentHost, SegmentResult, SessionExit, Spent,
    StopCause, StreamItem,
};
use crate::runtime::timing_lock::{self, SharedLoadLock};

struct Host<'a, 'b> {
    supervisor: &'a mut TrialSupervisor<'b>,
    log: AgentLog,
    scope: Option<ScopeCheck>,
    /// Whether the CLI bypasses the gateway, so that its turns are counted from what it prints.
    is_direct: bool,
    /// Keeps a timed task from being measured on this machine while the agent runs.
    load_lock: Option<SharedLoadLock>,
    hint_timer: HintTimer,
}

/// Starts the agent's program once, and records all that it does until it has ended.
#[tracing::instrument(name = "segment", skip_all)]
pub async fn run(
    supervisor: &mut TrialSupervisor<'_>,
    kind: &TrialKind,
    settings: &Settings,
    model: Option<&ModelAccess>,
    may_continue: bool,
) -> Result<SessionExit> {
    let (context, environment) = (supervisor.context, supervisor.environment.clone());
    let engine = environment.containers.engine.as_ref();
    let Some(load_lock) = context.cancel.run_until_cancelled(SharedLoadLock::acquire(engine)).await else {
        return Ok(SessionExit::Interrupted);
    };
    let container = kind.container(supervisor).await?;
    let (paths, home) = (supervisor.workspace.paths(&container), model.map(|model| model.cli.home()));
    let session = home.map(|home| reset_home(supervisor, home)).transpose()?.flatten().filter(|_| may_continue);
    supervisor.take_hints();
    let (seconds, spent) = (supervisor.recorder.clock.seconds(), supervisor.recorder.spent());
    let (state, mut instructions) =
        (supervisor.recorder.state(), kind.instructions(supervisor.recorder.state(), settings, &paths));
    let starting_point = continuation::starting_point(state).filter(|_| session.is_none());
    if session.is_none() {
        let notes = notes::of_agent(supervisor.recorder.journal.dir());
        instructions.prompt += &continuation::history(state, seconds, starting_point.is_some(), notes);
    }
    instructions.prompt += &continuation::hints(&state.search.hints);
    instructions.write(&supervisor.workspace.on_host)?;
    let mut prompt = match session {
        Some(_) => continuation::in_conversation(state, &instructions, seconds),
        None => instructions.prompt.clone(),
    };
    let fits_in_argument = prompt.len() <= MAX_ARGUMENT_BYTES && !prompt.contains('\0');
    if !fits_in_argument && model.is_some_and(|model| model.cli.takes_prompt_as_argument()) {
        prompt = instructions.pointer()?;
    }
    let mut program = environment.agent_program(&supervisor.workspace.user_name, &paths);
    if let Some(member) = settings.search.member {
        program.set("SANDBOX_MEMBER", member.number.to_string());
    }
    let spec = LaunchSpec {
        settings,
        model,
        program,
        paths: &paths,
        prompt: &prompt,
        session: session.as_deref(),
        allows_tools: true,
        catalogue: None,
        tool_timeout: tool_timeout(&environment.task),
        mcp_servers: environment.task.mcp_servers(),
        keeps_processes: kind.keeps_processes(),
    };
    let log = AgentLog::open(supervisor.recorder.journal.dir())?;

    let user = supervisor.workspace.user;
    supervisor.workspace.hand_over(&container, home).await?;
    if let Some(checkpoint) = starting_point {
        Box::pin(restore(supervisor, &container, checkpoint)).await?;
    }
    environment.vendor_user.send_replace(Some(user.uid));
    let mut segment = Segment::start(&spec, &container, user, &supervisor.gateway, spent).await?;
    let number = supervisor.recorder.state().tally.segments + 1;
    supervisor.recorder.emit(EventKind::SegmentStarted { segment: number, prompt: prompt.clone() });
    supervisor.note_hints_delivered();
    let is_direct = model.is_some_and(|model| model.cli.route().direct().is_some());
    let scope = ScopeCheck::new(&environment.task, &paths);
    let mut host =
        Host { supervisor, log, scope, is_direct, load_lock: Some(load_lock), hint_timer: HintTimer::default() };
    segment.run(&mut host, &context.force_cancel).await;
    host.load_lock = None;
    environment.vendor_user.send_replace(None);

    host.take_stock(&mut segment, home).await;
    let result = segment.finish(host.spent());
    Ok(host.record_end(result, home))
}

/// Puts a checkpoint in place of the solution. An agent that has made that impossible goes on with what it left.
async fn restore(supervisor: &mut TrialSupervisor<'_>, container: &Arc<Container>, checkpoint: u32) -> Result<()> {
    let TrialSupervisor { recorder, environment, workspace, .. } = supervisor;
    match checkpointed::restore(recorder.journal.load_checkpoint(checkpoint)?, environment, container, workspace).await
    {
        Err(cause) if !recorder.state().has_worked() => {
            Err(Error::environment(format!("cannot put the version from --from in place: {cause}")))
        }
        Err(cause) => {
            tracing::warn!(cause, "cannot put the best version in place");
            Ok(())
        }
        Ok(_) => Ok(()),
    }
}

/// Removes the CLI's configuration, which the agent could have changed. Returns the conversation that can be continued.
fn reset_home(supervisor: &TrialSupervisor, home: HomeLayout) -> Result<Option<String>> {
    let (on_host, state) = (&supervisor.workspace.on_host, supervisor.recorder.state());
    on_host.reset_home(home.configuration, home.is_session_file)?;
    let files = on_host.session_files(home.configuration, home.is_session_file);
    Ok(state.session_id.clone().filter(|id| state.tally.turns > 0 && files.iter().any(|file| file.contains(id))))
}

/// Returns how long one of the CLI's commands may run. An evaluation may wait for another scoring, and be repeated.
fn tool_timeout(task: &Task) -> Duration {
    let scoring = task.scorer.timeout.saturating_mul(task.scorer.repeats);
    let longest = task.workflow.tools.iter().fold(scoring, |longest, tool| longest.max(tool.timeout));
    longest.saturating_mul(3).saturating_add(Duration::from_secs(120))
}

impl Host<'_, '_> {
    /// Takes the workspace back, checks its size, and captures what the agent left in it.
    async fn take_stock(&mut self, segment: &mut Segment<'_>, home: Option<HomeLayout>) {
        let supervisor = &mut *self.supervisor;
        let container = supervisor.kept_container();
        match (supervisor.workspace.take_back(container.as_deref(), home).await, segment.stop_cause().take()) {
            // Only now can all that the agent wrote be measured, so a full disk may turn out to be its doing.
            (Ok(true), Some(StopCause::Failure(error))) | (Err(error), _) => {
                segment.note(supervisor.event_of(Err(error)))
            }
            (Ok(_), cause) => *segment.stop_cause() = cause,
        }
        while let Some(event) = supervisor.next_held() {
            segment.note(event.unwrap_or_else(Into::into));
        }
        // The watch may have seen what is gone with the agent's processes, so its finding stands.
        if segment.stop_cause().is_none() {
            *segment.stop_cause() = supervisor.disk.check();
        }
        if *segment.stop_cause() == Some(StopCause::DiskLimit) {
            supervisor.free_disk_space();
        }
        let captured = supervisor.capture(Origin::Polled);
        segment.note(supervisor.event_of(captured));
        supervisor.checkpointer.abandon_tools(supervisor.recorder);
        if let Some(scope) = &self.scope {
            scope.check_files(supervisor.recorder, &supervisor.workspace, &supervisor.environment.task.solution);
        }
    }

    fn record_end(self, result: SegmentResult, home: Option<HomeLayout>) -> SessionExit {
        let (recorder, on_host) = (&mut *self.supervisor.recorder, &self.supervisor.workspace.on_host);
        if result.has_overrun {
            recorder.emit(EventKind::Overran);
        }
        if let Some(fault) = result.reported_fault {
            recorder.emit(EventKind::Fault(fault));
        }
        // Such a CLI may have stored its login, and a run directory is meant to be shared.
        if let Some(home) = home.filter(|_| self.is_direct)
            && let Err(error) = on_host.reset_home(home.configuration, home.is_session_file)
        {
            tracing::warn!(cause = error.cause(), "cannot remove the CLI's configuration from the run directory");
        }
        let session_files = home.map(|home| on_host.session_files(home.configuration, home.is_session_file));
        let end = SegmentEnd {
            return_code: result.return_code,
            crashed: matches!(result.exit, SessionExit::Crash(_)) && recorder.state().has_worked(),
            evidence: result.exit.to_string(),
            stderr_tail: result.stderr_tail,
            session_files: session_files.unwrap_or_default(),
        };
        recorder.emit(EventKind::SegmentEnded(Box::new(end)));
        result.exit
    }
}

impl SegmentHost for Host<'_, '_> {
    fn clock(&mut self) -> &mut Clock {
        &mut self.supervisor.recorder.clock
    }

    fn spent(&self) -> Spent {
        self.supervisor.recorder.spent()
    }

    async fn next_event(&mut self) -> LoopEvent {
        // The verdict that an agent waits for will carry its hints.
        let has_hint = !self.supervisor.recorder.state().search.pending_hints().is_empty();
        if self.hint_timer.is_overdue(has_hint) && !self.is_serving_agent() {
            return LoopEvent::Stop(StopCause::Message);
        }
        self.supervisor.next().await.unwrap_or_else(Into::into)
    }

    fn pending_event(&mut self) -> Option<LoopEvent> {
        Some(self.supervisor.next_pending()?.unwrap_or_else(Into::into))
    }

    fn record(&mut self, item: StreamItem) -> LoopEvent {
        let recorder = &mut *self.supervisor.recorder;
        match item {
            StreamItem::Log(lines) => return self.supervisor.event_of(self.log.add(lines.iter().map(Vec::as_slice))),
            StreamItem::Session { id, cli_version } => recorder.emit(EventKind::Session { id, cli_version }),
            StreamItem::TurnBegan if self.is_direct => recorder.emit(EventKind::TurnSeen),
            StreamItem::TurnBegan => {}
            StreamItem::TurnAction { turn, action } => recorder.emit(EventKind::Turn { turn, action }),
            StreamItem::Usage(usage) => recorder.emit(EventKind::UsageSeen(usage)),
            StreamItem::Step { turn, step } => {
                if let Some(scope) = &self.scope {
                    scope.check_step(recorder, &step);
                }
                recorder.emit(EventKind::Step { turn, step: step.bounded() });
            }
        }
        LoopEvent::Nothing
    }

    async fn discard_container(&mut self, _: &Container) {
        self.supervisor.discard_container().await;
    }

    fn is_serving_agent(&self) -> bool {
        self.supervisor.checkpointer.is_serving_agent() || self.supervisor.holds_request()
    }

    fn own_processes(&self) -> u32 {
        self.supervisor.workspace.is_copied().into()
    }

    async fn before_kill(&mut self) {
        self.supervisor.workspace.stop_following().await;
    }

    /// Pauses the agent and its clock while a timed task is measured on this machine. A scoring may finish first.
    async fn on_tick(&mut self, container: &Container) -> bool {
        let TrialSupervisor { recorder, context, environment, workspace, .. } = &mut *self.supervisor;
        let engine = environment.containers.engine.as_ref();
        if !timing_lock::is_wanted(engine) {
            return false;
        }
        let Ok(_no_scoring) = environment.scorer.pause_lock.try_write() else { return false };
        container.set_paused(workspace.user, true).await;
        recorder.clock.stop();
        recorder.emit(EventKind::Paused);
        self.load_lock = None;
        self.load_lock = context.cancel.run_until_cancelled(SharedLoadLock::acquire(engine)).await;
        container.set_paused(workspace.user, false).await;
        recorder.emit(EventKind::Unpaused);
        recorder.clock.start();
        true
    }
}
