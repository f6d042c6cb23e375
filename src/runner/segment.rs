//! One start of the agent's program, from its launch until it is gone.

use std::time::Duration;

use nix::sys::signal::Signal;
use tokio::time::{Instant, timeout_at};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::clock::Clock;
use super::exit::{ExitSignals, LoopEvent, SessionExit, StopCause};
use super::launch::{LaunchSpec, Spent};
use super::stream::{StreamItem, StreamReader};
use super::timekeeper::Timekeeper;
use crate::agent::DirectRoute;
use crate::container::{Container, GuestCommand};
use crate::domain::{Error, Fault, FaultKind, Result, Settings, units};
use crate::gateway::{CloseReason, Gateway};
use crate::runtime::{Chunk, ExecOutput, User};

/// How long a program has to end by itself, once it has been asked to.
const GRACE: Duration = Duration::from_secs(3);
/// The engine is asked this often whether the program runs, since a child that holds its output open hides its end.
const SECONDS_BETWEEN_CHECKS: f64 = 2.0;
/// A CLI that is slow to start on a busy machine has not hung, however short the limit on silence.
const TIME_TO_START: Duration = Duration::from_secs(60);
/// An agent that keeps the guest from answering gains no more time than this.
const THAW_REPORT_LIMIT: Duration = Duration::from_secs(1);
const KILLED: i64 = 137;

/// The caller of a segment. It keeps the clock and the counts, and does its own work while the agent runs.
pub trait SegmentHost {
    fn clock(&mut self) -> &mut Clock;
    fn spent(&self) -> Spent;

    /// Waits for one thing to happen, and deals with it. This must return a tick every [`super::TICK`], and dropping
    /// the future must lose nothing.
    async fn next_event(&mut self) -> LoopEvent;

    /// Deals with one event of the gateway's that has already arrived, if there is one.
    fn pending_event(&mut self) -> Option<LoopEvent>;

    /// Takes one item of the program's output.
    fn record(&mut self, item: StreamItem) -> LoopEvent;

    /// Removes the container, whose processes could not be killed.
    async fn discard_container(&mut self, container: &Container) {
        container.remove().await;
    }

    /// Whether the agent is waiting for the host, in which case its silence is not a hang.
    fn is_serving_agent(&self) -> bool {
        false
    }

    /// Returns how many processes of the host's own run under the agent's uid.
    fn own_processes(&self) -> u32 {
        0
    }

    /// Is called once the program has ended or has had its time to, before its user's processes are killed.
    async fn before_kill(&mut self) {}

    /// Is called on each tick at which the agent is still to run. Returns whether it paused the agent and its clock.
    async fn on_tick(&mut self, _container: &Container) -> bool {
        false
    }
}

pub struct Segment<'a> {
    container: &'a Container,
    user: User,
    gateway: Gateway,
    settings: &'a Settings,
    /// Describes a CLI whose requests bypass the gateway.
    direct: Option<&'static DirectRoute>,
    output: ExecOutput,
    reader: StreamReader,
    signals: ExitSignals,
    timekeeper: Timekeeper,
    /// Whether the agent ran past its time while the runner was suspended.
    has_overrun: bool,
    oom_kills_before: u32,
    requests_before: u64,
    /// The count of requests, and the time on the agent's clock at which it was reached.
    last_request: (u64, f64),
    /// The time on the agent's clock of its last sign of life.
    active_at: f64,
    /// The time on the agent's clock at which the engine was last asked whether it runs.
    checked_at: f64,
    /// Whether the agent's processes have been left suspended, because its time is spent.
    is_suspended: bool,
    keeps_processes: bool,
    _sending_input: AbortOnDropHandle<()>,
}

/// How a segment ended.
pub struct SegmentResult {
    pub exit: SessionExit,
    pub return_code: Option<i64>,
    pub stderr_tail: String,
    /// The fault that a CLI which bypasses the gateway reported itself.
    pub reported_fault: Option<Fault>,
    /// Whether the agent ran past its time while the runner was suspended, so that its work cannot count.
    pub has_overrun: bool,
}

