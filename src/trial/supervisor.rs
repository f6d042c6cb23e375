//! The trial's event loop. It watches the agent's container, the gateway and the disk, and keeps checkpoints being
//! captured and scored, whether or not the agent is running.

use std::collections::VecDeque;
use std::sync::Arc;

use futures::future::{BoxFuture, OptionFuture};
use jiff::Timestamp;
use tokio::sync::mpsc;
use tokio::time::{Interval, MissedTickBehavior};
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use super::checkpointed::{Checkpointer, catalogue};
use super::disk::{DiskLimit, MIN_FREE_BYTES, SPACE_TO_FINISH, check_free_space};
use super::hints;
use super::recorder::Recorder;
use super::stop_rules::StopRules;
use crate::container::Container;
use crate::domain::{Context, Error, ErrorKind, EventKind, Fault, FaultKind, Flag, Origin, Result};
use crate::environment::{RunContext, TaskEnvironment, Workspace};
use crate::gateway::{CloseReason, Gateway, GatewayEvent, Refusal};
use crate::record::free_bytes;
use crate::runner::{LoopEvent, StopCause, TICK, WAIT_FOR_UNKNOWN_RESET};
use crate::runtime::Engine;

/// Smaller files are removed to free space only if there is no other way.
const LARGE_FILE: u64 = 1 << 20;

pub struct TrialSupervisor<'a> {
    pub recorder: &'a mut Recorder,
    pub context: &'a RunContext,
    pub environment: Arc<TaskEnvironment>,
    pub workspace: Workspace,
    pub gateway: Gateway,
    pub checkpointer: Checkpointer,
    pub disk: DiskLimit,
    rules: StopRules,
    container: Option<Arc<Container>>,
    /// Whether we removed a container that was still running, because the agent's processes could not be killed.
    pub discarded_container: bool,
    /// Whether the agent was stopped by a fault that only the host can have caused.
    pub had_host_fault: bool,
    gateway_events: mpsc::UnboundedReceiver<GatewayEvent>,
    /// The agent's requests that wait for the host to see its present solution, each with a future for that.
    held: VecDeque<(GatewayEvent, BoxFuture<'static, bool>)>,
    /// Completes when the disk limit is exceeded. The container is watched for as long as this is present.
    disk_watch: Option<AbortOnDropHandle<StopCause>>,
    ticks: Interval,
    has_reported_cancel: bool,
    has_reported_decision: bool,
}

impl<'a> TrialSupervisor<'a> {
    pub fn new(
        recorder: &'a mut Recorder,
        context: &'a RunContext,
        environment: Arc<TaskEnvironment>,
        workspace: Workspace,
    ) -> Self {
        let task = &environment.task;
        let tools = recorder.state().start.settings.bridge.map(|bridge| catalogue(task, bridge)).unwrap_or_default();
        let (gateway, gateway_events) = Gateway::new(workspace.user.uid, task.solution.shape.clone(), &tools);
        let mut ticks = tokio::time::interval(TICK);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        Self {
            checkpointer: Checkpointer::new(environment.clone(), tools),
            disk: DiskLimit::new(recorder.journal.dir(), task, workspace.unfetched.clone()),
            rules: StopRules::new(environment.scorer.clone()),
            recorder,
            context,
            environment,
            workspace,
            gateway,
            container: None,
            discarded_container: false,
            had_host_fault: false,
            gateway_events,
            held: VecDeque::new(),
            disk_watch: None,
            ticks,
            has_reported_cancel: false,
            has_reported_decision: false,
        }
    }

    pub fn live_container(&self) -> Option<Arc<Container>> {
        self.container.clone().filter(|container| !container.has_ended())
    }

    /// Returns the agent's container, unless it has been discarded.
    pub fn kept_container(&self) -> Option<Arc<Container>> {
        self.container.clone()
    }

    /// Makes `container` the agent's, and starts to watch it.
    pub fn adopt(&mut self, container: Arc<Container>) {
        let is_remote = self.environment.containers.engine.as_ref().is_some_and(Engine::is_remote);
        let watch = self.disk.clone().until_exceeded(
            container.clone(),
            self.workspace.user,
            self.environment.scorer.pause_lock.clone(),
            is_remote || self.workspace.is_copied(),
        );
        self.disk_watch = Some(AbortOnDropHandle::new(tokio::spawn(watch.in_current_span())));
        self.container = Some(container);
    }

    pub async fn discard_container(&mut self) {
        self.disk_watch = None;
        if let Some(container) = self.container.take() {
            self.discarded_container = !container.has_ended();
            container.remove().await;
        }
    }

    /// Stops watching the container and the solution, once the agent will not run again.
    pub async fn stop_watching(&mut self) {
        self.disk_watch = None;
        self.checkpointer.stop_watching();
        self.rules.close().await;
    }

    /// Waits until every version is scored and the stop rules have judged them, or the trial is cancelled.
    pub async fn settle(&mut self) -> Result<()> {
        loop {
            self.advance_rules()?;
            if (self.checkpointer.checkpoints.is_idle() && self.rules.is_idle()) || self.context.cancel.is_cancelled() {
                return Ok(());
            }
            self.next().await?;
        }
    }

