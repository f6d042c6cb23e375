//! The frames that host and guest exchange. Both compile this file.
//!
//! A frame is a kind (one byte), a number and a payload length (four bytes each, big-endian), then the payload.

/// The bytes of a frame before its payload.
pub const HEADER_BYTES: usize = 9;
/// The most bytes that a payload may have. A larger file travels in several frames.
pub const MAX_PAYLOAD: usize = 1 << 20;
/// The bytes that one connection may have in flight, each way, before the receiver gives credit.
pub const WINDOW: u32 = 256 << 10;
/// The guest's path in a container.
pub const GUEST: &str = "/opt/sandbox/guest";
/// The user that runs the task's scorer.
pub const SCORER_UID: u32 = 60001;
/// The user that runs a solution's code under sealed scoring.
pub const CANDIDATE_UID: u32 = 60002;
/// The scorer's scratch folder, which is emptied around each scoring. The scorer's uid owns it, and only the
/// candidate's may pass through it.
pub const SCORER_SCRATCH: &str = "/var/lib/sandbox/scorer";
/// The candidate's scratch folder, which is kept like [`SCORER_SCRATCH`].
pub const CANDIDATE_SCRATCH: &str = "/var/lib/sandbox/candidate";
/// The mode of both scratch folders. Each has the other user's group.
pub const SCRATCH_MODE: u32 = 0o710;
/// The folders of a container in which every user may make files.
pub const TEMPORARY_FOLDERS: [&str; 3] = ["/tmp", "/var/tmp", "/dev/shm"];
/// The socket on which the candidate's supervisor serves `sandbox-run`.
pub const RUN_SOCKET: &str = "/var/lib/sandbox/candidate/run";
/// Begins the line of the script `sandbox-run` that holds the pid of that supervisor.
pub const SERVER_LINE: &str = "# server ";
/// Begins each line of that script that names a variable which the solution does not get.
pub const WITHHELD_LINE: &str = "# withheld ";
/// The note that says that the solution's user has run something. The harness sends it too.
pub const NOTE_RAN: &str = "ran";
/// The note by which a bench asks for the agent to be paused. It starts its timed run when its input ends.
pub const NOTE_TIMING: &str = "timing";
/// The first argument of a guest that runs in a container. It lets the guest kill every process of its uid and remove
/// that uid's temporary files, so it must never be given on the host.
pub const IN_CONTAINER: &str = "--in-container";
/// The exit code of a guest command that could not do its job.
pub const GUEST_FAILED: u8 = 125;
/// The URL path to which `run_eval.sh` posts its files.
pub const EVALUATE_PATH: &str = "/sandbox/evaluate";
/// The most bytes that a solution may have.
pub const MAX_SOLUTION_BYTES: u64 = 16 << 20;
/// The most files and folders that a folder solution may have.
pub const MAX_SOLUTION_FILES: usize = 1000;
/// The names that tools leave in a folder solution, and that are no part of it.
pub const IGNORED_NAMES: [&str; 3] = ["__pycache__", ".git", ".DS_Store"];

/// Returns a path without its suffixes, if Python can import the file there.
pub fn python_module(path: &str) -> Option<&str> {
    let start = path.rfind('/').map_or(0, |slash| slash + 1);
    let dot = start + path[start..].find('.')?;
    (dot > start && (matches!(&path[dot..], ".py" | ".pyc") || path.ends_with(".so"))).then(|| &path[..dot])
}

