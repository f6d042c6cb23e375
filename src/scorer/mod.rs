//! Getting a verdict on one version of a solution.

mod contents;
mod hidden;
mod judge;
mod limits;
mod orders;
mod report;
mod rules;
mod scoring;
mod sides;
mod site;
mod standby;
mod supervised;
mod timed;
mod tool;

pub(crate) use judge::ScoringService;
pub(crate) use limits::Limits;
pub(crate) use orders::shell_orders;
pub(crate) use scoring::{Data, Scoring};
pub(crate) use site::{ContainerRequest, HostAccess};
