//! Records a solution from anyone as a run with no agent.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use tokio::sync::OnceCell;

use super::score::OfflineScorer;
use crate::config::{ContainerOptions, Options, TrialConfig, fingerprint, settings};
use crate::domain::{
    ContainerSettings, Error, EventKind, Flag, Origin, Result, Settings, StopReason, SubmissionRules, SweepSlot, Task,
    Version,
};
use crate::environment::RunContext;
use crate::record::{self, Solutions, State, entries};
use crate::scorer::Scoring;
use crate::trial::checkpointed::confirm;
use crate::trial::recorder::{Purpose, Recorder};

/// The number of the submitted version, even if its bytes are the seed's.
const CHECKPOINT: u32 = 1;

/// What an entrant handed in. An error says why it is no solution.
pub type Offered = Result<Version, String>;

/// Scores and records the submissions for one task. Bytes that have a verdict on the board keep it.
pub struct SubmissionWriter {
    pub task: Arc<Task>,
    settings: Settings,
    terms: SubmissionRules,
    context: RunContext,
    /// The task's folder on the board.
    folder: PathBuf,
    /// Whether other submissions are scored meanwhile, so that a refused host could be any one's.
    pub is_concurrent: bool,
    /// It holds a failure too, so that a broken build or seed is not tried again for every entry.
    scorer: OnceCell<Result<OfflineScorer>>,
    /// The scorings that the board held, by the hash of their solutions.
    stored: OnceLock<HashMap<String, Scoring>>,
    /// The scorings that this writer has made or is making, by the same hash.
    scorings: Mutex<HashMap<String, Arc<OnceCell<Scoring>>>>,
}

impl SubmissionWriter {
    /// Returns the settings of a submission's run. Its budgets are the task's defaults, and bind nothing.
    pub fn settings(task: &Task, container: &ContainerOptions, terms: SubmissionRules) -> Result<Settings> {
        OfflineScorer::check_terms(task, &container.conditions(task)?, terms)?;
        let (command, container) = (Some(Settings::SUBMISSION.into()), container.clone());
        let settings = settings(task, &Options { command, container, ..Options::default() })?;
        Ok(Settings { agent: Settings::SUBMISSION.into(), command: None, ..settings })
    }

    /// Makes the writer for the task whose entries lie in `folder`. It needs no engine until it scores.
    pub fn new(task: Task, settings: Settings, terms: SubmissionRules, folder: PathBuf, context: RunContext) -> Self {
        let (scorer, stored, scorings) = Default::default();
        Self { task: task.into(), settings, terms, context, folder, is_concurrent: false, scorer, stored, scorings }
    }

    pub fn conditions(&self) -> &ContainerSettings {
        &self.settings.conditions
    }

    pub(super) fn folder(&self) -> &Path {
        &self.folder
    }

    /// Whether the stored run in `state` is a submission of just this, under the same terms.
    pub(super) fn is_recorded_in(&self, state: &State, offered: &Offered) -> bool {
        self.has_same_terms(state)
            && match offered {
                Ok(version) => {
                    state.checkpoints.get(&CHECKPOINT).is_some_and(|stored| stored.sha256 == version.sha256())
                }
                Err(reason) => state.rejections.contains(reason),
            }
    }

    fn has_same_terms(&self, state: &State) -> bool {
        let (start, ours) = (&state.start, &self.settings.conditions);
        start.settings.is_submission()
            && (&start.task.hash, &start.settings.conditions, state.terms) == (&self.task.hash, ours, self.terms)
    }

    /// Gets the images ready and scores the seed, once.
    pub(super) async fn prepare(&self) -> Result<&OfflineScorer> {
        let prepare = Box::pin(async {
            let scorer = OfflineScorer::new(&self.task, &self.settings.conditions, &self.context).await?;
            scorer.check_seal_share().await?;
            if let Some(seed) = &self.task.solution.seed {
                scorer.score_on(self.terms, seed).await?;
            }
            Ok(scorer)
        });
        self.scorer.get_or_init(|| prepare).await.as_ref().map_err(Clone::clone)
    }

    /// Returns the error with which the images or the seed failed, if they did.
    pub(super) fn failure(&self) -> Option<&Error> {
        self.scorer.get()?.as_ref().err()
    }

