//! The part of the machine that a scheduler gave this process. Containers are the engine's children, not ours, so
//! nothing keeps them to it unless we do.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use nix::sched::{CpuSet, sched_getaffinity};
use nix::unistd::Pid;

use crate::domain::{ContainerSettings, Error, Gpus, Result, text, units};

/// The share of the allocation's memory that containers get. The rest is for this process.
const MEMORY_FOR_CONTAINERS: f64 = 0.9;
const MIN_JOB_MEMORY: u64 = 256 << 20;

static ALLOCATION: LazyLock<Result<Allocation>> =
    LazyLock::new(|| Allocation::read(|name| std::env::var(name).ok(), allowed_cores()));

/// The cores, memory and GPUs that this process may use. `None` in a field means no limit.
#[derive(Debug, Default)]
pub struct Allocation {
    pub cores: Option<Vec<usize>>,
    /// The memory limit in bytes.
    pub memory: Option<u64>,
    /// The ids of the GPUs. Each container that uses one holds a clone, so its reference count is its load.
    gpus: Option<Mutex<Vec<Arc<String>>>>,
    /// The number of containers that share the allocation, less one.
    extra_jobs: AtomicUsize,
}

/// A container's GPUs, which others avoid until this is dropped.
pub(super) type GpuClaim = Vec<Arc<String>>;

/// Returns this process's allocation, which is read once from `SANDBOX_*` and Slurm's variables.
pub fn allocation() -> Result<&'static Allocation> {
    ALLOCATION.as_ref().map_err(Clone::clone)
}

/// Returns how many cores this process may keep busy.
pub fn cores() -> usize {
    let given = allocation().ok().and_then(|ours| ours.cores.as_ref());
    given.map_or_else(|| std::thread::available_parallelism().map_or(1, Into::into), Vec::len)
}

impl Allocation {
    fn read(variable: impl Fn(&str) -> Option<String>, allowed: Vec<usize>) -> Result<Self> {
        let unreadable = |name: &str, like: &str| {
            Error::usage(format!("${name} cannot be read")).with_mend(format!("write it like {like}"))
        };
        let job = variable("SLURM_JOB_ID");
        let slurm = |name: &str| job.as_ref().and_then(|_| variable(&format!("SLURM_{name}")));
        let number = |name: &str| slurm(name)?.parse::<u64>().ok().filter(|number| *number > 0);
        let count = match variable("SANDBOX_CPUS") {
            Some(text) => {
                Some(text.parse().ok().filter(|count| *count > 0).ok_or_else(|| unreadable("SANDBOX_CPUS", "8"))?)
            }
            None => number("CPUS_PER_TASK").or(number("CPUS_ON_NODE")),
        };
        let by_cores = number("MEM_PER_CPU").zip(count).map(|(each, count)| each.saturating_mul(count));
        let memory = match variable("SANDBOX_MEMORY") {
            Some(text) => Some(units::parse_size(&text).map_err(|_| unreadable("SANDBOX_MEMORY", "32g"))?),
            None => number("MEM_PER_NODE").or(by_cores).map(|mebibytes| mebibytes.saturating_mul(1 << 20)),
        };
        let gpus = variable("SANDBOX_GPUS").or(slurm("STEP_GPUS")).or(slurm("JOB_GPUS"));
        let gpus = gpus.or(job.as_ref().map(|_| String::new())).map(|ids| {
            Mutex::new(
                ids.split(',').map(str::trim).filter(|id| !id.is_empty()).map(|id| Arc::new(id.into())).collect(),
            )
        });
        // A scheduler that binds us has left only our own. If it does not, jobs on one node begin at different cores.
        let index = variable("JOB_COMPLETION_INDEX").and_then(|index| index.parse().ok());
        let job_number = number("JOB_ID").or(index).unwrap_or(std::process::id().into()) as usize;
        let cores = count.filter(|_| !allowed.is_empty()).map(|count| {
            let count = allowed.len().min(count as usize);
            allowed.iter().cycle().skip(job_number % allowed.len() * count).take(count).copied().collect()
        });
        Ok(Self { cores, memory, gpus, extra_jobs: 0.into() })
    }

    /// Returns how many containers with `settings` fit at once, each with GPUs of its own. It is at least 1.
    pub fn max_jobs(&self, settings: &ContainerSettings) -> usize {
        let claim = settings.gpus.as_ref().and_then(|wanted| self.claim(wanted).ok()?);
        let by_gpus = claim.zip(self.gpus.as_ref()).map_or(usize::MAX, |(claim, ours)| {
            ours.lock().unwrap_or_else(PoisonError::into_inner).len() / claim.len().max(1)
        });
        self.jobs_that_fit(settings.memory).min(by_gpus).max(1)
    }

    fn jobs_that_fit(&self, memory: Option<u64>) -> usize {
        let each = memory.unwrap_or_default().max(MIN_JOB_MEMORY);
        self.memory.map_or(usize::MAX, |all| (all / each) as usize)
    }

    /// Refuses to run `jobs` containers with these settings at once if they do not fit.
    pub fn check(&self, jobs: usize, ContainerSettings { memory, gpus, .. }: &ContainerSettings) -> Result<()> {
        if let Some(all) = self.memory.filter(|_| jobs > self.jobs_that_fit(*memory)) {
            let each = units::show_size(memory.unwrap_or_default().max(MIN_JOB_MEMORY));
            let all = units::show_size(all);
            let containers = text::count(jobs, "container");
            let verb = if jobs == 1 { "does" } else { "do" };
            return Err(Error::usage(format!("{containers} of {each} {verb} not fit the allocation's {all}"))
                .with_mend("ask the scheduler for more memory, or lower --jobs or --memory"));
        }
        gpus.as_ref().map_or(Ok(()), |wanted| self.claim(wanted).map(drop))
    }

