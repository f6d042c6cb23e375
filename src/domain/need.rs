//! What a task needs from outside its own folder and image.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::{Gpus, Grant, Task, TaskMount};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Need {
    Gpu,
    /// The task needs a server on the host.
    Judge,
    /// The task needs the engine's socket.
    Socket,
    DataSet,
    Network,
    Variables,
}

impl Need {
    /// Returns the needs of `task`, each with a description such as the hosts' names.
    pub fn of(task: &Task) -> BTreeMap<Self, String> {
        let environment = &task.environment;
        let gpus = environment.gpus.iter().filter(|gpus| **gpus != Gpus::Count(0)).map(Gpus::to_string);
        let hosts = environment.egress.hosts.iter().map(|host| match host.loopback_port() {
            Some(_) => (Self::Judge, host.to_string()),
            None => (Self::Network, host.to_string()),
        });
        let mounts = environment.mounts.iter().filter_map(TaskMount::host_path);
        let needs = gpus
            .map(|gpus| (Self::Gpu, gpus))
            .chain(environment.egress.open.then(|| (Self::Network, "any host".into())))
            .chain(hosts)
            .chain(environment.docker_access.then(|| (Self::Socket, "for sibling containers".into())))
            .chain(mounts.map(|path| (Self::DataSet, path.display().to_string())))
            .chain(task.downloads.iter().map(|download| (Self::DataSet, download.name.clone())))
            .chain(environment.cache.iter().map(|name| (Self::DataSet, format!("cache {name}"))))
            .chain(BTreeSet::from_iter(task.host_variables().map(|variable| (Self::Variables, variable.from.clone()))));
        let stated: Vec<_> = needs.collect();
        let inferred = task.inferred.needs.iter().filter(|(need, _)| stated.iter().all(|(other, _)| other != need));
        let inferred: BTreeSet<_> = inferred.cloned().collect();
        let mut joined = BTreeMap::new();
        for (need, what) in stated.into_iter().chain(inferred) {
            joined.entry(need).and_modify(|all| *all = format!("{all}, {what}")).or_insert(what);
        }
        joined
    }

    /// Returns the grants that a run of `task` must be given if it has no other flags.
    pub fn grants_of(task: &Task) -> Vec<Grant> {
        let runtime_grant = match task.environment.local {
            true => Some(Grant::Local),
            false => task.environment.egress.describe().map(|_| Grant::Network),
        };
        let mut grants: Vec<_> = task.needs().into_iter().map(|(grant, _)| grant).chain(runtime_grant).collect();
        grants.sort();
        grants.dedup();
        grants
    }
}
