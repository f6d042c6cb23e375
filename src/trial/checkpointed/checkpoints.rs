//! Stores versions, and has them scored one at a time. Capture never waits for scoring.

#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::oneshot;
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use crate::container::Container;
use crate::domain::{Context, EventKind, Flag, Isolation, Origin, Protection, Result, Verdict, Version, text};
use crate::record::State;
use crate::runtime::User;
use crate::scorer::{Scoring, ScoringService};
use crate::trial::recorder::{Purpose, Recorder};

const MAX_QUEUED_SAVES: usize = 8;
/// Requested versions are scored even after the agent's time is up, so their queue is bounded too.
const MAX_QUEUED_REQUESTS: usize = 64;
/// The state keeps every checkpoint in memory. Past this many, a version is stored only if it is requested or the last.
const MAX_POLLED_CHECKPOINT: u32 = 10_000;
const MAX_RECORDED_REJECTIONS: u32 = 200;
/// This pause lets a verdict reach the agent first, and lets an agent end that has had its last one.
const PAUSE_BEFORE_PREWARM: Duration = Duration::from_millis(40);

/// Where the agent gets its verdict, or the reason why it gets none.
pub struct Reply {
    pub sender: oneshot::Sender<Result<Verdict, String>>,
    /// The protected files that this request had changed. The version, and so its stored verdict, knows nothing of them.
    pub dropped: Vec<String>,
}

pub struct Checkpoints {
    scorer: ScoringService,
    /// The checkpoints that must be scored. They go first, and none is dropped.
    required: VecDeque<u32>,
    /// The checkpoints that the agent only saved. The oldest is dropped when there are too many.
    saved: VecDeque<u32>,
    /// The requests that wait for a checkpoint's verdict.
    replies: Vec<(u32, Reply)>,
    running: Option<(u32, AbortOnDropHandle<Result<Scoring>>)>,
    /// The task that starts the next scoring's processes. Each scoring uses them up.
    prewarming: Option<AbortOnDropHandle<()>>,
    needs_prewarm: bool,
    last_rejection: Option<String>,
    rejections: u32,
}

impl Checkpoints {
    pub fn new(scorer: ScoringService) -> Self {
        Self {
            scorer,
            required: VecDeque::new(),
            saved: VecDeque::new(),
            replies: Vec::new(),
            running: None,
            prewarming: None,
            needs_prewarm: true,
            last_rejection: None,
            rejections: 0,
        }
    }

    /// Queues what an earlier runner, or a failed write, left unscored.
    pub fn queue_unscored(&mut self, recorder: &Recorder) {
        for (number, stored) in &recorder.state().checkpoints {
            if stored.verdict.is_none() && !stored.skipped {
                self.require(*number);
            }
        }
    }

    /// Takes what was found at the solution's path: a version, or the reason why it is none.
    pub fn offer(&mut self, recorder: &mut Recorder, found: Result<Version, String>, origin: Origin) -> Result<()> {
        let found = match origin == Origin::Polled && recorder.state().next_checkpoint() > MAX_POLLED_CHECKPOINT {
            true => Err(format!("after {MAX_POLLED_CHECKPOINT} versions, only requested ones and the last are kept")),
            false => found,
        };
        let version = match found {
            Ok(version) if version.is_blank() && origin != Origin::Seed => return Ok(()),
            Ok(version) => version,
            Err(reason) => {
                self.reject(recorder, reason);
                return Ok(());
            }
        };
        self.last_rejection = None;
        let (number, is_new) = Self::store(recorder, &version, origin)?;
        match origin {
            _ if is_scored(recorder, number) => {}
            Origin::Polled if !is_new => {}
            Origin::Polled if recorder.state().start.settings.max_evaluations.is_some() => {
                recorder.emit(EventKind::Skipped { checkpoint: number });
            }
            Origin::Polled => self.saved.push_back(number),
            _ => self.require(number),
        }
        if self.saved.len() > MAX_QUEUED_SAVES
            && let Some(checkpoint) = self.saved.pop_front()
        {
            recorder.emit(EventKind::Skipped { checkpoint });
        }
        Ok(())
    }

