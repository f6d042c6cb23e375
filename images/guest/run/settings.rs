//! Reads the client's command line, and the settings that the host wrote into the script `sandbox-run`.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::{env, fs, io};

use crate::wire::{self, CANDIDATE_SCRATCH, SCORER_SCRATCH};

const USAGE: &str = "usage: sandbox-run [--time FILE] -- PROGRAM ARGS...";

#[derive(Debug, Default, PartialEq)]
pub struct Arguments {
    pub time_file: Option<PathBuf>,
    /// More paths that the program needs, beside those that its command line names.
    pub shared: Vec<OsString>,
    /// The file to execute, if that is not the first word.
    pub executable: Option<OsString>,
    pub words: Vec<OsString>,
}

impl Arguments {
    pub fn parse(mut words: impl Iterator<Item = OsString>) -> io::Result<Self> {
        let (mut parsed, usage) = (Self::default(), || io::Error::other(USAGE));
        while let Some(word) = words.next() {
            match word.to_str() {
                Some("--") => break,
                Some("--time") => parsed.time_file = Some(words.next().ok_or_else(usage)?.into()),
                Some("--share") => parsed.shared.push(words.next().ok_or_else(usage)?),
                Some("--executable") => parsed.executable = Some(words.next().ok_or_else(usage)?),
                Some(flag) if flag.starts_with('-') => return Err(usage()),
                _ => {
                    parsed.words.push(word);
                    break;
                }
            }
        }
        parsed.words.extend(words);
        if parsed.words.is_empty() { Err(usage()) } else { Ok(parsed) }
    }
}

pub struct Settings {
    /// The pid of the solution's supervisor. With none, nothing is sealed.
    pub server: Option<u32>,
    /// The names of the variables that only the scorer may read.
    withheld: Vec<String>,
}

impl Settings {
    pub fn read(script: &OsString) -> io::Result<Self> {
        let text = fs::read_to_string(script)?;
        let values = |prefix| text.lines().filter_map(move |line| line.strip_prefix(prefix));
        let server = values(wire::SERVER_LINE).next().map(str::parse).transpose().map_err(io::Error::other)?;
        Ok(Self { server, withheld: values(wire::WITHHELD_LINE).map(Into::into).collect() })
    }

    /// Returns our variables, with the solution's name, home and temporary folder in place of the scorer's.
    pub fn variables(&self) -> BTreeMap<OsString, OsString> {
        let mut variables: BTreeMap<_, _> = env::vars_os().collect();
        for name in self.withheld.iter().map(String::as_str).chain(["OLDPWD"]) {
            variables.remove(&OsString::from(name));
        }
        let folders = |name| (format!("{SCORER_SCRATCH}/{name}"), format!("{CANDIDATE_SCRATCH}/{name}"));
        let users = || ("scorer".to_owned(), "candidate".to_owned());
        for (name, (ours, theirs)) in
            [("HOME", folders("home")), ("TMPDIR", folders("tmp")), ("USER", users()), ("LOGNAME", users())]
        {
            if let Some(value) = variables.get_mut(&OsString::from(name)).filter(|value| **value == *ours) {
                *value = theirs.into();
            }
        }
        variables
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str) -> io::Result<Arguments> {
        Arguments::parse(line.split_whitespace().map(Into::into))
    }

    #[test]
    fn flags_end_at_the_program() {
        let words = vec!["ls".into(), "--time".into()];
        let expected = Arguments { time_file: Some("t".into()), words, ..Arguments::default() };
        assert_eq!(parse("--time t -- ls --time").unwrap(), expected);
        assert_eq!(parse("--time t ls --time").unwrap(), expected);
    }

    #[test]
    fn a_line_with_no_program_or_an_unknown_flag_gets_the_usage() {
        for line in ["", "--", "--time", "--time t", "--quick -- ls"] {
            assert_eq!(parse(line).unwrap_err().to_string(), USAGE, "{line}");
        }
    }
}
