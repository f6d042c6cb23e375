//! Gets a verdict on one version of a solution.

mod bench;
mod caught;
mod failure;
mod hidden;
mod isolation;
mod launch_request;
mod metric;
mod placement;
mod processes;
mod report;
mod rules;
mod scoring;
mod scripts;
mod service;
mod solution_side;
mod supervised;

pub(crate) use isolation::{is_data, is_sealed};
pub(crate) use launch_request::for_shell as shell_request;
pub(crate) use report::parse as parse_python_json;
pub(crate) use rules::NOT_FINITE;
pub(crate) use scoring::Scoring;
pub(crate) use service::{Batch, ScoringService};
pub(crate) use solution_side::SolutionSide;
