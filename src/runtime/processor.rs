//! Finds which processor the host has.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::sync::LazyLock;

/// The name of the host's processor, if the kernel reports one.
pub static CPU_MODEL: LazyLock<Option<String>> = LazyLock::new(cpu_model);

/// Reads the first core's name from `/proc/cpuinfo`. ARM's kernels give a part number in its place.
fn cpu_model() -> Option<String> {
    let lines = BufReader::new(File::open("/proc/cpuinfo").ok()?).lines().map_while(Result::ok);
    let first_core = lines.take_while(|line| !line.is_empty());
    let names = first_core.filter_map(|line| {
        let (key, value) = line.split_once(':')?;
        ["model name", "cpu", "CPU implementer", "CPU part"].contains(&key.trim()).then(|| value.trim().to_owned())
    });
    names.reduce(|all, name| format!("{all} {name}"))
}
