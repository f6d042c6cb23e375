//! Keeps the host's copy of a workspace up to date: it lists what has changed, and sends the files that are asked for.
//!
//! It runs as the agent, so the host checks again all that it says.

mod events;
mod scan;

use std::collections::BTreeMap;
use std::fs::{self, OpenOptions, Permissions};
use std::io::{self, Read};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use self::events::Events;
use self::scan::{Scan, describe};
use crate::files::FileWriter;
use crate::host::Host;
use crate::listing::{self, Listed};
use crate::sys::{self, PollFd, READABLE};
use crate::wire::{self, Kind};
use crate::{procfs, tree};

/// A file that is still open counts as whole once it has not changed for this long.
const STILL: Duration = Duration::from_millis(250);
/// A file that is written without pause is listed after this long.
const LONGEST_DELAY: Duration = Duration::from_secs(5);
/// Two writes that are this far apart give a file different times.
const CLOCK_TICK: Duration = Duration::from_millis(11);
/// The pause between scans is this many times as long as one takes, which bounds their share of a processor.
const PAUSE_PER_SCAN: u32 = 10;
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

struct Mirror<'a> {
    host: Host,
    /// The workspace comes first.
    roots: &'a [&'a Path],
    events: Events,
    /// What the host has been told.
    listed: BTreeMap<PathBuf, Listed>,
    /// Since when a changed file has been waiting to become whole.
    delayed_since: Option<Instant>,
    next_scan: Instant,
}

/// Serves the host's requests until its input ends.
pub fn run(roots: &[&Path]) -> io::Result<()> {
    // These ask the agent's processes to end, and what they then save must still be copied.
    sys::block(&[sys::SIGINT, sys::SIGTERM])?;
    roots.iter().try_for_each(|root| fs::set_permissions(root, Permissions::from_mode(0o700)))?;
    let (host, events, next_scan) = (Host::new()?, Events::new(), Instant::now());
    let mut mirror = Mirror { host, roots, events, listed: BTreeMap::new(), delayed_since: None, next_scan };
    let (mut writer, mut wanted) = (FileWriter::default(), Vec::new());
    while let Some(frame) = mirror.host.receive()? {
        if frame.kind == Kind::Remove {
            discard(frame.path(), roots)?;
        } else if !writer.apply(&frame)? {
            match frame.kind {
                Kind::List => mirror.list(Duration::from_millis(frame.number.into()))?,
                Kind::Fetch => wanted.push(frame.path().to_owned()),
                // The host reads nothing until it has asked for all.
                _ => wanted.drain(..).try_for_each(|path| mirror.send_file(&path))?,
            }
        }
    }
    Ok(())
}

/// Removes what is at `path`, or moves it out of the way if the agent has made that impossible.
fn discard(path: &Path, roots: &[&Path]) -> io::Result<()> {
    let above: Vec<_> = path.ancestors().skip(1).take_while(|folder| !roots.contains(folder)).collect();
    for folder in above.into_iter().rev() {
        match folder.symlink_metadata() {
            Ok(found) if found.is_dir() => fs::set_permissions(folder, Permissions::from_mode(0o700))?,
            Ok(_) => fs::remove_file(folder)?,
            Err(_) => break,
        }
    }
    tree::remove(path).or_else(|_| fs::rename(path, path.with_added_extension(age(0).as_nanos().to_string())))
}

/// Returns the time since a number of nanoseconds after 1970.
fn age(time: u64) -> Duration {
    (SystemTime::UNIX_EPOCH + Duration::from_nanos(time)).elapsed().unwrap_or_default()
}

impl Mirror<'_> {
    /// Lists the changes, after waiting up to `patience` for one. With no patience, half-written files are listed too.
    fn list(&mut self, patience: Duration) -> io::Result<()> {
        let (input, top) = (self.host.input_fd(), self.roots[0]);
        if !patience.is_zero() {
            let pause = self.next_scan.saturating_duration_since(Instant::now()).min(LONGEST_PAUSE);
            sys::poll(&mut [PollFd::new(input, READABLE)], Some(pause))?;
            let must_poll = self.delayed_since.is_some() || !self.events.are_reported();
            self.events.wait(input, top, if must_poll { patience.min(STILL) } else { patience })?;
        }
        let was_alone = patience.is_zero() && !procfs::count_processes(sys::own_uid()).0;
        self.events.read(top);
        let (began, saved) = (Instant::now(), std::mem::take(&mut self.events.saved));
        let Scan { entries, is_partial } = Scan::of(self.roots, |folder| self.events.watch(folder));
        self.next_scan = Instant::now() + began.elapsed() * PAUSE_PER_SCAN;

        let takes_all = patience.is_zero() || self.delayed_since.is_some_and(|since| since.elapsed() > LONGEST_DELAY);
        let (mut out, mut newest, mut has_delayed) = (Vec::new(), 0, false);
        for (path, _) in self.listed.extract_if(.., |path, _| !entries.contains_key(path)) {
            wire::encode(&mut out, Kind::Remove, 0, path.as_os_str().as_encoded_bytes());
        }
        for (path, now) in entries {
            if self.listed.get(&path) == Some(&now) {
            } else if takes_all || saved.contains(&path) || age(now.changed) >= STILL {
                newest = newest.max(now.changed);
                now.encode(&mut out, &path);
                self.listed.insert(path, now);
            } else {
                has_delayed = true;
            }
        }
        self.delayed_since = has_delayed.then(|| self.delayed_since.unwrap_or(began));
        // Whatever is written after the host has read a file must show in that file's time.
        std::thread::sleep(CLOCK_TICK.saturating_sub(age(newest)));
        let flags = (u32::from(was_alone) * listing::WAS_ALONE) | (u32::from(is_partial) * listing::IS_PARTIAL);
        wire::encode(&mut out, Kind::Finish, flags, &[]);
        self.host.send_frames(&out)
    }

    /// Sends at most as many bytes as were listed, and then whether the file is still as it was listed.
    fn send_file(&mut self, path: &Path) -> io::Result<()> {
        let opened = OpenOptions::new().read(true).custom_flags(sys::O_NONBLOCK).open(path);
        let listed = self.listed.get(path).cloned().unwrap_or_default();
        let (mut is_read, mut chunk) = (opened.is_ok(), Vec::new());
        if let Ok(file) = opened {
            let mut rest = file.take(listed.size);
            while is_read && rest.limit() > 0 {
                chunk.clear();
                is_read = (&mut rest).take(256 << 10).read_to_end(&mut chunk).is_ok_and(|count| count > 0);
                self.host.send(Kind::Data, 0, &chunk)?;
            }
        }
        let outcome = match path.symlink_metadata().ok().and_then(|found| describe(path, &found)) {
            now if now != Some(listed) => listing::CHANGED,
            _ if is_read => listing::AS_LISTED,
            _ => listing::UNREADABLE,
        };
        self.host.send(Kind::Exit, outcome, &[])
    }
}
