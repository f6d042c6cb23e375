//! Lists the files that a commit tracks, and refuses what cannot be a seed.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use sha2::{Digest, Sha256};

use super::git::{Git, Objects};
use crate::domain::repository::parents;
use crate::domain::units::show_size;
use crate::domain::{BaseCommit, Context, Error, FileMode, Repository, Result, Tracked, text};
use crate::task::secrets::is_secret;
use crate::task::text::show_path;

const LFS_POINTER: &[u8] = b"version https://git-lfs.github.com/spec/";
/// The specification of Git LFS keeps a pointer below this size.
const MAX_POINTER_BYTES: u64 = 1024;
const HELP_SMALLER: &str = "name a folder of the repository in `repository`, and put large data in the image";

/// Returns the files that git tracks below `folder` at `revision`. `task_folder` is canonical.
pub fn load(folder: &Path, revision: &str, task_folder: &Path) -> Result<Repository> {
    let folder = folder.canonicalize().or_usage(|| format!("cannot read {}", show_path(folder)))?;
    let prefix = Git::new(&folder, ["rev-parse", "--show-prefix"]).line().map_err(|error| match error.mend() {
        Some(_) => error,
        None => Error::usage(format!("{} is not in a git repository ({})", show_path(&folder), error.cause()))
            .with_mend("run `git init`, `git add` and `git commit` there"),
    })?;
    let commit = resolve(&folder, revision)?;
    let mut files = list(&folder, &commit, &["-r"])?;
    if files.is_empty() {
        return Err(Error::usage(format!("git tracks no file in {} at {revision}", show_path(&folder)))
            .with_mend("commit the files that the agent is to start from"));
    }
    check_limits(&files)?;
    let secrets: Vec<String> = files.keys().filter(|name| is_secret(name)).cloned().collect();
    files.retain(|name, _| !is_secret(name));
    let mut objects = Objects::of(&folder);
    let outer = |name: &str| -> Result<Vec<(String, Tracked)>> {
        let paths = [String::new()].into_iter().chain(parents(&prefix).map(|parent| format!("{parent}/")));
        let paths: Vec<_> = paths.filter(|above| *above != prefix).map(|above| format!("{above}{name}")).collect();
        if paths.is_empty() {
            return Ok(Vec::new());
        }
        let arguments: Vec<_> = ["--full-tree"].into_iter().chain(paths.iter().map(String::as_str)).collect();
        let mut found = list(&folder, &commit, &arguments)?;
        Ok(paths.iter().filter_map(|path| Some((path.strip_suffix(name)?.to_owned(), found.remove(path)?))).collect())
    };
    refuse_lfs(&files, &outer(".gitattributes")?, &mut objects)?;
    let mut outer_ignores = Vec::new();
    for (above, file) in outer(".gitignore")? {
        outer_ignores.push((above, String::from_utf8_lossy(&objects.read(&file)?).into_owned()));
    }
    let mut listing = Sha256::new();
    files.iter().for_each(|(name, file)| listing.update(format!("{} {} {name}\0", file.mode, file.id)));
    outer_ignores.iter().for_each(|(above, rules)| listing.update(format!("{above}\0{rules}\0")));
    Ok(Repository {
        is_outside: !folder.starts_with(task_folder) || borrows_history(&folder, task_folder),
        base: BaseCommit { folder, commit },
        prefix,
        sha256: hex::encode(listing.finalize()),
        files,
        outer_ignores,
        secrets,
    })
}

/// Whether a `.git` within the task's folder leads to another repository of the user's, which does not know of it.
fn borrows_history(folder: &Path, task_folder: &Path) -> bool {
    let path = |option| folder.join(Git::new(folder, ["rev-parse", option]).line().ok()?).canonicalize().ok();
    let Some(((top, own), common)) = path("--show-cdup").zip(path("--git-dir")).zip(path("--git-common-dir")) else {
        return true;
    };
    // A linked worktree is named in its git folder, and a submodule's checkout in its settings.
    let linked =
        fs::read_to_string(own.join("gitdir")).ok().and_then(|link| own.join(link.trim_end()).canonicalize().ok());
    let named = Git::new(folder, ["config", "--local", "core.worktree"]).line().ok();
    let is_known = linked == Some(top.join(".git"))
        || named.is_some_and(|named| own.join(named).canonicalize().is_ok_and(|named| named == top));
    let has_own_git =
        folder.ancestors().take_while(|above| above.starts_with(task_folder)).any(|above| above.join(".git").exists());
    has_own_git && !common.starts_with(task_folder) && (own.starts_with(task_folder) || !is_known)
}

