//! Loads the keys under `environment`.

use std::collections::BTreeMap;

use super::Loader;
use crate::domain::{Egress, Environment, Error, Forwarded, ImageSource, Network, Result, TaskMount};
use crate::task::manifest::{EnvKey, EnvironmentKeys, OneOrMany, ScorerKeys};
use crate::task::python::DEFAULT_IMAGE;
use crate::task::{folder, mounts, rules};

impl Loader<'_> {
    fn mounts(&self, key: &str, list: Option<&OneOrMany>, scorer_only: bool) -> Result<Vec<TaskMount>> {
        self.each(key, list, |line| mounts::resolve(mounts::split(line)?, scorer_only, &self.folder))
    }

    pub(super) fn environment(&self, keys: EnvironmentKeys, scorer: &ScorerKeys) -> Result<Environment> {
        let image = match (keys.image.as_deref(), &keys.dockerfile) {
            (image, None) => {
                ImageSource::Named(self.at("environment.image", rules::image(image.unwrap_or(DEFAULT_IMAGE)))?)
            }
            (None, Some(file)) => {
                let (name, listed) = self.at("environment.dockerfile", self.folder.file(file))?;
                let root = self.folder.root();
                let context = folder::parents(&name).last().map_or_else(|| root.to_owned(), |parent| root.join(parent));
                ImageSource::Dockerfile { file: listed.host_path.clone(), context, name }
            }
            (Some(_), Some(_)) => {
                let help = "keep one; a Dockerfile names its base in its FROM line";
                return Err(self.fault("environment.dockerfile", "`image` is given too", help));
            }
        };
        let (mut env, mut forwarded) = (BTreeMap::new(), Vec::new());
        for (name, value) in keys.env.map(EnvKey::into_map).unwrap_or_default() {
            self.at(&format!("environment.env.{name}"), rules::variable(&name, value.as_deref().unwrap_or_default()))?;
            match value {
                Some(value) => drop(env.insert(name, value)),
                None => forwarded.push(Forwarded { from: name.clone(), name, default: None, scorer_only: false }),
            }
        }
        Ok(Environment {
            image,
            pip: self.each("environment.pip", keys.pip.as_ref(), rules::package)?,
            apt: self.each("environment.apt", keys.apt.as_ref(), rules::package)?,
            setup: self.each("environment.setup", keys.setup.as_ref(), rules::shell_line)?,
            env,
            memory: self.optional("environment.memory", keys.memory.as_deref(), rules::memory)?,
            cpus: self.optional("environment.cpus", keys.cpus, rules::cpus)?,
            disk: self.optional("environment.disk", keys.disk.as_deref(), rules::size)?,
            forwarded,
            scorer_env: BTreeMap::new(),
            gpus: self.optional("environment.gpus", keys.gpus, |text| text.parse().map_err(Error::usage))?,
            docker_access: keys.docker_access.unwrap_or(false),
            cache: self.optional("environment.cache", keys.cache.as_deref(), rules::cache_name)?,
            local: keys.local.unwrap_or(false),
            egress: Egress {
                open: keys.network == Some(Network::Bridge),
                hosts: self.each("environment.allow_hosts", keys.allow_hosts.as_ref(), |host| {
                    host.parse().map_err(Error::usage)
                })?,
            },
            mounts: [
                self.mounts("environment.mounts", keys.mounts.as_ref(), false)?,
                self.mounts("scorer.mounts", scorer.mounts.as_ref(), true)?,
            ]
            .concat(),
        })
    }
}
