//! The agent's container and all that goes on around it, whether or not the agent is running: capture, scoring, and
//! the gateway's reports.

use std::sync::Arc;

use futures::future::OptionFuture;
use tokio::sync::mpsc;
use tokio::time::{Interval, MissedTickBehavior};
use tokio_util::task::AbortOnDropHandle;

use super::checkpoints::Checkpoints;
use super::disk::{DiskLimit, LEAST_ROOM, ROOM_TO_FINISH, check_room};
use super::harbor::Room;
use super::ownership::{self, Lender};
use super::recorder::Recorder;
use super::tools::{Setting, Tools, catalogue};
use super::watcher::Watcher;
use super::{Bench, Hooks, Images, clock, plan_gate};
use crate::domain::{Error, ErrorKind, EventKind, Fault, Flag, Origin, Result, inside};
use crate::gateway::{Closure, Gateway, Report};
use crate::record::{Mounts, free_bytes, read_version};
use crate::runtime::{Container, Mount, MountSource, User};
use crate::scorer::{Data, Site};

/// Smaller files are removed to make room only if there is no other way.
const LARGE_FILE: u64 = 1 << 20;

/// What a segment, or a wait, may have to act on.
pub enum News {
    Nothing,
    Tick,
    Turn,
    Fault(Fault),
    Held(Closure),
    /// Said once, like the next two.
    Interrupted,
    DiskLimit,
    ContainerLost,
}

pub struct Stage<'a> {
    pub recorder: &'a mut Recorder,
    pub hooks: &'a Hooks,
    pub gateway: Gateway,
    pub mounts: Mounts,
    pub user: User,
    pub lender: Lender<'a>,
    pub disk: DiskLimit,
    pub bench: &'a Bench,
    /// A Harbor task's. Its container has no mounts, and no other can take its place.
    pub room: Option<&'a Room>,
    /// We removed a container that was still running.
    pub gave_up_container: bool,
    images: &'a Images,
    reports: mpsc::UnboundedReceiver<Report>,
    checkpoints: Checkpoints,
    tools: Tools,
    container: Option<Arc<Container>>,
    watcher: Option<Watcher>,
    disk_watch: Option<AbortOnDropHandle<()>>,
    ticks: Interval,
    knows_of_stop: bool,
}