/// Returns the id of the commit that `revision` names.
pub(super) fn resolve(folder: &Path, revision: &str) -> Result<String> {
    let name = format!("{revision}^{{commit}}");
    Git::new(folder, ["rev-parse", "--verify", "--quiet", "--end-of-options", &name]).line().map_err(|_| {
        let help = if revision == "HEAD" { "commit the files first" } else { "fetch it, or name another `revision`" };
        Error::usage(format!("{} has no commit `{}`", show_path(folder), text::one_line(revision, 100))).with_mend(help)
    })
}

/// Lists a commit's files. `arguments` are options of `git ls-tree`, followed by paths.
fn list(folder: &Path, commit: &str, arguments: &[&str]) -> Result<BTreeMap<String, Tracked>> {
    let (options, paths) = arguments.split_at(1);
    let listing = Git::new(folder, [&["ls-tree", "-z", "--long"], options, &[commit, "--"], paths].concat()).bytes()?;
    let (mut files, mut submodules) = (BTreeMap::new(), Vec::new());
    for record in listing.split(|byte| *byte == 0).filter(|record| !record.is_empty()) {
        let shown = String::from_utf8_lossy(record);
        let (facts, name) = shown.split_once('\t').unwrap_or_default();
        let refuse = |why: &str, help| Error::usage(format!("`{}` {why}", text::one_line(name, 200))).with_mend(help);
        if str::from_utf8(record).is_err() || !Repository::is_valid_name(name) {
            return Err(refuse("has a name that is not UTF-8, is too long, or is reserved by git", "rename it"));
        }
        match facts.split_whitespace().collect::<Vec<_>>()[..] {
            [_, "commit", ..] => submodules.push(name.to_owned()),
            [mode, "blob", id, size] => {
                let missing = |_| refuse("is missing from this partial clone", "fetch it with `git checkout`");
                let mode = mode.parse().unwrap_or(FileMode::Regular);
                files
                    .insert(name.to_owned(), Tracked { mode, id: id.to_owned(), size: size.parse().map_err(missing)? });
            }
            _ => {}
        }
    }
    if !submodules.is_empty() {
        return Err(Error::usage(format!("submodules are not supported: {}", text::some_names(&submodules)))
            .with_mend("commit their files on a branch, or name a folder that has no submodule in `repository`"));
    }
    // Only a hand-made tree has this, and its checkout would write through a link.
    if let Some(name) = files.keys().flat_map(|name| parents(name)).find(|parent| files.contains_key(*parent)) {
        return Err(Error::usage(format!("`{}` is both a file and a folder", text::one_line(name, 200))));
    }
    Ok(files)
}

fn check_limits(files: &BTreeMap<String, Tracked>) -> Result<()> {
    let cause = if files.len() > Repository::MAX_FILES {
        format!("it tracks more than the limit of {} files", Repository::MAX_FILES)
    } else if files.values().map(|file| file.size).sum::<u64>() > Repository::MAX_BYTES {
        format!("it tracks more than the limit of {}", show_size(Repository::MAX_BYTES))
    } else if let Some((name, _)) = files.iter().find(|(_, file)| file.size > Repository::MAX_FILE_BYTES) {
        format!("`{}` is past a file's limit of {}", text::one_line(name, 200), show_size(Repository::MAX_FILE_BYTES))
    } else {
        return Ok(());
    };
    Err(Error::usage(cause).with_mend(HELP_SMALLER))
}

/// Refuses the files of Git LFS, of which git holds only pointers. `outer` has the `.gitattributes` further up.
fn refuse_lfs(files: &BTreeMap<String, Tracked>, outer: &[(String, Tracked)], objects: &mut Objects) -> Result<()> {
    let own = files.iter().filter(|(name, _)| name.rsplit('/').next() == Some(".gitattributes"));
    let mut uses_lfs = false;
    for file in own.map(|(_, file)| file).chain(outer.iter().map(|(_, file)| file)) {
        uses_lfs |= memchr::memmem::find(&objects.read(file)?, b"filter=lfs").is_some();
    }
    let mut pointers = Vec::new();
    for (name, file) in files.iter().filter(|(_, file)| uses_lfs && file.size < MAX_POINTER_BYTES) {
        pointers.extend(objects.read(file)?.starts_with(LFS_POINTER).then(|| name.clone()));
    }
    if pointers.is_empty() {
        return Ok(());
    }
    Err(Error::usage(format!("files in Git LFS are not supported: {}", text::some_names(&pointers)))
        .with_mend("commit their contents on a branch, or remove them there and mount them with `environment.mounts`"))
}