impl<'a> Segment<'a> {
    /// Starts the program as `user`, and lets it through `gateway`.
    pub async fn start(
        spec: &LaunchSpec<'a>,
        container: &'a Container,
        user: User,
        gateway: &Gateway,
        spent: Spent,
    ) -> Result<Self> {
        let oom_kills_before = container.process_stats(user).await.map_or(0, |stats| stats.oom_kills);
        let (mut input, output) = container.spawn(user, GuestCommand::Launch).await?;
        if let Some(policy) = spec.policy(spent) {
            gateway.begin_segment(policy);
        }
        let request = spec.launch_request(spent);
        // A command may never read its input.
        let sending = tokio::spawn(async move {
            input.send(&request).await;
            input.close().await;
        });
        Ok(Self {
            container,
            user,
            gateway: gateway.clone(),
            settings: spec.settings,
            direct: spec.model.and_then(|model| model.cli.route().direct()),
            output,
            reader: StreamReader::new(spec.model, spent),
            signals: ExitSignals { is_command: spec.model.is_none(), ..ExitSignals::default() },
            timekeeper: Timekeeper::new(container),
            has_overrun: false,
            oom_kills_before,
            requests_before: spent.requests,
            last_request: (spent.requests, 0.0),
            active_at: 0.0,
            checked_at: 0.0,
            is_suspended: false,
            keeps_processes: spec.keeps_processes,
            _sending_input: AbortOnDropHandle::new(sending),
        })
    }

    /// Follows the program until it ends or must be stopped, and then ends it.
    pub async fn run(&mut self, host: &mut impl SegmentHost, force_cancel: &CancellationToken) {
        host.clock().start();
        self.set_times(host.clock().seconds());
        self.follow(host).await;
        force_cancel.run_until_cancelled(self.correct_clock(host)).await;
        host.clock().stop();
        self.stop(host, force_cancel).await;
        self.timekeeper.refund_freezes(self.container, host.clock());
        self.gateway.end_segment().await;
        while let Some(event) = host.pending_event() {
            // That we closed the gate on a program which had already ended says nothing of why it ended.
            if !matches!(event, LoopEvent::Stop(StopCause::Held(_))) {
                self.signals.note(event);
            }
        }
        self.reader.finish(host.spent());
        self.deliver(host);
    }

    /// Returns the reason for which the program was stopped. The host may change it for what it learns afterwards.
    pub fn stop_cause(&mut self) -> &mut Option<StopCause> {
        &mut self.signals.stop_cause
    }

    /// Takes into account something that the host found after the program had ended.
    pub fn note(&mut self, event: LoopEvent) {
        self.signals.note(event);
    }

    /// Decides how the segment ended.
    pub fn finish(mut self, spent: Spent) -> SegmentResult {
        if let Some(message) = self.reader.no_shell {
            let error = Error::environment(format!("the CLI has no working shell in this image: {message}"));
            self.signals.note(error.with_mend("install bash in the image, or choose another with --base-image").into());
        }
        let mut signals = ExitSignals {
            outcome: self.reader.outcome,
            stderr_tail: self.reader.stderr_tail,
            was_answered: spent.responses > 0,
            has_turn: spent.turns > 0,
            turns_are_spent: spent.turns >= self.settings.max_turns,
            ..self.signals
        };
        let reported_fault = self.direct.and_then(|direct| signals.reported_fault(direct));
        signals.fatal_fault = reported_fault.clone().or(signals.fatal_fault);
        let exit = signals.exit();
        tracing::info!(%exit, code = signals.return_code, "the agent's program ended");
        SegmentResult {
            exit,
            return_code: signals.return_code,
            stderr_tail: signals.stderr_tail,
            reported_fault,
            has_overrun: self.has_overrun,
        }
    }

    fn set_times(&mut self, seconds: f64) {
        self.last_request.1 = seconds;
        self.active_at = seconds;
        self.checked_at = seconds;
    }

    async fn follow(&mut self, host: &mut impl SegmentHost) {
        let mut is_open = true;
        while self.signals.stop_cause.is_none() {
            tokio::select! {
                biased;
                event = host.next_event() => {
                    let is_tick = matches!(event, LoopEvent::Tick);
                    self.handle(host, event);
                    if is_tick && !self.check_progress(host, is_open).await {
                        return;
                    }
                    if is_tick && self.signals.stop_cause.is_none() && host.on_tick(self.container).await {
                        self.timekeeper.skip_freezes(self.container).await;
                    }
                }
                chunk = self.output.next(), if is_open => match chunk {
                    Some(chunk) => {
                        self.active_at = host.clock().seconds();
                        self.read(host, chunk);
                        // Only its stream can cap a CLI that bypasses the gateway.
                        if self.direct.is_some() && self.reader.would_pass(host.spent().turns, self.settings.max_turns) {
                            self.signals.note(LoopEvent::Stop(StopCause::Held(CloseReason::TurnsSpent)));
                        }
                    }
                    None if self.output.is_running().await != Some(true) => return,
                    None => is_open = false,
                },
            }
        }
    }

