//! Checks and converts the values of `task.toml`. An error names the key.

use std::collections::BTreeMap;
use std::time::Duration;

use super::manifest::{ArtifactEntry, CollectTable, EnvironmentTable, NetworkMode, PhaseTable, Scalar, StringList};
use crate::domain::harbor::{Artifact, Collect};
use crate::domain::{Egress, Error, Forwarded, Result};
use crate::task::rules;

const COLLECT_TIMEOUT: Duration = Duration::from_secs(60);

/// Prefixes the error of `result`, if any, with `place`.
pub fn at<T>(place: &str, result: Result<T>) -> Result<T> {
    result.map_err(|error| error.about(place))
}

/// Reads the value of `key` with `read`, if it has one.
pub fn optional<T>(key: &str, value: &Option<Scalar>, read: impl Fn(&str) -> Result<T>) -> Result<Option<T>> {
    at(key, value.as_ref().map(|value| read(&value.text())).transpose())
}

pub fn unsupported(what: &str) -> Error {
    Error::usage(format!("{what}, which sandbox does not run")).with_mend("run this task with Harbor itself")
}

pub fn check_supported(table: &str, environment: &EnvironmentTable) -> Result<()> {
    let asked = [
        (environment.os.as_ref().is_some_and(|os| !os.eq_ignore_ascii_case("linux")), "os", "a task not for Linux"),
        (environment.tpu.is_some(), "tpu", "a task for a TPU"),
        (environment.healthcheck.is_some(), "healthcheck", "a task that waits for a service"),
        (!environment.mcp_servers.is_empty(), "mcp_servers", "a task with MCP servers"),
        (environment.skills_dir.is_some(), "skills_dir", "a task with skills"),
    ];
    let found = asked.into_iter().find(|(is_asked, ..)| *is_asked);
    found.map_or(Ok(()), |(_, key, what)| Err(unsupported(&format!("{table}.{key}: this is {what}"))))
}

pub fn cpus(table: &str, environment: &EnvironmentTable) -> Result<Option<f64>> {
    let read = |text: &str| rules::cpus(text.trim().parse().map_err(|_| Error::usage("write it like 2 or 0.5"))?);
    optional(&format!("{table}.cpus"), &environment.cpus, read)
}

pub fn memory(table: &str, environment: &EnvironmentTable) -> Result<Option<u64>> {
    size(&format!("{table}.memory"), &environment.memory_mb, &environment.memory, rules::memory)
}

pub fn storage(environment: &EnvironmentTable) -> Result<Option<u64>> {
    size("environment.storage", &environment.storage_mb, &environment.storage, rules::size)
}

/// Reads a size from `<key>_mb`, or from the older `<key>` with its unit.
fn size(
    key: &str,
    megabytes: &Option<Scalar>,
    old: &Option<Scalar>,
    read: fn(&str) -> Result<u64>,
) -> Result<Option<u64>> {
    let in_megabytes = |text: &str| read(&if text.parse::<f64>().is_ok() { format!("{text}m") } else { text.into() });
    match (optional(&format!("{key}_mb"), megabytes, in_megabytes)?, optional(key, old, in_megabytes)?) {
        (Some(new), Some(old)) if new >> 20 != old >> 20 => {
            Err(Error::usage(format!("{key} and {key}_mb differ")).with_mend("remove one"))
        }
        (new, old) => Ok(new.or(old)),
    }
}

pub fn workdir(table: &str, environment: &EnvironmentTable) -> Result<Option<String>> {
    let read = |path: &String| match path.starts_with('/') {
        true => container_path(path),
        false => Err(Error::usage("this must be an absolute path")),
    };
    at(&format!("{table}.workdir"), environment.workdir.as_ref().map(read).transpose())
}

/// Normalises a path in the container: the result is absolute, with no `.` and no extra slash.
fn container_path(path: &str) -> Result<String> {
    let parts: Vec<&str> = path.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
    if parts.contains(&"..") || path.contains(char::is_control) {
        return Err(Error::usage("a path may hold neither `..` nor a control character"));
    }
    Ok(format!("/{}", parts.join("/")))
}

