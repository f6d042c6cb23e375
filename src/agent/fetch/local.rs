//! Checks and hashes the binary that `--agent-path` names.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::distribution::{Arch, Distribution};
use super::unpack::copy_hashing;
use crate::domain::{CliFiles, Context, Error, Result};
use crate::task::hash_cache::HashCache;

/// Returns the CLI's files, with links resolved: `program`, and then the others, which lie beside it.
pub fn find(distribution: &Distribution, program: &Path, arch: Arch) -> Result<Vec<(String, PathBuf)>> {
    let mut required = distribution.files.to_vec();
    required.retain(|name| distribution.optional_files.iter().all(|(optional, _)| optional != name));
    let refused = |path: &Path, why: String| {
        let (name, files) = (distribution.name, required.join("`, beside it `"));
        Error::usage(format!("--agent-path: {} {why}", path.display())).with_mend(format!(
            "give the Linux {} binary of {name} (`{files}`), or leave the flag out to have it fetched",
            arch.name()
        ))
    };
    let real = program.canonicalize().map_err(|error| refused(program, format!("cannot be read: {error}")))?;
    let files = required.iter().enumerate().map(|(index, name)| {
        let path = if index == 0 { real.clone() } else { real.with_file_name(name) };
        check_elf(&path, arch).map_err(|why| refused(&path, why))?;
        Ok(((*name).to_owned(), path))
    });
    let optional = distribution.optional_files.iter().filter_map(|(name, usual)| {
        let mut places = [name, usual].into_iter().flat_map(|place| real.with_file_name(place).canonicalize());
        Some(Ok(((*name).to_owned(), places.find(|path| check_elf(path, arch).is_ok())?)))
    });
    files.chain(optional).collect()
}

/// Checks that a file is a Linux executable for `arch`. The error completes a sentence whose subject is the file.
pub fn check_elf(path: &Path, arch: Arch) -> Result<(), String> {
    let unreadable = |error: io::Error| format!("cannot be read: {error}");
    if !path.metadata().map_err(unreadable)?.is_file() {
        return Err("is not a file".to_owned());
    }
    let mut header = Vec::new();
    File::open(path).and_then(|file| file.take(20).read_to_end(&mut header)).map_err(unreadable)?;
    match header[..] {
        [b'#', b'!', ..] => Err("is a script, such as npm's launcher, and not the binary itself".to_owned()),
        // The header must say 64 bits, little-endian, and an executable (2) or a position-independent one (3).
        [0x7f, b'E', b'L', b'F', 2, 1, .., 2 | 3, 0, low, high]
            if header.len() == 20 && u16::from_le_bytes([low, high]) == arch.elf_machine() =>
        {
            Ok(())
        }
        [0x7f, b'E', b'L', b'F', ..] => Err(format!("is not an executable for {}", arch.name())),
        _ => Err("is not a Linux executable".to_owned()),
    }
}

/// Finds the CLI's files and hashes its program, unless `cache` has the hash of the unchanged files.
pub fn describe(distribution: &Distribution, program: &Path, cache: Option<&Path>) -> Result<CliFiles> {
    let files = find(distribution, program, Arch::of_host()?)?;
    let real = files.first().map_or(program, |(_, path)| path);
    let hash = || copy_hashing(File::open(real)?, io::sink());
    let sha256 =
        cached_hash(&files, cache, hash).or_usage(|| format!("--agent-path: cannot read {}", real.display()))?;
    Ok(CliFiles { files, version: None, sha256, needs_bash: distribution.needs_bash, is_scripts: false })
}

/// Returns the result of `hash`, which is called only if one of the `files` has changed since `cache` last saw them.
pub fn cached_hash(
    files: &[(String, PathBuf)],
    cache: Option<&Path>,
    hash: impl FnOnce() -> io::Result<String>,
) -> io::Result<String> {
    let mut cache = HashCache::open(cache, files.first().map_or(Path::new(""), |(_, path)| path));
    let sha256 = cache.get("", files.iter().map(|(_, path)| &**path), hash);
    cache.save();
    sha256
}
