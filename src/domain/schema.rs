//! Checking values against a JSON Schema. A schema may come from a stranger, so it can refer to no file or URL.

use boon::{CompileError, Compiler, SchemaIndex, Schemas, SchemeUrlLoader};
use serde_json::Value;

use super::text;

const PLACE: &str = "urn:schema";

pub fn check(schema: &Value) -> Result<(), String> {
    compile(schema).map(drop)
}

/// An error says, on one line, what is wrong and where.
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
    let words = |error: CompileError| text::one_line(&format!("{error:#}"), 500);
    compiler.add_resource(PLACE, schema.clone()).map_err(words)?;
    let index = compiler.compile(PLACE, &mut schemas).map_err(words)?;
    Ok((schemas, index))
}
