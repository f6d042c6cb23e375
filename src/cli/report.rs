//! The `sandbox report` command.

use std::path::{Path, PathBuf};
use std::{fs, io};

use serde_json::json;

use super::last;
use super::terminal::{Terminal, plain};
use crate::domain::{Context, Error, Result, markers, units};
use crate::record;
use crate::record::name::REPORT;
use crate::record::recognise;
use crate::report::{Report, ReportOptions};

#[derive(clap::Args)]
pub struct Arguments {
    /// Run directories, sweeps, or folders of them; one tuning; or `last`
    #[arg(required = true, value_name = "DIR", value_parser = last::parser())]
    dirs: Vec<PathBuf>,
    /// Where to write the page [default: report.html in the first DIR]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Also write each plot into this folder as SVG and PDF, one column wide and without colour
    #[arg(long, value_name = "DIR")]
    figures: Option<PathBuf>,
    #[command(flatten)]
    options: ReportOptions,
}

pub fn execute(arguments: Arguments, terminal: &Terminal) -> Result<u8> {
    // A link that the user names is followed. One that came with the directory is replaced, since it is not trusted.
    let named = arguments.out.as_ref().map(|out| out.canonicalize().unwrap_or_else(|_| out.clone()));
    let out = arguments.out.unwrap_or_else(|| arguments.dirs.first().map(|dir| dir.join(REPORT)).unwrap_or_default());
    if out.is_dir() {
        return Err(Error::usage(format!("--out: {} is a directory", out.display()))
            .with_mend(format!("name a file, such as {}", out.join(REPORT).display())));
    }
    if named.is_none() && recognise::is_foreign(&out, markers::is_report) {
        return Err(Error::usage(format!("{} is not a page that sandbox wrote", out.display()))
            .with_mend("move it, or name a file with --out"));
    }
    let report = Report::read(&arguments.dirs, &arguments.options)?;
    let figures = arguments.figures.map(|dir| write_figures(&report, &dir)).transpose()?;
    let page = report.html();
    let written = match named {
        Some(pipe) if pipe.exists() && !pipe.is_file() => fs::write(pipe, &page),
        named => record::publish(named.as_ref().unwrap_or(&out), &page),
    };
    // The reader of a closed pipe wants no more.
    let written = written.or_else(|error| if error.kind() == io::ErrorKind::BrokenPipe { Ok(()) } else { Err(error) });
    let written = written.or_usage(|| format!("cannot write {}", out.display()));
    written.map_err(|error| error.with_mend("give another --out"))?;
    let (path, size) = (out.to_string_lossy(), units::show_size(page.len() as u64));
    terminal.result(&json!({"path": path, "bytes": page.len(), "figures": figures}), || {
        let lines = figures.iter().flatten().map(|figure| plain(format!("Wrote {figure}.")));
        lines.chain([plain(format!("Wrote {path} ({size})."))]).collect::<Vec<_>>().join("\n")
    });
    Ok(0)
}

/// Writes the figures, and returns their paths.
fn write_figures(report: &Report, dir: &Path) -> Result<Vec<String>> {
    let files = report.figures()?;
    if files.is_empty() {
        return Err(Error::usage("--figures: there is nothing to plot, since no trial has a valid version")
            .with_mend("leave the flag out for the page alone"));
    }
    let write = |(name, bytes): (String, Vec<u8>)| {
        let path = dir.join(name);
        record::publish(&path, bytes).or_usage(|| format!("--figures: cannot write {}", path.display()))?;
        Ok(path.to_string_lossy().into_owned())
    };
    files.into_iter().map(write).collect()
}
