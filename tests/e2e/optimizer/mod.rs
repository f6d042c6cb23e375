//! Skills, and the second model that reviews trials and tunes them.

mod review;
mod skill;
mod tune;

use serde_json::Value;

use crate::endings::upstream::TOKEN;
use crate::support::{BASE_IMAGE, Finished, Running, Scene, containers_of};

/// Runs a command that has an optimizer, with a made-up login, and checks that it leaves no container.
fn call(scene: &Scene, arguments: &[&str]) -> Finished {
    let mut command = scene.sandbox(&[arguments, &["--image", BASE_IMAGE]].concat());
    command.env("CLAUDE_CODE_OAUTH_TOKEN", TOKEN);
    let finished = Running::start(command).finish();
    assert_eq!(containers_of(finished.pid), Vec::<String>::new());
    finished
}

fn column(rows: &Value, key: &str) -> Value {
    rows.as_array().unwrap().iter().map(|row| row[key].clone()).collect()
}
