//! Puts together a task's judge and its way out, under a trial's conditions.

use std::sync::Arc;

use tempfile::TempDir;

use super::conditions::forwarded_value;
use super::recorder::Recorder;
use super::{Images, cache, siblings};
use crate::domain::{Conditions, EventKind, Flag, Result, Task, inside};
use crate::gateway::{Proxy, Refusal};
use crate::image::{host_trust, layer_entries};
use crate::runtime::archive::{Content, Entry};
use crate::scorer::{Judge, Limits, Outlet};

pub struct Bench {
    pub judge: Judge,
    pub proxy: Proxy,
    /// Besides the task's own.
    pub agent_variables: Vec<(String, String)>,
    _sibling_folder: Option<TempDir>,
}

impl Bench {
    pub async fn new(images: &Images, task: &Task, conditions: &Conditions) -> Result<Self> {
        Self::using_cache(images, task, conditions, cache::Use::Read).await
    }

    pub(super) async fn using_cache(
        images: &Images,
        task: &Task,
        conditions: &Conditions,
        usage: cache::Use,
    ) -> Result<Self> {
        let (egress, mut task) = (&conditions.egress, task.clone());
        task.files.extend(images.downloaded.iter().cloned());
        let proxy = Proxy::new(egress.hosts.clone());
        let leaves_host = egress.open || egress.hosts.iter().any(|rule| rule.loopback_port().is_none());
        let (mut files, trust) = if leaves_host && !conditions.local { host_trust()? } else { Default::default() };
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
            Some(built) => Limits::new(built.engine.facts().await?, conditions.memory, conditions.cpus),
            None => {
                files.extend(what_an_image_would_hold(images));
                Limits::local(conditions.memory, conditions.cpus)
            }
        };
        let (mounts, groups, gpus) = (Vec::new(), Vec::new(), conditions.gpus.clone());
        let mut judge = Judge {
            engine: images.built.as_ref().map(|built| (built.engine.clone(), built.scoring.id.clone())),
            task: Arc::new(task.clone()),
            limits,
            turns: None,
            awake: Arc::default(),
            has_machine: false,
            outlet: Outlet {
                bridge: egress.open,
                ports: proxy.ports(),
                sink: proxy.sink(),
                files,
                mounts,
                groups,
                gpus,
            },
        };
        cache::attach(&mut judge, &mut task, usage).await?;
        let _sibling_folder = siblings::attach(&mut judge, &mut task).await?;
        judge.task = Arc::new(task);
        Ok(Self { judge, proxy, agent_variables, _sibling_folder })
    }

    pub(super) fn record_refusals(&self, recorder: &mut Recorder) {
        for Refusal { request, reason } in self.proxy.take_refusals() {
            let detail = format!("{request}: {reason}");
            recorder.emit(EventKind::Refused { request, reason });
            recorder.flag(Flag::RefusedEgress, detail);
        }
    }
}

fn what_an_image_would_hold(images: &Images) -> Vec<Entry> {
    let links = images.cli.iter().flat_map(|cli| &cli.files).map(|(name, path)| {
        Entry::new(&format!("{}/{name}", inside::CLI_DIR), 0o777, Content::Link(path.to_string_lossy().into_owned()))
    });
    layer_entries().into_iter().chain(links).collect()
}
