//! Gives the scorer of a task with `docker_access` what it needs to start containers beside its own.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use crate::container::HostAccess;
use crate::domain::{Context, Error, Result, Task, container_layout};
use crate::runtime::archive::{Content, Entry};
use crate::runtime::{Engine, Mount, MountSource};

/// Returns the engine's socket, and the group that may use it.
pub(super) async fn socket(engine: &Engine) -> Result<(PathBuf, u32)> {
    let refused = |why: String| Error::environment(format!("the task needs the engine's socket, but {why}"));
    let path = engine.socket_path().ok_or_else(|| {
        refused(format!("the engine is at {}", engine.endpoint())).with_mend("set DOCKER_HOST to its unix:// address")
    })?;
    let found = path.metadata().or_environment(|| format!("cannot read {}", path.display()))?;
    if found.mode() & 0o060 != 0o060 && found.mode() & 0o006 != 0o006 {
        return Err(refused(format!("only its owner may use {}", path.display()))
            .with_mend("let its group read and write it, as `chmod g+rw` does"));
    }
    // A rootless engine's containers see the user's own group as 0.
    Ok((path.to_owned(), if engine.facts().await?.rootless { 0 } else { found.gid() }))
}

/// Gives the scorer the socket, and a folder that has one path inside and outside the container. Dropping the result
/// removes the folder.
pub(super) async fn attach(
    engine: Option<&Engine>,
    access: &mut HostAccess,
    task: &mut Task,
) -> Result<Option<TempDir>> {
    let Some(engine) = engine.filter(|_| task.environment.docker_access) else { return Ok(None) };
    let (socket, group) = socket(engine).await?;
    let cannot = || "cannot make a folder to share with sibling containers";
    // It is not under TMPDIR, since the scorer must be able to reach the same path in its image.
    let mut outer = tempfile::Builder::new();
    let outer = outer.prefix("sandbox-siblings-").permissions(Permissions::from_mode(0o700)).tempdir_in("/tmp");
    let outer = outer.or_environment(cannot)?;
    let shared = outer.path().join("shared");
    fs::create_dir(&shared)
        .and_then(|()| fs::set_permissions(&shared, Permissions::from_mode(0o777)))
        .or_environment(cannot)?;

    let text = |path: &Path| path.to_string_lossy().into_owned();
    let inner_socket = format!("{}/docker.sock", container_layout::SCORER_MOUNTS);
    let bind = |source, target| Mount { source: MountSource::Host(source), target, read_only: false };
    access.groups.push(group);
    access.mounts.extend([bind(socket, inner_socket.clone()), bind(shared.clone(), text(&shared))]);
    access.files.extend([
        Entry { group: Some(container_layout::SCORER_UID), ..Entry::new(&text(outer.path()), 0o750, Content::Folder) },
        Entry::new("/run/docker.sock", 0o777, Content::Link(inner_socket.clone())),
    ]);
    let variables = [
        ("DOCKER_HOST", format!("unix://{inner_socket}")),
        ("TMPDIR", text(&shared)),
        ("ALE_BENCH_CACHE", text(&shared.join("ale-bench"))),
    ];
    task.environment.scorer_env.extend(variables.map(|(name, value)| (name.to_owned(), value)));
    Ok(Some(outer))
}
