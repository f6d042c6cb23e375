//! Refuses a flag that a CLI cannot honour, so that none is ignored in silence.

use crate::agent::{Cli, Route, Supplier};
use crate::domain::workflow::Bridge;
use crate::domain::{Error, Result, Settings};

pub fn check(cli: &dyn Cli, settings: &Settings) -> Result<()> {
    let (can, is_direct) = (cli.capabilities(), matches!(cli.route(), Route::Direct(_)));
    let unrelayed = "does not send its requests through the gateway";
    let unmet = [
        ("--script", settings.script.is_some() && is_direct, unrelayed),
        ("--upstream", settings.upstream.is_some() && is_direct, unrelayed),
        ("--max-usage", settings.usage_policy.max_usage.is_some() && is_direct, unrelayed),
        ("--max-cost", settings.max_cost.is_some() && can.usage != Supplier::Gateway, "reports usage only as it ends"),
        ("--bridge", settings.bridge.is_some() && can.mcp == Supplier::Nobody, "does not speak MCP"),
        (
            "--bridge only",
            settings.bridge == Some(Bridge::Only) && can.tools_off == Supplier::Nobody,
            "cannot be run without its own tools",
        ),
    ];
    unmet.into_iter().find(|(_, is_unmet, _)| *is_unmet).map_or(Ok(()), |(flag, _, why)| {
        Err(Error::usage(format!("{flag} cannot apply, because {} {why}", cli.name()))
            .with_mend("remove it, or choose another agent; `sandbox doctor` shows what each can do"))
    })
}
