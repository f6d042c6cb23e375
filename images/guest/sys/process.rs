//! The system calls that read and set what a process passes on to its children, and what those children used.

use std::ffi::c_int;
use std::io;
use std::os::fd::OwnedFd;

use super::{O_CLOEXEC, block, c, checked, owned, set_of};

const RESOURCES: usize = 16;
const CORE_WORDS: usize = 16;
const LIMIT_WORDS: usize = 2 * RESOURCES;

/// A process's resource limits, the cores that it may use, and its umask, as one row of numbers.
#[derive(Clone, Copy)]
pub struct Attributes([u64; LIMIT_WORDS + CORE_WORDS + 1]);

impl Attributes {
    pub fn own() -> Self {
        let mut words = [0; LIMIT_WORDS + CORE_WORDS + 1];
        for (resource, limit) in words[..LIMIT_WORDS].as_chunks_mut().0.iter_mut().enumerate() {
            c::getrlimit(resource as c_int, limit);
        }
        // SAFETY: the mask has room for that many bytes.
        unsafe { c::sched_getaffinity(0, 8 * CORE_WORDS, words[LIMIT_WORDS..].as_mut_ptr()) };
        let umask = c::umask(0);
        c::umask(umask);
        words[LIMIT_WORDS + CORE_WORDS] = umask.into();
        Self(words)
    }

    /// Gives them to this process. A value that the kernel refuses is above what this process has, which then stays.
    pub fn adopt(&self) {
        for (resource, limit) in self.0[..LIMIT_WORDS].as_chunks().0.iter().enumerate() {
            c::setrlimit(resource as c_int, limit);
        }
        // SAFETY: the mask has that many bytes.
        unsafe { c::sched_setaffinity(0, 8 * CORE_WORDS, self.0[LIMIT_WORDS..].as_ptr()) };
        c::umask(self.0[LIMIT_WORDS + CORE_WORDS] as u32);
    }

    pub fn to_bytes(self) -> Vec<u8> {
        self.0.iter().flat_map(|word| word.to_ne_bytes()).collect()
    }

    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let words: Vec<u64> = bytes.as_chunks().0.iter().map(|word| u64::from_ne_bytes(*word)).collect();
        words.try_into().ok().map(Self)
    }
}

/// Returns what this process's reaped children used: seconds and microseconds of user time, the same of system time,
/// and the largest resident size in KiB.
pub fn children_usage() -> [u32; 5] {
    const RUSAGE_CHILDREN: c_int = -1;
    let mut usage = [0; 18];
    c::getrusage(RUSAGE_CHILDREN, &mut usage);
    std::array::from_fn(|index| usage[index] as u32)
}

/// Blocks `signals`, and returns a descriptor from which they are read. Each takes 128 bytes, and begins with its number.
pub fn signal_reader(signals: &[c_int]) -> io::Result<OwnedFd> {
    block(signals)?;
    owned(c::signalfd(-1, &set_of(signals), O_CLOEXEC))
}

pub fn signal_group(leader: u32, signal: c_int) {
    c::kill(-(leader as c_int), signal);
}

/// Has `signal` end this process, if that is its default effect.
pub fn die_of(signal: c_int) -> io::Result<()> {
    const SIG_DFL: usize = 0;
    // SAFETY: the default action runs no handler.
    unsafe { c::signal(signal, SIG_DFL) };
    super::unblock_signals()?;
    checked(c::kill(std::process::id() as c_int, signal)).map(drop)
}
