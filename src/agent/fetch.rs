//! Fetches a CLI's binaries once, from its vendor's package, with the user's own `npm` or `pip`.

mod distribution;
mod download;
mod local;
mod store;
#[cfg(test)]
mod tests;
mod unpack;

use std::path::{Path, PathBuf};

use tracing::{Instrument, Span, info_span};

pub use self::distribution::{Arch, Distribution, NpmPackage, PypiPackage, WheelVersions};
use self::download::{Download, Tools};
pub use self::local::cached_hash;
use self::store::CacheEntry;
use crate::domain::text::one_line;
use crate::domain::{CliFiles, Context, Error, Progress, ProgressSink, Result, cache_dir};
use crate::runtime::usage;

/// Which copy of a CLI to use.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum CliSource {
    /// The version that this release was tested with.
    Pinned,
    /// The version that `--agent-version` names.
    Version(String),
    /// The program that `--agent-path` names, with the CLI's other files beside it.
    Path(PathBuf),
}

/// Refuses a source that cannot work, without downloading or hashing anything.
pub fn check(distribution: &Distribution, source: &CliSource) -> Result<()> {
    match source {
        CliSource::Pinned => Ok(()),
        CliSource::Version(version) if distribution::is_version(version) => Ok(()),
        CliSource::Version(version) => {
            Err(Error::usage(format!("--agent-version: `{}` is not an exact version", one_line(version, 80)))
                .with_mend(format!("write it like {}", distribution.pinned_version)))
        }
        CliSource::Path(path) => local::find(distribution, path, Arch::of_host()?).map(drop),
    }
}

/// Returns the CLI's files, and fetches them first if the cache lacks them. Of many callers, in any process, only one
/// fetches.
pub async fn obtain(distribution: &Distribution, source: &CliSource, progress: &ProgressSink) -> Result<CliFiles> {
    check(distribution, source)?;
    let version = match source {
        CliSource::Pinned => distribution.pinned_version,
        CliSource::Version(version) => version,
        CliSource::Path(path) => {
            let (distribution, path) = (*distribution, path.clone());
            return blocking(move || local::describe(&distribution, &path, cache_dir().ok().as_deref())).await;
        }
    };
    let cache = cache_dir()?;
    usage::hold(&CacheEntry::new(&cache, distribution, version, Arch::of_host()?).dir.to_string_lossy()).await;
    fetch_once(&cache, &Tools::of_user(), distribution, version, progress).await
}

/// Returns the path of the pinned version's program, if it has been fetched.
pub fn cached(distribution: &Distribution) -> Option<PathBuf> {
    let entry = CacheEntry::new(&cache_dir().ok()?, distribution, distribution.pinned_version, Arch::of_host().ok()?);
    entry.installed()?.files.into_iter().next().map(|(_, path)| path)
}

async fn fetch_once(
    cache: &Path,
    tools: &Tools,
    distribution: &Distribution,
    version: &str,
    progress: &ProgressSink,
) -> Result<CliFiles> {
    let arch = Arch::of_host()?;
    let entry = CacheEntry::new(cache, distribution, version, arch);
    if let Some(files) = entry.installed() {
        return Ok(files);
    }
    progress(Progress::Began(format!("Fetching {} {version}", distribution.name)));
    let _ends = EndsProgress(progress);
    let fetch = async {
        let lock = entry.lock(progress).await?;
        if let Some(files) = entry.installed() {
            return Ok(files);
        }
        let unpacked = Download { distribution, version, arch, tools, scratch: lock.scratch(), progress }.run().await?;
        blocking(move || entry.install(&lock, &unpacked)).await
    };
    fetch.instrument(info_span!("fetch_cli", cli = distribution.name, version)).await
}

/// Ends the progress display when dropped, so also when a fetch fails or is cancelled.
struct EndsProgress<'a>(&'a ProgressSink);

impl Drop for EndsProgress<'_> {
    fn drop(&mut self) {
        (self.0)(Progress::Ended);
    }
}

/// Runs `work` on a blocking thread, within the current span.
pub(super) async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    let span = Span::current();
    tokio::task::spawn_blocking(move || span.in_scope(work))
        .await
        .or_environment(|| "preparing the CLI was interrupted")?
}
