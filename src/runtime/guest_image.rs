//! The image that holds the guest and nothing else. With it, the engine's machine can be asked before anything is built.

use std::pin::pin;
use std::sync::Arc;

use bollard::query_parameters::CreateImageOptions;
use futures::StreamExt;
use sha2::{Digest, Sha256};

use super::archive::{self, Content, Entry};
use super::leftovers::IMAGE_LABEL;
use super::{Engine, guest, once};
use crate::domain::{ProgressSink, Result, container_layout};

const REPOSITORY: &str = "sandbox-guest";

impl Engine {
    /// Returns the image's id.
    pub async fn guest_image(&self) -> Result<String> {
        let version = hex::encode(&Sha256::digest(guest::BINARY)[..12]);
        let tag = format!("{REPOSITORY}:{version}");
        let import = async {
            let program = Entry::new(container_layout::GUEST, 0o711, Content::Bytes(guest::BINARY.into()));
            let files = archive::stream(archive::with_folders(vec![program, Entry::text("etc/hosts", "")]));
            let options = CreateImageOptions {
                from_src: Some("-".into()),
                // Podman ignores a tag that is given apart from its repository.
                repo: Some(tag.clone()),
                changes: vec![format!("LABEL {IMAGE_LABEL}={tag}")],
                ..Default::default()
            };
            let mut updates =
                pin!(self.docker.create_image(Some(options), Some(bollard::body_try_stream(files)), None));
            while let Some(update) = updates.next().await {
                update.map_err(|error| self.failed("import an image", &error))?;
            }
            Ok(())
        };
        let silent: ProgressSink = Arc::new(drop);
        Ok(once::image(self, &tag, &silent, Box::pin(import)).await?.id)
    }
}
