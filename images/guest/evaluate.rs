//! Sends a solution to the host and prints the verdict, for `run_eval.sh`.
//!
//! It runs as the agent, so the host checks again all that is checked here.

use std::fs::{self, OpenOptions};
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::Path;
use std::process::ExitCode;

use crate::sys;
use crate::wire::{self, Kind, MAX_SOLUTION_BYTES, MAX_SOLUTION_FILES};

/// With no path it sends nothing, which asks the host to read the checkout in the workspace.
pub fn run(port: u16, path: Option<&Path>) -> io::Result<ExitCode> {
    let mut upload = Upload::default();
    if let Some(path) = path
        && let Err(problem) = upload.add(path, "")
    {
        upload.body.clear();
        wire::encode(&mut upload.body, Kind::Problem, 0, format!("{}: {problem}", path.display()).as_bytes());
    }
    let mut socket = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
    socket.set_nodelay(true)?;
    let head = format!("POST {} HTTP/1.0\r\ncontent-length: {}\r\n\r\n", wire::EVALUATE_PATH, upload.body.len());
    let sent = socket.write_all(&[head.as_bytes(), &upload.body].concat());
    let mut reply = Vec::new();
    let received = socket.read_to_end(&mut reply);
    let reply = String::from_utf8_lossy(&reply);
    let Some((head, body)) = reply.split_once("\r\n\r\n") else {
        return sent.and(received).and(Err(io::Error::other("the host gave no answer")));
    };
    if head.split(' ').nth(1) == Some("200") {
        writeln!(io::stdout(), "{body}")?;
        return Ok(ExitCode::SUCCESS);
    }
    eprintln!("{body}");
    Ok(ExitCode::FAILURE)
}

/// A solution encoded as frames, with the counts that its limits apply to.
#[derive(Default)]
struct Upload {
    body: Vec<u8>,
    entries: usize,
    bytes: u64,
}

impl Upload {
    /// Adds a file or folder. `name` is its path below a folder solution, and is empty for the solution itself.
    fn add(&mut self, path: &Path, name: &str) -> io::Result<()> {
        let refuse = |problem: &str| Err(io::Error::other(format!("{name} {problem}").trim_start().to_owned()));
        let metadata = path.symlink_metadata()?;
        if metadata.is_symlink() {
            return refuse("is a link, not a regular file");
        }
        if metadata.is_dir() {
            return self.add_folder(path, name);
        }
        if !metadata.is_file() {
            return refuse("is not a regular file");
        }
        let mut bytes = Vec::new();
        let file = OpenOptions::new().read(true).custom_flags(sys::O_NONBLOCK).open(path)?;
        file.take(MAX_SOLUTION_BYTES - self.bytes + 1).read_to_end(&mut bytes)?;
        self.bytes += bytes.len() as u64;
        if self.bytes > MAX_SOLUTION_BYTES {
            return Err(io::Error::other(format!("is larger than the limit of {} MiB", MAX_SOLUTION_BYTES >> 20)));
        }
        wire::encode_file(&mut self.body, name, metadata.permissions().mode(), &bytes);
        Ok(())
    }

    fn add_folder(&mut self, path: &Path, name: &str) -> io::Result<()> {
        for entry in fs::read_dir(path)? {
            let entry = entry?;
            let child =
                entry.file_name().into_string().map_err(|_| io::Error::other("holds a name that is not UTF-8"))?;
            if wire::IGNORED_NAMES.contains(&child.as_str()) {
                continue;
            }
            self.entries += 1;
            if self.entries > MAX_SOLUTION_FILES {
                return Err(io::Error::other(format!("holds more than the limit of {MAX_SOLUTION_FILES} files")));
            }
            self.add(&entry.path(), format!("{name}/{child}").trim_start_matches('/'))?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn encode(path: &Path) -> Result<Vec<(Kind, String)>, String> {
        let mut upload = Upload::default();
        upload.add(path, "").map_err(|error| error.to_string())?;
        let mut body = &upload.body[..];
        Ok(std::iter::from_fn(|| wire::read(&mut body).unwrap()).map(|frame| (frame.kind, frame.text())).collect())
    }

    #[test]
    fn files_are_named_below_the_solution_and_caches_are_left_out() {
        let root = tempfile::tempdir().unwrap();
        fs::create_dir_all(root.path().join("a/__pycache__")).unwrap();
        fs::write(root.path().join("a/__pycache__/b.pyc"), "bytecode").unwrap();
        fs::write(root.path().join("a/b.py"), "source").unwrap();
        let file_named = |name: &str| Ok(vec![(Kind::File, name.into()), (Kind::Data, "source".into())]);
        assert_eq!(encode(root.path()), file_named("a/b.py"));
        assert_eq!(encode(&root.path().join("a/b.py")), file_named(""));
    }

    #[test]
    fn a_link_is_refused_by_name() {
        let root = tempfile::tempdir().unwrap();
        std::os::unix::fs::symlink("elsewhere", root.path().join("link")).unwrap();
        assert_eq!(encode(root.path()).unwrap_err(), "link is a link, not a regular file");
    }

    #[test]
    fn a_solution_may_reach_each_limit_but_not_pass_it() {
        let root = tempfile::tempdir().unwrap();
        fs::write(root.path().join("file"), "12").unwrap();
        let add_to = |entries, bytes| Upload { body: Vec::new(), entries, bytes }.add(root.path(), "");
        add_to(MAX_SOLUTION_FILES - 1, MAX_SOLUTION_BYTES - 2).unwrap();
        assert!(add_to(MAX_SOLUTION_FILES, 0).unwrap_err().to_string().contains("limit of 1000 files"));
        assert!(add_to(0, MAX_SOLUTION_BYTES - 1).unwrap_err().to_string().contains("limit of 16 MiB"));
    }
}
