//! A task with everything that its containers need: images, limits, variables and a way out.

use std::sync::Arc;

use tempfile::TempDir;
use tokio::sync::watch;

use super::cache::{self, CacheMode};
use super::context::RunContext;
use super::images::Images;
use super::siblings;
use crate::config::forwarded_value;
use crate::container::{ContainerFactory, HostAccess, Limits, Program, SharedFiles, agent_files};
use crate::domain::{ContainerSettings, PathMap, Result, SolutionKind, Task, container_layout};
use crate::gateway::{Proxy, Refusal};
use crate::image::{host_trust, layer_entries, seed_entries};
use crate::runtime::archive::{Content, Entry};
use crate::runtime::{Connection, ConnectionSink, allocation};
use crate::scorer::ScoringService;

pub struct TaskEnvironment {
    /// The task as it runs here, with its downloads, the host's variables and the chosen isolation.
    pub task: Arc<Task>,
    pub images: Images,
    pub containers: ContainerFactory,
    pub scorer: ScoringService,
    /// The variables that the agent has besides the task's own.
    pub agent_variables: Vec<(String, String)>,
    /// The agent's own files, which only its container gets.
    pub agent_files: Option<SharedFiles>,
    /// The uid that may also reach the CLI's vendor. It is the agent's while that runs, and never a scorer's.
    pub vendor_user: watch::Sender<Option<u32>>,
    proxy: Proxy,
    vendor_proxy: Proxy,
    _sibling_folder: Option<TempDir>,
}

impl TaskEnvironment {
    /// Sets a task up on its images. Its scorings share permits with all that use `context`.
    pub async fn new(images: &Images, task: &Task, settings: &ContainerSettings, context: &RunContext) -> Result<Self> {
        Box::pin(Self::with_cache_mode(images, task, settings, context, CacheMode::Read)).await
    }

    pub(super) async fn with_cache_mode(
        images: &Images,
        task: &Task,
        settings: &ContainerSettings,
        context: &RunContext,
        cache_mode: CacheMode,
    ) -> Result<Self> {
        let egress = &settings.egress;
        let mut task = task.clone();
        task.files.extend(images.downloaded.iter().cloned());
        task.scorer.shared = settings.shared_scoring;
        task.scorer.is_seal_chosen |= settings.is_seal_chosen;

        let proxy = Proxy::new(egress.hosts.clone());
        let vendor_rules = images.vendor_hosts.iter().flat_map(|rule| rule.parse());
        let vendor_proxy = Proxy::new(egress.hosts.iter().cloned().chain(vendor_rules).collect());
        let vendor_user = watch::Sender::new(None);
        let leaves_host = egress.open || egress.hosts.iter().any(|rule| rule.loopback_port().is_none());
        let needs_trust = (leaves_host || !images.vendor_hosts.is_empty()) && !settings.local;
        let (mut files, trust) = if needs_trust { host_trust()? } else { Default::default() };
        // The agent is pointed at the proxy even when that allows nothing, so that its attempts are on record. In a Harbor
        // task that would keep it from the container's own servers, whose names we cannot know.
        let has_proxy = !egress.open
            && (task.solution.shape != SolutionKind::Container || leaves_host || !images.vendor_hosts.is_empty());
        let services = task.services().iter();
        let neighbours: Vec<&str> =
            services.flat_map(|service| &service.networks).flat_map(|it| &it.aliases).map(String::as_str).collect();
        let mut agent_variables: Vec<_> = Proxy::variables(&neighbours).filter(|_| has_proxy).chain(trust).collect();
        if leaves_host {
            task.environment.env.extend(agent_variables.clone());
        }
        agent_variables.extend(forward_variables(&mut task)?);

        let built = images.built.as_ref();
        let limits = match built {
            Some(built) => Limits::new(built.engine.facts().await?, allocation()?, settings.memory, settings.cpus),
            None => {
                files.extend(files_in_place_of_image(images));
                if let Some(repository) = &task.solution.repository {
                    let place = repository.place_in_image();
                    files.extend(seed_entries(repository, |name| Some(format!("{place}/{name}")))?);
                }
                Limits::local(settings.memory, settings.cpus)
            }
        };
        let sink = route_by_user(vendor_user.subscribe(), vendor_proxy.sink(), proxy.sink());
        let mut access = HostAccess {
            bridge: egress.open,
            proxy: Some((proxy.ports(), sink)),
            files,
            gpus: settings.gpus.clone(),
            ..HostAccess::default()
        };
        let engine = built.map(|built| &built.engine);
        cache::attach(engine, &mut access, &mut task, cache_mode).await?;
        let _sibling_folder = siblings::attach(engine, &mut access, &mut task).await?;

        let image = built.map(|built| built.scoring.id.clone()).unwrap_or_default();
        let (access, progress) = (Arc::new(access), Some(context.progress.clone()));
        let containers = ContainerFactory { engine: engine.cloned(), image, limits, access, progress };
        let task = Arc::new(task);
        let scorer = ScoringService::new(task.clone(), containers.clone(), context.scorings.clone());
        let scorer = if context.team.is_some() { scorer.for_team() } else { scorer };
        let images = images.clone();
        Ok(Self {
            task,
            images,
            containers,
            scorer,
            agent_variables,
            agent_files: context.agent_files.as_ref().map(|own| agent_files(&own.files)),
            vendor_user,
            proxy,
            vendor_proxy,
            _sibling_folder,
        })
    }

    /// Returns a program, with no command line yet, that has the agent's variables, home and working directory.
    pub fn agent_program(&self, user_name: &str, paths: &PathMap) -> Program {
        let env = self.task.environment.env.clone().into_iter().chain(self.agent_variables.clone()).collect();
        let mut program = Program { env, directory: paths.of(container_layout::WORKSPACE), ..Program::default() };
        program.set_user(user_name, &paths.of(container_layout::AGENT_HOME));
        program
    }

    /// Takes the requests that the proxies have refused since the last call.
    pub fn take_refusals(&self) -> Vec<Refusal> {
        [&self.proxy, &self.vendor_proxy].into_iter().flat_map(Proxy::take_refusals).collect()
    }
}

/// Gives the task the values of its forwarded variables, and returns those that the agent may read.
fn forward_variables(task: &mut Task) -> Result<Vec<(String, String)>> {
    let mut for_agent = Vec::new();
    for variable in &task.environment.forwarded {
        let (name, value) = (variable.name.clone(), forwarded_value(variable, &task.name)?);
        if variable.scorer_only {
            task.environment.scorer_env.insert(name, value);
        } else {
            task.environment.env.insert(name.clone(), value.clone());
            for_agent.push((name, value));
        }
    }
    Ok(for_agent)
}

fn route_by_user(user: watch::Receiver<Option<u32>>, theirs: ConnectionSink, others: ConnectionSink) -> ConnectionSink {
    Arc::new(move |connection: Connection| {
        let sink = if *user.borrow() == Some(connection.uid) { &theirs } else { &others };
        sink(connection)
    })
}

/// Returns the guest, the harness and links to the CLI, which a local trial has no image to get from.
fn files_in_place_of_image(images: &Images) -> Vec<Entry> {
    let links = images.cli.iter().flat_map(|cli| &cli.files).map(|(name, path)| {
        let target = Content::Link(path.to_string_lossy().into_owned());
        Entry::new(&format!("{}/{name}", container_layout::CLI_DIR), 0o777, target)
    });
    layer_entries().into_iter().chain(links).collect()
}
