//! Resolves the flags that shape a task's containers.

use super::options::ContainerOptions;
use super::{harbor, local};
use crate::domain::{ContainerSettings, Egress, Error, Gpus, Grant, HostRule, IsolationChoice, Network, Result, Task};

impl ContainerOptions {
    /// Resolves these flags against `task`, and refuses unless the user has agreed to all that it asks for.
    pub fn conditions(&self, task: &Task) -> Result<ContainerSettings> {
        harbor::check_container(self, task)?;
        let asked = self.network.map_or(task.environment.egress.clone(), |network| match network {
            Network::None => Egress::default(),
            // The bridge covers all else that the task asks for, and the user has opened that.
            Network::Bridge => Egress { open: false, hosts: loopback_rules(&task.environment.egress.hosts) },
        });
        let local = self.local || task.environment.local;
        self.consent.check(task, &if local { Egress::default() } else { asked.clone() }, local && !self.local)?;
        if local {
            local::check(self, task)?;
        }
        let open = asked.open || self.network == Some(Network::Bridge);
        if let Some(rule) = self.allow_host.iter().find(|rule| open && rule.loopback_port().is_none()) {
            return Err(Error::usage(format!("--allow-host {rule} cannot apply, because the whole network is open"))
                .with_mend("remove it, or give --network none"));
        }
        if self.isolation.is_some() && task.harbor().is_some() {
            return Err(Error::usage(format!("--isolation cannot apply, because {} is a Harbor task", task.name))
                .with_mend("remove it"));
        }
        let mut hosts = [asked.hosts, self.allow_host.clone()].concat();
        hosts.sort();
        hosts.dedup();
        Ok(ContainerSettings {
            memory: self.limits.memory.or(task.environment.memory),
            cpus: self.limits.cpus.or(task.environment.cpus),
            gpus: self.limits.gpus.clone().or(task.environment.gpus.clone()).filter(|gpus| *gpus != Gpus::Count(0)),
            images: self.images.choice(),
            egress: if local { Egress { open: true, hosts: Vec::new() } } else { Egress { open, hosts } },
            local,
            root: task.harbor().is_some() && self.consent.grant.contains(&Grant::Root),
            is_seal_chosen: self.isolation == Some(IsolationChoice::Sealed),
            // Under one uid, nothing can be sealed.
            shared_scoring: local
                || self.isolation.map_or(task.scorer.shared, |choice| choice == IsolationChoice::Shared),
        })
    }
}

fn loopback_rules(rules: &[HostRule]) -> Vec<HostRule> {
    rules.iter().filter(|rule| rule.loopback_port().is_some()).cloned().collect()
}
