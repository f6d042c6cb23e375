//! Puts together a task's judge and its way out, under a trial's conditions.

use std::sync::Arc;

use super::Images;
use super::recorder::Recorder;
use crate::domain::{Conditions, EventKind, Flag, Result, Task};
use crate::gateway::{Proxy, Refusal};
use crate::image::host_trust;
use crate::runtime::Engine;
use crate::scorer::{Judge, Limits, Outlet};

#[derive(Clone)]
pub struct Bench {
    pub judge: Judge,
    pub proxy: Proxy,
    /// Besides the task's own.
    pub agent_variables: Vec<(String, String)>,
}

impl Bench {
    pub async fn new(engine: &Engine, images: &Images, task: &Task, conditions: &Conditions) -> Result<Self> {
        let (egress, mut task) = (&conditions.egress, task.clone());
        let proxy = Proxy::new(egress.hosts.clone());
        let leaves_host = egress.open || egress.hosts.iter().any(|rule| rule.loopback_port().is_none());
        let (files, trust) = if leaves_host { host_trust()? } else { Default::default() };
        // The agent is pointed at the proxy even when that allows nothing, so that its attempts are on record.
        let agent_variables: Vec<_> = Proxy::variables().filter(|_| !egress.open).chain(trust).collect();
        if leaves_host {
            task.environment.env.extend(agent_variables.clone());
        }
        task.scorer.shared = conditions.shared_scoring;
        let judge = Judge {
            engine: engine.clone(),
            task: Arc::new(task),
            image: images.scoring.id.clone(),
            limits: Limits::new(engine.facts().await?, conditions.memory, conditions.cpus),
            outlet: Outlet { bridge: egress.open, ports: proxy.ports(), sink: proxy.sink(), files },
        };
        Ok(Self { judge, proxy, agent_variables })
    }

    pub(super) fn record_refusals(&self, recorder: &mut Recorder) {
        for Refusal { request, reason } in self.proxy.take_refusals() {
            let detail = format!("{request}: {reason}");
            recorder.emit(EventKind::Refused { request, reason });
            recorder.flag(Flag::RefusedEgress, detail);
        }
    }
}
