//! Records the hints that the user has left, and notices when one has waited too long for the agent.

use std::time::Duration;

use tokio::time::Instant;

use super::recorder::Recorder;
use crate::domain::{EventKind, Flag, Step};
use crate::environment::RunContext;
use crate::record::hints;

/// An agent that neither evaluates nor stops for this long is interrupted, so that it gets its hint.
const LONGEST_WAIT: Duration = Duration::from_secs(60);

/// Records each hint that is new in the trial's directory, or in its team's.
pub fn record_new(recorder: &mut Recorder, context: &RunContext) {
    let dirs = [Some(recorder.journal.dir().to_owned()), context.team.as_ref().map(|team| team.dir.clone())];
    for dir in dirs.into_iter().flatten() {
        for (name, text) in hints::read_new(&dir, |name| recorder.state().search.hint_names.contains(name)) {
            let turn = recorder.state().tally.shown_turns;
            recorder.flag(Flag::Hinted, "the user gave the agent a hint");
            recorder.emit(EventKind::Step { turn, step: Step::Hint { text: text.clone() } });
            recorder.emit(EventKind::Hinted { name, text });
        }
    }
}

/// Holds the time since which a hint has been waiting.
#[derive(Default)]
pub struct HintTimer(Option<Instant>);

impl HintTimer {
    pub fn is_overdue(&mut self, has_pending_hint: bool) -> bool {
        self.0 = has_pending_hint.then(|| self.0.unwrap_or_else(Instant::now));
        self.0.is_some_and(|since| since.elapsed() >= LONGEST_WAIT)
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::advance;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_hint_is_overdue_after_a_minute_unless_it_was_delivered_meanwhile() {
        let mut timer = HintTimer::default();
        for (is_pending, is_overdue) in [(true, false), (false, false), (true, false), (true, true)] {
            assert_eq!(timer.is_overdue(is_pending), is_overdue);
            advance(LONGEST_WAIT).await;
        }
    }
}