/// Returns the egress of an `[environment]`, which applies to a phase that sets none of its own.
pub fn baseline_egress(table: &str, environment: &EnvironmentTable) -> Result<Egress> {
    let old = if environment.allow_internet == Some(false) { NetworkMode::NoNetwork } else { NetworkMode::Public };
    egress(table, environment.network_mode.unwrap_or(old), &environment.allowed_hosts)
}

pub fn phase_egress(table: &str, phase: &PhaseTable, baseline: &Egress) -> Result<Egress> {
    match (phase.network_mode, &phase.allowed_hosts) {
        (None, None) => Ok(baseline.clone()),
        (mode, hosts) => egress(table, mode.unwrap_or(NetworkMode::Public), hosts),
    }
}

fn egress(table: &str, mode: NetworkMode, hosts: &Option<StringList>) -> Result<Egress> {
    let read = |host: &String| match mode {
        NetworkMode::Allowlist if host.contains('/') => {
            Err(Error::usage(format!("`{host}` is a URL or a range of addresses")).with_mend("name each host"))
        }
        NetworkMode::Allowlist => host.parse().map_err(Error::usage),
        _ => Err(Error::usage("this needs network_mode = \"allowlist\"")),
    };
    let hosts = at(&format!("{table}.allowed_hosts"), StringList::list(hosts).iter().map(read).collect())?;
    Ok(Egress { open: mode == NetworkMode::Public, hosts })
}

/// Splits variables into those with a literal value, and those that are forwarded from the host because their value is
/// exactly `${VAR}` or `${VAR:-default}`.
pub fn variables(
    table: &str,
    written: &BTreeMap<String, Scalar>,
    scorer_only: bool,
) -> Result<(BTreeMap<String, String>, Vec<Forwarded>)> {
    let (mut plain, mut forwarded) = (BTreeMap::new(), Vec::new());
    for (name, value) in written {
        let (key, value) = (format!("{table}.env.{name}"), value.text());
        at(&key, rules::variable(name, &value))?;
        match value.strip_prefix("${").and_then(|rest| rest.strip_suffix('}')).map(split_default) {
            Some((from, default)) if !from.contains(['}', ':']) => {
                at(&key, rules::variable(from, ""))?;
                forwarded.push(Forwarded { name: name.clone(), from: from.into(), default, scorer_only });
            }
            _ => drop(plain.insert(name.clone(), value)),
        }
    }
    Ok((plain, forwarded))
}

fn split_default(inner: &str) -> (&str, Option<String>) {
    inner.split_once(":-").map_or((inner, None), |(from, default)| (from, Some(default.into())))
}

pub fn artifact(written: &ArtifactEntry) -> Result<Artifact> {
    let (source, exclude) = match written {
        ArtifactEntry::Path(source) => (source, &[][..]),
        ArtifactEntry::Table { source, exclude, service } => {
            check_service(service)?;
            (source, StringList::list(exclude))
        }
    };
    for pattern in exclude {
        globset::Glob::new(pattern).map_err(|error| Error::usage(error.to_string()))?;
    }
    match container_path(source)? {
        source if source == "/" => Err(Error::usage("an artifact cannot be the whole container")),
        source => Ok(Artifact { source, exclude: exclude.to_vec() }),
    }
}

pub fn collect(written: &CollectTable) -> Result<Collect> {
    check_service(&written.service)?;
    Ok(Collect {
        command: written.command.clone(),
        user: optional("user", &written.user, rules::label)?,
        timeout: optional("timeout_sec", &written.timeout_sec, rules::duration)?.unwrap_or(COLLECT_TIMEOUT),
    })
}

fn check_service(service: &Option<String>) -> Result<()> {
    match service.as_deref().map(str::trim) {
        None | Some("main") => Ok(()),
        Some(other) => Err(unsupported(&format!("the service `{other}` makes this a Compose task"))),
    }
}
