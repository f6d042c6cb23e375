//! Lists and frees what we keep on disk between runs, in the engine and in the cache folder.

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::Serialize;

use super::Engine;
use super::leftovers::{self, Orphan};
use super::own_images::OwnImage;
use super::snapshot::is_snapshot;
use super::usage::{self, RemovalLock};
use crate::domain::{Context, Result, cache_dir};

/// The start of the name of each volume that holds an agent's CLI.
pub const CLI_VOLUME_PREFIX: &str = "sandbox-cli-";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Image,
    CliVolume,
    TaskCache,
    Download,
    /// The container of an unfinished Harbor trial.
    Snapshot,
}

/// An image, a volume or a group of files that `sandbox clean` can free.
#[derive(Debug, Clone, Serialize)]
pub struct CachedResource {
    pub kind: Kind,
    pub name: String,
    /// The size on disk. A layer that images share counts for the one that would be freed last.
    pub bytes: u64,
    /// When a run last asked for it, or else when it was made.
    pub last_used: Timestamp,
    pub in_use: bool,
    #[serde(skip)]
    storage: Storage,
}

#[derive(Debug, Clone)]
enum Storage {
    Image(OwnImage),
    Volume,
    Files(Vec<PathBuf>),
}

/// Lists every cached resource: the least recently used first, and each image before the one that it was built on.
///
/// A resource that only `orphans` use does not count as in use.
pub async fn survey(engine: &Engine, orphans: &[Orphan]) -> Result<Vec<CachedResource>> {
    let mut containers = leftovers::containers(engine).await?;
    containers.retain(|container| !orphans.iter().any(|orphan| container.id.as_ref() == Some(&orphan.id)));
    let mounts = containers.iter().flat_map(|container| container.mounts.iter().flatten());
    let mounted: HashSet<_> = mounts.filter_map(|mount| mount.name.as_ref()).collect();
    let used = containers.iter().filter_map(|container| container.image_id.clone()).collect();

    let mut resources = image_resources(engine.own_images(used).await?);
    resources.extend(engine.own_volumes().await?.into_iter().map(|volume| CachedResource {
        kind: if volume.name.starts_with(CLI_VOLUME_PREFIX) { Kind::CliVolume } else { Kind::TaskCache },
        bytes: volume.size,
        last_used: last_use(&volume.name, volume.created),
        in_use: mounted.contains(&volume.name) || usage::is_held(&volume.name),
        name: volume.name,
        storage: Storage::Volume,
    }));
    let cache = cache_dir()?;
    for folder in ["cli", "downloads", "local-tasks"] {
        resources.extend(
            file_resources(&cache, folder).or_environment(|| format!("cannot read {}/{folder}", cache.display()))?,
        );
    }
    resources.sort_by_key(|resource| resource.last_used);
    Ok(resources)
}

/// Removes a resource. Returns false if it was kept because something has come to need it.
pub async fn free(engine: &Engine, resource: &CachedResource) -> Result<bool> {
    let names = match &resource.storage {
        Storage::Image(image) => image.names(),
        Storage::Volume | Storage::Files(_) => vec![resource.name.clone()],
    };
    let Some(locks) = names.iter().map(|name| RemovalLock::acquire(name)).collect::<Option<Vec<_>>>() else {
        return Ok(false);
    };
    let is_gone = match &resource.storage {
        Storage::Image(image) => engine.remove_own_image(image).await?,
        Storage::Volume => engine.remove_volume(&resource.name).await?,
        Storage::Files(paths) => {
            paths
                .iter()
                .try_for_each(|path| remove(path))
                .or_environment(|| format!("cannot remove {}", resource.name))?;
            true
        }
    };
    if is_gone {
        locks.into_iter().for_each(RemovalLock::forget_last_use);
    }
    Ok(is_gone)
}

fn last_use(name: &str, created: i64) -> Timestamp {
    let created = Timestamp::from_second(created).unwrap_or_else(|_| Timestamp::now());
    usage::last_use(name).and_then(|time| time.try_into().ok()).map_or(created, |used| created.max(used))
}

