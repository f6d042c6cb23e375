//! The loop that owns a team's record. It starts the members, copies what they have had scored, and confirms the best.

use std::collections::BTreeMap;
use std::sync::Arc;

use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::MissedTickBehavior;

use super::folder::TeamFolder;
use super::member::{self, Report};
use crate::config::TrialConfig;
use crate::domain::{Context, End, Error, EventKind, Failure, Flag, Origin, Result, Status, StopReason, Verdict};
use crate::environment::{RunContext, TaskEnvironment, TeamLink};
use crate::record::{Solutions, Summary, notes, read_state_if_started};
use crate::runner::{Clock, TICK};
use crate::scorer::Scoring;
use crate::trial::{self, Purpose, Recorder, StopRules};

/// Of its members' reasons to stop, a team has the first in this list.
const STOP_REASONS: [StopReason; 5] =
    [StopReason::TimeLimit, StopReason::CostLimit, StopReason::TurnLimit, StopReason::NoProgress, StopReason::Finished];

struct Coordinator<'a> {
    recorder: &'a mut Recorder,
    /// The context that the members share. Cancelling it stops them, and not the team's caller.
    context: RunContext,
    link: Arc<TeamLink>,
    folder: TeamFolder,
    rules: StopRules,
}

#[tracing::instrument(name = "trial", skip_all, fields(run_dir = %recorder.journal.dir().display()))]
pub async fn run(config: TrialConfig, mut recorder: Recorder, context: &RunContext) -> Result<Summary> {
    let end = Box::pin(run_phases(&config, &mut recorder, context)).await;
    trial::record_end(recorder, end, context)
}

async fn run_phases(config: &TrialConfig, recorder: &mut Recorder, context: &RunContext) -> Result<End, Failure> {
    recorder.flag_settings(config);
    trial::adopt_parent(recorder, &config.task, context)?;
    let prepare = Box::pin(trial::scoring_environment(&config.task, &config.settings.conditions, context));
    let environment = context.cancel.run_until_cancelled(prepare).await.ok_or_else(Failure::interrupted)??;
    if recorder.state().stop_reason.is_none() {
        if recorder.state().tally.segments == 0 && !context.is_seal_share_checked {
            let check = Box::pin(environment.scorer.check_seal_share(None));
            context.cancel.run_until_cancelled(check).await.ok_or_else(Failure::interrupted)??;
        }
        let mut coordinator = Coordinator::new(recorder, &environment, context)?;
        let endings = Box::pin(coordinator.run_members(config)).await?;
        if context.cancel.is_cancelled() {
            return Err(Failure::interrupted());
        }
        if recorder.state().pins.is_none() {
            recorder.emit(EventKind::ImagesReady(environment.images.pins().into()));
        }
        let stop_reason = conclude(recorder, endings)?;
        recorder.emit(EventKind::AgentStopped { stop_reason });
    }
    let end = context.cancel.run_until_cancelled(Box::pin(trial::confirm(recorder, &environment))).await;
    recorder.record_refused_egress(&environment);
    Ok(end.ok_or_else(Failure::interrupted)??)
}

impl<'a> Coordinator<'a> {
    fn new(recorder: &'a mut Recorder, environment: &TaskEnvironment, context: &RunContext) -> Result<Self> {
        let link = Arc::new(TeamLink::new(recorder.journal.dir().to_owned()));
        Ok(Self {
            folder: TeamFolder::create(&recorder.journal)?,
            rules: StopRules::new(environment.scorer.for_team()),
            context: RunContext {
                team: Some(link.clone()),
                is_seal_share_checked: true,
                cancel: context.cancel.child_token(),
                ..context.clone()
            },
            link,
            recorder,
        })
    }

    /// Runs every member to its end, and returns how each ended, by its number.
    async fn run_members(&mut self, config: &TrialConfig) -> Result<BTreeMap<u32, Result<Summary>>> {
        let dir = self.link.dir.clone();
        // A runner that died may not have copied all that its members had recorded.
        for number in 1..=config.members.len() as u32 {
            let stored = read_state_if_started(&notes::member_dir(&dir, number))?;
            stored.iter().flat_map(member::stored_reports).try_for_each(|report| self.take(number, report))?;
        }
        self.keep_up()?;
        let (sender, mut reports) = mpsc::unbounded_channel();
        let mut members = JoinSet::new();
        for (number, member) in (1..).zip(config.member_configs()) {
            let (dir, context) =
                (notes::member_dir(&dir, number), member::context(number, &self.context, sender.clone()));
            members.spawn(async move { (number, Box::pin(member::run(member, &dir, &context)).await) });
        }
        let mut endings = BTreeMap::new();
        let followed = self.follow(&mut members, &mut reports, &mut endings).await;
        // After a failure of the team's own, the members still stop in good order.
        self.context.cancel.cancel();
        while members.join_next().await.is_some() {}
        self.rules.close().await;
        followed.and_then(|()| self.keep_up()).map(|()| endings)
    }

