//! Finds which processor a machine has.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::sync::LazyLock;

/// The name of the host's processor, if the kernel reports one.
pub static CPU_MODEL: LazyLock<Option<String>> =
    LazyLock::new(|| model_in(BufReader::new(File::open("/proc/cpuinfo").ok()?)));

/// Reads the first core's name from `/proc/cpuinfo`. ARM's kernels give a part number in its place.
pub(super) fn model_in(cpu_info: impl BufRead) -> Option<String> {
    let lines = cpu_info.lines().map_while(Result::ok);
    let first_core = lines.take_while(|line| !line.is_empty());
    let names = first_core.filter_map(|line| {
        let (key, value) = line.split_once(':')?;
        ["model name", "cpu", "CPU implementer", "CPU part"].contains(&key.trim()).then(|| value.trim().to_owned())
    });
    names.reduce(|all, name| format!("{all} {name}"))
}
