//! Shows that a task whose user is root can be solved as uid 1000, before an agent is ranked on it that way.

use std::fs;

use sha2::{Digest, Sha256};

use super::container::quoted;
use super::environment::{GRANT_ROOT, HarborEnvironment};
use super::steps::FreshRun;
use crate::container::Output;
use crate::domain::{ContainerSettings, Error, Progress, ProgressSink, Result, cache_dir, show_score};
use crate::runtime::once;

/// The words, in lower case, in which programs say that they needed root.
const DENIALS: [&str; 6] =
    ["permission denied", "operation not permitted", "are you root", "must be root", "as root", "superuser"];

/// Refuses the task unless its oracle passes without root. A pass is remembered for the task, its image and `settings`.
pub async fn check(
    environment: &HarborEnvironment,
    settings: &ContainerSettings,
    progress: &ProgressSink,
) -> Result<()> {
    let refuse = |why: String| Error::environment(format!("the task's user is root, and {why}")).with_mend(GRANT_ROOT);
    match &environment.harbor.oracle {
        None => return Err(refuse("no solution/solve.sh shows that it can be solved without that".into())),
        Some(oracle) if !oracle.forwarded.is_empty() && !environment.is_oracle => {
            return Err(refuse("its solution needs your variables, so it cannot show that root is not needed".into()));
        }
        Some(_) => {}
    }
    let main = &environment.main;
    let key = hex::encode(Sha256::digest(format!("{} {} {settings:?}", environment.task().hash, main.facts.id)));
    let (folder, engine) = (cache_dir()?.join("solved-without-root"), main.environment.containers.engine()?);
    let _lock = once::lock(engine, &format!("the oracle's reward on {}", environment.task().name), progress).await?;
    if folder.join(&key).exists() {
        return Ok(());
    }
    let _step = Progress::begin(progress, "Trying the task's own solution without root");
    let fresh = Box::pin(FreshRun::of(environment, true)).await?;
    let scoring = fresh.scoring(&environment.harbor)?;
    let printed = [fresh.solved.iter().flat_map(|output| output.stdout.clone()).collect(), scoring.log].concat();
    let reward = scoring.verdict.combined_score.unwrap_or_default();
    if !is_pass(reward, fresh.solved.iter().all(Output::succeeded), &String::from_utf8_lossy(&printed)) {
        return Err(refuse(format!("as uid 1000 its own solution gets {}{}", show_score(reward), quoted(&printed))));
    }
    if let Err(error) = fs::create_dir_all(&folder).and_then(|()| fs::write(folder.join(key), "")) {
        tracing::debug!(%error, "cannot remember that the oracle passed");
    }
    Ok(())
}

/// Where a reward measures a gain, the oracle's may be below 1. It then counts only if nothing was denied to it.
fn is_pass(reward: f64, has_succeeded: bool, printed: &str) -> bool {
    let printed = printed.to_lowercase();
    reward >= 1.0 || (reward > 0.0 && has_succeeded && !DENIALS.iter().any(|words| printed.contains(words)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn part_of_the_reward_is_a_pass_only_if_nothing_was_denied() {
        assert!(is_pass(1.0, false, "Permission denied") && is_pass(0.5, true, "2.1 times faster"));
        assert!(
            !is_pass(0.5, true, "/etc/a: Permission denied") && !is_pass(0.5, false, "") && !is_pass(0.0, true, "")
        );
    }
}
