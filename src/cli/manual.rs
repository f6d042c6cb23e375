//! `sandbox completions` and `sandbox man`, both made from the definitions of the flags.

use std::path::PathBuf;

use clap::Command;
use clap_complete::Shell;

use super::terminal::{Terminal, plain};
use crate::domain::{Context, Result};

#[derive(clap::Args)]
pub struct Completions {
    /// The shell whose script to print
    shell: Shell,
}

#[derive(clap::Args)]
pub struct Man {
    /// Write a page for each command into this folder, instead of printing the main page
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

pub fn completions(arguments: &Completions, mut program: Command, terminal: &Terminal) -> u8 {
    let mut script = Vec::new();
    clap_complete::generate(arguments.shell, &mut program, "sandbox", &mut script);
    print(&script, terminal)
}

pub fn man(arguments: &Man, program: Command, terminal: &Terminal) -> Result<u8> {
    let Some(out) = &arguments.out else {
        let mut page = Vec::new();
        clap_mangen::Man::new(program).render(&mut page).or_environment(|| "cannot make the page")?;
        return Ok(print(&page, terminal));
    };
    let written = std::fs::create_dir_all(out).and_then(|()| clap_mangen::generate_to(program, out));
    written.or_usage(|| format!("--out: cannot write to {}", out.display()))?;
    terminal.result(&out.to_string_lossy(), || plain(format!("Wrote the manual pages to {}.", out.display())));
    Ok(0)
}

fn print(text: &[u8], terminal: &Terminal) -> u8 {
    let text = String::from_utf8_lossy(text);
    terminal.result(&text, || text.to_string());
    0
}