    /// Stores a version that was written before the plan, as invalid and without scoring it.
    pub fn disqualify(&mut self, recorder: &mut Recorder, version: &Version, origin: Origin) -> Result<()> {
        if version.is_blank() || recorder.state().next_checkpoint() > MAX_POLLED_CHECKPOINT {
            return Ok(());
        }
        let (checkpoint, true) = Self::store(recorder, version, origin)? else { return Ok(()) };
        let reason =
            "This version was written before the plan, so it can never count. Change it once PLAN.md is there.";
        let scoring = Scoring::of(Verdict::invalid(reason, 0.0, Isolation::Sealed), Vec::new());
        recorder.record_scoring(Purpose::Checkpoint(checkpoint), &scoring)?;
        recorder.flag(Flag::BeforePlan, format!("checkpoint {checkpoint} was written before the plan"));
        Ok(())
    }

    /// Refuses a request for a verdict, and records why.
    pub fn refuse(&mut self, recorder: &mut Recorder, reply: Reply, reason: &str) {
        answer(reply, Err(reason.into()));
        self.reject(recorder, reason.into());
    }

    /// Takes the agent's request for a verdict on `version`. It is answered at once if the verdict is known.
    pub fn request(&mut self, recorder: &mut Recorder, version: Result<Version, String>, reply: Reply) -> Result<()> {
        // A repository's seed is the empty patch.
        let is_blank = |version: &Version| version.is_blank() && recorder.state().start.task.base.is_none();
        let version = match version
            .and_then(|version| if is_blank(&version) { Err("it is blank".into()) } else { Ok(version) })
        {
            Ok(version) => version,
            Err(reason) => {
                answer(reply, Ok(Verdict::invalid(format!("This is no solution: {reason}."), 0.0, Isolation::Sealed)));
                self.reject(recorder, reason);
                return Ok(());
            }
        };
        let state = recorder.state();
        let is_free = state
            .number_of(&version.sha256())
            .is_some_and(|number| number == 0 || state.checkpoints.get(&number).is_some_and(|stored| stored.requested));
        self.replies.retain(|(_, reply)| !reply.sender.is_closed());
        let refusal = match state.start.settings.max_evaluations {
            Some(most) if !is_free && state.tally.evaluations >= most => Some(format!(
                "the budget of {} is spent; the version that you leave in place is still scored at the end",
                text::count(most, "evaluation")
            )),
            _ => (self.required.len().max(self.replies.len()) >= MAX_QUEUED_REQUESTS)
                .then(|| "too many versions are waiting; ask again later".into()),
        };
        if let Some(refusal) = refusal {
            answer(reply, Err(refusal));
            return Ok(());
        }
        let (checkpoint, _) = Self::store(recorder, &version, Origin::Requested)?;
        // A first request for the seed is recorded too, since it shows that the agent has begun to work.
        if !recorder.state().checkpoints.get(&checkpoint).is_some_and(|stored| stored.requested) {
            recorder.emit(EventKind::Requested { checkpoint });
        }
        if is_scored(recorder, checkpoint) {
            answer(
                reply,
                recorder.journal.solutions().load_verdict(checkpoint).ok_or("its stored verdict is gone".into()),
            );
        } else {
            self.require(checkpoint);
            self.replies.push((checkpoint, reply));
        }
        Ok(())
    }

    /// Starts the next scoring, unless one is running.
    pub fn start_next(&mut self, recorder: &Recorder, container: Option<&Arc<Container>>, agent: User) -> Result<()> {
        if self.running.is_some() {
            return Ok(());
        }
        let Some(number) = self.take_next() else { return Ok(()) };
        let version = recorder.journal.load_checkpoint(number)?;
        let (scorer, container) = (self.scorer.clone(), container.cloned());
        let score = async move {
            let scoring = scorer.score(container.as_deref().map(|container| (container, agent)), &version).await?;
            if number == 0 { scorer.check_seed(scoring) } else { Ok(scoring) }
        };
        let task = tokio::spawn(score.instrument(tracing::debug_span!("checkpoint", number)));
        self.running = Some((number, AbortOnDropHandle::new(task)));
        self.needs_prewarm = true;
        Ok(())
    }

