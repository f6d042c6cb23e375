//! The memory and cores of a task's containers, within what the engine and a cluster's allocation have.

use crate::domain::{Error, Result, units};
use crate::runtime::{Allocation, EngineInfo};

/// With no limit of its own, a container leaves this share of the machine's memory to everything else.
const MEMORY_LEFT_TO_HOST: f64 = 0.2;

/// The limits that the engine will enforce.
#[derive(Debug, Clone, Default)]
pub struct Limits {
    pub memory: Option<u64>,
    pub cpus: Option<f64>,
    /// The names of the limits that the engine will not enforce.
    pub ignored: Vec<&'static str>,
    /// The memory that is given, if the machine has less than was asked for.
    pub lowered_memory: Option<u64>,
    /// The cores that are given, if the machine has fewer than were asked for.
    pub lowered_cpus: Option<f64>,
    pub(super) can_prioritize: bool,
}

impl Limits {
    /// Returns the limits of host processes, for which nothing is enforced.
    pub fn local(memory: Option<u64>, cpus: Option<f64>) -> Self {
        Self { ignored: memory.map(|_| "memory").into_iter().chain(cpus.map(|_| "cpus")).collect(), ..Self::default() }
    }

    /// Returns the error for running out of memory, if the machine gave less than was asked for and so is at fault.
    pub fn memory_shortfall(&self, who: &str) -> Option<Error> {
        let given = units::show_size(self.lowered_memory?);
        let cause =
            format!("{who} ran out of memory, and this machine gives it {given}, which is less than was asked for");
        Some(Error::environment(cause).with_mend("use a machine with more memory, or accept less with --memory"))
    }

    /// Refuses a limit that was asked for and that the engine would ignore.
    pub fn check_enforced(&self) -> Result<()> {
        match Vec::from_iter(self.ignored.iter().copied().filter(|name| *name != "pids")).join(" and ") {
            names if names.is_empty() => Ok(()),
            names => Err(Error::environment(format!("this engine would ignore the limit on {names}")).with_mend(
                "use cgroup v2 and delegate those controllers to your user, or run without the limit by giving \
                 --accept-ignored-limits",
            )),
        }
    }

    /// Takes the limits that were asked for, and lowers them to what the machine has.
    pub fn new(engine: &EngineInfo, ours: &Allocation, memory: Option<u64>, cpus: Option<f64>) -> Self {
        let asked = [
            ("memory", memory.or(ours.memory).is_some() && !engine.limits_memory),
            ("cpus", (cpus.is_some() || ours.cores.is_some()) && !engine.limits_cpus),
            ("pids", !engine.limits_pids),
        ];
        let most_memory = engine.memory.map(|bytes| (bytes as f64 * (1.0 - MEMORY_LEFT_TO_HOST)) as u64);
        let most_memory = most_memory.into_iter().chain(ours.memory_share()).min();
        let exceeds_machine = memory.zip(engine.memory).is_some_and(|(asked, all)| asked > all);
        let lowered_memory = most_memory.filter(|_| exceeds_machine);
        let asked_cpus = cpus;
        let cpus = cpus.into_iter().chain(ours.core_share().filter(|_| !engine.pins_cores)).reduce(f64::min);
        // The engine refuses more cores than it has.
        let cpus = cpus.map(|cpus| engine.cores.map_or(cpus, |cores| cpus.min(cores as f64)));
        Self {
            lowered_memory,
            lowered_cpus: cpus.filter(|given| asked_cpus.is_some_and(|asked| *given < asked)),
            can_prioritize: engine.limits_cpus,
            memory: lowered_memory.or(memory).or(most_memory).filter(|_| engine.limits_memory),
            cpus: cpus.filter(|_| engine.limits_cpus),
            ignored: asked.into_iter().filter(|(_, ignored)| *ignored).map(|(name, _)| name).collect(),
        }
    }
}
