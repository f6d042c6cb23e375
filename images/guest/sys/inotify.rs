//! The system calls that report the changes in a folder.

use std::ffi::{CString, c_char, c_int};
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::{O_CLOEXEC, O_NONBLOCK, checked, owned};

const IN_CLOSE_WRITE: u32 = 0x8;
const IN_MOVED_FROM: u32 = 0x40;
const IN_MOVED_TO: u32 = 0x80;
const IN_CREATE: u32 = 0x100;
const IN_DELETE: u32 = 0x200;
const IN_Q_OVERFLOW: u32 = 0x4000;
const IN_IGNORED: u32 = 0x8000;
const IN_ISDIR: u32 = 0x4000_0000;

unsafe extern "C" {
    safe fn inotify_init1(flags: c_int) -> c_int;
    fn inotify_add_watch(fd: c_int, path: *const c_char, mask: u32) -> c_int;
}

pub struct Event {
    pub watch: i32,
    pub name: String,
    pub is_folder: bool,
    /// Whether it says that events were lost.
    pub is_overflow: bool,
    /// Whether a file was closed after writing, or moved into place.
    pub is_saved: bool,
    pub is_watch_gone: bool,
}

/// Opens a queue whose reads do not block.
pub fn open() -> io::Result<OwnedFd> {
    owned(inotify_init1(O_CLOEXEC | O_NONBLOCK))
}

/// Returns the number by which events name `folder`.
pub fn watch_new_entries(queue: &File, folder: &Path) -> io::Result<i32> {
    watch(queue, folder, IN_CREATE | IN_MOVED_TO)
}

/// Works like [`watch_new_entries`], and also reports the entries that are saved or removed.
pub fn watch_changes(queue: &File, folder: &Path) -> io::Result<i32> {
    watch(queue, folder, IN_CREATE | IN_MOVED_TO | IN_CLOSE_WRITE | IN_MOVED_FROM | IN_DELETE)
}

fn watch(queue: &File, folder: &Path, mask: u32) -> io::Result<i32> {
    let path = CString::new(folder.as_os_str().as_bytes())?;
    // SAFETY: the path is a C string that outlives the call.
    checked(unsafe { inotify_add_watch(queue.as_raw_fd(), path.as_ptr(), mask) })
}

/// Parses what one read of the queue gave. An event is four numbers, the last of which is its padded name's length.
pub fn events(mut bytes: &[u8]) -> impl Iterator<Item = Event> {
    std::iter::from_fn(move || {
        let (numbers, _) = bytes.split_off(..16)?.as_chunks::<4>();
        let [watch, mask, _, length] = std::array::from_fn(|index| u32::from_ne_bytes(numbers[index]));
        let name = String::from_utf8_lossy(bytes.split_off(..length as usize)?).trim_end_matches('\0').to_owned();
        Some(Event {
            watch: watch as i32,
            name,
            is_folder: mask & IN_ISDIR != 0,
            is_overflow: mask & IN_Q_OVERFLOW != 0,
            is_saved: mask & (IN_CLOSE_WRITE | IN_MOVED_TO) != 0 && mask & IN_ISDIR == 0,
            is_watch_gone: mask & IN_IGNORED != 0,
        })
    })
}
