//! Loads one service of a Compose file.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};

use super::keys::{BuildKeys, HealthcheckKeys, Named, NetworkKeys, ServiceKeys, Short, VolumeKeys};
use super::variables::{self, Variables};
use super::{Compose, HARBORS_OWN};
use crate::domain::service::{Healthcheck, MAIN, Restart, Service, ServiceNetwork, ServiceVolume, VolumeSource};
use crate::domain::{Error, Gpus, ImageSource, Result};
use crate::task::folder::{Folder, name_of};
use crate::task::harbor::manifest::{Scalar, StringList};
use crate::task::harbor::values::{self, unsupported};
use crate::task::yaml::Document;
use crate::task::{rules, text};

/// The keys that change nothing that a test can see, or that ask for less than every container has.
const PASSED_OVER: &str = "expose labels logging stop_signal stop_grace_period tty stdin_open init platform pull_policy \
                           tmpfs ulimits cap_drop read_only mem_reservation memswap_limit profiles runtime";
/// The keys that would open the host, each with what it asks for.
const OPEN_THE_HOST: [(&str, &str); 9] = [
    ("privileged", "a privileged container"),
    ("ports", "published ports; the services reach each other without them"),
    ("network_mode", "the network of the host or of another container"),
    ("pid", "the processes of the host or of another container"),
    ("ipc", "the shared memory of the host or of another container"),
    ("devices", "the host's devices"),
    ("cap_add", "more capabilities"),
    ("security_opt", "fewer protections"),
    ("volumes_from", "another container's mounts"),
];

pub struct ServiceLoader<'a> {
    pub name: &'a str,
    pub document: &'a Document,
    pub folder: &'a Folder,
    pub known: &'a Variables,
    /// The file's top-level `networks`.
    pub networks: &'a Value,
}

