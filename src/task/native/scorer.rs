//! Loads the keys under `scorer`.

use std::collections::BTreeSet;
use std::path::Path;

use super::{DEFAULT_TIMEOUT, Loader};
use crate::domain::{
    Cascade, Direction, Error, IsolationChoice, MetricChoice, MountedFrom, Pattern, Result, Scorer, ScorerProgram,
    TaskMount, container_layout,
};
use crate::task::manifest::{CascadeKey, HiddenKey, Manifest, OneOrMany, ScorerKeys};
use crate::task::python::Sources;
use crate::task::{folder, private, rules, script};

const MAX_REPEATS: u32 = 1000;
const DEFAULT_THRESHOLDS: [f64; 2] = [0.3, 0.6];

impl Loader<'_> {
    pub(super) fn scorer(&self, keys: &ScorerKeys) -> Result<Scorer> {
        let direction =
            keys.direction.unwrap_or(if keys.bench.is_some() { Direction::Minimize } else { Direction::Maximize });
        let program = match (&keys.python, &keys.command) {
            _ if keys.bench.is_some() || keys.build.is_some() || keys.test.is_some() => self.bench(keys)?,
            (Some(file), None) => ScorerProgram::Python {
                file: self.at("scorer.python", self.folder.file(file))?.0,
                cascade: self.at("scorer.cascade", cascade(keys.cascade.as_ref(), direction))?,
            },
            (None, Some(_)) if !matches!(keys.cascade, None | Some(CascadeKey::Switch(false))) => {
                return Err(self.fault("scorer.cascade", "only a `python` scorer has stages", "remove this key"));
            }
            (None, Some(command)) => ScorerProgram::Command { argv: self.at("scorer.command", self.argv(command))? },
            (Some(_), Some(_)) => return Err(self.fault("scorer.command", "`python` is given too", "keep one")),
            (None, None) => {
                let help = "put `python: evaluator.py` or `command: [./score.sh]` under `scorer:`";
                return Err(self.fault("scorer", "neither `python` nor `command` is given, nor `bench`", help));
            }
        };
        let metric = self.optional("scorer.metric", keys.metric.as_deref(), rules::label)?;
        let metric = metric.unwrap_or_else(|| Scorer::DEFAULT_METRIC.to_owned());
        let pattern = self.optional("scorer.pattern", keys.pattern.as_deref(), Pattern::new)?;
        if pattern.is_some() && keys.python.is_some() {
            return Err(self.fault("scorer.pattern", "a `python` scorer returns its score", "remove this key"));
        }
        if pattern.is_some() && keys.metric.is_some() {
            return Err(self.fault("scorer.metric", "`pattern` gives only one number", "remove this key"));
        }
        let repeats = keys.repeats.unwrap_or(1);
        if !(1..=MAX_REPEATS).contains(&repeats) {
            let help = format!("give a number from 1 to {MAX_REPEATS}");
            return Err(self.fault("scorer.repeats", "that is no number of scorings to take the mean of", &help));
        }
        Ok(Scorer {
            metric_choice: if pattern.is_some() { MetricChoice::Fixed } else { self.metric_choice(&program, &metric) },
            pattern,
            direction,
            repeats,
            program,
            timeout: self
                .optional("scorer.timeout", keys.timeout.as_deref(), rules::duration)?
                .unwrap_or(DEFAULT_TIMEOUT),
            metric,
            timed: keys.timed.unwrap_or(keys.bench.is_some()),
            shared: keys.isolation == Some(IsolationChoice::Shared),
            is_seal_chosen: keys.isolation == Some(IsolationChoice::Sealed),
            mean: None,
            is_benchmark: false,
            adapter: None,
        })
    }

    /// Leaves the choice of the score to the seed, unless the task or the scorer's code names the key. Where the code
    /// does, a result without that key is a failure.
    fn metric_choice(&self, program: &ScorerProgram, metric: &str) -> MetricChoice {
        let by_seed = |fallback: &str| MetricChoice::BySeed { fallback: Some(fallback.into()) };
        let words = match program {
            _ if metric == Scorer::MEAN => return by_seed(metric),
            ScorerProgram::Python { file, .. } if metric == Scorer::DEFAULT_METRIC => std::slice::from_ref(file),
            ScorerProgram::Command { argv } if metric == Scorer::DEFAULT_METRIC => argv.as_slice(),
            _ => return MetricChoice::Fixed,
        };
        let sources: Vec<_> =
            words.iter().map(|word| Sources::read(&self.folder, Some(from_eval(word)), None)).collect();
        if words.iter().any(|word| word.contains(metric)) || sources.iter().any(|source| source.has_key(metric)) {
            return MetricChoice::Fixed;
        }
        by_seed(if sources.iter().any(|source| source.quotes(Scorer::SCORE)) { Scorer::SCORE } else { metric })
    }

    /// Splits a command into words, and checks that its program can run if it is one of the task's files.
    pub(super) fn argv(&self, command: &OneOrMany) -> Result<Vec<String>> {
        let argv = match command {
            OneOrMany::One(line) => rules::words(line)?,
            OneOrMany::Many(words) => words.clone(),
        };
        let Some(program) = argv.first().filter(|program| !program.is_empty()) else {
            return Err(Error::usage("the command is empty").with_mend("name a program, like [./score.sh]"));
        };
        if argv.iter().any(|word| word.contains('\0')) {
            return Err(Error::usage("a command cannot hold a NUL character"));
        }
        if !program.contains('/') && self.folder.files().contains_key(program) {
            return Err(Error::usage(format!("`{program}` would be looked for in the image's PATH"))
                .with_mend(format!("write ./{program}")));
        }
        // Any other absolute path is the image's own.
        if program.contains('/') && !from_eval(program).starts_with('/') {
            let (name, listed) = self.folder.file(from_eval(program))?;
            script::check(&name, &listed.host_path)?;
            if !listed.executable {
                return Err(Error::usage(format!("`{name}` is not executable"))
                    .with_mend(format!("run `chmod +x {name}`, or name its interpreter first, like [sh, {name}]")));
            }
        }
        Ok(argv)
    }

    /// Returns the host paths of the files that are present only when confirming.
    pub(super) fn private(
        &self,
        manifest: &Manifest,
        keys: &ScorerKeys,
        program: &ScorerProgram,
        mounts: &[TaskMount],
    ) -> Result<BTreeSet<&Path>> {
        let scorer = match program {
            ScorerProgram::Python { file, .. } => Some(file.clone()),
            ScorerProgram::Bench(_) | ScorerProgram::Harbor(_) => None,
            // The evaluator is the program itself, or the script that follows an interpreter.
            ScorerProgram::Command { argv } => {
                argv.iter().take(2).find_map(|word| self.folder.file(from_eval(word)).ok()).map(|(name, _)| name)
            }
        };
        let roles = [
            ("the evaluator", &scorer),
            ("the seed", &manifest.solution),
            ("the description", &manifest.description_file),
        ];
        let needed: Vec<_> =
            roles.into_iter().filter_map(|(role, path)| Some((role, folder::name_of(path.as_ref()?).ok()?))).collect();
        let read = |entry: &str| private::files_of(entry, &self.folder, &needed);
        let mut sets = self.each("scorer.private", keys.private.as_ref(), read)?;
        for mount in mounts.iter().filter(|mount| mount.scorer_only) {
            if let MountedFrom::Task(name) = &mount.source {
                sets.push(self.at("scorer.mounts", read(name))?);
            }
        }
        Ok(sets.into_iter().flatten().collect())
    }

    /// Returns the host paths of the files that only the scorer can read.
    pub(super) fn hidden(&self, manifest: &Manifest, keys: &ScorerKeys) -> Result<BTreeSet<&Path>> {
        let read = |entry: &str| private::files_of(entry, &self.folder, &[]);
        match &keys.hidden {
            None | Some(HiddenKey::Switch(false)) => Ok(BTreeSet::new()),
            Some(HiddenKey::Named(names)) => {
                Ok(self.each("scorer.hidden", Some(names), read)?.into_iter().flatten().collect())
            }
            Some(HiddenKey::Switch(true)) => {
                let seed = self.optional("solution", manifest.solution.as_deref(), read)?.unwrap_or_default();
                Ok(&self.at("scorer.hidden", read("**"))? - &seed)
            }
        }
    }
}

fn cascade(key: Option<&CascadeKey>, direction: Direction) -> Result<Option<Cascade>> {
    match key {
        // The usual thresholds are for scores that rise towards 1, so every valid result passes.
        None | Some(CascadeKey::Switch(true)) if direction == Direction::Minimize => Ok(Some(Cascade::default())),
        None | Some(CascadeKey::Switch(true)) => {
            Ok(Some(Cascade { thresholds: DEFAULT_THRESHOLDS.to_vec(), ..Cascade::default() }))
        }
        Some(CascadeKey::Switch(false)) => Ok(None),
        Some(CascadeKey::Thresholds(thresholds)) if thresholds.is_empty() => {
            Err(Error::usage("the list is empty").with_mend("write true, false, or thresholds like [0.3, 0.6]"))
        }
        Some(CascadeKey::Thresholds(thresholds)) => {
            Ok(Some(Cascade { thresholds: thresholds.clone(), ..Cascade::default() }))
        }
    }
}

/// Strips a leading `/eval/` from `word`, if it has one.
fn from_eval(word: &str) -> &str {
    word.strip_prefix(container_layout::EVAL).and_then(|rest| rest.strip_prefix('/')).unwrap_or(word)
}
