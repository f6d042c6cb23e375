//! What the caller of a trial shares with it: callbacks, cancellation and the engine.

use std::sync::{Arc, OnceLock};

use tokio::sync::{OnceCell, Semaphore};
use tokio_util::sync::CancellationToken;

use super::TeamLink;
use crate::domain::{AgentFiles, EngineChoice, Event, ProgressSink, Result, WorkspaceMode};
use crate::image::Exports;
use crate::record::State;
use crate::runtime::Engine;

/// A callback that receives each event of a trial, and the state after it.
pub type Observer = Arc<dyn Fn(&Event, &State) + Send + Sync>;

/// The context lets a caller follow a trial and cancel it. Its clones share the engine and the scoring permits.
#[derive(Clone)]
pub struct RunContext {
    pub observer: Observer,
    pub progress: ProgressSink,
    /// Asks for an orderly end, which stops the agent and scores what it left.
    pub cancel: CancellationToken,
    /// Skips the grace periods and the scorings that remain after `cancel`.
    pub force_cancel: CancellationToken,
    /// Holds the engine once it is first needed, since a local trial needs none.
    pub engine: Arc<OnceCell<Engine>>,
    /// Holds a permit for each scoring that may run at once.
    pub scorings: Option<Arc<Semaphore>>,
    /// Supplies images that were exported earlier, in place of a build.
    pub exports: Option<Exports>,
    /// Links the trial to its team, if it is a member.
    pub team: Option<Arc<TeamLink>>,
    /// Lists the stored copy of the agent's own files, if it has any.
    pub agent_files: Option<AgentFiles>,
    pub engine_choice: EngineChoice,
    /// Holds where the workspace lies on this engine, once a probe has found that.
    pub probed: Arc<OnceLock<WorkspaceMode>>,
    /// Tells the user how to continue a trial that failed, at the end of its error's help.
    pub resume_hint: &'static str,
    /// Whether the caller has accepted the seal's share of the seed's timings, as a sweep does once for all its trials.
    pub is_seal_share_checked: bool,
}

impl RunContext {
    /// Returns the engine, and connects to it on the first call.
    pub async fn connect(&self) -> Result<&Engine> {
        self.engine.get_or_try_init(|| Engine::connect(self.engine_choice.address.as_deref())).await
    }

    /// Returns a context for the engine with this address or context name.
    pub fn for_engine(&self, address: &str) -> Self {
        let engine_choice = EngineChoice { address: Some(address.to_owned()), ..self.engine_choice.clone() };
        Self { engine_choice, engine: Arc::default(), probed: Arc::default(), ..self.clone() }
    }

    /// Removes what this process keeps on the engine's machine.
    pub async fn leave_engine(&self) {
        if let Some(engine) = self.engine.get() {
            engine.leave_machine().await;
        }
    }
}

impl Default for RunContext {
    fn default() -> Self {
        Self {
            observer: Arc::new(|_, _| {}),
            progress: Arc::new(drop),
            cancel: CancellationToken::new(),
            force_cancel: CancellationToken::new(),
            engine: Arc::default(),
            scorings: None,
            exports: None,
            team: None,
            agent_files: None,
            engine_choice: EngineChoice::default(),
            probed: Arc::default(),
            resume_hint: "continue with `sandbox resume`",
            is_seal_share_checked: false,
        }
    }
}
