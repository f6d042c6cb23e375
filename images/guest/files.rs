//! Writes the files, folders and links that the host sends as frames.

use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use crate::tree;
use crate::wire::{self, Frame, Kind};

/// Creates what a series of frames describes. It never overwrites, and so never writes through a link at a file's path.
#[derive(Default)]
pub struct FileWriter {
    /// The path that names are relative to, if any. An empty name stands for that path itself.
    root: Option<PathBuf>,
    /// The file that `Data` frames are appended to.
    file: Option<File>,
}

impl FileWriter {
    /// Applies a frame, and returns false if it is not about files. It must be given every frame.
    pub fn apply(&mut self, frame: &Frame) -> io::Result<bool> {
        let permissions = Permissions::from_mode(frame.number);
        if !matches!(frame.kind, Kind::Data | Kind::Modified) {
            // A file that is still open for writing cannot be executed.
            self.file = None;
        }
        match frame.kind {
            Kind::Folder => {
                let path = self.prepare(frame.path())?;
                fs::create_dir(&path)?;
                fs::set_permissions(path, permissions)?;
            }
            Kind::File => {
                let file = File::create_new(self.prepare(frame.path())?)?;
                file.set_permissions(permissions)?;
                self.file = Some(file);
            }
            Kind::Link => {
                if let Some((name, target)) = two_paths(frame) {
                    symlink(target, self.prepare(name)?)?;
                }
            }
            Kind::Copy => {
                if let Some((source, name)) = two_paths(frame) {
                    tree::copy(source, &self.prepare(name)?, frame.number)?;
                }
            }
            Kind::Remove => tree::remove_with_empty_parents(frame.path())?,
            Kind::Data => {
                if let Some(file) = &mut self.file {
                    file.write_all(&frame.payload)?;
                }
            }
            Kind::Modified => {
                let [seconds, nanoseconds] = frame.numbers();
                if let Some(file) = &self.file {
                    file.set_modified(SystemTime::UNIX_EPOCH + Duration::new(seconds.into(), nanoseconds))?;
                }
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// Returns the path for `name`, and creates the folders above it.
    fn prepare(&self, name: &Path) -> io::Result<PathBuf> {
        let path = match &self.root {
            Some(root) if name.as_os_str().is_empty() => root.clone(),
            Some(root) => root.join(name),
            None => name.into(),
        };
        path.parent().map_or(Ok(()), tree::make_folders)?;
        Ok(path)
    }
}

fn two_paths(frame: &Frame) -> Option<(&Path, &Path)> {
    let mut paths = frame.payload.splitn(2, |byte| *byte == 0).map(|bytes| Path::new(OsStr::from_bytes(bytes)));
    paths.next().zip(paths.next())
}

/// Replaces `path` with the file or folder that `input` describes, up to its first frame of another kind.
///
/// It is written beside `path` and then renamed, so that a partial version is never there.
pub fn replace(path: &Path, input: &mut impl Read) -> io::Result<()> {
    let draft = path.with_file_name(format!(".draft-{}", std::process::id()));
    let replaced = receive(&draft, input).and_then(|()| {
        if draft.is_dir() {
            tree::remove(path)?;
        }
        fs::rename(&draft, path)
    });
    if replaced.is_err() {
        // The first error is the one to report.
        let _ = tree::remove(&draft);
    }
    replaced
}

fn receive(root: &Path, input: &mut impl Read) -> io::Result<()> {
    let mut writer = FileWriter { root: Some(root.to_owned()), file: None };
    while writer.apply(&wire::read(input)?.ok_or_else(|| io::Error::other("the host stopped sending"))?)? {}
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn frame(kind: Kind, number: u32, payload: impl Into<Vec<u8>>) -> Frame {
        Frame { kind, number, payload: payload.into() }
    }

    fn mode(path: &Path) -> u32 {
        path.metadata().unwrap().permissions().mode() & 0o7777
    }

    fn encoded(files: &[(&str, &str)]) -> Vec<u8> {
        let mut frames = Vec::new();
        for (name, text) in files {
            wire::encode_file(&mut frames, name, 0o644, text.as_bytes());
        }
        wire::encode(&mut frames, Kind::Finish, 0, &[]);
        frames
    }

    #[test]
    fn frames_become_folders_files_and_links_with_their_exact_modes() {
        let root = tempfile::tempdir().unwrap();
        let at = |name: &str| format!("{}/{name}", root.path().display());
        let mut writer = FileWriter::default();
        for frame in [
            frame(Kind::Folder, 0o777, at("a")),
            frame(Kind::File, 0o555, at("a/file")),
            frame(Kind::Data, 0, "one "),
            frame(Kind::Data, 0, "two"),
            frame(Kind::Link, 0, at("link\0a/file")),
        ] {
            assert!(writer.apply(&frame).unwrap());
        }
        assert_eq!(fs::read_to_string(at("link")).unwrap(), "one two");
        assert_eq!([at("a"), at("a/file")].map(|path| mode(path.as_ref())), [0o777, 0o555]);
    }

    #[test]
    fn a_frame_of_another_kind_is_left_to_the_caller_and_closes_the_file() {
        let root = tempfile::tempdir().unwrap();
        let mut writer = FileWriter { root: Some(root.path().into()), file: None };
        writer.apply(&frame(Kind::File, 0o755, "program")).unwrap();
        assert!(!writer.apply(&frame(Kind::Start, 0, "")).unwrap());
        assert!(writer.file.is_none());
    }

    #[test]
    fn a_file_is_not_written_through_a_link() {
        let root = tempfile::tempdir().unwrap();
        symlink("target", root.path().join("link")).unwrap();
        let mut writer = FileWriter { root: Some(root.path().into()), file: None };
        assert_eq!(writer.apply(&frame(Kind::File, 0o644, "link")).unwrap_err().kind(), io::ErrorKind::AlreadyExists);
        assert!(!root.path().join("target").exists());
    }

    #[test]
    fn a_folder_is_replaced_whole() {
        let root = tempfile::tempdir().unwrap();
        let path = root.path().join("new/solution");
        replace(&path, &mut &*encoded(&[("old", "1")])).unwrap();
        replace(&path, &mut &*encoded(&[("a/b/c", "2")])).unwrap();
        assert_eq!(fs::read_to_string(path.join("a/b/c")).unwrap(), "2");
        assert!(!path.join("old").exists());
    }

    #[test]
    fn an_interrupted_transfer_keeps_the_old_file_and_leaves_no_draft() {
        let root = tempfile::tempdir().unwrap();
        let path = root.path().join("solution.py");
        replace(&path, &mut &*encoded(&[("", "old")])).unwrap();
        let frames = encoded(&[("", "new")]);
        for length in 0..frames.len() {
            assert!(replace(&path, &mut &frames[..length]).is_err(), "{length}");
            assert_eq!(fs::read_to_string(&path).unwrap(), "old");
            assert_eq!(fs::read_dir(root.path()).unwrap().count(), 1);
        }
        replace(&path, &mut &*frames).unwrap();
        assert_eq!(fs::read_to_string(&path).unwrap(), "new");
    }
}
