//! Checks of honest, tampered and incomplete copies of a stored run. None of them reaches an engine.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use super::claims::{claims, compare};
use super::records::{self, Record};
use super::share::{Assignment, SharedFindings};
use super::tasks::TaskFinder;
use super::{Finding, VerifyOptions, VerifyOutcome, verify};
use crate::container::Data;
use crate::domain::{Error, Isolation, Settings, Task, TaskKeys, Verdict};
use crate::environment::RunContext;
use crate::record::{State, name};
use crate::task;

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/format-1");

/// A copy of a run in `run/` and of its task in `number/`. The seed scored 1, checkpoint 1 was invalid, and checkpoint
/// 2 scored 7 and was confirmed.
struct Stored(tempfile::TempDir);

impl Stored {
    fn new() -> Self {
        let stored = Self(tempfile::tempdir().unwrap());
        stored.copy("run", "run");
        stored.copy("number", "number");
        stored
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn copy(&self, fixture: &str, name: &str) {
        let source = Path::new(FIXTURES).join(fixture);
        for entry in walkdir::WalkDir::new(&source).into_iter().map(Result::unwrap) {
            let target = self.path(name).join(entry.path().strip_prefix(&source).unwrap());
            if entry.file_type().is_dir() {
                fs::create_dir_all(target).unwrap();
            } else {
                fs::copy(entry.path(), target).unwrap();
            }
        }
    }

    #[track_caller]
    fn edit(&self, name: &str, old: &str, new: &str) {
        let text = fs::read_to_string(self.path(name)).unwrap();
        assert!(text.contains(old), "no `{old}` in {name}");
        fs::write(self.path(name), text.replace(old, new)).unwrap();
    }

    fn remove_event(&self, kind: &str) {
        let log = fs::read_to_string(self.path("run/events.jsonl")).unwrap();
        let kept = log.split_inclusive('\n').filter(|line| !line.contains(&format!(r#""event":"{kind}""#)));
        fs::write(self.path("run/events.jsonl"), kept.collect::<String>()).unwrap();
    }

    fn record(&self) -> Record {
        records::read(&[self.path("run")]).unwrap().runs.remove(0)
    }

    fn task(&self) -> Task {
        task::load_with(&self.path("number"), &TaskKeys::new()).unwrap()
    }

    /// Verifies a run that is expected to be decided before any scoring.
    async fn verify(&self, task: Option<&str>) -> Finding {
        let options = VerifyOptions { task: Vec::from_iter(task.map(|name| self.path(name))), ..Default::default() };
        let context = RunContext::default();
        let mut findings = verify(&[self.path("run")], &options, None, &context, |_| {}).await.unwrap();
        assert!(!context.engine.initialized() && findings.len() == 1, "{findings:?}");
        findings.remove(0)
    }
}

#[track_caller]
fn assert_finding(finding: &Finding, outcome: VerifyOutcome, exit_code: u8, phrase: &str) {
    assert_eq!((finding.outcome, finding.exit_code), (outcome, exit_code), "{finding:?}");
    assert!(finding.reasons.iter().any(|reason| reason.contains(phrase)), "no `{phrase}` in {finding:?}");
}

#[track_caller]
fn assert_fails(finding: &Finding, phrase: &str) {
    assert_finding(finding, VerifyOutcome::Fails, 1, phrase);
}

#[test]
fn the_files_of_an_honest_run_hold_whatever_its_debug_log_says() {
    let stored = Stored::new();
    fs::write(stored.path("run").join(name::DEBUG_LOG), "final_score: 99\n").unwrap();
    let finding = stored.record().finding;
    assert_eq!((finding.outcome, finding.final_score, finding.reasons), (VerifyOutcome::Holds, Some(7.0), vec![]));
}

#[tokio::test]
async fn each_edited_file_fails_with_its_own_reason() {
    for (file, old, new, reason) in [
        (
            "run_summary.json",
            r#""final_score": 7.0"#,
            r#""final_score": 8.0"#,
            "final_score 8.0, but the events give 7",
        ),
        ("best.txt", "7", "8", "best.txt is not the best checkpoint"),
        ("checkpoints/0001/solution.txt", "x", "9", "the solution of checkpoint 1"),
        ("checkpoints/0002/verdict.json", "7.0", "8.0", "checkpoints/0002/verdict.json is not the verdict"),
        ("confirmation/verdict.json", "7.0", "8.0", "confirmation/verdict.json is not the verdict"),
        ("events.jsonl", r#""final_score":7.0"#, r#""final_score":8.0"#, "does not follow from its verdicts"),
        ("events.jsonl", r#""flag":"scripted""#, r#""flag":"local""#, "lacks the flag scripted"),
        ("events.jsonl", r#""suffix":".txt""#, r#""suffix":"/../../x""#, "suffix"),
        ("events.jsonl", r#""event":"request"}"#, "", "events.jsonl:8"),
        ("events.jsonl", r#""format_version":1"#, r#""format_version":99"#, "has format 99"),
    ] {
        let stored = Stored::new();
        stored.edit(&format!("run/{file}"), old, new);
        assert_fails(&stored.verify(Some("number")).await, reason);
    }
}

#[tokio::test]
async fn each_missing_or_linked_file_fails_with_its_own_reason() {
    for (file, reason) in [
        ("events.jsonl", "cannot open a run"),
        ("run_summary.json", "run_summary.json cannot be read"),
        ("best.txt", "best.txt is not the best checkpoint"),
        ("checkpoints/0000/solution.txt", "the solution of checkpoint 0"),
        ("confirmation/verdict.json", "confirmation/verdict.json cannot be read"),
    ] {
        let stored = Stored::new();
        let (inside, outside) = (stored.path("run").join(file), stored.path("outside"));
        fs::rename(&inside, &outside).unwrap();
        assert_fails(&stored.verify(Some("number")).await, reason);
        symlink(outside, inside).unwrap();
        assert_fails(&stored.verify(Some("number")).await, if file == "best.txt" { reason } else { "is a link" });
    }
}

#[tokio::test]
async fn a_run_without_its_confirmation_fails() {
    let stored = Stored::new();
    stored.remove_event("confirmed");
    assert_fails(&stored.verify(Some("number")).await, "checkpoint 2 was never confirmed");
}

#[tokio::test]
async fn a_run_without_an_end_is_unfinished_unless_its_summary_claims_a_result() {
    let stored = Stored::new();
    stored.remove_event("ended");
    assert_fails(&stored.verify(Some("number")).await, r#"has status "completed""#);
    stored.edit("run/run_summary.json", "completed", "running");
    assert_finding(&stored.verify(Some("number")).await, VerifyOutcome::Unfinished, 0, "it is interrupted");
}

#[tokio::test]
async fn a_changed_task_fails_and_a_missing_one_leaves_the_run_unchecked() {
    let stored = Stored::new();
    stored.edit("number/evaluator.py", "float(", "2 * float(");
    assert_fails(&stored.verify(Some("number")).await, "is not the one that it was scored with");
    stored.edit("run/events.jsonl", "/tmp/format-1/number", stored.path("gone").to_str().unwrap());
    assert_finding(&stored.verify(None).await, VerifyOutcome::Unchecked, 2, "there is no task at");
}

#[tokio::test]
async fn a_run_that_misstates_its_task_consistently_still_fails() {
    let stored = Stored::new();
    stored.edit("run/events.jsonl", r#""reference_score":11.0"#, r#""reference_score":7.0"#);
    stored.edit("run/run_summary.json", r#""reference_score": 11.0"#, r#""reference_score": 7.0"#);
    assert_eq!(stored.record().finding.outcome, VerifyOutcome::Holds);
    assert_fails(&stored.verify(Some("number")).await, "what it says of its task");
}

#[test]
fn keys_that_choose_what_runs_need_the_users_flag() {
    let stored = Stored::new();
    let find = |keys: serde_json::Value, allow_keys| {
        let options = VerifyOptions { task: vec![stored.path("number")], allow_keys, ..Default::default() };
        let mut state = stored.record().state;
        state.start.task.keys = keys.as_object().unwrap().clone();
        TaskFinder::new(&options).unwrap().find(&state, true).map(|task| task.is_some())
    };
    let active = serde_json::json!({"environment": {"env": {"A": "b"}, "cpus": 1}});
    assert_eq!(find(serde_json::json!({"failure_score": -1, "environment": {"cpus": 1}}), false), Ok(true));
    assert!(find(active.clone(), false).unwrap_err().cause().ends_with(r#": environment.env={"A":"b"}"#));
    assert_eq!(find(active, true), Ok(true));
}

#[test]
fn shards_take_each_run_once() {
    let stored = Stored::new();
    for name in ["all/a", "all/b", "all/c"] {
        stored.copy("run", name);
    }
    let shard = |shard: &str| {
        let mut records = records::read(&[stored.path("all")]).unwrap();
        records.keep_shard(shard.parse().ok());
        records.runs.into_iter().map(|record| record.dir).collect::<Vec<_>>()
    };
    assert_eq!(shard("1/2"), [stored.path("all/a"), stored.path("all/c")]);
    assert_eq!(shard("2/2"), [stored.path("all/b")]);
}

#[test]
fn the_final_score_and_the_seed_are_claimed_on_the_data_that_gave_them() {
    let stored = Stored::new();
    let claimed = |change: fn(&mut State, &mut Task)| {
        let (mut state, mut task) = (stored.record().state, stored.task());
        change(&mut state, &mut task);
        let claims = claims(&state, &task).into_iter();
        claims.map(|claim| (claim.checkpoint, matches!(claim.data, Data::All), claim.is_final)).collect::<Vec<_>>()
    };
    // Each is the checkpoint, whether the private data is used, and whether it gave the final score.
    assert_eq!(claimed(|_, _| {}), [(2, true, true), (0, false, false)]);
    assert_eq!(claimed(|_, task| task.scorer.timed = true), [(2, true, true)]);
    let unconfirmed = claimed(|state, _| {
        state.start.settings.confirm = false;
        state.confirmations.clear();
    });
    assert_eq!(unconfirmed, [(2, false, true), (0, false, false)]);
    let submission_with_no_confirmation = claimed(|state, _| {
        state.start.settings.agent = Settings::SUBMISSION.into();
        state.confirmations.clear();
    });
    assert_eq!(submission_with_no_confirmation, [(1, true, false), (0, true, false)]);
}

#[test]
fn a_fresh_verdict_must_have_the_recorded_score_validity_and_isolation() {
    use Isolation::{Sealed, Shared};
    let verdict = |(score, isolation): (Option<f64>, Isolation)| Verdict {
        combined_score: score,
        valid: score.is_some(),
        ..Verdict::invalid("", 0.0, isolation)
    };
    for (recorded, fresh, reason) in [
        ((Some(100.0), Sealed), (Some(96.0), Sealed), None),
        ((Some(-100.0), Sealed), (Some(-104.0), Sealed), None),
        ((Some(0.0), Shared), (Some(0.0), Sealed), None),
        ((None, Sealed), (None, Shared), None),
        ((Some(100.0), Sealed), (Some(94.0), Sealed), Some("it is recorded as 100, and is 94 in a fresh container")),
        ((Some(94.0), Sealed), (Some(100.0), Sealed), Some("it is recorded as 94, and is 100 in a fresh container")),
        ((Some(0.0), Sealed), (None, Sealed), Some("it is recorded as 0, and is invalid in a fresh container")),
        ((None, Sealed), (Some(0.0), Sealed), Some("it is recorded as invalid, and is 0 in a fresh container")),
        ((Some(1.0), Sealed), (Some(1.0), Shared), Some("it is recorded as `sealed`, but runs as `shared`")),
    ] {
        let mut finding = Finding::new(Path::new("run"));
        compare("it", &verdict(recorded), &verdict(fresh), 0.05, &mut finding);
        assert_eq!((finding.fails(), finding.reasons.first().map(String::as_str)), (reason.is_some(), reason));
    }
}

#[test]
fn an_unchecked_record_has_its_errors_exit_code_but_never_hides_a_failure() {
    for (error, exit_code) in [(Error::usage("why"), 2), (Error::environment("why"), 3), (Error::scorer("why"), 5)] {
        let mut finding = Finding::new(Path::new("run"));
        finding.leave_unchecked(&error);
        assert_finding(&finding, VerifyOutcome::Unchecked, exit_code, "why");
        finding.fail("edited".into());
        finding.leave_unchecked(&error);
        finding.conclude(VerifyOutcome::Unfinished, "it is running".into());
        assert_fails(&finding, "edited");
    }
}

#[test]
fn verifiers_share_a_failure_but_not_an_unchecked_record_nor_one_that_has_changed() {
    let stored = Stored::new();
    let [first, second] = [(); 2].map(|()| SharedFindings::join(&stored.path("share"), &[stored.path("run")]).unwrap());
    let key = SharedFindings::key(&stored.record(), "task").unwrap();
    let score = |verifier: &SharedFindings, conclude: fn(&mut Finding)| {
        let mut finding = stored.record().finding;
        let Assignment::Ours(leased) = verifier.assign(&key, &mut finding).unwrap() else { panic!("it is not ours") };
        assert!(matches!(second.assign(&key, &mut finding), Ok(Assignment::Theirs)));
        conclude(&mut finding);
        leased.publish(&mut finding).unwrap();
    };
    score(&first, |finding| finding.leave_unchecked(&Error::environment("no engine")));
    score(&first, |finding| finding.fail("another score".into()));
    let mut adopted = stored.record().finding;
    assert!(matches!(second.assign(&key, &mut adopted), Ok(Assignment::Done)));
    assert_fails(&adopted, "another score");

    assert_ne!(SharedFindings::key(&stored.record(), "another task").unwrap(), key);
    stored.remove_event("request");
    assert_ne!(SharedFindings::key(&stored.record(), "task").unwrap(), key);
}
