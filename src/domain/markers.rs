//! Recognises the files that sandbox writes by their first bytes, since a user's file may have the same name.

use std::collections::BTreeSet;
use std::fmt;

use serde::Deserializer;
use serde::de::{IgnoredAny, MapAccess, Visitor};

/// How much of a file's start the recognisers need.
pub const HEAD_BYTES: u64 = 16 << 10;

/// Whether `head` starts a run's `events.jsonl`. A log that is torn within its first few keys is not recognised.
pub fn is_run_log(head: &[u8]) -> bool {
    has_keys(head, &["agent_seconds", "event", "format_version"])
}

/// Whether `head` starts a run's `run_summary.json`.
pub fn is_run_summary(head: &[u8]) -> bool {
    has_keys(head, &["format_version", "status", "stop_reason", "baseline_score"])
}

/// Whether `head` starts a sweep's `sweep.json`.
pub fn is_sweep_record(head: &[u8]) -> bool {
    has_keys(head, &["format_version", "repeats", "tasks"])
}

/// Whether `head` starts a tuning's `tune.json`.
pub fn is_tuning_record(head: &[u8]) -> bool {
    has_keys(head, &["format_version", "status", "baseline_score", "best_round"])
}

/// Whether `head` starts a finding in the folder of `verify --share`.
pub fn is_shared_finding(head: &[u8]) -> bool {
    has_keys(head, &["reasons", "notes", "new_score", "tolerance"])
}

/// Whether `head` starts the file by which a worker or a verifier shows that it is alive.
pub fn is_worker_record(head: &[u8]) -> bool {
    has_keys(head, &["machine", "lease"])
}

/// Whether `head` starts a page that `sandbox report` wrote.
pub fn is_report(head: &[u8]) -> bool {
    const START: &str = concat!(
        r#"<!DOCTYPE html><html lang="en"><head><meta charset="utf-8">"#,
        r#"<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'sha256-"#,
    );
    head.starts_with(START.as_bytes())
}

/// Whether `head` starts a JSON object that has all of `keys`. The object may be cut off after them.
fn has_keys(head: &[u8], keys: &[&str]) -> bool {
    struct Keys<'a>(&'a mut BTreeSet<String>);

    impl<'de> Visitor<'de> for Keys<'_> {
        type Value = ();

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("an object")
        }

        fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
            while let Some(key) = map.next_key()? {
                self.0.insert(key);
                map.next_value::<IgnoredAny>()?;
            }
            Ok(())
        }
    }

    let mut found = BTreeSet::new();
    // The parser fails where the head ends, and the keys before that still count.
    let _ = serde_json::Deserializer::from_slice(head).deserialize_map(Keys(&mut found));
    keys.iter().all(|key| found.contains(*key))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stored_records_are_told_from_each_other_and_from_a_users_files() {
        let files: [&[u8]; 6] = [
            &include_bytes!("../../tests/format-1/run/events.jsonl")[..200],
            include_bytes!("../../tests/format-1/run/run_summary.json"),
            include_bytes!("../../tests/format-1/sweep/sweep.json"),
            br#"{"time":"2020-01-01T00:00:00Z","event":"started"}"#,
            br#"{"repeats": 3, "tasks": {"format_version": 1}}"#,
            b"",
        ];
        for (own, recognises) in [is_run_log, is_run_summary, is_sweep_record].into_iter().enumerate() {
            for (index, file) in files.iter().enumerate() {
                assert_eq!(recognises(file), index == own, "{own} {index}");
            }
        }
    }
}
