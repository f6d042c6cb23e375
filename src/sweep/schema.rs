//! The JSON Schema of `sweep.yaml`, for editors.

use serde_json::{Value, json};

use super::file::MAX_REPEATS;
use super::keys::{self, Keys};
use crate::config::Options;

/// Builds the schema. `task` is the schema of `task.yaml`, whose keys a task's entry takes.
pub fn schema(task: &Value) -> Value {
    let with = |mut keys: Keys, more: Value| {
        keys.extend(more.as_object().cloned().unwrap_or_default());
        json!({"type": "object", "additionalProperties": false, "properties": keys})
    };
    let one_or_many = |item: Value, description: &str| json!({"description": description, "anyOf": [item, {"type": "array", "minItems": 1, "items": item}]});
    let path = json!({"type": "string", "description": "A task or a glob of tasks, from this file's folder."});
    let exclude = json!({"type": ["string", "array"], "description": "Globs of names to leave out."});
    let task_keys = task["properties"].as_object().cloned().unwrap_or_default();
    let task_entry = json!({"anyOf": [path, with(task_keys, json!({"path": path, "exclude": exclude}))]});
    let agent =
        with(keys::properties::<Options>(), json!({"name": {"type": "string", "description": "Its name in results."}}));
    let repeats = json!({"type": "integer", "minimum": 1, "maximum": MAX_REPEATS, "default": 1, "description": "The trials of each agent on each task. Default: 1."});
    let references =
        json!({"type": "string", "description": "A YAML file from tasks' names to their reference scores."});
    let tasks =
        one_or_many(task_entry, "Each a path or a glob, or a map with `path`, `exclude` and any key of `task.yaml`.");
    let agents = one_or_many(agent, "Each a map with a `name`, and any flag of `run` as a key.");
    let own = json!({"tasks": tasks, "agents": agents, "repeats": repeats, "references": references});
    let mut schema = with(keys::properties::<Options>(), own);
    schema["description"] = "Tasks × agents × repeats. A flag of `run` as a key here applies to every agent.".into();
    schema["required"] = json!(["tasks", "agents"]);
    for key in ["$schema", "$defs", "definitions"] {
        if let Some(value) = task.get(key) {
            schema[key] = value.clone();
        }
    }
    schema
}
