//! `report.html`: one page for a trial, a tuning or any set of runs.
//!
//! `read` builds a `model` of the page from the stored records, and `render` turns that model into HTML.

mod limits;
mod model;
mod read;
mod render;

use std::path::PathBuf;

use crate::domain::Result;
use crate::leaderboard::RankingOptions;

/// The flags that choose what a page shows. A field's comment is its flag's help.
#[derive(Default, clap::Args)]
#[command(about = None, long_about = None)]
pub struct ReportOptions {
    /// Include the source of submitted entries, and the scorer's feedback on them, which may quote it
    #[arg(long)]
    pub with_source: bool,
    #[command(flatten)]
    pub ranking: RankingOptions,
}

/// Returns the page for the runs and sweeps in `dirs`, or for the one tuning that it names.
pub fn html(dirs: &[PathBuf], options: &ReportOptions) -> Result<String> {
    Ok(render::page(&read::page(dirs, options)?))
}
