//! The hashes that pin a task.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::Path;

use serde_json::Value;
use sha2::{Digest, Sha256};

use super::folder::Folder;
use super::text::shown;
use crate::domain::{Context, Result, Task, TaskFile};

/// Reads every file of the folder. The sets hold host paths.
pub fn files(folder: &Folder, private: &BTreeSet<&Path>, hidden: &BTreeSet<&Path>) -> Result<Vec<TaskFile>> {
    let files = folder.files().iter().map(|(name, listed)| {
        Ok(TaskFile {
            name: name.clone(),
            executable: listed.executable,
            private: private.contains(listed.host_path.as_path()),
            hidden: hidden.contains(listed.host_path.as_path()),
            sha256: of_file(&listed.host_path).or_usage(|| format!("cannot read {}", shown(&listed.host_path)))?,
            host_path: listed.host_path.clone(),
        })
    });
    files.collect()
}

/// What `sha256sum` prints, in constant memory.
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

pub fn of_task(task: &Task) -> Result<String> {
    serde_json::to_value(task).or_usage(|| "cannot hash the task").map(of_value)
}

pub fn of_value(mut value: Value) -> String {
    drop_empty_fields(&mut value);
    value.sort_all_objects();
    hex::encode(Sha256::digest(value.to_string()))
}

/// So that a field added in a later release leaves the hash of a task that does not use it as it was.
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