impl ServiceLoader<'_> {
    fn at<T>(&self, key: &str, result: Result<T>) -> Result<T> {
        result
            .map_err(|error| self.document.blame(format!("services.{}.{key}", self.name).trim_end_matches('.'), error))
    }

    fn optional<T>(&self, key: &str, value: Option<&Scalar>, read: impl Fn(&str) -> Result<T>) -> Result<Option<T>> {
        self.at(key, value.map(|value| read(&value.text())).transpose())
    }

    /// Loads the service, and tells `compose` what the agent's service asks for besides.
    pub fn load(&self, written: Value, compose: &mut Compose) -> Result<Service> {
        let (is_main, mut written) = (self.name == MAIN, if written.is_null() { json!({}) } else { written });
        let environment = written.as_object_mut().and_then(|keys| keys.remove("environment")).unwrap_or_default();
        for (key, value) in written.as_object_mut().into_iter().flatten() {
            self.at(key, variables::fill_in(value, self.known))?;
        }
        let mut keys =
            self.at("", ServiceKeys::deserialize(written).map_err(|error| Error::usage(error.to_string())))?;
        let gpus = gpus(&mut keys);
        if is_main {
            compose.gpus = gpus;
            compose.is_offline = keys.other.get("network_mode").is_some_and(|mode| mode == "none");
            keys.other.retain(|key, _| !(compose.is_offline && key == "network_mode"));
        } else if gpus.is_some() {
            return self.at("deploy", Err(unsupported("this is a service with a GPU of its own")));
        }
        self.check_other("", &keys.other)?;

        let mut env = self.at("env_file", self.env_files(&keys.env_file))?;
        let (own, forwarded) = self.at("environment", variables::environment(environment, self.known, is_main))?;
        env.extend(own);
        let limit = |name: &str| Scalar::deserialize(&keys.deploy["resources"]["limits"][name]).ok();
        let cpus = |text: &str| rules::cpus(text.trim().parse().map_err(|_| Error::usage("write it like 2 or 0.5"))?);
        let names = [Some(self.name.to_owned()), keys.hostname, keys.container_name].into_iter().flatten();
        let volumes = keys.volumes.into_iter().flatten().map(|volume| self.volume(volume));
        let depends_on = keys.depends_on.map(Named::into_map).unwrap_or_default();
        Ok(Service {
            name: self.at("", values::name(self.name, "-_."))?,
            image: self.image(keys.image, keys.build)?,
            entry_point: self.at("entrypoint", keys.entrypoint.map(words).transpose())?,
            command: self.at("command", keys.command.map(words).transpose())?,
            env,
            forwarded,
            workdir: self.at("working_dir", keys.working_dir.as_deref().map(values::container_path).transpose())?,
            user: self.optional("user", keys.user.as_ref(), rules::label)?,
            healthcheck: keys.healthcheck.map(|keys| self.healthcheck(keys)).transpose()?.flatten(),
            depends_on: depends_on.into_iter().map(|(name, keys)| (name, keys.condition)).collect(),
            networks: self.networks(keys.networks, &names.collect::<Vec<_>>())?,
            volumes: self.at("volumes", volumes.filter_map(Result::transpose).collect())?,
            memory: self.optional("mem_limit", keys.mem_limit.or(limit("memory")).as_ref(), rules::memory)?,
            cpus: self.optional("cpus", keys.cpus.or(limit("cpus")).as_ref(), cpus)?,
            shared_memory: self.optional("shm_size", keys.shm_size.as_ref(), rules::size)?,
            restart: match keys.restart.as_ref().and_then(Value::as_str) {
                Some("always" | "unless-stopped") => Some(Restart::Always),
                Some(policy) if policy.starts_with("on-failure") => Some(Restart::OnFailure),
                _ => None,
            },
        })
    }

    /// Refuses the first key below `prefix` that is neither read nor harmless.
    fn check_other(&self, prefix: &str, other: &BTreeMap<String, Value>) -> Result<()> {
        let asks_nothing =
            |value: &Value| value.is_null() || *value == false || *value == json!([]) || *value == json!({});
        let is_harmless = |key: &str| key.starts_with("x-") || PASSED_OVER.split_whitespace().any(|known| known == key);
        let Some((key, _)) = other.iter().find(|(key, value)| !is_harmless(key) && !asks_nothing(value)) else {
            return Ok(());
        };
        let error = match OPEN_THE_HOST.iter().find(|(known, _)| known == key) {
            Some((_, what)) => Error::usage(format!("sandbox gives no task {what}")).with_mend("remove this key"),
            None => unsupported("this is a part of Compose"),
        };
        self.at(&format!("{prefix}{key}"), Err(error))
    }

    fn image(&self, name: Option<String>, build: Option<Short<BuildKeys>>) -> Result<Option<ImageSource>> {
        let build = match (build, name.filter(|name| name != HARBORS_OWN)) {
            (Some(Short::Text(context)), _) => BuildKeys { context: Some(context), ..BuildKeys::default() },
            (Some(Short::Keys(keys)), _) => keys,
            (None, Some(name)) => {
                return self.at("image", rules::image(&name)).map(|name| Some(ImageSource::Named(name)));
            }
            (None, None) if self.name == MAIN => return Ok(None),
            (None, None) => return self.at("", Err(Error::usage("it has neither `image` nor `build`"))),
        };
        self.check_other("build.", &build.other)?;
        let context = self.at("build", in_environment(build.context.as_deref().unwrap_or(".")))?;
        let dockerfile =
            self.folder.file(&format!("{context}/{}", build.dockerfile.as_deref().unwrap_or("Dockerfile")));
        let (name, listed) = self.at("build", dockerfile)?;
        Ok(Some(ImageSource::Dockerfile {
            file: listed.host_path.clone(),
            context: self.folder.root().join(context),
            name,
        }))
    }

    fn env_files(&self, names: &Option<StringList>) -> Result<Variables> {
        let mut variables = Variables::new();
        for name in StringList::list(names) {
            variables
                .extend(variables::parse_file(&text::read(&self.folder.file(&in_environment(name)?)?.1.host_path)?));
        }
        let checked =
            variables.iter().filter(|_| self.name == MAIN).try_for_each(|(name, it)| rules::variable(name, it));
        checked.map(|()| variables)
    }

    fn healthcheck(&self, keys: HealthcheckKeys) -> Result<Option<Healthcheck>> {
        let usual = match keys.test {
            _ if keys.disable => Healthcheck::of_test(&[]),
            Some(StringList::One(line)) => Healthcheck::of_test(&["CMD-SHELL".into(), line]),
            Some(StringList::Many(test)) => Healthcheck::of_test(&test),
            None => return Ok(None),
        };
        let time = |key: &str, value: Option<Scalar>| {
            let value = value.filter(|value| !matches!(&*value.text(), "0" | "0s"));
            self.optional(&format!("healthcheck.{key}"), value.as_ref(), rules::duration)
        };
        Ok(Some(Healthcheck {
            interval: time("interval", keys.interval)?.unwrap_or(usual.interval),
            timeout: time("timeout", keys.timeout)?.unwrap_or(usual.timeout),
            start_period: time("start_period", keys.start_period)?.unwrap_or_default(),
            retries: keys.retries.unwrap_or(usual.retries),
            ..usual
        }))
    }

    fn networks(&self, written: Option<Named<NetworkKeys>>, names: &[String]) -> Result<Vec<ServiceNetwork>> {
        let network = |(name, keys): (String, NetworkKeys)| {
            self.check_other(&format!("networks.{name}."), &keys.other)?;
            let aliases = names.iter().chain(&keys.aliases).map(|alias| values::name(alias, "-_."));
            let aliases = self.at("networks", aliases.collect())?;
            Ok(ServiceNetwork { is_internal: self.networks[&name]["internal"] == true, name, aliases })
        };
        written.unwrap_or(Named::List(vec!["default".into()])).into_map().into_iter().map(network).collect()
    }

    /// Loads one entry of `volumes`. One that only gives the container a folder of its own needs nothing.
    fn volume(&self, written: Short<VolumeKeys>) -> Result<Option<ServiceVolume>> {
        let VolumeKeys { source, target, read_only } = match written {
            Short::Keys(keys) => keys,
            Short::Text(text) => {
                let Some((source, rest)) = text.split_once(':') else { return Ok(None) };
                let (target, options) = rest.split_once(':').unwrap_or((rest, ""));
                VolumeKeys {
                    source: Some(source.into()),
                    target: target.into(),
                    read_only: options.split(',').any(|it| it == "ro"),
                }
            }
        };
        let Some(source) = source.filter(|source| source != HARBORS_OWN) else { return Ok(None) };
        let source = match source.starts_with(['.', '/', '~']) {
            true => {
                let name = in_environment(&source).map_err(|_| {
                    Error::usage(format!(
                        "sandbox gives no task a host mount, and `{source}` lies outside environment/"
                    ))
                    .with_mend("move the files into environment/, or use a named volume")
                })?;
                VolumeSource::Task(name)
            }
            false => VolumeSource::Named(source),
        };
        let target = values::container_path(&target)?;
        // A volume there could carry the tests or their reward to a service that the agent controls.
        if self.name == MAIN && ["/tests", "/logs/verifier", "/opt/sandbox"].iter().any(|own| overlap(own, &target)) {
            return Err(Error::usage(format!(
                "a volume at {target} would cover the tests, their reward or sandbox's files"
            )));
        }
        Ok(Some(ServiceVolume { source, target, read_only }))
    }
}

