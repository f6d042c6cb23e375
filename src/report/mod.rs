//! `report.html`: one page for a trial, a tuning or any set of runs.
//!
//! `read` builds a `model` of the page from the stored records, and `render` turns that model into HTML and figures.

mod address;
pub(crate) mod comparison;
mod limits;
pub(crate) mod live;
mod model;
mod pdf;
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

pub struct Report(model::Page);

impl Report {
    /// Reads the runs and sweeps in `dirs`, or the one tuning that it names.
    pub fn read(dirs: &[PathBuf], options: &ReportOptions) -> Result<Self> {
        read::page(dirs, options).map(Self)
    }

    pub fn html(&self) -> String {
        render::page(&self.0)
    }

    /// Returns the name and the contents of two files for each plot of the page: an SVG and a PDF.
    pub fn figures(&self) -> Result<Vec<(String, Vec<u8>)>> {
        let (converter, mut files) = (pdf::Converter::new(), Vec::new());
        for (name, svg) in render::figures::all(&self.0) {
            files.push((format!("{name}.pdf"), converter.convert(&svg)?));
            files.push((format!("{name}.svg"), svg.into_bytes()));
        }
        Ok(files)
    }
}