    fn handle(&mut self, host: &mut impl SegmentHost, event: LoopEvent) {
        self.refund_failed_request(host, &event);
        self.reader.follow_gateway(host.spent(), host.clock().seconds());
        self.deliver(host);
        self.signals.note(event);
    }

    fn read(&mut self, host: &mut impl SegmentHost, chunk: Chunk) {
        self.reader.push(chunk);
        self.deliver(host);
    }

    fn deliver(&mut self, host: &mut impl SegmentHost) {
        for item in self.reader.take_items() {
            self.signals.note(host.record(item));
        }
    }

    /// When a model request fails with a transient error, rewinds the agent's clock to when it was sent. Otherwise a
    /// vendor's outage would use up the time budget, and the trial would be scored as an ordinary timeout.
    fn refund_failed_request(&mut self, host: &mut impl SegmentHost, event: &LoopEvent) {
        let requests = host.spent().requests;
        if requests > self.last_request.0 {
            self.last_request = (requests, host.clock().seconds());
        }
        if matches!(event, LoopEvent::Fault(Fault { kind: FaultKind::Transient, .. })) {
            host.clock().rewind_to(self.last_request.1);
            self.set_times(self.last_request.1);
        }
    }

    /// Decides whether the time is really spent, when the clock says so. If a request is in flight, the vendor may have
    /// stalled, so the agent is suspended until the response advances or fails. A failure refunds the request's time.
    async fn is_time_spent(&mut self, host: &mut impl SegmentHost) -> bool {
        let progress = self.gateway.pending_progress();
        if progress.is_some() {
            host.clock().stop();
            let began = Instant::now();
            while self.signals.stop_cause.is_none()
                && self.gateway.pending_progress() == progress
                && began.elapsed() < self.settings.silence_timeout.saturating_mul(2)
            {
                // A timer of the agent's could wake a process, so the signal is repeated while any runs.
                if self.container.process_stats(self.user).await.is_some_and(|stats| stats.running > 0) {
                    self.container.signal(self.user, Signal::SIGSTOP).await;
                    self.is_suspended = true;
                }
                let event = host.next_event().await;
                self.handle(host, event);
            }
        }
        while let Some(event) = host.pending_event() {
            self.handle(host, event);
        }
        let is_spent = host.clock().seconds() >= self.settings.timeout.as_secs_f64();
        if !is_spent {
            if std::mem::take(&mut self.is_suspended) {
                self.container.signal(self.user, Signal::SIGCONT).await;
            }
            host.clock().start();
        }
        is_spent
    }

    /// Takes frozen time off the clock, and stops an agent that kept running while the runner was suspended.
    async fn correct_clock(&mut self, host: &mut impl SegmentHost) {
        let unsupervised = self.timekeeper.unsupervised_time(self.container).await;
        self.timekeeper.refund_freezes(self.container, host.clock());
        let now = host.clock().seconds();
        (self.active_at, self.checked_at) = (self.active_at.min(now), self.checked_at.min(now));
        let Some(time) = unsupervised else { return };
        if self.signals.is_command {
            self.has_overrun = now > self.settings.timeout.as_secs_f64();
        } else {
            // A CLI could not reach its model meanwhile, so the time was of no use to it.
            host.clock().rewind_to((now - time.as_secs_f64()).max(0.0));
        }
        let cause =
            format!("the runner was suspended, and the agent ran on for {} unsupervised", units::show_duration(time));
        self.signals.note(LoopEvent::Stop(StopCause::HostFault(Error::environment(cause).resumable())));
    }

    /// Whether the agent's clock has truly reached `seconds`, which a paused container puts in doubt.
    async fn has_reached(&mut self, host: &mut impl SegmentHost, seconds: f64) -> bool {
        if self.container.is_paused().await {
            return false;
        }
        if timeout_at(Instant::now() + THAW_REPORT_LIMIT, self.container.thawed()).await.is_err() {
            tracing::debug!("the guest is too slow to say whether it was frozen");
        }
        self.timekeeper.refund_freezes(self.container, host.clock());
        host.clock().seconds() >= seconds
    }

