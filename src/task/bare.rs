//! A task with nothing in it, for a container in which only a CLI runs.

use std::time::Duration;

use super::native::DEFAULT_IMAGE;
use crate::domain::{Environment, ImageSource, Scorer, ScorerProgram, Solution, SolutionKind, Task};

pub fn bare(name: &str) -> Task {
    let (description, reference_score, failure_score, budgets, workflow, files) = Default::default();
    let (downloads, format, source, keys, hash) = Default::default();
    Task {
        name: name.to_owned(),
        solution: Solution { shape: SolutionKind::File { suffix: String::new() }, seed: None },
        scorer: Scorer {
            program: ScorerProgram::Command { argv: Vec::new() },
            timeout: Duration::ZERO,
            metric: String::new(),
            timed: false,
            shared: false,
            mean: None,
            is_benchmark: false,
        },
        environment: environment(),
        description,
        reference_score,
        failure_score,
        budgets,
        workflow,
        files,
        downloads,
        format,
        source,
        keys,
        hash,
    }
}

fn environment() -> Environment {
    let (pip, apt, env, memory, cpus, disk, egress) = Default::default();
    let (mounts, forwarded, scorer_env, gpus, docker_access, cache, local) = Default::default();
    let image = ImageSource::Named(DEFAULT_IMAGE.into());
    Environment {
        image,
        pip,
        apt,
        env,
        memory,
        cpus,
        disk,
        egress,
        mounts,
        forwarded,
        scorer_env,
        gpus,
        docker_access,
        cache,
        local,
    }
}
