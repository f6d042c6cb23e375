//! Scores one solution with no agent.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::OnceCell;

use crate::container::{Data, Output};
use crate::domain::{
    ContainerSettings, Context, Error, ErrorKind, Result, Scorer, SolutionKind, SubmissionRules, Task, Version,
};
use crate::environment::{RunContext, TaskEnvironment};
use crate::gateway::Refusal;
use crate::record::read_version;
use crate::scorer::{Scoring, ScoringService, is_sealed};
use crate::trial::harbor::HarborTrial;
use crate::trial::kind::{TrialKind, scoring_environment};

const WITHHELD: &str = "The feedback is withheld; `sandbox score TASK FILE` shows it.";

/// Reads the solution at a path that the user gave, or else returns the seed.
pub fn read_solution(task: &Task, path: Option<&Path>) -> Result<Version> {
    if task.solution.shape == SolutionKind::Container {
        let refusal = Error::usage("a Harbor task's solution is the state of a container, so no file can be scored")
            .with_mend("`sandbox run TASK --agent oracle` tests its own solution, and --command any shell line");
        return path.map_or(Ok(Version::of_folder(Vec::new())), |_| Err(refusal));
    }
    let Some(path) = path else {
        let no_seed = || Error::usage(format!("{} has no seed", task.name)).with_mend("name a solution to score");
        return task.solution.seed.clone().ok_or_else(no_seed);
    };
    let cannot = || format!("cannot score {}", path.display());
    let real = path.canonicalize().or_usage(cannot)?;
    let place = real.parent().zip(real.file_name().and_then(|name| name.to_str()));
    let (folder, name) = place.ok_or("its name is not UTF-8").or_usage(cannot)?;
    read_version(folder, name, &task.solution.shape)
        .and_then(|version| version.ok_or("it is gone".into()))
        .or_usage(cannot)
}

/// Scores as a confirmation does: in a fresh container, with the private files.
pub async fn score(
    task: &Task,
    version: &Version,
    conditions: &ContainerSettings,
    context: &RunContext,
) -> Result<(Scoring, Vec<Refusal>)> {
    match Box::pin(TrialKind::for_scoring(task, conditions, context)).await? {
        TrialKind::Harbor(trial) => Ok((Box::pin(trial.score_fresh(false)).await??, Vec::new())),
        TrialKind::Checkpointed(environment) => {
            let scorer = OfflineScorer { environment, seeds: Default::default() };
            scorer.check_seal_share().await?;
            Ok((scorer.score(version, Data::All).await?, scorer.environment.take_refusals()))
        }
    }
}

/// Scores one task's solutions, each in a fresh container.
pub struct OfflineScorer {
    pub(super) environment: Arc<TaskEnvironment>,
    /// The seed's scoring of each kind.
    seeds: [OnceCell<Scoring>; 3],
}

/// How a version is scored.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ScoringKind {
    /// As a checkpoint is, on the public data.
    Checkpoint,
    Confirmation,
    /// As a confirmation is, but on the public data.
    PublicConfirmation,
}

impl ScoringKind {
    /// Returns the kind of a record's scoring on `data`. All of a public entry's are confirmations on public data.
    pub fn of(data: Data, rules: SubmissionRules) -> Self {
        match data {
            _ if rules.public => Self::PublicConfirmation,
            Data::All => Self::Confirmation,
            Data::Public => Self::Checkpoint,
        }
    }
}

impl OfflineScorer {
    pub async fn new(task: &Task, conditions: &ContainerSettings, context: &RunContext) -> Result<Self> {
        Ok(Self { environment: scoring_environment(task, conditions, context).await?, seeds: Default::default() })
    }

    /// Returns the service behind this scorer, for a caller that needs every scoring to run anew.
    pub fn service(&self) -> &ScoringService {
        &self.environment.scorer
    }

    /// Refuses rules that the task cannot meet. This needs no engine.
    pub fn check_terms(task: &Task, conditions: &ContainerSettings, rules: SubmissionRules) -> Result<()> {
        if task.solution.shape == SolutionKind::Container {
            return Err(Error::usage("a Harbor task's solution is the state of a container, so none can be submitted")
                .with_mend("`sandbox run TASK --command SHELL` tests what a shell line leaves"));
        }
        let is_seal_chosen = task.scorer.is_seal_chosen || conditions.is_seal_chosen;
        let scorer = Scorer { shared: conditions.shared_scoring, is_seal_chosen, ..task.scorer.clone() };
        let why = match () {
            () if !rules.require_sealed || is_sealed(&Task { scorer, ..task.clone() }) => return Ok(()),
            () if conditions.local => "there is no container",
            () if conditions.shared_scoring => "its isolation is `shared`",
            () => "its scorer is a command that can open the solution",
        };
        Err(Error::usage(format!("--require-sealed: {} cannot be scored sealed, because {why}", task.name)).with_mend(
            "score in a container with `--isolation sealed`, under which a command needs `sandbox-run`, or remove the flag",
        ))
    }

