//! Stores versions, and has them scored one at a time. Capture never waits for scoring.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::oneshot;
use tokio_util::task::AbortOnDropHandle;

use super::recorder::Recorder;
use crate::domain::{Context, EventKind, Flag, Isolation, Origin, Result, Verdict, Version};
use crate::gateway::Evaluation;
use crate::runtime::Container;
use crate::scorer::{Scoring, ScoringService};

const MAX_POLLED_WAITING: usize = 8;
/// What waits is scored even after the agent's time is up, so it is bounded.
const MAX_REQUESTS_WAITING: usize = 64;
/// Each stays in memory. Past this many, a version is stored only if it is requested, or the last.
const MAX_POLLED_CHECKPOINT: u32 = 10_000;
const MAX_RECORDED_REJECTIONS: u32 = 200;

/// Lets a verdict reach the agent first, and an agent that has its last one end.
const PAUSE_BEFORE_STANDBY: Duration = Duration::from_millis(40);

type Reply = oneshot::Sender<Result<Verdict, String>>;

pub struct Checkpoints {
    judge: ScoringService,
    numbers: HashMap<String, u32>,
    /// Scored first, and never dropped.
    wanted: VecDeque<u32>,
    polled: VecDeque<u32>,
    askers: Vec<(u32, Reply)>,
    running: Option<(u32, AbortOnDropHandle<Result<Scoring>>)>,
    /// Starts the processes of the next scoring. Each scoring uses them up.
    standby: Option<AbortOnDropHandle<()>>,
    is_standby_due: bool,
    last_rejection: Option<String>,
    rejections: u32,
}

impl Checkpoints {
    pub fn new(judge: ScoringService, recorder: &Recorder) -> Self {
        let stored = recorder.state().checkpoints.iter();
        let numbers = stored.map(|(number, checkpoint)| (checkpoint.sha256.clone(), *number)).collect();
        let (wanted, polled, askers, running, standby, last_rejection) = Default::default();
        Self {
            judge,
            numbers,
            wanted,
            polled,
            askers,
            running,
            standby,
            is_standby_due: true,
            last_rejection,
            rejections: 0,
        }
    }

    /// Queues what an earlier runner, or a failed write, left unscored.
    pub fn queue_unscored(&mut self, recorder: &Recorder) {
        let unscored =
            recorder.state().checkpoints.iter().filter(|(_, stored)| stored.verdict.is_none() && !stored.skipped);
        unscored.for_each(|(number, _)| self.want(*number));
    }

    /// Takes what was found at the solution's path. An error says why it is no solution.
    pub fn offer(&mut self, recorder: &mut Recorder, found: Result<Version, String>, origin: Origin) -> Result<()> {
        let is_full = origin == Origin::Polled && recorder.state().next_checkpoint() > MAX_POLLED_CHECKPOINT;
        let version = match found {
            _ if is_full => {
                let reason =
                    format!("after {MAX_POLLED_CHECKPOINT} versions, only requested ones and the last are kept");
                self.reject(recorder, reason);
                return Ok(());
            }
            Ok(version) if version.is_blank() && origin != Origin::Seed => return Ok(()),
            Ok(version) => version,
            Err(reason) => {
                self.reject(recorder, reason);
                return Ok(());
            }
        };
        self.last_rejection = None;
        let (number, is_new) = self.capture(recorder, &version, origin)?;
        match origin {
            _ if is_scored(recorder, number) => {}
            Origin::Polled if !is_new => {}
            Origin::Polled if recorder.state().start.settings.max_evaluations.is_some() => {
                recorder.emit(EventKind::Skipped { checkpoint: number });
            }
            Origin::Polled => self.polled.push_back(number),
            _ => self.want(number),
        }
        if self.polled.len() > MAX_POLLED_WAITING {
            self.polled.pop_front().into_iter().for_each(|checkpoint| recorder.emit(EventKind::Skipped { checkpoint }));
        }
        Ok(())
    }

    /// Stores a version that was left before the plan, as invalid.
    pub fn offer_unplanned(&mut self, recorder: &mut Recorder, version: &Version, origin: Origin) -> Result<()> {
        if version.is_blank() || recorder.state().next_checkpoint() > MAX_POLLED_CHECKPOINT {
            return Ok(());
        }
        let (checkpoint, true) = self.capture(recorder, version, origin)? else { return Ok(()) };
        let reason =
            "This version was written before the plan, so it can never count. Change it once PLAN.md is there.";
        let verdict = Verdict::invalid(reason, 0.0, Isolation::Sealed);
        recorder.journal.solutions().store_verdict(checkpoint, &verdict, &[])?;
        recorder.emit(EventKind::Scored { checkpoint, verdict });
        recorder.flag(Flag::BeforePlan, format!("checkpoint {checkpoint} was written before the plan"));
        Ok(())
    }

    pub fn refuse(&mut self, recorder: &mut Recorder, evaluation: Evaluation, reason: &str) {
        let _ = evaluation.reply.send(Err(reason.into()));
        self.reject(recorder, reason.into());
    }

