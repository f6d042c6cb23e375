//! Runs two agents on one task at once, from Rust. It needs no account:
//!
//!     make base-image && cargo run --example library -- sandbox-base:local
#![allow(clippy::print_stdout)]

use sandbox::{Error, Trial};

const TASK: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/radar-codes");
const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/scripts/radar-codes.json");

#[tokio::main]
async fn main() -> Result<(), Error> {
    let trial = std::env::args().nth(1).into_iter().fold(Trial::new(TASK), Trial::base_image);
    println!("seed: {:?}", trial.score(None).await?.valid_score());

    // Without `script`, this is Claude Code on your subscription.
    let (claude, idle) = (trial.clone().script(SCRIPT).turns(20), trial.command("true"));
    for summary in <[_; 2]>::from(tokio::try_join!(claude.run(), idle.run())?) {
        // Only a completed trial has a final score, so a failure cannot pass for a zero.
        match summary.final_score {
            Some(score) => println!("{}: {score:.3}, in {}", summary.agent, summary.run_dir.display()),
            None => println!("{}: {} ({})", summary.agent, summary.status, summary.error.unwrap_or_default()),
        }
    }
    Ok(())
}
