//! The agent's container and all that goes on around it, whether or not the agent is running: capture, scoring, and
//! the gateway's reports.

use std::sync::Arc;

use futures::future::OptionFuture;
use tokio::sync::mpsc;
use tokio::time::{Interval, MissedTickBehavior};
use tokio_util::task::AbortOnDropHandle;

use super::checkpoints::Checkpoints;
use super::disk::{DiskLimit, LEAST_ROOM, ROOM_TO_FINISH, check_room};
use super::harbor::HarborContainer;
use super::ownership::{self, RootlessChown};
use super::recorder::Recorder;
use super::tools::{Setting, Tools, catalogue};
use super::watcher::Watcher;
use super::{clock, plan_gate};
use crate::domain::{Error, ErrorKind, EventKind, Fault, Flag, Origin, Result, container_layout};
use crate::environment::{Images, RunContext, TaskEnvironment};
use crate::gateway::{CloseReason, Gateway, GatewayEvent};
use crate::record::{Mounts, free_bytes, read_version};
use crate::runtime::{Container, Mount, MountSource, User};
use crate::scorer::{ContainerRequest, Data};

/// Smaller files are removed to make room only if there is no other way.
const LARGE_FILE: u64 = 1 << 20;

/// What a segment, or a wait, may have to act on.
pub enum LoopEvent {
    Nothing,
    Tick,
    Turn,
    Fault(Fault),
    Held(CloseReason),
    /// Said once, like the next two.
    Interrupted,
    DiskLimit,
    ContainerLost,
}

pub struct TrialSupervisor<'a> {
    pub recorder: &'a mut Recorder,
    pub context: &'a RunContext,
    pub gateway: Gateway,
    pub mounts: Mounts,
    pub user: User,
    pub lender: RootlessChown<'a>,
    pub disk: DiskLimit,
    pub bench: &'a TaskEnvironment,
    /// A Harbor task's. Its container has no mounts, and no other can take its place.
    pub room: Option<&'a HarborContainer>,
    /// We removed a container that was still running.
    pub gave_up_container: bool,
    images: &'a Images,
    reports: mpsc::UnboundedReceiver<GatewayEvent>,
    checkpoints: Checkpoints,
    tools: Tools,
    container: Option<Arc<Container>>,
    watcher: Option<Watcher>,
    disk_watch: Option<AbortOnDropHandle<()>>,
    ticks: Interval,
    knows_of_stop: bool,
}

impl<'a> TrialSupervisor<'a> {
    pub fn new(
        recorder: &'a mut Recorder,
        context: &'a RunContext,
        bench: &'a TaskEnvironment,
        images: &'a Images,
    ) -> Result<Self> {
        let judge = &bench.judge;
        let (user, owner) = ownership::agent_user(images)?;
        let mounts = Mounts::create(recorder.journal.dir(), owner)?;
        let lender = RootlessChown::new(images, binds(&mounts), user);
        let specs =
            recorder.state().start.settings.bridge.map(|bridge| catalogue(&judge.task, bridge)).unwrap_or_default();
        let (gateway, reports) = Gateway::new(user.uid, judge.task.solution.shape.clone(), &specs);
        let mut ticks = tokio::time::interval(clock::TICK);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let (disk, checkpoints) =
            (DiskLimit::new(recorder.journal.dir(), &judge.task), Checkpoints::new(judge.clone(), recorder));
        let (container, watcher, disk_watch, knows_of_stop) = Default::default();
        Ok(Self {
            recorder,
            context,
            gateway,
            mounts,
            user,
            lender,
            disk,
            bench,
            room: None,
            gave_up_container: false,
            images,
            reports,
            checkpoints,
            tools: Tools::new(specs),
            container,
            watcher,
            disk_watch,
            ticks,
            knows_of_stop,
        })
    }

    /// Has the scorer prove itself, and lays out the workspace. False if that was interrupted.
    pub async fn open(&mut self) -> Result<bool> {
        let (container, task) = (self.container().await?, self.bench.judge.task.clone());
        let is_first = self.recorder.state().tally.segments == 0;
        if self.mounts.are_lent() || !is_first {
            self.lender.recover().await?;
        }
        match &task.solution.seed {
            Some(seed) => self.checkpoints.offer(self.recorder, Ok(seed.clone()), Origin::Seed)?,
            None if is_first => self
                .context
                .cancel
                .run_until_cancelled(self.bench.judge.try_scorer(&container))
                .await
                .transpose()
                .map(drop)?,
            None => {}
        }
        while !self.checkpoints.is_idle() && !self.context.cancel.is_cancelled() {
            self.next().await?;
        }
        match &task.solution.seed {
            Some(seed) if is_first => self.mounts.put_solution(&task.solution.shape, seed)?,
            _ => self.capture(Origin::Polled)?,
        }
        self.checkpoints.queue_unscored(self.recorder);
        self.watcher = Some(Watcher::start(self.mounts.workspace.clone(), task.solution.shape.name("solution")));
        Ok(!self.context.cancel.is_cancelled())
    }

