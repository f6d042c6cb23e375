//! Implements `sandbox clean`, which removes orphaned containers and frees cached resources.

use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;

use super::terminal::{Terminal, plain};
use crate::domain::units::{parse_duration, parse_size, show_duration, show_size};
use crate::domain::{Result, text};
use crate::runtime::inventory::{self, CachedResource, Kind};
use crate::runtime::{Engine, Transient, leftovers};

#[derive(clap::Args)]
pub struct Arguments {
    /// Free the images that sandbox built, and the engine's copies of CLIs
    #[arg(long)]
    images: bool,
    /// Free the downloads, and the tasks' caches, which only `sandbox build` fills again
    #[arg(long)]
    caches: bool,
    /// Free the saved containers of unfinished Harbor trials, which can then no longer be resumed
    #[arg(long)]
    snapshots: bool,
    /// Free only what no run has used for this long, such as 30d; of both kinds, unless one is named
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    older_than: Option<Duration>,
    /// Free the least recently used until the rest fits, such as 20g; of both kinds, unless one is named
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    max_size: Option<u64>,
    /// Only say what would be removed
    #[arg(long)]
    dry_run: bool,
}

impl Arguments {
    fn has_limit(&self) -> bool {
        self.older_than.is_some() || self.max_size.is_some()
    }

    /// Returns whether the flags select resources of this kind.
    fn covers(&self, kind: Kind) -> bool {
        let covers_both = self.has_limit() && !self.images && !self.caches && !self.snapshots;
        match kind {
            Kind::Image | Kind::CliVolume => self.images || covers_both,
            Kind::TaskCache | Kind::Download => self.caches || covers_both,
            Kind::Snapshot => self.snapshots,
        }
    }

    /// Returns whether a resource is to be freed. `total` is the bytes that are left of the selected kinds.
    fn frees(&self, resource: &CachedResource, total: u64) -> bool {
        let is_old = self.older_than.is_some_and(|limit| idle_time(resource) > limit);
        let is_due = !self.has_limit() || is_old || self.max_size.is_some_and(|limit| total > limit);
        is_due && self.covers(resource.kind) && !resource.in_use
    }
}

/// What was removed and what was kept. This is the command's JSON output.
#[derive(Default, Serialize)]
struct Cleaned {
    dry_run: bool,
    containers: Vec<String>,
    /// The networks and volumes of those containers.
    transients: Vec<String>,
    freed: Vec<CachedResource>,
    freed_bytes: u64,
    kept: Vec<CachedResource>,
    kept_bytes: u64,
}

pub async fn execute(arguments: &Arguments, terminal: &Terminal) -> Result<u8> {
    let engine = Engine::connect(None).await?;
    let mut cleaned = Cleaned { dry_run: arguments.dry_run, ..Cleaned::default() };
    let orphans = leftovers::orphans(&engine).await?;
    for orphan in &orphans {
        if !arguments.dry_run {
            leftovers::remove_orphan(&engine, orphan).await?;
        }
        cleaned.containers.push(orphan.name.clone());
    }
    for orphan in Transient::orphans(&engine).await? {
        if !arguments.dry_run {
            orphan.remove().await;
        }
        cleaned.transients.push(orphan.path());
    }
    let resources = inventory::survey(&engine, &orphans).await?;
    let mut total =
        resources.iter().filter(|resource| arguments.covers(resource.kind)).map(|resource| resource.bytes).sum();
    for mut resource in resources {
        let is_due = arguments.frees(&resource, total);
        if is_due && (arguments.dry_run || inventory::free(&engine, &resource).await?) {
            total -= resource.bytes;
            cleaned.freed_bytes += resource.bytes;
            cleaned.freed.push(resource);
        } else {
            resource.in_use |= is_due;
            cleaned.kept_bytes += resource.bytes;
            cleaned.kept.push(resource);
        }
    }
    if let Some(limit) = arguments.max_size.filter(|limit| total > *limit) {
        terminal.note(format!("{} is in use, which is more than {}.", show_size(total), show_size(limit)));
    }
    terminal.result(&cleaned, || render(&cleaned, arguments));
    Ok(0)
}

fn idle_time(resource: &CachedResource) -> Duration {
    Timestamp::now().duration_since(resource.last_used).try_into().unwrap_or_default()
}

fn render(cleaned: &Cleaned, arguments: &Arguments) -> String {
    let [removed, freed] = if cleaned.dry_run { ["Would remove", "Would free"] } else { ["Removed", "Freed"] };
    let containers = text::count(cleaned.containers.len(), "container");
    let mut lines = vec![format!("{removed} {containers} whose runner has died.")];
    lines.extend(cleaned.containers.iter().chain(&cleaned.transients).map(|name| format!("  {}", plain(name))));
    let mut list = |verb: &str, bytes, resources: &[CachedResource]| {
        lines.push(format!("{verb} {}{}", show_size(bytes), if resources.is_empty() { '.' } else { ':' }));
        lines.extend(resources.iter().map(row));
    };
    let was_asked_to_free = arguments.images || arguments.caches || arguments.snapshots || arguments.has_limit();
    if was_asked_to_free {
        list(freed, cleaned.freed_bytes, &cleaned.freed);
    }
    list("Keeping", cleaned.kept_bytes, &cleaned.kept);
    if !was_asked_to_free && !cleaned.kept.is_empty() {
        lines.push("--images, --caches, --older-than and --max-size free them.".into());
    }
    lines.join("\n")
}

fn row(resource: &CachedResource) -> String {
    let kind = match resource.kind {
        Kind::Image => "image",
        Kind::CliVolume => "CLI volume",
        Kind::TaskCache => "task cache",
        Kind::Download => "download",
        Kind::Snapshot => "snapshot",
    };
    let used = match idle_time(resource).as_secs() {
        _ if resource.in_use => "in use".to_owned(),
        seconds @ 172_800.. => format!("used {}d ago", seconds / 86_400),
        seconds => format!("used {} ago", show_duration(Duration::from_secs(seconds))),
    };
    format!("  {kind:<10}  {:>10}  {used:<15}  {}", show_size(resource.bytes), plain(&resource.name))
}
