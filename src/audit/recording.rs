//! What the seed did in one scoring. A container wrote it, so it only ever guides the choice of probes.

use std::collections::HashSet;

use serde::Deserialize;

use super::probe::{AnswerSource, Change, Columns, Edit};

/// A number or a list within a result, or within the arguments.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Part {
    /// The function, or the file, that gives the result.
    pub entry: String,
    /// The names or positions of the fields that lead to it.
    pub path: Vec<String>,
    /// Its value, if it is one finite number.
    pub number: Option<f64>,
    /// Its number of items, if it is a list.
    pub length: Option<usize>,
    /// The length of each item, if those are equally long rows of numbers.
    pub width: usize,
    pub has_numbers: bool,
    pub is_whole: bool,
    pub is_zero: bool,
    /// Whether its items are whole numbers or names, and all differ.
    pub is_distinct: bool,
    /// Whether it holds each number from 0 or 1 up to its length once.
    pub is_permutation: bool,
    /// Whether its numbers, or their squares, add up to 1.
    pub is_normalised: bool,
    /// Whether its length is an argument, or the length of one.
    pub follows_input: bool,
    /// Whether its length differs between calls.
    #[serde(skip)]
    pub length_varies: bool,
}

impl Part {
    pub fn edit(&self, change: Change) -> Edit {
        Edit { entry: self.entry.clone(), path: self.path.clone(), columns: Columns::All, change }
    }

    /// Names it, as in "`solve`[tour]".
    pub fn name(&self) -> String {
        let path: String = self.path.iter().map(|field| format!("[{field}]")).collect();
        format!("`{}{path}`", self.entry)
    }

    /// Keeps only what also holds of the same part in another call.
    fn merge(&mut self, other: &Self) {
        self.length_varies |= self.length.is_some() && other.length != self.length;
        self.length = self.length.max(other.length);
        self.width = if self.width == other.width { self.width } else { 0 };
        self.has_numbers |= other.has_numbers;
        self.is_whole &= other.is_whole;
        self.is_zero &= other.is_zero;
        self.is_distinct &= other.is_distinct;
        self.is_permutation &= other.is_permutation;
        self.is_normalised &= other.is_normalised;
        self.follows_input &= other.follows_input;
    }
}

/// One call of a function, one run of a program, or one file of data.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct Call {
    /// The solution's file that answered. It is empty for a solution of one file.
    pub file: String,
    pub entry: String,
    /// A hash of the arguments, if they have one.
    pub key: Option<String>,
    /// A hash of the result.
    pub answer: String,
    pub seconds: f64,
    pub parts: Vec<Part>,
    /// The parts of the arguments that can be changed in place.
    pub arguments: Vec<Part>,
    pub answers: Vec<AnswerSource>,
    /// The result, for a probe to replay. The host never opens it.
    pub pickle: Option<String>,
    /// The process that answered.
    #[serde(skip)]
    pub process: String,
}

#[derive(Default)]
pub struct Recording {
    pub calls: Vec<Call>,
}

impl Recording {
    /// The most parts that are told apart.
    const MAX_PARTS: usize = 64;

    pub fn parts(&self) -> Vec<Part> {
        merged(self.calls.iter().flat_map(|call| &call.parts))
    }

    pub fn arguments(&self) -> Vec<Part> {
        merged(self.calls.iter().flat_map(|call| &call.arguments))
    }

    /// Whether one entry gave different answers for different inputs.
    pub fn has_varied_answers(&self) -> bool {
        self.calls.iter().any(|call| {
            let first = self.calls.iter().find(|first| first.entry == call.entry).unwrap_or(call);
            first.answer != call.answer && (first.key != call.key || call.key.is_none())
        })
    }

    /// Whether an input came twice, and if so whether only ever to different processes.
    pub fn repeated_input(&self) -> Option<bool> {
        let keyed = || self.calls.iter().filter(|call| call.key.is_some());
        let inputs = keyed().map(|call| &call.key).collect::<HashSet<_>>().len();
        let by_process = keyed().map(|call| (&call.key, &call.process)).collect::<HashSet<_>>().len();
        (inputs < keyed().count()).then_some(by_process == keyed().count())
    }

    pub fn seconds(&self) -> f64 {
        self.calls.iter().map(|call| call.seconds).sum()
    }
}

fn merged<'a>(all: impl Iterator<Item = &'a Part>) -> Vec<Part> {
    let mut parts = Vec::<Part>::new();
    for part in all {
        match parts.iter().position(|known| known.entry == part.entry && known.path == part.path) {
            Some(at) => parts[at].merge(part),
            None if parts.len() < Recording::MAX_PARTS => parts.push(part.clone()),
            None => {}
        }
    }
    parts
}
