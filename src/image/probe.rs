//! Tries a program in an image, so that an image in which it cannot work is refused with the reason.

use std::time::Duration;

use super::Image;
use crate::domain::{Error, Result, container_layout, text};
use crate::runtime::{Chunk, Container, ContainerSpec, Engine, Mount, User};

const TIME_LIMIT: Duration = Duration::from_secs(300);
const MOST_SAID: usize = 2000;

/// Gives the reason if `command` cannot be started, or fails. The image must hold the guest.
pub(super) async fn complaint(
    engine: &Engine,
    image: &Image,
    mounts: Vec<Mount>,
    command: &[&str],
) -> Result<Option<String>> {
    engine.facts().await?;
    let container = Container::start(engine, ContainerSpec { mounts, ..ContainerSpec::of(&image.id) }).await?;
    let tried = tokio::time::timeout(TIME_LIMIT, run(&container, command)).await;
    container.remove().await;
    tried.unwrap_or_else(|_| Ok(Some("it did not end".into())))
}

async fn run(container: &Container, command: &[&str]) -> Result<Option<String>> {
    let (_input, mut output) =
        container.exec(User::of(container_layout::SCORER_UID), &[&["probe"], command].concat()).await?;
    let mut said = Vec::new();
    while let Some(Chunk::Stdout(bytes) | Chunk::Stderr(bytes)) = output.next().await {
        said.extend(bytes.iter().take(MOST_SAID - said.len()));
    }
    match output.exit_code().await {
        Some(0) => Ok(None),
        Some(_) => Ok(Some(text::one_line(&String::from_utf8_lossy(&said), MOST_SAID))),
        None => Err(Error::environment("the engine lost the container in which an image was being checked")),
    }
}
