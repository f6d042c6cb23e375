//! Keeps the containers of a trial that cannot go on now, so that `resume` finds the agent's work.

use std::fs;

use nix::sys::signal::Signal;

use super::environment::{HarborEnvironment, StartedContainer};
use crate::agent;
use crate::container::GuestCommand;
use crate::domain::harbor::Snapshots;
use crate::domain::service::MAIN;
use crate::domain::{Error, EventKind, Result, text};
use crate::record::State;
use crate::record::harbor::{SNAPSHOTS, volumes_folder};
use crate::runtime::snapshot::is_snapshot;
use crate::runtime::{Engine, User};
use crate::trial::recorder::Recorder;

/// Saves the agent's container and its services, and records that.
pub async fn save(environment: &HarborEnvironment, started: &StartedContainer, recorder: &mut Recorder) -> Result<()> {
    let (main, worker) = (&environment.main, environment.main.worker());
    main.kill_processes(&started.container, worker).await?;
    // The CLI may have stored its login there. Its conversation comes back from the run directory.
    if let Some(cli) = agent::named(&recorder.state().start.settings.agent) {
        let paths: Vec<String> =
            cli.home().configuration.iter().map(|name| format!("{}/{name}", worker.home)).collect();
        started.container.prepare(worker.user, GuestCommand::Remove(&paths), &[]).await?;
    }
    let mut snapshots = Snapshots::new();
    for (name, member) in started.services.members() {
        // Files that change while they are copied would not fit together.
        member.container.signal(if name == MAIN { member.user } else { User::of(0) }, Signal::SIGSTOP).await;
    }
    for (name, member) in started.services.members() {
        snapshots.insert(name.to_owned(), member.container.save(&volumes_folder(recorder.journal.dir(), name)).await?);
    }
    recorder.emit(EventKind::ContainersSaved { snapshots });
    Ok(())
}

/// Returns the containers to go on from, if the trial has any, and refuses those that the engine lacks.
pub async fn find(environment: &HarborEnvironment, state: &State) -> Result<Option<Snapshots>> {
    if let Some(image) = missing_snapshot(environment.main.environment.containers.engine()?, state).await? {
        let cause = format!("the agent's work is in the image {}, which this engine lacks", text::one_line(image, 100));
        return Err(Error::environment(cause).with_mend("resume on the engine that saved it, or start a new run"));
    }
    Ok(state.harbor.snapshots.clone())
}

/// Returns the first image that the trial saved and `engine` lacks.
pub async fn missing_snapshot<'a>(engine: &Engine, state: &'a State) -> Result<Option<&'a str>> {
    for snapshot in state.harbor.snapshots.iter().flat_map(Snapshots::values) {
        if !is_snapshot(&snapshot.image) || engine.inspect_image(&snapshot.image).await?.is_none() {
            return Ok(Some(&snapshot.image));
        }
    }
    Ok(None)
}

/// Removes all that was saved, once the trial has its reward.
pub async fn remove(environment: &HarborEnvironment, recorder: &Recorder) -> Result<()> {
    let (engine, images) = (environment.main.environment.containers.engine()?, &recorder.state().harbor.saved_images);
    for image in images.iter().rev() {
        engine.remove_snapshot(image).await;
    }
    if let Err(error) = fs::remove_dir_all(recorder.journal.dir().join(SNAPSHOTS)) {
        tracing::trace!(%error, "no saved volumes were removed");
    }
    Ok(())
}
