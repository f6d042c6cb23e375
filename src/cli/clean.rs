//! `sandbox clean`.

use serde::Serialize;

use super::terminal::{Terminal, plain};
use crate::domain::{Result, units};
use crate::runtime::{Engine, leftovers};

#[derive(clap::Args)]
pub struct Arguments {
    /// Also remove the images and the copies of CLIs that sandbox made, unless a container uses them
    #[arg(long)]
    images: bool,
    /// Only say what would be removed
    #[arg(long)]
    dry_run: bool,
}

#[derive(Default, Serialize)]
struct Cleaned {
    dry_run: bool,
    containers: Vec<String>,
    images: Vec<String>,
    volumes: Vec<String>,
    freed_bytes: u64,
    kept_images: usize,
    kept_bytes: u64,
}

pub async fn execute(arguments: &Arguments, terminal: &Terminal) -> Result<u8> {
    let engine = Engine::connect().await?;
    let mut cleaned = Cleaned { dry_run: arguments.dry_run, ..Cleaned::default() };
    let mut lines = Vec::new();
    let line = |name: &str, age| format!("  {} ({} old)", plain(name), units::show_duration(age));
    for orphan in leftovers::orphans(&engine).await? {
        if !arguments.dry_run {
            leftovers::remove_orphan(&engine, &orphan).await?;
        }
        lines.push(line(&orphan.name, orphan.age));
        cleaned.containers.push(orphan.name);
    }
    for image in leftovers::own_images(&engine).await? {
        let is_due = arguments.images && !image.in_use;
        if is_due && (arguments.dry_run || leftovers::remove_own_image(&engine, &image).await?) {
            cleaned.freed_bytes += image.size;
            lines.push(line(&image.name, image.age));
            cleaned.images.push(image.name);
        } else {
            (cleaned.kept_images, cleaned.kept_bytes) = (cleaned.kept_images + 1, cleaned.kept_bytes + image.size);
        }
    }
    for volume in if arguments.images { engine.own_volumes().await? } else { Vec::new() } {
        if arguments.dry_run || engine.remove_volume(&volume.name).await? {
            cleaned.freed_bytes += volume.size;
            lines.push(line(&volume.name, volume.age));
            cleaned.volumes.push(volume.name);
        }
    }
    terminal.result(&cleaned, || words(lines, &cleaned, arguments.images));
    Ok(0)
}

fn words(mut lines: Vec<String>, cleaned: &Cleaned, was_asked_for_images: bool) -> String {
    let verb = if cleaned.dry_run { "Would remove" } else { "Removed" };
    let (containers, images, freed) =
        (cleaned.containers.len(), cleaned.images.len(), units::show_size(cleaned.freed_bytes));
    lines.push(format!(
        "{verb} {containers} container(s), {images} image(s) and {} volume(s), {freed}.",
        cleaned.volumes.len()
    ));
    if cleaned.kept_images > 0 {
        let why = if was_asked_for_images { "they are in use" } else { "--images removes them" };
        lines.push(format!("Kept {} image(s), {}; {why}.", cleaned.kept_images, units::show_size(cleaned.kept_bytes)));
    }
    lines.join("\n")
}
