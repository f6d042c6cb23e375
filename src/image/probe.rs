//! Tries a program in an image, so that an image in which it cannot work is refused with the reason.

use std::time::Duration;

use super::Image;
use crate::container::{ContainerFactory, ContainerRequest, GuestCommand, OutputLimits};
use crate::domain::{Error, Result, container_layout};
use crate::runtime::{Engine, Mount, User};

const MAX_OUTPUT_BYTES: usize = 2000;
const LIMITS: OutputLimits = OutputLimits::head(MAX_OUTPUT_BYTES, Duration::from_secs(300));

/// Returns the reason if `argv` cannot be started in `image`, or fails there. The image must hold the guest.
pub(super) async fn failure(
    engine: &Engine,
    image: &Image,
    mounts: Vec<Mount>,
    argv: &[&str],
) -> Result<Option<String>> {
    engine.facts().await?;
    let request = ContainerRequest { mounts, ..ContainerRequest::default() };
    let container = ContainerFactory::new(engine, &image.id).start(request).await?;
    let output = container.run(User::of(container_layout::SCORER_UID), GuestCommand::Probe(argv), &[], LIMITS).await;
    container.remove().await;
    let output = output?;
    match output.code {
        Some(0) => Ok(None),
        Some(_) => Ok(Some(output.summary(MAX_OUTPUT_BYTES))),
        None if output.timed_out => Ok(Some("it did not end".into())),
        None => Err(Error::environment("the engine lost the container in which an image was being checked")),
    }
}
