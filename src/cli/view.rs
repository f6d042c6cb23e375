//! The `sandbox view` command.

use std::path::PathBuf;

use serde_json::json;

use super::terminal::{DIM, Terminal, styled};
use super::{last, signals};
use crate::domain::Result;
use crate::environment::RunContext;
use crate::report::ReportOptions;
use crate::view::Server;

#[derive(clap::Args)]
pub struct Arguments {
    /// A run, a sweep, a tuning or a folder of them; or `last`
    #[arg(value_parser = last::parser())]
    dir: PathBuf,
    /// The port on 127.0.0.1; 0 takes any that is free
    #[arg(long, value_name = "N", default_value_t = 0)]
    port: u16,
    #[command(flatten)]
    options: ReportOptions,
}

pub async fn execute(arguments: Arguments, terminal: &Terminal, context: &RunContext) -> Result<u8> {
    let server = Server::bind(&arguments.dir, arguments.options, arguments.port).await?;
    signals::forward_quietly(context);
    terminal.result(&json!({"url": server.url()}), || server.url());
    terminal.note(styled(DIM, "Whoever has this address on this machine can read the runs. Ctrl-C stops the viewer."));
    context.cancel.run_until_cancelled(server.serve()).await;
    Ok(0)
}
