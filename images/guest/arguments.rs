//! Parses the guest's command line: `[--in-container] COMMAND ARGUMENTS...`.

use std::io;
use std::path::Path;
use std::str::FromStr;
use std::time::Duration;

use crate::wire;

/// Where the guest runs, which decides what it may signal and remove.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Location {
    /// The uid is the user's own, so the guest touches only its descendants and the paths that it is given.
    Host,
    /// The uid has one job, so every process and temporary file of that uid belongs to that job.
    Container,
}

/// What the guest is asked to do. The function that `main` calls for each variant describes it.
#[derive(Debug, PartialEq, Eq)]
pub enum Subcommand<'a> {
    Relay { ports: Vec<u16>, silence: Option<Duration> },
    Mirror { roots: Vec<&'a Path> },
    Locks { paths: &'a [&'a str] },
    Modified { path: &'a Path },
    RunAs { uid: u32, words: &'a [&'a str] },
    Janitor { socket: &'a Path },
    Subreaper { time_limit: Duration, words: &'a [&'a str] },
    Write { path: &'a Path },
    Launch,
    SaveLaunch,
    LaunchSaved,
    ChownWhileOpen { uid: u32, folders: &'a [&'a str] },
    Supervise { scratch: &'a Path },
    Run,
    RunHandler,
    Bench { plan: &'a Path },
    CheckOut { plan: &'a Path, from_clean: bool },
    Signal { signal: i32 },
    SignalPrograms { signal: i32 },
    Evaluate { port: u16, solution: Option<&'a Path> },
    Install { staging: &'a Path, harness: &'a str, uid: u32, cleared: &'a [&'a str] },
    Probe { program: &'a str, arguments: &'a [&'a str] },
    Packages,
    CpuInfo,
    UnlinkedBytes,
    Exists { path: &'a Path },
    MakeSticky { folder: &'a Path },
    Remove { paths: &'a [&'a str] },
    Chown { uid: u32, gid: u32, paths: &'a [&'a str] },
}

/// Parses the words after the program's name. The location is the host unless the first word says otherwise.
pub fn parse<'a>(words: &'a [&'a str]) -> io::Result<(Location, Subcommand<'a>)> {
    match words {
        [wire::IN_CONTAINER, rest @ ..] => Ok((Location::Container, subcommand(rest)?)),
        _ => Ok((Location::Host, subcommand(words)?)),
    }
}

fn subcommand<'a>(words: &'a [&'a str]) -> io::Result<Subcommand<'a>> {
    Ok(match words {
        ["relay", "--silence-ms", milliseconds, ports @ ..] => {
            Subcommand::Relay { ports: numbers(ports)?, silence: Some(Duration::from_millis(number(milliseconds)?)) }
        }
        ["relay", ports @ ..] => Subcommand::Relay { ports: numbers(ports)?, silence: None },
        ["mirror", roots @ ..] if !roots.is_empty() => {
            Subcommand::Mirror { roots: roots.iter().map(Path::new).collect() }
        }
        ["locks", paths @ ..] => Subcommand::Locks { paths },
        ["modified", path] => Subcommand::Modified { path: Path::new(path) },
        ["run-as", uid, words @ ..] => Subcommand::RunAs { uid: number(uid)?, words },
        ["janitor", socket] => Subcommand::Janitor { socket: Path::new(socket) },
        ["subreaper", "--timeout-ms", milliseconds, words @ ..] => {
            Subcommand::Subreaper { time_limit: Duration::from_millis(number(milliseconds)?), words }
        }
        ["subreaper", words @ ..] => Subcommand::Subreaper { time_limit: Duration::MAX, words },
        ["write", path] => Subcommand::Write { path: Path::new(path) },
        ["launch"] => Subcommand::Launch,
        ["save-launch"] => Subcommand::SaveLaunch,
        ["launch-saved"] => Subcommand::LaunchSaved,
        ["chown-while-open", uid, folders @ ..] => Subcommand::ChownWhileOpen { uid: number(uid)?, folders },
        ["supervise", scratch] => Subcommand::Supervise { scratch: Path::new(scratch) },
        ["run", ..] => Subcommand::Run,
        ["run-handler"] => Subcommand::RunHandler,
        ["signal", signal] => Subcommand::Signal { signal: number(signal)? },
        ["signal-programs", signal] => Subcommand::SignalPrograms { signal: number(signal)? },
        ["evaluate", port] => Subcommand::Evaluate { port: number(port)?, solution: None },
        ["evaluate", port, solution] => {
            Subcommand::Evaluate { port: number(port)?, solution: Some(Path::new(solution)) }
        }
        ["bench", plan] => Subcommand::Bench { plan: Path::new(plan) },
        ["check-out", plan, extent] => Subcommand::CheckOut { plan: Path::new(plan), from_clean: *extent == "all" },
        ["install", staging, harness, uid, cleared @ ..] => {
            Subcommand::Install { staging: Path::new(staging), harness, uid: number(uid)?, cleared }
        }
        ["probe", program, arguments @ ..] => Subcommand::Probe { program, arguments },
        ["unlinked-bytes"] => Subcommand::UnlinkedBytes,
        ["cpu-info"] => Subcommand::CpuInfo,
        ["packages"] => Subcommand::Packages,
        ["exists", path] => Subcommand::Exists { path: Path::new(path) },
        ["make-sticky", folder] => Subcommand::MakeSticky { folder: Path::new(folder) },
        ["remove", paths @ ..] => Subcommand::Remove { paths },
        ["chown", uid, gid, paths @ ..] => Subcommand::Chown { uid: number(uid)?, gid: number(gid)?, paths },
        _ => return Err(io::Error::other(format!("unknown command {words:?}"))),
    })
}

fn numbers<T: FromStr>(words: &[&str]) -> io::Result<Vec<T>> {
    words.iter().map(|word| number(word)).collect()
}

fn number<T: FromStr>(word: &str) -> io::Result<T> {
    word.parse().map_err(|_| io::Error::other(format!("{word:?} is not a number")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_first_word_can_say_that_the_guest_is_in_a_container() {
        let location = |words: &[&str]| parse(words).unwrap().0;
        assert_eq!(location(&[wire::IN_CONTAINER, "supervise", "/scratch"]), Location::Container);
        assert_eq!(location(&["supervise", "/scratch"]), Location::Host);
        assert_eq!(location(&["supervise", wire::IN_CONTAINER]), Location::Host);
        assert_eq!(location(&["probe", wire::GUEST, wire::IN_CONTAINER]), Location::Host);
    }

    #[test]
    fn a_nested_command_keeps_its_words() {
        let limited = Subcommand::Subreaper { time_limit: Duration::from_millis(1500), words: &["launch"] };
        assert_eq!(subcommand(&["subreaper", "--timeout-ms", "1500", "launch"]).unwrap(), limited);
        let unlimited = Subcommand::Subreaper { time_limit: Duration::MAX, words: &["subreaper", "--timeout-ms", "1"] };
        assert_eq!(subcommand(&["subreaper", "subreaper", "--timeout-ms", "1"]).unwrap(), unlimited);
    }

    #[test]
    fn numbers_are_parsed_in_their_order() {
        assert_eq!(
            subcommand(&["relay", "80", "81"]).unwrap(),
            Subcommand::Relay { ports: vec![80, 81], silence: None }
        );
        assert_eq!(
            subcommand(&["chown", "1", "2", "/a"]).unwrap(),
            Subcommand::Chown { uid: 1, gid: 2, paths: &["/a"] }
        );
    }

    #[test]
    fn a_bad_command_line_is_refused_with_the_cause() {
        let cause = |words: &[&str]| parse(words).unwrap_err().to_string();
        assert_eq!(cause(&["relay", "65536"]), r#""65536" is not a number"#);
        assert_eq!(cause(&["launch", "extra"]), r#"unknown command ["launch", "extra"]"#);
        assert_eq!(cause(&[wire::IN_CONTAINER]), "unknown command []");
    }
}