    /// Divides the allocation among `jobs` containers that run at once, from now on.
    pub fn divide(&self, jobs: usize) {
        self.extra_jobs.store(jobs.saturating_sub(1), Ordering::Relaxed);
    }

    fn jobs(&self) -> f64 {
        self.extra_jobs.load(Ordering::Relaxed) as f64 + 1.0
    }

    /// Returns the memory limit, in bytes, of a container that names none.
    pub fn memory_share(&self) -> Option<u64> {
        self.memory.map(|all| (all as f64 * MEMORY_FOR_CONTAINERS / self.jobs()) as u64)
    }

    /// Returns one container's CPU quota, for an engine that cannot pin containers to cores.
    pub fn core_share(&self) -> Option<f64> {
        self.cores.as_ref().map(|cores| cores.len() as f64 / self.jobs())
    }

    /// Returns the cores as the engine's `cpuset`, such as `2,3`.
    pub(super) fn cpuset(&self) -> Option<String> {
        self.cores.as_ref().map(|cores| cores.iter().map(usize::to_string).collect::<Vec<_>>().join(","))
    }

    /// Claims the least used GPUs of the allocation. Returns `None` if no allocation restricts the GPUs.
    ///
    /// As in a Slurm job, a device's number is its index within the allocation.
    pub(super) fn claim(&self, wanted: &Gpus) -> Result<Option<GpuClaim>> {
        let Some(ours) = &self.gpus else { return Ok(None) };
        let ours = ours.lock().unwrap_or_else(PoisonError::into_inner);
        let chosen: Option<Vec<&Arc<String>>> = match wanted {
            Gpus::All => (!ours.is_empty()).then(|| ours.iter().collect()),
            Gpus::Count(count) => {
                let mut by_use: Vec<_> = ours.iter().collect();
                by_use.sort_by_cached_key(|gpu| Arc::strong_count(gpu));
                by_use.get(..usize::from(*count)).map(<[_]>::to_vec)
            }
            Gpus::Devices(ids) => {
                let named = |id: &String| ours.iter().find(|gpu| ***gpu == *id);
                ids.iter().map(|id| id.parse::<usize>().map_or_else(|_| named(id), |index| ours.get(index))).collect()
            }
        };
        let chosen = chosen.ok_or_else(|| {
            Error::usage(format!("the GPUs asked for are `{wanted}`, and the allocation has {}", ours.len()))
                .with_mend("ask the scheduler for them, as with --gpus=1, or name them in SANDBOX_GPUS")
        })?;
        Ok(Some(chosen.into_iter().cloned().collect()))
    }
}

fn allowed_cores() -> Vec<usize> {
    let Ok(set) = sched_getaffinity(Pid::from_raw(0)) else { return Vec::new() };
    (0..CpuSet::count()).filter(|core| set.is_set(*core) == Ok(true)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(variables: &str) -> Result<Allocation> {
        let value = |name: &str| variables.split(' ').find_map(|pair| pair.strip_prefix(&format!("{name}=")));
        Allocation::read(|name| value(name).map(Into::into), (0..8).collect())
    }

    #[test]
    fn slurms_variables_count_only_in_a_job_and_ours_beat_them() {
        let outside = read("SLURM_CPUS_ON_NODE=2 SLURM_MEM_PER_NODE=100").unwrap();
        assert!(outside.cores.is_none() && outside.memory.is_none() && outside.claim(&Gpus::All) == Ok(None));
        let job = read("SLURM_JOB_ID=9 SLURM_CPUS_ON_NODE=2 SLURM_MEM_PER_CPU=512").unwrap();
        assert_eq!((job.cpuset().unwrap(), job.memory), ("2,3".into(), Some(1 << 30)));
        assert!(job.claim(&Gpus::All).is_err());
        assert_eq!(read("SLURM_JOB_ID=9 SLURM_MEM_PER_NODE=1 SANDBOX_MEMORY=2g").unwrap().memory, Some(2 << 30));
        assert!(read("SANDBOX_CPUS=0").is_err() && read("SANDBOX_MEMORY=much").is_err());
    }

    #[test]
    fn the_shares_of_memory_never_add_up_to_more_than_there_is() {
        let ours = read("SANDBOX_MEMORY=4g").unwrap();
        let large = ContainerSettings { memory: Some(2 << 30), ..ContainerSettings::default() };
        assert!(ours.check(3, &large).is_err() && ours.check(17, &ContainerSettings::default()).is_err());
        ours.divide(ours.max_jobs(&large));
        assert!((1 << 30..2 << 30).contains(&ours.memory_share().unwrap()));
    }

    #[test]
    fn containers_get_different_gpus_of_the_allocation_while_there_are_enough() {
        let ours = read("SLURM_JOB_ID=1 SLURM_JOB_GPUS=4,6").unwrap();
        let claim = |wanted: &str| ours.claim(&wanted.parse().unwrap()).map(Option::unwrap);
        let (first, second) = (claim("1").unwrap(), claim("1").unwrap());
        assert_eq!([first[0].as_str(), second[0].as_str()], ["4", "6"]);
        drop(second);
        assert_eq!(*claim("1").unwrap()[0], "6");
        assert_eq!((claim("all").unwrap().len(), claim("device=1").unwrap()[0].as_str()), (2, "6"));
        assert!(claim("3").is_err() && claim("device=4").is_err());
        assert_eq!(ours.max_jobs(&ContainerSettings { gpus: Some(Gpus::Count(1)), ..ContainerSettings::default() }), 2);
    }
}
