//! `sandbox completions` and `sandbox man`, both made from the definitions of the flags.

use std::io;
use std::path::PathBuf;

use clap::Command;
use clap_complete::Shell;
use clap_mangen::roff::{Roff, bold, roman};

use super::help;
use super::terminal::{Terminal, plain};
use crate::domain::{Context, Result};
use crate::record;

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
    let mut program = program.disable_help_subcommand(true);
    program.build();
    let cannot_make = || "cannot make the page";
    let Some(out) = &arguments.out else {
        return Ok(print(&page(&program).or_environment(cannot_make)?, terminal));
    };
    for command in [&program].into_iter().chain(program.get_subcommands()) {
        let path = out.join(clap_mangen::Man::new(command.clone()).get_filename());
        let written = record::publish(&path, page(command).or_environment(cannot_make)?);
        written.or_usage(|| format!("--out: cannot write to {}", out.display()))?;
    }
    terminal.result(&out.to_string_lossy(), || plain(format!("Wrote the manual pages to {}.", out.display())));
    Ok(0)
}

/// Renders the page of the program, with its commands in groups, or of one command, with its examples.
fn page(command: &Command) -> io::Result<Vec<u8>> {
    let (man, mut page, mut ours) = (clap_mangen::Man::new(command.clone()), Vec::new(), Roff::new());
    if command.has_subcommands() {
        ours.control("SH", ["COMMANDS"]);
        for (title, entries) in help::GROUPS {
            ours.control("SS", [title]);
            for (name, _) in entries {
                ours.control("TP", []).text([bold(format!("sandbox-{name}")), roman("(1)")]);
                ours.text([roman(help::about(command, name))]);
            }
        }
    } else {
        ours.control("SH", ["EXAMPLES"]).control("nf", []);
        for example in help::examples(command.get_name()) {
            ours.text([roman(example)]);
        }
        ours.control("fi", []);
    }
    man.render_title(&mut page)?;
    man.render_name_section(&mut page)?;
    man.render_synopsis_section(&mut page)?;
    ours.to_writer(&mut page)?;
    man.render_options_section(&mut page)?;
    Ok(page)
}

fn print(text: &[u8], terminal: &Terminal) -> u8 {
    let text = String::from_utf8_lossy(text);
    terminal.result(&text, || text.to_string());
    0
}
