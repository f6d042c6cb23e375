//! Runs git on the user's repository, in a way that starts no hook, filter or transport of that repository's.

use std::ffi::OsStr;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::Path;
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};

use crate::domain::{Error, Result, Tracked, text};
use crate::task::text::show_path;

/// The variables with which a caller, such as a hook, would point git at another repository.
const REDIRECTING: [&str; 8] = [
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_NAMESPACE",
    "GIT_PREFIX",
];

/// One call of git.
pub struct Git(Command);

impl Git {
    pub fn new<S: AsRef<OsStr>>(folder: &Path, arguments: impl IntoIterator<Item = S>) -> Self {
        let mut command = Command::new("git");
        command.arg("-C").arg(folder).args(["-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false"]);
        command.args(["--no-optional-locks", "--no-replace-objects", "--literal-pathspecs"]).args(arguments);
        for name in REDIRECTING {
            command.env_remove(name);
        }
        // A partial clone would otherwise fetch what it lacks, by a command that its configuration may name.
        command.env("GIT_NO_LAZY_FETCH", "1").env("GIT_ALLOW_PROTOCOL", "").env("LC_ALL", "C");
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        Self(command)
    }

    pub fn env(mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Self {
        self.0.env(name, value);
        self
    }

    /// Returns what git printed. If it failed, the error holds its own words.
    pub fn bytes(self) -> Result<Vec<u8>> {
        self.feed(|_| Ok(()))
    }

    /// Returns the one line that git printed.
    pub fn line(self) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.bytes()?).trim_end_matches('\n').to_owned())
    }

    /// Works like [`Self::bytes`], and has `write` give git its input.
    pub fn feed(mut self, write: impl FnOnce(&mut dyn Write) -> io::Result<()> + Send) -> Result<Vec<u8>> {
        let mut child = self.spawn()?;
        let input = child.stdin.take();
        let (output, written) = std::thread::scope(|scope| {
            let writer = scope.spawn(|| input.map_or(Ok(()), |mut input| write(&mut input)));
            (child.wait_with_output(), writer.join())
        });
        let failed = |why: &dyn std::fmt::Display| Error::environment(format!("git: {why}"));
        let output = output.map_err(|error| failed(&error))?;
        match written {
            Ok(Err(error)) if error.kind() != io::ErrorKind::BrokenPipe => Err(failed(&error)),
            _ if output.status.success() => Ok(output.stdout),
            _ => {
                Err(failed(&text::one_line(String::from_utf8_lossy(&output.stderr).trim_start_matches("fatal: "), 500)))
            }
        }
    }

    fn spawn(&mut self) -> Result<Child> {
        let cannot = |error| Error::environment(format!("cannot run git: {error}")).with_mend("install git");
        self.0.spawn().map_err(cannot)
    }
}

/// Reads the contents of tracked files, one at a time. It starts git when the first is asked for.
pub struct Objects {
    folder: std::path::PathBuf,
    process: Option<(Child, ChildStdin, BufReader<ChildStdout>)>,
}

impl Objects {
    pub fn of(folder: &Path) -> Self {
        Self { folder: folder.to_owned(), process: None }
    }

    pub fn read(&mut self, file: &Tracked) -> Result<Vec<u8>> {
        self.try_read(file).map_err(|error| {
            self.stop();
            Error::environment(format!("cannot read the object {} in {}: {error}", file.id, show_path(&self.folder)))
                .with_mend("keep the repository, and the task's commit in it, while sandbox uses it")
        })
    }

    fn try_read(&mut self, file: &Tracked) -> io::Result<Vec<u8>> {
        if self.process.is_none() {
            let mut git = Git::new(&self.folder, ["cat-file", "--batch"]);
            // Its own process group keeps Ctrl-C from it, since the last version is still captured after that.
            std::os::unix::process::CommandExt::process_group(git.0.stderr(Stdio::null()), 0);
            let mut child = git.spawn().map_err(io::Error::other)?;
            let streams = child.stdin.take().zip(child.stdout.take());
            self.process = streams.map(|(input, output)| (child, input, BufReader::new(output)));
        }
        let (_, input, output) = self.process.as_mut().ok_or_else(|| io::Error::other("git has no streams"))?;
        input.write_all(format!("{}\n", file.id).as_bytes())?;
        let mut header = String::new();
        output.read_line(&mut header)?;
        if header != format!("{} blob {}\n", file.id, file.size) {
            return Err(io::Error::other("git does not have it"));
        }
        // A line break follows the contents.
        let mut bytes = vec![0; file.size as usize + 1];
        output.read_exact(&mut bytes)?;
        bytes.pop();
        Ok(bytes)
    }

    fn stop(&mut self) {
        if let Some((mut child, input, output)) = self.process.take() {
            drop((input, output));
            if let Err(error) = child.wait() {
                tracing::debug!(%error, "cannot wait for git");
            }
        }
    }
}

impl Drop for Objects {
    fn drop(&mut self) {
        self.stop();
    }
}
