//! Turns the agent's saves and requests into checkpoints, and runs its tool calls, behind the plan gate.

use std::sync::Arc;

use futures::future::OptionFuture;
use tokio::task::Id;

use super::checkpoints::{Checkpoints, Reply};
use super::plan_gate;
use super::tools::{ToolContext, ToolResult, Tools};
use crate::container::Container;
use crate::domain::workflow::ToolSpec;
use crate::domain::{Origin, Result};
use crate::environment::{TaskEnvironment, Watcher, Workspace};
use crate::gateway::{Evaluation, ToolCall};
use crate::runtime::User;
use crate::scorer::Scoring;
use crate::trial::disk::check_free_space;
use crate::trial::recorder::Recorder;

pub struct Checkpointer {
    pub checkpoints: Checkpoints,
    environment: Arc<TaskEnvironment>,
    tools: Tools,
    /// Watches the solution for as long as the agent may change it.
    watcher: Option<Watcher>,
}

/// Work in the background that has come to an end.
pub enum Update {
    Scored(Box<Result<(u32, Scoring)>>),
    SolutionChanged,
    ToolFinished(Id, ToolResult),
}

impl Checkpointer {
    pub fn new(environment: Arc<TaskEnvironment>, tools: Vec<ToolSpec>) -> Self {
        let checkpoints = Checkpoints::new(environment.scorer.clone());
        Self { checkpoints, environment, tools: Tools::new(tools), watcher: None }
    }

    pub fn start_watching(&mut self, workspace: &Workspace) {
        self.watcher = Some(workspace.watch_solution(&self.environment.task.solution));
    }

    pub fn stop_watching(&mut self) {
        self.watcher = None;
    }

    pub fn is_watching(&self) -> bool {
        self.watcher.is_some()
    }

    /// Whether the agent is waiting for a verdict, or for one of our tools.
    pub fn is_serving_agent(&self) -> bool {
        self.checkpoints.is_awaited() || self.tools.is_running()
    }

    /// Starts the next scoring in `container`. With none due, prewarms one in the container that is still `in_use`.
    pub fn start_work(
        &mut self,
        recorder: &Recorder,
        container: Option<&Arc<Container>>,
        in_use: Option<&Arc<Container>>,
        agent: User,
    ) -> Result<()> {
        self.checkpoints.start_next(recorder, container, agent)?;
        if let Some(container) = in_use.filter(|_| self.is_watching()) {
            self.checkpoints.prewarm(container);
        }
        Ok(())
    }

    /// Waits for an update to pass to [`Self::apply`]. Dropping the future loses nothing.
    pub async fn next_update(&mut self) -> Update {
        tokio::select! {
            biased;
            scored = self.checkpoints.scored() => Update::Scored(Box::new(scored)),
            Some(()) = OptionFuture::from(self.watcher.as_mut().map(Watcher::changed)) => Update::SolutionChanged,
            (id, result) = self.tools.finished() => Update::ToolFinished(id, result),
        }
    }

    pub fn apply(&mut self, recorder: &mut Recorder, workspace: &Workspace, update: Update) -> Result<()> {
        match update {
            Update::Scored(scored) => {
                let (checkpoint, scoring) = (*scored)?;
                self.checkpoints.record(recorder, checkpoint, &scoring)
            }
            Update::SolutionChanged => self.capture(recorder, workspace, Origin::Polled),
            Update::ToolFinished(id, result) => {
                self.tools.record(recorder, id, result);
                Ok(())
            }
        }
    }

    /// Stores what is at the solution's path, if that is a new version.
    pub fn capture(&mut self, recorder: &mut Recorder, workspace: &Workspace, origin: Origin) -> Result<()> {
        // What an agent writes while it is being stopped is no part of the search.
        if recorder.state().search.decision.is_some() {
            return Ok(());
        }
        let task = &self.environment.task;
        match workspace.read_solution(&task.solution)?.map(|found| found.map(|admitted| admitted.version)) {
            Some(Ok(version)) if plan_gate::predates_plan(recorder, task, &workspace.on_host.workspace) => {
                self.checkpoints.disqualify(recorder, &version, origin)?;
            }
            Some(found) => self.checkpoints.offer(recorder, found, origin)?,
            None => {}
        }
        if self.is_watching() { check_free_space(recorder.journal.dir()) } else { Ok(()) }
    }

    /// Takes the agent's request for a verdict.
    pub fn evaluate(&mut self, recorder: &mut Recorder, workspace: &Workspace, evaluation: Evaluation) -> Result<()> {
        if recorder.state().search.decision.is_some() {
            // An agent that has stopped waiting needs no answer.
            let _ = evaluation.reply.send(Err("the search has ended".into()));
            return Ok(());
        }
        if let Some(reason) = self.plan_refusal(recorder, workspace) {
            self.checkpoints.refuse(recorder, Reply { sender: evaluation.reply, dropped: Vec::new() }, reason);
            return Ok(());
        }
        // What was left before the plan must not count by being asked for after it.
        if self.environment.task.workflow.plan_first {
            self.capture(recorder, workspace, Origin::Polled)?;
        }
        let requested = workspace.requested(&self.environment.task.solution, evaluation.version)?;
        let dropped = requested.as_ref().map(|admitted| admitted.dropped.clone()).unwrap_or_default();
        let reply = Reply { sender: evaluation.reply, dropped };
        self.checkpoints.request(recorder, requested.map(|admitted| admitted.version), reply)
    }

    pub fn call_tool(
        &mut self,
        recorder: &mut Recorder,
        workspace: &Workspace,
        container: Option<Arc<Container>>,
        call: ToolCall,
    ) {
        let refusal = self.plan_refusal(recorder, workspace);
        self.tools.dispatch(
            recorder,
            call,
            ToolContext { environment: &self.environment, container, workspace, refusal },
        );
    }

    /// Ends the tool calls that are still running, once the agent has stopped.
    pub fn abandon_tools(&mut self, recorder: &mut Recorder) {
        self.tools.abandon(recorder);
    }

    fn plan_refusal(&self, recorder: &mut Recorder, workspace: &Workspace) -> Option<&'static str> {
        (!plan_gate::is_open(recorder, &self.environment.task, &workspace.on_host.workspace))
            .then_some(plan_gate::REFUSAL)
    }
}
