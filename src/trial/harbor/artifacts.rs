//! The files that leave the agent's container.

use std::path::Path;

use globset::{Glob, GlobSetBuilder};

use super::services::Services;
use crate::domain::harbor::Artifact;
use crate::domain::service::MAIN;
use crate::domain::{Context, Result};
use crate::runtime::archive::{Content, Entry};

/// The limit for each artifact, which passes through our memory.
pub const MAX_BYTES: u64 = 256 << 20;

/// Copies out `/logs/artifacts` and the declared artifacts, each at its own path. A missing one is left for the tests
/// to notice.
pub async fn gather(services: &Services, declared: &[Artifact]) -> Result<Vec<Entry>> {
    let usual = Artifact { source: "/logs/artifacts".into(), exclude: Vec::new(), service: None };
    let has_usual = declared.iter().any(|artifact| artifact.source == usual.source && artifact.service.is_none());
    let mut gathered = Vec::new();
    for Artifact { source, exclude, service } in declared.iter().chain((!has_usual).then_some(&usual)) {
        let mut globs = GlobSetBuilder::new();
        for pattern in exclude {
            let anywhere = format!("**/{}", pattern.trim_start_matches("./").trim_end_matches('/'));
            globs.add(Glob::new(&anywhere).or_usage(|| "cannot read an artifact's `exclude`")?);
        }
        let globs = globs.build().or_usage(|| "cannot read an artifact's `exclude`")?;
        let is_wanted = |entry: &Entry| {
            let Ok(within) = Path::new(&entry.name).strip_prefix(&source[1..]) else { return false };
            let is_top = within.as_os_str().is_empty();
            // A link that leads out of the artifact could lead the tests to their own answers.
            let leads_out = matches!(&entry.content, Content::Link(to)
                if is_top || to.starts_with('/') || to.split('/').any(|part| part == ".."));
            !leads_out && !within.ancestors().any(|path| !path.as_os_str().is_empty() && globs.is_match(path))
        };
        let container = &services.get(service.as_deref().unwrap_or(MAIN))?.container;
        gathered.extend(container.get(source, MAX_BYTES).await?.into_iter().filter(is_wanted));
    }
    Ok(gathered)
}
