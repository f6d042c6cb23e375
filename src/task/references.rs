//! Reads a file of reference scores.

use std::collections::BTreeMap;
use std::path::Path;

use super::yaml::Document;
use crate::domain::{Error, Reference, References, Result, text};

/// Reads a YAML map from tasks' names to their reference scores. An error names the line.
pub fn read(path: &Path) -> Result<References> {
    let document = Document::read(path)?;
    // Each value is read as text, so that the error for one that is no number can quote it.
    let written: BTreeMap<String, Option<String>> = document.parse().map_err(|error| match error.mend() {
        Some(_) => error,
        None => error.with_mend("write a line like `circle_packing: 2.635` for each task"),
    })?;
    let (mut references, mut faults) = (BTreeMap::new(), Vec::new());
    for (name, value) in written {
        let (origin, value) = (document.place_of(&name), value.unwrap_or_default());
        match value.trim().parse::<f64>().ok().filter(|score| score.is_finite()) {
            Some(score) => drop(references.insert(name, Reference { score, origin })),
            None => {
                let [name, value] = [name, value].map(|words| text::one_line(&words, 200));
                let cause = if value.is_empty() {
                    "the number is missing".into()
                } else {
                    format!("`{value}` is not a finite number")
                };
                let error = Error::usage(format!("{origin}: {name}: {cause}"));
                faults.push(error.with_mend("write it like 2.635 or -1e-3, with a point and nothing else"));
            }
        }
    }
    faults.into_iter().reduce(Error::and).map_or(Ok(References(references)), Err)
}
