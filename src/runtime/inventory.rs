//! What we keep on disk between runs, in the engine and in the cache folder, and freeing it.

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::Serialize;

use super::leftovers::{self, Orphan};
use super::own_images::OwnImage;
use super::usage::{self, Freeing};
use super::{Engine, cache_dir};
use crate::domain::{Context, Result};

pub const CLI_VOLUME_PREFIX: &str = "sandbox-cli-";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Image,
    CliVolume,
    TaskCache,
    Download,
}

#[derive(Debug, Clone, Serialize)]
pub struct CachedResource {
    pub kind: Kind,
    pub name: String,
    /// A layer that images share counts for the one that would be freed last.
    pub bytes: u64,
    /// When a run last asked for it, or else when it was made.
    pub last_used: Timestamp,
    pub in_use: bool,
    #[serde(skip)]
    place: Place,
}

#[derive(Debug, Clone)]
enum Place {
    Image(OwnImage),
    Volume,
    Files(Vec<PathBuf>),
}

/// Least recently used first, and each image before the one that it was built on. `orphans` use nothing.
pub async fn survey(engine: &Engine, orphans: &[Orphan]) -> Result<Vec<CachedResource>> {
    let mut containers = leftovers::containers(engine).await?;
    containers.retain(|container| !orphans.iter().any(|orphan| container.id.as_ref() == Some(&orphan.id)));
    let mounts = containers.iter().flat_map(|container| container.mounts.iter().flatten());
    let mounted: HashSet<_> = mounts.filter_map(|mount| mount.name.as_ref()).collect();
    let used = containers.iter().filter_map(|container| container.image_id.clone()).collect();

    let mut held = of_images(engine.own_images(used).await?);
    held.extend(engine.own_volumes().await?.into_iter().map(|volume| CachedResource {
        kind: if volume.name.starts_with(CLI_VOLUME_PREFIX) { Kind::CliVolume } else { Kind::TaskCache },
        bytes: volume.size,
        last_used: last_use(&volume.name, volume.created),
        in_use: mounted.contains(&volume.name) || usage::is_held(&volume.name),
        name: volume.name,
        place: Place::Volume,
    }));
    let cache = cache_dir()?;
    for folder in ["cli", "downloads", "local-tasks"] {
        held.extend(of_files(&cache, folder).or_environment(|| format!("cannot read {}/{folder}", cache.display()))?);
    }
    held.sort_by_key(|holding| holding.last_used);
    Ok(held)
}

/// False if it was kept because something has come to need it.
pub async fn free(engine: &Engine, holding: &CachedResource) -> Result<bool> {
    let names = match &holding.place {
        Place::Image(image) => image.names(),
        Place::Volume | Place::Files(_) => vec![holding.name.clone()],
    };
    let Some(rights) = names.iter().map(|name| Freeing::begin(name)).collect::<Option<Vec<_>>>() else {
        return Ok(false);
    };
    let is_gone = match &holding.place {
        Place::Image(image) => engine.remove_own_image(image).await?,
        Place::Volume => engine.remove_volume(&holding.name).await?,
        Place::Files(paths) => {
            paths
                .iter()
                .try_for_each(|path| remove(path))
                .or_environment(|| format!("cannot remove {}", holding.name))?;
            true
        }
    };
    if is_gone {
        rights.into_iter().for_each(Freeing::done);
    }
    Ok(is_gone)
}

fn last_use(name: &str, created: i64) -> Timestamp {
    let created = Timestamp::from_second(created).unwrap_or_else(|_| Timestamp::now());
    usage::last_use(name).and_then(|time| time.try_into().ok()).map_or(created, |used| created.max(used))
}

fn of_images(images: Vec<OwnImage>) -> Vec<CachedResource> {
    // The use of an image is also a use of the one below it, which comes later in the list.
    let mut used_above = BTreeMap::<String, Timestamp>::new();
    let describe = |image: OwnImage| {
        let names = image.names();
        let uses = names.iter().map(|name| last_use(name, image.created));
        let last_used = uses.chain(used_above.get(&image.id).copied()).max().unwrap_or_default();
        let below = used_above.entry(image.parent.clone()).or_default();
        *below = last_used.max(*below);
        let (name, in_use) = (names.into_iter().next().unwrap_or_default(), image.in_use);
        CachedResource { kind: Kind::Image, name, bytes: 0, last_used, in_use, place: Place::Image(image) }
    };
    let mut held: Vec<_> = images.into_iter().map(describe).collect();
    held.sort_by_key(|holding| (holding.in_use, holding.last_used));
    let mut counted = HashSet::new();
    for holding in held.iter_mut().rev() {
        if let Place::Image(image) = &holding.place {
            holding.bytes = image.steps.iter().filter(|(id, _)| counted.insert(id.clone())).map(|step| step.1).sum();
        }
    }
    held
}

/// No link is followed, so nothing outside the cache is counted or removed.
fn of_files(cache: &Path, name: &str) -> io::Result<Vec<CachedResource>> {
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
        CachedResource { kind, name, bytes, last_used, in_use, place: Place::Files(paths) }
    };
    Ok(groups.into_iter().map(describe).collect())
}

fn remove(path: &Path) -> io::Result<()> {
    match path.symlink_metadata() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        Ok(found) if found.is_dir() => {
            // Moved first, so that no run takes half a folder for the whole.
            let leaving = path.with_added_extension(format!("leaving-{:x}", rand::random::<u32>()));
            fs::rename(path, &leaving).and_then(|()| fs::remove_dir_all(leaving))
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
        let held = of_images(vec![
            image("top", "old", 30, &[("top", 1)]),
            image("new", "", 20, &[("new", 2), ("shared", 100)]),
            image("old", "", 10, &[("old", 4), ("shared", 100)]),
        ]);
        let seen: Vec<_> = held.iter().map(|held| (&*held.name, held.bytes, held.last_used.as_second())).collect();
        assert_eq!(seen, [("new", 2, 20), ("top", 1, 30), ("old", 104, 30)]);
    }
}