    /// Starts the next scoring's processes if nothing is queued, since the agent may write another version.
    pub fn prewarm(&mut self, container: &Arc<Container>) {
        if !self.is_idle() || !std::mem::take(&mut self.needs_prewarm) {
            return;
        }
        let (scorer, container, earlier) = (self.scorer.clone(), container.clone(), self.prewarming.take());
        let prewarm = async move {
            // The earlier task must end by itself, since aborting it would leave processes that nobody ends.
            if let Some(earlier) = earlier {
                if let Err(error) = earlier.await {
                    tracing::debug!(%error, "prewarming was cut short");
                }
                tokio::time::sleep(PAUSE_BEFORE_PREWARM).await;
            }
            scorer.prewarm(&container).await;
        };
        self.prewarming = Some(AbortOnDropHandle::new(tokio::spawn(prewarm.in_current_span())));
    }

    /// Waits for the running scoring, or for ever if there is none. Pass the result to [`Checkpoints::record`].
    pub async fn scored(&mut self) -> Result<(u32, Scoring)> {
        let Some((number, scoring)) = &mut self.running else { return std::future::pending().await };
        let (number, scoring) = (*number, scoring.await);
        self.running = None;
        Ok((number, scoring.or_environment(|| "a scoring was cut short")??))
    }

    /// Records a checkpoint's scoring, and answers the requests that wait for it.
    pub fn record(&mut self, recorder: &mut Recorder, checkpoint: u32, scoring: &Scoring) -> Result<()> {
        recorder.clock.refund(scoring.pause);
        recorder.record_scoring(Purpose::Checkpoint(checkpoint), scoring)?;
        // The agent sees no number that is not on the disk.
        recorder.check()?;
        for (_, reply) in self.replies.extract_if(.., |(asked, _)| *asked == checkpoint) {
            answer(reply, Ok(scoring.verdict.clone()));
        }
        Ok(())
    }

    pub fn is_idle(&self) -> bool {
        self.running.is_none() && self.required.is_empty() && self.saved.is_empty()
    }

    /// Whether the agent is waiting for a verdict.
    pub fn is_awaited(&self) -> bool {
        self.replies.iter().any(|(_, reply)| !reply.sender.is_closed())
    }

    fn take_next(&mut self) -> Option<u32> {
        self.required.pop_front().or_else(|| self.saved.pop_front())
    }

    /// Stores a version unless it is known. Returns its number, and whether it is new.
    fn store(recorder: &mut Recorder, version: &Version, origin: Origin) -> Result<(u32, bool)> {
        let sha256 = version.sha256();
        if let Some(number) = recorder.state().number_of(&sha256) {
            return Ok((number, false));
        }
        let checkpoint = if origin == Origin::Seed { 0 } else { recorder.state().next_checkpoint() };
        recorder.record_version(checkpoint, version, sha256, origin)?;
        Ok((checkpoint, true))
    }

    fn require(&mut self, number: u32) {
        self.saved.retain(|saved| *saved != number);
        if !self.required.contains(&number) && self.running.as_ref().is_none_or(|(running, _)| *running != number) {
            self.required.push_back(number);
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

/// Whether `verdict` came from the plan gate of the run in `state`. Only the gate's verdicts take no time.
pub fn is_disqualification(state: &State, verdict: &Verdict) -> bool {
    state.flags.contains_key(&Flag::BeforePlan) && !verdict.valid && verdict.seconds == 0.0
}

fn is_scored(recorder: &Recorder, number: u32) -> bool {
    recorder.state().checkpoints.get(&number).is_some_and(|checkpoint| checkpoint.verdict.is_some())
}

fn answer(reply: Reply, verdict: Result<Verdict, String>) {
    // An agent that has stopped waiting needs no answer.
    let _ = reply.sender.send(verdict.map(|verdict| Protection::tell(verdict, &reply.dropped)));
}