fn overlap(one: &str, other: &str) -> bool {
    let (one, other) = (std::path::Path::new(one), std::path::Path::new(other));
    one.starts_with(other) || other.starts_with(one)
}

/// Returns the name in the task's listing of a path from `environment/`, which it must not leave.
fn in_environment(path: &str) -> Result<String> {
    let name = name_of(&format!("environment/{path}")).ok().filter(|_| !path.starts_with(['/', '~']));
    let name = name.filter(|name| name.split('/').next() == Some("environment"));
    name.ok_or_else(|| Error::usage(format!("`{path}` lies outside environment/")).with_mend("move it there"))
}

fn words(written: StringList) -> Result<Vec<String>> {
    match written {
        StringList::One(line) => shlex::split(&line).ok_or_else(|| Error::usage("a quote is not closed")),
        StringList::Many(words) => Ok(words),
    }
}

/// Takes the request for GPUs out of `keys`, in either of its forms.
fn gpus(keys: &mut ServiceKeys) -> Option<Gpus> {
    let devices =
        keys.other.remove("gpus").unwrap_or_else(|| keys.deploy["resources"]["reservations"]["devices"].clone());
    let count = devices[0]["count"].as_u64().and_then(|count| count.try_into().ok());
    (devices == "all" || devices.get(0).is_some()).then(|| count.map_or(Gpus::All, Gpus::Count))
}
