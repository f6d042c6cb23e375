//! The loader for Harbor's format: `task.toml`, `instruction.md`, `environment/`, `tests/` and perhaps `solution/`.

mod compose;
mod contents;
mod manifest;
mod steps;
#[cfg(test)]
mod tests;
mod values;

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use self::compose::Compose;
use self::manifest::{EnvironmentMode, EnvironmentTable, PhaseTable, RewardStrategy, TaskToml};
use self::values::{at, optional, unsupported};
use super::folder::{self, Folder};
use super::{rules, script, text};
use crate::domain::harbor::{Harbor, Oracle, Phase, Separate, names_root};
use crate::domain::service::{MAIN, Service};
use crate::domain::text::{head, printable};
use crate::domain::{
    Egress, Environment, Error, Format, Forwarded, Gpus, ImageSource, Inferred, MetricChoice, Result, Scorer,
    ScorerProgram, Solution, SolutionKind, Task, TaskBudgets, TaskFile,
};

const TEST_SCRIPT: &str = "tests/test.sh";
const SOLVE_SCRIPT: &str = "solution/solve.sh";
const VERIFIER_TIMEOUT: Duration = Duration::from_secs(600);

pub fn load(path: &Path) -> Result<Task> {
    let written = text::read(path)?;
    let manifest = toml::from_str(&written).map_err(|error| {
        let line = error.span().map_or(1, |span| 1 + written.bytes().take(span.start).filter(|b| *b == b'\n').count());
        // The line is quoted, so that a no-break space shows.
        let excerpt = head(written.lines().nth(line - 1).unwrap_or_default(), 100);
        Error::usage(format!("{}:{line}: {}, in {excerpt:?}", text::show_path(path), printable(error.message())))
    })?;
    let root = folder::root_of(path)?;
    let source = root.join(path.file_name().unwrap_or_default());
    let folder = Folder::list(&root, &source)?;
    at(&text::show_path(path), task(&manifest, &folder, &source))
}

fn task(manifest: &TaskToml, folder: &Folder, source: &Path) -> Result<Task> {
    let written = &manifest.environment;
    let (mut env, mut forwarded) = values::variables("environment", &written.env, false)?;
    let (memory, cpus) = (values::memory("environment", written)?, values::cpus("environment", written)?);
    let limits =
        [("MEMORY", format!("{}M", memory.unwrap_or(2 << 30) >> 20)), ("CPUS", cpus.unwrap_or(1.0).to_string())];
    let given = limits.map(|(name, value)| (name.to_owned(), value)).into_iter().chain(env.clone());
    let mut compose = compose::load(folder, given.collect())?;
    // The agent's service lends the task what `task.toml` leaves open.
    let mut main = Service::default();
    if let Some(service) = compose.services.iter_mut().find(|service| service.name == MAIN) {
        main = service.clone();
        (service.image, service.env, service.forwarded) = Default::default();
    }
    env = main.env.into_iter().chain(env).collect();
    forwarded.extend(main.forwarded.into_iter().filter(|variable| !written.env.contains_key(&variable.name)));
    let own_image = image("environment", Some(written), "environment", folder)?;
    let image = if written.docker_image.is_some() { own_image } else { main.image.or(own_image) }.ok_or_else(|| {
        Error::usage("the task has no image").with_mend("add environment/Dockerfile, or set environment.docker_image")
    })?;
    let files = contents::files(folder)?;
    let harbor = harbor(manifest, folder, &files, &compose, &mut forwarded)?;
    let agent_timeout = match &harbor.steps[..] {
        [] => optional("agent.timeout_sec", &manifest.agent.timeout_sec, rules::duration)?,
        steps => steps.iter().map(|step| step.agent_timeout).sum(),
    };
    let description = match &harbor.steps[..] {
        [] => contents::instruction(folder, "instruction.md")?,
        steps => steps.iter().map(|step| &*step.instruction).collect::<Vec<_>>().join("\n\n"),
    };
    let folder_name = folder.root().file_name().unwrap_or_default().to_string_lossy();
    let gpus = optional("environment.gpus", &written.gpus, |text| text.parse().map_err(Error::usage))?;
    let environment = Environment {
        setup: Vec::new(),
        image,
        pip: Vec::new(),
        apt: Vec::new(),
        env,
        memory: memory.or(main.memory),
        cpus: cpus.or(main.cpus),
        disk: values::storage(written)?,
        egress: union(&harbor.agent.egress, &harbor.verifier.egress),
        mounts: Vec::new(),
        forwarded,
        scorer_env: Default::default(),
        gpus: gpus.filter(|gpus| *gpus != Gpus::Count(0)).or(compose.gpus),
        docker_access: false,
        cache: None,
        local: false,
    };
    let timeout = optional("verifier.timeout_sec", &manifest.verifier.timeout_sec, rules::duration)?;
    Ok(Task {
        name: at("task.name", rules::label(manifest.task.name.as_deref().unwrap_or(&folder_name)))?,
        description,
        workflow: Default::default(),
        solution: Solution::unseeded(SolutionKind::Container),
        reference_score: Some(1.0),
        failure_score: 0.0,
        scorer: Scorer {
            program: ScorerProgram::Harbor(Box::new(harbor)),
            timeout: timeout.unwrap_or(VERIFIER_TIMEOUT),
            metric: "reward".into(),
            timed: false,
            shared: false,
            mean: None,
            metric_choice: MetricChoice::Fixed,
            pattern: None,
            direction: Default::default(),
            repeats: 1,
            is_seal_chosen: false,
            is_benchmark: false,
            adapter: None,
        },
        environment,
        budgets: TaskBudgets { timeout: agent_timeout, ..TaskBudgets::default() },
        files,
        downloads: Vec::new(),
        inferred: Inferred::default(),
        format: Format::Harbor,
        source: source.to_owned(),
        keys: Default::default(),
        hash: String::new(),
    })
}

