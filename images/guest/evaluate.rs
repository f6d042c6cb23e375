//! `run_eval.sh`: sends a solution to the host, and prints the verdict.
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

pub fn run(port: u16, path: &Path) -> io::Result<ExitCode> {
    let mut parcel = Parcel::default();
    if let Err(problem) = parcel.add(path, "") {
        parcel.body.clear();
        wire::encode(&mut parcel.body, Kind::Problem, 0, format!("{}: {problem}", path.display()).as_bytes());
    }
    let mut socket = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
    socket.set_nodelay(true)?;
    let head = format!("POST {} HTTP/1.0\r\ncontent-length: {}\r\n\r\n", wire::EVALUATE_PATH, parcel.body.len());
    let sent = socket.write_all(&[head.as_bytes(), &parcel.body].concat());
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

#[derive(Default)]
struct Parcel {
    body: Vec<u8>,
    entries: usize,
    bytes: u64,
}

impl Parcel {
    /// `name` is the path below a folder solution, and empty for the solution itself.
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
            if wire::NOT_SOLUTION.contains(&child.as_str()) {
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
