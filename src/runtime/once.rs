//! Makes an image only once, however many tasks and processes ask for it.

use std::fs::{File, TryLockError};
use std::time::Duration;

use sha2::{Digest, Sha256};

use super::{Engine, ImageInfo, usage};
use crate::domain::{Context, Error, Progress, ProgressSink, Result, cache_dir};

const LOCK_POLL: Duration = Duration::from_millis(50);

/// Returns the image `tag`. It awaits `make` only if the engine still lacks the image once the lock is held.
pub async fn image(
    engine: &Engine,
    tag: &str,
    progress: &ProgressSink,
    make: impl Future<Output = Result<()>>,
) -> Result<ImageInfo> {
    usage::hold(tag).await;
    if let Some(image) = engine.inspect_image(tag).await? {
        return Ok(image);
    }
    let _lock = lock(engine, tag, progress).await?;
    if let Some(image) = engine.inspect_image(tag).await? {
        return Ok(image);
    }
    // The engine's facts are loaded first, because they decide how `make` sets up a container.
    engine.facts().await?;
    make.await?;
    let made = engine.inspect_image(tag).await?;
    made.ok_or_else(|| Error::environment(format!("the engine ended the build of {tag} without making the image")))
}

/// Locks `name` against other tasks and processes until the file is dropped. Polling keeps the wait cancellable.
pub async fn lock(engine: &Engine, name: &str, progress: &ProgressSink) -> Result<File> {
    let folder = cache_dir()?.join("image-locks");
    let path = folder.join(hex::encode(&Sha256::digest(format!("{name} on {}", engine.identity()))[..16]));
    let cannot_lock = || format!("cannot lock {}", path.display());
    let file = std::fs::create_dir_all(&folder).and_then(|()| File::create(&path)).or_environment(cannot_lock)?;
    let mut waiting = None;
    loop {
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => {
                waiting.get_or_insert_with(|| {
                    tracing::info!(image = name, "waiting for another run that makes the same image or volume");
                    Progress::begin(progress, format!("Waiting for another run to get {name}"))
                });
                tokio::time::sleep(LOCK_POLL).await;
            }
            locked => return locked.map(|()| file).or_environment(cannot_lock),
        }
    }
}