/// Returns the image that `table` names, or else the one that is built from the folder `context`.
fn image(
    table: &str,
    written: Option<&EnvironmentTable>,
    context: &str,
    folder: &Folder,
) -> Result<Option<ImageSource>> {
    written.map_or(Ok(()), |written| values::check_supported(table, written))?;
    if let Some(name) = written.and_then(|written| written.docker_image.as_ref()) {
        return at(&format!("{table}.docker_image"), rules::image(name)).map(|name| Some(ImageSource::Named(name)));
    }
    let name = format!("{context}/Dockerfile");
    let file = folder.files().get(&name).map(|listed| listed.host_path.clone());
    Ok(file.map(|file| ImageSource::Dockerfile { file, context: folder.root().join(context), name }))
}

/// Loads the settings that only a Harbor task has, and adds the verifier's forwarded variables to `forwarded`.
fn harbor(
    manifest: &TaskToml,
    folder: &Folder,
    files: &[TaskFile],
    compose: &Compose,
    forwarded: &mut Vec<Forwarded>,
) -> Result<Harbor> {
    let separate = separate(&manifest.verifier, folder)?;
    let (mut agent, mut verifier) = phases(manifest, forwarded)?;
    if compose.is_offline {
        agent.egress = Egress::default();
        verifier.egress = separate.as_ref().map(|_| verifier.egress).unwrap_or_default();
    }
    let (services, steps) = (&compose.services, steps::load(manifest, folder, &compose.services)?);
    let is_covered = agent.egress.open || union(&agent.egress, &verifier.egress) == union(&agent.egress, &agent.egress);
    if separate.is_none() && !is_covered {
        return Err(Error::usage(
            "the verifier has more network than the agent, and a container cannot change its own",
        )
        .with_mend("set verifier.environment_mode = \"separate\", or give both the same network_mode"));
    }
    let file = |name: &str| files.iter().find(|file| file.name == name);
    // A step has a script of its own, or else the task's.
    let scripts = |name: &str| match &steps[..] {
        [] => vec![file(name).ok_or(name.to_owned())],
        steps => steps.iter().map(|step| file(&step.path(name)).or(file(name)).ok_or(step.path(name))).collect(),
    };
    if let Some(missing) = scripts(TEST_SCRIPT).into_iter().find_map(Result::err)
        && separate.as_ref().is_none_or(|separate| separate.image.is_none())
    {
        return Err(folder.missing(&missing));
    }
    let collect = manifest.verifier.collect.iter().map(|hook| values::collect(hook, services));
    let collect: Vec<_> = at("verifier.collect", collect.collect())?;

    let mut users = vec![("agent.user", &agent.user), ("verifier.user", &verifier.user)];
    users.extend(
        collect.iter().filter(|hook| hook.service.is_none()).map(|hook| ("a user under verifier.collect", &hook.user)),
    );
    let root = users.iter().find(|(_, user)| user.as_deref().is_some_and(names_root));
    let mut needs_root = root.map(|(key, _)| format!("{key} is root"));
    for (name, user) in [(TEST_SCRIPT, &verifier.user), (SOLVE_SCRIPT, &agent.user)] {
        for file in scripts(name).into_iter().flatten() {
            script::check(&file.name, &file.host_path)?;
            let manager = contents::package_manager(file)?.filter(|_| user.is_none());
            needs_root =
                needs_root.or(manager.map(|manager| format!("{} installs packages with {manager}", file.name)));
        }
    }
    let (written, has_oracle) = (&manifest.environment, scripts(SOLVE_SCRIPT).iter().all(Result::is_ok));
    let (env, forwarded) = values::variables("solution", &manifest.solution.env, false)?;
    Ok(Harbor {
        workdir: values::workdir("environment", &manifest.environment)?,
        copies_environment: !folder.files().contains_key("environment/Dockerfile") && services.is_empty(),
        agent,
        verifier,
        separate,
        artifacts: at("artifacts", manifest.artifacts.iter().map(|it| values::artifact(it, services)).collect())?,
        collect,
        oracle: has_oracle.then_some(Oracle { env, forwarded }),
        needs_root,
        healthcheck: at("environment.healthcheck", written.healthcheck.as_ref().map(values::healthcheck).transpose())?,
        mcp_servers: at("environment.mcp_servers", written.mcp_servers.iter().map(values::mcp_server).collect())?,
        skills_dir: at(
            "environment.skills_dir",
            written.skills_dir.as_deref().map(values::container_path).transpose(),
        )?,
        counts_last_step: !steps.is_empty() && manifest.multi_step_reward_strategy == Some(RewardStrategy::Final),
        steps,
        services: services.clone(),
        unlisted: contents::unlisted(folder)?,
    })
}

