//! Holds the reading of checkouts, and the patches, to what git itself does.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tempfile::TempDir;

use super::git::Git;
use super::{check_out, load, patch};
use crate::domain::{Blob, Changes, FileMode, Repository, Version};

type Files = BTreeMap<String, Blob>;

fn git(folder: &Path, line: &str) -> Vec<u8> {
    let words = ["-c", "user.name=a", "-c", "user.email=a@b.invalid"].into_iter().chain(line.split(' '));
    Git::new(folder, words).env("GIT_CONFIG_GLOBAL", "/dev/null").bytes().unwrap()
}

/// Makes the index hold `files` and nothing else, and returns the id of its tree.
fn stage(folder: &Path, files: &Files) -> Vec<u8> {
    for entry in fs::read_dir(folder).unwrap().flatten().filter(|entry| entry.file_name() != ".git") {
        fs::remove_file(entry.path()).or_else(|_| fs::remove_dir_all(entry.path())).unwrap();
    }
    for (name, Blob { mode, bytes }) in files {
        let path = folder.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        if *mode == FileMode::Link {
            symlink(str::from_utf8(bytes).unwrap(), path).unwrap();
        } else {
            fs::write(&path, bytes).unwrap();
            fs::set_permissions(path, fs::Permissions::from_mode(mode.permissions())).unwrap();
        }
    }
    git(folder, "read-tree --empty");
    git(folder, "add --all");
    git(folder, "write-tree")
}

fn committed(files: &Files, format: &str) -> (TempDir, Repository) {
    let folder = tempfile::tempdir().unwrap();
    git(folder.path(), &format!("init --template= --object-format={format}"));
    stage(folder.path(), files);
    git(folder.path(), "commit -m seed");
    let repository = load(folder.path(), "HEAD", Path::new("/")).unwrap();
    (folder, repository)
}

fn regular(bytes: impl Into<Vec<u8>>) -> Blob {
    Blob { mode: FileMode::Regular, bytes: bytes.into().into() }
}

/// Checks that git takes our patch from `old` to `new`, and that we take git's. Returns the size of ours.
fn round_trip(old: &Files, new: &Files, format: &str) -> u64 {
    let (folder, repository) = committed(old, format);
    let differing = old.keys().chain(new.keys()).filter(|name| old.get(*name) != new.get(*name));
    let changes: Changes = differing.map(|name| (name.clone(), new.get(name).cloned())).collect();
    let ours = patch::write(&repository, &changes).unwrap().unwrap();
    assert_eq!(patch::read(&repository, &ours).unwrap().unwrap(), changes);

    let apply = Git::new(folder.path(), ["apply", "--index", "--allow-empty", "--whitespace=nowarn", "-"]);
    apply
        .feed(|input| input.write_all(&ours.files()[0].bytes))
        .unwrap_or_else(|error| panic!("{error}\n{}", ours.readable_patch()));
    assert_eq!(git(folder.path(), "write-tree"), stage(folder.path(), new), "{}", ours.readable_patch());
    let gits = Version::of_file(git(folder.path(), "diff --cached --binary --find-copies"));
    assert_eq!(patch::read(&repository, &gits).unwrap().as_ref(), Ok(&changes), "{}", gits.readable_patch());
    ours.size()
}

