//! The keys of `task.yaml`, into which most other formats are converted too. The doc comments are the descriptions in
//! its JSON Schema.

use std::collections::BTreeMap;
use std::fmt;

use schemars::JsonSchema;
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{Error, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

use crate::domain::{Direction, IsolationChoice, Network};

/// An optimisation task. Every path starts from this file's folder and stays within it.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Manifest {
    /// The task's name in results. Default: the folder's name.
    pub name: Option<String>,
    /// What the agent is asked to do.
    pub description: Option<String>,
    /// A file that holds the description.
    pub description_file: Option<String>,
    /// The seed: the file or folder that the agent starts from.
    pub solution: Option<String>,
    /// In place of `solution`: a git repository, or a folder of one. The seed is what git tracks there.
    pub repository: Option<String>,
    /// The commit, branch or tag of `repository` to start from. Default: `HEAD`.
    #[schemars(with = "Option<Quantity>")]
    pub revision: Option<String>,
    /// Files, folders or globs, from the solution's folder, of which every scoring sees the seed's copy.
    pub protected: Option<OneOrMany>,
    /// The suffix of the file that the agent writes when there is no seed. Default: `.py`.
    pub solution_suffix: Option<String>,
    /// The best known score. It anchors the leaderboard's scale.
    pub reference_score: Option<f64>,
    /// The final score when nothing is valid. Default: 0, and none with `minimize`.
    pub failure_score: Option<f64>,
    /// How a solution is scored.
    pub scorer: Option<ScorerKeys>,
    /// The container in which the agent and the scorer run.
    pub environment: Option<EnvironmentKeys>,
    /// The agent's budgets, unless a flag sets them.
    pub agent: Option<AgentKeys>,
    /// Tools for the agent, served over MCP.
    pub tools: Option<Vec<ToolKeys>>,
    /// Whether the agent must write PLAN.md before it changes or evaluates anything. Default: false.
    pub plan_first: Option<bool>,
    /// Globs from the workspace. A change outside them is flagged.
    pub scope: Option<OneOrMany>,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ToolKeys {
    /// Letters, digits, _ and -.
    pub name: String,
    /// What the model is told of it.
    pub description: Option<String>,
    /// The JSON Schema of its arguments. Default: none.
    pub schema: Option<serde_json::Value>,
    /// It gets the arguments as JSON on stdin, and `{name}` in a word stands for one.
    pub command: OneOrMany,
    /// `agent` runs it in the workspace. Default: `scorer`, in /eval.
    #[serde(rename = "as")]
    pub user: Option<ToolUser>,
    /// The limit for one call. Default: the scorer's.
    #[schemars(with = "Option<Quantity>")]
    pub timeout: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ToolUser {
    Scorer,
    Agent,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ScorerKeys {
    /// A Python file that defines `evaluate(path) -> dict`, or `evaluate_stage1` and its followers.
    pub python: Option<String>,
    /// A program that runs in /eval, gets the solution's path, and prints a JSON object as its last line.
    pub command: Option<OneOrMany>,
    /// With `bench`: a shell line that builds the solution. A failure makes the version invalid.
    #[schemars(with = "Option<Scalar>")]
    pub build: Option<String>,
    /// With `bench`: a shell line that tests the solution. A failure makes the version invalid.
    #[schemars(with = "Option<Scalar>")]
    pub test: Option<String>,
    /// A shell line that runs in the solution's folder, as the solution's user. The score is its wall time in seconds.
    #[schemars(with = "Option<Scalar>")]
    pub bench: Option<String>,
    /// Whether a Python evaluator's stages are chained, or the scores that let a solution into stages 2 and 3.
    /// Default: `[0.3, 0.6]`.
    pub cascade: Option<CascadeKey>,
    /// The limit for one scoring, like `90s`. Default: `5m`.
    #[schemars(with = "Option<Quantity>")]
    pub timeout: Option<String>,
    /// The key of the result that is the score, or `mean` for the mean of its numbers. Default: `combined_score`, else
    /// `score`, else the only number in the seed's result.
    pub metric: Option<String>,
    /// A regular expression, for a `command` or `bench` that prints its own score: the last match's first group.
    pub pattern: Option<String>,
    /// Whether a higher or a lower score is better. Default: `maximize`, and `minimize` for `bench`.
    pub direction: Option<Direction>,
    /// The number of scorings whose mean is a score. Default: 1.
    #[schemars(range(min = 1, max = 1000))]
    pub repeats: Option<u32>,
    /// Whether the score depends on speed. Default: false.
    pub timed: Option<bool>,
    /// `shared` lets a solution run in the evaluator's own process. Default: `sealed`.
    pub isolation: Option<IsolationChoice>,
    /// Files, folders or globs that are never in the agent's container, and are present only when confirming.
    pub private: Option<OneOrMany>,
    /// Files, folders or globs that only the scorer can read; `true` hides all but the seed.
    pub hidden: Option<HiddenKey>,
    /// Like `environment.mounts`, but present only when confirming, and readable by the scorer alone.
    pub mounts: Option<OneOrMany>,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct EnvironmentKeys {
    /// The image to start from. Default: `python:3.11-slim`.
    pub image: Option<String>,
    /// A Dockerfile to build instead. The folder that holds it is its context.
    pub dockerfile: Option<String>,
    /// Python packages to install.
    pub pip: Option<OneOrMany>,
    /// Debian packages to install.
    pub apt: Option<OneOrMany>,
    /// Shell lines that install dependencies when the image is built. They run as root, with the network, in a copy of
    /// the repository that is then removed.
    pub setup: Option<OneOrMany>,
    /// Variables for the agent and the scorer: a map of values, or a list of names. A name with no value gets the
    /// host's, which needs `--grant env`.
    pub env: Option<EnvKey>,
    /// The container's memory, like `4g`. Default: 80% of the machine's.
    #[schemars(with = "Option<Quantity>")]
    pub memory: Option<String>,
    /// How many processors the container may use, like 2 or 0.5. Default: all.
    pub cpus: Option<f64>,
    /// How much the agent may write, and at most 80% of the free space. Default: `10g`.
    #[schemars(with = "Option<Quantity>")]
    pub disk: Option<String>,
    /// What to mount read-only, each like `data:/data`. A source outside the task's folder needs `--grant mounts`.
    pub mounts: Option<OneOrMany>,
    /// `all`, a number, or `device=0,1`.
    #[schemars(with = "Option<Scalar>")]
    pub gpus: Option<String>,
    /// Gives the scorer the engine's socket, to start sibling containers. It needs `--grant docker`.
    pub docker_access: Option<bool>,
    /// A name for the scorer's downloads, which `sandbox build` fills. Tasks that give one name share them.
    pub cache: Option<String>,
    /// Runs the trial as host processes, for a task that cannot be containerised. It needs `--grant local`.
    pub local: Option<bool>,
    /// `bridge` opens the whole network, and needs `--grant network`. Default: `none`.
    pub network: Option<Network>,
    /// Hosts to reach, like `example.org`, `*.example.org` or `localhost:8081`. They need `--grant network`.
    pub allow_hosts: Option<OneOrMany>,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AgentKeys {
    /// The number of turns that the agent is told it has. Default: 100.
    pub turns: Option<u32>,
    /// The number of turns after which it is stopped. Default: twice `turns`.
    pub max_turns: Option<u32>,
    /// The agent's time, like `1h30m`.
    #[schemars(with = "Option<Quantity>")]
    pub timeout: Option<String>,
    /// How many versions the agent may ask to have scored.
    pub max_evaluations: Option<u32>,
}

/// Defines a type whose schema allows these JSON types, since a `String` field takes any scalar as it is written.
macro_rules! schema_of_types {
    ($name:ident: $($kind:literal),+) => {
        struct $name;

        impl JsonSchema for $name {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                schemars::json_schema!({ "type": [$($kind),+] })
            }
        }
    };
}
schema_of_types!(Quantity: "string", "number");
schema_of_types!(Scalar: "string", "number", "boolean");

/// A list, or one string.
#[derive(Clone, JsonSchema)]
#[schemars(untagged)]
pub enum OneOrMany {
    One(String),
    Many(#[schemars(with = "Vec<Scalar>")] Vec<String>),
}

impl OneOrMany {
    pub fn as_slice(&self) -> &[String] {
        match self {
            Self::One(one) => std::slice::from_ref(one),
            Self::Many(many) => many,
        }
    }
}

/// Values, or names.
#[derive(Clone, JsonSchema)]
#[schemars(untagged)]
pub enum EnvKey {
    Values(#[schemars(with = "BTreeMap<String, Option<Scalar>>")] BTreeMap<String, Option<String>>),
    Names(OneOrMany),
}

impl EnvKey {
    /// Returns each name with its value, which is `None` if the host's value is to be used.
    pub fn into_map(self) -> BTreeMap<String, Option<String>> {
        match self {
            Self::Values(values) => values,
            Self::Names(names) => names.as_slice().iter().map(|name| (name.clone(), None)).collect(),
        }
    }
}

/// A switch, or names.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "this must be true, false, or a list of files like [evaluator.py]")]
pub enum HiddenKey {
    Switch(bool),
    Named(OneOrMany),
}

/// A switch, or thresholds.
#[derive(Clone, JsonSchema)]
#[schemars(untagged)]
pub enum CascadeKey {
    Switch(bool),
    Thresholds(Vec<f64>),
}

// These are written by hand, because serde's `untagged` would lose both the line of an error and the spelling of a word like `1.10`.
impl<'de> Deserialize<'de> for OneOrMany {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct AnyForm;
        impl<'de> Visitor<'de> for AnyForm {
            type Value = OneOrMany;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a string, or a list like [a, b]")
            }

            fn visit_str<E: Error>(self, one: &str) -> Result<OneOrMany, E> {
                Ok(OneOrMany::One(one.to_owned()))
            }

            fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<OneOrMany, A::Error> {
                Vec::deserialize(SeqAccessDeserializer::new(list)).map(OneOrMany::Many)
            }
        }
        deserializer.deserialize_any(AnyForm)
    }
}

impl<'de> Deserialize<'de> for EnvKey {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct AnyForm;
        impl<'de> Visitor<'de> for AnyForm {
            type Value = EnvKey;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a map of `NAME: value` lines, or a list of names")
            }

            fn visit_str<E: Error>(self, one: &str) -> Result<EnvKey, E> {
                Ok(EnvKey::Names(OneOrMany::One(one.to_owned())))
            }

            fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<EnvKey, A::Error> {
                Vec::deserialize(SeqAccessDeserializer::new(list)).map(|names| EnvKey::Names(OneOrMany::Many(names)))
            }

            fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<EnvKey, A::Error> {
                BTreeMap::deserialize(MapAccessDeserializer::new(map)).map(EnvKey::Values)
            }
        }
        deserializer.deserialize_any(AnyForm)
    }
}

impl<'de> Deserialize<'de> for CascadeKey {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct AnyForm;
        impl<'de> Visitor<'de> for AnyForm {
            type Value = CascadeKey;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("true, false, or thresholds like [0.3, 0.6]")
            }

            fn visit_bool<E: Error>(self, on: bool) -> Result<CascadeKey, E> {
                Ok(CascadeKey::Switch(on))
            }

            fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<CascadeKey, A::Error> {
                Vec::deserialize(SeqAccessDeserializer::new(list)).map(CascadeKey::Thresholds)
            }
        }
        deserializer.deserialize_any(AnyForm)
    }
}
