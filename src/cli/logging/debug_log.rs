//! A trial's `debug.log`: a file of bounded size that keeps its first and its newest lines.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::Path;

use nix::libc::{O_NOFOLLOW, O_NONBLOCK};

const MAX_BYTES: u64 = 1 << 20;
/// A cut keeps the lines that begin within this many bytes of the start, which show how the trial was set up.
const HEAD_BYTES: u64 = 128 << 10;
/// A cut keeps the lines that begin within this many bytes of the end, which explain a failure.
const TAIL_BYTES: u64 = 512 << 10;
const CUT_MARK: &[u8] = b"[sandbox cut lines here]\n";

/// An open log. It never uses its path again, so the run directory may be moved meanwhile.
pub struct DebugLog {
    file: File,
    length: u64,
}

impl DebugLog {
    /// Opens the file for appending. A run directory may be a stranger's, so a link or a special file is refused.
    pub fn open(path: &Path) -> io::Result<Self> {
        let is_plain = |metadata: &std::fs::Metadata| metadata.is_file() && metadata.nlink() == 1;
        let refusal = || io::Error::other("it is a link or a special file");
        if path.symlink_metadata().is_ok_and(|metadata| !is_plain(&metadata)) {
            return Err(refusal());
        }
        // The flags and the second check cover a file that was swapped since the first.
        let file =
            File::options().read(true).append(true).create(true).custom_flags(O_NOFOLLOW | O_NONBLOCK).open(path)?;
        let metadata = Some(file.metadata()?).filter(is_plain).ok_or_else(refusal)?;
        Ok(Self { file, length: metadata.len() })
    }

    /// Appends a line with its newline, unbuffered, so that a killed process loses none.
    pub fn append(&mut self, line: &str) {
        // A full disk must not fail the trial, and a failure to log cannot be logged.
        let _ = self.try_append(line.as_bytes());
    }

    fn try_append(&mut self, line: &[u8]) -> io::Result<()> {
        if self.length + line.len() as u64 > MAX_BYTES {
            self.cut_middle()?;
        }
        self.length += line.len() as u64;
        self.file.write_all(line)
    }

    fn cut_middle(&mut self) -> io::Result<()> {
        // Our count is too high if a write has failed.
        self.length = self.file.metadata()?.len();
        if self.length <= HEAD_BYTES + TAIL_BYTES {
            return Ok(());
        }
        let mut buffer = vec![0; TAIL_BYTES as usize];
        let next_line = |bytes: &[u8]| memchr::memchr(b'\n', bytes).map_or(0, |newline| newline + 1);
        // The head ends at the same place each time, so a new mark replaces the old one.
        let past_head = &mut buffer[..HEAD_BYTES as usize];
        self.file.read_exact_at(past_head, HEAD_BYTES)?;
        let head_length = HEAD_BYTES + next_line(past_head) as u64;
        self.file.read_exact_at(&mut buffer, self.length - TAIL_BYTES)?;
        let tail = &buffer[next_line(&buffer)..];
        self.file.set_len(head_length)?;
        self.length = head_length + (CUT_MARK.len() + tail.len()) as u64;
        self.file.write_all(CUT_MARK)?;
        self.file.write_all(tail)
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn a_long_log_keeps_whole_lines_from_its_start_and_its_end_across_reopening() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("log");
        for numbers in [0..9000, 9000..20_000] {
            let mut log = DebugLog::open(&path).unwrap();
            for number in numbers {
                log.append(&format!("{number:<width$}\n", width = number % 400));
                assert!(path.metadata().unwrap().len() <= MAX_BYTES);
            }
        }
        let text = fs::read_to_string(&path).unwrap();
        let (head, tail) = text.split_once(str::from_utf8(CUT_MARK).unwrap()).unwrap();
        assert!(head.len() as u64 >= HEAD_BYTES && tail.len() as u64 >= TAIL_BYTES - 400);
        let numbers = |part: &str| part.lines().map(|line| line.trim_end().parse().unwrap()).collect::<Vec<usize>>();
        assert_eq!(numbers(head), Vec::from_iter(0..head.lines().count()));
        assert_eq!(numbers(tail), Vec::from_iter(20_000 - tail.lines().count()..20_000));
    }

    #[test]
    fn a_huge_file_with_no_lines_is_cut_too() {
        let file = tempfile::NamedTempFile::new().unwrap();
        file.as_file().set_len(1 << 30).unwrap();
        DebugLog::open(file.path()).unwrap().append("last\n");
        let bytes = fs::read(file.path()).unwrap();
        assert!(bytes.len() as u64 <= MAX_BYTES && bytes.ends_with(b"last\n"));
    }

    #[test]
    fn a_link_or_a_special_file_is_refused() {
        let dir = tempfile::tempdir().unwrap();
        let path = |name: &str| dir.path().join(name);
        fs::write(path("other"), "").unwrap();
        std::os::unix::fs::symlink(path("other"), path("symlink")).unwrap();
        std::os::unix::fs::symlink(path("missing"), path("dangling")).unwrap();
        fs::hard_link(path("other"), path("hard link")).unwrap();
        nix::unistd::mkfifo(&path("fifo"), nix::sys::stat::Mode::S_IRWXU).unwrap();
        fs::create_dir(path("folder")).unwrap();
        for name in ["symlink", "dangling", "hard link", "fifo", "folder"] {
            assert!(DebugLog::open(&path(name)).is_err(), "{name}");
        }
        assert!(!path("missing").exists());
    }
}
