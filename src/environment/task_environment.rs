//! Puts together a task's judge and its way out, under a trial's conditions.

use std::sync::Arc;

use tempfile::TempDir;
use tokio::sync::watch;

use super::{Images, RunContext, cache, siblings};
use crate::agent::Cli;
use crate::agent::fetch::CliSource;
use crate::config::forwarded_value;
use crate::domain::{ContainerSettings, Result, Task, container_layout};
use crate::gateway::{Proxy, Refusal};
use crate::image::{host_trust, layer_entries};
use crate::runtime::archive::{Content, Entry};
use crate::runtime::{Connection, ConnectionSink, allocation};
use crate::scorer::{HostAccess, Limits, ScoringService};

pub struct TaskEnvironment {
    pub judge: ScoringService,
    pub proxy: Proxy,
    /// Besides the task's own.
    pub agent_variables: Vec<(String, String)>,
    /// The uid that may also reach the CLI's vendor: the agent's while it runs, and never a scorer's.
    pub vendor_user: watch::Sender<Option<u32>>,
    vendor_proxy: Proxy,
    _sibling_folder: Option<TempDir>,
}

impl TaskEnvironment {
    /// Gets the images ready first. Its scorings take turns with those of all who share `hooks`.
    pub async fn prepare(
        task: &Task,
        conditions: &ContainerSettings,
        cli: Option<(&dyn Cli, &CliSource)>,
        context: &RunContext,
    ) -> Result<(Images, Self)> {
        let images = Box::pin(Images::prepare(task, conditions, cli, context)).await?;
        let mut bench = Box::pin(Self::new(&images, task, conditions)).await?;
        bench.judge.turns = context.scorings.clone();
        Ok((images, bench))
    }

    pub async fn new(images: &Images, task: &Task, conditions: &ContainerSettings) -> Result<Self> {
        Self::using_cache(images, task, conditions, cache::Use::Read).await
    }

    pub(super) async fn using_cache(
        images: &Images,
        task: &Task,
        conditions: &ContainerSettings,
        usage: cache::Use,
    ) -> Result<Self> {
        let (egress, mut task) = (&conditions.egress, task.clone());
        task.files.extend(images.downloaded.iter().cloned());
        let proxy = Proxy::new(egress.hosts.clone());
        let vendor_rules = images.vendor_hosts.iter().flat_map(|rule| rule.parse());
        let vendor_proxy = Proxy::new(egress.hosts.iter().cloned().chain(vendor_rules).collect());
        let vendor_user = watch::Sender::new(None);
        let leaves_host = egress.open || egress.hosts.iter().any(|rule| rule.loopback_port().is_none());
        let needs_trust = (leaves_host || !images.vendor_hosts.is_empty()) && !conditions.local;
        let (mut files, trust) = if needs_trust { host_trust()? } else { Default::default() };
        // The agent is pointed at the proxy even when that allows nothing, so that its attempts are on record.
        let mut agent_variables: Vec<_> = Proxy::variables().filter(|_| !egress.open).chain(trust).collect();
        if leaves_host {
            task.environment.env.extend(agent_variables.clone());
        }
        for variable in &task.environment.forwarded {
            let value = forwarded_value(variable, &task.name)?;
            agent_variables.extend((!variable.scorer_only).then(|| (variable.name.clone(), value.clone())));
            let readers =
                if variable.scorer_only { &mut task.environment.scorer_env } else { &mut task.environment.env };
            readers.insert(variable.name.clone(), value);
        }
        task.scorer.shared = conditions.shared_scoring;
        let limits = match &images.built {
            Some(built) => Limits::new(built.engine.facts().await?, allocation()?, conditions.memory, conditions.cpus),
            None => {
                files.extend(what_an_image_would_hold(images));
                Limits::local(conditions.memory, conditions.cpus)
            }
        };
        let (mounts, groups, gpus) = (Vec::new(), Vec::new(), conditions.gpus.clone());
        let sink = by_user(vendor_user.subscribe(), vendor_proxy.sink(), proxy.sink());
        let mut outlet = HostAccess { bridge: egress.open, ports: proxy.ports(), sink, files, mounts, groups, gpus };
        let engine = images.built.as_ref().map(|built| &built.engine);
        cache::attach(engine, &mut outlet, &mut task, usage).await?;
        let _sibling_folder = siblings::attach(engine, &mut outlet, &mut task).await?;
        let judge = ScoringService {
            engine: images.built.as_ref().map(|built| (built.engine.clone(), built.scoring.id.clone())),
            task: Arc::new(task),
            limits,
            turns: None,
            awake: Arc::default(),
            has_machine: false,
            standby: Arc::default(),
            outlet,
        };
        Ok(Self { judge, proxy, agent_variables, vendor_user, vendor_proxy, _sibling_folder })
    }

    /// Takes the requests that the proxies have refused since the last call.
    pub fn take_refusals(&self) -> Vec<Refusal> {
        [&self.proxy, &self.vendor_proxy].into_iter().flat_map(Proxy::take_refusals).collect()
    }
}

fn by_user(user: watch::Receiver<Option<u32>>, theirs: ConnectionSink, others: ConnectionSink) -> ConnectionSink {
    Arc::new(move |connection: Connection| {
        let sink = if *user.borrow() == Some(connection.uid) { &theirs } else { &others };
        sink(connection)
    })
}

fn what_an_image_would_hold(images: &Images) -> Vec<Entry> {
    let links = images.cli.iter().flat_map(|cli| &cli.files).map(|(name, path)| {
        Entry::new(
            &format!("{}/{name}", container_layout::CLI_DIR),
            0o777,
            Content::Link(path.to_string_lossy().into_owned()),
        )
    });
    layer_entries().into_iter().chain(links).collect()
}
