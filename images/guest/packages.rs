//! Lists the installed packages with their versions, from the files of dpkg, apk, pip and conda.

use std::collections::BTreeSet;
use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;

/// The folders that are no part of the task's image: the engine's own, and ours.
const SKIPPED_FOLDERS: [&str; 4] = ["/proc", "/sys", "/dev", "/opt/sandbox"];

pub fn run() -> io::Result<()> {
    let mut packages = BTreeSet::new();
    for (path, keys) in [("/var/lib/dpkg/status", ["Package:", "Version:"]), ("/lib/apk/db/installed", ["P:", "V:"])] {
        packages.extend(parse_database(&String::from_utf8_lossy(&fs::read(path).unwrap_or_default()), keys));
    }
    let mut folders = vec![PathBuf::from("/")];
    while let Some(folder) = folders.pop() {
        for entry in folder.read_dir().into_iter().flatten().flatten() {
            let (path, name) = (entry.path(), entry.file_name().to_string_lossy().into_owned());
            if name.ends_with(".dist-info") || name.ends_with(".egg-info") || folder.ends_with("conda-meta") {
                packages.insert(name);
            } else if entry.file_type().is_ok_and(|kind| kind.is_dir())
                && !SKIPPED_FOLDERS.iter().any(|other| path.starts_with(other))
            {
                folders.push(path);
            }
        }
    }
    let mut output = io::BufWriter::new(io::stdout().lock());
    packages.iter().try_for_each(|package| writeln!(output, "{package}"))?;
    output.flush()
}

/// Returns `NAME VERSION` for each paragraph of a package database. `keys` begin the lines that hold those two.
fn parse_database(database: &str, keys: [&str; 2]) -> Vec<String> {
    let fields = |paragraph: &str| {
        keys.map(|key| paragraph.lines().find_map(|line| line.strip_prefix(key)).unwrap_or_default().trim()).join(" ")
    };
    database.split_terminator("\n\n").map(fields).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_paragraph_gives_a_name_and_a_version() {
        let dpkg = "Package: a\nDescription: x\n Version: 0\nVersion: 1.2\n\nVersion: 3\nPackage: b\n\n";
        assert_eq!(parse_database(dpkg, ["Package:", "Version:"]), ["a 1.2", "b 3"]);
        assert_eq!(parse_database("C:x\nP:musl\nV:1.2-r0\n\n", ["P:", "V:"]), ["musl 1.2-r0"]);
        assert!(parse_database("", ["P:", "V:"]).is_empty());
    }
}
