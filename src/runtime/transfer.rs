//! Saves images to an archive, and loads them from one.

use std::path::Path;
use std::pin::pin;
use std::time::Duration;

use bollard::query_parameters::ImportImageOptions;
use futures::StreamExt;
use tokio::fs::File;
use tokio::io::AsyncWriteExt;
use tokio_util::io::ReaderStream;
use tracing::instrument;

use super::Engine;
use crate::domain::{Context, Result};

/// How long the engine may take to answer, which it does only once it has packed or unpacked every layer.
const TIME_LIMIT: Duration = Duration::from_secs(3600);

impl Engine {
    /// Writes images to a tar archive. An image that is named by its id is saved with no tag.
    #[instrument(level = "debug", skip_all, fields(images = ?names))]
    pub async fn save_images(&self, names: &[&str], archive: &Path) -> Result<()> {
        let cannot = || format!("cannot write {}", archive.display());
        let mut file = File::create(archive).await.or_environment(cannot)?;
        let docker = self.docker.clone().with_timeout(TIME_LIMIT);
        let mut chunks = pin!(docker.export_images(names));
        while let Some(chunk) = chunks.next().await {
            let chunk = chunk.map_err(|error| self.failed("export the images", &error))?;
            file.write_all(&chunk).await.or_environment(cannot)?;
        }
        file.flush().await.or_environment(cannot)?;
        file.sync_all().await.or_environment(cannot)
    }

    /// Loads the images of an archive that [`Engine::save_images`] wrote.
    #[instrument(level = "debug", skip_all, fields(archive = %archive.display()))]
    pub async fn load_images(&self, archive: &Path) -> Result<()> {
        let file = File::open(archive).await.or_environment(|| format!("cannot read {}", archive.display()))?;
        let docker = self.docker.clone().with_timeout(TIME_LIMIT);
        let chunks = ReaderStream::with_capacity(file, 1 << 20);
        let options = ImportImageOptions { quiet: true, ..Default::default() };
        let mut updates = pin!(docker.import_image_stream(options, chunks, None));
        while let Some(item) = updates.next().await {
            item.map_err(|error| self.failed(&format!("load {}", archive.display()), &error))?;
        }
        Ok(())
    }
}
