//! The frames that host and guest exchange. Both compile this file.
//!
//! A frame is a kind (one byte), a number and a payload length (four bytes each, big-endian), then the payload.

pub const HEADER: usize = 9;
/// Files travel in several frames, so no payload is larger.
pub const MAX_PAYLOAD: usize = 1 << 20;
/// The bytes that one connection may have in flight, each way, before the receiver gives credit.
pub const WINDOW: u32 = 256 << 10;
/// Where the guest is in a container.
pub const GUEST: &str = "/opt/sandbox/guest";
/// The exit code of a guest command that could not do its job.
pub const GUEST_FAILED: u8 = 125;
/// Where `run_eval.sh` posts its files.
pub const EVALUATE_PATH: &str = "/sandbox/evaluate";
/// The most bytes that a solution may have.
pub const MAX_SOLUTION_BYTES: u64 = 16 << 20;
/// The most files and folders that a folder solution may have.
pub const MAX_SOLUTION_FILES: usize = 1000;
/// Names that tools leave in a folder solution, and that are no part of it.
pub const NOT_SOLUTION: [&str; 3] = ["__pycache__", ".git", ".DS_Store"];

macro_rules! kinds {
    ($($(#[$doc:meta])* $name:ident,)+) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        pub enum Kind { $($(#[$doc])* $name,)+ }
        const KINDS: &[Kind] = &[$(Kind::$name,)+];
    };
}

kinds! {
    /// The relay is listening.
    Ready,
    /// Connection `number` was accepted. Payload: the port, and the uid that connected.
    Open,
    /// Bytes of connection `number`, or of the last `File`.
    Data,
    /// The receiver passed on so many bytes (the payload) of connection `number`.
    Credit,
    /// The sender has no more bytes for connection `number`.
    Finish,
    /// Connection `number` is gone.
    Reset,
    /// Asks about uid `number`. The answer: out-of-memory kills, refused forks, 1 if that uid may have a process,
    /// and how many of its processes are neither stopped nor dead.
    Census,
    /// One word of the command line.
    Argument,
    /// `NAME=value`.
    Variable,
    /// Drop the inherited variables whose names start with the payload.
    Unset,
    /// The working directory.
    Directory,
    /// Start the program. Under the supervisor, descriptor `number` is its verdict channel.
    Start,
    /// Make this folder, with mode `number`.
    Folder,
    /// Begin this file, with mode `number`.
    File,
    /// Make a link. Payload: its path, a NUL, and where it leads.
    Link,
    /// The program's whole input.
    Input,
    /// What the program printed.
    Log,
    /// What process `number` wrote to the verdict channel.
    Verdict,
    /// The program is running as process `number`.
    Started,
    /// It ended with wait status `number`. Payload: processes that outlived their parents, out-of-memory kills, and
    /// refused forks.
    Exit,
    /// Why a program could not be started (`number` is the errno), or a solution could not be read.
    Problem,
    /// Drop from the program's variables every path below this folder.
    Shun,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Frame {
    pub kind: Kind,
    pub number: u32,
    pub payload: Vec<u8>,
}

impl Frame {
    /// The payload as four-byte numbers; those that it lacks are 0.
    pub fn numbers<const N: usize>(&self) -> [u32; N] {
        let (chunks, _) = self.payload.as_chunks();
        std::array::from_fn(|index| chunks.get(index).map_or(0, |bytes| u32::from_be_bytes(*bytes)))
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.payload).into_owned()
    }
}

/// A payload of numbers.
pub fn pack(numbers: &[u32]) -> Vec<u8> {
    numbers.iter().flat_map(|number| number.to_be_bytes()).collect()
}

pub fn encode(out: &mut Vec<u8>, kind: Kind, number: u32, payload: &[u8]) {
    out.push(kind as u8);
    out.extend(number.to_be_bytes());
    out.extend((payload.len() as u32).to_be_bytes());
    out.extend(payload);
}

pub fn encode_file(out: &mut Vec<u8>, name: &str, mode: u32, bytes: &[u8]) {
    encode(out, Kind::File, mode, name.as_bytes());
    bytes.chunks(MAX_PAYLOAD).for_each(|chunk| encode(out, Kind::Data, 0, chunk));
}

/// A frame's kind, number and payload length.
pub fn decode_header(header: [u8; HEADER]) -> std::io::Result<(Kind, u32, usize)> {
    let [kind, a, b, c, d, length @ ..] = header;
    let length = u32::from_be_bytes(length) as usize;
    match KINDS.get(usize::from(kind)) {
        Some(kind) if length <= MAX_PAYLOAD => Ok((*kind, u32::from_be_bytes([a, b, c, d]), length)),
        _ => Err(std::io::Error::new(std::io::ErrorKind::InvalidData, "not a frame")),
    }
}

/// The next frame, or `None` at the end of the input. Reads no byte beyond the frame.
pub fn read(input: &mut impl std::io::Read) -> std::io::Result<Option<Frame>> {
    let mut header = [0; HEADER];
    match input.read_exact(&mut header) {
        Err(error) if error.kind() == std::io::ErrorKind::UnexpectedEof => return Ok(None),
        other => other?,
    }
    let (kind, number, length) = decode_header(header)?;
    let mut payload = vec![0; length];
    input.read_exact(&mut payload)?;
    Ok(Some(Frame { kind, number, payload }))
}
