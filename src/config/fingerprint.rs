//! Tells whether two trials of a task had the same agent, under the same rules.

use serde_json::json;

use crate::agent::CliOrigin;
use crate::agent::fetch::CliSource;
use crate::domain::{Context, Result, Settings};
use crate::{agent, task};

/// These settings decide only whether a trial completes, and have no bearing on its score.
const IGNORED_KEYS: [&str; 2] = ["usage_policy", "max_retries"];

/// Hashes the settings. Files count by their contents, so that a sweep can move.
pub fn fingerprint(settings: &Settings) -> Result<String> {
    let mut value = serde_json::to_value(settings).or_usage(|| "cannot record the settings; are their paths UTF-8?")?;
    for key in IGNORED_KEYS {
        value[key].take();
    }
    // A sweep may have been started with `--isolation sealed` when that was not stored.
    if let Some(fields) = value.as_object_mut() {
        fields.remove("is_seal_chosen");
    }
    if settings.search.is_team() {
        value["members"] = json!(settings.search.members.iter().map(fingerprint).collect::<Result<Vec<_>>>()?);
    }
    let origin = agent::named(&settings.agent).map(|cli| cli.origin());
    let binary = settings.agent_path.clone().filter(|_| !matches!(origin, Some(CliOrigin::Installed(_))));
    for (key, path) in [("script", &settings.script), ("agent_path", &binary)] {
        let hash =
            path.as_ref().map(|path| task::hash::of_file(path).or_usage(|| format!("cannot read {}", path.display())));
        value[key] = json!(hash.transpose()?);
    }
    match (origin, &settings.agent_version, &settings.agent_path) {
        // The pinned version is spelled out, since a later release pins a later CLI.
        (Some(CliOrigin::Fetched(distribution)), None, None) => {
            value["agent_version"] = distribution.pinned_version.into()
        }
        (Some(CliOrigin::Installed(installation)), _, path) => {
            let source = path.clone().map_or(CliSource::Pinned, CliSource::Path);
            value["agent_path"] = installation.describe(&source)?.sha256.into();
        }
        _ => {}
    }
    Ok(task::hash::of_value(value))
}
