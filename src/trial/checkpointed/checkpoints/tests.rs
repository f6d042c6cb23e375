use std::path::Path;

use tempfile::TempDir;

use super::*;
use crate::config::{Options, TrialConfig};
use crate::container::ContainerFactory;
use crate::environment::RunContext;
use crate::task;

type Answer = oneshot::Receiver<Result<Verdict, String>>;

/// A run whose checkpoints are scored by hand, so that no container starts.
struct Fixture {
    checkpoints: Checkpoints,
    recorder: Recorder,
    _dir: TempDir,
}

impl Fixture {
    fn new(max_evaluations: Option<u32>) -> Self {
        let task = Arc::new(task::load(&Path::new(env!("CARGO_MANIFEST_DIR")).join("examples/sidon-set")).unwrap());
        let options = Options { command: Some("true".into()), max_evaluations, ..Options::default() };
        let (config, dir) = (TrialConfig::new(task.clone(), &options).unwrap(), TempDir::new().unwrap());
        let recorder = Recorder::create(&config, dir.path(), RunContext::default().observer).unwrap();
        let checkpoints = Checkpoints::new(ScoringService::new(task, ContainerFactory::default(), None));
        Self { checkpoints, recorder, _dir: dir }
    }

    fn offer(&mut self, text: impl ToString, origin: Origin) {
        self.checkpoints.offer(&mut self.recorder, Ok(Version::of_file(text.to_string())), origin).unwrap();
    }

    fn request(&mut self, text: impl ToString) -> Answer {
        let (reply, answer) = oneshot::channel();
        self.checkpoints
            .request(
                &mut self.recorder,
                Ok(Version::of_file(text.to_string())),
                Reply { sender: reply, dropped: Vec::new() },
            )
            .unwrap();
        answer
    }

    /// Gives each queued checkpoint its own number as a score, and returns the order in which they came.
    fn score_all(&mut self) -> Vec<u32> {
        let order: Vec<u32> = std::iter::from_fn(|| self.checkpoints.take_next()).collect();
        for number in &order {
            let verdict = Verdict {
                combined_score: Some((*number).into()),
                valid: true,
                ..Verdict::invalid("", 0.1, Isolation::Sealed)
            };
            self.checkpoints.record(&mut self.recorder, *number, &Scoring::of(verdict, Vec::new())).unwrap();
        }
        order
    }
}

fn score(answer: &mut Answer) -> Option<f64> {
    answer.try_recv().unwrap().unwrap().valid_score()
}

#[test]
fn requests_go_first_and_only_the_newest_saves_are_scored() {
    let mut run = Fixture::new(None);
    (1..=10).for_each(|number| run.offer(number, Origin::Polled));
    let mut answers = [run.request(7), run.request(1)];
    assert!(run.checkpoints.is_awaited());
    assert_eq!(run.score_all(), [7, 1, 3, 4, 5, 6, 8, 9, 10]);
    assert_eq!(answers.each_mut().map(score), [Some(7.0), Some(1.0)]);
    assert!(run.recorder.state().checkpoints[&2].skipped && !run.checkpoints.is_awaited());
}

#[test]
fn the_same_bytes_are_stored_and_scored_once_and_a_blank_file_never() {
    let mut run = Fixture::new(None);
    for text in ["a", " \n", "a"] {
        run.offer(text, Origin::Polled);
    }
    assert_eq!(run.score_all(), [1]);
    run.offer("a", Origin::Last);
    assert_eq!(score(&mut run.request("a")), Some(1.0));
    assert!(run.checkpoints.is_idle());
    assert_eq!(run.recorder.state().checkpoints.len(), 1);
}

#[test]
fn under_a_cap_only_the_seed_the_requested_versions_and_the_last_are_scored() {
    let mut run = Fixture::new(Some(1));
    run.offer("seed", Origin::Seed);
    run.offer("saved", Origin::Polled);
    let mut answers = [run.request("seed"), run.request("asked"), run.request("asked")];
    assert!(run.request("one more").try_recv().unwrap().unwrap_err().contains("budget of 1 evaluation is spent"));
    run.offer("last", Origin::Last);
    assert_eq!(run.score_all(), [0, 2, 3]);
    assert_eq!(answers.each_mut().map(score), [Some(0.0), Some(2.0), Some(2.0)]);
}

#[test]
fn a_disqualified_version_stays_invalid_when_it_is_requested() {
    let mut run = Fixture::new(None);
    run.checkpoints.disqualify(&mut run.recorder, &Version::of_file("early"), Origin::Polled).unwrap();
    let verdict = run.request("early").try_recv().unwrap().unwrap();
    assert!(is_disqualification(run.recorder.state(), &verdict) && run.checkpoints.is_idle());
}

#[test]
fn a_full_queue_refuses_a_request_without_charging_for_it() {
    let mut run = Fixture::new(None);
    let _waiting: Vec<_> = (0..MAX_QUEUED_REQUESTS).map(|number| run.request(number)).collect();
    assert!(run.request("one more").try_recv().unwrap().is_err());
    assert_eq!(run.recorder.state().tally.evaluations as usize, MAX_QUEUED_REQUESTS);
}

#[test]
fn a_new_runner_queues_what_the_last_one_left_unscored() {
    let mut run = Fixture::new(None);
    run.offer("a", Origin::Polled);
    run.score_all();
    run.offer("b", Origin::Polled);
    run.checkpoints = Checkpoints::new(run.checkpoints.scorer.clone());
    run.checkpoints.queue_unscored(&run.recorder);
    run.offer("a", Origin::Last);
    assert_eq!(run.score_all(), [2]);
}
