//! A hash of the package versions in an image. Two builds of one recipe have different ids, and may or may not differ
//! in what they installed.

use std::fs;
use std::time::Duration;

use sha2::{Digest, Sha256};

use super::{Image, builder};
use crate::domain::{Error, ProgressSink, Result, inside};
use crate::runtime::{Chunk, Container, ContainerSpec, Engine, User, cache_dir};

const TIME_LIMIT: Duration = Duration::from_secs(300);

/// It costs a container once for each image, which must hold the guest.
pub async fn packages_sha256(engine: &Engine, image: &Image, progress: &ProgressSink) -> Result<String> {
    let folder = cache_dir()?.join("packages");
    let path = folder.join(hex::encode(Sha256::digest(&image.id)));
    // One that is half written is too short.
    let cached = || fs::read_to_string(&path).ok().filter(|hash| hash.len() == 64);
    if let Some(hash) = cached() {
        return Ok(hash);
    }
    let _turn = builder::take_turn(&format!("the packages of {}", image.name), progress).await?;
    if let Some(hash) = cached() {
        return Ok(hash);
    }
    let container = Container::start(engine, ContainerSpec::of(&image.id)).await?;
    let listed = tokio::time::timeout(TIME_LIMIT, hash_listing(&container)).await;
    container.remove().await;
    let hash = listed.unwrap_or(Ok(None))?.ok_or_else(|| {
        Error::environment(format!("cannot list the packages of the image {}", image.name)).with_mend("try again")
    })?;
    // Without the cache, the next trial only lists them again.
    let _ = fs::create_dir_all(&folder).and_then(|()| fs::write(&path, &hash));
    Ok(hash)
}

async fn hash_listing(container: &Container) -> Result<Option<String>> {
    let (_input, mut output) = container.exec(User::of(inside::SCORER_UID), &["packages"]).await?;
    let mut hash = Sha256::new();
    while let Some(chunk) = output.next().await {
        if let Chunk::Stdout(bytes) = chunk {
            hash.update(&bytes);
        }
    }
    Ok((output.exit_code().await == Some(0)).then(|| hex::encode(hash.finalize())))
}
