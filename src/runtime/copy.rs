//! Copies files into and out of a running container. The engine does it, so no program of the container's is trusted.

use std::collections::HashMap;
use std::io::{self, Read};
use std::pin::pin;
use std::time::Duration;

use bollard::query_parameters::{DownloadFromContainerOptions, UploadToContainerOptions};
use futures::StreamExt;
use tar::EntryType;
use tracing::instrument;

use super::Engine;
use super::archive::{self, Content, Entry};
use super::engine::status_of;
use crate::domain::{Context, Error, Result, units};

const TIME_LIMIT: Duration = Duration::from_secs(4 * 3600);

/// Unpacks `entries` at the container's `/`.
#[instrument(name = "copy_in", level = "debug", skip_all, fields(container = container))]
pub(super) async fn put(engine: &Engine, container: &str, entries: Vec<Entry>) -> Result<()> {
    let options = UploadToContainerOptions { path: "/".into(), ..Default::default() };
    let (docker, body) = (engine.docker.clone().with_timeout(TIME_LIMIT), archive::stream(entries));
    let put = docker.upload_to_container(container, Some(options), bollard::body_try_stream(body)).await;
    put.map_err(|error| engine.failed("copy files into the container", &error))
}

/// Returns all that is at or below `path`, which is nothing if it does not exist. Refuses more than `limit` bytes.
#[instrument(name = "copy_out", level = "debug", skip_all, fields(container = container))]
pub(super) async fn get(engine: &Engine, container: &str, path: &str, limit: u64) -> Result<Vec<Entry>> {
    let docker = engine.docker.clone().with_timeout(TIME_LIMIT);
    let options = DownloadFromContainerOptions { path: path.into() };
    let mut chunks = pin!(docker.download_from_container(container, Some(options)));
    let mut tar = Vec::new();
    let cannot = || format!("cannot copy {path} out of the container");
    while let Some(chunk) = tokio::time::timeout(TIME_LIMIT, chunks.next()).await.or_environment(cannot)? {
        match chunk {
            Ok(chunk) if (tar.len() + chunk.len()) as u64 <= limit => tar.extend(chunk),
            Ok(_) => return Err(Error::environment(format!("{path} is larger than {}", units::show_size(limit)))),
            Err(error) if status_of(&error) == Some(404) => return Ok(Vec::new()),
            Err(error) => return Err(engine.failed(&format!("copy {path} out of the container"), &error)),
        }
    }
    unpack(&tar, path.rsplit_once('/').map_or("", |(parent, _)| parent), limit).or_environment(cannot)
}

/// Reads a tar archive into entries below `parent`, with each hard link as a copy.
///
/// It leaves out devices, FIFOs, set-id bits, and names that are not plain UTF-8 paths.
fn unpack(tar: &[u8], parent: &str, mut bytes_left: u64) -> io::Result<Vec<Entry>> {
    let mut entries: Vec<Entry> = Vec::new();
    let mut positions: HashMap<String, usize> = HashMap::new();
    let full_name = |name: &[u8]| {
        let name = str::from_utf8(name).ok().filter(|name| !name.split('/').any(|part| part == ".."))?;
        Some(format!("{parent}/{}", name.trim_matches('/')).trim_start_matches('/').to_owned())
    };
    for item in tar::Archive::new(tar).entries()? {
        let mut item = item?;
        let (header, link) = (item.header().clone(), item.link_name_bytes().unwrap_or_default().into_owned());
        let Some(name) = full_name(&item.path_bytes()) else { continue };
        let content = match header.entry_type() {
            EntryType::Directory => Content::Folder,
            EntryType::Symlink => Content::Link(String::from_utf8_lossy(&link).into_owned()),
            EntryType::Link => {
                let first = full_name(&link).and_then(|first| entries.get(*positions.get(&first)?));
                let Some(first) = first else { continue };
                first.content.clone()
            }
            EntryType::Regular => {
                let mut bytes = Vec::new();
                item.read_to_end(&mut bytes)?;
                Content::Bytes(bytes.into())
            }
            _ => continue,
        };
        if let Content::Bytes(bytes) = &content {
            bytes_left = bytes_left
                .checked_sub(bytes.len() as u64)
                .ok_or_else(|| io::Error::other("its hard links are too large"))?;
        }
        let (owner, group) = (header.uid()? as u32, Some(header.gid()? as u32));
        positions.insert(name.clone(), entries.len());
        entries.push(Entry { name, mode: header.mode()? & 0o1777, owner, group, content });
    }
    Ok(entries)
}