impl<'a> Stage<'a> {
    pub fn new(recorder: &'a mut Recorder, hooks: &'a Hooks, bench: &'a Bench, images: &'a Images) -> Result<Self> {
        let judge = &bench.judge;
        let (user, owner) = ownership::agent_user(images)?;
        let mounts = Mounts::create(recorder.journal.dir(), owner)?;
        let lender = Lender::new(images, binds(&mounts), user);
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
            hooks,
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
                .hooks
                .stop
                .run_until_cancelled(self.bench.judge.try_scorer(&container))
                .await
                .transpose()
                .map(drop)?,
            None => {}
        }
        while !self.checkpoints.is_idle() && !self.hooks.stop.is_cancelled() {
            self.next().await?;
        }
        match &task.solution.seed {
            Some(seed) if is_first => self.mounts.put_solution(&task.solution.shape, seed)?,
            _ => self.capture(Origin::Polled)?,
        }
        self.checkpoints.queue_unscored(self.recorder);
        self.watcher = Some(Watcher::start(self.mounts.workspace.clone(), task.solution.shape.name("solution")));
        Ok(!self.hooks.stop.is_cancelled())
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
        let site = Site {
            image: built.map(|built| built.agent.id.clone()),
            data: Data::Public,
            mounts: binds(&self.mounts).into_iter().chain(built.and_then(|built| built.cli_mount.clone())).collect(),
            gateway: Some(self.gateway.sink()),
        };
        let container = Arc::new(self.bench.judge.start(site).await?);
        Ok(self.adopt(container))
    }

    /// Call it before the gateway is used.
    pub fn use_room(&mut self, room: &'a Room) {
        (self.room, self.user) = (Some(room), room.worker().user);
        (self.gateway, self.reports) = Gateway::new(self.user.uid, self.bench.judge.task.solution.shape.clone(), &[]);
        self.lender = Lender::new(self.images, Vec::new(), self.user);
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
    pub async fn next(&mut self) -> Result<News> {
        let news = self.happening().await.and_then(|news| self.recorder.check().map(|()| news));
        news.or_else(|error| self.blame_agent(error))
    }

    async fn happening(&mut self) -> Result<News> {
        let container = self.container.clone().filter(|_| self.disk_watch.is_some());
        self.checkpoints.advance(self.recorder, self.container.as_ref())?;
        if let Some(container) = container.as_ref().filter(|_| self.watcher.is_some()) {
            self.checkpoints.expect_more(container);
        }
        tokio::select! {
            biased;
            () = self.hooks.stop.cancelled(), if !self.knows_of_stop => {
                self.knows_of_stop = true;
                Ok(News::Interrupted)
            }
            _ = self.ticks.tick() => {
                self.recorder.keep_time();
                self.bench.record_refusals(self.recorder);
                self.check_room().map(|()| News::Tick)
            }
            scored = self.checkpoints.scored() => {
                let (checkpoint, scoring) = scored?;
                self.checkpoints.record(self.recorder, checkpoint, scoring).map(|()| News::Nothing)
            }
            Some(()) = OptionFuture::from(self.watcher.as_mut().map(Watcher::changed)) => self.capture(Origin::Polled).map(|()| News::Nothing),
            Some(_) = OptionFuture::from(self.disk_watch.as_mut()) => {
                self.disk_watch = None;
                Ok(News::DiskLimit)
            }
            finished = self.tools.finished() => {
                self.tools.record(self.recorder, finished);
                Ok(News::Nothing)
            }
            Some(report) = self.reports.recv() => self.note(report),
            Some(()) = OptionFuture::from(container.as_deref().map(Container::ended)) => {
                self.disk_watch = None;
                Ok(News::ContainerLost)
            }
        }
    }

    /// A report that has already arrived. After [`Gateway::dismiss`], these are all that there will be.
    pub fn arrived(&mut self) -> Option<Result<News>> {
        let report = self.reports.try_recv().ok()?;
        Some(self.note(report).or_else(|error| self.blame_agent(error)))
    }

    fn note(&mut self, report: Report) -> Result<News> {
        match report {
            Report::Request => self.recorder.emit(EventKind::Request),
            Report::Response(response) => {
                let news = if response.is_turn { News::Turn } else { News::Nothing };
                self.recorder.emit(EventKind::Response(response));
                return Ok(news);
            }
            Report::Fault(fault) => {
                self.recorder.emit(EventKind::Fault(fault.clone()));
                return Ok(News::Fault(fault));
            }
            Report::Held(closure) => return Ok(News::Held(closure)),
            Report::PlanSpent(_) => {}
            Report::Overage => self.recorder.flag(Flag::Overage, "a response was paid for on top of the plan"),
            Report::OtherModel(model) => {
                self.recorder.flag(Flag::OtherModel, format!("the CLI also asked for {model}"))
            }
            Report::Refused { request, reason } => {
                let detail = format!("{request}: {reason}");
                self.recorder.emit(EventKind::Refused { request, reason });
                self.recorder.flag(Flag::RefusedRequest, detail);
            }
            Report::Evaluate(evaluation) => match self.plan_refusal() {
                Some(refusal) => self.checkpoints.refuse(self.recorder, evaluation, refusal),
                None => {
                    // What was left before the plan must not count by being asked for after it.
                    if self.bench.judge.task.workflow.plan_first {
                        self.capture(Origin::Polled)?;
                    }
                    self.checkpoints.request(self.recorder, evaluation)?;
                }
            },
            Report::Tool(call) => {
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
        Ok(News::Nothing)
    }

    fn plan_refusal(&mut self) -> Option<&'static str> {
        (!plan_gate::is_open(self.recorder, &self.bench.judge.task, &self.mounts.workspace))
            .then_some(plan_gate::REFUSAL)
    }

    pub fn abandon_tools(&mut self) {
        self.tools.abandon(self.recorder);
    }

    /// Passes `error` on, unless the agent caused it by filling the disk.
    pub fn blame_agent(&self, error: Error) -> Result<News> {
        if error.kind() == ErrorKind::Environment && !self.has_room(ROOM_TO_FINISH) && self.disk.is_passed() {
            Ok(News::DiskLimit)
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
        let hurry = self.hooks.hurry.clone();
        while !self.checkpoints.is_idle() && hurry.run_until_cancelled(self.happening()).await.transpose()?.is_some() {}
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
    [(&mounts.workspace, inside::WORKSPACE), (&mounts.home, inside::AGENT_HOME)].map(bind).into()
}
