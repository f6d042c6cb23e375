//! Commits a patch on a new branch. It uses an index of its own, so the checkout stays as it is.

use super::git::Git;
use super::seed::resolve;
use crate::domain::{BaseCommit, Context, Error, Result, text};
use crate::task::text::show_path;

/// Commits `patch` on top of `base`, as the new `branch`, and returns the commit's id.
pub fn commit_on_new_branch(base: &BaseCommit, patch: &[u8], branch: &str, message: &str) -> Result<String> {
    let top = Git::new(&base.folder, ["rev-parse", "--show-cdup"]).line().map_err(|error| {
        Error::usage(format!("cannot open the repository at {} ({})", show_path(&base.folder), error.cause()))
            .with_mend("run `git apply` on the run's best.patch, where the repository now is")
    })?;
    let top = base.folder.join(top);
    let parent = resolve(&base.folder, &base.commit)?;
    let scratch = tempfile::tempdir().or_environment(|| "cannot make a temporary folder")?;
    let git = |arguments: &[&str]| Git::new(&top, arguments).env("GIT_INDEX_FILE", scratch.path().join("index"));

    let (reference, shown) = (format!("refs/heads/{branch}"), text::one_line(branch, 200));
    if branch.starts_with('-') || branch == "HEAD" || git(&["check-ref-format", &reference]).bytes().is_err() {
        return Err(Error::in_flag("--branch", format!("`{shown}` is not a branch's name")));
    }
    // A branch that HEAD names exists, for this purpose, even before its first commit.
    let is_current = git(&["symbolic-ref", "--quiet", "HEAD"]).line().is_ok_and(|current| current == reference);
    if is_current || git(&["show-ref", "--verify", "--quiet", &reference]).bytes().is_ok() {
        return Err(
            Error::usage(format!("the branch `{shown}` exists already")).with_mend("name another with --branch")
        );
    }
    git(&["-c", "core.splitIndex=false", "read-tree", &parent]).bytes()?;
    git(&["apply", "--cached", "--whitespace=nowarn", "-"]).feed(|input| input.write_all(patch))?;
    let tree = git(&["write-tree"]).line()?;
    let mut commit = git(&["commit-tree", "--no-gpg-sign", "-p", &parent, &tree]);
    for role in ["AUTHOR", "COMMITTER"] {
        if git(&["var", &format!("GIT_{role}_IDENT")]).bytes().is_err() {
            commit = commit.env(format!("GIT_{role}_NAME"), "sandbox");
            commit = commit.env(format!("GIT_{role}_EMAIL"), "sandbox@sandbox.invalid");
        }
    }
    let commit = commit.feed(|input| input.write_all(message.as_bytes()))?;
    let commit = String::from_utf8_lossy(&commit).trim_end().to_owned();
    // The empty old value makes git refuse a branch that has appeared meanwhile.
    let created = git(&["update-ref", "-m", "sandbox apply", &reference, &commit, ""]).bytes();
    created.map(|_| commit).map_err(|error| Error::usage(error.cause()).with_mend("name another branch with --branch"))
}
