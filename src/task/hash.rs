//! Computes the hashes that identify a task and its files.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::Path;

use serde_json::Value;
use sha2::{Digest, Sha256};

use super::folder::Folder;
use super::hash_cache::HashCache;
use super::secrets::is_secret;
use super::text::show_path;
use crate::domain::{Context, Result, Task, TaskFile, cache_dir};

/// A smaller folder is read as fast as its hashes could be looked up.
const MIN_REMEMBERED_BYTES: u64 = 1 << 20;

/// Hashes every file of `folder`. `private` and `hidden` hold the host paths of the files to mark as such.
pub fn files(folder: &Folder, private: &BTreeSet<&Path>, hidden: &BTreeSet<&Path>) -> Result<Vec<TaskFile>> {
    // A link to a secret file is secret too.
    let secret = folder.files().iter().filter(|(name, _)| is_secret(name));
    let secret: BTreeSet<_> = secret.map(|(_, listed)| &listed.host_path).collect();
    let is_large = folder.files().values().map(|listed| listed.size).sum::<u64>() >= MIN_REMEMBERED_BYTES;
    let mut cache = HashCache::open(cache_dir().ok().filter(|_| is_large).as_deref(), folder.root());
    let files = folder.files().iter().map(|(name, listed)| {
        let sha256 = cache.get(name, [&*listed.host_path], || of_file(&listed.host_path));
        Ok(TaskFile {
            name: name.clone(),
            executable: listed.executable,
            private: private.contains(listed.host_path.as_path()),
            hidden: hidden.contains(listed.host_path.as_path()),
            secret: secret.contains(&listed.host_path),
            sha256: sha256.or_usage(|| format!("cannot read {}", show_path(&listed.host_path)))?,
            host_path: listed.host_path.clone(),
        })
    });
    let files = files.collect();
    cache.save();
    files
}

/// Returns a file's SHA-256 as `sha256sum` prints it, using constant memory.
pub fn of_file(path: &Path) -> io::Result<String> {
    let mut reader = BufReader::with_capacity(1 << 16, File::open(path)?);
    let mut hasher = Sha256::new();
    while let chunk @ [_, ..] = reader.fill_buf()? {
        hasher.update(chunk);
        let length = chunk.len();
        reader.consume(length);
    }
    Ok(hex::encode(hasher.finalize()))
}

/// Returns the `task_hash` of `task`.
pub fn of_task(task: &Task) -> Result<String> {
    let mut value = serde_json::to_value(task).or_usage(|| "cannot hash the task")?;
    // Nothing that is inferred is hashed.
    if let Some(timed) = value.pointer_mut("/scorer/timed").filter(|_| task.inferred.is_timed) {
        *timed = false.into();
    }
    Ok(of_value(value))
}

/// Hashes JSON, whatever the order of its keys, and without its empty fields.
pub fn of_value(mut value: Value) -> String {
    drop_empty_fields(&mut value);
    value.sort_all_objects();
    hex::encode(Sha256::digest(value.to_string()))
}

/// Removes the fields that are null, false or empty, so that a field added in a later release does not change the hash
/// of a task that does not use it.
fn drop_empty_fields(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(drop_empty_fields),
        Value::Object(fields) => fields.retain(|_, field| {
            drop_empty_fields(field);
            match field {
                Value::Null | Value::Bool(false) => false,
                Value::Array(items) => !items.is_empty(),
                Value::Object(fields) => !fields.is_empty(),
                _ => true,
            }
        }),
        _ => {}
    }
}
