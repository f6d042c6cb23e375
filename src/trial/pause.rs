//! Making way while a timed task is measured on this machine.

use super::stage::TrialSupervisor;
use crate::domain::EventKind;
use crate::runtime::Container;
use crate::runtime::timing_lock::{self, SharedLoadLock};

/// If someone wants quiet, pauses the agent and its clock until they are done. A scoring is let finish first.
pub async fn make_way(stage: &mut TrialSupervisor<'_>, container: &Container, busy: &mut Option<SharedLoadLock>) {
    if !timing_lock::is_wanted() {
        return;
    }
    let Ok(_no_scoring) = stage.bench.judge.awake.try_write() else { return };
    container.set_paused(stage.user, true).await;
    stage.recorder.clock.stop();
    stage.recorder.emit(EventKind::Paused);
    *busy = None;
    *busy = stage.context.cancel.run_until_cancelled(SharedLoadLock::when_allowed()).await;
    container.set_paused(stage.user, false).await;
    stage.recorder.emit(EventKind::Unpaused);
    stage.recorder.clock.start();
}
