//! Becomes the agent's program. The command line and the token arrive on standard input, so the engine never sees
//! them, and no wrapper stays behind to hold them.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;
use std::{env, fs, io};

use crate::frames::Host;
use crate::layout::Layout;
use crate::wire::{self, Frame, Kind};

/// Every container has this folder, and every uid may write to it.
const STASH: &str = "/dev/shm/sandbox-orders";

/// A command that is built up from frames.
#[derive(Default)]
pub struct Recipe {
    words: Vec<String>,
    variables: Vec<String>,
    unset: Vec<String>,
    shunned: Vec<String>,
    directory: Option<String>,
}

impl Recipe {
    pub fn add(&mut self, frame: &Frame) -> io::Result<()> {
        match frame.kind {
            Kind::Argument => self.words.push(frame.text()),
            Kind::Variable => self.variables.push(frame.text()),
            Kind::Unset => self.unset.push(frame.text()),
            Kind::Shun => self.shunned.push(frame.text()),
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
        self.drop_shunned_paths(&mut command);
        if let Some(directory) = &self.directory {
            command.current_dir(directory);
        }
        command
    }

    /// Every variable is read as a list like `PATH`, since each language has its own.
    fn drop_shunned_paths(&self, command: &mut Command) {
        let mut variables: BTreeMap<_, _> = env::vars_os().map(|(name, value)| (name, Some(value))).collect();
        variables.extend(command.get_envs().map(|(name, value)| (name.to_owned(), value.map(ToOwned::to_owned))));
        let is_shunned = |path: &PathBuf| self.shunned.iter().any(|folder| path.starts_with(folder));
        for (name, value) in variables {
            let (dropped, kept): (Vec<_>, Vec<_>) = value.iter().flat_map(env::split_paths).partition(is_shunned);
            if !dropped.is_empty() {
                match env::join_paths(kept) {
                    Ok(rest) if !rest.is_empty() => command.env(name, rest),
                    _ => command.env_remove(name),
                };
            }
        }
    }
}

pub fn run() -> io::Result<()> {
    let mut host = Host::new()?;
    obey(|| host.receive())
}

/// Keeps our input for [`enter`].
pub fn stash() -> io::Result<()> {
    let mut file = File::options().write(true).create_new(true).mode(0o600).open(STASH)?;
    io::copy(&mut io::stdin(), &mut file).map(drop)
}

/// Like [`run`], but leaves our input, which may be a terminal, to the program.
pub fn enter() -> io::Result<()> {
    let mut orders = File::open(STASH)?;
    fs::remove_file(STASH)?;
    obey(|| wire::read(&mut orders))
}

fn obey(mut receive: impl FnMut() -> io::Result<Option<Frame>>) -> io::Result<()> {
    let (mut recipe, mut layout) = (Recipe::default(), Layout::default());
    loop {
        match receive()?.ok_or_else(|| io::Error::other("the host sent no command"))? {
            frame if layout.take(&frame)? => {}
            Frame { kind: Kind::Start, .. } => break,
            frame => recipe.add(&frame)?,
        }
    }
    let error = recipe.command().exec();
    // The reason goes with the folder's, since a missing working directory looks like a missing program.
    let folder = recipe.directory.as_ref().and_then(|folder| Some((folder, fs::read_dir(folder).err()?)));
    Err(io::Error::other(match folder {
        Some((folder, error)) => format!("cannot enter {folder}: {error}"),
        None => format!("cannot start {}: {error}", recipe.program()),
    }))
}