    /// Checks the limits that bind even when nothing happens. Returns false if the program has ended.
    async fn check_progress(&mut self, host: &mut impl SegmentHost, is_open: bool) -> bool {
        self.correct_clock(host).await;
        let now = host.clock().seconds();
        if self.gateway.take_activity() || host.is_serving_agent() || self.signals.is_command {
            self.active_at = now;
        }
        let lingers =
            self.direct.is_some() && self.reader.outcome.is_some() && now - self.active_at >= GRACE.as_secs_f64();
        if now >= self.settings.timeout.as_secs_f64() {
            if self.has_reached(host, self.settings.timeout.as_secs_f64()).await && self.is_time_spent(host).await {
                self.signals.note(LoopEvent::Stop(StopCause::TimeLimit));
            }
        } else if self.reader.no_shell.is_some() || lingers {
            return false;
        } else if !is_open || now - self.checked_at >= SECONDS_BETWEEN_CHECKS {
            self.checked_at = now;
            if self.is_in_tool(host.own_processes()).await {
                self.active_at = now;
            }
            if self.output.is_running().await == Some(false) {
                return false;
            }
            let has_asked = self.last_request.0 > self.requests_before;
            let limit = self.settings.silence_timeout.max(if has_asked { Duration::ZERO } else { TIME_TO_START });
            if now - self.active_at >= limit.as_secs_f64()
                && self.has_reached(host, self.active_at + limit.as_secs_f64()).await
            {
                self.signals.note(LoopEvent::Stop(StopCause::Silence));
            }
        }
        true
    }

    /// Whether a tool is at work, which takes a process besides the CLI.
    async fn is_in_tool(&mut self, own_processes: u32) -> bool {
        self.reader.open_tools > 0
            && self.container.process_stats(self.user).await.is_some_and(|stats| stats.running >= 2 + own_processes)
    }

    /// Asks the program to end, and then kills it.
    async fn stop(&mut self, host: &mut impl SegmentHost, force_cancel: &CancellationToken) {
        self.gateway.close(CloseReason::Stopping);
        let deserves_grace = match &self.signals.stop_cause {
            None | Some(StopCause::DiskLimit | StopCause::ContainerLost) => false,
            // If it woke, it could act on a response that came after its time.
            Some(_) if self.is_suspended => false,
            // Only its death keeps a CLI that bypasses the gateway from taking another turn.
            Some(StopCause::Held(CloseReason::TurnsSpent)) => self.direct.is_none(),
            Some(_) => true,
        };
        if deserves_grace && !force_cancel.is_cancelled() {
            // On SIGINT a CLI prints its result, and leaves its conversation fit to resume.
            let signal = if self.signals.is_command { Signal::SIGTERM } else { Signal::SIGINT };
            match self.keeps_processes {
                true => self.container.signal_programs(self.user, signal).await,
                false => self.container.signal(self.user, signal).await,
            }
            force_cancel.run_until_cancelled(self.read_rest(host)).await;
        }
        force_cancel.run_until_cancelled(host.before_kill()).await;
        let stats = self.container.process_stats(self.user).await;
        if stats.is_none() && self.container.has_ended() {
            self.signals.ran_out_of_memory = self.container.ended_for_memory().await;
            self.signals.note(LoopEvent::Stop(StopCause::ContainerLost));
        }
        match stats {
            Some(stats) if !stats.may_have_process || self.kill().await => {
                self.read_rest(host).await;
                self.signals.return_code = self.output.exit_code().await;
                self.signals.ran_out_of_memory =
                    stats.oom_kills > self.oom_kills_before && self.signals.return_code == Some(KILLED);
                // An engine that has gone meanwhile gives no exit code, which must not pass for a crash.
                if self.signals.return_code.is_none() && self.container.is_lost().await && self.container.has_ended() {
                    self.signals.note(LoopEvent::Stop(StopCause::ContainerLost));
                }
            }
            _ => {
                if self.container.has_ended() {
                    self.signals.note(LoopEvent::Stop(StopCause::ContainerLost));
                }
                host.discard_container(self.container).await;
                self.read_rest(host).await;
            }
        }
    }

    /// Kills the program and, unless they are to be kept, all processes of its user. Returns whether it is surely gone.
    async fn kill(&mut self) -> bool {
        if self.keeps_processes && self.signals.stop_cause != Some(StopCause::DiskLimit) {
            if self.output.is_running().await != Some(false) {
                self.container.signal_programs(self.user, Signal::SIGKILL).await;
            }
            if self.is_suspended {
                self.container.signal(self.user, Signal::SIGCONT).await;
            }
            if self.output.exit_code().await.is_some() {
                return true;
            }
        }
        self.container.kill_all(self.user).await
    }

    async fn read_rest(&mut self, host: &mut impl SegmentHost) {
        let deadline = Instant::now() + GRACE;
        while Instant::now() < deadline
            && let Ok(Some(chunk)) = timeout_at(deadline, self.output.next()).await
        {
            self.read(host, chunk);
        }
    }
}
