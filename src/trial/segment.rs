//! One start of the agent's program, until it and all its processes are gone.

use std::sync::Arc;
use std::time::Duration;

use nix::sys::signal::Signal;
use tokio_util::task::AbortOnDropHandle;

use super::audit::Audit;
use super::clock::Clock;
use super::ending::{ExitSignals, SessionExit, StopCause};
use super::harbor::{self, HarborContainer};
use super::launch::{pass, pointer_to_brief, prepare};
use super::pause;
use super::stage::{LoopEvent, TrialSupervisor};
use super::transcript::Transcript;
use crate::agent::Direct;
use crate::config::TrialConfig;
use crate::domain::{Error, EventKind, Fault, FaultKind, Origin, Result, SegmentEnd};
use crate::gateway::CloseReason;
use crate::runtime::timing_lock::SharedLoadLock;
use crate::runtime::{Container, ExecOutput};

/// How long a program has to end by itself, once asked to.
const GRACE: Duration = Duration::from_secs(3);
/// A child that keeps the output open would otherwise hide the program's end.
const SECONDS_BETWEEN_CHECKS: f64 = 2.0;
/// A CLI that is slow to start on a busy machine has not hung, however short the limit on silence.
const TIME_TO_START: Duration = Duration::from_secs(60);
/// The kernel starts no program with an argument of 128 KiB.
const MAX_ARGUMENT_BYTES: usize = 120 << 10;
const KILLED: i64 = 137;

struct Segment<'a, 'b> {
    stage: &'a mut TrialSupervisor<'b>,
    plan: &'a TrialConfig,
    container: Arc<Container>,
    transcript: Transcript,
    evidence: ExitSignals,
    /// By the agent's clock.
    active_at: f64,
    checked_at: f64,
    /// The count of requests, and when it was reached.
    asked: (u64, f64),
    requests_before: u64,
}

/// `afresh` begins a new conversation even if there is one.
pub async fn run(stage: &mut TrialSupervisor<'_>, plan: &TrialConfig, afresh: bool) -> Result<SessionExit> {
    let Some(busy) = stage.context.cancel.run_until_cancelled(SharedLoadLock::when_allowed()).await else {
        return Ok(SessionExit::Interrupted);
    };
    let container = stage.container().await?;
    let places = stage.room.map_or_else(|| container.places(), HarborContainer::places);
    let (mut program, mut prompt) = prepare(stage, plan, &places, afresh)?;
    let is_argument = plan.model.as_ref().is_some_and(|model| model.cli.takes_prompt_as_argument());
    if is_argument {
        if prompt.len() > MAX_ARGUMENT_BYTES || prompt.contains('\0') {
            prompt = pointer_to_brief(stage)?;
        }
        program.argv.push(prompt.clone());
    }
    let home_within = stage.room.zip(plan.model.as_ref().map(|model| model.cli.home()));
    if let Some((room, home)) = home_within {
        harbor::home::send(room, &container, home, &stage.mounts.home).await?;
    }
    let mut transcript = Transcript::new(stage.recorder, plan.model.as_ref())?;
    transcript.audit = Audit::new(&plan.task, &places);
    let kills_before = container.census(stage.user).await.map_or(0, |census| census.oom_kills);
    stage.lender.lend().await?;
    let (mut input, mut output) = container.exec(stage.user, &["launch"]).await?;

    let mut orders = Vec::new();
    program.encode(&mut orders, 0);
    if !is_argument {
        orders.extend(prompt.bytes());
    }
    plan.model.iter().filter_map(|model| pass(stage, plan, model)).for_each(|pass| stage.gateway.admit(pass));
    stage.bench.vendor_user.send_replace(Some(stage.user.uid));
    let segment = stage.recorder.state().tally.segments + 1;
    stage.recorder.emit(EventKind::SegmentStarted { segment, prompt });
    stage.recorder.clock.start();
    // A command may never read its input.
    let _sending = AbortOnDropHandle::new(tokio::spawn(async move {
        input.send(&orders).await;
        input.close().await;
    }));

    let now = stage.recorder.clock.seconds();
    let requests_before = stage.recorder.state().tally.requests;
    let asked = (requests_before, now);
    let evidence = ExitSignals { is_command: plan.model.is_none(), ..ExitSignals::default() };
    let mut segment = Segment {
        stage,
        plan,
        container,
        transcript,
        evidence,
        active_at: now,
        checked_at: now,
        asked,
        requests_before,
    };
    segment.follow(&mut output, Some(busy)).await;
    segment.stage.recorder.clock.stop();
    segment.stop(&mut output, kills_before).await;
    segment.stage.bench.vendor_user.send_replace(None);
    segment.take_back_mounts().await;
    if let Some((room, home)) = home_within {
        harbor::home::fetch(room, &segment.container, home, &segment.stage.mounts.home).await;
    }
    Ok(segment.conclude())
}

