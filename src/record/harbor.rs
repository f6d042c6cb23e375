//! The part of a trial's state that only a Harbor trial has: its steps, and its saved containers.

use std::path::{Path, PathBuf};

use crate::domain::harbor::Snapshots;
use crate::domain::{Event, EventKind, Verdict};

/// The folder of the services' logs.
pub const SERVICE_LOGS: &str = "services";
/// The folder of the saved containers' volumes.
pub const SNAPSHOTS: &str = "snapshots";

#[derive(Debug, Clone, Default)]
pub struct HarborState {
    /// The verdicts of the steps that have been tested.
    pub steps: Vec<Verdict>,
    /// The number of the latest step that was started.
    pub started_step: usize,
    /// The time on the agent's clock at which that step began.
    pub step_began_at: f64,
    /// The number of crashes in the steps before it.
    pub earlier_crashes: u32,
    crashes: u32,
    /// The containers as the agent last left them, if they were saved since.
    pub snapshots: Option<Snapshots>,
    /// Every image that was saved, oldest first.
    pub saved_images: Vec<String>,
}

impl HarborState {
    pub(super) fn apply(&mut self, event: &Event) {
        match &event.kind {
            EventKind::StepStarted { step, .. } => {
                (self.started_step, self.step_began_at) = (*step, event.agent_seconds);
                self.earlier_crashes = self.crashes;
            }
            EventKind::StepVerified { verdict, .. } => self.steps.push(verdict.clone()),
            EventKind::SegmentStarted { .. } => self.snapshots = None,
            EventKind::SegmentEnded(end) => self.crashes += u32::from(end.crashed),
            EventKind::ContainersSaved { snapshots } => {
                self.saved_images.extend(snapshots.values().map(|snapshot| snapshot.image.clone()));
                self.snapshots = Some(snapshots.clone());
            }
            _ => {}
        }
    }
}

/// Returns the folder, from the run directory, of a step's verdict, log and artifacts.
pub fn step_folder(step: usize) -> String {
    format!("{}/step-{step}", super::name::VERIFIER)
}

/// Returns the folder that holds the archives of one service's volumes.
pub fn volumes_folder(run_dir: &Path, service: &str) -> PathBuf {
    run_dir.join(SNAPSHOTS).join(service)
}
