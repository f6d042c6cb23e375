//! Applies the user's overrides to a task's own keys.

use super::Loader;
use crate::domain::{Error, Result, Task};
use crate::task::manifest::{AgentKeys, EnvKey, EnvironmentKeys, Manifest, ScorerKeys};
use crate::task::rules;

/// Builds a struct from the fields of `$over`, or else those of `$under`. It names every field, so that a new key
/// cannot be forgotten here.
macro_rules! merge_keys {
    ($kind:ident, $over:expr, $under:expr; $($field:ident),+ $(; $($own:ident: $value:expr),+)?) => {
        $kind { $($field: $over.$field.or($under.$field),)+ $($($own: $value,)+)? }
    };
}

/// Merges the keys of `over` into `under`. A list replaces a list, but variables add up. A key also removes the one
/// that it excludes.
pub fn manifests(over: Manifest, mut under: Manifest) -> Manifest {
    if over.description.is_some() || over.description_file.is_some() {
        under.description = None;
        under.description_file = None;
    }
    let (agent, own_agent) = (over.agent.unwrap_or_default(), under.agent.unwrap_or_default());
    merge_keys!(Manifest, over, under;
        name, description, description_file, solution, repository, revision, protected, solution_suffix, reference_score, failure_score,
        tools, plan_first, scope;
        scorer: Some(scorer(over.scorer.unwrap_or_default(), under.scorer.unwrap_or_default())),
        environment: Some(environment(over.environment.unwrap_or_default(), under.environment.unwrap_or_default())),
        agent: Some(merge_keys!(AgentKeys, agent, own_agent; turns, max_turns, timeout, max_evaluations))
    )
}

fn scorer(over: ScorerKeys, mut under: ScorerKeys) -> ScorerKeys {
    if over.python.is_some() || over.command.is_some() {
        (under.build, under.test, under.bench) = (None, None, None);
    }
    if over.python.is_some() || over.command.is_some() || over.bench.is_some() {
        under.python = None;
        under.command = None;
        under.cascade = under.cascade.filter(|_| over.python.is_some());
    }
    merge_keys!(ScorerKeys, over, under; python, command, build, test, bench, cascade, timeout, metric, pattern, direction, repeats,
        timed, isolation, private, hidden, mounts)
}

fn environment(over: EnvironmentKeys, mut under: EnvironmentKeys) -> EnvironmentKeys {
    if over.image.is_some() || over.dockerfile.is_some() {
        under.image = None;
        under.dockerfile = None;
    }
    let variables = [under.env, over.env].into_iter().flatten().flat_map(EnvKey::into_map);
    merge_keys!(EnvironmentKeys, over, under;
        image, dockerfile, pip, apt, setup, memory, cpus, disk, mounts, gpus, docker_access, cache, local, network, allow_hosts;
        env: Some(EnvKey::Values(variables.collect()))
    )
}

impl Loader<'_> {
    /// Applies the overrides to a loaded task whose format no `task.yaml` can express. It refuses the keys that would
    /// change the task's files or its scorer.
    pub(super) fn apply_overrides(&self, task: &mut Task) -> Result<()> {
        let keys = self.overrides.manifest.clone();
        let scorer = keys.scorer.clone().unwrap_or_default();
        let environment = self.environment(keys.environment.clone().unwrap_or_default(), &ScorerKeys::default())?;
        let budgets = self.budgets(&keys.agent.clone().unwrap_or_default())?;
        for key in self.overrides.names() {
            let (own, given) = (&mut task.environment, environment.clone());
            match &*key {
                "name" => task.name = self.at(&key, rules::label(keys.name.as_deref().unwrap_or_default()))?,
                "description" | "description_file" => task.description = self.description(&keys)?,
                "reference_score" => task.reference_score = keys.reference_score,
                "failure_score" => task.failure_score = keys.failure_score.unwrap_or_default(),
                "scorer.timeout" => {
                    task.scorer.timeout =
                        self.at(&key, rules::duration(scorer.timeout.as_deref().unwrap_or_default()))?
                }
                "scorer.metric" => {
                    task.scorer.metric = self.at(&key, rules::label(scorer.metric.as_deref().unwrap_or_default()))?
                }
                "scorer.timed" => task.scorer.timed = scorer.timed.unwrap_or_default(),
                "environment.image" => own.image = given.image,
                "environment.pip" => own.pip = given.pip,
                "environment.apt" => own.apt = given.apt,
                "environment.env" => {
                    own.env.extend(given.env);
                    own.forwarded.extend(given.forwarded);
                }
                "environment.memory" => own.memory = given.memory,
                "environment.cpus" => own.cpus = given.cpus,
                "environment.disk" => own.disk = given.disk,
                "environment.gpus" => own.gpus = given.gpus,
                "environment.network" => own.egress.open = given.egress.open,
                "environment.allow_hosts" => own.egress.hosts = given.egress.hosts,
                "agent.turns" => task.budgets.turns = budgets.turns,
                "agent.max_turns" => task.budgets.max_turns = budgets.max_turns,
                "agent.timeout" => task.budgets.timeout = budgets.timeout,
                "agent.max_evaluations" => task.budgets.max_evaluations = budgets.max_evaluations,
                _ => {
                    let error = Error::usage(format!("it cannot apply to a {} task", task.format));
                    return Err(self.overrides.blame(&key, error.with_mend("remove it")));
                }
            }
        }
        Ok(())
    }
}
