//! Unpacks an untrusted archive. It may hold only files and folders, all within one folder, and no more than a task may
//! hold.

use std::fs::{self, File};
use std::io::{self, BufReader, Read, Seek};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use super::MAX_BYTES;
use crate::domain::text::one_line;
use crate::domain::units::show_size;
use crate::task::folder::{MAX_ENTRIES, name_of};

/// Unpacks a zip, tar or tar.gz file as `folder`, unless that exists. Returns the folder's canonical path.
pub fn once(archive: &Path, folder: &Path) -> io::Result<PathBuf> {
    if !folder.exists() {
        let scratch = tempfile::TempDir::with_prefix_in(
            folder.file_name().unwrap_or_default(),
            folder.parent().unwrap_or(folder),
        )?;
        let mut extractor = Extractor { root: scratch.path(), entries: 0, bytes: 0 };
        let (mut file, mut start) = (BufReader::new(File::open(archive)?), [0; 4]);
        file.read_exact(&mut start)?;
        file.rewind()?;
        match start {
            [b'P', b'K', 3, 4] => extractor.zip(file)?,
            [0x1f, 0x8b, ..] => extractor.tar(flate2::read::MultiGzDecoder::new(file))?,
            _ => extractor.tar(file)?,
        }
        // Another trial may have been quicker.
        fs::rename(scratch.path(), folder).or_else(|error| if folder.exists() { Ok(()) } else { Err(error) })?;
    }
    folder.canonicalize()
}

/// Writes an archive's files below `root`, and counts them against a task's limits.
struct Extractor<'a> {
    root: &'a Path,
    entries: usize,
    bytes: u64,
}

impl Extractor<'_> {
    fn zip(&mut self, file: impl Read + Seek) -> io::Result<()> {
        let mut archive = zip::ZipArchive::new(file)?;
        for index in 0..archive.len() {
            let entry = archive.by_index(index)?;
            if !entry.is_dir() {
                let (name, mode) = (entry.name().to_owned(), entry.unix_mode().unwrap_or_default());
                self.write(&name, !entry.is_symlink(), mode, entry)?;
            }
        }
        Ok(())
    }

    fn tar(&mut self, file: impl Read) -> io::Result<()> {
        let unknown = |_| io::Error::other("it is not a valid zip, tar or tar.gz file");
        for entry in tar::Archive::new(file).entries()? {
            let entry = entry.map_err(unknown)?;
            let (kind, mode) = (entry.header().entry_type(), entry.header().mode().unwrap_or_default());
            if !kind.is_dir() && !kind.is_pax_global_extensions() {
                let name = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
                self.write(&name, kind.is_file(), mode, entry)?;
            }
        }
        Ok(())
    }

    fn write(&mut self, name: &str, is_regular: bool, mode: u32, content: impl Read) -> io::Result<()> {
        let refused = |why: &str| io::Error::other(format!("`{}` {why}", one_line(name, 200)));
        let path = self.root.join(name_of(name).map_err(|_| refused("leads outside the archive's folder"))?);
        if !is_regular {
            return Err(refused("is a link or a device"));
        }
        fs::create_dir_all(path.parent().unwrap_or(self.root))?;
        let mut file = File::options().write(true).create(true).truncate(true).mode(0o644 | mode & 0o111).open(path)?;
        self.bytes += io::copy(&mut content.take(MAX_BYTES - self.bytes + 1), &mut file)?;
        self.entries += 1;
        if self.bytes > MAX_BYTES || self.entries > MAX_ENTRIES {
            return Err(refused(&format!(
                "is past a download's limit of {MAX_ENTRIES} files or {}",
                show_size(MAX_BYTES)
            )));
        }
        Ok(())
    }
}
