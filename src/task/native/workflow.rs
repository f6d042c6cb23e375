//! Loads the keys `tools`, `plan_first` and `scope`.

use std::time::Duration;

use serde_json::{Value, json};

use super::Loader;
use crate::domain::workflow::{RESERVED_TOOLS, TaskTool, ToolSpec, Workflow};
use crate::domain::{Error, Result, schema};
use crate::task::folder::name_of;
use crate::task::manifest::{Manifest, ToolKeys, ToolUser};
use crate::task::rules;

const MAX_TOOLS: usize = 64;
/// The longest name of a tool. With the prefix that the CLIs add, it stays within the vendors' limit of 64.
const MAX_NAME: usize = 48;

impl Loader<'_> {
    pub(super) fn workflow(&self, manifest: &Manifest, default_timeout: Duration) -> Result<Workflow> {
        let mut tools: Vec<TaskTool> = Vec::new();
        for (index, keys) in manifest.tools.iter().flatten().enumerate() {
            let at = format!("tools.{index}");
            if index == MAX_TOOLS {
                return Err(self.fault(&at, &format!("a task has at most {MAX_TOOLS} tools"), "merge some of them"));
            }
            let is_plain = keys.name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
            if !is_plain || !(1..=MAX_NAME).contains(&keys.name.len()) {
                let help = format!("use 1 to {MAX_NAME} letters, digits, _ and -");
                return Err(self.fault(&format!("{at}.name"), "this cannot be a tool's name", &help));
            }
            if RESERVED_TOOLS.contains(&&*keys.name) || tools.iter().any(|tool| tool.spec.name == keys.name) {
                return Err(self.fault(&format!("{at}.name"), "another tool has this name", "choose another"));
            }
            tools.push(self.tool(&at, keys, default_timeout)?);
        }
        let glob = |written: &str| {
            let pattern = name_of(written)?;
            globset::Glob::new(&pattern).map_err(|error| Error::usage(error.to_string())).map(|_| pattern)
        };
        let scope = self.each("scope", manifest.scope.as_ref(), glob)?;
        Ok(Workflow { tools, plan_first: manifest.plan_first.unwrap_or(false), scope })
    }

    fn tool(&self, at: &str, keys: &ToolKeys, default_timeout: Duration) -> Result<TaskTool> {
        let schema = self.at(&format!("{at}.schema"), object_schema(keys.schema.clone()))?;
        let command = format!("{at}.command");
        let mut argv = self.at(&command, self.argv(&keys.command))?;
        let as_agent = keys.user == Some(ToolUser::Agent);
        match argv.first_mut() {
            Some(program) if program.contains('{') => {
                return Err(self.fault(&command, "an argument cannot choose the program", "name the program first"));
            }
            // A relative path names one of the task's files, although the tool runs in the workspace.
            Some(program) if as_agent && program.contains('/') && !program.starts_with('/') => {
                *program = format!("{}/{}", crate::domain::container_layout::EVAL, name_of(program)?);
            }
            _ => {}
        }
        let timeout = self.optional(&format!("{at}.timeout"), keys.timeout.as_deref(), rules::duration)?;
        let spec =
            ToolSpec { name: keys.name.clone(), description: keys.description.clone().unwrap_or_default(), schema };
        Ok(TaskTool { spec, argv, as_agent, timeout: timeout.unwrap_or(default_timeout) })
    }
}

/// Checks a tool's schema, and adds `type` and `properties` if they are missing, since the vendors require both.
fn object_schema(written: Option<Value>) -> Result<Value> {
    let mut schema = written.unwrap_or_else(|| json!({}));
    let is_for_object = schema.as_object_mut().is_some_and(|keys| {
        keys.entry("properties").or_insert_with(|| json!({}));
        *keys.entry("type").or_insert_with(|| "object".into()) == "object"
    });
    if !is_for_object {
        return Err(Error::usage("this must be the JSON Schema of an object")
            .with_mend("write it like {properties: {size: {type: integer}}, required: [size]}"));
    }
    schema::check(&schema).map_err(Error::usage).map(|()| schema)
}
