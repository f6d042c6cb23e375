//! Writes a task's manifest again for its entrants. Comments, and keys that no loader reads, may hold an answer or a
//! password, so they are dropped.

use std::path::Path;

use serde_json::{Map, Value};

use crate::domain::{Context, Format, Result, Task, TaskKeys};
use crate::task::folder::name_of;
use crate::task::yaml::Document;
use crate::task::{is_config, public};

/// The keys of a Galapagos card that are copied. `*` stands for any one key.
const CARD_KEYS: &str = "name organization family language library components seed.path external_resources \
    *.est_runtime_s *.gpu *.network evaluation.cascade_evaluation evaluation.cascade_thresholds evaluation.dockerfile \
    evaluation.base_image evaluation.requirements evaluation.python_bin evaluation.env evaluation.docker_access \
    evaluation.gpus evaluation.memory evaluation.cpus";
/// The keys of a card that are copied only if the task's description shows their text.
const CARD_TEXTS: &str = "description summary system_message *.system_message";
/// The keys of an OpenEvolve or SkyDiscover config that are copied.
const CONFIG_KEYS: &str = "prompt.system_message prompt.template_dir evaluator.timeout evaluator.cascade_evaluation \
    evaluator.cascade_thresholds database.feature_dimensions file_suffix language max_solution_length \
    diff_based_generation search.type";

/// Returns the name and the text of each manifest of the copy of `task`, whose folder is `root`.
pub fn of(task: &Task, root: &Path) -> Result<Vec<(String, String)>> {
    let write = |name: String| {
        let document = Document::read(&root.join(&name))?.lenient();
        let keys: TaskKeys = if document.is_blank() { Map::new() } else { document.parse()? };
        let keys = match task.format {
            Format::Native => native(task, keys),
            Format::Galapagos => card(task, &keys),
            _ => only(&keys, &|path, _| is_listed(CONFIG_KEYS, path)),
        };
        Ok((name, serde_saphyr::to_string(&keys).or_environment(|| "cannot write the manifest as YAML")?))
    };
    names(task, root).into_iter().map(write).collect()
}

/// Returns the name of the manifest, or those of the configs among which a loader would choose.
fn names(task: &Task, root: &Path) -> Vec<String> {
    let named = task.keys.get("config").and_then(Value::as_str).and_then(|name| name_of(name).ok());
    let own = || task.source.strip_prefix(root).ok()?.to_str().filter(|name| !name.is_empty()).map(str::to_owned);
    if let Some(name) = named.or_else(own) {
        return vec![name];
    }
    let files =
        root.read_dir().into_iter().flatten().flatten().filter_map(|entry| entry.file_name().into_string().ok());
    files.filter(|name| is_config(name)).collect()
}

/// Removes the keys that name what is held back, and `scorer` if that leaves it empty.
pub fn drop_held_back(keys: &mut TaskKeys) {
    let Some(Value::Object(scorer)) = keys.get_mut("scorer") else { return };
    scorer.retain(|key, _| !["private", "hidden", "mounts"].contains(&key.as_str()));
    if scorer.is_empty() {
        keys.remove("scorer");
    }
}

fn native(task: &Task, mut keys: TaskKeys) -> TaskKeys {
    drop_held_back(&mut keys);
    // The name defaults to the folder's, and the copy's folder may have another.
    keys.insert("name".into(), task.name.clone().into());
    let file = keys.get("description_file").and_then(Value::as_str).and_then(|name| name_of(name).ok());
    if task.files.iter().any(|own| Some(&own.name) == file.as_ref() && !own.is_open()) {
        keys.remove("description_file");
        keys.insert("description".into(), task.description.clone().into());
    }
    if let Some(Value::Object(scorer)) = keys.get_mut("scorer")
        && public::seals_by_holding_back(task)
        && task.holds_back()
    {
        scorer.entry("isolation").or_insert("sealed".into());
    }
    keys
}

fn card(task: &Task, keys: &TaskKeys) -> TaskKeys {
    let is_shown = |value: &Value| value.as_str().is_some_and(|words| task.description.contains(words.trim()));
    let mut card =
        only(keys, &|path, value| is_listed(CARD_KEYS, path) || (is_listed(CARD_TEXTS, path) && is_shown(value)));
    card.insert("name".into(), task.name.clone().into());
    card
}

/// Keeps each key, of the first two levels, whose path and value pass `is_kept`.
fn only(keys: &TaskKeys, is_kept: &dyn Fn(&[&str], &Value) -> bool) -> TaskKeys {
    let keep = |(key, value): (&String, &Value)| {
        if is_kept(&[key], value) {
            return Some((key.clone(), value.clone()));
        }
        let mut inner = value.as_object()?.clone();
        inner.retain(|name, value| is_kept(&[key, name], value));
        (!inner.is_empty()).then(|| (key.clone(), inner.into()))
    };
    keys.iter().filter_map(keep).collect()
}

fn is_listed(list: &str, path: &[&str]) -> bool {
    list.split(' ').any(|listed| {
        listed.split('.').count() == path.len()
            && listed.split('.').zip(path).all(|(part, key)| part == "*" || part == *key)
    })
}
