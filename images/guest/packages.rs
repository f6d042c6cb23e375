//! Lists the installed packages with their versions, from the files of dpkg, apk, pip and conda.

use std::collections::BTreeSet;
use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;

/// The engine's own, and the folders that are ours in every container.
const NOT_OF_THE_IMAGE: [&str; 4] = ["/proc", "/sys", "/dev", "/opt/sandbox"];

pub fn run() -> io::Result<()> {
    let mut packages = BTreeSet::new();
    packages.extend(listed("/var/lib/dpkg/status", ["Package:", "Version:"]));
    packages.extend(listed("/lib/apk/db/installed", ["P:", "V:"]));
    let mut folders = vec![PathBuf::from("/")];
    while let Some(folder) = folders.pop() {
        for entry in folder.read_dir().into_iter().flatten().flatten() {
            let (path, name) = (entry.path(), entry.file_name().to_string_lossy().into_owned());
            if name.ends_with(".dist-info") || name.ends_with(".egg-info") || folder.ends_with("conda-meta") {
                packages.insert(name);
            } else if entry.file_type().is_ok_and(|kind| kind.is_dir())
                && !NOT_OF_THE_IMAGE.iter().any(|other| path.starts_with(other))
            {
                folders.push(path);
            }
        }
    }
    let mut output = io::BufWriter::new(io::stdout().lock());
    packages.iter().try_for_each(|package| writeln!(output, "{package}"))?;
    output.flush()
}

/// Of a database that has a paragraph for each package.
fn listed(database: &str, keys: [&str; 2]) -> Vec<String> {
    let bytes = fs::read(database).unwrap_or_default();
    let fields = |paragraph: &str| {
        keys.map(|key| paragraph.lines().find_map(|line| line.strip_prefix(key)).unwrap_or_default().trim()).join(" ")
    };
    String::from_utf8_lossy(&bytes).split_terminator("\n\n").map(fields).collect()
}
