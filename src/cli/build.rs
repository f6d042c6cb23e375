//! `sandbox build`.

use std::path::PathBuf;

use serde::Serialize;

use super::terminal::{Terminal, plain};
use crate::domain::{Pins, Result};
use crate::runtime::Engine;
use crate::task;
use crate::trial::{self, AgentOptions, ImageOptions, Images};

#[derive(clap::Args)]
pub struct Arguments {
    /// Each a task.yaml, or the folder that holds one
    #[arg(required = true, value_name = "TASK")]
    tasks: Vec<PathBuf>,
    #[command(flatten)]
    agent: AgentOptions,
    #[command(flatten)]
    images: ImageOptions,
}

#[derive(Serialize)]
struct Built {
    task: String,
    #[serde(flatten)]
    pins: Pins,
}

pub async fn execute(arguments: Arguments, terminal: &Terminal) -> Result<u8> {
    let cli = trial::choose_cli(&arguments.agent, false)?;
    let tasks = arguments.tasks.iter().map(|path| task::load(path)).collect::<Result<Vec<_>>>()?;
    let (engine, choice, progress) = (Engine::connect().await?, arguments.images.choice(), terminal.progress());
    let mut built = Vec::new();
    for task in tasks {
        let images =
            Images::prepare(&engine, &task, &choice, cli.as_ref().map(|(cli, source)| (*cli, source)), &progress)
                .await?;
        built.push(Built { task: task.name, pins: images.pins() });
    }
    let line = |Built { task, pins }: &Built| {
        plain(format!("{task}: {} is ready, on {}\n", pins.agent_image, pins.task_image))
    };
    terminal.result(&built, || built.iter().map(line).collect());
    Ok(0)
}
