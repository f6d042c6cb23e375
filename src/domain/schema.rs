//! Checks values against a JSON Schema. A schema may be untrusted, so it cannot refer to a file or URL.

use boon::{CompileError, Compiler, SchemaIndex, Schemas, SchemeUrlLoader};
use serde_json::Value;

use super::text;

const SCHEMA_URL: &str = "urn:schema";

/// Checks that `schema` is itself a valid JSON Schema.
pub fn check(schema: &Value) -> Result<(), String> {
    compile(schema).map(drop)
}

/// Checks `value` against `schema`. The error says, on one line, what is wrong and where.
pub fn validate(schema: &Value, value: &Value) -> Result<(), String> {
    let (schemas, index) = compile(schema)?;
    schemas.validate(value, index).map_err(|error| {
        let causes: Vec<_> = error.causes.iter().map(ToString::to_string).collect();
        text::one_line(&causes.join("; "), 1000)
    })
}

fn compile(schema: &Value) -> Result<(Schemas, SchemaIndex), String> {
    let (mut schemas, mut compiler) = (Schemas::new(), Compiler::new());
    compiler.use_loader(Box::new(SchemeUrlLoader::new()));
    let describe = |error: CompileError| text::one_line(&format!("{error:#}"), 500);
    compiler.add_resource(SCHEMA_URL, schema.clone()).map_err(describe)?;
    let index = compiler.compile(SCHEMA_URL, &mut schemas).map_err(describe)?;
    Ok((schemas, index))
}