fn image_resources(images: Vec<OwnImage>) -> Vec<CachedResource> {
    // The use of an image is also a use of the one below it, which comes later in the list.
    let mut used_above = BTreeMap::<String, Timestamp>::new();
    let describe = |image: OwnImage| {
        let names = image.names();
        let uses = names.iter().map(|name| last_use(name, image.created));
        let last_used = uses.chain(used_above.get(&image.id).copied()).max().unwrap_or_default();
        let below = used_above.entry(image.parent.clone()).or_default();
        *below = last_used.max(*below);
        let (name, in_use) = (names.into_iter().next().unwrap_or_default(), image.in_use);
        let kind = if is_snapshot(&name) { Kind::Snapshot } else { Kind::Image };
        CachedResource { kind, name, bytes: 0, last_used, in_use, storage: Storage::Image(image) }
    };
    let mut resources: Vec<_> = images.into_iter().map(describe).collect();
    resources.sort_by_key(|resource| (resource.in_use, resource.last_used));
    let mut counted = HashSet::new();
    for resource in resources.iter_mut().rev() {
        if let Storage::Image(image) = &resource.storage {
            resource.bytes = image.steps.iter().filter(|(id, _)| counted.insert(id.clone())).map(|step| step.1).sum();
        }
    }
    resources
}

/// Lists one folder of the cache. It follows no link, so nothing outside the cache is counted or removed.
fn file_resources(cache: &Path, name: &str) -> io::Result<Vec<CachedResource>> {
    let folder = cache.join(name);
    if !folder.symlink_metadata().is_ok_and(|found| found.is_dir()) {
        return Ok(Vec::new());
    }
    let mut groups = BTreeMap::<PathBuf, Vec<PathBuf>>::new();
    for entry in folder.read_dir()? {
        let path = entry?.path();
        // A download, what it was unpacked to, and their unfinished forms go together.
        let group = path.file_prefix().filter(|_| name == "downloads").map_or(path.clone(), |hash| folder.join(hash));
        groups.entry(group).or_default().push(path);
    }
    let kind = if name == "local-tasks" { Kind::TaskCache } else { Kind::Download };
    let describe = |(group, paths): (PathBuf, Vec<PathBuf>)| {
        let name = group.to_string_lossy().into_owned();
        let below = paths.iter().flat_map(|path| walkdir::WalkDir::new(path).follow_root_links(false)).flatten();
        let bytes = below.flat_map(|entry| entry.metadata()).filter(fs::Metadata::is_file).map(|file| file.len()).sum();
        let made = paths.iter().flat_map(|path| path.symlink_metadata()).map(|found| found.mtime()).max();
        let (last_used, in_use) = (last_use(&name, made.unwrap_or(i64::MAX)), usage::is_held(&name));
        CachedResource { kind, name, bytes, last_used, in_use, storage: Storage::Files(paths) }
    };
    Ok(groups.into_iter().map(describe).collect())
}

fn remove(path: &Path) -> io::Result<()> {
    match path.symlink_metadata() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        Ok(found) if found.is_dir() => {
            // The folder is renamed first, so that no run takes half a folder for the whole.
            let renamed = path.with_added_extension(format!("leaving-{:x}", rand::random::<u32>()));
            fs::rename(path, &renamed).and_then(|()| fs::remove_dir_all(renamed))
        }
        _ => fs::remove_file(path),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shared_step_counts_once_and_an_image_is_as_fresh_as_those_on_it() {
        let image = |id: &str, parent: &str, created, steps: &[(&str, u64)]| OwnImage {
            id: id.into(),
            references: vec![id.into()],
            parent: parent.into(),
            steps: steps.iter().map(|(id, bytes)| (id.to_string(), *bytes)).collect(),
            created,
            in_use: false,
        };
        let resources = image_resources(vec![
            image("top", "old", 30, &[("top", 1)]),
            image("new", "", 20, &[("new", 2), ("shared", 100)]),
            image("old", "", 10, &[("old", 4), ("shared", 100)]),
        ]);
        let seen: Vec<_> =
            resources.iter().map(|found| (&*found.name, found.bytes, found.last_used.as_second())).collect();
        assert_eq!(seen, [("new", 2, 20), ("top", 1, 30), ("old", 104, 30)]);
    }
}
