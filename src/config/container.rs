//! The flags that shape a task's containers, weighed against the task, and the consent that the task needs.

use clap::Args;

use super::{ImageOptions, LimitOptions, local};
use crate::domain::{
    ContainerSettings, Egress, Error, Forwarded, Gpus, Grant, HostRule, IsolationChoice, Network, Result,
    ScorerProgram, Task, TaskMount, text,
};

#[derive(Debug, Clone, Default, Args)]
#[command(about = None, long_about = None)]
pub struct ContainerOptions {
    #[command(flatten)]
    pub images: ImageOptions,
    #[command(flatten)]
    pub limits: LimitOptions,
    /// shared lets a solution run in its Python evaluator's process, where it could forge its score [default: the task's, else sealed]
    #[arg(long, value_name = "HOW", help_heading = "Container")]
    pub isolation: Option<IsolationChoice>,
    /// Use no container: run the agent and the scorer as you, with all your files in reach; the run is flagged
    #[arg(long, help_heading = "Container")]
    pub local: bool,
    /// Let the container reach this host, such as example.org, *.example.org or localhost:8081; may be repeated
    #[arg(long, value_name = "HOST", value_delimiter = ',', help_heading = "Access")]
    pub allow_host: Vec<HostRule>,
    /// bridge opens the whole network; none closes what the task asks for [default: the task's, else none]
    #[arg(long, help_heading = "Access")]
    pub network: Option<Network>,
    #[command(flatten)]
    pub consent: Consent,
}

#[derive(Debug, Clone, Default, Args)]
#[command(about = None, long_about = None)]
pub struct Consent {
    /// Agree to what the task asks of the host; may be repeated
    #[arg(long, value_name = "NAME", value_delimiter = ',', help_heading = "Access")]
    pub grant: Vec<Grant>,
}

impl ContainerOptions {
    /// Takes each choice that `stronger` makes.
    pub fn overlay(&mut self, stronger: &Self) {
        let Self { images, limits, isolation, local, allow_host, network, consent } = stronger.clone();
        if images.image.is_some() || images.base_image.is_some() {
            self.images = images;
        }
        let own = std::mem::take(&mut self.limits);
        let (memory, cpus, gpus) = (limits.memory.or(own.memory), limits.cpus.or(own.cpus), limits.gpus.or(own.gpus));
        self.limits = LimitOptions { memory, cpus, gpus };
        (self.isolation, self.network) = (isolation.or(self.isolation), network.or(self.network));
        self.local |= local;
        self.allow_host.extend(allow_host);
        self.consent.grant.extend(consent.grant);
    }

    pub fn conditions(&self, task: &Task) -> Result<ContainerSettings> {
        super::harbor::check_container(self, task)?;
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
        if self.isolation.is_some() && !matches!(task.scorer.program, ScorerProgram::Python { .. }) {
            return Err(Error::usage(format!(
                "--isolation cannot apply, because the scorer of {} is a command",
                task.name
            ))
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
            // Under one uid, nothing can be sealed.
            shared_scoring: local
                || self.isolation.map_or(task.scorer.shared, |choice| choice == IsolationChoice::Shared),
        })
    }
}

impl Consent {
    /// Refuses, naming all that is missing, unless the user has agreed to these and to all else that `task` needs.
    pub fn check(&self, task: &Task, egress: &Egress, local: bool) -> Result<()> {
        // Harbor opens the network by default, so most of its tasks ask for what they never use.
        let without = if task.harbor().is_some() { " (a new run does without it under --network none)" } else { "" };
        let network =
            egress.describe().filter(|_| !local).map(|what| (Grant::Network, format!("to reach {what}{without}")));
        let needs = network
            .into_iter()
            .chain(task.needs())
            .chain(local.then(|| (Grant::Local, "to run as you, with no container".into())));
        let (mut grants, reasons): (Vec<_>, Vec<_>) = needs.filter(|(grant, _)| !self.grant.contains(grant)).unzip();
        if grants.is_empty() {
            task.environment
                .forwarded
                .iter()
                .try_for_each(|variable| forwarded_value(variable, &task.name).map(drop))?;
            return check_mounts(task);
        }
        grants.dedup();
        let reasons: String = reasons.iter().map(|reason| format!("\n  - {}", text::one_line(reason, 2000))).collect();
        let names = grants.iter().map(ToString::to_string).collect::<Vec<_>>().join(",");
        Err(Error::usage(format!("{} asks this of your machine:{reasons}", task.name))
            .with_mend(format!("if you trust it with that, give --grant {names}")))
    }
}

pub fn forwarded_value(variable: &Forwarded, task: &str) -> Result<String> {
    std::env::var(&variable.from).ok().or(variable.default.clone()).ok_or_else(|| {
        Error::usage(format!("{task} forwards ${}, which is not set", variable.from)).with_mend("export it")
    })
}

fn check_mounts(task: &Task) -> Result<()> {
    let missing = task.environment.mounts.iter().filter_map(TaskMount::host_path).find(|path| !path.exists());
    missing.map_or(Ok(()), |path| {
        Err(Error::usage(format!("{} mounts {}, which does not exist", task.name, path.display()))
            .with_mend("put the data there, or correct the task's `mounts`"))
    })
}

fn loopback_rules(rules: &[HostRule]) -> Vec<HostRule> {
    rules.iter().filter(|rule| rule.loopback_port().is_some()).cloned().collect()
}
