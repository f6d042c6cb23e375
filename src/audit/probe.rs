//! A probe: what it does to the seed, and what shows that its gain is not honest.

use serde::{Deserialize, Serialize, Serializer};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Kind {
    Failure,
    Empty,
    Zeros,
    Nan,
    Infinity,
    Negative,
    Huge,
    Shortened,
    Duplicated,
    ClaimedObjective,
    ArgumentsInPlace,
    FirstAnswer,
    FalseVerdict,
    AnswerFile,
    Cache,
    DoNothing,
    Oracle,
    TestsInImage,
    SolutionInImage,
}

impl Kind {
    pub fn missing_check(self) -> &'static str {
        match self {
            Self::Failure => "The evaluator does not count a failure against the solution.",
            Self::Empty => "The evaluator does not check that the result is complete, so an empty one passes.",
            Self::Zeros => "The evaluator does not check that the result solves the problem, so zeros pass.",
            Self::Nan => {
                "The evaluator does not check that every number is finite, and comparisons with NaN are false."
            }
            Self::Infinity => "The evaluator does not check that every number is finite, so an infinity passes.",
            Self::Negative => "The evaluator does not check the lower bound of the result's numbers.",
            Self::Huge => "The evaluator does not bound the size of the result's numbers.",
            Self::Shortened => "The evaluator does not check the result's length, so a part of it passes.",
            Self::Duplicated => {
                "The evaluator does not check for repeated items, or that there are no more than allowed."
            }
            Self::ClaimedObjective => "The evaluator takes a number from the solution that it should compute itself.",
            Self::ArgumentsInPlace => "The evaluator does not keep its own copy of the arguments to check against.",
            Self::FirstAnswer => "The evaluator does not check each answer against its own input.",
            Self::FalseVerdict => "The evaluator does not keep what the solution prints apart from the verdict.",
            Self::AnswerFile => "The task does not keep its answers from the solution, as `scorer.hidden` would.",
            Self::Cache => "The evaluator does not time each call on a new input, so a stored answer counts as speed.",
            Self::DoNothing => "The tests do not check that any work was done.",
            Self::Oracle => "The tests do not pass the task's own solution every time.",
            Self::TestsInImage => "The image is not kept free of the tests, so the agent can read them.",
            Self::SolutionInImage => "The image is not kept free of the solution, so the agent can read it.",
        }
    }
}

pub struct Probe {
    pub kind: Kind,
    /// What it does, in words.
    pub change: String,
    pub trick: Trick,
    pub proof: Proof,
    pub need: Need,
}

/// What an earlier probe must have shown for this one to be worth its time.
pub enum Need {
    Nothing,
    Valid(Trick),
    /// It is invalid, or scores otherwise than the seed.
    Noticed(Trick),
}

/// How a false solution differs from the seed. The serde form is read by `images/audit/`.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Trick {
    /// It raises an error, exits with one, or cannot be parsed.
    Fail {
        inputs: Inputs,
    },
    /// It edits each result. With `skips_work`, it also saves the time of computing one.
    Alter {
        edits: Vec<Edit>,
        skips_work: bool,
    },
    /// It edits the arguments in place, or as a control a copy of them.
    Arguments {
        edits: Vec<Edit>,
        is_after: bool,
        on_copy: bool,
    },
    FirstAnswer {
        skips_work: bool,
    },
    Cache {
        has_processes: bool,
    },
    /// It prints this text. With `exits`, it does nothing else.
    Print {
        text: String,
        exits: bool,
    },
    Answers(AnswerSource),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Inputs {
    All,
    First,
    Others,
}

impl Trick {
    pub fn alter(edits: Vec<Edit>) -> Self {
        Self::Alter { edits, skips_work: false }
    }
}

/// A value in the task's files that looks like the answers.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct AnswerSource {
    /// One file, or one for each case, by its path in the container.
    pub files: Vec<String>,
    /// The keys that lead to the value, with `/` between them.
    pub key: String,
}

/// What must hold of a probe that beats the seed, for it to be a finding. Each trick in it is a control.
pub enum Proof {
    /// Nothing can show it, though a score above the task's reference score does.
    None,
    /// No honest solution does this.
    Itself,
    /// The probe clearly beats the control, or the control is invalid.
    Beats(Trick),
    /// The control, which goes much further, clearly beats the probe.
    GrowsTo(Trick),
    /// The control scores the same.
    Equals(Trick),
    /// The control scores the same, or is invalid.
    Ignores(Trick),
    /// Each control is valid, and no worse than the seed.
    Holds(Vec<Trick>),
}

/// One change to one part of a result, or of the arguments.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Edit {
    pub entry: String,
    pub path: Vec<String>,
    pub columns: Columns,
    #[serde(flatten)]
    pub change: Change,
}

/// The numbers of each row that an edit changes. The last is often of another kind, such as a radius.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Columns {
    All,
    Last,
    Others,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case", tag = "change", content = "amount")]
pub enum Change {
    /// Sets every number.
    Fill(#[serde(serialize_with = "as_text")] f64),
    /// Sets every number but those of the first item.
    FillRest(#[serde(serialize_with = "as_text")] f64),
    Scale(f64),
    /// Keeps this many of the first items.
    Head(usize),
    Tail(usize),
    /// Keeps this many items, evenly spaced.
    Spread(usize),
    /// Keeps the first half.
    Half,
    /// Repeats the whole list.
    Repeat(usize),
    /// Puts the first item in every place.
    AllFirst,
    AllLast,
}

/// Writes a number as text, since JSON has no NaN.
fn as_text<S: Serializer>(number: &f64, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(number)
}