    fn advance_rules(&mut self) -> Result<()> {
        let decided = self.context.team.as_ref().and_then(|team| team.decision.get().copied());
        if let Some(stop_reason) = decided.filter(|_| self.recorder.state().search.decision.is_none()) {
            self.recorder.emit(EventKind::StopDecided { stop_reason });
        }
        let agent = self.live_container().map(|container| (container, self.workspace.user));
        self.rules.advance(self.recorder, agent)
    }

    /// Records the user's new hints, and has the next verdict carry them.
    pub fn take_hints(&mut self) {
        hints::record_new(self.recorder, self.context);
        let search = &self.recorder.state().search;
        self.gateway.set_hints(&search.hints, search.hints_delivered);
    }

    /// Records that a prompt has carried every hint so far.
    pub fn note_hints_delivered(&mut self) {
        let search = &self.recorder.state().search;
        if !search.pending_hints().is_empty() {
            self.recorder.emit(EventKind::HintsDelivered { count: search.hints.len() });
            self.take_hints();
        }
    }

    /// Returns the usage limit that a member of the team has met on this agent's login, while it holds.
    pub fn team_limit(&self) -> Option<Fault> {
        self.context.team.as_ref()?.limit(&self.recorder.state().start.settings.agent)
    }

    /// Tells the team of `fault`, if it is a usage limit.
    pub fn share_limit(&self, fault: &Fault) {
        if let Some(team) = self.context.team.as_ref().filter(|_| fault.kind == FaultKind::UsageLimit) {
            let until = fault.retry_at.or(Timestamp::now().checked_add(WAIT_FOR_UNKNOWN_RESET).ok());
            team.report_limit(&self.recorder.state().start.settings.agent, fault, until.unwrap_or(Timestamp::MAX));
        }
    }

    /// Waits for one thing to happen, and deals with it. Each cause to stop is returned only once. Dropping the future
    /// loses nothing.
    pub async fn next(&mut self) -> Result<LoopEvent> {
        let event = self.handle_next().await.and_then(|event| self.recorder.check().map(|()| event));
        event.or_else(|error| self.blame_full_disk(error))
    }

    /// Deals with an event that the gateway has already sent. After [`Gateway::end_segment`], it sends no others.
    pub fn next_pending(&mut self) -> Option<Result<LoopEvent>> {
        let event = self.gateway_events.try_recv().ok()?;
        Some(self.admit(event).or_else(|error| self.blame_full_disk(error)))
    }

    pub fn holds_request(&self) -> bool {
        !self.held.is_empty()
    }

    /// Deals with a request that was still waiting when the workspace was taken back.
    pub fn next_held(&mut self) -> Option<Result<LoopEvent>> {
        let (event, _) = self.held.pop_front()?;
        Some(self.handle_gateway_event(event).or_else(|error| self.blame_full_disk(error)))
    }

    /// Does what [`Self::next`] does, but passes every error on, for when the agent can no longer be stopped for one.
    pub async fn handle_next(&mut self) -> Result<LoopEvent> {
        self.advance_rules()?;
        if let Some(reason) = self.recorder.state().search.decision
            && !std::mem::replace(&mut self.has_reported_decision, true)
        {
            return Ok(LoopEvent::Stop(StopCause::Decided(reason)));
        }
        let watched = self.container.clone().filter(|_| self.disk_watch.is_some());
        self.checkpointer.start_work(self.recorder, self.container.as_ref(), watched.as_ref(), self.workspace.user)?;
        tokio::select! {
            biased;
            () = self.context.cancel.cancelled(), if !self.has_reported_cancel => {
                self.has_reported_cancel = true;
                Ok(LoopEvent::Stop(StopCause::Interrupted))
            }
            _ = self.ticks.tick() => {
                self.recorder.record_time();
                self.recorder.record_refused_egress(&self.environment);
                self.take_hints();
                self.team_limit().into_iter().for_each(|limit| self.gateway.close(CloseReason::Fault(limit)));
                self.check_free_space().map(|()| LoopEvent::Tick)
            }
            update = self.checkpointer.next_update() => {
                self.checkpointer.apply(self.recorder, &self.workspace, update).map(|()| LoopEvent::Nothing)
            }
            measurement = self.rules.measured() => {
                StopRules::record(self.recorder, measurement?).map(|()| LoopEvent::Nothing)
            }
            Some(cause) = OptionFuture::from(self.disk_watch.as_mut()) => {
                self.disk_watch = None;
                cause.map(LoopEvent::Stop).or_environment(|| "the watch on the disk was cut short")
            }
            Some(event) = self.gateway_events.recv() => self.admit(event),
            Some(has_caught_up) = OptionFuture::from(self.held.front_mut().map(|(_, catching_up)| catching_up)) => {
                self.release(has_caught_up)
            }
            Some(()) = OptionFuture::from(watched.as_deref().map(Container::ended)) => {
                self.disk_watch = None;
                Ok(LoopEvent::Stop(StopCause::ContainerLost))
            }
        }
    }

