//! Applying the optimizer's edits to a skill: all of them, or none.

use crate::domain::{Skill, text};
use crate::record::tuning::Edit;

/// Applies the edits in order, each to the result of those before it. An error tells the optimizer what to fix.
pub fn apply(skill: &Skill, edits: &[Edit]) -> Result<Skill, String> {
    let mut text = skill.text().to_owned();
    for (number, edit) in (1..).zip(edits) {
        apply_one(&mut text, edit).map_err(|why| format!("edit {number} {why}"))?;
    }
    // Line endings are normalised as they are when a skill is read from a file, so that its hash stays the same.
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    Skill::new(&text).map_err(|why| format!("the edited skill {why}"))
}

fn apply_one(text: &mut String, edit: &Edit) -> Result<(), String> {
    match edit {
        Edit::Add { text: new, after } => {
            if !text.is_empty() && !text.ends_with('\n') {
                text.push('\n');
            }
            let end =
                after.as_deref().map(|after| find_once(text, after)).transpose()?.map_or(text.len(), |found| found.end);
            let rest_of_line = text[end..].find('\n').filter(|_| !text[..end].ends_with('\n'));
            let place = rest_of_line.map_or(end, |rest| end + rest + 1);
            text.insert_str(place, &format!("{}\n", new.trim_end_matches('\n')));
        }
        Edit::Replace { old, new } => text.replace_range(find_once(text, old)?, new),
        Edit::Delete { old } => {
            let mut found = find_once(text, old)?;
            let begins_line = found.start == 0 || text[..found.start].ends_with('\n');
            found.end += usize::from(begins_line && !old.ends_with('\n') && text[found.end..].starts_with('\n'));
            text.replace_range(found, "");
        }
    }
    Ok(())
}

/// Returns where `passage` is in `text`, and fails unless it is there exactly once.
fn find_once(text: &str, passage: &str) -> Result<std::ops::Range<usize>, String> {
    let quoted = || text::one_line(passage, 80);
    match text.find(passage) {
        None => Err(format!("quotes `{}`, which is not in the skill", quoted())),
        start if start != text.rfind(passage) => {
            Err(format!("quotes `{}`, which is in the skill more than once", quoted()))
        }
        Some(start) => Ok(start..start + passage.len()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn edited(skill: &str, edits: Value) -> Result<String, String> {
        let edits: Vec<Edit> = serde_json::from_value(edits).unwrap();
        apply(&Skill::new(skill).unwrap(), &edits).map(|skill| skill.text().to_owned())
    }

    #[test]
    fn edits_keep_lines_whole_and_see_each_other() {
        for (skill, edits, expected) in [
            ("", json!([{"op": "add", "text": "a"}]), "a\n"),
            ("a", json!([{"op": "add", "text": "b\r\nc\n"}]), "a\nb\nc\n"),
            ("é one\ntwo\n", json!([{"op": "add", "text": "x", "after": "é"}]), "é one\nx\ntwo\n"),
            ("one\ntwo\n", json!([{"op": "add", "text": "x", "after": "one\n"}]), "one\nx\ntwo\n"),
            ("one\ntwo\n", json!([{"op": "delete", "old": "one"}]), "two\n"),
            ("one more\ntwo\n", json!([{"op": "delete", "old": " more"}]), "one\ntwo\n"),
            ("a\n", json!([{"op": "add", "text": "b"}, {"op": "replace", "old": "a\nb", "new": "c"}]), "c\n"),
        ] {
            assert_eq!(edited(skill, edits).as_deref(), Ok(expected));
        }
    }

    #[test]
    fn an_edit_that_is_in_doubt_or_too_large_is_refused() {
        for (edit, complaint) in [
            (json!({"op": "delete", "old": "b"}), "edit 2 quotes `b`, which is not in"),
            (json!({"op": "replace", "old": "aa", "new": "b"}), "more than once"),
            (json!({"op": "add", "text": "b", "after": "a"}), "more than once"),
            (json!({"op": "add", "text": "b".repeat(Skill::MAX_BYTES)}), "larger than the limit"),
            (json!({"op": "add", "text": "\u{0}"}), "NUL"),
        ] {
            let error = edited("aaa\n", json!([{"op": "add", "text": "z"}, edit])).unwrap_err();
            assert!(error.contains(complaint), "{error}");
        }
    }
}
