//! `report.html`: one page for a trial, a tuning or any set of runs.
//!
//! `read` builds a `model` of the page from the stored records, and `render` turns that model into HTML.

mod limits;
mod model;
mod read;
mod render;

use std::path::PathBuf;

use crate::domain::Result;

/// Returns the page for the runs and sweeps in `dirs`, or for the one tuning that it names.
pub fn html(dirs: &[PathBuf]) -> Result<String> {
    Ok(render::page(&read::page(dirs)?))
}
