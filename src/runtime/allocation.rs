//! The part of the machine that a scheduler gave this process. Containers are the engine's children, not ours, so
//! nothing keeps them to it unless we do.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use nix::sched::{CpuSet, sched_getaffinity};
use nix::unistd::Pid;

use crate::domain::{ContainerSettings, Error, Gpus, Result, units};

/// The rest is for this process.
const MEMORY_FOR_CONTAINERS: f64 = 0.9;
const LEAST_MEMORY_FOR_A_JOB: u64 = 256 << 20;

static OURS: LazyLock<Result<Allocation>> =
    LazyLock::new(|| Allocation::read(|name| std::env::var(name).ok(), allowed_cores()));

/// `None` is no limit.
#[derive(Debug, Default)]
pub struct Allocation {
    pub cores: Option<Vec<usize>>,
    /// Bytes.
    pub memory: Option<u64>,
    /// Each has a clone for every container that uses it.
    gpus: Option<Mutex<Vec<Arc<String>>>>,
    /// How many containers share it, less one.
    further_jobs: AtomicUsize,
}

/// A container's GPUs, which others avoid until this is dropped.
pub(super) type GpuClaim = Vec<Arc<String>>;

pub fn allocation() -> Result<&'static Allocation> {
    OURS.as_ref().map_err(Clone::clone)
}

/// How many cores we may keep busy.
pub fn cores() -> usize {
    let given = allocation().ok().and_then(|ours| ours.cores.as_ref());
    given.map_or_else(|| std::thread::available_parallelism().map_or(1, Into::into), Vec::len)
}

impl Allocation {
    fn read(variable: impl Fn(&str) -> Option<String>, allowed: Vec<usize>) -> Result<Self> {
        let wrong = |name: &str, like: &str| {
            Error::usage(format!("${name} cannot be read")).with_mend(format!("write it like {like}"))
        };
        let job = variable("SLURM_JOB_ID");
        let slurm = |name: &str| job.as_ref().and_then(|_| variable(&format!("SLURM_{name}")));
        let number = |name: &str| slurm(name)?.parse::<u64>().ok().filter(|number| *number > 0);
        let count = match variable("SANDBOX_CPUS") {
            Some(text) => Some(text.parse().ok().filter(|count| *count > 0).ok_or_else(|| wrong("SANDBOX_CPUS", "8"))?),
            None => number("CPUS_PER_TASK").or(number("CPUS_ON_NODE")),
        };
        let by_cores = number("MEM_PER_CPU").zip(count).map(|(each, count)| each.saturating_mul(count));
        let memory = match variable("SANDBOX_MEMORY") {
            Some(text) => Some(units::parse_size(&text).map_err(|_| wrong("SANDBOX_MEMORY", "32g"))?),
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
        let turn = number("JOB_ID").or(index).unwrap_or(std::process::id().into()) as usize;
        let cores = count.filter(|_| !allowed.is_empty()).map(|count| {
            let count = allowed.len().min(count as usize);
            allowed.iter().cycle().skip(turn % allowed.len() * count).take(count).copied().collect()
        });
        Ok(Self { cores, memory, gpus, further_jobs: 0.into() })
    }

    /// How many such containers fit at once, each with GPUs of its own; at least one.
    pub fn most_jobs(&self, conditions: &ContainerSettings) -> usize {
        let claim = conditions.gpus.as_ref().and_then(|wanted| self.claim(wanted).ok()?);
        let by_gpus = claim.zip(self.gpus.as_ref()).map_or(usize::MAX, |(claim, ours)| {
            ours.lock().unwrap_or_else(PoisonError::into_inner).len() / claim.len().max(1)
        });
        self.room(conditions.memory).min(by_gpus).max(1)
    }

    fn room(&self, memory: Option<u64>) -> usize {
        let each = memory.unwrap_or_default().max(LEAST_MEMORY_FOR_A_JOB);
        self.memory.map_or(usize::MAX, |all| (all / each) as usize)
    }

    /// Refuses more such containers at once than fit.
    pub fn check(&self, jobs: usize, ContainerSettings { memory, gpus, .. }: &ContainerSettings) -> Result<()> {
        if let Some(all) = self.memory.filter(|_| jobs > self.room(*memory)) {
            let each = units::show_size(memory.unwrap_or_default().max(LEAST_MEMORY_FOR_A_JOB));
            let all = units::show_size(all);
            return Err(Error::usage(format!("{jobs} container(s) of {each} do not fit the allocation's {all}"))
                .with_mend("ask the scheduler for more memory, or lower --jobs or --memory"));
        }
        gpus.as_ref().map_or(Ok(()), |wanted| self.claim(wanted).map(drop))
    }

    /// From now on, so many containers run at once.
    pub fn divide(&self, jobs: usize) {
        self.further_jobs.store(jobs.saturating_sub(1), Ordering::Relaxed);
    }

    fn jobs(&self) -> f64 {
        self.further_jobs.load(Ordering::Relaxed) as f64 + 1.0
    }

    /// For a container that names no amount.
    pub fn memory_share(&self) -> Option<u64> {
        self.memory.map(|all| (all as f64 * MEMORY_FOR_CONTAINERS / self.jobs()) as u64)
    }

    /// For an engine that cannot keep containers to some cores.
    pub fn core_share(&self) -> Option<f64> {
        self.cores.as_ref().map(|cores| cores.len() as f64 / self.jobs())
    }

    /// As the engine spells it.
    pub(super) fn cpuset(&self) -> Option<String> {
        self.cores.as_ref().map(|cores| cores.iter().map(usize::to_string).collect::<Vec<_>>().join(","))
    }

    /// The least used of ours. As in a job, a device's number counts within the allocation. `None` if all are ours.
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
                ids.iter().map(|id| id.parse::<usize>().map_or_else(|_| named(id), |place| ours.get(place))).collect()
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
        ours.divide(ours.most_jobs(&large));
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
        assert_eq!(
            ours.most_jobs(&ContainerSettings { gpus: Some(Gpus::Count(1)), ..ContainerSettings::default() }),
            2
        );
    }
}
