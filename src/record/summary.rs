//! The summary of a trial, which is stored as `run_summary.json`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::State;
use crate::domain::{
    Billing, Direction, FORMAT_VERSION, Flag, Improvement, InvalidCause, Isolation, MemberSummary, ScoreRules,
    Settings, Skill, Spread, Status, StopReason, Usage, show_score,
};

/// The error of a run or a tuning that has no end, and that no process holds.
pub(crate) const RUNNER_DIED: &str = "the runner died";

/// The result of one trial, as `run_summary.json` holds it. What is unknown is `None`, never 0.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Summary {
    /// The version of the run directory's format.
    pub format_version: u32,
    /// How the trial ended.
    pub status: Status,
    /// Why the agent stopped, if the trial completed.
    pub stop_reason: Option<StopReason>,
    /// Why the trial did not complete, and what to do about it.
    pub error: Option<String>,
    /// How the agent crashed, if that is why it stopped.
    pub crash: Option<String>,
    /// The seed's score, if it is valid.
    pub baseline_score: Option<f64>,
    /// The run or file that `--from` named.
    pub parent: Option<PathBuf>,
    /// The score here of the parent's version, if it is valid.
    pub start_score: Option<f64>,
    /// The best valid score during the trial. It only chooses the checkpoint to confirm.
    pub best_score: Option<f64>,
    /// The confirmed score. Only a completed trial has one, and then lacks it only if nothing was valid and the task
    /// has no failure score.
    pub final_score: Option<f64>,
    /// The spread of the scorings, if the final score is the mean of several.
    pub(crate) spread: Option<Spread>,
    /// Why a submission has nothing valid.
    pub(crate) invalid_cause: Option<InvalidCause>,
    /// Whether a higher or a lower score is better.
    #[serde(default)]
    pub direction: Direction,
    /// For a timed task, the final version's gain over the seed.
    pub improvement: Option<Improvement>,
    /// The checkpoint with `best_score`.
    pub best_checkpoint: Option<u32>,
    /// The checkpoint with `final_score`; `None` if nothing was valid.
    pub final_checkpoint: Option<u32>,
    /// The hash of that checkpoint's solution.
    pub final_sha256: Option<String>,
    /// How the final score was isolated from its solution.
    pub isolation: Option<Isolation>,
    /// The metrics of the verdict that gave the final score.
    #[serde(default)]
    pub metrics: BTreeMap<String, Option<f64>>,
    /// What a reader should know. A flag never changes a score.
    pub flags: Vec<Flag>,
    /// The task's name.
    pub task: String,
    /// The hash of the normalised task and its files.
    pub task_hash: String,
    /// The task's format, such as `native`, `harbor` or `galapagos`.
    pub format: String,
    /// The best known score on the task.
    pub reference_score: Option<f64>,
    /// The task's score when nothing is valid. It is infinite, and null in JSON, if the task has none.
    #[serde(default, deserialize_with = "crate::domain::stored_failure_score")]
    pub failure_score: f64,
    /// Whether the score depends on speed.
    #[serde(default)]
    pub timed: bool,
    /// Whether the score is a reward, of which 1 is a pass.
    #[serde(default)]
    pub pass_fail: bool,
    /// The agent's name in the sweep, or the submitter's name.
    pub entrant: Option<String>,
    /// The trial's number among that agent's trials of this task, counted from 1.
    pub repeat: Option<u32>,
    /// The CLI's name, `command`, `oracle` or `submission`.
    pub agent: String,
    /// The CLI's version.
    pub agent_version: Option<String>,
    /// The hash of the CLI's program.
    pub agent_sha256: Option<String>,
    /// The shell line of a `command` agent.
    pub command: Option<String>,
    /// The model that was asked for.
    pub model: Option<String>,
    /// The model that answered.
    pub served_model: Option<String>,
    /// The effort that was asked for.
    pub effort: Option<String>,
    /// The hash of the skill in its prompt.
    pub(crate) skill_sha256: Option<String>,
    /// The hash of its own files.
    pub(crate) agent_files_sha256: Option<String>,
    /// Who paid.
    pub billing: Billing,
    /// Where the login came from.
    pub auth_source: Option<String>,
    /// The task image's name.
    pub task_image: Option<String>,
    /// The task image's id.
    pub task_image_id: Option<String>,
    /// The hash of the names and versions of the packages in the task image.
    pub packages_sha256: Option<String>,
    /// The host's processor.
    pub cpu_model: Option<String>,
    /// The name of the image that the agent ran in.
    pub agent_image: Option<String>,
    /// That image's id.
    pub agent_image_id: Option<String>,
    /// The CLI's name for the conversation.
    pub session_id: Option<String>,
    /// The CLI's own session files, as paths relative to the run directory.
    pub native_session_files: Vec<String>,
    /// The format of those files.
    pub agent_session_format: Option<String>,
    /// The turns that the agent was told it had.
    pub prompt_turn_budget: u32,
    /// The turns that were enforced.
    pub cli_max_turns: Option<u32>,
    /// The number of the model's complete responses, over all starts of the CLI.
    pub actual_turns: Option<u32>,
    /// The agent's time budget.
    pub timeout_seconds: f64,
    /// The budget in dollars at list price.
    pub max_cost_usd: Option<f64>,
    /// How many versions the agent could ask about.
    pub max_evaluations: Option<u32>,
    /// Whether an agent that stopped with budget left was continued.
    #[serde(default)]
    pub keep_going: bool,
    /// The number of versions with no gain at which the trial was to stop.
    pub patience: Option<u32>,
    /// The score at which the trial was to stop.
    pub target: Option<f64>,
    /// The number of agents, which is 1 unless this is a team.
    #[serde(default = "one")]
    pub team_size: u32,
    /// How far each member of a team has come.
    #[serde(default)]
    pub members: Vec<MemberSummary>,
    /// The member whose work has the final score.
    pub final_member: Option<u32>,
    /// The trial's number in its team, if it is a member.
    pub member: Option<u32>,
    /// The container's memory limit.
    pub memory_bytes: Option<u64>,
    /// The container's CPU limit.
    pub cpus: Option<f64>,
    /// The container's GPUs.
    pub gpus: Option<String>,
    /// The number of versions that were scored, not counting the seed.
    pub checkpoints_scored: u32,
    /// The number of versions that the agent asked to have scored. An older summary does not say.
    pub evaluations: Option<u32>,
    /// How often the agent was continued after it had stopped by itself.
    #[serde(default)]
    pub continuations: u32,
    /// Whether the time budget was spent.
    pub timed_out: bool,
    /// The exit code of the agent's last process.
    pub return_code: Option<i64>,
    /// What the tokens would cost at list price.
    pub cost_usd: Option<f64>,
    /// The tokens that were spent, over all starts of the CLI.
    pub usage: Option<Usage>,
    /// The time from start to end, without the gaps before resumptions.
    pub wall_seconds: f64,
    /// The part of that in which the agent could work.
    pub agent_seconds: f64,
    /// When the trial started. Every time is in RFC 3339.
    pub started_at: String,
    /// When the trial ended. It is `None` while the trial runs, or if its runner died.
    pub ended_at: Option<String>,
    /// When a usage window opens again, or the current wait ends.
    pub resume_at: Option<String>,
    /// The version of the `sandbox` that started the trial.
    pub sandbox_version: String,
    /// Where the run directory was when this was written.
    pub run_dir: PathBuf,
}

