//! Checks and converts the values of `task.toml`. An error names the key.

use std::collections::BTreeMap;
use std::time::Duration;

use super::manifest::{
    ArtifactEntry, CollectTable, EnvironmentTable, HealthcheckTable, McpTable, NetworkMode, PhaseTable, Scalar,
    StringList, Transport,
};
use crate::domain::harbor::{Artifact, Collect, McpServer, McpTransport};
use crate::domain::service::{Healthcheck, MAIN, Service};
use crate::domain::text::one_line;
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
pub fn container_path(path: &str) -> Result<String> {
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

pub fn artifact(written: &ArtifactEntry, services: &[Service]) -> Result<Artifact> {
    let (source, exclude, service) = match written {
        ArtifactEntry::Path(source) => (source, &[][..], None),
        ArtifactEntry::Table { source, exclude, service: name } => {
            (source, StringList::list(exclude), service(name, services)?)
        }
    };
    for pattern in exclude {
        globset::Glob::new(pattern).map_err(|error| Error::usage(error.to_string()))?;
    }
    match container_path(source)? {
        source if source == "/" => Err(Error::usage("an artifact cannot be the whole container")),
        source => Ok(Artifact { source, exclude: exclude.to_vec(), service }),
    }
}

pub fn collect(written: &CollectTable, services: &[Service]) -> Result<Collect> {
    Ok(Collect {
        service: service(&written.service, services)?,
        command: written.command.clone(),
        user: optional("user", &written.user, rules::label)?,
        timeout: optional("timeout_sec", &written.timeout_sec, rules::duration)?.unwrap_or(COLLECT_TIMEOUT),
    })
}

/// Returns the name of a service other than the agent's, and refuses one that the task lacks.
fn service(written: &Option<String>, services: &[Service]) -> Result<Option<String>> {
    match written.as_deref().map(str::trim) {
        None | Some(MAIN) => Ok(None),
        Some(name) if services.iter().any(|service| service.name == name) => Ok(Some(name.into())),
        Some(name) => Err(Error::usage(format!("the Compose file has no service `{}`", one_line(name, 60)))),
    }
}

/// Checks a name that becomes a folder's, a host's or a key in a CLI's settings.
pub fn name(text: &str, signs: &str) -> Result<String> {
    let is_allowed = |character: char| character.is_ascii_alphanumeric() || signs.contains(character);
    if text.len() > 100
        || !text.starts_with(|first: char| first.is_ascii_alphanumeric())
        || !text.chars().all(is_allowed)
    {
        return Err(Error::usage(format!("`{}` cannot be such a name", one_line(text, 60)))
            .with_mend(format!("begin it with a letter or a digit, and use only those and any of `{signs}`")));
    }
    Ok(text.to_owned())
}

pub fn healthcheck(written: &HealthcheckTable) -> Result<Healthcheck> {
    let time = |seconds: Option<f64>, usual| {
        Duration::try_from_secs_f64(seconds.unwrap_or(usual)).map_err(|_| Error::usage("a time must be 0 or more"))
    };
    Ok(Healthcheck {
        argv: vec!["bash".into(), "-c".into(), rules::shell_line(&written.command)?],
        interval: time(written.interval_sec, 5.0)?,
        timeout: time(written.timeout_sec, 30.0)?,
        start_period: time(written.start_period_sec, 0.0)?,
        retries: written.retries.unwrap_or(3),
    })
}

pub fn mcp_server(McpTable { name: own, transport, url, command, args, headers }: &McpTable) -> Result<McpServer> {
    // A CLI would put in a variable of its own, which may be its token.
    if let Some(text) = url.iter().chain(command).chain(args).chain(headers.values()).find(|text| text.contains("${")) {
        return Err(Error::usage(format!(
            "`{}` names a variable, which the agent's CLI would fill in",
            one_line(text, 100)
        ))
        .with_mend("write the value itself"));
    }
    if own == "sandbox" {
        return Err(Error::usage("the name `sandbox` is that of our own server").with_mend("rename it"));
    }
    let required =
        |value: &Option<String>, key| value.clone().ok_or_else(|| Error::usage(format!("its transport needs `{key}`")));
    let transport = match transport {
        Transport::Stdio => McpTransport::Stdio { command: required(command, "command")?, args: args.clone() },
        Transport::StreamableHttp => McpTransport::Http { url: required(url, "url")?, headers: headers.clone() },
        Transport::Sse => McpTransport::Sse { url: required(url, "url")?, headers: headers.clone() },
    };
    Ok(McpServer { name: name(own, "-_")?, transport })
}
