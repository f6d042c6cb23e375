use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;

/// Applies a change to the part that has this name.
#[track_caller]
fn edit(text: &str, name: &str, change: Change) -> String {
    let document = Document::parse(text);
    let parts = document.parts("");
    let part = parts.iter().find(|part| part.path.join("/") == name);
    document.edited(&[&part.unwrap_or_else(|| panic!("no `{name}` in {parts:?}")).edit(change)])
}

#[test]
fn a_line_of_numbers_is_a_list_and_keeps_its_separator() {
    assert_eq!(edit("1 2 4\n", "", Change::Repeat(2)), "1 2 4 1 2 4\n");
    assert_eq!(edit("0.5,-2,3e2", "", Change::Scale(-2.0)), "-1.0,4,-600.0");
    assert_eq!(edit("tour: 3 1 2 0\r\n", "tour", Change::Head(2)), "tour: 3 1\r\n");
}

#[test]
fn a_table_keeps_its_header_and_its_count_follows_its_rows() {
    assert_eq!(edit("x1,y1\r\n1,2\r\n3,4\r\n", "", Change::Fill(f64::NAN)), "x1,y1\r\nNaN,NaN\r\nNaN,NaN\r\n");
    assert_eq!(edit("3\n1 2\n3 4\n5 6\n", "1", Change::Spread(2)), "2\n1 2\n5 6\n");
}

#[test]
fn a_stated_number_is_a_part_of_its_own() {
    assert_eq!(edit("7 8 9\nok time=0.25s n=3\n", "time", Change::Scale(0.5)), "7 8 9\nok time=0.125s n=3\n");
    assert_eq!(edit("41\n0 2 1 3\n", "", Change::Scale(1e3)), "41000\n0 2 1 3\n");
    let json = r#"{"name": "a 1", "points": [[0.5, 1.5]], "score": 2}"#;
    assert_eq!(
        edit(json, "score", Change::Fill(f64::INFINITY)),
        r#"{"name": "a 1", "points": [[0.5,1.5]], "score": Infinity}"#
    );
    assert_eq!(edit(json, "points", Change::Head(0)), r#"{"name": "a 1", "points": [], "score": 2}"#);
}

#[test]
fn the_rules_that_a_list_keeps_are_seen() {
    let rules = |text| {
        let part = Document::parse(text).parts("").remove(0);
        [part.is_permutation, part.is_distinct, part.is_normalised]
    };
    assert_eq!(rules("2 0 3 1 2"), [true, false, false]);
    assert_eq!(rules("1 2 4 8"), [false, true, false]);
    assert_eq!(rules("[0.25, 0.75]"), [false, false, true]);
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn any_text_can_be_edited(text in r#"[0-9ae é:=,.\[\]{}"\\\n\r-]{0,40}"#) {
        let document = Document::parse(&text);
        for part in document.parts("") {
            for change in [Change::Fill(f64::NAN), Change::Spread(3), Change::Head(0), Change::AllLast] {
                prop_assert!(document.edited(&[&part.edit(change)]).len() < 2000);
            }
        }
    }
}