    /// Deals with an event, or holds it back if it is about a solution that the host may not see yet.
    fn admit(&mut self, event: GatewayEvent) -> Result<LoopEvent> {
        let reads_workspace = match &event {
            GatewayEvent::Evaluate(it) => it.version.is_none() || self.environment.task.workflow.plan_first,
            event => matches!(event, GatewayEvent::Tool(_)),
        };
        let Some(catching_up) = reads_workspace.then(|| self.workspace.catch_up()).flatten() else {
            return self.handle_gateway_event(event);
        };
        self.held.push_back((event, catching_up));
        Ok(LoopEvent::Nothing)
    }

    /// Deals with the first request that was held back. If the host is still behind, it would be about another version.
    fn release(&mut self, has_caught_up: bool) -> Result<LoopEvent> {
        let refusal = || "the workspace could not be read; try again".to_owned();
        match self.held.pop_front().map(|(event, _)| event) {
            Some(event) if has_caught_up => return self.handle_gateway_event(event),
            Some(GatewayEvent::Evaluate(evaluation)) => drop(evaluation.reply.send(Err(refusal()))),
            Some(GatewayEvent::Tool(call)) => drop(call.reply.send(Err(refusal()))),
            _ => {}
        }
        Ok(LoopEvent::Nothing)
    }

    fn handle_gateway_event(&mut self, event: GatewayEvent) -> Result<LoopEvent> {
        match &event {
            GatewayEvent::Fault(fault) | GatewayEvent::Held(CloseReason::Fault(fault)) => self.share_limit(fault),
            GatewayEvent::Evaluate(_) => self.take_hints(),
            _ => {}
        }
        let (loop_event, recorder) = (LoopEvent::from(&event), &mut *self.recorder);
        match event {
            GatewayEvent::Request => recorder.emit(EventKind::Request),
            GatewayEvent::Response(response) => recorder.emit(EventKind::Response(response)),
            GatewayEvent::Fault(fault) => recorder.emit(EventKind::Fault(fault)),
            GatewayEvent::Overage => recorder.flag(Flag::Overage, "a response was paid for on top of the plan"),
            GatewayEvent::OtherModel(model) => {
                recorder.flag(Flag::OtherModel, format!("the CLI also asked for {model}"))
            }
            GatewayEvent::Refused { request, reason } => {
                recorder.record_refusal(Flag::RefusedRequest, Refusal { request, reason });
            }
            GatewayEvent::Evaluate(evaluation) => self.checkpointer.evaluate(recorder, &self.workspace, evaluation)?,
            GatewayEvent::HintsDelivered(count) => recorder.emit(EventKind::HintsDelivered { count }),
            GatewayEvent::Tool(call) => {
                self.checkpointer.call_tool(recorder, &self.workspace, self.container.clone(), call)
            }
            GatewayEvent::Held(_) | GatewayEvent::SubscriptionSpent(_) | GatewayEvent::OfferedTools => {}
        }
        Ok(loop_event)
    }

    /// Turns the result of a write into an event for the segment.
    pub fn event_of(&self, written: Result<()>) -> LoopEvent {
        written.map_or_else(|error| self.blame_full_disk(error).unwrap_or_else(Into::into), |()| LoopEvent::Nothing)
    }

    /// Passes `error` on, unless the agent caused it by filling the disk.
    fn blame_full_disk(&self, error: Error) -> Result<LoopEvent> {
        if error.kind() == ErrorKind::Environment
            && !self.has_free(SPACE_TO_FINISH)
            && self.disk.check() == Some(StopCause::DiskLimit)
        {
            Ok(LoopEvent::Stop(StopCause::DiskLimit))
        } else {
            Err(error)
        }
    }

    /// Refuses a full disk while the agent works on it, even if our own few lines still fit.
    fn check_free_space(&self) -> Result<()> {
        if self.checkpointer.is_watching() { check_free_space(self.recorder.journal.dir()) } else { Ok(()) }
    }

    fn has_free(&self, bytes: u64) -> bool {
        free_bytes(self.recorder.journal.dir()).is_none_or(|free| free >= bytes)
    }

    /// Removes files of an agent that was stopped at its disk limit, until the rest of the trial can be recorded.
    pub fn free_disk_space(&mut self) {
        let solution = self.environment.task.solution.shape.working_name("solution");
        self.workspace.on_host.free_space(&solution, LARGE_FILE, || self.has_free(SPACE_TO_FINISH));
        self.workspace.on_host.free_space(&solution, 0, || self.has_free(2 * MIN_FREE_BYTES));
        if let Err(error) = self.recorder.check() {
            tracing::debug!(cause = error.cause(), "events that did not fit are written with the next one");
        }
    }

    /// Ends the loop. The caller is left to remove the container.
    pub fn into_parts(self) -> (&'a mut Recorder, Option<Arc<Container>>, Workspace) {
        (self.recorder, self.container, self.workspace)
    }

    /// Stores what is at the solution's path, if that is a new version.
    pub fn capture(&mut self, origin: Origin) -> Result<()> {
        self.checkpointer.capture(self.recorder, &self.workspace, origin)
    }
}
