//! Saving images to an archive, and loading them from one.

use std::path::Path;
use std::pin::pin;
use std::time::Duration;

use bollard::query_parameters::ImportImageOptions;
use futures::StreamExt;
use tokio::fs::File;
use tokio::io::AsyncWriteExt;
use tokio_util::io::ReaderStream;

use super::Engine;
use crate::domain::{Context, Result};

/// The engine answers only once it has packed, or unpacked, every layer.
const TIME_LIMIT: Duration = Duration::from_secs(3600);

impl Engine {
    /// An image that is named by its id is saved with no tag.
    pub async fn save_images(&self, names: &[&str], archive: &Path) -> Result<()> {
        let cannot = || format!("cannot write {}", archive.display());
        let mut file = File::create(archive).await.or_environment(cannot)?;
        let docker = self.docker.clone().with_timeout(TIME_LIMIT);
        let mut pieces = pin!(docker.export_images(names));
        while let Some(piece) = pieces.next().await {
            let piece = piece.map_err(|error| self.failed("export the images", &error))?;
            file.write_all(&piece).await.or_environment(cannot)?;
        }
        file.flush().await.or_environment(cannot)?;
        file.sync_all().await.or_environment(cannot)
    }

    pub async fn load_images(&self, archive: &Path) -> Result<()> {
        let file = File::open(archive).await.or_environment(|| format!("cannot read {}", archive.display()))?;
        let (docker, pieces) =
            (self.docker.clone().with_timeout(TIME_LIMIT), ReaderStream::with_capacity(file, 1 << 20));
        let options = ImportImageOptions { quiet: true, ..Default::default() };
        let mut news = pin!(docker.import_image_stream(options, pieces, None));
        while let Some(item) = news.next().await {
            item.map_err(|error| self.failed(&format!("load {}", archive.display()), &error))?;
        }
        Ok(())
    }
}