fn one() -> u32 {
    1
}

impl Summary {
    /// Marks the stored summary of the run in `dir` as interrupted, if it says running and no process holds the run.
    pub(crate) fn note_death(&mut self, dir: &Path) {
        if self.status == Status::Running && !super::is_held(dir) {
            (self.status, self.error) = (Status::Interrupted, Some(RUNNER_DIED.into()));
        }
    }

    /// Whether the trial has this flag.
    pub fn has(&self, flag: Flag) -> bool {
        self.flags.contains(&flag)
    }

    /// Returns the final score, unless it is only the `failure_score` of a trial with nothing valid.
    pub(crate) fn valid_score(&self) -> Option<f64> {
        self.final_score.filter(|_| !self.has(Flag::NothingValid))
    }

    /// Returns the task's rules for its scores, with the seed's score as this trial measured it.
    pub(crate) fn score_rules(&self) -> ScoreRules {
        ScoreRules {
            direction: self.direction,
            pass_fail: self.pass_fail,
            seed_score: self.baseline_score,
            reference_score: self.reference_score,
            failure_score: self.failure_score,
        }
    }

    pub(crate) fn is_completed(&self) -> bool {
        self.status == Status::Completed
    }

    /// Says what a completed trial of a timed task gained, as in "1.84× faster (1.79 to 1.90)".
    pub(crate) fn describe_improvement(&self) -> Option<String> {
        let word = if self.has(Flag::SelfReported) { "better" } else { "faster" };
        self.improvement.map(|improvement| improvement.describe(word))
    }

