//! Fetches a task's downloads into the cache, where each is named by its hash.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use reqwest::redirect::Policy;
use reqwest::{Client, Url};

use super::MAX_BYTES;
use super::unpack;
use crate::domain::text::one_line;
use crate::domain::units::show_size;
use crate::domain::{Context, Download, Error, Progress, ProgressSink, Result, TaskFile};
use crate::task::folder::Folder;
use crate::task::hash;
use crate::task::hash_cache::HashCache;

const MAX_REDIRECTS: usize = 10;
const IDLE_TIMEOUT: Duration = Duration::from_secs(120);

/// Returns the path of `download` in the cache. The names of its other files there start with this name and a dot.
pub fn place(download: &Download, cache: &Path) -> PathBuf {
    cache.join("downloads").join(&download.sha256)
}

/// Returns the files that `download` adds to its task, and fetches it if need be. A process hashes them once; each
/// upload checks them again.
pub async fn fetch(download: &Download, cache: &Path, progress: &ProgressSink) -> Result<Vec<TaskFile>> {
    static KNOWN: Mutex<BTreeMap<(PathBuf, String, bool), Vec<TaskFile>>> = Mutex::new(BTreeMap::new());
    let known = || KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
    let key = (place(download, cache), download.name.clone(), download.unpack);
    let files = known().get(&key).cloned();
    if let Some(files) = files.filter(|files| files.iter().all(|file| file.host_path.is_file())) {
        return Ok(files);
    }
    let files = find_or_store(download, cache, progress).await?;
    // A copy in the task's folder is not remembered, because the user may change it.
    if download.copy.is_none() {
        known().insert(key, files.clone());
    }
    Ok(files)
}

async fn find_or_store(download: &Download, cache: &Path, progress: &ProgressSink) -> Result<Vec<TaskFile>> {
    let cached = place(download, cache);
    let folder = cached.parent().unwrap_or(cache).to_owned();
    std::fs::create_dir_all(&folder).or_environment(|| format!("cannot make {}", folder.display()))?;
    let (candidates, sha256) = ([download.copy.clone(), Some(cached.clone())], download.sha256.clone());
    let hashes_in = cache.to_owned();
    let has_right_hash = move |path: &PathBuf| {
        let mut hashes = HashCache::open(Some(&hashes_in), path);
        let found = hashes.get("", [&**path], || hash::of_file(path));
        hashes.save();
        found.is_ok_and(|found| found == sha256)
    };
    let path = match blocking(move || Ok(candidates.into_iter().flatten().find(has_right_hash))).await? {
        Some(path) => path,
        None => {
            let _step = Progress::begin(progress, format!("Downloading {}", one_line(&download.name, 100)));
            store(download, &folder, &cached).await?;
            cached.clone()
        }
    };
    let Download { name, sha256, unpack, .. } = download.clone();
    if !unpack {
        return Ok(vec![TaskFile {
            name,
            executable: false,
            private: false,
            hidden: false,
            secret: false,
            sha256,
            host_path: path,
        }]);
    }
    blocking(move || {
        let root = unpack::once(&path, &cached.with_extension("unpacked"))
            .or_usage(|| format!("cannot unpack the download `{name}`"))?;
        let files = hash::files(&Folder::list(&root, &root)?, &BTreeSet::new(), &BTreeSet::new())?;
        Ok(files.into_iter().map(|file| TaskFile { name: format!("{name}/{}", file.name), ..file }).collect())
    })
    .await
}

/// Downloads a file into `folder`, checks its size and hash, and renames it to `cached`.
// The span leaves out the URL, whose query may hold a signature or a key.
#[tracing::instrument(name = "download", skip_all, fields(file = download.name, sha256 = download.sha256))]
async fn store(download: &Download, folder: &Path, cached: &Path) -> Result<()> {
    tracing::info!("downloading a file of the task");
    let Download { url, sha256, name, .. } = download;
    let cannot_fetch = |error: reqwest::Error| {
        let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
        Error::environment(format!("cannot download {url}: {}", causes.last().unwrap_or(&error)))
            .with_mend(format!("try again, or put the file at {}", cached.display()))
    };
    let cannot_write = || format!("cannot write to {}", folder.display());
    let mismatch = |what: String| {
        Error::environment(format!("{url} is not the file that the task names as `{name}`: {what}"))
            .with_mend("correct the card, if you trust the new file")
    };
    let request = client(url).map_err(cannot_fetch)?.get(url).send().await;
    let mut response = request.and_then(reqwest::Response::error_for_status).map_err(cannot_fetch)?;
    let mut file =
        tempfile::NamedTempFile::with_prefix_in(format!("{sha256}."), folder).or_environment(cannot_write)?;
    let (limit, mut size) = (download.size.unwrap_or(MAX_BYTES), 0);
    while let Some(chunk) = response.chunk().await.map_err(cannot_fetch)? {
        size += chunk.len() as u64;
        if size > limit {
            return Err(mismatch(format!("it is larger than {}", show_size(limit))));
        }
        file.write_all(&chunk).or_environment(cannot_write)?;
    }
    let found = hash::of_file(file.path()).or_environment(cannot_write)?;
    if found != *sha256 {
        return Err(mismatch(format!("its SHA-256 is {found}, not {sha256}")));
    }
    file.persist(cached).map(drop).or_environment(cannot_write)
}

/// Returns a client that follows a redirect to another server only over https. The user agreed to one server, which
/// must not send the host on to a plain service of the host's own network.
fn client(url: &str) -> reqwest::Result<Client> {
    let policy = Policy::custom(|attempt| {
        let stays = attempt.previous().first().is_some_and(|first| first.origin() == attempt.url().origin());
        match (attempt.previous().len() > MAX_REDIRECTS, stays || attempt.url().scheme() == "https") {
            (true, _) => attempt.error("it redirects too often"),
            (_, false) => attempt.error("it redirects to another server without https"),
            _ => attempt.follow(),
        }
    });
    let builder = Client::builder().redirect(policy).connect_timeout(IDLE_TIMEOUT).read_timeout(IDLE_TIMEOUT);
    let is_loopback = |url: Url| matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]"));
    if Url::parse(url).is_ok_and(is_loopback) { builder.no_proxy() } else { builder }.build()
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    let span = tracing::Span::current();
    tokio::task::spawn_blocking(move || span.in_scope(work))
        .await
        .or_environment(|| "the work on a download did not finish")?
}