    /// Starts one if there is none.
    pub async fn container(&mut self) -> Result<Arc<Container>> {
        if let Some(container) = self.container.as_ref().filter(|container| !container.has_ended()) {
            return Ok(container.clone());
        }
        if self.room.is_some() {
            return Err(Error::environment("the container is gone, and the agent's work with it"));
        }
        let built = self.images.built.as_ref();
        let site = ContainerRequest {
            image: built.map(|built| built.agent.id.clone()),
            data: Data::Public,
            mounts: binds(&self.mounts).into_iter().chain(built.and_then(|built| built.cli_mount.clone())).collect(),
            gateway: Some(self.gateway.sink()),
        };
        let container = Arc::new(self.bench.judge.start(site).await?);
        Ok(self.adopt(container))
    }

    /// Call it before the gateway is used.
    pub fn use_room(&mut self, room: &'a HarborContainer) {
        (self.room, self.user) = (Some(room), room.worker().user);
        (self.gateway, self.reports) = Gateway::new(self.user.uid, self.bench.judge.task.solution.shape.clone(), &[]);
        self.lender = RootlessChown::new(self.images, Vec::new(), self.user);
    }

    pub fn adopt(&mut self, container: Arc<Container>) -> Arc<Container> {
        self.disk_watch = Some(AbortOnDropHandle::new(tokio::spawn(self.disk.clone().until_passed(container.clone()))));
        self.container.insert(container).clone()
    }

    pub async fn remove_container(&mut self) {
        self.disk_watch = None;
        if let Some(container) = self.container.take() {
            self.gave_up_container = !container.has_ended();
            container.remove().await;
        }
    }

    /// Waits for one thing to happen, and deals with it. Dropping the future loses nothing.
    pub async fn next(&mut self) -> Result<LoopEvent> {
        let news = self.happening().await.and_then(|news| self.recorder.check().map(|()| news));
        news.or_else(|error| self.blame_agent(error))
    }

    async fn happening(&mut self) -> Result<LoopEvent> {
        let container = self.container.clone().filter(|_| self.disk_watch.is_some());
        self.checkpoints.advance(self.recorder, self.container.as_ref())?;
        if let Some(container) = container.as_ref().filter(|_| self.watcher.is_some()) {
            self.checkpoints.expect_more(container);
        }
        tokio::select! {
            biased;
            () = self.context.cancel.cancelled(), if !self.knows_of_stop => {
                self.knows_of_stop = true;
                Ok(LoopEvent::Interrupted)
            }
            _ = self.ticks.tick() => {
                self.recorder.keep_time();
                self.recorder.record_refusals(self.bench);
                self.check_room().map(|()| LoopEvent::Tick)
            }
            scored = self.checkpoints.scored() => {
                let (checkpoint, scoring) = scored?;
                self.checkpoints.record(self.recorder, checkpoint, scoring).map(|()| LoopEvent::Nothing)
            }
            Some(()) = OptionFuture::from(self.watcher.as_mut().map(Watcher::changed)) => self.capture(Origin::Polled).map(|()| LoopEvent::Nothing),
            Some(_) = OptionFuture::from(self.disk_watch.as_mut()) => {
                self.disk_watch = None;
                Ok(LoopEvent::DiskLimit)
            }
            finished = self.tools.finished() => {
                self.tools.record(self.recorder, finished);
                Ok(LoopEvent::Nothing)
            }
            Some(report) = self.reports.recv() => self.note(report),
            Some(()) = OptionFuture::from(container.as_deref().map(Container::ended)) => {
                self.disk_watch = None;
                Ok(LoopEvent::ContainerLost)
            }
        }
    }

    /// A report that has already arrived. After [`Gateway::dismiss`], these are all that there will be.
    pub fn arrived(&mut self) -> Option<Result<LoopEvent>> {
        let report = self.reports.try_recv().ok()?;
        Some(self.note(report).or_else(|error| self.blame_agent(error)))
    }

