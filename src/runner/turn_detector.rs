//! Finds where responses begin in a stream that does not mark them, with the gateway's count as the bound.

use crate::domain::Step;

/// This long after a response, whatever it had to show has arrived.
const SECONDS_TO_SHOW: f64 = 2.0;

#[derive(Default)]
pub struct TurnDetector {
    requests: u64,
    /// The turn that the newest request is for. No later turn can be shown.
    asked_turn: u32,
    /// The gateway's count of turns, and the time at which it was reached.
    counted: (u32, f64),
    is_speaking: bool,
}

impl TurnDetector {
    /// Takes the gateway's counts after each of its events. Returns the turn that must have begun by now, even with no
    /// step.
    pub fn follow(&mut self, requests: u64, turns: u32, now: f64) -> u32 {
        if requests > std::mem::replace(&mut self.requests, requests) {
            self.asked_turn = turns + 1;
        }
        if turns > self.counted.0 {
            self.counted = (turns, now);
        }
        if now - self.counted.1 >= SECONDS_TO_SHOW { turns } else { 0 }
    }

    /// Whether `step` begins a turn. The stream may lag, and one call may run many commands, so neither the stream nor
    /// the gateway can tell alone.
    pub fn begins_turn(&mut self, step: &Step, shown_turn: u32) -> bool {
        let was_speaking =
            std::mem::replace(&mut self.is_speaking, matches!(step, Step::Text { .. } | Step::Thinking { .. }));
        !was_speaking && !matches!(step, Step::ToolResult { .. }) && shown_turn < self.asked_turn
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_response_with_many_commands_is_one_turn_and_one_with_none_is_caught_up() {
        let call = Step::ToolCall { id: String::new(), name: String::new(), input: ().into() };
        let mut detector = TurnDetector::default();
        detector.follow(1, 0, 0.0);
        assert!(detector.begins_turn(&call, 0));
        detector.follow(1, 1, 0.0);
        assert!(!detector.begins_turn(&call, 1));
        detector.follow(2, 1, 1.0);
        assert_eq!([1.0, 3.0].map(|now| detector.follow(2, 2, now)), [0, 2]);
    }
}
