//! Handles the files that a task names by URL. Loading a task only checks their declarations; they are fetched with the
//! images.

mod fetch;
mod unpack;

use std::path::Path;

use reqwest::Url;
use serde::Deserialize;

pub use self::fetch::{fetch, place};
use super::folder::{Folder, name_of};
use crate::domain::units::show_size;

/// The most bytes that a download may have, packed or unpacked.
const MAX_BYTES: u64 = 2 << 30;
use crate::domain::{Context, Download, Error, Result};

/// An entry of a card's `external_resources`.
#[derive(Deserialize)]
pub struct Resource {
    name: Option<String>,
    uri: String,
    sha256: Option<String>,
    size_bytes: Option<u64>,
    path: Option<String>,
    unpack: Option<bool>,
}

impl Resource {
    /// Checks the declaration, and removes whatever lies at its path from `folder`, so that the task's hash is the same
    /// with and without a local copy.
    pub fn resolve(&self, folder: &mut Folder) -> Result<Download> {
        let url = Url::parse(&self.uri).or_usage(|| format!("`{}` is not a URL", self.uri))?;
        if !matches!(url.scheme(), "http" | "https") || !url.username().is_empty() || url.password().is_some() {
            return Err(Error::usage("only an http or https URL with no login in it is fetched")
                .with_mend("put the file in the task's folder, and remove this entry"));
        }
        // The hash is required, so that a task can get from the host's network only what its author already has.
        let sha256 = self.sha256.as_deref().unwrap_or_default().trim().to_lowercase();
        if sha256.len() != 64 || !sha256.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Err(Error::usage(format!("{url} has no `sha256` of 64 hex digits"))
                .with_mend("give what `sha256sum` prints for the file"));
        }
        if self.size_bytes.is_some_and(|size| size > MAX_BYTES) {
            return Err(Error::usage(format!("{url} is past a download's limit of {}", show_size(MAX_BYTES)))
                .with_mend("put large data in the task's image"));
        }
        let unpack = self.unpack.unwrap_or(false);
        let file_name = url.path().rsplit('/').next().filter(|name| !name.is_empty()).unwrap_or("resource.bin");
        let name = name_of(&match &self.path {
            Some(path) if path.ends_with('/') && !unpack => format!("{path}{file_name}"),
            Some(path) => path.clone(),
            None => self.name.as_deref().filter(|_| unpack).unwrap_or(file_name).to_owned(),
        })?;
        let copy = folder.files().get(&name).map(|listed| listed.host_path.clone());
        folder.leave_out(|other| Path::new(other).starts_with(&name));
        Ok(Download { url: url.into(), sha256, size: self.size_bytes, name, unpack, copy })
    }
}