    pub fn request(
        &mut self,
        recorder: &mut Recorder,
        Evaluation { version, reply, turn: _turn }: Evaluation,
    ) -> Result<()> {
        let version = match version
            .and_then(|version| if version.is_blank() { Err("it is blank".into()) } else { Ok(version) })
        {
            Ok(version) => version,
            Err(reason) => {
                let _ =
                    reply.send(Ok(Verdict::invalid(format!("This is no solution: {reason}."), 0.0, Isolation::Sealed)));
                self.reject(recorder, reason);
                return Ok(());
            }
        };
        let state = recorder.state();
        let known = self.numbers.get(&version.sha256());
        let is_free = known
            .is_some_and(|number| *number == 0 || state.checkpoints.get(number).is_some_and(|stored| stored.requested));
        self.askers.retain(|(_, reply)| !reply.is_closed());
        let refusal = match state.start.settings.max_evaluations {
            Some(most) if !is_free && state.tally.evaluations >= most => Some(format!(
                "all {most} evaluation(s) are spent; the version that you leave in place is still scored at the end"
            )),
            _ => (self.wanted.len().max(self.askers.len()) >= MAX_REQUESTS_WAITING)
                .then(|| "too many versions are waiting; ask again later".into()),
        };
        if let Some(refusal) = refusal {
            let _ = reply.send(Err(refusal));
            return Ok(());
        }
        let (checkpoint, _) = self.capture(recorder, &version, Origin::Requested)?;
        if !is_free {
            recorder.emit(EventKind::Requested { checkpoint });
        }
        if is_scored(recorder, checkpoint) {
            let _ = reply
                .send(recorder.journal.solutions().load_verdict(checkpoint).ok_or("its stored verdict is gone".into()));
        } else {
            self.want(checkpoint);
            self.askers.push((checkpoint, reply));
        }
        Ok(())
    }

    /// Starts the next scoring, unless one is running.
    pub fn advance(&mut self, recorder: &Recorder, container: Option<&Arc<Container>>) -> Result<()> {
        if self.running.is_some() {
            return Ok(());
        }
        let Some(number) = self.wanted.pop_front().or_else(|| self.polled.pop_front()) else { return Ok(()) };
        let version = recorder.journal.load_checkpoint(number)?;
        let (judge, container) = (self.judge.clone(), container.cloned());
        let scoring = tokio::spawn(async move {
            let scoring = judge.score(container.as_deref(), &version).await?;
            if number == 0 { ScoringService::vouch_for_seed(scoring) } else { Ok(scoring) }
        });
        (self.running, self.is_standby_due) = (Some((number, AbortOnDropHandle::new(scoring))), true);
        Ok(())
    }

    /// For while the agent may yet write another version.
    pub fn expect_more(&mut self, container: &Arc<Container>) {
        if !self.is_idle() || !std::mem::take(&mut self.is_standby_due) {
            return;
        }
        let (judge, container, earlier) = (self.judge.clone(), container.clone(), self.standby.take());
        self.standby = Some(AbortOnDropHandle::new(tokio::spawn(async move {
            // Cut short, it would leave processes that nobody ends.
            if let Some(earlier) = earlier {
                let _ = earlier.await;
                tokio::time::sleep(PAUSE_BEFORE_STANDBY).await;
            }
            judge.prewarm(&container).await;
        })));
    }

    /// Never completes while no scoring runs. Pass what it gives to [`Checkpoints::record`].
    pub async fn scored(&mut self) -> Result<(u32, Scoring)> {
        let Some((number, scoring)) = &mut self.running else { return std::future::pending().await };
        let (number, scoring) = (*number, scoring.await);
        self.running = None;
        Ok((number, scoring.or_environment(|| "a scoring was cut short")??))
    }

    pub fn record(&mut self, recorder: &mut Recorder, checkpoint: u32, scoring: Scoring) -> Result<()> {
        let Scoring { verdict, log, repeated, .. } = scoring;
        if let Some(reason) = repeated {
            recorder.emit(EventKind::ScoringRepeated { checkpoint, reason });
        }
        recorder.journal.solutions().store_verdict(checkpoint, &verdict, &log)?;
        recorder.emit(EventKind::Scored { checkpoint, verdict: verdict.clone() });
        // The agent sees no number that is not on the disk.
        recorder.check()?;
        recorder.flag_if_shared(checkpoint, &verdict);
        for (_, reply) in self.askers.extract_if(.., |(asked, _)| *asked == checkpoint) {
            let _ = reply.send(Ok(verdict.clone()));
        }
        Ok(())
    }

    pub fn is_idle(&self) -> bool {
        self.running.is_none() && self.wanted.is_empty() && self.polled.is_empty()
    }

    /// Whether the agent is waiting for a verdict.
    pub fn is_awaited(&self) -> bool {
        self.askers.iter().any(|(_, reply)| !reply.is_closed())
    }

    /// The version's number, and whether it is new.
    fn capture(&mut self, recorder: &mut Recorder, version: &Version, origin: Origin) -> Result<(u32, bool)> {
        let sha256 = version.sha256();
        if let Some(number) = self.numbers.get(&sha256) {
            return Ok((*number, false));
        }
        let checkpoint = if origin == Origin::Seed { 0 } else { recorder.state().next_checkpoint() };
        recorder.journal.solutions().store(checkpoint, version)?;
        self.numbers.insert(sha256.clone(), checkpoint);
        recorder.emit(EventKind::Captured { checkpoint, sha256, bytes: version.size(), origin });
        Ok((checkpoint, true))
    }

    fn want(&mut self, number: u32) {
        self.polled.retain(|polled| *polled != number);
        if !self.wanted.contains(&number) && self.running.as_ref().is_none_or(|(running, _)| *running != number) {
            self.wanted.push_back(number);
        }
    }

    fn reject(&mut self, recorder: &mut Recorder, reason: String) {
        if self.last_rejection.as_ref() != Some(&reason) && self.rejections < MAX_RECORDED_REJECTIONS {
            self.rejections += 1;
            self.last_rejection = Some(reason.clone());
            recorder.emit(EventKind::Rejected { reason });
        }
    }
}

fn is_scored(recorder: &Recorder, number: u32) -> bool {
    recorder.state().checkpoints.get(&number).is_some_and(|checkpoint| checkpoint.verdict.is_some())
}