    async fn follow(
        &mut self,
        members: &mut JoinSet<(u32, Result<Summary>)>,
        reports: &mut mpsc::UnboundedReceiver<(u32, Report)>,
        endings: &mut BTreeMap<u32, Result<Summary>>,
    ) -> Result<()> {
        let mut ticks = tokio::time::interval(TICK);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            self.rules.advance(self.recorder, None)?;
            if let Some(stop_reason) = self.recorder.state().search.decision {
                self.link.decision.get_or_init(|| stop_reason);
            }
            if members.is_empty() && reports.is_empty() && (self.rules.is_idle() || self.context.cancel.is_cancelled())
            {
                return Ok(());
            }
            tokio::select! {
                biased;
                _ = ticks.tick() => self.keep_up()?,
                Some((number, report)) = reports.recv() => self.take(number, report)?,
                measurement = self.rules.measured() => StopRules::record(self.recorder, measurement?)?,
                Some(ended) = members.join_next() => {
                    let (number, ending) = ended.or_environment(|| "a member's trial was cut short")?;
                    // The scorer is the same for all.
                    if ending.as_ref().is_ok_and(|summary| summary.status == Status::ScorerFailed) {
                        self.context.cancel.cancel();
                    }
                    endings.insert(number, ending);
                }
            }
        }
    }

    /// Records new hints, and brings `/team` up to date.
    fn keep_up(&mut self) -> Result<()> {
        trial::record_new_hints(self.recorder, &self.context);
        self.folder.refresh(&self.recorder.journal)?;
        self.recorder.check()
    }

    fn take(&mut self, member: u32, report: Report) -> Result<()> {
        match report {
            Report::Scored { checkpoint, sha256, verdict } => return self.adopt(member, checkpoint, sha256, verdict),
            Report::Progress(progress) => {
                let seconds = self.recorder.state().agent_seconds.max(progress.agent_seconds);
                self.recorder.clock = Clock::stopped_at(seconds);
                self.recorder.emit(EventKind::MemberProgress { progress: progress.into() });
            }
            Report::Event(EventKind::Flagged { flag, detail }) => {
                self.recorder.flag(flag, format!("member {member}: {detail}"));
            }
            // The team is recorded with one member's agent, so it takes that one's CLI.
            Report::Event(EventKind::ImagesReady(pins))
                if !self.is_lead(member) || self.recorder.state().pins.as_ref() == Some(&pins) => {}
            Report::Event(event) => self.recorder.emit(event),
        }
        Ok(())
    }

    fn is_lead(&self, member: u32) -> bool {
        let settings = &self.recorder.state().start.settings;
        settings.search.members.get(member as usize - 1).is_some_and(|own| own.agent == settings.agent)
    }

    /// Copies a member's checkpoint and its verdict, unless the team has that version scored.
    fn adopt(&mut self, member: u32, theirs: u32, sha256: String, verdict: Verdict) -> Result<()> {
        let state = self.recorder.state();
        let known = state.number_of(&sha256);
        if known.and_then(|number| state.checkpoints.get(&number)).is_some_and(|stored| stored.verdict.is_some()) {
            return Ok(());
        }
        let (dir, shape) = (notes::member_dir(&self.link.dir, member), state.start.task.shape.clone());
        let source = Solutions::new(&dir, &shape);
        let checkpoint = known.unwrap_or(if theirs == 0 { 0 } else { state.next_checkpoint() });
        let is_attempt = state.search.is_attempt(checkpoint);
        if known.is_none() {
            let origin = if theirs == 0 { Origin::Seed } else { Origin::Member };
            self.recorder.record_version(checkpoint, &source.load(theirs, &sha256)?, sha256, origin)?;
        }
        if is_attempt {
            self.recorder.emit(EventKind::Adopted { checkpoint, member });
        }
        // A state keeps only the start of the feedback, so the rest is read from the member's file.
        let feedback = source.load_verdict(theirs).map_or(verdict.feedback.clone(), |stored| stored.feedback);
        let scoring = Scoring::of(Verdict { feedback, ..verdict }, Vec::new());
        self.recorder.record_scoring(Purpose::Checkpoint(checkpoint), &scoring)
    }
}

/// Returns why the team stopped. A team that lost a member to the vendor or the machine has no result until it is
/// resumed, unless it has reached its target; a member that failed by itself is part of the result.
fn conclude(recorder: &mut Recorder, endings: BTreeMap<u32, Result<Summary>>) -> Result<StopReason, Failure> {
    let (mut reasons, mut failures) = (Vec::new(), Vec::new());
    for (number, ending) in endings {
        let about = format!("member {number}");
        match ending {
            Ok(summary) if summary.is_completed() => reasons.extend(summary.stop_reason),
            Ok(Summary { status, error, resume_at, .. }) => failures.push(Failure {
                status,
                error: Error::usage(error.unwrap_or_default()).about(about),
                resume_at: resume_at.and_then(|time| time.parse().ok()),
            }),
            Err(error) => failures.push(error.about(about).into()),
        }
    }
    // A member that was interrupted only shows that another's failure stopped the team.
    failures.sort_by_key(|failure| (failure.status == Status::AgentFailed, failure.status == Status::Interrupted));
    let decision = recorder.state().search.decision;
    if let Some(failure) = failures.into_iter().next() {
        let counts = failure.status == Status::AgentFailed && !reasons.is_empty();
        if !counts && decision != Some(StopReason::TargetReached) {
            return Err(failure);
        }
        recorder.flag(Flag::MemberFailed, failure.error.cause().lines().next().unwrap_or_default());
    }
    let usual = STOP_REASONS.into_iter().find(|reason| reasons.contains(reason));
    Ok(decision.or(usual).or(reasons.pop()).unwrap_or(StopReason::Finished))
}