    fn note(&mut self, report: GatewayEvent) -> Result<LoopEvent> {
        match report {
            GatewayEvent::Request => self.recorder.emit(EventKind::Request),
            GatewayEvent::Response(response) => {
                let news = if response.is_turn { LoopEvent::Turn } else { LoopEvent::Nothing };
                self.recorder.emit(EventKind::Response(response));
                return Ok(news);
            }
            GatewayEvent::Fault(fault) => {
                self.recorder.emit(EventKind::Fault(fault.clone()));
                return Ok(LoopEvent::Fault(fault));
            }
            GatewayEvent::Held(closure) => return Ok(LoopEvent::Held(closure)),
            GatewayEvent::PlanSpent(_) => {}
            GatewayEvent::Overage => self.recorder.flag(Flag::Overage, "a response was paid for on top of the plan"),
            GatewayEvent::OtherModel(model) => {
                self.recorder.flag(Flag::OtherModel, format!("the CLI also asked for {model}"))
            }
            GatewayEvent::Refused { request, reason } => {
                let detail = format!("{request}: {reason}");
                self.recorder.emit(EventKind::Refused { request, reason });
                self.recorder.flag(Flag::RefusedRequest, detail);
            }
            GatewayEvent::Evaluate(evaluation) => match self.plan_refusal() {
                Some(refusal) => self.checkpoints.refuse(self.recorder, evaluation, refusal),
                None => {
                    // What was left before the plan must not count by being asked for after it.
                    if self.bench.judge.task.workflow.plan_first {
                        self.capture(Origin::Polled)?;
                    }
                    self.checkpoints.request(self.recorder, evaluation)?;
                }
            },
            GatewayEvent::Tool(call) => {
                let (refusal, container) = (self.plan_refusal(), self.container.clone());
                let setting = Setting {
                    bench: self.bench,
                    container,
                    user: self.user,
                    workspace: &self.mounts.workspace,
                    refusal,
                };
                self.tools.dispatch(self.recorder, call, setting);
            }
        }
        Ok(LoopEvent::Nothing)
    }

    fn plan_refusal(&mut self) -> Option<&'static str> {
        (!plan_gate::is_open(self.recorder, &self.bench.judge.task, &self.mounts.workspace))
            .then_some(plan_gate::REFUSAL)
    }

    pub fn abandon_tools(&mut self) {
        self.tools.abandon(self.recorder);
    }

    /// Passes `error` on, unless the agent caused it by filling the disk.
    pub fn blame_agent(&self, error: Error) -> Result<LoopEvent> {
        if error.kind() == ErrorKind::Environment && !self.has_room(ROOM_TO_FINISH) && self.disk.is_passed() {
            Ok(LoopEvent::DiskLimit)
        } else {
            Err(error)
        }
    }

    /// An agent that cannot write has not had its chance, even if our own few lines still fit.
    fn check_room(&self) -> Result<()> {
        if self.watcher.is_some() { check_room(self.recorder.journal.dir()) } else { Ok(()) }
    }

    fn has_room(&self, bytes: u64) -> bool {
        free_bytes(self.recorder.journal.dir()).is_none_or(|free| free >= bytes)
    }

    /// For after the agent has passed its disk limit, and has been stopped.
    pub fn make_room(&mut self) {
        let solution = self.bench.judge.task.solution.shape.name("solution");
        self.mounts.make_room(&solution, LARGE_FILE, || self.has_room(ROOM_TO_FINISH));
        self.mounts.make_room(&solution, 0, || self.has_room(2 * LEAST_ROOM));
        let _ = self.recorder.check();
    }

    pub fn capture(&mut self, origin: Origin) -> Result<()> {
        let shape = &self.bench.judge.task.solution.shape;
        let found = read_version(&self.mounts.workspace, &shape.name("solution"), shape).transpose();
        match found {
            Some(Ok(version)) if plan_gate::is_early(self.recorder, &self.bench.judge.task, &self.mounts.workspace) => {
                self.checkpoints.offer_unplanned(self.recorder, &version, origin)?;
            }
            Some(found) => self.checkpoints.offer(self.recorder, found, origin)?,
            None => {}
        }
        self.check_room()
    }

    /// Whether the agent waits for a verdict, or for a tool of ours.
    pub fn is_scoring_for_agent(&self) -> bool {
        self.checkpoints.is_awaited() || self.tools.is_running()
    }

    /// Scores the last version and all that still waits, unless told to hurry.
    pub async fn score_rest(&mut self) -> Result<()> {
        (self.watcher, self.disk_watch) = (None, None);
        let state = self.recorder.state();
        if state.tally.segments == 0 {
            return Ok(());
        }
        // Under a cap, only the version that the agent ends with gets a scoring that it did not ask for.
        let is_open = state.start.settings.max_evaluations.is_some() && state.stop_reason.is_none();
        self.capture(if is_open { Origin::Polled } else { Origin::Last })?;
        self.checkpoints.queue_unscored(self.recorder);
        let force_cancel = self.context.force_cancel.clone();
        while !self.checkpoints.is_idle()
            && force_cancel.run_until_cancelled(self.happening()).await.transpose()?.is_some()
        {}
        self.recorder.check()
    }

    /// Gives up the container, for the caller to remove.
    pub fn close(self) -> (Option<Arc<Container>>, Mounts) {
        (self.container, self.mounts)
    }
}

fn binds(mounts: &Mounts) -> Vec<Mount> {
    let bind = |(source, target): (&std::path::PathBuf, &str)| Mount {
        source: MountSource::Host(source.clone()),
        target: target.into(),
        read_only: false,
    };
    [(&mounts.workspace, container_layout::WORKSPACE), (&mounts.home, container_layout::AGENT_HOME)].map(bind).into()
}
