//! Serves `run_eval.sh`, which uploads a solution and waits for its verdict.

use std::collections::BTreeSet;

use http::{HeaderMap, Request, StatusCode};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use serde::Serialize;
use tokio::sync::{OwnedSemaphorePermit, oneshot};

use super::reply::{self, Reply};
use super::{GatewayEvent, GatewayState, locked};
use crate::domain::wire::{Frame, IGNORED_NAMES, Kind};
use crate::domain::{SolutionKind, Verdict, Version, VersionFile, text, units};
use crate::record::MAX_DEPTH;
use crate::runtime::guest::Frames;

/// The agent's request for a verdict.
pub struct Evaluation {
    /// The uploaded solution, or why the upload cannot be one. `None` asks for the checkout in the workspace.
    pub version: Option<Result<Version, String>>,
    /// Takes the verdict, or why there will be none.
    pub reply: oneshot::Sender<Result<Verdict, String>>,
    /// The permit that holds back the next upload. Keep it for as long as `version` is in memory.
    pub _permit: OwnedSemaphorePermit,
}

pub(super) async fn serve(shared: &GatewayState, request: Request<Incoming>) -> Reply {
    let answer = async {
        let permit = shared.upload_permits.clone().acquire_owned().await.ok()?;
        let version = unpack(request.into_body(), &shared.shape).await.transpose();
        let (reply, answer) = oneshot::channel();
        shared.events.send(GatewayEvent::Evaluate(Evaluation { version, reply, _permit: permit })).ok()?;
        answer.await.ok()
    };
    match answer.await.unwrap_or_else(|| Err("the trial has stopped".into())) {
        Ok(verdict) => {
            let answer = Answer { hints_from_the_user: take_hints(shared), verdict };
            reply::json(StatusCode::OK, serde_json::to_string(&answer).unwrap_or_default())
        }
        Err(reason) => reply::whole(StatusCode::FORBIDDEN, HeaderMap::new(), format!("Not scored: {reason}.")),
    }
}

/// What the agent is sent. The hints go first, since a CLI cuts a long output.
#[derive(Serialize)]
struct Answer {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    hints_from_the_user: Vec<String>,
    #[serde(flatten)]
    verdict: Verdict,
}

fn take_hints(shared: &GatewayState) -> Vec<String> {
    let (hints, delivered) = &mut *locked(&shared.hints);
    let pending = hints.get(*delivered..).unwrap_or_default().to_vec();
    if !pending.is_empty() {
        *delivered = hints.len();
        // The receiver is gone only once the trial has ended.
        let _ = shared.events.send(GatewayEvent::HintsDelivered(hints.len()));
    }
    pending
}

async fn unpack(mut body: Incoming, shape: &SolutionKind) -> Result<Option<Version>, String> {
    let (mut frames, mut upload) = (Frames::default(), Upload::default());
    while let Some(chunk) = body.frame().await {
        frames.push(&chunk.map_err(|_| "the request was cut short")?.into_data().unwrap_or_default());
        while let Some(frame) = frames.pop().map_err(|_| MALFORMED)? {
            upload.add(frame)?;
        }
    }
    if *shape == SolutionKind::Repository && upload.files.is_empty() {
        return Ok(None);
    }
    upload.into_version(shape).map(Some)
}

const MALFORMED: &str = "the request did not come from run_eval.sh";
const LONG_NAME: &str = "it holds a name that is too long";

/// The files of a solution that have arrived so far.
#[derive(Default)]
struct Upload {
    /// Each file's name, mode and contents.
    files: Vec<(String, u32, Vec<u8>)>,
    bytes: u64,
}

impl Upload {
    fn add(&mut self, frame: Frame) -> Result<(), String> {
        let is_below_limit = self.files.len() < Version::MAX_FILES;
        match (frame.kind, self.files.last_mut()) {
            (Kind::Problem, _) => return Err(text::one_line(&frame.text(), 300)),
            (Kind::File, _) if frame.payload.len() > Version::MAX_NAME_BYTES => return Err(LONG_NAME.into()),
            (Kind::File, _) if is_below_limit => {
                self.files.push((frame.text(), frame.number, Vec::new()));
            }
            (Kind::Data, Some((_, _, bytes))) => {
                self.bytes += frame.payload.len() as u64;
                if self.bytes > Version::MAX_BYTES {
                    return Err(format!("it is larger than the limit of {}", units::show_size(Version::MAX_BYTES)));
                }
                bytes.extend(frame.payload);
            }
            _ => return Err(MALFORMED.into()),
        }
        Ok(())
    }