fn any_files() -> impl Strategy<Value = Files> {
    let name = prop::sample::select(vec!["a", "a/b", "c d", "e/\"f\"", "ü\tg", "h\\i/j", "k", "l/m/n"]);
    let line = prop::sample::select(vec![
        "a\n",
        "b\n",
        "c\r\n",
        "\n",
        "-- x\n",
        "diff --git a/k b/k\n",
        "\\ y\n",
        "end",
        "\0",
    ]);
    let blob = (0..6, prop::collection::vec(line, 0..14)).prop_map(|(kind, lines)| match kind {
        0 => Blob { mode: FileMode::Link, bytes: format!("../to{}", lines.len() % 2).into() },
        1 => Blob { mode: FileMode::Executable, ..regular(lines.concat()) },
        2 => regular("same\n"),
        _ => regular(lines.concat()),
    });
    prop::collection::btree_map(name.prop_map(String::from), blob, 1..7).prop_map(|mut files| {
        if files.contains_key("a") {
            files.remove("a/b");
        }
        files
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn git_takes_our_patches_and_we_take_its(old in any_files(), new in any_files()) {
        round_trip(&old, &new, "sha1");
    }
}

#[test]
fn a_small_change_to_large_files_is_a_small_patch() {
    let noise = |seed: u64| {
        (0..300_000_u64)
            .map(|at| ((at * at + seed).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56) as u8)
            .collect::<Vec<_>>()
    };
    let lines: String = (0..30_000).map(|number| format!("line {number}\n")).collect();
    let edited = |mut bytes: Vec<u8>| {
        bytes[150_000] ^= 1;
        regular(bytes)
    };
    let contents =
        [("binary", noise(1)), ("text", lines.clone().into()), ("one line", lines.replace('\n', " ").into())];
    let mut old: Files = contents.iter().map(|(name, bytes)| (name.to_string(), regular(bytes.clone()))).collect();
    let mut new: Files = contents.into_iter().map(|(name, bytes)| (name.to_owned(), edited(bytes))).collect();
    old.extend([("deleted".into(), regular(lines + "more")), ("from".into(), regular(noise(2)))]);
    new.insert("to".into(), regular(noise(2)));
    for format in ["sha1", "sha256"] {
        assert!(round_trip(&old, &new, format) < 2000);
    }
}

#[test]
fn a_patch_that_is_not_one_or_reaches_outside_is_refused() {
    let (_folder, repository) = committed(&[("a".into(), regular("1\n")), ("d/e".into(), regular(""))].into(), "sha1");
    let new =
        |name: &str, mode: &str| format!("diff --git a/{name} b/{name}\nnew file mode {mode}\n@@ -0,0 +1 @@\n+x\n");
    let cases = [
        ("print(1)\n".into(), "not a patch"),
        (new("../x", "100644"), "git refuses"),
        (new(".git/hooks/x", "100755"), "git refuses"),
        (new("a/x", "100644"), "in the way"),
        (new("d", "120000"), "in the way"),
        (new("x", "160000"), "not a patch"),
        (new("x", "100644").repeat(2), "changed twice"),
        ("diff --git a/a b/a\n@@ -1 +1 @@\n-2\n+3\n".into(), "does not fit"),
        ("diff --git a/a b/a\n@@ -9,18446744073709551615 +1 @@\n".into(), "does not fit"),
        ("diff --git a/b b/b\n@@ -1 +1 @@\n-2\n+3\n".into(), "the seed lacks it"),
        ("diff --git a/a b/a\nBinary files a/a and b/a differ\n".into(), "--binary"),
    ];
    for (text, reason) in cases {
        let refusal = patch::read(&repository, &Version::of_file(text.clone())).unwrap().unwrap_err();
        assert!(refusal.contains(reason), "{text}: {refusal}");
    }
}

#[test]
fn the_agents_checkout_has_the_seeds_tree_and_no_history() {
    let link = Blob { mode: FileMode::Link, bytes: "a b".into() };
    let files = [
        ("a b".into(), regular("\0")),
        ("l".into(), link),
        ("d/\"q".into(), Blob { mode: FileMode::Executable, ..regular("x") }),
    ];
    let (folder, _) = committed(&files.into(), "sha1");
    git(folder.path(), "commit --allow-empty -m later");
    let checkout = tempfile::tempdir().unwrap();
    check_out(&load(folder.path(), "HEAD", Path::new("/")).unwrap(), checkout.path()).unwrap();
    assert_eq!(git(checkout.path(), "log --format=%T"), git(folder.path(), "rev-parse HEAD^{tree}"));
    assert_eq!(git(checkout.path(), "status --porcelain"), b"");
}
