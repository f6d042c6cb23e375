//! The one program that `sandbox` puts into every container. It is static, and uses the standard library alone.
#![allow(clippy::print_stderr)]

mod census;
mod evaluate;
mod family;
mod frames;
mod furnish;
mod janitor;
mod keep;
mod launch;
mod layout;
mod lend;
mod packages;
mod peer;
mod place;
mod probe;
mod relay;
mod supervise;
mod sys;
mod tree;
mod wire;

use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitCode};
use std::time::Duration;
use std::{env, io};

fn main() -> ExitCode {
    let arguments: Vec<String> = env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned()).collect();
    let words: Vec<&str> = arguments.iter().map(String::as_str).collect();
    run(&words).unwrap_or_else(|error| {
        eprintln!("sandbox guest: {error}");
        ExitCode::from(wire::GUEST_FAILED)
    })
}

fn run(words: &[&str]) -> io::Result<ExitCode> {
    match words {
        ["relay", ports @ ..] => relay::run(&ports.iter().map(|port| number(port)).collect::<io::Result<Vec<_>>>()?)?,
        ["become", uid, words @ ..] => {
            return Err(Command::new(wire::GUEST).args(words).uid(number(uid)?).gid(number(uid)?).exec());
        }
        ["janitor", socket] => janitor::run(Path::new(socket)),
        ["keep", "--within", limit, words @ ..] => return keep::run(words, Duration::from_millis(number(limit)?)),
        ["keep", words @ ..] => return keep::run(words, Duration::MAX),
        ["place", path] => place::run(Path::new(path))?,
        ["launch"] => launch::run()?,
        ["stash"] => launch::stash()?,
        ["enter"] => launch::enter()?,
        ["lend", uid, folders @ ..] => lend::run(number(uid)?, folders)?,
        ["supervise", scratch] => supervise::run(Path::new(scratch))?,
        ["signal", signal] => census::signal_own_uid(number(signal)?),
        ["evaluate", port, path] => return evaluate::run(number(port)?, Path::new(path)),
        ["furnish", parcel, harness, uid, old @ ..] => furnish::run(Path::new(parcel), harness, number(uid)?, old)?,
        ["probe", program, arguments @ ..] => return Ok(probe::run(program, arguments)),
        ["packages"] => packages::run()?,
        ["exists", path] => Path::new(path).metadata().map(|_| ())?,
        ["share", path] => tree::share(Path::new(path))?,
        ["remove", paths @ ..] => paths.iter().try_for_each(|path| tree::remove(Path::new(path)))?,
        ["give", uid, gid, paths @ ..] => {
            let (uid, gid) = (number(uid)?, number(gid)?);
            paths.iter().try_for_each(|path| tree::give(Path::new(path), uid, gid))?;
        }
        _ => return Err(io::Error::other(format!("unknown command {words:?}"))),
    }
    Ok(ExitCode::SUCCESS)
}

fn number<T: std::str::FromStr>(word: &str) -> io::Result<T> {
    word.parse().map_err(|_| io::Error::other(format!("{word:?} is not a number")))
}