    fn into_version(mut self, shape: &SolutionKind) -> Result<Version, String> {
        let is_file = matches!(&self.files[..], [(name, ..)] if name.is_empty());
        match (shape, is_file) {
            (SolutionKind::File { .. } | SolutionKind::Repository, true) => {
                return Ok(Version::of_file(self.files.swap_remove(0).2));
            }
            (SolutionKind::File { .. }, false) => {
                return Err("it is a folder, and this task's solution is one file".into());
            }
            (SolutionKind::Repository, false) => {
                return Err("another version of a repository must be a patch against the seed".into());
            }
            (SolutionKind::Folder, true) => return Err("it is one file, and this task's solution is a folder".into()),
            (SolutionKind::Folder, false) => {}
            (SolutionKind::Container, _) => {
                return Err("this task is tested only once, after the agent has stopped".into());
            }
        }
        check_names(self.files.iter().map(|(name, ..)| name.as_str()))?;
        let file = |(name, mode, bytes): (String, u32, Vec<u8>)| VersionFile {
            name,
            executable: mode & 0o100 != 0,
            bytes: bytes.into(),
        };
        Ok(Version::of_folder(self.files.into_iter().map(file).collect()))
    }
}

/// Checks the names in an uploaded folder, which become paths on the host. One that could not be stored or read back
/// would look like a disk failure, and so let the agent discard its trial.
fn check_names<'a>(names: impl Iterator<Item = &'a str>) -> Result<(), String> {
    let is_valid = |part: &str| {
        !matches!(part, "" | "." | "..") && !IGNORED_NAMES.contains(&part) && part.len() <= 255 && !part.contains('\0')
    };
    let (mut files, mut folders) = (BTreeSet::new(), BTreeSet::new());
    for name in names {
        if name.len() > Version::MAX_NAME_BYTES {
            return Err(LONG_NAME.into());
        }
        if !name.split('/').all(is_valid) || !files.insert(name) {
            return Err(MALFORMED.into());
        }
        if name.matches('/').count() > MAX_DEPTH {
            return Err("it has folders that lie too deep".into());
        }
        folders.extend(name.match_indices('/').map(|(end, _)| &name[..end]));
        if files.len() + folders.len() > Version::MAX_FILES {
            return Err(format!("it has more than the limit of {} files and folders", Version::MAX_FILES));
        }
    }
    if files.is_disjoint(&folders) { Ok(()) } else { Err(MALFORMED.into()) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn folder_of(names: &[&str]) -> Result<Version, String> {
        let mut upload = Upload::default();
        for name in names {
            upload.add(Frame { kind: Kind::File, number: 0o644, payload: name.as_bytes().to_vec() })?;
        }
        upload.into_version(&SolutionKind::Folder)
    }

    #[test]
    fn no_name_in_a_folder_can_leave_it_or_clash() {
        assert_eq!(folder_of(&["b", "a/c"]).unwrap().files().len(), 2);
        for names in [&["../x"][..], &["/etc/x"], &["a/./b"], &["a", "a"], &["a", "a/b"], &["a", ""], &["a\0"]] {
            assert!(folder_of(names).is_err(), "{names:?}");
        }
    }

    #[test]
    fn a_folder_is_taken_only_if_it_can_be_read_back() {
        let deep = |levels: usize| vec![format!("{}f", "d/".repeat(levels))];
        let wide = |pairs: usize| (0..pairs).map(|pair| format!("{pair}/f")).collect::<Vec<_>>();
        let ignored = vec![format!("{}/f", IGNORED_NAMES[0])];
        for (names, is_taken) in
            [(deep(128), true), (deep(129), false), (wide(500), true), (wide(501), false), (ignored, false)]
        {
            let version = folder_of(&names.iter().map(String::as_str).collect::<Vec<_>>());
            assert_eq!(version.is_ok(), is_taken, "{} of {}", names.len(), names[0]);
            if let Ok(version) = version {
                let dir = tempfile::tempdir().unwrap();
                let solutions = crate::record::Solutions::new(dir.path(), &SolutionKind::Folder);
                solutions.store(1, &version).unwrap();
                solutions.load(1, &version.sha256()).unwrap();
            }
        }
    }
}