    /// Writes the final score, or says that there is none. The `failure_score` is never shown as a score.
    pub(crate) fn describe_result(&self) -> String {
        match self.valid_score() {
            Some(score) => show_score(score),
            None if self.is_completed() => "nothing valid".into(),
            None => "no result".into(),
        }
    }

    /// Says why the trial ended, if it has.
    pub(crate) fn ending(&self) -> Option<String> {
        let error = self.error.as_deref().and_then(|error| error.lines().next());
        error.or(self.crash.as_deref()).map(str::to_owned).or(self.stop_reason.map(|reason| reason.to_string()))
    }

    pub(crate) fn total_tokens(&self) -> Option<u64> {
        self.usage.map(|usage| usage.total_tokens())
    }

    pub(crate) fn is_submission(&self) -> bool {
        self.agent == Settings::SUBMISSION
    }

    /// Returns the names of the flags, with `separator` between them.
    pub(crate) fn flag_names(&self, separator: &str) -> String {
        self.flags.iter().map(ToString::to_string).collect::<Vec<_>>().join(separator)
    }

    /// Sums up the state of the trial in `dir`.
    pub(crate) fn of(dir: &Path, state: &State) -> Self {
        let (start, settings, tally) = (&state.start, &state.start.settings, &state.tally);
        let (end, pins, segment) = (state.end.as_ref(), state.pins.as_ref(), state.segment_ends.last());
        let status = state.status();
        let final_checkpoint = end.and_then(|end| end.final_checkpoint);
        let checkpoint = final_checkpoint.and_then(|number| state.checkpoints.get(&number));
        let confirmation = final_checkpoint.and_then(|number| state.confirmations.get(&number));
        let confirmation = confirmation.or(state.verification.as_ref());
        let verdict = confirmation.or(checkpoint.and_then(|checkpoint| checkpoint.verdict.as_ref()));
        let has_turns = settings.billing() != Billing::None;
        let death = (end.is_none() && state.is_abandoned).then(|| RUNNER_DIED.to_owned());
        Self {
            format_version: FORMAT_VERSION,
            status,
            stop_reason: state.stop_reason.filter(|_| status == Status::Completed),
            error: end.and_then(|end| end.error.clone()).or(death),
            crash: state.flags.get(&Flag::Crashed).cloned(),
            baseline_score: state.score_of(0),
            parent: settings.search.parent.as_ref().map(|parent| parent.path.clone()),
            start_score: state.start_score(),
            best_score: state.best_score(),
            final_score: end.and_then(|end| end.final_score).filter(|_| status == Status::Completed),
            spread: verdict.and_then(|verdict| verdict.spread),
            invalid_cause: state.invalid_cause(),
            direction: start.task.direction,
            improvement: final_checkpoint.and_then(|number| state.timings.get(&Some(number))?.improvement),
            best_checkpoint: state.best,
            final_checkpoint,
            final_sha256: checkpoint.map(|checkpoint| checkpoint.sha256.clone()),
            isolation: verdict.map(|verdict| verdict.isolation),
            metrics: verdict.map(|verdict| verdict.metrics.clone()).unwrap_or_default(),
            flags: state.flags.keys().copied().collect(),
            task: start.task.name.clone(),
            task_hash: start.task.hash.clone(),
            format: start.task.format.to_string(),
            reference_score: start.task.reference_score,
            failure_score: start.task.failure_score,
            timed: start.task.timed,
            pass_fail: start.task.is_pass_fail(),
            entrant: start.entry.as_ref().map(|entry| entry.entrant.clone()),
            repeat: start.entry.as_ref().map(|entry| entry.repeat),
            agent: settings.agent.clone(),
            agent_version: state.cli_version.clone().or(pins.and_then(|pins| pins.agent_version.clone())),
            agent_sha256: pins.and_then(|pins| pins.agent_sha256.clone()),
            command: settings.command.clone(),
            model: settings.model.clone(),
            served_model: tally.served_model.clone(),
            effort: settings.effort.clone(),
            skill_sha256: settings.skill.as_ref().map(Skill::sha256),
            agent_files_sha256: settings.agent_files.as_ref().map(|files| files.sha256.clone()),
            billing: settings.billing(),
            auth_source: start.auth_source.clone(),
            task_image: pins.and_then(|pins| pins.task_image.clone()),
            task_image_id: pins.and_then(|pins| pins.task_image_id.clone()),
            packages_sha256: pins.and_then(|pins| pins.packages_sha256.clone()),
            cpu_model: pins.and_then(|pins| pins.cpu_model.clone()),
            agent_image: pins.and_then(|pins| pins.agent_image.clone()),
            agent_image_id: pins.and_then(|pins| pins.agent_image_id.clone()),
            session_id: state.session_id.clone(),
            native_session_files: segment.map(|segment| segment.session_files.clone()).unwrap_or_default(),
            agent_session_format: start.session_format.clone(),
            prompt_turn_budget: settings.turns,
            cli_max_turns: has_turns.then_some(settings.max_turns),
            actual_turns: (has_turns && tally.segments > 0).then_some(tally.turns),
            timeout_seconds: settings.timeout.as_secs_f64(),
            max_cost_usd: settings.max_cost,
            max_evaluations: settings.max_evaluations,
            keep_going: settings.search.keep_going,
            patience: settings.search.patience,
            target: settings.search.target,
            team_size: settings.search.members.len().max(1) as u32,
            members: state.search.members.values().cloned().collect(),
            final_member: final_checkpoint.and_then(|number| state.search.authors.get(&number).copied()),
            member: settings.search.member.map(|member| member.number),
            memory_bytes: state.lowered_memory.or(settings.conditions.memory),
            cpus: state.lowered_cpus.or(settings.conditions.cpus),
            gpus: settings.conditions.gpus.as_ref().map(ToString::to_string),
            checkpoints_scored: tally.scored,
            evaluations: Some(tally.evaluations),
            continuations: state.search.continuations,
            timed_out: state.stop_reason == Some(StopReason::TimeLimit),
            return_code: segment.and_then(|segment| segment.return_code),
            cost_usd: state.cost_usd(),
            usage: tally.known_usage(),
            wall_seconds: (state.wall_seconds * 1e3).round() / 1e3,
            agent_seconds: state.agent_seconds,
            started_at: state.started_at.to_string(),
            ended_at: end.map(|_| state.latest_at.to_string()),
            resume_at: end.and_then(|end| end.resume_at).or(state.waiting_until).map(|time| time.to_string()),
            sandbox_version: start.sandbox_version.clone(),
            run_dir: dir.to_string_lossy().into_owned().into(),
        }
    }
}
