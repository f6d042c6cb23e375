//! The host's end of `run_eval.sh`.

use std::collections::BTreeSet;

use http::{HeaderMap, Request, StatusCode};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use tokio::sync::{OwnedSemaphorePermit, oneshot};

use super::reply::{self, Reply};
use super::{Report, Shared};
use crate::domain::wire::{Frame, Kind};
use crate::domain::{Shape, Verdict, Version, VersionFile, text, units};
use crate::runtime::guest::Frames;

/// The agent wants a verdict.
pub struct Evaluation {
    /// An error says why what was sent cannot be a solution.
    pub version: Result<Version, String>,
    /// An error says why there will be no verdict.
    pub reply: oneshot::Sender<Result<Verdict, String>>,
    /// Keep it for as long as `version` is in memory.
    pub turn: OwnedSemaphorePermit,
}

pub(super) async fn serve(shared: &Shared, request: Request<Incoming>) -> Reply {
    let answer = async {
        let turn = shared.upload_turn.clone().acquire_owned().await.ok()?;
        let version = unpack(request.into_body(), &shared.shape).await;
        let (reply, answer) = oneshot::channel();
        shared.reports.send(Report::Evaluate(Evaluation { version, reply, turn })).ok()?;
        answer.await.ok()
    };
    match answer.await.unwrap_or_else(|| Err("the trial has stopped".into())) {
        Ok(verdict) => reply::json(StatusCode::OK, serde_json::to_string(&verdict).unwrap_or_default()),
        Err(reason) => reply::whole(StatusCode::FORBIDDEN, HeaderMap::new(), format!("Not scored: {reason}.")),
    }
}

async fn unpack(mut body: Incoming, shape: &Shape) -> Result<Version, String> {
    let (mut frames, mut parcel) = (Frames::default(), Parcel::default());
    while let Some(chunk) = body.frame().await {
        frames.push(&chunk.map_err(|_| "the request was cut short")?.into_data().unwrap_or_default());
        while let Some(frame) = frames.pop().map_err(|_| GARBLED)? {
            parcel.add(frame)?;
        }
    }
    parcel.into_version(shape)
}

const GARBLED: &str = "the request did not come from run_eval.sh";

#[derive(Default)]
struct Parcel {
    /// Name, mode and bytes.
    files: Vec<(String, u32, Vec<u8>)>,
    bytes: u64,
}

impl Parcel {
    fn add(&mut self, frame: Frame) -> Result<(), String> {
        let has_room = self.files.len() < Version::MAX_FILES;
        match (frame.kind, self.files.last_mut()) {
            (Kind::Problem, _) => return Err(text::one_line(&frame.text(), 300)),
            (Kind::File, _) if has_room && frame.payload.len() <= Version::MAX_NAME_BYTES => {
                self.files.push((frame.text(), frame.number, Vec::new()));
            }
            (Kind::Data, Some((_, _, bytes))) => {
                self.bytes += frame.payload.len() as u64;
                if self.bytes > Version::MAX_BYTES {
                    return Err(format!("it is larger than the limit of {}", units::show_size(Version::MAX_BYTES)));
                }
                bytes.extend(frame.payload);
            }
            _ => return Err(GARBLED.into()),
        }
        Ok(())
    }

    fn into_version(mut self, shape: &Shape) -> Result<Version, String> {
        let is_file = matches!(&self.files[..], [(name, ..)] if name.is_empty());
        match (shape, is_file) {
            (Shape::File { .. }, true) => return Ok(Version::of_file(self.files.swap_remove(0).2)),
            (Shape::File { .. }, false) => return Err("it is a folder, and this task's solution is one file".into()),
            (Shape::Folder, true) => return Err("it is one file, and this task's solution is a folder".into()),
            (Shape::Folder, false) => {}
        }
        // These names become paths on the host, where a clash would look like a fault of the disk.
        let names: BTreeSet<&str> = self.files.iter().map(|(name, ..)| name.as_str()).collect();
        let is_sound = |name: &&str| {
            name.split('/').all(|part| !matches!(part, "" | "." | "..") && part.len() <= 255 && !part.contains('\0'))
                && name.match_indices('/').all(|(end, _)| !names.contains(&name[..end]))
        };
        if names.len() < self.files.len() || !names.iter().all(is_sound) {
            return Err(GARBLED.into());
        }
        let file = |(name, mode, bytes): (String, u32, Vec<u8>)| VersionFile {
            name,
            executable: mode & 0o100 != 0,
            bytes: bytes.into(),
        };
        Ok(Version::of_folder(self.files.into_iter().map(file).collect()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn folder_of(names: &[&str]) -> Result<Version, String> {
        let mut parcel = Parcel::default();
        for name in names {
            parcel.add(Frame { kind: Kind::File, number: 0o644, payload: name.as_bytes().to_vec() })?;
        }
        parcel.into_version(&Shape::Folder)
    }

    #[test]
    fn no_name_in_a_folder_can_leave_it_or_clash() {
        assert_eq!(folder_of(&["b", "a/c"]).unwrap().files().len(), 2);
        for names in [&["../x"][..], &["/etc/x"], &["a/./b"], &["a", "a"], &["a", "a/b"], &["a", ""], &["a\0"]] {
            assert!(folder_of(names).is_err(), "{names:?}");
        }
    }
}
