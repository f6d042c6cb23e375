//! Keeps files in an image's layer, so that the engine gets them once and all containers share one copy.

use std::collections::HashMap;

use sha2::{Digest, Sha256};

use super::archive::{Content, Entry};
use super::leftovers::{BUILDER_LABEL, IMAGE_LABEL, PARENT_LABEL};
use super::{CommitSpec, Engine, User, once};
use crate::domain::{Error, Progress, ProgressSink, Result, container_layout};

impl Engine {
    /// Returns the id of the image that is `base` with `files` on it. Each file must have its hash.
    #[tracing::instrument(level = "debug", skip_all)]
    pub async fn with_layer(&self, base: &str, files: Vec<Entry>, progress: &ProgressSink) -> Result<String> {
        let mut digest = Sha256::new_with_prefix(base);
        for Entry { name, mode, owner, group, content } in &files {
            let sha256 = if let Content::File { sha256, .. } = content { sha256.as_deref() } else { None };
            digest.update(format!("{name:?} {mode} {owner} {group:?} {sha256:?}\n"));
        }
        let tag = format!("sandbox-files:{}", hex::encode(&digest.finalize()[..12]));
        let make = async {
            let _step = Progress::begin(progress, "Copying files to the engine, which keeps them for later runs");
            let removed = || Error::environment(format!("the image {base} was removed while in use"));
            let base = self.inspect_image(base).await?.ok_or_else(|| removed().with_mend("try again"))?;
            let labels = [(IMAGE_LABEL, &*tag), (PARENT_LABEL, &base.id), (BUILDER_LABEL, "")];
            let labels = HashMap::from(labels.map(|(key, value)| (key.to_owned(), value.to_owned())));
            let (user, labels) = (User::of(container_layout::GUEST_UID), Box::new(move |_: &[u8]| labels.clone()));
            let spec = CommitSpec { base, files, command: Vec::new(), tag: tag.clone(), user, labels };
            self.commit_image(spec).await.map_err(|error| error.about("cannot store files on the engine"))
        };
        Ok(once::image(self, &tag, progress, Box::pin(make)).await?.id)
    }
}
