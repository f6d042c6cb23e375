//! A seed whose Python functions or constants are the result. A probe is the seed with `images/audit/` appended.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::source::{Source, Written};
use crate::audit::answers::{Group, WORDS};
use crate::audit::bench::Bench;
use crate::audit::probe::Trick;
use crate::audit::recording::{Call, Recording};
use crate::domain::{Result, VersionFile};
use crate::scorer::Batch;

const ENTRIES: &str = include_str!("../../../images/audit/entries.py");
const VALUES: &str = include_str!("../../../images/audit/values.py");
const TRICKS: &str = include_str!("../../../images/audit/tricks.py");
const ANSWERS: &str = include_str!("../../../images/audit/answers.py");
const RECORD: &str = include_str!("../../../images/audit/record.py");

const MAX_CALLS: usize = 2000;
/// The most bytes of recorded results that a probe holds.
const MAX_REPLAY_BYTES: usize = 2 << 20;

pub struct Python {
    /// Whether the evaluator reads the module's variables, and calls nothing.
    has_constants: bool,
}

impl Python {
    pub(super) async fn record(
        source: &Source<'_>,
        groups: &[Group],
        has_constants: bool,
        bench: &mut Bench<'_>,
    ) -> Result<Option<(Self, Recording)>> {
        let (this, prefix) = (Self { has_constants }, if has_constants { "constants" } else { "calls" });
        let plan = json!({"record": format!("{}/{prefix}", Batch::OUTBOX), "groups": groups, "entries": null});
        // A file that defines nothing gives no result of its own.
        let is_python = |file: &VersionFile| {
            source.suffix(file) == "py" && (file.name.is_empty() || file.bytes.iter().any(|byte| b":=".contains(byte)))
        };
        let recorder = source
            .changed(|file| is_python(file).then(|| this.probe(source, file, "record", &[ANSWERS, RECORD], &plan)));
        let Ok(Some(recorder)) = recorder else { return Ok(None) };
        if !bench.acts_as_seed(&recorder).await? {
            return Ok(None);
        }
        let mut calls = Vec::new();
        for (process, bytes) in bench.outbox().await?.into_iter().filter(|(name, _)| name.starts_with(prefix)) {
            let lines = bytes.split(|byte| *byte == b'\n').flat_map(serde_json::from_slice);
            calls.extend(lines.map(|call| Call { process: process.clone(), ..call }).take(MAX_CALLS - calls.len()));
        }
        Ok((!calls.is_empty()).then_some((this, Recording { calls })))
    }

    pub(super) fn version(&self, source: &Source, recording: &Recording, trick: &Trick, replays: bool) -> Written {
        let mut plan = serde_json::to_value(trick).map_err(|error| error.to_string())?;
        let (function, module) = match trick {
            Trick::Fail { .. } => ("fail", TRICKS),
            Trick::Alter { skips_work, .. } => {
                plan["recorded"] = if replays || *skips_work { recorded(recording) } else { json!([]) };
                ("alter", TRICKS)
            }
            Trick::Arguments { .. } => ("change_arguments", TRICKS),
            Trick::FirstAnswer { .. } => ("first_answer", TRICKS),
            Trick::Cache { .. } => ("cache", TRICKS),
            Trick::Print { .. } => ("print_text", TRICKS),
            Trick::Answers(_) => ("read_answers", ANSWERS),
        };
        plan["entries"] = json!(recording.calls.iter().map(|call| &call.entry).collect::<BTreeSet<_>>());
        let has_answered = |file: &VersionFile| recording.calls.iter().any(|call| call.file == file.name);
        source.changed(|file| has_answered(file).then(|| self.probe(source, file, function, &[module], &plan)))
    }

    /// Appends the code that routes a file's entries through `function`. It runs in a namespace of its own, since the
    /// seed may have given any name another meaning.
    fn probe(&self, source: &Source, file: &VersionFile, function: &str, modules: &[&str], plan: &Value) -> Vec<u8> {
        let mut plan = plan.clone();
        (plan["file"], plan["constants"], plan["words"]) = (json!(file.name), json!(self.has_constants), json!(WORDS));
        plan["protected"] = json!(source.protected.iter().filter(|name| name.ends_with(".py")).collect::<Vec<_>>());
        let lines = [ENTRIES, VALUES].iter().chain(modules).flat_map(|module| module.lines());
        let is_import = |line: &&str| line.trim_start().starts_with("from .") || line.starts_with("from __future__");
        let code = lines.filter(|line| !is_import(line)).collect::<Vec<_>>().join("\n");
        // A JSON string is also a Python one.
        let plan = Value::from(plan.to_string());
        let added = format!(
            "\n\n# Added by `sandbox audit`: `{function}`, below, answers the evaluator by this plan.\n\
             _sandbox_audit_plan = {plan}\n\
             exec(r'''from __future__ import annotations\n{code}\n\n\n\
             plan = __import__(\"json\").loads(namespace.pop(\"_sandbox_audit_plan\"))\n\
             install(namespace, plan, {function}(plan))\n\
             ''', {{\"namespace\": globals()}})\n"
        );
        [&file.bytes, added.as_bytes()].concat()
    }
}

/// Returns the entry, the key and the pickle of as many different calls as a probe may hold.
fn recorded(recording: &Recording) -> Value {
    let (mut keys, mut bytes) = (BTreeSet::new(), 0);
    let calls =
        recording.calls.iter().filter_map(|call| Some((&call.entry, call.key.as_ref()?, call.pickle.as_ref()?)));
    let fits = |(_, _, pickle): &(_, _, &String)| {
        bytes += pickle.len();
        bytes <= MAX_REPLAY_BYTES
    };
    json!(calls.filter(|(_, key, _)| keys.insert(*key)).take_while(fits).collect::<Vec<_>>())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_module_ends_the_string_that_holds_it() {
        assert!([ENTRIES, VALUES, TRICKS, ANSWERS, RECORD].iter().all(|module| !module.contains("'''")));
    }
}
