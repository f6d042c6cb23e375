//! Implements `sandbox doctor`, which checks that runs can work here. It contacts no vendor.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Serialize;

use super::terminal::{BAD, GOOD, Terminal, WARN, plain, styled};
use crate::agent::fetch::{self, CliSource};
use crate::agent::{CLIS, Capabilities, Cli, CliOrigin, Supplier};
use crate::domain::{Error, Result, Status, text, units};
use crate::environment::why_not_mountable;
use crate::record::free_bytes;
use crate::runtime::{Engine, leftovers};

const RECOMMENDED_FREE_BYTES: u64 = 5 << 30;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Level {
    Ok,
    /// Some runs cannot work.
    Warning,
    /// No run can work.
    Error,
}

#[derive(Serialize)]
struct Check {
    name: String,
    level: Level,
    detail: String,
    mend: Option<String>,
}

/// The command's JSON output.
#[derive(Serialize)]
struct Findings {
    ok: bool,
    checks: Vec<Check>,
    capabilities: BTreeMap<&'static str, Capabilities>,
}

impl Check {
    /// Makes a check from its result. An error gets the level `level_if_failed`.
    fn of(name: impl Into<String>, level_if_failed: Level, finding: Result<String>) -> Self {
        let (level, detail, mend) = match finding {
            Ok(detail) => (Level::Ok, detail, None),
            Err(error) => (level_if_failed, error.cause().to_owned(), error.mend().map(str::to_owned)),
        };
        Self { name: name.into(), level, detail, mend }
    }

    fn line(&self) -> String {
        let mark = match self.level {
            Level::Ok => styled(GOOD, "ok     "),
            Level::Warning => styled(WARN, "warning"),
            Level::Error => styled(BAD, "error  "),
        };
        let mend = self.mend.as_ref().map(|mend| format!("\n{:27}help: {mend}", "")).unwrap_or_default();
        format!("{mark} {}\n", plain(format!("{:<18} {}{mend}", self.name, self.detail)))
    }
}

pub async fn execute(terminal: &Terminal) -> Result<u8> {
    let mut checks = check_engine().await.unwrap_or_else(|error| vec![Check::of("engine", Level::Error, Err(error))]);
    checks.push(Check::of("disk", Level::Warning, check_disk()));
    for cli in CLIS {
        let mut check = Check::of(cli.name(), Level::Warning, check_binary(cli));
        check.detail.extend(cli.caveat().map(|caveat| format!("; {caveat}")));
        checks.push(check);
        checks.push(Check::of(format!("{} login", cli.name()), Level::Warning, check_login(cli)));
    }
    let capabilities = CLIS.iter().map(|cli| (cli.name(), cli.capabilities())).collect();
    let findings = Findings { ok: checks.iter().all(|check| check.level != Level::Error), checks, capabilities };
    terminal.result(&findings, || findings.checks.iter().map(Check::line).chain([capability_table()]).collect());
    Ok(if findings.ok { 0 } else { Status::EnvironmentFailed.exit_code() })
}

fn capability_table() -> String {
    let line = |label: &str, cells: &[&str]| {
        format!("{label:<26} {}\n", cells.iter().map(|cell| format!("{cell:<13}")).collect::<String>().trim_end())
    };
    let columns = CLIS.map(|cli| cli.capabilities().rows());
    let rows = columns[0].iter().enumerate();
    let rows = rows.map(|(index, (label, _))| line(label, &columns.map(|column| Supplier::name(column[index].1))));
    format!("\n{}{}", line("who supplies", &CLIS.map(|cli| cli.name())), rows.collect::<String>())
}

async fn check_engine() -> Result<Vec<Check>> {
    let engine = Engine::connect(None).await?;
    let facts = engine.facts().await?;
    let kind =
        format!("{}{}", if facts.rootless { "rootless " } else { "" }, if facts.podman { "Podman" } else { "Docker" });
    let limits = [("memory", facts.limits_memory), ("cpus", facts.limits_cpus), ("pids", facts.limits_pids)];
    let ignored: Vec<_> = limits.iter().filter(|(_, is_enforced)| !is_enforced).map(|(name, _)| *name).collect();
    let limits = if ignored.is_empty() {
        Ok("memory, cpus and pids are enforced".into())
    } else {
        Err(Error::environment(format!("the engine does not limit {}", ignored.join(" or ")))
            .with_mend("use cgroup v2, and delegate those controllers to your user"))
    };
    let workspace = why_not_mountable(&engine, Path::new(".")).await.map(|obstacle| match obstacle {
        None => "bind, since a container can write to this directory".into(),
        Some(why) => format!("copy, since {why}"),
    });
    let leftovers = match leftovers::orphans(&engine).await?.len() {
        0 => Ok("none".into()),
        count => Err(Error::environment(format!("{} whose runner has died", text::count(count, "container")))
            .with_mend("run `sandbox clean`")),
    };
    Ok(vec![
        Check::of(
            "engine",
            Level::Error,
            Ok(format!("{kind} {} ({}) at {}", facts.version, facts.architecture, engine.endpoint())),
        ),
        Check::of("workspace", Level::Warning, workspace),
        Check::of("limits", Level::Warning, limits),
        Check::of("leftovers", Level::Warning, leftovers),
    ])
}

fn check_disk() -> Result<String> {
    let free = free_bytes(Path::new(".")).ok_or_else(|| Error::environment("cannot measure this folder's disk"))?;
    let detail = format!("{} free here", units::show_size(free));
    if free < RECOMMENDED_FREE_BYTES {
        Err(Error::environment(detail).with_mend("give --out a folder on a larger disk"))
    } else {
        Ok(detail)
    }
}

fn check_binary(cli: &dyn Cli) -> Result<String> {
    let model = cli.default_model();
    let distribution = match cli.origin() {
        CliOrigin::Fetched(distribution) => distribution,
        CliOrigin::Installed(installation) => {
            let launcher = installation.find(&CliSource::Pinned)?;
            return Ok(format!("{} is installed; the default model is {model}", launcher.display()));
        }
    };
    let version = distribution.pinned_version;
    let path = std::env::var_os("PATH").unwrap_or_default();
    let is_installed = |tool: &&str| std::env::split_paths(&path).any(|folder| folder.join(tool).is_file());
    match (fetch::cached(distribution), ["npm", "pip", "pip3", "python3"].into_iter().find(is_installed)) {
        (Some(_), _) => Ok(format!("{version} is cached; the default model is {model}")),
        (None, Some(_)) => Ok(format!("{version} will be fetched on first use; the default model is {model}")),
        (None, None) => {
            Err(Error::environment(format!("{version} is not cached, and there is no npm or pip to fetch it"))
                .with_mend("install one of them, or give --agent-path"))
        }
    }
}

fn check_login(cli: &dyn Cli) -> Result<String> {
    let login = cli.find_login()?;
    let state = if login.has_expired() { "; it has expired, and a run will have the CLI renew it" } else { "" };
    Ok(format!("found ({}){state}", login.source))
}
