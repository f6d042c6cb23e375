use std::fs::{self, File};
use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use sha2::{Digest, Sha256};

use super::*;
use crate::agent::claude::DISTRIBUTION as CLAUDE_CODE;
use crate::domain::ErrorKind;

const PAIR: Distribution = Distribution {
    name: "pair",
    pinned_version: "1.0.20",
    needs_bash: false,
    files: &["main", "aide"],
    optional_files: &[],
    npm: |version, _| NpmPackage {
        spec: format!("pair@{version}"),
        paths: vec!["package/main".into(), "package/bin/aide".into()],
    },
    pypi: PypiPackage {
        name: "pair",
        platform: "manylinux_2_17",
        paths: &["pair/main", "pair/aide"],
        versions: WheelVersions::Own { pinned: "0.1.10", cli_version_file: "pair/version.py" },
    },
    sha256: &[],
};

/// A fake npm and pip, which copies the package that its last argument names from the script's own folder.
const STAND_IN: &str = r#"for spec; do :; done
registry=$(dirname "$0")
echo "$spec" >> "$registry/asked"
if [ -e "$registry/stall" ]; then echo $$ > "$registry/pid"; exec sleep 60; fi
cp "$registry/$spec".* . 2> /dev/null || { echo "no such package: $spec" >&2; exit 1; }
"#;

fn elf(tail: &str) -> Vec<u8> {
    let machine = Arch::of_host().unwrap().elf_machine().to_le_bytes();
    [b"\x7fELF\x02\x01".as_slice(), &[0; 10], &[3, 0], &machine, tail.as_bytes()].concat()
}

