//! Execs the agent's program. The command line and the token arrive on standard input, so the engine never sees
//! them, and no wrapper stays behind to hold them.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;
use std::{env, fs, io};

use crate::files::FileWriter;
use crate::host::Host;
use crate::wire::{self, Frame, Kind};

/// The file that holds a saved launch request. Every container has its folder, and every uid may write there.
const SAVED_REQUEST: &str = "/dev/shm/sandbox-launch-request";

/// A command that is built up from frames.
#[derive(Default)]
pub struct CommandSpec {
    words: Vec<String>,
    variables: Vec<String>,
    /// The prefixes of the inherited variables that are dropped.
    unset: Vec<String>,
    /// The folders that no variable may point into.
    excluded_folders: Vec<String>,
    path_suffix: Option<String>,
    directory: Option<String>,
}

impl CommandSpec {
    /// Applies a frame that describes the command, and refuses any other.
    pub fn add(&mut self, frame: &Frame) -> io::Result<()> {
        match frame.kind {
            Kind::Argument => self.words.push(frame.text()),
            Kind::Variable => self.variables.push(frame.text()),
            Kind::Unset => self.unset.push(frame.text()),
            Kind::ExcludePath => self.excluded_folders.push(frame.text()),
            Kind::AppendPath => self.path_suffix = Some(frame.text()),
            Kind::Directory => self.directory = Some(frame.text()),
            other => return Err(io::Error::other(format!("unexpected frame {other:?}"))),
        }
        Ok(())
    }

    pub fn program(&self) -> &str {
        self.words.first().map_or("", String::as_str)
    }

    pub fn command(&self) -> Command {
        let mut command = Command::new(self.program());
        command.args(self.words.iter().skip(1));
        for (name, _) in env::vars_os() {
            if self.unset.iter().any(|prefix| name.as_encoded_bytes().starts_with(prefix.as_bytes())) {
                command.env_remove(name);
            }
        }
        command.envs(self.variables.iter().filter_map(|variable| variable.split_once('=')));
        if let Some(folder) = &self.path_suffix {
            let given = self.variables.iter().rev().find_map(|variable| variable.strip_prefix("PATH="));
            let path = given.map(str::to_owned).or_else(|| env::var("PATH").ok());
            command.env("PATH", format!("{}:{folder}", path.as_deref().unwrap_or("/usr/bin:/bin")));
        }
        self.drop_excluded_paths(&mut command);
        if let Some(directory) = &self.directory {
            command.current_dir(directory);
        }
        command
    }

    /// Removes the excluded paths from every variable. All are read as lists like `PATH`, as each language has its own.
    fn drop_excluded_paths(&self, command: &mut Command) {
        let mut variables: BTreeMap<_, _> = env::vars_os().map(|(name, value)| (name, Some(value))).collect();
        variables.extend(command.get_envs().map(|(name, value)| (name.to_owned(), value.map(ToOwned::to_owned))));
        let is_excluded = |path: &PathBuf| self.excluded_folders.iter().any(|folder| path.starts_with(folder));
        for (name, value) in variables {
            let (dropped, kept): (Vec<_>, Vec<_>) = value.iter().flat_map(env::split_paths).partition(is_excluded);
            if !dropped.is_empty() {
                match env::join_paths(kept) {
                    Ok(rest) if !rest.is_empty() => command.env(name, rest),
                    _ => command.env_remove(name),
                };
            }
        }
    }
}

/// Execs the program that the frames on standard input describe, and leaves it the rest of that input.
pub fn from_stdin() -> io::Result<()> {
    let mut host = Host::new()?;
    exec(|| host.receive())
}

/// Saves standard input as the request for [`from_saved_request`].
pub fn save_request() -> io::Result<()> {
    let mut file = File::options().write(true).create_new(true).mode(0o600).open(SAVED_REQUEST)?;
    io::copy(&mut io::stdin(), &mut file).map(drop)
}

/// Execs the program that the saved request describes, and leaves it all of standard input, which may be a terminal.
pub fn from_saved_request() -> io::Result<()> {
    let mut request = File::open(SAVED_REQUEST)?;
    fs::remove_file(SAVED_REQUEST)?;
    exec(|| wire::read(&mut request))
}

fn exec(mut receive: impl FnMut() -> io::Result<Option<Frame>>) -> io::Result<()> {
    let mut spec = CommandSpec::default();
    let mut files = FileWriter::default();
    loop {
        match receive()?.ok_or_else(|| io::Error::other("the host sent no command"))? {
            frame if files.apply(&frame)? => {}
            Frame { kind: Kind::Start, .. } => break,
            frame => spec.add(&frame)?,
        }
    }
    let error = spec.command().exec();
    // A missing working directory gives the same error as a missing program, so the directory is checked first.
    let folder = spec.directory.as_ref().and_then(|folder| Some((folder, fs::read_dir(folder).err()?)));
    Err(io::Error::other(match folder {
        Some((folder, error)) => format!("cannot enter {folder}: {error}"),
        None => format!("cannot start {}: {error}", spec.program()),
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn command(frames: &[(Kind, &str)]) -> io::Result<Command> {
        let mut spec = CommandSpec::default();
        for &(kind, text) in frames {
            spec.add(&Frame { kind, number: 0, payload: text.into() })?;
        }
        Ok(spec.command())
    }

    /// Returns the value that `command` sets for a variable, or `None` if it removes the variable.
    fn variable<'a>(command: &'a Command, name: &str) -> Option<&'a str> {
        command.get_envs().find(|(key, _)| *key == name).unwrap().1.map(|value| value.to_str().unwrap())
    }

    #[test]
    fn frames_give_the_command_line_and_the_directory() {
        let command = command(&[(Kind::Argument, "echo"), (Kind::Directory, "/a"), (Kind::Argument, "b c")]).unwrap();
        assert_eq!(command.get_program(), "echo");
        assert_eq!(command.get_args().collect::<Vec<_>>(), ["b c"]);
        assert_eq!(command.get_current_dir(), Some("/a".as_ref()));
    }

    #[test]
    fn a_prefix_unsets_only_inherited_variables_and_the_last_value_wins() {
        let frames = [(Kind::Variable, "PATH_X=1"), (Kind::Variable, "PATH_X=a=b"), (Kind::Unset, "PAT")];
        let command = command(&frames).unwrap();
        assert_eq!([variable(&command, "PATH"), variable(&command, "PATH_X")], [None, Some("a=b")]);
    }

    #[test]
    fn paths_in_an_excluded_folder_are_dropped_from_every_variable() {
        let list = (Kind::Variable, "LIST=/workspace/lib:/workspaces:/usr/lib");
        let command = command(&[(Kind::ExcludePath, "/workspace"), list, (Kind::Variable, "ONE=/workspace")]).unwrap();
        assert_eq!([variable(&command, "LIST"), variable(&command, "ONE")], [Some("/workspaces:/usr/lib"), None]);
    }

    #[test]
    fn a_frame_about_something_else_is_refused() {
        assert_eq!(command(&[(Kind::Credit, "")]).unwrap_err().to_string(), "unexpected frame Credit");
    }
}