/// Loads the agent's phase and the verifier's, and adds the verifier's forwarded variables to `forwarded`.
fn phases(manifest: &TaskToml, forwarded: &mut Vec<Forwarded>) -> Result<(Phase, Phase)> {
    let mut baseline = values::baseline_egress("environment", &manifest.environment)?;
    let phase = |table: &str, written: &PhaseTable, baseline: &Egress, env| {
        let user = optional(&format!("{table}.user"), &written.user, rules::label)?;
        Ok::<_, Error>(Phase { user, egress: values::phase_egress(table, written, baseline)?, env })
    };
    let agent = phase("agent", &manifest.agent, &baseline, Default::default())?;
    let (mut env, from_host) = match &manifest.verifier.environment {
        Some(own) => {
            baseline = values::baseline_egress("verifier.environment", own)?;
            values::variables("verifier.environment", &own.env, true)?
        }
        None => (BTreeMap::new(), Vec::new()),
    };
    let (more, more_from_host) = values::variables("verifier", &manifest.verifier.env, true)?;
    env.retain(|name, _| !manifest.verifier.env.contains_key(name));
    env.extend(more);
    forwarded.extend(from_host.into_iter().chain(more_from_host));
    Ok((agent, phase("verifier", &manifest.verifier, &baseline, env)?))
}

/// Loads the settings of the verifier's own container, if it has one.
fn separate(verifier: &PhaseTable, folder: &Folder) -> Result<Option<Separate>> {
    let (table, own) = ("verifier.environment", verifier.environment.as_ref());
    match (verifier.environment_mode, own) {
        (Some(EnvironmentMode::Shared), Some(_)) => {
            Err(Error::usage("[verifier.environment] cannot apply, because verifier.environment_mode is shared")
                .with_mend("remove one"))
        }
        (None | Some(EnvironmentMode::Shared), None) => Ok(None),
        _ if let Some(name) = compose::file_in(folder, "tests") => {
            Err(unsupported(&format!("{name} gives the verifier services of its own")))
        }
        _ => Ok(Some(Separate {
            image: image(table, own, "tests", folder)?,
            has_own_settings: own.is_some(),
            workdir: own.map_or(Ok(None), |own| values::workdir(table, own))?,
            memory: own.map_or(Ok(None), |own| values::memory(table, own))?,
            cpus: own.map_or(Ok(None), |own| values::cpus(table, own))?,
        })),
    }
}

fn union(one: &Egress, other: &Egress) -> Egress {
    let mut hosts = [&one.hosts[..], &other.hosts].concat();
    hosts.sort();
    hosts.dedup();
    Egress { open: one.open || other.open, hosts }
}