fn sha256(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

fn no_progress() -> ProgressSink {
    Arc::new(drop)
}

struct Registry {
    folder: tempfile::TempDir,
    tools: Tools,
}

impl Registry {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let script = folder.path().join("tool.sh");
        fs::write(&script, STAND_IN).unwrap();
        let tool = vec![vec!["not-installed".to_owned()], vec!["sh".to_owned(), script.display().to_string()]];
        Self { folder, tools: Tools { npm: tool.clone(), pip: tool } }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn publish_tarball(&self, version: &str, files: &[(&str, Vec<u8>)]) {
        let file = File::create(self.path(&format!("pair@{version}.tgz"))).unwrap();
        let mut archive = tar::Builder::new(flate2::write::GzEncoder::new(file, flate2::Compression::fast()));
        for (path, bytes) in files {
            let mut header = tar::Header::new_gnu();
            header.set_size(bytes.len() as u64);
            archive.append_data(&mut header, path, bytes.as_slice()).unwrap();
        }
        archive.into_inner().unwrap().finish().unwrap();
    }

    fn publish_on_npm(&self, version: &str) {
        self.publish_tarball(version, &[("package/bin/aide", elf("aide")), ("package/main", elf("from npm"))]);
    }

    fn publish_wheel(&self, version: &str, holding: &str) {
        let mut archive = zip::ZipWriter::new(File::create(self.path(&format!("pair=={version}.whl"))).unwrap());
        let note = format!("\"\"\"The CLI's version.\"\"\"\nversion = \"{holding}\"\n").into_bytes();
        for (path, bytes) in [("pair/main", elf(holding)), ("pair/aide", elf("aide")), ("pair/version.py", note)] {
            archive.start_file(path, zip::write::SimpleFileOptions::default()).unwrap();
            archive.write_all(&bytes).unwrap();
        }
        archive.finish().unwrap();
    }

    async fn fetch(&self, distribution: &Distribution, version: &str) -> Result<CliFiles> {
        fetch_once(&self.path("cache"), &self.tools, distribution, version, &no_progress()).await
    }

    fn asked(&self) -> Vec<String> {
        fs::read_to_string(self.path("asked")).unwrap().lines().map(str::to_owned).collect()
    }

    /// Lists what the only entry in the cache holds.
    fn kept(&self) -> Vec<String> {
        let entry = self.path("cache/cli").read_dir().unwrap().next().unwrap().unwrap().path();
        let mut names: Vec<_> =
            entry.read_dir().unwrap().map(|e| e.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }
}

#[tokio::test]
async fn many_callers_fetch_once() {
    let registry = Registry::new();
    registry.publish_on_npm("1.0.20");
    let all = futures::future::try_join_all((0..6).map(|_| registry.fetch(&PAIR, "1.0.20"))).await.unwrap();
    assert!(all.iter().all(|files| *files == all[0]));
    assert_eq!(all[0].sha256, sha256(&elf("from npm")));
    let files: Vec<_> = all[0].files.iter().map(|(name, path)| (name.as_str(), fs::read(path).unwrap())).collect();
    assert_eq!(files, [("main", elf("from npm")), ("aide", elf("aide"))]);
    assert_eq!(registry.asked(), ["pair@1.0.20"]);
    assert_eq!(registry.kept(), ["files", "lock"]);
}

#[tokio::test]
async fn a_damaged_cache_is_filled_again() {
    let registry = Registry::new();
    registry.publish_on_npm("1.0.20");
    let aide = registry.fetch(&PAIR, "1.0.20").await.unwrap().files.remove(1).1;
    fs::write(&aide, "cut").unwrap();
    registry.fetch(&PAIR, "1.0.20").await.unwrap();
    assert_eq!(fs::read(aide).unwrap(), elf("aide"));
}

#[tokio::test]
async fn a_program_with_another_hash_is_never_installed() {
    let known = (Arch::of_host().unwrap(), &*sha256(&elf("1.0.20")).leak());
    let pinned = Distribution { sha256: vec![known].leak(), ..PAIR };
    let registry = Registry::new();
    registry.publish_on_npm("1.0.20");
    let error = registry.fetch(&pinned, "1.0.20").await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Environment);
    assert!(error.cause().contains("npm: its program has SHA-256"), "{error}");
    assert!(error.cause().contains("pip: no such package: pair==0.1.10"), "{error}");
    assert_eq!(registry.kept(), ["lock"]);
    registry.publish_wheel("0.1.10", "1.0.20");
    assert_eq!(registry.fetch(&pinned, "1.0.20").await.unwrap().sha256, known.1);
}

#[tokio::test]
async fn a_package_that_lacks_a_binary_is_refused() {
    let registry = Registry::new();
    registry.publish_tarball("1.0.20", &[("package/main", elf(""))]);
    assert!(registry.fetch(&PAIR, "1.0.20").await.unwrap_err().cause().contains("holds no `aide`"));
    registry.publish_tarball("1.0.20", &[("package/main", b"#!/bin/sh".into()), ("package/bin/aide", elf(""))]);
    assert!(registry.fetch(&PAIR, "1.0.20").await.unwrap_err().cause().contains("is a script"));
}

#[tokio::test]
async fn only_a_wheel_that_holds_the_version_is_accepted() {
    let registry = Registry::new();
    registry.publish_wheel("0.1.6", "1.0.14");
    registry.publish_wheel("0.1.7", "1.0.16");
    registry.publish_wheel("0.1.8", "1.0.17");
    registry.publish_wheel("0.1.9", "1.0.19");
    let error = registry.fetch(&PAIR, "1.0.18").await.unwrap_err();
    assert!(error.cause().contains("its 0.1.8 holds 1.0.17; its 0.1.9 holds 1.0.19"), "{error}");
    assert_eq!(registry.asked(), ["pair@1.0.18", "pair==0.1.8", "pair==0.1.9"]);
    assert_eq!(registry.fetch(&PAIR, "1.0.17").await.unwrap().sha256, sha256(&elf("1.0.17")));

    let in_step = Distribution { pypi: PypiPackage { versions: WheelVersions::SameAsCli, ..PAIR.pypi }, ..PAIR };
    registry.publish_wheel("2.0.0", "2.0.0");
    assert_eq!(registry.fetch(&in_step, "2.0.0").await.unwrap().sha256, sha256(&elf("2.0.0")));
}

#[tokio::test]
async fn a_cancelled_fetch_kills_its_tool_and_leaves_nothing() {
    let registry = Registry::new();
    fs::write(registry.path("stall"), "").unwrap();
    let started = async {
        loop {
            match fs::read_to_string(registry.path("pid")) {
                Ok(pid) if pid.ends_with('\n') => break pid,
                _ => tokio::time::sleep(Duration::from_millis(10)).await,
            }
        }
    };
    let pid = tokio::select! {
        result = registry.fetch(&PAIR, "1.0.20") => panic!("the fetch ended: {result:?}"),
        pid = started => pid,
    };
    assert_eq!(registry.kept(), ["lock"]);
    let gone = async {
        while fs::read_to_string(format!("/proc/{}/stat", pid.trim())).is_ok_and(|stat| !stat.contains(") Z ")) {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(30), gone).await.unwrap();
}

#[test]
fn only_an_exact_version_passes() {
    let passes = |version: &str| check(&PAIR, &CliSource::Version(version.into())).is_ok();
    assert!(["2.1.358", "0.1.0-alpha.2"].into_iter().all(passes));
    assert!(!["", "latest", "2.1", "^2.1.0", "2.1.+3", "2.1.3-", "2.1.3-a/../b", "--help"].into_iter().any(passes));
}

#[test]
fn a_path_must_be_a_binary_for_this_machine() {
    let folder = tempfile::tempdir().unwrap();
    let program = folder.path().join("program");
    let refusal = || check(&PAIR, &CliSource::Path(program.clone())).unwrap_err();
    assert_eq!(refusal().kind(), ErrorKind::Usage);
    let foreign = [&elf("")[..18], &[243, 0]].concat();
    let cases = [
        (b"#!/usr/bin/env node".into(), "script"),
        (vec![], "not a Linux"),
        (foreign, "executable for"),
        (elf(""), "aide cannot"),
    ];
    for (bytes, words) in cases {
        fs::write(&program, bytes).unwrap();
        assert!(refusal().cause().contains(words), "{}", refusal());
    }
}

#[test]
fn the_hash_of_a_path_is_remembered_until_the_file_changes() {
    let folder = tempfile::tempdir().unwrap();
    let (program, cache) = (folder.path().join("program"), folder.path().join("cache"));
    let hash = || local::describe(&CLAUDE_CODE, &program, Some(&cache)).unwrap().sha256;
    fs::write(&program, elf("one")).unwrap();
    // A file that has only just been written is not remembered.
    while !cache.join("hashes").exists() {
        assert_eq!(hash(), sha256(&elf("one")));
    }
    let note = cache.join("hashes").read_dir().unwrap().next().unwrap().unwrap().path();
    fs::write(&note, fs::read_to_string(&note).unwrap().replace(&hash(), &"0".repeat(64))).unwrap();
    assert_eq!(hash(), "0".repeat(64));
    fs::write(&program, elf("another")).unwrap();
    assert_eq!(hash(), sha256(&elf("another")));
}

#[tokio::test]
async fn the_real_pinned_cli_is_obtained() {
    let fetch = async { obtain(&CLAUDE_CODE, &CliSource::Pinned, &no_progress()).await };
    let files = tokio::spawn(fetch).await.unwrap().unwrap();
    assert_eq!(files.version.as_deref(), Some(CLAUDE_CODE.pinned_version));
    assert_eq!(cached(&CLAUDE_CODE), Some(files.files[0].1.clone()));
}
