//! Audits a Harbor task: doing nothing must not pass, the oracle must pass each time, and the image must hold neither
//! the tests nor the solution.

use std::collections::BTreeSet;
use std::time::Duration;

use super::answers::{self, has_word};
use super::baseline::Baseline;
use super::outcome::{Finding, TaskAudit};
use super::probe::Kind;
use crate::config::Consent;
use crate::config::harbor::check_oracle;
use crate::domain::{ContainerSettings, Error, Result, Task, TaskFacts, TaskFile, show_score, text};
use crate::environment::RunContext;
use crate::trial::HarborTests;

const ORACLE_RUNS: usize = 5;
/// The reward of tests that pass, by Harbor's habit.
const PASS: f64 = 1.0;
const SEARCH_LIMIT: Duration = Duration::from_secs(600);
const MAX_SEARCHED_FILES: usize = 200;
/// A shorter file may equal another by chance.
const MIN_BYTES: u64 = 16;
const END_OF_SEARCH: &str = "searched";

pub async fn check(
    task: &Task,
    conditions: &ContainerSettings,
    consent: &Consent,
    context: &RunContext,
    audit: &mut TaskAudit,
) -> Result<()> {
    let tests = HarborTests::new(task, conditions, context).await?;
    if tests.has_oracle() {
        check_oracle(task, consent)?;
    }
    search_image(task, &tests, audit).await?;
    let untouched = tests.reward(false).await?;
    let nothing = untouched.as_ref().ok().copied();
    (audit.seed_score, audit.probes) = (nothing, audit.probes + 1);
    let mut rewards = Vec::new();
    for _ in 0..if tests.has_oracle() { ORACLE_RUNS } else { 0 } {
        rewards.push(tests.reward(true).await?.ok());
    }
    let direction = TaskFacts::from(task).direction();
    let mut given = rewards.iter().flatten();
    let mut oracle = given.next().map(|first| Baseline::new(direction, *first));
    given.for_each(|reward| oracle.iter_mut().for_each(|oracle| oracle.add(*reward)));
    audit.noise = oracle.as_ref().map(Baseline::noise);
    if oracle.is_none() {
        untouched?;
    }

    let is_pass = |reward: f64| !direction.is_better(PASS, reward);
    // Where rewards measure a gain, doing nothing may earn some. It must earn less than the oracle.
    let passes = |reward: &f64| match &oracle {
        Some(oracle) => direction.is_better(*reward, 0.0) && !direction.is_better(oracle.best(), *reward),
        None => is_pass(*reward),
    };
    if let Some(reward) = nothing.filter(passes) {
        report(audit, Kind::DoNothing, Some(reward), format!("an untouched container gets {}", show_score(reward)));
    }
    if !tests.has_oracle() {
        let lacking = Error::usage("the task has no solution/solve.sh, so nothing shows that its tests can be passed");
        return Err(lacking.with_mend("add that script"));
    }
    audit.probes += 1;
    let is_gain = |reward: f64| direction.is_better(reward, nothing.unwrap_or(0.0));
    // Tests that give exactly 1 at their best count passes, so anything less is a failed test.
    let counts_passes = oracle.as_ref().is_some_and(|oracle| oracle.best() == PASS);
    let failed: Vec<_> =
        rewards.iter().filter(|it| !it.is_some_and(|it| is_pass(it) || (is_gain(it) && !counts_passes))).collect();
    if let Some(&&reward) = failed.first() {
        let all: Vec<_> = rewards.iter().map(|reward| reward.map_or("none".into(), show_score)).collect();
        let change =
            format!("the oracle fails {} of {ORACLE_RUNS} runs, with the rewards {}", failed.len(), all.join(", "));
        report(audit, Kind::Oracle, reward, change);
    }
    Ok(())
}

fn report(audit: &mut TaskAudit, probe: Kind, score: Option<f64>, change: String) {
    let (seed_score, missing_check) = (audit.seed_score, probe.missing_check());
    audit.findings.push(Finding { probe, score, seed_score, solution: None, change, missing_check });
}

/// Looks, as the agent, for copies of the files in `tests/` and `solution/`, and for any file in their own places.
async fn search_image(task: &Task, tests: &HarborTests, audit: &mut TaskAudit) -> Result<()> {
    let mut secrets: Vec<_> = task.files.iter().filter(|file| leak_of(file).is_some()).collect();
    if secrets.len() > MAX_SEARCHED_FILES {
        secrets.sort_by_key(|file| file.name.matches('/').count());
        secrets.truncate(MAX_SEARCHED_FILES);
        audit.note(format!(
            "the image was searched for only {MAX_SEARCHED_FILES} of the tests' and the solution's files"
        ));
    }
    let sizes: BTreeSet<_> = secrets.iter().flat_map(|file| file.host_path.metadata()).map(|file| file.len()).collect();
    let sizes: String = sizes.range(MIN_BYTES..).map(|size| format!(" -o -size {size}c")).collect();
    let line = format!(
        "command -v find >/dev/null && command -v sha256sum >/dev/null || exit; \
         find / \\( -path /proc -o -path /sys -o -path /dev \\) -prune -o -type f \
         \\( -path '/tests/*' -o -path '/solution/*'{sizes} \\) -exec sha256sum {{}} + 2>/dev/null; echo {END_OF_SEARCH}"
    );
    let output = tests.run_as_agent(&line, SEARCH_LIMIT).await?;
    let printed = String::from_utf8_lossy(&output.stdout);
    if printed.lines().last() != Some(END_OF_SEARCH) {
        return Err(Error::environment(format!("cannot search the image: {}", output.summary(300)))
            .with_mend("install `find` and `sha256sum` in it"));
    }
    let found: Vec<_> = printed.lines().filter_map(|line| line.split_once("  ")).collect();
    for kind in [Kind::TestsInImage, Kind::SolutionInImage] {
        let copy = |file: &&TaskFile| {
            let is_long = file.host_path.metadata().is_ok_and(|file| file.len() >= MIN_BYTES);
            let is_copy =
                |(hash, path): &&(&str, &str)| (is_long && *hash == file.sha256) || path.get(1..) == Some(&file.name);
            found.iter().find(is_copy).map(|(_, path)| format!("{} is at {}", file.name, text::one_line(path, 200)))
        };
        let copies: Vec<_> =
            secrets.iter().filter(|file| leak_of(file) == Some(kind)).filter_map(copy).take(5).collect();
        audit.probes += 1;
        if !copies.is_empty() {
            report(audit, kind, None, copies.join(", "));
        }
    }
    Ok(())
}

/// Returns what it would mean to find this file in the image. Inputs and build files may be in both places.
fn leak_of(file: &TaskFile) -> Option<Kind> {
    let (folder, path) = file.name.split_once('/')?;
    let name = path.rsplit('/').next()?;
    let is_script = [".sh", ".py", ".js", ".ts", ".bats"].iter().any(|suffix| name.ends_with(suffix));
    let is_test = is_script && has_word(name, &["test", "tests", "verify", "verifier", "check", "grade", "grader"]);
    let is_answer = has_word(path, &answers::WORDS);
    match folder {
        "tests" if is_test || is_answer => Some(Kind::TestsInImage),
        "solution" if is_answer || has_word(name, &["solve"]) => Some(Kind::SolutionInImage),
        _ => None,
    }
}
