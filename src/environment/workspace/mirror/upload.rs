//! Sends a file or folder of the host's to the guest, as frames.

use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use walkdir::WalkDir;

use crate::domain::wire::{self, Kind};
use crate::domain::{Context, Result};
use crate::runtime::Exchange;

/// Sends all at and below `from`, if it exists, under the name `to`. No link is followed.
pub async fn send_tree(exchange: &mut Exchange, from: &Path, to: &Path) -> Result<()> {
    if from.symlink_metadata().is_err() {
        return Ok(());
    }
    let cannot = || format!("cannot read {}", from.display());
    for entry in WalkDir::new(from).follow_root_links(false) {
        let entry = entry.or_environment(cannot)?;
        let found = entry.metadata().or_environment(cannot)?;
        let below = entry.path().strip_prefix(from).or_environment(cannot)?;
        let name = if entry.depth() == 0 { to.to_owned() } else { to.join(below) };
        let (name, mode) = (name.as_os_str().as_encoded_bytes(), found.mode() & 0o777);
        if found.is_dir() {
            exchange.add(Kind::Folder, mode | 0o700, name).await?;
        } else if found.is_symlink() {
            let target = fs::read_link(entry.path()).or_environment(cannot)?;
            exchange.add(Kind::Link, 0, &[name, b"\0", target.as_os_str().as_encoded_bytes()].concat()).await?;
        } else if found.is_file() {
            let file = File::open(entry.path()).or_environment(cannot)?;
            exchange.add(Kind::File, mode, name).await?;
            let mut chunk = Vec::new();
            while (&file).take(wire::MAX_PAYLOAD as u64).read_to_end(&mut chunk).or_environment(cannot)? > 0 {
                exchange.add(Kind::Data, 0, &chunk).await?;
                chunk.clear();
            }
            // A build goes by these times.
            exchange.add(Kind::Modified, 0, &wire::pack(&[found.mtime() as u32, found.mtime_nsec() as u32])).await?;
        }
    }
    Ok(())
}