/// Declares `Kind` together with the table that decodes its byte.
macro_rules! kinds {
    ($($(#[$doc:meta])* $name:ident,)+) => {
        /// What a frame means, and how its number and payload are read.
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        pub enum Kind { $($(#[$doc])* $name,)+ }
        const KINDS: &[Kind] = &[$(Kind::$name,)+];
    };
}

kinds! {
    /// The relay is listening, or the supervisor with pid `number` serves `sandbox-run`.
    Ready,
    /// Connection `number` was accepted. The payload is the port, and the uid that connected.
    Open,
    /// Carries bytes of connection `number`, or of the last `File`.
    Data,
    /// The receiver has passed on bytes of connection `number`. The payload is their count.
    Credit,
    /// The sender has no more bytes for connection `number`.
    Finish,
    /// Connection `number` is gone.
    Reset,
    /// Asks about the processes of uid `number`. The answer's payload is the out-of-memory kills, the refused forks,
    /// 1 if that uid may have a process, how many of its processes are neither stopped nor dead, their
    /// processor time in hundredths of a second, and the mebibytes that are free on the engine's disk.
    ProcessStats,
    /// The relay reports that its container was frozen. The number is for how many milliseconds.
    Thawed,
    /// Adds one word to the program's command line.
    Argument,
    /// Adds a folder at the end of the program's `PATH`.
    AppendPath,
    /// Sets a variable of the program. The payload is `NAME=value`.
    Variable,
    /// Drops the inherited variables whose names start with the payload.
    Unset,
    /// Sets the program's working directory.
    Directory,
    /// Starts the program. Under the supervisor, descriptor `number` is its verdict channel.
    Start,
    /// Creates the folder at the payload's path, with mode `number`.
    Folder,
    /// Creates the file at the payload's path, with mode `number`.
    File,
    /// Creates a symbolic link. The payload is its path, a NUL, and its target.
    Link,
    /// Copies a tree, with only the bits of each file's mode that `number` has. The payload is its path, a NUL, and the
    /// copy's path.
    Copy,
    /// Removes what is at the payload's path, and the folders that this leaves empty.
    Remove,
    /// Carries the program's whole input.
    Input,
    /// Carries what the program printed.
    Log,
    /// Carries what process `number` wrote to the verdict channel.
    Verdict,
    /// The program is running as process `number`.
    Started,
    /// The program ended with wait status `number`. The payload counts the processes that outlived their parents, the
    /// out-of-memory kills, and the refused forks.
    Exit,
    /// Says why a program could not be started (`number` is the errno), or a solution could not be read.
    Problem,
    /// Drops from the program's variables every path below the payload's folder.
    ExcludePath,
    /// Asks a supervisor to serve `sandbox-run`.
    Serve,
    /// Carries what a process of the scorer's has sent to its supervisor's `notes` socket.
    Note,
    /// Asks for signal `number` to be sent to the program.
    Signal,
    /// Sets the time of the last `File`'s modification. The payload is its seconds and its nanoseconds.
    Modified,
    /// Asks the mirror for what has changed, as soon as anything has or `number` milliseconds have passed.
    List,
    /// Describes a file, a folder or a link that has changed.
    Entry,
    /// Asks the mirror for the file at the payload's path. It sends all that were asked for at the next `Finish`.
    Fetch,
    /// These try to take, or release, the lock with index `number`. The answer's number is 1 if that worked.
    Lock,
    LockShared,
    Unlock,
}

/// One message between host and guest.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Frame {
    pub kind: Kind,
    pub number: u32,
    pub payload: Vec<u8>,
}

impl Frame {
    /// Reads the payload as four-byte numbers. Those that it lacks are 0.
    pub fn numbers<const N: usize>(&self) -> [u32; N] {
        let (chunks, _) = self.payload.as_chunks();
        std::array::from_fn(|index| chunks.get(index).map_or(0, |bytes| u32::from_be_bytes(*bytes)))
    }

    /// Reads the payload as text.
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.payload).into_owned()
    }

    /// Reads the payload as a path, which need not be UTF-8.
    pub fn path(&self) -> &std::path::Path {
        <std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(&self.payload).as_ref()
    }
}

/// Encodes numbers as a payload, for [`Frame::numbers`] to read.
pub fn pack(numbers: &[u32]) -> Vec<u8> {
    numbers.iter().flat_map(|number| number.to_be_bytes()).collect()
}

/// Appends one frame to `out`.
pub fn encode(out: &mut Vec<u8>, kind: Kind, number: u32, payload: &[u8]) {
    out.push(kind as u8);
    out.extend(number.to_be_bytes());
    out.extend((payload.len() as u32).to_be_bytes());
    out.extend(payload);
}

/// Appends a `File` frame, and the `Data` frames that carry its bytes.
pub fn encode_file(out: &mut Vec<u8>, name: &str, mode: u32, bytes: &[u8]) {
    encode(out, Kind::File, mode, name.as_bytes());
    for chunk in bytes.chunks(MAX_PAYLOAD) {
        encode(out, Kind::Data, 0, chunk);
    }
}

/// Returns a frame's kind, number and payload length.
pub fn decode_header(header: [u8; HEADER_BYTES]) -> std::io::Result<(Kind, u32, usize)> {
    let [kind, a, b, c, d, length @ ..] = header;
    let length = u32::from_be_bytes(length) as usize;
    match KINDS.get(usize::from(kind)) {
        Some(kind) if length <= MAX_PAYLOAD => Ok((*kind, u32::from_be_bytes([a, b, c, d]), length)),
        _ => Err(std::io::Error::new(std::io::ErrorKind::InvalidData, "not a frame")),
    }
}

/// Reads the next frame and no byte beyond it, or returns `None` at the end of the input.
pub fn read(input: &mut impl std::io::Read) -> std::io::Result<Option<Frame>> {
    let mut header = [0; HEADER_BYTES];
    match input.read_exact(&mut header) {
        Err(error) if error.kind() == std::io::ErrorKind::UnexpectedEof => return Ok(None),
        other => other?,
    }
    let (kind, number, length) = decode_header(header)?;
    let mut payload = vec![0; length];
    input.read_exact(&mut payload)?;
    Ok(Some(Frame { kind, number, payload }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_frame_is_a_kind_a_number_a_length_and_a_payload() {
        let mut bytes = Vec::new();
        encode(&mut bytes, Kind::Data, 0x0102_0304, b"hi");
        assert_eq!(bytes, [2, 1, 2, 3, 4, 0, 0, 0, 2, b'h', b'i']);
    }

    #[test]
    fn every_kind_is_read_back_and_the_bytes_after_it_stay_unread() {
        for &kind in KINDS {
            let mut bytes = Vec::new();
            encode(&mut bytes, kind, u32::MAX, b"payload");
            bytes.extend(b"rest");
            let mut input = &bytes[..];
            assert_eq!(read(&mut input).unwrap(), Some(Frame { kind, number: u32::MAX, payload: b"payload".into() }));
            assert_eq!(input, b"rest");
        }
    }

    #[test]
    fn a_large_file_is_split_into_payloads_that_can_be_read() {
        let mut bytes = Vec::new();
        encode_file(&mut bytes, "name", 0o644, &vec![7; MAX_PAYLOAD + 1]);
        let mut input = &bytes[..];
        let frames = std::iter::from_fn(|| read(&mut input).unwrap());
        let sizes: Vec<_> = frames.map(|frame| (frame.kind, frame.payload.len())).collect();
        assert_eq!(sizes, [(Kind::File, 4), (Kind::Data, MAX_PAYLOAD), (Kind::Data, 1)]);
    }

    #[test]
    fn an_unknown_kind_an_oversized_payload_and_a_short_payload_are_errors() {
        assert!(decode_header([KINDS.len() as u8, 0, 0, 0, 0, 0, 0, 0, 0]).is_err());
        let [a, b, c, d] = (MAX_PAYLOAD as u32 + 1).to_be_bytes();
        assert!(decode_header([0, 0, 0, 0, 0, a, b, c, d]).is_err());
        assert!(read(&mut &[0, 0, 0, 0, 0, 0, 0, 0, 2, b'x'][..]).is_err());
    }

    #[test]
    fn the_numbers_that_a_payload_lacks_are_zero() {
        let frame = Frame { kind: Kind::Exit, number: 0, payload: pack(&[1, u32::MAX]) };
        assert_eq!(frame.numbers(), [1, u32::MAX, 0]);
    }
}
