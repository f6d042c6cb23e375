//! `sandbox build`.

use std::path::PathBuf;

use serde::Serialize;

use super::terminal::{Terminal, plain};
use crate::domain::{Conditions, Pins, Result};
use crate::task;
use crate::trial::{self, AgentOptions, Hooks, ImageOptions, Images};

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

pub async fn execute(arguments: Arguments, terminal: &Terminal, hooks: &Hooks) -> Result<u8> {
    let cli = trial::choose_cli(&arguments.agent, false)?;
    let tasks = arguments.tasks.iter().map(|path| task::load(path)).collect::<Result<Vec<_>>>()?;
    let cli = cli.as_ref().map(|(cli, source)| (*cli, source));
    let mut built = Vec::new();
    for task in tasks {
        let conditions =
            Conditions { images: arguments.images.choice(), local: task.environment.local, ..Conditions::default() };
        let images = Images::prepare(&hooks.engine, &task, &conditions, cli, &hooks.progress).await?;
        built.push(Built { task: task.name, pins: images.pins() });
    }
    let line = |Built { task, pins }: &Built| match pins.agent_image.as_ref().zip(pins.task_image.as_ref()) {
        Some((agent_image, task_image)) => plain(format!("{task}: {agent_image} is ready, on {task_image}\n")),
        None => plain(format!("{task}: it is local, and has no image\n")),
    };
    terminal.result(&built, || built.iter().map(line).collect());
    Ok(0)
}