    /// Writes the completed run of an entrant's submission to `dir`.
    pub async fn write(&self, entrant: &str, offered: &Offered, dir: &Path) -> Result<()> {
        let (scorer, terms) = (self.prepare().await?, self.terms);
        let entry = SweepSlot { entrant: entrant.to_owned(), repeat: 1, fingerprint: fingerprint(&self.settings)? };
        let config = TrialConfig::without_model(self.task.clone(), self.settings.clone(), Some(entry));
        let mut recorder = Recorder::create(&config, dir, self.context.observer.clone())?;
        recorder.emit(EventKind::Submitted(terms));
        recorder.flag_settings(&config);
        if terms.public {
            recorder.flag(Flag::Public, "it was scored on the public data only");
        }
        recorder.emit(EventKind::ImagesReady(Box::new(scorer.environment.images.pins())));
        recorder.record_limits(&scorer.environment);
        if let Some(seed) = &self.task.solution.seed {
            recorder.record_version(0, seed, seed.sha256(), Origin::Seed)?;
            recorder.record_scoring(Purpose::Checkpoint(0), &scorer.score_on(terms, seed).await?)?;
        }
        match offered {
            Ok(version) => {
                recorder.record_version(CHECKPOINT, version, version.sha256(), Origin::Last)?;
                let scoring = Box::pin(self.score_once(scorer, version)).await?;
                recorder.record_scoring(Purpose::Checkpoint(CHECKPOINT), &scoring)?;
                record_as_confirmation(&mut recorder, &scoring)?;
            }
            Err(reason) => recorder.emit(EventKind::Rejected { reason: reason.clone() }),
        }
        if !terms.no_feedback && !self.is_concurrent {
            recorder.record_refused_egress(&scorer.environment);
        }
        recorder.emit(EventKind::AgentStopped { stop_reason: StopReason::Finished });
        let end = Box::pin(confirm::conclude(&mut recorder, &scorer.environment)).await?;
        recorder.end(end)?.error.map_or(Ok(()), |error| Err(Error::environment(error)))
    }

    /// Scores a version unless its bytes have a verdict, whoever submitted them. Another draw could only be luck.
    async fn score_once(&self, scorer: &OfflineScorer, version: &Version) -> Result<Scoring> {
        let sha256 = version.sha256();
        if let Some(scoring) = self.stored.get_or_init(|| self.read_scorings(scorer)).get(&sha256) {
            return Ok(scoring.clone());
        }
        let slot = self.scorings.lock().unwrap_or_else(PoisonError::into_inner).entry(sha256).or_default().clone();
        slot.get_or_try_init(|| scorer.score_on(self.terms, version)).await.cloned()
    }

    /// Reads the scorings of the board's submissions, archived ones too, that had these terms and these packages.
    fn read_scorings(&self, scorer: &OfflineScorer) -> HashMap<String, Scoring> {
        let packages = scorer.environment.images.pins().packages_sha256;
        let read = |dir: PathBuf| {
            let state = record::read_state(&dir).ok().filter(|state| self.has_same_terms(state))?;
            // The refusal of a solution that cannot be sealed is no draw, and its flag needs the scoring itself.
            state
                .pins
                .as_ref()
                .filter(|pins| pins.packages_sha256 == packages && !state.flags.contains_key(&Flag::NotSealed))?;
            let log = Solutions::new(&dir, &self.task.solution.shape).load_log(CHECKPOINT);
            let mut scoring = Scoring::of(state.confirmations.get(&CHECKPOINT)?.clone(), log);
            scoring.timings = state.timings.get(&Some(CHECKPOINT)).cloned();
            Some((state.checkpoints.get(&CHECKPOINT)?.sha256.clone(), scoring))
        };
        let runs = entries::places(&self.folder).flat_map(|place| entries::archived(&place).into_iter().chain([place]));
        runs.filter_map(read).collect()
    }
}

/// Records a submission's one scoring as its confirmation too, since it was in a fresh container with all the data
/// that it may see.
pub(super) fn record_as_confirmation(recorder: &mut Recorder, scoring: &Scoring) -> Result<()> {
    if recorder.state().terms.require_sealed && scoring.is_unsealable() {
        recorder.flag(Flag::NotSealed, "the solution would have run outside the seal, so it is invalid".to_owned());
    }
    recorder.record_scoring(Purpose::Confirmation(CHECKPOINT), scoring)
}
