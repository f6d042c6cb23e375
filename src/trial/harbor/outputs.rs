//! Stores what only explains a Harbor trial's result: its artifacts, and its services' logs.

use std::fs::{self, File};
use std::path::Path;

use super::services::Services;
use crate::domain::{Context, Result};
use crate::record::harbor::SERVICE_LOGS;
use crate::runtime::archive::{self, Content, Entry};

/// Stores the artifacts in `folder` if they fit. An agent must not fail its trial by making them too large for the disk.
pub fn store_artifacts(artifacts: &[Entry], folder: &Path) -> Result<()> {
    if artifacts.iter().all(|entry| matches!(entry.content, Content::Folder)) {
        return Ok(());
    }
    let path = folder.join("artifacts.tar");
    let written = fs::create_dir_all(folder).and_then(|()| archive::write(artifacts, File::create(&path)?));
    if let Err(error) = written {
        tracing::warn!(%error, "cannot store the artifacts");
        if path.exists() {
            return fs::remove_file(&path).or_environment(|| format!("cannot remove {}", path.display()));
        }
    }
    Ok(())
}

/// Stores what each entry point has printed.
pub fn store_logs(services: &Services, run_dir: &Path) {
    let folder = run_dir.join(SERVICE_LOGS);
    for (name, process) in services.members().filter_map(|(name, member)| Some((name, member.process.as_ref()?))) {
        let written =
            fs::create_dir_all(&folder).and_then(|()| fs::write(folder.join(format!("{name}.log")), process.log()));
        if let Err(error) = written {
            tracing::warn!(%error, service = name, "cannot store a service's log");
        }
    }
}
