//! Tar archives whose bytes depend on nothing but their entries.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use futures::StreamExt;
use futures::stream::BoxStream;
use sha2::{Digest, Sha256};
use tokio::sync::mpsc;

const CHUNK_BYTES: usize = 256 * 1024;
/// The modification time of every entry: the start of 2020, because some tools refuse files from 1970.
const MODIFIED: u64 = 1_577_836_800;

/// One file, folder or link of an archive.
#[derive(Debug, Clone)]
pub struct Entry {
    pub name: String,
    pub mode: u32,
    pub owner: u32,
    /// The gid, which defaults to the owner's number.
    pub group: Option<u32>,
    pub content: Content,
}

#[derive(Debug, Clone)]
pub enum Content {
    Folder,
    /// A symbolic link to this path.
    Link(String),
    Bytes(Cow<'static, [u8]>),
    /// A file on the host. If a hash is given, other bytes are refused, since they would be cached under the wrong tag.
    File {
        path: PathBuf,
        sha256: Option<String>,
    },
    /// Bytes that are fetched only when they are packed. `id` identifies them.
    Deferred {
        id: String,
        read: Reader,
    },
}

#[derive(Clone)]
pub struct Reader(pub Arc<dyn Fn() -> io::Result<Vec<u8>> + Send + Sync>);

impl std::fmt::Debug for Reader {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Reader")
    }
}

impl Entry {
    /// Returns an entry that root owns.
    pub fn new(name: &str, mode: u32, content: Content) -> Self {
        Self { name: name.trim_start_matches('/').to_owned(), mode, owner: 0, group: None, content }
    }

    /// Gives the entry this owner and group.
    pub fn owned_by(self, uid: u32, gid: u32) -> Self {
        Self { owner: uid, group: Some(gid), ..self }
    }

    /// Returns a text file that root owns and all may read.
    pub fn text(name: &str, text: impl Into<String>) -> Self {
        Self::new(name, 0o644, Content::Bytes(text.into().into_bytes().into()))
    }
}

/// Adds, before the entries, the folders that hold them and are not entries themselves.
pub fn with_folders(entries: Vec<Entry>) -> Vec<Entry> {
    let mut missing: std::collections::BTreeSet<&str> =
        entries.iter().flat_map(|entry| entry.name.match_indices('/').map(|(end, _)| &entry.name[..end])).collect();
    for entry in &entries {
        missing.remove(entry.name.as_str());
    }
    let folders: Vec<Entry> = missing.into_iter().map(|name| Entry::new(name, 0o755, Content::Folder)).collect();
    folders.into_iter().chain(entries).collect()
}

/// Writes `entries` to `sink` as a tar archive.
pub fn write(entries: &[Entry], sink: impl Write) -> io::Result<()> {
    let mut archive = tar::Builder::new(sink);
    for entry in entries {
        let mut header = tar::Header::new_gnu();
        header.set_mode(entry.mode);
        header.set_uid(entry.owner.into());
        header.set_gid(entry.group.unwrap_or(entry.owner).into());
        header.set_mtime(MODIFIED);
        header.set_size(0);
        match &entry.content {
            Content::Folder => {
                header.set_entry_type(tar::EntryType::Directory);
                archive.append_data(&mut header, &entry.name, io::empty())?;
            }
            Content::Link(to) => {
                header.set_entry_type(tar::EntryType::Symlink);
                archive.append_link(&mut header, &entry.name, to)?;
            }
            Content::Bytes(bytes) => {
                header.set_size(bytes.len() as u64);
                archive.append_data(&mut header, &entry.name, &**bytes)?;
            }
            Content::Deferred { read: Reader(read), .. } => {
                let bytes = read()?;
                header.set_size(bytes.len() as u64);
                archive.append_data(&mut header, &entry.name, &*bytes)?;
            }
            Content::File { path, sha256 } => VerifiedFile::open(path, sha256.as_deref())
                .and_then(|file| {
                    header.set_size(file.file.limit());
                    archive.append_data(&mut header, &entry.name, file)
                })
                .map_err(|error| io::Error::other(format!("cannot read {}: {error}", path.display())))?,
        }
    }
    archive.into_inner()?.flush()
}

/// Streams `entries` as a tar archive. Another thread packs a few chunks ahead, and stops when the stream is dropped.
pub fn stream(entries: Vec<Entry>) -> BoxStream<'static, io::Result<Bytes>> {
    let (sender, mut receiver) = mpsc::channel(4);
    tokio::task::spawn_blocking(move || {
        // `into_parts` discards what is buffered: after a failure, the archive's end mark must not be sent.
        let mut sink = BufWriter::with_capacity(CHUNK_BYTES, ChunkSender(sender));
        let written = write(&entries, &mut sink);
        let (ChunkSender(sender), _unsent) = sink.into_parts();
        if let Err(error) = written {
            // The reader may be gone, which is one way for the write to fail.
            let _ = sender.blocking_send(Err(error));
        }
    });
    futures::stream::poll_fn(move |context| receiver.poll_recv(context)).boxed()
}

struct ChunkSender(mpsc::Sender<io::Result<Bytes>>);

impl Write for ChunkSender {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.blocking_send(Ok(Bytes::copy_from_slice(bytes))).map_err(|_| io::ErrorKind::BrokenPipe)?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// A file whose last read fails if its size or hash is not the expected one.
struct VerifiedFile<'a> {
    file: io::Take<File>,
    hasher: Sha256,
    expected: Option<&'a str>,
}

impl<'a> VerifiedFile<'a> {
    fn open(path: &Path, expected: Option<&'a str>) -> io::Result<Self> {
        let file = File::open(path)?;
        let size = file.metadata()?.len();
        Ok(Self { file: file.take(size), hasher: Sha256::new(), expected })
    }
}

impl Read for VerifiedFile<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.file.read(buffer)?;
        self.hasher.update(&buffer[..count]);
        let has_changed = match self.file.limit() {
            0 => self.expected.is_some_and(|expected| hex::encode(self.hasher.clone().finalize()) != expected),
            _ => count == 0 && !buffer.is_empty(),
        };
        if has_changed { Err(io::Error::other("it has changed since it was hashed")) } else { Ok(count) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_file_that_changed_since_it_was_hashed_ends_the_stream_with_an_error() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let content = Content::File { path: file.path().into(), sha256: Some(hex::encode(Sha256::digest("old"))) };
        let entries = vec![Entry::new("a", 0o644, content)];
        std::fs::write(&file, "old").unwrap();
        assert!(stream(entries.clone()).all(|chunk| async move { chunk.is_ok() }).await);
        std::fs::write(&file, "new").unwrap();
        let error = stream(entries).next().await.unwrap().unwrap_err();
        assert!(error.to_string().contains("has changed"), "{error}");
    }
}
