//! Writes a version into the folder where it is built, and leaves what an earlier build made there.
//!
//! The scorer's uid writes the protected paths, and the folders above them. Those folders are sticky, as `/tmp` is: the
//! solution's user can add files there, and cannot move or remove the scorer's. That user writes everything else.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File, Metadata, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::plan::Plan;
use super::shadows;
use crate::{sys, tree};

/// The file, in the cache, that lists the last version's files that the seed lacks.
const ADDED: &str = ".sandbox-added";

/// Writes the scorer's part, which is the same for every version, unless an earlier scoring has.
pub fn place_protected(plan: &Plan) -> io::Result<()> {
    let (checkout, done) = (plan.checkout(), plan.build_folder.join("protected"));
    if done.exists() {
        return Ok(());
    }
    make_folder(&checkout, 0o1777)?;
    make_folder(&plan.cache(), 0o777)?;
    for name in &plan.protected {
        parents(name).try_for_each(|parent| make_folder(&checkout.join(parent), 0o1777))?;
        let (source, target) = (plan.source_of(name).ok_or(io::ErrorKind::NotFound)?, checkout.join(name));
        tree::remove(&target)?;
        tree::copy(&source, &target, 0o755)?;
        // Python would take bytecode from there in place of the protected source.
        if name.ends_with(".py") {
            make_folder(&target.with_file_name("__pycache__"), 0o755)?;
        }
    }
    File::create(done).map(drop)
}

/// Makes the checkout hold the version's files. With `from_clean`, all that was built there is removed first.
pub fn check_out(plan_file: &Path, from_clean: bool) -> io::Result<()> {
    let plan = Plan::read(plan_file)?;
    let (checkout, list) = (plan.checkout(), plan.cache().join(ADDED));
    let mut files = BTreeMap::new();
    plan.seed.iter().try_for_each(|seed| list_files(seed, "", &mut files))?;
    files.retain(|name, _| !plan.deleted.contains(name));
    let mut own = BTreeMap::new();
    list_files(&plan.version, "", &mut own)?;
    let names: String = own.keys().flat_map(|name| [name, "\0"]).collect();
    files.extend(own);

    let is_first = list.symlink_metadata().is_err();
    if from_clean {
        let shared = plan.protected.iter().flat_map(|name| parents(name)).map(|parent| checkout.join(parent));
        shared.chain([checkout.clone(), plan.cache()]).for_each(|folder| tree::remove_owned(&folder, sys::own_uid()));
    }
    let earlier = fs::read_to_string(&list).unwrap_or_default();
    let gone = earlier.split_terminator('\0').chain(plan.deleted.iter().map(String::as_str));
    for name in gone.filter(|name| !files.contains_key(*name)) {
        // What lies behind a link is not the checkout's.
        if parents(name).all(|parent| checkout.join(parent).symlink_metadata().is_ok_and(|found| found.is_dir())) {
            tree::remove_with_empty_parents(&checkout.join(name))?;
        }
    }
    shadows::present(&plan).iter().try_for_each(|name| tree::remove(&checkout.join(name)))?;
    let mut folders = BTreeSet::new();
    for (name, (source, metadata)) in &files {
        let (target, is_seeds) = (checkout.join(name), plan.seed.as_ref().is_some_and(|seed| source.starts_with(seed)));
        let mut place = || {
            let mut new_folders = parents(name).filter(|parent| folders.insert(*parent));
            new_folders.try_for_each(|parent| open_folder(&checkout.join(parent)))?;
            // A build goes by the times of its sources, so a file that is in place stays.
            if is_copy(&target, source, metadata, is_seeds) {
                return Ok(());
            }
            if name.ends_with(".py") {
                wait_for_next_second(&list);
            }
            tree::remove(&target).and_then(|()| tree::copy(source, &target, 0o755))?;
            // In the first checkout the seed's files keep their times, by which later ones know them unread.
            let keeps_time = metadata.is_symlink() || (is_seeds && is_first);
            if keeps_time { Ok(()) } else { File::open(&target)?.set_modified(SystemTime::now()) }
        };
        place().map_err(|error| io::Error::other(format!("cannot write {name}: {error}")))?;
    }
    tree::remove(&list)?;
    fs::write(list, names)
}

/// Waits until the second in which `path` was written is over. Python tells two sources apart by no finer time.
fn wait_for_next_second(path: &Path) {
    let Ok(written) = path.symlink_metadata() else { return };
    let next = SystemTime::UNIX_EPOCH + Duration::new(written.mtime().unsigned_abs() + 1, 20_000_000);
    if let Some(left) = next.duration_since(SystemTime::now()).ok().filter(|left| left.as_secs() < 2) {
        std::thread::sleep(left);
    }
}

/// Whether `target` has the contents and the run bit of `source`, whose metadata is `wanted`.
fn is_copy(target: &Path, source: &Path, wanted: &Metadata, is_seeds: bool) -> bool {
    if wanted.is_symlink() {
        return fs::read_link(target).ok() == fs::read_link(source).ok();
    }
    let outline = |file: &Metadata| (file.is_file(), file.len(), file.mode() & 0o500);
    target.symlink_metadata().ok().filter(|found| outline(found) == outline(wanted)).is_some_and(|found| {
        (is_seeds && found.modified().ok() == wanted.modified().ok()) || fs::read(target).ok() == fs::read(source).ok()
    })
}

fn list_files(folder: &Path, prefix: &str, files: &mut BTreeMap<String, (PathBuf, Metadata)>) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let (name, metadata) = (format!("{prefix}{}", entry.file_name().to_string_lossy()), entry.metadata()?);
        if metadata.is_dir() {
            list_files(&entry.path(), &format!("{name}/"), files)?;
        } else {
            files.insert(name, (entry.path(), metadata));
        }
    }
    Ok(())
}

fn parents(name: &str) -> impl Iterator<Item = &str> {
    name.match_indices('/').map(|(slash, _)| &name[..slash])
}

fn make_folder(path: &Path, mode: u32) -> io::Result<()> {
    fs::create_dir_all(path).and_then(|()| fs::set_permissions(path, Permissions::from_mode(mode)))
}

/// Makes `path` a folder that its owner can write, whatever an earlier build left there.
fn open_folder(path: &Path) -> io::Result<()> {
    match path.symlink_metadata() {
        Ok(found) if found.is_dir() && found.mode() & 0o700 == 0o700 => Ok(()),
        Ok(found) if found.is_dir() => make_folder(path, 0o755),
        _ => tree::remove(path).and_then(|()| make_folder(path, 0o755)),
    }
}
