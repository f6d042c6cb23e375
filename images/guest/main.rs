//! The one program that `sandbox` puts into every container. It is static, and uses the standard library alone.
#![allow(clippy::print_stderr)]

mod arguments;
mod bench;
mod chown;
mod evaluate;
mod files;
mod freeze;
mod host;
mod install;
mod janitor;
mod launch;
#[allow(dead_code, reason = "the host compiles this file too, and uses the rest")]
mod listing;
mod locks;
mod mirror;
mod notes;
mod packages;
mod peer;
mod probe;
mod procfs;
mod relay;
mod run;
mod signals;
mod subreaper;
mod supervise;
mod sys;
mod tree;
mod wire;

use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitCode};
use std::{env, io};

use arguments::{Location, Subcommand};

fn main() -> ExitCode {
    let owned: Vec<String> = env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned()).collect();
    let words: Vec<&str> = owned.iter().map(String::as_str).collect();
    arguments::parse(&words).and_then(|(location, subcommand)| run(location, subcommand)).unwrap_or_else(|error| {
        eprintln!("sandbox guest: {error}");
        ExitCode::from(wire::GUEST_FAILED)
    })
}

fn run(location: Location, subcommand: Subcommand) -> io::Result<ExitCode> {
    match subcommand {
        Subcommand::Relay { ports, silence } => relay::run(&ports, silence)?,
        Subcommand::Mirror { roots } => mirror::run(&roots)?,
        Subcommand::Locks { paths } => locks::run(paths)?,
        Subcommand::Modified { path } => write!(io::stdout(), "{}", path.metadata()?.mtime())?,
        Subcommand::RunAs { uid, words } => return Err(Command::new(wire::GUEST).args(words).uid(uid).gid(uid).exec()),
        Subcommand::Janitor { socket } => janitor::run(socket),
        Subcommand::Subreaper { time_limit, words } => return subreaper::run(words, time_limit),
        Subcommand::Write { path } => files::replace(path, &mut io::stdin().lock())?,
        Subcommand::Launch => launch::from_stdin()?,
        Subcommand::SaveLaunch => launch::save_request()?,
        Subcommand::LaunchSaved => launch::from_saved_request()?,
        Subcommand::ChownWhileOpen { uid, folders } => chown::run(uid, folders)?,
        Subcommand::Supervise { scratch } => supervise::run(location, scratch)?,
        // Its arguments are taken again, because they need not be UTF-8.
        Subcommand::Run => return run::client::run(env::args_os().skip(2)),
        Subcommand::RunHandler => run::handler::run()?,
        Subcommand::Bench { plan } => bench::run(plan)?,
        Subcommand::CheckOut { plan, from_clean } => bench::check_out(plan, from_clean)?,
        Subcommand::Signal { signal } => signals::send_and_wait(location, signal),
        Subcommand::SignalPrograms { signal } => signals::send_to_programs(location, signal),
        Subcommand::Evaluate { port, solution } => return evaluate::run(port, solution),
        Subcommand::Install { staging, harness, uid, cleared } => install::run(staging, harness, uid, cleared)?,
        Subcommand::Probe { program, arguments } => return Ok(probe::run(program, arguments)),
        Subcommand::UnlinkedBytes => write!(io::stdout(), "{}", procfs::unlinked_bytes())?,
        Subcommand::CpuInfo => io::stdout().write_all(&std::fs::read("/proc/cpuinfo")?)?,
        Subcommand::Packages => packages::run()?,
        Subcommand::Exists { path } => path.metadata().map(drop)?,
        Subcommand::MakeSticky { folder } => tree::make_sticky(folder)?,
        Subcommand::Remove { paths } => paths.iter().try_for_each(|path| tree::remove(Path::new(path)))?,
        Subcommand::Chown { uid, gid, paths } => {
            paths.iter().try_for_each(|path| tree::chown(Path::new(path), uid, gid))?;
        }
    }
    Ok(ExitCode::SUCCESS)
}
