//! Extracts named files from a package. No name in an archive is ever used as a path.

use std::fs::{self, File};
use std::io::{self, BufReader, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};
use zip::ZipArchive;

use super::distribution::is_version;
use crate::domain::units::show_size;
use crate::domain::{Context, Error, Result};

const MAX_BYTES: u64 = 2 << 30;

/// A folder that holds a CLI's files and nothing else.
pub struct Unpacked {
    pub folder: PathBuf,
    /// The hash of the program, which is the first file.
    pub sha256: String,
}

/// Extracts each of `paths` from a tarball into the new `folder`, under the name at the same index in `names`.
pub fn tarball(archive: &Path, paths: &[String], names: &[&str], folder: &Path) -> Result<Unpacked> {
    let mut hashes = vec![None; names.len()];
    let mut unpack = || -> io::Result<()> {
        let mut archive = tar::Archive::new(flate2::read::GzDecoder::new(File::open(archive)?));
        for entry in archive.entries()? {
            let entry = entry?;
            let mut wanted = paths.iter().zip(names).zip(&mut hashes);
            if let Some(((_, name), hash)) = wanted.find(|((path, _), _)| *entry.path_bytes() == *path.as_bytes())
                && entry.header().entry_type().is_file()
            {
                *hash = Some(write_program(entry, folder, name)?);
            }
        }
        // The checksum comes after the last entry.
        io::copy(&mut archive.into_inner(), &mut io::sink()).map(drop)
    };
    unpack().or_environment(|| "cannot unpack the package")?;
    complete(hashes, names, folder)
}

/// Extracts files from a wheel, as [`tarball`] does from a tarball.
pub fn wheel(archive: &Path, paths: &[&str], names: &[&str], folder: &Path) -> Result<Unpacked> {
    let mut archive = open_wheel(archive)?;
    let hashes = paths.iter().zip(names).map(|(path, name)| match archive.by_name(path) {
        Err(zip::result::ZipError::FileNotFound) => Ok(None),
        entry => write_program(entry?, folder, name).map(Some),
    });
    complete(hashes.collect::<io::Result<_>>().or_environment(|| "cannot unpack the wheel")?, names, folder)
}

/// Returns the version that a wheel's `file` holds in quotes.
pub fn version_in_wheel(archive: &Path, file: &str) -> Result<String> {
    let mut archive = open_wheel(archive)?;
    let cannot_read = || format!("cannot read the wheel's {file}");
    let entry = archive.by_name(file).or_environment(cannot_read)?;
    let text = io::read_to_string(entry.take(1 << 16)).or_environment(cannot_read)?;
    let version = text.split(['"', '\'']).find(|quoted| is_version(quoted));
    version.map(str::to_owned).ok_or_else(|| Error::environment(format!("the wheel's {file} names no version")))
}

fn open_wheel(path: &Path) -> Result<ZipArchive<BufReader<File>>> {
    let file = File::open(path).or_environment(|| "cannot open the wheel")?;
    ZipArchive::new(BufReader::new(file)).or_environment(|| "cannot unpack the wheel")
}

/// Checks that every wanted file was found.
fn complete(hashes: Vec<Option<String>>, names: &[&str], folder: &Path) -> Result<Unpacked> {
    if let Some((_, name)) = hashes.iter().zip(names).find(|(hash, _)| hash.is_none()) {
        return Err(Error::environment(format!("the package holds no `{name}`")));
    }
    Ok(Unpacked { folder: folder.to_owned(), sha256: hashes.into_iter().flatten().next().unwrap_or_default() })
}

fn write_program(bytes: impl Read, folder: &Path, name: &str) -> io::Result<String> {
    fs::create_dir_all(folder)?;
    let file = File::create(folder.join(name))?;
    let sha256 = copy_hashing(bytes, &file)?;
    file.set_permissions(fs::Permissions::from_mode(0o755))?;
    file.sync_all()?;
    Ok(sha256)
}

/// Copies in constant memory, and returns the SHA-256 in hex.
pub fn copy_hashing(mut from: impl Read, mut to: impl Write) -> io::Result<String> {
    let (mut hasher, mut buffer, mut total) = (Sha256::new(), vec![0; 1 << 18], 0);
    while let length @ 1.. = from.read(&mut buffer)? {
        total += length as u64;
        if total > MAX_BYTES {
            return Err(io::Error::other(format!("a file is larger than {}", show_size(MAX_BYTES))));
        }
        hasher.update(&buffer[..length]);
        to.write_all(&buffer[..length])?;
    }
    Ok(hex::encode(hasher.finalize()))
}