impl Segment<'_, '_> {
    fn direct(&self) -> Option<&'static Direct> {
        self.plan.model.as_ref()?.cli.route().direct()
    }

    /// Until the program ends, or there is a reason to stop it.
    async fn follow(&mut self, output: &mut ExecOutput, mut busy: Option<SharedLoadLock>) {
        let mut is_open = true;
        while self.evidence.cut.is_none() {
            tokio::select! {
                biased;
                news = self.stage.next() => {
                    let is_tick = matches!(news, Ok(LoopEvent::Tick));
                    self.refund_failed_request(&news);
                    self.transcript.keep_pace(self.stage.recorder);
                    self.weigh(news);
                    if is_tick && !self.goes_on(output, is_open).await {
                        return;
                    }
                    if is_tick && self.evidence.cut.is_none() {
                        pause::make_way(self.stage, &self.container, &mut busy).await;
                    }
                }
                chunk = output.next(), if is_open => match chunk {
                    Some(chunk) => {
                        self.active_at = self.stage.recorder.clock.seconds();
                        let taken = self.transcript.take(self.stage.recorder, chunk);
                        self.weigh_result(taken);
                        let turns = self.stage.recorder.state().tally.turns;
                        if self.transcript.has_spent(turns, self.plan.settings.max_turns) {
                            self.weigh(Ok(LoopEvent::Held(CloseReason::TurnsSpent)));
                        }
                    }
                    None if output.is_running().await != Some(true) => return,
                    None => is_open = false,
                },
            }
        }
    }

    /// Or a vendor that hangs would spend the agent's time, and its outage would end as a result.
    fn refund_failed_request(&mut self, news: &Result<LoopEvent>) {
        let recorder = &mut *self.stage.recorder;
        let requests = recorder.state().tally.requests;
        if requests > self.asked.0 {
            self.asked = (requests, recorder.clock.seconds());
        }
        if matches!(news, Ok(LoopEvent::Fault(Fault { kind: FaultKind::Transient, .. }))) {
            let then = self.asked.1;
            recorder.clock = Clock::stopped_at(then);
            recorder.clock.start();
            (self.active_at, self.checked_at) = (then, then);
        }
    }

    fn weigh(&mut self, news: Result<LoopEvent>) {
        let evidence = &mut self.evidence;
        let cut = match news {
            Ok(LoopEvent::Nothing | LoopEvent::Tick) => return,
            Ok(LoopEvent::Turn) => return evidence.standing_fault = None,
            Ok(LoopEvent::Fault(fault)) if matches!(fault.kind, FaultKind::Transient | FaultKind::Request) => {
                return evidence.standing_fault = Some(fault);
            }
            Ok(LoopEvent::Fault(fault)) => return evidence.fatal_fault = evidence.fatal_fault.take().or(Some(fault)),
            Ok(LoopEvent::Held(closure)) => StopCause::Held(closure),
            Ok(LoopEvent::Interrupted) => StopCause::Interrupted,
            Ok(LoopEvent::DiskLimit) => StopCause::DiskLimit,
            Ok(LoopEvent::ContainerLost) => StopCause::ContainerLost,
            // Even while the agent is being stopped, a scorer's failure must not be lost.
            Err(error) => return evidence.cut = Some(StopCause::Failure(error)),
        };
        evidence.cut.get_or_insert(cut);
    }

    fn weigh_result(&mut self, result: Result<()>) {
        let news = result.map(|()| LoopEvent::Nothing).or_else(|error| self.stage.blame_agent(error));
        self.weigh(news);
    }

    /// Checks the budgets that bind even when nothing happens. False if the program has ended.
    async fn goes_on(&mut self, output: &mut ExecOutput, is_open: bool) -> bool {
        let (now, settings) = (self.stage.recorder.clock.seconds(), &self.plan.settings);
        if self.stage.gateway.take_activity() || self.stage.is_scoring_for_agent() || self.evidence.is_command {
            self.active_at = now;
        }
        if now >= settings.timeout.as_secs_f64() {
            self.evidence.cut = Some(StopCause::TimeLimit);
        } else if self.transcript.no_shell.is_some() {
            return false;
        } else if self.direct().is_some()
            && self.transcript.outcome.is_some()
            && now - self.active_at >= GRACE.as_secs_f64()
        {
            // It has said its last word, and lingers.
            return false;
        } else if !is_open || now - self.checked_at >= SECONDS_BETWEEN_CHECKS {
            self.checked_at = now;
            if self.is_in_tool().await {
                self.active_at = now;
            }
            if output.is_running().await == Some(false) {
                return false;
            }
            let has_asked = self.asked.0 > self.requests_before;
            let limit = if has_asked { settings.silence_timeout } else { settings.silence_timeout.max(TIME_TO_START) };
            self.evidence.cut = (now - self.active_at >= limit.as_secs_f64()).then_some(StopCause::Silence);
        }
        true
    }

    /// A tool is at work only if something besides the CLI is.
    async fn is_in_tool(&mut self) -> bool {
        self.transcript.open_tools > 0
            && self.container.census(self.stage.user).await.is_some_and(|census| census.running >= 2)
    }

    /// Gently first, and then for certain.
    async fn stop(&mut self, output: &mut ExecOutput, kills_before: u32) {
        let (user, force_cancel) = (self.stage.user, self.stage.context.force_cancel.clone());
        self.stage.gateway.close();
        let is_gentle = !matches!(self.evidence.cut, None | Some(StopCause::DiskLimit | StopCause::ContainerLost));
        // Nothing but its death keeps such a CLI from taking another turn.
        let is_unheld = self.direct().is_some() && self.evidence.cut == Some(StopCause::Held(CloseReason::TurnsSpent));
        if is_gentle && !is_unheld && !force_cancel.is_cancelled() {
            // A CLI answers SIGINT with its last words, and keeps its conversation sound.
            self.container.signal(user, if self.evidence.is_command { Signal::SIGTERM } else { Signal::SIGINT }).await;
            force_cancel.run_until_cancelled(self.read_rest(output)).await;
        }
        let census = self.container.census(user).await;
        let is_clear = census.is_some_and(|census| !census.may_have_process)
            || (census.is_some() && self.container.kill_all(user).await);
        if census.is_none() && self.container.has_ended() {
            self.evidence.ran_out_of_memory = self.container.ended_for_memory().await;
            self.weigh(Ok(LoopEvent::ContainerLost));
        }
        if is_clear {
            self.read_rest(output).await;
            self.evidence.return_code = output.exit_code().await;
            let has_kills = census.is_some_and(|census| census.oom_kills > kills_before);
            self.evidence.ran_out_of_memory = has_kills && self.evidence.return_code == Some(KILLED);
        } else {
            self.stage.remove_container().await;
            self.read_rest(output).await;
        }
        self.stage.gateway.dismiss().await;
    }

    async fn take_back_mounts(&mut self) {
        match (self.stage.lender.take_back().await, self.evidence.cut.take()) {
            // Only now can all that the agent wrote be measured, so a full disk may turn out to be its doing.
            (Ok(true), Some(StopCause::Failure(error))) | (Err(error), _) => self.weigh_result(Err(error)),
            (Ok(_), cut) => self.evidence.cut = cut,
        }
    }

    async fn read_rest(&mut self, output: &mut ExecOutput) {
        let deadline = tokio::time::Instant::now() + GRACE;
        while let Ok(Some(chunk)) = tokio::time::timeout_at(deadline, output.next()).await {
            let taken = self.transcript.take(self.stage.recorder, chunk);
            self.weigh_result(taken);
            if tokio::time::Instant::now() >= deadline {
                break;
            }
        }
    }

    fn conclude(mut self) -> SessionExit {
        while let Some(news) = self.stage.arrived() {
            // That we closed the gate on a program which had already ended says nothing of why it did.
            if !matches!(news, Ok(LoopEvent::Held(_))) {
                self.weigh(news);
            }
        }
        if matches!(self.evidence.cut, None | Some(StopCause::DiskLimit)) && self.stage.disk.is_passed() {
            self.evidence.cut = Some(StopCause::DiskLimit);
            self.stage.make_room();
        }
        let finished = self.transcript.finish(self.stage.recorder).and_then(|()| self.stage.capture(Origin::Polled));
        self.weigh_result(finished);
        self.stage.abandon_tools();
        if let Some(audit) = &self.transcript.audit {
            audit.files(self.stage.recorder, &self.stage.mounts.workspace, self.plan.task.solution.seed.as_ref());
        }
        if let Some(complaint) = self.transcript.no_shell.take() {
            let error = Error::environment(format!("the CLI has no working shell in this image: {complaint}"));
            self.weigh(Err(error.with_mend("install bash in the image, or choose another with --base-image")));
        }

        let (direct, tally) = (self.direct(), &self.stage.recorder.state().tally);
        let mut evidence = ExitSignals {
            outcome: self.transcript.outcome,
            stderr_tail: self.transcript.stderr_tail,
            was_answered: tally.responses > 0,
            has_turn: tally.turns > 0,
            turns_are_spent: tally.turns >= self.plan.settings.max_turns,
            ..self.evidence
        };
        if let Some(fault) = direct.and_then(|direct| evidence.read_fault(direct)) {
            self.stage.recorder.emit(EventKind::Fault(fault.clone()));
            evidence.fatal_fault = Some(fault);
        }
        let ending = evidence.ending();
        let home = self.plan.model.as_ref().map(|model| model.cli.home());
        if let Some(home) = home.filter(|_| direct.is_some()) {
            // It may have stored a login, and a run directory is for sharing.
            let _ = self.stage.mounts.reset_home(home.configuration, home.is_session_file);
        }
        let end = SegmentEnd {
            return_code: evidence.return_code,
            crashed: matches!(ending, SessionExit::Crash(_)) && self.stage.recorder.state().has_worked(),
            evidence: ending.to_string(),
            stderr_tail: evidence.stderr_tail,
            session_files: home
                .map(|home| self.stage.mounts.session_files(home.configuration, home.is_session_file))
                .unwrap_or_default(),
        };
        self.stage.recorder.emit(EventKind::SegmentEnded(Box::new(end)));
        ending
    }
}