    /// Refuses a timed task whose seed the seal slows too much. Checking an earlier result must not call this.
    pub async fn check_seal_share(&self) -> Result<()> {
        Box::pin(self.environment.scorer.check_seal_share(None)).await
    }

    /// Scores a version. The seed is scored only once, and must get a verdict.
    pub async fn score(&self, version: &Version, data: Data) -> Result<Scoring> {
        self.score_as(ScoringKind::of(data, SubmissionRules::default()), version).await
    }

    async fn score_as(&self, kind: ScoringKind, version: &Version) -> Result<Scoring> {
        let score = Box::pin(self.score_anew(kind, version));
        if self.environment.task.solution.seed.as_ref() != Some(version) {
            return score.await;
        }
        let seed = &self.seeds[kind as usize];
        seed.get_or_try_init(|| async { self.environment.scorer.check_seed(score.await?) }).await.cloned()
    }

    /// Scores a version, even if it is the seed and has a verdict already.
    pub async fn score_anew(&self, kind: ScoringKind, version: &Version) -> Result<Scoring> {
        let scorer = &self.environment.scorer;
        match kind {
            ScoringKind::Checkpoint => scorer.score(None, version).await,
            ScoringKind::Confirmation => scorer.confirm(version).await,
            ScoringKind::PublicConfirmation => scorer.confirming_on(Data::Public).confirm(version).await,
        }
    }

    /// Confirms a version on the data that `rules` choose. It keeps only as much of the result as they allow.
    pub async fn score_on(&self, rules: SubmissionRules, version: &Version) -> Result<Scoring> {
        let scoring = self.score_as(ScoringKind::of(Data::All, rules), version).await;
        if !rules.no_feedback {
            return scoring;
        }
        let mut scoring = scoring.map_err(|error| match error.kind() {
            ErrorKind::Scorer => Error::scorer("the scorer is broken, or gives no verdict for the seed")
                .with_mend("`sandbox score TASK`, with neither --out nor --no-feedback, shows why"),
            _ => error,
        })?;
        let cause = scoring.verdict.cause.map(|cause| format!("Cause: {cause}. ")).unwrap_or_default();
        (scoring.verdict.feedback, scoring.log) = (cause + WITHHELD, Vec::new());
        if self.environment.task.has_private_data() && !rules.public {
            // A solution can put a private case in a metric's name or value, and in a score that does not count.
            let verdict = &mut scoring.verdict;
            let score = verdict.valid_score();
            (verdict.combined_score, verdict.seal_share) = (score, None);
            verdict.metrics.retain(|name, value| name == "combined_score" && score.is_some() && *value == score);
        }
        Ok(scoring)
    }

    /// Takes the requests that the proxy refused. A solution chooses their hosts, so they count as feedback.
    pub fn refusals(&self, rules: SubmissionRules) -> Vec<Refusal> {
        if rules.no_feedback { Vec::new() } else { self.environment.take_refusals() }
    }
}

/// Runs a Harbor task's tests with no agent, each time in a fresh container.
pub struct HarborTests(Box<HarborTrial>);

impl HarborTests {
    pub async fn new(task: &Task, conditions: &ContainerSettings, context: &RunContext) -> Result<Self> {
        match Box::pin(TrialKind::for_scoring(task, conditions, context)).await? {
            TrialKind::Harbor(trial) => Ok(Self(trial)),
            TrialKind::Checkpointed(_) => Err(Error::usage(format!("{} is not a Harbor task", task.name))),
        }
    }

    pub fn has_oracle(&self) -> bool {
        self.0.environment.harbor.oracle.is_some()
    }

    /// Tests a container that only the oracle has touched, or nobody. The inner error says why there is no reward.
    pub async fn reward(&self, with_oracle: bool) -> Result<Result<f64>> {
        let scoring = Box::pin(self.0.score_fresh(with_oracle)).await?;
        Ok(scoring.map(|scoring| scoring.verdict.combined_score.unwrap_or_default()))
    }

    /// Runs a line of bash as the agent, in a container that nobody has touched.
    pub async fn run_as_agent(&self, line: &str, limit: Duration) -> Result<Output> {
        Box::pin(self.0.run_untouched(line, limit)).await
    }
}
