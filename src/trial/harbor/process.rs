//! The entry point of one container, and its health check.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::container::{MAX_LOG_BYTES, quoted, run_contained};
use crate::container::{Container, GuestCommand, Program};
use crate::domain::service::{Healthcheck, Restart};
use crate::domain::{Error, Result};
use crate::runtime::{Chunk, User};

const NO_LIMIT: Duration = Duration::from_secs(3650 * 86_400);
const RESTART_DELAY: Duration = Duration::from_millis(500);
/// A check is tried this often, whatever its interval, so that a service that is ready costs no wait.
const CHECK_INTERVAL: Duration = Duration::from_millis(250);

#[derive(Default)]
struct ProcessState {
    /// The end of what it has printed.
    log: Vec<u8>,
    /// Whether it has ended for good, and with which code.
    exit: Option<Option<i64>>,
}

/// A program that runs for as long as its container does.
pub struct Process {
    state: watch::Receiver<ProcessState>,
    _task: AbortOnDropHandle<()>,
}

impl Process {
    pub fn start(container: Arc<Container>, user: User, program: &Program, restart: Option<Restart>) -> Self {
        let ((sender, state), request) = (watch::channel(ProcessState::default()), program.launch_request(""));
        let work = async move {
            let code = loop {
                let code = follow(&container, user, &request, &sender).await;
                match (restart, code) {
                    (Some(Restart::Always), Some(_)) | (Some(Restart::OnFailure), Some(1..)) => {
                        sleep(RESTART_DELAY).await
                    }
                    _ => break code,
                }
            };
            sender.send_modify(|state| state.exit = Some(code));
        };
        Self { state, _task: AbortOnDropHandle::new(tokio::spawn(work)) }
    }

    pub fn log(&self) -> Vec<u8> {
        self.state.borrow().log.clone()
    }

    /// Waits until it has printed `text` or has ended, but for no longer than `limit`.
    pub async fn until_printed(&self, text: &str, limit: Duration) {
        self.until(limit, |state| memchr::memmem::find(&state.log, text.as_bytes()).is_some()).await;
    }

    /// Waits until it has ended, and refuses any end but a success.
    pub async fn until_completed(&self, limit: Duration) -> Result<()> {
        self.until(limit, |_| false).await;
        match self.state.borrow().exit {
            Some(Some(0)) => Ok(()),
            Some(_) => self.check_running(),
            None => Err(Error::environment(format!("its program did not end{}", quoted(&self.log())))),
        }
    }

    async fn until(&self, limit: Duration, is_enough: impl Fn(&ProcessState) -> bool) {
        let mut state = self.state.clone();
        // The caller looks at the state, whatever ended the wait.
        let _ = timeout(limit, state.wait_for(|state| state.exit.is_some() || is_enough(state))).await;
    }

    pub fn has_succeeded(&self) -> bool {
        self.state.borrow().exit == Some(Some(0))
    }

    /// Refuses a program that has ended.
    pub fn check_running(&self) -> Result<()> {
        let state = self.state.borrow();
        let Some(code) = state.exit else { return Ok(()) };
        let how = code.map_or("was lost".to_owned(), |code| format!("ended with exit code {code}"));
        Err(Error::environment(format!("its entry point {how}{}", quoted(&state.log))))
    }
}

/// Runs the program once, and returns its exit code.
async fn follow(container: &Container, user: User, request: &[u8], state: &watch::Sender<ProcessState>) -> Option<i64> {
    let (mut input, mut output) = container.spawn(user, GuestCommand::LaunchWithin(NO_LIMIT)).await.ok()?;
    input.send(request).await;
    input.close().await;
    while let Some(Chunk::Stdout(bytes) | Chunk::Stderr(bytes)) = output.next().await {
        state.send_modify(|ProcessState { log, .. }| {
            log.extend(bytes);
            if log.len() > 2 * MAX_LOG_BYTES {
                log.drain(..log.len() - MAX_LOG_BYTES);
            }
        });
    }
    output.exit_code().await
}

/// Waits until `check` passes when it is run as `program` would be. It gives up at once if `process` has ended.
pub async fn until_healthy(
    (container, user, program): (&Container, User, &Program),
    check: &Healthcheck,
    process: Option<&Process>,
) -> Result<()> {
    let (program, began) = (Program { argv: check.argv.clone(), ..program.clone() }, Instant::now());
    let mut failures = 0;
    while !check.argv.is_empty() {
        let output = run_contained(container, user, &program, check.timeout).await?;
        if output.succeeded() {
            break;
        }
        process.map_or(Ok(()), Process::check_running)?;
        failures += 1;
        if failures >= check.retries && began.elapsed() >= check.patience() {
            let log = [process.map(Process::log).unwrap_or_default(), output.stdout].concat();
            return Err(Error::environment(format!("its health check keeps failing{}", quoted(&log))));
        }
        sleep(CHECK_INTERVAL.max(began.elapsed() / 10).min(check.interval)).await;
    }
    Ok(())
}
